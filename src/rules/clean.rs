//! What `clean` puts in its plan, and when it is done with each thing.

use super::{machine::creation::SHORTEST_LIFE, pace::Urgency};
use crate::model::{
    azure::{Kind, Machine, ResourceId},
    case::{Case, Decision, Inquiry, Outcome, Reason, State, Work},
    policy::{Mode, Once, Policy},
    text::excerpt,
    time::Time,
};

/// Whether a verdict puts its resource in the plan. A wait says nothing of the mode.
pub fn is_planned(resource: &ResourceId, verdict: Outcome, policy: &Policy) -> bool {
    let may_delete = policy.scope(resource).is_some_and(|scope| scope.mode == Mode::Delete);
    may_delete && matches!(verdict, Outcome::Delete | Outcome::Wait)
}

/// When an orphan that nobody has watched will have been unchanged for its grace. `None` if Azure does not say.
pub fn orphan_is_due(nic: &ResourceId, changed: Option<Time>, policy: &Policy) -> Option<Time> {
    Some(changed? + policy.scope(nic)?.orphan_grace)
}

/// What a janitor's case knows of its machines and parts. Its signals stay that janitor's business.
pub fn history_of(case: Case) -> Work {
    let mut work = case.with_inbox();
    work.heard.unexplained.clear();
    work.heard.orphan = None;
    work.signalling.inquiry = Inquiry { next: None, ..work.signalling.inquiry };
    work.signalling.unsent.clear();
    work.signalling.undetailed.clear();
    // A timeline takes no repeats, and this run must have its own word on each thing.
    work.decisions.clear();
    work.removed.clear();
    work
}

/// Whether there is no use in waiting for a resource any more.
pub fn is_settled(resource: &ResourceId, case: &Case, began: Time) -> bool {
    let last_word = |id: &ResourceId| case.work.last_word(id).filter(|word| word.at >= began);
    let is_final = |word: &Decision| match word.outcome {
        Outcome::Gone | Outcome::Absent | Outcome::Keep | Outcome::Blocked | Outcome::WouldDelete => true,
        Outcome::Wait => matches!(word.reason, Reason::Paused | Reason::BudgetSpent),
        Outcome::Delete | Outcome::Deallocate | Outcome::Signal | Outcome::NoSignal => false,
    };
    // A part has no word of its own while it waits for its machine or its NIC.
    let parents = case.work.part(resource).into_iter().flat_map(|part| part.vms.iter().chain(&part.via));
    let mut brakes_on_parents = parents.filter_map(last_word).filter(|word| word.outcome == Outcome::Wait);
    case.state != State::Open || last_word(resource).is_some_and(is_final) || brakes_on_parents.any(is_final)
}

/// A sentence about the first of these locks that is on a resource, or on what it lies in.
pub fn lock_on(resource: &ResourceId, locks: &[String]) -> Option<String> {
    let covers = |lock: &&String| {
        let lock = lock.to_lowercase();
        let locked = lock.split("/providers/microsoft.authorization/locks/").next().unwrap_or_default();
        resource.folded().strip_prefix(locked).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let name = locks.iter().find(covers)?.rsplit('/').next()?;
    Some(format!("The lock {} protects it.", excerpt(name)))
}

/// The same for one of a machine's `parts`. An address or an NSG cannot go before the NIC that may have it.
pub fn lock_that_holds(id: &ResourceId, parts: &[&ResourceId], locks: &[String]) -> Option<String> {
    let is_on_a_nic = matches!(id.kind(), Kind::PUBLIC_IP | Kind::NSG);
    let mut nics = parts.iter().filter(|part| is_on_a_nic && part.kind() == Kind::NIC);
    lock_on(id, locks).or_else(|| nics.find_map(|nic| lock_on(nic, locks)))
}

/// `clean` confirms its deletes last, so that it has those reads to make while Azure works on the last deletes.
pub fn urgency(usual: Urgency, case: &Case, policy: &Policy) -> Urgency {
    let Work { targets, parts, .. } = &case.work;
    let only_confirms =
        case.inbox.is_none() && targets.is_empty() && parts.iter().all(|part| part.deletion.is_in_flight());
    if policy.once.is_none() || only_confirms { usual } else { Urgency::NewFailure }
}

/// The plan's read of a single VM, while that is fresh. It stands in for the first read, and never for the last look.
pub fn planned_read(vm: &ResourceId, policy: &Policy, now: Time) -> Option<Machine> {
    let Some(Once::Agreed(shown)) = &policy.once else { return None };
    let read = shown.get(vm)?.read.as_deref()?;
    (read.set.is_none() && now - read.read.asked < SHORTEST_LIFE).then(|| read.clone())
}
