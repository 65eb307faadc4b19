//! A Bicep module is a nested deployment. Tracing sees through one by putting its resources in its place.

use std::collections::BTreeSet;

use crate::model::azure::{Kind, ResourceId, Run, RunWrite};

/// Each takes two reads. The parts of any more stay.
const MOST_MODULES: usize = 64;

/// A run, with some of its modules replaced by what they wrote.
pub struct Flattened {
    pub run: Run,
    pub writes: Vec<RunWrite>,
    looked_at: BTreeSet<ResourceId>,
}

impl Flattened {
    pub fn new(run: Run, writes: Vec<RunWrite>) -> Self {
        Self { run, writes, looked_at: BTreeSet::new() }
    }

    /// The modules that may lie between a failed machine and its parts. Each is named only once.
    pub fn next_modules(&mut self, deployment: &ResourceId) -> Vec<ResourceId> {
        let failed = self.failed();
        let needs = |id: &ResourceId| -> Vec<ResourceId> {
            self.run.dependencies.get(id.folded()).into_iter().flatten().filter_map(|need| need.parse().ok()).collect()
        };
        let of_vms: Vec<_> = failed.iter().filter(|id| id.kind() == Kind::Vm).flat_map(needs).collect();
        let of_their_nics = of_vms.iter().filter(|id| id.kind() == Kind::NIC).flat_map(needs);
        // A module that failed may have the VM, and one that it waited for the NIC.
        let leads_to_parts = |id: &ResourceId| id.kind() == Kind::NIC || id.kind() == Kind::Deployment;
        let with_needs = failed.iter().filter(|id| needs(id).iter().any(leads_to_parts)).cloned();
        let mut modules: BTreeSet<_> = of_vms.iter().cloned().chain(of_their_nics).chain(with_needs).collect();
        modules.retain(|id| {
            id.kind() == Kind::Deployment && id.group_path() == deployment.group_path() && id != deployment
        });
        let room = MOST_MODULES - self.looked_at.len();
        let next: Vec<_> = modules.difference(&self.looked_at).take(room).cloned().collect();
        self.looked_at.extend(next.clone());
        next
    }

    /// Puts a module's resources in its place, unless it has been run again since, or those are not known. Says whether it did.
    pub fn inline(&mut self, module: &ResourceId, its_run: &Run, its_writes: Vec<RunWrite>) -> bool {
        if its_run.correlation != self.run.correlation || its_writes.is_empty() {
            return false;
        }
        let inner: Vec<_> = its_writes.iter().map(|write| write.resource.to_lowercase()).collect();
        self.writes.retain(|write| !write.resource.eq_ignore_ascii_case(module.as_str()));
        self.writes.extend(its_writes);
        let failed = self.failed();

        let dependencies = &mut self.run.dependencies;
        let outer_needs = dependencies.remove(module.folded()).unwrap_or_default();
        for (dependent, needs) in dependencies.iter_mut() {
            if needs.extract_if(.., |need| need.to_lowercase() == module.folded()).count() > 0 {
                needs.extend(needs_among(&inner, dependent, &failed));
            }
        }
        for (dependent, needs) in &its_run.dependencies {
            dependencies.entry(dependent.clone()).or_default().extend(needs.clone());
        }
        for dependent in inner {
            let needs = needs_among(&outer_needs, &dependent, &failed);
            dependencies.entry(dependent).or_default().extend(needs);
        }
        true
    }

    fn failed(&self) -> Vec<ResourceId> {
        self.writes
            .iter()
            .filter(|write| write.error.is_some())
            .filter_map(|write| write.resource.parse().ok())
            .collect()
    }
}

/// Of several NICs, nothing says which a VM was to have. Another may be meant for a later VM.
fn needs_among(ids: &[String], dependent: &str, failed: &[ResourceId]) -> Vec<String> {
    let is = |kind: Kind, id: &str| id.parse::<ResourceId>().is_ok_and(|id| id.kind() == kind);
    let is_unsure = is(Kind::Vm, dependent) && ids.iter().filter(|id| is(Kind::NIC, id)).count() > 1;
    ids.iter().filter(|id| may_need(dependent, id, failed) && !(is_unsure && is(Kind::NIC, id))).cloned().collect()
}

/// Azure says only that something depends on a whole module. A VM is taken to need its NIC, and an address follows
/// only from a NIC that exists and can show that it has it. Anything else, such as a DNS record, may need all of it.
fn may_need(dependent: &str, need: &str, failed: &[ResourceId]) -> bool {
    let Ok(dependent) = dependent.parse::<ResourceId>() else {
        return !dependent.contains("/providers/microsoft.compute/");
    };
    match dependent.kind() {
        Kind::Vm => {
            need.parse::<ResourceId>().ok().is_none_or(|need| matches!(need.kind(), Kind::NIC | Kind::Deployment))
        }
        Kind::NIC => !failed.contains(&dependent),
        Kind::Part(_) => false,
        Kind::Deployment | Kind::ScaleSet | Kind::Instance => true,
    }
}
