//! The policy in force, with every default and preset resolved.

mod extent;
pub mod file;
mod pause;
pub mod span;

pub use self::{extent::*, pause::*};

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{
    azure::{Kind, Machine, PartKind, ResourceId, ScopePath, Tags},
    pool::PoolId,
    signal::Class,
    text::{fingerprint, fits},
};

#[derive(Clone, Debug, Serialize)]
pub struct Policy {
    pub scopes: Vec<Scope>,
    /// Without a policy document, this covers everything, in report mode.
    pub fallback: Option<Scope>,
    pub holds: BTreeMap<Class, HoldOverride>,
    pub timing: Timing,
    /// The document that it was read from.
    pub text: String,
    /// `Some` under `clean`, which can only keep more than the document says.
    #[serde(skip)]
    pub once: Option<Once>,
}

/// How far `clean` has got.
#[derive(Clone, Debug)]
pub enum Once {
    Planning,
    /// A person has agreed to these, and to nothing else.
    Agreed(Arc<BTreeMap<ResourceId, Shown>>),
}

/// A resource as it was when the plan was made.
#[derive(Clone, Debug)]
pub struct Shown {
    pub identity: String,
    pub etag: Option<String>,
    /// For a machine: the read on which it was judged.
    pub read: Option<Arc<Machine>>,
}

impl Policy {
    /// The scope that governs a resource, unless it is outside every scope or ignored.
    pub fn scope(&self, id: &ResourceId) -> Option<&Scope> {
        self.scope_at(&id.group_path()).filter(|scope| scope.mode != Mode::Ignore)
    }

    /// The most precise match.
    pub fn scope_at(&self, path: &ScopePath) -> Option<&Scope> {
        let covering = self.listed().filter(|(scope, _)| scope.covers(path));
        covering.max_by_key(|(scope, _)| scope.precision()).map(|(_, scope)| scope).or(self.fallback.as_ref())
    }

    /// The scopes that the document names.
    pub fn listed(&self) -> impl Iterator<Item = (&Extent, &Scope)> {
        self.scopes.iter().filter_map(|scope| Some((scope.path.as_ref()?, scope)))
    }

    /// The paths to list. A subscription's lists include its groups.
    pub fn outermost_paths(&self) -> Vec<&ScopePath> {
        let watched = || self.listed().filter(|(_, scope)| scope.mode != Mode::Ignore).map(|(it, _)| it.within());
        let mut paths = Vec::new();
        for path in watched().filter(|path| !watched().any(|other| other != *path && other.covers(path))) {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        paths
    }

    /// Changes whenever a scope does.
    pub fn fingerprint(&self) -> String {
        fingerprint(&serde_json::to_string(&(&self.scopes, &self.fallback)).unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Report,
    Delete,
    Ignore,
}

/// The machines that may go even at a scale set's minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unfit {
    Failed,
    Unregistered,
}

/// The API through which a scope's instances are deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Compute,
    Aks,
}

/// What an owner tag's value may be. `*` is anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "a tag's value in quotes, or a list of them")]
pub enum TagValues {
    /// Exactly this, or any value if it is `*`.
    One(String),
    /// One that ends in `*` stands for all that begin that way.
    AnyOf(Vec<String>),
}

impl TagValues {
    pub fn include(&self, value: &str) -> bool {
        match self {
            Self::One(wanted) => wanted == "*" || value == wanted,
            Self::AnyOf(wanted) => wanted.iter().any(|pattern| fits(pattern, value)),
        }
    }

