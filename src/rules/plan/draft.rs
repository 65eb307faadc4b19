//! A case while a step changes it, and what the step's tasks pass on to each other.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;

use super::{command::Chosen, preview::Preview, schedule, task::Task};
use crate::{
    model::{
        azure::{Machine, ResourceId, ScaleSet, VmId},
        case::{Action, Decision, DeletionState, Outcome, PartState, Reason, Work},
        policy::{Policy, Scope, Timing},
        pool::{PoolId, Roster},
        time::{CLOCKS_AGREE_WITHIN, Time, earliest},
    },
    rules::{
        machine::fleet::Fleet,
        ruling::{Ruling, settings},
        signals::freeze::Setback,
    },
};

/// How long a scale set's step goes on beginning members and parts, each of which takes several calls.
pub const ROUND: TimeDelta = TimeDelta::seconds(15);

/// What reading the case's resource showed: a scale set with its members, or at most one VM.
#[derive(Default)]
pub struct Scene {
    pub set: Option<ScaleSet>,
    pub machines: Arc<Vec<Machine>>,
    pub roster: Option<Roster>,
}

impl Scene {
    pub fn fleet(&self, staying: u64) -> Option<Fleet<'_>> {
        let (members, roster) = (&self.machines, self.roster.as_ref());
        Some(Fleet { set: self.set.as_ref()?, members, staying, roster, node_pool: None })
    }

    pub fn machine(&self, id: &ResourceId) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.id == *id)
    }

    pub fn flexible_set(&self) -> Option<&ScaleSet> {
        self.set.as_ref().filter(|set| set.flexible)
    }
}

/// The judging of a scene's machines, one after another.
#[derive(Default)]
pub struct Round {
    /// Members that are neither being deleted nor already chosen to go.
    pub staying: u64,
    /// Instances that may go, which share one request.
    pub batch: Vec<(Action, Chosen)>,
    /// No Flexible member or part of one is begun after this, so that a large set's step stays short.
    pub until: Time,
    /// When the pace lets the rest be begun, if it was the pace that ended the round.
    pub resume_at: Option<Time>,
    pub setbacks: Vec<(PoolId, VmId, Setback)>,
    /// The parts that this step has begun.
    pub parts: BTreeSet<ResourceId>,
}

pub struct Draft<'a> {
    pub resource: ResourceId,
    pub work: Work,
    pub policy: &'a Policy,
    pub now: Time,
    /// Empty unless this step has read the resource.
    pub scene: Arc<Scene>,
    pub round: Round,
    /// Keys that this step has struck, with the time of their failure. The usages and the log often name the same.
    pub struck: BTreeSet<(String, Time)>,
    pub reads: Reads,
    /// This step only signals, and has the next one clean up.
    pub leaves_cleanup: bool,
    /// `Some` if nothing is to be saved or sent, and the rulings are wanted instead.
    pub preview: Option<Preview>,
    new_decisions: Vec<Decision>,
}

/// How this step's reads for cleanup have gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    NoneDue,
    Fine,
    Troubled,
}

impl<'a> Draft<'a> {
    pub fn new(resource: ResourceId, work: Work, policy: &'a Policy, now: Time) -> Self {
        let cleanup_is_due = schedule::cleanup_due(&work).is_some_and(|due| due <= now);
        Self {
            resource,
            work,
            policy,
            now,
            scene: Arc::default(),
            round: Round::default(),
            struck: BTreeSet::new(),
            reads: if cleanup_is_due { Reads::Fine } else { Reads::NoneDue },
            leaves_cleanup: false,
            preview: None,
            new_decisions: Vec::new(),
        }
    }

    /// Azure's first answer to a process can set its clock back. What was due by the wrong clock is still due.
    pub fn set_time(&mut self, now: Time) {
        if self.now - now > CLOCKS_AGREE_WITHIN {
            schedule::make_everything_due(&mut self.work, now);
        }
        self.now = now;
        self.work.planned_at = Some(now);
    }

    /// Azure has just answered, so the clock is right, whatever it said when the news arrived.
    pub fn note_read(&mut self) {
        self.work.heard.clamp_to(self.now);
        if self.work.news_unread {
            self.work.heard_at = Some(self.now);
            self.work.news_unread = false;
        }
    }

    pub fn timing(&self) -> &'a Timing {
        &self.policy.timing
    }

    /// The scope of the case's own resource.
    pub fn scope(&self) -> Option<&'a Scope> {
        self.policy.scope(&self.resource)
    }

    /// A Flexible set's members take several calls each. A preview judges them in order, which decides who keeps a minimum.
    pub fn side_by_side_if_flexible(&self, tasks: Vec<Task>) -> Vec<Task> {
        if self.scene.flexible_set().is_some() && self.preview.is_none() {
            vec![Task::SideBySide(tasks)]
        } else {
            tasks
        }
    }

    /// Runs the rules. A preview of one resource also finds out which settings would change the result.
    pub fn judge(&self, judge: impl Fn(&Policy) -> Ruling) -> Ruling {
        match self.preview.as_ref().is_some_and(|preview| preview.focus.is_some()) {
            true => settings::judge_and_name(self.policy, judge),
            false => judge(self.policy),
        }
    }

    pub fn note(&mut self, resource: &ResourceId, outcome: Outcome, reason: Reason, sentence: impl Into<String>) {
        let freed = if reason == Reason::Deleted { self.work.footprints.remove(resource) } else { None };
        let (resource, sentence) = (resource.clone(), sentence.into());
        self.record(Decision { at: self.now, resource, outcome, reason, sentence, freed });
    }

    pub fn note_ruling(&mut self, ruling: &Ruling) {
        self.record(ruling.decision(self.now));
    }

    fn record(&mut self, decision: Decision) {
        if matches!(decision.outcome, Outcome::Keep | Outcome::WouldDelete) && decision.reason.depends_on_policy() {
            self.work.kept_by_policy = Some(self.policy.fingerprint());
        }
        if decision.outcome == Outcome::Blocked {
            self.work.blocked.insert(decision.resource.clone(), decision.clone());
            self.set_part_state(&decision.resource, PartState::Resting);
        }
        if self.work.record(decision.clone()) {
            self.new_decisions.push(decision);
        }
    }

    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.new_decisions)
    }

    /// Has a later step come back to a machine or a part.
    pub fn revisit(&mut self, resource: &ResourceId, at: Time) {
        if let Some(part) = self.work.part_mut(resource) {
            part.state = PartState::Due { at };
            return;
        }
        if let Some(target) = self.work.target_at(resource) {
            target.next_judgement = Some(at);
        }
        self.read_again(at);
    }

    /// Has a later step read the case's resource.
    pub fn read_again(&mut self, at: Time) {
        self.work.next_read = earliest(self.work.next_read, Some(at));
    }

    pub fn set_part_state(&mut self, id: &ResourceId, state: PartState) {
        if let Some(part) = self.work.part_mut(id) {
            part.state = state;
        }
    }

    pub fn set_deletion(&mut self, id: &ResourceId, state: DeletionState) {
        if let Some(deletion) = self.work.deletion_mut(id) {
            deletion.state = state;
        }
    }
}
