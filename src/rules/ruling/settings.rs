//! Which policy key would change a ruling. It is found by trying: the rules run again with that key relaxed.

use chrono::TimeDelta;
use strum::IntoEnumIterator;

use super::Ruling;
use crate::model::{
    azure::{PartKind, ResourceId},
    case::Reason,
    policy::{Mode, Policy, Scope, Unfit},
};

/// Runs the rules under one policy.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub policy: &'a Policy,
    /// Whether its rulings say which keys would change them, which takes many more runs.
    pub names_settings: bool,
}

impl<'a> Judge<'a> {
    pub fn plain(policy: &'a Policy) -> Self {
        Self { policy, names_settings: false }
    }

    pub fn rule(self, rules: impl Fn(&Policy) -> Ruling) -> Ruling {
        if self.names_settings { judge_and_name(self.policy, rules) } else { rules(self.policy) }
    }
}

/// Judges under `policy`, and names each key that really changes the verdict or a rule's finding.
pub fn judge_and_name(policy: &Policy, judge: impl Fn(&Policy) -> Ruling) -> Ruling {
    let mut ruling = judge(policy);
    let resource = ruling.resource.clone();
    let relaxed = |reason| -> Vec<Ruling> { relaxed_policies(policy, &resource, reason).iter().map(&judge).collect() };
    let changes_verdict = relaxed(ruling.reason).iter().any(|other| other.verdict != ruling.verdict);
    ruling.setting = ruling.reason.setting().filter(|_| changes_verdict);
    for check in &mut ruling.checks {
        let Some(reason) = check.finding.reason() else { continue };
        let objects =
            |other: &Ruling| other.checks.iter().any(|it| it.rule == check.rule && it.finding == check.finding);
        let changes_finding = !relaxed(reason).iter().all(objects);
        check.setting = reason.setting().filter(|_| changes_finding);
    }
    ruling
}

/// The policy with the key of [`Reason::setting`] relaxed for this resource, in each way that might help.
fn relaxed_policies(policy: &Policy, resource: &ResourceId, reason: Reason) -> Vec<Policy> {
    let changes: &[fn(&mut Scope)] = match reason {
        Reason::OutOfScope => &[|_| {}],
        Reason::ReportMode => &[|scope| scope.mode = Mode::Delete],
        Reason::AksManaged => &[|scope| scope.allow_aks_managed = true],
        // An orphan needs the scope to have some owner tag, so any tag at all is tried too.
        Reason::NotOwned => {
            &[|scope| scope.owner_tags.clear(), |scope| scope.owner_tags = [("*".into(), "*".into())].into()]
        }
        Reason::Booted => &[|scope| scope.delete_booted = true],
        Reason::NotInParts => &[|scope| scope.parts = PartKind::iter().collect()],
        Reason::HasServed => &[|scope| scope.clean_after_delete = true],
        Reason::NotTraced | Reason::HoldsAddress | Reason::MachineNotOurs => &[|scope| scope.trace_parts = true],
        Reason::MinCount => &[|scope| scope.ignore_min_count = vec![Unfit::Failed, Unfit::Unregistered]],
        Reason::OutsideRegistrationAge => &[|scope| scope.register_within = TimeDelta::zero()],
        Reason::FailedGrace => &[|scope| scope.failed_grace = TimeDelta::zero()],
        Reason::NicGrace => &[|scope| scope.nic_grace = TimeDelta::zero()],
        Reason::OrphanGrace => &[|scope| scope.orphan_grace = TimeDelta::zero()],
        _ => &[],
    };
    let relax = |change: &fn(&mut Scope)| {
        let mut scope = policy.scope(resource).cloned().unwrap_or_default();
        scope.path = Some(resource.group_path().into());
        change(&mut scope);
        let mut relaxed = policy.clone();
        relaxed.scopes.retain(|other| other.path != scope.path);
        relaxed.scopes.push(scope);
        relaxed
    };
    changes.iter().map(relax).collect()
}
