//! Budgets, the pace and the seats.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, ScopePath},
        time::Time,
    },
    rules::{
        budget::Spending,
        pace::{
            Lane, Pace,
            Urgency::{NewFailure, Question, Routine},
            rest_of_resource,
        },
        seating::{Party, Seating},
    },
};

#[test]
fn a_charge_counts_for_at_least_an_hour() {
    let mut spending = Spending::default();
    let charges = [(2, 1), (1, 2), (5, 1800), (1, 3659), (9, 3660)];
    assert_eq!(charges.map(|(wanted, when)| spending.charge(wanted, 5, at(when))), [2, 1, 2, 0, 3]);
    let before = spending.clone();
    assert_eq!((spending.charge(1, 5, at(3800)), &spending), (0, &before), "a refusal leaves nothing to write");
}

fn group(name: &str) -> ScopePath {
    format!("/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/{name}").parse().unwrap()
}

fn after_calls(lane: Lane, calls: usize) -> Pace {
    let mut pace = Pace::new(lane, 80, now());
    (0..calls).for_each(|_| pace.charge(now()));
    pace
}

fn millis(time: Option<Time>) -> Option<i64> {
    time.map(|time| (time - now()).num_milliseconds())
}

/// How many calls may start at once then.
fn room(pace: &mut Pace, when: i64) -> usize {
    std::iter::from_fn(|| pace.opens(at(when)).is_none().then(|| pace.charge(at(when)))).take(5000).count()
}

#[test]
fn each_lane_takes_its_share_of_azures_bucket_and_of_its_refill() {
    for (lane, size, in_nine_seconds) in [
        (Lane::Read, 200, 180),
        (Lane::Delete, 160, 72),
        (Lane::ActivityLog, 40, 6),
        (Lane::MachineList, 720, 36),
        (Lane::ScaleSetRead, 1920, 96),
    ] {
        let mut pace = after_calls(lane, 0);
        assert_eq!([0, 9, 9000].map(|when| room(&mut pace, when)), [size, in_nine_seconds, size], "{lane}");
    }
}

#[test]
fn network_deletes_keep_to_their_share_of_any_five_minutes() {
    let mut pace = after_calls(Lane::NetworkDelete, 500);
    assert_eq!([100, 299].map(|when| room(&mut pace, when)), [300, 0]);
    assert_eq!((pace.opens(at(299)), room(&mut pace, 300)), (Some(at(300)), 500));
}

#[test]
fn a_busy_group_and_routine_work_leave_reads_for_a_quiet_groups_new_failure() {
    let waits = |calls, turns_before, urgency| {
        let mut pace = after_calls(Lane::Read, 0);
        (0..turns_before).for_each(|_| _ = pace.turn(&group("busy"), urgency, now()));
        (0..20).for_each(|_| _ = pace.turn(&group("other"), urgency, now()));
        (0..calls).for_each(|_| pace.charge(now()));
        pace.turn(&group("busy"), urgency, now()).is_some()
    };
    for (turns, urgency, most) in [(9, NewFailure, 200), (10, NewFailure, 170), (9, Routine, 170), (10, Routine, 140)] {
        assert_eq!([most, most + 1].map(|calls| waits(calls, turns, urgency)), [false, true], "{turns} {urgency:?}");
    }
}

#[test]
fn a_group_is_quiet_again_soon_after_any_storm() {
    let waits_at = |when| {
        let mut pace = after_calls(Lane::Read, 0);
        (0..1000).for_each(|_| _ = pace.turn(&group("busy"), NewFailure, now()));
        room(&mut pace, when);
        pace.turn(&group("busy"), NewFailure, at(when)).is_some()
    };
    assert_eq!([10, 11].map(waits_at), [true, false]);
}

#[test]
fn those_that_are_turned_away_come_back_one_at_a_time() {
    let mut pace = after_calls(Lane::Delete, 0);
    pace.empty_until(at(20), now());
    let turns = [Routine, Routine, NewFailure, Routine].map(|it| millis(pace.turn(&group("a"), it, now())));
    assert_eq!(turns, [20_000, 20_125, 20_000, 20_250].map(Some));
}

#[test]
fn a_process_takes_an_eighth_of_what_is_spare_once_others_draw_on_the_bucket() {
    let room_after = |calls, remaining| {
        let mut pace = after_calls(Lane::Read, calls);
        pace.follow(remaining, now());
        room(&mut pace, 0)
    };
    assert_eq!([249, 230, 229, 130].map(|remaining| room_after(0, remaining)), [200, 200, 22, 10]);
    assert_eq!(room_after(150, 100), 50, "its own calls explain what is gone");
}

#[test]
fn below_the_reserve_a_process_waits_but_never_for_long() {
    let opens = |remaining| {
        let mut pace = after_calls(Lane::Read, 199);
        pace.follow(remaining, now());
        millis(pace.opens(now()))
    };
    assert_eq!([49, 48, 40, 0].map(opens), [None, Some(450), Some(2050), Some(4050)]);
}

#[test]
fn a_resource_rests_longer_as_its_own_bucket_runs_out() {
    assert_eq!([36, 7, 6, 0].map(|left| rest_of_resource(left).num_milliseconds()), [0, 0, 714, 5000]);
}

#[test]
fn calls_that_a_clock_put_in_the_future_do_not_count() {
    let waits = |stamped| {
        let mut pace = Pace::new(Lane::NetworkDelete, 80, at(stamped - 300));
        room(&mut pace, stamped - 290);
        pace.opens(at(stamped));
        pace.opens(now()).is_some()
    };
    assert_eq!([10, 11].map(waits), [true, false]);
}

fn party(group: &str) -> Party {
    Party::of(&id_in(group, Kind::Vm, "vm"))
}

#[test]
fn a_group_and_a_subscription_each_get_only_some_of_the_seats() {
    let mut seating = Seating::default();
    let elsewhere = Party::of(&id_in("a", Kind::Vm, "vm").as_str().replace("0001/", "0002/").parse().unwrap());
    let templates = |group| Party::of(&id_in(group, Kind::Deployment, "main"));
    let mut seats_of = |party: &Party| (0..100).filter(|_| seating.sit(party)).count();
    assert_eq!(["a", "b", "c"].map(templates).each_ref().map(&mut seats_of), [8, 4, 0]);
    assert_eq!([party("a"), party("b"), party("c"), elsewhere].each_ref().map(&mut seats_of), [16, 8, 0, 16]);
    seating.leave(&party("b"));
    assert_eq!(["a", "c", "c"].map(|name| seating.sit(&party(name))), [false, true, false]);
}

#[test]
fn steps_without_a_seat_line_up_by_group() {
    let mut seating = Seating::default();
    let returns = ["a", "a", "b"].map(|name| millis(Some(seating.turn_away(&party(name), now()))));
    assert_eq!(returns, [1000, 1020, 1000].map(Some));
    assert_eq!(["a", "b"].map(|name| seating.has_a_line(&party(name), at(1))), [true, false]);
    assert_eq!([-10, -11].map(|when| seating.has_a_line(&party("a"), at(when))), [true, false]);
}

#[test]
fn a_spending_is_empty_once_its_last_charge_has_lapsed() {
    let mut spending = Spending::default();
    spending.charge(1, 5, at(1));
    assert_eq!([3659, 3660].map(|when| spending.is_empty(at(when))), [false, true]);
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

#[test]
fn questions_share_only_the_upper_half_of_the_reads() {
    let mut pace = after_calls(Lane::Read, 90);
    assert_eq!((0..50).filter(|_| pace.turn(&group("a"), Question, now()).is_none()).count(), 11);
}
