//! Members of a scale set: its minimum, its roster and its freeze.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Machine, Provisioning::*, ScaleSet},
        case::{Grounds, Stage, Target, Work},
        policy::Timing,
        pool::Roster,
    },
    rules::{
        machine::{
            eligibility::{MachineFacts, judge_machine},
            fleet::Fleet,
            registration::{hourly_cap, never_registered},
        },
        signals::freeze::{self, Departures, Setback},
    },
};

const ROSTERS: &str = "delete_unregistered = true";
const GOES: &str = "delete never-registered";

fn judge(keys: &str, fleet: Fleet<'_>) -> String {
    let (machine, work, policy) = (&fleet.members[0], &Work::default(), &policy(keys));
    word(&judge_machine(&MachineFacts {
        machine,
        fleet: Some(fleet),
        work,
        background: Some(&background_of(machine)),
        parts: Some(&[]),
        policy,
        now: now(),
    }))
}

fn roster(first: i64, last: i64, listed: &[(&str, i64)]) -> Roster {
    let listed = listed.iter().map(|(member, when)| (member.to_string(), at(*when))).collect();
    Roster { first: at(first), last: at(last), listed }
}

fn running(number: &str, created: i64) -> Machine {
    failed().working().lived(created, created).numbered(number)
}

/// What becomes of the first member.
fn by_roster(members: &[Machine], roster: &Roster) -> String {
    let fleet = Fleet { set: &set(), members, staying: 9, roster: Some(roster), node_pool: None };
    let word = judge(ROSTERS, fleet);
    assert_eq!(never_registered(&members[0], &fleet, &scope(ROSTERS), now()), word == GOES, "{word}");
    assert!(!never_registered(&members[0], &fleet, &scope(""), now()) && judge("", fleet) != GOES);
    word
}

#[test]
fn a_set_keeps_its_minimum() {
    let at_minimum = |keys: &str, pairs: &[(&str, &str)], staying| {
        let set = &ScaleSet { tags: tags(pairs), ..set() };
        judge(keys, Fleet { set, members: &[failed().numbered("0")], staying, roster: None, node_pool: None })
    };
    let (goes, stays) = ("delete failed-creation", "keep min-count");
    assert_eq!([at_minimum("min_count = 2", &[], 3), at_minimum("min_count = 2", &[], 2)], [goes, stays]);
    assert_eq!(at_minimum("min_count = 2", &[], 1), stays);
    assert_eq!(at_minimum("min_count = 2", &[("min", " 0 ")], 0), goes);
    assert_eq!(at_minimum("", &[("min", "two")], 9), "keep bad-min-tag");
    assert_eq!(at_minimum("min_count = 2\nignore_min_count = [\"failed\"]", &[], 2), goes);
    assert_eq!(at_minimum("min_count = 2\nignore_min_count = [\"unregistered\"]", &[], 2), stays);
    assert_eq!(at_minimum("", &[("vm-janitor-keep", "")], 9), "keep keep-tag");
    assert_eq!(at_minimum(ROSTERS, &[], 9), goes);
}

#[test]
fn a_member_goes_unregistered_only_inside_an_unbroken_run_of_rosters() {
    let (unreliable, age) = ("keep roster-unreliable", "keep outside-registration-age");
    for (created, first, last, expected) in [
        (-1500, -1501, -300, GOES),
        (-1500, -1500, -300, unreliable),
        (-2000, -9000, -301, unreliable),
        (-1500, -9000, 10, GOES),
        (-1500, -9000, 11, unreliable),
        (-1499, -9000, -300, age),
        (-7200, -9000, 0, GOES),
        (-7201, -9000, 0, age),
    ] {
        assert_eq!(
            by_roster(&[running("0", created)], &roster(first, last, &[])),
            expected,
            "{created} {first} {last}"
        );
    }
}

#[test]
fn an_entry_counts_unless_it_is_clearly_a_predecessors() {
    let listed =
        |when| by_roster(&[running("0", -2000), running("1", -9999)], &roster(-9000, 0, &[("0", when), ("1", 0)]));
    assert_eq!([listed(-2060), listed(-2061)], ["keep registered", GOES]);
}

#[test]
fn a_roster_that_names_no_member_is_believed_only_while_none_is_established() {
    let beside = |other, listed| by_roster(&[running("0", -2000), other], &roster(-9000, 0, listed));
    assert_eq!(beside(running("1", -9000), &[]), "keep roster-unreliable");
    assert_eq!(beside(running("1", -100), &[("1", -30)]), "keep roster-unreliable");
    assert_eq!(beside(running("1", -8999), &[]), GOES);
    assert_eq!(beside(running("1", -9000).powered("deallocated"), &[]), GOES);
}

