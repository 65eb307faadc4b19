//! What a case remembers of a part, and when it forgets one.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, Machine, Part, Provisioning},
        case::{Action, Claim, Fate, PartState, Reason, SavedPart, Stage, Work},
    },
    rules::{
        part::{cascade::LinkedPart, saving::Holder},
        removal::state::Development,
    },
};

fn nic() -> Part {
    part(Kind::NIC)
}

fn address() -> Part {
    Part { etag: text("first"), ..part(Kind::PUBLIC_IP) }
}

fn on_the_nic(part: Part, work: &Work) -> LinkedPart {
    let linked = cascading(part);
    LinkedPart::new(&linked.id, &attachment(&linked), linked.part.clone(), Some(&nic().id), work, now())
}

/// A rejected VM's NIC, with an address that Azure deletes along with it.
pub fn nic_and_address() -> Work {
    let (mut work, claim, policy) = (Work::default(), saved(&nic()).claim, policy(""));
    let pointing = Part { attachments: vec![attachment(&cascading(address()))], ..nic() };
    work.save_part(&pointing, claim.clone(), &[failed().id], &policy, now());
    work.save_linked(&[on_the_nic(address(), &work)], &claim, &[failed().id], &policy, now());
    work
}

pub fn send_delete(work: &mut Work, part: &Part) {
    work.develop(&part.id, Development::Intended(Action::Delete, now()), now());
    work.develop(&part.id, Development::Sent(Action::Delete), now());
}

#[test]
fn an_address_has_moved_if_it_changed_or_was_not_on_its_nic_at_first() {
    let work = nic_and_address();
    let changed = Part { etag: text("second"), ..address() };
    let newcomer = Part { id: id(Kind::PUBLIC_IP, "other"), ..address() };
    assert_eq!([address(), changed, newcomer].map(|it| on_the_nic(it, &work).age.moved), [false, true, true]);
}

#[test]
fn a_move_counts_until_the_creator_fails_again() {
    let has_moved_under = |claim: Claim| {
        let mut work = nic_and_address();
        let changed = on_the_nic(Part { etag: text("second"), ..address() }, &work);
        work.save_linked(&[changed], &claim, &[], &policy(""), now());
        (work.parts[1].moved, work.parts[1].version.clone().unwrap())
    };
    assert_eq!(has_moved_under(saved(&nic()).claim), (true, "first".into()));
    assert_eq!(has_moved_under(Claim::Name { window: window(0) }), (false, "second".into()));
}

#[test]
fn a_nic_has_had_its_name_since_its_machines_last_write() {
    let since = |kind, user: Option<Machine>| {
        let user = user.map(|machine| machine.id.to_string());
        cascading(Part { user, ..part(kind) }).has_had_its_name_since(Some(&failed()))
    };
    assert_eq!(since(Kind::NIC, Some(failed())), at(-55));
    assert_eq!([since(Kind::NIC, None), since(Kind::DISK, Some(failed()))], [now(); 2]);
}

#[test]
fn a_part_is_judged_with_its_parent_if_something_could_go_along() {
    let is_judged = |cascades, has_served, attachments| {
        LinkedPart { cascades, ..cascading(Part { has_served, attachments, ..nic() }) }.is_judged_with_its_parent()
    };
    let with_an_address = || vec![attachment(&cascading(address()))];
    assert!(is_judged(true, false, vec![]) && is_judged(false, true, with_an_address()));
    assert!(!is_judged(false, true, vec![]) && !is_judged(false, false, with_an_address()));
}

#[test]
fn a_holder_is_as_saved_until_it_gains_or_loses_a_part() {
    let mut work = nic_and_address();
    let is_as_saved = |work: &Work, parts: &[Part]| {
        let linked: Vec<_> = parts.iter().cloned().map(cascading).collect();
        work.are_as_saved(Holder::Nic(&nic().id), &linked, &policy(""))
    };
    assert!(is_as_saved(&work, &[address()]) && !is_as_saved(&work, &[]));
    assert!(!is_as_saved(&work, &[Part { uid: text("successor"), ..address() }]));
    work.drop_detached(Holder::Nic(&nic().id), &[], &policy(""), now());
    assert_eq!((work.parts.len(), work.last_word(&address().id).unwrap().reason), (1, Reason::Detached));
}

