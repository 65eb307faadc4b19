//! The case of a part by itself. Its own failure only signals. It is a candidate only if the sweep found it orphaned.

use crate::{
    engine::{
        error::Error,
        gather::{linked, part::claim_on_orphan},
        step::Step,
    },
    model::{azure::Part, policy::Scope, time::Time},
    rules::{attempt, discovery},
};

pub async fn reconcile(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    let part = step.reader.part(&step.resource).await?;
    let claim = match part.as_ref().filter(|_| step.work.heard.orphan.is_some()) {
        Some(nic) => Some(claim_on_orphan(&step.reader, nic).await?),
        None => None,
    };
    if let Some(part) = part.as_ref().filter(|_| !step.work.heard.unexplained.is_empty()) {
        let created = linked::age(&step.reader, &part.id, Time::MIN_UTC).await.unwrap_or_default();
        for event in &mut step.work.heard.unexplained {
            event.update = attempt::part_existed_before(part, created, event.at);
        }
    }
    step.note_read();
    let (policy, now) = (step.policy(), step.now());
    step.work.prepare_inquiry(attempt::of_resource(&step.resource, part.as_ref(), scope), false, now);
    if let Some(((uid, nic), claim)) = step.work.heard.orphan.take().zip(part).zip(claim) {
        step.work.schedule.digest = Some(discovery::orphan_digest(&nic));
        // The claim is on the NIC that the sweep watched, so a successor is found to have replaced it.
        step.work.save_orphan(&Part { uid: Some(uid), ..nic }, claim, scope, policy, now);
    }
    step.work.free_parts(now);
    Ok(())
}
