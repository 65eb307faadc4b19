//! Which machines are judged, and what follows from a verdict that deletes nothing yet.

use super::harness::*;

const PATIENT: &str = "fast_delete = false";

#[test]
fn a_machine_waits_out_its_grace_with_its_parts_saved_once() {
    let mut world = World::failed_vm(PATIENT).with_disk();
    assert_eq!(world.step().after("read disk"), "vm wait failed-grace; next 1140");
    assert_eq!(world.saved_parts(), ["disk"]);
    assert!(!world.step_at(1139).all().contains("read"));
    world.nudge();
    assert!(!world.step().all().contains("disk"));
    assert_eq!(world.step().outline(), "DELETE vm; vm delete failed-creation; next 5");
}

#[test]
fn a_machine_that_stays_has_no_part_read() {
    let mut world = World::about(failed().id, "").with(failed().working()).with_disk();
    assert_eq!(world.step().all(), "read vm; vm keep not-failed; closed");
}

#[test]
fn a_machine_that_was_seen_working_is_remembered_until_no_read_has_shown_it_for_six_hours() {
    let mut world = World::flexible(&[], "").with(member("a").working()).stepped().with(member("a"));
    world.unlisted = vec!["a"];
    world.nudge();
    world.step();
    world.unlisted.clear();
    world.nudge();
    assert!(world.step().outline().contains("a keep seen-working"));
    world.remove("a");
    let mut remembered_at = |when| {
        world.nudge();
        world.step_at(when);
        world.work().worked.len() + world.work().unseen.len()
    };
    assert_eq!([100, 21_700, 21_701].map(&mut remembered_at), [2, 2, 0]);
}

#[test]
fn a_sound_member_is_remembered_although_it_is_not_judged() {
    let mut world = World::uniform(1, "");
    world.change("1", Machine::working);
    assert_eq!(world.step().all(), "read pool; read members; pool keep not-failed; review; closed");
    assert_eq!(world.said(), "The set stays, and so do its members that have not failed: 1.");
    world.put(failed().numbered("1"));
    world.nudge();
    assert_eq!(world.step().outline(), "1 keep seen-working; closed");
}

#[test]
fn a_waiting_machine_that_someone_else_moves_is_watched_for_a_day() {
    for state in [Creating, Updating, Deleting] {
        let outline = |when| {
            let mut world = World::failed_vm(PATIENT).stepped().with(failed().being(state));
            world.nudge();
            world.step_at(when).outline()
        };
        assert_eq!(outline(DAY - 1), "vm wait in-transition; next 300");
        assert_eq!(outline(DAY), "vm keep not-failed; closed");
    }
}

#[test]
fn a_waiting_machine_whose_state_cannot_be_read_is_not_let_go() {
    for machine in [failed().being(Unknown), Machine { view: None, ..failed() }] {
        let mut world = World::failed_vm(PATIENT).stepped().with(machine);
        assert_eq!(world.step().outline(), "vm wait retrying; next 5");
        assert_eq!(world.work().targets.len(), 1);
    }
}

#[test]
fn an_instance_view_that_lags_is_waited_for_until_the_cause_timeout() {
    let mut world = World::failed_vm("").with(Machine { view: None, ..failed() });
    assert_eq!(world.step().outline(), "vm wait in-transition; next 5");
    assert_eq!(world.step_at(1499).outline(), "next 300");
    world.case.work.next_read = Some(at(1500));
    assert_eq!(world.step_at(1500).outline(), "vm keep missing-fact; closed");
}

#[test]
fn a_vm_in_motion_is_waited_for_only_after_a_failure() {
    let creating = || World::failed_vm("").with(failed().being(Creating));
    assert_eq!(creating().step().outline(), "vm keep not-failed; closed");
    let mut world = creating();
    world.hear(News::SeenFailed, 0);
    assert_eq!(world.step().outline(), "vm wait in-transition; next 5");
}

#[test]
fn report_mode_says_what_would_go_and_comes_to_rest() {
    let mut world = World::failed_vm("mode = \"report\"").with_disk();
    world.attach("vm", Kind::NIC, "vm-nic");
    let expected =
        "disk would-delete report-mode; vm-nic would-delete report-mode; vm would-delete report-mode; closed";
    assert_eq!(world.step().outline(), expected);
    assert_eq!((world.work().targets.len(), world.work().parts.len(), world.saves.len()), (0, 0, 0));
    world.nudge();
    assert_eq!(world.step().outline(), "closed");
}

