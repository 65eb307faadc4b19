//! What the Activity Log says was done to machines.

use serde::{Deserialize, Serialize};

use super::history::Requested;
use crate::model::time::Time;

/// One operation on a machine, a scale set or an extension, put together from the two or three entries that it leaves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    /// Like the next two, in lower case.
    pub resource: String,
    pub operation: String,
    pub correlation: String,
    /// The time of the first of its entries that shows.
    pub began: Time,
    /// Azure took it on. One that fails without this was refused outright, and changed nothing.
    pub accepted: bool,
    /// `None` while it runs, or while its last entry is late.
    pub end: Option<(Time, Ending)>,
    /// It failed with a guest's code, so a machine had booted.
    pub reached_a_guest: bool,
    /// If the entry of its acceptance has a body.
    #[serde(skip)]
    pub request: Option<Box<Requested>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    Failed,
    Cancelled,
}

impl Activity {
    pub fn ended_at(&self) -> Option<Time> {
        self.end.map(|(at, _)| at)
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.end, Some((_, Ending::Succeeded)))
    }

    pub fn was_refused(&self) -> bool {
        !self.accepted && matches!(self.end, Some((_, Ending::Failed)))
    }

    /// A creation or an update of a machine or a scale set.
    pub fn is_write(&self) -> bool {
        self.is_one_of(&["/virtualmachines/write", "/virtualmachinescalesets/write", "/scaleout/action"])
    }

    pub fn is_extension_write(&self) -> bool {
        self.is_one_of(&["/extensions/write"])
    }

    /// Anything else that can boot a machine.
    pub fn is_start(&self) -> bool {
        self.is_one_of(&["/start/action", "/restart/action", "/redeploy/action", "/reimage/action", "/reapply/action"])
    }

    pub fn is_delete(&self) -> bool {
        self.is_one_of(&[
            "/virtualmachines/delete",
            "/virtualmachinescalesets/delete",
            "/virtualmachinescalesets/delete/action",
        ])
    }

    fn is_one_of(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.operation.ends_with(ending))
    }
}
