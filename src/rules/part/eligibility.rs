//! Whether a part is a failed attempt's own, and whether it may go.

use chrono::TimeDelta;

use super::{
    cascade::{self, LinkedPart, Parent},
    once,
    origin::{self, Age, Attempt},
    trace::{self, Abandoned, DETACHED_WITHIN},
};
use crate::{
    model::{
        azure::{Attachment, Kind, Machine, Part, ResourceId, Run},
        case::{Claim, Fate, Footprint, Reason, SavedPart},
        policy::{Policy, Scope},
        text::excerpt,
        time::{CLOCK_DOUBT, Time, Window, latest, spoken},
    },
    rules::{
        delays,
        ruling::{
            Check, Evidence, Finding, Found, Motive, Ruling,
            background::Background,
            check,
            guards::{guards, missing_owner_tag, owner},
            keep, pass, wait,
        },
    },
};

/// A part named by an older event may have served since.
pub const OLDEST_EVENT: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Copy)]
pub struct PartFacts<'a> {
    pub saved: &'a SavedPart,
    pub part: &'a Part,
    /// Those of `saved.vms` that exist.
    pub namesakes: &'a [Machine],
    /// When the oldest of `saved.vms` and its deployment was read. Without that, the ruling approves nothing.
    pub vms_read: Option<Time>,
    /// The parts that it points at. Without them, the ruling approves nothing.
    pub attachments: Option<&'a [LinkedPart]>,
    /// The newest failed write of its VM.
    pub last_failure: Option<Time>,
    /// The newest successful one.
    pub last_success: Option<Time>,
    /// What its deployment shows now, if it was traced from one that still exists.
    pub run: Option<&'a Run>,
    /// Without it, the ruling approves nothing.
    pub background: Option<&'a Background>,
    /// Its machine's scale set.
    pub set: Option<&'a ResourceId>,
    pub policy: &'a Policy,
    pub now: Time,
}

impl<'a> PartFacts<'a> {
    /// Nothing has been read but the part.
    pub fn bare(saved: &'a SavedPart, part: &'a Part, policy: &'a Policy, now: Time) -> Self {
        let (namesakes, vms_read, attachments, last_failure, last_success, run, background, set) = Default::default();
        Self {
            saved,
            part,
            namesakes,
            vms_read,
            attachments,
            last_failure,
            last_success,
            run,
            background,
            set,
            policy,
            now,
        }
    }

    fn attempt(&self) -> Attempt<'a> {
        Attempt { window: self.saved.claim.window(), vms: &self.saved.vms, background: self.background }
    }
}

pub fn judge_part(facts: &PartFacts<'_>) -> Ruling {
    let PartFacts { saved, part, policy, now, .. } = *facts;
    let scope = policy.scope(&part.id);
    let mut checks = guards(&part.id, &part.tags, scope, facts.background);
    if let Some(scope) = scope {
        checks.push(check("kind", listed_kind(part, scope)));
        checks.extend(match saved.claim {
            Claim::Machine { .. } => None,
            Claim::Name { .. } | Claim::Run { .. } => Some(owner(&part.tags, scope)),
            Claim::DeletedVm { .. } | Claim::Orphan | Claim::Stray { .. } => Some(named_owner(part, scope)),
        });
        checks.push(check("identity", identity(saved, part)));
        checks.push(check("no VM", no_vm(saved, facts.namesakes)));
        checks.push(check("unattached", unattached(saved, part, policy, now)));
        checks.push(check("own", own(facts)));
        checks.push(check("untouched", untouched(saved, part)));
        checks.extend(predates_its_machine(saved).then(|| owner(&part.tags, scope)));
        checks.push(check("never served", never_served(facts, scope)));
        checks.push(check("waited", waited(facts, scope)));
        checks.extend(facts.attachments.map(|linked| check("cascade", takes_along(facts, linked, scope))));
        checks.extend(trace_checks(facts, scope));
        checks.extend(once::of_part(part, &saved.claim, facts.attachments.unwrap_or_default(), policy));
    }
    let attachments = facts.attachments.filter(|_| facts.background.is_some());
    let evidence = attachments.zip(facts.vms_read).zip(part.uid.clone()).map(|((linked, vms_read), identity)| {
        let other_reads = cascade::read_times(linked).chain([vms_read]).min();
        let (footprint, tags) = (Footprint::of_part(part), part.tags.clone());
        Evidence {
            identity,
            own_read: part.read,
            other_reads,
            taken_along: cascade::ids(linked),
            node: None,
            footprint,
            tags,
        }
    });
    let (reason, sentence) = motive(&saved.claim);
    Ruling::conclude(Motive { resource: &part.id, reason, sentence: sentence.into(), evidence }, scope, checks)
}

