//! The policy as users write it: TOML, presets, and the mistakes that stop start-up.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Deserialize;
use toml::Spanned;

use super::{HoldOverride, Mode, Policy, Route, Scope, TagValues, Timing, Unfit, extent::Extent, span::Span};
use crate::model::{
    azure::{POOL_TAG, PartKind, is_name},
    signal::Class,
    text::excerpt,
};

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct PolicyError {
    line: usize,
    message: String,
}

/// cluster-autoscaler's environment switches, for scopes that do not set the matching key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Switches {
    pub fast_delete: Option<bool>,
    pub force_delete: Option<bool>,
}

impl Switches {
    fn defaults(self) -> Scope {
        Scope { fast_delete: self.fast_delete, force_delete: self.force_delete.unwrap_or(false), ..Scope::default() }
    }
}

impl Policy {
    /// The policy of a janitor that was given none.
    pub fn report_only(switches: Switches) -> Self {
        Self {
            scopes: Vec::new(),
            fallback: Some(switches.defaults()),
            holds: BTreeMap::new(),
            timing: Timing::default(),
            text: String::new(),
            once: None,
        }
    }

    pub fn parse(text: &str, switches: Switches) -> Result<Self, PolicyError> {
        let error = |offset: usize, message: &str| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            let written = excerpt(text.lines().nth(line).unwrap_or_default().trim());
            PolicyError { line: line + 1, message: format!("{message} (in `{written}`)") }
        };
        // Decoding puts this in place of each byte that is not text.
        if let Some(at) = text.find(char::REPLACEMENT_CHARACTER) {
            return Err(error(at, "this is not valid text; save the policy as UTF-8"));
        }
        let file: File = toml::from_str(text).map_err(|it| error(it.span().unwrap_or_default().start, it.message()))?;
        let mut scopes: Vec<Scope> = Vec::new();
        for table in file.scope {
            let start = table.span().start;
            if let Some((at, value)) = table.get_ref().lone_pattern() {
                return Err(error(at, &format!("`*` is a wildcard only in a list; write [{value:?}]")));
            }
            let scope = table.into_inner().resolve(switches, start).map_err(|(at, why)| error(at, why))?;
            if scopes.iter().any(|earlier| earlier.path == scope.path) {
                return Err(error(start, "an earlier scope has the same `path`"));
            }
            scopes.push(scope);
        }
        let mut holds = BTreeMap::new();
        for (class, table) in file.backoff {
            let (start, hold) = (table.span().start, table.into_inner());
            if [hold.first, hold.longest].contains(&Some(Span(TimeDelta::zero()))) {
                return Err(error(start, "a hold must be longer than zero"));
            }
            if hold.first.zip(hold.longest).is_some_and(|(first, longest)| first.0 > longest.0) {
                return Err(error(start, "`first` is longer than `longest`"));
            }
            if class == Class::Frozen {
                return Err(error(start, "a freeze lasts three `sweep_every`, and has no holds to set"));
            }
            holds.insert(class, hold);
        }
        Ok(Self { scopes, fallback: None, holds, timing: file.timing, text: text.to_owned(), once: None })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    scope: Vec<Spanned<ScopeTable>>,
    backoff: BTreeMap<Class, Spanned<HoldOverride>>,
    timing: Timing,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScopeTable {
    path: Extent,
    mode: Option<Spanned<Mode>>,
    preset: Option<Preset>,
    owner_tags: Option<Spanned<BTreeMap<String, TagValues>>>,
    any_owner: Option<bool>,
    nic_names: Option<Spanned<Vec<String>>>,
    parts: Option<Vec<PartKind>>,
    trace_parts: Option<bool>,
    pool_tag: Option<String>,
    nic_grace: Option<Span>,
    orphan_grace: Option<Span>,
    fast_delete: Option<bool>,
    failed_grace: Option<Span>,
    register_within: Option<Span>,
    force_delete: Option<Spanned<bool>>,
    min_count: Option<u64>,
    ignore_min_count: Option<Vec<Unfit>>,
    delete_booted: Option<bool>,
    delete_unregistered: Option<bool>,
    deallocate_first: Option<Spanned<bool>>,
    clean_after_delete: Option<bool>,
    allow_aks_managed: Option<bool>,
    delete_through: Option<Route>,
    machines_per_hour: Option<u64>,
    parts_per_hour: Option<u64>,
    max_stuck_deletes: Option<u64>,
    max_machines: Option<u64>,
}

impl ScopeTable {
    /// An owner value such as `"test-*"`, with its offset. It looks like a pattern, and would match only itself.
    fn lone_pattern(&self) -> Option<(usize, &String)> {
        let tags = self.owner_tags.as_ref()?;
        tags.get_ref().values().find_map(|values| match values {
            TagValues::One(value) if value != "*" && value.ends_with('*') => Some((tags.span().start, value)),
            TagValues::One(_) | TagValues::AnyOf(_) => None,
        })
    }

