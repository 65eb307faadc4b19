//! Finding cases, and adding up what went.

use serde_json::json;

use super::{cases::case, fixtures::*};
use crate::{
    model::{
        azure::Kind,
        case::{Case, Footprint, Outcome, Reason, Removal, State, Work},
    },
    rules::review::{self, Filter, Search, Summary},
};

fn of_a_set() -> Case {
    case(State::Closed, |it| {
        it.resource = set().id;
        it.work.note_keep(&id(Kind::Instance, "3"), Reason::Booted, "", at(10));
        it.work.note_keep(&id(Kind::DISK, "Data-1"), Reason::InUse, "", at(10));
    })
}

#[test]
fn a_case_is_found_by_whatever_a_person_may_type() {
    let case = of_a_set();
    let finds = |text: &String| Search::parse(text).unwrap().finds(&case);
    let ids = [set().id, id(Kind::Instance, "9"), id(Kind::DISK, "data-1")].map(|id| id.to_string());
    assert!(["POO", "data", "pool/3", &case.id()].map(String::from).iter().chain(&ids).all(finds));
    assert!(!["ool", "pool/4", "other/3", &"a".repeat(24), failed().id.as_str()].map(String::from).iter().any(finds));
    assert!(Search::parse("/3").is_err());
    assert_eq!(["lee", "ata-", "other"].map(|text| review::mentions(&case, text)), [true, true, false]);
}

#[test]
fn only_24_hex_digits_are_the_id_of_a_case() {
    let is_an_id = |text: String| matches!(Search::parse(&text), Ok(Search::Case(_)));
    assert_eq!(["a".repeat(24), "a".repeat(23), "g".repeat(24)].map(is_an_id), [true, false, false]);
}

#[test]
fn a_filter_asks_for_a_recent_decision_of_its_kind() {
    let passes = |since, outcome| {
        let filter = Filter { since: Some(at(since)), outcome, scope: None };
        !filter.is_empty() && filter.lets_through(&of_a_set())
    };
    assert_eq!([10, 11].map(|since| passes(since, None)), [true, false]);
    assert_eq!([Outcome::Keep, Outcome::Gone].map(|outcome| passes(0, Some(outcome))), [true, false]);
    assert!(Filter::default().is_empty() && !Filter { outcome: Some(Outcome::Keep), ..Filter::default() }.is_empty());
}

#[test]
fn a_timeline_without_a_ledger_says_what_went_and_how() {
    let ([asked, unanswered], along) = (["a", "b"].map(|name| id(Kind::Vm, name)), part(Kind::NIC).id);
    let mut work = Work::default();
    work.note(&asked, Outcome::Delete, Reason::FailedCreation, "It never booted.", at(-9));
    for id in [&asked, &unanswered, &along] {
        work.note(id, Outcome::Gone, Reason::Deleted, "", now());
    }
    work.note(&part(Kind::DISK).id, Outcome::Gone, Reason::DeletedByOther, "", now());

    let went = review::removals(&work.decisions);
    let entries: Vec<_> = went.iter().map(|it| it.entry()).map(|it| (it.at, it.reason, it.confirmed)).collect();
    let expected =
        [(at(-9), Reason::FailedCreation, true), (now(), Reason::Deleted, false), (now(), Reason::TakenAlong, true)];
    assert_eq!(entries, expected);
    assert!(
        went.iter().zip(["never booted", "was lost", "took it along"]).all(|(it, part)| it.sentence().contains(part))
    );
    assert_eq!([0, 86_400].map(|when| review::time_format(&work.decisions, at(when))), ["%H:%M:%S", "%F %H:%M:%S"]);
}

#[test]
fn the_pages_of_a_summary_add_up() {
    let page = || {
        let mut page = Summary { would_go: [("VM".into(), 3)].into(), ..Summary::default() };
        let removal = |kind| Removal::new(id(kind, "a"), now(), Reason::TakenAlong, &Footprint::default());
        page.count(&removal(Kind::Vm), Some(8));
        page.count(&removal(Kind::Vm), None);
        page.count(&Removal { gib: Some(128), ..removal(Kind::DISK) }, None);
        page.count(&removal(Kind::NIC), None);
        page.count(&removal(Kind::PUBLIC_IP), None);
        page
    };
    let mut total = page();
    total.add(page());
    assert_eq!(json!([total.went["VM"], total.would_go]), json!([{"taken-along": 4}, {"VM": 6}]));
    assert_eq!(
        [total.vcpus, total.machines_of_unknown_size, total.gib, total.private_addresses, total.public_ips],
        [16, 2, 256, 2, 2]
    );
}
