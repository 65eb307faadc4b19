//! Which hints reach a case, and what they do to it.

use super::part::eligibility::OLDEST_EVENT;
use crate::model::{
    azure::Kind,
    case::{Case, Heard, Hint, News, NicSearch, State},
    policy::Policy,
    signal::Backoff,
    time::Time,
};

/// Why a hint is of no use, if so. Successes far outnumber failures, so they pass only where a rule needs them.
pub fn disinterest(hint: &Hint, case: Option<&Case>, in_force: &[Backoff], policy: &Policy) -> Option<&'static str> {
    let Some(scope) = policy.scope(&hint.resource) else {
        return Some("the resource is outside every scope of the policy, or in an ignored one");
    };
    let unfinished = case.is_some_and(|case| case.state != State::Closed);
    let could_clear =
        |it: &Backoff| it.class.is_shortage() && it.applies_to.subscription == hint.resource.subscription();
    match hint.news {
        News::Written if !unfinished && !in_force.iter().any(could_clear) => {
            Some("a success matters only while a case is open or a shortage is held")
        }
        News::Deleted if !(unfinished || hint.resource.kind() == Kind::Vm && scope.cleans_after_delete()) => {
            Some("a delete matters only while a case is open, or with clean_after_delete")
        }
        _ => None,
    }
}

/// Marks the case dirty, reopening it if it had finished.
pub fn deliver(case: &mut Case, mut heard: Heard, now: Time) {
    // An old event must not lend its age to a new attempt, which would make old parts its own.
    heard.first_failure.take_if(|at| now - *at > OLDEST_EVENT);
    // An attempt ends when its case closes. The sweep's second visit is at the same attempt.
    if case.state == State::Closed && heard != Heard::default() {
        let Heard { start_failures, write_failures, told, reported, .. } = std::mem::take(&mut case.work.heard);
        case.work.heard = Heard { start_failures, write_failures, told, reported, ..Heard::default() };
    }
    if case.state == State::Closed {
        case.work.vm.search = NicSearch::default();
    }
    case.enter(State::Open, now);
    case.inbox.get_or_insert_default().absorb(heard);
    case.due = Some(case.due.map_or(now, |due| due.min(now)));
}
