//! Deterministic simulation: several production engines in virtual time, under faults chosen by a seed.
//!
//! For a while, creators act out stories or make random calls, and everything that can go wrong does. Then the faults stop, and the janitor
//! must come to rest with nothing owed. `SEEDS=from..to` picks the runs; a single seed also prints its trace.

mod chaos;
mod clean;
mod creator;
mod holds;
mod mishaps;
mod records;
mod referee;
mod run;
mod setup;
mod stories;
mod totals;
mod truth;
mod unscripted;

use std::ops::Range;

use self::{
    referee::{Counts, Referee},
    setup::{Deleter, Pace, Trial},
};
use super::support::rig::TimeDelta;

const STORIES: Trial = Trial { pace: Pace::Real, deleter: Deleter::Janitor, is_scripted: true };
const NO_STORY: Trial = Trial { is_scripted: false, ..STORIES };

fn referee_of(seed: u64, trial: Trial, traced: bool) -> Referee {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(run::simulate(seed, trial, traced))
}

fn seeds(by_default: u64) -> Range<u64> {
    let Ok(given) = std::env::var("SEEDS") else { return 0..by_default };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a seed, or from..to");
    given.split_once("..").map_or_else(|| number(&given)..number(&given) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn nothing_that_worked_is_deleted_and_nothing_is_left() {
    let total = run_seeds(seeds(60), STORIES);
    assert!(total.doomed < 300 || total.excused * 100 <= total.doomed * 4, "too many leaks are excused");
}

#[test]
fn random_calls_lose_nothing_that_has_worked() {
    let total = run_seeds(seeds(60), NO_STORY);
    assert!(total.removed < 200 || total.leftovers < total.removed, "too many leftovers stay");
}

#[test]
fn clean_deletes_only_what_it_has_shown_and_never_what_has_worked() {
    run_seeds(seeds(30), Trial { deleter: Deleter::Clean, ..STORIES });
    run_seeds(seeds(30), Trial { deleter: Deleter::Clean, ..NO_STORY });
}

/// Measures what Azure's lack of a conditional delete leaves, where machines start in no time and a process can stall
/// with a request on the wire. Harm that comes from a change after the last read is counted here, and is no fault.
#[test]
fn what_remains_with_instant_machines_and_stalls_in_mid_request() {
    run_seeds(seeds(30), Trial { pace: Pace::Instant, ..STORIES });
}

fn run_seeds(seeds: Range<u64>, trial: Trial) -> Counts {
    let (mut failed, mut total) = (Vec::new(), Counts::default());
    for seed in seeds.clone() {
        let referee = referee_of(seed, trial, seeds.clone().count() == 1);
        referee.trace.iter().flatten().for_each(|line| println!("{line}"));
        if !referee.faults.is_empty() {
            println!("SEEDS={seed} fails: {:#?}", referee.faults);
            failed.push(seed);
        }
        total.add(referee.counts);
    }
    report(&seeds, &mut total);
    assert_eq!(failed, [0; 0], "replay one with SEEDS=<seed> cargo test --lib <this test> -- --nocapture");
    assert!(seeds.clone().count() < 10 || total.gaps.len() * 2 > seeds.count(), "hardly anything was deleted");
    total
}

fn report(seeds: &Range<u64>, total: &mut Counts) {
    total.gaps.sort();
    let Counts { gaps, mishaps, working_hit, starting_hit, parts_refused, .. } = total;
    let gap =
        |share: usize| gaps.get(gaps.len().saturating_sub(1) * share / 100).map_or(0, TimeDelta::num_milliseconds);
    println!("seeds {seeds:?}: {mishaps} faults injected, {} deletes", gaps.len());
    println!(
        "after a change since the last read: {working_hit} hit a working machine, {starting_hit} one that was starting,"
    );
    println!("and {parts_refused} a part that Azure then refused");
    println!("from last read to delete: median {} ms, p99 {} ms, longest {} ms", gap(50), gap(99), gap(100));
    let Counts { unavoidable, doomed, excused, removed, leftovers, .. } = total;
    println!("wrong deletes that no read could prevent: {unavoidable:?}");
    println!(
        "{excused} of {doomed} that must go stayed for an injected fault; {removed} went, and {leftovers} leftovers stayed"
    );
}

#[test]
fn a_seed_replays_exactly() {
    for trial in [STORIES, NO_STORY] {
        let trace = referee_of(7, trial, true).trace.unwrap();
        assert!(trace.len() > 100);
        assert_eq!(referee_of(7, trial, true).trace.unwrap(), trace);
    }
}
