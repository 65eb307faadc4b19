//! One janitor over one subscription, with Azure's real waits and limits. Every job is delivered twice.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::memory::{Hook, Line, Memory};
use crate::{
    engine::{Engine, Receipt, WORK_QUEUE},
    http::events,
    model::{
        azure::{AzureError, Priority, ResourceId},
        case::{Case, State},
        policy::Policy,
        signal::Signal,
        time::Time,
    },
    ports::Queues,
    rules::signals::{question::Asked, report::Report},
    sandbox::{Call, Machine, resource_id},
};
pub use chrono::TimeDelta;
pub use serde_json::{Value, json};

pub use super::memory::Fate;
pub use crate::rules::tests::fixtures::{minutes, policy, seconds};
pub use crate::sandbox::{
    Body, DEPLOYMENTS, DISKS, Event, Fault, IPS, Link, NICS, NSGS, Order, Resource, SETS, SUBSCRIPTION, VMS, World,
    group_id,
};

pub const HANGS: TimeDelta = TimeDelta::hours(1);
pub const TRACING: &str = "trace_parts = true\nparts = [\"nic\", \"disk\", \"public_ip\", \"nsg\"]";
pub const NODE_GROUP: &str = "MC_prod";
pub const NOTHING: [&str; 0] = [];

pub fn id(kind: &str, name: &str) -> String {
    resource_id("fleet", kind, name)
}

pub fn parsed(id: &str) -> ResourceId {
    id.parse().unwrap()
}

/// The ordinary fixture: a VM whose creation fails for capacity.
pub fn failing(name: &str) -> Order {
    Order { fails_with: Some("ZonalAllocationFailed".into()), ..healthy(name) }
}

/// The id of the subscription with this number. The usual one is 1.
pub fn subscription(number: usize) -> String {
    format!("00000000-0000-0000-0000-{number:012}")
}

/// Delete mode in the first so many subscriptions.
pub fn policy_of_subscriptions(count: usize) -> Policy {
    let scope =
        |n| format!("[[scope]]\npath = \"/subscriptions/{}\"\nmode = \"delete\"\nany_owner = true\n", subscription(n));
    Policy::parse(&(1..=count).map(scope).collect::<String>(), Default::default()).unwrap()
}

pub fn healthy(name: &str) -> Order {
    Order { name: name.into(), ..Order::default() }
}

/// A VM of the family whose quota is full, which leaves only its NIC.
pub fn rejected(name: &str) -> Order {
    Order { size: "Standard_E8s_v5".into(), ..healthy(name) }
}

/// A rejected VM as the portal asks for it. No default name finds its NIC.
pub fn portal(name: &str) -> Order {
    Order { nic: "{vm}548_z1".into(), public_ip: true, nsg: Some("{vm}-nsg".into()), ..rejected(name) }
}

/// The same order for the node pool of its name, in [`NODE_GROUP`].
pub fn node_pool(order: Order) -> Order {
    Order { group: NODE_GROUP.into(), node_pool: Some(order.name.clone()), ..order }
}

/// The usual scope with `keys`, and the node group with the preset `aks` and `aks_keys`.
pub fn policy_with_aks(keys: &str, aks_keys: &str) -> Policy {
    let mut both = policy(keys);
    both.scopes.extend(policy(&format!("path = \"{}\"\npreset = \"aks\"\n{aks_keys}", group_id(NODE_GROUP))).scopes);
    both
}

/// A question that names a scale set, and nothing else.
pub fn about_pool(set: &str) -> Asked {
    Asked { subscription: SUBSCRIPTION.into(), pool: Some(set.into()), ..Asked::default() }
}

/// A question about the request that this order of a VM makes.
pub fn about(order: &Order) -> Asked {
    let priority = Some(if order.spot { Priority::Spot } else { Priority::Regular });
    let (location, size, zone) = (Some("eastus".into()), Some(order.size.clone()), order.zone.clone());
    Asked { subscription: order.subscription.clone(), location, size, zone, priority, ..Asked::default() }
}

