//! From an approval to a request. This is the only place from which anything in Azure is changed.
//!
//! Azure has no conditional delete, so everything slow comes first: the brakes, then the saved intent. The resource
//! itself is read last, and if that read is too old by the time it could be acted on, nothing is sent.

use super::{
    chosen::Chosen,
    last_look::{self, MOST_SINGLE_READS},
};
use crate::{
    engine::{error::Error, step::Step},
    model::{
        azure::{CloudResult, ResourceId, Started},
        case::{Action, Reason},
        policy::Scope,
        time::Time,
    },
    ports::StoreResult,
    rules::{
        intent::{self, Intent},
        removal::{
            permit::{self, Permit},
            state::Development,
        },
        ruling::Approval,
    },
};

/// A slow list or one slow answer can make a last look too old, so it gets a second try at once.
const TRIES: usize = 2;

pub async fn send(step: &mut Step<'_>, mut chosen: Chosen, action: Action, scope: &Scope) -> Result<(), Error> {
    for tries_left in (0..TRIES).rev() {
        let intended = step.now();
        let Some(released) = pass_the_brakes(step, chosen, action, intended).await? else { return Ok(()) };
        let inbox = step.save().await?.unwrap_or_default();
        if released.ids().iter().any(|id| intent::is_overtaken(id, &inbox, &step.work)) {
            put_off(step, &released.ids(), Reason::StaleRead, "An event has arrived since it was judged.", intended);
            return Ok(());
        }

        let approvals = last_look::take(step, &released, intended, scope).await?;
        let (fresh, stale): (Vec<_>, Vec<_>) =
            approvals.into_iter().partition(|it| permit::is_fresh(it, intended, step.now()));
        let mut stale: Vec<_> = stale.iter().map(|approval| approval.resource().clone()).collect();
        let force = intent::is_forced(&fresh, &step.work, scope);
        if let Some(permit) = Permit::issue(fresh, action, force, intended, step.now()) {
            put_off(
                step,
                &stale,
                Reason::SetBusy,
                "It was read too long before the rest, and goes in a later batch.",
                intended,
            );
            request(step, &permit).await;
            return Ok(());
        }

        let (timing, now) = (step.timing(), step.now());
        stale.iter().for_each(|id| step.work.develop(id, Development::Withdrawn(intended), now));
        let tried_again = if tries_left > 0 { stale.len().min(MOST_SINGLE_READS) } else { 0 };
        for id in stale.split_off(tried_again) {
            step.reads.were_slow(&id, &mut step.work, timing, now);
        }
        let Some(rest) = released.only(|id| stale.contains(id)) else { break };
        chosen = rest;
    }
    Ok(())
}

/// Applies the pause, the pace and the budgets. Returns what they let through, which is then intended.
async fn pass_the_brakes(
    step: &mut Step<'_>,
    chosen: Chosen,
    action: Action,
    intended: Time,
) -> StoreResult<Option<Chosen>> {
    let Some(intent) = Intent::of(&chosen.approvals(), chosen.fleet(), &step.work, step.policy()) else {
        return Ok(None);
    };
    let braking = step.effects.brakes.apply(&intent).await?;
    let (timing, now) = (step.timing(), step.now());
    Ok(chosen.only(|id| {
        let Some((reason, sentence, until)) = braking.holds_back(id, timing, now) else {
            step.work.develop(id, Development::Intended(action, intended), now);
            return true;
        };
        step.work.develop(id, Development::Withdrawn(intended), now);
        step.work.note_wait(id, reason, sentence, until, now);
        false
    }))
}

/// An intent that is not sent is not our delete. These are judged again after a poll.
fn put_off(step: &mut Step<'_>, ids: &[ResourceId], reason: Reason, sentence: &str, intended: Time) {
    let (soon, now) = (step.now() + step.timing().poll, step.now());
    for id in ids {
        step.work.develop(id, Development::Withdrawn(intended), now);
        step.work.note_wait(id, reason, sentence, soon, now);
    }
}

/// Sends the request at once, awaiting nothing first.
async fn request(step: &mut Step<'_>, permit: &Permit) {
    let ids = || permit.approvals().iter().map(Approval::resource);
    for id in ids() {
        step.work.develop(id, Development::Sent(permit.action()), step.reader.now());
    }
    // Whose delete removed a machine or a NIC decides what becomes of its parts, so a crash must not hide this one.
    let has_parts = ids().any(|id| id.kind().is_machine() || step.work.parts.iter().any(|part| part.is_on(id)));
    let record = async {
        if has_parts {
            try_to_save(step).await;
        }
    };
    let call = async {
        let answer = step.reader.sources.cloud.execute(permit).await;
        audit(permit, &answer, step.lease.case_id());
        answer
    };
    let ((), answer) = tokio::join!(biased; record, call);
    step.work.take_answer(permit, &answer, &step.reader.policy.timing, step.reader.now());
    // Only the operation in that answer can confirm a machine's delete, and the rest of the step may fail.
    if ids().any(|id| id.kind().is_machine()) {
        try_to_save(step).await;
    }
}

/// The request is on its way whatever happens here, and the step's last save tries again.
async fn try_to_save(step: &Step<'_>) {
    if let Err(error) = step.lease.save(&step.work).await {
        tracing::warn!(%error, "could not save how far a request has got");
    }
}

fn audit(permit: &Permit, answer: &CloudResult<Started>, case: &str) {
    let answer = match answer {
        Ok(Started::TooLate) => return,
        Ok(Started::Accepted(_)) => "accepted".to_owned(),
        Ok(Started::Absent) => "already gone".to_owned(),
        Err(error) => error.to_string(),
    };
    for approval in permit.approvals() {
        let evidence = approval.evidence();
        tracing::info!(
            target: "vm_janitor::audit",
            action = ?permit.action(),
            resource = %approval.resource(),
            identity = evidence.identity,
            size = evidence.footprint.size_label(),
            address = evidence.footprint.address_label(),
            tags = %serde_json::json!(evidence.tags),
            case,
            reason = %approval.reason(),
            force = permit.force(),
            facts = approval.facts(),
            answer,
            "request sent"
        );
    }
}
