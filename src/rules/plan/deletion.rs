//! From an approval to a request: the brakes, the saved intent, the last look, and only then the permit.
//!
//! Azure has no conditional delete, so everything slow comes first and the resource itself is read last. If that read
//! is too old by the time it could be acted on, nothing is sent.

use super::{
    candidates,
    command::{Braking, Chosen, Command, Intent},
    draft::Draft,
    evidence, machines,
    parts::{self, PartReading},
    permit::{self, AFTER_ANSWER, AFTER_SUPPORT, Permit},
    resource, retry,
    snapshot::{Known, Snapshot, all, both, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Kind, Machine, Part, Provisioning, ResourceId, ScaleSet},
        case::{Action, DeletionState, Heard, Outcome, Reason, SavedPart, Tries},
        policy::Scope,
        pool::Roster,
        time::{Time, is_past},
    },
    rules::{
        budget::Budget,
        delays,
        machine::{fleet::Fleet, registration},
        pace::Lane,
        part::cascade::LinkedPart,
        ruling::Approval,
    },
};

/// Up to this many instances get their last look one by one, side by side. More get it from a new list of their set.
const MOST_SINGLE_READS: usize = 32;

/// A Uniform set takes one operation at a time. Deletes go first, since they free quota.
pub fn intend_batch(draft: &mut Draft<'_>) -> Vec<Task> {
    let batch = std::mem::take(&mut draft.round.batch);
    let is_at_work = |id: &ResourceId| !draft.work.blocked.contains_key(id);
    let busy = draft.work.targets.iter().any(|target| target.deletion.is_in_flight() && is_at_work(&target.id));
    let deletes = batch.iter().any(|(action, _)| *action == Action::Delete);
    let action = if deletes { Action::Delete } else { Action::Deallocate };
    let (now, later): (Vec<_>, Vec<_>) = batch.into_iter().partition(|(wanted, _)| *wanted == action && !busy);
    // Following an operation that is under way reads the set again. One that has yet to start may be refused.
    if !busy && !later.is_empty() {
        draft.read_again(draft.now + draft.timing().poll);
    }
    for (_, chosen) in later {
        // This wait can outlast the hour in which it was paid for.
        draft.work.charged.remove(&chosen.approval.evidence().identity);
        draft.note(chosen.id(), Outcome::Wait, Reason::SetBusy, "Its scale set takes one operation of ours at a time.");
    }
    intend(draft, now.into_iter().map(|(_, chosen)| chosen).collect(), action)
}

/// Begins one request for all of these.
pub fn intend(draft: &Draft<'_>, chosen: Vec<Chosen>, action: Action) -> Vec<Task> {
    let Some(first) = chosen.first().map(Chosen::id) else { return Vec::new() };
    let Some(scope) = draft.policy.scope(first) else { return Vec::new() };
    let intent = Intent {
        action,
        at: draft.now,
        second_try: false,
        group: first.group_path(),
        reaches: chosen.iter().flat_map(|it| &it.approval.evidence().taken_along).map(ResourceId::group_path).collect(),
        lane: Lane::of_delete(first),
        charges: charges(draft, &chosen, first.kind(), scope),
        chosen,
    };
    vec![Task::command(Command::Intend(intent))]
}

/// A resource is charged once, however many requests it takes.
fn charges(draft: &Draft<'_>, chosen: &[Chosen], kind: Kind, scope: &Scope) -> Vec<(Budget, Vec<ResourceId>)> {
    let unpaid = chosen.iter().filter(|it| !draft.work.charged.contains(&it.approval.evidence().identity));
    let unregistered = unpaid.clone().filter(|it| it.approval.reason() == Reason::NeverRegistered);
    let cap = Budget {
        name: format!("unregistered{}", draft.resource.folded()),
        limit: registration::hourly_cap(draft.scene.machines.len()),
        when_spent: "A tenth of the set has gone unregistered in the last hour.".into(),
    };
    let (key, limit) = match kind.is_machine() {
        true => ("machines", scope.machines_per_hour),
        false => ("parts", scope.parts_per_hour),
    };
    let of_scope = Budget {
        name: format!("{key}{}", scope.path.as_ref().map(|path| path.folded()).unwrap_or_default()),
        limit,
        when_spent: format!("The scope's {key}_per_hour of {limit} is spent."),
    };
    vec![(cap, unregistered.map(Chosen::id).cloned().collect()), (of_scope, unpaid.map(Chosen::id).cloned().collect())]
}

