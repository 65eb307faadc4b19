//! What follows from each answer to a request, and from a read that fails.

use super::harness::*;

const SENT: &str = "DELETE vm; vm delete failed-creation; next 5";
const BLOCKS: [(u16, &str, &str); 4] = [
    (409, "ScopeLocked", "locked"),
    (403, "DenyAssignmentAuthorizationFailed", "deny-assignment"),
    (403, "RequestDisallowedByPolicy", "policy-denied"),
    (403, "AuthorizationFailed", "no-permission"),
];

fn replying(mut world: World, reply: CloudResult<Started>) -> World {
    world.replies.push_back(reply);
    world
}

fn come_back_at(when: i64) -> CloudError {
    CloudError::Refused { status: 409, code: "Conflict".into(), retry_at: Some(at(when)) }
}

#[test]
fn a_delete_that_was_not_carried_out_waits_as_long_as_its_answer_calls_for() {
    // With how many failed tries it counts as.
    let replies = || {
        [
            (Ok(Started::TooLate), "stale-read", 5, 0),
            (Ok(Started::Absent), "retrying", 5, 1),
            (Err(CloudError::Throttled { until: at(40) }), "throttled", 40, 0),
            (Err(come_back_at(70)), "retrying", 70, 0),
            (Err(refused(409, "Conflict")), "retrying", 5, 1),
            (Err(refused(409, "OperationNotAllowed")), "retrying", 5, 1),
            (Err(CloudError::Credential("expired".into())), "retrying", 5, 1),
        ]
    };
    for (name, world) in
        [("vm", (|| World::failed_vm("")) as fn() -> World), ("vm-nic", || World::rejected_vm(-180, ""))]
    {
        for (reply, reason, wait, failures) in replies() {
            let mut world = replying(world(), reply);
            assert_eq!(world.step().outline(), format!("DELETE {name}; {name} wait {reason}; next {wait}"));
            let deletion = world.work().deletions().next().unwrap();
            assert_eq!(deletion.state, DeletionState::Postponed { until: at(wait) });
            assert_eq!(deletion.tries.unwrap().failures, failures);
            assert!(world.step().outline().starts_with(&format!("DELETE {name}; {name} delete ")));
        }
    }
}

#[test]
fn news_does_not_cut_short_the_wait_that_azure_asked_for() {
    for world in [World::failed_vm(""), World::rejected_vm(-180, "")] {
        let mut world = replying(world, Err(CloudError::Throttled { until: at(40) })).stepped();
        world.nudge();
        assert_eq!(world.step_at(39).all(), "read vm; next 1");
    }
}

#[test]
fn a_machine_that_recovers_while_its_delete_is_put_off_is_let_go_at_once() {
    let mut world = replying(World::failed_vm(""), Err(come_back_at(70))).stepped();
    world.change("vm", Machine::working);
    world.nudge();
    assert_eq!(world.step().outline(), "vm keep not-failed; closed");
}

#[test]
fn a_request_without_an_answer_counts_as_sent() {
    let mut world = replying(World::failed_vm(""), Err(no_answer()));
    assert_eq!(world.step().outline(), "DELETE vm; vm wait retrying; next 5");
    assert_eq!(world.target().deletion.state, DeletionState::Sent { action: Action::Delete, at: now() });
    assert_eq!(world.target().stage, Stage::Untouched);
}

#[test]
fn retries_come_at_doubling_delays_and_are_paid_for_once() {
    let mut world = World::failed_vm("machines_per_hour = 1");
    world.replies.extend((0..8).map(|_| Err(refused(409, "Conflict"))));
    world.step();
    for delay in [10, 20, 40, 80, 160, 300, 300] {
        assert_eq!(world.step().outline(), format!("DELETE vm; next {delay}"));
    }
    assert_eq!(world.step().outline(), SENT);
}

#[test]
fn a_day_of_refusals_blocks_whatever_they_promise() {
    for (error, wait) in
        [(refused(409, "Conflict"), 10), (come_back_at(DAY + 9), 10), (refused(400, "NicReservedForAnotherVm"), 180)]
    {
        let second_refusal_at = |when| {
            let world = replying(World::rejected_vm(-180, ""), Err(refused(409, "Conflict"))).stepped();
            replying(world, Err(error.clone())).step_at(when).outline()
        };
        assert!(second_refusal_at(DAY - 1).ends_with(&format!("; next {wait}")), "{error}");
        assert_eq!(second_refusal_at(DAY), "DELETE vm-nic; vm-nic blocked gave-up; blocked");
    }
}

#[test]
fn a_machine_is_given_up_on_after_a_day_with_the_last_error() {
    let world = replying(World::failed_vm(""), Err(refused(409, "Conflict"))).stepped();
    let mut world = replying(world, Err(refused(409, "Busy")));
    assert_eq!(world.step_at(DAY).outline(), "DELETE vm; vm blocked gave-up; blocked");
    assert_eq!(
        world.said(),
        "Its delete has failed for 24 hours, last with: Azure answered 409 Busy. Ask Azure support."
    );
}