#[test]
fn report_mode_waits_for_the_age_that_a_forecast_lacks() {
    let mut world = World { unlisted: vec!["vm-nic"], ..World::failed_vm("mode = \"report\"") };
    world.attach("vm", Kind::NIC, "vm-nic");
    assert_eq!(world.step().outline(), "vm-nic wait age-unknown; vm would-delete report-mode; next 30");
    world.unlisted.clear();
    assert_eq!(world.step().outline(), "vm-nic would-delete report-mode; closed");
}

#[test]
fn report_mode_takes_an_age_from_an_older_list_and_hands_none_on() {
    let mut world = World { list_age: seconds(1), ..World::failed_vm("mode = \"report\"") };
    world.attach("vm", Kind::NIC, "vm-nic");
    assert_eq!(world.step().outline(), "vm-nic would-delete report-mode; vm would-delete report-mode; closed");

    let mut world = World::failed_vm("mode = \"report\"\nfast_delete = false").with_disk();
    world.attach("vm", Kind::NIC, "vm-nic");
    let ages: Vec<_> = world.stepped().work().parts.iter().map(|part| part.created).collect();
    assert_eq!(ages, [Some(at(-90)), None]);
}

#[test]
fn report_mode_comes_to_rest_on_a_rejected_vms_nic_and_address() {
    let mut world = World::rejected_vm(-180, "mode = \"report\"");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    assert_eq!(world.step().outline(), "ip would-delete report-mode; vm-nic would-delete report-mode; closed");
}

#[test]
fn members_that_would_go_do_not_keep_the_minimum_in_a_later_step() {
    let mut world = World::flexible(&["a", "b"], "mode = \"report\"\nmin_count = 1");
    world.takes("read protection of a", 15_000);
    assert_eq!(world.step().outline(), "pool keep not-failed; a would-delete report-mode; next 0");
    let transcript = world.step();
    assert_eq!(transcript.after("review"), "read turn; read protection of b; b keep min-count; closed");
}

#[test]
fn a_long_round_goes_on_past_the_members_that_stay() {
    let protected = |name| Machine { protected: Some(true), ..member(name) };
    let world = || World::flexible(&[], "").with(protected("a")).with(protected("b"));
    let outline = world().takes("read protection of a", 14_999).step().outline();
    assert_eq!(outline, "pool keep not-failed; a keep protected; b keep protected; closed");

    let mut world = world();
    assert_eq!(world.takes("read protection of a", 15_000).step().after("a keep protected"), "next 0");
    assert_eq!(world.step().after("review"), "read turn; read protection of b; b keep protected; closed");
}

#[test]
fn the_pace_ends_a_round_of_flexible_members() {
    let mut world = World { turn: Some(at(8)), ..World::flexible(&["a", "b"], "") };
    assert_eq!(world.step().after("review"), "read turn; next 8");
}

#[test]
fn a_flexible_member_that_only_waits_is_passed_over_but_counts_as_leaving() {
    let mut world = World::flexible(&["a"], "fast_delete = false\nmin_count = 1").with(member("b").being(Creating));
    assert_eq!(world.step().outline(), "pool keep not-failed; a wait failed-grace; next 1140");
    world.put(member("b"));
    world.case.work.next_read = Some(at(10));
    assert_eq!(world.step_at(10).after("review"), "read turn; read protection of b; b keep min-count; next 1130");
}

#[test]
fn a_member_that_stayed_for_the_minimum_may_go_once_another_recovers() {
    let mut world = World::flexible(&["a", "b"], "fast_delete = false\nmin_count = 1");
    assert_eq!(world.step().outline(), "pool keep not-failed; a wait failed-grace; b keep min-count; next 1140");
    world.change("a", Machine::working);
    assert_eq!(world.step().outline(), "a keep not-failed; b wait second-read; next 5");
}

#[test]
fn members_that_are_being_deleted_or_cannot_be_read_do_not_keep_the_minimum() {
    let outline = |state| World::uniform(1, "min_count = 1").with(failed().numbered("2").being(state)).step().outline();
    assert_eq!([Deleting, Unknown].map(outline), ["pool keep not-failed; 1 keep min-count; closed"; 2]);
    assert_eq!(outline(Creating), "pool keep not-failed; DELETE 1; 1 delete failed-creation; next 5");
}

#[test]
fn a_waiting_member_that_the_list_misses_is_still_judged() {
    let mut world = World { unlisted: vec!["a"], ..World::flexible(&["a"], PATIENT).stepped() };
    assert_eq!(world.step().outline(), "DELETE a; a delete failed-creation; next 5");
}