pub fn motive(claim: &Claim) -> (Reason, &'static str) {
    match claim {
        Claim::Machine { .. } => (Reason::LeftByMachine, "It was made for a machine that failed."),
        Claim::Name { .. } => (Reason::LeftByRejection, "It was made for a VM that never came to exist."),
        Claim::DeletedVm { .. } => (Reason::LeftByDeletedVm, "Its VM was deleted."),
        Claim::Orphan => (Reason::Orphaned, "Every sweep for the whole orphan_grace saw it unattached."),
        Claim::Stray { .. } => (Reason::LeftByRejection, "It was made just before a VM was rejected, and never used."),
        Claim::Run { .. } => (Reason::LeftByDeployment, "A deployment made it for a machine that failed."),
    }
}

/// These come last, so that `trace_parts` is named only for a part that nothing else keeps.
fn trace_checks(facts: &PartFacts<'_>, scope: &Scope) -> Vec<Check> {
    let PartFacts { saved, part, policy, now, .. } = *facts;
    let particular = match saved.claim {
        Claim::Run { ref correlation, .. } => {
            Some(check("run over", trace::run_is_over(correlation, facts.run, saved.seen, &policy.timing, now)))
        }
        Claim::Machine { fate: Fate::Abandoned { unbooted, gone }, .. } if scope.trace_parts => {
            let log = facts.background.and_then(|background| background.log.as_deref());
            let machine = Abandoned { machines: &saved.vms, set: facts.set, unbooted, gone };
            Some(check("never ran", trace::never_ran(machine, part, log, &policy.timing, now)))
        }
        _ => None,
    };
    let allowed = saved.claim.is_traced().then(|| check("traced", trace::is_allowed(&saved.claim, scope)));
    particular.into_iter().chain(allowed).collect()
}

/// Whether the scope lets the janitor itself delete this kind of part.
pub fn is_listed_kind(part: &Part, scope: &Scope) -> bool {
    matches!(part.id.kind(), Kind::Part(kind) if scope.parts.contains(&kind))
}

fn listed_kind(part: &Part, scope: &Scope) -> Found {
    let noun = part.id.kind().noun();
    match is_listed_kind(part, scope) {
        true => pass(format!("The scope's parts include {noun}s.")),
        false => keep(Reason::NotInParts, format!("The scope's parts do not include {noun}s.")),
    }
}

/// With no failure to tie a NIC to, only tags can say whose it is.
fn named_owner(part: &Part, scope: &Scope) -> Check {
    let fact = "Without a failure event, a NIC goes only in a scope that has owner_tags.";
    if scope.owner_tags.is_empty() { check("owner", keep(Reason::NotOwned, fact)) } else { owner(&part.tags, scope) }
}

/// The machine's tags vouch only for what Azure made with it. Anyone may have made what was there first.
fn predates_its_machine(saved: &SavedPart) -> bool {
    matches!(saved.claim, Claim::Machine { .. }) && predates(saved.claim.window(), saved.created, saved.id.kind())
}

fn predates(window: Option<Window>, created: Option<Time>, kind: Kind) -> bool {
    let Some((window, created)) = window.zip(created) else { return false };
    // A machine and its disks are made together, and stamped by different services.
    let doubt = if kind.is_network() { TimeDelta::zero() } else { CLOCK_DOUBT };
    created + doubt < window.began
}

fn identity(saved: &SavedPart, part: &Part) -> Found {
    match &part.uid {
        None => keep(Reason::MissingFact, "It has no unique id, so it cannot be told from a successor."),
        Some(_) if part.uid != saved.uid => {
            keep(Reason::Replaced, "It was replaced by another resource of the same name.")
        }
        Some(_) => pass("It is still the same resource."),
    }
}

fn no_vm(saved: &SavedPart, namesakes: &[Machine]) -> Found {
    if namesakes.is_empty() {
        pass("No VM of its name exists.")
    } else if namesakes.iter().all(|vm| is_left_behind_by(saved, vm)) {
        pass("Our delete of its machine succeeded, and the VM that has the name now does not point at it.")
    } else {
        keep(Reason::VmExists, "A VM of its name exists.")
    }
}

