//! The loop that lists the nodes, and tells the janitor which members of each pool have registered.
//!
//! A member that no roster names can be deleted, and a silence deletes nothing. So in any doubt, none is sent.

use std::{collections::BTreeSet, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::{Agent, Error};
use crate::{
    http::views::{Pool, RosterBody},
    model::azure::ResourceId,
};

/// The janitor takes a roster to be true of the moment when it arrives.
const OLDEST_LIST: Duration = Duration::from_secs(30);
/// Five rosters in a row can be lost before the janitor's five minutes are up.
const LONGEST_PAUSE: Duration = Duration::from_secs(45);

/// `trouble` is why the last round left rosters unsent, for the other loop to report.
pub async fn run(agent: &Agent, trouble: watch::Sender<Option<String>>) {
    let (mut proven, mut told) = (BTreeSet::new(), None);
    loop {
        let outcome = round(agent, &mut proven).await;
        let news = outcome.as_ref().ok().map(|pools| news(pools, agent.options.dry_run));
        if let Some(sentence) = news.as_ref().filter(|_| news != told) {
            tracing::info!("{sentence}");
        }
        told = news;
        trouble.send_replace(outcome.err().map(|error| error.to_string()));
        tokio::time::sleep((agent.options.interval * 9).min(LONGEST_PAUSE)).await;
    }
}

fn news(sent: &[Pool], dry_run: bool) -> String {
    let pools = sent.iter().map(|pool| pool.id.as_str()).collect::<Vec<_>>().join(", ");
    match (sent.is_empty(), dry_run) {
        (true, _) => "sending no rosters".into(),
        (false, true) => format!("dry run: would send the rosters of {pools}"),
        (false, false) => format!("sending the rosters of {pools}"),
    }
}

/// Returns the pools that it sent. One that is `proven` to be this cluster's stays so when it is scaled to zero.
async fn round(agent: &Agent, proven: &mut BTreeSet<ResourceId>) -> Result<Vec<Pool>, Error> {
    let began = Instant::now();
    let census = agent.census().await?;
    if !agent.options.rosters {
        return Ok(Vec::new());
    }
    let mut pools = agent.pools().await?;
    let claimed: Vec<_> = agent.options.own_pools.iter().map(|given| named(&pools, given)).collect();
    proven.retain(|id| pools.iter().any(|pool| pool.id == *id));
    proven.extend(pools.iter().filter(|pool| census.proves_ours(pool)).map(|pool| pool.id.clone()));
    pools.retain(|pool| proven.contains(&pool.id) || claimed.iter().flatten().any(|id| *id == pool.id));
    if let Some(node) = census.unplaced {
        return Err(Error::UnplacedNode(node));
    }
    if began.elapsed() > OLDEST_LIST {
        return Err(Error::StaleNodes);
    }
    let rosters = pools.iter().filter(|_| !agent.options.dry_run);
    let rosters = rosters.map(|pool| RosterBody { pool: pool.id.clone(), registered: census.roster(pool) });
    let sent = futures::future::join_all(rosters.map(|roster| agent.janitor.send_roster(roster))).await;
    sent.into_iter().collect::<Result<(), _>>().map_err(Error::Janitor)?;
    claimed.into_iter().find_map(Result::err).map_or(Ok(pools), Err)
}

/// The one set that `--own-pool` means. Another cluster's can have the same name.
pub fn named(pools: &[Pool], given: &str) -> Result<ResourceId, Error> {
    let is_meant = |id: &&ResourceId| [id.name(), id.as_str()].iter().any(|it| it.eq_ignore_ascii_case(given));
    match pools.iter().map(|pool| &pool.id).filter(is_meant).collect::<BTreeSet<_>>() {
        meant if meant.len() > 1 => Err(Error::AmbiguousPool(given.into())),
        meant => meant.into_iter().next().cloned().ok_or_else(|| Error::UnknownPool(given.into())),
    }
}
