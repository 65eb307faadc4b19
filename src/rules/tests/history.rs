//! What the Activity Log must show of a machine that had time to work.

use super::fixtures::*;
use crate::{
    model::{
        azure::{
            Activity,
            Ending::{self, *},
            Fetched, Machine,
        },
        case::{Stage, Target, Work},
    },
    rules::{
        machine::{
            eligibility::{MachineFacts, judge_machine},
            fleet::Fleet,
            history,
        },
        ruling::background::Background,
    },
};

const GOES: &str = "delete failed-creation";
const WAITS: &str = "wait log-filling 60";
/// The machine was created at -3000 s, and failed at -2700 s. The log has had its 25 minutes from then at this time.
const FILLED: i64 = -1200;

fn slow() -> Machine {
    failed().lived(-3000, -2700)
}

fn judge(machine: &Machine, log: Option<Vec<Activity>>, read_at: i64) -> String {
    let fleet = Fleet { set: &set(), members: &[], staying: 9, roster: None, node_pool: None };
    let (fleet, work) = (machine.set.as_ref().map(|_| fleet), &mut Work::default());
    work.targets.push(target(machine, -60, Stage::Untouched));
    let log = log.map(|value| Fetched { at: at(read_at), value }.into());
    let background = Some(&Background { log, ..background_of(machine) });
    let policy = &policy("delete_booted = true");
    word(&judge_machine(&MachineFacts { machine, fleet, work, background, parts: Some(&[]), policy, now: now() }))
}

/// Just before the log has filled, and once it has.
fn early_and_late(machine: &Machine, log: &[Activity]) -> [String; 2] {
    [FILLED - 1, FILLED].map(|read_at| judge(machine, Some(log.to_vec()), read_at))
}

fn own(verb: &str, began: i64, ended: i64, ending: Ending) -> Activity {
    logged(&slow().id, &format!("virtualmachines/{verb}"), began, Some((ended, ending)))
}

fn of_set(verb: &str, began: i64, ended: i64, ending: Ending) -> Activity {
    logged(&set().id, &format!("virtualmachinescalesets/{verb}"), began, Some((ended, ending)))
}

#[test]
fn the_write_that_was_under_way_at_its_creation_must_have_failed_with_it() {
    let with = |creation| early_and_late(&slow(), &[creation]);
    assert_eq!(with(own("write", -2995, -2705, Failed)), [GOES; 2]);
    assert_eq!(with(own("write", -3000, -2700, Cancelled)), [GOES; 2]);
    assert_eq!(with(own("write", -3000, -2706, Failed)), [WAITS, "keep may-have-run"]);
    assert_eq!(with(own("write", -3000, -2950, Succeeded)), ["keep seen-working"; 2]);
    let unproven = [WAITS, "keep log-incomplete"];
    assert_eq!(with(own("write", -2994, -2700, Failed)), unproven);
    assert_eq!(with(own("write", -3100, -3006, Failed)), unproven);
    assert_eq!(with(Activity { accepted: false, ..own("write", -3000, -2700, Failed) }), unproven);
    assert_eq!(with(of_set("write", -3000, -2700, Failed)), unproven);
    assert_eq!(judge(&slow(), None, 0), "keep log-incomplete");
}

#[test]
fn a_write_that_has_not_ended_is_waited_for_but_not_for_ever() {
    let log = vec![Activity { end: None, ..own("write", -3000, 0, Failed) }];
    let bound = FILLED + 7200;
    assert_eq!([bound, bound + 1].map(|at| judge(&slow(), Some(log.clone()), at)), [WAITS, "keep log-incomplete"]);
}

#[test]
fn a_retry_counts_once_the_log_has_filled_and_only_if_nothing_worked_before_it() {
    let (creation, retry) = (own("write", -3000, -2950, Failed), own("write", -2750, -2700, Failed));
    let with = |between: Activity| early_and_late(&slow(), &[creation.clone(), between, retry.clone()]);
    assert_eq!(with(own("deallocate/action", -2900, -2850, Succeeded)), [WAITS, GOES]);
    assert_eq!(with(Activity { accepted: false, ..own("start/action", -2900, -2900, Failed) }), [WAITS, GOES]);
    assert_eq!(with(own("write", -2900, -2850, Succeeded)), ["keep seen-working"; 2]);
    assert_eq!(with(own("start/action", -2900, -2850, Succeeded)), ["keep seen-working"; 2]);
    assert_eq!(with(own("start/action", -2900, -2850, Failed)), ["keep start-failed"; 2]);
    assert_eq!(with(Activity { end: None, ..own("write", -2900, 0, Failed) }), [WAITS; 2]);
    assert_eq!(
        with(Activity { reached_a_guest: true, ..own("write", -2900, -2850, Failed) }),
        ["keep may-have-run"; 2]
    );

    let member = Machine { set: Some(set().id), ..slow() };
    assert_eq!(early_and_late(&member, &[creation, retry.clone()]), [WAITS, GOES]);
    assert_eq!(early_and_late(&member, &[of_set("write", -3000, -2600, Failed), retry]), ["keep may-have-run"; 2]);
}

