//! Following a request until its resource is gone or it must be sent again.

use super::harness::*;
use crate::{model::case::Claim, rules::signals::freeze::Setback};

const DISK_FOLLOWS: &str = "vm gone deleted; DELETE disk; disk delete left-by-machine; next 5";
const SENT_AGAIN: &str = "DELETE vm; vm delete delete-unfinished; next 5";

/// Azure accepted the delete of `vm` at 0 s.
fn deleting() -> World {
    World::failed_vm("").with_disk().stepped()
}

/// The delete of `vm` left at 0 s, and its answer was lost.
fn unanswered() -> World {
    let mut world = World::failed_vm("").with_disk();
    world.replies.push_back(Err(no_answer()));
    world.stepped()
}

/// The deallocation of `vm`, whose guest failed, is about to be sent at 0 s.
fn booted() -> World {
    let mut world = World::failed_vm("delete_booted = true\ndeallocate_first = true\nfailed_grace = \"0s\"");
    world.change("vm", |vm| vm.coded("VMExtensionProvisioningError").powered("running"));
    assert_eq!(world.step_at(-5).outline(), "vm wait second-read; next 5");
    world
}

fn deallocated(when: i64) -> impl FnOnce(Machine) -> Machine {
    move |vm| vm.being(Succeeded).powered("deallocated").lived(-90, when)
}

fn failed_anew(code: &str, when: i64) -> impl FnOnce(Machine) -> Machine {
    move |vm| vm.being(Failed).coded(code).lived(-90, when)
}

fn setbacks(world: &World) -> Vec<Setback> {
    world.reviews.iter().flat_map(|review| &review.setbacks).map(|(_, setback)| *setback).collect()
}

/// Whose delete the disk's claim says it was, after a step at `when` that finds the machine gone.
fn fate_at(mut world: World, when: i64) -> Fate {
    world.remove("vm");
    world.turn = Some(at(2 * DAY));
    world.step_at(when);
    let Claim::Machine { fate, .. } = world.work().parts[0].claim else { panic!("the disk is not a machine's") };
    fate
}

fn by_us(confirmed: bool) -> Fate {
    Fate::DeletedByUs { at: now(), confirmed }
}

#[test]
fn a_delete_is_followed_until_the_machine_and_then_its_disk_are_gone() {
    let mut world = deleting();
    assert_eq!(world.step().all(), "read vm; read operation; next 5");
    assert_eq!(world.step_at(100).all(), "read vm; read operation; next 50");
    world.remove("vm");
    world.operation.status = Status::Succeeded;
    assert_eq!(world.step().outline(), DISK_FOLLOWS);
    assert_eq!(world.work().charged, ["disk".to_owned()].into());
    assert_eq!(world.step().all(), "read disk; read operation; next 5");
    world.remove("disk");
    assert_eq!(world.step().all(), "read disk; disk gone deleted; closed");
    assert!(world.work().operations.is_empty());
}

#[test]
fn an_operation_is_not_polled_before_its_retry_after() {
    let mut world = deleting();
    world.operation.retry_at = Some(at(15));
    let reads = [(); 3].map(|()| world.step().reads());
    assert_eq!(reads, ["read vm; read operation", "read vm", "read vm; read operation"]);
}

#[test]
fn a_poll_that_fails_leaves_it_to_the_machines_state() {
    let mut world = deleting();
    world.failing.insert("operation", no_answer());
    assert_eq!(world.step_at(100).outline(), "next 50");
    assert_eq!(world.step_at(1800).outline(), "vm wait retrying; next 5");
    assert_eq!(world.said(), "Its delete failed, and will be tried again: it is stuck.");
    assert_eq!(setbacks(&world), []);
    assert_eq!(world.step().outline(), SENT_AGAIN);
}

#[test]
fn a_delete_that_runs_for_a_day_needs_a_person() {
    let outlines = [DAY - 1, DAY].map(|when| deleting().step_at(when).outline());
    assert_eq!(outlines, ["next 300", "vm blocked gave-up; blocked"]);
}

#[test]
fn a_failed_or_preempted_delete_is_reported_to_its_pool_and_sent_again() {
    for (status, code, setback) in [
        (failure("DiskError"), "DiskError", Setback::Failed),
        (Status::Preempted, "OperationPreempted", Setback::Preempted),
    ] {
        let mut world = deleting();
        world.change("vm", failed_anew(code, 3));
        world.operation.status = status;
        assert_eq!(world.step().all(), "read vm; read operation; vm wait retrying; review; next 5");
        assert_eq!(world.said(), format!("Its delete failed, and will be tried again: {code}."));
        assert_eq!(world.target().stage, Stage::DeleteFailed { since: now(), ended: Some(at(3)) });
        assert_eq!(setbacks(&world), [setback]);
        assert_eq!(world.step().outline(), SENT_AGAIN);
    }
}

