//! Resource ids, validated once at the edge and compared without case.

use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::model::text::{excerpt, fingerprint};

pub use super::kind::Kind;

/// A machine's identity, which is never empty. Names and instance numbers are reused; this is not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VmId(String);

impl VmId {
    pub fn new(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("malformed resource id: {0}")]
    Malformed(String),
    /// A sound id of something that is none of our business.
    #[error("{0} is not a kind of resource that vm-janitor handles")]
    Irrelevant(String),
}

/// The id of a machine, scale set, part or deployment. No segment of it can change the meaning of a URL or an OData filter.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, with = "String"))]
#[serde(try_from = "String", into = "String")]
pub struct ResourceId {
    text: Arc<str>,
    folded: Arc<str>,
    kind: Kind,
}

impl ResourceId {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The id in lower case, by which ids are compared.
    pub fn folded(&self) -> &str {
        &self.folded
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.folded)
    }

    pub fn subscription(&self) -> &str {
        self.segment(2)
    }

    pub fn group(&self) -> &str {
        self.segment(4)
    }

    /// The name in its group. For an instance, that is its scale set's name.
    pub fn name(&self) -> &str {
        self.segment(8)
    }

    /// The last segment: an instance's number, or anything else's name.
    pub fn leaf(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// What a person would call it: `NIC worker-1-nic`, `instance pool/4`.
    pub fn label(&self) -> String {
        match self.kind {
            Kind::Instance => format!("instance {}/{}", self.name(), self.leaf()),
            kind => format!("{} {}", kind.noun(), self.name()),
        }
    }

    pub fn group_path(&self) -> ScopePath {
        ScopePath { subscription: self.subscription().to_owned(), group: Some(self.group().to_owned()) }
    }

    /// The scale set of an instance; anything else is its own top level.
    pub fn top_level(&self) -> Self {
        match self.kind {
            Kind::Instance => Self::build(self.subscription(), self.group(), Kind::ScaleSet, self.name(), None),
            _ => self.clone(),
        }
    }

    /// A top-level resource in the same group, unless `name` is no valid name.
    pub fn sibling(&self, kind: Kind, name: &str) -> Option<Self> {
        is_name(name).then(|| Self::build(self.subscription(), self.group(), kind, name, None))
    }

    /// The resource that this id names, or that it names a child of, such as a NIC's IP configuration.
    pub fn owning(id: &str) -> Option<Self> {
        const TOP_LEVEL_SEGMENTS: usize = 9;
        id.parse().or_else(|_| id.split('/').take(TOP_LEVEL_SEGMENTS).collect::<Vec<_>>().join("/").parse()).ok()
    }

    /// Whether `other` is this id or that of a child, such as a NIC's IP configuration.
    pub fn contains(&self, other: &str) -> bool {
        other.to_lowercase().strip_prefix(self.folded()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    fn segment(&self, index: usize) -> &str {
        self.text.split('/').nth(index).unwrap_or_default()
    }

    fn build(subscription: &str, group: &str, kind: Kind, name: &str, instance: Option<&str>) -> Self {
        let top = if kind == Kind::Instance { Kind::ScaleSet } else { kind }.resource_type();
        let child = instance.map(|number| format!("/virtualMachines/{number}")).unwrap_or_default();
        let subscription = subscription.to_lowercase();
        let text = format!("/subscriptions/{subscription}/resourceGroups/{group}/providers/{top}/{name}{child}");
        Self { folded: text.to_lowercase().into(), text: text.into(), kind }
    }
}

impl FromStr for ResourceId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let segments = segments(text)?;
        if segments.get(2).is_some_and(|segment| segment.eq_ignore_ascii_case("providers")) {
            return Err(IdError::Irrelevant("a resource outside any resource group".into()));
        }
        let [_, subscription, groups, group, providers, namespace, ref rest @ ..] = segments[..] else {
            return Err(IdError::Irrelevant("a subscription or resource group".into()));
        };
        if rest.is_empty() || rest.len() % 2 != 0 {
            return Err(IdError::Malformed("it ends with an empty name".into()));
        }
        if !groups.eq_ignore_ascii_case("resourceGroups") || !providers.eq_ignore_ascii_case("providers") {
            return Err(IdError::Irrelevant("a resource outside any resource group".into()));
        }
        let types = std::iter::once(namespace).chain(rest.iter().step_by(2).copied()).collect::<Vec<_>>().join("/");
        let kind = Kind::all().find(|kind| kind.resource_type().eq_ignore_ascii_case(&types));
        let kind = kind.ok_or_else(|| IdError::Irrelevant(excerpt(&types)))?;
        let (subscription, group, name) = (subscription_id(subscription)?, checked(group)?, checked(rest[1])?);
        match rest.get(3).copied() {
            None => Ok(Self::build(&subscription, group, kind, name, None)),
            Some(number) if is_instance_number(number) => {
                Ok(Self::build(&subscription, group, kind, name, Some(number)))
            }
            // `<set>/virtualMachines/<name>` is another address of a Flexible member, which is a VM in the set's group.
            Some(member) if is_vm_name(member) => Ok(Self::build(&subscription, group, Kind::Vm, member, None)),
            Some(odd) => {
                Err(IdError::Malformed(format!("instance id `{}` is not a number or a VM's name", excerpt(odd))))
            }
        }
    }
}