/// What the creator of this VM would report.
pub fn report_of(order: &Order, error: &Value) -> Report {
    Report { resource: parsed(&order.id()), asked: about(order), error: AzureError::from_json(error) }
}

impl Order {
    pub fn times(self, count: usize) -> Self {
        Self { instances: Some(count), ..self }
    }

    pub fn tagged(mut self, name: &str, value: &str) -> Self {
        self.tags.insert(name.into(), value.into());
        self
    }

    pub fn with_code(self, code: &str) -> Self {
        Self { fails_with: Some(code.into()), ..self }
    }
}

type Interceptor = Box<dyn FnMut(&str) -> (TimeDelta, Fate) + Send>;

#[derive(Default)]
pub struct Script {
    interceptor: Mutex<Option<Interceptor>>,
    pub calls: Mutex<Vec<String>>,
}

#[async_trait]
impl Hook for Script {
    async fn fate(&self, call: &str) -> Fate {
        self.calls.lock().unwrap().push(call.into());
        let planned = self.interceptor.lock().unwrap().as_mut().map(|intercept| intercept(call));
        let (delay, fate) = planned.unwrap_or((TimeDelta::zero(), Fate::Fine));
        if !delay.is_zero() {
            tokio::time::sleep(delay.to_std().unwrap()).await;
        }
        fate
    }
}

pub struct Rig {
    pub memory: Arc<Memory>,
    pub script: Arc<Script>,
    pub line: Arc<Line>,
    pub engine: Arc<Engine>,
}

impl Rig {
    pub fn new(keys: &str) -> Self {
        Self::with(policy(keys))
    }

    pub fn with(policy: Policy) -> Self {
        let (memory, script) = (Memory::new(), Arc::<Script>::default());
        memory.world.lock().unwrap().conditions.quotas.insert("standardESv5Family".into(), (64, 64));
        let line = Arc::new(Line { memory: memory.clone(), hook: script.clone() });
        Self { engine: Arc::new(line.engine("first", policy, memory.clock)), memory, script, line }
    }

    /// Another process on the same store.
    pub fn another(&self, name: &str, policy: Policy) -> Arc<Engine> {
        Arc::new(self.line.engine(name, policy, self.memory.clock))
    }

    pub fn restart(&mut self, keys: &str) {
        self.engine = self.another(&self.now().to_string(), policy(keys));
    }

    pub fn now(&self) -> Time {
        self.memory.clock.now()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.memory.world.lock().unwrap();
        world.advance(self.now());
        world
    }

    pub fn order(&self, order: Order) -> Event {
        self.order_ago(order, TimeDelta::zero())
    }

    pub fn order_ago(&self, order: Order, ago: TimeDelta) -> Event {
        self.world().order(&order, self.now() - ago)
    }

    pub fn event(&self, kind: &'static str, subject: &str, verb: &'static str) -> Event {
        self.world().event(kind, subject, verb, self.now())
    }

    pub fn edit(&self, id: &str, change: impl FnOnce(&mut Resource)) {
        change(self.world().get_mut(id).unwrap());
    }

    pub fn edit_machine(&self, id: &str, change: impl FnOnce(&mut Machine)) {
        self.edit(id, |resource| change(resource.machine_mut().unwrap()));
    }

    /// Replaces a field of what Resource Manager says of a resource; null removes it.
    pub fn set(&self, id: &str, pointer: &str, value: Value) {
        self.edit(id, |resource| _ = resource.overrides.insert(pointer.into(), value));
    }

    pub fn tag(&self, id: &str, name: &str) {
        self.edit(id, |resource| _ = resource.tags.insert(name.into(), String::new()));
    }

    pub fn age(&self, id: &str, by: TimeDelta) {
        self.edit(id, |resource| resource.created -= by);
    }

    /// Gives a machine a data disk that existed before it.
    pub fn attach(&self, machine: &str, name: &str, cascade: bool) {
        let disk = self.world().ensure(id(DISKS, name), Body::Disk, &Default::default(), self.now());
        self.world().link(machine, Link { id: disk, cascade, attach: true });
    }

