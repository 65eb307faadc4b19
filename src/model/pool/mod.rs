//! Pools: the machines that one creator grows together, and that a backoff or a freeze can name.

mod rejections;
mod roster;

pub use self::{rejections::*, roster::*};

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    azure::{IdError, ResourceId, ScopePath},
    text::fingerprint,
};

/// Written as a scale set's id, or as `<group id>` or `<group id>#<tag value>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum PoolId {
    ScaleSet(ResourceId),
    /// The single VMs of a group that share a value of the scope's `pool_tag`, or have none.
    Group {
        group: ScopePath,
        tag: Option<String>,
    },
}

impl PoolId {
    pub fn group(&self) -> ScopePath {
        match self {
            Self::ScaleSet(set) => set.group_path(),
            Self::Group { group, .. } => group.clone(),
        }
    }

    /// The id of the scale set or the group.
    pub fn resource(&self) -> String {
        match self {
            Self::ScaleSet(set) => set.to_string(),
            Self::Group { group, .. } => group.to_string(),
        }
    }

    /// The same for every spelling of one pool.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.to_string().to_lowercase())
    }
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ScaleSet(set) => write!(f, "{set}"),
            Self::Group { group, tag: None } => write!(f, "{group}"),
            Self::Group { group, tag: Some(tag) } => write!(f, "{group}#{tag}"),
        }
    }
}

impl FromStr for PoolId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        if let Some((group, tag)) = text.split_once('#') {
            return Ok(Self::Group { group: group.parse()?, tag: Some(tag.to_owned()) });
        }
        match text.parse() {
            Ok(group) => Ok(Self::Group { group, tag: None }),
            Err(_) => text.parse().map(Self::ScaleSet),
        }
    }
}

impl TryFrom<String> for PoolId {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        text.parse()
    }
}

impl From<PoolId> for String {
    fn from(pool: PoolId) -> Self {
        pool.to_string()
    }
}
