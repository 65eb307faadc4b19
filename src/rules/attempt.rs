//! What a case's events add up to: which attempt they describe, and what was being asked for.

use chrono::TimeDelta;

use super::{
    machine::creation::{CREATION_WINDOW, EVENT_LAG, GUEST_WINDOW, failed_at_creation},
    part::eligibility::has_fixed_address,
};
use crate::model::{
    azure::{Kind, Machine, Part, Provisioning, Requested, ResourceId, ScaleSet},
    case::{Claim, Inquiry, SavedPart, Unexplained, Work},
    policy::Scope,
    pool::PoolId,
    signal::{Cause, Circumstances, Failure, Fault},
    time::{CLOCK_DOUBT, Time, Window, is_past, latest},
};

/// The failed writes of a VM since it was last known to exist.
pub fn rejected(work: &Work) -> Option<Window> {
    let existed = latest(work.vm.seen, work.heard.written);
    let last_failure = work.heard.last_failure.filter(|at| is_past(*at, existed))?;
    let first_failure = work.heard.first_failure.unwrap_or(last_failure);
    Some(Window { began: existed.map_or(first_failure, |existed| existed.max(first_failure)), last_failure })
}

/// Whether an address may be of a retry whose event is still on its way. Once its NIC is gone, no name leads to it.
pub fn may_be_of_a_retry(saved: &SavedPart) -> bool {
    let Claim::Name { window } = saved.claim else { return false };
    saved.via.is_some() && saved.created.is_some_and(|created| created > window.last_failure)
}

/// The claim that a retry's event would have given such an address, had it come while the NIC was there.
pub fn claim_by_retry(saved: &SavedPart, work: &Work) -> Option<Claim> {
    let window = rejected(work).filter(|_| may_be_of_a_retry(saved))?;
    window.covers(saved.created?).then_some(Claim::Name { window })
}

fn deleted(work: &Work, scope: &Scope) -> Option<Time> {
    work.heard.deleted.filter(|at| scope.cleans_after_delete() && is_past(*at, work.vm.seen))
}

/// The time of the newest event that makes the NICs named for an absent VM candidates.
pub fn named_nics_since(work: &Work, scope: &Scope) -> Option<Time> {
    latest(rejected(work).map(|window| window.last_failure), deleted(work, scope))
}

pub fn claim_by_name(nic: &Part, work: &Work, scope: &Scope) -> Option<Claim> {
    let by_rejection = rejected(work).map(|window| Claim::Name { window: attempts_with(nic, window, work) });
    let by_delete = deleted(work, scope).map(|at| Claim::DeletedVm { at });
    if has_fixed_address(nic) { by_rejection.or(by_delete) } else { by_delete.or(by_rejection) }
}

/// The rejections that can have had a NIC as it is now. What joins a later attempt must be young for that one.
fn attempts_with(nic: &Part, all: Window, work: &Work) -> Window {
    let saved = work.same_part(nic);
    let pointed_at = saved.and_then(|saved| saved.pointed_at.as_ref());
    let mut points_at = nic.attachments.iter().filter_map(|it| it.id.as_ref());
    let is_as_before = pointed_at.is_some_and(|before| points_at.all(|id| before.contains(id)));
    let was_searched_before = work.vm.search.done_for.is_some_and(|searched| searched < all.last_failure);
    let began = match saved.map(|saved| &saved.claim) {
        _ if was_searched_before && !is_as_before => all.last_failure,
        Some(Claim::Name { window }) => window.began.max(all.began),
        _ => all.began,
    };
    Window { began, ..all }
}

/// Up to when events are taken to be about the failures that these machines show.
pub fn explained_until(machines: &[Machine], inquiry: &Inquiry, now: Time) -> Option<Time> {
    let newest =
        machines.iter().filter_map(Machine::failed_at).max().filter(|at| is_past(*at, inquiry.explained_until));
    latest(newest.map(|at| now.min(at + EVENT_LAG)), inquiry.explained_until)
}

/// Whether an event is about the failure that this machine shows for the first time.
pub fn explains(machine: &Machine, failure: &Unexplained, work: &Work) -> bool {
    let new = machine.failed_at().filter(|at| is_past(*at, work.signalling.inquiry.explained_until));
    new.is_some_and(|at| failure.at - at <= EVENT_LAG)
        && !machine.was_created_after(failure.at + CLOCK_DOUBT)
        && (failure.resource == machine.id || failure.start || failed_at_creation(machine, work))
}

/// Whether a failed write was of a machine that was there already, and so was an update.
pub fn existed_before(machine: &Machine, failure: &Unexplained) -> bool {
    let young_for = if failure.extension { GUEST_WINDOW } else { TimeDelta::zero() };
    machine.created.is_none_or(|created| created + young_for < failure.at)
}

/// Whether a failed write was the creation of this machine, which its creator is deleting already.
pub fn made_one_that_is_deleting(machine: &Machine, failure: &Unexplained, work: &Work) -> bool {
    let is_young = machine.created.is_some_and(|created| (created..=created + CREATION_WINDOW).contains(&failure.at));
    let has_worked = machine.vm_id.as_ref().is_some_and(|vm_id| work.worked.contains(vm_id));
    machine.state == Provisioning::Deleting && is_young && !has_worked && !failure.start && !failure.extension
}

