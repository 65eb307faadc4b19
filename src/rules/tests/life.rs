//! Signs of life, before a verdict and after.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, Machine, Part, Provisioning::*},
        case::{Grounds, SavedPart, Stage, Target, Work},
        time::Time,
    },
    rules::machine::{
        eligibility::{MachineFacts, judge_machine},
        life::{self, Standing},
    },
};

const LATE: &str = "OSProvisioningTimedOut";
const DELETE_FAILED: Stage = Stage::DeleteFailed { since: Time::UNIX_EPOCH, ended: None };

fn preempted() -> Machine {
    failed().coded("OperationPreempted").lived(-90, -1)
}

fn remembering(grounds: Grounds, stage: Stage) -> Work {
    Work { targets: vec![Target { grounds, ..target(&failed(), -60, stage) }], ..Work::default() }
}

fn standing(machine: &Machine, work: &Work) -> &'static str {
    match life::standing(&work.targets[0], machine, work) {
        Standing::Stands => "stands",
        Standing::Void(_) => "void",
        Standing::Lapsed => "lapsed",
    }
}

#[test]
fn a_verdict_stands_only_while_nothing_has_happened_but_what_we_caused() {
    use Grounds::*;
    let (deleting, failed_delete) = (Stage::Deleting { since: at(-30) }, DELETE_FAILED);
    let (deallocating, deallocated) = (Stage::Deallocating { done_by: at(-10) }, Stage::Deallocated { at: at(-10) });
    let off = |changed| failed().being(Succeeded).powered("deallocated").lived(-90, changed);
    for (grounds, stage, machine, expected) in [
        (NeverBooted, Stage::Untouched, preempted(), "lapsed"),
        (NeverBooted, failed_delete, preempted(), "stands"),
        (NeverBooted, failed_delete, failed(), "stands"),
        (NeverBooted, Stage::DeleteFailed { since: at(-30), ended: Some(at(-1)) }, preempted(), "stands"),
        (NeverBooted, Stage::DeleteFailed { since: at(-30), ended: Some(at(-2)) }, preempted(), "lapsed"),
        (GuestLate, failed_delete, failed().coded(LATE).powered("running"), "stands"),
        (NeverBooted, failed_delete, failed().lived(-90, -1), "lapsed"),
        (NeverBooted, failed_delete, Machine { view: None, ..preempted() }, "lapsed"),
        (NeverBooted, failed_delete, preempted().being(Unknown), "lapsed"),
        (NeverBooted, failed_delete, preempted().being(Updating), "lapsed"),
        (NeverBooted, failed_delete, preempted().being(Creating), "lapsed"),
        (Unregistered, failed_delete, preempted().being(Creating), "stands"),
        (NeverBooted, failed_delete, preempted().being(Succeeded), "void"),
        (NeverBooted, failed_delete, off(-10), "void"),
        (NeverBooted, failed_delete, preempted().powered("stopped"), "void"),
        (NeverBooted, failed_delete, preempted().with_agent(), "void"),
        (NeverBooted, failed_delete, preempted().coded(LATE), "void"),
        (NeverBooted, deleting, preempted().being(Deleting).powered("stopping"), "stands"),
        (NeverBooted, deleting, preempted().being(Deleting).powered("running"), "void"),
        (GuestLate, deleting, preempted().being(Deleting).powered("running"), "stands"),
        (GuestLate, failed_delete, preempted().powered("stopped"), "stands"),
        (GuestLate, failed_delete, preempted().powered("running"), "void"),
        (GuestLate, deallocating, preempted().being(Updating).powered("deallocating"), "stands"),
        (GuestLate, deallocating, preempted().being(Updating).powered("running"), "lapsed"),
        (GuestLate, deallocating, preempted().being(Updating).powered("starting"), "void"),
        (GuestLate, deallocating, preempted().being(Updating).with_agent(), "void"),
        (GuestFailed, deallocating, preempted().being(Updating).powered("deallocating").with_agent(), "stands"),
        (GuestFailed, deallocating, off(-10), "stands"),
        (GuestFailed, deallocating, off(-9), "void"),
        (GuestFailed, deallocated, off(-10), "stands"),
        (GuestFailed, deallocated, off(-9), "void"),
        (GuestFailed, deallocated, off(-10).powered("stopped"), "void"),
    ] {
        assert_eq!(standing(&machine, &remembering(grounds, stage)), expected, "{grounds:?} {stage:?} {machine:?}");
    }
}

