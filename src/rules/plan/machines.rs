//! Judging machines: which are worth it, what to read first, and what follows from each verdict.

use std::collections::BTreeSet;

use super::{
    command::{Chosen, Command, PoolReview},
    deletion,
    draft::{Draft, ROUND, Scene},
    evidence, linked, parts,
    preview::Previewed,
    snapshot::{Halt, Known, Snapshot, both},
    task::{Planned, Task},
};
use crate::{
    model::{
        Time,
        case::Judged,
        decision::{Outcome, Reason},
        footprint::Footprint,
        id::{Kind, ResourceId},
        observed::{Machine, Provisioning},
        policy::Policy,
        pool::PoolId,
        removal::{Action, Claim, Deletion, Fate, Grounds, Stage, Target},
        reply::CloudError,
    },
    rules::{
        attempt,
        delays::{self, GIVE_UP_AFTER},
        eligibility::{
            cascade::LinkedPart,
            creation,
            fleet::Fleet,
            life, machine,
            part::is_left_behind_by,
            registration::never_registered,
            ruling::{Ruling, Verdict},
        },
        pace::Lane,
    },
};

/// Notes which of the scene's machines work, and forgets what was remembered of those that are gone.
pub fn remember_who_worked(draft: &mut Draft<'_>) {
    let scene = draft.scene.clone();
    let work = &mut draft.work;
    let machines = scene.machines.iter().filter_map(|machine| machine.vm_id.as_ref());
    let known: BTreeSet<_> = machines.chain(work.targets.iter().map(|target| &target.vm_id)).collect();
    work.worked.retain(|vm_id| known.contains(vm_id));
    for machine in scene.machines.iter() {
        // While a request is unanswered, its own effect could be taken for life. That is weighed once it is followed.
        let flight = draft.work.target(machine.vm_id.as_ref()).and_then(|target| target.deletion.flight());
        if flight.is_none_or(|flight| flight.accepted) {
            note_life(draft, machine);
        }
    }
}

pub fn note_life(draft: &mut Draft<'_>, machine: &Machine) {
    if life::is_young_and_working(machine, &draft.work, draft.now) {
        draft.work.worked.extend(machine.vm_id.clone());
    }
}

/// Reports on the pool's deletes, and lists the machines to judge.
pub fn list_candidates(draft: &mut Draft<'_>) -> Vec<Task> {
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
    !is_in_flight(draft, machine) && !matches!(machine.state, Provisioning::Deleting | Provisioning::Unknown)
}

fn is_in_flight(draft: &Draft<'_>, machine: &Machine) -> bool {
    draft.work.target(machine.vm_id.as_ref()).is_some_and(|target| target.deletion.is_in_flight())
}