#[test]
fn a_read_that_lags_behind_the_failure_of_our_delete_does_not_date_it() {
    let mut world = deleting();
    world.change("vm", |vm| vm.being(Failed));
    world.operation.status = failure("DiskError");
    world.step();
    assert_eq!(world.target().stage, Stage::DeleteFailed { since: now(), ended: None });
    world.change("vm", failed_anew("DiskError", 3));
    assert_eq!(world.step().outline(), SENT_AGAIN);
}

#[test]
fn an_accepted_delete_that_leaves_no_trace_is_sent_again_once_reads_cannot_lag() {
    let mut world = deleting();
    world.change("vm", |vm| vm.being(Failed));
    world.operation.status = Status::Unknown;
    assert_eq!(world.step_at(29).outline(), "next 14");
    assert_eq!(world.target().stage, Stage::Deleting { since: now() });
    assert_eq!(world.step().outline(), "vm wait retrying; next 5");
    assert_eq!(world.target().stage, Stage::DeleteFailed { since: now(), ended: None });
}

#[test]
fn only_an_operation_that_refuses_force_ends_its_use() {
    for (code, verb) in [("OperationNotAllowed", "DELETE"), ("DiskError", "FORCE-DELETE")] {
        let mut world = World::failed_vm("force_delete = true").stepped();
        world.change("vm", failed_anew(code, 3));
        world.operation.status = failure(code);
        assert_eq!(world.stepped().step().outline(), format!("{verb} vm; vm delete delete-unfinished; next 5"));
    }
}

#[test]
fn a_machine_that_was_started_in_place_of_our_delete_stays() {
    let mut world = deleting();
    world.change("vm", |vm| vm.working().lived(-90, 3));
    world.operation.status = Status::Preempted;
    assert_eq!(world.step().outline(), "vm wait retrying; disk keep holder-kept; vm keep not-failed; next 5");
    assert_eq!(world.step().outline(), "closed");
}

#[test]
fn a_delete_that_preempts_ours_is_someone_elses() {
    let mut world = deleting();
    world.operation.status = Status::Preempted;
    assert_eq!(world.step().outline(), "vm wait retrying; vm wait in-transition; next 5");
    assert_eq!(fate_at(world, 10), Fate::DeletedByOther);
}

#[test]
fn the_operation_says_whose_delete_left_a_disk() {
    for (status, fate) in [
        (Status::Succeeded, by_us(true)),
        (Status::Unknown, by_us(false)),
        (Status::Preempted, Fate::DeletedByOther),
        (failure("DiskError"), Fate::DeletedByOther),
        (Status::Running, Fate::Exists),
    ] {
        let mut world = deleting();
        world.operation.status = status;
        assert_eq!(fate_at(world, 5), fate);
    }
}

#[test]
fn an_operation_that_does_not_say_is_waited_for_until_it_is_stuck() {
    assert_eq!([1799, 1800].map(|when| fate_at(deleting(), when)), [Fate::Exists, by_us(false)]);
    let failing = |error, when| fate_at(World { failing: [("operation", error)].into(), ..deleting() }, when);
    assert_eq!([1799, 1800].map(|when| failing(no_answer(), when)), [Fate::Exists, by_us(false)]);
    assert_eq!(failing(refused(403, "AuthorizationFailed"), 5), by_us(false));

    let mut world = deleting();
    world.remove("vm");
    assert_eq!(world.step_at(100).all(), "read vm; read operation; next 50");
}

#[test]
fn the_operation_is_not_asked_where_no_disk_is_left() {
    let mut world = World::failed_vm(NO_GRACE);
    world.attach("vm", Kind::DISK, "disk").cascades = true;
    world.attach("vm", Kind::NIC, "vm-nic");
    world.step();
    world.remove("vm");
    world.remove("disk");
    let expected = "vm gone deleted; disk gone deleted; DELETE vm-nic; vm-nic delete left-by-machine; next 5";
    assert_eq!(world.step().outline(), expected);
}

#[test]
fn only_our_own_delete_is_credited_with_what_it_would_take_along() {
    let mut world = World::failed_vm("nic_grace = \"0s\"");
    world.attach("vm", Kind::DISK, "disk").cascades = true;
    world.brake = Some(paused());
    world.step();
    world.remove("vm");
    world.remove("disk");
    assert_eq!(world.step().outline(), "vm gone deleted-by-other; disk gone deleted-by-other; closed");
}

