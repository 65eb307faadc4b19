//! `clean`, as the command puts it together.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{
    memory::{Line, Memory},
    rig::Script,
};
use crate::{
    clock::SteadyClock,
    engine::{Ending, Engine, Error, Options, Outside, Plan, Ports},
    model::policy::{Once, Policy},
    ports::Store,
};

pub struct Laptop {
    /// To Azure and, with `has_the_store`, to the janitor's store.
    pub line: Arc<Line>,
    pub has_the_store: bool,
    pub policy: Policy,
}

impl Laptop {
    fn engine(&self, store: Option<Arc<dyn Store>>, once: Once, outside: Outside) -> Engine {
        let own = Arc::new(Line { memory: Memory::new(), hook: Arc::<Script>::default() });
        let clock = Arc::new(SteadyClock::starting_at(self.line.memory.clock.now()));
        let ports = Ports {
            cloud: Arc::new(self.line.arm_with(clock.clone())),
            store: store.unwrap_or(own.clone()),
            queues: own,
            intake_queues: None,
            signal_queues: Vec::new(),
            webhooks: Vec::new(),
            chats: Vec::new(),
            clock,
            outside,
        };
        Engine::new(
            ports,
            Options { policy: Policy { once: Some(once), ..self.policy.clone() }, instance: "laptop".into() },
        )
    }

    fn planner(&self) -> Engine {
        self.engine(self.has_the_store.then(|| self.line.clone() as _), Once::Planning, Outside::default())
    }

    pub async fn plan(&self) -> Result<Plan, Error> {
        let (planner, paths) = (self.planner(), self.policy.outermost_paths().into_iter().cloned().collect::<Vec<_>>());
        let scan = planner.scanner.scan(&paths, |_| true, |_, _| {}).await?;
        planner.cleaner.plan(&scan, &planner.control.pauses().await?, &[]).await
    }

    pub async fn carry_out(&self, plan: &Plan, stop: CancellationToken) -> Result<Vec<Ending>, Error> {
        let planner = self.planner();
        let outside = Outside {
            pauses: vec![planner.control.clone(), Arc::new(stop.clone())],
            store: self.has_the_store.then(|| self.line.clone() as _),
        };
        let histories = planner.cleaner.histories(plan).await?;
        self.engine(None, plan.agreed(), outside).cleaner.carry_out(plan, histories, stop, |_, _| {}).await
    }
}