/// A subscription, or one resource group in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, with = "String"))]
#[serde(try_from = "String", into = "String")]
pub struct ScopePath {
    subscription: String,
    group: Option<String>,
}

impl ScopePath {
    pub fn subscription(&self) -> &str {
        &self.subscription
    }

    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    pub fn whole_subscription(&self) -> Self {
        Self { subscription: self.subscription.clone(), group: None }
    }

    pub fn folded(&self) -> String {
        self.to_string().to_lowercase()
    }

    /// Whether `other` is this scope or a group inside it.
    pub fn covers(&self, other: &Self) -> bool {
        let same_group = |group: &String| other.group().is_some_and(|it| it.to_lowercase() == group.to_lowercase());
        self.subscription == other.subscription && self.group.as_ref().is_none_or(same_group)
    }
}

impl FromStr for ScopePath {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let (subscription, group) = match segments(text)?[..] {
            [_, subscription] => (subscription, None),
            [_, subscription, groups, group] if groups.eq_ignore_ascii_case("resourceGroups") => {
                (subscription, Some(checked(group)?.to_owned()))
            }
            _ => return Err(IdError::Malformed("expected /subscriptions/<id>[/resourceGroups/<name>]".into())),
        };
        Ok(Self { subscription: subscription_id(subscription)?, group })
    }
}

fn segments(text: &str) -> Result<Vec<&str>, IdError> {
    let malformed = |why: &str| Err(IdError::Malformed(why.into()));
    if text.len() > 2048 {
        return malformed("it is longer than 2,048 bytes");
    }
    let text = text.trim();
    let segments: Vec<_> = text.strip_suffix('/').unwrap_or(text).split('/').collect();
    match segments[..] {
        ["", first, _, ..] if first.eq_ignore_ascii_case("subscriptions") => {}
        _ => return malformed("it does not start with /subscriptions/<id>"),
    }
    match segments[1..].iter().find(|segment| **segment == "*" || segment.chars().all(|c| c == '.')) {
        Some(&"") => malformed("it has an empty name"),
        Some(odd) => malformed(&format!("`{}` is not a name", excerpt(odd))),
        None => Ok(segments[1..].to_vec()),
    }
}

/// A subscription id in lower case.
pub fn subscription_id(text: &str) -> Result<String, IdError> {
    let is_guid = text.len() == 36 && uuid::Uuid::try_parse(text).is_ok();
    let refusal = || IdError::Malformed(format!("subscription `{}` is not a GUID", excerpt(text)));
    is_guid.then(|| text.to_lowercase()).ok_or_else(refusal)
}

pub fn is_instance_number(text: &str) -> bool {
    (1..=18).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The characters that Azure allows in the names of groups, machines and parts.
pub fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c)) && !text.chars().all(|c| c == '.')
}

fn is_vm_name(text: &str) -> bool {
    is_name(text) && text.starts_with(char::is_alphanumeric) && !text.bytes().all(|byte| byte.is_ascii_digit())
}

fn checked(name: &str) -> Result<&str, IdError> {
    is_name(name).then_some(name).ok_or_else(|| IdError::Malformed(format!("`{}` is not a name", excerpt(name))))
}

impl PartialEq for ResourceId {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for ResourceId {}

impl PartialOrd for ResourceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ResourceId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl PartialEq for ScopePath {
    fn eq(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for ScopePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/subscriptions/{}", self.subscription)?;
        self.group.iter().try_for_each(|group| write!(f, "/resourceGroups/{group}"))
    }
}

macro_rules! stored_as_text {
    ($($id:ty),*) => {$(
        impl TryFrom<String> for $id {
            type Error = IdError;

            fn try_from(text: String) -> Result<Self, IdError> {
                text.parse()
            }
        }

        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.to_string()
            }
        }
    )*};
}

stored_as_text!(ResourceId, ScopePath);
