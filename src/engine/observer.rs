//! Makes the reads that the planner asks for, for a step or a preview.

use std::sync::Arc;

use super::{
    cloud::{PacedCloud, SharedReads, Wait},
    pools::Pools,
    signals::InForce,
};
use crate::{
    ports::{CloudError, StoreError, StoreResult},
    rules::{
        pace::Urgency,
        plan::{Answer, Need},
    },
};

pub struct Observer {
    cloud: Arc<PacedCloud>,
    shared: Arc<SharedReads>,
    pools: Arc<Pools>,
    in_force: Arc<InForce>,
}

impl Observer {
    pub fn new(cloud: Arc<PacedCloud>, shared: Arc<SharedReads>, pools: Arc<Pools>, in_force: Arc<InForce>) -> Self {
        Self { cloud, shared, pools, in_force }
    }

    /// An error of Azure's is an answer, which the planner weighs. One of the store's ends the step.
    pub async fn answer(&self, need: &Need, wait: Wait) -> StoreResult<Answer> {
        match self.read(need, wait).await {
            Ok(answer) => Ok(answer),
            Err(ReadError::Cloud(error)) => Ok(Answer::Failed(error)),
            Err(ReadError::Store(error)) => Err(error),
        }
    }

    async fn read(&self, need: &Need, wait: Wait) -> Result<Answer, ReadError> {
        let Self { cloud, shared, .. } = self;
        Ok(match need {
            Need::Machine(id) => Answer::Machine(cloud.machine(id).await?.map(Box::new)),
            Need::Protection { set, member } => Answer::Protection(cloud.protection(set, member).await?),
            Need::ScaleSet(id) => Answer::ScaleSet(cloud.scale_set(id).await?.map(Box::new)),
            Need::Members(set) => Answer::Members(Arc::new(cloud.members(set).await?)),
            Need::Recount(set) => Answer::Members(Arc::new(cloud.members(set).await?)),
            Need::InstanceNics(of) => Answer::InstanceNics(Arc::new(cloud.instance_nics(of).await?)),
            Need::Group(group) => Answer::Group(shared.group(group, wait).await?),
            Need::Runs(group) => Answer::Runs(shared.runs(group, wait).await?),
            Need::Part(id) => Answer::Part(cloud.part(id).await?.map(Box::new)),
            Need::Run(id) => Answer::Run(cloud.run(id).await?.map(Arc::new)),
            Need::RunWrites(id) => Answer::RunWrites(Arc::new(cloud.run_writes(id).await?)),
            Need::NodePool(group, name) => Answer::NodePool(cloud.node_pool(group, name).await?.map(Arc::new)),
            Need::Poll { subscription, operation } => Answer::Poll(cloud.poll(subscription, operation).await?),
            Need::Nics(group) => Answer::Nics(shared.nics(group, wait).await?),
            Need::NicsAtHand(group) => Answer::NicsAtHand(shared.nics_at_hand(group).await),
            Need::Ages(group) => Answer::Ages(shared.ages(group, wait).await?),
            Need::Log(group) => Answer::Log(shared.log(group, wait).await?),
            Need::Activity(group, from, to) => Answer::Activity(shared.activity(group, *from, *to, wait).await?),
            Need::Usages(place) => Answer::Usages(shared.usages(place, wait).await?),
            Need::Sizes(place) => Answer::Sizes(shared.sizes(place, wait).await?),
            Need::Roster(set) => Answer::Roster(self.pools.roster(set).await?),
            Need::Rejections(group) => Answer::Rejections(self.pools.rejections(group).await?),
            Need::Backoffs => Answer::Backoffs(self.in_force.list().await?),
            Need::Turn(id, lane) => Answer::Turn(cloud.turn(&id.group_path(), *lane, Urgency::Routine)),
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum ReadError {
    Cloud(#[from] CloudError),
    Store(#[from] StoreError),
}
