//! Ten schedulers hunt through ten candidates for an hour: by the janitor's word, or each with its own backoff.
//!
//! `src/tests/README.md` has the method, and `docs/testing.md` the result. `HUNTS=20` sets the number of seeds.

use std::{cell::RefCell, collections::BTreeSet};

use fastrand::Rng;

use crate::{model::time::Time, tests::support::rig::*};

const SCHEDULERS: usize = 10;
const HOUR: TimeDelta = TimeDelta::hours(1);
const FAMILIES: [&str; 3] = ["standardDSv5Family", "standardESv5Family", "Standard NCASv3_T4 Family"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shortage {
    StockOuts,
    Quotas,
}

#[derive(Debug, Default)]
struct Score {
    refusals: usize,
    /// Each scheduler's wait for each machine. One that is still waiting after the hour counts until then.
    waits: Vec<TimeDelta>,
}

impl Score {
    fn mean_wait(&self) -> f64 {
        self.waits.iter().map(|wait| wait.as_seconds_f64()).sum::<f64>() / self.waits.len() as f64
    }
}

/// Three sizes in three zones, and the first in none.
fn candidates() -> Vec<Order> {
    let sizes = ["Standard_NC4as_T4_v3", "Standard_E8s_v5", "Standard_D8s_v5"];
    let order =
        |size: &str, zone: Option<u8>| Order { size: size.into(), zone: zone.map(|it| it.to_string()), ..healthy("") };
    let zonal = sizes.iter().flat_map(|size| (1..=3).map(|zone| order(size, Some(zone))));
    zonal.chain([order(sizes[0], None)]).collect()
}

/// Each minute, each candidate or family is drawn anew with a chance of one in ten.
async fn shift(rig: &Rig, shortage: Shortage, mut random: Rng) {
    let mut short = BTreeSet::new();
    let (count, share) = if shortage == Shortage::StockOuts { (10, 0.85) } else { (FAMILIES.len(), 0.6) };
    for minute in 0..HOUR.num_minutes() {
        for index in 0..count {
            let (is_drawn, is_short) = (random.u8(..10) == 0 || minute == 0, random.f64() < share);
            if is_drawn {
                _ = if is_short { short.insert(index) } else { short.remove(&index) };
            }
        }
        let place =
            |index: &usize| (candidates()[*index].size.clone(), candidates()[*index].zone.clone().unwrap_or_default());
        match shortage {
            Shortage::StockOuts => rig.world().conditions.stock_outs = short.iter().map(place).collect(),
            Shortage::Quotas => {
                rig.world().conditions.quotas = short.iter().map(|it| (FAMILIES[*it].into(), (64, 64))).collect()
            }
        }
        rig.wait(minutes(1)).await;
    }
}

struct Scheduler<'a> {
    rig: &'a Rig,
    number: usize,
    asks_the_janitor: bool,
    /// By candidate: until when it is held, and for how long it was. This is cluster-autoscaler's rule.
    own_backoffs: [Option<(Time, TimeDelta)>; 10],
}

impl Scheduler<'_> {
    async fn pick(&self) -> Option<usize> {
        if !self.asks_the_janitor {
            return self.own_backoffs.iter().position(|held| held.is_none_or(|(until, _)| until <= self.rig.now()));
        }
        let asked: Vec<_> = candidates().iter().map(|order| (about(order), 1)).collect();
        self.rig.engine.advisor.choose(&asked).await.unwrap().iter().position(|choice| choice.go)
    }

    /// Says whether it got a machine. A quota refuses in 2 s, and an allocation takes 30 s either way.
    async fn request(&mut self, index: usize) -> bool {
        let (rig, name) = (self.rig, format!("s{}-{}", self.number, self.rig.now().timestamp()));
        let order = Order { name, cascade: true, ..candidates().swap_remove(index) };
        let correlation = rig.world().unique();
        let (event, error) = rig.world().order_as(&order, correlation, rig.now());
        rig.memory.clock.sleep_until(event.at.max(rig.now() + seconds(2))).await;
        if self.asks_the_janitor {
            if let Some(error) = &error {
                rig.engine.holds.report(&report_of(&order, error)).await.unwrap();
            }
            rig.send(&event).await;
        }
        let hold = self.own_backoffs[index].map_or(minutes(5), |(_, last)| (last * 2).min(minutes(30)));
        self.own_backoffs[index] = error.as_ref().map(|_| (rig.now() + hold, hold));
        error.is_none()
    }

    /// It starts within the first half hour, and wants another machine two to ten minutes after each.
    async fn hunt(mut self, mut random: Rng, score: &RefCell<Score>) {
        let (rig, end) = (self.rig, self.rig.now() + HOUR);
        rig.wait(seconds(random.i64(0..1800))).await;
        while rig.now() < end {
            let wanted = rig.now();
            while rig.now() < end {
                match self.pick().await {
                    Some(index) if self.request(index).await => break,
                    Some(_) => score.borrow_mut().refusals += 1,
                    None => rig.wait(seconds(10)).await,
                }
            }
            score.borrow_mut().waits.push(rig.now() - wanted);
            rig.wait(seconds(random.i64(120..600))).await;
        }
    }
}

async fn play(seed: u64, shortage: Shortage, asks_the_janitor: bool, score: &RefCell<Score>) {
    let (rig, mut random) = (Rig::new("mode = \"report\""), Rng::with_seed(seed));
    rig.world().conditions.quotas.clear();
    rig.world().conditions.create_ms = 30_000;
    let mut janitor = rig.serve(1);
    if asks_the_janitor {
        janitor.spawn(rig.engine.worker.clone().run_timer(Default::default()));
    }
    let shifting = shift(&rig, shortage, random.fork());
    let scheduler = |number| Scheduler { rig: &rig, number, asks_the_janitor, own_backoffs: [None; 10] };
    let hunts = (0..SCHEDULERS).map(|number| scheduler(number).hunt(random.fork(), score));
    futures::future::join(shifting, futures::future::join_all(hunts)).await;
}

#[tokio::test(start_paused = true)]
async fn schedulers_that_ask_the_janitor_are_refused_less_often() {
    let seeds = std::env::var("HUNTS").map_or(1, |count| count.parse().unwrap());
    for shortage in [Shortage::StockOuts, Shortage::Quotas] {
        let [alone, asking] = [(); 2].map(|()| RefCell::<Score>::default());
        for seed in 0..seeds {
            play(seed, shortage, false, &alone).await;
            play(seed, shortage, true, &asking).await;
        }
        let [alone, asking] = [alone, asking].map(RefCell::into_inner);
        for (who, score) in [("alone", &alone), ("asking", &asking)] {
            let (refusals, machines) = (score.refusals, score.waits.len());
            println!(
                "{shortage:?}, {who}: {refusals} refusals, {machines} waits of {:.0} s on average",
                score.mean_wait()
            );
        }
        assert!(asking.refusals < alone.refusals);
    }
}