    pub fn fault(&self, matching: &[&str], status: u16, code: &str, times: Option<u32>) {
        self.add_fault(Fault { status, code: code.into(), times, ..matching_all(matching) });
    }

    pub fn add_fault(&self, fault: Fault) {
        self.world().conditions.faults.push(fault);
    }

    pub fn heal(&self) {
        self.world().conditions.faults.clear();
        *self.script.interceptor.lock().unwrap() = None;
    }

    /// Decides how long each call to the store, the queues or Azure takes, and how it ends.
    pub fn intercept(&self, intercept: impl FnMut(&str) -> (TimeDelta, Fate) + Send + 'static) {
        *self.script.interceptor.lock().unwrap() = Some(Box::new(intercept));
    }

    pub async fn send(&self, event: &Event) -> Receipt {
        self.engine.intake.receive(vec![events::read(&event.to_json(), self.now()).unwrap()]).await.unwrap().remove(0)
    }

    /// Places an order, and delivers its event.
    pub async fn provoke(&self, order: Order) -> String {
        let event = self.order(order);
        self.send(&event).await;
        event.subject
    }

    /// Runs a template, and delivers the deployment's own event alone. Returns those of its resources.
    pub async fn deploy(&self, name: &str, orders: &[Order]) -> Vec<Event> {
        let mut events = self.world().deploy(&id(DEPLOYMENTS, name), orders, self.now());
        if let Some(event) = events.pop().filter(|event| event.kind.ends_with("Failure")) {
            self.send(&event).await;
        }
        events
    }

    pub async fn run(&self, span: TimeDelta) {
        let end = self.now() + span;
        let mut delivered = BTreeSet::new();
        let mut jobs_at_one_time = (self.now(), 0);
        while let Some(next) = self.memory.next_job().filter(|next| *next <= end) {
            self.memory.clock.sleep_until(next).await;
            jobs_at_one_time = (self.now(), if jobs_at_one_time.0 == self.now() { jobs_at_one_time.1 + 1 } else { 0 });
            assert!(jobs_at_one_time.1 < 2000, "the engine is spinning");
            let Ok(messages) = self.line.receive(WORK_QUEUE, 1, seconds(20)).await else { break };
            for message in messages {
                // A job that defers itself makes a copy on each delivery, and doubling those would never end.
                let work = async || self.engine.worker.work(&message.text).await.is_ok();
                if work().await && (!delivered.insert(message.text.clone()) || work().await) {
                    let _ = self.line.acknowledge(WORK_QUEUE, &message).await;
                }
            }
        }
        self.memory.clock.sleep_until(end).await;
    }

    /// Works off the queue as so many processes would, many jobs at once, until the result is dropped.
    pub fn serve(&self, processes: usize) -> JoinSet<()> {
        let others = (1..processes).map(|number| self.another(&number.to_string(), (*self.engine.policy).clone()));
        let engines = std::iter::once(self.engine.clone()).chain(others);
        engines.map(|engine| engine.worker.clone().run_queue(CancellationToken::new())).collect()
    }

    /// Lets time pass until something is so, and says how long that took.
    pub async fn until(&self, patience: TimeDelta, is_so: impl Fn() -> bool) -> TimeDelta {
        let began = self.now();
        while !is_so() {
            assert!(self.now() - began < patience, "it is still not so");
            self.wait(((self.now() - began) / 20).max(TimeDelta::milliseconds(50))).await;
        }
        self.now() - began
    }

    pub async fn wait(&self, span: TimeDelta) {
        self.memory.clock.sleep_until(self.now() + span).await;
    }

    /// Has each call to Azure take 150 to 400 ms, or as long as `slow` says.
    pub fn add_latency(&self, mut slow: impl FnMut(&str) -> Option<TimeDelta> + Send + 'static) {
        let mut random = fastrand::Rng::with_seed(1);
        self.intercept(move |call| match call.starts_with(char::is_uppercase) {
            true => (slow(call).unwrap_or(TimeDelta::milliseconds(random.i64(150..400))), Fate::Fine),
            false => (TimeDelta::milliseconds(1), Fate::Fine),
        });
    }

