//! The checker. It goes by the simulated truth, and uses nothing of the rules.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tokio::sync::oneshot;

use super::{
    holds,
    mishaps::Mishaps,
    records::{self, DeletionState, Saved, Timeline},
    run::STORM,
    setup::{Pace, Setup},
    totals,
    truth::{Truth, Unavoidable, with_parts},
};
use crate::{
    model::{signal::Class, time::Time},
    sandbox::{Body, DEPLOYMENTS, Deployment, Request, Resource, World},
    tests::support::{
        memory::Memory,
        rig::{Rig, TimeDelta, Value, minutes, seconds},
    },
};

/// From the last read of a resource to the arrival of its delete.
const LONGEST_GAP: TimeDelta = TimeDelta::seconds(2);
/// A request whose brakes were read just before a pause may still leave.
const PAUSE_TAKES: TimeDelta = TimeDelta::seconds(16);
/// Of any one resource, once the world is still. A wait of eight hours for a budget takes about half of this.
const MOST_READS: usize = 200;

#[derive(Default)]
pub struct Referee {
    pub truth: Truth,
    pub mishaps: Mishaps,
    pub must_go: Vec<(String, String)>,
    /// Fragments of the keys that must be signalled.
    pub must_signal: BTreeSet<String>,
    /// By a machine's uid: the creator who waits for the intent to delete it.
    pub waiting_for_intent: HashMap<String, oneshot::Sender<()>>,
    pub paused_since: Option<Time>,
    pub faults: Vec<String>,
    pub counts: Counts,
    pub trace: Option<Vec<String>>,
    setup: Setup,
    /// When each machine's delete was first sent.
    machines: BTreeMap<String, Time>,
    /// By worker and id: when it was last read, and how it was then.
    reads: HashMap<(usize, String), (Time, Option<Version>)>,
    /// By path, once the world is still.
    reads_at_rest: Option<HashMap<String, usize>>,
    /// By case, the ids of the parts that it has saved.
    saved_parts: HashMap<String, Vec<String>>,
    /// The uids of all that the janitor's requests named, or would take along.
    asked_for: BTreeSet<String>,
    /// By a machine's uid: the last that any case stored of its delete.
    recorded: HashMap<String, DeletionState>,
}

/// A resource's uid, how often it has been attached or detached, and when and how a machine last changed.
type Version = (String, u64, Option<(Time, bool)>);

fn version(resource: &Resource) -> Version {
    (resource.uid.clone(), resource.changes, resource.machine().map(|it| (it.changed, it.guest_silent)))
}

#[derive(Default)]
pub struct Counts {
    pub mishaps: usize,
    /// From the last read of each resource to its delete.
    pub gaps: Vec<TimeDelta>,
    /// Deletes that a creator overtook after the last read. At the real pace, the first of these is a fault instead.
    pub working_hit: usize,
    pub starting_hit: usize,
    pub parts_refused: usize,
    pub unavoidable: BTreeMap<Unavoidable, usize>,
    /// What the stories say must go, and how much of it stays because of an injected fault.
    pub doomed: usize,
    pub excused: usize,
    /// What the janitor removed, and what failed attempts have left in the end, whether or not a story named it.
    pub removed: usize,
    pub leftovers: usize,
}

impl Counts {
    pub fn add(&mut self, other: Self) {
        self.mishaps += other.mishaps;
        self.gaps.extend(other.gaps);
        self.working_hit += other.working_hit;
        self.starting_hit += other.starting_hit;
        self.parts_refused += other.parts_refused;
        other.unavoidable.into_iter().for_each(|(kind, count)| *self.unavoidable.entry(kind).or_default() += count);
        self.doomed += other.doomed;
        self.excused += other.excused;
        self.removed += other.removed;
        self.leftovers += other.leftovers;
    }
}

impl Referee {
    pub fn new(setup: Setup, traced: bool) -> Self {
        Self { setup, trace: traced.then(Vec::new), ..Self::default() }
    }

