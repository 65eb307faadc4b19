//! Reads that a whole storm shares. None of them permits a delete by itself.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    paced::PacedCloud,
    shelf::{Shared, Shelf, Terms, Wait},
};
use crate::{
    engine::{cache::lock, store::Records},
    model::{
        azure::{
            Activity, CloudError, CloudResult, Fetched, Group, Machine, Nics, Place, ResourceId, Run, ScaleSet,
            ScopePath, Size, Usage,
        },
        policy::Timing,
        signal::Logged,
        time::Time,
    },
    ports::Clock,
    rules::{
        delays,
        pace::{Lane, Urgency},
        promises::{Listing, mark_of_machine, mark_of_part},
        signals::{backoff::OLDEST_NEWS, classify},
    },
};

/// Sizes change with Azure's product releases, and their list is megabytes long.
const SIZES_SERVE: TimeDelta = TimeDelta::hours(24);
/// How long a step waits for what only adds detail to a signal, and for any other list.
const PATIENCE_FOR_DETAIL: Duration = Duration::from_millis(1500);
const PATIENCE: Duration = Duration::from_secs(5);
/// A longer list stays in memory: its JSON would take as much again, and as long to load as to fetch.
const LONGEST_STORED: usize = 2000;
/// With so many, a case reads the names of its own VM instead.
const MOST_NICS: usize = 5000;

type SetList = Arc<Fetched<Vec<ScaleSet>>>;

pub struct SharedReads {
    cloud: Arc<PacedCloud>,
    clock: Arc<dyn Clock>,
    nics: Shelf<Nics>,
    ages: Shelf<BTreeMap<ResourceId, Time>>,
    log: Shelf<Vec<Logged>>,
    activity: Shelf<Vec<Activity>>,
    groups: Shelf<Option<Group>>,
    runs: Shelf<Vec<Run>>,
    usages: Shelf<Vec<Usage>>,
    sizes: Shelf<Vec<Size>>,
    sets: Shelf<Vec<ScaleSet>>,
    /// By scope. A question is answered from this while a new list is slow, or refused.
    last_sets: Mutex<BTreeMap<String, SetList>>,
    set: Shelf<Option<ScaleSet>>,
    recent_set: Shelf<Option<ScaleSet>>,
    recent_members: Shelf<Members>,
    marks: Shelf<BTreeMap<ResourceId, String>>,
}

/// Instance views have Azure's messages, so nothing of this is ever stored.
#[derive(Serialize, Deserialize)]
struct Members {
    #[serde(skip)]
    listed: Arc<Vec<Machine>>,
}

impl SharedReads {
    pub fn new(cloud: Arc<PacedCloud>, records: Arc<Records>, clock: Arc<dyn Clock>, timing: &Timing) -> Self {
        let (serves, briefly) = (delays::shared_for(timing), delays::recent_for(timing));
        let list =
            Terms { serves, failure_serves: serves, patience: PATIENCE, outdated_is_kept: false, is_local: false };
        let local = Terms { is_local: true, ..list };
        let recent = Terms { serves: briefly, failure_serves: briefly, ..list };
        let detail = Terms { patience: PATIENCE_FOR_DETAIL, ..list };
        let sizes = Terms { serves: SIZES_SERVE, outdated_is_kept: true, ..detail };
        Self {
            nics: Shelf::new(&records, &clock, list, |nics| nics.len() <= LONGEST_STORED),
            ages: Shelf::new(&records, &clock, list, |ages| ages.len() <= LONGEST_STORED),
            log: Shelf::new(&records, &clock, list, |_| true),
            activity: Shelf::new(&records, &clock, local, |_| false),
            groups: Shelf::new(&records, &clock, local, |_| false),
            runs: Shelf::new(&records, &clock, local, |_| false),
            usages: Shelf::new(&records, &clock, detail, |_| true),
            sizes: Shelf::new(&records, &clock, sizes, |_| true),
            sets: Shelf::new(&records, &clock, list, |_| true),
            set: Shelf::new(&records, &clock, list, |_| true),
            recent_set: Shelf::new(&records, &clock, recent, |_| true),
            recent_members: Shelf::new(&records, &clock, Terms { is_local: true, ..recent }, |_| false),
            marks: Shelf::new(&records, &clock, local, |_| false),
            last_sets: Mutex::default(),
            cloud,
            clock,
        }
    }

