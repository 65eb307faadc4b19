//! The life of a saved part: attached, then due, then judged, until it is gone or dropped with a reason.

use chrono::TimeDelta;

use super::{
    HELPERS, background,
    command::Chosen,
    deletion,
    draft::{Draft, ROUND},
    evidence, linked, progress,
    snapshot::{Known, Snapshot, all, both},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Kind, Machine, Part, ResourceId, VmId},
        case::{Action, Claim, DeletionState, Outcome, PartState, Reason, SavedPart},
        time::{Time, latest},
    },
    rules::{
        attempt,
        delays::GIVE_UP_AFTER,
        pace::Lane,
        part::{
            cascade::LinkedPart,
            eligibility::{self, Facts},
        },
        ruling::{Ruling, Verdict, background::Background},
    },
};

/// The parts of one VM share the read that showed it gone, for this long.
const VM_READ_SERVES: TimeDelta = TimeDelta::seconds(5);

/// Makes due the parts that no longer wait for a machine or a NIC.
pub fn free(draft: &mut Draft<'_>) -> Vec<Task> {
    let attached = draft.work.parts.iter().filter(|part| part.state == PartState::Attached);
    let freed: Vec<_> = attached.filter(|part| !has_parent(draft, part)).map(|part| part.id.clone()).collect();
    for id in freed {
        draft.set_part_state(&id, PartState::Due { at: draft.now });
    }
    Vec::new()
}

fn has_parent(draft: &Draft<'_>, part: &SavedPart) -> bool {
    draft.work.targets.iter().any(|target| part.claim.is_by(&target.vm_id))
        || part.via.as_ref().is_some_and(|nic| draft.work.part(nic).is_some())
}

fn is_due(draft: &Draft<'_>, part: &SavedPart) -> bool {
    part.state.due().is_some_and(|at| at <= draft.now || draft.preview.is_some())
}

pub fn start(draft: &mut Draft<'_>) -> Vec<Task> {
    if draft.leaves_cleanup || !draft.work.parts.iter().any(|part| is_due(draft, part)) {
        return Vec::new();
    }
    if !draft.resource.kind().has_many_parts() || draft.preview.is_some() {
        return vec![Task::FindNicsAgain, Task::NextPart];
    }
    draft.round.until = draft.now + ROUND;
    vec![Task::SideBySide(std::iter::repeat_with(|| Task::NextPart).take(HELPERS).collect())]
}

/// Picks a part that is due. One that goes can make another due, so this is asked again after each.
pub fn next_due(draft: &mut Draft<'_>, snapshot: &mut Snapshot) -> Vec<Task> {
    if draft.resource.kind().has_many_parts() && draft.preview.is_none() && draft.now >= draft.round.until {
        return Vec::new();
    }
    let waiting = draft.work.parts.iter().filter(|part| is_due(draft, part) && !draft.round.parts.contains(&part.id));
    // After a round that was cut short, those that have waited longest come first.
    let Some(next) = waiting.min_by_key(|part| part.state.due().filter(|_| draft.resource.kind().has_many_parts()))
    else {
        return Vec::new();
    };
    let children = draft.work.parts.iter().filter(|part| part.via.as_ref() == Some(&next.id)).map(|part| &part.id);
    let related: Vec<_> = next.vms.iter().chain(&next.via).chain(children).chain(deployment_of(draft)).collect();
    snapshot.forget_older(&related, draft.now - VM_READ_SERVES);
    let id = next.id.clone();
    snapshot.forget(&id);
    draft.round.parts.insert(id.clone());
    vec![Task::JudgePart(id), Task::NextPart]
}

fn deployment_of<'d>(draft: &'d Draft<'_>) -> Option<&'d ResourceId> {
    Some(&draft.resource).filter(|resource| resource.kind() == Kind::Deployment)
}

