//! The calls to the Kubernetes API. `infra/kubernetes/rbac.yaml` allows exactly these.

use std::{error::Error as _, time::Duration};

use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{ConfigMap, Event, EventSource, Node},
    },
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};

use super::{Error, expander, holds, nodes::Census};
use crate::model::text::excerpt;

/// The name of the agent's Lease, and the author of its writes.
const AGENT: &str = "vm-janitor-agent";
const STATUS: &str = "cluster-autoscaler-status";
const PATIENCE: Duration = Duration::from_secs(10);
const NODES_A_PAGE: u32 = 250;

pub struct Cluster {
    client: Client,
    namespace: String,
}

impl Cluster {
    /// By the kubeconfig's current context or, with none, as the pod's service account.
    pub async fn connect(namespace: &str) -> Result<Self, Error> {
        // The library's errors can quote the kubeconfig, tokens and all.
        let mut config = Config::infer().await.map_err(|_| Error::NoCluster)?;
        config.default_retry = false;
        let client = Client::try_from(config).map_err(|_| Error::SignIn)?;
        Ok(Self { client, namespace: namespace.to_owned() })
    }

    pub async fn config_map(&self) -> Result<ConfigMap, Error> {
        let found = call("read the ConfigMap", self.api().get_opt(expander::NAME)).await?;
        found.ok_or_else(|| Error::NoConfigMap(self.namespace.clone()))
    }

    /// The autoscaler's names for its node groups. None if it writes no status, or the agent's role is older than this read.
    pub async fn node_groups(&self) -> Result<Vec<String>, Error> {
        let read = async {
            match self.api::<ConfigMap>().get_opt(STATUS).await {
                Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
                other => other,
            }
        };
        let data = call("read the autoscaler's status", read).await?.and_then(|status| status.data).unwrap_or_default();
        Ok(data.get("status").map(|status| holds::groups_in(status)).unwrap_or_default())
    }

    /// `false` if someone changed it since it was read.
    pub async fn write_config_map(&self, config_map: &ConfigMap) -> Result<bool, Error> {
        self.swap("write the ConfigMap", config_map).await
    }

    pub async fn lease(&self) -> Result<Lease, Error> {
        let found = call("read the Lease", self.api().get_opt(AGENT)).await?;
        found.ok_or_else(|| Error::NoLease(self.namespace.clone()))
    }

    /// `false` if someone changed it since it was read.
    pub async fn write_lease(&self, lease: &Lease) -> Result<bool, Error> {
        self.swap("write the Lease", lease).await
    }

    /// Every node as of now, or an error. With no `resourceVersion`, a list is never an old one from a cache.
    pub async fn census(&self) -> Result<Census, Error> {
        let (nodes, mut census) = (Api::<Node>::all(self.client.clone()), Census::default());
        let mut wanted = ListParams::default().limit(NODES_A_PAGE);
        loop {
            let page = call("list the nodes", nodes.list(&wanted)).await?;
            page.iter().for_each(|node| census.count(node));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => wanted = wanted.continue_token(&token),
                None => return Ok(census),
            }
        }
    }

    /// Records an Event on the ConfigMap. A failure is only logged, since the change has been made.
    pub async fn tell(&self, about: &ConfigMap, kind: &str, reason: &str, message: &str) {
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{AGENT}-")), ..ObjectMeta::default() },
            involved_object: about.object_ref(&()),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            message: Some(message.chars().take(1000).collect()),
            source: Some(EventSource { component: Some(AGENT.into()), host: None }),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        if let Err(error) = call("record an Event", self.api().create(&signed(), &event)).await {
            tracing::warn!("{error}");
        }
    }

    async fn swap<K: Namespaced>(&self, action: &'static str, object: &K) -> Result<bool, Error> {
        let swap = async {
            match self.api().replace(&object.name_any(), &signed(), object).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
                other => other.map(|_| true),
            }
        };
        call(action, swap).await
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

trait Namespaced:
    Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>
    + Clone
    + std::fmt::Debug
    + serde::Serialize
    + serde::de::DeserializeOwned
{
}

impl Namespaced for ConfigMap {}
impl Namespaced for Event {}
impl Namespaced for Lease {}

fn signed() -> PostParams {
    PostParams { field_manager: Some(AGENT.into()), ..PostParams::default() }
}

async fn call<T>(action: &'static str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let why = match tokio::time::timeout(PATIENCE, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => format!("{} ({})", status.message, status.code),
        Ok(Err(error)) => {
            let causes: Vec<_> = std::iter::successors(error.source(), |cause| (*cause).source()).collect();
            // A credential plugin's error quotes its command line and its output.
            if matches!(error, kube::Error::Auth(_)) || causes.iter().any(|it| it.is::<kube::client::AuthError>()) {
                return Err(Error::SignIn);
            }
            causes.last().map_or_else(|| error.to_string(), ToString::to_string)
        }
        Err(_) => "no answer in ten seconds".into(),
    };
    Err(Error::Kubernetes { action, why: excerpt(&why) })
}
