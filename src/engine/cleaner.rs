//! Cleaning once: a plan from a scan, and then ordinary cases, in a store of their own, for what the plan has.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    error::Error,
    gather::{ReadFor, Reader, Sources},
    intake::Intake,
    preview::{Finding, Judged, Scan, Thing},
    store::AT_ONCE,
    worker::Worker,
};
use crate::{
    model::{
        azure::ResourceId,
        case::{Case, Decision, Footprint, Heard, Outcome, Reason, Removal, Work},
        policy::{Once, Pause, Shown},
        time::{Time, spoken},
    },
    rules::{
        clean::{self, lock_on},
        review::Summary,
    },
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// With more under way, the looks are further apart.
const LOOKED_AT_EACH_TIME: u32 = 200;

#[derive(Default, Serialize)]
pub struct Plan {
    pub goes: Vec<Item>,
    pub stays: Vec<Judged>,
}

#[derive(Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub judged: Judged,
    /// The resource whose case deletes it.
    #[serde(skip)]
    case: ResourceId,
    #[serde(skip)]
    set: Option<ResourceId>,
    #[serde(skip)]
    shown: Shown,
    #[serde(skip)]
    footprint: Footprint,
    #[serde(skip)]
    vcpus: Option<u64>,
    /// For an orphan: when it will have been unchanged for its grace.
    #[serde(skip)]
    due: Option<Time>,
}

impl Plan {
    /// For the policy of the engine that carries it out.
    pub fn agreed(&self) -> Once {
        Once::Agreed(Arc::new(
            self.goes.iter().map(|item| (item.judged.resource.clone(), item.shown.clone())).collect(),
        ))
    }

    /// What those of its things take up that `is_counted`.
    pub fn totals(&self, is_counted: impl Fn(&ResourceId) -> bool) -> Summary {
        let mut summary = Summary::default();
        for Item { judged, footprint, vcpus, .. } in self.goes.iter().filter(|item| is_counted(&item.judged.resource)) {
            summary.count(&Removal::new(judged.resource.clone(), Time::MIN_UTC, judged.motive, footprint), *vcpus);
        }
        summary
    }

    fn keep(&mut self, judged: &Judged, reason: Reason, sentence: String) {
        self.stays.push(Judged { verdict: Outcome::Keep, reason, sentence, ..judged.clone() });
    }
}

/// How one thing of the plan ended.
#[derive(Serialize)]
pub struct Ending {
    pub resource: ResourceId,
    pub gone: bool,
    /// `None` if its turn never came.
    pub last: Option<Decision>,
}

/// By group: when each of its NICs last changed.
type Changes = BTreeMap<String, BTreeMap<ResourceId, Time>>;

pub struct Cleaner {
    pub(super) sources: Arc<Sources>,
    pub(super) intake: Arc<Intake>,
    pub(super) worker: Arc<Worker>,
}

impl Cleaner {
    /// Only reads. `locks` are the ids of those in, on and above the scan's scopes.
    pub async fn plan(&self, scan: &Scan, pauses: &[Pause], locks: &[String]) -> Result<Plan, Error> {
        let (mut plan, mut planned) = (Plan::default(), BTreeSet::new());
        for finding in &scan.findings {
            let Finding { judged, .. } = finding;
            if !clean::is_planned(&judged.resource, judged.verdict, &self.sources.policy) {
                plan.stays.push(judged.clone());
            } else if let Some(pause) = pauses.iter().find(|pause| pause.covers(&judged.resource.group_path())) {
                plan.keep(judged, Reason::Paused, pause.to_string());
            } else if let Some(lock) = lock_on(&judged.resource, locks) {
                plan.keep(judged, Reason::Locked, lock);
            } else {
                self.add(&mut plan, finding, locks, &mut planned);
            }
        }
        // After the reads of the orphans themselves, so that a change in between shows in one or the other.
        let mut changes = Changes::new();
        for mut item in std::mem::take(&mut plan.goes) {
            if item.judged.motive == Reason::Orphaned {
                item.due = self.orphan_is_due(&item.judged.resource, &mut changes).await?;
                let Some(due) = item.due else {
                    plan.keep(&item.judged, Reason::NeedsHistory, "Azure does not say when it last changed.".into());
                    continue;
                };
                item.judged = self.as_orphan(item.judged, due);
            }
            plan.goes.push(item);
        }
        Ok(plan)
    }

    fn add(&self, plan: &mut Plan, finding: &Finding, locks: &[String], planned: &mut BTreeSet<ResourceId>) {
        let parts: Vec<_> = finding.parts.iter().map(|part| &part.resource).collect();
        for judged in std::iter::once(&finding.judged).chain(&finding.parts) {
            let id = &judged.resource;
            if !clean::is_planned(id, judged.verdict, &self.sources.policy) {
                plan.stays.push(judged.clone());
                continue;
            }
            if let Some(lock) = clean::lock_that_holds(id, &parts, locks) {
                plan.keep(judged, Reason::Locked, lock);
            } else if let Some(Thing { shown: Some(shown), footprint, vcpus }) =
                finding.things.get(id).filter(|_| planned.insert(id.clone())).cloned()
            {
                plan.goes.push(Item {
                    judged: judged.clone(),
                    case: finding.case.clone(),
                    set: finding.set.clone(),
                    shown,
                    footprint,
                    vcpus,
                    due: None,
                });
            }
        }
    }

