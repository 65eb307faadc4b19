//! Whether a machine may go.
//!
//! `Failed` only means that the last operation failed, so it is never enough. A machine goes when it is shown that
//! its *creation* failed and it never booted. Two opt-ins widen that: `delete_booted` and `delete_unregistered`.

use super::{
    aks,
    creation::{self, CREATION_WINDOW, GUEST_WINDOW, OLDEST_RETRIED, PROMPT_EVENT},
    fleet::{self, Fleet},
    history,
    life::{self, OLDEST_BOOTED, Standing},
    registration,
};
use crate::{
    model::{
        azure::{AzureError, Machine, POOL_TAG, Provisioning, Tags},
        case::{Footprint, Grounds, Reason, Stage, Target, Work},
        policy::{Policy, Scope, Unfit},
        text::excerpt,
        time::{Time, spoken},
    },
    rules::{
        part::{
            cascade::{self, LinkedPart, Parent},
            once,
            origin::Attempt,
        },
        ruling::{
            Check, Evidence, Found, Motive, Ruling,
            background::Background,
            check,
            guards::{goes_through_aks, guards, owner},
            keep, pass, wait,
        },
        signals::classify::{classify, is_shortage},
    },
};

#[derive(Clone, Copy)]
pub struct MachineFacts<'a> {
    pub machine: &'a Machine,
    pub fleet: Option<Fleet<'a>>,
    /// What its case remembers.
    pub work: &'a Work,
    /// Without this or `parts`, the ruling is a screening, which says whether they are worth reading, and approves nothing.
    pub background: Option<&'a Background>,
    /// The parts that it points at.
    pub parts: Option<&'a [LinkedPart]>,
    pub policy: &'a Policy,
    pub now: Time,
}

pub fn judge_machine(facts: &MachineFacts<'_>) -> Ruling {
    let Some(scope) = facts.policy.scope(&facts.machine.id) else {
        return facts.conclude(Reason::OutOfScope, String::new(), Vec::new(), Unfit::Failed);
    };
    let mut failed_checks = Vec::new();
    if let Some(target) = facts.target() {
        match life::standing(target, facts.machine, facts.work) {
            Standing::Stands => return facts.as_unfinished(target),
            Standing::Void(sign) => failed_checks.push(check("no sign of life", keep(Reason::SeenWorking, sign))),
            Standing::Lapsed => {}
        }
    }
    let failed = facts.as_failed(scope, failed_checks);
    let Some(fleet) = facts.fleet.filter(|_| failed.keeps() && scope.delete_unregistered) else { return failed };
    let sentence = format!("It did not register within {}.", spoken(scope.register_within));
    let checks = vec![check("registration", registration::check(facts.machine, &fleet, scope, facts.now))];
    let unregistered = facts.conclude(Reason::NeverRegistered, sentence, checks, Unfit::Unregistered);
    if unregistered.keeps() && facts.machine.state == Provisioning::Failed { failed } else { unregistered }
}

/// The grounds to remember for a machine that this ruling does not keep. `None` if they are those of an earlier one.
pub fn grounds(machine: &Machine, ruling: &Ruling) -> Option<Grounds> {
    match ruling.motive {
        Reason::NeverRegistered => Some(Grounds::Unregistered),
        Reason::FailedProvisioning if life::guest_was_late(machine) => Some(Grounds::GuestLate),
        Reason::FailedProvisioning => Some(Grounds::GuestFailed),
        Reason::FailedCreation => Some(Grounds::NeverBooted),
        _ => None,
    }
}

