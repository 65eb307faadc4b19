//! Creations through Resource Manager itself: a network, a NIC and a VM.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    creator::Order,
    world::{Body, Link, Reply, Request, World},
};

impl World {
    pub(super) fn put(&mut self, request: &Request<'_>) -> Reply {
        let Ok(body) = serde_json::from_slice::<Value>(request.body) else {
            return Reply::error(400, "InvalidRequestContent");
        };
        let id = percent_encoding::percent_decode_str(request.url.path()).decode_utf8_lossy().into_owned();
        let [_, _, subscription, _, group, _, _, kind, name] = id.split('/').collect::<Vec<_>>()[..] else {
            return Reply::error(501, "NotImplemented");
        };
        let tags: BTreeMap<String, String> = serde_json::from_value(body["tags"].clone()).unwrap_or_default();
        let text = |pointer| body.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        match kind {
            "virtualNetworks" => _ = self.ensure(id.clone(), Body::Network, &tags, request.now),
            "networkInterfaces" => {
                let subnet = text("/properties/ipConfigurations/0/properties/subnet/id");
                let network = subnet.split("/subnets/").next().unwrap_or_default().to_owned();
                if self.get(&network).is_none() {
                    return Reply::error(400, "InvalidResourceReference");
                }
                self.ensure(id.clone(), Body::Nic { static_address: false }, &tags, request.now);
                self.link(&id, Link { id: network, cascade: false, attach: false });
            }
            "virtualMachines" => {
                let nic = text("/properties/networkProfile/networkInterfaces/0/id");
                let order = Order {
                    name: name.into(),
                    subscription: subscription.into(),
                    group: group.into(),
                    size: text("/properties/hardwareProfile/vmSize").into(),
                    nic: nic.rsplit('/').next().unwrap_or_default().into(),
                    cascade: text("/properties/storageProfile/osDisk/deleteOption") == "Delete",
                    zone: None,
                    tags,
                    ..Order::default()
                };
                if let Some(refusal) = self.put_vm(&order, request) {
                    return refusal;
                }
            }
            _ => return Reply::error(501, "NotImplemented"),
        }
        Reply { status: 201, body: self.get(&id).map(|made| self.render(made, false)), headers: Vec::new() }
    }

    fn put_vm(&mut self, order: &Order, request: &Request<'_>) -> Option<Reply> {
        let correlation = self.unique();
        let (event, error) = self.order_as(order, correlation, request.now);
        self.undelivered.push(event.to_json());
        let error = error.filter(|_| self.get(&order.id()).is_none())?;
        Some(Reply { status: 409, ..Reply::ok(json!({ "error": error })) })
    }
}
