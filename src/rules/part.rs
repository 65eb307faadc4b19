//! Whether a NIC, disk or public IP is a failed attempt's own, and whether it may go.

use chrono::TimeDelta;

use super::{
    guards::{guards, missing_owner_tag, owner},
    ruling::{Check, Finding, Found, Grounds, Ruling, Verdict, check, keep, pass, wait},
    schedule,
};
use crate::model::{
    Time,
    decision::Reason,
    excerpt,
    id::{Kind, ResourceId},
    observed::{Attachment, Part},
    policy::{Mode, Policy, Scope},
    removal::{Claim, SavedPart, Window},
    spoken,
};

/// A part named by an older event may have served since.
pub const OLDEST_EVENT: TimeDelta = TimeDelta::hours(24);

/// A part that something points at, as just read.
#[derive(Clone, Debug)]
pub struct Inspected {
    pub id: ResourceId,
    /// `None` if it does not exist.
    pub part: Option<Part>,
    pub created: Option<Time>,
    /// Since when its age has been asked for.
    pub seen: Time,
    pub preexisting: bool,
    pub cascades: bool,
    pub via: Option<ResourceId>,
}

pub struct Facts<'a> {
    pub saved: &'a SavedPart,
    pub part: &'a Part,
    /// When a read showed that none of `saved.vms` exists; `None` if one does.
    pub vms_absent: Option<Time>,
    /// A NIC's public IPs.
    pub public_ips: &'a [Inspected],
    /// The newest failed write of its VM.
    pub last_failure: Option<Time>,
    pub policy: &'a Policy,
    pub now: Time,
}

pub fn judge(facts: &Facts<'_>) -> Ruling {
    let Facts { saved, part, policy, now, .. } = *facts;
    let scope = policy.scope(&part.id);
    let mut checks = guards(&part.id, &part.tags, scope);
    if let Some(scope) = scope {
        checks.extend(match saved.claim {
            Claim::Machine { .. } => None,
            Claim::Name { .. } => Some(owner(&part.tags, scope)),
            Claim::DeletedVm { .. } | Claim::Orphan => Some(named_owner(part, scope)),
        });
        let vm = match facts.vms_absent {
            Some(_) => pass("No VM of its name exists."),
            None => keep(Reason::VmExists, "A VM of its name exists."),
        };
        checks.extend([
            check("identity", identity(saved, part)),
            check("unattached", unattached(saved, part, policy, now)),
            check("no VM", vm),
            check("own", own(saved, part, policy, now)),
            check("waited", waited(facts, scope)),
            check("cascade", takes_along(facts, scope)),
        ]);
    }
    let (reason, sentence) = match saved.claim {
        Claim::Machine { .. } => (Reason::LeftByMachine, "It was made for a machine that failed."),
        Claim::Name { .. } => (Reason::LeftByRejection, "It was made for a VM that never came to exist."),
        Claim::DeletedVm { .. } => (Reason::LeftByDeletedVm, "Its VM was deleted."),
        Claim::Orphan => (Reason::Orphaned, "Every sweep for the whole orphan_grace saw it unattached."),
    };
    let read_at = cascading_reads(facts.public_ips).chain(facts.vms_absent).fold(part.read_at, Time::min);
    let identity = part.uid.as_deref().unwrap_or_default();
    Ruling::conclude(
        Grounds { resource: &part.id, identity, reason, sentence: sentence.into(), read_at },
        scope,
        checks,
    )
}

/// What would become of a part once its holder had gone. For reports: it approves nothing.
pub fn foresee(saved: &SavedPart, part: &Part, policy: &Policy, now: Time) -> Ruling {
    let freed = Part { user: None, public_ips: Vec::new(), ..part.clone() };
    let saved = SavedPart { machine_deleted: Some(now), ..saved.clone() };
    let facts =
        Facts { saved: &saved, part: &freed, vms_absent: Some(now), public_ips: &[], last_failure: None, policy, now };
    let mut ruling = judge(&facts);
    if matches!(ruling.verdict, Verdict::Delete(_)) {
        ruling.verdict = Verdict::WouldDelete;
    }
    ruling
}