pub fn judge(draft: &mut Draft<'_>, snapshot: &Snapshot, id: &ResourceId) -> Planned {
    let Some(saved) = draft.work.part(id).cloned() else { return Ok(Vec::new()) };
    if saved.uid.is_none() && matches!(saved.claim, Claim::Run { .. }) {
        return identify(draft, snapshot, &saved);
    }
    if draft.preview.is_none() {
        if let Some(flight) = saved.deletion.flight() {
            match snapshot.part(id)?.filter(|part| part.uid == saved.uid) {
                Some(part) => progress::follow_part(draft, snapshot, &part, &flight)?,
                None => drop_gone(draft, &saved),
            }
            return Ok(Vec::new());
        }
        if has_parent(draft, &saved) {
            draft.set_part_state(id, PartState::Attached);
            return Ok(Vec::new());
        }
        if let Some(later) = earliest_try(draft, snapshot, &saved)? {
            draft.revisit(id, later);
            return Ok(Vec::new());
        }
    }
    match read_and_rule(draft, snapshot, id)? {
        PartReading::Gone => drop_gone(draft, &saved),
        PartReading::VmUndecided { unread } => {
            draft.set_part_state(id, PartState::Attached);
            if unread {
                draft.read_again(draft.now);
            }
        }
        PartReading::TakenByNewNic => {
            draft.note(id, Outcome::Keep, Reason::InUse, "A new NIC of the old one's name has it.");
            drop_kept(draft, id);
        }
        PartReading::Ruled { part, .. } if waits_for_another_nic(draft, &part) => {}
        PartReading::Ruled { ruling, part, attachments, background } => {
            note_if_free(draft, &part);
            return Ok(conclude(draft, *ruling, background.as_ref(), &attachments));
        }
    }
    Ok(Vec::new())
}

/// A NIC shows that it has served by getting a MAC address. One that has it, and any other part, can only show a change.
fn note_if_free(draft: &mut Draft<'_>, part: &Part) {
    let is_free = part.user.is_none() && (part.id.kind() != Kind::NIC || part.has_served);
    if let Some(saved) = draft.work.part_mut(&part.id).filter(|_| is_free) {
        saved.version.get_or_insert_with(|| part.version());
    }
}

/// The first read of a part that a deployment named.
fn identify(draft: &mut Draft<'_>, snapshot: &Snapshot, unread: &SavedPart) -> Planned {
    let Some(part) = snapshot.part(&unread.id)? else {
        drop_gone(draft, unread);
        return Ok(Vec::new());
    };
    linked::save(draft, &part, unread.claim.clone(), &unread.vms);
    if waits_for_another_nic(draft, &part) {
        return Ok(Vec::new());
    }
    note_if_free(draft, &part);
    screen(draft, &part);
    let is_due = draft.work.part(&part.id).is_some_and(|saved| saved.uid.is_some() && is_due(draft, saved));
    Ok(if is_due { vec![Task::JudgePart(part.id)] } else { Vec::new() })
}

/// Has a part wait for the NIC that uses it, if the case has that NIC too. Several can share an NSG.
fn waits_for_another_nic(draft: &mut Draft<'_>, part: &Part) -> bool {
    let user = part.user.as_deref().and_then(ResourceId::owning);
    let Some(nic) = user.and_then(|user| draft.work.part(&user)).cloned() else { return false };
    let Some(saved) = draft.work.part_mut(&part.id) else { return false };
    saved.via = Some(nic.id.clone());
    saved.state = PartState::Attached;
    if nic.state == PartState::Resting {
        draft.note(&part.id, Outcome::Keep, Reason::HolderKept, format!("It stays with {}.", nic.id.label()));
    }
    true
}

/// An NSG goes last. Says when to ask again, if another part of its machine has yet to go.
fn after_the_rest(draft: &Draft<'_>, saved: &SavedPart) -> Option<Time> {
    let is_before_it = |other: &&SavedPart| other.id.kind() != Kind::NSG && other.vms == saved.vms;
    let others = draft.work.parts.iter().filter(is_before_it).filter(|other| other.id.kind().is_network());
    let next = others.filter_map(|other| other.state.due()).max().filter(|_| saved.id.kind() == Kind::NSG)?;
    Some(next.max(draft.now) + draft.timing().poll)
}

