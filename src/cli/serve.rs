//! `serve`: the HTTP server and, where no Functions host drives them, the worker and the sweep's timer.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    output::Exit,
    setup::{
        assemble::{self, Purpose, State},
        settings::{Settings, host_port, own_keys},
        stop::stop_on_signal,
    },
};
use crate::{
    http::{self, App, keys::Keys},
    rules::warnings,
};

/// Any step can be cut off, so one that is slower than this is not waited for.
const SHUTDOWN: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vm-janitor serve --sandbox\n  vm-janitor serve --policy-file janitor.toml")]
pub struct Serve {
    /// With --sandbox: serve the subscription on this loopback port, for Microsoft's SDKs, az and Terraform
    #[cfg(feature = "sandbox")]
    #[arg(long, value_name = "PORT")]
    https_port: Option<u16>,
}

impl Serve {
    pub async fn run(self, settings: &Settings) -> Result<Exit> {
        let hosted = host_port()
            .map(|port| port.trim().parse::<u16>())
            .transpose()
            .context("FUNCTIONS_CUSTOMHANDLER_PORT is not a port")?;
        // The host checks function keys itself, and sends none with its own invocations.
        let (address, keys) = match hosted {
            Some(port) => (SocketAddr::from((Ipv4Addr::LOCALHOST, port)), Keys::default()),
            None => (settings.listen()?, own_keys()?),
        };
        ensure!(
            address.ip().is_loopback() || !keys.is_empty(),
            "JANITOR_LISTEN is {address}, beyond loopback, which needs JANITOR_API_KEY"
        );
        #[cfg(feature = "sandbox")]
        ensure!(settings.sandbox || self.https_port.is_none(), "--https-port needs --sandbox");
        let stop = stop_on_signal()?;
        let (policy, state) = (settings.policy()?, State::open(settings, Purpose::Run)?);
        let subscription = assemble::subscription(settings, Purpose::Run).await?;
        #[cfg(feature = "sandbox")]
        let sandbox = subscription.sandbox.clone();
        let app =
            App { keys, takes_first_steps: hosted.is_some(), ..assemble::join(settings, state, subscription, policy)? };
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} (JANITOR_LISTEN)"))?;
        let address = listener.local_addr()?;

        let policy = &app.engine.policy;
        tracing::info!(%address, state = app.doctor.storage, credential = app.doctor.credential, "vm-janitor {} is listening", env!("CARGO_PKG_VERSION"));
        policy.listed().for_each(|(path, scope)| tracing::info!("{} mode in {path}", scope.mode));
        policy.fallback.iter().for_each(|_| tracing::info!("no policy: report mode everywhere, so nothing is deleted"));
        warnings::futile(policy).iter().for_each(|warning| tracing::warn!("{warning}"));
        #[cfg(feature = "sandbox")]
        if let Some(sandbox) = sandbox {
            super::sandbox::welcome(&sandbox, self.https_port, address, settings).await?;
        }
        serve(app, listener, hosted.is_none(), stop).await?;
        tracing::info!("stopped");
        Ok(Exit::Yes)
    }
}

/// Serves until `stop`. With `drive`, it also works off the queues and sweeps.
pub async fn serve(app: App, listener: TcpListener, drive: bool, stop: CancellationToken) -> std::io::Result<()> {
    let (engine, app) = (app.engine.clone(), Arc::new(app));
    let tasks = drive.then(|| {
        [
            tokio::spawn(engine.worker.clone().run_queue(stop.clone())),
            tokio::spawn(engine.worker.clone().run_timer(stop.clone())),
            tokio::spawn(http::queued::run(app.clone(), stop.clone())),
        ]
    });
    let finished = async {
        http::listen::serve(listener, http::router(app), stop.clone()).await;
        futures::future::try_join_all(tasks.into_iter().flatten()).await?;
        Ok(())
    };
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(SHUTDOWN).await;
    };
    tokio::select! {
        result = finished => result,
        () = out_of_time => Ok(()),
    }
}
