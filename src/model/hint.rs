//! What events tell us. A hint names a resource to look at; nothing in it permits a delete.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Time, id::ResourceId};

#[derive(Clone, Debug, PartialEq)]
pub struct Hint {
    pub resource: ResourceId,
    pub news: News,
    pub at: Time,
    pub correlation: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// A creation or an update failed; events cannot tell which.
    WriteFailed,
    /// A start, restart or redeploy failed.
    StartFailed,
    /// A machine is said to be in a failed state.
    SeenFailed,
    Written,
    Deleted,
}

/// Any number of hints for one case, folded into bounded space. Order and repeats make no difference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heard {
    pub first_failure: Option<Time>,
    pub last_failure: Option<Time>,
    pub last_write_failure: Option<Time>,
    /// By the machine or scale set that the event named.
    pub start_failures: BTreeMap<ResourceId, Time>,
    pub written: Option<Time>,
    pub deleted: Option<Time>,
    /// The identity of a NIC that the sweep has seen unattached for long enough.
    pub orphan: Option<String>,
    /// The newest failures whose cause is not known yet.
    pub unexplained: Vec<Unexplained>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unexplained {
    pub resource: ResourceId,
    pub correlation: Option<String>,
    pub at: Time,
    pub start: bool,
    /// It was a write to a Flexible member that existed before.
    pub update: bool,
}

impl Heard {
    /// A storm on one resource has few distinct causes, so its newest failures speak for the rest.
    const MOST_UNEXPLAINED: usize = 32;

    pub fn absorb(&mut self, other: Self) {
        self.first_failure = self.first_failure.into_iter().chain(other.first_failure).min();
        self.last_failure = self.last_failure.max(other.last_failure);
        self.last_write_failure = self.last_write_failure.max(other.last_write_failure);
        self.written = self.written.max(other.written);
        self.deleted = self.deleted.max(other.deleted);
        self.orphan = other.orphan.or(self.orphan.take());
        for (resource, at) in other.start_failures {
            self.start_failures.entry(resource).and_modify(|known| *known = at.max(*known)).or_insert(at);
        }
        for failure in other.unexplained {
            if !self.unexplained.contains(&failure) {
                self.unexplained.push(failure);
            }
        }
        self.unexplained.sort_by_key(|failure| std::cmp::Reverse(failure.at));
        self.unexplained.truncate(Self::MOST_UNEXPLAINED);
    }
}

impl From<Hint> for Heard {
    fn from(Hint { resource, news, at, correlation }: Hint) -> Self {
        let (none, when) = (Self::default(), Some(at));
        let unexplained =
            |start| vec![Unexplained { resource: resource.clone(), correlation, at, start, update: false }];
        match news {
            News::WriteFailed => Self {
                first_failure: when,
                last_failure: when,
                last_write_failure: when,
                unexplained: unexplained(false),
                ..none
            },
            News::StartFailed => {
                Self { unexplained: unexplained(true), start_failures: [(resource, at)].into(), ..none }
            }
            News::SeenFailed => Self { first_failure: when, last_failure: when, ..none },
            News::Written => Self { written: when, ..none },
            News::Deleted => Self { deleted: when, ..none },
        }
    }
}
