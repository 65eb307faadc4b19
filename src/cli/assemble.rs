//! Puts a janitor together from the settings. Nothing here makes a call.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow, ensure};

use super::settings::{Settings, host_port, variable};
use crate::{
    azure::{
        Arm,
        credential::{Credential, Tokens},
        storage::{Blobs, Connection, StorageQueues},
        transport::{Endpoint, Http, Transport},
    },
    doctor::Doctor,
    embedded::Embedded,
    engine::{Engine, Options, Ports},
    http::{App, Rehearsal},
    ports::{Queues, Store, SystemClock},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Running the janitor, or checking that it could run.
    Run,
    /// Looking: this uses a janitor's state if there is one, and creates none.
    Look,
}

pub struct State {
    store: Arc<dyn Store>,
    pub queues: Arc<dyn Queues>,
    description: String,
}

impl State {
    pub fn open(settings: &Settings, purpose: Purpose) -> Result<Self> {
        if let Some(account) = settings.storage()? {
            let description = format!("Azure Storage at {}", account.host());
            let own_identity = |name: &str| {
                variable("AzureWebJobsStorage__clientId").filter(|_| name == "AZURE_CLIENT_ID").or(variable(name))
            };
            let (source, endpoint) = (settings.credential()?, settings.endpoint()?);
            let connection = Connection::new(account, || Credential::new(source, &endpoint, own_identity))
                .map_err(|why| anyhow!(why))?;
            return Ok(Self {
                store: Arc::new(Blobs::new(&connection)?),
                queues: Arc::new(StorageQueues(connection)),
                description,
            });
        }
        ensure!(
            host_port().is_none(),
            "under the Functions host, state must be in Azure Storage: set AzureWebJobsStorage or AzureWebJobsStorage__accountName"
        );
        match purpose {
            Purpose::Run => Self::embedded(Some(&settings.state_folder()?)),
            Purpose::Look => {
                Self::embedded(settings.state_folder().ok().filter(|folder| Embedded::exists_in(folder)).as_deref())
            }
        }
    }

    pub fn embedded(folder: Option<&Path>) -> Result<Self> {
        let embedded = Embedded::open(folder, Arc::new(SystemClock))
            .map_err(|error| anyhow!("{error}; JANITOR_STATE_DIR can name another folder"))?;
        let (embedded, place) = (Arc::new(embedded), folder.unwrap_or(Path::new("memory")).display());
        Ok(Self { store: embedded.clone(), queues: embedded, description: format!("SQLite in {place}") })
    }
}

/// A Resource Manager, and how to sign in to it.
pub struct Subscription {
    pub endpoint: Endpoint,
    pub tokens: Arc<dyn Tokens>,
    pub credential: String,
    pub rehearsal: Option<Rehearsal>,
}

pub async fn janitor(settings: &Settings, purpose: Purpose) -> Result<App> {
    ensure!(cfg!(feature = "sandbox") || !settings.sandbox, "this build has no sandbox");
    let options = settings.options(settings.policy()?)?;
    let state = State::open(settings, purpose)?;
    #[cfg(feature = "sandbox")]
    if settings.sandbox {
        let sandbox = super::sandbox::saved(&settings.state_folder()?, purpose).await?;
        return Ok(join(state, super::sandbox::subscription(sandbox)?, options));
    }
    let (endpoint, source) = (settings.endpoint()?, settings.credential()?);
    let tokens = Arc::new(Credential::new(source, &endpoint, variable).map_err(|why| anyhow!(why))?);
    Ok(join(state, Subscription { endpoint, tokens, credential: source.to_string(), rehearsal: None }, options))
}

pub fn join(
    state: State,
    Subscription { endpoint, tokens, credential, rehearsal }: Subscription,
    options: Options,
) -> App {
    let (clock, wire) = (Arc::new(SystemClock), Arc::new(Http::default()));
    let arm = Arc::new(Arm::new(Transport { endpoint, tokens, wire, clock: clock.clone() }));
    let engine =
        Arc::new(Engine::new(Ports { cloud: arm.clone(), store: state.store, queues: state.queues, clock }, options));
    App {
        doctor: Doctor { engine: engine.clone(), arm, credential, storage: state.description },
        engine,
        api_key: None,
        rehearsal,
    }
}