/// Whether this is the disk of a machine that we certainly deleted, and its successor certainly has no use for it.
/// A NIC or an address never is: a creator that retries takes those again.
pub fn is_left_behind_by(saved: &SavedPart, successor: &Machine) -> bool {
    let Claim::Machine { vm_id, fate: Fate::DeletedByUs { confirmed: true, .. }, .. } = &saved.claim else {
        return false;
    };
    saved.id.kind().has_data()
        && successor.vm_id.as_ref().is_some_and(|other| other != vm_id)
        && successor.disks_listed
        && successor.attachments.iter().all(|it| it.id.as_ref().is_some_and(|id| *id != saved.id))
}

fn unattached(saved: &SavedPart, part: &Part, policy: &Policy, now: Time) -> Found {
    let Some(user) = &part.user else { return pass("Nothing uses it.") };
    // Azure can take a moment to forget a parent that is gone.
    if is_parent(saved, user) {
        let until = delays::next_poll(&policy.timing, saved.seen, now);
        return wait(Reason::StillAttached, until, "Azure still shows it attached to what held it.");
    }
    in_use(user)
}

/// Whether what uses a part is the machine or the NIC that it was saved with.
pub fn is_parent(saved: &SavedPart, user: &str) -> bool {
    saved.vms.iter().chain(&saved.via).any(|parent| parent.contains(user))
}

pub fn in_use(user: &str) -> Found {
    keep(Reason::InUse, format!("It is in use: {}.", excerpt(user)))
}

/// A disk, a public IP and an NSG do not show that they have served, so nobody may have had one since it was left.
fn untouched(saved: &SavedPart, part: &Part) -> Found {
    let moved_since_release =
        saved.released.zip(part.owner_changed).is_some_and(|(released, moved)| moved > released + DETACHED_WITHIN);
    let has_changed = saved.version.as_ref().is_some_and(|version| *version != part.version());
    // Only its NIC could show that an address has served. A template's may have been made for one that failed.
    let never_had_a_nic =
        matches!(&saved.claim, Claim::Run { parts, .. } if parts.iter().all(|id| id.kind() != Kind::NIC));
    let is_of_a_nic = matches!(part.id.kind(), Kind::PUBLIC_IP | Kind::NSG) && !never_had_a_nic;
    let has_left_its_nic = is_of_a_nic && saved.via.is_none() && part.user.is_none();
    if moved_since_release || has_changed {
        keep(Reason::Detached, "Someone has used or changed it since it was left.")
    } else if has_left_its_nic {
        keep(Reason::Detached, "Someone has detached it from its NIC, or deleted that.")
    } else {
        pass("Nobody has detached it or used it.")
    }
}

fn own(facts: &PartFacts<'_>) -> Found {
    let PartFacts { saved, part, policy, now, .. } = *facts;
    let event = match saved.claim {
        Claim::Name { .. } | Claim::Run { .. } => saved.claim.window().map(|window| window.last_failure),
        Claim::DeletedVm { at } => Some(at),
        Claim::Machine { .. } | Claim::Orphan | Claim::Stray { .. } => None,
    };
    if event.is_some_and(|at| saved.seen - at > OLDEST_EVENT) {
        return keep(Reason::EventTooOld, "The event is over 24 hours old, so the part may have served since.");
    }
    match saved.claim {
        Claim::DeletedVm { .. } | Claim::Orphan if part.id.kind() != Kind::NIC => {
            keep(Reason::NotOwnPart, "Nothing ties it to a failed attempt.")
        }
        Claim::DeletedVm { .. } | Claim::Orphan if has_fixed_address(part) => {
            keep(Reason::HoldsAddress, "It holds a static private address or a public IP.")
        }
        Claim::DeletedVm { .. } | Claim::Orphan => pass("It holds no address that anyone could rely on."),
        Claim::Stray { .. } if part.static_address => keep(Reason::HoldsAddress, "It holds a static private address."),
        Claim::Machine { fate: Fate::Exists | Fate::DeletedByOther, .. } if part.id.kind().has_data() => {
            keep(Reason::MachineNotOurs, "Someone else deleted its machine, and may have meant to keep the disk.")
        }
        Claim::Machine { .. } | Claim::Name { .. } | Claim::Stray { .. } | Claim::Run { .. } => {
            let age = Age {
                created: saved.created,
                asked_since: saved.seen,
                preexisting: saved.preexisting,
                moved: saved.moved,
            };
            let found = origin::made_for(facts.attempt(), part, age, policy, now);
            // What a deployment says against a part tells a person more than that it was not traced.
            let objection = trace::objection(&saved.claim, &part.id, saved.created);
            objection
                .filter(|_| !matches!(found.0, Finding::Keep(_)))
                .map_or(found, |why| keep(Reason::NotOwnPart, why))
        }
    }
}

