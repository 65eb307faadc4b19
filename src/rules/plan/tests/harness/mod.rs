//! A world of plain values, which a test sets up and steps. Every call ends at once unless the test lets time pass.

mod engine;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::transcript::{Transcript, name_of};
use crate::{
    model::{
        azure::{Activity, Fetched, Group, InstanceNic, NodePool, Polled, ReadTime, Run, RunWrite, Usage},
        case::Case,
        policy::Policy,
        pool::{Rejections, Roster},
        signal::{Backoff, Class, Logged},
    },
    rules::{
        budget::Ledger,
        interest,
        plan::{
            Answer, Command, Done, Intent, Need, Next, Permit, Planner, PoolReview, Request,
            schedule::{self, Admission},
        },
        signals::announcement::{Announced, Announcement},
    },
};
pub use crate::{
    model::{
        azure::{
            Attachment, CloudError, CloudResult, Kind, Machine, Operation, OperationStatus as Status, Part,
            Provisioning::*, ResourceId, ScaleSet, Started,
        },
        case::{Action, DeletionState, Fate, Heard, Hint, News, Stage, Target, Work},
        time::Time,
    },
    rules::{plan::Braking, tests::fixtures::*},
};

type Change = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Time,
    pub policy: Policy,
    pub case: Case,

    // What Azure has, each by its name or number.
    pub set: Option<ScaleSet>,
    pub machines: BTreeMap<String, Machine>,
    pub parts: BTreeMap<String, Part>,
    pub operation: Polled,
    pub usages: Vec<Usage>,
    /// `None` while it is being fetched.
    pub log: Option<Vec<Logged>>,
    pub activity: Vec<Activity>,
    pub run: Option<Run>,
    pub writes: Vec<RunWrite>,
    pub node_pool: Option<NodePool>,

    // How it answers.
    /// Names that lists leave out.
    pub unlisted: Vec<&'static str>,
    /// How old the lists that cases share are.
    pub list_age: TimeDelta,
    pub nics_are_at_hand: bool,
    /// Reads that fail, by their name in a transcript.
    pub failing: BTreeMap<&'static str, CloudError>,
    /// The replies to the next requests. Any further one is accepted.
    pub replies: VecDeque<CloudResult<Started>>,

    // What the engine has.
    pub roster: Option<Roster>,
    pub rejections: Option<Rejections>,
    pub backoffs: BTreeMap<String, Backoff>,
    pub sinks_are_up: bool,
    pub keeps_steps_short: bool,
    /// What the pace says to a question for a turn.
    pub turn: Option<Time>,
    /// Stops the next intent.
    pub brake: Option<Braking>,
    pub ledgers: BTreeMap<String, Ledger>,
    /// Passes between the next answer and the planner's next turn.
    pub stall: TimeDelta,

    // What the planner has handed to it.
    pub saves: Vec<Work>,
    /// Each with the time at which its permit expires.
    pub requests: Vec<(Request, Time)>,
    pub reviews: Vec<PoolReview>,
    pub counted: Vec<(Time, Class)>,
    pub handed_over: Vec<(ResourceId, Heard)>,

    pub cues: VecDeque<(String, Change)>,
}

impl World {
    /// An empty group, and a case that the sweep has just opened.
    pub fn about(resource: ResourceId, keys: &str) -> Self {
        let mut case = Case::new(resource, now());
        interest::deliver(&mut case, Heard::default(), now());
        Self {
            now: now(),
            policy: one_nic_policy(keys),
            case,
            set: None,
            machines: BTreeMap::new(),
            parts: BTreeMap::new(),
            operation: Polled { status: Status::Running, ended: None, retry_at: None },
            usages: Vec::new(),
            log: Some(Vec::new()),
            activity: Vec::new(),
            run: None,
            writes: Vec::new(),
            node_pool: None,
            unlisted: Vec::new(),
            list_age: TimeDelta::zero(),
            nics_are_at_hand: false,
            failing: BTreeMap::new(),
            replies: VecDeque::new(),
            roster: None,
            rejections: None,
            backoffs: BTreeMap::new(),
            sinks_are_up: true,
            keeps_steps_short: false,
            turn: None,
            brake: None,
            ledgers: BTreeMap::new(),
            stall: TimeDelta::zero(),
            saves: Vec::new(),
            requests: Vec::new(),
            reviews: Vec::new(),
            counted: Vec::new(),
            handed_over: Vec::new(),
            cues: VecDeque::new(),
        }
    }

