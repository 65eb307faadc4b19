//! Ports in memory and in virtual time, with a hook at every call for things to go wrong.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use chrono::TimeDelta;
use tokio::{sync::Notify, time::Instant};

use super::receiver::{Receiver, Room};
use crate::{
    azure::{
        Arm,
        pacer::Pacer,
        transport::Transport,
        wire::{Reply, Request, Wire},
    },
    clock::SteadyClock,
    engine::{Engine, Options, Ports, WORK_QUEUE},
    model::{policy::Policy, time::Time},
    ports::{Clock, Etag, Message, Queues, Sink, Store, StoreError, StoreResult},
    sandbox::{self, World},
    sinks::{Encoding, QueueSink},
};

/// The true time or, with a `skew`, a machine's wall clock.
#[derive(Clone, Copy)]
pub struct VirtualClock {
    start: Instant,
    pub skew: TimeDelta,
}

impl VirtualClock {
    pub fn new() -> Self {
        Self { start: Instant::now(), skew: TimeDelta::zero() }
    }

    pub async fn sleep_until(&self, at: Time) {
        tokio::time::sleep((at - self.now()).to_std().unwrap_or_default()).await;
    }

    pub fn now(&self) -> Time {
        Time::from_timestamp(1_800_000_000, 0).unwrap() + self.start.elapsed() + self.skew
    }
}

#[derive(Clone)]
pub struct Queued {
    pub queue: String,
    pub text: String,
    pub visible: Time,
    receipt: u64,
}

#[derive(Default)]
pub struct Stored {
    pub records: BTreeMap<String, (Vec<u8>, Etag)>,
    pub messages: BTreeMap<u64, Queued>,
    pub bytes_written: usize,
    serial: u64,
}

/// What all the workers of a test share.
pub struct Memory {
    pub clock: VirtualClock,
    pub stored: Mutex<Stored>,
    pub world: Mutex<World>,
    sent: Notify,
}

impl Memory {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            clock: VirtualClock::new(),
            stored: Mutex::default(),
            world: Mutex::default(),
            sent: Notify::new(),
        })
    }

    pub fn next_job(&self) -> Option<Time> {
        self.stored.lock().unwrap().messages.values().filter(|it| it.queue == WORK_QUEUE).map(|it| it.visible).min()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Fine,
    FailBefore,
    /// It takes effect, and its caller hears of an error.
    FailAfter,
    /// For Resource Manager: this status, and no effect.
    Answer(u16, Option<u32>),
}

#[async_trait]
pub trait Hook: Send + Sync {
    /// `call` is like `put cases/…`, `send <queue>` or `GET /subscriptions/…`.
    async fn fate(&self, call: &str) -> Fate;
    /// How long Resource Manager's answer takes to be noticed.
    async fn after_answer(&self) {}
    fn before_request(&self, _world: &World, _request: &sandbox::Request<'_>) {}
    fn before_put(&self, _key: &str, _old: Option<&[u8]>, _new: &[u8]) {}
}

/// One worker's view of the memory.
pub struct Line {
    pub memory: Arc<Memory>,
    pub hook: Arc<dyn Hook>,
}

impl Line {
    pub fn arm(self: &Arc<Self>, wall_clock: VirtualClock) -> Arm {
        self.arm_with(Arc::new(SteadyClock::starting_at(wall_clock.now())))
    }

    pub fn arm_with(self: &Arc<Self>, clock: Arc<dyn Clock>) -> Arm {
        let endpoint = "http://127.0.0.1:1".parse().unwrap();
        Arm::new(Transport {
            endpoint,
            tokens: Arc::new(sandbox::TOKEN),
            wire: self.clone(),
            clock,
            pacer: Pacer::new(80),
        })
    }

    pub fn engine(self: &Arc<Self>, name: &str, policy: Policy, clock: VirtualClock) -> Engine {
        self.engine_for(&["signals", "copies"], name, policy, clock)
    }

    pub fn engine_for(self: &Arc<Self>, queues: &[&str], name: &str, policy: Policy, clock: VirtualClock) -> Engine {
        self.engine_with(queues, None, name, policy, clock)
    }

    /// With `hooks`, it has a webhook and a chat, which both end there.
    pub fn engine_with(
        self: &Arc<Self>,
        queues: &[&str],
        hooks: Option<Arc<Receiver>>,
        name: &str,
        policy: Policy,
        clock: VirtualClock,
    ) -> Engine {
        let clock = Arc::new(SteadyClock::starting_at(clock.now()));
        let sink = |name: &&str| {
            Arc::new(QueueSink { queues: self.clone(), name: name.to_string(), encoding: Encoding::Base64 })
                as Arc<dyn Sink>
        };
        let ports = Ports {
            cloud: Arc::new(self.arm_with(clock.clone())),
            store: self.clone(),
            queues: self.clone(),
            intake_queues: None,
            signal_queues: queues.iter().map(sink).collect(),
            webhooks: hooks.iter().map(|hook| hook.clone() as _).collect(),
            chats: hooks.iter().map(|hook| Arc::new(Room(hook.clone())) as _).collect(),
            clock,
            outside: Default::default(),
        };
        Engine::new(ports, Options { policy, instance: name.into() })
    }

