//! A scale set's members as a whole.

use super::{cases::case, fixtures::*};
use crate::{
    model::{
        azure::{Provisioning, ScaleSet},
        case::{Action, Reason, Stage, State, Work},
    },
    rules::{
        machine::{
            fleet::{self, Fleet},
            members::{self, Leaving},
        },
        removal::state::Development,
    },
};

#[test]
fn members_leave_only_while_the_set_can_spare_them() {
    let listed = ["0", "1", "2"].map(|number| failed().numbered(number));
    let mut leaving = Leaving::default();
    assert_eq!([0, 1, 2, 0].map(|index| leaving.join(&listed, &listed[index], 1, now())), [3, 2, 1, 2]);
    assert!(!leaving.stay(&vm_id("2")) && leaving.stay(&vm_id("0")));
    assert_eq!(leaving.join(&listed, &listed[2], 1, now()), 2, "it takes the place that was given up");
}

#[test]
fn a_place_lapses_unless_it_is_renewed() {
    let listed = ["0", "1"].map(|number| failed().numbered(number));
    let mut leaving = Leaving::default();
    leaving.join(&listed, &listed[0], 1, now());
    leaving.join(&listed, &listed[0], 1, at(3599));
    assert_eq!([28_799, 28_800].map(|time| leaving.has_lapsed(at(time))), [false, true]);
    assert_eq!([28_799, 28_800].map(|time| leaving.clone().join(&listed, &listed[1], 1, at(time))), [1, 2]);
    leaving.join(&listed, &listed[0], 1, at(3600));
    assert!(!leaving.has_lapsed(at(28_800)));
    leaving.join(&[], &listed[1], 1, at(10_800));
    assert_eq!(leaving, Leaving::default(), "one that no list shows is forgotten sooner");
}

#[test]
fn a_set_takes_one_request_at_a_time_and_deletes_go_first() {
    let (wanted, mut work) = (vec![(Action::Deallocate, 0), (Action::Delete, 1)], Work::default());
    assert_eq!(members::batch(wanted.clone(), &work), (Action::Delete, vec![1], vec![0]));
    assert_eq!(members::batch(wanted[..1].to_vec(), &work), (Action::Deallocate, vec![0], vec![]));

    let listed = [failed().numbered("0"), failed().numbered("1"), failed().numbered("2").being(Provisioning::Deleting)];
    work.targets.push(target(&listed[0], -10, Stage::Untouched));
    assert_eq!(members::count_staying(&listed, &work), 2);
    work.develop(&listed[0].id, Development::Sent(Action::Delete), now());
    assert_eq!((members::count_staying(&listed, &work), members::batch(wanted, &work).2), (1, vec![0, 1]));
    assert_eq!(
        [1799, 1800].map(|time| members::sole_batch(&work, &Default::default(), at(time)).is_some()),
        [true, false]
    );
}

#[test]
fn a_members_closed_case_is_woken_when_its_set_gains_or_loses_room() {
    let digest = |keys, staying| {
        let fleet = Fleet { set: &set(), members: &[], staying, roster: None, node_pool: None };
        members::digest_for(&failed(), &fleet, &scope(keys), now())
    };
    let closed = case(State::Closed, |it| it.work.vm.set_digest = Some(digest("", 0)));
    let is_woken = |case, staying| members::needs_waking(case, &digest("min_count = 2", staying));
    assert_eq!([2, 3].map(|staying| is_woken(Some(&closed), staying)), [true, false]);
    assert!(is_woken(None, 3) && !is_woken(Some(&case(State::Open, |_| {})), 2));
}

#[test]
fn a_set_that_trims_itself_is_left_alone_for_a_day_and_then_needs_a_person() {
    let (set, mut work) = (ScaleSet { trimming: true, ..set() }, Work::default());
    work.schedule.heard_at = Some(now());
    let fleet = Fleet { set: &set, members: &[], staying: 0, roster: None, node_pool: None };
    let reason = |when| fleet::trimming(Some(fleet), &work, &Default::default(), at(when))?.0.reason();
    assert_eq!([86_400, 86_401].map(reason), [Some(Reason::InTransition), Some(Reason::GaveUp)]);
}
