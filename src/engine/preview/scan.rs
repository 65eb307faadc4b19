//! A read-only pass over some scopes: what is lying around, and what the rules make of it.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;

use super::{
    any_part::Sequel,
    findings::{Finding, Judged, Scan, What},
    inspection::{Inspection, Previewed},
};
use crate::{
    engine::{
        cloud::Wait,
        error::Error,
        gather::{Reader, Sources},
    },
    model::{
        azure::{Machine, Part, PartKind, Place, Priority, Provisioning, ResourceId, ScopePath},
        case::{Footprint, Reason},
        time::{Time, spoken},
    },
    rules::{ruling::Ruling, signals::quota::find_size},
};

/// Guest provisioning times out after 40 minutes.
const SLOWEST_CREATION: TimeDelta = TimeDelta::hours(1);
const UNATTACHED: [(PartKind, What); 3] = [
    (PartKind::Nic, What::UnattachedNic),
    (PartKind::Disk, What::UnattachedDisk),
    (PartKind::PublicIp, What::UnattachedPublicIp),
];

pub struct Scanner {
    pub(in crate::engine) sources: Arc<Sources>,
}

/// What the lists show to be worth a closer look.
#[derive(Default)]
struct Suspects {
    vms_and_sets: BTreeSet<ResourceId>,
    parts: Vec<(What, Part)>,
}

impl Scanner {
    /// The scopes must not overlap. `progress` hears how many of how many resources have been read.
    pub async fn scan(
        &self,
        scopes: &[ScopePath],
        is_wanted: impl Fn(&ResourceId) -> bool,
        progress: impl Fn(usize, usize),
    ) -> Result<Scan, Error> {
        let (mut scan, mut suspects) = (Scan::default(), Suspects::default());
        let inspection = Inspection::new(&self.sources, None);
        for scope in scopes {
            self.list(&inspection.reader, &mut scan, scope, &mut suspects).await?;
        }
        let Suspects { mut vms_and_sets, mut parts } = suspects;
        vms_and_sets.retain(&is_wanted);
        parts.retain(|(_, part)| is_wanted(&part.id));

        let all = vms_and_sets.len() + parts.len();
        for (done, id) in vms_and_sets.iter().enumerate() {
            progress(done, all);
            let preview = scan.readable(&id.label(), inspection.case(id).await)?;
            for previewed in preview.map(|preview| preview.machines).unwrap_or_default() {
                self.add_machine(&mut scan, previewed).await;
            }
        }
        let saved = self.sources.cases.saved_parts().await?;
        for (done, (what, part)) in parts.into_iter().enumerate() {
            progress(vms_and_sets.len() + done, all);
            let rulings = inspection.part(&part, saved.contains(&part.id.fingerprint())).await;
            if let Some((ruling, sequel)) = scan.readable(&part.id.label(), rulings)?.flatten() {
                self.add_part(&mut scan, what, part, ruling, sequel).await;
            }
        }
        scan.unread.dedup();
        scan.findings.sort_by_key(|finding| !finding.running);
        Ok(scan)
    }

    async fn list(
        &self,
        reader: &Reader<'_>,
        scan: &mut Scan,
        scope: &ScopePath,
        suspects: &mut Suspects,
    ) -> Result<(), Error> {
        let cloud = &self.sources.cloud;
        let vms = reader.call(scope, || cloud.vms(scope)).await;
        let vms = scan.readable(&format!("the list of VMs in {scope}"), vms)?.unwrap_or_default();
        let is_troubled = |vm: &Machine| {
            matches!(vm.state, Provisioning::Failed | Provisioning::Deleting | Provisioning::Unknown)
                || self.is_long_in_creation(vm)
        };
        suspects.vms_and_sets.extend(vms.into_iter().filter(|vm| vm.set.is_none() && is_troubled(vm)).map(|vm| vm.id));

        let sets = reader.call(scope, || cloud.scale_sets(scope)).await;
        let sets = scan.readable(&format!("the list of scale sets in {scope}"), sets)?.unwrap_or_default();
        suspects.vms_and_sets.extend(sets.into_iter().map(|set| set.id));

        for (kind, what) in UNATTACHED {
            let parts = reader.call(scope, || cloud.parts(scope, kind)).await;
            let parts = scan.readable(&format!("the list of {}s in {scope}", kind.traits().noun), parts)?;
            suspects.parts.extend(parts.into_iter().flatten().filter(|it| it.user.is_none()).map(|it| (what, it)));
        }
        Ok(())
    }