    /// An error comes with the offset of what caused it.
    fn resolve(self, switches: Switches, start: usize) -> Result<Scope, (usize, &'static str)> {
        let is_pattern = |name: &String| name.matches("{vm}").count() == 1 && is_name(&name.replace("{vm}", "vm"));
        if let Some(names) = self.nic_names.as_ref().filter(|names| !names.get_ref().iter().all(is_pattern)) {
            return Err((names.span().start, "each of `nic_names` needs `{vm}` once, and no wildcard or slash"));
        }
        let is_tag = |name: &String| {
            Some(name.strip_suffix('*').unwrap_or(name)).is_some_and(|it| !it.is_empty() && !it.contains('*'))
        };
        if let Some(tags) = self.owner_tags.as_ref().filter(|tags| !tags.get_ref().keys().all(is_tag)) {
            return Err((
                tags.span().start,
                "a name in `owner_tags` needs some text, and may have `*` only at its end",
            ));
        }
        let is_empty = |values: &TagValues| matches!(values, TagValues::AnyOf(values) if values.is_empty());
        if let Some(tags) = self.owner_tags.as_ref().filter(|tags| tags.get_ref().values().any(is_empty)) {
            return Err((tags.span().start, "a list in `owner_tags` needs at least one value"));
        }
        let mode_at = self.mode.as_ref().map_or(start, |mode| mode.span().start);
        let base = self.preset.map_or(switches.defaults(), |preset| preset.over(switches.defaults()));
        let delete_through = self.delete_through.unwrap_or(base.delete_through);
        let not_in_aks = [&self.force_delete, &self.deallocate_first].into_iter().flatten().find(|key| *key.get_ref());
        if let Some(key) = not_in_aks.filter(|_| delete_through == Route::Aks) {
            return Err((
                key.span().start,
                "`force_delete` and `deallocate_first` cannot go with `delete_through = \"aks\"`",
            ));
        }
        let force_by_default = base.force_delete && delete_through == Route::Compute;
        let span = |given: Option<Span>, default| given.map_or(default, |span| span.0);
        let scope = Scope {
            path: Some(self.path),
            mode: self.mode.map_or(base.mode, Spanned::into_inner),
            owner_tags: self.owner_tags.map_or(base.owner_tags, Spanned::into_inner),
            any_owner: self.any_owner.unwrap_or(base.any_owner),
            nic_names: self.nic_names.map_or(base.nic_names, Spanned::into_inner),
            parts: self.parts.unwrap_or(base.parts),
            trace_parts: self.trace_parts.unwrap_or(base.trace_parts),
            pool_tag: self.pool_tag.or(base.pool_tag),
            nic_grace: span(self.nic_grace, base.nic_grace),
            orphan_grace: span(self.orphan_grace, base.orphan_grace),
            fast_delete: self.fast_delete.or(base.fast_delete),
            failed_grace: span(self.failed_grace, base.failed_grace),
            register_within: span(self.register_within, base.register_within),
            force_delete: self.force_delete.map_or(force_by_default, Spanned::into_inner),
            min_count: self.min_count.unwrap_or(base.min_count),
            ignore_min_count: self.ignore_min_count.unwrap_or(base.ignore_min_count),
            delete_booted: self.delete_booted.unwrap_or(base.delete_booted),
            delete_unregistered: self.delete_unregistered.unwrap_or(base.delete_unregistered),
            deallocate_first: self.deallocate_first.map_or(base.deallocate_first, Spanned::into_inner),
            clean_after_delete: self.clean_after_delete.unwrap_or(base.clean_after_delete),
            allow_aks_managed: self.allow_aks_managed.unwrap_or(base.allow_aks_managed),
            delete_through,
            machines_per_hour: self.machines_per_hour.unwrap_or(base.machines_per_hour),
            parts_per_hour: self.parts_per_hour.unwrap_or(base.parts_per_hour),
            max_stuck_deletes: self.max_stuck_deletes.unwrap_or(base.max_stuck_deletes),
            max_machines: self.max_machines.or(base.max_machines),
        };
        if scope.mode == Mode::Delete && scope.owner_tags.is_empty() && !scope.any_owner {
            return Err((mode_at, "delete mode needs `owner_tags`, or `any_owner = true`"));
        }
        Ok(scope)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Preset {
    Karpenter,
    Gardener,
    ClusterAutoscaler,
    Terraform,
    Aks,
}

impl Preset {
    /// A controller's tags and names, and waits that outlast its own retries.
    pub fn over(self, base: Scope) -> Scope {
        let any_value = |names: [&str; 2]| names.map(|name| (name.to_owned(), "*".into())).into();
        match self {
            Self::Karpenter => Scope {
                owner_tags: any_value(["karpenter.azure.com_cluster", "karpenter.sh_nodepool"]),
                nic_names: vec!["{vm}".into()],
                pool_tag: Some("karpenter.sh_nodepool".into()),
                nic_grace: TimeDelta::minutes(5),
                ..base
            },
            Self::Gardener => Scope {
                owner_tags: any_value(["kubernetes.io-cluster-*", "kubernetes.io-role-*"]),
                nic_names: vec!["{vm}-nic".into()],
                nic_grace: TimeDelta::minutes(20),
                ..base
            },
            Self::ClusterAutoscaler => {
                Scope { owner_tags: [("cluster-autoscaler-enabled".into(), "true".into())].into(), ..base }
            }
            // Terraform has the NIC and the address in its state, and not the failed VM or its OS disk.
            Self::Terraform => Scope { parts: vec![PartKind::Disk], ..base },
            Self::Aks => {
                Scope { owner_tags: [(POOL_TAG.into(), "*".into())].into(), delete_through: Route::Aks, ..base }
            }
        }
    }
}
