//! What would become of parts that cannot be judged yet. These rulings approve nothing.

use super::{
    cascade::LinkedPart,
    eligibility::{self, PartFacts, judge_part},
};
use crate::{
    model::{
        azure::{Kind, Part},
        case::{Claim, Fate, Reason, SavedPart, Work},
        policy::Policy,
        time::{Time, spoken},
    },
    rules::ruling::{
        Check, Motive, Ruling, Verdict, background::Background, check, guards::guards, keep, pass, settings::Judge,
        wait,
    },
};

/// What would become of a part once its parent had gone, given the ruling on that parent.
///
/// `attachments` are the parts that it points at in turn.
pub fn after_parent(
    parent: &Ruling,
    saved: &SavedPart,
    part: &Part,
    attachments: &[LinkedPart],
    background: Option<&Background>,
    policy: &Policy,
    now: Time,
) -> Ruling {
    let label = parent.resource.label();
    if parent.keeps() {
        let checks = vec![check("parent", keep(Reason::HolderKept, format!("It stays with {label}.")))];
        return conclude(part, Reason::HolderKept, String::new(), checks, policy);
    }
    let (reason, sentence) = eligibility::motive(&saved.claim);
    let mut checks = match saved.cascades {
        true => vec![check("cascade", pass(format!("Azure would take it along with {label}.")))],
        false => as_if_freed(saved, part, attachments, background, policy, now).checks,
    };
    // The grace may well be over by the time that its parent is gone.
    checks.retain(|check| check.finding.reason() != Some(Reason::NicGrace));
    let goes_with = format!("It would go with {label}.");
    let found = match parent.verdict {
        Verdict::Wait(until) => wait(parent.reason, until, goes_with.clone()),
        Verdict::Delete | Verdict::WouldDelete | Verdict::Block | Verdict::Keep => pass(goes_with.clone()),
    };
    checks.push(check("parent", found));
    // While its parent is only reported, so is the part, whatever its own scope's mode.
    let scope = policy.scope(&part.id).filter(|_| parent.verdict != Verdict::WouldDelete);
    let motive = Motive { resource: &part.id, reason, sentence: format!("{sentence} {goes_with}"), evidence: None };
    Ruling::conclude(motive, scope, checks)
}

fn as_if_freed(
    saved: &SavedPart,
    part: &Part,
    attachments: &[LinkedPart],
    background: Option<&Background>,
    policy: &Policy,
    now: Time,
) -> Ruling {
    let user = part.user.clone().filter(|user| !eligibility::is_parent(saved, user));
    let mut saved = saved.clone();
    if let Claim::Machine { fate: fate @ Fate::Exists, .. } = &mut saved.claim {
        *fate = Fate::DeletedByUs { at: now, confirmed: true };
    }
    let part = Part { user, ..part.clone() };
    judge_part(&PartFacts { attachments: Some(attachments), background, ..PartFacts::bare(&saved, &part, policy, now) })
}

/// Of the parts that no case has a claim on, the sweep can take only these.
pub fn is_unattached_nic(part: &Part) -> bool {
    part.id.kind() == Kind::NIC && part.user.is_none()
}

/// For any other part that no case has a claim on.
pub fn unclaimed(part: &Part, policy: &Policy) -> Ruling {
    let mut checks = guards(&part.id, &part.tags, policy.scope(&part.id), None);
    checks.push(match &part.user {
        Some(user) => check("unattached", eligibility::in_use(user)),
        None => check("own", keep(Reason::Unclaimed, "It goes only with a failed attempt that points at it.")),
    });
    conclude(part, Reason::Orphaned, String::new(), checks, policy)
}

/// For a NIC that the sweep has yet to watch for the whole `orphan_grace`.
pub fn orphan(facts: &PartFacts<'_>) -> Ruling {
    let mut checks = judge_part(facts).checks;
    if let Some(scope) = facts.policy.scope(&facts.part.id) {
        let fact = format!("It goes once every sweep for {} has seen it unattached.", spoken(scope.orphan_grace));
        checks.retain(|check| check.rule != "waited");
        checks.push(check("waited", wait(Reason::OrphanGrace, facts.now + scope.orphan_grace, fact)));
    }
    conclude(facts.part, Reason::Orphaned, String::new(), checks, facts.policy)
}

fn conclude(part: &Part, reason: Reason, sentence: String, checks: Vec<Check>, policy: &Policy) -> Ruling {
    Ruling::conclude(Motive { resource: &part.id, reason, sentence, evidence: None }, policy.scope(&part.id), checks)
}

/// What would become of saved parts after the machine or NIC that `parent` rules on.
pub fn all_after(
    parent: &Ruling,
    linked: &[LinkedPart],
    background: Option<&Background>,
    work: &Work,
    judge: Judge<'_>,
    now: Time,
) -> Vec<Ruling> {
    let mut rulings: Vec<Ruling> = Vec::new();
    // Parents come before their children in `linked`.
    for part in linked.iter().filter_map(|linked| linked.part.as_ref()) {
        let Some(saved) = work.part(&part.id) else { continue };
        let parent = rulings.iter().find(|ruling| saved.is_on(&ruling.resource)).unwrap_or(parent);
        let children: Vec<_> = linked.iter().filter(|it| it.via.as_ref() == Some(&part.id)).cloned().collect();
        let ruling = judge.rule(|policy| after_parent(parent, saved, part, &children, background, policy, now));
        rulings.push(ruling);
    }
    rulings
}
