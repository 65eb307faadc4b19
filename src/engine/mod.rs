//! The components that read, store and send what the rules decide, written against the ports alone.
//!
//! Each owns its state and is given only what it uses. [`Engine::new`] wires them together, from the bottom up.

mod cache;
mod cleaner;
mod cloud;
mod control;
mod error;
mod gather;
mod inspector;
mod intake;
mod ledger;
mod mailbox;
mod metrics;
mod observe;
mod pools;
mod preview;
mod probe;
mod pulse;
mod reconcile;
mod reviewer;
mod signals;
mod step;
mod stepper;
mod store;
mod sweep;
mod worker;

use std::sync::Arc;

#[cfg(test)]
pub use self::sweep::Swept;
use self::{
    cleaner::Cleaner,
    cloud::{PacedCloud, SharedReads},
    control::Control,
    gather::Sources,
    inspector::Inspector,
    intake::Intake,
    ledger::Ledger,
    metrics::Counters,
    pools::Pools,
    preview::{Explainer, Scanner},
    probe::Probe,
    pulse::Pulse,
    reviewer::Reviewer,
    signals::{Advisor, Audience, Courier, Holds, InForce, Notifier, Outages, Outbox, Tally},
    step::{Brakes, Effects, Leases, Seats},
    stepper::Stepper,
    store::{Cases, Jobs, Records},
    sweep::{Chores, Discovery, Pruner, Sweeper},
    worker::Worker,
};
pub use self::{
    cleaner::{Ending, Plan},
    error::Error,
    intake::Receipt,
    ledger::LedgerPage,
    mailbox::{INTAKE_QUEUE, Mailbox, POISON_QUEUE, UNREADABLE_QUEUE},
    metrics::Gauges,
    preview::{Finding, Judged, Scan, Totals, What},
    signals::Counts,
    store::{Page, WORK_QUEUE},
};
use crate::{
    model::{case::Remover, policy::Policy},
    ports::{Chat, Clock, Cloud, Pauses, Queues, Sink, Store},
};

pub struct Ports {
    pub cloud: Arc<dyn Cloud>,
    pub store: Arc<dyn Store>,
    pub queues: Arc<dyn Queues>,
    /// Those of a second account, which Event Grid writes to so that it needs no role on the janitor's own.
    pub intake_queues: Option<Arc<dyn Queues>>,
    /// A step waits for these, and not for the webhooks or the chats.
    pub signal_queues: Vec<Arc<dyn Sink>>,
    pub webhooks: Vec<Arc<dyn Sink>>,
    pub chats: Vec<Arc<dyn Chat>>,
    pub clock: Arc<dyn Clock>,
    pub outside: Outside,
}

/// Another janitor. `clean` keeps its cases to itself, but obeys that one's pauses, and shares its budgets and ledger.
#[derive(Default)]
pub struct Outside {
    pub pauses: Vec<Arc<dyn Pauses>>,
    pub store: Option<Arc<dyn Store>>,
}

pub struct Options {
    pub policy: Policy,
    /// Tells this process's leases and wake-ups from all others'.
    pub instance: String,
}

/// The components that the API and the commands talk to.
pub struct Engine {
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
    pub intake: Arc<Intake>,
    pub worker: Arc<Worker>,
    pub sweeper: Arc<Sweeper>,
    pub control: Arc<Control>,
    pub cases: Arc<Cases>,
    pub in_force: Arc<InForce>,
    pub advisor: Arc<Advisor>,
    pub holds: Arc<Holds>,
    pub outages: Arc<Outages>,
    pub pools: Arc<Pools>,
    pub explainer: Explainer,
    pub ledger: Arc<Ledger>,
    pub scanner: Scanner,
    pub cleaner: Cleaner,
    pub reviewer: Reviewer,
    pub tally: Arc<Tally>,
    pub counters: Arc<Counters>,
    pub probe: Probe,
    pub pulse: Arc<Pulse>,
    /// In the janitor's own account, where messages are also set aside.
    pub mailbox: Mailbox,
    pub second_mailbox: Option<Mailbox>,
    pub inspector: Inspector,
}