#[test]
fn a_failed_member_keeps_its_own_reason_unless_the_roster_lets_it_go() {
    let (booted, roster) = (|created| running("0", created).being(Failed), roster(-9000, 0, &[]));
    assert_eq!([by_roster(&[booted(-2000)], &roster), by_roster(&[booted(-10)], &roster)], [GOES, "keep booted"]);
    assert_eq!(by_roster(&[running("0", -2000).being(Deleting)], &roster), "keep missing-fact");
    assert_eq!([0, 19, 20, 1000].map(hourly_cap), [1, 1, 2, 100]);
}

#[test]
fn a_member_that_registers_after_its_deallocation_stays() {
    let members = [running("0", -2000).powered("deallocated").lived(-2000, -10)];
    let target =
        Target { grounds: Grounds::Unregistered, ..target(&members[0], -60, Stage::Deallocated { at: at(-10) }) };
    let work = &Work { targets: vec![target], worked: [vm_id("0")].into(), ..Work::default() };
    let judged = |roster: Option<Roster>| {
        let fleet = Fleet { set: &set(), members: &members, staying: 9, roster: roster.as_ref(), node_pool: None };
        let (machine, policy) = (&members[0], &policy(ROSTERS));
        word(&judge_machine(&MachineFacts {
            machine,
            fleet: Some(fleet),
            work,
            background: Some(&background_of(machine)),
            parts: Some(&[]),
            policy,
            now: now(),
        }))
    };
    assert_eq!(judged(Some(roster(-9000, 0, &[]))), "delete delete-unfinished");
    assert_eq!(judged(Some(roster(-9000, 0, &[("0", -30)]))), "keep registered");
    assert_eq!([judged(None), judged(Some(roster(-20, 0, &[])))], ["keep roster-unreliable"; 2]);
}

#[test]
fn a_delete_is_stuck_once_it_has_failed_or_taken_half_an_hour() {
    let (mut departures, timing) = (Departures::default(), Timing::default());
    let member = |number, state| failed().numbered(number).being(state).coded("InternalExecutionError");
    departures.observe(&[member("0", Deleting), member("1", Deleting), member("2", Failed)], now());
    assert_eq!([departures.stuck(&timing, at(1739)), departures.stuck(&timing, at(1740))], [0, 2]);
    departures.observe(&[member("0", Failed), member("1", Updating)], now());
    assert_eq!([departures.stuck(&timing, now()), departures.stuck(&timing, at(1740))], [1, 2]);
    departures.note(&vm_id("1"), Setback::Failed, now());
    assert_eq!((departures.stuck(&timing, now()), departures.is_empty()), (2, false));
    departures.observe(&[member("0", Succeeded), member("1", Failed).coded("AllocationFailed")], now());
    assert_eq!(departures.stuck(&timing, now()), 1);
    departures.note(&vm_id("1"), Setback::Preempted, now());
    assert!(departures.is_empty());
}

#[test]
fn a_preempted_delete_is_not_stuck_whoever_sees_it_first() {
    let stuck_after = |machine: Machine| {
        let mut departures = Departures::default();
        departures.observe(&[failed().being(Deleting)], now());
        departures.observe(&[machine], now());
        [now(), at(1800)].map(|when| departures.stuck(&Timing::default(), when))
    };
    assert_eq!([failed().coded("OperationPreempted"), failed()].map(stuck_after), [[0, 0]; 2]);
    assert_eq!(stuck_after(Machine { view: None, ..failed() }), [0, 1]);
}

#[test]
fn a_pool_freezes_above_its_limits_and_is_renewed_a_sweep_later() {
    let cause = |stuck, machines| freeze::cause(stuck, machines, &scope("max_machines = 10"));
    assert_eq!([cause(2, 10), cause(2, 11), cause(3, 11)], [None, Some("too-many-machines"), Some("stuck-deletes")]);

    let impose = |earlier, when| freeze::impose(earlier, &pool("blue"), "stuck-deletes", &policy(""), at(when));
    let first = impose(None, 0).unwrap();
    let blue = format!("{}#blue", group("fleet"));
    let key = format!("frozen|{SUBSCRIPTION}|pool={}", blue.to_lowercase());
    assert_eq!([&first.key, &freeze::key(&pool("blue"))], [&key; 2]);
    assert_eq!([&first.code, &first.resource, &first.pool], ["stuck-deletes", &group("fleet"), &blue]);
    let next = |when| impose(Some(&first), when).map(|it| (it.sequence, it.failed_at, it.until));
    assert_eq!([next(299), next(300), next(900)], [None, Some((2, now(), at(1200))), Some((2, at(900), at(1800)))]);
}
