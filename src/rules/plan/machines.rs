//! Judging one machine: whether it has shown life, what to read first, and when to wait instead.

use std::collections::BTreeSet;

use super::{
    background,
    candidates::{count_as_leaving, skip},
    conclusion::conclude,
    draft::Draft,
    evidence, linked,
    snapshot::{Halt, Known, Snapshot, both},
    task::Planned,
};
use crate::{
    model::{
        azure::{CloudError, Kind, Machine, Provisioning, ResourceId},
        case::{Grounds, Outcome, Reason, Stage, Target},
        policy::Policy,
    },
    rules::{
        attempt,
        delays::{self, GIVE_UP_AFTER},
        machine::{eligibility, fleet::Fleet, life},
        part::{cascade::LinkedPart, trace::DETACHED_WITHIN},
        ruling::{Ruling, background::Background},
    },
};

/// Notes which of the scene's machines work, and forgets those that no read has shown for as long as that matters.
pub fn remember_who_worked(draft: &mut Draft<'_>) {
    let scene = draft.scene.clone();
    let work = &mut draft.work;
    let machines = scene.machines.iter().filter_map(|machine| machine.vm_id.as_ref());
    let known: BTreeSet<_> = machines.chain(work.targets.iter().map(|target| &target.vm_id)).collect();
    work.unseen.retain(|vm_id, _| !known.contains(vm_id));
    for vm_id in work.worked.iter().filter(|vm_id| !known.contains(vm_id)) {
        work.unseen.entry(vm_id.clone()).or_insert(draft.now);
    }
    for (vm_id, _) in work.unseen.extract_if(.., |_, since| draft.now - *since > life::OLDEST_BOOTED) {
        work.worked.remove(&vm_id);
    }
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
    let screening = rule(draft, machine, fleet, None, None);
    let target = draft.work.target(machine.vm_id.as_ref());
    if let Some(until) = target.and_then(|target| target.deletion.postponed_past(draft.now))
        && !screening.keeps()
        && draft.preview.is_none()
    {
        count_as_leaving(draft, machine);
        draft.revisit(id, until);
        return Ok(Vec::new());
    }
    let parts_unsaved = target.is_none_or(|target| !target.parts_saved || has_lost_a_part(draft, machine, target));
    let wants_parts = screening.goes() || !screening.keeps() && parts_unsaved || draft.preview.is_some();
    if !wants_parts {
        return Ok(conclude(draft, machine, screening, None, None));
    }
    if screening.keeps() {
        let parts = linked::read(draft, snapshot, &machine.attachments, None)?;
        let ruling = rule(draft, machine, fleet, None, Some(&parts));
        return Ok(conclude(draft, machine, ruling, None, Some(&parts)));
    }
    // The log can take minutes to fill, and the parts need not be read again meanwhile.
    if !parts_unsaved && draft.preview.is_none() {
        let background = background::of_machine(draft, snapshot, machine, &[])?;
        let ruling = rule(draft, machine, fleet, Some(&background), None);
        if !ruling.goes() {
            return Ok(conclude(draft, machine, ruling, None, None));
        }
    }
    let (background, parts) = read_surroundings(draft, snapshot, machine)?;
    let ruling = rule(draft, machine, fleet, Some(&background), Some(&parts));
    Ok(conclude(draft, machine, ruling, Some(&background), Some(&parts)))
}

fn has_lost_a_part(draft: &Draft<'_>, machine: &Machine, target: &Target) -> bool {
    let mut its_own = draft.work.parts.iter().filter(|part| part.claim.is_by(&target.vm_id) && part.via.is_none());
    its_own.any(|part| machine.attachments.iter().all(|attachment| attachment.id.as_ref() != Some(&part.id)))
}

/// All that a ruling needs besides the machine and its scale set.
pub fn read_surroundings(
    draft: &Draft<'_>,
    snapshot: &Snapshot,
    machine: &Machine,
) -> Known<(Background, Vec<LinkedPart>)> {
    let parts = linked::read(draft, snapshot, &machine.attachments, None);
    let (mut parts, _) = both(parts, background::of_machine(draft, snapshot, machine, &[]))?;
    // A boot moves a disk's stamp too, and so does a request of ours.
    let is_untouched = draft.work.target(machine.vm_id.as_ref()).is_none_or(|target| target.deletion.tries.is_none());
    let settled = machine
        .failed_at()
        .filter(|_| is_untouched && !life::has_power(machine))
        .map(|failed| failed + DETACHED_WITHIN);
    for linked in &mut parts {
        let owner_changed = linked.part.as_ref().and_then(|part| part.owner_changed);
        linked.age.moved |= owner_changed.zip(settled).is_some_and(|(changed, settled)| changed > settled);
    }
    Ok((background::of_machine(draft, snapshot, machine, &parts)?, parts))
}

pub fn rule(
    draft: &Draft<'_>,
    machine: &Machine,
    fleet: Option<Fleet<'_>>,
    background: Option<&Background>,
    parts: Option<&[LinkedPart]>,
) -> Ruling {
    let (work, now) = (&draft.work, draft.now);
    draft.judge(|policy: &Policy| {
        eligibility::judge(&eligibility::Facts { machine, fleet, work, background, parts, policy, now })
    })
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
            target.grounds != Grounds::Unregistered && !life::is_being_deallocated_by_us(target, machine)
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