/// Spares the reads for a delete that could not start yet anyway.
fn earliest_try(draft: &Draft<'_>, snapshot: &Snapshot, saved: &SavedPart) -> Known<Option<Time>> {
    let Some(scope) = draft.policy.scope(&saved.id) else { return Ok(None) };
    let is_to_be_watched = saved.had_served && saved.version.is_none();
    let grace_ends = eligibility::grace_ends(saved, last_failure(draft), scope)
        .filter(|ends| draft.now < *ends && !is_to_be_watched);
    match latest(grace_ends, saved.deletion.postponed_past(draft.now)).or(after_the_rest(draft, saved)) {
        Some(later) => Ok(Some(later)),
        None => snapshot.turn(&saved.id, Lane::of_delete(&saved.id)),
    }
}

/// A scale set's failures are about other members, not about this part's VM.
fn last_failure(draft: &Draft<'_>) -> Option<Time> {
    let heard = &draft.work.heard;
    latest(heard.last_failure, heard.reported.map(|(at, _)| at)).filter(|_| draft.resource.kind() == Kind::Vm)
}

pub enum PartReading {
    Gone,
    /// The creator is back, and what becomes of its VM decides what becomes of the part. `unread` if this step has
    /// not read that VM as its own resource.
    VmUndecided {
        unread: bool,
    },
    TakenByNewNic,
    Ruled {
        ruling: Box<Ruling>,
        part: Box<Part>,
        attachments: Vec<LinkedPart>,
        /// `None` if a screening keeps it.
        background: Option<Background>,
    },
}

/// Reads a saved part's age, what its claim rests on, its VMs, itself and its attachments, in that order, and runs the rules.
pub fn read_and_rule(draft: &mut Draft<'_>, snapshot: &Snapshot, id: &ResourceId) -> Known<PartReading> {
    let Some(mut saved) = draft.work.part(id).cloned() else { return Ok(PartReading::Gone) };
    if saved.created.is_none() && saved.claim.window().is_some() {
        saved.created = linked::read_age(draft, snapshot, id, saved.seen)?;
        draft.work.part_mut(id).into_iter().for_each(|part| part.created = saved.created);
    }
    if let Some(claim) = attempt::claim_by_retry(&saved, &draft.work) {
        saved = SavedPart { claim, moved: false, ..saved };
    }
    let (run, _) = both(evidence::run(draft, snapshot, &saved), background::of_part(draft, snapshot, &saved, &[]))?;
    let namesakes: Vec<_> = all(saved.vms.iter().map(|vm| snapshot.machine(vm)))?.into_iter().flatten().collect();
    if let Some(undecided) = namesakes.iter().find_map(|vm| undecided(draft, &saved, vm)) {
        return Ok(undecided);
    }
    let Some(part) = snapshot.part(id)? else { return Ok(PartReading::Gone) };
    if let Some(nic) = saved.via.as_ref().filter(|_| part.user.is_some())
        && snapshot.part(nic)?.is_some()
    {
        return Ok(PartReading::TakenByNewNic);
    }
    let vms_read = saved.vms.iter().chain(deployment_of(draft)).filter_map(|id| snapshot.answered(id)).min();
    let facts = Facts {
        namesakes: &namesakes,
        vms_read: vms_read.or(Some(draft.now)),
        last_failure: last_failure(draft),
        run: run.as_deref(),
        set: Some(&draft.resource).filter(|resource| resource.kind() == Kind::ScaleSet),
        ..Facts::bare(&saved, &part, draft.policy, draft.now)
    };
    let own_background = background::of_part(draft, snapshot, &saved, &[])?;
    let facts = Facts { background: Some(&own_background), ..facts };
    let attachments = match eligibility::judge(&facts).keeps() && draft.preview.is_none() {
        true => None,
        false => Some(linked::read(draft, snapshot, &part.attachments, Some(id))?),
    };
    let background =
        attachments.as_ref().map(|linked| background::of_part(draft, snapshot, &saved, linked)).transpose()?;
    let facts =
        Facts { attachments: attachments.as_deref(), background: background.as_ref().or(facts.background), ..facts };
    let ruling = draft.judge(|policy| eligibility::judge(&Facts { policy, ..facts }));
    Ok(PartReading::Ruled {
        ruling: Box::new(ruling),
        part: Box::new(part),
        attachments: attachments.unwrap_or_default(),
        background,
    })
}

