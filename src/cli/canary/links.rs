//! Following the rejection through the janitor: its event, its cause, its signal and its NIC.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::{
    bait::Bait,
    findings::{Claim, Finding, Verdict},
    setup::Setup,
};
use crate::{
    cli::output::remark,
    http::views::CaseView,
    model::{
        case::{Outcome, State},
        time::Time,
    },
};

const EVENT: Claim = Claim("event", "The rejection's event reaches the janitor.");
const CAUSE: Claim = Claim("cause", "The janitor finds its cause.");
const SIGNAL: Claim = Claim("signal", "A signal is sent.");
const NIC: Claim = Claim("nic", "The NIC is judged.");

/// An event that takes longer is not coming.
const SLOWEST_EVENT: Duration = Duration::from_secs(600);

/// Waits for the case to end, since until then it can set another hold.
pub async fn follow(setup: &Setup, bait: &Bait, rejected: Time, patience: Duration) -> Result<Vec<Finding>> {
    let began = Instant::now();
    let (mut case, mut told) = (None::<CaseView>, Vec::new());
    loop {
        // The janitor may be starting, so only the last look has to work.
        let read = setup.janitor.find(&format!("cases/{}", bait.vm.fingerprint())).await;
        let is_over = began.elapsed() >= if case.is_some() { patience } else { patience.min(SLOWEST_EVENT) };
        if read.is_ok() || is_over {
            case = read?;
        }
        let links = judge(case.as_ref(), bait, rejected);
        for link in links.iter().filter(|link| link.result == Verdict::Confirmed) {
            if !told.contains(&link.name) {
                remark(&format!("{:6.1} s  {}", link.seconds.unwrap_or_default(), link.claim));
                told.push(link.name);
            }
        }
        if is_over || case.as_ref().is_some_and(|case| case.state != State::Open) {
            return Ok(links);
        }
        tokio::time::sleep(setup.poll).await;
    }
}

/// A link that follows a broken one is untested.
fn judge(case: Option<&CaseView>, bait: &Bait, rejected: Time) -> Vec<Finding> {
    let skipped = |claim: Claim| claim.untested("An earlier link is broken.");
    let at = |time: Time, finding: Finding| Finding {
        seconds: Some((time - rejected).num_milliseconds().max(0) as f64 / 1000.0),
        ..finding
    };
    let Some(case) = case else {
        let why = "No case was opened. Check that the policy watches the group, and the event subscription's metrics.";
        return vec![EVENT.refuted(why), skipped(CAUSE), skipped(SIGNAL), skipped(NIC)];
    };
    let decisions = case.decisions.as_deref().unwrap_or_default();
    let about_cause = decisions.iter().find(|it| it.outcome == Outcome::Signal);
    let about_cause = about_cause.or(decisions.iter().find(|it| it.outcome.is_about_cause()));

    let cause = match (&case.cause, about_cause) {
        (Some(cause), Some(decision)) => {
            at(decision.at, CAUSE.confirmed(format!("It is {}: {}.", cause.class, cause.code)))
        }
        (None, Some(_)) => {
            CAUSE.refuted("Neither the usages nor the Activity Log showed it. Check the `subscription` role.")
        }
        _ => CAUSE.refuted("It was not found in time. The doctor shows whether the worker runs and may read the log."),
    };
    let signal = match about_cause {
        Some(_) if case.unsent => SIGNAL.refuted("It was saved, but a queue has not taken it. See the doctor."),
        Some(decision) if decision.outcome == Outcome::Signal => at(decision.at, SIGNAL.confirmed("")),
        Some(decision) if case.cause.is_some() => SIGNAL.refuted(format!("The janitor decided: {}.", decision.reason)),
        Some(_) | None => skipped(SIGNAL),
    };
    let of_nic = || decisions.iter().filter(|it| it.resource == bait.nic);
    let nic = match (of_nic().find(|it| it.outcome != Outcome::Wait), of_nic().next_back()) {
        (_, Some(last)) if last.outcome == Outcome::Blocked => NIC.refuted(format!("It is blocked: {}.", last.reason)),
        (Some(verdict), _) => {
            at(verdict.at, NIC.confirmed(format!("The verdict is {}: {}.", verdict.outcome, verdict.reason)))
        }
        (None, Some(last)) => NIC.refuted(format!("It is still waiting: {}.", last.reason)),
        (None, None) => NIC.refuted("The janitor did not find it. Give --nic-name one of the scope's nic_names."),
    };
    vec![at(case.opened, EVENT.confirmed("")), cause, signal, nic]
}