    async fn orphan_is_due(&self, nic: &ResourceId, changes: &mut Changes) -> Result<Option<Time>, Error> {
        let group = nic.group_path();
        let listed = match changes.entry(group.folded()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(self.reader().call(&group, || self.sources.cloud.changes(&group)).await?)
            }
        };
        let changed = listed.get(nic).copied();
        Ok(clean::orphan_is_due(nic, changed, &self.sources.policy))
    }

    fn as_orphan(&self, judged: Judged, due: Time) -> Judged {
        let left = due - self.sources.clock.now();
        if left.num_milliseconds() > 0 {
            let sentence = format!("It has never served, and goes if it stays unchanged for {} more.", spoken(left));
            return Judged { verdict: Outcome::Wait, reason: Reason::OrphanGrace, sentence, ..judged };
        }
        let sentence = "It has never served, and has been unchanged for the whole orphan_grace.".into();
        Judged { verdict: Outcome::Delete, reason: Reason::Orphaned, sentence, ..judged }
    }

    /// What this engine's store knows of the plan's cases.
    pub async fn histories(&self, plan: &Plan) -> Result<BTreeMap<ResourceId, Work>, Error> {
        let mut histories = BTreeMap::new();
        for id in plan.goes.iter().flat_map(|item| item.set.iter().chain([&item.case])).collect::<BTreeSet<_>>() {
            let case = self.sources.cases.get(&id.fingerprint()).await?;
            histories.extend(case.map(|case| (id.clone(), clean::history_of(case))));
        }
        Ok(histories)
    }

    /// Works until all is settled, or until `stop`. This engine's store must be empty, and its policy have [`Plan::agreed`].
    pub async fn carry_out(
        &self,
        plan: &Plan,
        histories: BTreeMap<ResourceId, Work>,
        stop: CancellationToken,
        progress: impl Fn(usize, usize),
    ) -> Result<Vec<Ending>, Error> {
        let began = self.sources.clock.now();
        for (id, work) in histories {
            let seed =
                |case: &mut Option<Case>| *case = Some(Case { work: work.clone(), ..Case::new(id.clone(), began) });
            self.sources.cases.update(&id.fingerprint(), &mut None, seed).await?;
        }
        let done = stop.child_token();
        let follow = async {
            let followed = done.run_until_cancelled(self.see_through(plan, began, progress)).await;
            done.cancel();
            followed.transpose()
        };
        let (followed, ()) = tokio::join!(follow, self.worker.clone().run_queue(done.clone()));
        followed?;

        let cases = self.cases_of(plan.goes.iter()).await?;
        let ending = |item: &Item| {
            let resource = item.judged.resource.clone();
            let last = cases.get(&item.case).and_then(|case| case.work.last_word(&resource)).cloned();
            let gone = last.as_ref().is_some_and(|last| last.outcome == Outcome::Gone && last.at >= began);
            Ending { resource, gone, last }
        };
        let mut endings: Vec<_> = plan.goes.iter().map(ending).collect();
        let left = stream::iter(endings.iter_mut().filter(|ending| !ending.gone));
        let looks =
            left.for_each_concurrent(AT_ONCE, |ending| async { ending.gone = self.is_missing(&ending.resource).await });
        stop.run_until_cancelled(looks).await;
        Ok(endings)
    }

    /// A case has no word on what somebody else deleted first.
    async fn is_missing(&self, id: &ResourceId) -> bool {
        match id.kind().is_machine() {
            true => matches!(self.reader().machine(id).await, Ok(None)),
            false => matches!(self.reader().part(id).await, Ok(None)),
        }
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.sources, ReadFor::Person)
    }

    async fn see_through(&self, plan: &Plan, began: Time, progress: impl Fn(usize, usize)) -> Result<(), Error> {
        let (mut orphans, mut begun): (Vec<_>, Vec<_>) = plan.goes.iter().partition(|item| item.due.is_some());
        for id in begun.iter().map(|item| &item.case).collect::<BTreeSet<_>>() {
            self.intake.reopen(id).await?;
        }
        while !(orphans.is_empty() && begun.is_empty()) {
            let (now, mut changes) = (self.sources.clock.now(), Changes::new());
            for item in orphans.extract_if(.., |item| item.due.is_some_and(|due| due <= now)).collect::<Vec<_>>() {
                // The person may have taken a long time to agree. One that has changed since, or cannot be read, stays.
                if self.orphan_is_due(&item.judged.resource, &mut changes).await.is_ok_and(|due| due == item.due) {
                    let orphan = Some(item.shown.identity.clone());
                    self.intake.notify(&item.case, &Heard { orphan, ..Heard::default() }).await?;
                    begun.push(item);
                }
            }
            tokio::time::sleep(BETWEEN_LOOKS * (1 + begun.len() as u32 / LOOKED_AT_EACH_TIME)).await;
            let cases = self.cases_of(begun.iter().copied()).await?;
            begun.retain(|item| {
                cases.get(&item.case).is_some_and(|case| !clean::is_settled(&item.judged.resource, case, began))
            });
            progress(plan.goes.len() - orphans.len() - begun.len(), plan.goes.len());
        }
        Ok(())
    }

    async fn cases_of(&self, items: impl Iterator<Item = &Item>) -> Result<BTreeMap<ResourceId, Case>, Error> {
        let mut cases = BTreeMap::new();
        for id in items.map(|item| &item.case).collect::<BTreeSet<_>>() {
            cases.extend(self.sources.cases.get(&id.fingerprint()).await?.map(|case| (id.clone(), case)));
        }
        Ok(cases)
    }
}
