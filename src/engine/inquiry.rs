//! The cause of a failure that left no failed machine: the Activity Log has it, late; a full quota shows at once.

use super::{
    Engine,
    causes::{Report, cause_of},
    shared::Logged,
    step::Step,
};
use crate::{
    model::{
        Time,
        case::Inquiry,
        cause::{Cause, Circumstances},
        decision::{Outcome, Reason},
        hint::Unexplained,
        id::ResourceId,
        signal::Evidence,
    },
    ports::StoreResult,
    rules::{
        attempt,
        backoff::{Failure, OLDEST_NEWS},
        quota, schedule,
    },
};

/// The part of a case that an inquiry works on, while the rest of the step cleans up.
pub(super) struct Questions {
    inquiry: Inquiry,
    unexplained: Vec<Unexplained>,
    cause: Option<Cause>,
    asked_since: Time,
    report: Report,
}

impl Step<'_> {
    pub fn questions(&self) -> Questions {
        Questions {
            inquiry: self.work.inquiry.clone(),
            unexplained: self.work.heard.unexplained.clone(),
            cause: self.work.cause.clone(),
            asked_since: self.work.heard_at.unwrap_or(self.now()),
            report: Report::default(),
        }
    }

    pub fn take_answers(&mut self, answers: Questions) {
        (self.work.inquiry, self.work.heard.unexplained, self.work.cause) =
            (answers.inquiry, answers.unexplained, answers.cause);
        self.take_report(answers.report);
    }
}

impl Engine {
    pub(super) async fn inquire(&self, resource: ResourceId, mut open: Questions) -> StoreResult<Questions> {
        let now = self.now();
        let due = open.inquiry.next.take_if(|next| *next <= now).is_some();
        let Some(known) = open.inquiry.circumstances.clone().filter(|_| due) else { return Ok(open) };
        let asked = open.unexplained.len();
        open.unexplained.retain(|failure| now - failure.at <= OLDEST_NEWS);
        let mut gave_up = open.unexplained.len() < asked;
        if !open.unexplained.is_empty() {
            self.ask_usages(&known, &mut open).await?;
            let timing = &self.policy().timing;
            let deadline = open.asked_since + timing.cause_timeout;
            match self.shared_log(&resource.group_path()).await {
                None => open.inquiry.next = Some(now + timing.poll),
                Some(log) => {
                    self.read_log(log.as_ref().map_or(&[], |log| &log.value), &known, &mut open).await?;
                    let next = now + schedule::retry_after_waiting(timing, now - open.asked_since);
                    open.inquiry.next = (now < deadline).then_some(next.min(deadline));
                }
            }
        }
        if open.inquiry.next.is_none() || open.unexplained.is_empty() {
            gave_up |= !std::mem::take(&mut open.unexplained).is_empty();
            open.inquiry.next = None;
        }
        if gave_up {
            let sentence = "The Activity Log did not give a failure's cause while it was still news.";
            open.report.notes.push((Outcome::NoSignal, Reason::CauseNotFound, sentence.into()));
        }
        Ok(open)
    }

    /// A full quota is worth a signal even if it is not this failure's cause, so the log is still asked.
    async fn ask_usages(&self, known: &Circumstances, open: &mut Questions) -> StoreResult<()> {
        let unchecked =
            |failure: &&Unexplained| open.inquiry.ask_usages && Some(failure.at) > open.inquiry.usages_until;
        let Some((newest, location)) = open.unexplained.first().filter(unchecked).zip(known.location.as_deref()) else {
            return Ok(());
        };
        let Ok(usages) = self.shared_usages(&known.subscription, location).await else { return Ok(()) };
        let sizes = self.shared_sizes(&known.subscription, known.size.as_ref().and(Some(location))).await;
        let failure = |diagnosis| Failure {
            diagnosis,
            circumstances: known.clone(),
            resource: newest.resource.to_string(),
            at: newest.at,
            evidence: Evidence::Usages,
        };
        let failures = quota::full(&usages.value, known, &sizes.value).into_iter().map(failure).collect();
        self.signal(failures, &mut open.report).await?;
        if usages.at >= newest.at {
            open.inquiry.usages_until = Some(newest.at);
        }
        Ok(())
    }

    async fn read_log(&self, log: &[Logged], known: &Circumstances, open: &mut Questions) -> StoreResult<()> {
        let mut failures = Vec::new();
        for unexplained in std::mem::take(&mut open.unexplained) {
            let correlated = |entry: &Logged| {
                unexplained.correlation.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&entry.correlation))
            };
            let entries = log.iter().filter(|entry| entry.resource == unexplained.resource && correlated(entry));
            // One failure can be logged twice, once as a bare wrapper. Faults are ordered with the vaguest last.
            let Some(entry) = entries.min_by_key(|entry| entry.diagnosis.fault) else {
                open.unexplained.push(unexplained);
                continue;
            };
            let failure = Failure {
                diagnosis: entry.diagnosis.clone(),
                circumstances: attempt::of_logged(&unexplained, known),
                resource: unexplained.resource.to_string(),
                at: unexplained.at,
                evidence: Evidence::ActivityLog,
            };
            if !attempt::is_echo(&unexplained, &cause_of(&failure), &open.inquiry) {
                failures.push(failure);
            }
        }
        let counted_until = open.inquiry.counted_until;
        failures
            .iter()
            .filter(|failure| Some(failure.at) > counted_until)
            .for_each(|failure| self.count_failure(failure));
        open.inquiry.counted_until = counted_until.max(failures.first().map(|failure| failure.at));
        open.cause = failures.first().map(cause_of).or(open.cause.take());
        self.signal(failures, &mut open.report).await
    }
}
