//! A read-only survey of one scope: what is lying around, what the rules make of it, and what it holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Engine, Error, examine::Examined, look::Scene};
use crate::{
    model::{
        decision::{Outcome, Reason},
        id::{Kind, ResourceId, ScopePath},
        observed::{Machine, Part, Provisioning, Tags},
        signal::Priority,
        spoken,
    },
    ports::CloudError,
    rules::{quota::find_size, ruling::Ruling},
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
    pub resource: ResourceId,
    pub what: What,
    pub verdict: Outcome,
    pub reason: Reason,
    pub sentence: String,
    #[serde(skip)]
    pub tags: Tags,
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
    fn add(&mut self, what: What, ruling: Ruling, tags: Tags) {
        let verdict = ruling.outcome();
        self.findings.push(Finding {
            resource: ruling.resource,
            what,
            verdict,
            reason: ruling.reason,
            sentence: ruling.sentence,
            tags,
        });
    }

    fn count(&mut self, part: &Part) {
        if let Some(subnet) = &part.subnet {
            *self.totals.subnet_addresses.entry(subnet.clone()).or_default() += part.private_addresses;
        }
        self.totals.public_ips += part.public_ips.len();
        self.totals.disks += usize::from(part.id.kind() == Kind::Disk);
    }

    /// Notes a failed read, unless nothing can be read at all.
    fn readable<T>(&mut self, what: &str, read: Result<T, Error>) -> Result<Option<T>, Error> {
        match read {
            Err(error @ Error::Cloud(CloudError::Credential(_))) => Err(error),
            other => Ok(other.map_err(|error| self.unread.push(format!("{what}: {error}"))).ok()),
        }
    }
}

impl Engine {
    /// `progress` hears how many of how many things have been looked into.
    pub async fn scan(&self, scope: &ScopePath, progress: impl Fn(usize, usize)) -> Result<Scan, Error> {
        let (mut scan, subscription) = (Scan::default(), scope.subscription());
        let vms =
            self.patiently(subscription, async || Ok(self.list(subscription, self.cloud.vms(scope)).await?)).await;
        let vms = scan.readable("the list of VMs", vms)?.unwrap_or_default();
        let sets = self
            .patiently(subscription, async || Ok(self.list(subscription, self.cloud.scale_sets(scope)).await?))
            .await;
        let sets = scan.readable("the list of scale sets", sets)?.unwrap_or_default();
        let nics =
            self.patiently(subscription, async || Ok(self.list(subscription, self.cloud.nics(scope)).await?)).await;
        let nics = scan.readable("the list of NICs", nics)?.unwrap_or_default();

        let troubled =
            |vm: &&Machine| matches!(vm.state, Provisioning::Failed | Provisioning::Deleting | Provisioning::Unknown);
        let vms = vms.iter().filter(|vm| vm.set.is_none()).filter(troubled).map(|vm| &vm.id);
        let cases: BTreeSet<_> = vms.chain(sets.iter().map(|set| &set.id)).collect();
        for (done, id) in cases.iter().enumerate() {
            progress(done, cases.len());
            let examined = self.patiently(subscription, async || self.examine_case(id).await).await;
            let Some((scene, examined)) = scan.readable(&id.label(), examined)? else { continue };
            for examined in examined {
                self.add_machine(&mut scan, examined, scene.set.as_ref().map(|set| &set.tags)).await;
            }
        }
        for nic in nics.iter().filter(|nic| nic.user.is_none()) {
            if let Some(ruling) = scan.readable(&nic.id.label(), self.examine_part(nic).await)? {
                scan.add(What::UnattachedNic, ruling, nic.tags.clone());
                scan.count(nic);
            }
        }
        scan.unread.dedup();
        Ok(scan)
    }

    async fn examine_case(&self, id: &ResourceId) -> Result<(Scene, Vec<Examined>), Error> {
        let scene = match id.kind() {
            Kind::ScaleSet => self.read_scene(id).await?.unwrap_or_default(),
            _ => Scene { machines: self.read_machine(id).await?.into_iter().collect(), ..Scene::default() },
        };
        let examined = self.examine(&scene, id).await?;
        Ok((scene, examined))
    }

    async fn add_machine(
        &self,
        scan: &mut Scan,
        Examined { machine, mut ruling, parts }: Examined,
        set_tags: Option<&Tags>,
    ) {
        let since = machine.view.as_ref().and_then(|view| view.changed_at).map(|at| self.now() - at);
        let what = match machine.state {
            Provisioning::Failed => What::FailedMachine,
            Provisioning::Deleting if since.is_none_or(|since| since >= self.policy().timing.stuck_after) => {
                ruling.sentence =
                    format!("It has been Deleting for {}.", since.map_or("an unknown time".into(), spoken));
                What::StuckDelete
            }
            Provisioning::Unknown => {
                return scan.unread.push(format!("{}: its state could not be read", machine.id.label()));
            }
            _ if ruling.grounds == Reason::NeverRegistered && !ruling.keeps() => What::UnregisteredMachine,
            _ => return,
        };
        scan.add(what, ruling, machine.tags.over(set_tags));
        parts.iter().filter_map(|inspected| inspected.part.as_ref()).for_each(|part| scan.count(part));
        let (sizes, location) = (
            self.shared_sizes(machine.id.subscription(), machine.location.as_deref()).await,
            machine.location.unwrap_or_default(),
        );
        match machine.size.as_deref().and_then(|name| find_size(&sizes.value, name)) {
            Some(size) => {
                let quota = if machine.priority == Some(Priority::Spot) { "lowPriorityCores" } else { &size.family };
                *scan.totals.vcpus.entry(format!("{location} {quota}")).or_default() += size.vcpus;
            }
            None => scan.unread.push(format!("the vCPUs of {} in {location}", machine.size.unwrap_or_default())),
        }
    }
}
