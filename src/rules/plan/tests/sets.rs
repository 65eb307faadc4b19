//! Scale sets: Uniform instances go in batches, and Flexible members one by one.

use super::harness::*;
use crate::{model::pool::Roster, rules::plan::Request};

fn batch_sizes(world: &World) -> Vec<usize> {
    let size = |request: &Request| if let Request::Instances { numbers, .. } = request { numbers.len() } else { 1 };
    world.requests.iter().map(|(request, _)| size(request)).collect()
}

/// Instances 1 and 2 have worked for half an hour, and no roster has named them.
fn unregistered() -> World {
    let mut world = World::uniform(3, "delete_unregistered = true");
    ["1", "2", "3"].into_iter().for_each(|name| world.change(name, |it| it.working().lived(-1800, -1700)));
    world.roster = Some(Roster { first: at(-3600), last: now(), listed: [("3".into(), now())].into() });
    world
}

#[test]
fn failed_instances_share_one_request_after_a_last_look_at_each() {
    let mut world = World::uniform(3, "");
    world.change("2", Machine::working);
    let expected = "intend 1 3; save; read 1, 3; DELETE 1 3; \
        1 delete failed-creation; 3 delete failed-creation; next 5";
    assert_eq!(world.step().after("review"), expected);
    assert_eq!(world.requests[0].0, Request::Instances { set: set().id, numbers: vec!["1".into(), "3".into()] });
}

#[test]
fn an_instance_that_recovers_during_the_save_is_left_out_of_the_batch() {
    let mut world = World::uniform(2, "");
    world.during("save", |it| it.change("1", Machine::working));
    assert_eq!(world.step().after("save"), "read 1, 2; DELETE 2; 2 delete failed-creation; next 5");
    assert_eq!(world.step().outline(), "1 keep not-failed; next 5");
}

#[test]
fn a_set_that_is_tagged_or_deleted_during_a_slow_save_loses_nothing() {
    let changes: [fn(&mut World); 2] =
        [|it| it.set = Some(ScaleSet { tags: tags(&[("vm-janitor-keep", "")]), ..set() }), |it| it.set = None];
    for change in changes {
        let mut world = World::uniform(1, "");
        assert_eq!(
            world.takes("intend 1", 8000).during("save", change).step().after("save"),
            "read pool; read 1; next 5"
        );
    }
}

#[test]
fn more_than_thirty_two_instances_get_their_last_look_from_a_new_list() {
    assert!(World::uniform(32, "").step().after("save").starts_with("read 1, 10, 11, "));
    let mut world = World::uniform(33, "");
    world.during("save", |it| it.change("7", Machine::working));
    assert!(world.step().after("save").starts_with("read members; DELETE 1 10 11 "));
    assert_eq!(batch_sizes(&world), [32]);
    assert_eq!(world.machines["7"].state, Succeeded);
}

#[test]
fn after_a_slow_list_thirty_two_instances_get_a_second_try() {
    let mut world = World::uniform(33, "");
    let transcript = world.past("save").takes("read members", 6001).step();
    assert!(transcript.after("save").starts_with("read members; 9 wait stale-read; intend 1 10 "));
    assert_eq!(batch_sizes(&world), [32]);
}

#[test]
fn an_instance_whose_support_is_too_old_goes_in_a_later_batch() {
    let mut world = World::uniform(2, "");
    world.attach("1", Kind::DISK, "disk").cascades = true;
    world.takes("read members", 1000).takes("read disk", 7000).takes("read pool", 8001);
    let expected = "read pool; read 1, 2; 1 wait set-busy; DELETE 2; 2 delete failed-creation; next 5";
    assert_eq!(world.step().after("save"), expected);
}

#[test]
fn a_running_batch_is_polled_without_a_list_until_it_ends() {
    let mut world = World::uniform(2, "").stepped();
    assert_eq!(world.step().all(), "read operation; next 5");
    world.machines.clear();
    world.operation.status = Status::Succeeded;
    let expected = "read operation; read pool; read members; 1 gone deleted; 2 gone deleted; review; closed";
    assert_eq!(world.step().all(), expected);
}

#[test]
fn news_or_a_stuck_batch_has_the_set_listed() {
    let running = || World::uniform(2, "").stepped();
    let listed = "read pool; read members; read operation";
    assert_eq!([1799, 1800].map(|when| running().step_at(when).reads()), ["read operation", listed]);
    let mut world = running();
    world.nudge();
    assert_eq!(world.step().reads(), listed);
}

#[test]
fn an_instance_that_fails_during_a_batch_waits_for_its_end() {
    let mut world = World::uniform(1, "").stepped().with(failed().numbered("2"));
    world.nudge();
    assert_eq!(world.step_at(100).outline(), "2 wait set-busy; next 50");
    world.remove("1");
    assert_eq!(world.step().outline(), "1 gone deleted; DELETE 2; 2 delete failed-creation; next 5");
}

#[test]
fn a_batch_that_was_given_up_on_does_not_hold_up_the_next() {
    let mut world = World::uniform(1, "").stepped().with(failed().numbered("2"));
    assert_eq!(world.step_at(DAY).outline(), "1 blocked gave-up; DELETE 2; 2 delete failed-creation; next 5");
}