#[test]
fn a_refusal_that_needs_a_person_blocks_a_machine_which_is_judged_anew_after_news() {
    for (status, code, reason) in BLOCKS {
        let mut world = replying(World::failed_vm("").with_disk(), Err(refused(status, code)));
        assert_eq!(world.step().outline(), format!("DELETE vm; disk keep holder-kept; vm blocked {reason}; blocked"));
        assert_eq!((world.work().targets.len(), world.work().parts.len()), (0, 0));
        world.nudge();
        assert_eq!(world.step().outline(), SENT);
    }
}

#[test]
fn a_refusal_that_needs_a_person_blocks_a_nic_until_there_is_news() {
    for (status, code, reason) in BLOCKS {
        let mut world = replying(World::rejected_vm(-180, ""), Err(refused(status, code)));
        assert_eq!(world.step().outline(), format!("DELETE vm-nic; vm-nic blocked {reason}; blocked"));
        world.nudge();
        assert_eq!(world.step().outline(), "DELETE vm-nic; vm-nic delete left-by-rejection; next 5");
    }
}

#[test]
fn a_blocked_machine_that_our_earlier_delete_changed_is_remembered() {
    let mut world = replying(World::failed_vm("").with_disk().stepped(), Err(refused(409, "ScopeLocked")));
    world.change("vm", |vm| vm.being(Failed).coded("InternalError").lived(-90, 3));
    world.operation.status = failure("InternalError");
    world.step();
    assert_eq!(world.step().outline(), "DELETE vm; vm blocked locked; blocked");
    assert_eq!((world.target().deletion.state.clone(), world.work().parts.len()), (DeletionState::NotSent, 1));
}

#[test]
fn what_is_in_a_group_that_is_being_deleted_is_left_to_azure() {
    let reply = || Err(refused(409, "ResourceGroupBeingDeleted"));
    let mut world = replying(World::failed_vm("").with_disk(), reply());
    assert_eq!(world.step().outline(), "DELETE vm; disk keep holder-kept; vm keep group-being-deleted; closed");
    assert_eq!((world.work().targets.len(), world.work().parts.len()), (0, 0));

    let mut world = replying(World::rejected_vm(-180, ""), reply());
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    assert_eq!(world.step().outline(), "DELETE vm-nic; ip keep holder-kept; vm-nic keep group-being-deleted; closed");
    assert!(world.work().parts.is_empty());
}

#[test]
fn a_reserved_nic_waits_for_the_reservation_and_at_least_a_poll() {
    for (keys, wait) in [("", 180), ("[timing]\nnic_reservation = \"0s\"", 5)] {
        let mut world = replying(World::rejected_vm(-180, keys), Err(refused(400, "NicReservedForAnotherVm")));
        assert_eq!(world.step().outline(), format!("DELETE vm-nic; vm-nic wait nic-reserved; next {wait}"));
    }
}

#[test]
fn a_reservation_that_outlasts_its_machines_own_is_waited_for_anew() {
    let wait_at = |when| {
        let mut world = World::failed_vm(NO_GRACE);
        world.attach("vm", Kind::NIC, "vm-nic");
        world.step();
        world.remove("vm");
        let mut world = replying(world, Err(refused(400, "NicReservedForAnotherVm")));
        world.step_at(when).after("vm-nic wait nic-reserved")
    };
    assert_eq!([100, 120].map(wait_at), ["next 20", "next 180"]);
}

#[test]
fn a_machine_that_refuses_force_goes_without_at_once() {
    let mut world = replying(World::failed_vm("force_delete = true"), Err(refused(409, "OperationNotAllowed")));
    assert_eq!(world.step().outline(), "FORCE-DELETE vm; vm wait force-refused; next 0");
    assert_eq!(world.step().outline(), SENT);
}

#[test]
fn a_part_is_never_forced() {
    let outline = World::rejected_vm(-180, "force_delete = true").step().outline();
    assert_eq!(outline, "DELETE vm-nic; vm-nic delete left-by-rejection; next 5");
}

#[test]
fn a_failed_read_is_tried_again_at_doubling_delays_until_one_succeeds() {
    let mut world = World::failed_vm("");
    world.failing.insert("vm", no_answer());
    assert_eq!([(); 3].map(|()| world.step().outline()), ["vm wait retrying; next 5", "next 10", "next 20"]);
    world.failing.clear();
    assert_eq!(world.step().outline(), SENT);
    assert_eq!(world.work().trouble, None);
}

#[test]
fn a_throttled_read_waits_as_told_and_counts_as_no_trouble() {
    let mut world = World::failed_vm("");
    world.failing.insert("vm", CloudError::Throttled { until: at(33) });
    assert_eq!(world.step().all(), "read vm; vm wait throttled; next 33");
    assert_eq!(world.work().trouble, None);
}

#[test]
fn a_forbidden_read_blocks_at_the_seventh_try() {
    let mut world = World::failed_vm("");
    world.failing.insert("vm", refused(403, "AuthorizationFailed"));
    let [.., sixth, seventh] = [(); 7].map(|()| world.step().outline());
    assert_eq!([sixth, seventh], ["next 160", "vm blocked no-permission; blocked"]);
}

#[test]
fn a_day_of_failed_reads_blocks() {
    let second_failure_at = |when| {
        let mut world = World::failed_vm("");
        world.failing.insert("vm", no_answer());
        world.stepped().step_at(when).outline()
    };
    assert_eq!([DAY - 1, DAY].map(second_failure_at), ["next 10", "vm blocked gave-up; blocked"]);
}
