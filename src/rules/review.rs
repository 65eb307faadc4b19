//! Reading cases afterwards: what went and why, what would have, and which cases a person is asking about.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{
    azure::{IdError, Kind, ResourceId, typed},
    case::{Case, Decision, Outcome, Reason, Removal},
    policy::Extent,
    signal::Class,
    time::Time,
};

/// Something that a timeline says went by our delete.
pub struct Went<'a> {
    pub gone: &'a Decision,
    /// Azure's acceptance of our request. A part that was taken along has none.
    pub request: Option<&'a Decision>,
}

impl Went<'_> {
    /// For the ledger, from a case that is older than that.
    pub fn entry(&self) -> Removal {
        let Decision { resource, at, freed, .. } = self.gone;
        let is_machine = resource.kind().is_machine();
        let otherwise = if is_machine { Reason::Deleted } else { Reason::TakenAlong };
        let (at, reason) = self.request.map_or((*at, otherwise), |request| (request.at, request.reason));
        let removal = Removal::new(resource.clone(), at, reason, &freed.clone().unwrap_or_default());
        Removal { confirmed: self.request.is_some() || !is_machine, ..removal }
    }

    pub fn sentence(&self) -> &str {
        match self.request {
            Some(request) => &request.sentence,
            None if self.gone.resource.kind().is_machine() => "Azure's answer to our request was lost.",
            None => "Azure took it along with what held it.",
        }
    }
}

pub fn removals(decisions: &[Decision]) -> Vec<Went<'_>> {
    let (mut requests, mut removals) = (BTreeMap::new(), Vec::new());
    for decision in decisions {
        if decision.outcome == Outcome::Delete {
            // A later try says only that the first did not finish.
            requests.entry(&decision.resource).or_insert(decision);
        } else if decision.outcome == Outcome::Gone {
            let request = requests.remove(&decision.resource);
            removals.extend((decision.reason == Reason::Deleted).then_some(Went { gone: decision, request }));
        }
    }
    removals
}

/// A timeline has dates unless all of it is of today.
pub fn time_format(decisions: &[Decision], now: Time) -> &'static str {
    if decisions.iter().all(|it| it.at.date_naive() == now.date_naive()) { "%H:%M:%S" } else { "%F %H:%M:%S" }
}

/// The latest decision on each resource's cleanup, oldest first.
pub fn last_words(decisions: &[Decision]) -> Vec<&Decision> {
    let mut seen = BTreeSet::new();
    let mut last: Vec<_> =
        decisions.iter().rev().filter(|it| !it.outcome.is_about_cause() && seen.insert(&it.resource)).collect();
    last.reverse();
    last
}

/// Its own resource, and every other that it has decided on.
fn resources(case: &Case) -> impl Iterator<Item = &ResourceId> {
    std::iter::once(&case.resource).chain(case.work.decisions.iter().map(|decision| &decision.resource))
}

/// The names by which a case is found, in lower case. An instance has its scale set's.
pub fn names(case: &Case) -> BTreeSet<String> {
    resources(case).map(|id| id.name().to_lowercase()).collect()
}

/// Whether the text, in lower case, is anywhere in the name of the case's group or of a resource in it.
pub fn mentions(case: &Case, text: &str) -> bool {
    case.resource.group().to_lowercase().contains(text) || names(case).iter().any(|name| name.contains(text))
}

/// What a person typed to find a case.
pub enum Search {
    Id(ResourceId),
    /// A case's own id. It and the names below are in lower case.
    Case(String),
    /// As in `workers/3`.
    Instance {
        set: String,
        number: String,
    },
    StartOfName(String),
}

impl Search {
    pub fn parse(text: &str) -> Result<Self, IdError> {
        let text = &typed::id_in(text);
        match text.to_lowercase().split('/').collect::<Vec<_>>()[..] {
            [id] if id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(Self::Case(id.into())),
            [start] => Ok(Self::StartOfName(start.into())),
            [set, number] if !set.is_empty() => Ok(Self::Instance { set: set.into(), number: number.into() }),
            _ => text.parse().map(Self::Id),
        }
    }

    /// Whether this is a resource that was asked for, rather than another of its case.
    pub fn names(&self, id: &ResourceId) -> bool {
        match self {
            Self::Id(wanted) => id == wanted,
            Self::Case(_) => false,
            Self::Instance { set, number } => id.name().to_lowercase() == *set && id.leaf() == number,
            Self::StartOfName(start) => id.name().to_lowercase().starts_with(start),
        }
    }

    pub fn finds(&self, case: &Case) -> bool {
        match self {
            Self::Id(id) => case.resource == id.top_level() || resources(case).any(|other| other == id),
            Self::Case(id) => case.id() == *id || names(case).contains(id),
            Self::Instance { .. } | Self::StartOfName(_) => resources(case).any(|id| self.names(id)),
        }
    }
}

#[derive(Default)]
pub struct Filter {
    pub since: Option<Time>,
    pub outcome: Option<Outcome>,
    pub scope: Option<Extent>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.since.is_none() && self.outcome.is_none() && self.scope.is_none()
    }

    pub fn is_recent(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time >= since)
    }

    pub fn lets_through(&self, case: &Case) -> bool {
        let mut recent = case.work.decisions.iter().filter(|decision| self.is_recent(decision.at));
        let is_wanted = match self.outcome {
            Some(outcome) => recent.any(|decision| decision.outcome == outcome),
            None => self.is_recent(case.since) || recent.next().is_some(),
        };
        is_wanted && self.covers(&case.resource)
    }

    pub fn covers(&self, id: &ResourceId) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.covers(&id.group_path()))
    }
}

/// A period's totals.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// By kind, and then by reason.
    pub went: BTreeMap<String, BTreeMap<String, u64>>,
    /// By kind: what only report mode keeps now, however long it has.
    pub would_go: BTreeMap<String, u64>,
    pub vcpus: u64,
    /// Those whose vCPUs are not in that sum.
    pub machines_of_unknown_size: u64,
    pub private_addresses: u64,
    pub public_ips: u64,
    pub gib: u64,
    /// Begun or renewed, in whole hours and in every scope.
    pub holds: BTreeMap<Class, u64>,
    /// With so many entries, the totals come in pages that add up.
    pub next: Option<String>,
}

impl Summary {
    /// `vcpus` is a machine's, if its size is known.
    pub fn count(&mut self, removal: &Removal, vcpus: Option<u64>) {
        let kind = removal.resource.kind();
        *self.went.entry(kind.noun().into()).or_default().entry(removal.reason.to_string()).or_default() += 1;
        self.vcpus += vcpus.unwrap_or_default();
        self.machines_of_unknown_size += u64::from(kind.is_machine() && vcpus.is_none());
        self.public_ips += u64::from(kind == Kind::PUBLIC_IP);
        self.gib += removal.gib.unwrap_or_default();
        if kind == Kind::NIC {
            self.private_addresses += removal.addresses.len().max(1) as u64;
        }
    }

    /// Adds the page that follows this one.
    pub fn add(&mut self, page: Self) {
        for (kind, reasons) in page.went {
            let known = self.went.entry(kind).or_default();
            reasons.into_iter().for_each(|(reason, count)| *known.entry(reason).or_default() += count);
        }
        page.would_go.into_iter().for_each(|(kind, count)| *self.would_go.entry(kind).or_default() += count);
        self.vcpus += page.vcpus;
        self.machines_of_unknown_size += page.machines_of_unknown_size;
        self.private_addresses += page.private_addresses;
        self.public_ips += page.public_ips;
        self.gib += page.gib;
        self.next = page.next;
    }
}
