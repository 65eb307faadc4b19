//! The start of a step: read the case's resource, note what that shows, and list what follows from it.

use std::sync::Arc;

use super::{
    command::{Command, Signals},
    conclusion,
    draft::{Draft, Scene},
    evidence, inquiry, linked, machines, names, parts, progress,
    snapshot::{Known, Snapshot, both},
    starts,
    task::{Planned, Task},
    template,
};
use crate::{
    model::{
        azure::{Kind, Machine, Part, Provisioning, ResourceId, ScaleSet},
        case::{Outcome, PartState, Reason},
        policy::Scope,
        pool::Roster,
    },
    rules::{attempt, discovery, signals::announcement::Announcement},
};

pub fn first_tasks(draft: &mut Draft<'_>) -> Vec<Task> {
    let mut tasks = Vec::new();
    if !draft.work.unsent.is_empty() {
        let announcements = draft.work.unsent.iter().map(|key| Announcement::Resend { key: key.clone() }).collect();
        tasks.push(Task::command(Command::Signal(Signals { announcements, ..Signals::default() })));
    }
    if draft.scope().is_none() {
        stand_down(draft);
        return tasks;
    }
    let now = draft.now;
    if draft.work.next_read.take_if(|at| *at <= now).is_some() {
        tasks.push(Task::ReadResource);
    }
    tasks.extend([Task::StartInquiry, Task::StartParts]);
    if !draft.work.undetailed.is_empty() {
        tasks.push(Task::AddDetail);
    }
    tasks
}

/// The policy no longer covers this case. What was saved stays, in case it does again.
fn stand_down(draft: &mut Draft<'_>) {
    let parts: Vec<_> = draft.work.parts.iter().map(|part| part.id.clone()).collect();
    for id in parts.iter().chain([&draft.resource.clone()]) {
        draft.note(id, Outcome::Keep, Reason::OutOfScope, "It is outside every scope of the policy now.");
        draft.set_part_state(id, PartState::Resting);
    }
    draft.work.next_read = None;
    draft.work.inquiry.next = None;
    draft.work.undetailed.clear();
}

pub fn read(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    draft.work.read_tried_at = Some(draft.now);
    // Only a preview reads what is outside every scope, to say so.
    let scope = &draft.scope().cloned().unwrap_or_default();
    match draft.resource.kind() {
        Kind::ScaleSet => read_set(draft, snapshot, scope),
        Kind::Vm => read_vm(draft, snapshot, scope),
        Kind::Part(_) => read_part(draft, snapshot, scope),
        Kind::Deployment => template::read(draft, snapshot, scope),
        Kind::Instance => Ok(Vec::new()),
    }
}

fn read_set(draft: &mut Draft<'_>, snapshot: &Snapshot, scope: &Scope) -> Planned {
    if let Some(next) = progress::batch_runs_until(draft, snapshot)? {
        draft.read_again(next);
        return Ok(Vec::new());
    }
    let (scene, circumstances) = match snapshot.scale_set(&draft.resource)? {
        Some(set) => {
            let (machines, roster) = both(snapshot.members(&set), read_roster(snapshot, &set, scope))?;
            let circumstances = attempt::of_set(&set);
            (Scene { set: Some(set), machines, roster }, circumstances)
        }
        None => (Scene::default(), attempt::of_nic(&draft.resource, None, scope)),
    };
    let ask_usages = scene.set.is_some();
    take_scene(draft, scene, scope);
    inquiry::prepare(draft, circumstances, ask_usages);
    Ok([Task::SignalFailures, Task::StartInquiry, Task::ClearShortages].into_iter().chain(cleanup(draft)).collect())
}

pub fn read_roster(snapshot: &Snapshot, set: &ScaleSet, scope: &Scope) -> Known<Option<Roster>> {
    if scope.delete_unregistered { snapshot.roster(&set.id) } else { Ok(None) }
}

