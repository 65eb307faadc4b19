//! The disk of a machine that its creator deleted.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Activity, Ending, Fetched, Kind, Part},
        policy::Timing,
    },
    rules::{
        part::trace::{self, Abandoned},
        ruling::Finding,
    },
};

const GOES: &str = "goes";
const MAY_HAVE_RUN: &str = "may-have-run";

fn entry(operation: &str, began: i64, ended: i64, ending: Ending) -> Activity {
    logged(&failed().id, &format!("virtualmachines/{operation}"), began, Some((ended, ending)))
}

fn deleted(when: i64) -> Activity {
    entry("delete", when - 9, when, Ending::Succeeded)
}

/// The disk was made at -3000 s. Its machine was read unbooted at -2000 s, and found gone at -1000 s.
fn judged(log: Option<Fetched<Vec<Activity>>>, owner_changed: i64, when: i64) -> Finding {
    let disk = Part { created: Some(at(-3000)), owner_changed: Some(at(owner_changed)), ..part(Kind::DISK) };
    let machine = Abandoned { machines: &[failed().id], set: None, unbooted: at(-2000), gone: at(-1000) };
    trace::never_ran(machine, &disk, log.as_ref(), &Timing::default(), at(when)).0
}

fn with_log(entries: Vec<Activity>, owner_changed: i64) -> String {
    let finding = judged(Some(Fetched { at: at(9000), value: entries }), owner_changed, 9000);
    finding.reason().map_or(GOES.into(), |reason| reason.to_string())
}

#[test]
fn the_log_must_have_its_machines_delete_and_nobody_may_have_had_it_since() {
    assert_eq!([-2004, -2005].map(|when| with_log(vec![deleted(when)], -3000)), [GOES, "log-incomplete"]);
    assert_eq!([-1440, -1439].map(|changed| with_log(vec![deleted(-1500)], changed)), [GOES, MAY_HAVE_RUN]);
}

#[test]
fn anything_else_that_azure_did_to_its_machine_keeps_it() {
    let after = |other: Activity| with_log(vec![other, deleted(-1500)], -3000);
    assert_eq!([-1995, -1994].map(|ended| after(entry("write", -3000, ended, Ending::Failed))), [GOES, MAY_HAVE_RUN]);
    let deallocated = |ended| entry("deallocate/action", -2100, ended, Ending::Failed);
    assert_eq!([-2000, -1999].map(|ended| after(deallocated(ended))), [GOES, MAY_HAVE_RUN]);
    assert_eq!(
        [-3001, -3000].map(|ended| after(entry("write", -4000, ended, Ending::Succeeded))),
        [GOES, MAY_HAVE_RUN]
    );
    assert_eq!(after(entry("start/action", -2900, -2800, Ending::Failed)), MAY_HAVE_RUN);

    let unfinished = |operation, began| after(Activity { end: None, ..entry(operation, began, 0, Ending::Failed) });
    assert_eq!([-2000, -1999].map(|began| unfinished("deallocate/action", began)), [GOES, MAY_HAVE_RUN]);
    assert_eq!(unfinished("write", -2900), MAY_HAVE_RUN);
}

#[test]
fn it_waits_for_the_log_to_fill_but_not_for_ever() {
    let timing = Timing::default();
    let filled = (trace::log_is_filled(at(-1000), &timing) - now()).num_seconds();
    let last_try = filled + timing.cause_timeout.num_seconds() + 29;
    let waits_until = |when| match judged(None, -3000, when) {
        Finding::Wait(_, until) => Some(until),
        _ => None,
    };
    assert_eq!(
        [filled - 1, filled, last_try, last_try + 1].map(waits_until),
        [Some(at(filled)), Some(at(filled + 30)), Some(at(last_try + 30)), None]
    );
}
