//! A read-only pass over some scopes: what is lying around, and what the rules make of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
};

use chrono::TimeDelta;
use futures::{StreamExt, future::join_all, stream};

use super::{
    any_part::Sequel,
    findings::{Finding, Judged, Scan, Thing, What},
    inspection::{AT_ONCE, Inspection, Previewed},
};
use crate::{
    engine::{
        cloud::Wait,
        error::Error,
        gather::{Reader, Sources},
    },
    model::{
        azure::{
            CloudResult, Fetched, Machine, Part, PartKind, Place, Priority, Provisioning, ResourceId, ScaleSet,
            ScopePath, Size,
        },
        case::{Footprint, Reason},
        policy::Shown,
        time::{Time, spoken},
    },
    rules::{ruling::Ruling, signals::quota::find_size},
};

/// Guest provisioning times out after 40 minutes.
const SLOWEST_CREATION: TimeDelta = TimeDelta::hours(1);
const SCOPES_AT_ONCE: usize = 8;
const UNATTACHED: [(PartKind, What); 4] = [
    (PartKind::Nsg, What::UnattachedNsg),
    (PartKind::Nic, What::UnattachedNic),
    (PartKind::Disk, What::UnattachedDisk),
    (PartKind::PublicIp, What::UnattachedPublicIp),
];

pub struct Scanner {
    pub(in crate::engine) sources: Arc<Sources>,
}

type Sizes = BTreeMap<Place, Arc<Fetched<Vec<Size>>>>;

struct Lists<'a> {
    scope: &'a ScopePath,
    vms: CloudResult<Vec<Machine>>,
    sets: CloudResult<Vec<ScaleSet>>,
    /// In the order of [`UNATTACHED`].
    parts: Vec<CloudResult<Vec<Part>>>,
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
        let mut listing =
            stream::iter(scopes).map(|scope| self.list(&inspection.reader, scope)).buffered(SCOPES_AT_ONCE);
        while let Some(lists) = listing.next().await {
            self.sift(lists, &inspection.reader, &mut scan, &mut suspects)?;
        }
        let Suspects { mut vms_and_sets, mut parts } = suspects;
        vms_and_sets.retain(&is_wanted);
        parts.retain(|(_, part)| is_wanted(&part.id));

        let (all, inspection) = (vms_and_sets.len() + parts.len(), &inspection);
        let previews = stream::iter(&vms_and_sets).map(|id| async move { (id, inspection.case(id).await) });
        let mut previews = pin!(previews.buffered(AT_ONCE).enumerate());
        let mut machines = Vec::new();
        while let Some((done, (id, preview))) = previews.next().await {
            progress(done, all);
            machines.extend(scan.readable(&id.label(), preview)?.into_iter().flat_map(|preview| preview.machines));
        }
        let saved = &self.sources.cases.saved_parts().await?;
        let rulings = stream::iter(parts).map(|(what, part)| async move {
            let (rulings, created) =
                tokio::join!(inspection.part(&part, saved.contains(&part.id.fingerprint())), self.age_of(&part));
            (what, Part { created, ..part }, rulings)
        });
        let rulings =
            rulings.buffered(AT_ONCE).enumerate().inspect(|(done, _)| progress(vms_and_sets.len() + done, all));
        let (rulings, sizes) = tokio::join!(rulings.collect::<Vec<_>>(), self.sizes_for(&machines));
        for previewed in machines {
            self.add_machine(&mut scan, previewed, &sizes);
        }
        for (_, (what, part, ruling)) in rulings {
            if let Some((ruling, sequel)) = scan.readable(&part.id.label(), ruling)?.flatten() {
                add_part(&mut scan, what, part, ruling, sequel);
            }
        }
        scan.unread.dedup();
        scan.findings.sort_by_key(|finding| !finding.running);
        Ok(scan)
    }

    async fn list<'a>(&self, reader: &Reader<'_>, scope: &'a ScopePath) -> Lists<'a> {
        let cloud = &self.sources.cloud;
        let (vms, sets, parts) = tokio::join!(
            reader.call(scope, || cloud.vms(scope)),
            reader.call(scope, || cloud.scale_sets(scope)),
            join_all(UNATTACHED.map(|(kind, _)| reader.call(scope, move || cloud.parts(scope, kind)))),
        );
        Lists { scope, vms, sets, parts }
    }

    /// Picks the suspects, and spares the reader a read of any part or set that the lists have.
    fn sift(
        &self,
        lists: Lists<'_>,
        reader: &Reader<'_>,
        scan: &mut Scan,
        suspects: &mut Suspects,
    ) -> Result<(), Error> {
        let Lists { scope, vms, sets, parts } = lists;
        let vms = scan.readable(&format!("the list of VMs in {scope}"), vms)?.unwrap_or_default();
        let is_troubled = |vm: &Machine| {
            matches!(vm.state, Provisioning::Failed | Provisioning::Deleting | Provisioning::Unknown)
                || self.is_long_in_creation(vm)
        };
        suspects.vms_and_sets.extend(vms.into_iter().filter(|vm| vm.set.is_none() && is_troubled(vm)).map(|vm| vm.id));
        for set in scan.readable(&format!("the list of scale sets in {scope}"), sets)?.unwrap_or_default() {
            suspects.vms_and_sets.insert(set.id.clone());
            reader.learn_set(set);
        }
        for ((kind, what), parts) in UNATTACHED.into_iter().zip(parts) {
            let parts = scan.readable(&format!("the list of {}s in {scope}", kind.traits().noun), parts)?;
            for part in parts.unwrap_or_default() {
                suspects.parts.extend(part.user.is_none().then(|| (what, part.clone())));
                reader.learn_part(part);
            }
        }
        Ok(())
    }

    fn is_long_in_creation(&self, machine: &Machine) -> bool {
        machine.state == Provisioning::Creating
            && !machine.was_created_after(self.sources.clock.now() - SLOWEST_CREATION)
    }

    async fn age_of(&self, part: &Part) -> Option<Time> {
        if part.created.is_some() {
            return part.created;
        }
        self.sources.shared.ages(&part.id.group_path(), Wait::ToTheEnd).await.ok()?.value.get(&part.id).copied()
    }

    fn add_machine(&self, scan: &mut Scan, previewed: Previewed, sizes: &Sizes) {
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
        let read = Some(Arc::new(machine.clone()));
        let shown = machine.vm_id.as_ref().map(|vm_id| Shown { identity: vm_id.as_str().into(), etag: None, read });
        let own =
            Thing { shown, footprint: Footprint::of_machine(&machine), vcpus: count_vcpus(scan, &machine, sizes) };
        let things = parts.iter().map(Thing::of_part).chain([(machine.id.clone(), own)]).collect();
        scan.findings.push(Finding {
            judged: ruling.into(),
            what,
            parts: forecasts.into_iter().map(Judged::from).collect(),
            created: machine.created,
            running: machine.is_billed(),
            size: machine.size,
            address: None,
            tags,
            case: machine.id.top_level(),
            set: machine.set,
            things,
        });
    }

    /// Those that can be read, of the places of these machines.
    async fn sizes_for(&self, machines: &[Previewed]) -> Sizes {
        let places: BTreeSet<_> = machines.iter().map(|previewed| place_of(&previewed.machine)).collect();
        let lists = join_all(places.iter().map(|place| self.sources.shared.sizes(place, Wait::ToTheEnd))).await;
        places.into_iter().zip(lists).filter_map(|(place, list)| Some((place, list.ok()?))).collect()
    }
}

