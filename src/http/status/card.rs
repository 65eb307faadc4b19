//! A case in a few lines.

use std::collections::BTreeMap;

use crate::{
    model::case::{Case, Decision, Outcome},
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
    pub what: String,
    pub why: String,
}

impl Line {
    pub fn of(decision: &Decision) -> Self {
        Self { outcome: decision.outcome, what: decision.resource.label(), why: decision.sentence.clone() }
    }
}

impl Card {
    /// What needs a person; else what went and why; and then what became of its machines, before any part.
    pub fn of(case: Case) -> Self {
        let mut lines: Vec<_> = case.work.blocked.values().map(Line::of).collect();
        lines.extend(what_went(&case.work.decisions));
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

    fn with(case: Case, mut lines: Vec<Line>) -> Self {
        let more = lines.len().saturating_sub(MOST_LINES);
        lines.truncate(MOST_LINES);
        Self { case, lines, more }
    }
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
        Line { outcome: Outcome::Gone, what, why: why.to_owned() }
    };
    alike.into_iter().map(line).collect()
}
