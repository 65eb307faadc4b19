//! Reads the Activity Log's last days and what exists today, and has the rules replay them. It changes nothing.

use std::{cell::RefCell, collections::BTreeMap};

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    azure::Arm,
    model::{
        azure::{ResourceId, ScopePath, WriteEntry},
        policy::Policy,
    },
    patience::patiently,
    ports::{Cloud, CloudError, CloudResult},
    rules::backtest::{self, Findings, Today, Writes},
};

#[derive(Serialize)]
pub struct Report {
    pub days: u32,
    #[serde(flatten)]
    pub findings: Findings,
    /// What could not be read. If there is any, the report is partial.
    pub unread: Vec<String>,
}

pub struct Backtester<'a> {
    pub arm: &'a Arm,
    pub policy: &'a Policy,
    pub days: u32,
}

impl Backtester<'_> {
    /// `progress` hears how many of how many days have been read. The client keeps to the log's rate limit.
    pub async fn run(
        &self,
        scopes: &[ScopePath],
        is_wanted: impl Fn(&ResourceId) -> bool,
        progress: impl Fn(usize, usize),
    ) -> CloudResult<Report> {
        let (writes, mut today, mut unread) = (RefCell::<Writes>::default(), Today::default(), Vec::new());
        let clock = &*self.arm.clock();
        let (now, days) = (self.arm.clock().now(), self.days as usize);
        // Azure refuses a query that begins over 90 days ago, so the oldest day comes first and begins a little late.
        let earliest = now - TimeDelta::days(90) + TimeDelta::hours(1);
        for day in 0..days {
            progress(day, days);
            let from = now - TimeDelta::days((days - day) as i64);
            let (from, to) = (from.max(earliest), from + TimeDelta::days(1));
            for scope in scopes {
                let add = |entry: WriteEntry| {
                    if is_wanted(&entry.resource) {
                        writes.borrow_mut().add(entry);
                    }
                };
                let read = patiently(clock, || self.arm.visit_writes(scope, from, to, add)).await;
                note(read, &format!("the log of {scope} from {}", from.format("%F %R")), &mut unread)?;
            }
        }
        for scope in scopes {
            let vms =
                note(patiently(clock, || self.arm.vms(scope)).await, &format!("the VMs of {scope}"), &mut unread)?;
            today.vms.extend(vms.into_iter().map(|vm| (vm.id.clone(), vm)));
            let sets = patiently(clock, || self.arm.scale_sets(scope)).await;
            let sets = note(sets, &format!("the scale sets of {scope}"), &mut unread)?;
            today.sets.extend(sets.into_iter().map(|set| (set.id.clone(), set)));
        }
        let attempts = backtest::attempts(writes.take(), &today, self.policy);
        let mut sizes = BTreeMap::new();
        for place in backtest::places(&attempts) {
            let listed = patiently(clock, || self.arm.sizes(&place.subscription, &place.location)).await;
            let listed = note(listed, &format!("the sizes of {}", place.location), &mut unread)?;
            sizes.insert(place, listed);
        }
        Ok(Report { days: self.days, findings: backtest::replay(&attempts, &sizes, self.policy), unread })
    }
}

/// Notes a failed read, unless nothing can be read at all.
fn note<T: Default>(read: CloudResult<T>, what: &str, unread: &mut Vec<String>) -> CloudResult<T> {
    match read {
        Err(error @ CloudError::Credential(_)) => Err(error),
        other => Ok(other.map_err(|error| unread.push(format!("{what}: {error}"))).unwrap_or_default()),
    }
}
