//! What the sweep and the doctor do with what is in the store.

use super::{cases::case, fixtures::*};
use crate::{
    model::{
        azure::{Kind, Part, Provisioning},
        case::{State, Work},
        policy::Timing,
        pool::Rejections,
    },
    rules::{
        chores::{self, Chore, ChoreAction},
        liveness::{Liveness, Visits},
        promises,
        signals::freeze::Departures,
    },
};

const DAY: i64 = 86_400;

#[test]
fn an_old_case_goes_unless_it_has_a_promise_or_the_proof_that_a_machine_worked() {
    let retire = |change: fn(&mut Work)| {
        Chore::Retire.action(&case(State::Closed, |it| change(&mut it.work)), &policy(""), now())
    };
    assert_eq!(retire(|_| {}), ChoreAction::Remove);
    assert_eq!(retire(|it| it.promise(&failed().id, String::new(), now(), now())), ChoreAction::Nothing);
    assert_eq!(retire(|it| it.heard.start_failures = [(failed().id, now())].into()), ChoreAction::Reopen);
}

#[test]
fn other_records_go_once_no_rule_can_need_them() {
    let mut rejections = Rejections::default();
    assert!(chores::are_forgotten(&rejections, now()));
    rejections.add(now());
    assert_eq!([31 * DAY, 31 * DAY + 1].map(|when| chores::are_forgotten(&rejections, at(when))), [false, true]);
    assert_eq!([2 * DAY, 2 * DAY + 1].map(|when| chores::is_unused(now(), at(when))), [false, true]);
    assert_eq!([3600, 3601].map(|when| chores::is_litter(Some(now()), at(when))), [false, true]);
}

#[test]
fn a_worker_is_dead_after_three_minutes_and_a_timer_after_three_missed_sweeps() {
    let mut visits = Visits::default();
    visits.note_sent(now());
    assert_eq!([179, 180].map(|when| visits.worker(at(when))), [Liveness::TooEarlyToSay, Liveness::Dead(minutes(3))]);
    visits.note_answered();
    assert_eq!(visits.worker(at(180)), Liveness::Alive);

    let timer = |last_sweep, when| visits.timer(last_sweep, &Timing::default(), at(when));
    assert_eq!([900, 901].map(|when| timer(None, when)), [Liveness::TooEarlyToSay, Liveness::Dead(seconds(901))]);
    assert_eq!(timer(Some(at(1)), 901), Liveness::Alive);
}

#[test]
fn a_change_breaks_a_promise_only_a_day_after_the_last_failure() {
    let (nic, mut work) = (part(Kind::NIC), Work::default());
    work.promise(&nic.id, promises::mark_of_part(&nic), now(), now());
    let changed = Part { etag: text("new"), ..nic.clone() };
    let is_broken = |read: &Part, when| promises::is_broken(read, &saved(&nic), &work, at(when));
    assert_eq!([DAY - 180, DAY - 179].map(|when| is_broken(&changed, when)), [false, true]);
    assert!(!is_broken(&nic, DAY));
}

#[test]
fn a_pools_stuck_machines_are_forgotten_two_weeks_after_a_list_last_showed_them() {
    let is_forgotten = |listed, when| {
        let mut departures = Departures::default();
        for when in [0, listed] {
            departures.observe(&[failed().being(Provisioning::Deleting)], at(when));
        }
        departures.is_forgotten(at(when))
    };
    assert_eq!([14 * DAY, 14 * DAY + 1].map(|when| is_forgotten(DAY, when)), [false, true]);
    assert!(!is_forgotten(DAY + 1, 15 * DAY) && Departures::default().is_forgotten(now()));
}