    pub async fn nics(&self, scope: &ScopePath, wait: Wait) -> Shared<Nics> {
        let (cloud, path) = (self.cloud.clone(), scope.clone());
        let fetch = async move {
            Ok(cloud.nics(&path, MOST_NICS).await?.into_iter().map(|nic| (nic.id.clone(), Box::new(nic))).collect())
        };
        self.nics.read(&nics_name(scope), wait, fetch).await
    }

    /// Whether the list has been under way for so long that reading single names is quicker.
    pub fn nics_are_overdue(&self, scope: &ScopePath) -> bool {
        self.nics.is_overdue(&nics_name(scope))
    }

    /// The list that this process has, however old. This makes no call.
    pub async fn nics_at_hand(&self, scope: &ScopePath) -> Option<Arc<Fetched<Nics>>> {
        self.nics.at_hand(&nics_name(scope)).await
    }

    pub async fn ages(&self, group: &ScopePath, wait: Wait) -> Shared<BTreeMap<ResourceId, Time>> {
        let (cloud, path) = (self.cloud.clone(), group.clone());
        self.ages.read(&format!("ages{}", group.folded()), wait, async move { cloud.ages(&path).await }).await
    }

    pub async fn log(&self, group: &ScopePath, wait: Wait) -> Shared<Vec<Logged>> {
        let (cloud, path) = (self.cloud.clone(), group.clone());
        let since = self.clock.now() - OLDEST_NEWS - TimeDelta::minutes(5);
        let fetch = async move {
            Ok(cloud.failed_operations(&path, since).await?.into_iter().filter_map(classify::logged).collect())
        };
        self.log.read(&format!("log{}", group.folded()), wait, fetch).await
    }

    pub async fn activity(&self, group: &ScopePath, from: Time, to: Time, wait: Wait) -> Shared<Vec<Activity>> {
        let (cloud, path) = (self.cloud.clone(), group.clone());
        let name = format!("activity{}/{from}/{to}", group.folded());
        self.activity.read(&name, wait, async move { cloud.activity(&path, from, to).await }).await
    }

    pub async fn group(&self, group: &ScopePath, wait: Wait) -> Shared<Option<Group>> {
        let (cloud, path) = (self.cloud.clone(), group.clone());
        self.groups.read(&format!("group{}", group.folded()), wait, async move { cloud.group(&path).await }).await
    }

    pub async fn runs(&self, group: &ScopePath, wait: Wait) -> Shared<Vec<Run>> {
        let (cloud, path) = (self.cloud.clone(), group.clone());
        self.runs.read(&format!("runs{}", group.folded()), wait, async move { cloud.runs(&path).await }).await
    }

    pub async fn usages(&self, place: &Place, wait: Wait) -> Shared<Vec<Usage>> {
        let name = usages_name(place);
        let (cloud, place) = (self.cloud.clone(), place.clone());
        self.usages.read(&name, wait, async move { cloud.usages(&place).await }).await
    }

    /// The last list that could be read, however old.
    pub async fn sizes(&self, place: &Place, wait: Wait) -> Shared<Vec<Size>> {
        let name = sizes_name(place);
        let (cloud, place) = (self.cloud.clone(), place.clone());
        let fresh = self.sizes.read(&name, wait, async move { cloud.sizes(&place).await }).await;
        if fresh.is_ok() {
            // The next process will want it even if no second case does.
            self.sizes.store_now(&name).await;
        }
        self.sizes.or_last_known(&name, fresh)
    }

    pub async fn sets(&self, scope: &ScopePath) -> Shared<Vec<ScaleSet>> {
        let (cloud, path) = (self.cloud.clone(), scope.clone());
        self.sets.read(&sets_name(scope), Wait::ToTheEnd, async move { cloud.scale_sets(&path).await }).await
    }

    /// The last list that could be read, however old. Azure throttles in a storm, which is when backoffs matter.
    pub async fn last_known_sets(&self, scope: &ScopePath) -> Shared<Vec<ScaleSet>> {
        let last = lock(&self.last_sets).get(&scope.folded()).cloned();
        let fresh = match &last {
            Some(_) => timeout(PATIENCE_FOR_DETAIL, self.sets(scope)).await.unwrap_or(Err(CloudError::Slow)),
            None => self.sets(scope).await,
        };
        lock(&self.last_sets).extend(fresh.clone().map(|list| (scope.folded(), list)));
        fresh.or_else(|error| last.ok_or(error))
    }