    pub fn throttled(&self) -> usize {
        self.world().calls.iter().filter(|call| call.status == 429).count()
    }

    /// Long enough for every default wait.
    pub async fn run_to_rest(&self) {
        self.run(minutes(60)).await;
    }

    /// Sweeps every five minutes.
    pub async fn sweep_for(&self, span: TimeDelta) {
        for _ in 0..span.num_minutes() / 5 {
            self.engine.sweeper.sweep().await.unwrap();
            self.run(minutes(5)).await;
        }
    }

    /// The names of what the janitor's deletes removed, sorted. An OS disk is `<vm>-os`.
    pub fn deleted(&self) -> Vec<String> {
        let mut names = self.deleted_in_order();
        names.sort();
        names
    }

    pub fn deleted_in_order(&self) -> Vec<String> {
        let name = |it: &Resource| it.name().split_once("-os-").map_or(it.name().into(), |(vm, _)| format!("{vm}-os"));
        self.world().deleted.iter().map(name).collect()
    }

    pub fn calls(&self, fragment: &str) -> Vec<Call> {
        self.world()
            .calls
            .iter()
            .filter(|call| format!("{} {}?", call.method, call.path).contains(fragment))
            .cloned()
            .collect()
    }

    pub fn writes(&self) -> Vec<Call> {
        self.world().calls.iter().filter(|call| call.method != "GET").cloned().collect()
    }

    /// The distinct signals on a queue, in order.
    pub fn signals_on(&self, queue: &str) -> Vec<Signal> {
        Self::signals_in(&self.memory, queue)
    }

    pub fn signals_in(memory: &Memory, queue: &str) -> Vec<Signal> {
        let mut signals: Vec<Signal> = Vec::new();
        for queued in memory.stored.lock().unwrap().messages.values().filter(|it| it.queue == queue) {
            signals.extend(Some(Signal::parse(&queued.text).unwrap()).filter(|signal| !signals.contains(signal)));
        }
        signals
    }

    pub fn signals(&self) -> Vec<Signal> {
        self.signals_on("signals")
    }

    /// Each signal as `set capacity: location eastus, …`.
    pub fn said(&self) -> Vec<String> {
        self.signals()
            .iter()
            .map(|it| format!("{} {}: {}", it.change, it.backoff.class, it.backoff.applies_to.label()))
            .collect()
    }

    pub async fn case(&self, resource: &str) -> Case {
        self.engine.cases.get(&parsed(resource).top_level().fingerprint()).await.unwrap().unwrap()
    }

    pub async fn cases(&self, state: State) -> Vec<Case> {
        self.engine.cases.page(&[state], "", 10_000).await.unwrap().cases
    }

    /// Each entry as `name reason`, sorted.
    pub async fn ledger(&self) -> Vec<String> {
        let entries = self.engine.ledger.page(&Default::default(), "", 10_000).await.unwrap().entries;
        let mut lines: Vec<_> = entries.iter().map(|it| format!("{} {}", it.resource.leaf(), it.reason)).collect();
        lines.sort();
        lines
    }

    /// How many things only report mode keeps, by the summary.
    pub async fn would_go(&self) -> u64 {
        self.engine.reviewer.summary(&Default::default(), "").await.unwrap().would_go.values().sum()
    }

    /// The last decision on a resource, in whatever case, as `outcome reason`.
    pub async fn last_word(&self, resource: &str) -> String {
        let cases = self.engine.cases.page(&State::ALL, "", 10_000).await.unwrap().cases;
        let words = cases.iter().filter_map(|case| case.work.last_word(&parsed(resource)));
        words.max_by_key(|word| word.at).map_or("nothing".into(), |word| format!("{} {}", word.outcome, word.reason))
    }
}

pub fn matching_all(fragments: &[&str]) -> Fault {
    Fault { matching: fragments.iter().map(|it| it.to_string()).collect(), ..Fault::default() }
}
