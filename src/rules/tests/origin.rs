//! What must be shown of a part: where it came from, and that nobody else has a use for it.

use super::{
    fixtures::*,
    part::{Leftover, after, left_by_machine, ours},
};
use crate::{
    model::{
        azure::{Fetched, Group, Kind, Run, RunState},
        case::{Reason, ToldRun},
        time::Window,
    },
    rules::ruling::runs::{Runs, Subject},
};

const GOES: &str = "delete left-by-machine";
const NOT_ITS_OWN: &str = "keep not-own-part";

/// The part of a machine that began at -190 s, failed at -180 s, and went by our delete.
fn left(kind: Kind, created: i64, change: impl FnOnce(&mut Leftover)) -> String {
    after(|it| {
        left_by_machine(it, Some(-10));
        it.part = ours(kind);
        it.saved.id = it.part.id.clone();
        it.saved.created = Some(at(created));
        it.saved.via = Some(id(Kind::NIC, "nic")).filter(|_| kind != Kind::NIC && kind != Kind::DISK);
        change(it);
    })
}

fn run(state: RunState, began: i64, ended: i64, dependent: &str) -> Run {
    let needs = vec![part(Kind::PUBLIC_IP).id.to_string()];
    Run {
        correlation: format!("{began}"),
        state,
        window: Some(Window { began: at(began), last_failure: at(ended) }),
        dependencies: [(dependent.to_lowercase(), needs)].into(),
        may_have_machines: true,
    }
}

fn address_after(created: i64, runs: Vec<Run>) -> String {
    left(Kind::PUBLIC_IP, created, |it| {
        let known = it.background.runs.as_mut().unwrap();
        known.lists = vec![Fetched { at: now(), value: runs }.into()];
        known.correlations = vec!["-900".into()];
    })
}

#[test]
fn a_disk_must_have_begun_blank_with_its_machine_and_had_no_other_owner() {
    assert_eq!([-195, -196].map(|created| left(Kind::DISK, created, |_| {})), [GOES, NOT_ITS_OWN]);
    assert_eq!(left(Kind::DISK, -190, |it| it.part.is_pristine = false), NOT_ITS_OWN);
    let moved = |when| {
        left(Kind::DISK, -190, |it| (it.saved.released, it.part.owner_changed) = (Some(at(-100)), Some(at(when))))
    };
    assert_eq!([-40, -39].map(moved), [GOES, "keep detached"]);
    let moved_since_it_was_read =
        |it: &mut Leftover| (it.saved.version, it.part.owner_changed) = (text(""), Some(now()));
    assert_eq!(left(Kind::DISK, -190, moved_since_it_was_read), "keep detached");
}

#[test]
fn with_no_run_what_can_be_relied_on_is_at_most_ten_minutes_older_than_the_attempt() {
    assert_eq!([-175, -174].map(|created| left(Kind::PUBLIC_IP, created, |_| {})), [GOES, NOT_ITS_OWN]);
    assert_eq!([-790, -791].map(|created| left(Kind::PUBLIC_IP, created, |_| {})), [GOES, NOT_ITS_OWN]);
    assert_eq!(
        [true, false].map(|fixed| left(Kind::NIC, -791, |it| it.part.static_address = fixed)),
        [NOT_ITS_OWN, GOES]
    );
    assert_eq!(left(Kind::PUBLIC_IP, -190, |it| it.saved.via = None), "keep detached");
    assert_eq!(left(Kind::PUBLIC_IP, -190, |it| it.background.runs = None), "keep missing-fact");
}

#[test]
fn with_a_run_it_was_made_during_a_failed_one_under_any_name() {
    let vm = failed().id.to_string();
    let failed_run = |began, ended| run(RunState::Failed, began, ended, &vm);
    assert_eq!([-202, -203].map(|created| address_after(created, vec![failed_run(-200, -180)])), [GOES, NOT_ITS_OWN]);
    assert_eq!(address_after(-1500, vec![failed_run(-1510, -1400), failed_run(-200, -180)]), GOES);
    // The parent of a module has only the correlation id in common with its VM.
    let parent = Run { dependencies: [].into(), ..failed_run(-900, -180) };
    assert_eq!(address_after(-850, vec![parent]), GOES);
    assert_eq!(address_after(-300, vec![failed_run(-9000, -8900)]), GOES, "that run was another attempt");
    assert_eq!(address_after(-190, vec![failed_run(-100, -50)]), NOT_ITS_OWN, "that run may have replaced its own");
    assert_eq!(address_after(-600, vec![failed_run(-500, -490)]), NOT_ITS_OWN, "so may one before the attempt");
}