    fn is_long_in_creation(&self, machine: &Machine) -> bool {
        machine.state == Provisioning::Creating
            && !machine.was_created_after(self.sources.clock.now() - SLOWEST_CREATION)
    }

    async fn add_part(&self, scan: &mut Scan, what: What, part: Part, ruling: Ruling, sequel: Sequel) {
        scan.count(&part);
        let footprint = Footprint::of_part(&part);
        scan.findings.push(Finding {
            judged: ruling.into(),
            what,
            parts: sequel.forecasts.into_iter().map(Judged::from).collect(),
            created: self.age_of(&part).await,
            size: footprint.size_label(),
            address: footprint.address_label(),
            tags: part.tags,
            running: false,
            case: sequel.case,
            set: None,
            identity: part.uid,
        });
    }

    async fn age_of(&self, part: &Part) -> Option<Time> {
        if part.created.is_some() {
            return part.created;
        }
        self.sources.shared.ages(&part.id.group_path(), Wait::ToTheEnd).await.ok()?.value.get(&part.id).copied()
    }

    async fn add_machine(&self, scan: &mut Scan, previewed: Previewed) {
        let Previewed { machine, tags, mut ruling, parts, forecasts } = previewed;
        let since = machine.changed_at().map(|at| self.sources.clock.now() - at);
        let what = match machine.state {
            Provisioning::Failed => What::FailedMachine,
            Provisioning::Deleting if since.is_none_or(|since| since >= self.sources.policy.timing.stuck_after) => {
                ruling.sentence =
                    format!("It has been Deleting for {}.", since.map_or("an unknown time".into(), spoken));
                What::StuckDelete
            }
            Provisioning::Unknown => {
                return scan.unread.push(format!("{}: its state could not be read", machine.id.label()));
            }
            _ if ruling.motive == Reason::NeverRegistered && !ruling.keeps() => What::UnregisteredMachine,
            _ if self.is_long_in_creation(&machine) => What::StuckCreation,
            _ => return,
        };
        parts.iter().for_each(|part| scan.count(part));
        self.count_vcpus(scan, &machine).await;
        scan.findings.push(Finding {
            judged: ruling.into(),
            what,
            parts: forecasts.into_iter().map(Judged::from).collect(),
            created: machine.created,
            running: machine.is_running(),
            size: machine.size,
            address: None,
            tags,
            case: machine.id.top_level(),
            set: machine.set,
            identity: machine.vm_id.map(|vm_id| vm_id.as_str().to_owned()),
        });
    }

    async fn count_vcpus(&self, scan: &mut Scan, machine: &Machine) {
        let (name, location) =
            (machine.size.as_deref().unwrap_or_default(), machine.location.clone().unwrap_or_default());
        let place = Place { subscription: machine.id.subscription().to_owned(), location };
        let sizes = self.sources.shared.sizes(&place, Wait::ToTheEnd).await;
        let Some(size) = sizes.as_ref().ok().and_then(|sizes| find_size(&sizes.value, name)) else {
            return scan.unread.push(format!("the vCPUs of {name} in {}", place.location));
        };
        let quota = if machine.priority == Some(Priority::Spot) { "lowPriorityCores" } else { &size.family };
        *scan.totals.vcpus.entry(format!("{} {quota}", place.location)).or_default() += size.vcpus;
    }
}
