//! Looking for the cause of failures that no machine shows: in what a deployment has told, the usages, and the log.

use super::signal;
use crate::{
    engine::{cloud::Wait, error::Error, gather::background::log_between, signals::may_still_come, step::Step},
    model::{
        azure::{CloudError, Place},
        case::Heard,
        policy::Scope,
        signal::{Evidence, Failure},
    },
    rules::{
        attempt,
        machine::creation::CREATION_WINDOW,
        signals::{
            causes::{self, Causes, Consequences},
            quota,
        },
    },
};

/// Does nothing unless the inquiry is due.
pub async fn pursue(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    if !step.work.begin_inquiry(&step.resource, step.reads, step.reader.now()) {
        return Ok(());
    }
    act_on(step, causes::told(&step.work, false), scope).await?;
    let waits_for_usages = ask_usages(step).await?;
    if step.work.heard.unexplained.is_empty() {
        return Ok(());
    }
    let log = step.reader.sources.shared.log(&step.resource.group_path(), Wait::Briefly).await;
    let next = match log {
        Err(CloudError::Slow) => Some(step.now() + step.timing().poll),
        Ok(_) | Err(_) => causes::next_try(&step.work, waits_for_usages, step.timing(), step.now()),
    };
    if let Ok(log) = log {
        act_on(step, causes::logged(&step.resource, &step.work, &log.value, step.policy()), scope).await?;
    }
    step.work.end_inquiry(&step.resource, next, step.reader.now());
    Ok(())
}

pub async fn act_on(step: &mut Step<'_>, mut causes: Causes, scope: &Scope) -> Result<(), Error> {
    for (event, failure) in &mut causes.found {
        if causes::lacks_its_request(event, failure, scope)
            && let Ok(Some(log)) =
                log_between(&step.reader, &event.resource.group_path(), event.at - CREATION_WINDOW, event.at).await
            && let Some(requested) = causes::requested(event, &log.value)
        {
            failure.circumstances =
                attempt::of_requested(&event.resource, requested, failure.circumstances.clone(), scope);
        }
    }
    for told in &causes.to_tell {
        step.effects.intake.notify(&told.resource, &Heard::from(told.clone())).await?;
    }
    let Consequences { failures, counted, rejections } = step.work.take_causes(causes, scope);
    signal::strike(step, failures, &counted).await?;
    if !rejections.is_empty() {
        step.reader.sources.pools.add_rejections(&step.resource.group_path(), &rejections).await?;
    }
    Ok(())
}

/// A full quota is worth a signal even if it is not this failure's cause. Says whether an answer may still come.
async fn ask_usages(step: &mut Step<'_>) -> Result<bool, Error> {
    let Some((event, asked)) = causes::to_check_against_usages(&step.work) else { return Ok(false) };
    let Some(location) = &asked.location else { return Ok(false) };
    let (shared, place) = (&step.reader.sources.shared, Place::new(&asked.subscription, location));
    let sizes =
        async { if asked.size.is_some() { shared.sizes(&place, Wait::Briefly).await.map(Some) } else { Ok(None) } };
    let (usages, sizes) = tokio::join!(shared.usages(&place, Wait::Briefly), sizes);
    let lacks_detail = may_still_come(&usages) || may_still_come(&sizes);
    let Ok(usages) = usages else { return Ok(lacks_detail) };

    let sizes = sizes.ok().flatten();
    let failure = |diagnosis| Failure {
        diagnosis,
        circumstances: asked.clone(),
        resource: event.resource.to_string(),
        at: event.at,
        evidence: Evidence::Usages,
    };
    let full = quota::full(&usages.value, asked, sizes.as_ref().map_or(&[], |sizes| &sizes.value));
    let (failures, failed_at) = (full.into_iter().map(failure).collect(), event.at);
    signal::strike(step, failures, &[]).await?;
    if usages.at >= failed_at && !lacks_detail {
        step.work.signalling.inquiry.usages_until = Some(failed_at);
    }
    Ok(lacks_detail)
}
