//! `priorities`: what the agent would write, printed once.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::Utc;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use super::agent::Place;
use crate::{
    agent::{Cluster, Holds, expander, pools_in},
    cli::{
        janitor::client::Client,
        output::{Exit, Output},
        setup::settings::Settings,
    },
    model::text::{decode_text, excerpt},
};

/// Kubernetes' own limit for a ConfigMap.
const LONGEST: u64 = 1 << 20;

/// Print the priority expander's ConfigMap as the holds call for it now; change nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor priorities
  vm-janitor priorities base.yaml --resource-group /subscriptions/<id>/resourceGroups/<name> > expander.yaml")]
pub struct Priorities {
    /// Your ConfigMap's manifest, or its `priorities` alone; - is standard input [default: the cluster's]
    #[arg(requires = "groups")]
    file: Option<String>,
    #[command(flatten)]
    place: Place,
}

impl Priorities {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let Place { namespace, mut groups } = self.place;
        let mut node_groups = Vec::new();
        let base = match &self.file {
            Some(file) => read(file, namespace).with_context(|| format!("cannot read {file}"))?,
            None => {
                let cluster = Cluster::connect(&namespace).await?;
                if groups.is_empty() {
                    cluster.census().await?.add_groups(&mut groups);
                }
                node_groups = cluster.node_groups().await?;
                cluster.config_map().await?
            }
        };
        let holds = Holds::of(&pools_in(&Client::new(settings)?, &groups).await?).named_as(&node_groups);
        let manifest = without_history(expander::plan(&base, &holds, Utc::now())?.config_map);
        let yaml = serde_saphyr::to_string(&manifest)?;
        out.show(&manifest, |_| yaml)?;
        Ok(Exit::Yes)
    }
}

fn read(file: &str, namespace: String) -> Result<ConfigMap> {
    let source: Box<dyn Read> =
        if file == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(LONGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST, "it is over 1 MiB");
    let text = decode_text(&bytes).replace("\r\n", "\n");
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&text, serde_saphyr::options! { with_snippet: false })
            .map_err(|why| anyhow!("it is not YAML: {}", excerpt(&why.render_with_formatter(&UserMessageFormatter))))?;
    let mut config_map = if documents.iter().any(|it| it.get("kind").is_some()) {
        among(&documents)?
    } else {
        let document = format!("{}\n", text.trim_matches('\n'));
        let metadata = ObjectMeta { name: Some(expander::NAME.into()), ..ObjectMeta::default() };
        ConfigMap { metadata, data: Some([(expander::PRIORITIES.into(), document)].into()), ..ConfigMap::default() }
    };
    config_map.metadata.namespace.get_or_insert(namespace);
    Ok(config_map)
}

/// The expander's ConfigMap, out of a file's manifests.
fn among(manifests: &[Value]) -> Result<ConfigMap> {
    let is_it = |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["name"] == expander::NAME;
    let found: Vec<_> = manifests.iter().filter(is_it).collect();
    let [manifest] = found[..] else { bail!("it must hold one ConfigMap {}, and has {}", expander::NAME, found.len()) };
    ConfigMap::deserialize(manifest).map_err(|why| anyhow!("its ConfigMap is malformed: {}", excerpt(&why.to_string())))
}

/// Leaves out what the API server and kubectl add, which has no place in a repository.
fn without_history(config_map: ConfigMap) -> ConfigMap {
    let ObjectMeta { name, namespace, labels, mut annotations, .. } = config_map.metadata;
    annotations
        .take_if(|all| all.remove("kubectl.kubernetes.io/last-applied-configuration").is_some() && all.is_empty());
    ConfigMap { metadata: ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() }, ..config_map }
}
