//! What next? The planner takes one case through one step, and has every decision in it.
//!
//! The engine asks [`Planner::next`] what to do, does it, and hands back what came of it. The planner makes no call and
//! reads no clock, so a test can play Azure's part with plain values.
//!
//! A step is a list of [`Task`]s. A task that lacks a fact stops at the `?` that asks the [`Snapshot`] for it, and runs
//! again from its first line once the fact has been read. So a task reads first, and changes the case last.

mod cause;
mod command;
mod deletion;
mod draft;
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
mod resource;
mod retry;
pub mod schedule;
mod snapshot;
mod task;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub use self::{
    command::{Braking, Command, Done, Intent, PoolReview, Signals},
    permit::{Permit, Request},
    preview::{Preview, Previewed, cases_that_may_claim, is_final, prevailing},
    snapshot::{Answer, Need, Place},
};
use self::{
    draft::Draft,
    snapshot::{Halt, Snapshot},
    task::{Planned, Task},
};
use crate::model::{Time, case::Work, decision::Decision, id::ResourceId, observed::Part, policy::Policy};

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

/// A step has two lists of tasks, so that cleanup and the search for the cause never wait for each other.
#[derive(Clone, Copy, Debug)]
pub enum Strand {
    Cleanup,
    Inquiry,
}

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
    agendas: [Agenda; 2],
}

impl<'a> Planner<'a> {
    pub fn new(resource: ResourceId, work: Work, policy: &'a Policy, now: Time) -> Self {
        let mut draft = Draft::new(resource, work, policy, now);
        let tasks = resource::first_tasks(&mut draft);
        Self::with(draft, tasks)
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
        let cleanup = Agenda { tasks: tasks.into(), busy: false };
        Self { draft, snapshot: Snapshot::default(), agendas: [cleanup, Agenda::default()] }
    }

    pub fn next(&mut self, now: Time) -> Next {
        self.draft.set_time(now);
        for strand in [Strand::Cleanup, Strand::Inquiry] {
            if let Some(next) = self.advance(strand) {
                return next;
            }
        }
        if !self.agendas.iter().all(Agenda::is_finished) {
            return Next::Wait;
        }
        retry::end_step(&mut self.draft);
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
            Done::HandedOver => Vec::new(),
        };
        let agenda = &mut self.agendas[strand as usize];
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

    /// Runs a strand's tasks until one has something for the engine, or has to wait.
    fn advance(&mut self, strand: Strand) -> Option<Next> {
        while !self.agendas[strand as usize].busy {
            let task = self.agendas[strand as usize].tasks.pop_front()?;
            if self.draft.preview.is_some() && task.is_left_out_of_previews() {
                continue;
            }
            if let Task::Do(command) = task {
                self.agendas[strand as usize].busy = true;
                return Some(Next::Do(strand, command));
            }
            match self.run(&task) {
                Ok(tasks) => self.agendas[strand as usize].put_first(tasks),
                Err(Halt::Failed(error)) => retry::after_failed_read(&mut self.draft, task.subject(), &error),
                Err(Halt::Read(needs)) => {
                    self.agendas[strand as usize].tasks.push_front(task);
                    let new = self.snapshot.ask(needs, self.draft.now);
                    return (!new.is_empty()).then_some(Next::Read(new));
                }
            }
        }
        None
    }

    /// Returns the tasks that follow from this one, which come before the rest of its strand.
    fn run(&mut self, task: &Task) -> Planned {
        let (draft, snapshot) = (&mut self.draft, &mut self.snapshot);
        match task {
            Task::ReadResource => resource::read(draft, snapshot),
            Task::FindNics => names::find_nics(draft, snapshot),
            Task::SaveAddresses { nics, since } => names::save_addresses(draft, snapshot, nics, *since),
            Task::FindNicsAgain => names::find_nics_again(draft, snapshot),

            Task::SignalFailures => cause::signal_failures(draft, snapshot),
            Task::ClearShortages => cause::clear_shortages(draft, snapshot),
            Task::Announce { failures, counted } => cause::announce(draft, snapshot, failures, counted),
            Task::StartInquiry => {
                self.agendas[Strand::Inquiry as usize].tasks.extend(inquiry::start(draft));
                Ok(Vec::new())
            }
            Task::AskUsages => inquiry::ask_usages(draft, snapshot),
            Task::NoteUsagesChecked { until } => Ok(inquiry::note_usages_checked(draft, *until)),
            Task::ReadLog => inquiry::read_log(draft, snapshot),
            Task::EndInquiry { explained, next } => Ok(inquiry::end(draft, explained, *next)),

            Task::FollowMachine { vm_id, .. } => progress::follow_machine(draft, snapshot, vm_id),
            Task::ListCandidates => Ok(machines::list_candidates(draft)),
            Task::AdmitMember(id) => machines::admit_member(draft, snapshot, id),
            Task::JudgeMachine(id) => machines::judge(draft, snapshot, id),
            Task::IntendBatch => Ok(deletion::intend_batch(draft)),

            Task::FreeParts => Ok(parts::free(draft)),
            Task::StartParts => Ok(parts::start(draft)),
            Task::NextPart { judged } => Ok(parts::next_due(draft, snapshot, judged)),
            Task::JudgePart(id) => parts::judge(draft, snapshot, id),
            Task::JudgeUnclaimed(part) => preview::judge_unclaimed(draft, snapshot, part),

            Task::ReadSupport(intent) => deletion::read_support(draft, snapshot, intent),
            Task::LastLook(intent) => deletion::last_look(draft, snapshot, intent),
            Task::Do(_) => Ok(Vec::new()),
        }
    }
}
