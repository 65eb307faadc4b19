//! Answers schedulers: whether a request, or a scale set, may go ahead.

use std::sync::Arc;

use super::in_force::InForce;
use crate::{
    engine::{
        cloud::{SharedReads, Wait},
        error::Error,
    },
    model::{
        id::{ResourceId, ScopePath},
        observed::ScaleSet,
        policy::Policy,
    },
    ports::StoreResult,
    rules::{
        plan::Place,
        signals::question::{Answer, Question},
    },
};

pub struct Advisor {
    in_force: Arc<InForce>,
    shared: Arc<SharedReads>,
    policy: Arc<Policy>,
}

impl Advisor {
    pub fn new(in_force: Arc<InForce>, shared: Arc<SharedReads>, policy: Arc<Policy>) -> Self {
        Self { in_force, shared, policy }
    }

    pub async fn check(&self, question: &Question) -> StoreResult<Answer> {
        let in_force = self.in_force.list().await?;
        let Some(location) = question.needs_sizes_of(&in_force) else { return Ok(question.answer(&in_force, &[])) };
        let place = Place { subscription: question.subscription.clone(), location: location.to_owned() };
        let sizes = self.shared.sizes(&place, Wait::Briefly).await;
        Ok(question.answer(&in_force, sizes.as_ref().map_or(&[], |sizes| &sizes.value)))
    }

    /// Asks for what a scale set's model would ask for. One that is held as a pool needs no read.
    pub async fn check_set(&self, id: &ResourceId) -> Result<Answer, Error> {
        let as_pool = self.check(&Question::of_pool(id)).await?;
        if self.policy.scope(id).is_none() || self.in_force.list().await?.is_empty() {
            return Ok(as_pool);
        }
        match self.shared.set(id).await {
            Ok(read) => match &read.value {
                Some(set) => Ok(self.check(&Question::of_set(set)).await?),
                None => Ok(as_pool),
            },
            Err(_) if !as_pool.go => Ok(as_pool),
            Err(error) => Err(error.into()),
        }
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
                pools.push((set.clone(), self.check(&Question::of_set(set)).await?));
            }
        }
        Ok(pools)
    }
}