/// Whether a NIC or an address that exists was there before a write of it failed. A new one's age is listed late.
pub fn part_existed_before(part: &Part, created: Option<Time>, failed: Time) -> bool {
    part.has_served || part.user.is_some() || created.is_some_and(|created| created + CREATION_WINDOW < failed)
}

/// Whether a set's own creation has failed, and left nothing that works.
pub fn never_worked(set: &ScaleSet, members: &[Machine], now: Time) -> bool {
    let is_new = set.created.is_some_and(|created| now - created <= GUEST_WINDOW);
    set.failed && is_new && members.iter().all(|it| matches!(it.state, Provisioning::Failed | Provisioning::Deleting))
}

/// Whether a VM's failure was the rejection of its creation. Someone without rights made no NIC for it.
pub fn is_rejected_creation(failure: &Failure, work: &Work) -> bool {
    let deleted_since = work.heard.deleted.is_some_and(|deleted| deleted >= failure.at);
    let says_otherwise = matches!(failure.diagnosis.fault, Fault::CallerDenied | Fault::Superseded | Fault::Guest);
    let was_an_update = failure.circumstances.existed || failure.diagnosis.code == "ResourceNotFound";
    !was_an_update && !deleted_since && !says_otherwise
}

/// Whether the log merely repeats, with fewer facts, what a machine showed before we deleted it.
pub fn is_echo(failure: &Unexplained, logged: &Cause, inquiry: &Inquiry) -> bool {
    inquiry.shown.as_ref() == Some(logged)
        && inquiry.explained_until.is_some_and(|until| failure.at - until < EVENT_LAG)
}

pub fn pool_of(machine: &Machine, scope: &Scope) -> PoolId {
    machine.set.clone().map_or_else(|| scope.pool(&machine.id, Some(&machine.tags)), PoolId::ScaleSet)
}

pub fn of_machine(machine: &Machine, scope: &Scope, existed: bool) -> Circumstances {
    Circumstances {
        subscription: machine.id.subscription().to_owned(),
        pool: pool_of(machine, scope),
        location: machine.location.clone(),
        size: machine.size.clone(),
        zone: machine.zone.clone(),
        priority: machine.priority,
        subnet: None,
        // A machine that is running can be resized only where it is.
        pinned: machine.pinned || existed && machine.power() == Some("running"),
        reserved: machine.reserved,
        existed,
        set_never_worked: false,
    }
}

pub fn of_set(set: &ScaleSet) -> Circumstances {
    Circumstances {
        subscription: set.id.subscription().to_owned(),
        pool: PoolId::ScaleSet(set.id.clone()),
        location: Some(set.location.clone()),
        size: set.size.clone(),
        zone: set.zones.first().filter(|_| set.zones.len() == 1).cloned(),
        priority: set.priority,
        subnet: set.subnet.clone(),
        pinned: set.pinned,
        reserved: set.reserved,
        existed: false,
        set_never_worked: false,
    }
}

/// What is `known` of a VM's creation, with what the log says that it asked for.
pub fn of_requested(vm: &ResourceId, requested: &Requested, known: Circumstances, scope: &Scope) -> Circumstances {
    let Requested { location, size, zone, priority, pinned, reserved, tags } = requested.clone();
    let is_of_a_set = matches!(known.pool, PoolId::ScaleSet(_));
    let pool = if is_of_a_set || tags.is_empty() { known.pool.clone() } else { scope.pool(vm, Some(&tags)) };
    Circumstances {
        pool,
        location: location.or(known.location.clone()),
        size,
        zone,
        priority,
        pinned,
        reserved,
        ..known
    }
}

/// For any resource but a machine or a scale set that exists. All that is known is what its NIC shows, if it has one.
pub fn of_resource(resource: &ResourceId, nic: Option<&Part>, scope: &Scope) -> Circumstances {
    let pool = match resource.kind() {
        Kind::ScaleSet => PoolId::ScaleSet(resource.clone()),
        Kind::Vm | Kind::Instance | Kind::Part(_) | Kind::Deployment => scope.pool(resource, nic.map(|nic| &nic.tags)),
    };
    Circumstances {
        location: nic.and_then(|nic| nic.location.clone()),
        subnet: nic.and_then(|nic| nic.subnet.clone()),
        ..Circumstances::of_pool(pool)
    }
}

/// Narrows a case's circumstances to one logged failure.
pub fn of_logged(failure: &Unexplained, known: &Circumstances) -> Circumstances {
    if let Some(asked) = &failure.asked {
        return Circumstances::clone(asked);
    }
    let known = known.clone();
    match failure.resource.kind() {
        _ if failure.start => Circumstances { existed: true, ..known },
        Kind::Instance => Circumstances { existed: true, ..known },
        // A rejected write may have asked for anything, such as a resize; the VM does not show it.
        Kind::Vm => {
            Circumstances { size: None, zone: None, priority: None, existed: known.existed || failure.update, ..known }
        }
        Kind::Part(_) => Circumstances { existed: failure.update, ..known },
        Kind::ScaleSet | Kind::Deployment => known,
    }
}
