//! What a scheduler does to the simulated subscription, and the events that Azure sends for it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::aks::POOL_TAG;
use super::world::{
    Body, DISKS, Event, IPS, LOCATION, Link, Machine, NICS, NSGS, Resource, SETS, SUBSCRIPTION, Time, VMS, World,
    after, message_of, quotas_of,
};

/// A request for a VM or, with `instances`, for so many more members of a scale set.
#[derive(Clone, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub name: String,
    pub subscription: String,
    pub group: String,
    pub size: String,
    pub zone: Option<String>,
    pub spot: bool,
    pub tags: BTreeMap<String, String>,
    pub instances: Option<usize>,
    pub flexible: bool,
    /// The NIC's name; `{vm}` is the VM's. One that exists is used again.
    pub nic: String,
    /// The OS disk's name, if Azure is not to make one up.
    pub disk: Option<String>,
    pub public_ip: bool,
    /// The name of its NIC's NSG; `{vm}` is the VM's. One that exists is shared.
    pub nsg: Option<String>,
    /// The scale set is this node pool, and AKS manages its group.
    pub node_pool: Option<String>,
    /// Its parts get `deleteOption: Delete`.
    pub cascade: bool,
    /// In a template, a nested deployment makes its NIC and what that points at.
    pub in_module: bool,
    /// Azure accepts it, and it then fails with this code, whatever the conditions.
    pub fails_with: Option<String>,
}

impl Default for Order {
    fn default() -> Self {
        Self {
            name: "vm".into(),
            subscription: SUBSCRIPTION.into(),
            group: "fleet".into(),
            size: "Standard_D8s_v5".into(),
            zone: Some("1".into()),
            spot: false,
            tags: BTreeMap::new(),
            instances: None,
            flexible: false,
            nic: "{vm}-nic".into(),
            disk: None,
            public_ip: false,
            nsg: None,
            node_pool: None,
            cascade: false,
            in_module: false,
            fails_with: None,
        }
    }
}

impl Order {
    pub fn id(&self) -> String {
        self.id_of(if self.instances.is_some() { SETS } else { VMS }, &self.name)
    }

    pub fn nic_id(&self) -> String {
        self.id_of(NICS, &self.nic.replace("{vm}", &self.name))
    }

    fn body(&self) -> Value {
        json!({ "location": LOCATION, "zones": Vec::from_iter(&self.zone), "tags": self.tags, "properties": {
            "hardwareProfile": { "vmSize": self.size },
            "priority": if self.spot { "Spot" } else { "Regular" },
            "osProfile": { "adminUsername": "sandbox-user" },
        }})
    }

    fn group_id(&self) -> String {
        format!("/subscriptions/{}/resourceGroups/{}", self.subscription, self.group)
    }

    fn id_of(&self, kind: &str, name: &str) -> String {
        format!("{}/providers/{kind}/{name}", self.group_id())
    }
}

impl Event {
    pub(super) fn operation(&self) -> String {
        let mut segments = self.subject.split('/').skip(6);
        let kind: Vec<_> = segments.next().into_iter().chain(segments.step_by(2)).collect();
        format!("{}/{}", kind.join("/"), self.verb)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "id": self.correlation,
            "eventType": format!("Microsoft.Resources.{}", self.kind),
            "eventTime": self.at,
            "subject": self.subject,
            "data": { "operationName": self.operation(), "correlationId": self.correlation },
        })
    }
}

impl World {
    /// Carries out an order as far as quota and capacity allow.
    pub fn order(&mut self, order: &Order, now: Time) -> Event {
        let correlation = self.unique();
        self.order_as(order, correlation, now).0
    }

    /// The same under a given correlation id. Also returns the error, if any.
    pub fn order_as(&mut self, order: &Order, correlation: String, now: Time) -> (Event, Option<Value>) {
        let mut event =
            Event { kind: "ResourceWriteFailure", subject: order.id(), verb: "write", at: now, correlation };
        let under_way = self.provisioning.len();
        self.clock = now;
        let error = match order.instances {
            Some(count) => self.scale_out(order, count, now),
            None => self.create_vm(order, None, now),
        };
        let is_accepted = self.provisioning.len() > under_way;
        if is_accepted {
            event.at = after(now, self.conditions.create_ms);
        }
        self.advance(now);
        match &error {
            Some(error) if !is_accepted => self.log_refusal(&event, error),
            error => self.log_accepted(&event, now, error.as_ref()),
        }
        if is_accepted && order.instances.is_none() && self.conditions.log_has_bodies {
            self.log_body(&event, &order.body());
        }
        if error.is_none() {
            event.kind = "ResourceWriteSuccess";
        }
        (event, error)
    }

