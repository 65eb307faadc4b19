//! What next? The planner takes one case through one step, and has every decision in it.
//!
//! The engine asks [`Planner::next`] what to do, does it, and hands back what came of it. The planner makes no call and
//! reads no clock, so a test can play Azure's part with plain values.
//!
//! A step is a list of [`Task`]s. A task that lacks a fact stops at the `?` that asks the [`Snapshot`] for it, and runs
//! again from its first line once the fact has been read. So a task reads first, and changes the case last.

mod background;
mod candidates;
mod cause;
mod command;
mod conclusion;
mod deletion;
mod draft;
mod evidence;
pub mod flight;
mod inquiry;
mod linked;
mod machines;
mod names;
mod parts;
mod permit;
mod preview;
mod progress;
mod reply;
mod reported;
mod resource;
mod retry;
pub mod schedule;
mod snapshot;
mod starts;
mod task;
mod template;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use self::{
    draft::Draft,
    snapshot::{Halt, Snapshot},
    task::{Planned, Task},
};
use crate::model::{
    azure::{Kind, Part, ResourceId},
    case::{Decision, Work},
    policy::Policy,
    time::Time,
};

pub use self::{
    command::{Braking, Command, Done, Intent, PoolReview, Signals},
    permit::{Permit, Request},
    preview::{Preview, Previewed, cases_that_may_claim, is_final, prevailing},
    snapshot::{Answer, Need, Place},
};

pub enum Next {
    /// Start these reads, side by side, and give each answer to [`Planner::observe`].
    Read(Vec<Need>),
    /// Start this, and give its end to [`Planner::apply`] with the same strand.
    Do(Strand, Box<Command>),
    /// Nothing can start until something that is under way has ended.
    Wait,
    /// The step is over. [`schedule::end_step`] says when the next one is due.
    Rest,
}

/// One of a step's lists of tasks, which never wait for each other: cleanup, the search for the cause, and the helpers
/// among which cleanup shares out a Flexible set's members, and a set's or a deployment's parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strand(usize);

impl Strand {
    const CLEANUP: Self = Self(0);
    const INQUIRY: Self = Self(1);
    const FIRST_HELPER: Self = Self(2);
}

/// With calls of a third of a second, so many use a subscription's share of the reads.
const HELPERS: usize = 8;

#[derive(Default)]
struct Agenda {
    tasks: VecDeque<Task>,
    /// One of its commands is under way.
    busy: bool,
}

impl Agenda {
    fn put_first(&mut self, tasks: Vec<Task>) {
        for task in tasks.into_iter().rev() {
            self.tasks.push_front(task);
        }
    }

    fn is_finished(&self) -> bool {
        self.tasks.is_empty() && !self.busy
    }
}

pub struct Planner<'a> {
    draft: Draft<'a>,
    snapshot: Snapshot,
    /// By [`Strand`].
    agendas: [Agenda; Strand::FIRST_HELPER.0 + HELPERS],
    /// Each goes to the first helper that is free.
    for_helpers: VecDeque<Task>,
    tasks_done: usize,
}

impl<'a> Planner<'a> {
    pub fn new(resource: ResourceId, work: Work, policy: &'a Policy, now: Time) -> Self {
        let mut draft = Draft::new(resource, work, policy, now);
        let tasks = resource::first_tasks(&mut draft);
        Self::with(draft, tasks)
    }

    /// For a step that must be short. A scale set's cleanup can take long, so that is left to the next.
    pub fn keep_it_short(&mut self) {
        self.draft.leaves_cleanup = self.draft.resource.kind() == Kind::ScaleSet;
    }

    /// Judges all that a case knows of, and gives no command. A `focus` is judged even if it is a sound member.
    pub fn preview(
        resource: ResourceId,
        work: Work,
        focus: Option<&ResourceId>,
        policy: &'a Policy,
        now: Time,
    ) -> Self {
        let mut draft = Draft::new(resource, work, policy, now);
        preview::begin(&mut draft, focus);
        Self::with(draft, vec![Task::ReadResource, Task::StartParts])
    }

    /// Judges a part that no case has a claim on, as the sweep would find it.
    pub fn preview_unclaimed(part: Part, focus: Option<&ResourceId>, policy: &'a Policy, now: Time) -> Self {
        let mut draft = Draft::new(part.id.clone(), Work::default(), policy, now);
        preview::begin(&mut draft, focus);
        Self::with(draft, vec![Task::JudgeUnclaimed(Box::new(part))])
    }

    fn with(draft: Draft<'a>, tasks: Vec<Task>) -> Self {
        let mut planner = Self {
            draft,
            snapshot: Snapshot::default(),
            agendas: Default::default(),
            for_helpers: VecDeque::new(),
            tasks_done: 0,
        };
        planner.agenda(Strand::CLEANUP).put_first(tasks);
        planner
    }

    pub fn next(&mut self, now: Time) -> Next {
        self.draft.set_time(now);
        // One strand's task can be what another was waiting for.
        loop {
            let done_before = self.tasks_done;
            if let Some(next) = (0..self.agendas.len()).find_map(|strand| self.advance(Strand(strand))) {
                return next;
            }
            if self.tasks_done == done_before {
                break;
            }
        }
        if !self.agendas.iter().all(Agenda::is_finished) {
            return Next::Wait;
        }
        retry::end_step(&mut self.draft);
        linked::end_step(&mut self.draft);
        Next::Rest
    }

    pub fn observe(&mut self, need: &Need, answer: Answer, now: Time) {
        self.snapshot.add(need, answer, now);
    }

