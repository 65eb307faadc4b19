//! What a case's events add up to.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, Machine, Part, Priority, Provisioning, Requested, ResourceId, ScaleSet},
        case::{Claim, Inquiry, SavedPart, Unexplained, Work},
        pool::PoolId,
        signal::{Cause, Circumstances, Class, Fault},
        time::Window,
    },
    rules::attempt,
};

fn heard(vm_seen: Option<i64>, written: Option<i64>, deleted: Option<i64>) -> Work {
    let mut work = Work::default();
    work.vm.seen = vm_seen.map(at);
    (work.heard.first_failure, work.heard.last_failure) = (Some(at(-60)), Some(at(-30)));
    (work.heard.written, work.heard.deleted) = (written.map(at), deleted.map(at));
    work
}

fn event(resource: ResourceId, when: i64) -> Unexplained {
    Unexplained::of_write(resource, None, at(when))
}

#[test]
fn a_rejection_counts_from_when_the_vm_last_existed() {
    let began = |seen, written| attempt::rejected(&heard(seen, written, None)).map(|window| window.began);
    assert_eq!(
        [began(None, None), began(Some(-31), None), began(None, Some(-40))],
        [-60, -31, -40].map(|it| Some(at(it)))
    );
    assert_eq!([began(Some(-30), None), began(None, Some(-30))], [None; 2]);
}

#[test]
fn only_an_address_newer_than_its_rejection_is_claimed_by_a_retry_and_only_if_made_for_that() {
    let claim = |via: bool, created| {
        let (via, saved) = (via.then(|| id(Kind::NIC, "nic")), saved(&part(Kind::PUBLIC_IP)));
        attempt::claim_by_retry(&SavedPart { via, created: Some(at(created)), ..saved }, &heard(None, None, None))
    };
    let retry = Some(Claim::Name { window: Window { began: at(-60), last_failure: at(-30) } });
    assert_eq!([claim(true, -179), claim(true, 30)], [retry.clone(), retry]);
    assert_eq!([claim(true, -180), claim(true, 31), claim(false, -179)], [None, None, None]);
}

#[test]
fn a_delete_claims_nics_only_with_clean_after_delete_and_prefers_those_with_no_address() {
    let cleaning = scope("clean_after_delete = true\nowner_tags = { a = \"b\" }");
    let since = |seen, scope| attempt::named_nics_since(&heard(seen, None, Some(-10)), scope);
    assert_eq!([since(Some(-11), &cleaning), since(Some(-10), &cleaning)], [Some(at(-10)), None]);
    assert_eq!(since(None, &scope("")), Some(at(-30)));
    let claim = |static_address| {
        attempt::claim_by_name(&Part { static_address, ..part(Kind::NIC) }, &heard(None, None, Some(-10)), &cleaning)
    };
    assert_eq!(claim(false), Some(Claim::DeletedVm { at: at(-10) }));
    assert_eq!(claim(true), Some(Claim::Name { window: Window { began: at(-60), last_failure: at(-30) } }));
}

#[test]
fn a_failed_machine_explains_the_events_of_its_next_ten_minutes_once() {
    let inquiry = |explained: Option<i64>| Inquiry { explained_until: explained.map(at), ..Inquiry::default() };
    let until = |explained, when| attempt::explained_until(&[failed()], &inquiry(explained), at(when));
    assert_eq!([until(None, 0), until(Some(-61), 900), until(Some(-60), 0)], [0, 540, -60].map(|it| Some(at(it))));

    let explains = |created, event: Unexplained, explained| {
        let mut work = Work::default();
        work.signalling.inquiry = inquiry(explained);
        attempt::explains(&failed().lived(created, -60), &event, &work)
    };
    let (own, sets) = (|when| event(failed().id, when), || event(set().id, 0));
    assert!(explains(-90, own(540), Some(-61)) && explains(-90, own(-95), None));
    assert!(!explains(-90, own(541), None) && !explains(-90, own(-96), None) && !explains(-90, own(0), Some(-60)));
    assert!(explains(-90, sets(), None) && !explains(-9000, sets(), None));
    assert!(explains(-9000, own(0), None) && explains(-9000, Unexplained { start: true, ..sets() }, None));
}

#[test]
fn a_write_is_an_update_unless_the_machine_is_known_to_be_as_new() {
    let existed = |created: Option<i64>| {
        attempt::existed_before(&Machine { created: created.map(at), ..failed() }, &event(failed().id, 0))
    };
    assert_eq!([Some(-1), None, Some(0), Some(1)].map(existed), [true, true, false, false]);
}

#[test]
fn the_log_echoes_a_machine_only_with_the_same_cause_and_soon_after() {
    let cause = |code: &str| Cause { class: Class::Capacity, code: code.into() };
    let inquiry = Inquiry { shown: Some(cause("a")), explained_until: Some(now()), ..Inquiry::default() };
    let echo = |code, when| attempt::is_echo(&event(failed().id, when), &cause(code), &inquiry);
    assert_eq!([echo("a", 599), echo("a", 600), echo("b", 1)], [true, false, false]);
}