    #[cfg(test)]
    pub fn event(&mut self, kind: &'static str, subject: &str, verb: &'static str, at: Time) -> Event {
        Event { kind, subject: subject.to_owned(), verb, at, correlation: self.unique() }
    }

    /// Adds a resource, unless one with this id exists, and returns its id.
    pub fn ensure(&mut self, id: String, body: Body, tags: &BTreeMap<String, String>, now: Time) -> String {
        let resource = Resource {
            id: id.clone(),
            uid: self.unique(),
            created: now,
            tags: tags.clone(),
            body,
            holder: None,
            links: Vec::new(),
            changes: 0,
            holder_changed: None,
            deleting: false,
            has_mac: false,
            source: None,
            reserved_until: None,
            delete_ms: None,
            delete_errors: Vec::new(),
            overrides: BTreeMap::new(),
            asked: Value::Null,
        };
        self.resources.entry(id.to_lowercase()).or_insert(resource);
        id
    }

    pub fn link(&mut self, holder: &str, link: Link) {
        self.set_holder(&link.id, Some(holder.to_owned()));
        if let Some(holder) = self.get_mut(holder) {
            holder.links.retain(|other| other.id != link.id);
            holder.links.push(link);
        }
    }

    pub fn unlink(&mut self, holder: &str, part: &str) {
        self.set_holder(part, None);
        if let Some(holder) = self.get_mut(holder) {
            holder.links.retain(|link| link.id != part);
        }
    }

    pub(super) fn set_holder(&mut self, part: &str, holder: Option<String>) {
        let now = self.clock;
        if let Some(part) = self.get_mut(part).filter(|part| part.holder != holder) {
            part.holder = holder;
            part.holder_changed = Some(now);
            part.changes += 1;
        }
    }

    /// The NIC comes first, and outlives a rejection. Returns the error, if any.
    fn create_vm(&mut self, order: &Order, set: Option<&str>, now: Time) -> Option<Value> {
        let id = |kind, name: String| order.id_of(kind, &name);
        let link = |id| Link { id, cascade: order.cascade, attach: false };
        let vm = id(VMS, order.name.clone());
        let nic = order.nic_id();
        if self.get(&nic).is_none() {
            let written = Event {
                kind: "ResourceWriteSuccess",
                subject: nic.clone(),
                verb: "write",
                at: now,
                correlation: String::new(),
            };
            self.log_success(&written);
        }
        let nic = self.ensure(nic, Body::Nic { static_address: false }, &order.tags, now);
        if self.get(&vm).is_some() || self.get(&nic).is_some_and(|nic| nic.deleting || nic.holder.is_some()) {
            return Some(json!({ "code": "Conflict", "message": "The name or the NIC is taken." }));
        }
        if order.public_ip {
            let address = self.ensure(id(IPS, format!("{}-ip", order.name)), Body::PublicIp, &order.tags, now);
            self.link(&nic, link(address));
        }
        if let Some(name) = &order.nsg {
            let nsg = self.ensure(id(NSGS, name.replace("{vm}", &order.name)), Body::Nsg, &order.tags, now);
            self.link(&nic, Link { id: nsg, cascade: false, attach: false });
        }
        let reserved_until = Some(after(now, self.conditions.reservation_ms));
        self.get_mut(&nic).into_iter().for_each(|nic| nic.reserved_until = reserved_until);
        if let Some(error) = self.not_offered(order).or(self.over_quota(order, 1)) {
            return Some(error);
        }
        let error = self.allocate(&vm, order, set, now);
        let name = order.disk.clone().unwrap_or_else(|| format!("{}-os-{}", order.name, self.serial));
        let disk = self.ensure(id(DISKS, name), Body::Disk, &order.tags, now);
        self.link(&vm, link(nic));
        self.link(&vm, link(disk));
        error
    }

