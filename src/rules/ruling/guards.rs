//! What anything needs before it may go, whatever its kind.

use super::{Check, Found, background::Background, check, keep, pass};
use crate::model::{
    azure::{Group, Kind, POOL_TAG, ResourceId, Tags},
    case::Reason,
    policy::{Route, Scope},
    text::excerpt,
};

pub const KEEP_TAG: &str = "vm-janitor-keep";

/// A screening has no `background`, and so says nothing of the group.
pub fn guards(id: &ResourceId, tags: &Tags, scope: Option<&Scope>, background: Option<&Background>) -> Vec<Check> {
    let Some(scope) = scope else {
        return vec![check("scope", keep(Reason::OutOfScope, "It is outside every scope, or in an ignored one."))];
    };
    let group = background.and_then(|background| background.group_of(id));
    let keep_tag = if tags.get(KEEP_TAG).is_some() {
        keep(Reason::KeepTag, format!("It has the {KEEP_TAG} tag."))
    } else if group.is_some_and(|group| group.tags.get(KEEP_TAG).is_some()) {
        keep(Reason::KeepTag, format!("Its group has the {KEEP_TAG} tag."))
    } else if background.is_some() && group.is_none() {
        keep(Reason::MissingFact, "Its group could not be read.")
    } else {
        pass(format!("It has no {KEEP_TAG} tag."))
    };
    vec![
        check("scope", pass(format!("Its scope is in {} mode.", scope.mode))),
        check("keep tag", keep_tag),
        check("AKS", aks(id, tags, group, scope)),
    ]
}

fn aks(id: &ResourceId, tags: &Tags, group: Option<&Group>, scope: &Scope) -> Found {
    let managed = is_aks_group(id.group())
        || group.is_some_and(Group::is_managed_by_aks)
        || tags.matching("aks-managed-*").next().is_some();
    match (managed, scope.allow_aks_managed) {
        _ if goes_through_aks(id, tags, scope) => pass("It is a node, and the scope deletes through AKS."),
        _ if !scope.deletes_directly() => {
            keep(Reason::AksManaged, "The scope deletes through AKS, which takes only a node pool's instances.")
        }
        (false, _) => pass("Nothing says that AKS manages it."),
        (true, true) => pass("AKS manages it, which the scope allows."),
        (true, false) => keep(Reason::AksManaged, "Its group or its tags say that AKS manages it."),
    }
}

/// Whether the scope has AKS delete this resource. `tags` include its scale set's.
pub fn goes_through_aks(id: &ResourceId, tags: &Tags, scope: &Scope) -> bool {
    scope.delete_through == Route::Aks && id.kind() == Kind::Instance && tags.get(POOL_TAG).is_some()
}

pub fn is_aks_group(name: &str) -> bool {
    name.to_lowercase().starts_with("mc_")
}

pub fn owner(tags: &Tags, scope: &Scope) -> Check {
    let found = match missing_owner_tag(tags, scope) {
        Some(tag) => keep(Reason::NotOwned, format!("It lacks the owner tag {}.", excerpt(&tag))),
        None if scope.owner_tags.is_empty() => pass("The scope asks for no owner tags."),
        None => pass("It has the scope's owner tags."),
    };
    check("owner", found)
}

pub fn missing_owner_tag(tags: &Tags, scope: &Scope) -> Option<String> {
    let mut wanted = scope.owner_tags.iter();
    let (name, values) = wanted.find(|(name, values)| !tags.matching(name).any(|value| values.include(value)))?;
    Some(format!("{name}={}", values.label()))
}