pub fn after_brakes(draft: &mut Draft<'_>, mut intent: Intent, brakes: Braking) -> Vec<Task> {
    let much_later = draft.now + delays::longest_delay(draft.timing());
    let unpaid = match brakes {
        Braking::Paused(pause) => {
            return put_off(draft, &intent.chosen, Reason::Paused, &pause.to_string(), much_later);
        }
        Braking::Paced { until } => {
            return put_off(draft, &intent.chosen, Reason::Throttled, "Deletes are at Azure's rate limit.", until);
        }
        Braking::Released { unpaid } => unpaid,
    };
    for chosen in std::mem::take(&mut intent.chosen) {
        if let Some(budget) = unpaid.get(chosen.id()) {
            put_off(draft, &[chosen], Reason::BudgetSpent, &budget.when_spent, much_later);
        } else {
            draft.work.charged.insert(chosen.approval.evidence().identity.clone());
            draft.set_deletion(chosen.id(), DeletionState::Intended);
            intent.chosen.push(chosen);
        }
    }
    if intent.chosen.is_empty() {
        return Vec::new();
    }
    vec![Task::command(Command::Save { work: Box::new(draft.work.clone()), intent })]
}

fn put_off(draft: &mut Draft<'_>, chosen: &[Chosen], reason: Reason, sentence: &str, until: Time) -> Vec<Task> {
    for chosen in chosen {
        draft.note(chosen.id(), Outcome::Wait, reason, sentence);
        withdraw(draft, chosen.id(), until);
    }
    Vec::new()
}

/// An intent that is not sent is not our delete. The resource is judged again then.
fn withdraw(draft: &mut Draft<'_>, id: &ResourceId, until: Time) {
    draft.set_deletion(id, DeletionState::NotSent);
    draft.revisit(id, until);
}

pub fn after_save(draft: &mut Draft<'_>, snapshot: &mut Snapshot, intent: Intent, inbox: Option<&Heard>) -> Vec<Task> {
    if inbox.is_some_and(|inbox| could_change_the_verdict(draft, &intent, inbox)) {
        let until = draft.now + draft.timing().poll;
        return put_off(draft, &intent.chosen, Reason::StaleRead, "An event has arrived since it was judged.", until);
    }
    snapshot.forget_before(draft.now - AFTER_SUPPORT / 2);
    vec![Task::ReadSupport(intent)]
}

/// A failed start can keep a machine, and a new failure of its VM extends a part's grace.
fn could_change_the_verdict(draft: &Draft<'_>, intent: &Intent, inbox: &Heard) -> bool {
    let of_parts = intent.chosen.iter().all(|chosen| chosen.machine.is_none());
    let failed_again =
        inbox.reported.is_some() || inbox.last_failure.is_some_and(|at| is_past(at, draft.work.heard.last_failure));
    !inbox.start_failures.is_empty() || of_parts && failed_again && draft.resource.kind() == Kind::Vm
}

/// Reads whatever else the ruling rests on and has grown old, and then has the resources themselves read afresh.
pub fn read_support(draft: &mut Draft<'_>, snapshot: &mut Snapshot, intent: &Intent) -> Planned {
    let supported = intent.chosen.iter().map(|chosen| read_support_of(draft, snapshot, chosen));
    let stale = match tried(all(supported))? {
        Ok(stale) => stale,
        Err(error) => {
            for chosen in &intent.chosen {
                draft.set_deletion(chosen.id(), DeletionState::NotSent);
                retry::after_failed_read(draft, Some(chosen.id()), &error);
            }
            return Ok(Vec::new());
        }
    };
    for (chosen, _) in intent.chosen.iter().zip(stale).filter(|(_, stale)| *stale) {
        snapshot.forget(chosen.id());
    }
    if intent.chosen.len() > MOST_SINGLE_READS {
        snapshot.forget(&draft.resource);
    }
    Ok(vec![Task::LastLook(intent.clone())])
}

