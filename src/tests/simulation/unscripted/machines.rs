//! What can be done to any machine that exists.

use super::parts;
use crate::tests::{simulation::creator::Creator, support::rig::*};

pub async fn call(it: &mut Creator, machine: &str) {
    let state = it.read(machine, |it| (it.deleting, it.is_instance(), it.machine().cloned().unwrap()));
    let Some((deleting, is_instance, state)) = state else { return };
    if state.outcome.is_some() || state.state != "Succeeded" && state.state != "Failed" && !deleting {
        return;
    }
    let runs = state.power.as_deref() == Some("running");
    let calls =
        ["start", "start", "write", "write", "stop", "stop", "extend", "rewire", "rewire", "tag", "delete", "rest"];
    match it.pick(&calls).unwrap() {
        "start" if !runs => operate(it, machine, "start/action", it.outcome()).await,
        _ if deleting => {}
        // A retry or a resize.
        "write" => operate(it, machine, "write", it.outcome()).await,
        "stop" if runs => stop(it, machine).await,
        "extend" if runs => operate(it, machine, "write", Some("VMExtensionProvisioningError")).await,
        "rewire" if !is_instance => {
            parts::rewire(it, machine, runs);
            operate(it, machine, "write", it.outcome()).await;
        }
        "tag" if it.run.chance(0.3) => parts::tag(it, machine),
        "delete" => {
            it.delete(machine).await;
            it.see_through(it.event("ResourceDeleteSuccess", machine, "delete")).await;
        }
        _ => it.wait_up_to(minutes(4)).await,
    }
}

async fn operate(it: &mut Creator, machine: &str, verb: &'static str, error: Option<&str>) {
    let uid = it.read(machine, |it| it.uid.clone()).unwrap_or_default();
    let event = it.change(&format!("asks {verb} of {machine}: {error:?}"), |world| {
        it.set_duration(world);
        world.operate(machine, verb, error, it.run.now())
    });
    it.run.memory.clock.sleep_until(event.at).await;
    if it.read(machine, |it| it.uid == uid && it.machine().unwrap().state == "Succeeded") == Some(true) {
        it.referee().truth.duds.remove(&uid);
    }
    it.see_through(event).await;
}

/// A deallocation, or an eviction after which Azure itself may try to bring it back. The log has neither of Azure's acts.
async fn stop(it: &mut Creator, machine: &str) {
    let is_evicted = it.run.chance(0.5);
    it.change_machine(&format!("stops {machine}, evicted: {is_evicted}"), machine, |it_| {
        it_.enter("Updating", None, it.run.now())
    });
    it.run.wait(it.takes(30, 45)).await;
    let is_there = it.change_machine("has it deallocated", machine, |stopped| {
        stopped.enter("Succeeded", None, it.run.now());
        stopped.power = Some("deallocated".into());
    });
    if is_there && is_evicted && it.run.chance(0.7) {
        it.change(&format!("sees Azure fail to restore {machine}"), |world| {
            it.set_duration(world);
            world.provision(machine, "Updating", Some("AllocationFailed"), it.run.now());
        });
    }
}