#[test]
fn what_a_holder_has_stays_with_it() {
    let mut work = nic_and_address();
    work.parts.push(SavedPart { claim: of_machine(Fate::Exists), ..saved(&part(Kind::DISK)) });
    work.targets.push(target(&failed(), 0, Stage::Untouched));
    for (holder, held, left) in [(nic().id, address().id, 1), (failed().id, part(Kind::DISK).id, 0)] {
        work.let_go(&holder, Reason::KeepTag, "", now());
        assert_eq!((work.last_word(&held).unwrap().reason, work.parts.len()), (Reason::HolderKept, left));
    }
    assert!(work.targets.is_empty());
}

#[test]
fn a_nic_that_a_retry_took_and_then_lost_was_detached() {
    let retry = Machine { vm_id: Some(vm_id("second")), ..failed() };
    let with_the_nic = Machine { attachments: vec![attachment(&cascading(nic()))], ..retry.clone() };
    let is_dropped_after = |reads: &[&Machine]| {
        let mut work = nic_and_address();
        reads.iter().for_each(|vm| work.follow_nics(vm, now()));
        work.parts.is_empty()
    };
    assert!(is_dropped_after(&[&with_the_nic, &retry]) && !is_dropped_after(&[&retry]));
    let another = attachment(&cascading(Part { id: id(Kind::NIC, "other"), ..nic() }));
    let swapped = Machine { attachments: vec![another], ..retry.clone() }.being(Provisioning::Deleting);
    assert!(is_dropped_after(&[&with_the_nic, &swapped]));
    let shows_nothing = [
        Machine { nics_listed: false, ..retry.clone() },
        Machine { vm_id: None, ..retry.clone() },
        retry.being(Provisioning::Deleting),
    ];
    assert!(shows_nothing.iter().all(|vm| !is_dropped_after(&[&with_the_nic, vm])));
}

#[test]
fn a_successor_shows_that_our_delete_removed_its_predecessor() {
    let (mut work, successor) = (nic_and_address(), Part { uid: text("successor"), ..nic() });
    assert!(!work.drop_removed_predecessor(&successor, now()));
    send_delete(&mut work, &nic());
    assert!(!work.drop_removed_predecessor(&nic(), now()) && work.drop_removed_predecessor(&successor, now()));
    assert_eq!(work.removed[0].identity, nic().uid);
}

#[test]
fn an_address_goes_into_the_ledger_only_if_our_delete_took_its_nic() {
    let after_its_nic = |is_ours: bool| {
        let mut work = nic_and_address();
        if is_ours {
            send_delete(&mut work, &nic());
        }
        work.drop_gone_part(&nic().id, now());
        let left = work.parts[0].clone();
        assert_eq!((left.state, left.cascades, left.via.is_some()), (PartState::Due { at: now() }, is_ours, is_ours));
        work.drop_gone_part(&address().id, now());
        work.removed.iter().map(|entry| entry.reason).collect::<Vec<_>>()
    };
    assert_eq!([true, false].map(after_its_nic), [vec![Reason::LeftByRejection, Reason::TakenAlong], vec![]]);
}

#[test]
fn a_part_that_is_found_gone_before_its_machine_went_along_only_if_it_cascades() {
    let entries = |claim, cascades| {
        let parts = vec![SavedPart { claim, cascades, ..saved(&nic()) }];
        let mut work = Work { targets: vec![target(&failed(), 0, Stage::Untouched)], parts, ..Work::default() };
        work.develop(&failed().id, Development::Intended(Action::Delete, now()), now());
        work.drop_gone_part(&nic().id, now());
        work.removed.iter().map(|entry| entry.reason).collect::<Vec<_>>()
    };
    assert_eq!(entries(of_machine(Fate::Exists), true), [Reason::TakenAlong]);
    assert_eq!([entries(of_machine(Fate::Exists), false), entries(Claim::Orphan, true)], [[]; 2]);
}

