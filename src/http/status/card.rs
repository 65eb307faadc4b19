//! A case in a few lines.

use std::collections::BTreeMap;

use crate::{
    model::{
        azure::ResourceId,
        case::{Case, Decision, Outcome, State},
    },
    rules::review,
};

/// Of one case, in a list. Its own page has the rest.
const MOST_LINES: usize = 5;

pub struct Card {
    pub case: Case,
    pub lines: Vec<Line>,
    /// How many more lines there would be.
    pub more: usize,
}

pub struct Line {
    pub outcome: Outcome,
    /// Its outcome, or `Waiting: paused`.
    pub head: String,
    pub what: String,
    pub why: String,
}

impl Line {
    pub fn of(decision: &Decision) -> Self {
        let head = match decision.outcome {
            Outcome::Wait => format!("Waiting: {}", decision.reason),
            outcome => outcome.to_string(),
        };
        Self { outcome: decision.outcome, head, what: decision.resource.label(), why: decision.sentence.clone() }
    }
}

impl Card {
    /// What needs a person, and what waits; else what went and why; and then what became of its machines, before any part.
    pub fn of(case: Case) -> Self {
        let mut lines: Vec<_> = case.work.blocked.values().map(Line::of).collect();
        if case.state == State::Open {
            lines.extend(what_waits(&case.work.decisions));
        }
        if case.state != State::Open || lines.is_empty() {
            let is_current = |it: &Decision| case.state != State::Open || it.at >= case.since;
            lines.extend(what_went(
                &case.work.decisions.iter().filter(|it| is_current(it)).cloned().collect::<Vec<_>>(),
            ));
        }
        if lines.is_empty() {
            let of_cleanup = || case.work.decisions.iter().rev().filter(|it| !it.outcome.is_about_cause());
            let of_a_machine = of_cleanup().find(|it| it.resource.kind().is_machine());
            lines.extend(of_a_machine.or(of_cleanup().next()).or(case.work.decisions.last()).map(Line::of));
        }
        Self::with(case, lines)
    }

    pub fn of_reported(case: Case) -> Self {
        let last_words = review::last_words(&case.work.decisions).into_iter();
        let lines = last_words.filter(|word| case.work.promises.contains_key(&word.resource)).map(Line::of).collect();
        Self::with(case, lines)
    }

    /// The last word on each resource that `is_wanted`, with how many others its case has. If the case itself is
    /// wanted, its usual lines.
    pub fn of_found(case: Case, is_wanted: impl Fn(&ResourceId) -> bool) -> Self {
        let last_words = review::last_words(&case.work.decisions);
        let wanted = last_words.iter().filter(|word| is_wanted(&word.resource)).take(MOST_LINES);
        let lines: Vec<_> = wanted.map(|word| Line::of(word)).collect();
        let more = last_words.len() - lines.len();
        if lines.is_empty() || is_wanted(&case.resource) { Self::of(case) } else { Self { case, lines, more } }
    }

    fn with(case: Case, mut lines: Vec<Line>) -> Self {
        let more = lines.len().saturating_sub(MOST_LINES);
        lines.truncate(MOST_LINES);
        Self { case, lines, more }
    }
}

/// One line for each reason.
pub fn what_waits(decisions: &[Decision]) -> Vec<Line> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for word in review::last_words(decisions).into_iter().filter(|word| word.outcome == Outcome::Wait) {
        by_reason.entry(word.reason.to_string()).or_default().push(word);
    }
    let line = |waiting: Vec<&Decision>| {
        let (newest, others) = waiting.split_last()?;
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        Some(Line { what: newest.resource.label() + &others, ..Line::of(newest) })
    };
    by_reason.into_values().filter_map(line).collect()
}

/// One line for each kind and reason, machines first.
pub fn what_went(decisions: &[Decision]) -> Vec<Line> {
    let removals = review::removals(decisions);
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for removal in &removals {
        let kind = removal.gone.resource.kind();
        alike.entry((!kind.is_machine(), kind.noun(), removal.sentence())).or_default().push(removal.gone);
    }
    let line = |((_, noun, why), gone): ((bool, &str, &str), Vec<&Decision>)| {
        let what = if let [only] = gone[..] { only.resource.label() } else { format!("{} {noun}s", gone.len()) };
        Line { outcome: Outcome::Gone, head: Outcome::Gone.to_string(), what, why: why.to_owned() }
    };
    alike.into_iter().map(line).collect()
}
