//! One run: its workers, its operator, and the wait for everything to come to rest.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    chaos::Chaos,
    clean,
    referee::Referee,
    setup::{self, Deleter, Modes, Setup, Trial},
    stories, unscripted,
};
use crate::{
    engine::Engine,
    http::events,
    model::{case::State, time::Time},
    tests::support::{
        memory::{Line, Memory},
        rig::{Event, TimeDelta, group_id, minutes, seconds},
    },
};

pub const WORKERS: usize = 3;
pub const STORM: TimeDelta = TimeDelta::minutes(15);
/// Enough for a small budget to refill several times.
const PATIENCE: TimeDelta = TimeDelta::hours(8);

/// An engine, with what kills it.
type Process = (Arc<Engine>, CancellationToken);

pub struct Run {
    pub memory: Arc<Memory>,
    pub random: Mutex<Rng>,
    pub referee: Mutex<Referee>,
    pub setup: Setup,
    pub calm_from: Time,
    /// By worker.
    processes: Mutex<Vec<Option<Process>>>,
    /// The mode in which the next process starts.
    reporting: AtomicBool,
}

impl Run {
    pub fn now(&self) -> Time {
        self.memory.clock.now()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.random.lock().unwrap().f64() < probability
    }

    pub fn up_to(&self, longest: TimeDelta) -> TimeDelta {
        TimeDelta::milliseconds(self.random.lock().unwrap().i64(0..=longest.num_milliseconds()))
    }

    pub async fn wait(&self, span: TimeDelta) {
        self.memory.clock.sleep_until(self.now() + span).await;
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        self.referee.lock().unwrap().trace(self.now(), line);
    }

    /// Tries a request on any worker until one takes it, as Event Grid or an operator would.
    pub async fn insist<T, E>(&self, request: impl AsyncFn(&Engine) -> Result<T, E>) -> T {
        loop {
            let worker = self.random.lock().unwrap().usize(..WORKERS);
            let process = self.processes.lock().unwrap()[worker].clone();
            if let Some((engine, _)) = process
                && let Ok(done) = request(&engine).await
            {
                return done;
            }
            self.wait(seconds(10)).await;
        }
    }

    /// Delivers an event late, and perhaps again.
    pub async fn deliver(self: Arc<Self>, event: Event) {
        self.memory.clock.sleep_until(event.at).await;
        for _ in 0..1 + usize::from(self.chance(0.4)) {
            self.wait(self.up_to(if self.chance(0.2) { minutes(4) } else { seconds(5) })).await;
            self.trace(|| format!("deliver {} {}", event.kind, event.subject));
            let hint = events::read(&event.to_json(), self.now()).unwrap();
            self.insist(async |engine| engine.intake.receive(vec![hint.clone()]).await).await;
        }
    }

    /// Keeps one worker running: a new process replaces each that dies.
    async fn supervise(self: Arc<Self>, worker: usize) {
        for life in 0.. {
            let mut clock = self.memory.clock;
            let most_off = if self.setup.wrong_clocks && self.chance(0.5) { minutes(120) } else { seconds(2) };
            clock.skew = self.up_to(most_off * 2) - most_off;
            let (dead, reporting) = (CancellationToken::new(), self.reporting.load(Ordering::Relaxed));
            self.trace(|| {
                format!("worker {worker} starts, {} s off, reporting: {reporting}", clock.skew.num_seconds())
            });
            let is_far_ahead = AtomicBool::new(clock.skew > seconds(2));
            let hook = Arc::new(Chaos { run: self.clone(), worker, reporting, dead: dead.clone(), is_far_ahead });
            let line = Arc::new(Line { memory: self.memory.clone(), hook });
            let engine = Arc::new(line.engine(&format!("{worker}.{life}"), self.setup.policy(reporting), clock));
            self.processes.lock().unwrap()[worker] = Some((engine.clone(), dead.clone()));
            dead.run_until_cancelled(engine.worker.clone().run_queue(CancellationToken::new())).await;
            self.processes.lock().unwrap()[worker] = None;
            self.referee.lock().unwrap().mishaps.strike(worker, self.now(), self.now());
            self.wait(self.up_to(seconds(20))).await;
        }
    }

    /// A rolling deploy, so that for a while both policies are at work.
    async fn deploy(&self, reporting: bool) {
        self.reporting.store(reporting, Ordering::Relaxed);
        for worker in 0..WORKERS {
            self.processes.lock().unwrap()[worker].iter().for_each(|(_, dead)| dead.cancel());
            self.wait(self.up_to(seconds(30))).await;
        }
    }

    async fn report_for_a_while(self: Arc<Self>) {
        self.wait(self.up_to(minutes(8))).await;
        self.deploy(true).await;
        self.wait(self.up_to(minutes(20))).await;
        self.deploy(false).await;
    }

