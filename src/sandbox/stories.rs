//! The failures that the demo and `--sandbox` show.

use chrono::TimeDelta;

use super::{
    creator::Order,
    world::{Conditions, DEPLOYMENTS, Event, SETS, SUBSCRIPTION, Time, VMS, World, group_id, resource_id},
};

pub const SIZE: &str = "Standard_D8s_v5";
pub const SOLD_OUT_ZONE: &str = "2";
pub const LOCATION: &str = super::world::LOCATION;
const NODE_GROUP: &str = "MC_prod";

/// The sandbox is quick, and these waits match it.
pub const QUICK_SCOPE: &str = "nic_grace = \"2s\"\nfailed_grace = \"10s\"\n";
pub const QUICK_TIMING: &str = "[timing]\npoll = \"250ms\"\nnic_reservation = \"4s\"\ncause_timeout = \"30s\"\n";

pub fn subscription() -> &'static str {
    SUBSCRIPTION
}

pub fn group() -> String {
    group_id("fleet")
}

/// The policy of a sandbox that was given none.
pub fn policy() -> String {
    format!(
        r#"[[scope]]
path = "/subscriptions/{SUBSCRIPTION}"
mode = "delete"
any_owner = true
trace_parts = true
parts = ["nic", "disk", "public_ip", "nsg"]
{QUICK_SCOPE}
[[scope]]
path = "{}"
mode = "delete"
preset = "aks"
fast_delete = true

[[scope]]
path = "{}"
mode = "delete"
preset = "terraform"
any_owner = true
{QUICK_SCOPE}
{QUICK_TIMING}"#,
        group_id(NODE_GROUP),
        group_id("builds")
    )
}

