//! Prometheus metrics. Every label's values come from an enum or from the operator, so the number of series is bounded.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::signals::Outage;
use crate::{
    model::{
        case::{Outcome, Reason, State},
        policy::Pause,
        signal::{Backoff, Change, Class},
        time::Time,
    },
    ports::CloudError,
    rules::pace::Lane,
};

type Labels = Vec<(&'static str, String)>;

/// What the store says, so that every instance gives the same.
pub struct Gauges {
    pub cases: Vec<(State, usize)>,
    pub backoffs: Vec<Backoff>,
    pub pauses: Vec<Pause>,
    pub hooks: Vec<(String, Option<Outage>)>,
    pub last_sweep: Option<Time>,
}

/// What this process has done.
#[derive(Default)]
pub struct Counters {
    events: Family<Labels, Counter>,
    decisions: Family<Labels, Counter>,
    signals: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    set_aside: Counter,
}

impl Counters {
    pub fn count_decision(&self, outcome: Outcome, reason: Reason) {
        self.decisions.get_or_create(&vec![("outcome", outcome.to_string()), ("reason", reason.to_string())]).inc();
    }

    pub fn count_signal(&self, class: Class, change: Change) {
        self.signals.get_or_create(&vec![("class", class.to_string()), ("change", change.to_string())]).inc();
    }

    pub fn count_call(&self, lane: Lane, error: Option<&CloudError>) {
        let result = match error {
            None => "ok",
            Some(CloudError::Throttled { .. } | CloudError::Paced { .. }) => "throttled",
            Some(CloudError::Refused { .. }) => "refused",
            Some(CloudError::Credential(_) | CloudError::Unavailable(_) | CloudError::Slow | CloudError::TooLong) => {
                "failed"
            }
        };
        self.calls.get_or_create(&vec![("lane", lane.to_string()), ("result", result.into())]).inc();
    }

    pub fn count_events(&self, accepted: usize, ignored: usize, rejected: usize) {
        for (result, count) in [("accepted", accepted), ("ignored", ignored), ("rejected", rejected)] {
            self.events.get_or_create(&vec![("result", result.into())]).inc_by(count as u64);
        }
    }

    pub fn count_set_aside(&self) {
        self.set_aside.inc();
    }

    /// These and the gauges, in the OpenMetrics text format.
    pub fn render(&self, gauges: &Gauges) -> String {
        let (cases, backoffs) = <(Family<Labels, Gauge>, Family<Labels, Gauge>)>::default();
        let (needing_a_person, paused, swept) = <(Gauge, Gauge, Gauge)>::default();
        for (state, count) in &gauges.cases {
            cases.get_or_create(&vec![("state", state.to_string())]).set(*count as i64);
        }
        for backoff in &gauges.backoffs {
            backoffs.get_or_create(&vec![("class", backoff.class.to_string())]).inc();
        }
        let (paused_since, hooks_up) = <(Family<Labels, Gauge>, Family<Labels, Gauge>)>::default();
        for pause in &gauges.pauses {
            let scope = pause.scope.as_ref().map_or(String::new(), ToString::to_string);
            paused_since.get_or_create(&vec![("scope", scope)]).set(pause.since.timestamp());
        }
        for (name, outage) in &gauges.hooks {
            hooks_up.get_or_create(&vec![("sink", name.clone())]).set(outage.is_none().into());
        }
        needing_a_person.set(gauges.backoffs.iter().filter(|backoff| backoff.needs_person).count() as i64);
        paused.set((!gauges.pauses.is_empty()).into());
        swept.set(gauges.last_sweep.map_or(0, |at| at.timestamp()));

        let mut registry = Registry::with_prefix("janitor");
        registry.register("events", "Events received, by result", self.events.clone());
        registry.register("messages_set_aside", "Unreadable messages of the intake queue", self.set_aside.clone());
        registry.register("decisions", "Decisions recorded, by outcome and reason", self.decisions.clone());
        registry.register("signals", "Backoffs set and cleared, by class", self.signals.clone());
        registry.register("arm_calls", "Resource Manager calls; a list counts once", self.calls.clone());
        registry.register("cases", "Unfinished cases, by state", cases);
        registry.register("backoffs", "Backoffs in force, by class", backoffs);
        registry.register("backoffs_needing_person", "Backoffs in force that waiting will not mend", needing_a_person);
        registry.register("sink_up", "0 while the last send to a webhook or chat has failed", hooks_up);
        registry.register("paused", "1 while deleting is paused anywhere", paused);
        registry.register("paused_since_timestamp_seconds", "When each pause began, by scope", paused_since);
        registry.register("last_sweep_timestamp_seconds", "When a sweep last finished", swept);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