/// Returns whether the resource itself has to be read again. A machine always has.
fn read_support_of(draft: &mut Draft<'_>, snapshot: &Snapshot, chosen: &Chosen) -> Known<bool> {
    let Some((machine, _)) = &chosen.machine else {
        // A part that was the last thing to be read, a moment ago, has had its last look.
        return Ok(match parts::read_and_rule(draft, snapshot, chosen.id())? {
            PartReading::Ruled { part, attachments, .. } => {
                !attachments.is_empty() || draft.now - part.read.answered > AFTER_ANSWER / 2
            }
            PartReading::Gone | PartReading::VmUndecided { .. } | PartReading::TakenByNewNic => false,
        });
    };
    let protection = draft.scene.flexible_set().map(|set| snapshot.protection(&set.id, &machine.id)).transpose();
    let surroundings = machines::read_surroundings(draft, snapshot, machine);
    let of_its_set = both(read_set_and_roster(draft, snapshot), evidence::node_pool(draft, snapshot));
    both(of_its_set, both(protection, surroundings))?;
    count_again(draft, snapshot, machine)?;
    Ok(true)
}

/// An autoscaler can scale in at any moment, so a set that has a minimum is listed again. `None` for any other.
fn count_again(draft: &Draft<'_>, snapshot: &Snapshot, machine: &Machine) -> Known<Option<u64>> {
    let Some((listed, scope)) = draft.scene.set.as_ref().zip(draft.scope()) else { return Ok(None) };
    let (Some(set), node_pool) = both(snapshot.scale_set(&listed.id), evidence::node_pool(draft, snapshot))? else {
        return Ok(None);
    };
    let fleet = Fleet { set: &set, members: &[], staying: 0, roster: None, node_pool: node_pool.as_deref() };
    if fleet.least(scope) == Ok(0) {
        return Ok(None);
    }
    Ok(Some(candidates::recount(draft, &snapshot.recount(listed)?, machine)))
}

fn read_set_and_roster(draft: &Draft<'_>, snapshot: &Snapshot) -> Known<(Option<ScaleSet>, Option<Roster>)> {
    let Some((set, scope)) = draft.scene.set.as_ref().zip(draft.scope()) else { return Ok((None, None)) };
    both(snapshot.scale_set(&set.id), resource::read_roster(snapshot, set, scope))
}

/// Judges each resource once more, on a new read, and sends the request for those that still may go.
pub fn last_look(draft: &mut Draft<'_>, snapshot: &Snapshot, intent: &Intent) -> Planned {
    let from_a_list = intent.chosen.len() > MOST_SINGLE_READS;
    let looks = all(intent.chosen.iter().map(|chosen| tried(approve_again(draft, snapshot, chosen, from_a_list))))?;
    let soon = draft.now + draft.timing().poll;
    let (mut fresh, mut stale) = (Vec::new(), Vec::new());
    for (chosen, look) in intent.chosen.iter().zip(looks) {
        draft.set_deletion(chosen.id(), DeletionState::NotSent);
        match look {
            Ok(Some(approval)) if permit::is_fresh(&approval, intent.at, draft.now) => fresh.push(approval),
            Ok(Some(_)) => stale.push(chosen.clone()),
            // It has changed, and the next step records how.
            Ok(None) => withdraw(draft, chosen.id(), soon),
            Err(error) => retry::after_failed_read(draft, Some(chosen.id()), &error),
        }
    }
    let force = is_forced(draft, &fresh);
    if let Some(permit) = Permit::issue(fresh, intent.action, force, intent.at, draft.now) {
        put_off(
            draft,
            &stale,
            Reason::SetBusy,
            "It was read too long before the rest, and goes in a later batch.",
            soon,
        );
        return Ok(vec![send(draft, permit)]);
    }
    Ok(after_stale_look(draft, intent, stale))
}