#[test]
fn a_machine_that_came_to_life_is_ours_only_if_the_operation_confirms_it() {
    for (status, fate) in [(Status::Unknown, Fate::DeletedByOther), (Status::Succeeded, by_us(true))] {
        let mut world = deleting();
        world.change("vm", |vm| vm.working().lived(-90, 3));
        world.step();
        world.operation.status = status;
        assert_eq!(fate_at(world, 10), fate);
    }
}

#[test]
fn a_stuck_delete_that_ends_before_it_is_sent_again_is_ours() {
    let mut world = deleting();
    world.operation.status = Status::Unknown;
    world.step_at(1800);
    assert_eq!(fate_at(world, 1805), by_us(false));
}

#[test]
fn the_old_disk_goes_from_under_a_reused_name_only_if_our_delete_is_confirmed() {
    let reused = |status, takes_the_disk: bool| {
        let mut world = deleting();
        let attachments = if takes_the_disk { world.machines["vm"].attachments.clone() } else { Vec::new() };
        world.remove("vm");
        world.put(Machine { attachments, ..successor(3) });
        world.operation.status = status;
        world.step().outline()
    };
    let goes = "vm gone deleted; vm keep not-failed; DELETE disk; disk delete left-by-machine; next 5";
    let stays = "vm gone deleted; disk keep vm-exists; vm keep not-failed; closed";
    assert_eq!(reused(Status::Succeeded, false), goes);
    assert_eq!([reused(Status::Succeeded, true), reused(Status::Unknown, false)], [stays; 2]);
    assert_eq!(reused(Status::Running, false), "vm keep not-failed; next 5");
}

#[test]
fn a_read_without_an_identity_does_not_show_that_the_machine_is_gone() {
    let mut world = deleting();
    world.change("vm", |vm| Machine::unknown(vm.id, vm.read));
    assert_eq!(world.step().outline(), "vm wait retrying; next 5");
    assert!(world.target().deletion.is_in_flight());
}

#[test]
fn an_unanswered_delete_is_accepted_once_the_machine_is_deleting() {
    let mut world = unanswered();
    world.change("vm", |vm| vm.being(Deleting));
    assert_eq!(world.step().all(), "read vm; vm delete delete-unfinished; next 5");
    assert_eq!(world.target().stage, Stage::Deleting { since: now() });
    world.remove("vm");
    assert_eq!(world.step().outline(), DISK_FOLLOWS);
}

#[test]
fn a_delete_that_is_first_seen_to_have_arrived_has_the_patience_of_an_accepted_one() {
    let mut world = World { policy: one_nic_policy("[timing]\nstuck_after = \"1s\""), ..unanswered() };
    world.change("vm", |vm| vm.being(Deleting));
    assert!(world.stepped().target().deletion.is_in_flight());
}

#[test]
fn an_unanswered_delete_that_changed_nothing_is_sent_again() {
    let mut world = unanswered();
    assert_eq!(world.step().all(), "read vm; next 5");
    assert_eq!((world.target().stage, world.target().deletion.is_in_flight()), (Stage::Untouched, false));
    assert_eq!(world.step().outline(), "DELETE vm; vm delete failed-creation; next 5");
}

#[test]
fn an_unanswered_delete_that_failed_between_two_reads_is_recognised_and_sent_again() {
    let mut world = unanswered();
    world.change("vm", failed_anew("DiskError", 3));
    assert_eq!(world.step().all(), "read vm; vm delete delete-unfinished; vm wait retrying; next 5");
    assert_eq!(world.target().stage, Stage::DeleteFailed { since: now(), ended: Some(at(3)) });
    assert_eq!(world.step().outline(), SENT_AGAIN);
}

#[test]
fn a_shortage_or_an_earlier_failure_is_not_that_of_an_unanswered_delete() {
    let stage = |code, when| {
        let mut world = unanswered();
        world.change("vm", failed_anew(code, when));
        world.stepped().target().stage
    };
    assert_eq!([stage("AllocationFailed", 3), stage("DiskError", -6)], [Stage::Untouched; 2]);
    assert_eq!(stage("DiskError", -5), Stage::DeleteFailed { since: now(), ended: Some(at(-5)) });
}

#[test]
fn once_an_unanswered_delete_is_seen_to_fail_its_owners_delete_keeps_the_disk() {
    let mut world = World::failed_vm("").with_disk();
    world.replies.push_back(Err(no_answer()));
    world.step();
    world.change("vm", |vm| vm.being(Deleting));
    world.step();
    world.change("vm", failed_anew("DiskError", 8));
    world.step();
    world.remove("vm");
    assert_eq!(world.step().outline(), "vm gone deleted-by-other; next 105");
    assert!(world.step().outline().starts_with("disk keep "));
}

