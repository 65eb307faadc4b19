//! From a failure to its backoff, with as much detail as Azure gives in a moment.

use crate::{
    engine::cloud::{SharedReads, Wait},
    model::{
        azure::{CloudError, CloudResult, Place},
        policy::Policy,
        signal::{Backoff, Failure},
    },
    ports::Clock,
    rules::signals::{backoff, quota},
};

pub struct Proposal {
    pub backoff: Backoff,
    /// The sizes or the quota's figures could not be read, and may still come.
    pub lacks_detail: bool,
}

/// `None` if the failure signals nothing. Without the sizes a signal holds less, but it still goes.
pub async fn propose_with_detail(
    failure: &Failure,
    shared: &SharedReads,
    policy: &Policy,
    clock: &dyn Clock,
) -> Option<Proposal> {
    let is_worth_a_read = failure.class().is_shortage() && failure.silence(clock.now()).is_none();
    let Some(location) = failure.location().filter(|_| is_worth_a_read) else {
        return Some(Proposal { backoff: backoff::propose(failure, &[], policy, clock.now())?, lacks_detail: false });
    };
    let place = Place::new(&failure.circumstances.subscription, location);
    let usages = async {
        match quota::lacks_figures(&failure.diagnosis) {
            true => shared.usages(&place, Wait::Briefly).await.map(Some),
            false => Ok(None),
        }
    };
    let (usages, sizes) = tokio::join!(usages, shared.sizes(&place, Wait::Briefly));
    let mut failure = failure.clone();
    if let Ok(Some(usages)) = &usages {
        quota::fill_figures(&mut failure.diagnosis, &usages.value);
    }
    let backoff = backoff::propose(&failure, sizes.as_ref().map_or(&[], |sizes| &sizes.value), policy, clock.now())?;
    Some(Proposal { backoff, lacks_detail: may_still_come(&usages) || may_still_come(&sizes) })
}

pub fn may_still_come<T>(read: &CloudResult<T>) -> bool {
    read.as_ref().is_err_and(|error| !matches!(error, CloudError::Refused { .. }))
}
