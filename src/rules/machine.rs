//! Whether a machine may go.
//!
//! `Failed` only means that the last operation failed, so it is never enough. A machine goes when its *creation*
//! failed and it never booted. Two opt-ins widen that: `delete_booted` and `delete_unregistered`.

use chrono::TimeDelta;

use super::{
    classify::{classify, is_guest_code},
    guards::{guards, owner},
    part::{self, Inspected},
    registration,
    ruling::{Check, Finding, Found, Grounds, Ruling, check, keep, pass, wait},
    table,
};
use crate::model::{
    Time,
    case::Work,
    decision::Reason,
    excerpt,
    observed::{Machine, Provisioning, ScaleSet, Tags},
    policy::{Policy, Scope, Unfit},
    removal::{Action, Target, Window},
    roster::Roster,
    spoken,
};

const CREATION_WINDOW: TimeDelta = TimeDelta::minutes(10);
/// Guest provisioning takes up to 40 minutes to time out.
const GUEST_WINDOW: TimeDelta = TimeDelta::hours(1);
const OLDEST_BOOTED: TimeDelta = TimeDelta::hours(6);

/// A machine's scale set, and how it stands.
#[derive(Clone, Copy)]
pub struct Fleet<'a> {
    pub set: &'a ScaleSet,
    pub members: &'a [Machine],
    /// Members that are neither being deleted nor already chosen to go.
    pub staying: u64,
    pub roster: Option<&'a Roster>,
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub machine: &'a Machine,
    pub fleet: Option<Fleet<'a>>,
    /// What its case remembers.
    pub work: &'a Work,
    /// The parts that it points at. One that would cascade and is missing here makes the machine wait.
    pub parts: &'a [Inspected],
    pub policy: &'a Policy,
    pub now: Time,
}

pub fn judge(facts: &Facts<'_>) -> Ruling {
    let Some(scope) = facts.policy.scope(&facts.machine.id) else {
        return facts.conclude(Reason::OutOfScope, String::new(), Vec::new(), Unfit::Failed);
    };
    if let Some(target) = facts.target().filter(|target| still_stands(target, facts.machine)) {
        let sentence = "It was judged before, and Azure accepted our request; its delete has yet to finish.";
        let unfit = if target.unregistered { Unfit::Unregistered } else { Unfit::Failed };
        return facts.conclude(Reason::DeleteUnfinished, sentence.into(), Vec::new(), unfit);
    }
    let failed = facts.as_failed(scope);
    let Some(fleet) = facts.fleet.filter(|_| failed.keeps() && scope.delete_unregistered) else { return failed };
    let sentence = format!("It did not register within {}.", spoken(scope.register_within));
    let checks = vec![check("registration", registration::check(facts.machine, &fleet, scope, facts.now))];
    let unregistered = facts.conclude(Reason::NeverRegistered, sentence, checks, Unfit::Unregistered);
    if unregistered.keeps() && facts.machine.state == Provisioning::Failed { failed } else { unregistered }
}

/// Our own accepted request changes a machine's state, which must not undo the verdict. Coming to life does.
fn still_stands(target: &Target, machine: &Machine) -> bool {
    let readable = machine.view.is_some() && machine.state != Provisioning::Unknown;
    match target.accepted {
        None => false,
        Some(Action::Delete) => readable && !machine.is_running(),
        Some(Action::Deallocate) => {
            let recovered = machine.is_running() && (target.unregistered || machine.state == Provisioning::Succeeded);
            readable && !recovered
        }
    }
}

/// When a machine's own parts were made. One that never registered has no failure, so its creation stands in.
pub fn window(machine: &Machine) -> Option<Window> {
    let began = machine.created?;
    Some(Window { began, last_failure: machine.failed_at().unwrap_or(began) })
}

/// Whether the machine's failure came with its creation, rather than with a later start or update.
pub fn failed_at_creation(machine: &Machine, work: &Work) -> bool {
    let guest = machine.failure().is_some_and(|failure| is_guest_code(&failure.code));
    creation(machine, work, if guest { GUEST_WINDOW } else { CREATION_WINDOW }).0 == Finding::Pass
}

