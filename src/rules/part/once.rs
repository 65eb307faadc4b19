//! The further rules of `clean`, which hears no event, has watched nothing, and may delete only what it has shown.

use super::cascade::{self, LinkedPart};
use crate::{
    model::{
        azure::{Machine, Part, ResourceId, VmId},
        case::{Claim, Reason},
        policy::{Once, Policy},
    },
    rules::ruling::{Check, Found, check, keep, pass},
};

/// `motive` is why it would go.
pub fn of_machine(machine: &Machine, motive: Reason, parts: &[LinkedPart], policy: &Policy) -> Vec<Check> {
    let Some(once) = &policy.once else { return Vec::new() };
    let history = match motive {
        Reason::NeverRegistered => keep(Reason::NeedsHistory, "Only a running janitor has fresh rosters."),
        _ => pass("Nothing about it needs a janitor that has watched it."),
    };
    let identity = machine.vm_id.as_ref().map(VmId::as_str);
    vec![check("history", history), check("shown", was_shown(once, &machine.id, identity, parts))]
}

pub fn of_part(part: &Part, claim: &Claim, attachments: &[LinkedPart], policy: &Policy) -> Vec<Check> {
    let Some(once) = &policy.once else { return Vec::new() };
    let has_changed = matches!(once, Once::Agreed(shown) if shown.get(&part.id).is_some_and(|it| it.etag != part.etag));
    let history = match claim {
        Claim::Stray { .. } => {
            keep(Reason::NeedsHistory, "An orphan with an address goes only if it has been watched.")
        }
        Claim::Orphan if part.has_served => {
            keep(Reason::NeedsHistory, "It has served, and has not been watched since.")
        }
        Claim::Orphan if has_changed => keep(Reason::NotShown, "It has changed since the plan was made."),
        _ => pass("Nothing about it needs a janitor that has watched it."),
    };
    vec![check("history", history), check("shown", was_shown(once, &part.id, part.uid.as_deref(), attachments))]
}

/// The plan must have had this very resource, and all that Azure would take along with it.
fn was_shown(once: &Once, id: &ResourceId, identity: Option<&str>, parts: &[LinkedPart]) -> Found {
    let Once::Agreed(shown) = once else { return pass("It will be in the plan.") };
    let taken_along = cascade::taken_along(parts).map(|(_, part)| (&part.id, part.uid.as_deref()));
    let is_new =
        |(id, identity): &(&ResourceId, Option<&str>)| shown.get(*id).is_none_or(|it| Some(&*it.identity) != *identity);
    match std::iter::once((id, identity)).chain(taken_along).find(is_new) {
        Some((id, _)) => keep(Reason::NotShown, format!("The plan did not have this {}.", id.label())),
        None => pass("It was in the plan."),
    }
}
