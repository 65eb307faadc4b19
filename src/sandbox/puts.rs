//! Creations through Resource Manager itself: a VM, and the network parts that it needs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::world::{Body, Event, IPS, LOCATION, Link, NETWORKS, NICS, NSGS, Reply, Request, Time, VMS, World};

/// A client that has read a resource sends these back. Azure never shows the last three.
const NOT_KEPT: [&str; 10] = [
    "provisioningState",
    "etag",
    "resourceGuid",
    "macAddress",
    "virtualMachine",
    "ipConfiguration",
    "instanceView",
    "adminPassword",
    "customData",
    "userData",
];

/// A write of one resource, alone or in a template.
pub(super) struct Write<'a> {
    /// `/subscriptions/…/resourceGroups/…`
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub body: &'a Value,
    pub correlation: &'a str,
    pub now: Time,
}

/// How a write that was accepted will end.
pub(super) struct Ending {
    pub at: Time,
    pub error: Option<Value>,
}

impl Write<'_> {
    pub fn id(&self) -> String {
        format!("{}/providers/{}/{}", self.group, self.kind, self.name)
    }

    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.body.pointer(pointer).and_then(Value::as_str)
    }

    pub fn tags(&self) -> BTreeMap<String, String> {
        serde_json::from_value(self.body["tags"].clone()).unwrap_or_default()
    }

    pub fn event(&self, kind: &'static str, at: Time) -> Event {
        Event { kind, subject: self.id(), verb: "write", at, correlation: self.correlation.into() }
    }
}

impl World {
    pub(super) fn put(&mut self, request: &Request<'_>) -> Reply {
        let Ok(body @ Value::Object(_)) = serde_json::from_slice(request.body) else {
            return Reply::error(400, "InvalidRequestContent");
        };
        let path = percent_encoding::percent_decode_str(request.url.path()).decode_utf8_lossy();
        let [_, _, subscription, _, group, _, provider, kind, name, ref child @ ..] =
            path.split('/').collect::<Vec<_>>()[..]
        else {
            return Reply::not_simulated(&format!("PUT {path}"));
        };
        let (group, kind) =
            (format!("/subscriptions/{subscription}/resourceGroups/{group}"), format!("{provider}/{kind}"));
        let correlation = self.unique();
        let write =
            Write { group: &group, kind: &kind, name, body: &body, correlation: &correlation, now: request.now };
        let written = match child {
            [] if kind.ends_with("/deployments") => self.put_template(&write),
            [] => self.make(&write),
            ["subnets", subnet] => self.put_subnet(&write, subnet),
            _ => Err(Reply::not_simulated(&format!("PUT {path}"))),
        };
        match written {
            Ok(ending) => Reply { status: 201, headers: self.announce(ending, request), ..self.read(request) },
            Err(refusal) => refusal,
        }
    }

    /// Carries out a write, logs it, and raises its event.
    pub(super) fn make(&mut self, write: &Write<'_>) -> Result<Ending, Reply> {
        if let Some(location) = write.text("/location").filter(|it| !it.replace(' ', "").eq_ignore_ascii_case(LOCATION))
        {
            return Err(Reply::not_simulated(&format!("the location {location}, but only {LOCATION}")));
        }
        self.clock = write.now;
        let (body, links) = match write.kind {
            VMS => return self.put_vm(write),
            NETWORKS => (Body::Network, Ok(Vec::new())),
            IPS => (Body::PublicIp, Ok(Vec::new())),
            NSGS => (Body::Nsg, Ok(Vec::new())),
            NICS => (Body::Nic { static_address: false }, self.links_of_a_nic(write)),
            kind => return Err(Reply::not_simulated(&format!("writes of {kind}"))),
        };
        let links = links.map_err(|error| self.refuse(write, 400, error))?;
        let id = self.ensure(write.id(), body, &BTreeMap::new(), write.now);
        for link in self.get(&id).map(|it| it.links.clone()).unwrap_or_default() {
            self.unlink(&id, &link.id);
        }
        links.into_iter().for_each(|link| self.link(&id, link));
        self.keep_as_asked(write);
        Ok(self.succeed(write))
    }

    fn links_of_a_nic(&self, write: &Write<'_>) -> Result<Vec<Link>, Value> {
        let of_its_address = |pointer| write.text(&format!("/properties/ipConfigurations/0/properties/{pointer}"));
        let network = of_its_address("subnet/id").unwrap_or_default().split("/subnets/").next();
        let goes_along = of_its_address("publicIPAddress/properties/deleteOption") == Some("Delete");
        let wanted = [
            (network, false),
            (of_its_address("publicIPAddress/id"), goes_along),
            (write.text("/properties/networkSecurityGroup/id"), false),
        ];
        let link = |(id, cascade): (&str, bool)| match self.get(id) {
            Some(part) => Ok(Link { id: part.id.clone(), cascade, attach: false }),
            None => Err(missing(id, &write.id())),
        };
        wanted.into_iter().filter_map(|(id, cascade)| Some((id?, cascade))).map(link).collect()
    }

    fn put_subnet(&mut self, write: &Write<'_>, name: &str) -> Result<Ending, Reply> {
        let network = self.get_mut(&write.id()).ok_or(Reply::error(404, "ResourceNotFound"))?;
        let mut subnets =
            network.asked.pointer("/properties/subnets").and_then(Value::as_array).cloned().unwrap_or_default();
        subnets.retain(|subnet| subnet["name"] != name);
        subnets.push(json!({ "name": name, "properties": write.body["properties"] }));
        overlay(&mut network.asked, &json!({ "properties": { "subnets": subnets } }));
        Ok(self.succeed(&Write { name: &format!("{}/subnets/{name}", write.name), ..*write }))
    }

    /// Reads show it from now on.
    pub(super) fn keep_as_asked(&mut self, write: &Write<'_>) {
        let Some(resource) = self.get_mut(&write.id()) else { return };
        resource.tags = write.tags();
        resource.changes += u64::from(!resource.asked.is_null());
        resource.asked =
            json!({ "zones": write.body["zones"], "sku": write.body["sku"], "properties": write.body["properties"] });
        forget_what_is_not_kept(&mut resource.asked);
    }

    fn succeed(&mut self, write: &Write<'_>) -> Ending {
        let event = write.event("ResourceWriteSuccess", write.now);
        self.log_accepted(&event, write.now, None);
        self.raise(event);
        Ending { at: write.now, error: None }
    }

    pub(super) fn refuse(&mut self, write: &Write<'_>, status: u16, error: Value) -> Reply {
        let event = write.event("ResourceWriteFailure", write.now);
        self.log_refusal(&event, &error);
        self.raise(event);
        Reply { status, ..Reply::ok(json!({ "error": error })) }
    }
}

pub(super) fn missing(id: &str, user: &str) -> Value {
    json!({ "code": "InvalidResourceReference", "message": format!("Resource {id} referenced by resource {user} was not found.") })
}

fn forget_what_is_not_kept(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !NOT_KEPT.contains(&name.as_str()));
            fields.values_mut().for_each(forget_what_is_not_kept);
        }
        Value::Array(items) => items.iter_mut().for_each(forget_what_is_not_kept),
        _ => {}
    }
}

/// Lays `top` over `body`, field by field and item by item.
pub(super) fn overlay(body: &mut Value, top: &Value) {
    match (body, top) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(top)) => {
            top.iter().for_each(|(name, value)| overlay(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(top)) => {
            items.resize(items.len().max(top.len()), Value::Null);
            items.iter_mut().zip(top).for_each(|(item, top)| overlay(item, top));
        }
        (body, top) => body.clone_from(top),
    }
}
