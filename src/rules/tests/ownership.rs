//! Which case decides a part, and when report mode's word on it is in doubt.

use super::{fixtures::*, part::judge};
use crate::{
    model::{
        azure::{Fetched, Kind, Part, ResourceId},
        case::{Action, Case, PartState, Promise, Reason, SavedPart},
    },
    rules::{part::ownership, promises::Recheck, removal::state::Development},
};

fn having_the_nic(resource: ResourceId, seen: i64) -> Case {
    let mut case = Case::new(resource, now());
    case.work.parts.push(SavedPart { seen: at(seen), ..saved(&part(Kind::NIC)) });
    case
}

#[test]
fn of_two_cases_that_have_a_part_exactly_one_goes_on_with_it() {
    let nic = part(Kind::NIC).id;
    let yields = |own: &Case, other: &Case| {
        ownership::rival(&nic, (&own.resource, &own.work), std::slice::from_ref(other)).is_some()
    };
    let (orphan, older) = (having_the_nic(nic.clone(), 0), having_the_nic(id(Kind::Vm, "b"), -9));
    let newer = having_the_nic(id(Kind::Vm, "a"), -5);
    let (mut sending, mut keeping) = (orphan.clone(), newer.clone());
    sending.work.develop(&nic, Development::Sent(Action::Delete), now());
    keeping.work.set_part_state(&nic, PartState::Resting);
    for (loser, winner) in [(&orphan, &older), (&older, &newer), (&newer, &sending), (&keeping, &orphan)] {
        assert!(yields(loser, winner) && !yields(winner, loser), "{}", winner.resource);
    }
}

#[test]
fn a_nic_is_handed_over_with_its_address() {
    let (nic, address) = (part(Kind::NIC).id, part(Kind::PUBLIC_IP));
    let mut work = having_the_nic(nic.clone(), 0).work;
    work.parts.extend([SavedPart { via: Some(nic.clone()), ..saved(&address) }, saved(&part(Kind::DISK))]);
    work.hand_over(&nic, &failed().id, now());
    assert_eq!((work.parts.len(), work.last_word(&address.id).unwrap().reason), (1, Reason::HandedOver));
}

#[test]
fn a_promise_is_in_doubt_when_a_newer_list_differs_or_its_time_is_up() {
    let promise = Promise { since: at(-10), mark: "same".into(), until: at(1) };
    let recheck = Recheck { case: failed().id, resource: failed().id, promise };
    let in_doubt = |listed, mark: Option<&str>, time| {
        let value = mark.map(|mark| (failed().id, mark.to_owned())).into_iter().collect();
        recheck.is_in_doubt(&Fetched { at: at(listed), value }, at(time))
    };
    assert!(in_doubt(-10, None, 0) && in_doubt(-10, Some("other"), 0) && in_doubt(0, Some("same"), 1));
    assert!(!in_doubt(0, Some("same"), 0) && !in_doubt(-11, None, 0));
}

#[test]
fn the_sweep_may_still_take_a_free_nic_that_a_case_keeps() {
    let (goes, stays) = (judge(|_| {}), judge(|it| it.part.has_served = true));
    let in_use = Part { user: text("vm"), ..part(Kind::NIC) };
    assert!(!ownership::is_final(&part(Kind::NIC), &stays) && ownership::is_final(&part(Kind::NIC), &goes));
    assert!(ownership::is_final(&in_use, &stays) && ownership::is_final(&part(Kind::DISK), &stays));

    let prevails = |sweeps| ownership::prevailing(Some((stays.clone(), "case")), Some((sweeps, "sweep"))).unwrap().1;
    assert_eq!([goes.clone(), stays.clone()].map(prevails), ["sweep", "case"]);
}
