//! Instances that go through AKS, and so only under the name that AKS has for them.

use crate::{
    model::{
        azure::{Machine, NodePool},
        case::Reason,
        policy::Timing,
        text::excerpt,
        time::Time,
    },
    rules::{
        delays,
        ruling::{Found, keep, pass, wait},
    },
};

pub fn is_named(machine: &Machine, pool: Option<&NodePool>, timing: &Timing, now: Time) -> Found {
    let Some(pool) = pool else {
        return keep(Reason::UnknownToAks, "Its group's managedBy names no AKS cluster that has its node pool.");
    };
    match pool.node(&machine.id) {
        Some(node) => pass(format!("AKS knows it as {}.", excerpt(&node.name))),
        None if machine.was_created_after(now - timing.cause_timeout) => {
            wait(Reason::UnknownToAks, now + delays::shared_for(timing), "AKS does not list it yet.")
        }
        None => keep(Reason::UnknownToAks, "No machine of its node pool has its id as resourceId."),
    }
}