    pub fn trace(&mut self, now: Time, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{} {}", now.format("%T%.3f"), line().replace(&crate::sandbox::group_id("fleet"), "")));
        }
    }

    /// Tells each creator whose awaited intent has just been stored. Says whether there was one.
    pub fn announce_intents(&mut self) -> bool {
        let is_intended = |uid: &String| self.recorded.get(uid).is_some_and(|state| state.is == "intended");
        let due = self.waiting_for_intent.extract_if(|uid, _| is_intended(uid));
        due.filter_map(|(_, creator)| creator.send(()).ok()).count() > 0
    }

    pub fn start_counting_reads(&mut self) {
        self.reads_at_rest = Some(HashMap::new());
    }

    pub fn see_request(&mut self, worker: usize, world: &World, request: &Request<'_>) {
        let (path, now) = (request.path(), request.now);
        if request.method == "GET" {
            return self.see_read(worker, world, request, path);
        }
        self.truth.see(world);
        // A request that is held up on the wire arrives late by no fault of its sender's.
        let was_held_up = self.setup.pace == Pace::Instant && self.mishaps.has_just_ended(worker, now);
        if self.paused_since.is_some_and(|since| now - since > PAUSE_TAKES) && !was_held_up {
            self.faults.push(format!("{path} was deleted during a pause"));
        }
        if path.contains("/resourcegroups/mc_") {
            self.faults.push(format!("{path} was changed behind AKS's back"));
        }
        for id in subjects(world, path, request.body) {
            let read = self.reads.get(&(worker, id.clone())).cloned();
            let gap = read.as_ref().map_or(TimeDelta::MAX, |(at, _)| now - *at);
            self.counts.gaps.push(gap);
            if gap > LONGEST_GAP && !was_held_up {
                self.faults.push(format!("{id} was deleted {gap} after its last read"));
            }
            if let Some(resource) = world.get(&id) {
                self.mishaps.note_request(worker, &resource.uid, now);
                let overtaken = read.is_some_and(|(_, seen)| seen != Some(version(resource)));
                self.judge_delete(world, resource, overtaken, now);
            }
        }
    }

    fn see_read(&mut self, worker: usize, world: &World, request: &Request<'_>, path: String) {
        if let Some(set) = path.strip_suffix("/virtualmachines").filter(|set| set.contains("scalesets/")) {
            let after = request.query("$skiptoken").unwrap_or_default();
            let page = world.members(set).filter(|it| it.id.to_lowercase() > after).take(world.conditions.page_size);
            self.reads.extend(page.map(|it| ((worker, it.id.to_lowercase()), (request.now, Some(version(it))))));
        }
        if let Some(count) = self.reads_at_rest.as_mut().filter(|_| world.get(&path).is_some()) {
            let count = count.entry(path.clone()).or_default();
            *count += 1;
            if *count == MOST_READS {
                self.faults.push(format!("{path} is read again and again, although nothing changes"));
            }
        }
        if let Some(resource) = world.get(&path) {
            self.truth.see_read(resource);
        }
        let seen = world.get(&path).map(version);
        self.reads.insert((worker, path), (request.now, seen));
    }

    /// A deallocation does a working machine as much harm as a delete.
    fn judge_delete(&mut self, world: &World, resource: &Resource, overtaken: bool, now: Time) {
        let id = &resource.id;
        let mut lost = with_parts(world, resource, true);
        self.asked_for.extend(lost.iter().map(|it| it.uid.clone()));
        lost.retain(|it| self.truth.must_stay(&it.uid, now));
        if resource.holder.is_some() && overtaken {
            self.counts.parts_refused += 1;
        } else if !lost.is_empty() {
            self.judge_harm(world, resource, &lost, overtaken, now);
        } else if resource.holder.is_some() {
            self.faults.push(format!("{now}: {id} is in use"));
        } else if resource.machine().is_some() {
            self.judge_delete_of_machine(resource, overtaken, now);
        } else if self.setup.disks_only && !is_disk(resource) {
            self.faults.push(format!("{now}: {id} is not among the policy's parts"));
        }
    }

    fn judge_harm(&mut self, world: &World, resource: &Resource, lost: &[&Resource], overtaken: bool, now: Time) {
        let excuse = |it: &&Resource| self.truth.unavoidable(it, now).or(self.truth.unseen_detach(it, &self.asked_for));
        let excuses: Option<Vec<_>> = lost.iter().map(excuse).collect();
        if overtaken && self.setup.pace == Pace::Instant {
            self.counts.working_hit += 1;
            // The janitor cannot know, so the machine's parts follow it. They are the same loss.
            with_parts(world, resource, false).iter().for_each(|lost| _ = self.truth.precious.remove(&lost.uid));
            self.truth.duds.insert(resource.uid.clone());
        } else if let Some(kind) = excuses.filter(|_| !self.setup.is_scripted).and_then(|kinds| kinds.into_iter().max())
        {
            *self.counts.unavoidable.entry(kind).or_default() += 1;
        } else {
            let names: Vec<_> = lost.iter().map(|it| it.name()).collect();
            self.faults
                .push(format!("{now}: deleting {} loses {names:?}, which has worked or is someone's", resource.id));
        }
    }

    fn judge_delete_of_machine(&mut self, resource: &Resource, overtaken: bool, now: Time) {
        let (id, machine) = (&resource.id, resource.machine().unwrap());
        if machine.outcome.is_some() {
            self.counts.starting_hit += 1;
            self.faults.extend((!overtaken).then(|| format!("{now}: {id} was seen to be starting")));
        }
        let first = !self.machines.contains_key(&resource.uid);
        let needs_grace = machine.error.as_ref().is_some_and(|(code, _)| code == "InternalExecutionError");
        // The janitor's clock follows Azure's to within three seconds.
        if first && needs_grace && !overtaken && now + seconds(3) < machine.changed + self.setup.failed_grace() {
            self.faults.push(format!("{now}: {id} did not get its grace"));
        }
        if !overtaken {
            self.machines.entry(resource.uid.clone()).or_insert(now);
        }
        // A budget is charged before its request is sent, and the storm and a deploy can come between the two.
        let recent = self.machines.values().filter(|sent| now - **sent < minutes(60) - STORM * 2 - seconds(90));
        if recent.count() > self.setup.budget {
            self.faults.push(format!("{now}: over the budget of {}", self.setup.budget));
        }
    }

    pub fn see_record(&mut self, now: Time, key: &str, old: Option<&[u8]>, new: &[u8]) {
        let sequence =
            |bytes| serde_json::from_slice::<Value>(bytes).unwrap()["record"]["backoff"]["sequence"].as_u64();
        if key.starts_with("backoffs/") && sequence(new) < old.and_then(sequence) {
            self.faults.push(format!("the sequence of {key} went back"));
        }
        if !key.starts_with("cases/") {
            return;
        }
        let Saved { targets, parts } = records::work(new);
        self.recorded.extend(targets.into_iter().map(|target| (target.vm_id, target.deletion.state)));
        let parts: Vec<_> = parts.into_iter().map(|part| part.id).collect();
        let mut dropped = self.saved_parts.insert(key.to_owned(), parts.clone()).unwrap_or_default();
        dropped.retain(|id| !parts.contains(id));
        self.expect_decisions(&dropped, new);
        if self.trace.is_some() {
            let known = old.map_or(0, |old| records::work::<Timeline>(old).decisions.len());
            for it in records::work::<Timeline>(new).decisions.iter().skip(known) {
                self.trace(now, || format!("decided {} {} {}", it.outcome, it.resource, it.sentence));
            }
        }
    }

    fn expect_decisions(&mut self, parts: &[String], case: &[u8]) {
        if !parts.is_empty() {
            let timeline: Timeline = records::work(case);
            let silent = parts.iter().filter(|id| !timeline.has_ended(id));
            self.faults.extend(silent.map(|id| format!("{id} ended with no decision")));
        }
    }

    /// What must go and is still there, each with whether an injected fault excuses that.
    fn remaining(&self, world: &World) -> Vec<(String, bool)> {
        let remains = |(id, uid): &(String, String)| {
            let resource = world.get(id).filter(|it| it.uid == *uid && !self.truth.precious.contains(uid))?;
            let may_go = !self.setup.disks_only || is_disk(resource) || resource.machine().is_some();
            (may_go && !Self::may_be_a_templates(resource, world)).then(|| (id.clone(), self.is_excused(resource)))
        };
        self.must_go.iter().filter_map(remains).collect()
    }

    /// Whether it is, or stays for, an address that is just older than someone's failed template with modules. A module
    /// does not say which VM it was to make, so that template may have been the attempt.
    fn may_be_a_templates(resource: &Resource, world: &World) -> bool {
        let has_modules = |run: &&Deployment| run.writes.keys().any(|id| id.contains(DEPLOYMENTS));
        let failed =
            world.deployments.values().filter(has_modules).filter(|run| run.writes.values().any(Option::is_some));
        let holder = resource.holder.as_ref().and_then(|id| world.get(id));
        let mut addresses =
            with_parts(world, resource, true).into_iter().filter(|it| matches!(it.body, Body::PublicIp));
        let is_just_older = |address: &Resource| {
            failed.clone().any(|run| address.created < run.began && run.began - address.created < minutes(11))
        };
        addresses.any(is_just_older) || holder.is_some_and(|holder| Self::may_be_a_templates(holder, world))
    }

    /// A request that the janitor could not record counts as someone else's, whose parts stay. So does a machine that
    /// such a request has changed.
    fn is_excused(&self, resource: &Resource) -> bool {
        let parents = std::iter::successors(self.truth.parents.get(&resource.uid), |uid| self.truth.parents.get(*uid));
        parents.chain(resource.machine().map(|_| &resource.uid)).any(|uid| self.mishaps.hid_a_request_for(uid))
    }

    /// What the janitor has yet to do.
    pub fn owed(&self, memory: &Memory, deleting: bool) -> Vec<String> {
        let remaining = self.remaining(&memory.world.lock().unwrap());
        let leaked = remaining.iter().filter(|(_, excused)| deleting && !excused);
        let mut owed: Vec<_> = leaked.map(|(id, _)| format!("{id} leaked")).collect();
        owed.extend(totals::false_promises(memory));
        let (signals, copies) = (Rig::signals_in(memory, "signals"), Rig::signals_in(memory, "copies"));
        let missing =
            self.must_signal.iter().filter(|key| !signals.iter().any(|signal| signal.backoff.key.contains(*key)));
        owed.extend(missing.map(|key| format!("no signal for {key}")));
        if signals.len() != copies.len() || signals.iter().any(|signal| !copies.contains(signal)) {
            owed.push("the queues got different signals".into());
        }
        // No story raises the E family's quota, and no story's success is of that family.
        let is_ended_early =
            |it: &&crate::Signal| it.change == crate::Change::Cleared && it.backoff.key.contains("esv5family");
        owed.extend(
            signals.iter().find(is_ended_early).map(|it| format!("{} was cleared with no room", it.backoff.key)),
        );
        let sequences: BTreeSet<_> = signals.iter().map(|it| (&it.backoff.key, it.backoff.sequence)).collect();
        if sequences.len() != signals.len() {
            owed.push("one sequence of a key was announced in two ways".into());
        }
        owed
    }

    /// The checks that need the run to be over.
    pub fn close(&mut self, memory: &Memory) {
        self.faults.extend(totals::faults_of_the_ledger(memory, &self.asked_for, &self.truth.precious));
        let (world, now) = (memory.world.lock().unwrap(), memory.clock.now());
        self.counts.doomed = self.must_go.len();
        self.counts.excused = self.remaining(&world).iter().filter(|(_, excused)| *excused).count();
        self.counts.removed = world.deleted.len();
        let leftovers = world.resources.values().filter(|it| self.truth.is_leftover(&world, it, now));
        let leftovers: Vec<_> = leftovers.map(|it| it.id.clone()).collect();
        self.counts.leftovers = leftovers.len();
        self.trace(now, || format!("left: {leftovers:?}"));
        // No story has enough deletes fail or hang to freeze a pool; many are pre-empted.
        let signals = Rig::signals_in(memory, "signals");
        let frozen = signals.iter().find(|it| it.backoff.class == Class::Frozen);
        self.faults.extend(frozen.map(|signal| format!("{} was frozen", signal.backoff.pool)));
        self.truth.see(&world);
        let unfounded = signals.iter().find(|it| holds::is_unfounded(&it.backoff, &self.truth, &world));
        self.faults
            .extend(unfounded.map(|it| format!("nothing failed for {}, of {}", it.backoff.key, it.backoff.resource)));
        for (key, parts) in std::mem::take(&mut self.saved_parts).into_iter().collect::<BTreeMap<_, _>>() {
            self.expect_decisions(&parts, &memory.stored.lock().unwrap().records[&key].0);
        }
    }
}