fn undecided(draft: &Draft<'_>, saved: &SavedPart, vm: &Machine) -> Option<PartReading> {
    if draft.preview.is_some() || eligibility::is_left_behind_by(saved, vm) {
        return None;
    }
    let is_the_cases = vm.id == draft.resource;
    let unread = is_the_cases && draft.scene.machine(&vm.id).is_none_or(|read| read.vm_id != vm.vm_id);
    let watched = draft.work.target(vm.vm_id.as_ref()).is_some() || is_the_cases && draft.work.next_read.is_some();
    (unread || watched).then_some(PartReading::VmUndecided { unread })
}

fn conclude(
    draft: &mut Draft<'_>,
    ruling: Ruling,
    background: Option<&Background>,
    attachments: &[LinkedPart],
) -> Vec<Task> {
    if let Some(saved) = draft.work.part(&ruling.resource).cloned() {
        linked::save_all(draft, attachments, &saved.claim, &saved.vms);
    }
    if background.is_some() {
        drop_detached(draft, |part| part.via.as_ref() == Some(&ruling.resource), attachments);
    }
    let forecasts = linked::forecasts(draft, &ruling, attachments, background);
    if let Some(preview) = &mut draft.preview {
        preview.parts.push(ruling);
        preview.parts.extend(forecasts);
        return Vec::new();
    }
    if let Some(approval) = ruling.approval() {
        return deletion::intend(draft, vec![Chosen { approval: approval.clone(), machine: None }], Action::Delete);
    }
    let forecasts_due = if ruling.goes() { linked::note_forecasts(draft, &forecasts) } else { None };
    note_and_follow(draft, &ruling);
    if let Some(until) = forecasts_due {
        draft.revisit(&ruling.resource, until);
    }
    Vec::new()
}

/// For a part that was just saved from a list or an earlier read: says at once if it stays or waits out its grace.
pub fn screen(draft: &mut Draft<'_>, part: &Part) {
    draft.set_part_state(&part.id, PartState::Due { at: draft.now });
    let Some(saved) = draft.work.part(&part.id).filter(|_| draft.preview.is_none()) else { return };
    let facts = Facts { last_failure: last_failure(draft), ..Facts::bare(saved, part, draft.policy, draft.now) };
    let ruling = eligibility::judge(&facts);
    if ruling.keeps() || ruling.reason == Reason::NicGrace {
        note_and_follow(draft, &ruling);
    }
}

/// An orphan's addresses are saved only if it may go, so this names those of one that stays.
pub fn name_addresses_if_kept(draft: &mut Draft<'_>, nic: &Part) {
    if draft.work.part(&nic.id).is_none_or(|saved| saved.state == PartState::Resting) {
        for address in nic.attachments.iter().filter(|it| it.is_public_ip()).filter_map(|it| it.id.as_ref()) {
            draft.note(address, Outcome::Keep, Reason::HolderKept, format!("It stays with {}.", nic.id.label()));
        }
    }
}

/// Records a ruling that deletes nothing, and has the part wait, rest or be dropped accordingly.
fn note_and_follow(draft: &mut Draft<'_>, ruling: &Ruling) {
    let id = &ruling.resource;
    let Some(saved) = draft.work.part(id).cloned() else { return };
    if ruling.reason == Reason::StillAttached && draft.now - saved.seen > GIVE_UP_AFTER {
        let sentence = "Azure has shown it attached to something that is gone for 24 hours.";
        return draft.note(id, Outcome::Blocked, Reason::GaveUp, sentence);
    }
    let runs_again = ruling.checks.iter().any(|check| check.finding.reason() == Some(Reason::RunningAgain));
    if let Some(until) = ruling.waits_until().filter(|_| runs_again) {
        // Only a read of the deployment itself traces a later run, and that run's event can be lost.
        draft.read_again(until);
    }
    match ruling.verdict {
        Verdict::Wait(until) => draft.revisit(id, until),
        Verdict::WouldDelete => draft.set_part_state(id, PartState::Resting),
        Verdict::Keep if may_go_after_news(&saved, ruling.reason) => {
            note_attachments_stay(draft, id);
            draft.set_part_state(id, PartState::Resting);
        }
        Verdict::Keep => drop_kept(draft, id),
        Verdict::Delete | Verdict::Block => {}
    }
    // The tracing has said more exactly why it is not the attempt's own.
    let is_explained = draft.work.last_word(id).is_some_and(|word| word.reason == Reason::DependedOn);
    if !(is_explained && ruling.keeps()) {
        draft.note_ruling(ruling);
    }
}

