//! What a case remembers of machines.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, Machine, Part},
        case::{Action, Fate, Reason, SavedPart, Stage, Work},
    },
    rules::{
        machine::{creation, life, targets::mark_moved_disks},
        removal::state::Development,
    },
};

const SIX_HOURS: i64 = 6 * 3600;

#[test]
fn that_a_machine_worked_is_forgotten_only_after_six_hours_of_lists_without_it() {
    let remembers_after = |lists: &[(i64, bool)]| {
        let mut work = Work::default();
        work.remember_who_worked(&[failed().working()], now());
        for (when, shows_it) in lists {
            work.remember_who_worked(shows_it.then(failed).as_slice(), at(*when));
        }
        work.worked.contains(&vm_id("first"))
    };
    assert!(remembers_after(&[(0, false), (SIX_HOURS, false)]));
    assert!(!remembers_after(&[(0, false), (SIX_HOURS + 1, false)]));
    assert!(remembers_after(&[(0, false), (1, true), (SIX_HOURS + 1, false)]));
    assert!(remembers_after(&[(0, true), (SIX_HOURS + 1, true)]));
}

#[test]
fn a_state_is_no_sign_of_life_while_our_request_is_unanswered() {
    let mut work = Work { targets: vec![target(&failed(), 0, Stage::Untouched)], ..Work::default() };
    work.develop(&failed().id, Development::Sent(Action::Deallocate), now());
    work.remember_who_worked(&[failed().working()], now());
    assert!(work.worked.is_empty());
}

#[test]
fn a_member_learns_from_its_set_only_what_is_about_itself() {
    let [own, other] = ["0", "1"].map(|number| failed().numbered(number));
    let mut of_the_set = Work { worked: [vm_id("0"), vm_id("1")].into(), ..Work::default() };
    of_the_set.heard.start_failures = [(own.id.clone(), now()), (other.id, now())].into();

    let mut work = Work::default();
    work.learn_from_set(&own, &of_the_set);
    assert_eq!((work.worked, work.heard.start_failures), ([vm_id("0")].into(), [(own.id.clone(), now())].into()));

    let mut work = Work { targets: vec![target(&own, 0, Stage::Untouched)], ..Work::default() };
    work.learn_who_worked(&of_the_set);
    assert_eq!(work.worked, [vm_id("0")].into());
}

#[test]
fn a_failed_start_is_forgotten_only_once_its_machine_is_gone() {
    let mut heard = Work::default();
    heard.heard.start_failures = [(failed().id, at(-100))].into();
    let is_forgotten = |work: &Work, namesake: Option<Machine>| {
        let mut work = work.clone();
        work.forget_start(&failed().id, namesake.as_ref());
        work.heard.start_failures.is_empty()
    };
    let created = |when| failed().lived(when, 0);
    assert_eq!([-95, -94].map(|when| is_forgotten(&heard, Some(created(when)))), [false, true]);
    assert_eq!([-95, -94].map(|when| heard.unmatched_starts(&[created(when)]).len()), [0, 1]);
    assert_eq!(heard.unmatched_starts(&[created(-200).numbered("0")]), [failed().id]);
    assert!(is_forgotten(&heard, None));
    heard.targets.push(target(&failed(), 0, Stage::Untouched));
    assert!(!is_forgotten(&heard, None));
}

#[test]
fn a_write_that_succeeded_after_its_creation_shows_that_a_vm_worked() {
    let written = |when| {
        let mut work = Work::default();
        work.heard.written = Some(at(when));
        work
    };
    assert_eq!([-90, -89].map(|when| life::was_written(&failed(), &written(when))), [false, true]);
    assert!(!life::was_written(&failed().numbered("0"), &written(0)));
    let machines = [failed(), failed().coded("OSProvisioningTimedOut")];
    assert_eq!(machines.map(|machine| creation::failed_at_creation(&machine, &written(0))), [false, true]);
}

#[test]
fn a_machine_that_stays_takes_its_names_parts_off_the_case() {
    let is_still_saved = |change: &dyn Fn(&mut Work)| {
        let mut work = Work { parts: vec![saved(&part(Kind::DISK))], ..Work::default() };
        change(&mut work);
        work.let_stay(&Machine { vm_id: Some(vm_id("second")), ..failed() }, now());
        let reason = work.last_word(&part(Kind::DISK).id).map(|it| it.reason);
        assert_eq!(reason, work.part(&part(Kind::DISK).id).is_none().then_some(Reason::VmExists));
        reason.is_none()
    };
    assert!(!is_still_saved(&|_| {}));
    assert!(is_still_saved(&|it| it.parts[0].vms.clear()));
    assert!(is_still_saved(&|it| it.parts[0].deletion.after(Development::Intended(Action::Delete, now()), now())));
    assert!(is_still_saved(&|it| it.parts[0].claim = of_machine(Fate::DeletedByUs { at: now(), confirmed: true })));
    assert!(is_still_saved(&|it| {
        it.parts[0].claim = of_machine(Fate::Exists);
        it.targets.push(target(&failed(), 0, Stage::Untouched));
    }));
}

#[test]
fn a_machines_parts_are_read_again_once_it_has_lost_one() {
    let nic = part(Kind::NIC);
    let address = SavedPart { via: Some(nic.id.clone()), ..saved(&part(Kind::PUBLIC_IP)) };
    let parts = [saved(&nic), address].map(|saved| SavedPart { claim: of_machine(Fate::Exists), ..saved }).into();
    let mut work = Work { targets: vec![target(&failed(), 0, Stage::Untouched)], parts, ..Work::default() };
    work.parts.push(saved(&part(Kind::DISK)));
    let with_its_nic = Machine { attachments: vec![attachment(&cascading(nic))], ..failed() };
    assert_eq!([&with_its_nic, &failed()].map(|machine| work.has_parts_of(machine)), [true, false]);
    work.targets[0].parts_saved = false;
    assert!(!work.has_parts_of(&with_its_nic));
}

#[test]
fn a_disk_has_moved_if_its_owner_changed_over_a_minute_after_the_failure_and_not_by_a_boot() {
    let has_moved = |machine: Machine, changed| {
        let mut parts = [cascading(Part { owner_changed: Some(at(changed)), ..part(Kind::DISK) })];
        mark_moved_disks(&mut parts, &machine, &Work::default());
        parts[0].age.moved
    };
    assert_eq!([0, 1].map(|changed| has_moved(failed(), changed)), [false, true]);
    assert!(!has_moved(failed().powered("running"), 1));
}
