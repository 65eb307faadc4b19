//! The agent's decisions. `tests/blackbox/agent.rs` runs the whole of it against a real API server.

mod config_map;
mod nodes;

use std::time::Duration;

use axum::extract::State;

use super::health::{Pulse, alive};
use crate::{
    http::views::Pool,
    model::azure::Kind,
    rules::tests::fixtures::{at, id_in},
};

/// `name` or `group/name`, held for so many seconds.
fn pool(name: &str, held: Option<i64>) -> Pool {
    let (group, name) = name.split_once('/').unwrap_or(("fleet", name));
    Pool {
        id: id_in(group, Kind::ScaleSet, name),
        name: name.into(),
        flexible: false,
        location: "eastus".into(),
        size: None,
        zones: Vec::new(),
        priority: None,
        held: held.is_some(),
        until: held.map(at),
        backoffs: Vec::new(),
    }
}

#[tokio::test(start_paused = true)]
async fn the_agent_is_alive_until_its_loop_has_been_silent_for_five_minutes() {
    let (_, pulse) = tokio::sync::watch::channel(Pulse::default());
    for (wait, status) in [(299, 200), (1, 503)] {
        tokio::time::advance(Duration::from_secs(wait)).await;
        assert_eq!(alive(State(pulse.clone())).await.0, status);
    }
}
