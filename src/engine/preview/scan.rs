//! A read-only pass over one scope: what is lying around, what the rules make of it, and what it holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use super::Previewer;
use crate::{
    engine::{
        cloud::{SharedReads, Wait},
        error::Error,
    },
    model::{
        decision::{Outcome, Reason},
        id::{Kind, ResourceId, ScopePath},
        observed::{Machine, Part, Provisioning, Tags},
        signal::Priority,
        spoken,
    },
    ports::CloudError,
    rules::{
        eligibility::ruling::Ruling,
        plan::{Place, Previewed},
        signals::quota::find_size,
    },
};

#[derive(Default, Serialize)]
pub struct Scan {
    pub findings: Vec<Finding>,
    pub totals: Totals,
    /// What could not be read. If there is any, the scan is partial.
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub judged: Judged,
    pub what: What,
    /// What would become of its parts after it.
    pub parts: Vec<Judged>,
    #[serde(skip)]
    pub tags: Tags,
}

#[derive(Serialize)]
pub struct Judged {
    pub resource: ResourceId,
    pub verdict: Outcome,
    pub reason: Reason,
    pub sentence: String,
}

impl From<Ruling> for Judged {
    fn from(ruling: Ruling) -> Self {
        Self { verdict: ruling.outcome(), resource: ruling.resource, reason: ruling.reason, sentence: ruling.sentence }
    }
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum What {
    FailedMachine,
    UnregisteredMachine,
    StuckDelete,
    UnattachedNic,
}

/// What the findings hold, whatever their verdicts. A Uniform instance's disks and addresses are not counted.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// By location and quota family.
    pub vcpus: BTreeMap<String, u64>,
    /// By subnet id.
    pub subnet_addresses: BTreeMap<String, usize>,
    pub public_ips: usize,
    pub disks: usize,
}

impl Scan {
    fn add(&mut self, what: What, ruling: Ruling, forecasts: Vec<Ruling>, tags: Tags) {
        let parts = forecasts.into_iter().map(Judged::from).collect();
        self.findings.push(Finding { what, judged: ruling.into(), parts, tags });
    }

    fn count(&mut self, part: &Part) {
        if let Some(subnet) = &part.subnet {
            *self.totals.subnet_addresses.entry(subnet.clone()).or_default() += part.private_addresses;
        }
        self.totals.public_ips += part.attachments.iter().filter(|it| it.is_public_ip()).count();
        self.totals.disks += usize::from(part.id.kind() == Kind::DISK);
    }

    /// Notes a failed read, unless nothing can be read at all.
    fn readable<T>(&mut self, what: &str, read: Result<T, impl Into<Error>>) -> Result<Option<T>, Error> {
        match read.map_err(Into::into) {
            Err(error @ Error::Cloud(CloudError::Credential(_))) => Err(error),
            other => Ok(other.map_err(|error| self.unread.push(format!("{what}: {error}"))).ok()),
        }
    }
}

pub struct Scanner {
    pub(in crate::engine) previewer: Arc<Previewer>,
    pub(in crate::engine) shared: Arc<SharedReads>,
}

impl Scanner {
    /// `progress` hears how many of how many VMs and scale sets have been read.
    pub async fn scan(&self, scope: &ScopePath, progress: impl Fn(usize, usize)) -> Result<Scan, Error> {
        let (mut scan, previewer) = (Scan::default(), &self.previewer);
        let vms = previewer.patiently(scope, || previewer.cloud.vms(scope)).await;
        let vms = scan.readable("the list of VMs", vms)?.unwrap_or_default();
        let sets = previewer.patiently(scope, || previewer.cloud.scale_sets(scope)).await;
        let sets = scan.readable("the list of scale sets", sets)?.unwrap_or_default();
        let nics = previewer.patiently(scope, || previewer.cloud.nics(scope)).await;
        let nics = scan.readable("the list of NICs", nics)?.unwrap_or_default();

        let troubled =
            |vm: &&Machine| matches!(vm.state, Provisioning::Failed | Provisioning::Deleting | Provisioning::Unknown);
        let vms = vms.iter().filter(|vm| vm.set.is_none()).filter(troubled).map(|vm| &vm.id);
        let cases: BTreeSet<_> = vms.chain(sets.iter().map(|set| &set.id)).collect();
        for (done, id) in cases.iter().enumerate() {
            progress(done, cases.len());
            let preview = scan.readable(&id.label(), previewer.preview_case(id, None).await)?;
            for previewed in preview.map(|preview| preview.machines).unwrap_or_default() {
                self.add_machine(&mut scan, previewed).await;
            }
        }
        let unattached: Vec<_> = nics.iter().filter(|nic| nic.user.is_none()).collect();
        let claims = if unattached.is_empty() { BTreeMap::new() } else { previewer.claims().await? };
        for nic in unattached {
            let rulings = scan.readable(&nic.id.label(), previewer.preview_part(nic, &claims, None).await)?;
            if let Some((ruling, forecasts)) = rulings.flatten() {
                scan.add(What::UnattachedNic, ruling, forecasts, nic.tags.clone());
                scan.count(nic);
            }
        }
        scan.unread.dedup();
        Ok(scan)
    }

    async fn add_machine(&self, scan: &mut Scan, previewed: Previewed) {
        let Previewed { machine, tags, mut ruling, parts, forecasts } = previewed;
        let since = machine.changed_at().map(|at| self.previewer.clock.now() - at);
        let what = match machine.state {
            Provisioning::Failed => What::FailedMachine,
            Provisioning::Deleting if since.is_none_or(|since| since >= self.previewer.policy.timing.stuck_after) => {
                ruling.sentence =
                    format!("It has been Deleting for {}.", since.map_or("an unknown time".into(), spoken));
                What::StuckDelete
            }
            Provisioning::Unknown => {
                return scan.unread.push(format!("{}: its state could not be read", machine.id.label()));
            }
            _ if ruling.motive == Reason::NeverRegistered && !ruling.keeps() => What::UnregisteredMachine,
            _ => return,
        };
        scan.add(what, ruling, forecasts, tags);
        parts.iter().for_each(|part| scan.count(part));
        self.count_vcpus(scan, &machine).await;
    }

    async fn count_vcpus(&self, scan: &mut Scan, machine: &Machine) {
        let (name, location) =
            (machine.size.as_deref().unwrap_or_default(), machine.location.clone().unwrap_or_default());
        let place = Place { subscription: machine.id.subscription().to_owned(), location };
        let sizes = self.shared.sizes(&place, Wait::ToTheEnd).await;
        let Some(size) = sizes.as_ref().ok().and_then(|sizes| find_size(&sizes.value, name)) else {
            return scan.unread.push(format!("the vCPUs of {name} in {}", place.location));
        };
        let quota = if machine.priority == Some(Priority::Spot) { "lowPriorityCores" } else { &size.family };
        *scan.totals.vcpus.entry(format!("{} {quota}", place.location)).or_default() += size.vcpus;
    }
}
