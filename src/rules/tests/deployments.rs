//! What a deployment's case makes of a run, and how it sees through modules.

use super::{
    fixtures::*,
    tracing::{named, run_with, writes_of},
};
use crate::{
    model::{
        azure::{Kind, ResourceId, Run, RunState, RunWrite},
        case::{PartState, Unexplained, Work},
        policy::Timing,
    },
    rules::deployment::{
        lineage,
        modules::Flattened,
        next::{self, RunStanding},
    },
};

fn main() -> ResourceId {
    id(Kind::Deployment, "main")
}

fn ended_now(state: RunState) -> Run {
    Run { correlation: "a".into(), state, window: Some(window(0)), ..run_with("") }
}

#[test]
fn only_the_failed_run_that_an_event_told_of_is_traced_and_only_once() {
    let standing = |state, correlation: Option<&str>, when, traced: &str| {
        let mut work = Work { traced: vec![traced.into()], ..Work::default() };
        work.heard.runs.insert((at(when), correlation.map(str::to_owned)));
        work.schedule.heard_at = Some(at(when));
        next::run_standing(&ended_now(state), &work, &Timing::default(), now())
    };
    assert_eq!(standing(RunState::Failed, Some("a"), 0, ""), RunStanding::ToTrace);
    assert_eq!(standing(RunState::Failed, Some("a"), 0, "a"), RunStanding::Traced);
    assert_eq!(standing(RunState::Failed, Some("b"), 0, ""), RunStanding::Replaced);
    let by_time = [-600, -601].map(|when| standing(RunState::Failed, None, when, ""));
    assert_eq!(by_time, [RunStanding::ToTrace, RunStanding::Replaced]);
    let lagging = [-1499, -1500].map(|when| standing(RunState::Running, Some("a"), when, ""));
    assert_eq!(lagging, [RunStanding::StillRunning { until: at(300) }, RunStanding::Replaced]);
    assert_eq!(standing(RunState::Running, Some("b"), 0, ""), RunStanding::Replaced);
}

#[test]
fn a_write_that_ended_after_the_run_is_of_a_later_one() {
    let write = |ended| RunWrite { ended: Some(at(ended)), ..writes_of("vm").remove(0) };
    assert_eq!([5, 6].map(|ended| next::are_of_a_later_run(&[write(ended)], window(0))), [false, true]);
}

#[test]
fn a_run_explains_its_own_events_and_no_others() {
    let mut work = Work::default();
    work.heard.unexplained = ["a", "b"].map(|run| Unexplained::of_write(main(), text(run), now())).into();
    work.explain_events_of(&ended_now(RunState::Failed));
    assert_eq!(work.heard.unexplained, [Unexplained::of_write(main(), text("b"), now())]);
}

#[test]
fn a_nominated_part_is_due_at_once_on_its_vms_case() {
    let run = run_with("vm>nic");
    let lineages = lineage::trace(&main(), &run, &writes_of("vm! nic"));
    let nominated = next::nominations(&main(), &run, window(0), &lineages, now());
    assert_eq!(nominated[&id(Kind::Vm, "vm")].parts[0].state, PartState::Due { at: now() });
}

#[test]
fn what_is_never_deleted_is_named_if_only_a_failed_machine_needs_it() {
    let run = run_with("vm>nic nic>gateway1 nic>gateway2 vm2>gateway2");
    let writes = writes_of("vm! nic vm2 gateway1 gateway2 gateway3");
    let left = lineage::never_deleted(&run, &writes, &lineage::trace(&main(), &run, &writes));
    assert_eq!(left, ["Microsoft.Network/applicationGateways/gateway1"]);
}

#[test]
fn only_modules_between_a_failed_machine_and_its_parts_are_followed() {
    let next = |dependencies, writes| {
        let modules = Flattened::new(run_with(dependencies), writes_of(writes)).next_modules(&main());
        modules.iter().map(ResourceId::leaf).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(next("vm>nic nic>module1 vm>ip ip>module2", "vm! nic ip"), "module1");
    assert_eq!(next("module1>nic module2>module4 module3>ip", "module1! module2! module3!"), "module1 module2");
}

#[test]
fn at_most_64_modules_are_followed_in_all() {
    let dependencies: Vec<_> = (0..70).map(|number| format!("vm>module{number}")).collect();
    let mut flattened = Flattened::new(run_with(&dependencies.join(" ")), writes_of("vm!"));
    assert_eq!([flattened.next_modules(&main()).len(), flattened.next_modules(&main()).len()], [64, 0]);
}

#[test]
fn what_depended_on_a_module_needs_only_those_of_its_resources_that_it_could_use() {
    let extension = format!("{}/extensions/setup", id(Kind::Vm, "vm2"));
    let mut run = run_with("vm>module nic2>module nic3>module gateway>module gateway2>nsg");
    run.dependencies.insert(extension.to_lowercase(), vec![named("module")]);
    let mut flattened = Flattened::new(run, writes_of("vm! nic2! nic3 module"));
    assert!(flattened.inline(&id(Kind::Deployment, "module"), &run_with(""), writes_of("nic ip")));
    let needs = |dependent: String| {
        let needs = &flattened.run.dependencies[&dependent.to_lowercase()];
        needs.iter().filter_map(|need| need.rsplit('/').next()).collect::<Vec<_>>().join(" ")
    };
    let dependents = ["vm", "nic2", "nic3", "gateway", "gateway2"];
    assert_eq!(dependents.map(named).map(needs), ["nic", "", "nic ip", "nic ip", "nsg"]);
    assert_eq!(needs(extension), "");
}