    async fn pause_for_a_while(self: Arc<Self>) {
        self.wait(self.up_to(minutes(8))).await;
        // A pause of the one group is a pause of all that the run has.
        let scope = (!self.setup.has_aks && self.chance(0.5)).then(|| group_id("fleet").parse().unwrap());
        self.insist(async |engine| engine.control.pause(scope.clone(), None).await).await;
        self.referee.lock().unwrap().paused_since = Some(self.now());
        self.wait(self.up_to(minutes(5))).await;
        self.referee.lock().unwrap().paused_since = None;
        self.insist(async |engine| engine.sweeper.resume(None).await).await;
    }

    /// Other instances, and the creators themselves, draw on the same rate limits.
    async fn use_up_the_limits_now_and_then(self: Arc<Self>) {
        while self.now() < self.calm_from {
            let left = self.random.lock().unwrap().u8(..60);
            self.trace(|| format!("others leave {left} calls"));
            self.memory.world.lock().unwrap().limits.drain_to(left.into(), self.now());
            self.wait(self.up_to(minutes(2))).await;
        }
    }

    async fn sweep(&self) {
        self.wait(minutes(5)).await;
        self.insist(async |engine| engine.sweeper.sweep().await).await;
    }

    /// Sweeps until no case is unfinished and nothing is owed, or patience is out. Says whether all was well.
    async fn come_to_rest(&self, deleting: bool) -> bool {
        let deadline = self.now() + PATIENCE;
        self.referee.lock().unwrap().start_counting_reads();
        loop {
            self.sweep().await;
            let unfinished = async |engine: &Engine| engine.cases.page(&[State::Open, State::Blocked], "", 100).await;
            let cases = self.insist(unfinished).await.cases;
            let mut referee = self.referee.lock().unwrap();
            let mut owed = referee.owed(&self.memory, deleting);
            owed.extend(
                cases.iter().map(|it| format!("{} is {}: {:?}", it.resource, it.state, it.work.decisions.last())),
            );
            if owed.is_empty() || self.now() > deadline || !referee.faults.is_empty() {
                referee.faults.extend(owed);
                return referee.faults.is_empty();
            }
        }
    }
}

pub async fn simulate(seed: u64, Trial { pace, deleter, is_scripted }: Trial, traced: bool) -> Referee {
    let (memory, mut random) = (Memory::new(), Rng::with_seed(seed));
    let mut setup = Setup::choose(&mut random, pace, is_scripted);
    if deleter == Deleter::Clean {
        setup.modes = Modes::ReportFirst;
        setup.has_clean = true;
    }
    setup::choose_conditions(&mut random, is_scripted, &mut memory.world.lock().unwrap());
    let run = Arc::new(Run {
        referee: Mutex::new(Referee::new(setup, traced)),
        random: Mutex::new(random),
        processes: Mutex::new(vec![None; WORKERS]),
        reporting: AtomicBool::new(setup.modes == Modes::ReportFirst),
        setup,
        calm_from: memory.clock.now() + STORM,
        memory,
    });
    let local = tokio::task::LocalSet::new();
    local.run_until(play(run.clone(), deleter)).await;
    drop(local);
    run.processes.lock().unwrap().clear();
    let mut referee = std::mem::take(&mut *run.referee.lock().unwrap());
    if deleter == Deleter::Janitor {
        referee.close(&run.memory);
    }
    referee
}

async fn play(run: Arc<Run>, deleter: Deleter) {
    let mut workers = JoinSet::new();
    let mut actors = if run.setup.is_scripted { stories::start(&run) } else { unscripted::start(&run) };
    (0..WORKERS).for_each(|worker| _ = workers.spawn_local(run.clone().supervise(worker)));
    if run.chance(0.3) && deleter == Deleter::Janitor {
        actors.spawn_local(run.clone().pause_for_a_while());
    }
    if run.chance(0.2) {
        actors.spawn_local(run.clone().use_up_the_limits_now_and_then());
    }
    if run.setup.modes == Modes::Interlude {
        actors.spawn_local(run.clone().report_for_a_while());
    }
    if deleter == Deleter::Clean {
        actors.spawn_local(clean::clean_once(run.clone(), WORKERS));
    }
    while run.now() < run.calm_from + minutes(25) || !actors.is_empty() {
        run.sweep().await;
        while let Some(ended) = actors.try_join_next() {
            ended.unwrap();
        }
    }
    if deleter == Deleter::Clean {
        return;
    }
    if run.setup.modes == Modes::ReportFirst && run.come_to_rest(false).await {
        if !run.setup.is_scripted {
            run.wait(run.up_to(TimeDelta::days(3))).await;
        }
        run.deploy(false).await;
    }
    run.come_to_rest(true).await;
    // No story says what is owed, so the sweep gets the time that it takes to find an orphan.
    if !run.setup.is_scripted {
        run.wait(minutes(60)).await;
        run.come_to_rest(true).await;
    }
    assert!(workers.try_join_next().is_none(), "a worker panicked");
}
