//! Which of a scene's machines a round judges, in what order, and how many of them stay.

use super::{
    command::{Command, PoolReview},
    draft::{Draft, ROUND, Scene},
    snapshot::Snapshot,
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Kind, Machine, Provisioning, ResourceId},
        case::{DeletionState, Judged, Outcome, Reason},
        pool::PoolId,
    },
    rules::{machine::registration::never_registered, pace::Lane},
};

/// Reports on the pool's deletes, and lists the machines to judge.
pub fn list(draft: &mut Draft<'_>) -> Vec<Task> {
    let scene = draft.scene.clone();
    let mut tasks = review_pools(draft, &scene);
    if draft.resource.kind() == Kind::ScaleSet {
        note_sound_members(draft, &scene);
    }
    draft.round.staying = scene.machines.iter().filter(|machine| is_staying(draft, machine)).count() as u64;
    let listed = scene.machines.iter().filter(|machine| needs_judging(draft, machine)).map(|machine| &machine.id);
    // A list of VMs can miss one, so only a 404 says that a Flexible member is gone.
    let idle = draft.work.targets.iter().filter(|target| !target.deletion.is_in_flight());
    let unlisted = idle.map(|target| &target.id).filter(|id| scene.machine(id).is_none());
    let mut ids: Vec<_> = listed.chain(unlisted).cloned().collect();
    if let Some(first) = draft.work.passed_over.take() {
        // Those that are judged already take no call, and count towards the minimum of the rest.
        let is_judged = |id: &ResourceId| {
            scene.machine(id).and_then(|it| it.vm_id.as_ref()).is_some_and(|it| draft.work.judged.contains_key(it))
        };
        let start = ids.iter().position(|id| *id == first).unwrap_or_default();
        ids.rotate_left(start);
        ids.sort_by_cached_key(|id| !is_judged(id));
    }
    draft.round.until = draft.now + ROUND;
    let judge = if scene.flexible_set().is_some() { Task::AdmitMember } else { Task::JudgeMachine };
    tasks.extend(draft.side_by_side_if_flexible(ids.into_iter().map(judge).collect()));
    tasks.push(Task::IntendBatch);
    tasks
}

/// A scale set's case has its whole pool before it. A VM's can only pass on what became of its own delete.
fn review_pools(draft: &mut Draft<'_>, scene: &Scene) -> Vec<Task> {
    let setbacks = std::mem::take(&mut draft.round.setbacks).into_iter();
    let reviews = match draft.resource.kind() {
        Kind::ScaleSet => vec![PoolReview {
            pool: PoolId::ScaleSet(draft.resource.clone()),
            setbacks: setbacks.map(|(_, vm_id, setback)| (vm_id, setback)).collect(),
            machines: Some(scene.machines.clone()),
        }],
        Kind::Vm | Kind::Instance | Kind::Part(_) | Kind::Deployment => setbacks
            .map(|(pool, vm_id, setback)| PoolReview { pool, setbacks: vec![(vm_id, setback)], machines: None })
            .collect(),
    };
    reviews.into_iter().map(|review| Task::command(Command::Review(review))).collect()
}

/// Members that have not failed share one decision: a set can have a thousand.
fn note_sound_members(draft: &mut Draft<'_>, scene: &Scene) {
    let is_sound = |member: &&Machine| !matches!(member.state, Provisioning::Failed | Provisioning::Deleting);
    let sound = scene.machines.iter().filter(is_sound).count();
    let (reason, sentence) = match scene.set {
        Some(_) => (Reason::NotFailed, format!("The set stays, and so do its members that have not failed: {sound}.")),
        None => (Reason::NothingLeft, "It does not exist.".to_owned()),
    };
    draft.note(&draft.resource.clone(), Outcome::Keep, reason, sentence);
}

fn is_staying(draft: &Draft<'_>, machine: &Machine) -> bool {
    let is_leaving = is_in_flight(draft, machine) || machine.state == Provisioning::Deleting;
    !is_leaving && machine.state != Provisioning::Unknown && !machine.is_in_standby_pool()
}