impl MachineFacts<'_> {
    fn target(&self) -> Option<&Target> {
        self.work.target(self.machine.vm_id.as_ref())
    }

    fn tags(&self) -> Tags {
        self.machine.tags.over(self.fleet.map(|fleet| &fleet.set.tags))
    }

    fn as_unfinished(&self, target: &Target) -> Ruling {
        let sentence = "It was judged before, and Azure accepted our request; its delete has yet to finish.".into();
        if target.grounds != Grounds::Unregistered {
            let checks = vec![check("never ran", creation::no_nic_has_served_since(self.work, self.parts))];
            return self.conclude(Reason::DeleteUnfinished, sentence, checks, Unfit::Failed);
        }
        let roster = self.fleet.and_then(|fleet| fleet.roster);
        let checks = vec![check("registration", registration::still_unlisted(self.machine, roster))];
        self.conclude(Reason::DeleteUnfinished, sentence, checks, Unfit::Unregistered)
    }

    /// `later_checks` come after its own, so that their reasons are given only where no plainer one applies.
    fn as_failed(&self, scope: &Scope, later_checks: Vec<Check>) -> Ruling {
        let machine = self.machine;
        let Some(failure) = machine.failure() else {
            let found = match machine.state {
                Provisioning::Failed => keep(Reason::MissingFact, "It is Failed, but no instance view says how."),
                Provisioning::Unknown => keep(Reason::MissingFact, "Its state could not be read."),
                state => keep(Reason::NotFailed, format!("Its state is {state}.")),
            };
            return self.conclude(Reason::FailedCreation, String::new(), vec![check("failed", found)], Unfit::Failed);
        };
        let code = classify(failure).code;
        let mut checks = vec![check("failed", pass(format!("It is Failed with {code}.")))];
        let young = machine.was_created_after(self.now - OLDEST_BOOTED);
        let (reason, sentence) = if scope.delete_booted && young && life::has_guest_code(machine) {
            checks.extend(self.guest_checks(scope));
            (Reason::FailedProvisioning, format!("It booted, but failed to provision with {code}."))
        } else {
            checks.extend(self.creation_checks(scope, failure));
            (Reason::FailedCreation, format!("Its creation failed with {code}, and it never booted."))
        };
        checks.extend(later_checks);
        self.conclude(reason, sentence, checks, Unfit::Failed)
    }

    fn guest_checks(&self, scope: &Scope) -> Vec<Check> {
        let guest = match life::guest_was_late(self.machine) && self.machine.agent_is_ready() {
            true => keep(Reason::Booted, "Its guest was late, but its agent is ready now."),
            false => pass("Its guest failed to provision, and the scope has delete_booted."),
        };
        let Self { machine, work, policy, now, .. } = *self;
        let mut checks = vec![
            check("never booted", guest),
            check("failed at creation", creation::failed_within(GUEST_WINDOW, machine, work)),
        ];
        if let Some(background) = self.background {
            let logged = history::provisioning_failed(machine, background.log.as_deref(), &policy.timing, now);
            checks.push(check("log", logged));
        }
        checks.push(check("waited", self.waited(scope)));
        checks
    }

    fn creation_checks(&self, scope: &Scope, failure: &AzureError) -> Vec<Check> {
        let Self { machine, work, .. } = *self;
        let never_booted = match life::sign_of_boot(machine) {
            Some(sign) => keep(Reason::Booted, sign),
            None => pass(format!(
                "Its power state is {}, and its VM agent has not reported.",
                machine.power().unwrap_or("absent")
            )),
        };
        let retried = creation::is_retried(machine, work, self.now);
        let at_creation =
            creation::failed_within(if retried { OLDEST_RETRIED } else { CREATION_WINDOW }, machine, work);
        let waited = match !retried && is_shortage(failure) && self.may_go_fast(scope) {
            true => pass("It failed for a shortage, so fast_delete lets it go at once."),
            false => self.waited(scope),
        };
        let mut checks = vec![check("never booted", never_booted), check("failed at creation", at_creation)];
        checks.extend(self.never_ran());
        checks.push(check("waited", waited));
        checks
    }

    /// A machine that ran and then failed to start, or was evicted, can look just like a failed creation.
    fn never_ran(&self) -> Vec<Check> {
        let Self { machine, policy, now, .. } = *self;
        if !creation::had_time_to_work(machine) {
            return vec![check("never ran", pass("It failed too soon to have run."))];
        }
        let Some(background) = self.background else { return Vec::new() };
        let parts = self.parts.unwrap_or_default();
        let logged = match self.target().is_some_and(|target| history::is_remembered(target, machine, now)) {
            true => pass("The Activity Log showed that its creation failed, and nothing has happened to it since."),
            false => history::creation_failed(machine, background.log.as_deref(), &policy.timing, now),
        };
        vec![
            check("never ran", creation::no_nic_has_served(machine, parts, background, &policy.timing, now)),
            check("log", logged),
        ]
    }

    fn may_go_fast(&self, scope: &Scope) -> bool {
        let tags = self.tags();
        let autoscaled = ["cluster-autoscaler-enabled", POOL_TAG].iter().any(|tag| tags.get(tag).is_some());
        // A young machine whose *start* failed looks the same, and that event may still be on its way.
        let could_be_a_start = self.machine.power() == Some("deallocated")
            && !creation::write_failed_with_it(self.machine, self.work, PROMPT_EVENT);
        scope.fast_delete.unwrap_or(!autoscaled) && !could_be_a_start
    }

    fn waited(&self, scope: &Scope) -> Found {
        let read_at = self.machine.read.asked;
        let grace_ends = self.machine.failed_at().unwrap_or(self.now) + scope.failed_grace;
        let second_read = self.target().map_or(read_at, |target| target.first_allowed) + self.policy.timing.poll;
        if read_at < grace_ends {
            let fact = format!("It has {} after its failure to recover.", spoken(scope.failed_grace));
            wait(Reason::FailedGrace, grace_ends.max(second_read), fact)
        } else if read_at < second_read {
            wait(Reason::SecondRead, second_read, "A second read must confirm the failure.")
        } else {
            pass("Its grace is over, and two reads agree.")
        }
    }

    /// Adds the rules that apply whatever the grounds.
    fn conclude(&self, reason: Reason, sentence: String, particular: Vec<Check>, unfit: Unfit) -> Ruling {
        let (machine, tags) = (self.machine, self.tags());
        let scope = self.policy.scope(&machine.id);
        let mut checks = guards(&machine.id, &tags, scope, self.background);
        let through_aks = scope.is_some_and(|scope| goes_through_aks(&machine.id, &tags, scope));
        let node_pool = self.fleet.and_then(|fleet| fleet.node_pool).filter(|_| through_aks);
        if let Some(scope) = scope {
            checks.push(owner(&tags, scope));
            checks.extend(particular);
            checks.push(check("identity", identity(machine, self.fleet)));
            checks.push(check("protection", protection(machine)));
            checks.extend(self.parts.map(|parts| check("cascade", self.cascade(scope, parts))));
            checks.push(check("minimum", fleet::minimum(machine, self.fleet, scope, unfit)));
            checks.extend(
                fleet::trimming(self.fleet, self.work, &self.policy.timing, self.now)
                    .map(|it| check("set at rest", it)),
            );
            checks.extend(once::of_machine(machine, reason, self.parts.unwrap_or_default(), self.policy));
        }
        if through_aks {
            checks.push(check("known to AKS", aks::is_named(machine, node_pool, &self.policy.timing, self.now)));
        }
        let set_reads = [self.fleet.map(|fleet| fleet.set.read.asked), node_pool.map(|pool| pool.read.asked)];
        let all_parts = self.parts.filter(|_| self.background.is_some());
        let evidence = all_parts.zip(machine.vm_id.as_ref()).map(|(parts, vm_id)| Evidence {
            identity: vm_id.as_str().to_owned(),
            own_read: machine.read,
            other_reads: cascade::read_times(parts).chain(set_reads.into_iter().flatten()).min(),
            taken_along: cascade::ids(parts),
            node: node_pool.and_then(|pool| pool.node(&machine.id)),
            footprint: Footprint::of_machine(machine),
            tags,
        });
        Ruling::conclude(Motive { resource: &machine.id, reason, sentence, evidence }, scope, checks)
    }

    fn cascade(&self, scope: &Scope, parts: &[LinkedPart]) -> Found {
        // Our own request changes the machine's times, so the window saved before it is the true one.
        let touched = self.target().filter(|target| target.stage != Stage::Untouched);
        let window = touched.map_or(creation::window(self.machine), |target| target.window);
        let attempt = Attempt { window, vms: std::slice::from_ref(&self.machine.id), background: self.background };
        let parent = Parent {
            scope,
            attachments: &self.machine.attachments,
            explains_a_mac: !self.machine.is_rebuilt(),
            attempt,
        };
        cascade::check(parent, parts, self.policy, self.now)
    }
}

fn identity(machine: &Machine, fleet: Option<Fleet<'_>>) -> Found {
    match &machine.vm_id {
        None => keep(Reason::MissingFact, "It has no vmId, so it cannot be told from a successor."),
        Some(_) if machine.set.as_ref() != fleet.map(|fleet| &fleet.set.id) => {
            keep(Reason::MissingFact, "Its scale set has not been read.")
        }
        Some(vm_id) => pass(format!("Its vmId is {}.", excerpt(vm_id.as_str()))),
    }
}

fn protection(machine: &Machine) -> Found {
    match machine.protected {
        Some(true) => keep(Reason::Protected, "It has instance protection."),
        Some(false) => pass("It has no instance protection."),
        None => keep(Reason::MissingFact, "Its instance protection has not been read."),
    }
}
