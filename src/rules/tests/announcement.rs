//! How a key's backoff changes.

use super::{
    fixtures::*,
    table::{backoff_for, failure, proposal},
};
use crate::{
    model::{
        azure::{Fetched, ResourceId, Usage},
        signal::{Backoff, Change, Evidence, Fault},
    },
    rules::signals::{
        announcement::Announcement,
        backoff, quota,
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

#[test]
fn a_quotas_hold_takes_less_room_from_any_source_and_more_only_from_a_later_error() {
    let earlier = Backoff { min_vcpus: Some(8), ..backoff_for(Fault::FamilyQuota) };
    let is_taken = |min_vcpus, failed, evidence| {
        let (min_vcpus, sizes, resource, pool) = (Some(min_vcpus), Some(vec![]), "next".into(), "green".into());
        let proposed = Backoff { min_vcpus, sizes, failed_at: at(failed), resource, pool, evidence, ..earlier.clone() };
        let next = backoff::strike(Some(&earlier), &proposed, &policy(""));
        next.inspect(|next| assert_eq!(*next, Backoff { sequence: 2, ..proposed })).is_some()
    };
    assert_eq!([-1, 0].map(|failed| is_taken(7, failed, Evidence::Usages)), [false, true]);
    assert_eq!([0, 1].map(|failed| is_taken(9, failed, Evidence::ActivityLog)), [false, true]);
    assert!(!is_taken(9, 1, Evidence::Usages) && !is_taken(8, 1, Evidence::ActivityLog));
}

#[test]
fn a_hold_gains_its_sizes_and_the_need_of_a_person_only_while_it_lasts() {
    let bare = Backoff { sizes: Some(vec![]), until: at(60), ..stock_out() };
    let is_news = |proposed: Backoff| backoff::strike(Some(&bare), &proposed, &policy("")).is_some();
    assert_eq!([59, 60].map(|since| is_news(Backoff { since: at(since), ..stock_out() })), [true, false]);
    assert!(is_news(Backoff { needs_person: true, ..bare.clone() }) && !is_news(bare.clone()));
}

#[test]
fn of_a_hold_and_its_spare_the_later_one_stands_with_a_sequence_above_both() {
    let hold = |sequence, until| Backoff { sequence, until: at(until), ..stock_out() };
    let merged = |own, spare| backoff::merge(Some(&own), &spare, now());
    assert_eq!(merged(hold(3, 9), hold(5, 1)), (Change::Set, hold(6, 9)));
    assert_eq!(merged(hold(7, -9), hold(5, 0)), (Change::Cleared, hold(8, 0)));
}

#[test]
fn a_quota_needs_a_person_if_the_request_could_never_fit() {
    let needs_person = |requested| {
        let mut failure = failure(Fault::FamilyQuota);
        failure.diagnosis.quota.requested = Some(requested);
        proposal(&failure).unwrap().needs_person
    };
    assert_eq!([1000, 1001].map(needs_person), [false, true]);
}

#[test]
fn a_quota_has_room_again_only_by_usages_from_after_its_hold_began() {
    let hold = backoff_for(Fault::FamilyQuota);
    let has_room = |read, used| {
        let value = vec![Usage { name: "standardDSv5Family".into(), used, limit: 1000 }];
        quota::has_room_again(&hold, &Fetched { at: at(read), value })
    };
    assert_eq!([has_room(1, 992), has_room(1, 996), has_room(0, 992)], [true, false, false]);
}

#[test]
fn azures_word_on_a_reported_failure_is_no_second_strike() {
    let reported =
        Backoff { evidence: Evidence::Report, resource: failed().id.to_string(), until: at(9), ..stock_out() };
    let strikes_again = |failed_at, evidence, resource: ResourceId| {
        let (failed_at, resource) = (at(failed_at), resource.to_string());
        let proposed = Backoff { failed_at, since: failed_at, evidence, resource, ..stock_out() };
        backoff::strike(Some(&reported), &proposed, &policy("")).is_some()
    };
    assert_eq!([119, 120].map(|when| strikes_again(when, Evidence::ActivityLog, failed().id)), [false, true]);
    assert!(strikes_again(119, Evidence::Report, failed().id) && strikes_again(119, Evidence::ActivityLog, set().id));
}
