//! Deterministic simulation: several production engines in virtual time, under faults chosen by a seed.
//!
//! For a while, creators fail and retry and everything that can go wrong does. Then the faults stop, and the janitor
//! must come to rest with nothing owed. `SEEDS=from..to` picks the runs; a single seed also prints its trace.

mod chaos;
mod clean;
mod creator;
mod records;
mod referee;
mod run;
mod setup;
mod stories;

use std::ops::Range;

use self::{
    referee::Referee,
    setup::{Deleter, Pace},
};
use super::support::rig::TimeDelta;

fn referee_of(seed: u64, pace: Pace, deleter: Deleter, traced: bool) -> Referee {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(run::simulate(seed, pace, deleter, traced))
}

fn seeds(by_default: u64) -> Range<u64> {
    let Ok(given) = std::env::var("SEEDS") else { return 0..by_default };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a seed, or from..to");
    given.split_once("..").map_or_else(|| number(&given)..number(&given) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn nothing_that_worked_is_deleted_and_nothing_is_left() {
    run_seeds(seeds(100), Deleter::Janitor);
}

#[test]
fn clean_deletes_only_what_it_has_shown_and_never_what_has_worked() {
    run_seeds(seeds(60), Deleter::Clean);
}

fn run_seeds(seeds: Range<u64>, deleter: Deleter) {
    let (mut failed, mut total) = (Vec::new(), referee::Counts::default());
    for seed in seeds.clone() {
        let referee = referee_of(seed, Pace::Real, deleter, seeds.clone().count() == 1);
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
}

/// Measures what Azure's lack of a conditional delete leaves, where machines start in no time and a process can stall
/// with a request on the wire. Harm is counted here, and must still come only from a change after the last read.
#[test]
fn what_remains_with_instant_machines_and_stalls_in_mid_request() {
    let (seeds, mut total) = (seeds(30), referee::Counts::default());
    for seed in seeds.clone() {
        let referee = referee_of(seed, Pace::Instant, Deleter::Janitor, seeds.clone().count() == 1);
        referee.trace.iter().flatten().for_each(|line| println!("{line}"));
        assert_eq!(referee.foreseeable_harm, [""; 0], "SEEDS={seed}");
        total.add(referee.counts);
    }
    report(&seeds, &mut total);
    assert!(seeds.count() < 30 || !total.gaps.is_empty(), "nothing was deleted");
}

fn report(seeds: &Range<u64>, total: &mut referee::Counts) {
    total.gaps.sort();
    let referee::Counts { gaps, mishaps, working_hit, starting_hit, parts_refused, unproven_left } = total;
    let gap =
        |share: usize| gaps.get(gaps.len().saturating_sub(1) * share / 100).map_or(0, TimeDelta::num_milliseconds);
    println!("seeds {seeds:?}: {mishaps} faults injected, {} deletes", gaps.len());
    println!(
        "after a change since the last read: {working_hit} hit a working machine, {starting_hit} one that was starting,"
    );
    println!("and {parts_refused} a part that Azure then refused; {unproven_left} resources stayed for want of proof");
    println!("from last read to delete: median {} ms, p99 {} ms, longest {} ms", gap(50), gap(99), gap(100));
}

#[test]
fn a_seed_replays_exactly() {
    let trace = referee_of(7, Pace::Real, Deleter::Janitor, true).trace.unwrap();
    assert!(trace.len() > 100);
    assert_eq!(referee_of(7, Pace::Real, Deleter::Janitor, true).trace.unwrap(), trace);
}
