//! Remembering a part, and forgetting it. Once its machine or its NIC is gone, nothing else says what it was.

use super::{cascade::LinkedPart, eligibility, origin::Age};
use crate::{
    model::{
        azure::{Attachment, Kind, Machine, Part, PartKind, Provisioning, ResourceId, VmId},
        case::{Claim, Credit, Footprint, PartState, Reason, SavedPart, Work},
        policy::Policy,
        time::{CLOCK_DOUBT, Time},
    },
    rules::removal::state::{Development, Gone},
};

impl LinkedPart {
    /// `part` is what reading the attachment gave. `via` is the NIC that points at it.
    pub fn new(
        id: &ResourceId,
        attachment: &Attachment,
        part: Option<Part>,
        via: Option<&ResourceId>,
        work: &Work,
        now: Time,
    ) -> Self {
        let known = part.as_ref().and_then(|part| work.same_part(part));
        let first_read = part.as_ref().map_or(now, |part| part.read.answered);
        let age = Age {
            created: part.as_ref().and_then(|part| part.created).or(known.and_then(|saved| saved.created)),
            asked_since: known.map_or(first_read, |saved| saved.seen),
            preexisting: attachment.preexisting,
            moved: part.as_ref().is_some_and(|part| has_moved(part, via, work)),
        };
        let cascades = attachment.cascades || part.as_ref().is_some_and(|part| part.cascades);
        Self { id: id.clone(), part, age, cascades, via: via.cloned() }
    }

    /// A NIC cannot be replaced while a machine has it, and only a write of that machine can give it another.
    pub fn has_had_its_name_since(&self, machine: Option<&Machine>) -> Time {
        let user = self.part.as_ref().and_then(|part| part.user.as_deref()).filter(|_| self.id.kind() == Kind::NIC);
        let its_machine = machine.filter(|machine| user.is_some_and(|user| machine.id.contains(user)));
        let last_write = its_machine.and_then(Machine::failed_at);
        last_write.map_or(self.age.asked_since, |ended| self.age.asked_since.min(ended + CLOCK_DOUBT))
    }

    /// Whether its parent's ruling needs its age. Otherwise that can wait for its own turn.
    pub fn is_judged_with_its_parent(&self) -> bool {
        let takes_an_address = |nic: &Part| nic.has_served && nic.attachments.iter().any(|it| it.cascades);
        self.cascades || self.part.as_ref().is_some_and(takes_an_address)
    }
}

/// Whether a part has been put on its NIC since the failure, or has been elsewhere in the meantime.
fn has_moved(part: &Part, via: Option<&ResourceId>, work: &Work) -> bool {
    let nic = via.and_then(|nic| work.part(nic));
    let nic_pointed_at = nic.and_then(|nic| nic.pointed_at.as_ref());
    match work.same_part(part) {
        // Our delete of its NIC changes it too, and an old list can still show that NIC.
        Some(saved) if nic.is_some_and(|nic| nic.deletion.is_in_flight()) => saved.moved,
        Some(saved) => saved.moved || saved.version.as_ref().is_some_and(|version| *version != part.version()),
        None => nic_pointed_at.is_some_and(|ids| !ids.contains(&part.id)),
    }
}

impl Work {
    /// What is saved of this very part, and not of a predecessor of its name.
    pub fn same_part(&self, part: &Part) -> Option<&SavedPart> {
        self.part(&part.id).filter(|saved| saved.uid == part.uid)
    }

    /// Most NICs share an NSG that is there for good, so one is read only where it could go. A scale set's is in its model.
    pub fn is_unwanted_nsg(&self, id: &ResourceId, policy: &Policy) -> bool {
        let is_listed = || policy.scope(id).is_some_and(|scope| scope.parts.contains(&PartKind::Nsg));
        id.kind() == Kind::NSG && (self.vm.set.is_some() || !is_listed())
    }

    /// Saves a part under a claim. If it is the same resource as one saved before, its history stays.
    pub fn save_part(&mut self, part: &Part, claim: Claim, vms: &[ResourceId], policy: &Policy, now: Time) {
        self.name_unwanted_nsg(part, policy, now);
        if self.part(&part.id).is_some_and(|saved| saved.uid.is_some() && saved.uid != part.uid) {
            self.drop_gone_part(&part.id, now);
        }
        let earlier = self.same_part(part);
        // A retry may change anything, so each failure has its own first read.
        let first_read = earlier.filter(|saved| saved.claim.window() == claim.window());
        let is_an_address = part.id.kind() == Kind::PUBLIC_IP || part.static_address && part.user.is_none();
        let version = is_an_address.then(|| part.version());
        let pointed_at =
            (part.id.kind() == Kind::NIC).then(|| part.attachments.iter().filter_map(|it| it.id.clone()).collect());
        let saved = SavedPart {
            uid: part.uid.clone(),
            seen: earlier.map_or(now, |saved| saved.seen),
            created: part.created.or(earlier.and_then(|saved| saved.created)),
            had_served: part.has_served,
            static_address: part.static_address,
            version: first_read.map_or(version, |saved| saved.version.clone()),
            pointed_at: first_read.map_or(pointed_at, |saved| saved.pointed_at.clone()),
            reused_by: earlier.and_then(|saved| saved.reused_by.clone()),
            freed_from: earlier.and_then(|saved| saved.freed_from.clone()),
            deletion: earlier.map(|saved| saved.deletion.clone()).unwrap_or_default(),
            footprint: Footprint::of_part(part),
            tags: part.tags.clone(),
            ..SavedPart::unread(part.id.clone(), claim, vms.to_vec(), now)
        };
        match self.part_mut(&part.id) {
            Some(place) => *place = saved,
            None => self.parts.push(saved),
        }
    }

