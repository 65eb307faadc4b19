//! The three failures that the demo and `--sandbox` show.

use chrono::TimeDelta;

use super::{
    creator::{Event, Order},
    world::{Conditions, SETS, SUBSCRIPTION, Time, VMS, World, group_id, resource_id},
};

pub const SIZE: &str = "Standard_D8s_v5";
pub const SOLD_OUT_ZONE: &str = "2";
pub const LOCATION: &str = super::world::LOCATION;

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
        "[[scope]]\npath = \"/subscriptions/{SUBSCRIPTION}\"\nmode = \"delete\"\nany_owner = true\n{QUICK_SCOPE}{QUICK_TIMING}"
    )
}

/// What each story is, and the event that starts it.
pub fn events(now: Time) -> [(&'static str, Event); 3] {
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
    ]
}

/// A subscription in which all three have just happened.
pub fn opening(now: Time) -> World {
    let conditions = Conditions {
        stock_outs: [(SIZE.into(), SOLD_OUT_ZONE.into())].into(),
        quotas: [("standardESv5Family".into(), (64, 64))].into(),
        delete_ms: 1_000,
        reservation_ms: 4_000,
        log_lag_ms: 6_000,
        enforce_limits: false,
        ..Conditions::default()
    };
    let mut world = World { conditions, ..World::default() };
    for (_, event) in events(now) {
        world.rehearse(&event.subject, event.verb != "write", Some(&event.correlation), now);
    }
    world
}

impl World {
    /// Makes the failure that an event tells of happen now, so that any sample event has something to show.
    pub fn rehearse(&mut self, subject: &str, start: bool, correlation: Option<&str>, now: Time) {
        let [_, _, SUBSCRIPTION, _, group, _, _, kind, name] = subject.split('/').collect::<Vec<_>>()[..] else {
            return;
        };
        let order = Order { name: name.into(), group: group.into(), ..Order::default() };
        match (kind, start) {
            ("virtualMachineScaleSets", false) => self.stock_out(&order, now),
            ("virtualMachines", true) => self.failed_start(&order, now),
            ("virtualMachines", false) if self.get(subject).is_none() => self.quota_rejection(&order, correlation, now),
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
        self.order(&Order { instances: Some(2), zone: Some(SOLD_OUT_ZONE.into()), ..healthy }, now);
    }

    fn quota_rejection(&mut self, order: &Order, correlation: Option<&str>, now: Time) {
        let order = Order { size: "Standard_E8s_v5".into(), ..order.clone() };
        let nic = resource_id(&order.group, super::world::NICS, &format!("{}-nic", order.name));
        self.get_mut(&nic).into_iter().for_each(|nic| nic.created = now);
        let event = self.order(&order, now);
        if let Some((error, correlation)) = self.over_quota(&order, 1).zip(correlation) {
            self.log_failure(&Event { correlation: correlation.into(), ..event }, &error);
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