fn approve_again(draft: &mut Draft<'_>, snapshot: &Snapshot, chosen: &Chosen, listed: bool) -> Known<Option<Approval>> {
    let ruling = match &chosen.machine {
        Some((judged, staying)) => {
            let (set, roster) = read_set_and_roster(draft, snapshot)?;
            let node_pool = evidence::node_pool(draft, snapshot)?;
            let staying = count_again(draft, snapshot, judged)?.map_or(*staying, |recount| recount.min(*staying));
            let machine = read_machine_again(draft, snapshot, &judged.id, listed)?;
            let Some(machine) = machine.filter(|machine| machine.vm_id == judged.vm_id) else { return Ok(None) };
            machines::note_life(draft, &machine);
            // A part that it has gained has not been saved, and would be read after it.
            if machine.attachments != judged.attachments {
                return Ok(None);
            }
            let (background, parts) = machines::read_surroundings(draft, snapshot, &machine)?;
            let is_its = |part: &SavedPart| machine.vm_id.as_ref().is_some_and(|vm_id| part.claim.is_by(vm_id));
            if machine.state != Provisioning::Deleting && !are_as_saved(draft, is_its, &parts) {
                return Ok(None);
            }
            let (members, roster, node_pool) = (&draft.scene.machines, roster.as_ref(), node_pool.as_deref());
            let fleet = set.as_ref().map(|set| Fleet { set, members, staying, roster, node_pool });
            machines::rule(draft, &machine, fleet, Some(&background), Some(&parts))
        }
        None => match parts::read_and_rule(draft, snapshot, chosen.id())? {
            PartReading::Ruled { ruling, attachments, .. }
                if are_as_saved(draft, |part| part.via.as_ref() == Some(chosen.id()), &attachments) =>
            {
                *ruling
            }
            PartReading::Ruled { .. }
            | PartReading::Gone
            | PartReading::VmUndecided { .. }
            | PartReading::TakenByNewNic => return Ok(None),
        },
    };
    Ok(ruling.approval().cloned())
}

/// Whether a machine or a NIC has neither gained nor lost a part.
fn are_as_saved(draft: &Draft<'_>, was_its: impl Fn(&SavedPart) -> bool, linked: &[LinkedPart]) -> bool {
    let is_saved = |part: &Part| draft.work.part(&part.id).is_some_and(|saved| saved.uid == part.uid);
    linked.iter().filter_map(|it| it.part.as_ref()).all(is_saved) && parts::detached(draft, was_its, linked).is_empty()
}

fn read_machine_again(draft: &Draft<'_>, snapshot: &Snapshot, id: &ResourceId, listed: bool) -> Known<Option<Machine>> {
    match &draft.scene.set {
        Some(set) if set.flexible => machines::read_member(snapshot, &set.id, id),
        Some(set) if listed => Ok(snapshot.members(set)?.iter().find(|member| member.id == *id).cloned()),
        Some(_) | None => snapshot.machine(id),
    }
}

fn is_forced(draft: &Draft<'_>, approvals: &[Approval]) -> bool {
    let takes_force = |approval: &Approval| {
        let target = draft.work.targets.iter().rfind(|target| target.id == *approval.resource());
        target.is_some_and(|target| !target.force_refused)
    };
    draft.scope().is_some_and(|scope| scope.force_delete) && approvals.iter().all(takes_force)
}

fn send(draft: &mut Draft<'_>, permit: Permit) -> Task {
    let now = draft.now;
    for approval in permit.approvals() {
        if let Some(deletion) = draft.work.deletion_mut(approval.resource()) {
            deletion.state = DeletionState::Sent { action: permit.action(), at: now };
            deletion.tries.get_or_insert(Tries { since: now, failures: 0 });
        }
    }
    // Whose delete removed a machine or a NIC decides what becomes of its parts.
    let has_parts =
        |id: &ResourceId| id.kind().is_machine() || draft.work.parts.iter().any(|part| part.via.as_ref() == Some(id));
    let must_be_saved = permit.approvals().iter().any(|approval| has_parts(approval.resource()));
    Task::command(Command::Request { permit, save: must_be_saved.then(|| Box::new(draft.work.clone())) })
}

/// Nothing could be sent. A slow list or one slow answer can cause that, so as many as can be read one by one get a
/// second try at once.
fn after_stale_look(draft: &mut Draft<'_>, intent: &Intent, mut stale: Vec<Chosen>) -> Vec<Task> {
    let again = if intent.second_try { 0 } else { stale.len().min(MOST_SINGLE_READS) };
    for chosen in stale.split_off(again) {
        retry::retry_or_block(draft, chosen.id(), Reason::StaleRead, "What was read is too old to act on.");
    }
    if stale.is_empty() {
        return Vec::new();
    }
    let intent = Intent { chosen: stale, at: draft.now, second_try: true, charges: Vec::new(), ..intent.clone() };
    vec![Task::command(Command::Intend(intent))]
}
