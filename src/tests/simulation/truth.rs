//! What has really happened to each thing: whether it has run, held data or served, and whose it is. All by uid.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::time::Time,
    sandbox::{Body, Resource, World},
    tests::support::rig::{TimeDelta, minutes, seconds},
};

/// A request can rest on reads that are this old, so a person's word binds only after it.
const NOTICE: TimeDelta = TimeDelta::seconds(20);

#[derive(Default)]
pub struct Truth {
    /// The id, size and zone of each machine that has failed.
    pub failed: BTreeSet<(String, String, Option<String>)>,
    /// What has worked, existed before the attempt, or is someone else's.
    pub precious: BTreeSet<String>,
    /// Machines that run but have never done their job, where the policy lets such a one go.
    pub duds: BTreeSet<String>,
    /// What a person has reserved, attached, detached or tagged, and since when.
    wanted: BTreeMap<String, Time>,
    /// Addresses that a DNS record names.
    published: BTreeSet<String>,
    /// What an attempt has had as its own.
    made_for_an_attempt: BTreeSet<String>,
    /// For each thing: how it has worked with each machine, itself included.
    uses: BTreeMap<String, BTreeMap<String, Use>>,
    /// Machines that worked, and then failed within a minute of their creation.
    broke_at_once: BTreeSet<String>,
    /// When each disk lost its first machine.
    released: BTreeMap<String, Time>,
    /// Parts that someone has detached, each with the holder that the janitor has not read since.
    detached_unseen: BTreeMap<String, String>,
    /// Of each part: the machine or the NIC that last had it.
    pub parents: BTreeMap<String, String>,
}

/// A wrong delete that no read could have prevented. `docs/safety.md` lists each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unavoidable {
    FirstMinute,
    /// A NIC, or its address, that served only in the NIC's first two minutes.
    YoungNic,
    /// An address that served on another NIC than the one that it was left on.
    MovedAddress,
    /// A disk that another machine took and gave up again, within a minute of its own machine's end.
    BorrowedDisk,
    /// An unused part that was detached between the last read of its holder and that holder's delete.
    UnseenDetach,
}

/// For a NIC or an address: the NIC, and how old that was when it was last seen serving.
type Use = Option<(String, TimeDelta)>;

impl Truth {
    /// Only a creator or the janitor can stop a machine, and this is called before either does.
    pub fn see(&mut self, world: &World) {
        for resource in world.resources.values() {
            for part in resource.links.iter().filter_map(|link| world.get(&link.id)) {
                if self.parents.get(&part.uid) != Some(&resource.uid) {
                    self.parents.insert(part.uid.clone(), resource.uid.clone());
                }
            }
            if let (Body::Disk, None, Some(since)) = (&resource.body, &resource.holder, resource.holder_changed) {
                self.released.entry(resource.uid.clone()).or_insert(since);
            }
            let Some(machine) = resource.machine() else { continue };
            if machine.power.as_deref() == Some("running") && !self.duds.contains(&resource.uid) {
                self.see_running(world, resource);
            }
            if machine.error.is_some() {
                self.failed.insert((resource.id.clone(), machine.size.clone(), machine.zone.clone()));
            }
            if machine.state == "Failed" && machine.error.as_ref().is_some_and(|(code, _)| code != "OperationPreempted")
            {
                match machine.changed - resource.created <= seconds(60) && self.precious.contains(&resource.uid) {
                    true => self.broke_at_once.insert(resource.uid.clone()),
                    false => self.broke_at_once.remove(&resource.uid),
                };
            }
        }
    }

    fn see_running(&mut self, world: &World, machine: &Resource) {
        for it in with_parts(world, machine, false) {
            let holder = it.holder.as_ref().and_then(|id| world.get(id));
            let nic = holder.into_iter().chain([it]).find(|it| matches!(it.body, Body::Nic { .. }));
            let how = nic.map(|nic| (nic.uid.clone(), world.clock - nic.created));
            self.uses.entry(it.uid.clone()).or_default().insert(machine.uid.clone(), how);
            self.precious.insert(it.uid.clone());
        }
    }

    pub fn want(&mut self, resource: &Resource, now: Time) {
        let is_new = resource.created == now;
        self.wanted.entry(resource.uid.clone()).or_insert(if is_new { now } else { now + NOTICE });
    }

    pub fn detach(&mut self, part: &Resource, holder: &Resource) {
        self.detached_unseen.insert(part.uid.clone(), holder.uid.clone());
    }