    async fn call<T>(&self, call: String, effect: impl FnOnce(&mut Stored) -> StoreResult<T>) -> StoreResult<T> {
        let (fate, down) = (self.hook.fate(&call).await, Err(StoreError::Unavailable(call)));
        if fate != Fate::Fine && fate != Fate::FailAfter {
            return down;
        }
        let mut stored = self.memory.stored.lock().unwrap();
        stored.serial += 1;
        let result = effect(&mut stored);
        if fate == Fate::Fine { result } else { down }
    }
}

#[async_trait]
impl Store for Line {
    async fn get(&self, key: &str) -> StoreResult<Option<(Vec<u8>, Etag)>> {
        self.call(format!("get {key}"), |stored| Ok(stored.records.get(key).cloned())).await
    }

    async fn put(&self, key: &str, value: Vec<u8>, expected: Option<&Etag>) -> StoreResult<Etag> {
        let put = |stored: &mut Stored| {
            let (old, etag) = (stored.records.get(key), Etag(stored.serial.to_string()));
            if old.map(|(_, etag)| etag) != expected {
                return Err(StoreError::Conflict(key.into()));
            }
            self.hook.before_put(key, old.map(|(value, _)| value.as_slice()), &value);
            stored.bytes_written += value.len();
            stored.records.insert(key.into(), (value, etag.clone()));
            Ok(etag)
        };
        self.call(format!("put {key}"), put).await
    }

    async fn delete(&self, key: &str, expected: Option<&Etag>) -> StoreResult<()> {
        let delete = |stored: &mut Stored| match stored.records.get(key).zip(expected) {
            Some(((_, etag), expected)) if etag != expected => Err(StoreError::Conflict(key.into())),
            _ => {
                stored.records.remove(key);
                Ok(())
            }
        };
        self.call(format!("delete {key}"), delete).await
    }

    async fn list(&self, prefix: &str, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        let wanted = |key: &&String| key.starts_with(prefix) && key.as_str() > after;
        self.call(format!("list {prefix}"), |stored| {
            Ok(stored.records.keys().filter(wanted).take(limit).cloned().collect())
        })
        .await
    }
}

#[async_trait]
impl Queues for Line {
    async fn send(&self, queue: &str, text: String, delay: TimeDelta) -> StoreResult<()> {
        let send = |stored: &mut Stored| {
            stored.messages.insert(
                stored.serial,
                Queued { queue: queue.into(), text, visible: self.memory.clock.now() + delay, receipt: 0 },
            );
            self.memory.sent.notify_waiters();
            Ok(())
        };
        self.call(format!("send {queue}"), send).await
    }

    async fn receive(&self, queue: &str, most: usize, hide: TimeDelta) -> StoreResult<Vec<Message>> {
        let receive = |stored: &mut Stored| {
            let (now, receipt) = (self.memory.clock.now(), stored.serial);
            let mut due: Vec<_> =
                stored.messages.iter_mut().filter(|(_, it)| it.queue == queue && it.visible <= now).collect();
            due.sort_by_key(|(_, it)| it.visible);
            let take = |(id, queued): (&u64, &mut Queued)| {
                (queued.visible, queued.receipt) = (now + hide, receipt);
                Message { id: id.to_string(), receipt: receipt.to_string(), text: queued.text.clone() }
            };
            Ok(due.into_iter().take(most).map(take).collect())
        };
        self.call(format!("receive {queue}"), receive).await
    }

    async fn peek(&self, queue: &str) -> StoreResult<Vec<String>> {
        let waiting = |it: &&Queued| it.queue == queue && it.visible <= self.memory.clock.now();
        self.call(format!("peek {queue}"), |stored| {
            Ok(stored.messages.values().filter(waiting).map(|it| it.text.clone()).collect())
        })
        .await
    }

    async fn acknowledge(&self, queue: &str, message: &Message) -> StoreResult<()> {
        let taken = |id: &u64, it: &Queued| id.to_string() == message.id && it.receipt.to_string() == message.receipt;
        let remove = |stored: &mut Stored| {
            stored.messages.retain(|id, it| !taken(id, it));
            Ok(())
        };
        self.call(format!("acknowledge {queue}"), remove).await
    }

    async fn idle(&self) {
        let clock = self.memory.clock;
        let next = self.memory.next_job().unwrap_or(clock.now() + TimeDelta::days(1));
        tokio::select! {
            biased;
            () = self.memory.sent.notified() => {}
            () = clock.sleep_until(next) => {}
        }
    }
}

#[async_trait]
impl Wire for Line {
    async fn send(&self, request: Request, _token: &str) -> Result<Reply, String> {
        let fate = self.hook.fate(&format!("{} {}", request.method, request.url.path())).await;
        let reply = self.answer(request, fate);
        self.hook.after_answer().await;
        reply
    }
}

impl Line {
    fn answer(&self, request: Request, fate: Fate) -> Result<Reply, String> {
        let (now, mut world) = (self.memory.clock.now(), self.memory.world.lock().unwrap());
        let request = sandbox::Request { method: request.method.as_str(), url: &request.url, body: &request.body, now };
        let reply = match fate {
            Fate::FailBefore => return Err("connection refused".into()),
            Fate::Answer(status, wait) => {
                let retry_after = wait.map(|seconds| ("retry-after", seconds.to_string()));
                let headers = retry_after.into_iter().chain([("date", now.to_rfc2822())]).collect();
                sandbox::Reply { headers, ..sandbox::Reply::error(status, "Injected") }
            }
            Fate::Fine | Fate::FailAfter => {
                world.advance(now);
                self.hook.before_request(&world, &request);
                world.answer(&request)
            }
        };
        let headers =
            reply.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let body = reply.body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        if fate == Fate::FailAfter {
            Err("connection reset".into())
        } else {
            Ok(Reply { status: reply.status, headers, body })
        }
    }
}
