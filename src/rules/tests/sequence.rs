//! In which order a case's parts are read and judged.

use super::{
    fixtures::*,
    part::{Leftover, judge},
    saving::{nic_and_address, send_delete},
};
use crate::{
    model::{
        azure::{Fetched, Kind, Machine, Part},
        case::{Heard, PartState, Reason, SavedPart, Stage, Work},
        policy::Timing,
    },
    rules::part::{
        names,
        next::{self, PartNext},
    },
};

fn next_for(index: usize, work: &Work, when: i64) -> PartNext {
    next::next_for_part(&work.parts[index], work, &policy(""), at(when))
}

#[test]
fn a_part_waits_for_its_holder_and_its_grace() {
    let mut work = nic_and_address();
    assert_eq!([-1, 0].map(|when| next_for(0, &work, when)), [PartNext::NotBefore(now()), PartNext::Judge]);
    assert_eq!(next_for(1, &work, 0), PartNext::Attached);
    work.free_parts(now());
    assert_eq!([work.parts[0].state, work.parts[1].state], [PartState::Due { at: now() }, PartState::Attached]);

    work.parts[0].had_served = true;
    assert_eq!(next_for(0, &work, -1), PartNext::Judge, "only a first read can show a later use");
    work.note_version_if_free(&Part { has_served: true, ..part(Kind::NIC) });
    assert_eq!(next_for(0, &work, -1), PartNext::NotBefore(now()));
}

#[test]
fn an_nsg_goes_after_the_other_network_parts_of_its_machine() {
    let nsg_beside = |kind, due, vms| {
        let other = SavedPart { state: PartState::Due { at: at(due) }, vms, ..saved(&part(kind)) };
        next_for(0, &Work { parts: vec![saved(&part(Kind::NSG)), other], ..Work::default() }, 0)
    };
    assert_eq!(
        [-9, 9].map(|due| nsg_beside(Kind::NIC, due, vec![failed().id])),
        [5, 14].map(at).map(PartNext::NotBefore)
    );
    assert_eq!(nsg_beside(Kind::NIC, 9, vec![]), PartNext::Judge);
    assert_eq!(nsg_beside(Kind::DISK, 9, vec![failed().id]), PartNext::Judge);
}

#[test]
fn a_part_that_is_being_deleted_is_followed_for_a_day_if_we_meant_to_delete_it() {
    let (mut work, deleting) = (nic_and_address(), Part { deleting: true, ..part(Kind::NIC) });
    let is_followed =
        |work: &Work, part: &Part, when| next::is_going(&work.parts[0], part, &Timing::default(), at(when)).is_some();
    assert!(!is_followed(&work, &deleting, 0));
    send_delete(&mut work, &deleting);
    assert_eq!([86_399, 86_400].map(|when| is_followed(&work, &deleting, when)), [true, false]);
    assert!(!is_followed(&work, &part(Kind::NIC), 0));
}

#[test]
fn an_address_on_a_nic_that_stays_is_said_to_stay() {
    let address = Part { user: text(&format!("{}/ipConfigurations/a", part(Kind::NIC).id)), ..part(Kind::PUBLIC_IP) };
    let word_behind = |state, is_promised: bool| {
        let mut work = nic_and_address();
        work.parts[0].state = state;
        if is_promised {
            work.promise(&part(Kind::NIC).id, String::new(), now(), now());
        }
        assert!(work.put_behind_its_nic(&address, now()));
        work.last_word(&address.id).map(|word| word.reason)
    };
    assert_eq!(word_behind(PartState::Resting, false), Some(Reason::HolderKept));
    assert_eq!([word_behind(PartState::Resting, true), word_behind(PartState::Attached, false)], [None; 2]);
}

#[test]
fn a_part_waits_for_a_vm_of_its_name_only_if_this_case_judges_that() {
    let (mut work, case) = (nic_and_address(), part(Kind::NIC).id);
    let vm = Machine { vm_id: Some(vm_id("second")), ..failed() };
    assert_eq!([&vm.id, &case].map(|case| work.is_undecided(case, &vm, &work.parts[0])), [true, false]);
    work.targets.push(target(&vm, 0, Stage::Untouched));
    assert!(work.is_undecided(&case, &vm, &work.parts[0]));
}

#[test]
fn a_list_spares_a_read_only_if_it_shows_an_unused_nic_after_the_failure() {
    let (vm, scope) = (failed().id, scope(""));
    let free = Part { id: scope.nics_of(&vm).remove(0), ..part(Kind::NIC) };
    let rejected = Heard { last_failure: Some(now()), ..Heard::default() };
    let read_at = |heard: &Heard, nic: &Part, listed, when| {
        let list = Fetched { at: at(listed), value: [(nic.id.clone(), Box::new(nic.clone()))].into() };
        names::looks_rejected(&vm, heard, &list, &scope, at(when))
    };
    assert_eq!([179, 180].map(|when| read_at(&rejected, &free, 0, when)), [Some(at(180)), None]);
    assert_eq!(read_at(&rejected, &free, -1, 0), None);
    for nic in [Part { has_served: true, ..free.clone() }, Part { user: text("a"), ..free.clone() }, part(Kind::DISK)] {
        assert_eq!(read_at(&rejected, &nic, 0, 0), None);
    }
    let written = Heard { written: Some(at(-9)), ..rejected.clone() };
    let started = Heard { start_failures: [(vm.clone(), at(-9))].into(), ..rejected };
    assert_eq!([written, started].map(|heard| read_at(&heard, &free, 0, 0)), [None; 2]);
}

#[test]
fn a_part_that_stays_is_remembered_only_if_news_could_change_that() {
    let is_remembered = |change: fn(&mut Leftover)| {
        let mut work = nic_and_address();
        work.settle_part(&part(Kind::NIC), &judge(change), now());
        work.parts.first().is_some_and(|saved| saved.state == PartState::Resting)
    };
    assert!(is_remembered(|it| it.part.tags = tags(&[])) && is_remembered(|it| it.keys = "mode = \"report\""));
    assert!(!is_remembered(|it| it.part.has_served = true) && !is_remembered(|it| it.part.user = text("another")));
}

#[test]
fn a_part_that_azure_shows_on_a_machine_that_is_gone_blocks_after_a_day() {
    let ruling = judge(|it| it.part.user = text(failed().id.as_str()));
    let is_blocked = |when| {
        let mut work = nic_and_address();
        work.settle_part(&part(Kind::NIC), &ruling, at(when));
        !work.blocked.is_empty()
    };
    assert_eq!([86_400, 86_401].map(is_blocked), [false, true]);
}

#[test]
fn a_list_of_nics_from_before_the_failure_is_waited_out() {
    let due = |listed, when| names::newer_list_due(at(listed), at(0), &policy("").timing, at(when));
    assert_eq!([due(0, 0), due(-1, 28), due(-1, 29)], [None, Some(at(29)), Some(at(34))]);
}

#[test]
fn a_static_nic_is_watched_for_a_change_from_when_it_is_first_free() {
    let free = Part { static_address: true, etag: text("free"), ..part(Kind::NIC) };
    let saved_as = |nic: &Part| {
        let mut work = Work::default();
        work.save_part(nic, saved(nic).claim, &[failed().id], &policy(""), now());
        work
    };
    let mut work = saved_as(&Part { user: text("vm"), ..free.clone() });
    assert_eq!(next_for(0, &work, -1), PartNext::Judge);
    work.note_version_if_free(&free);
    for work in [work, saved_as(&free)] {
        assert_eq!((next_for(0, &work, -1), &work.parts[0].version), (PartNext::NotBefore(now()), &text("free")));
    }
}
