//! One case decides each part, however many find it.
//!
//! A deployment and the sweep only nominate. If two cases have saved a part all the same, both can tell from their
//! records which of them goes on with it.

use super::{eligibility::OLDEST_EVENT, forecast};
use crate::{
    model::{
        azure::{Kind, Part, ResourceId},
        case::{Case, Claim, Nominated, PartState, Reason, SavedPart, Work},
        policy::Policy,
        time::Time,
    },
    rules::ruling::Ruling,
};

/// A part that an earlier run than these made stays.
const MOST_RUNS: usize = 8;

/// Whether a case means to delete a part, now or later. One that it keeps is no obstacle to another way of finding it.
pub fn is_pursued(id: &ResourceId, work: &Work) -> bool {
    let is_waiting = work.part(id).is_some_and(|saved| saved.state != PartState::Resting);
    is_waiting || work.promises.contains_key(id) || work.blocked.contains_key(id)
}

/// The other case that decides a part, if one has a better claim than `own`.
pub fn rival<'a>(id: &ResourceId, own: (&ResourceId, &Work), others: &'a [Case]) -> Option<&'a ResourceId> {
    // A request that has left is seen to its end. Then a VM knows more than the sweep, and the newest VM most.
    let rank = |case: &ResourceId, work: &Work| {
        let saved = work.part(id).filter(|_| is_pursued(id, work))?;
        Some((saved.deletion.is_in_flight(), case.kind() == Kind::Vm, saved.seen, case.clone()))
    };
    let best = others.iter().max_by_key(|other| rank(&other.resource, &other.work))?;
    (rank(&best.resource, &best.work) > rank(own.0, own.1)).then_some(&best.resource)
}

impl Work {
    /// Forgets a part, and what it holds, because the case of `owner` decides them.
    pub fn hand_over(&mut self, id: &ResourceId, owner: &ResourceId, now: Time) {
        let is_handed = |part: &mut SavedPart| (part.id == *id || part.is_on(id)) && !part.deletion.is_in_flight();
        let sentence = format!("The case of {} decides it.", owner.label());
        for part in self.parts.extract_if(.., is_handed).collect::<Vec<_>>() {
            self.note_keep(&part.id, Reason::HandedOver, &sentence, now);
            // So the sweep offers an orphan again, should the other case leave it.
            self.schedule.digest.take_if(|_| part.claim == Claim::Orphan);
        }
    }

    /// Takes on what another case has nominated.
    pub fn adopt(&mut self, nominated: Nominated) {
        self.vm.set = self.vm.set.take().or(nominated.set);
        self.operations.extend(nominated.operations);
        for target in nominated.targets {
            if self.target(Some(&target.vm_id)).is_none() {
                // A successor that this case has found by itself stays last.
                self.targets.insert(0, target);
            }
        }
        for part in nominated.parts {
            self.adopt_part(part);
        }
    }

    /// A machine or a name ties a part to its failure more closely than a deployment does, so those claims stay.
    fn adopt_part(&mut self, mut part: SavedPart) {
        self.add_earlier_runs(&mut part.claim);
        match self.part_mut(&part.id) {
            None => self.parts.push(part),
            // An event that comes twice has the same run traced twice.
            Some(saved) if saved.deletion.is_in_flight() || saved.claim == part.claim => {}
            Some(saved) if matches!(saved.claim, Claim::Run { .. }) => *saved = part,
            Some(_) => {}
        }
    }

    /// What an earlier run made may have served since, unless this case has been watching that run's parts.
    fn add_earlier_runs(&self, claim: &mut Claim) {
        let Claim::Run { deployment, runs, .. } = claim else { return };
        let Some(newest) = runs.last().copied() else { return };
        for saved in &self.parts {
            if let Claim::Run { deployment: its_deployment, runs: watched, .. } = &saved.claim
                && its_deployment == deployment
            {
                runs.extend(watched.iter().filter(|run| newest.began - run.last_failure < OLDEST_EVENT));
            }
        }
        runs.sort_by_key(|run| run.began);
        runs.dedup();
        runs.drain(..runs.len().saturating_sub(MOST_RUNS));
    }
}

/// The resources whose cases could have a claim on a part, going by its own body: what uses it, and the VMs that it
/// is named for. One that is a part too, such as an address's NIC, is to be asked the same in turn.
pub fn cases_that_may_claim(part: &Part, policy: &Policy) -> Vec<ResourceId> {
    let user = part.user.as_deref().and_then(ResourceId::owning);
    let scope = policy.scope(&part.id).filter(|_| part.id.kind() == Kind::NIC);
    user.into_iter().chain(scope.map(|scope| scope.vms_of(&part.id)).unwrap_or_default()).collect()
}

/// Whether a case's ruling on a part is the last word. The sweep may yet take a NIC that a case keeps for an orphan.
pub fn is_final(part: &Part, ruling: &Ruling) -> bool {
    !ruling.keeps() || !forecast::is_unattached_nic(part)
}

/// Of a case's keep and the sweep's ruling, each with its forecasts. If both keep the part, the case says more.
pub fn prevailing<T>(claimed: Option<(Ruling, T)>, unclaimed: Option<(Ruling, T)>) -> Option<(Ruling, T)> {
    match &unclaimed {
        Some((ruling, _)) if !ruling.keeps() => unclaimed,
        Some(_) | None => claimed.or(unclaimed),
    }
}
