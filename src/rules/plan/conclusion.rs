//! What follows from a ruling on a machine: it stays, waits, is reported or is chosen for a delete.

use super::{
    candidates::{count_as_leaving, is_candidate},
    command::Chosen,
    deletion,
    draft::Draft,
    linked, parts,
    preview::Previewed,
    task::Task,
};
use crate::{
    model::{
        azure::{Kind, Machine, Provisioning},
        case::{Action, Claim, Deletion, Fate, Footprint, Grounds, Judged, Outcome, Reason, Stage, Target},
        time::Time,
    },
    rules::{
        attempt,
        machine::{creation, eligibility},
        part::{cascade::LinkedPart, eligibility::is_left_behind_by},
        ruling::{Ruling, Verdict, background::Background},
    },
};

/// Acts on a ruling. `parts` is `None` if it is only a screening.
pub fn conclude(
    draft: &mut Draft<'_>,
    machine: &Machine,
    ruling: Ruling,
    background: Option<&Background>,
    parts: Option<&[LinkedPart]>,
) -> Vec<Task> {
    let staying = draft.round.staying;
    if !ruling.keeps() {
        count_as_leaving(draft, machine);
        save_target(draft, machine, &ruling, parts);
    }
    if draft.preview.is_some() {
        add_to_preview(draft, machine, ruling, background, parts.unwrap_or_default());
        return Vec::new();
    }
    if let Some(approval) = ruling.approval() {
        let chosen = Chosen { approval: approval.clone(), machine: Some((machine.clone(), staying)) };
        return choose(draft, machine, chosen);
    }
    match ruling.verdict {
        Verdict::Keep => keep(draft, machine, &ruling, parts.is_some()),
        Verdict::WouldDelete => report(draft, machine, &ruling, background, parts.unwrap_or_default()),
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
fn report(
    draft: &mut Draft<'_>,
    machine: &Machine,
    ruling: &Ruling,
    background: Option<&Background>,
    parts: &[LinkedPart],
) {
    let forecasts = linked::forecasts(draft, ruling, parts, background);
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

fn add_to_preview(
    draft: &mut Draft<'_>,
    machine: &Machine,
    ruling: Ruling,
    background: Option<&Background>,
    parts: &[LinkedPart],
) {
    let forecasts = if ruling.keeps() { Vec::new() } else { linked::forecasts(draft, &ruling, parts, background) };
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
        target_and_scope.is_some_and(|(target, scope)| eligibility::needs_deallocation(machine, target, scope));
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
    let grounds = eligibility::grounds(machine, ruling);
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
            seen_deleting: None,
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
        if machine.is_rebuilt() {
            draft.work.parts.iter_mut().filter(|part| part.claim.is_by(vm_id)).for_each(|part| part.had_served = false);
        }
        if machine.state != Provisioning::Deleting {
            parts::drop_detached(draft, |part| part.claim.is_by(vm_id), parts);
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
