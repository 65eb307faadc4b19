//! The further reads for AKS, and for a disk whose creator deleted its VM.

use super::harness::*;
use crate::model::azure::{Activity, ClusterId, Ending, NodePool, POOL_TAG};

const AKS: &str = "preset = \"aks\"\nfast_delete = true";
const TRACING: &str = "trace_parts = true";

fn in_a_node_pool(mut world: World) -> World {
    let cluster = format!("{}/providers/Microsoft.ContainerService/managedClusters/prod", group("owner"));
    let id = ClusterId::managing(&set().id.group_path(), &cluster).unwrap().pool("blue").unwrap();
    let names = world.machines.values().map(|machine| (machine.id.clone(), "node".to_owned())).collect();
    world.node_pool = Some(NodePool { id, minimum: 0, names, read: read(0) });
    world.set.as_mut().unwrap().tags = tags(&[(POOL_TAG, "blue")]);
    world
}

#[test]
fn a_node_pool_is_read_only_for_a_uniform_set_in_a_scope_that_deletes_through_aks() {
    let worlds = [World::uniform(1, AKS), World::uniform(1, ""), World::flexible(&["a"], AKS)];
    assert_eq!(worlds.map(|it| in_a_node_pool(it).step().reads().contains("node pool")), [true, false, false]);
    let mut world = in_a_node_pool(World::uniform(1, AKS));
    assert!(world.step().outline().contains("DELETE 1"));
}

#[test]
fn a_node_pool_that_has_changed_by_the_last_look_stops_the_delete() {
    let mut world = in_a_node_pool(World::uniform(1, AKS));
    world.during("save", |world| (world.node_pool, world.now) = (None, world.now + seconds(8)));
    assert_eq!(world.step().outline(), "pool keep not-failed; next 5");
    assert_eq!(world.step().outline(), "1 keep unknown-to-aks; closed");
}

fn unbooted_vm(keys: &str) -> World {
    let machine = Machine { os_disk: Some(id(Kind::DISK, "disk")), ..failed().coded("InternalExecutionError") };
    World::about(failed().id, keys).with(machine).with_disk().stepped()
}

fn done(resource: &ResourceId, operation: &str, when: i64) -> Activity {
    logged(resource, operation, when, Some((when, Ending::Succeeded)))
}

/// The VM was read unbooted at 0, and was found gone at 400.
fn abandoned_disk(keys: &str) -> World {
    let mut world = unbooted_vm(keys);
    world.remove("vm");
    world.nudge();
    world.step_at(400);
    world.activity = vec![done(&failed().id, "virtualmachines/delete", 390)];
    world
}

#[test]
fn the_log_of_an_abandoned_disk_is_read_once_it_has_filled() {
    let mut world = abandoned_disk(TRACING);
    let filled = 400 + world.policy.timing.cause_timeout.num_seconds();
    world.nudge();
    assert!(!world.step_at(filled - 1).reads().contains("activity"));
    assert!(world.step_at(filled).outline().starts_with("DELETE disk"));
    assert!(abandoned_disk(TRACING).step_at(filled + 1).outline().starts_with("DELETE disk"));
}

#[test]
fn that_log_runs_from_just_before_the_last_read_until_after_the_machine_was_gone() {
    let is_kept_by_a_start_at = |when| {
        let mut world = abandoned_disk(TRACING);
        world.activity.push(done(&failed().id, "virtualmachines/start/action", when));
        world.step().outline().contains("disk keep may-have-run")
    };
    assert_eq!([1, 899, 901].map(is_kept_by_a_start_at), [true, true, false]);

    let mut world = abandoned_disk(TRACING);
    world.activity[0] = done(&failed().id, "virtualmachines/delete", -4);
    assert!(world.step().outline().starts_with("DELETE disk"));
}

#[test]
fn a_write_that_azure_refused_outright_is_no_use_of_an_abandoned_disk() {
    let goes_after_a_failed_write = |accepted| {
        let mut world = abandoned_disk(TRACING);
        let write = logged(&failed().id, "virtualmachines/write", 500, Some((500, Ending::Failed)));
        world.activity.push(Activity { accepted, ..write });
        world.step().outline().starts_with("DELETE disk")
    };
    assert_eq!([false, true].map(goes_after_a_failed_write), [true, false]);
}

#[test]
fn an_operation_on_its_scale_set_keeps_a_members_disk() {
    let machine = Machine { os_disk: Some(id(Kind::DISK, "disk")), ..member("vm").coded("InternalExecutionError") };
    let mut world = World::flexible(&[], TRACING).with(machine).with_disk().stepped();
    world.remove("vm");
    world.nudge();
    world.step_at(400);
    world.activity = vec![done(&set().id, "virtualmachinescalesets/start/action", 100)];
    assert_eq!(world.step().outline(), "disk keep may-have-run; closed");
}

#[test]
fn an_aks_refusal_that_no_retry_mends_blocks_the_instance() {
    let mut world = in_a_node_pool(World::uniform(1, AKS));
    world.replies.push_back(Err(refused(400, "InvalidParameter")));
    assert!(world.step().outline().contains("1 blocked aks-refused"));
}

#[test]
fn an_abandoned_disk_is_remembered_for_a_policy_that_traces_parts() {
    assert_eq!(abandoned_disk("").saved_parts(), ["disk"]);
}

#[test]
fn a_disk_is_not_abandoned_if_its_machine_was_written_after_it_failed() {
    let mut world = unbooted_vm(TRACING);
    world.remove("vm");
    world.hear(News::Written, 300);
    assert_eq!(world.step_at(400).outline(), "vm gone deleted-by-other; disk keep machine-not-ours; closed");
    assert!(world.work().parts.is_empty(), "no policy would let it go");
}
