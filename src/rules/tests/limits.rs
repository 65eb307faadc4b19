//! Budgets and the pace.

use super::fixtures::*;
use crate::model::id::Kind;
use crate::rules::{
    budget::Ledger,
    pace::{
        Lane, Pace,
        Urgency::{NewFailure, Routine},
    },
};

#[test]
fn a_charge_counts_for_at_least_an_hour() {
    let mut ledger = Ledger::default();
    let charges = [(2, 1), (1, 2), (5, 1800), (1, 3659), (9, 3660)];
    assert_eq!(charges.map(|(wanted, when)| ledger.charge(wanted, 5, at(when))), [2, 1, 2, 0, 3]);
    let before = ledger.clone();
    assert_eq!((ledger.charge(1, 5, at(3800)), &ledger), (0, &before), "a refusal leaves nothing to write");
}

#[test]
fn each_lane_takes_its_share_of_azures_limit_and_reads_keep_a_quarter_for_news() {
    for (lane, urgency, calls, span) in [
        (Lane::Read, NewFailure, 200, 10),
        (Lane::Read, Routine, 150, 10),
        (Lane::Delete, Routine, 160, 20),
        (Lane::NetworkDelete, Routine, 800, 300),
        (Lane::ActivityLog, Routine, 40, 60),
    ] {
        let mut pace = Pace::new(lane, 80);
        pace.charge(calls - 1, now());
        assert_eq!(pace.delay(urgency, now()), None, "{lane}");
        pace.charge(1, at(1));
        assert_eq!(
            [pace.delay(urgency, at(span - 1)), pace.delay(urgency, at(span))],
            [Some(at(span)), None],
            "{lane}"
        );
    }
}

#[test]
fn routine_work_that_is_turned_away_comes_back_one_at_a_time() {
    let mut pace = Pace::new(Lane::Delete, 1);
    pace.charge(2, now());
    assert_eq!(
        [Routine, NewFailure, Routine, Routine].map(|urgency| pace.delay(urgency, now())),
        [20, 20, 30, 40].map(|it| Some(at(it)))
    );
}

#[test]
fn calls_that_a_clock_put_in_the_future_do_not_count() {
    let delay_after = |stamped| {
        let mut pace = Pace::new(Lane::Delete, 1);
        pace.charge(2, at(stamped));
        pace.delay(Routine, now())
    };
    assert_eq!([delay_after(10), delay_after(11)], [Some(at(30)), None]);
}

#[test]
fn a_call_counts_against_each_limit_that_azure_applies_to_it() {
    let of_delete = |kind| Lane::of_delete(&id(kind, "a"));
    assert_eq!([Kind::NIC, Kind::DISK, Kind::Vm].map(of_delete), [Lane::NetworkDelete, Lane::Delete, Lane::Delete]);
    let against = |lane: Lane| lane.counts_against().skip(1).collect::<Vec<_>>();
    assert_eq!(
        [Lane::NetworkDelete, Lane::Catalog, Lane::Read].map(against),
        [vec![Lane::Delete], vec![Lane::Read], vec![]]
    );
    assert_eq!([Lane::NetworkDelete, Lane::Catalog].map(Lane::throttled_as), [Lane::Delete, Lane::Catalog]);
}
