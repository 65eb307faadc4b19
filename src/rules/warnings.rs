//! Policies that are valid, but probably not what their author meant.

use chrono::TimeDelta;

use super::ruling::guards::is_aks_group;
use crate::model::policy::{Extent, Mode, Policy, Route, Scope};

/// Scopes that cannot do what they say, each naming the key to change.
pub fn futile(policy: &Policy) -> Vec<String> {
    let mut warnings = each_delete_scope(policy, |scope| {
        let aks_group = scope.path.as_ref().and_then(|path| path.group()).is_some_and(is_aks_group);
        let aks_tags = scope.owner_tags.keys().any(|name| name.to_lowercase().starts_with("aks-managed-"));
        let aks = (aks_group || aks_tags) && !scope.allow_aks_managed && scope.delete_through != Route::Aks;
        vec![
            (
                aks,
                "can delete nothing: AKS manages it, and it has neither `delete_through = \"aks\"` nor `allow_aks_managed`",
            ),
            (scope.machines_per_hour == 0, "can delete no machine: `machines_per_hour` is 0"),
            (scope.parts_per_hour == 0, "can delete no part: `parts_per_hour` is 0"),
            (scope.nic_names.is_empty(), "cannot find the NIC of a rejected VM: `nic_names` is empty"),
            (
                scope.clean_after_delete && scope.owner_tags.is_empty(),
                "has `clean_after_delete`, which looks for no deleted VM's NICs without `owner_tags`",
            ),
            (
                scope.delete_unregistered && scope.register_within >= TimeDelta::hours(2),
                "can delete no unregistered instance: `register_within` is two hours or more",
            ),
        ]
    });
    if policy.fallback.is_none() && policy.scopes.iter().all(|scope| scope.mode == Mode::Ignore) {
        warnings.push("the policy has no `[[scope]]` to act on, so every event is ignored".into());
    }
    warnings
}

/// Settings that trade some safety away.
pub fn risky(policy: &Policy) -> Vec<String> {
    each_delete_scope(policy, |scope| {
        let whole_subscription = scope.path.as_ref().is_some_and(|path| path.group().is_none());
        let inside = |it: &Extent| scope.path.as_ref().is_some_and(|outer| outer.within().covers(it.within()));
        let spared = policy.listed().any(|(path, inner)| inside(path) && inner.mode != Mode::Delete);
        vec![
            (
                scope.path.as_ref().is_some_and(Extent::is_pattern),
                "is a pattern, so its delete role must be on the whole subscription",
            ),
            (spared, "holds a group that is not in delete mode; Azure lets the delete role reach it all the same"),
            (
                whole_subscription && scope.owner_tags.is_empty(),
                "deletes anyone's failed machines in a whole subscription; `owner_tags` would narrow it",
            ),
            (scope.delete_booted, "has `delete_booted`: a machine that is slow to provision may still have recovered"),
            (scope.delete_unregistered, "has `delete_unregistered`: running machines go on the word of the roster"),
            (scope.force_delete, "has `force_delete`: machines get no graceful shutdown"),
            (
                scope.allow_aks_managed,
                "has `allow_aks_managed`: AKS does not support changes to its nodes from outside",
            ),
            (
                scope.nic_grace < TimeDelta::minutes(1),
                "has a `nic_grace` under a minute: a retrying creator may lose its NIC",
            ),
            (
                scope.orphan_grace < TimeDelta::minutes(10) && !scope.owner_tags.is_empty(),
                "has an `orphan_grace` under ten minutes: a NIC may go before its VM is created",
            ),
        ]
    })
}

fn each_delete_scope(policy: &Policy, conditions: impl Fn(&Scope) -> Vec<(bool, &'static str)>) -> Vec<String> {
    let deleting = policy.listed().filter(|(_, scope)| scope.mode == Mode::Delete);
    let warn =
        |(path, scope)| conditions(scope).into_iter().filter(|it| it.0).map(move |it| format!("scope {path} {}", it.1));
    deleting.flat_map(warn).collect()
}
