//! From a failure to a backoff: exactly what it holds, and for how long.

use chrono::TimeDelta;

use super::{
    quota, report,
    table::{self, Reach},
};
use crate::model::{
    azure::{Priority, Size},
    policy::Policy,
    signal::{AppliesTo, Backoff, Cause, Change, Class, Diagnosis, Evidence, Failure, Fault, Quota},
    time::Time,
};

/// An older failure says nothing about now.
pub const OLDEST_NEWS: TimeDelta = TimeDelta::minutes(30);
/// This long after a hold, the next one starts short again.
const QUIET: TimeDelta = TimeDelta::hours(3);

impl Failure {
    pub fn class(&self) -> Class {
        table::row(self.diagnosis.fault).class
    }

    pub fn cause(&self) -> Cause {
        Cause { class: self.class(), code: self.diagnosis.code.clone() }
    }

    pub fn location(&self) -> Option<&str> {
        self.circumstances.location.as_deref().or(self.diagnosis.location.as_deref())
    }

    /// A backoff has one zone at most, so an error that names several counts as one failure in each.
    pub fn by_zone(&self) -> Vec<Self> {
        let within = |zone: &String| Self {
            diagnosis: Diagnosis { zones: vec![zone.clone()], ..self.diagnosis.clone() },
            ..self.clone()
        };
        if self.diagnosis.zones.is_empty() {
            vec![self.clone()]
        } else {
            self.diagnosis.zones.iter().map(within).collect()
        }
    }

    /// Why it signals nothing, if so.
    pub fn silence(&self, now: Time) -> Option<&'static str> {
        if self.diagnosis.fault == Fault::Unrelated {
            Some("the template failed for something other than its machines")
        } else if table::row(self.diagnosis.fault).reach.is_none() {
            Some("it says nothing about the next request")
        } else if self.circumstances.existed && !self.class().is_shortage() {
            Some("the machine existed before, and only shortages speak for new ones")
        } else if now - self.at > OLDEST_NEWS {
            Some("it is over 30 minutes old")
        } else {
            None
        }
    }
}

/// The first hold that a failure calls for, given the sizes of its location as far as known.
pub fn propose(failure: &Failure, sizes: &[Size], policy: &Policy, now: Time) -> Option<Backoff> {
    let Failure { diagnosis, circumstances, .. } = failure;
    let row = table::row(diagnosis.fault);
    let reach = row.reach.filter(|_| failure.silence(now).is_none())?;
    let min_vcpus = quota::min_vcpus(diagnosis);
    let pool_alone = AppliesTo { pool: Some(circumstances.pool.to_string()), ..AppliesTo::default() };
    let has_own_capacity = circumstances.reserved && row.class.is_shortage();
    let mut applies_to = aim(failure, reach, min_vcpus.is_some()).filter(|_| !has_own_capacity).unwrap_or(pool_alone);
    applies_to.subscription.clone_from(&circumstances.subscription);
    let hopeless =
        row.class == Class::Quota && diagnosis.fault != Fault::OtherQuota && diagnosis.quota.limit == Some(0);
    let Quota { limit, requested, .. } = diagnosis.quota;
    let can_never_fit = row.class == Class::Quota && limit.zip(requested).is_some_and(|(limit, asked)| asked > limit);
    // A size can be withheld where a larger one of its family is on offer.
    let larger_ones = if reach == Reach::Offer { &[] } else { sizes };
    Some(Backoff {
        sizes: held_sizes(&applies_to, min_vcpus, larger_ones),
        min_vcpus,
        quota: Some(diagnosis.quota).filter(|quota| row.class == Class::Quota && *quota != Quota::default()),
        code: diagnosis.code.clone(),
        failed_at: failure.at,
        until: now + table::holds(timed_as(row.class, &applies_to), hopeless, policy).first,
        needs_person: row.needs_person() || hopeless || can_never_fit || circumstances.set_never_worked,
        resource: failure.resource.clone(),
        pool: circumstances.pool.to_string(),
        evidence: failure.evidence,
        ..blank(row.class, applies_to, now)
    })
}

/// The class whose holds a backoff gets. An unavailable size's are long, which is too much for a whole pool.
fn timed_as(class: Class, applies_to: &AppliesTo) -> Class {
    if class == Class::SkuUnavailable && applies_to.size.is_none() { Class::Other } else { class }
}

pub(super) fn blank(class: Class, applies_to: AppliesTo, now: Time) -> Backoff {
    Backoff {
        key: applies_to.key(class),
        sequence: 1,
        class,
        error_class: if class.is_shortage() { "OutOfResource" } else { "Other" }.into(),
        code: String::new(),
        applies_to,
        sizes: None,
        min_vcpus: None,
        quota: None,
        failed_at: now,
        since: now,
        until: now,
        strikes: 1,
        needs_person: false,
        resource: String::new(),
        pool: String::new(),
        evidence: Evidence::Inventory,
    }
}