    /// One that is being deleted need not list its parts any more, but a VM shows that it has another NIC.
    pub fn see_read(&mut self, holder: &Resource) {
        if !holder.deleting || holder.machine().is_some() {
            self.detached_unseen.retain(|_, unread| *unread != holder.uid);
        }
    }

    /// `asked_for` is what the janitor has deleted. Only a NIC may follow a holder that someone else deleted.
    pub fn unseen_detach(&self, part: &Resource, asked_for: &BTreeSet<String>) -> Option<Unavoidable> {
        let holder = self.detached_unseen.get(&part.uid).filter(|_| !self.precious.contains(&part.uid))?;
        (asked_for.contains(holder) || matches!(part.body, Body::Nic { .. })).then_some(Unavoidable::UnseenDetach)
    }

    pub fn publish(&mut self, address: &Resource, now: Time) {
        self.published.insert(address.uid.clone());
        self.want(address, now);
    }

    /// Its owner hands a NIC over, with its address.
    pub fn give_up(&mut self, world: &World, nic: &str) {
        self.give_up_if(world, nic, |_| true);
    }

    /// What was made just before a request is that request's. A template's own parts are only those that it makes.
    pub fn use_for_an_attempt(&mut self, world: &World, nic: &str, by_template: bool, now: Time) {
        let lead = if by_template { seconds(0) } else { minutes(10) };
        let parts = world.get(nic).into_iter().flat_map(|nic| with_parts(world, nic, false));
        self.made_for_an_attempt.extend(parts.filter(|part| now - part.created <= lead).map(|part| part.uid.clone()));
        let own = self.made_for_an_attempt.clone();
        self.give_up_if(world, nic, |part| own.contains(&part.uid));
    }

    fn give_up_if(&mut self, world: &World, nic: &str, is_given_up: impl Fn(&Resource) -> bool) {
        for part in world.get(nic).into_iter().flat_map(|nic| with_parts(world, nic, false)) {
            if is_given_up(part) && !part.tags.contains_key("vm-janitor-keep") && !self.published.contains(&part.uid) {
                self.wanted.remove(&part.uid);
            }
        }
    }

    pub fn must_stay(&self, uid: &str, now: Time) -> bool {
        self.precious.contains(uid) || self.wanted.get(uid).is_some_and(|since| *since <= now)
    }

    /// For something that must stay: why no read could have shown that, if so.
    pub fn unavoidable(&self, resource: &Resource, now: Time) -> Option<Unavoidable> {
        let uid = resource.uid.as_str();
        let held_for = resource.holder_changed.zip(self.released.get(uid)).map(|(last, first)| last - *first);
        let was_borrowed = held_for.is_some_and(|span| !span.is_zero() && span <= seconds(65));
        if was_borrowed && resource.holder.is_none() && resource.source.is_none() {
            return Some(Unavoidable::BorrowedDisk);
        }
        let uses = self.uses.get(uid).filter(|_| self.wanted.get(uid).is_none_or(|since| now < *since))?;
        let kind = |(machine, how): (&String, &Use)| match how {
            _ if self.broke_at_once.contains(machine) => Some(Unavoidable::FirstMinute),
            Some((_, age)) if *age < minutes(2) => Some(Unavoidable::YoungNic),
            Some((nic, _)) if nic != uid && self.parents.get(uid) != Some(nic) => Some(Unavoidable::MovedAddress),
            Some(_) | None => None,
        };
        uses.iter().map(kind).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Whether a failed attempt left it, and nobody has a use for it.
    pub fn is_leftover(&self, world: &World, resource: &Resource, now: Time) -> bool {
        let is_unused = match &resource.body {
            Body::Machine(machine) => machine.state == "Failed",
            Body::ScaleSet { .. } | Body::Network => false,
            _ => {
                resource.holder.as_ref().and_then(|it| world.get(it)).is_none_or(|it| self.is_leftover(world, it, now))
            }
        };
        is_unused && with_parts(world, resource, true).iter().all(|it| !self.must_stay(&it.uid, now))
    }
}

/// A resource and its parts: all of them, or only what would be deleted along with it.
pub fn with_parts<'a>(world: &'a World, resource: &'a Resource, cascading: bool) -> Vec<&'a Resource> {
    let parts = resource.links.iter().filter(|link| link.cascade || !cascading).filter_map(|link| world.get(&link.id));
    std::iter::once(resource).chain(parts.flat_map(|part| with_parts(world, part, cascading))).collect()
}
