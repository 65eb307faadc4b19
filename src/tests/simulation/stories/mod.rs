//! What creators do. Each story tries to make one kind of rule wrong, and says what must go and what must stay.

mod creators;
mod opt_ins;
mod reports;
mod sets;
mod vms;
mod worked;

use std::sync::Arc;

use tokio::task::JoinSet;

use super::{creator::Creator, run::Run};
use crate::tests::support::rig::minutes;

const CREATORS: usize = 4;

pub fn start(run: &Arc<Run>) -> JoinSet<()> {
    let mut creators = JoinSet::new();
    for number in 0..CREATORS {
        let (name, zone) = (format!("m{number}"), (number + 1).to_string());
        creators.spawn_local(tell_one(Creator { run: run.clone(), name, zone, deliveries: JoinSet::new() }));
    }
    creators
}

async fn tell_one(mut creator: Creator) {
    let it = &mut creator;
    it.wait_up_to(minutes(5)).await;
    let story = it.run.random.lock().unwrap().u8(..if it.run.setup.opted_in { 37 } else { 31 });
    match story {
        0..=2 => vms::retry_a_rejected_vm(it).await,
        3 | 4 => vms::fail_a_vm(it).await,
        5 | 6 => vms::take_the_name_as_soon_as_it_is_free(it).await,
        7 => vms::retry_a_failed_creation(it).await,
        8 => vms::fail_with_anothers_parts(it).await,
        9 | 10 => sets::grow_a_set(it, story == 10).await,
        11 => sets::keep_some_flexible_members(it).await,
        12 => sets::fail_behind_a_stuck_delete(it).await,
        13 => worked::break_an_old_vm(it).await,
        14 | 15 => worked::fail_to_start_a_young_machine(it).await,
        16 | 17 => worked::repair_a_machine_that_is_being_deleted(it).await,
        18 => vms::delete_a_vm_as_its_intent_is_saved(it).await,
        21..=23 => creators::deploy_a_template(it).await,
        24 => creators::leave_a_stray_nic(it).await,
        27 if it.run.setup.has_aks => creators::grow_a_node_pool(it).await,
        25..=27 => creators::delete_a_failed_vm_first(it).await,
        28 => reports::report_a_stock_out(it).await,
        29 => reports::report_a_failed_start(it).await,
        19 | 32 | 33 => opt_ins::boot_a_vm_that_fails_to_provision(it).await,
        30 => reports::be_refused_while_another_boots(it).await,
        20 | 31 | 34 => opt_ins::delete_a_working_vm(it).await,
        _ => opt_ins::run_a_cluster(it).await,
    }
    creator.deliveries.join_all().await;
}

/// Now and then a story waits until the faults are over. Only then can it count on the janitor to have read a machine
/// within five minutes of an event. Says whether it has waited.
async fn may_wait_for_calm(it: &Creator) -> bool {
    let waits = it.run.chance(0.4);
    if waits {
        it.run.memory.clock.sleep_until(it.run.calm_from + minutes(2)).await;
    }
    waits
}