#[test]
fn a_parts_failed_delete_is_sent_again() {
    for (status, deleting, why) in [(failure("InUse"), true, "InUse"), (Status::Unknown, false, "no answer")] {
        let mut world = World::rejected_vm(-180, "").stepped();
        (world.operation.status, world.part("vm-nic").deleting) = (status, deleting);
        assert_eq!(world.step_at(30).all(), "read vm-nic; read operation; vm-nic wait retrying; next 5");
        assert_eq!(world.said(), format!("Its delete failed, and will be tried again: {why}."));
        assert_eq!(world.step().outline(), "DELETE vm-nic; vm-nic delete left-by-rejection; next 5");
    }
}

#[test]
fn a_booted_machine_is_deallocated_and_then_deleted() {
    let mut world = booted();
    assert_eq!(world.step().outline(), "DEALLOCATE vm; vm deallocate failed-provisioning; next 5");
    assert_eq!(world.target().stage, Stage::Deallocating { done_by: at(600) });
    assert_eq!(world.step().outline(), "next 5");
    assert_eq!(world.target().stage, Stage::Deallocating { done_by: at(605) });
    world.change("vm", deallocated(8));
    world.operation.status = Status::Succeeded;
    assert_eq!(world.step().outline(), SENT_AGAIN);
    assert_eq!(world.saves[2].targets[0].stage, Stage::Deallocated { at: at(8) });
}

#[test]
fn a_deallocation_that_ends_between_the_read_and_the_poll_is_read_once_more() {
    let ended = || {
        let mut world = booted().stepped();
        world.operation.status = Status::Succeeded;
        assert_eq!(world.step().outline(), "next 5");
        assert_eq!(world.target().stage, Stage::Deallocated { at: at(10) });
        world
    };
    let mut world = ended();
    world.change("vm", deallocated(5));
    assert_eq!(world.step().outline(), SENT_AGAIN);

    let mut world = ended();
    world.change("vm", |vm| vm.working().lived(-90, 8));
    assert_eq!(world.step().outline(), "vm keep not-failed; closed");
}

#[test]
fn a_deallocation_shows_its_end_only_in_both_the_state_and_the_power() {
    for (state, power) in [(Updating, "deallocated"), (Succeeded, "running")] {
        let mut world = booted().stepped();
        world.change("vm", |vm| vm.being(state).powered(power));
        world.operation.status = Status::Succeeded;
        assert_eq!(world.step().outline(), "next 5");
        assert_eq!(world.target().stage, Stage::Deallocated { at: at(10) });
    }
}

#[test]
fn a_deallocation_that_is_stamped_too_late_is_someone_elses() {
    let outline = |stamp| {
        let mut world = booted().stepped();
        world.change("vm", deallocated(stamp));
        world.operation.status = Status::Succeeded;
        world.step_at(700).outline()
    };
    assert_eq!([600, 601].map(outline), [SENT_AGAIN, "vm keep not-failed; closed"]);
}

#[test]
fn a_deallocation_that_is_slow_fails_or_is_refused_does_not_put_off_the_delete() {
    assert_eq!(booted().stepped().step_at(120).outline(), SENT_AGAIN);

    let mut world = booted().stepped();
    world.change("vm", |vm| vm.being(Failed));
    world.operation.status = failure("InternalError");
    assert_eq!(world.step().outline(), SENT_AGAIN);

    let mut world = booted();
    world.replies.push_back(Err(refused(403, "AuthorizationFailed")));
    assert_eq!(world.step().outline(), "DEALLOCATE vm; vm wait retrying; next 0");
    assert_eq!(world.step().outline(), "DELETE vm; vm delete failed-provisioning; next 5");
}

#[test]
fn a_machine_that_vanishes_during_our_deallocation_was_deleted_by_another() {
    let mut world = booted().stepped();
    world.remove("vm");
    assert_eq!(world.step().outline(), "vm gone deleted-by-other; closed");
}

#[test]
fn a_members_delete_that_got_no_answer_is_seen_to_have_arrived_at_the_next_read() {
    let mut world = World::flexible(&["a"], "");
    world.replies.push_back(Err(no_answer()));
    world.step();
    world.change("a", |it| it.being(Deleting));
    world.case.work.targets[0].next_judgement = Some(at(60));
    world.step();
    assert!(world.target().deletion.flight().unwrap().accepted);
}
