//! Counts every request against the limits that Azure applies to it, and reads what each reply says is left of them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::Method;

use super::wire::{Reply, Request};
use crate::{
    model::{azure::ScopePath, time::Time},
    rules::pace::{self, Lane, Pace, Urgency},
};

/// What the limits need to know of a request.
pub struct Call {
    subscription: String,
    lane: Lane,
    /// Its method and path.
    resource: String,
    is_list: bool,
}

impl Call {
    pub fn of(request: &Request) -> Self {
        let path = request.url.path().to_lowercase();
        let segments: Vec<_> = path.split('/').collect();
        let lane = match segments[..] {
            _ if request.method != Method::GET && segments.contains(&"microsoft.network") => Lane::NetworkDelete,
            _ if request.method != Method::GET => Lane::Delete,
            [.., "eventtypes", "management", "values"] => Lane::ActivityLog,
            [.., "locations", _, "usages"] | [.., "microsoft.compute", "skus"] => Lane::Catalog,
            [.., "microsoft.compute", "virtualmachines" | "virtualmachinescalesets"]
            | [.., "microsoft.compute", "virtualmachinescalesets", _, "virtualmachines"] => Lane::MachineList,
            [.., "microsoft.compute", "virtualmachinescalesets", _] => Lane::ScaleSetRead,
            _ => Lane::Read,
        };
        Self {
            subscription: segments.get(2).copied().unwrap_or_default().to_owned(),
            lane,
            resource: format!("{} {path}", request.method),
            // An id is pairs of a type and a name.
            is_list: segments.len() % 2 == 0,
        }
    }

    /// How long a read takes before it is thought to hang, and is sent once more. `None` for a write.
    pub fn repeat_after(&self) -> Option<Duration> {
        match self.lane {
            Lane::Delete | Lane::NetworkDelete => None,
            Lane::ActivityLog | Lane::Catalog => Some(Duration::from_secs(15)),
            _ if self.is_list => Some(Duration::from_secs(3)),
            Lane::Read | Lane::MachineList | Lane::ScaleSetRead => Some(Duration::from_millis(1500)),
        }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(if self.is_list { 60 } else { 20 })
    }
}

pub struct Pacer {
    /// The percentage of Azure's limits to take.
    share: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By subscription.
    paces: HashMap<(String, Lane), Pace>,
    /// By [`Call::resource`]: from and until when its own bucket is too low.
    resting: HashMap<String, (Time, Time)>,
}

impl Pacer {
    pub fn new(share: u32) -> Self {
        Self { share, state: Mutex::default() }
    }

    /// See [`Pace::turn`].
    pub fn turn(&self, group: &ScopePath, lane: Lane, urgency: Urgency, now: Time) -> Option<Time> {
        let turn = |lane| self.with_pace(group.subscription(), lane, now, |pace| pace.turn(group, urgency, now));
        lane.counts_against().find_map(turn)
    }

    pub fn empty_until(&self, subscription: &str, lane: Lane, until: Time, now: Time) {
        self.with_pace(subscription, lane, now, |pace| pace.empty_until(until, now));
    }

    /// `None` if the call may start now, else when to ask again.
    pub fn opens(&self, call: &Call, now: Time) -> Option<Time> {
        let rest = self.state().resting.get(&call.resource).copied();
        let rests_until = rest.filter(|(from, until)| (*from..*until).contains(&now)).map(|(_, until)| until);
        let opens = |lane| self.with_pace(&call.subscription, lane, now, |pace| pace.opens(now));
        call.lane.counts_against().filter_map(opens).chain(rests_until).max()
    }

    pub fn charge(&self, call: &Call, now: Time) {
        for lane in call.lane.counts_against() {
            self.with_pace(&call.subscription, lane, now, |pace| pace.charge(now));
        }
    }

    /// Takes note of what a reply says is left.
    pub fn follow(&self, call: &Call, reply: &Reply, now: Time) {
        if let Some(remaining) = remaining_of_subscription(reply) {
            self.with_pace(&call.subscription, call.lane.widest(), now, |pace| pace.follow(remaining, now));
        }
        for (policy, remaining) in compute_policies(reply) {
            if is_of_one_resource(policy) && call.lane.widest() == Lane::Read {
                self.rest(call, now + pace::rest_of_resource(remaining), now);
            } else if !is_of_one_resource(policy) && has_own_bucket(call.lane) {
                self.with_pace(&call.subscription, call.lane, now, |pace| pace.follow(remaining, now));
            }
        }
    }

    /// Takes note of a 429. Says whether it is about more than this resource, or this kind of read of Compute's.
    pub fn throttle(&self, call: &Call, reply: &Reply, until: Time, now: Time) -> bool {
        match spent_policy(reply) {
            Some(policy) if is_of_one_resource(&policy) => self.rest(call, until, now),
            Some(_) if has_own_bucket(call.lane) => self.empty_until(&call.subscription, call.lane, until, now),
            Some(_) | None => {
                let lane = if has_own_bucket(call.lane) { Lane::Read } else { call.lane.throttled_as() };
                self.empty_until(&call.subscription, lane, until, now);
                return true;
            }
        }
        false
    }

    fn rest(&self, call: &Call, until: Time, now: Time) {
        if now < until {
            let resting = &mut self.state().resting;
            resting.retain(|_, (_, until)| now < *until);
            resting.insert(call.resource.clone(), (now, until));
        }
    }

    fn with_pace<R>(&self, subscription: &str, lane: Lane, now: Time, with: impl FnOnce(&mut Pace) -> R) -> R {
        let paces = &mut self.state().paces;
        with(paces.entry((subscription.to_owned(), lane)).or_insert_with(|| Pace::new(lane, self.share, now)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_own_bucket(lane: Lane) -> bool {
    matches!(lane, Lane::MachineList | Lane::ScaleSetRead)
}

fn is_of_one_resource(policy: &str) -> bool {
    policy.ends_with("Resource")
}

/// A reply names only the kind of its own request: reads, deletes or writes, for the principal and for everyone.
fn remaining_of_subscription(reply: &Reply) -> Option<u32> {
    let named =
        reply.headers.iter().filter(|(name, _)| name.as_str().starts_with("x-ms-ratelimit-remaining-subscription-"));
    named.filter_map(|(_, value)| value.to_str().ok()?.trim().parse().ok()).min()
}

/// The buckets of Compute's that the request drew on, each with what is left, from `<policy>;<left>,…`.
fn compute_policies(reply: &Reply) -> impl Iterator<Item = (&str, u32)> {
    let headers = reply.headers.get_all("x-ms-ratelimit-remaining-resource").into_iter();
    let entries = headers.filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(','));
    entries.filter_map(|entry| {
        let (policy, remaining) = entry.split_once(';')?;
        Some((policy.trim(), remaining.trim().parse().ok()?))
    })
}

/// The bucket of Compute's that a 429 is about, if any. Of several, the widest counts.
fn spent_policy(reply: &Reply) -> Option<String> {
    let body = reply.json().unwrap_or_default();
    let details = body.get("error").unwrap_or(&body)["details"].as_array().cloned().unwrap_or_default();
    let named = details.iter().filter_map(|detail| detail["target"].as_str());
    let empty = compute_policies(reply).filter(|(_, remaining)| *remaining == 0).map(|(policy, _)| policy);
    named.chain(empty).min_by_key(|policy| is_of_one_resource(policy)).map(str::to_owned)
}
