//! What `clean` plans, what it takes over from a janitor, and the commands that are left to a person.

use std::sync::Arc;

use super::{cases::case, fixtures::*};
use crate::{
    model::{
        azure::{Kind, Machine},
        case::{Action, Case, Heard, Outcome, Reason, Stage, State},
        policy::{Once, Policy, Shown},
    },
    rules::{by_hand, clean, pace::Urgency, removal::state::Development},
};

fn agreed_to(machine: Machine) -> Policy {
    let shown = Shown { identity: "first".into(), etag: None, read: Some(Arc::new(machine)) };
    let mut policy = policy("");
    policy.once = Some(Once::Agreed(Arc::new([(failed().id, shown)].into())));
    policy
}

#[test]
fn a_lock_holds_what_it_is_on_and_the_address_of_a_locked_nic() {
    let [nic, address, disk] = [Kind::NIC, Kind::PUBLIC_IP, Kind::DISK].map(|kind| id(kind, "part"));
    let held_by_a_lock_on = |locked: &str| {
        let locks = [format!("{locked}/providers/Microsoft.Authorization/locks/hold")];
        [&nic, &address, &disk].map(|id| clean::lock_that_holds(id, &[&nic, &address, &disk], &locks).is_some())
    };
    assert_eq!(held_by_a_lock_on(&group("FLEET")), [true; 3]);
    assert_eq!(held_by_a_lock_on(&group("fle")), [false; 3]);
    assert_eq!(held_by_a_lock_on(nic.as_str()), [true, true, false]);
    assert_eq!(held_by_a_lock_on(disk.as_str()), [false, false, true]);
}

#[test]
fn a_janitors_case_gives_what_it_knows_of_machines_and_nothing_to_signal() {
    let work = clean::history_of(case(State::Open, |it| {
        it.work.worked.insert(vm_id("first"));
        it.work.signalling.inquiry.next = Some(now());
        it.work.note_keep(&failed().id, Reason::Booted, "", now());
        it.inbox = Some(Heard { start_failures: [(failed().id, now())].into(), ..Heard::default() });
    }));
    assert_eq!([work.worked.len(), work.heard.start_failures.len(), work.decisions.len()], [1, 1, 0]);
    assert_eq!(work.signalling.inquiry.next, None);
}

#[test]
fn the_plans_read_of_a_single_vm_serves_for_a_minute() {
    let serves = |machine, when| clean::planned_read(&failed().id, &agreed_to(machine), at(when)).is_some();
    assert!(serves(failed(), 59) && !serves(failed(), 60));
    assert!(!serves(Machine { set: Some(set().id), ..failed() }, 0));
}

#[test]
fn clean_confirms_its_deletes_last() {
    let is_last = |policy: &Policy, change: fn(&mut Case)| {
        let mut case = case(State::Open, |it| it.work.parts.push(saved(&part(Kind::NIC))));
        case.work.develop(&part(Kind::NIC).id, Development::Sent(Action::Delete), now());
        change(&mut case);
        clean::urgency(Urgency::Routine, &case, policy) == Urgency::Routine
    };
    let has_news = |it: &mut Case| it.inbox = Some(Heard::default());
    let cleaning = agreed_to(failed());
    assert!(is_last(&cleaning, |_| {}) && is_last(&policy(""), has_news) && !is_last(&cleaning, has_news));
    assert!(!is_last(&cleaning, |it| it.work.targets.push(target(&failed(), 0, Stage::Untouched))));
    assert!(!is_last(&cleaning, |it| it.work.parts.push(saved(&part(Kind::DISK)))));
}

#[test]
fn a_command_names_an_instance_through_its_set() {
    let place = format!("--subscription {SUBSCRIPTION} -g 'fleet'");
    assert_eq!(by_hand::delete(&id(Kind::NIC, "a")), format!("az network nic delete {place} -n 'a'"));
    let instance = id(Kind::Instance, "3");
    assert_eq!(by_hand::deallocate(&instance), format!("az vmss deallocate {place} -n 'pool' --instance-ids 3"));
}

#[test]
fn a_plan_has_what_goes_or_waits_in_a_scope_that_may_delete() {
    let is_planned = |verdict, keys| clean::is_planned(&failed().id, verdict, &policy(keys));
    assert_eq!([Outcome::Delete, Outcome::Wait, Outcome::Keep].map(|it| is_planned(it, "")), [true, true, false]);
    assert!(!is_planned(Outcome::Wait, "mode = \"report\""));
    assert_eq!(
        clean::orphan_is_due(&part(Kind::NIC).id, Some(now()), &policy("orphan_grace = \"1h\"")),
        Some(at(3600))
    );
}

#[test]
fn waiting_for_a_part_ends_with_this_runs_last_word_on_it_or_a_brake_on_its_machine() {
    let (nic, vm) = (part(Kind::NIC), failed().id);
    let is_settled = |id, outcome, reason, when| {
        let mut case = case(State::Open, |it| it.work.parts.push(saved(&nic)));
        case.work.note(id, outcome, reason, "", at(when));
        clean::is_settled(&nic.id, &case, now())
    };
    assert_eq!([-1, 0].map(|when| is_settled(&nic.id, Outcome::Keep, Reason::InUse, when)), [false, true]);
    assert_eq!([Reason::Paused, Reason::FailedGrace].map(|it| is_settled(&vm, Outcome::Wait, it, 0)), [true, false]);
    assert!(!is_settled(&vm, Outcome::Gone, Reason::Deleted, 0));
    assert!(clean::is_settled(&nic.id, &case(State::Blocked, |_| {}), now()));
}
