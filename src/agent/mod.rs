//! The agent in a Kubernetes cluster: it demotes held pools for cluster-autoscaler, and sends the rosters.

mod cluster;
pub mod expander;
mod health;
mod holds;
mod lead;
mod nodes;
mod priorities;
mod rosters;
mod steering;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::{
    net::TcpListener,
    sync::{Mutex, watch},
};
use tokio_util::sync::CancellationToken;

use self::{expander::Obstacle, lead::Lead, nodes::Census, steering::Steering};
use crate::{
    http::views::{Pool, RosterBody},
    model::azure::ScopePath,
};

pub use self::{cluster::Cluster, holds::Holds, steering::restore};

/// An error is a sentence.
#[async_trait]
pub trait Janitor: Send + Sync {
    async fn pools(&self, within: &ScopePath) -> Result<Vec<Pool>, String>;
    async fn send_roster(&self, roster: RosterBody) -> Result<(), String>;
}

/// A variant's name is the reason of its Event.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    #[error("no Kubernetes cluster is set up: there is no readable kubeconfig (KUBECONFIG), and this is not a pod")]
    NoCluster,
    #[error("the credentials for Kubernetes cannot be used; `kubectl get nodes` will say why")]
    SignIn,
    #[error("cannot {action}: {why}")]
    #[strum(serialize = "KubernetesFailed")]
    Kubernetes { action: &'static str, why: String },
    #[error("the namespace {0} has no ConfigMap {name}; create it, or give --namespace", name = expander::NAME)]
    NoConfigMap(String),
    #[error("the namespace {0} has no Lease for the agent; apply infra/kubernetes/rbac.yaml")]
    NoLease(String),
    #[error(transparent)]
    #[strum(serialize = "PrioritiesUnchanged")]
    Obstacle(#[from] Obstacle),
    #[error("{0}")]
    #[strum(serialize = "JanitorFailed")]
    Janitor(String),
    #[error("no node has an azure:// providerID to tell where the cluster's pools are; give --resource-group")]
    NoGroup,
    #[error("the janitor lists no scale set in {0}; its policy needs a scope there, in report mode at least")]
    NoPools(String),
    #[error("the node {0} has no azure:// providerID yet, and could be a member of any pool")]
    UnplacedNode(String),
    #[error("the list of nodes was over 30 seconds old by the time that it could be sent")]
    StaleNodes,
    #[error("the janitor lists no scale set {0} in the cluster's resource groups (--own-pool)")]
    UnknownPool(String),
    #[error("several scale sets are named {0}; give --own-pool the id of this cluster's")]
    AmbiguousPool(String),
    #[error("rosters are withheld: {0}")]
    RostersWithheld(String),
}

pub struct Options {
    pub interval: Duration,
    /// Where the cluster's pools are. With none, where its nodes are.
    pub groups: Vec<ScopePath>,
    pub rosters: bool,
    /// The names or ids of pools that are this cluster's although no node shows it.
    pub own_pools: Vec<String>,
    pub dry_run: bool,
}

pub struct Agent {
    cluster: Cluster,
    janitor: Box<dyn Janitor>,
    options: Options,
    /// The resource groups in which nodes have been seen.
    groups: Mutex<Vec<ScopePath>>,
}

impl Agent {
    pub fn new(cluster: Cluster, janitor: Box<dyn Janitor>, options: Options) -> Self {
        Self { cluster, janitor, options, groups: Mutex::default() }
    }

    /// Runs until `stop`. It leaves the ConfigMap as it is, for the next agent to carry on.
    pub async fn run(&self, identity: String, health: TcpListener, stop: CancellationToken) {
        let (pulse, watcher) = watch::channel(health::Pulse::default());
        tokio::spawn(crate::http::listen::serve(health, health::router(watcher), stop.clone()));
        let mut lead = Lead::new(identity, (self.options.interval * 6).max(Duration::from_secs(3)));
        let (trouble, roster_trouble) = watch::channel(None);
        let steering = Steering::new(self, &mut lead).run(pulse, roster_trouble);
        stop.run_until_cancelled(futures::future::join(steering, rosters::run(self, trouble))).await;
        if !self.options.dry_run
            && let Err(error) = lead.resign(&self.cluster).await
        {
            tracing::warn!("{error}");
        }
    }

    async fn census(&self) -> Result<Census, Error> {
        let census = self.cluster.census().await?;
        census.add_groups(&mut *self.groups.lock().await);
        Ok(census)
    }

    async fn holds(&self) -> Result<Holds, Error> {
        Ok(Holds::of(&self.pools().await?).named_as(&self.cluster.node_groups().await?))
    }

    /// The scale sets that may be this cluster's. Another cluster's can have the same names.
    async fn pools(&self) -> Result<Vec<Pool>, Error> {
        if !self.options.groups.is_empty() {
            return pools_in(&*self.janitor, &self.options.groups).await;
        }
        if self.groups.lock().await.is_empty() {
            self.census().await?;
        }
        let groups = self.groups.lock().await.clone();
        pools_in(&*self.janitor, &groups).await
    }
}

/// The scale sets in these groups. To find none is an error, since then no hold could ever take effect.
pub async fn pools_in(janitor: &dyn Janitor, groups: &[ScopePath]) -> Result<Vec<Pool>, Error> {
    if groups.is_empty() {
        return Err(Error::NoGroup);
    }
    let lists = try_join_all(groups.iter().map(|group| janitor.pools(group))).await.map_err(Error::Janitor)?;
    let mut pools = lists.concat();
    // An older janitor lists them all.
    pools.retain(|pool| groups.iter().any(|group| group.covers(&pool.id.group_path())));
    let places = || groups.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if pools.is_empty() { Err(Error::NoPools(places())) } else { Ok(pools) }
}