/// What the sweep would make of a part that no case has a claim on. It approves nothing.
pub fn unclaimed(part: &Part, policy: &Policy, now: Time) -> Ruling {
    let scope = policy.scope(&part.id);
    let mut checks = guards(&part.id, &part.tags, scope);
    checks.push(check("unattached", part.user.as_deref().map_or(pass("Nothing uses it."), in_use)));
    match scope.filter(|_| part.id.kind() == Kind::Nic) {
        Some(scope) => {
            let fact = format!("It goes once every sweep for {} has seen it unattached.", spoken(scope.orphan_grace));
            let waited = wait(Reason::OrphanGrace, now + scope.orphan_grace, fact);
            checks.extend([named_owner(part, scope), check("own", without_address(part)), check("waited", waited)]);
        }
        None => {
            checks.push(check("own", keep(Reason::Unclaimed, "It goes only with a failed attempt that points at it.")))
        }
    }
    let grounds =
        Grounds { resource: &part.id, identity: "", reason: Reason::Orphaned, sentence: String::new(), read_at: now };
    Ruling::conclude(grounds, scope, checks)
}

/// With no failure to tie a NIC to, only tags can say whose it is.
fn named_owner(part: &Part, scope: &Scope) -> Check {
    let fact = "Without a failure event, a NIC goes only in a scope that has owner_tags.";
    if scope.owner_tags.is_empty() { check("owner", keep(Reason::NotOwned, fact)) } else { owner(&part.tags, scope) }
}

fn without_address(part: &Part) -> Found {
    match holds_address(part) {
        true => keep(Reason::HoldsAddress, "It holds a static private address or a public IP."),
        false => pass("It holds no address that anyone could rely on."),
    }
}

fn in_use(user: &str) -> Found {
    keep(Reason::InUse, format!("It is in use: {}.", excerpt(user)))
}

pub fn window_of(claim: &Claim) -> Option<Window> {
    match *claim {
        Claim::Machine { window, .. } => window,
        Claim::Name { window } => Some(window),
        Claim::DeletedVm { .. } | Claim::Orphan => None,
    }
}

/// Someone may have put that address on an allow list or in DNS.
pub fn holds_address(part: &Part) -> bool {
    part.static_address || !part.public_ips.is_empty()
}

/// When the creator is taken to have stopped retrying with this part.
pub fn grace_ends(saved: &SavedPart, last_failure: Option<Time>, scope: &Scope) -> Option<Time> {
    let own_failure = window_of(&saved.claim).map(|window| window.last_failure);
    let from = match (&saved.claim, saved.machine_deleted) {
        (Claim::Orphan, _) => None,
        (Claim::DeletedVm { .. }, _) => last_failure.max(Some(saved.seen)),
        (Claim::Machine { .. }, Some(deleted)) => last_failure.filter(|failure| *failure > deleted),
        (Claim::Machine { .. } | Claim::Name { .. }, _) => last_failure.max(own_failure),
    };
    from.map(|from| from + scope.nic_grace)
}

fn waited(facts: &Facts<'_>, scope: &Scope) -> Found {
    match grace_ends(facts.saved, facts.last_failure, scope) {
        Some(ends) if facts.now < ends => {
            wait(Reason::NicGrace, ends, format!("Its creator has {} to try again with it.", spoken(scope.nic_grace)))
        }
        Some(_) | None => pass("No creator is expected to try again with it."),
    }
}