/// Whether this read proves that a machine has worked, at an age where its times alone would not.
pub fn is_young_and_working(machine: &Machine, now: Time) -> bool {
    let guest = machine.failure().is_some_and(|failure| is_guest_code(&failure.code));
    let ran = machine.state == Provisioning::Failed && machine.is_running() && !guest;
    (ran || machine.state == Provisioning::Succeeded) && machine.created.is_some_and(|at| now - at <= GUEST_WINDOW)
}

pub fn needs_deallocation(machine: &Machine, target: &Target, scope: &Scope) -> bool {
    let powered = !matches!(machine.power(), None | Some("creating" | "deallocated"));
    scope.deallocate_first && powered && !target.deallocation_tried
}

impl Facts<'_> {
    fn target(&self) -> Option<&Target> {
        self.work.target(self.machine.vm_id.as_deref())
    }

    fn tags(&self) -> Tags {
        self.machine.tags.over(self.fleet.map(|fleet| &fleet.set.tags))
    }

    fn as_failed(&self, scope: &Scope) -> Ruling {
        let machine = self.machine;
        let Some(failure) = machine.failure() else {
            let found = match machine.state {
                Provisioning::Failed => keep(Reason::MissingFact, "It is Failed, but no instance view says how."),
                Provisioning::Unknown => keep(Reason::MissingFact, "Its state could not be read."),
                state => keep(Reason::NotFailed, format!("Its state is {state}.")),
            };
            return self.conclude(Reason::FailedCreation, String::new(), vec![check("failed", found)], Unfit::Failed);
        };
        let diagnosis = classify(failure);
        let young = machine.created.is_some_and(|created| self.now - created < OLDEST_BOOTED);
        let exempt = scope.delete_booted && young && is_guest_code(&failure.code);
        let (window, boot) = match exempt {
            true => (GUEST_WINDOW, pass("Its guest failed to provision, and the scope has delete_booted.")),
            false => (CREATION_WINDOW, never_booted(machine)),
        };
        let shortage = table::row(diagnosis.fault).class.is_shortage();
        let checks = vec![
            check("failed", pass(format!("It is Failed with {}.", diagnosis.code))),
            check("never booted", boot),
            check("failed at creation", creation(machine, self.work, window)),
            check("waited", self.waited(scope, shortage && !exempt)),
        ];
        let (reason, sentence) = match exempt {
            true => {
                (Reason::FailedProvisioning, format!("It booted, but failed to provision with {}.", diagnosis.code))
            }
            false => {
                (Reason::FailedCreation, format!("Its creation failed with {}, and it never booted.", diagnosis.code))
            }
        };
        self.conclude(reason, sentence, checks, Unfit::Failed)
    }

    fn waited(&self, scope: &Scope, shortage: bool) -> Found {
        let tags = self.tags();
        let autoscaled =
            ["cluster-autoscaler-enabled", "aks-managed-poolName"].iter().any(|tag| tags.get(tag).is_some());
        // A young machine whose *start* failed looks the same, and that event may still be on its way.
        let could_be_a_start =
            self.machine.power() == Some("deallocated") && self.work.heard.last_write_failure.is_none();
        if shortage && !could_be_a_start && scope.fast_delete.unwrap_or(!autoscaled) {
            return pass("It failed for a shortage, so fast_delete lets it go at once.");
        }
        let grace_ends = self.machine.failed_at().unwrap_or(self.now) + scope.failed_grace;
        let first_allowed = self.target().map_or(self.machine.read_at, |target| target.first_allowed);
        let second_read = first_allowed + self.policy.timing.poll;
        if self.machine.read_at < grace_ends {
            let grace = spoken(scope.failed_grace);
            wait(
                Reason::FailedGrace,
                grace_ends.max(second_read),
                format!("It has {grace} after its failure to recover."),
            )
        } else if self.machine.read_at < second_read {
            wait(Reason::SecondRead, second_read, "A second read must confirm the failure.")
        } else {
            pass("Its grace is over, and two reads agree.")
        }
    }

    fn minimum(&self, scope: &Scope, unfit: Unfit) -> Found {
        let Some(fleet) = self.fleet else { return pass("It is in no scale set.") };
        let minimum = match fleet.set.tags.get("min").map(|tag| (tag, tag.trim().parse())) {
            None => scope.min_count,
            Some((_, Ok(count))) => count,
            Some((tag, Err(_))) => {
                return keep(
                    Reason::BadMinTag,
                    format!("Its scale set's min tag is `{}`, not a number.", excerpt(tag)),
                );
            }
        };
        if minimum == 0 || fleet.staying > minimum || self.machine.state == Provisioning::Deleting {
            pass(format!("Its scale set keeps its minimum of {minimum}."))
        } else if scope.ignore_min_count.contains(&unfit) {
            pass(format!("The scope lets it go at the minimum of {minimum}."))
        } else {
            keep(Reason::MinCount, format!("Its scale set would fall below its minimum of {minimum}."))
        }
    }

    /// Adds the rules that hold whatever the grounds.
    fn conclude(&self, reason: Reason, sentence: String, particular: Vec<Check>, unfit: Unfit) -> Ruling {
        let (machine, tags) = (self.machine, self.tags());
        let scope = self.policy.scope(&machine.id);
        let mut checks = guards(&machine.id, &tags, scope);
        if let Some(scope) = scope {
            checks.push(owner(&tags, scope));
            checks.extend(particular);
            let window = self.target().filter(|it| it.accepted.is_some()).map_or(window(machine), |it| it.window);
            checks.extend([
                check("identity", identity(machine, self.fleet)),
                check("protection", protection(machine)),
                check("cascade", part::cascade(scope, &machine.attachments, self.parts, window, self.policy, self.now)),
                check("minimum", self.minimum(scope, unfit)),
            ]);
        }
        let reads = part::cascading_reads(self.parts).chain(self.fleet.map(|fleet| fleet.set.read_at));
        let read_at = reads.fold(machine.read_at, Time::min);
        let identity = machine.vm_id.as_deref().unwrap_or_default();
        Ruling::conclude(Grounds { resource: &machine.id, identity, reason, sentence, read_at }, scope, checks)
    }
}