#[test]
fn deletes_go_before_deallocations_which_are_tried_soon_even_if_the_deletes_are_held() {
    let mixed = || {
        let keys = "delete_booted = true\ndeallocate_first = true\nfailed_grace = \"0s\"\nfast_delete = false\n[timing]\ncause_timeout = \"1m\"";
        let mut world = World::uniform(2, keys);
        world.change("1", |it| it.coded("VMExtensionProvisioningError").powered("running"));
        world.stepped()
    };
    let mut world = mixed();
    assert_eq!(world.step().outline(), "1 wait set-busy; DELETE 2; 2 delete failed-creation; next 5");
    world.remove("2");
    assert_eq!(world.step().outline(), "2 gone deleted; DEALLOCATE 1; 1 deallocate failed-provisioning; next 5");

    let mut world = World { brake: Some(paused()), ..mixed() };
    assert_eq!(world.step().outline(), "1 wait set-busy; 2 wait paused; next 5");
}

#[test]
fn what_a_preempted_batch_left_is_sent_again() {
    let mut world = World::uniform(2, "").stepped();
    world.remove("1");
    world.change("2", |it| it.being(Failed));
    world.operation.status = Status::Preempted;
    assert_eq!(world.step().outline(), "1 gone deleted; 2 wait retrying; next 5");
    assert_eq!(world.step().outline(), "DELETE 2; 2 delete delete-unfinished; next 5");
}

#[test]
fn a_batch_stops_at_the_sets_minimum() {
    let outline = World::uniform(3, "min_count = 2").step().outline();
    assert_eq!(
        outline,
        "pool keep not-failed; 2 keep min-count; 3 keep min-count; DELETE 1; 1 delete failed-creation; next 5"
    );
}

#[test]
fn a_tenth_of_a_set_or_one_goes_unregistered_in_an_hour_and_failed_ones_do_not_count() {
    let mut world = unregistered().with(failed().numbered("0"));
    let expected = "2 wait budget-spent; save; read 0, 1; DELETE 0 1; \
        0 delete failed-creation; 1 delete never-registered; next 5";
    assert_eq!(world.step().after("intend 0 1 2"), expected);
}

#[test]
fn an_unregistered_instance_is_ours_although_it_was_seen_working() {
    let mut world = unregistered();
    world.remove("2");
    world.step();
    world.remove("1");
    world.operation.status = Status::Succeeded;
    assert_eq!(world.step().outline(), "1 gone deleted; closed");
}

#[test]
fn an_instance_that_registers_during_a_slow_save_stays() {
    let mut world = unregistered();
    world.remove("2");
    world.takes("intend 1", 8000).during("save", |it| it.roster.as_mut().unwrap().listed.extend([("1".into(), now())]));
    assert_eq!(world.step().after("save"), "read pool, roster; read 1; next 5");
}

#[test]
fn a_failure_of_the_set_during_the_save_does_not_stop_the_delete_of_a_members_part() {
    let mut world = World::flexible(&["a"], NO_GRACE);
    world.attach("a", Kind::NIC, "a-nic");
    world.step();
    world.remove("a");
    world.during("save", |it| it.hear(News::SeenFailed, 5));
    assert_eq!(world.step().outline(), "a gone deleted; DELETE a-nic; a-nic delete left-by-machine; next 0");
}

#[test]
fn each_flexible_member_is_read_with_its_protection_and_has_its_own_request() {
    let mut world = World::flexible(&["a", "b"], "");
    let each = |name| {
        format!(
            "read turn; read protection of {name}; intend {name}; save; read {name}; \
            DELETE {name}; {name} delete failed-creation"
        )
    };
    assert_eq!(world.step().after("review"), format!("{}; {}; next 5", each("a"), each("b")));
    assert_eq!(world.step().reads(), "read pool; read members; read operation; read operation");
}

#[test]
fn a_running_delete_of_one_flexible_member_is_no_batch() {
    assert_eq!(World::flexible(&["a"], "").stepped().step().reads(), "read pool; read members; read operation");
}

#[test]
fn what_only_a_members_own_reads_show_keeps_it() {
    let outline = |change: fn(Machine) -> Machine| World::flexible(&[], "").with(change(member("a"))).step().outline();
    assert_eq!(outline(|it| Machine { protected: Some(true), ..it }), "pool keep not-failed; a keep protected; closed");
    assert_eq!(outline(|it| it.tagged("vm-janitor-keep", "")), "pool keep not-failed; a keep keep-tag; closed");
    assert_eq!(outline(|it| Machine { protected: None, ..it }), "pool keep not-failed; a wait retrying; next 5");
}

#[test]
fn a_member_that_is_protected_during_a_slow_save_stays() {
    let mut world = World::flexible(&["a"], "");
    world.takes("intend a", 8000).during("save", |it| it.change("a", |a| Machine { protected: Some(true), ..a }));
    assert_eq!(world.step().after("save"), "read pool, protection of a; read a; next 5");
}

#[test]
fn only_its_own_read_says_that_a_flexible_member_is_gone() {
    let mut world = World::flexible(&["a"], "").stepped();
    world.unlisted.push("a");
    assert_eq!(world.step().all(), "read pool; read members; read a; read operation; review; next 5");
    world.remove("a");
    assert_eq!(world.step().outline(), "a gone deleted; closed");
}

#[test]
fn an_unregistered_instance_that_is_still_being_created_is_not_waited_for() {
    let mut world = World { brake: Some(paused()), ..unregistered() };
    world.remove("2");
    world.change("1", |it| it.being(Creating));
    assert_eq!(world.stepped().step().outline(), "DELETE 1; 1 delete never-registered; next 5");
}
