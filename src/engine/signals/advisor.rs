//! Answers schedulers: whether a request, or a scale set, may go ahead. All that it reads of Azure is shared.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::timeout;

use super::in_force::InForce;
use crate::{
    engine::{
        cloud::{SharedReads, Wait},
        error::Error,
    },
    model::{
        azure::{Fetched, Place, ScaleSet, ScopePath, Size, Usage},
        policy::Policy,
    },
    ports::{CloudResult, StoreResult},
    rules::signals::{
        advice::{self, Choice, Known},
        lookup::Lookup,
        question::{Answer, Asked},
    },
};

const PATIENCE_FOR_SETS: Duration = Duration::from_secs(5);

pub struct Advisor {
    in_force: Arc<InForce>,
    shared: Arc<SharedReads>,
    policy: Arc<Policy>,
}

pub struct PoolList {
    pub pools: Vec<(ScaleSet, Answer)>,
    /// A sentence for each scope that is missing.
    pub unread: Vec<String>,
}

/// A location's lists, as far as they could be read.
#[derive(Default)]
struct Catalog {
    sizes: Option<Arc<Fetched<Vec<Size>>>>,
    usages: Option<Arc<Fetched<Vec<Usage>>>>,
}

impl Advisor {
    pub fn new(in_force: Arc<InForce>, shared: Arc<SharedReads>, policy: Arc<Policy>) -> Self {
        Self { in_force, shared, policy }
    }

    pub async fn check(&self, asked: &Asked) -> Result<Answer, Error> {
        let in_force = self.in_force.list().await?;
        // With nothing else to go by, only the set can say whether a hold applies.
        let rests_on_its_set = asked.names_only_its_pool() && !in_force.is_empty();
        let read = self.set_of(asked, if rests_on_its_set { Wait::ToTheEnd } else { Wait::Briefly }).await;
        let set = read.as_ref().ok().and_then(Option::as_ref);
        let sizes = match self.place_of(asked, set) {
            Some(place) => self.shared.sizes_if_spare(&place).await.ok(),
            None => None,
        };
        let sizes = sizes.as_ref().map(|sizes| &sizes.value[..]);
        let answer =
            advice::check(asked, Known { policy: &self.policy, in_force: &in_force, set, sizes, usages: None });
        match read {
            Err(error) if rests_on_its_set && answer.go => Err(error.into()),
            _ => Ok(answer),
        }
    }

    /// One choice for each candidate, which comes with how many machines it asks for.
    pub async fn choose(&self, candidates: &[(Asked, u64)]) -> StoreResult<Vec<Choice>> {
        let sets = join_all(candidates.iter().map(|(asked, _)| self.set_of(asked, Wait::Briefly))).await;
        let sets: Vec<_> = sets.into_iter().map(|read| read.ok().flatten()).collect();
        let places: Vec<_> =
            candidates.iter().zip(&sets).map(|((asked, _), set)| self.place_of(asked, set.as_ref())).collect();
        let catalogs = self.catalogs_of(places.iter().flatten().collect()).await;
        let in_force = self.in_force.list().await?;

        let mut choices = Vec::new();
        for (((asked, count), set), place) in candidates.iter().zip(&sets).zip(&places) {
            let catalog = place.as_ref().and_then(|place| catalogs.get(place));
            let known = Known {
                policy: &self.policy,
                in_force: &in_force,
                set: set.as_ref(),
                sizes: catalog.and_then(|catalog| Some(&catalog.sizes.as_ref()?.value[..])),
                usages: catalog.and_then(|catalog| Some(&catalog.usages.as_ref()?.value[..])),
            };
            choices.push(advice::choose(asked, *count, known));
        }
        Ok(choices)
    }

    /// The scale sets in the policy's scopes, or only those `within` a path, each with whether it may grow.
    /// It is an error only if no scope could be read.
    pub async fn pools(&self, within: Option<&ScopePath>) -> Result<PoolList, Error> {
        let overlaps = |scope: &&ScopePath| within.is_none_or(|within| within.covers(scope) || scope.covers(within));
        let scopes: Vec<_> = self.policy.outermost_paths().into_iter().filter(overlaps).collect();
        let lists = join_all(scopes.iter().map(|scope| self.shared.last_known_sets(scope))).await;
        if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
            return Err(error.clone().into());
        }
        let failed = scopes.iter().zip(&lists).filter_map(|(scope, list)| Some((scope, list.as_ref().err()?)));
        let unread = failed.map(|(scope, error)| format!("The scale sets of {scope} could not be read: {error}."));

        let is_wanted = |set: &&ScaleSet| {
            self.policy.scope(&set.id).is_some() && within.is_none_or(|within| within.covers(&set.id.group_path()))
        };
        let sets: Vec<_> = lists.iter().flatten().flat_map(|list| &list.value).filter(is_wanted).collect();
        let in_force: Lookup = self.in_force.list().await?.iter().cloned().collect();
        let pools = join_all(sets.into_iter().map(|set| self.holds_on(set, &in_force))).await;
        Ok(PoolList { pools, unread: unread.collect() })
    }

    async fn holds_on(&self, set: &ScaleSet, in_force: &Lookup) -> (ScaleSet, Answer) {
        let mut answers = Vec::new();
        for question in Asked::of_set(set).questions(Some(set)) {
            let near = in_force.near(&question);
            let sizes = match question.needs_sizes_of(&near) {
                Some(location) => {
                    self.shared.sizes(&Place::new(&question.subscription, location), Wait::Briefly).await.ok()
                }
                None => None,
            };
            answers.push(question.answer(&near, sizes.as_ref().map_or(&[], |sizes| &sizes.value)));
        }
        (set.clone(), Answer::of_any(answers))
    }

    /// From the list of its scope. One that is newer than that list is read by itself. `None` also if the question names
    /// no scale set of the policy's.
    async fn set_of(&self, asked: &Asked, wait: Wait) -> CloudResult<Option<ScaleSet>> {
        let Some(id) = asked.scale_set().filter(|id| self.policy.scope(id).is_some()) else { return Ok(None) };
        let group = id.group_path();
        let scope = self.policy.outermost_paths().into_iter().find(|path| path.covers(&group)).unwrap_or(&group);
        let list = timeout(PATIENCE_FOR_SETS, self.shared.last_known_sets(scope)).await;
        match list.iter().flatten().flat_map(|list| &list.value).find(|set| set.id == id) {
            Some(set) => Ok(Some(set.clone())),
            None => Ok(self.shared.set_if_spare(&id, wait).await?.value.clone()),
        }
    }

    /// Where a question's size is to be looked up. Nothing is read of a subscription that is not watched.
    fn place_of(&self, asked: &Asked, set: Option<&ScaleSet>) -> Option<Place> {
        let question = asked.questions(set).pop()?;
        let is_worth_a_read = question.size.is_some() && advice::is_watched(&question.subscription, &self.policy);
        let location = question.location.clone().filter(|_| is_worth_a_read)?;
        Some(Place { subscription: question.subscription.clone(), location })
    }

    async fn catalogs_of(&self, mut places: Vec<&Place>) -> BTreeMap<Place, Catalog> {
        places.sort();
        places.dedup();
        let catalogs = join_all(places.iter().map(|place| self.catalog_of(place))).await;
        places.into_iter().cloned().zip(catalogs).collect()
    }

    async fn catalog_of(&self, place: &Place) -> Catalog {
        match self.shared.sizes_if_spare(place).await {
            Ok(sizes) => Catalog { sizes: Some(sizes), usages: self.shared.usages_if_spare(place).await.ok() },
            Err(_) => Catalog::default(),
        }
    }
}