/// What each story is, and the event that starts it.
pub fn events(now: Time) -> [(&'static str, Event); 5] {
    let event = |kind, subject, verb, correlation: &str| Event {
        kind,
        subject,
        verb,
        at: now,
        correlation: correlation.into(),
    };
    [
        (
            "A scale set grows into a zone that is sold out",
            event("ResourceWriteFailure", resource_id("fleet", SETS, "workers"), "write", "stock-out"),
        ),
        (
            "A VM is rejected for quota, and leaves a reserved NIC",
            event("ResourceWriteFailure", resource_id("fleet", VMS, "batch-7"), "write", "quota"),
        ),
        (
            "An old VM fails to start",
            event("ResourceActionFailure", resource_id("fleet", VMS, "ledger"), "start/action", "failed-start"),
        ),
        (
            "The portal's template asks for a GPU without quota, and leaves what it made for it",
            event("ResourceWriteFailure", resource_id("fleet", DEPLOYMENTS, "CreateVm-trainer"), "write", "template"),
        ),
        (
            "An AKS node pool grows into another zone that is sold out",
            event("ResourceWriteFailure", resource_id(NODE_GROUP, SETS, "aks-general-vmss"), "write", "node"),
        ),
    ]
}

/// A subscription in which they have all just happened.
pub fn opening(now: Time) -> World {
    let conditions = Conditions {
        stock_outs: [(SIZE.into(), SOLD_OUT_ZONE.into())].into(),
        quotas: [("standardESv5Family".into(), (64, 64))].into(),
        delete_ms: 1_000,
        aks_ms: 2_000,
        reservation_ms: 4_000,
        log_lag_ms: 6_000,
        enforce_limits: false,
        ..Conditions::default()
    };
    let mut world = World { conditions, ..World::default() };
    // Yesterday a scheduler kept asking for more than its quota, and removed its own NICs.
    for minute in 0..12 {
        let order = Order { name: format!("retry-{minute}"), size: "Standard_E8s_v5".into(), ..Order::default() };
        world.order(&order, now - TimeDelta::days(1) + TimeDelta::minutes(minute));
        world.remove(&order.nic_id());
    }
    for (_, event) in events(now) {
        world.rehearse(&event.subject, event.verb, Some(&event.correlation), now);
    }
    world
}

impl World {
    /// Makes the failure that an event tells of happen now, so that any sample event has something to show.
    pub fn rehearse(&mut self, subject: &str, verb: &'static str, correlation: Option<&str>, now: Time) {
        if correlation.is_some_and(|correlation| self.raised.contains(correlation)) {
            return;
        }
        let [_, _, SUBSCRIPTION, _, group, _, _, kind, name] = subject.split('/').collect::<Vec<_>>()[..] else {
            return;
        };
        let node_pool = name.split('-').nth(1).filter(|_| group.starts_with("MC_")).map(str::to_owned);
        let order = Order { name: name.into(), group: group.into(), node_pool, ..Order::default() };
        let correlation = correlation.map_or_else(|| self.unique(), str::to_owned);
        let event = Event { kind: "ResourceWriteFailure", subject: subject.into(), verb, at: now, correlation };
        match (kind, verb) {
            ("virtualMachineScaleSets", "write") => self.stock_out(&order, now),
            ("virtualMachines", "start/action") => self.failed_start(&order, now),
            ("virtualMachines", "write") if self.get(subject).is_none() => self.quota_rejection(&order, &event),
            ("deployments", _) => self.template_without_quota(&order, &event),
            _ => {}
        }
    }

    fn stock_out(&mut self, order: &Order, now: Time) {
        let healthy = Order { instances: Some(3), ..order.clone() };
        let set = healthy.id();
        if self.get(&set).is_none() {
            self.order(&healthy, now - TimeDelta::days(9));
        }
        let failed = self.members(&set).filter(|it| it.machine().is_some_and(|machine| machine.state == "Failed"));
        for id in failed.map(|member| member.id.clone()).collect::<Vec<_>>() {
            self.remove(&id);
        }
        let zone = if order.node_pool.is_some() { "3" } else { SOLD_OUT_ZONE };
        let fails_with = Some("ZonalAllocationFailed".into());
        self.order(&Order { instances: Some(2), zone: Some(zone.into()), fails_with, ..healthy }, now);
    }

    fn quota_rejection(&mut self, order: &Order, event: &Event) {
        let order = Order { size: "Standard_E8s_v5".into(), ..order.clone() };
        self.make_parts_new(&order, event.at);
        self.order_as(&order, event.correlation.clone(), event.at);
    }

    /// The VM is named after the deployment's last hyphen. A validation is refused before anything is made.
    fn template_without_quota(&mut self, order: &Order, event: &Event) {
        self.conditions.quotas.insert("Standard NCASv3_T4 Family".into(), (0, 0));
        let order = Order {
            name: order.name.rsplit('-').next().unwrap_or_default().into(),
            size: "Standard_NC4as_T4_v3".into(),
            nic: "{vm}548_z1".into(),
            public_ip: true,
            nsg: Some("{vm}-nsg".into()),
            ..order.clone()
        };
        if let Some(error) = self.over_quota(&order, 1).filter(|_| event.verb != "write") {
            return self.refuse_template(event, &error);
        }
        self.make_parts_new(&order, event.at);
        self.begin_run(&event.subject, event.at).correlation = event.correlation.clone();
        self.deploy(&event.subject, &[order], event.at);
    }

    /// What an earlier rehearsal left counts as this one's.
    fn make_parts_new(&mut self, order: &Order, now: Time) {
        let its_parts = self.get(&order.nic_id()).into_iter().flat_map(|nic| &nic.links).map(|link| link.id.clone());
        for id in its_parts.chain([order.nic_id()]).collect::<Vec<_>>() {
            self.get_mut(&id).into_iter().for_each(|part| part.created = now);
        }
    }

    fn failed_start(&mut self, order: &Order, now: Time) {
        if self.get(&order.id()).is_none() {
            self.order(
                &Order { size: "Standard_D16s_v5".into(), zone: Some("3".into()), ..order.clone() },
                now - TimeDelta::days(200),
            );
        }
        if let Some(machine) = self.get_mut(&order.id()).and_then(|vm| vm.machine_mut()) {
            machine.enter("Failed", Some("ZonalAllocationFailed"), now);
            machine.power = Some("deallocated".into());
        }
    }
}
