//! Cores quotas: the room that is left, and which of them are full.

use crate::model::{
    azure::{Fetched, Priority, Size, Usage},
    signal::{Backoff, Circumstances, Diagnosis, Fault, Quota},
};

const REGIONAL_CORES: &str = "cores";
const SPOT_CORES: &str = "lowprioritycores";

/// Azure writes one family as `standardNCASv3_T4Family` and as `Standard NCASv3_T4 Family`.
pub fn same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| *byte != b' ').map(|byte| byte.to_ascii_lowercase())
}

pub fn find_size<'a>(sizes: &'a [Size], name: &str) -> Option<&'a Size> {
    sizes.iter().find(|size| size.name.eq_ignore_ascii_case(name))
}

pub fn is_cores(fault: Fault) -> bool {
    matches!(fault, Fault::FamilyQuota | Fault::RegionalQuota | Fault::SpotQuota)
}

/// The fewest vCPUs that are sure not to fit: the room left plus one or, failing that, what was refused.
pub fn min_vcpus(diagnosis: &Diagnosis) -> Option<u64> {
    let Quota { limit, usage, requested } = diagnosis.quota;
    let room = limit.and_then(|limit| if limit == 0 { Some(0) } else { Some(limit.saturating_sub(usage?)) });
    room.map(|room| room + 1).or(requested.filter(|vcpus| *vcpus > 0)).filter(|_| is_cores(diagnosis.fault))
}

/// Whether the error's text left out a figure that the usages API has.
pub fn lacks_figures(diagnosis: &Diagnosis) -> bool {
    is_cores(diagnosis.fault) && (diagnosis.quota.limit.is_none() || diagnosis.quota.usage.is_none())
}

pub fn fill_figures(diagnosis: &mut Diagnosis, usages: &[Usage]) {
    let same_family = |found: &Diagnosis| match (&found.family, &diagnosis.family) {
        (Some(one), Some(other)) => same_name(one, other),
        (one, other) => one == other,
    };
    let mut known = usages.iter().filter_map(as_diagnosis);
    if let Some(found) = known.find(|found| found.fault == diagnosis.fault && same_family(found)) {
        diagnosis.quota = Quota { requested: diagnosis.quota.requested, ..found.quota };
    }
}

/// The cores quotas that are in use and have no room for what was asked. A subscription has many families whose
/// limit and usage are both zero; those say nothing.
pub fn full(usages: &[Usage], asked: &Circumstances, sizes: &[Size]) -> Vec<Diagnosis> {
    let size = asked.size.as_deref().and_then(|name| find_size(sizes, name));
    let needed = size.map_or(1, |size| size.vcpus);
    let counts = |found: &Diagnosis| {
        let priority = if found.fault == Fault::SpotQuota { Priority::Spot } else { Priority::Regular };
        let other_family =
            found.family.as_ref().zip(size).is_some_and(|(family, size)| !same_name(family, &size.family));
        asked.priority.is_none_or(|asked| asked == priority) && !other_family
    };
    let no_room = usages.iter().filter(|usage| usage.used > 0 && usage.limit.saturating_sub(usage.used) < needed);
    no_room.filter_map(as_diagnosis).filter(counts).collect()
}

/// How many machines of a size would fit. `None` if the usages have none of the quotas that it counts against.
pub fn room_for(size: &Size, priority: Priority, usages: &[Usage]) -> Option<u64> {
    let rooms = match priority {
        Priority::Spot => [room_in(SPOT_CORES, usages), None],
        Priority::Regular => [room_in(&size.family, usages), room_in(REGIONAL_CORES, usages)],
    };
    rooms.into_iter().flatten().min()?.checked_div(size.vcpus)
}

/// The location whose usages can end a backoff, if it is a cores quota's.
pub fn location_behind(backoff: &Backoff) -> Option<&str> {
    backoff.applies_to.location.as_deref().filter(|_| backoff.min_vcpus.is_some())
}

/// Whether usages that were read since a backoff began show more room than it knew of, and enough for what was refused.
pub fn has_room_again(backoff: &Backoff, usages: &Fetched<Vec<Usage>>) -> bool {
    let cores = if backoff.applies_to.priority == Some(Priority::Spot) { SPOT_CORES } else { REGIONAL_CORES };
    let room = room_in(backoff.applies_to.family.as_deref().unwrap_or(cores), &usages.value);
    let needed = backoff.min_vcpus.max(backoff.quota.and_then(|quota| quota.requested));
    usages.at > backoff.since.max(backoff.failed_at) && room.zip(needed).is_some_and(|(room, needed)| room >= needed)
}

fn room_in(quota: &str, usages: &[Usage]) -> Option<u64> {
    usages.iter().find(|usage| same_name(&usage.name, quota)).map(|usage| usage.limit.saturating_sub(usage.used))
}

fn as_diagnosis(usage: &Usage) -> Option<Diagnosis> {
    let (fault, family) = match usage.name.to_lowercase().as_str() {
        REGIONAL_CORES => (Fault::RegionalQuota, None),
        SPOT_CORES => (Fault::SpotQuota, None),
        name if name.ends_with("family") => (Fault::FamilyQuota, Some(usage.name.clone())),
        _ => return None,
    };
    let quota = Quota { limit: Some(usage.limit), usage: Some(usage.used), requested: None };
    Some(Diagnosis { family, quota, ..Diagnosis::bare(fault, "QuotaExceeded") })
}