/// Someone may have put that address on an allow list or in DNS.
pub fn has_fixed_address(part: &Part) -> bool {
    part.static_address || has_public_ip(part)
}

pub fn has_public_ip(nic: &Part) -> bool {
    nic.attachments.iter().any(Attachment::is_public_ip)
}

/// Some pools keep a NIC for good, and have a VM only while it is switched on.
fn never_served(facts: &PartFacts<'_>, scope: &Scope) -> Found {
    let PartFacts { saved, part, .. } = *facts;
    if !part.has_served || only_its_machine_has_had_it(saved, facts.last_success) {
        pass("Nothing shows that it has served a VM that worked.")
    } else if scope.clean_after_delete && !saved.claim.is_traced() && !has_fixed_address(part) {
        pass("It has served a VM, and the scope has clean_after_delete.")
    } else {
        keep(Reason::HasServed, "It has a MAC address, so it has served a VM.")
    }
}

/// A failed machine may have given a NIC its MAC address, which then cannot show whether any other has used it.
fn only_its_machine_has_had_it(saved: &SavedPart, last_success: Option<Time>) -> bool {
    let Claim::Machine { vm_id, window, fate } = &saved.claim else { return false };
    let is_unused_since = match *fate {
        Fate::Exists => true,
        Fate::DeletedByUs { at, .. } => last_success.is_none_or(|written| written <= at),
        // They may have repaired and used it first.
        Fate::DeletedByOther | Fate::Abandoned { .. } => false,
    };
    let had_no_successor = saved.reused_by.as_ref().is_none_or(|user| user == vm_id);
    saved.had_served
        && origin::is_as_young_as_its_machine(saved.created, *window)
        && is_unused_since
        && had_no_successor
}

/// When the creator is taken to have stopped retrying with this part.
pub fn grace_ends(saved: &SavedPart, last_failure: Option<Time>, scope: &Scope) -> Option<Time> {
    let own_failure = saved.claim.window().map(|window| window.last_failure);
    let from = match (&saved.claim, saved.claim.deleted_by_us()) {
        (Claim::Orphan | Claim::Stray { .. }, _) => None,
        (Claim::DeletedVm { .. }, _) => latest(last_failure, Some(saved.seen)),
        // No retry takes a failed machine's disk again.
        (Claim::Machine { .. }, Some(deleted)) if saved.id.kind().has_data() => {
            last_failure.filter(|failure| *failure > deleted)
        }
        (Claim::Machine { .. } | Claim::Name { .. } | Claim::Run { .. }, _) => latest(last_failure, own_failure),
    };
    from.map(|from| from + scope.nic_grace)
}

fn waited(facts: &PartFacts<'_>, scope: &Scope) -> Found {
    let runs =
        facts.background.and_then(|background| background.runs.as_ref()).filter(|_| facts.part.id.kind().is_network());
    let last_failure = latest(facts.last_failure, runs.and_then(|runs| runs.last_failure(&facts.saved.vms)));
    match grace_ends(facts.saved, last_failure, scope) {
        Some(ends) if facts.now < ends => {
            wait(Reason::NicGrace, ends, format!("Its creator has {} to try again with it.", spoken(scope.nic_grace)))
        }
        Some(_) | None => pass("No creator is expected to try again with it."),
    }
}

/// What our own delete of a part takes along must be something that we could delete by itself.
fn takes_along(facts: &PartFacts<'_>, linked: &[LinkedPart], scope: &Scope) -> Found {
    let PartFacts { saved, part, policy, now, .. } = *facts;
    let window = saved.claim.window();
    for (linked, child) in cascade::taken_along(linked) {
        let needs_tags = match saved.claim {
            Claim::Machine { .. } => predates(window, linked.age.created, child.id.kind()),
            _ => true,
        };
        let (label, its_scope) = (child.id.label(), policy.scope(&child.id).unwrap_or(scope));
        if needs_tags && missing_owner_tag(&child.tags, its_scope).is_some() {
            return keep(Reason::WouldCascade, format!("Azure would take {label} along, which lacks an owner tag."));
        }
        if let Some(why) = trace::objection(&saved.claim, &child.id, linked.age.created) {
            return keep(Reason::WouldCascade, format!("Azure would take {label} along. {why}"));
        }
        if !is_listed_kind(child, its_scope) {
            return keep(Reason::WouldCascade, format!("Azure would take {label} along, which is not in parts."));
        }
    }
    let parent = Parent { scope, attachments: &part.attachments, explains_a_mac: false, attempt: facts.attempt() };
    cascade::check(parent, linked, policy, now)
}