fn read_vm(draft: &mut Draft<'_>, snapshot: &Snapshot, scope: &Scope) -> Planned {
    let while_absent = || [Task::UseTold { vm_is_absent: true }, Task::FindNics, Task::StartInquiry];
    if let Some(grace_ends) = names::looks_rejected(draft, snapshot, scope)? {
        draft.note_read();
        draft.read_again(grace_ends);
        return Ok(while_absent().into());
    }
    let Some(vm) = snapshot.machine(&draft.resource)? else {
        take_scene(draft, Scene::default(), scope);
        return Ok(while_absent().into_iter().chain(cleanup(draft)).collect());
    };
    take_scene(draft, Scene { machines: Arc::new(vec![vm.clone()]), ..Scene::default() }, scope);
    if vm.is_running() || matches!(vm.state, Provisioning::Succeeded | Provisioning::Failed) {
        draft.work.vm_seen = Some(vm.read.asked);
    }
    for failure in &mut draft.work.heard.unexplained {
        failure.update = attempt::existed_before(&vm, failure);
    }
    if let Some(set) = &vm.set {
        return Ok(hand_over(draft, &vm, set));
    }
    let existed = draft.work.heard.unexplained.iter().all(|failure| failure.update);
    inquiry::prepare(draft, attempt::of_machine(&vm, scope, existed), false);
    Ok([Task::SignalFailures, Task::StartInquiry, Task::ClearShortages].into_iter().chain(cleanup(draft)).collect())
}

/// A Flexible member's events name it like any VM, but only its set's case can keep the set's minimum.
fn hand_over(draft: &mut Draft<'_>, member: &Machine, set: &ResourceId) -> Vec<Task> {
    let heard = Box::new(draft.work.heard.clone());
    draft.work.heard.unexplained.clear();
    draft.work.inquiry.explained_until = Some(draft.now);
    conclusion::let_stay(draft, member);
    let sentence = format!("It belongs to {}, whose case {} deals with it.", set.label(), set.fingerprint());
    draft.note(&member.id, Outcome::Keep, Reason::HandedToScaleSet, sentence);
    let hand_over = Task::command(Command::HandOver { case: set.clone(), heard });
    [hand_over].into_iter().chain(follow_targets(draft)).chain([Task::FreeParts]).collect()
}

/// A NIC's or an address's own failure only signals. A NIC is a candidate only if the sweep found it orphaned.
fn read_part(draft: &mut Draft<'_>, snapshot: &Snapshot, scope: &Scope) -> Planned {
    let part = snapshot.part(&draft.resource)?;
    let orphan = part.as_ref().filter(|_| draft.work.heard.orphan.is_some());
    let claim = orphan.map(|nic| evidence::claim_on_orphan(draft, snapshot, nic)).transpose()?;
    draft.note_read();
    inquiry::prepare(draft, attempt::of_nic(&draft.resource, part.as_ref(), scope), false);
    if let Some(((uid, nic), claim)) = draft.work.heard.orphan.take().zip(part).zip(claim) {
        draft.work.digest = Some(discovery::orphan_digest(&nic));
        // The claim is on the NIC that the sweep watched, so a successor is found to have replaced it.
        let watched = Part { uid: Some(uid), ..nic };
        linked::save(draft, &watched, claim, &scope.vms_of(&watched.id));
        parts::screen(draft, &watched);
        parts::name_addresses_if_kept(draft, &watched);
    }
    Ok(vec![Task::FreeParts])
}

fn take_scene(draft: &mut Draft<'_>, scene: Scene, scope: &Scope) {
    draft.note_read();
    draft.work.digest = discovery::digest(&scene.machines, scene.fleet(0).as_ref(), scope, draft.now);
    if let Some(preview) = &mut draft.preview {
        preview.size = (scene.set.is_some() || !scene.machines.is_empty()).then_some(scene.machines.len());
    }
    draft.scene = Arc::new(scene);
    machines::remember_who_worked(draft);
}

fn cleanup(draft: &mut Draft<'_>) -> Vec<Task> {
    if draft.leaves_cleanup {
        draft.read_again(draft.now);
        return Vec::new();
    }
    let mut tasks = draft.side_by_side_if_flexible(follow_targets(draft));
    tasks.push(Task::ListCandidates);
    tasks.extend(starts::to_forget(draft));
    tasks.push(Task::FreeParts);
    tasks
}

fn follow_targets(draft: &Draft<'_>) -> Vec<Task> {
    let targets = draft.work.targets.iter();
    targets.map(|target| Task::FollowMachine { id: target.id.clone(), vm_id: target.vm_id.clone() }).collect()
}
