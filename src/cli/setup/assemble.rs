//! Puts a janitor together from the settings. Nothing here makes a call.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow, ensure};

use super::{
    settings::{Settings, host_port, variable},
    subscription::Subscription,
};
use crate::{
    azure::{
        Arm,
        credential::Credential,
        pacer::Pacer,
        storage::{Blobs, Connection, StorageQueues},
        transport::Transport,
        wire::Http,
    },
    clock::SteadyClock,
    doctor::Doctor,
    embedded::Embedded,
    engine::{Engine, Options, Outside, Ports},
    http::{App, keys::Keys},
    model::policy::Policy,
    ports::{Chat, Queues, Sink, Store},
    sinks::{ChatHook, QueueSink, Webhook, slack, teams},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Running the janitor, or checking that it could run.
    Run,
    /// Looking: this uses a janitor's state if there is one, and creates none.
    Look,
}

pub struct State {
    pub store: Arc<dyn Store>,
    pub queues: Arc<dyn Queues>,
    /// Those of the account that Event Grid writes to, if that is a second one.
    pub intake_queues: Option<Arc<dyn Queues>>,
    pub description: String,
    /// It outlives this process.
    pub is_kept: bool,
}

impl State {
    pub fn open(settings: &Settings, purpose: Purpose) -> Result<Self> {
        let intake = connect(settings, "JANITOR_INTAKE_STORAGE")?;
        if let Some(connection) = connect(settings, "AzureWebJobsStorage")? {
            return Ok(Self {
                description: format!("Azure Storage at {}", connection.host()),
                store: Arc::new(Blobs::new(&connection)?),
                queues: Arc::new(StorageQueues(connection)),
                intake_queues: intake.map(|connection| Arc::new(StorageQueues(connection)) as _),
                is_kept: true,
            });
        }
        ensure!(intake.is_none(), "JANITOR_INTAKE_STORAGE needs AzureWebJobsStorage too, for the janitor's own state");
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
        // The queues count only delays, so they have a clock of their own, which Azure's never moves.
        let embedded = Embedded::open(folder, Arc::new(SteadyClock::from_wall_clock()))
            .map_err(|error| anyhow!("{error}; JANITOR_STATE_DIR can name another folder"))?;
        let (embedded, place) = (Arc::new(embedded), folder.unwrap_or(Path::new("memory")).display());
        Ok(Self {
            store: embedded.clone(),
            queues: embedded,
            intake_queues: None,
            description: format!("SQLite in {place}"),
            is_kept: folder.is_some(),
        })
    }
}

/// `<setting>__clientId` picks the identity for that account, as it does for the Functions host.
fn connect(settings: &Settings, setting: &str) -> Result<Option<Connection>> {
    let Some(account) = settings.storage(setting)? else { return Ok(None) };
    let client_id = variable(&format!("{setting}__clientId"));
    let own_identity = |name: &str| client_id.clone().filter(|_| name == "AZURE_CLIENT_ID").or(variable(name));
    let (source, endpoint) = (settings.credential()?, settings.endpoint()?);
    let connection = Connection::new(account, || Credential::new(source, &endpoint, own_identity));
    connection.map(Some).map_err(|why| anyhow!(why))
}

pub async fn janitor(settings: &Settings, purpose: Purpose) -> Result<App> {
    let policy = settings.policy()?;
    let state = State::open(settings, purpose)?;
    join(settings, state, subscription(settings, purpose).await?, policy)
}

/// Only a run saves what it changes in the sandbox.
#[cfg_attr(not(feature = "sandbox"), expect(unused_variables))]
pub async fn subscription(settings: &Settings, purpose: Purpose) -> Result<Subscription> {
    ensure!(cfg!(feature = "sandbox") || !settings.sandbox, "this build has no sandbox");
    #[cfg(feature = "sandbox")]
    if settings.sandbox {
        let file = settings.state_folder()?.join("subscription.json");
        let sandbox = crate::sandbox::Sandbox::stories(Some(file.clone()), purpose == Purpose::Run).await;
        let sandbox = sandbox.map_err(|why| anyhow!("cannot open the sandbox {}: {why}", file.display()))?;
        return Subscription::simulated(sandbox);
    }
    Subscription::real(settings)
}

pub fn join(settings: &Settings, state: State, subscription: Subscription, policy: Policy) -> Result<App> {
    let arm = arm(settings, &subscription)?;
    let Subscription { credential, rehearsal, .. } = subscription;
    let ports = Ports {
        signal_queues: signal_queues(settings, &state)?,
        webhooks: settings.hook("JANITOR_WEBHOOK_URL")?.into_iter().map(|hook| Arc::new(Webhook(hook)) as _).collect(),
        chats: chats(settings)?,
        cloud: arm.clone(),
        store: state.store,
        queues: state.queues,
        intake_queues: state.intake_queues,
        clock: arm.clock(),
        outside: Outside::default(),
    };
    let engine = Arc::new(Engine::new(ports, options(policy)));
    let doctor = Doctor { engine: engine.clone(), arm, credential, storage: state.description };
    Ok(App { doctor, engine, keys: Keys::default(), rehearsal, takes_first_steps: false })
}

/// One that tells nobody of any failure.
pub fn silent_engine(arm: &Arc<Arm>, state: &State, policy: Policy, outside: Outside) -> Engine {
    let ports = Ports {
        cloud: arm.clone(),
        store: state.store.clone(),
        queues: state.queues.clone(),
        intake_queues: None,
        signal_queues: Vec::new(),
        webhooks: Vec::new(),
        chats: Vec::new(),
        clock: arm.clock(),
        outside,
    };
    Engine::new(ports, options(policy))
}

fn options(policy: Policy) -> Options {
    Options { policy, instance: uuid::Uuid::new_v4().simple().to_string() }
}

pub fn arm(settings: &Settings, Subscription { endpoint, tokens, .. }: &Subscription) -> Result<Arc<Arm>> {
    let (clock, wire) = (Arc::new(SteadyClock::from_wall_clock()), Arc::new(Http::default()));
    let pacer = Pacer::new(settings.arm_share()?);
    Ok(Arc::new(Arm::new(Transport { endpoint: endpoint.clone(), tokens: tokens.clone(), wire, clock, pacer })))
}

fn chats(settings: &Settings) -> Result<Vec<Arc<dyn Chat>>> {
    let on_slack = settings.hook("JANITOR_SLACK_URL")?.map(|hook| ChatHook { hook, format: slack });
    let on_teams = settings.hook("JANITOR_TEAMS_URL")?.map(|hook| ChatHook { hook, format: teams });
    Ok(on_slack.into_iter().chain(on_teams).map(|chat| Arc::new(chat) as _).collect())
}

fn signal_queues(settings: &Settings, state: &State) -> Result<Vec<Arc<dyn Sink>>> {
    let encoding = settings.signal_encoding()?;
    let queue = |name| Arc::new(QueueSink { queues: state.queues.clone(), name, encoding }) as _;
    Ok(settings.signal_queues()?.into_iter().map(queue).collect())
}
