//! `demo`: a real janitor over the sandbox, with its story read back from the API and the signal queue.

use std::{fmt::Write, time::Duration};

use anyhow::{Context, Result};
use chrono::Utc;
use reqwest::Method;
use serde::Serialize;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cli::{
        janitor::{client::Client, replay::await_cases},
        output::{self, Exit, Output, table, timeline},
        serve::serve,
        setup::{
            assemble::{self, State},
            settings::Settings,
            subscription::Subscription,
        },
    },
    http::views::{CaseView, Intake},
    model::{
        azure::ResourceId,
        case::Outcome,
        policy::{Policy, file::Switches},
        signal::Signal,
        time::spoken,
    },
    ports::Queues,
    rules::signals::question::Answer,
    sandbox::{Sandbox, stories},
};

const PATIENCE: Duration = Duration::from_secs(25);

#[derive(Serialize)]
struct Story {
    cases: Vec<CaseView>,
    signals: Vec<Signal>,
    /// By zone.
    checks: Vec<(&'static str, Answer)>,
    remaining: Vec<String>,
}

/// It reads no setting, so nothing on this machine can point it at Azure.
pub async fn run(out: Output) -> Result<Exit> {
    let settings = Settings::of_demo();
    let policy = Policy::parse(&stories::policy(), Switches::default())?;
    let (sandbox, state) = (Sandbox::stories(None, false).await?, State::embedded(None)?);
    let (queues, queue) = (state.queues.clone(), settings.signal_queues()?.concat());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = Client::local(listener.local_addr()?)?;
    let app = assemble::join(&settings, state, Subscription::simulated(sandbox.clone())?, policy)?;
    tokio::spawn(serve(app, listener, true, CancellationToken::new()));

    output::remark("Provoking five failures in a simulated subscription. This takes about ten seconds.");
    let told = timeout(PATIENCE, provoke_in_turn(&client, queues.as_ref(), &queue));
    let cases = told.await.context("the demo did not finish in 25 s")??;

    let signals = queues.peek(&queue).await?.iter().map(|message| Signal::parse(message)).collect::<Result<_, _>>()?;
    let mut checks = Vec::new();
    for zone in [stories::SOLD_OUT_ZONE, "1"] {
        let question = [
            ("subscription", stories::subscription()),
            ("location", stories::LOCATION),
            ("size", stories::SIZE),
            ("zone", zone),
        ];
        checks.push((zone, client.get("check", &question.map(|(name, value)| (name, value.to_owned()))).await?));
    }
    out.show(&Story { cases, signals, checks, remaining: sandbox.resources() }, |story| {
        tell(story).unwrap_or_default()
    })?;
    Ok(Exit::Yes)
}

/// Each story begins when the one before it has been signalled. Gives the case in which each one ends.
async fn provoke_in_turn(client: &Client, queues: &dyn Queues, queue: &str) -> Result<Vec<CaseView>> {
    let mut opened = Vec::new();
    for (_, event) in stories::events(Utc::now()) {
        let before = queues.peek(queue).await?.len();
        let intake: Intake = client.send(client.request(Method::POST, "events").json(&event.to_json())).await?;
        opened.push(intake.cases);
        while queues.peek(queue).await?.len() == before {
            sleep(Duration::from_millis(20)).await;
        }
    }
    let mut cases = Vec::new();
    for ids in opened {
        cases.extend(await_cases(client, &ids, PATIENCE).await?.into_iter().flatten().last());
    }
    Ok(cases)
}

fn tell(story: &Story) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for ((title, _), case) in stories::events(Utc::now()).iter().zip(&story.cases) {
        // A step that notes a wait and signals sends the signal before it saves either.
        let mut decisions = case.decisions.clone().unwrap_or_default();
        decisions.sort_by_key(|decision| decision.outcome != Outcome::Signal);
        write!(text, "\n{title}\n{}\n", timeline(&decisions))?;
    }
    let signal = |Signal { backoff, .. }: &Signal| {
        [
            backoff.class.to_string(),
            spoken(backoff.until - backoff.since),
            backoff.evidence.to_string(),
            backoff.applies_to.label(),
        ]
    };
    write!(
        text,
        "\nOn the signal queue\n{}\n",
        table(["CLASS", "HOLD", "EVIDENCE", "STOP ASKING FOR"], story.signals.iter().map(signal))
    )?;
    text.push_str("\nA scheduler asks before its next request\n");
    for (zone, answer) in &story.checks {
        writeln!(text, " {} in zone {zone}? {}", stories::SIZE, if answer.go { "go" } else { "hold" })?;
    }
    let left: Vec<_> =
        story.remaining.iter().filter_map(|id| id.parse().ok()).map(|id: ResourceId| id.label()).collect();
    write!(text, "\nStill there\n {}\n\nNext: vm-janitor serve --sandbox", left.join(", "))?;
    Ok(text)
}