    /// The VM `vm`, which may go at once.
    pub fn failed_vm(keys: &str) -> Self {
        Self::about(failed().id, keys).with(failed())
    }

    /// The NIC `vm-nic`, whose VM was said to have failed at `when` and does not exist.
    pub fn rejected_vm(when: i64, keys: &str) -> Self {
        let mut world = Self::about(failed().id, keys);
        world.add_part(Kind::NIC, "vm-nic").created = Some(at(when - 10));
        world.hear(News::SeenFailed, when);
        world
    }

    /// The Uniform set `pool`, with failed instances numbered from 1.
    pub fn uniform(count: usize, keys: &str) -> Self {
        let world = Self { set: Some(set()), ..Self::about(set().id, keys) };
        (1..=count).fold(world, |world, number| world.with(failed().numbered(&number.to_string())))
    }

    /// The Flexible set `pool`, with failed members of these names.
    pub fn flexible(names: &[&str], keys: &str) -> Self {
        let world = Self { set: Some(ScaleSet { flexible: true, ..set() }), ..Self::about(set().id, keys) };
        names.iter().fold(world, |world, name| world.with(member(name)))
    }

    pub fn with(mut self, machine: Machine) -> Self {
        self.put(machine);
        self
    }

    /// Gives `vm` a disk that was made with it, and that Azure leaves behind.
    pub fn with_disk(mut self) -> Self {
        self.attach("vm", Kind::DISK, "disk");
        self
    }

    pub fn put(&mut self, machine: Machine) {
        self.machines.insert(machine.id.leaf().into(), machine);
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(Machine) -> Machine) {
        self.put(change(self.machines[name].clone()));
    }

    /// Only a list of ages gives the `created` of a NIC or an address.
    pub fn add_part(&mut self, kind: Kind, name: &str) -> &mut Part {
        let part = Part { id: id(kind, name), uid: text(name), created: Some(at(-90)), ..part(kind) };
        self.parts.entry(name.into()).insert_entry(part).into_mut()
    }

    /// Gives a machine or a NIC a part that was made with it.
    pub fn attach(&mut self, holder: &str, kind: Kind, name: &str) -> &mut Attachment {
        let (user, created) = match self.machines.get(holder) {
            Some(machine) => (machine.id.to_string(), machine.created),
            None => (self.parts[holder].id.to_string(), self.parts[holder].created),
        };
        let part = self.add_part(kind, name);
        (part.user, part.created) = (Some(user), created);
        let attachments = match self.machines.get_mut(holder) {
            Some(machine) => &mut machine.attachments,
            None => &mut self.parts.get_mut(holder).unwrap().attachments,
        };
        attachments.push(Attachment { id: Some(id(kind, name)), cascades: false, preexisting: false });
        attachments.last_mut().unwrap()
    }

    pub fn part(&mut self, name: &str) -> &mut Part {
        self.parts.get_mut(name).unwrap()
    }

    /// Takes a machine or a part away, which frees what it held.
    pub fn remove(&mut self, name: &str) {
        let id = self.machines.remove(name).map_or_else(|| self.parts.remove(name).unwrap().id, |it| it.id);
        for part in self.parts.values_mut() {
            part.user.take_if(|user| id.contains(user));
        }
    }

    /// An event about the case's own resource.
    pub fn hear(&mut self, news: News, when: i64) {
        let hint = Hint { resource: self.case.resource.clone(), news, at: at(when), correlation: None };
        self.deliver(hint.into());
    }

