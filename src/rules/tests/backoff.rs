//! A backoff's content and life, and the questions that it answers.

use super::{
    fixtures::*,
    table::{backoff_for, failure, proposal},
};
use crate::{
    model::{
        azure::{Machine, ScaleSet},
        signal::{Backoff, Class, Diagnosis, Evidence, Failure, Fault, Quota},
    },
    rules::signals::{
        backoff::{clear, strike},
        question::{Asked, Question},
        table::holds,
    },
};

#[test]
fn a_backoff_tells_of_its_failure() {
    let mut failure = Failure { at: at(-1800), ..failure(Fault::FamilyQuota) };
    failure.circumstances.location = None;
    let it = proposal(&failure).unwrap();
    assert_eq!(it.key, "quota|s|location=eastus|family=standarddsv5family|priority=regular");
    assert_eq!([it.code, it.resource, it.pool], ["OperationNotAllowed", "vm", &pool("blue").to_string()]);
    assert_eq!((it.failed_at, it.evidence), (at(-1800), Evidence::InstanceView));
    assert_eq!(it.quota, Some(Quota { limit: Some(1000), usage: Some(996), requested: Some(8) }));
    assert_eq!(it.sizes.unwrap(), ["Standard_D8s_v5", "Standard_D16s_v5"]);
    assert_eq!(backoff_for(Fault::ZonalStockOut).sizes.unwrap(), ["Standard_D8s_v5", "Standard_D16s_v5"]);
    assert_eq!(
        proposal(&Failure { diagnosis: Diagnosis::bare(Fault::OtherQuota, "a"), ..failure.clone() }).unwrap().quota,
        None
    );
    assert_eq!(Failure { at: at(-1801), ..failure }.silence(now()), Some("it is over 30 minutes old"));
}

#[test]
fn only_a_cores_quota_of_zero_is_hopeless() {
    let with_no_quota = |fault| {
        let mut failure = failure(fault);
        failure.diagnosis.quota.limit = Some(0);
        proposal(&failure).map(|it| (it.until, it.needs_person, it.quota.is_some())).unwrap()
    };
    assert_eq!(with_no_quota(Fault::SpotQuota), (at(3600), true, true));
    assert_eq!(with_no_quota(Fault::OtherQuota), (at(600), false, true));
    assert_eq!(with_no_quota(Fault::ZonalStockOut), (at(300), false, false));
}

#[test]
fn a_failure_after_a_hold_doubles_it_until_three_quiet_hours_have_passed() {
    let earlier = Backoff { sequence: 7, failed_at: at(-300), until: now(), ..backoff_for(Fault::ZonalStockOut) };
    let next = |strikes, failed_at, since: i64| {
        let proposed =
            Backoff { failed_at: at(failed_at), since: at(since), until: at(since + 300), ..earlier.clone() };
        let next = strike(Some(&Backoff { strikes, ..earlier.clone() }), &proposed, &policy(""))?;
        Some((next.sequence, next.strikes, (next.until - next.since).num_minutes()))
    };
    assert_eq!([next(1, -1, 9), next(1, 5, -1)], [None; 2]);
    assert_eq!([next(1, 0, 9), next(2, 0, 9), next(99, 0, 9)], [(8, 2, 10), (8, 3, 20), (8, 100, 60)].map(Some));
    assert_eq!([next(2, 10_799, 10_800), next(2, 10_800, 10_800)], [(8, 3, 20), (8, 1, 5)].map(Some));
    let cleared = Backoff { until: at(-300), ..earlier.clone() };
    assert_eq!(strike(Some(&cleared), &earlier, &policy("")), None, "a failure counts once");
    assert_eq!(clear(&earlier, at(-1)).map(|it| (it.sequence, it.until)), Some((8, at(-1))));
    assert_eq!(clear(&earlier, now()), None);
}

#[test]
fn a_policy_can_change_either_end_of_a_hold() {
    let span = |class, keys: &str| {
        let holds = holds(class, false, &policy(keys));
        (holds.first.num_minutes(), holds.longest.num_minutes())
    };
    assert_eq!([span(Class::SkuUnavailable, ""), span(Class::Frozen, "")], [(60, 1380), (15, 15)]);
    assert_eq!(span(Class::Capacity, "[backoff.capacity]\nfirst = \"2h\""), (120, 120));
    assert_eq!(span(Class::Capacity, "[backoff.capacity]\nlongest = \"1m\""), (1, 1));
}

fn in_force(fault: Fault, zone: Option<&str>, until: i64) -> Backoff {
    let mut backoff = Backoff { until: at(until), ..backoff_for(fault) };
    (backoff.applies_to.subscription, backoff.applies_to.zone) = (SUBSCRIPTION.into(), zone.map(Into::into));
    backoff
}

#[test]
fn a_set_is_held_until_the_first_of_its_zones_opens() {
    let held =
        [("1", 60), ("1", 200), ("2", 100), ("3", 900)].map(|it| in_force(Fault::ZonalStockOut, Some(it.0), it.1));
    let answer = |held| {
        let answer = Asked::of_set(&set()).question(Some(&set())).answer(held, &[]);
        (answer.go, answer.until, answer.backoffs.len())
    };
    assert_eq!([answer(&held), answer(&held[..2])], [(false, Some(at(100)), 3), (true, None, 2)]);
    assert!(!Question::of_machine(&failed(), &pool("a")).unwrap().answer(&held, &[]).go);
    assert_eq!(Question::of_machine(&Machine { priority: None, ..failed() }, &pool("a")), None);
}

#[test]
fn a_familys_quota_that_lists_no_sizes_is_matched_through_the_sizes_known_now() {
    let quota = [Backoff { sizes: Some(vec![]), ..in_force(Fault::FamilyQuota, None, 60) }];
    let ask =
        |size: Option<&str>| Asked::of_set(&set()).question(Some(&ScaleSet { size: size.map(Into::into), ..set() }));
    let go =
        ["Standard_D8s_v5", "Standard_D4s_v5", "Standard_E8s_v5"].map(|it| ask(Some(it)).answer(&quota, &sizes()).go);
    assert_eq!(go, [false, true, true]);
    let needs = |size, in_force: &[Backoff]| ask(size).needs_sizes_of(in_force).map(str::to_owned);
    assert_eq!([needs(Some("any"), &quota), needs(None, &quota)], [text("eastus"), None]);
    let mut elsewhere = quota[0].clone();
    elsewhere.applies_to.location = text("westus");
    let others = [backoff_for(Fault::FamilyQuota), in_force(Fault::ZonalStockOut, None, 60), elsewhere];
    assert_eq!(needs(Some("any"), &others), None);
}