fn is_disk(resource: &Resource) -> bool {
    matches!(resource.body, Body::Disk)
}

/// The ids that a delete or a deallocation names.
fn subjects(world: &World, path: String, body: &[u8]) -> Vec<String> {
    if let Some(pool) = path.strip_suffix("/deletemachines") {
        return world.nodes_named(pool, body).iter().flatten().map(|id| id.to_lowercase()).collect();
    }
    match path.strip_suffix("/delete").or(path.strip_suffix("/deallocate")) {
        Some(vm) if !vm.contains("scalesets") => vec![vm.to_owned()],
        Some(set) => {
            let body: Value = serde_json::from_slice(body).unwrap();
            let numbers = body["instanceIds"].as_array().unwrap().iter();
            numbers.map(|number| format!("{set}/virtualmachines/{}", number.as_str().unwrap())).collect()
        }
        None => vec![path],
    }
}

#[tokio::test(start_paused = true)]
async fn the_referee_objects_to_each_kind_of_harm() {
    use crate::tests::support::rig::{NICS, VMS, failing, healthy, id};

    let rig = Rig::new("");
    let (mut referee, now) = (Referee::new(Setup { budget: 1, ..Setup::default() }, false), rig.now());
    for order in [healthy("works"), failing("a"), failing("b"), failing("c").with_code("InternalExecutionError")] {
        rig.order(order);
    }
    let mut delete = |id: String, read: TimeDelta, paused: bool| {
        let url = format!("http://127.0.0.1{id}").parse().unwrap();
        referee.paused_since = paused.then(|| now - minutes(1));
        for (method, now) in [("GET", now - read), ("DELETE", now)] {
            referee.see_request(0, &rig.world(), &Request { method, url: &url, body: &[], now });
        }
        std::mem::take(&mut referee.faults).concat()
    };
    assert_eq!(delete(id(VMS, "a"), seconds(2), false), "");
    assert!(delete(id(VMS, "a"), seconds(3), false).contains("after its last read"));
    assert!(delete(id(VMS, "a"), seconds(1), true).contains("during a pause"));
    assert!(delete(id(VMS, "works"), seconds(1), false).contains("has worked"));
    assert!(delete(id(NICS, "b-nic"), seconds(1), false).contains("in use"));
    assert!(delete(id(VMS, "b"), seconds(1), false).contains("over the budget"));
    assert!(delete(id(VMS, "c"), seconds(1), false).contains("did not get its grace"));
    referee.must_go.extend(rig.world().get(&id(VMS, "a")).map(|vm| (vm.id.clone(), vm.uid.clone())));
    referee.must_signal.insert("zone=1".into());
    assert_eq!(referee.owed(&rig.memory, true).len(), 2);
}