#[test]
fn what_its_case_has_heard_or_seen_voids_a_verdict_too() {
    let after = |machine: Machine, change: fn(&mut Work)| {
        let mut work = remembering(Grounds::NeverBooted, DELETE_FAILED);
        change(&mut work);
        let (policy, machine) = (&policy(""), &machine);
        let ruling = judge_machine(&MachineFacts {
            machine,
            fleet: None,
            work: &work,
            background: Some(&background_of(machine)),
            parts: Some(&[]),
            policy,
            now: now(),
        });
        (standing(machine, &work), word(&ruling))
    };
    let stands = ("stands", "delete delete-unfinished".to_owned());
    assert_eq!(after(preempted(), |it| it.heard.written = Some(at(-60))), stands);
    assert_eq!(after(preempted(), |it| it.heard.written = Some(at(-59))), ("void", "keep seen-working".into()));
    assert_eq!(after(preempted().numbered("first"), |it| it.heard.written = Some(now())).0, "stands");
    assert_eq!(after(preempted(), |it| _ = it.heard.start_failures.insert(failed().id, now())).0, "void");
    assert_eq!(after(preempted(), |it| _ = it.worked.insert(vm_id("first"))).0, "void");
}

#[test]
fn an_event_names_a_machine_by_its_own_id_or_through_its_set() {
    let member = Machine { id: id(Kind::Vm, "7"), set: Some(set().id), ..failed() };
    let named = [member.id.clone(), set().id, id(Kind::Instance, "7")];
    let others = [id(Kind::Instance, "8"), id(Kind::ScaleSet, "other"), id_in("other", Kind::Instance, "7")];
    assert!(named.iter().all(|id| life::is_named_by(&member, id)));
    assert!(!others.iter().any(|id| life::is_named_by(&member, id)));
}

#[test]
fn a_young_machine_is_known_to_work_once_it_has_succeeded_or_run() {
    let works = |machine: Machine| life::is_young_and_working(&machine, &Work::default(), now());
    assert!(works(failed().being(Succeeded).lived(-21_599, 0)) && works(failed().powered("stopped")));
    assert!(!works(failed().being(Succeeded).lived(-21_600, 0)) && !works(failed()));
    assert!(!works(failed().powered("running").coded(LATE)) && !works(failed().powered("running").being(Creating)));
    assert!(works(failed().coded(LATE).with_agent()) && !works(failed().coded("VMExtensionError").with_agent()));

    let off = failed().being(Succeeded).powered("deallocated");
    let after = |stage| life::is_young_and_working(&off, &remembering(Grounds::GuestLate, stage), now());
    assert!(!after(Stage::Deallocated { at: at(-60) }) && after(DELETE_FAILED) && after(Stage::Untouched));
}

#[test]
fn a_delete_that_changed_nothing_leaves_our_deallocation_ours() {
    let after = |changed, deallocation_tried| {
        let mut work = remembering(Grounds::GuestLate, Stage::DeleteFailed { since: at(-10), ended: None });
        work.targets[0].deallocation_tried = deallocation_tried;
        standing(&failed().being(Succeeded).powered("deallocated").lived(-90, changed), &work)
    };
    assert_eq!([after(-10, true), after(-9, true), after(-10, false)], ["stands", "void", "void"]);
}

#[test]
fn a_nic_that_has_served_since_the_verdict_keeps_its_machine() {
    let judged = |has_served, had_served| {
        let nic = Part { has_served, ..part(Kind::NIC) };
        let mut work = remembering(Grounds::NeverBooted, DELETE_FAILED);
        work.parts.push(SavedPart { had_served, ..saved(&nic) });
        let (machine, work, policy) = (&preempted(), &work, &policy(""));
        word(&judge_machine(&MachineFacts {
            machine,
            fleet: None,
            work,
            background: Some(&background_of(machine)),
            parts: Some(&[cascading(nic)]),
            policy,
            now: now(),
        }))
    };
    assert_eq!([judged(false, false), judged(true, true)], ["delete delete-unfinished"; 2]);
    assert_eq!(judged(true, false), "keep may-have-run");
}