#[test]
fn a_member_that_vanishes_after_the_list_is_looked_for_again_only_if_it_was_a_target() {
    let outline = |mut world: World| world.during("read turn", |it| it.remove("a")).step().outline();
    let old = || World::flexible(&[], PATIENT).with(member("a").lived(-9000, -8990));
    assert_eq!(outline(old()), "pool keep not-failed; closed");
    assert_eq!(outline(old().stepped()), "next 5");
}

#[test]
fn a_set_that_does_not_exist_closes_its_case() {
    assert_eq!(World::about(set().id, "").step().all(), "read pool; pool keep nothing-left; review; closed");
}

#[test]
fn a_members_own_case_hands_what_it_heard_to_its_set() {
    let mut world = World::about(member("a").id, "").with(member("a"));
    world.hear(News::WriteFailed, -60);
    assert_eq!(world.step().all(), "read a; a keep handed-to-scale-set; hand over; closed");
    let (to, heard) = &world.handed_over[0];
    assert_eq!((to, heard.last_failure, heard.unexplained[0].update), (&set().id, Some(at(-60)), true));
}

#[test]
fn a_member_that_was_waited_for_gets_a_last_word_once_it_is_sound() {
    let mut world = World::uniform(0, "").with(Machine { view: None, ..failed().numbered("1") });
    assert_eq!(world.step().outline(), "pool keep not-failed; 1 wait in-transition; next 5");
    world.change("1", Machine::working);
    assert_eq!(world.step().outline(), "1 keep not-failed; closed");
}

#[test]
fn a_blocked_member_is_not_tried_again_while_another_is_followed() {
    let mut world = World::flexible(&["a", "b"], "");
    world.replies.push_back(Err(refused(409, "ScopeLocked")));
    world = world.stepped();
    assert_eq!(world.step().outline(), "next 5");
    world.remove("b");
    assert_eq!(world.step().outline(), "b gone deleted; blocked");
}

#[test]
fn a_member_that_leaves_its_set_after_the_list_is_not_judged_as_a_member() {
    let mut world = World::flexible(&[], "").with(member("a").lived(-9000, -8990));
    world.during("read turn", |it| it.change("a", |a| Machine { set: None, protected: None, ..a }));
    assert_eq!(world.step().outline(), "pool keep not-failed; a keep missing-fact; closed");
}

#[test]
fn a_waiting_vm_that_has_outlived_its_set_is_judged_by_itself() {
    let mut world = World { set: None, ..World::flexible(&["a"], PATIENT).stepped() };
    world.change("a", |a| Machine { set: None, ..a });
    assert_eq!(world.step().outline(), "pool keep nothing-left; DELETE a; a delete failed-creation; next 5");
}

#[test]
fn a_machine_is_not_read_again_sooner_than_a_poll() {
    let mut world = World::failed_vm(PATIENT).stepped();
    world.nudge();
    assert_eq!(world.step_at(1139).outline(), "next 5");
}

#[test]
fn a_keep_that_took_only_the_list_is_judged_again_with_each_list() {
    let mut world = World::uniform(2, PATIENT);
    world.change("1", |it| it.tagged("vm-janitor-keep", ""));
    world = world.stepped().with(failed().numbered("1"));
    assert_eq!(world.step().outline(), "1 wait second-read; DELETE 2; 2 delete failed-creation; next 5");
}

#[test]
fn a_member_that_vanishes_does_not_hurry_another_that_waits() {
    let mut world = World::flexible(&["a"], PATIENT).with(member("b").lived(-9000, -8990));
    world.past("read turn").during("read turn", |it| it.remove("b"));
    assert_eq!(world.step().outline(), "pool keep not-failed; a wait failed-grace; next 1140");
}

#[test]
fn a_successor_is_not_taken_for_the_target_whose_name_it_has() {
    let mut world = World::failed_vm("").with_disk().stepped().with(Machine { view: None, ..successor(3) });
    assert_eq!(world.step().outline(), "vm keep not-failed; next 5");
}

#[test]
fn a_successor_spares_its_predecessors_nic_but_not_its_disk() {
    let mut world = World::failed_vm("").with_disk();
    world.attach("vm", Kind::NIC, "vm-nic");
    world.step();
    world.remove("vm");
    world.operation.status = Status::Succeeded;
    let expected = "vm gone deleted; vm-nic keep vm-exists; vm keep not-failed; \
        DELETE disk; disk delete left-by-machine; next 5";
    assert_eq!(world.with(successor(3)).step().outline(), expected);
}