    /// New members take the lowest free numbers, so numbers are reused.
    fn scale_out(&mut self, order: &Order, count: usize, now: Time) -> Option<Value> {
        let zones = ["1", "2", "3"].map(String::from).into();
        let body = Body::ScaleSet { flexible: order.flexible, size: order.size.clone(), zones, spot: order.spot };
        let mut tags = order.tags.clone();
        if let Some(pool) = &order.node_pool {
            tags.insert(POOL_TAG.into(), pool.clone());
            self.manage(&order.group_id());
        }
        let set = self.ensure(order.id(), body, &tags, now);
        if let Some(error) = self.not_offered(order).or(self.over_quota(order, count as u64)) {
            return Some(error);
        }
        let name = |number| if order.flexible { format!("{}_{number}", order.name) } else { format!("{number}") };
        let id = |name: &str| {
            if order.flexible { order.id_of(VMS, name) } else { format!("{set}/virtualMachines/{name}") }
        };
        let free: Vec<_> =
            (0..).map(name).filter(|name| self.get(&id(name)).is_none()).take(count.min(10_000)).collect();
        let create = |name: String| match order.flexible {
            true => self.create_vm(&Order { name, tags: BTreeMap::new(), ..order.clone() }, Some(&set), now),
            false => self.allocate(&id(&name), &Order { tags: BTreeMap::new(), ..order.clone() }, Some(&set), now),
        };
        free.into_iter().filter_map(create).reduce(|first, _| first)
    }

    fn allocate(&mut self, id: &str, order: &Order, set: Option<&str>, now: Time) -> Option<Value> {
        let code = order.fails_with.as_deref().or(self.no_capacity_for(order));
        let machine = Machine {
            set: set.map(str::to_owned),
            size: order.size.clone(),
            zone: order.zone.clone(),
            spot: order.spot,
            state: String::new(),
            error: None,
            changed: now,
            power: None,
            protected: false,
            refuses_force: false,
            guest_silent: false,
            standby: false,
            outcome: None,
        };
        self.ensure(id.to_owned(), Body::Machine(machine), &order.tags, now);
        self.provision(id, "Creating", code, now);
        code.map(failure)
    }

    pub(super) fn no_capacity_for(&self, order: &Order) -> Option<&'static str> {
        let sold_out =
            self.conditions.stock_outs.contains(&(order.size.clone(), order.zone.clone().unwrap_or_default()));
        sold_out.then_some(if order.zone.is_some() { "ZonalAllocationFailed" } else { "AllocationFailed" })
    }

    /// As Azure's, the error names the resource and the zones, and not the size.
    pub(super) fn not_offered(&self, order: &Order) -> Option<Value> {
        let applies = |zone: &String| zone.is_empty() || Some(zone) == order.zone.as_ref();
        let (_, zone) =
            self.conditions.restrictions.iter().find(|(size, zone)| *size == order.size && applies(zone))?;
        let message =
            format!("The size for resource '{}' is not available in location '{LOCATION}' zones '{zone}'.", order.id());
        Some(json!({ "code": "SkuNotAvailable", "message": message }))
    }

    pub(super) fn over_quota(&self, order: &Order, count: u64) -> Option<Value> {
        if self.conditions.waives_quotas {
            return None;
        }
        let mut limited =
            quotas_of(&order.size, order.spot).filter(|(name, _)| self.conditions.quotas.contains_key(*name));
        limited.find_map(|(name, vcpus)| {
            let ((used, limit), wanted) = (self.quota(name), vcpus * count);
            let what = match name {
                "cores" => "Total Regional Cores".to_owned(),
                "lowPriorityCores" => "LowPriorityCores".to_owned(),
                family => format!("{family} Cores"),
            };
            let message = format!(
                "The request would exceed the approved {what} quota. \
                 Location: {LOCATION}, Current Limit: {limit}, Current Usage: {used}, Additional Required: {wanted}."
            );
            (used + wanted > limit).then(|| json!({ "code": "OperationNotAllowed", "message": message }))
        })
    }
}

/// As the Activity Log has the error of an operation that was accepted.
pub(super) fn failure(code: &str) -> Value {
    json!({ "code": "ResourceOperationFailure", "details": [{ "code": code, "message": message_of(code) }] })
}