    /// Saves what a machine or a NIC points at.
    pub fn save_linked(
        &mut self,
        linked: &[LinkedPart],
        claim: &Claim,
        vms: &[ResourceId],
        policy: &Policy,
        now: Time,
    ) {
        for linked in linked {
            let Some(part) = &linked.part else { continue };
            let is_of_a_retry = self.part(&part.id).is_some_and(|saved| saved.claim.window() != claim.window());
            self.save_part(part, claim.clone(), vms, policy, now);
            let Some(saved) = self.part_mut(&part.id) else { continue };
            saved.moved = linked.age.moved && !is_of_a_retry;
            saved.via.clone_from(&linked.via);
            saved.deletion.credit.take_if(|_| linked.via.is_some() && !part.deleting);
            saved.seen = linked.age.asked_since;
            saved.created = linked.age.created;
            saved.preexisting = linked.age.preexisting;
            saved.cascades = linked.cascades;
        }
    }

    fn name_unwanted_nsg(&mut self, nic: &Part, policy: &Policy, now: Time) {
        for id in nic.attachments.iter().filter_map(|attachment| attachment.id.as_ref()) {
            if self.is_unwanted_nsg(id, policy) && self.part(id).is_none() {
                let (reason, why) = match self.vm.set {
                    Some(_) => (Reason::NotOwnPart, "so does its scale set"),
                    None => (Reason::NotInParts, "NSGs are not among the scope's parts"),
                };
                self.note_keep(id, reason, format!("{} points at it, and {why}.", nic.id.label()), now);
            }
        }
    }

    /// Forgets a machine or a part that stays, with all that it holds, and says why.
    pub fn let_go(&mut self, id: &ResourceId, reason: Reason, sentence: &str, now: Time) {
        self.note_keep(id, reason, sentence, now);
        match self.target_at(id).map(|target| target.vm_id.clone()) {
            Some(vm_id) => self.drop_target(&vm_id, now),
            None => self.drop_part(id, now),
        }
    }

    /// The caller says why the machine itself stays.
    pub fn drop_target(&mut self, vm_id: &VmId, now: Time) {
        let Some(label) = self.target(Some(vm_id)).map(|target| target.id.label()) else { return };
        self.targets.retain(|target| target.vm_id != *vm_id);
        let its_own: Vec<_> = self.parts.extract_if(.., |part| part.claim.is_by(vm_id)).collect();
        for part in its_own {
            self.note_keep(&part.id, Reason::HolderKept, format!("It stays with {label}."), now);
        }
    }

    fn drop_part(&mut self, id: &ResourceId, now: Time) {
        self.note_attachments_stay(id, now);
        self.parts.retain(|part| part.id != *id && !part.is_on(id));
    }

    pub fn note_attachments_stay(&mut self, nic: &ResourceId, now: Time) {
        let attached: Vec<_> = self.parts.iter().filter(|part| part.is_on(nic)).map(|part| part.id.clone()).collect();
        for id in attached {
            self.note_keep(&id, Reason::HolderKept, format!("It stays with {}.", nic.label()), now);
        }
    }

    /// The parts that were saved with a machine or a NIC, and that it no longer points at.
    fn detached(&self, parent: Holder<'_>, linked: &[LinkedPart], policy: &Policy) -> Vec<ResourceId> {
        // An address keeps an earlier attempt's claim until it is read on the NIC that a later machine has taken over.
        let was_on_its_nic = |part: &SavedPart| linked.iter().any(|nic| nic.part.is_some() && part.is_on(&nic.id));
        let had_it = |part: &SavedPart| parent.had(part) || was_on_its_nic(part);
        let its_parts = self.parts.iter().filter(|part| had_it(part) && !part.deletion.is_in_flight());
        let its_parts = its_parts.filter(|part| !self.is_unwanted_nsg(&part.id, policy));
        its_parts.map(|part| part.id.clone()).filter(|id| linked.iter().all(|linked| linked.id != *id)).collect()
    }

