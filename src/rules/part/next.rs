//! What comes next for a saved part. It is attached, then due, then judged, until it is gone or stays with a reason.

use super::{
    cascade::LinkedPart,
    eligibility::{self, PartFacts, is_left_behind_by, judge_part},
    saving::Holder,
};
use crate::{
    model::{
        azure::{Kind, Machine, Part, ResourceId},
        case::{Claim, Flight, Outcome, PartState, Reason, SavedPart, Work},
        policy::{Policy, Scope, Timing},
        time::{Time, latest},
    },
    rules::{
        attempt,
        delays::{self, GIVE_UP_AFTER},
        notes::JUDGEMENT_LASTS,
        promises,
        ruling::{Ruling, Verdict},
    },
};

/// Whether a part that is due is worth its reads.
#[derive(Debug, PartialEq)]
pub enum PartNext {
    /// A request for it has left, and only needs tracking.
    InFlight(Flight),
    /// Its machine or its NIC has yet to go.
    Attached,
    NotBefore(Time),
    Judge,
}

pub fn next_for_part(saved: &SavedPart, work: &Work, policy: &Policy, now: Time) -> PartNext {
    if let Some(flight) = saved.deletion.flight() {
        return PartNext::InFlight(flight);
    }
    if work.has_parent_of(saved) {
        return PartNext::Attached;
    }
    let Some(scope) = policy.scope(&saved.id) else { return PartNext::Judge };
    // A NIC that must not change is read at the start of its grace too. So is whatever may have gone already.
    let must_not_change = saved.had_served || saved.static_address;
    let is_to_be_watched = must_not_change && saved.version.is_none() || saved.may_be_removed();
    let grace_ends =
        eligibility::grace_ends(saved, work.last_failure(), scope).filter(|ends| now < *ends && !is_to_be_watched);
    let later =
        latest(grace_ends, saved.deletion.postponed_past(now)).or(after_the_rest(saved, work, &policy.timing, now));
    later.map_or(PartNext::Judge, PartNext::NotBefore)
}

/// When to read again a part that is being deleted, perhaps by a request of ours that a crash has hidden. Whatever
/// speaks for keeping it now, the ledger is owed its end.
pub fn is_going(saved: &SavedPart, part: &Part, timing: &Timing, now: Time) -> Option<Time> {
    let intended = saved.deletion.credit.filter(|_| part.deleting)?.at;
    (now - intended < GIVE_UP_AFTER).then(|| delays::next_poll(timing, intended, now))
}