fn takes_along(facts: &Facts<'_>, scope: &Scope) -> Found {
    let Facts { saved, part, public_ips, policy, now, .. } = *facts;
    let mut cascading = public_ips.iter().filter(|it| it.cascades).filter_map(|it| it.part.as_ref());
    let by_name = matches!(saved.claim, Claim::Name { .. });
    match cascading.find(|address| by_name && missing_owner_tag(&address.tags, scope).is_some()) {
        Some(address) => keep(
            Reason::WouldCascade,
            format!("Azure would take {} along, which lacks an owner tag.", address.id.label()),
        ),
        None => cascade(scope, &part.public_ips, public_ips, window_of(&saved.claim), policy, now),
    }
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

fn unattached(saved: &SavedPart, part: &Part, policy: &Policy, now: Time) -> Found {
    let Some(user) = &part.user else { return pass("Nothing uses it.") };
    // Azure can take a moment to forget a holder that is gone.
    if saved.vms.iter().chain(&saved.via).any(|holder| holder.contains(user)) {
        let until = schedule::next_poll(&policy.timing, saved.seen, now);
        return wait(Reason::StillAttached, until, "Azure still shows it attached to what held it.");
    }
    in_use(user)
}

fn own(saved: &SavedPart, part: &Part, policy: &Policy, now: Time) -> Found {
    let too_old = || keep(Reason::EventTooOld, "The event is over 24 hours old, so the part may have served since.");
    match saved.claim {
        Claim::Name { window: Window { last_failure: at, .. } } | Claim::DeletedVm { at }
            if saved.seen - at > OLDEST_EVENT =>
        {
            too_old()
        }
        Claim::DeletedVm { .. } | Claim::Orphan => without_address(part),
        Claim::Machine { .. } if part.id.kind() == Kind::Disk && saved.machine_deleted.is_none() => {
            keep(Reason::MachineNotOurs, "Someone else deleted its machine, and may have meant to keep the disk.")
        }
        Claim::Machine { .. } | Claim::Name { .. } => {
            made_for(window_of(&saved.claim), saved.preexisting, saved.created, saved.seen, policy, now)
        }
    }
}

fn made_for(
    window: Option<Window>,
    preexisting: bool,
    created: Option<Time>,
    seen: Time,
    policy: &Policy,
    now: Time,
) -> Found {
    let timing = &policy.timing;
    match (window, created) {
        _ if preexisting => keep(Reason::NotOwnPart, "It existed before, and was only attached."),
        (None, _) => keep(Reason::NotOwnPart, "Nothing ties it to a failed attempt."),
        (Some(window), Some(created)) if window.holds(created) => pass("It was created with the attempt."),
        (Some(window), Some(created)) if created < window.began => {
            keep(Reason::NotOwnPart, format!("It was created {} before the attempt began.", spoken(window.began - created)))
        }
        (Some(window), Some(created)) => {
            keep(Reason::NotOwnPart, format!("It was created {} after the last failure.", spoken(created - window.last_failure)))
        }
        (Some(_), None) if now - seen < timing.cause_timeout + schedule::shared_for(timing) => {
            let until = now + schedule::retry_after_waiting(timing, now - seen);
            wait(Reason::AgeUnknown, until, "Azure does not list its creation time yet.")
        }
        (Some(_), None) => (
            Finding::Block(Reason::AgeUnreadable),
            "Azure never listed its creation time. Check the janitor's right to list the group's resources, or delete it by hand.".into(),
        ),
    }
}

/// Whether deleting a holder would make Azure take along something that must stay.
pub(super) fn cascade(
    holder: &Scope,
    attachments: &[Attachment],
    read: &[Inspected],
    window: Option<Window>,
    policy: &Policy,
    now: Time,
) -> Found {
    let was_read = |attachment: &Attachment| read.iter().any(|it| attachment.id.as_ref() == Some(&it.id));
    if attachments.iter().any(|it| it.id.is_none() && it.cascades) {
        return keep(Reason::WouldCascade, "Azure would take along a part that cannot be read.");
    }
    let mut verdict = match attachments.iter().filter(|it| it.id.is_some()).all(was_read) {
        true => pass("Azure would take along nothing but the attempt's own parts."),
        false => wait(Reason::PartsUnread, now, "Its parts have yet to be read."),
    };
    for (inspected, part) in read.iter().filter(|it| it.cascades).filter_map(|it| Some((it, it.part.as_ref()?))) {
        let scope = policy.scope(&part.id);
        let mut found: Vec<_> =
            guards(&part.id, &part.tags, scope).into_iter().map(|it| (it.finding, it.fact)).collect();
        if holder.mode == Mode::Delete && scope.is_some_and(|scope| scope.mode != Mode::Delete) {
            found.push(keep(Reason::ReportMode, "Its scope is in report mode."));
        }
        found.push(made_for(window, inspected.preexisting, inspected.created, inspected.seen, policy, now));
        for (finding, fact) in found {
            let fact = format!("Azure would take {} along. {fact}", part.id.label());
            match finding {
                Finding::Pass => {}
                Finding::Keep(_) => return keep(Reason::WouldCascade, fact),
                Finding::Wait(..) | Finding::Block(_) => verdict = (finding, fact),
            }
        }
    }
    verdict
}

pub(super) fn cascading_reads(read: &[Inspected]) -> impl Iterator<Item = Time> {
    read.iter().filter(|it| it.cascades).filter_map(|it| Some(it.part.as_ref()?.read_at))
}