/// Whether it has failed or never registered.
fn is_candidate(draft: &Draft<'_>, machine: &Machine) -> bool {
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
fn count_as_leaving(draft: &mut Draft<'_>, machine: &Machine) {
    if is_staying(draft, machine) {
        draft.round.staying = draft.round.staying.saturating_sub(1);
    }
}

/// Whether judging the machine now could teach nothing. If so, it still counts as its last judgement said.
fn skip(draft: &mut Draft<'_>, machine: &Machine) -> bool {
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

/// A Flexible member, read by itself: a list may leave out its tags and parts, and only its set shows its protection.
pub fn read_member(snapshot: &Snapshot, set: &ResourceId, id: &ResourceId) -> Known<Option<Machine>> {
    match both(snapshot.machine(id), snapshot.protection(set, id))? {
        (Some(member), None) if member.set.as_ref() == Some(set) => {
            Err(Halt::Failed(CloudError::Unavailable("its scale set does not show it".into())))
        }
        (member, protected) => Ok(member.map(|member| Machine { protected, ..member })),
    }
}

pub fn judge(draft: &mut Draft<'_>, snapshot: &Snapshot, id: &ResourceId) -> Planned {
    let scene = draft.scene.clone();
    let machine = match scene.flexible_set() {
        Some(set) => read_member(snapshot, &set.id, id)?,
        // A VM that has left a set which is gone now.
        None if scene.machine(id).is_none() && id.kind() == Kind::Vm => snapshot.machine(id)?,
        None => scene.machine(id).cloned(),
    };
    let Some(machine) = &machine else {
        // It has gone since it was listed. The next step's read of its target, if any, says by whose hand.
        if draft.work.targets.iter().any(|target| target.id == *id && !target.deletion.is_in_flight()) {
            draft.read_again(draft.now + draft.timing().poll);
        }
        return Ok(Vec::new());
    };
    if skip(draft, machine) {
        return Ok(Vec::new());
    }
    note_life(draft, machine);
    if waits_out_transition(draft, machine)? {
        return Ok(Vec::new());
    }
    let node_pool = evidence::node_pool(draft, snapshot)?;
    let fleet = scene.fleet(draft.round.staying).map(|fleet| Fleet { node_pool: node_pool.as_deref(), ..fleet });
    let screening = rule(draft, machine, fleet, None);
    let target = draft.work.target(machine.vm_id.as_ref());
    if let Some(until) = target.and_then(|target| target.deletion.postponed_past(draft.now))
        && !screening.keeps()
        && draft.preview.is_none()
    {
        count_as_leaving(draft, machine);
        draft.revisit(id, until);
        return Ok(Vec::new());
    }
    let parts_unsaved = target.is_none_or(|target| !target.parts_saved);
    let wants_parts = screening.goes() || !screening.keeps() && parts_unsaved || draft.preview.is_some();
    if !wants_parts {
        return Ok(conclude(draft, machine, screening, None));
    }
    let parts = linked::read(draft, snapshot, &machine.attachments, None)?;
    let ruling = rule(draft, machine, fleet, Some(&parts));
    Ok(conclude(draft, machine, ruling, Some(&parts)))
}

pub fn rule(draft: &Draft<'_>, machine: &Machine, fleet: Option<Fleet<'_>>, parts: Option<&[LinkedPart]>) -> Ruling {
    let (work, now) = (&draft.work, draft.now);
    draft.judge(|policy: &Policy| machine::judge(&machine::Facts { machine, fleet, work, parts, policy, now }))
}

/// A machine in motion says nothing yet. If it vanishes, what was saved for it or its name is still wanted.
fn waits_out_transition(draft: &mut Draft<'_>, machine: &Machine) -> Known<bool> {
    if draft.preview.is_some() {
        return Ok(false);
    }
    let is_its =
        |target: &&Target| target.id == machine.id && machine.vm_id.as_ref().is_none_or(|it| *it == target.vm_id);
    let since = match draft.work.targets.iter().find(is_its) {
        Some(_) if machine.state == Provisioning::Unknown || machine.view.is_none() => {
            return Err(Halt::Failed(CloudError::Unavailable("its state could not be read".into())));
        }
        Some(target) => Some(target.first_allowed)
            .filter(|since| is_moved_by_another(machine, target) && draft.now - *since < GIVE_UP_AFTER),
        None => draft.work.heard_at.filter(|since| {
            may_yet_be_a_candidate(draft, machine) && draft.now - *since < draft.timing().cause_timeout
        }),
    };
    let Some(since) = since else { return Ok(false) };
    draft.note(&machine.id, Outcome::Wait, Reason::InTransition, format!("It is {}.", machine.state));
    draft.read_again(delays::next_poll(draft.timing(), since, draft.now));
    Ok(true)
}

fn is_moved_by_another(machine: &Machine, target: &Target) -> bool {
    match machine.state {
        Provisioning::Deleting => !matches!(target.stage, Stage::Deleting { .. }),
        // One that never registered may go in any state.
        Provisioning::Creating | Provisioning::Updating => {
            target.grounds != Grounds::Unregistered && !matches!(target.stage, Stage::Deallocating { .. })
        }
        Provisioning::Succeeded | Provisioning::Failed | Provisioning::Unknown => false,
    }
}

fn may_yet_be_a_candidate(draft: &Draft<'_>, machine: &Machine) -> bool {
    match machine.state {
        // The instance view can lag behind the state.
        Provisioning::Failed => machine.failure().is_none(),
        Provisioning::Creating | Provisioning::Updating | Provisioning::Deleting => {
            machine.set.is_none() && (attempt::rejected(&draft.work).is_some() || !draft.work.parts.is_empty())
        }
        Provisioning::Succeeded | Provisioning::Unknown => false,
    }
}

/// Acts on a ruling. `parts` is `None` if it is only a screening.
fn conclude(draft: &mut Draft<'_>, machine: &Machine, ruling: Ruling, parts: Option<&[LinkedPart]>) -> Vec<Task> {
    let staying = draft.round.staying;
    if !ruling.keeps() {
        count_as_leaving(draft, machine);
        save_target(draft, machine, &ruling, parts);
    }
    if draft.preview.is_some() {
        add_to_preview(draft, machine, ruling, parts.unwrap_or_default());
        return Vec::new();
    }
    if let Some(approval) = ruling.approval() {
        let chosen = Chosen { approval: approval.clone(), machine: Some((machine.clone(), staying)) };
        return choose(draft, machine, chosen);
    }
    match ruling.verdict {
        Verdict::Keep => keep(draft, machine, &ruling, parts.is_some()),
        Verdict::WouldDelete => report(draft, machine, &ruling, parts.unwrap_or_default()),
        Verdict::Wait(until) => revisit_after_a_poll(draft, machine, until),
        Verdict::Delete | Verdict::Block => {}
    }
    draft.note_ruling(&ruling);
    Vec::new()
}

fn revisit_after_a_poll(draft: &mut Draft<'_>, machine: &Machine, until: Time) {
    draft.revisit(&machine.id, until.max(draft.now + draft.timing().poll));
}

/// A keep that took reads of its own is remembered, or a large set would never get past the members that stay.
fn keep(draft: &mut Draft<'_>, machine: &Machine, ruling: &Ruling, parts_were_read: bool) {
    if draft.work.target(machine.vm_id.as_ref()).is_some() {
        // It was counted as leaving, so another member may go in its place.
        draft.work.judged.retain(|_, judged| *judged != Judged::StaysForMinimum);
    }
    let_stay(draft, machine);
    let read_by_itself = draft.scene.flexible_set().is_some() && is_candidate(draft, machine);
    if ruling.reason != Reason::MissingFact && (parts_were_read || read_by_itself) {
        let judged = if ruling.reason == Reason::MinCount { Judged::StaysForMinimum } else { Judged::Stays };
        remember_judged(draft, machine, judged);
    }
}

fn remember_judged(draft: &mut Draft<'_>, machine: &Machine, judged: Judged) {
    draft.work.judged.extend(machine.vm_id.clone().map(|vm_id| (vm_id, judged)));
}

/// In report mode: says what would follow the machine, and then comes to rest.
fn report(draft: &mut Draft<'_>, machine: &Machine, ruling: &Ruling, parts: &[LinkedPart]) {
    let forecasts = linked::forecasts(draft, ruling, parts);
    if let Some(until) = linked::note_forecasts(draft, &forecasts) {
        return revisit_after_a_poll(draft, machine, until);
    }
    remember_judged(draft, machine, Judged::WouldGo);
    // After a request of ours, only its target says why it looks as it does, should delete mode come back.
    if draft.work.target(machine.vm_id.as_ref()).is_some_and(|target| target.stage != Stage::Untouched) {
        return;
    }
    draft.work.parts.retain(|part| !forecasts.iter().any(|forecast| forecast.resource == part.id));
    let_stay(draft, machine);
}

fn add_to_preview(draft: &mut Draft<'_>, machine: &Machine, ruling: Ruling, parts: &[LinkedPart]) {
    let forecasts = if ruling.keeps() { Vec::new() } else { linked::forecasts(draft, &ruling, parts) };
    if ruling.keeps() {
        let_stay(draft, machine);
    }
    let previewed = Previewed {
        machine: machine.clone(),
        tags: machine.tags.over(draft.scene.set.as_ref().map(|set| &set.tags)),
        ruling,
        parts: parts.iter().filter_map(|linked| linked.part.clone()).collect(),
        forecasts,
    };
    if let Some(preview) = &mut draft.preview {
        preview.machines.push(previewed);
    }
}

/// Instances wait for the rest of their batch. Any other machine has a request of its own.
fn choose(draft: &mut Draft<'_>, machine: &Machine, chosen: Chosen) -> Vec<Task> {
    let target_and_scope = draft.work.target(machine.vm_id.as_ref()).zip(draft.scope());
    let deallocate =
        target_and_scope.is_some_and(|(target, scope)| machine::needs_deallocation(machine, target, scope));
    let action = if deallocate { Action::Deallocate } else { Action::Delete };
    if machine.id.kind() == Kind::Instance {
        draft.round.batch.push((action, chosen));
        return Vec::new();
    }
    deletion::intend(draft, vec![chosen], action)
}

/// Remembers a machine that the ruling does not keep, and its parts if they were read.
fn save_target(draft: &mut Draft<'_>, machine: &Machine, ruling: &Ruling, parts: Option<&[LinkedPart]>) {
    let Some((vm_id, scope)) = machine.vm_id.as_ref().zip(draft.scope()) else { return };
    draft.work.footprints.insert(machine.id.clone(), Footprint::of_machine(machine));
    let grounds = machine::grounds(machine, ruling);
    if let Some(grounds) = grounds.filter(|_| draft.work.target(Some(vm_id)).is_none()) {
        draft.work.targets.push(Target {
            id: machine.id.clone(),
            vm_id: vm_id.clone(),
            pool: attempt::pool_of(machine, scope),
            grounds,
            stage: Stage::Untouched,
            first_allowed: machine.read.asked,
            window: None,
            watched: true,
            next_judgement: None,
            deallocation_tried: false,
            force_refused: false,
            parts_saved: false,
            deletion: Deletion::default(),
            unbooted: None,
        });
    }
    let Some(target) = draft.work.targets.iter_mut().find(|target| target.vm_id == *vm_id) else { return };
    // A ruling with grounds of its own replaces an earlier verdict, and what our requests did under that one.
    if let Some(grounds) = grounds {
        target.grounds = grounds;
        target.stage = Stage::Untouched;
        target.window = creation::window(machine);
    }
    if let Some(parts) = parts {
        target.parts_saved = true;
        if grounds == Some(Grounds::NeverBooted) {
            target.unbooted = machine.os_disk.clone().map(|disk| (disk, machine.read.asked));
        }
        let claim = Claim::Machine { vm_id: vm_id.clone(), window: target.window, fate: Fate::Exists };
        linked::save_all(draft, parts, &claim, std::slice::from_ref(&machine.id));
        if machine.state != Provisioning::Deleting {
            parts::drop_detached(draft, vm_id, parts);
        }
    }
}

/// The machine stays, and so does what was saved for it or for its name, but for a predecessor's disk that it left.
pub fn let_stay(draft: &mut Draft<'_>, machine: &Machine) {
    if let Some(vm_id) = &machine.vm_id {
        parts::drop_target(draft, vm_id);
    }
    let named = draft.work.parts.iter().filter(|part| part.vms.contains(&machine.id) && !part.deletion.is_in_flight());
    // While a predecessor is still a target, it is not known yet whose delete removed it.
    let undecided = |claim: &Claim| draft.work.targets.iter().any(|target| claim.is_by(&target.vm_id));
    let spared = named.filter(|part| !is_left_behind_by(part, machine) && !undecided(&part.claim));
    for id in spared.map(|part| part.id.clone()).collect::<Vec<_>>() {
        draft.work.parts.retain(|part| part.id != id);
        draft.note(&id, Outcome::Keep, Reason::VmExists, "A VM of its name exists.");
    }
}
