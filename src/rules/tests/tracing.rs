//! What ties a part to a failure that no name or machine does: a run's dependencies, and a group's rejections.

use super::fixtures::*;
use crate::{
    model::{
        azure::{AzureError, Kind, ResourceId, Run, RunState, RunWrite},
        pool::Rejections,
    },
    rules::deployment::lineage,
};

/// The first word of a name is its kind.
pub fn named(name: &str) -> String {
    let kind = match name.trim_end_matches(char::is_numeric) {
        "vm" => Kind::Vm,
        "nic" => Kind::NIC,
        "ip" => Kind::PUBLIC_IP,
        "nsg" => Kind::NSG,
        "module" => Kind::Deployment,
        "rule" => return format!("{}/securityRules/ssh", id(Kind::NSG, "nsg")),
        _ => return format!("{}/providers/Microsoft.Network/applicationGateways/{name}", group("fleet")),
    };
    id(kind, name).to_string()
}

/// `a>b` is a dependency.
pub fn run_with(dependencies: &str) -> Run {
    let (correlation, state) = (String::new(), RunState::Failed);
    let mut run = Run { correlation, state, window: None, dependencies: [].into(), may_have_machines: true };
    for (dependent, needed) in dependencies.split(' ').filter_map(|pair| pair.split_once('>')) {
        run.dependencies.entry(named(dependent).to_lowercase()).or_default().push(named(needed));
    }
    run
}

/// Those with a `!` failed.
pub fn writes_of(names: &str) -> Vec<RunWrite> {
    let write = |name: &str| RunWrite {
        resource: named(name.trim_end_matches('!')),
        ended: None,
        error: name.ends_with('!').then(AzureError::default),
    };
    names.split(' ').map(write).collect()
}

/// The free parts of each write that failed.
fn free(dependencies: &str, writes: &str) -> Vec<String> {
    let lineages = lineage::trace(&id(Kind::Deployment, "main"), &run_with(dependencies), &writes_of(writes));
    lineages.iter().map(|it| it.free.iter().map(ResourceId::leaf).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_part_is_free_unless_something_that_the_run_made_and_that_stays_depends_on_it() {
    let portal = "vm>nic nic>ip nic>nsg";
    assert_eq!(free(portal, "vm! nic ip nsg"), ["nic nsg ip"]);
    assert_eq!(free(portal, "nic! ip nsg"), ["nsg ip"]);
    assert_eq!(free(portal, "vm! nic nsg"), ["nic nsg"]);
    assert_eq!(free(&format!("{portal} rule>nsg gateway>ip"), "vm! nic ip nsg rule"), ["nic nsg ip"]);
    assert_eq!(free(&format!("{portal} gateway>ip"), "vm! nic ip nsg gateway"), ["nic nsg"]);
    assert_eq!(free(&format!("{portal} gateway>nic"), "vm! nic ip nsg gateway"), [""]);
    assert_eq!(free(&format!("{portal} vm2>nic2 nic2>nsg"), "vm! nic ip nsg vm2 nic2"), ["nic ip"]);
    assert_eq!(free(&format!("{portal} vm2>nic2 nic2>nsg"), "vm! nic ip nsg vm2! nic2"), ["nic nsg ip", "nic2 nsg"]);
    assert_eq!(free("nic2>nic nic2>ip", "nic2! nic ip"), ["ip"]);
    assert_eq!(free("gateway>ip", "gateway! ip"), [""; 0]);
}

#[test]
fn a_nic_is_of_an_attempt_only_in_the_ten_minutes_before_a_rejection() {
    let mut rejections = Rejections::default();
    [0, 3000, 500].into_iter().for_each(|when| rejections.add(at(when)));
    let is_tied = |created| rejections.attempt_of(at(created)).is_some();
    assert_eq!([-601, -600, 500, 501, 2399, 2400].map(is_tied), [false, true, true, false, false, true]);
}
