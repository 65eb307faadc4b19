//! A case's last few failures, for a person who asks why its pool does not grow.

use std::cmp::Reverse;

use chrono::{SecondsFormat, TimeDelta};

use crate::model::{
    azure::{ResourceId, is_name},
    case::{RecentFailure, Unexplained, Work},
    signal::Failure,
};

pub const MOST_RECENT: usize = 5;

impl Work {
    /// `event` is the one that told of it, if any has.
    pub fn note_recent(&mut self, failure: &Failure, event: Option<&Unexplained>) {
        let correlation = event.and_then(|event| event.correlation.clone()).filter(|id| is_name(id) && id.len() <= 100);
        let new = RecentFailure {
            at: failure.at,
            resource: failure.resource.clone(),
            code: failure.diagnosis.code.clone(),
            correlation,
        };
        let recent = &mut self.signalling.recent;
        match recent.iter_mut().find(|known| known.at == new.at && known.resource == new.resource) {
            Some(known) => known.correlation = known.correlation.take().or(new.correlation),
            None => recent.push(new),
        }
        recent.sort_by_key(|failure| Reverse(failure.at));
        recent.truncate(MOST_RECENT);
    }
}

impl RecentFailure {
    /// The command that prints Azure's own message, which the janitor never keeps.
    pub fn command(&self) -> String {
        let Ok(id) = self.resource.parse::<ResourceId>() else { return String::new() };
        let which = match &self.correlation {
            Some(correlation) => format!("--correlation-id '{correlation}'"),
            None => format!("--resource-id '{}'", id.top_level()),
        };
        let from = (self.at - TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Secs, true);
        format!(
            "az monitor activity-log list --subscription {} {which} --start-time {from} --status Failed --query '[].properties.statusMessage' --output tsv",
            id.subscription()
        )
    }
}