fn add_part(scan: &mut Scan, what: What, part: Part, ruling: Ruling, sequel: Sequel) {
    scan.count(&part);
    let (footprint, things) =
        (Footprint::of_part(&part), sequel.parts.iter().chain([&part]).map(Thing::of_part).collect());
    scan.findings.push(Finding {
        judged: ruling.into(),
        what,
        parts: sequel.forecasts.into_iter().map(Judged::from).collect(),
        created: part.created,
        size: footprint.size_label(),
        address: footprint.address_label(),
        tags: part.tags,
        running: false,
        case: sequel.case,
        set: None,
        things,
    });
}

fn place_of(machine: &Machine) -> Place {
    Place::new(machine.id.subscription(), machine.location.as_deref().unwrap_or_default())
}

fn count_vcpus(scan: &mut Scan, machine: &Machine, sizes: &Sizes) -> Option<u64> {
    let (name, place) = (machine.size.as_deref().unwrap_or_default(), place_of(machine));
    let Some(size) = sizes.get(&place).and_then(|sizes| find_size(&sizes.value, name)) else {
        scan.unread.push(format!("the vCPUs of {name} in {}", place.location));
        return None;
    };
    let quota = if machine.priority == Some(Priority::Spot) { "lowPriorityCores" } else { &size.family };
    let quota = format!("{} {quota}", place.location);
    *scan.totals.vcpus.entry(quota.clone()).or_default() += size.vcpus;
    *scan.totals.vcpus_by_subscription.entry(place.subscription).or_default().entry(quota).or_default() += size.vcpus;
    Some(size.vcpus)
}
