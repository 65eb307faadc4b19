//! Announcing backoffs: striking one for a failure, and clearing one that a success disproves.

use std::collections::BTreeMap;

use crate::{
    engine::{
        cloud::Wait,
        error::Error,
        gather::Reader,
        signals::{Proposal, propose_with_detail},
        step::Step,
    },
    model::{
        azure::{Machine, Place},
        case::{Outcome, Reason},
        policy::Scope,
        signal::{Class, Failure},
        time::Time,
    },
    ports::StoreResult,
    rules::{
        attempt,
        signals::{announcement::Announcement, backoff, pool_review::PoolReview, question::Question, shown},
    },
};

/// Sends again what has not reached every queue.
pub async fn resend(step: &mut Step<'_>) -> Result<(), Error> {
    for key in step.work.signalling.unsent.clone() {
        announce(step, Announcement::Resend { key }).await?;
    }
    Ok(())
}

/// Strikes one backoff for each key that these failures share. `counted` are the new failures, for the tally.
pub async fn strike(step: &mut Step<'_>, failures: Vec<Failure>, counted: &[(Time, Class)]) -> Result<(), Error> {
    let mut newest = BTreeMap::<String, (Proposal, Failure)>::new();
    for failure in failures {
        if let Some(why) = failure.silence(step.now()) {
            let sentence = format!("{} is not signalled: {why}.", failure.diagnosis.code);
            step.work.note(&step.resource, Outcome::NoSignal, Reason::NotSignalled, sentence, step.reader.now());
            continue;
        }
        for failure in failure.by_zone() {
            let Some(proposal) = propose(&step.reader, &failure).await else { continue };
            if newest.get(&proposal.backoff.key).is_none_or(|(_, other)| other.at <= failure.at) {
                newest.insert(proposal.backoff.key.clone(), (proposal, failure));
            }
        }
    }
    counted.iter().for_each(|(at, class)| step.effects.tally.count(*at, *class));
    for (key, (proposal, failure)) in newest {
        if !step.struck.insert((key.clone(), failure.at)) {
            continue;
        }
        if proposal.lacks_detail {
            step.work.signalling.undetailed.entry(key).or_insert(failure);
        }
        announce(step, Announcement::Strike(Box::new(proposal.backoff))).await?;
    }
    Ok(())
}

/// Signals again each failure whose detail has come since its first signal, and forgets those that are no news any more.
pub async fn add_detail(step: &mut Step<'_>) -> Result<(), Error> {
    for (key, failure) in std::mem::take(&mut step.work.signalling.undetailed) {
        match propose(&step.reader, &failure).await {
            Some(proposal) if proposal.lacks_detail => _ = step.work.signalling.undetailed.insert(key, failure),
            Some(proposal) => announce(step, Announcement::Strike(Box::new(proposal.backoff))).await?,
            None => {}
        }
    }
    Ok(())
}

async fn propose(reader: &Reader<'_>, failure: &Failure) -> Option<Proposal> {
    propose_with_detail(failure, &reader.sources.shared, reader.policy, &*reader.sources.clock).await
}

/// Clears the shortages that a machine disproves by having been created since they were seen.
pub async fn clear_shortages(step: &mut Step<'_>, machines: &[Machine], scope: &Scope) -> Result<(), Error> {
    let successes = shown::successes(machines, &step.work.heard, step.now());
    if successes.is_empty() {
        return Ok(());
    }
    let in_force = step.effects.in_force.list().await?;
    let mut newest_proof = BTreeMap::new();
    for &(machine, created) in &successes {
        let Some(mut question) = Question::of_machine(machine, &attempt::pool_of(machine, scope)) else { continue };
        let disproved: Vec<_> = in_force.iter().filter(|it| backoff::is_disproved(it, created)).cloned().collect();
        // Only the newest member of each zone is read: a guess at its size could clear a backoff that is still true.
        let is_newest = || {
            successes.iter().all(|(other, at)| other.zone != machine.zone || (*at, &other.id) <= (created, &machine.id))
        };
        if question.size.is_none() && !disproved.is_empty() && is_newest() {
            question.size = size_of(&step.reader, machine).await;
        }
        let sizes = match question.needs_sizes_of(&disproved) {
            Some(location) => step
                .reader
                .sources
                .shared
                .sizes(&Place::new(&question.subscription, location), Wait::Briefly)
                .await
                .ok(),
            None => None,
        };
        for backoff in question.answer(&disproved, sizes.as_ref().map_or(&[], |sizes| &sizes.value)).backoffs {
            let newest = newest_proof.entry(backoff.key).or_insert(created);
            *newest = created.max(*newest);
        }
    }
    for (key, created) in newest_proof {
        announce(step, Announcement::Disprove { key, created }).await?;
    }
    Ok(())
}

/// For a Flexible member whose list left it out.
pub async fn size_of(reader: &Reader<'_>, member: &Machine) -> Option<String> {
    reader.machine(&member.id).await.ok()?.filter(|read| read.vm_id == member.vm_id)?.size
}

/// Freezes or thaws a pool, if what is known of its deletes calls for that.
pub async fn review_pool(step: &mut Step<'_>, review: &PoolReview) -> Result<(), Error> {
    if let Some(announced) = step.reader.sources.pools.review(review).await? {
        step.work.note_announced(&step.resource, &announced, step.reader.now());
    }
    Ok(())
}

async fn announce(step: &mut Step<'_>, announcement: Announcement) -> StoreResult<()> {
    let announced = step.effects.outbox.announce(announcement).await?;
    step.work.note_announced(&step.resource, &announced, step.reader.now());
    if let Some(announced) = step.effects.holds.call_a_person_if_lasting(&announced).await? {
        step.work.note_announced(&step.resource, &announced, step.reader.now());
    }
    Ok(())
}