#[test]
fn circumstances_hold_what_was_seen_and_no_guess() {
    let scope = scope("pool_tag = \"pool\"");
    let known = Circumstances {
        location: text("eastus"),
        size: text("Standard_D8s_v5"),
        zone: text("2"),
        priority: Some(Priority::Regular),
        ..Circumstances::of_pool(pool("blue"))
    };
    assert_eq!(attempt::of_machine(&failed().tagged("pool", "blue"), &scope, false), known);
    let in_set = Circumstances { pool: PoolId::ScaleSet(set().id), ..known.clone() };
    assert_eq!(attempt::of_machine(&failed().numbered("0"), &scope, false), in_set);
    assert_eq!(attempt::of_set(&ScaleSet { zones: vec!["2".into()], ..set() }), in_set);
    assert_eq!(attempt::of_set(&set()), Circumstances { zone: None, ..in_set.clone() });
    assert_eq!(attempt::of_resource(&set().id, None, &scope).pool, in_set.pool);

    let vague = Circumstances { size: None, zone: None, priority: None, ..known.clone() };
    let nic = Part { tags: tags(&[("pool", "blue")]), subnet: text("a"), ..part(Kind::NIC) };
    assert_eq!(
        attempt::of_resource(&failed().id, Some(&nic), &scope),
        Circumstances { subnet: text("a"), ..vague.clone() }
    );

    let (logged, vm) = (|event| attempt::of_logged(&event, &known), || event(failed().id, 0));
    let existed = |known: &Circumstances| Circumstances { existed: true, ..known.clone() };
    assert_eq!([logged(vm()), logged(event(set().id, 0))], [vague.clone(), known.clone()]);
    assert_eq!(logged(Unexplained { update: true, ..vm() }), existed(&vague));
    assert_eq!(logged(Unexplained { start: true, ..vm() }), existed(&known));
    assert_eq!(logged(event(id(Kind::Instance, "0"), 0)), existed(&known));
}

#[test]
fn a_vm_that_is_being_deleted_was_made_by_a_failed_write_only_if_it_is_young() {
    let made =
        |machine: Machine| attempt::made_one_that_is_deleting(&machine, &event(failed().id, 0), &Work::default());
    assert!(made(failed().being(Provisioning::Deleting)) && !made(failed()));
    assert!(!made(failed().being(Provisioning::Deleting).lived(-601, 0)));
}

#[test]
fn a_part_existed_before_a_failure_if_it_has_served_is_in_use_or_is_old() {
    let existed = |part: Part, created| attempt::part_existed_before(&part, Some(at(created)), now());
    let nic = || part(Kind::NIC);
    assert!(existed(Part { has_served: true, ..nic() }, 0) && existed(Part { user: text("vm"), ..nic() }, 0));
    assert!(existed(nic(), -601) && !existed(nic(), -600));
}

#[test]
fn a_failure_is_no_rejection_if_the_vm_was_deleted_since() {
    let failure = super::table::failure(Fault::FamilyQuota);
    assert_eq!(
        [-1, 0].map(|deleted| attempt::is_rejected_creation(&failure, &heard(None, None, Some(deleted)))),
        [true, false]
    );
}

#[test]
fn only_a_machine_that_runs_is_tied_to_its_hosts_by_an_update() {
    let pinned = |machine: Machine, existed| attempt::of_machine(&machine, &scope(""), existed).pinned;
    assert!(pinned(failed().working(), true) && !pinned(failed().working(), false) && !pinned(failed(), true));
}

#[test]
fn a_logged_request_gives_its_ties_and_its_pool_unless_it_is_of_a_set() {
    let asked = |known: PoolId, tags| {
        let requested = Requested { pinned: true, reserved: true, tags, ..Requested::default() };
        attempt::of_requested(&failed().id, &requested, Circumstances::of_pool(known), &scope("pool_tag = \"pool\""))
    };
    let (red, of_a_set) = (|| tags(&[("pool", "red")]), || PoolId::ScaleSet(set().id));
    assert_eq!(
        asked(pool("blue"), red()),
        Circumstances { pinned: true, reserved: true, ..Circumstances::of_pool(pool("red")) }
    );
    assert_eq!([asked(pool("blue"), tags(&[])).pool, asked(of_a_set(), red()).pool], [pool("blue"), of_a_set()]);
}

#[test]
fn a_nic_or_an_address_that_an_earlier_search_did_not_find_is_of_the_last_attempt_alone() {
    let address = cascading(part(Kind::PUBLIC_IP));
    let nic = Part { attachments: vec![attachment(&address)], ..part(Kind::NIC) };
    let began = |searched: Option<i64>, pointed_at: Option<Vec<ResourceId>>| {
        let mut work = heard(None, None, None);
        work.vm.search.done_for = searched.map(at);
        let claim = Claim::Name { window: Window { began: at(-50), last_failure: at(-40) } };
        work.parts.extend(pointed_at.map(|ids| SavedPart { claim, pointed_at: Some(ids), ..saved(&nic) }));
        attempt::claim_by_name(&nic, &work, &scope("")).unwrap().window().unwrap().began
    };
    assert_eq!([began(None, None), began(Some(-30), None), began(Some(-31), None)], [-60, -60, -30].map(at));
    assert_eq!([began(Some(-40), Some(vec![address.id.clone()])), began(Some(-40), Some(vec![]))], [-50, -30].map(at));
}
