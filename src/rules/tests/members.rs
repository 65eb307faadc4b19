//! A scale set's members as a whole.

use super::fixtures::*;
use crate::{
    model::{
        azure::Provisioning,
        case::{Action, Stage, Work},
    },
    rules::{
        machine::members::{self, Leaving},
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