#[test]
fn any_deployment_can_object() {
    let (vm, record) =
        (failed().id.to_string(), format!("{}/providers/Microsoft.Network/dnsZones/a/A/b", group("fleet")));
    let with = |run| address_after(-190, vec![run]);
    assert_eq!(with(run(RunState::Failed, -200, -180, &record)), "keep depended-on");
    assert_eq!(with(run(RunState::Over, -900, -800, &record)), GOES, "that was an earlier address of its name");
    assert_eq!(with(run(RunState::Failed, -200, -180, &format!("{vm}-2"))), "keep depended-on");
    assert_eq!(with(run(RunState::Over, -100, -50, &vm)), "keep run-replaced");
    assert_eq!(address_after(-500, vec![run(RunState::Over, -510, -400, &vm)]), "keep run-replaced");
    assert_eq!(with(run(RunState::Over, -900, -185, &vm)), GOES, "that was a module of the failed run");
    assert_eq!(with(run(RunState::Running, -100, 0, &vm)), "wait running-again 45");
    assert_eq!(with(Run { dependencies: [].into(), ..run(RunState::Running, -900, 0, &vm) }), "wait running-again 45");
    assert_eq!(with(Run { dependencies: [].into(), ..run(RunState::Running, -100, 0, &vm) }), GOES);
    assert_eq!(with(run(RunState::Failed, -200, -50, &vm)), "wait nic-grace 130");
}

#[test]
fn with_no_event_any_run_of_that_time_with_modules_may_have_been_its_own() {
    let unheard = |created, state| {
        let module = Run { dependencies: [].into(), ..run(state, -200, -170, "") };
        let lists = vec![Fetched { at: now(), value: vec![module.clone(), module] }.into()];
        left(Kind::PUBLIC_IP, created, |it| it.background.runs.as_mut().unwrap().lists = lists)
    };
    assert_eq!([-200, -300].map(|created| unheard(created, RunState::Failed)), [GOES, NOT_ITS_OWN]);
    assert_eq!(unheard(-200, RunState::Running), "wait running-again 45");
}

#[test]
fn a_mac_address_is_its_machines_only_on_a_nic_that_is_hardly_older() {
    let served = |created| left(Kind::NIC, created, |it| (it.saved.had_served, it.part.has_served) = (true, true));
    assert_eq!([-309, -310].map(served), [GOES, "keep has-served"]);
}

#[test]
fn its_group_can_keep_it() {
    let in_group = |group: Option<Group>| {
        left(Kind::NIC, -190, |it| {
            it.background.groups =
                group.map(|it| (super::fixtures::group("fleet").to_lowercase(), it)).into_iter().collect()
        })
    };
    let managed_by =
        |kind| Some(Group { managed_by: text(&format!("/subscriptions/1/providers/{kind}/a")), ..Group::default() });
    assert_eq!(in_group(Some(Group { tags: tags(&[("VM-janitor-keep", "")]), ..Group::default() })), "keep keep-tag");
    assert_eq!(in_group(managed_by("Microsoft.ContainerService/managedClusters")), "keep aks-managed");
    assert_eq!(in_group(managed_by("Microsoft.Databricks/workspaces")), GOES);
    assert_eq!(in_group(None), "keep missing-fact");
}

#[test]
fn a_run_is_a_suspect_only_if_it_has_modules_and_overlaps_an_attempt_that_no_event_told_of() {
    let is_suspected = |modules, began, ended, correlations: &[&str]| {
        let lists = vec![Fetched { at: now(), value: vec![run(RunState::Failed, began, ended, ""); modules] }.into()];
        let correlations = correlations.iter().map(|it| it.to_string()).collect();
        !Runs { lists, correlations, told: Vec::new() }.suspected_failures(window(0)).is_empty()
    };
    assert_eq!([5, 6].map(|began| is_suspected(2, began, 99, &[])), [true, false]);
    assert_eq!([-80, -81].map(|ended| is_suspected(2, -99, ended, &[])), [true, false]);
    assert!(!is_suspected(1, -9, 9, &[]) && !is_suspected(2, -9, 9, &["a"]));
}

/// Why an address stays or waits that was made at -20 s, for an attempt that failed now.
fn objection(runs: &Runs, when: i64) -> Option<Reason> {
    let address = Subject { id: &part(Kind::PUBLIC_IP).id, created: at(-20), vms: &[failed().id] };
    runs.objection(address, window(0), &policy("").timing, at(when)).and_then(|found| found.0.reason())
}

#[test]
fn a_replaced_run_still_says_what_depended_on_the_parts_that_it_had() {
    let told = |ended, kind| {
        let told = vec![ToldRun { window: window(ended), needed: vec![part(kind).id] }];
        objection(&Runs { told, ..Runs::default() }, 0)
    };
    assert_eq!([-25, -26].map(|ended| told(ended, Kind::PUBLIC_IP)), [Some(Reason::DependedOn), None]);
    assert_eq!(told(0, Kind::NSG), None);
}

#[test]
fn a_part_waits_for_a_list_from_after_the_failure_and_for_a_day_of_a_run_that_names_its_vm() {
    let listed = |when, value| Runs { lists: vec![Fetched { at: at(when), value }.into()], ..Runs::default() };
    assert_eq!([-1, 0].map(|when| objection(&listed(when, vec![]), 60)), [Some(Reason::StaleRead), None]);
    assert_eq!(objection(&listed(-1, vec![]), 4), None, "no list could be newer");

    let dependencies = [(failed().id.folded().to_owned(), vec![])].into();
    let running = listed(0, vec![Run { dependencies, ..run(RunState::Running, 9, 99, "") }]);
    assert_eq!(
        [86_400, 86_401].map(|when| objection(&running, when)),
        [Reason::RunningAgain, Reason::RunReplaced].map(Some)
    );
}