/// `None` where a needed fact is missing. That must never widen a backoff, so the pool alone is held.
fn aim(failure: &Failure, reach: Reach, room_known: bool) -> Option<AppliesTo> {
    let Failure { diagnosis, circumstances: known, .. } = failure;
    let located = || Some(AppliesTo { location: Some(failure.location()?.to_owned()), ..AppliesTo::default() });
    let sized = || Some(AppliesTo { size: Some(diagnosis.size.clone().or(known.size.clone())?), ..located()? });
    let placed = |zonal: bool, priority| {
        let zone = if zonal { Some(known.zone.clone()?) } else { None };
        Some(AppliesTo { zone, priority, ..sized()? }).filter(|_| !known.pinned)
    };
    let cores = |priority| Some(AppliesTo { priority: Some(priority), ..located()? }).filter(|_| room_known);
    match reach {
        Reach::Size { zonal } => placed(zonal, Some(known.priority?).filter(|priority| *priority == Priority::Spot)),
        Reach::Constrained { zonal } => placed(zonal, Some(known.priority?)),
        Reach::Family => Some(AppliesTo { family: Some(diagnosis.family.clone()?), ..cores(Priority::Regular)? }),
        Reach::RegularCores => cores(Priority::Regular),
        Reach::SpotCores => cores(Priority::Spot),
        Reach::Offer => Some(AppliesTo {
            zone: diagnosis.zones.first().or(known.zone.as_ref()).cloned(),
            priority: known.priority,
            pool: known.priority.is_none().then(|| known.pool.to_string()),
            ..sized()?
        }),
        Reach::Subnet => {
            Some(AppliesTo { subnet: Some(diagnosis.subnet.clone().or(known.subnet.clone())?), ..AppliesTo::default() })
        }
        Reach::Pool => None,
    }
}

fn held_sizes(applies_to: &AppliesTo, min_vcpus: Option<u64>, sizes: &[Size]) -> Option<Vec<String>> {
    let at_least = |family: &str, vcpus: u64| {
        let mut held: Vec<_> =
            sizes.iter().filter(|it| quota::same_name(&it.family, family) && it.vcpus >= vcpus).collect();
        held.sort_by_key(|size| (size.vcpus, &size.name));
        held.into_iter().map(|size| size.name.clone()).collect::<Vec<_>>()
    };
    if let Some(family) = &applies_to.family {
        return Some(at_least(family, min_vcpus?));
    }
    let name = applies_to.size.as_ref()?;
    let larger = quota::find_size(sizes, name).map(|size| at_least(&size.family, size.vcpus + 1));
    Some(std::iter::once(name.clone()).chain(larger.into_iter().flatten()).collect())
}

/// The backoff that follows `earlier` under the same key, or `None` if this failure is no news.
pub fn strike(earlier: Option<&Backoff>, proposed: &Backoff, policy: &Policy) -> Option<Backoff> {
    let Some(earlier) = earlier else { return Some(proposed.clone()) };
    let (failed_at, now) = (proposed.failed_at.min(proposed.since), proposed.since);
    if failed_at < earlier.until
        || proposed.failed_at == earlier.failed_at
        || report::is_late_word_of(earlier, proposed)
    {
        return with_more_detail(earlier, proposed);
    }
    let strikes = if failed_at - earlier.until >= QUIET { 1 } else { earlier.strikes.saturating_add(1) };
    let longest = table::holds(timed_as(proposed.class, &proposed.applies_to), false, policy).longest;
    let hold = (1..strikes.min(40)).fold(proposed.until - now, |hold, _| (hold * 2).min(longest));
    Some(Backoff { sequence: earlier.sequence + 1, strikes, until: now + hold, ..proposed.clone() })
}

/// A backoff with its sizes, a quota's newer figures, or that it needs a person. This is no new strike.
fn with_more_detail(earlier: &Backoff, proposed: &Backoff) -> Option<Backoff> {
    let count = |backoff: &Backoff| backoff.sizes.as_ref().map_or(0, Vec::len);
    let mut fuller = earlier.clone();
    if proposed.min_vcpus == earlier.min_vcpus && count(proposed) > count(earlier) {
        fuller.sizes.clone_from(&proposed.sizes);
    }
    if has_newer_figures(earlier, proposed) {
        let Backoff { sizes, min_vcpus, quota, failed_at, resource, pool, evidence, .. } = proposed.clone();
        fuller = Backoff { sizes, min_vcpus, quota, failed_at, resource, pool, evidence, ..fuller };
    }
    if proposed.needs_person && !earlier.needs_person {
        fuller.needs_person = true;
        fuller.quota = proposed.quota;
    }
    (fuller != *earlier && proposed.since < earlier.until).then(|| Backoff { sequence: earlier.sequence + 1, ..fuller })
}

/// Less room always counts. More counts only if Azure's error says so: the usages may be from before the last refusal.
fn has_newer_figures(earlier: &Backoff, proposed: &Backoff) -> bool {
    let Some((old, new)) = earlier.min_vcpus.zip(proposed.min_vcpus) else { return false };
    let is_exact = proposed.quota.is_some_and(|quota| quota.usage.is_some()) && proposed.evidence != Evidence::Usages;
    let is_later = proposed.failed_at > earlier.failed_at;
    new < old && proposed.failed_at >= earlier.failed_at || new > old && is_later && is_exact
}

/// Whether a machine that the backoff holds, and that was created then, could show that its cause is over.
pub fn is_disproved(backoff: &Backoff, created: Time) -> bool {
    backoff.class.is_shortage() && created > backoff.failed_at
}

/// A backoff ended now, or `None` if it is over already.
pub fn clear(backoff: &Backoff, now: Time) -> Option<Backoff> {
    (now < backoff.until).then(|| Backoff { sequence: backoff.sequence + 1, until: now, ..backoff.clone() })
}

/// One backoff in place of a key's own and its spare: the one that ends later, with a sequence above both.
pub fn merge(own: Option<&Backoff>, spare: &Backoff, now: Time) -> (Change, Backoff) {
    let later = own.filter(|own| own.until > spare.until).unwrap_or(spare);
    let sequence = own.map_or(0, |own| own.sequence).max(spare.sequence) + 1;
    (if now < later.until { Change::Set } else { Change::Cleared }, Backoff { sequence, ..later.clone() })
}