/// Nothing else remembers a deleted machine's parts, so those that another policy or a late event may want are kept
/// on the case. A NIC that has served is not: if it vanished, its address would be taken for a leftover.
fn may_go_after_news(saved: &SavedPart, reason: Reason) -> bool {
    match reason {
        Reason::HasServed => false,
        Reason::HoldsAddress | Reason::MachineNotOurs => saved.claim.is_traced(),
        Reason::NotOwnPart => attempt::may_be_of_a_retry(saved),
        _ => reason.depends_on_policy(),
    }
}

pub fn note_attachments_stay(draft: &mut Draft<'_>, nic: &ResourceId) {
    let attached = draft.work.parts.iter().filter(|part| part.via.as_ref() == Some(nic));
    for id in attached.map(|part| part.id.clone()).collect::<Vec<_>>() {
        draft.note(&id, Outcome::Keep, Reason::HolderKept, format!("It stays with {}.", nic.label()));
    }
}

/// Forgets a part that stays, and what is attached to it. The caller records why the part itself stays.
pub fn drop_kept(draft: &mut Draft<'_>, id: &ResourceId) {
    note_attachments_stay(draft, id);
    draft.work.parts.retain(|part| part.id != *id && part.via.as_ref() != Some(id));
}

/// Forgets a machine that stays, and its parts. The caller records why the machine itself stays.
pub fn drop_target(draft: &mut Draft<'_>, vm_id: &VmId) {
    let Some(label) = draft.work.target(Some(vm_id)).map(|target| target.id.label()) else { return };
    draft.work.targets.retain(|target| target.vm_id != *vm_id);
    let its_own: Vec<_> = draft.work.parts.extract_if(.., |part| part.claim.is_by(vm_id)).collect();
    for part in its_own {
        draft.note(&part.id, Outcome::Keep, Reason::HolderKept, format!("It stays with {label}."));
    }
}

/// The parts that were saved with a machine or a NIC, and that it no longer points at.
pub fn detached(draft: &Draft<'_>, was_its: impl Fn(&SavedPart) -> bool, linked: &[LinkedPart]) -> Vec<ResourceId> {
    let its_parts = draft.work.parts.iter().filter(|part| was_its(part) && !part.deletion.is_in_flight());
    let its_parts = its_parts.filter(|part| !linked::is_unwanted_nsg(draft, &part.id));
    its_parts.map(|part| part.id.clone()).filter(|id| linked.iter().all(|linked| linked.id != *id)).collect()
}

/// Forgets them: whoever detached one wants it.
pub fn drop_detached(draft: &mut Draft<'_>, was_its: impl Fn(&SavedPart) -> bool, linked: &[LinkedPart]) {
    for id in detached(draft, was_its, linked) {
        draft.work.parts.retain(|part| part.id != id);
        draft.note(&id, Outcome::Keep, Reason::Detached, "Someone has detached it.");
    }
}

fn drop_gone(draft: &mut Draft<'_>, saved: &SavedPart) {
    let by_us = saved.deletion.is_in_flight() || saved.cascades;
    if saved.deletion.state == DeletionState::Intended {
        let sentence = "It is gone. A step was cut off as it was about to ask for that; see the audit trail.";
        draft.note(&saved.id, Outcome::Gone, Reason::DeletedByOther, sentence);
    } else {
        progress::note_gone(draft, &saved.id, by_us);
    }
    if let Some(uid) = &saved.uid {
        draft.work.charged.remove(uid);
    }
    draft.work.parts.retain(|part| part.id != saved.id);
    for child in draft.work.parts.iter_mut().filter(|part| part.via.as_ref() == Some(&saved.id)) {
        child.cascades &= by_us;
        child.via.take_if(|_| !by_us);
        child.version = None;
        child.state = PartState::Due { at: draft.now };
    }
}