    /// These three are for schedulers' questions, which make a call only while half of its limit is left.
    pub async fn set_if_spare(&self, id: &ResourceId, wait: Wait) -> Shared<Option<ScaleSet>> {
        self.take_a_spare_turn(self.set.is_free(&set_name(id)), id.subscription(), Lane::ScaleSetRead)?;
        self.set(id, wait).await
    }

    pub async fn sizes_if_spare(&self, place: &Place) -> Shared<Vec<Size>> {
        match self.take_a_spare_turn(self.sizes.is_free(&sizes_name(place)), &place.subscription, Lane::Catalog) {
            Ok(()) => self.sizes(place, Wait::Briefly).await,
            Err(error) => self.sizes.or_last_known(&sizes_name(place), Err(error)),
        }
    }

    pub async fn usages_if_spare(&self, place: &Place) -> Shared<Vec<Usage>> {
        self.take_a_spare_turn(self.usages.is_free(&usages_name(place)), &place.subscription, Lane::Catalog)?;
        self.usages(place, Wait::Briefly).await
    }

    fn take_a_spare_turn(&self, is_free: bool, subscription: &str, lane: Lane) -> CloudResult<()> {
        let scope = format!("/subscriptions/{subscription}").parse().ok().filter(|_| !is_free);
        let later = scope.and_then(|scope| self.cloud.turn(&scope, lane, Urgency::Question));
        later.map_or(Ok(()), |until| Err(CloudError::Paced { until }))
    }

    pub async fn set(&self, id: &ResourceId, wait: Wait) -> Shared<Option<ScaleSet>> {
        let (cloud, set) = (self.cloud.clone(), id.clone());
        self.set.read(&set_name(id), wait, async move { cloud.scale_set(&set).await }).await
    }

    /// For the cases of a Flexible set's members, whose deletes rest on it. Azure allows 12 reads of a set a minute.
    pub async fn recent_set(&self, id: &ResourceId, wait: Wait) -> Shared<Option<ScaleSet>> {
        let (cloud, set) = (self.cloud.clone(), id.clone());
        self.recent_set
            .read(&format!("recent-set{}", id.folded()), wait, async move { cloud.scale_set(&set).await })
            .await
    }

    pub async fn recent_members(&self, set: &ScaleSet, after: Time, wait: Wait) -> CloudResult<Arc<Vec<Machine>>> {
        let (cloud, listed) = (self.cloud.clone(), set.clone());
        let fetch = async move { Ok(Members { listed: Arc::new(cloud.members(&listed).await?) }) };
        Ok(self.recent_members.read_after(after, set.id.folded(), wait, fetch).await?.value.listed.clone())
    }

    /// How each resource of a list looks now, to compare with what report mode saw.
    pub async fn marks(&self, listing: &Listing) -> Shared<BTreeMap<ResourceId, String>> {
        let (cloud, name, listing) = (self.cloud.clone(), format!("{listing:?}"), listing.clone());
        let fetch = async move {
            let machines = match listing {
                Listing::Parts(scope, kind) => {
                    return Ok(cloud
                        .parts(&scope, kind)
                        .await?
                        .iter()
                        .map(|it| (it.id.clone(), mark_of_part(it)))
                        .collect());
                }
                Listing::Vms(scope) => cloud.vms(&scope).await?,
                Listing::Instances(set) => match cloud.scale_set(&set).await? {
                    Some(set) => cloud.members(&set).await?,
                    None => Vec::new(),
                },
            };
            Ok(machines.iter().map(|machine| (machine.id.clone(), mark_of_machine(machine))).collect())
        };
        self.marks.read(&name, Wait::ToTheEnd, fetch).await
    }
}

fn nics_name(scope: &ScopePath) -> String {
    format!("interfaces{}", scope.folded())
}

fn sets_name(scope: &ScopePath) -> String {
    format!("sets{}", scope.folded())
}

fn set_name(id: &ResourceId) -> String {
    format!("set{}", id.folded())
}

fn sizes_name(place: &Place) -> String {
    format!("size-offers/{}/{}", place.subscription, place.location)
}

fn usages_name(place: &Place) -> String {
    format!("usages/{}/{}", place.subscription, place.location)
}