    pub fn label(&self) -> String {
        match self {
            Self::One(wanted) => wanted.clone(),
            Self::AnyOf(wanted) => wanted.join(" or "),
        }
    }
}

impl From<&str> for TagValues {
    fn from(value: &str) -> Self {
        Self::One(value.to_owned())
    }
}

/// One `[[scope]]`. `docs/policy.md` explains each key.
#[derive(Clone, Debug, Serialize)]
pub struct Scope {
    /// `None` for the fallback.
    pub path: Option<Extent>,
    pub mode: Mode,
    pub owner_tags: BTreeMap<String, TagValues>,
    pub any_owner: bool,
    pub nic_names: Vec<String>,
    pub parts: Vec<PartKind>,
    pub trace_parts: bool,
    pub pool_tag: Option<String>,
    #[serde(with = "span")]
    pub nic_grace: TimeDelta,
    #[serde(with = "span")]
    pub orphan_grace: TimeDelta,
    /// `None` leaves it to the scale set's tags.
    pub fast_delete: Option<bool>,
    #[serde(with = "span")]
    pub failed_grace: TimeDelta,
    #[serde(with = "span")]
    pub register_within: TimeDelta,
    pub force_delete: bool,
    pub min_count: u64,
    pub ignore_min_count: Vec<Unfit>,
    pub delete_booted: bool,
    pub delete_unregistered: bool,
    pub deallocate_first: bool,
    pub clean_after_delete: bool,
    pub allow_aks_managed: bool,
    pub delete_through: Route,
    pub machines_per_hour: u64,
    pub parts_per_hour: u64,
    pub max_stuck_deletes: u64,
    pub max_machines: Option<u64>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            path: None,
            mode: Mode::Report,
            owner_tags: BTreeMap::new(),
            any_owner: false,
            nic_names: ["{vm}", "{vm}-nic", "{vm}_nic", "{vm}VMNic"].map(String::from).into(),
            // A kind that is added later stays out of this list, so that an upgrade deletes nothing new.
            parts: vec![PartKind::Nic, PartKind::Disk, PartKind::PublicIp],
            trace_parts: false,
            pool_tag: None,
            nic_grace: TimeDelta::minutes(3),
            orphan_grace: TimeDelta::minutes(30),
            fast_delete: None,
            failed_grace: TimeDelta::minutes(20),
            register_within: TimeDelta::minutes(20),
            force_delete: false,
            min_count: 0,
            ignore_min_count: Vec::new(),
            delete_booted: false,
            delete_unregistered: false,
            deallocate_first: false,
            clean_after_delete: false,
            allow_aks_managed: false,
            delete_through: Route::Compute,
            machines_per_hour: 1000,
            parts_per_hour: 4000,
            max_stuck_deletes: 2,
            max_machines: None,
        }
    }
}

impl Scope {
    /// The NICs that `nic_names` gives a VM.
    pub fn nics_of(&self, vm: &ResourceId) -> Vec<ResourceId> {
        self.nic_names.iter().filter_map(|name| vm.sibling(Kind::NIC, &name.replace("{vm}", vm.name()))).collect()
    }

    /// The VMs that `nic_names` would give this NIC.
    pub fn vms_of(&self, nic: &ResourceId) -> Vec<ResourceId> {
        let name = nic.name().to_lowercase();
        let vm = |pattern: &String| {
            let pattern = pattern.to_lowercase();
            let (before, after) = pattern.split_once("{vm}")?;
            nic.sibling(Kind::Vm, name.strip_prefix(before)?.strip_suffix(after)?)
        };
        self.nic_names.iter().filter_map(vm).collect()
    }

    /// The pool of a resource outside any scale set.
    pub fn pool(&self, id: &ResourceId, tags: Option<&Tags>) -> PoolId {
        let value = self.pool_tag.as_ref().zip(tags).and_then(|(name, tags)| tags.get(name));
        PoolId::Group { group: id.group_path(), tag: value.map(str::to_owned) }
    }

    /// Whether anything in it may be deleted other than through AKS.
    pub fn deletes_directly(&self) -> bool {
        self.delete_through == Route::Compute || self.allow_aks_managed
    }

    pub fn cleans_after_delete(&self) -> bool {
        self.clean_after_delete && !self.owner_tags.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoldOverride {
    pub first: Option<span::Span>,
    pub longest: Option<span::Span>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    #[serde(with = "span::positive")]
    pub poll: TimeDelta,
    #[serde(with = "span")]
    pub nic_reservation: TimeDelta,
    #[serde(with = "span")]
    pub cause_timeout: TimeDelta,
    #[serde(with = "span::positive")]
    pub stuck_after: TimeDelta,
    #[serde(with = "span::positive")]
    pub sweep_every: TimeDelta,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            poll: TimeDelta::seconds(5),
            nic_reservation: TimeDelta::seconds(180),
            cause_timeout: TimeDelta::minutes(25),
            stuck_after: TimeDelta::minutes(30),
            sweep_every: TimeDelta::minutes(5),
        }
    }
}
