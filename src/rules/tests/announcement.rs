//! How a key's backoff changes.

use super::{fixtures::*, table::backoff_for};
use crate::{
    model::signal::{Backoff, Change, Fault},
    rules::signals::{
        announcement::Announcement,
        streak::{self, Streak},
    },
};

fn stock_out() -> Backoff {
    backoff_for(Fault::ZonalStockOut)
}

fn applied(announcement: Announcement, earlier: &Backoff, streak: &Streak, when: i64) -> Option<(Change, u64)> {
    let next = announcement.apply(Some(earlier), &mut streak.clone(), &policy(""), at(when));
    next.map(|(change, next)| (change, next.sequence - earlier.sequence))
}

#[test]
fn a_success_ends_a_shortage_only_if_it_is_newer_than_every_failure() {
    let mut streak = Streak::default();
    streak.note_strike(&stock_out());
    let ends = |streak: &Streak, created| {
        applied(Announcement::Disprove { key: stock_out().key, created: at(created) }, &stock_out(), streak, 30)
            .is_some()
    };
    assert_eq!([0, 1].map(|created| ends(&streak, created)), [false, true]);
    streak.note_repeat(&Backoff { failed_at: at(10), since: at(10), ..backoff_for(Fault::Config) });
    assert!(ends(&streak, 1));
    streak.note_repeat(&Backoff { failed_at: at(10), since: at(10), ..stock_out() });
    assert_eq!([15, 16].map(|created| ends(&streak, created)), [false, true]);
}

#[test]
fn a_lift_is_only_for_the_failure_that_it_names() {
    let lift = |failed_at| {
        applied(Announcement::Lift { key: stock_out().key, failed_at }, &stock_out(), &Streak::default(), 0)
    };
    let cleared = Some((Change::Cleared, 1));
    assert_eq!([None, Some(now()), Some(at(-1))].map(lift), [cleared, cleared, None]);
}

#[test]
fn a_hold_comes_to_need_a_person_once_and_only_while_it_lasts() {
    let ask = |needs_person, when| {
        let hold = Backoff { needs_person, until: at(60), ..stock_out() };
        applied(Announcement::NeedsPerson { key: hold.key.clone() }, &hold, &Streak::default(), when)
    };
    assert_eq!([ask(false, 59), ask(false, 60), ask(true, 59)], [Some((Change::Set, 1)), None, None]);
}

#[test]
fn three_strikes_of_a_pools_own_trouble_last_unless_a_machine_has_worked_since() {
    let lasting_since = |fault, strikes: &[u32]| {
        let mut streak = Streak::default();
        for (when, strikes) in (0..).zip(strikes) {
            streak.note_strike(&Backoff { strikes: *strikes, failed_at: at(when), ..backoff_for(fault) });
        }
        streak.lasting_since(&backoff_for(fault))
    };
    assert_eq!(lasting_since(Fault::Guest, &[1, 2, 3, 4]), Some(at(1)));
    assert_eq!([lasting_since(Fault::Guest, &[1, 2, 1]), lasting_since(Fault::ZonalStockOut, &[1, 2, 3])], [None; 2]);

    let works = |since, machine| streak::has_succeeded(&backoff_for(Fault::Guest), at(since), &[machine]);
    assert!(works(-91, failed().working()) && !works(-90, failed().working()) && !works(-91, failed()));
}