fn creation(machine: &Machine, work: &Work, window: TimeDelta) -> Found {
    let (Some(created), Some(failed)) = (machine.created, machine.failed_at()) else {
        return keep(Reason::MissingFact, "Azure does not say when it was created or when it failed.");
    };
    let named = [Some(&machine.id), machine.set.as_ref()].into_iter().flatten();
    let start_failed = named.filter_map(|id| work.heard.start_failures.get(id)).any(|at| *at >= created);
    let gap = spoken(failed - created);
    if (failed - created).abs() > window {
        keep(Reason::FailedLater, format!("It failed {gap} after it was created, so this was not its creation."))
    } else if start_failed {
        keep(Reason::StartFailed, "A start, restart or redeploy of it failed, so it existed before.")
    } else if machine.vm_id.as_ref().is_some_and(|vm_id| work.worked.contains(vm_id)) {
        keep(Reason::SeenWorking, "An earlier read showed it working.")
    } else {
        pass(format!("It failed {gap} after it was created."))
    }
}

fn never_booted(machine: &Machine) -> Found {
    match machine.power() {
        Some(power) if !matches!(power, "creating" | "deallocated") => {
            keep(Reason::Booted, format!("Its power state is {}, so it has booted.", excerpt(power)))
        }
        _ if machine.view.as_ref().is_some_and(|view| view.agent_ready) => {
            keep(Reason::Booted, "Its guest agent is ready.")
        }
        _ if machine.failure().is_some_and(|failure| is_guest_code(&failure.code)) => {
            keep(Reason::Booted, "It failed with a guest's code, so it has booted.")
        }
        power => pass(format!("Its power state is {}, and no guest has spoken.", power.unwrap_or("absent"))),
    }
}

fn identity(machine: &Machine, fleet: Option<Fleet<'_>>) -> Found {
    match &machine.vm_id {
        None => keep(Reason::MissingFact, "It has no vmId, so it cannot be told from a successor."),
        Some(_) if machine.set.as_ref() != fleet.map(|fleet| &fleet.set.id) => {
            keep(Reason::MissingFact, "Its scale set has not been read.")
        }
        Some(vm_id) => pass(format!("Its vmId is {}.", excerpt(vm_id))),
    }
}

fn protection(machine: &Machine) -> Found {
    match machine.protected {
        true => keep(Reason::Protected, "It has instance protection."),
        false => pass("It has no instance protection."),
    }
}