impl Engine {
    pub fn new(ports: Ports, options: Options) -> Self {
        let Ports { cloud, store, queues, intake_queues, signal_queues, webhooks, chats, clock, outside } = ports;
        let (policy, counters) = (Arc::new(options.policy), Arc::<Counters>::default());

        let records = Arc::new(Records::new(store.clone()));
        let cases = Arc::new(Cases::new(records.clone()));
        let jobs = Arc::new(Jobs::new(queues.clone(), clock.clone(), options.instance));
        let control = Arc::new(Control::new(records.clone(), clock.clone()));

        let cloud = Arc::new(PacedCloud::new(cloud, control.clone(), counters.clone()));
        let shared = Arc::new(SharedReads::new(cloud.clone(), records.clone(), clock.clone(), &policy.timing));

        let in_force = Arc::new(InForce::new(records.clone(), clock.clone()));
        let names =
            webhooks.iter().map(|it| it.name()).chain(chats.iter().map(|it| it.name())).map(String::from).collect();
        let outages = Arc::new(Outages { records: records.clone(), clock: clock.clone(), names });
        let courier = Arc::new(Courier::new(records.clone(), webhooks, outages.clone(), clock.clone()));
        let notifier = Arc::new(Notifier {
            chats,
            records: records.clone(),
            cases: cases.clone(),
            in_force: in_force.clone(),
            outages: outages.clone(),
            clock: clock.clone(),
            is_due: Default::default(),
            fresh: Default::default(),
            telling: Default::default(),
        });
        let tally = Arc::new(Tally::new(records.clone(), clock.clone()));
        let audience = Audience { queues: signal_queues, courier, notifier: notifier.clone(), tally: tally.clone() };
        let outbox =
            Outbox::new(records.clone(), audience, in_force.clone(), policy.clone(), clock.clone(), counters.clone());
        let outbox = Arc::new(outbox);
        let pools = Arc::new(Pools::new(records.clone(), outbox.clone(), policy.clone(), clock.clone()));
        let intake =
            Arc::new(Intake::new(cases.clone(), jobs.clone(), in_force.clone(), policy.clone(), clock.clone()));
        let sources = Arc::new(Sources {
            cloud: cloud.clone(),
            shared: shared.clone(),
            pools: pools.clone(),
            cases: cases.clone(),
            policy: policy.clone(),
            clock: clock.clone(),
        });
        let common = outside.store.map_or(records.clone(), |store| Arc::new(Records::new(store)));
        let by = if policy.once.is_some() { Remover::Clean } else { Remover::Serve };
        let ledger = Arc::new(Ledger { records: common.clone(), by });
        let advisor = Arc::new(Advisor::new(in_force.clone(), shared.clone(), policy.clone()));
        let holds = Arc::new(Holds {
            cloud: cloud.clone(),
            in_force: in_force.clone(),
            outbox: outbox.clone(),
            intake: intake.clone(),
            shared: shared.clone(),
            tally: tally.clone(),
            policy: policy.clone(),
            clock: clock.clone(),
        });

        let stepper = Stepper {
            leases: Leases {
                cases: cases.clone(),
                jobs: jobs.clone(),
                control: control.clone(),
                cloud: cloud.clone(),
                notifier,
                policy: policy.clone(),
                clock: clock.clone(),
            },
            seats: Seats::new(clock.clone()),
            sources: sources.clone(),
            effects: Effects {
                brakes: Brakes {
                    control: control.clone(),
                    other_pauses: outside.pauses,
                    cloud: cloud.clone(),
                    records: common,
                    clock: clock.clone(),
                },
                outbox: outbox.clone(),
                holds: holds.clone(),
                tally: tally.clone(),
                in_force: in_force.clone(),
                intake: intake.clone(),
                ledger: ledger.clone(),
                counters: counters.clone(),
            },
        };
        let sweeper = Arc::new(Sweeper {
            chores: Chores {
                cases: cases.clone(),
                jobs: jobs.clone(),
                intake: intake.clone(),
                ledger: ledger.clone(),
                policy: policy.clone(),
                clock: clock.clone(),
            },
            discovery: Discovery {
                cloud: cloud.clone(),
                shared: shared.clone(),
                records: records.clone(),
                cases: cases.clone(),
                intake: intake.clone(),
                pools: pools.clone(),
                in_force: in_force.clone(),
                policy: policy.clone(),
                clock: clock.clone(),
            },
            holds: holds.clone(),
            outbox: outbox.clone(),
            pruner: Pruner {
                records: records.clone(),
                ledger: ledger.clone(),
                policy: policy.clone(),
                clock: clock.clone(),
            },
            records: records.clone(),
            jobs: jobs.clone(),
            control: control.clone(),
            cloud: cloud.clone(),
            policy: policy.clone(),
            clock: clock.clone(),
        });
        let sweep_every = policy.timing.sweep_every.to_std().unwrap_or_default();
        let pulse = Arc::new(Pulse { records: records.clone(), jobs: jobs.clone(), clock: clock.clone() });
        let worker = Worker::new(queues.clone(), stepper, sweeper.clone(), tally.clone(), pulse.clone(), sweep_every);
        let worker = Arc::new(worker);
        Self {
            mailbox: Mailbox { queues, counters: counters.clone() },
            second_mailbox: intake_queues.map(|queues| Mailbox { queues, counters: counters.clone() }),
            advisor,
            holds,
            outages,
            cleaner: Cleaner { sources: sources.clone(), intake: intake.clone(), worker: worker.clone() },
            reviewer: Reviewer {
                cases: cases.clone(),
                records: records.clone(),
                shared,
                ledger: ledger.clone(),
                tally: tally.clone(),
                clock: clock.clone(),
                counting: Default::default(),
            },
            scanner: Scanner { sources: sources.clone() },
            explainer: Explainer { sources },
            probe: Probe::new(store, jobs, outbox, clock.clone()),
            inspector: Inspector { records, cases: cases.clone() },
            policy,
            clock,
            intake,
            worker,
            pulse,
            sweeper,
            control,
            cases,
            in_force,
            pools,
            ledger,
            tally,
            counters,
        }
    }

    pub fn mailboxes(&self) -> impl Iterator<Item = &Mailbox> {
        std::iter::once(&self.mailbox).chain(&self.second_mailbox)
    }
}