/// How many of a newer list stay, if all but `machine` that we are about to delete go.
pub fn recount(draft: &Draft<'_>, members: &[Machine], machine: &Machine) -> u64 {
    let is_intended = |member: &Machine| {
        let target = draft.work.target(member.vm_id.as_ref());
        member.id != machine.id && target.is_some_and(|target| target.deletion.state == DeletionState::Intended)
    };
    members.iter().filter(|member| is_staying(draft, member) && !is_intended(member)).count() as u64
}

fn is_in_flight(draft: &Draft<'_>, machine: &Machine) -> bool {
    draft.work.target(machine.vm_id.as_ref()).is_some_and(|target| target.deletion.is_in_flight())
}

/// Whether it has failed or never registered.
pub fn is_candidate(draft: &Draft<'_>, machine: &Machine) -> bool {
    let in_fleet = draft.scene.fleet(0).zip(draft.scope());
    machine.state == Provisioning::Failed
        || in_fleet.is_some_and(|(fleet, scope)| never_registered(machine, &fleet, scope, draft.now))
}

fn needs_judging(draft: &Draft<'_>, machine: &Machine) -> bool {
    if let Some(preview) = &draft.preview
        && (machine.state != Provisioning::Succeeded || preview.focus.as_ref() == Some(&machine.id))
    {
        return true;
    }
    let last_word = draft.work.last_word(&machine.id).map(|word| word.outcome);
    draft.resource.kind() == Kind::Vm
        || is_candidate(draft, machine)
        || draft.work.targets.iter().any(|target| target.id == machine.id)
        || last_word.is_some_and(|outcome| !matches!(outcome, Outcome::Keep | Outcome::Gone))
}

/// A member that will go, now or after a wait, is not there to keep the minimum for those after it.
pub fn count_as_leaving(draft: &mut Draft<'_>, machine: &Machine) {
    if is_staying(draft, machine) {
        draft.round.staying = draft.round.staying.saturating_sub(1);
    }
}

/// Whether judging the machine now could teach nothing. If so, it still counts as its last judgement said.
pub fn skip(draft: &mut Draft<'_>, machine: &Machine) -> bool {
    if draft.preview.is_some() {
        return false;
    }
    if is_in_flight(draft, machine) || draft.work.blocked.contains_key(&machine.id) {
        return true;
    }
    let judged = machine.vm_id.as_ref().and_then(|vm_id| draft.work.judged.get(vm_id)).copied();
    let judged = judged.filter(|_| is_candidate(draft, machine));
    if judged == Some(Judged::WouldGo) {
        count_as_leaving(draft, machine);
    }
    judged.is_some()
}

/// Judging a Flexible member takes several calls, so one that is only waiting is passed over, and so are all
/// once the step has run long or the pace is used up. The next step begins where those are.
pub fn admit_member(draft: &mut Draft<'_>, snapshot: &Snapshot, id: &ResourceId) -> Planned {
    let scene = draft.scene.clone();
    if let Some(member) = scene.machine(id) {
        if skip(draft, member) {
            return Ok(Vec::new());
        }
        let waits_until = draft.work.target(member.vm_id.as_ref()).and_then(|target| target.next_judgement);
        if let Some(until) = waits_until.filter(|until| draft.now < *until && is_candidate(draft, member)) {
            count_as_leaving(draft, member);
            draft.read_again(until);
            return Ok(Vec::new());
        }
    }
    if draft.preview.is_none() && draft.now >= draft.round.until {
        return Ok(pass_over(draft, id));
    }
    if let Some(turn) = snapshot.turn(id, Lane::Read)? {
        draft.round.until = draft.now;
        draft.round.resume_at = Some(turn);
        return Ok(pass_over(draft, id));
    }
    Ok(vec![Task::JudgeMachine(id.clone())])
}

fn pass_over(draft: &mut Draft<'_>, id: &ResourceId) -> Vec<Task> {
    draft.work.passed_over.get_or_insert_with(|| id.clone());
    draft.read_again(draft.round.resume_at.unwrap_or(draft.now));
    Vec::new()
}
