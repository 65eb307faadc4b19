//! What the canary works with: Azure and a running janitor, or the sandbox and a janitor of its own.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    azure::{Arm, endpoint::is_loopback},
    cli::{
        janitor::client::Client,
        serve::serve,
        setup::{
            assemble::{self, State},
            settings::Settings,
            subscription::Subscription,
        },
    },
    model::{
        azure::ScopePath,
        policy::{Policy, file::Switches},
    },
    sandbox::{Sandbox, stories},
};

pub struct Setup {
    pub arm: Arc<Arm>,
    pub janitor: Client,
    pub group: ScopePath,
    /// Between two looks at anything that is waited for.
    pub poll: Duration,
}

impl Setup {
    pub async fn new(settings: &Settings, group: Option<&str>) -> Result<Self> {
        if settings.sandbox {
            return Self::simulated().await;
        }
        let group = find_group(group.context("name a resource group that the janitor watches")?, settings)?;
        let subscription = Subscription::real(settings)?;
        let poll = Duration::from_millis(if is_loopback(subscription.endpoint.url()) { 250 } else { 3000 });
        Ok(Self { arm: assemble::arm(settings, &subscription)?, janitor: Client::new(settings)?, group, poll })
    }

    /// As the demo, it reads no setting.
    async fn simulated() -> Result<Self> {
        let settings = Settings::of_demo();
        let sandbox = Sandbox::stories(None, false).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let janitor = Client::local(listener.local_addr()?)?;
        sandbox.deliver_events_to(format!("{}/api/events", janitor.place()));

        let subscription = Subscription { rehearsal: None, ..Subscription::simulated(sandbox)? };
        let arm = assemble::arm(&settings, &subscription)?;
        let policy = Policy::parse(&stories::policy(), Switches::default())?;
        let app = assemble::join(&settings, State::embedded(None)?, subscription, policy)?;
        tokio::spawn(serve(app, listener, true, CancellationToken::new()));
        Ok(Self { arm, janitor, group: stories::group().parse()?, poll: Duration::from_millis(250) })
    }
}

fn find_group(named: &str, settings: &Settings) -> Result<ScopePath> {
    let mut id = named.to_owned();
    if !named.contains('/') {
        let policy = settings.policy()?;
        let mut subscriptions: Vec<_> = policy.outermost_paths().iter().map(|path| path.subscription()).collect();
        subscriptions.dedup();
        let [subscription] = subscriptions[..] else {
            bail!("give the group's id, which `az group show --name <name> --query id -o tsv` prints");
        };
        id = format!("/subscriptions/{subscription}/resourceGroups/{}", named.trim());
    }
    Some(id.parse::<ScopePath>()?).filter(|path| path.group().is_some()).context("name a group, not a subscription")
}