    pub fn deliver(&mut self, heard: Heard) {
        interest::deliver(&mut self.case, heard, self.now);
    }

    /// The sweep's visit, which is news of nothing in particular.
    pub fn nudge(&mut self) {
        self.deliver(Heard::default());
    }

    /// Makes a change during the call that has this line in the next step's transcript. Cues come in their order.
    pub fn during(&mut self, line: &str, change: impl FnOnce(&mut Self) + 'static) -> &mut Self {
        self.cues.push_back((line.into(), Box::new(change)));
        self
    }

    /// Makes the cues that follow wait for this line.
    pub fn past(&mut self, line: &str) -> &mut Self {
        self.during(line, |_| {})
    }

    pub fn takes(&mut self, line: &str, millis: i64) -> &mut Self {
        self.during(line, move |world| world.now += TimeDelta::milliseconds(millis))
    }

    pub fn stalls_after(&mut self, line: &str, millis: i64) -> &mut Self {
        self.during(line, move |world| world.stall = TimeDelta::milliseconds(millis))
    }

    pub fn work(&self) -> &Work {
        &self.case.work
    }

    pub fn target(&self) -> &Target {
        &self.case.work.targets[0]
    }

    pub fn saved_parts(&self) -> Vec<&str> {
        self.case.work.parts.iter().map(|part| part.id.leaf()).collect()
    }

    /// The latest sentence on the case.
    pub fn said(&self) -> &str {
        &self.case.work.decisions.last().unwrap().sentence
    }

    /// Waits until the case is due and admitted, and steps it.
    #[track_caller]
    pub fn step(&mut self) -> Transcript {
        self.now = self.now.max(self.case.due.unwrap());
        let wake_up = self.case.wake_up("token".into());
        if let Admission::NotBefore(until) = schedule::admit(&self.case, &wake_up, &self.policy.timing, self.now) {
            self.now = until;
        }
        let policy = self.policy.clone();
        schedule::begin_step(&mut self.case, "me", &policy, self.now);
        let mut planner = Planner::new(self.case.resource.clone(), self.case.work.clone(), &policy, self.now);
        if self.keeps_steps_short {
            planner.keep_it_short();
        }
        let mut transcript = self.follow(&mut planner);
        self.case.work = planner.work().clone();
        schedule::end_step(&mut self.case, &wake_up, &policy.timing, self.now);
        transcript.note_end(&self.case, self.now);
        transcript
    }

    /// Steps an open case as if it were due then.
    #[track_caller]
    pub fn step_at(&mut self, when: i64) -> Transcript {
        (self.now, self.case.due) = (at(when), self.case.due.and(Some(at(when))));
        self.step()
    }

    /// The world after one step.
    pub fn stepped(mut self) -> Self {
        self.step();
        self
    }
}

/// A VM has one possible NIC, which keeps transcripts short.
pub fn one_nic_policy(keys: &str) -> Policy {
    let names = if keys.contains("nic_names") { "" } else { "nic_names = [\"{vm}-nic\"]\n" };
    policy(&format!("{names}{keys}"))
}

/// A failed member of the Flexible set.
pub fn member(name: &str) -> Machine {
    Machine { id: id(Kind::Vm, name), vm_id: Some(vm_id(name)), set: Some(set().id), ..failed() }
}

/// Another machine of the same name, created then and working.
pub fn successor(created: i64) -> Machine {
    Machine { vm_id: Some(vm_id("second")), ..failed().lived(created, created).working() }
}

pub fn refused(status: u16, code: &str) -> CloudError {
    CloudError::Refused { status, code: code.into(), retry_at: None }
}

pub fn paused() -> Braking {
    Braking::Paused(crate::model::policy::Pause { scope: None, since: now(), why: None })
}

pub fn no_answer() -> CloudError {
    CloudError::Unavailable("timed out".into())
}

pub fn failure(code: &str) -> Status {
    Status::Failed { code: code.into() }
}

pub const NO_GRACE: &str = "nic_grace = \"0s\"";
pub const DAY: i64 = 86_400;