    pub fn apply(&mut self, strand: Strand, done: Done, now: Time) {
        self.draft.set_time(now);
        let draft = &mut self.draft;
        let tasks = match done {
            Done::Announced(announced) => cause::note_announced(draft, announced),
            Done::Braked(intent, brakes) => deletion::after_brakes(draft, intent, brakes),
            Done::Saved(intent, inbox) => deletion::after_save(draft, &mut self.snapshot, intent, inbox.as_ref()),
            Done::Replied(permit, reply) => reply::apply(draft, &permit, &reply),
            Done::Stored => Vec::new(),
        };
        let agenda = self.agenda(strand);
        agenda.busy = false;
        agenda.put_first(tasks);
    }

    /// The case's work as planned so far.
    pub fn work(&self) -> &Work {
        &self.draft.work
    }

    /// The decisions that are new since this was last asked, for the log.
    pub fn take_decisions(&mut self) -> Vec<Decision> {
        self.draft.take_decisions()
    }

    pub fn into_preview(self) -> Preview {
        self.draft.preview.unwrap_or_default()
    }

    fn agenda(&mut self, strand: Strand) -> &mut Agenda {
        &mut self.agendas[strand.0]
    }

    /// Runs a strand's tasks until one has something for the engine, or has to wait.
    fn advance(&mut self, strand: Strand) -> Option<Next> {
        while let Some(task) = self.take_task(strand) {
            match task {
                _ if self.draft.preview.is_some() && task.is_left_out_of_previews() => {}
                Task::Do(command) => {
                    self.agenda(strand).busy = true;
                    return Some(Next::Do(strand, command));
                }
                Task::SideBySide(tasks) => {
                    self.for_helpers.extend(tasks);
                    self.agenda(strand).tasks.push_front(Task::AwaitHelpers);
                }
                task => match self.run(&task) {
                    Ok(tasks) => self.agenda(strand).put_first(tasks),
                    Err(Halt::Failed(error)) => retry::after_failed_read(&mut self.draft, task.subject(), &error),
                    Err(Halt::Read(needs)) => {
                        self.agenda(strand).tasks.push_front(task);
                        let new = self.snapshot.ask(needs, self.draft.now);
                        return (!new.is_empty()).then_some(Next::Read(new));
                    }
                },
            }
            self.tasks_done += 1;
        }
        None
    }

    /// `None` if the strand has no task, or is waiting for a command or for the helpers.
    fn take_task(&mut self, strand: Strand) -> Option<Task> {
        let helpers = &self.agendas[Strand::FIRST_HELPER.0..];
        let helpers_are_done = self.for_helpers.is_empty() && helpers.iter().all(Agenda::is_finished);
        let agenda = &mut self.agendas[strand.0];
        match agenda.tasks.front() {
            _ if agenda.busy => None,
            Some(Task::AwaitHelpers) if !helpers_are_done => None,
            None if strand.0 >= Strand::FIRST_HELPER.0 => self.for_helpers.pop_front(),
            Some(_) | None => agenda.tasks.pop_front(),
        }
    }

    /// Returns the tasks that follow from this one, which come before the rest of its strand.
    fn run(&mut self, task: &Task) -> Planned {
        let (draft, snapshot) = (&mut self.draft, &mut self.snapshot);
        match task {
            Task::ReadResource => resource::read(draft, snapshot),
            Task::FindNics => names::find_nics(draft, snapshot),
            Task::SaveAddresses { nics, since } => names::save_addresses(draft, snapshot, nics, *since),
            Task::FindNicsAgain => names::find_nics_again(draft, snapshot),

            Task::Tell { told, nic } => template::tell(draft, snapshot, told, nic.as_ref()),
            Task::TraceRun => template::trace(draft, snapshot),

            Task::SignalFailures => cause::signal_failures(draft, snapshot),
            Task::ClearShortages => cause::clear_shortages(draft, snapshot),
            Task::AddDetail => cause::add_detail(draft, snapshot),
            Task::Announce { failures, counted } => cause::announce(draft, snapshot, failures, counted),
            Task::StartInquiry => {
                self.agendas[Strand::INQUIRY.0].tasks.extend(inquiry::start(draft));
                Ok(Vec::new())
            }
            Task::UseTold { vm_is_absent } => Ok(inquiry::use_told(draft, *vm_is_absent)),
            Task::NoteExplained(explained) => Ok(inquiry::note_explained(draft, explained)),
            Task::AskUsages => inquiry::ask_usages(draft, snapshot),
            Task::NoteUsagesChecked { until } => Ok(inquiry::note_usages_checked(draft, *until)),
            Task::ReadLog => inquiry::read_log(draft, snapshot),
            Task::EndInquiry { next } => Ok(inquiry::end(draft, *next)),

            Task::FollowMachine { vm_id, .. } => progress::follow_machine(draft, snapshot, vm_id),
            Task::ForgetStart(id) => starts::forget_if_gone(draft, snapshot, id),
            Task::ListCandidates => Ok(candidates::list(draft)),
            Task::AdmitMember(id) => candidates::admit_member(draft, snapshot, id),
            Task::JudgeMachine(id) => machines::judge(draft, snapshot, id),
            Task::IntendBatch => Ok(deletion::intend_batch(draft)),

            Task::FreeParts => Ok(parts::free(draft)),
            Task::StartParts => Ok(parts::start(draft)),
            Task::NextPart => Ok(parts::next_due(draft, snapshot)),
            Task::JudgePart(id) => parts::judge(draft, snapshot, id),
            Task::JudgeUnclaimed(part) => preview::judge_unclaimed(draft, snapshot, part),

            Task::ReadSupport(intent) => deletion::read_support(draft, snapshot, intent),
            Task::LastLook(intent) => deletion::last_look(draft, snapshot, intent),
            Task::SideBySide(_) | Task::AwaitHelpers | Task::Do(_) => Ok(Vec::new()),
        }
    }
}