/// An NSG goes last. Says when to ask again, if another network part of its machine has yet to go.
fn after_the_rest(saved: &SavedPart, work: &Work, timing: &Timing, now: Time) -> Option<Time> {
    let is_before_it = |other: &&SavedPart| other.id.kind() != Kind::NSG && other.vms == saved.vms;
    let others = work.parts.iter().filter(is_before_it).filter(|other| other.id.kind().is_network());
    let next = others.filter_map(|other| other.state.due()).max().filter(|_| saved.id.kind() == Kind::NSG)?;
    Some(next.max(now) + timing.poll)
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

impl Work {
    /// The newest failure that may have begun a retry with the case's parts.
    pub fn last_failure(&self) -> Option<Time> {
        latest(self.heard.last_failure, self.heard.reported.map(|(at, _)| at))
    }

    fn has_parent_of(&self, part: &SavedPart) -> bool {
        self.targets.iter().any(|target| part.claim.is_by(&target.vm_id))
            || part.via.as_ref().is_some_and(|nic| part.is_on(nic) && self.part(nic).is_some())
    }

    /// Makes due the parts that no longer wait for a machine or a NIC.
    pub fn free_parts(&mut self, now: Time) {
        let attached = self.parts.iter().filter(|part| part.state == PartState::Attached);
        let freed: Vec<_> = attached.filter(|part| !self.has_parent_of(part)).map(|part| part.id.clone()).collect();
        for id in freed {
            self.set_part_state(&id, PartState::Due { at: now });
        }
    }

    /// Has a part wait for the NIC that uses it, if the case has that NIC too. Says whether it does.
    pub fn put_behind_its_nic(&mut self, part: &Part, now: Time) -> bool {
        let user = part.user.as_deref().and_then(ResourceId::owning);
        let Some(nic) = user.and_then(|user| self.part(&user)).cloned() else { return false };
        let Some(saved) = self.part_mut(&part.id) else { return false };
        saved.via = Some(nic.id.clone());
        saved.deletion.credit.take_if(|_| !part.deleting);
        saved.state = PartState::Attached;
        if nic.state == PartState::Resting && !self.promises.contains_key(&nic.id) {
            self.note_keep(&part.id, Reason::HolderKept, format!("It stays with {}.", nic.id.label()), now);
        }
        true
    }

    /// A NIC shows that it has served by getting a MAC address. One that has it, and any other part, can only show a change.
    /// A static address is wanted by whoever has had it, even on a VM that never ran.
    pub fn note_version_if_free(&mut self, part: &Part) {
        let is_free = part.user.is_none() && (part.id.kind() != Kind::NIC || part.has_served || part.static_address);
        if let Some(saved) = self.part_mut(&part.id).filter(|_| is_free) {
            saved.version.get_or_insert_with(|| part.version());
        }
    }

    /// Takes the first read of a part that a deployment named. Returns it, unless it is gone or waits for its NIC.
    pub fn identify_part(&mut self, id: &ResourceId, part: Option<Part>, policy: &Policy, now: Time) -> Option<Part> {
        let unread = self.part(id)?.clone();
        let Some(part) = part else {
            self.drop_gone_part(id, now);
            return None;
        };
        self.save_part(&part, unread.claim, &unread.vms, policy, now);
        if self.put_behind_its_nic(&part, now) {
            return None;
        }
        self.note_version_if_free(&part);
        self.set_part_state(id, PartState::Due { at: now });
        Some(part)
    }

    /// For a part that was just saved from a list or a first read: says at once if it stays or waits out its grace.
    pub fn screen_part(&mut self, part: &Part, policy: &Policy, now: Time) {
        self.set_part_state(&part.id, PartState::Due { at: now });
        let Some(saved) = self.part(&part.id) else { return };
        let ruling =
            judge_part(&PartFacts { last_failure: self.last_failure(), ..PartFacts::bare(saved, part, policy, now) });
        if ruling.keeps() || ruling.reason == Reason::NicGrace {
            self.settle_part(part, &ruling, now);
        }
    }

    /// An orphan's addresses are saved only if it may go, so this names those of one that stays.
    pub fn save_orphan(&mut self, nic: &Part, claim: Claim, scope: &Scope, policy: &Policy, now: Time) {
        self.save_part(nic, claim, &scope.vms_of(&nic.id), policy, now);
        self.screen_part(nic, policy, now);
        if self.part(&nic.id).is_none_or(|saved| saved.state == PartState::Resting) {
            for address in nic.attachments.iter().filter(|it| it.is_public_ip()).filter_map(|it| it.id.as_ref()) {
                self.note_keep(address, Reason::HolderKept, format!("It stays with {}.", nic.id.label()), now);
            }
        }
    }

    /// Saves what a part's reads have shown: its age, and what it points at now.
    pub fn update_part(&mut self, read: &SavedPart, attachments: Option<&[LinkedPart]>, policy: &Policy, now: Time) {
        let Some(saved) = self.part_mut(&read.id) else { return };
        saved.created = read.created;
        let (claim, vms) = (saved.claim.clone(), saved.vms.clone());
        if let Some(attachments) = attachments {
            self.save_linked(attachments, &claim, &vms, policy, now);
            self.drop_detached(Holder::Nic(&read.id), attachments, policy, now);
        }
    }

    /// Whether the creator is back with this VM, and its case has yet to say what becomes of that. The part waits for it.
    pub fn is_undecided(&self, case: &ResourceId, vm: &Machine, saved: &SavedPart) -> bool {
        let is_watched = self.target(vm.vm_id.as_ref()).is_some() || vm.id == *case;
        is_watched && !is_left_behind_by(saved, vm)
    }

    /// Records a ruling that deletes nothing, and has the part wait, rest or be forgotten accordingly.
    pub fn settle_part(&mut self, part: &Part, ruling: &Ruling, now: Time) {
        let id = &part.id;
        let Some(saved) = self.part(id).cloned() else { return };
        if ruling.reason == Reason::StillAttached && now - saved.seen > GIVE_UP_AFTER {
            let sentence = "Azure has shown it attached to something that is gone for 24 hours.";
            return self.note(id, Outcome::Blocked, Reason::GaveUp, sentence, now);
        }
        self.record(ruling.decision(now));
        match ruling.verdict {
            Verdict::Wait(until) => self.revisit(id, until),
            Verdict::WouldDelete => {
                self.promise(id, promises::mark_of_part(part), now + JUDGEMENT_LASTS, now);
                self.set_part_state(id, PartState::Resting);
            }
            Verdict::Keep if may_go_after_news(&saved, ruling.reason) => {
                self.note_attachments_stay(id, now);
                self.set_part_state(id, PartState::Resting);
            }
            Verdict::Keep => self.let_go(id, ruling.reason, &ruling.sentence, now),
            Verdict::Delete | Verdict::Block => {}
        }
    }

    /// Records, in report mode, what would follow a machine or a NIC. If a forecast lacks a fact that may still come,
    /// this says when to make it again.
    pub fn note_forecasts(&mut self, forecasts: &[Ruling], linked: &[LinkedPart], now: Time) -> Option<Time> {
        for forecast in forecasts {
            // Nothing is deleted in report mode, so nobody need act on a block yet.
            let outcome = if forecast.verdict == Verdict::Block { Outcome::Keep } else { forecast.outcome() };
            self.note(&forecast.resource, outcome, forecast.reason, &forecast.sentence, now);
            let read =
                linked.iter().filter_map(|linked| linked.part.as_ref()).find(|part| part.id == forecast.resource);
            if let Some(part) = read.filter(|_| outcome == Outcome::WouldDelete) {
                self.promise(&part.id, promises::mark_of_part(part), now + JUDGEMENT_LASTS, now);
            }
        }
        forecasts.iter().filter_map(Ruling::waits_until).min()
    }
}
