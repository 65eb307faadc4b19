//! The one ordered table from error to class, reach and hold. `docs/signals.md` is tested against it.
//!
//! Capacity comes and goes within minutes, so its holds start short. Quota frees up only as machines go. An
//! unavailable size is a restriction that rarely lifts within a day. The rest are the pool's own trouble.

use chrono::TimeDelta;

use crate::model::{
    policy::Policy,
    signal::{Class, Fault},
};

pub struct Row {
    pub fault: Fault,
    pub class: Class,
    /// `None` signals nothing.
    pub reach: Option<Reach>,
    /// Case-insensitive patterns: one for the whole code, one to find in the message.
    pub code: Option<&'static str>,
    pub text: Option<&'static str>,
}

/// Which requests a fault speaks for, beside the subscription.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Location and size; priority if spot.
    Size {
        zonal: bool,
    },
    /// Location, size and priority.
    Constrained {
        zonal: bool,
    },
    Family,
    RegularCores,
    SpotCores,
    /// Location, that size alone, and each zone that the error names, or else the request's; priority, or pool if that is unknown.
    Offer,
    Subnet,
    Pool,
}

const fn entry(fault: Fault, class: Class, reach: Option<Reach>, code: &'static str, text: &'static str) -> Row {
    let code = if code.is_empty() { None } else { Some(code) };
    let text = if text.is_empty() { None } else { Some(text) };
    Row { fault, class, reach, code, text }
}

/// In the order of [`Fault`]. The first row that matches wins.
#[rustfmt::skip]
pub static TABLE: [Row; 19] = {
    use {Class as C, Fault as F, Reach as R};
    const POOL: Option<Reach> = Some(R::Pool);
    [
        entry(F::CallerDenied, C::Permission, None,
            r"\w*AuthorizationFailed|\w*AuthenticationFailed|\w*AuthenticationToken\w*|Unauthorized|Forbidden",
            r"does not have (authorization|permission)"),
        entry(F::ZonalStockOut, C::Capacity, Some(R::Size { zonal: true }),
            r"ZonalAllocationFailed",
            r"sufficient capacity[ -~]* in (this|the( \w+)?) zone"),
        entry(F::RegionalStockOut, C::Capacity, Some(R::Size { zonal: false }),
            r"AllocationFailed",
            r"sufficient capacity[ -~]* in (this|the( \w+)?) region"),
        entry(F::OverconstrainedZonal, C::Capacity, Some(R::Constrained { zonal: true }),
            r"OverconstrainedZonalAllocationRequest",
            r"cannot be allocated[\s -~]*constraints applied[\s -~]*availability zone"),
        entry(F::Overconstrained, C::Capacity, Some(R::Constrained { zonal: false }),
            r"OverconstrainedAllocationRequest",
            r"constraints cannot be allocated"),
        // The oldest wording, "quota limits of Core", names no family, and so holds the pool alone.
        entry(F::FamilyQuota, C::Quota, Some(R::Family),
            "",
            r"family'? (cores? |vcpus? )?(quota|limit)|quota[\w ']* (of|for) [\w '-]*family\b|quota limits? of cores?\b"),
        entry(F::RegionalQuota, C::Quota, Some(R::RegularCores),
            "",
            r"regional (cores?|vcpus?) (quota|limit)|quota[\w ]* (of|for) (total )?regional (cores?|vcpus?)"),
        entry(F::SpotQuota, C::Quota, Some(R::SpotCores),
            "",
            r"(low[ -]?priority|spot) ?(cores?|vcpus?) (quota|limit)|quota[\w ]* (of|for) (total regional )?(low[ -]?priority|spot) ?(cores?|vcpus?)"),
        entry(F::OtherQuota, C::Quota, POOL,
            r"\w*Quota\w*|\w*LimitReached|ResourceCountExceeds\w*",
            r"exceed\w* [\w ']*\bquota\b|\bquota [\w ']*(exceeded|reached)"),
        entry(F::SkuUnavailable, C::SkuUnavailable, Some(R::Offer),
            r"SkuNotAvailable",
            r"\b(size|sku) [ -~]*not available in (the current )?(location|region)"),
        entry(F::SubnetFull, C::Network, Some(R::Subnet),
            r"SubnetIsFull|InsufficientSubnetSize",
            r"subnet [ -~]* not have enough capacity"),
        entry(F::Network, C::Network, POOL,
            r"(Nic|Network|Subnet|InUseSubnet|PrivateIP|PublicIP|StaticPublicIP|IPConfig|LoadBalancer|VirtualNetwork|Vnet|Dns)\w*|ReferencedResourceNotProvisioned",
            ""),
        entry(F::Guest, C::Provisioning, POOL,
            r"OSProvisioning\w*|VMExtension\w*|VMStartTimedOut|VMAgentStatusCommunicationError",
            ""),
        entry(F::Config, C::Config, POOL,
            r"BadRequest|Invalid(Parameter|Request|Resource|Template$|Image|Disk|VM)\w*|\w*(Image|Artifact|Disk)NotFound|\w*Not(Supported|Permitted|Compatible)\w*|Unsupported\w*|Missing\w*|\w*Marketplace\w*|ResourcePurchase\w*|ConflictingUserInput|PropertyChangeNotAllowed|LinkedInvalid\w*|\w*CountPer\w*Exceeded",
            r"max price[ -~]* (lower|less) than"),
        entry(F::Forbidden, C::Permission, POOL,
            r"\w*DisallowedBy\w*|\w*PolicyViolation|ScopeLocked|ReadOnlyDisabledSubscription|\w+Forbidden|\w+AccessDenied",
            r"disallowed by policy"),
        entry(F::Throttled, C::Throttled, POOL,
            r"TooManyRequests\w*|\w*Throttl\w*",
            r"too many requests|(is being|was|been) throttled"),
        entry(F::Superseded, C::Other, None,
            r"OperationPreempted|Cancell?ed\w*|ResourceGroupBeingDeleted|ParentResourceNotFound|PreconditionFailed|\w*AnotherOperation\w*|\w*ConcurrentWrite\w*|Etag\w*",
            r"marked for deletion|preempted by a more recent|another operation [ -~]*in progress"),
        entry(F::Unknown, C::Other, POOL, "", ""),
        entry(F::Unrelated, C::Other, None, "", ""),
    ]
};

pub fn row(fault: Fault) -> &'static Row {
    &TABLE[fault as usize]
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holds {
    pub first: TimeDelta,
    pub longest: TimeDelta,
}

impl Row {
    pub fn needs_person(&self) -> bool {
        matches!(self.class, Class::Config | Class::Permission)
    }
}

/// `hopeless` is a quota whose limit is zero, which no waiting frees.
pub fn holds(class: Class, hopeless: bool, policy: &Policy) -> Holds {
    let (first, longest) = match class {
        Class::Capacity => (5, 60),
        Class::Quota => (10, 60),
        Class::SkuUnavailable => (60, 23 * 60),
        Class::Network | Class::Provisioning | Class::Config | Class::Permission | Class::Throttled | Class::Other => {
            (5, 30)
        }
        Class::Frozen => return Holds { first: policy.timing.sweep_every * 3, longest: policy.timing.sweep_every * 3 },
    };
    let given = policy.holds.get(&class).copied().unwrap_or_default();
    let first = given.first.map_or(TimeDelta::minutes(first), |span| span.0);
    let longest = given.longest.map_or(TimeDelta::minutes(longest).max(first), |span| span.0);
    Holds { first: if hopeless { longest } else { first.min(longest) }, longest }
}
