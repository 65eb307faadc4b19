//! A target is gone. Whose delete removed it decides what becomes of its parts.

use chrono::TimeDelta;

use super::life;
use crate::{
    model::{
        azure::{CloudError, CloudResult, OperationStatus, Polled, ResourceId, ScaleSet},
        case::{Action, Claim, Fate, Flight, Grounds, Stage, Target, Work},
        policy::Timing,
        time::Time,
    },
    rules::{
        delays,
        removal::state::{Development, Gone},
    },
};

/// Most deletes of a machine have ended by then.
const USUAL_DELETE: TimeDelta = TimeDelta::minutes(1);

/// Our delete, if its operation must say how it ended. It may have been pre-empted, and the machine repaired, used and
/// deleted by its owner, all since the last read. That matters only where a disk is left.
pub fn delete_to_confirm(target: &Target, work: &Work) -> Option<Flight> {
    let mut its_parts = work.parts.iter().filter(|part| part.claim.is_by(&target.vm_id));
    let leaves_a_disk = its_parts.any(|part| part.id.kind().has_data() && !part.cascades);
    target.deletion.flight().filter(|flight| flight.action == Action::Delete && leaves_a_disk)
}

/// `polled` is the operation of [`delete_to_confirm`]. `None` while that has yet to say how it ended.
fn fate(
    target: &Target,
    polled: Option<&CloudResult<Polled>>,
    work: &Work,
    timing: &Timing,
    now: Time,
) -> Option<Fate> {
    let since = match (target.deletion.flight().filter(|flight| flight.action == Action::Delete), target.stage) {
        (Some(flight), _) => flight.since,
        (None, Stage::Deleting { since }) => since,
        (None, _) => return Some(Fate::DeletedByOther),
    };
    let came_to_life = target.grounds != Grounds::Unregistered && work.worked.contains(&target.vm_id);
    // With a disk at stake, an event is reason enough to doubt a delete that no operation confirms.
    let is_in_doubt = came_to_life || polled.is_some() && life::was_heard_of_since(target, work);
    let unconfirmed =
        if is_in_doubt { Fate::DeletedByOther } else { Fate::DeletedByUs { at: since, confirmed: false } };
    let Some(polled) = polled else { return Some(unconfirmed) };
    match polled.as_ref().map(|polled| &polled.status) {
        Ok(OperationStatus::Succeeded) => Some(Fate::DeletedByUs { at: since, confirmed: true }),
        Ok(OperationStatus::Preempted | OperationStatus::Failed { .. }) => Some(Fate::DeletedByOther),
        Ok(OperationStatus::Unknown) | Err(CloudError::Refused { .. }) => Some(unconfirmed),
        Ok(OperationStatus::Running) | Err(_) => (now >= since + timing.stuck_after).then_some(unconfirmed),
    }
}

/// Where Azure does not say when our delete ended: by the read that was due next, however late that was made.
fn likely_end(target: &Target, sent: Time, timing: &Timing, now: Time) -> Time {
    let next_read = delays::next_poll(timing, sent, target.seen_deleting.unwrap_or(sent));
    next_read.max(sent + USUAL_DELETE).min(now)
}

/// The OS disk of a machine that someone else deleted, unless anything says that it booted. The Activity Log has the last word.
fn abandoned_disk<'t>(target: &'t Target, work: &Work, now: Time) -> Option<(&'t ResourceId, Fate)> {
    let (disk, unbooted) = target.unbooted.as_ref().filter(|_| target.grounds == Grounds::NeverBooted)?;
    let showed_life = work.worked.contains(&target.vm_id) || life::was_heard_of_since(target, work);
    (!showed_life).then_some((disk, Fate::Abandoned { unbooted: *unbooted, gone: now }))
}

impl Work {
    /// Forgets a target that is gone, and tells its parts its fate. If that is not known yet, it is read again later.
    pub fn release(
        &mut self,
        target: &Target,
        polled: Option<&CloudResult<Polled>>,
        set: Option<&ScaleSet>,
        timing: &Timing,
        now: Time,
    ) {
        let Some(fate) = fate(target, polled, self, timing, now) else {
            let since = target.deletion.flight().map_or(now, |flight| flight.since);
            return self.read_again(delays::next_poll(timing, since, now));
        };
        let polled = polled.and_then(|polled| polled.as_ref().ok());
        let released = match fate {
            Fate::DeletedByUs { at, .. } => {
                Some(polled.and_then(|it| it.ended).unwrap_or(likely_end(target, at, timing, now)))
            }
            Fate::Exists | Fate::DeletedByOther | Fate::Abandoned { .. } => None,
        };
        let by_us = released.is_some();
        let credit = target.deletion.credit.filter(|_| !polled.is_some_and(|polled| polled.status.has_failed()));
        let (id, identity, motive) = (&target.id, Some(target.vm_id.as_str()), target.grounds.reason());
        let tags = target.tags.over(set.map(|set| &set.tags));
        self.note_gone(Gone { id, identity, motive, by_us, credit, footprint: &target.footprint, tags }, now);

        let abandoned = abandoned_disk(target, self, now).filter(|_| !by_us);
        for part in self.parts.iter_mut().filter(|part| part.claim.is_by(&target.vm_id)) {
            let fate = abandoned.filter(|(disk, _)| **disk == part.id).map_or(fate, |(_, fate)| fate);
            part.claim = Claim::Machine { vm_id: target.vm_id.clone(), window: target.window, fate };
            part.released = released.filter(|_| part.id.kind().has_data());
            // What is on a NIC hears of it when that NIC is found gone.
            if part.via.is_none() {
                if let Some(credit) = credit.filter(|_| part.cascades) {
                    part.deletion.after(Development::TakenAlong(credit), now);
                }
                part.cascades &= by_us;
            }
        }
        self.targets.retain(|other| other.vm_id != target.vm_id);
    }
}