    /// Whoever detached a part wants it.
    pub fn drop_detached(&mut self, parent: Holder<'_>, linked: &[LinkedPart], policy: &Policy, now: Time) {
        for id in self.detached(parent, linked, policy) {
            self.parts.retain(|part| part.id != id);
            self.note_keep(&id, Reason::Detached, "Someone has detached it.", now);
        }
    }

    /// The same for a NIC, on each read of a VM that had it. That may be a later VM, whose own parts are saved only once
    /// it has failed.
    pub fn follow_nics(&mut self, vm: &Machine, now: Time) {
        let Some(vm_id) = &vm.vm_id else { return };
        let its_nics: Vec<_> =
            vm.attachments.iter().filter_map(|it| it.id.as_ref()).filter(|id| id.kind() == Kind::NIC).collect();
        for nic in self.parts.iter_mut().filter(|part| its_nics.contains(&&part.id)) {
            nic.reused_by = Some(vm_id.clone());
        }
        // A VM that is being deleted may list fewer NICs than it had, so only a new one shows that they were swapped.
        let has_a_new_nic = its_nics.iter().any(|id| !self.has(id));
        if !vm.nics_listed || vm.state == Provisioning::Deleting && !has_a_new_nic {
            return;
        }
        let nics = self.parts.iter().filter(|part| part.id.kind() == Kind::NIC && !part.may_be_removed());
        let once_its = nics.filter(|nic| nic.reused_by == vm.vm_id || nic.claim.is_by(vm_id));
        let given_up: Vec<_> = once_its.map(|nic| nic.id.clone()).filter(|id| !its_nics.contains(&id)).collect();
        for id in given_up {
            // Otherwise a late event of this VM would claim the NIC again, by its name.
            self.vm.seen = Some(vm.read.asked);
            self.let_go(&id, Reason::Detached, "Someone has detached it.", now);
        }
    }

    /// Whether a machine or a NIC has neither gained nor lost a part.
    pub fn are_as_saved(&self, parent: Holder<'_>, linked: &[LinkedPart], policy: &Policy) -> bool {
        let mut parts = linked.iter().filter_map(|linked| linked.part.as_ref());
        parts.all(|part| self.same_part(part).is_some()) && self.detached(parent, linked, policy).is_empty()
    }

    /// A creator that retries can take a name again before any read has found it free. Says whether that is so.
    pub fn drop_removed_predecessor(&mut self, part: &Part, now: Time) -> bool {
        let is_replaced = self.part(&part.id).is_some_and(|saved| saved.may_be_removed() && saved.uid != part.uid);
        if is_replaced {
            self.drop_gone_part(&part.id, now);
        }
        is_replaced
    }

    /// A part can be found gone before the machine that took it along is.
    fn credit_of_its_machine(&self, part: &SavedPart) -> Option<Credit> {
        let goes_along = part.cascades && part.via.is_none();
        let machine = self.targets.iter().find(|target| goes_along && part.claim.is_by(&target.vm_id))?;
        machine.deletion.credit.map(|credit| Credit { taken_along: true, ..credit })
    }

    /// Forgets a part that a read has found gone, and makes due what it held.
    pub fn drop_gone_part(&mut self, id: &ResourceId, now: Time) {
        let Some(saved) = self.part(id).cloned() else { return };
        let by_us = saved.deletion.is_in_flight() || saved.cascades;
        let credit = saved.deletion.credit.or(self.credit_of_its_machine(&saved));
        let (identity, (motive, _)) = (saved.uid.as_deref(), eligibility::motive(&saved.claim));
        self.note_gone(
            Gone { id, identity, motive, by_us, credit, footprint: &saved.footprint, tags: saved.tags },
            now,
        );
        self.parts.retain(|part| part.id != *id);
        for child in self.parts.iter_mut().filter(|part| part.is_on(id)) {
            child.state = PartState::Due { at: now };
            // An old list, or a run that is traced again, can name a NIC that we have deleted already.
            if child.freed_from.is_some() && (saved.uid.is_none() || child.freed_from == saved.uid) {
                continue;
            }
            child.freed_from = saved.uid.clone().filter(|_| by_us);
            if let Some(credit) = credit.filter(|_| child.cascades) {
                child.deletion.after(Development::TakenAlong(credit), now);
            }
            child.cascades &= by_us;
            child.via.take_if(|_| !by_us);
            child.version = None;
        }
    }
}

/// What a part was saved with.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Machine(&'a VmId),
    Nic(&'a ResourceId),
}

impl Holder<'_> {
    fn had(self, part: &SavedPart) -> bool {
        match self {
            Self::Machine(vm_id) => part.claim.is_by(vm_id),
            Self::Nic(nic) => part.is_on(nic),
        }
    }
}
