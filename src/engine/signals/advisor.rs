//! Answers schedulers: whether a request, or a scale set, may go ahead. All that it reads of Azure is shared.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;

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
        question::{Answer, Asked, Question},
    },
};

pub struct Advisor {
    in_force: Arc<InForce>,
    shared: Arc<SharedReads>,
    policy: Arc<Policy>,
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
        let sizes = match self.place_of(&asked.question(set)) {
            Some(place) => self.shared.sizes(&place, Wait::Briefly).await.ok(),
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
        let questions = candidates.iter().zip(&sets).map(|((asked, _), set)| asked.question(set.as_ref()));
        let places: Vec<_> = questions.map(|question| self.place_of(&question)).collect();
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
    pub async fn pools(&self, within: Option<&ScopePath>) -> Result<Vec<(ScaleSet, Answer)>, Error> {
        let overlaps = |scope: &&ScopePath| within.is_none_or(|within| within.covers(scope) || scope.covers(within));
        let wanted = |set: &&ScaleSet| {
            self.policy.scope(&set.id).is_some() && within.is_none_or(|within| within.covers(&set.id.group_path()))
        };
        let mut pools = Vec::new();
        for scope in self.policy.outermost_paths().into_iter().filter(overlaps) {
            for set in self.shared.last_known_sets(scope).await?.value.iter().filter(wanted) {
                pools.push((set.clone(), self.holds_on(&Question::of_set(set)).await?));
            }
        }
        Ok(pools)
    }

    async fn holds_on(&self, question: &Question) -> StoreResult<Answer> {
        let in_force = self.in_force.list().await?;
        let Some(location) = question.needs_sizes_of(&in_force) else { return Ok(question.answer(&in_force, &[])) };
        let place = Place { subscription: question.subscription.clone(), location: location.to_owned() };
        let sizes = self.shared.sizes(&place, Wait::Briefly).await;
        Ok(question.answer(&in_force, sizes.as_ref().map_or(&[], |sizes| &sizes.value)))
    }

    /// `None` also if it names no scale set of the policy's.
    pub(super) async fn set_of(&self, asked: &Asked, wait: Wait) -> CloudResult<Option<ScaleSet>> {
        let Some(id) = asked.scale_set().filter(|id| self.policy.scope(id).is_some()) else { return Ok(None) };
        Ok(self.shared.set(&id, wait).await?.value.clone())
    }

    /// Where a question's size is to be looked up. Nothing is read of a subscription that is not watched.
    fn place_of(&self, question: &Question) -> Option<Place> {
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
        match self.shared.sizes(place, Wait::Briefly).await {
            Ok(sizes) if sizes.value.is_empty() => Catalog { sizes: Some(sizes), usages: None },
            Ok(sizes) => Catalog { sizes: Some(sizes), usages: self.shared.usages(place, Wait::Briefly).await.ok() },
            Err(_) => Catalog::default(),
        }
    }
}
