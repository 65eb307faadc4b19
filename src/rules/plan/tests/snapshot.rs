//! What a step remembers of its reads.

use super::harness::*;
use crate::rules::plan::{
    Need,
    snapshot::{Halt, Snapshot},
};

fn after_reading(need: &Need, world: &World, when: i64) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.add(need, world.answer(need, at(when)), at(when));
    snapshot
}

#[test]
fn a_list_of_members_is_forgotten_with_its_set_alone() {
    let mut snapshot = after_reading(&Need::Members(Box::new(set())), &World::uniform(1, ""), 0);
    snapshot.forget(&failed().id);
    assert!(snapshot.members(&set()).is_ok());
    snapshot.forget(&set().id);
    assert!(matches!(snapshot.members(&set()), Err(Halt::Read(_))));
}

#[test]
fn it_knows_when_a_machine_was_found_missing() {
    let snapshot = after_reading(&Need::Machine(failed().id), &World::uniform(0, ""), 3);
    assert_eq!([failed().id, member("other").id].map(|id| snapshot.answered(&id)), [Some(at(3)), None]);
}

#[test]
fn an_operation_is_polled_once_although_its_answer_moves_the_next_poll() {
    let operation = Operation { url: "url".into(), by_location: false, not_before: None };
    let need = Need::Poll { subscription: SUBSCRIPTION.into(), operation: operation.clone() };
    let snapshot = after_reading(&need, &World::uniform(0, ""), 0);
    assert!(snapshot.poll(SUBSCRIPTION, &Operation { not_before: Some(at(30)), ..operation }).is_ok());
}
