//! What `explain` shows, as the API gives it.

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        azure::ResourceId,
        case::{Decision, Outcome, Reason},
        policy::Pause,
        signal::Backoff,
        time::Time,
    },
    rules::ruling::{Check, Finding, Ruling},
};

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// An id, or a pool of single VMs.
    pub resource: String,
    pub exists: bool,
    pub paused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    pub verdicts: Vec<Judged>,
    /// Of a scale set: the members that have not failed, and stay.
    pub sound_members: usize,
    /// For what does not exist: its case's last decision on it.
    pub last_word: Option<Decision>,
    pub pool: Option<Growth>,
}

/// Whether a pool may grow.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub go: bool,
    pub verdict: String,
    /// Those that apply to any of its zones or sizes.
    pub backoffs: Vec<Backoff>,
    /// How many machines its quotas have room for.
    pub room: Option<u64>,
    pub failures: Vec<PastFailure>,
    pub what_to_do: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct PastFailure {
    pub at: Time,
    pub resource: String,
    pub code: String,
    pub correlation_id: Option<String>,
    /// It is listed because its hold applies to this pool too.
    pub of_another_pool: bool,
    /// It prints Azure's own message.
    pub command: String,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Judged {
    pub resource: ResourceId,
    pub verdict: Outcome,
    pub reason: Reason,
    pub sentence: String,
    pub until: Option<Time>,
    pub setting: Option<String>,
    pub rules: Vec<Rule>,
    /// What would become of its parts after it.
    pub parts: Vec<Judged>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Rule {
    pub rule: String,
    pub result: String,
    pub fact: String,
    pub setting: Option<String>,
}

impl Judged {
    pub fn of(ruling: Ruling, forecasts: Vec<Ruling>) -> Self {
        Self {
            verdict: ruling.outcome(),
            until: ruling.waits_until(),
            setting: ruling.setting.map(str::to_owned),
            rules: ruling.checks.iter().map(Rule::of).collect(),
            parts: forecasts.into_iter().map(|forecast| Self::of(forecast, Vec::new())).collect(),
            resource: ruling.resource,
            reason: ruling.reason,
            sentence: ruling.sentence,
        }
    }

    /// The rules know nothing of the budgets or of Azure's refusals. Its case does, and has this last word on it.
    pub fn held_back_by(&mut self, word: &Decision) {
        let is_a_brake =
            matches!(word.reason, Reason::BudgetSpent | Reason::NicReserved | Reason::Retrying | Reason::SetBusy);
        if self.verdict == Outcome::Delete
            && (word.outcome == Outcome::Blocked || word.outcome == Outcome::Wait && is_a_brake)
        {
            let budget = if self.resource.kind().is_machine() { "machines_per_hour" } else { "parts_per_hour" };
            self.setting = (word.reason == Reason::BudgetSpent).then(|| budget.into());
            self.verdict = word.outcome;
            self.reason = word.reason;
            self.sentence.clone_from(&word.sentence);
        }
    }
}

impl Rule {
    fn of(check: &Check) -> Self {
        let result = match check.finding {
            Finding::Pass => "pass",
            Finding::Wait(..) => "wait",
            Finding::Block(_) => "blocked",
            Finding::Keep(_) => "keep",
        };
        Self {
            rule: check.rule.into(),
            result: result.into(),
            fact: check.fact.clone(),
            setting: check.setting.map(str::to_owned),
        }
    }
}