#[test]
fn an_instance_is_created_by_its_set_whose_later_successes_say_nothing() {
    let instance = slow().numbered("0");
    let with = |later| early_and_late(&instance, &[of_set("scaleout/action", -3002, -2500, Failed), later]);
    assert_eq!(with(of_set("write", -2400, -2300, Succeeded)), [GOES; 2]);
    assert_eq!(with(of_set("write", -3100, -3001, Succeeded)), [GOES; 2]);
    assert_eq!(with(of_set("write", -3100, -2990, Succeeded)), ["keep seen-working"; 2]);
    assert_eq!(with(of_set("start/action", -2800, -2700, Failed)), ["keep start-failed"; 2]);
    let start_of = |number| logged(&slow().numbered(number).id, "start/action", -2800, Some((-2700, Failed)));
    assert_eq!([with(start_of("0")), with(start_of("1"))], [["keep start-failed"; 2], [GOES; 2]]);
}

#[test]
fn a_guest_that_failed_goes_unless_the_log_shows_that_it_was_created_and_broke_later() {
    let booted = slow().coded("VMExtensionProvisioningError").powered("running");
    let (goes, stays) = ("delete failed-provisioning", [WAITS, "keep seen-working"]);
    assert_eq!(early_and_late(&booted, &[]), [WAITS, goes]);
    assert_eq!(early_and_late(&booted, &[own("write", -3000, -2700, Failed)]), [goes; 2]);
    assert_eq!(judge(&booted, None, 0), "keep log-incomplete");

    let with_extension = |began, correlation: &str| {
        let (resource, correlation) = (format!("{}/extensions/setup", booted.id.folded()), correlation.into());
        let extension = Activity { resource, correlation, ..own("extensions/write", began, -2700, Failed) };
        early_and_late(&booted, &[own("write", -3000, -2950, Succeeded), extension])
    };
    assert_eq!(with_extension(-2890, "another"), [goes; 2]);
    assert_eq!(with_extension(-2889, "another"), stays);
    assert_eq!(with_extension(-2800, "-3000"), [goes; 2]);

    let set_broke_it = [of_set("write", -3000, -2900, Failed), of_set("write", -2800, -2700, Failed)];
    let member = booted.numbered("0");
    assert_eq!(early_and_late(&member, &set_broke_it), [WAITS, "keep may-have-run"]);
    let only_its_end = Activity { accepted: false, ..of_set("write", -2900, -2900, Succeeded) };
    assert_eq!(early_and_late(&member, &[only_its_end]), stays);
    let its_own_write = logged(&member.id, "virtualmachines/write", -2800, Some((-2700, Failed)));
    let log = [of_set("write", -3000, -2600, Failed), its_own_write];
    assert_eq!(early_and_late(&member, &log), [WAITS, "keep may-have-run"]);
    assert_eq!(early_and_late(&member, &log[..1]), [WAITS, goes]);
}

#[test]
fn the_log_is_read_only_for_a_machine_that_had_time_to_work() {
    let span = |machine: Machine, keys| history::span(&machine, &scope(keys), now());
    assert_eq!(span(failed().lived(-120, -60), ""), None);
    assert_eq!(span(failed().lived(-121, -60), ""), Some((at(-721), now())));
    assert_eq!(span(failed().lived(-9100, -9000), ""), Some((at(-9700), at(-1800))));
    let booted = || failed().coded("OSProvisioningTimedOut");
    assert_eq!([span(booted(), "").is_some(), span(booted(), "delete_booted = true").is_some()], [false, true]);
}

#[test]
fn only_a_write_that_azure_took_on_and_that_has_the_failure_is_a_retry() {
    let creation = own("write", -3000, -2950, Failed);
    let with = |later| early_and_late(&slow(), &[creation.clone(), later]);
    let no_retry = [WAITS, "keep may-have-run"];
    assert_eq!(with(own("deallocate/action", -2750, -2700, Failed)), no_retry);
    assert_eq!(with(own("write", -2850, -2800, Failed)), no_retry);

    let unfinished = Activity { end: None, ..of_set("write", -2750, 0, Failed) };
    let log = [of_set("write", -3000, -2950, Failed), unfinished];
    assert_eq!(early_and_late(&slow().numbered("0"), &log), [WAITS; 2]);
}

#[test]
fn without_its_creation_only_a_sets_success_of_unknown_beginning_keeps_a_guest() {
    let member = slow().coded("VMExtensionProvisioningError").powered("running").numbered("0");
    let only_its_end = |verb, ending| Activity { accepted: false, ..of_set(verb, -2900, -2900, ending) };
    for other in [
        only_its_end("write", Cancelled),
        only_its_end("deallocate/action", Succeeded),
        of_set("write", -2900, -2800, Succeeded),
    ] {
        assert_eq!(early_and_late(&member, &[other]), [WAITS, "delete failed-provisioning"]);
    }
}

#[test]
fn a_proof_is_remembered_only_for_the_same_failure_once_the_log_no_longer_reaches_it() {
    const REACH: i64 = 89 * 86_400;
    let remembered = |proven, machine: Machine, when| {
        let target = Target { proven, ..target(&slow(), 0, Stage::Untouched) };
        history::is_remembered(&target, &machine, at(when - 3000))
    };
    assert!(remembered(true, slow(), REACH) && !remembered(true, slow(), REACH - 1));
    assert!(!remembered(false, slow(), REACH) && !remembered(true, slow().lived(-3000, -2000), REACH));
}