#[test]
fn saving_a_part_again_keeps_its_history_and_takes_its_news() {
    let mut work = nic_and_address();
    send_delete(&mut work, &nic());
    (work.parts[0].created, work.parts[0].reused_by) = (Some(at(-9)), Some(vm_id("second")));
    let earlier = work.parts[0].clone();
    let read = Part { has_served: true, tags: tags(&[("a", "b")]), ..nic() };
    work.save_part(&read, earlier.claim.clone(), &earlier.vms, &policy(""), at(60));
    assert_eq!(work.parts[0], SavedPart { had_served: true, tags: read.tags.clone(), ..earlier });
    work.drop_gone_part(&nic().id, now());
    assert_eq!(work.removed[0].tags, read.tags);
}

#[test]
fn an_address_that_we_meant_to_delete_is_owed_to_the_ledger_until_a_read_shows_it_on_a_nic() {
    let is_entered = |on_the_next_nic: &[Part]| {
        let (mut work, policy) = (nic_and_address(), policy(""));
        work.develop(&address().id, Development::Intended(Action::Delete, now()), now());
        let linked: Vec<_> = on_the_next_nic.iter().map(|it| on_the_nic(it.clone(), &work)).collect();
        work.update_part(&saved(&nic()), Some(&linked), &policy, now());
        work.let_go(&nic().id, Reason::InUse, "", now());
        work.drop_gone_part(&address().id, now());
        !work.removed.is_empty()
    };
    assert!(is_entered(&[]) && !is_entered(&[address()]));
    assert!(is_entered(&[Part { deleting: true, ..address() }]));
}

#[test]
fn a_machines_own_nic_was_detached_if_the_machine_is_deleted_with_another() {
    let mut work =
        Work { parts: vec![SavedPart { claim: of_machine(Fate::Exists), ..saved(&nic()) }], ..Work::default() };
    let another = attachment(&cascading(Part { id: id(Kind::NIC, "other"), ..nic() }));
    work.follow_nics(&Machine { attachments: vec![another], ..failed() }.being(Provisioning::Deleting), now());
    assert_eq!((work.parts.len(), work.last_word(&nic().id).unwrap().reason), (0, Reason::Detached));
    assert_eq!(work.vm.seen, Some(now()));
}

#[test]
fn an_address_that_we_freed_is_not_taken_for_detached_when_the_same_nic_is_found_gone_again() {
    let is_still_ours = |uid| {
        let mut work = nic_and_address();
        work.parts[1].cascades = false;
        send_delete(&mut work, &nic());
        work.drop_gone_part(&nic().id, now());
        work.parts.push(SavedPart { uid, ..saved(&nic()) });
        work.drop_gone_part(&nic().id, now());
        work.parts[0].via.is_some()
    };
    assert_eq!([nic().uid, None, text("successor")].map(is_still_ours), [true, true, false]);
}

#[test]
fn a_later_vm_is_known_to_have_had_a_nic_even_if_it_is_only_read_on_its_way_out() {
    let retry = Machine { vm_id: Some(vm_id("second")), attachments: vec![attachment(&cascading(nic()))], ..failed() };
    let mut work = nic_and_address();
    work.follow_nics(&retry.being(Provisioning::Deleting), now());
    assert_eq!(work.parts.iter().map(|it| it.reused_by.clone()).collect::<Vec<_>>(), [Some(vm_id("second")), None]);
}

#[test]
fn an_address_that_our_delete_of_its_nic_has_changed_was_not_moved() {
    let (mut work, freed) = (nic_and_address(), Part { etag: text("freed"), ..address() });
    assert!(on_the_nic(freed.clone(), &work).age.moved);
    send_delete(&mut work, &nic());
    assert!(!on_the_nic(freed, &work).age.moved);
}
