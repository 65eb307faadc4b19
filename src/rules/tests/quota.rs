//! Cores quotas.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Priority, Usage},
        signal::{Circumstances, Diagnosis, Fault, Quota},
    },
    rules::signals::quota,
};

fn usages(lines: &[(&str, u64, u64)]) -> Vec<Usage> {
    lines.iter().map(|&(name, used, limit)| Usage { name: name.into(), used, limit }).collect()
}

fn figures(fault: Fault, limit: Option<u64>, usage: Option<u64>, requested: Option<u64>) -> Diagnosis {
    Diagnosis { quota: Quota { limit, usage, requested }, ..Diagnosis::bare(fault, "") }
}

#[test]
fn the_fewest_vcpus_that_do_not_fit_come_from_the_room_or_else_the_request() {
    for (limit, usage, requested, fewest, lacking) in [
        (Some(10), Some(6), Some(8), Some(5), false),
        (Some(0), None, None, Some(1), true),
        (Some(10), None, Some(8), Some(8), true),
        (None, Some(6), Some(0), None, true),
    ] {
        let cores = figures(Fault::SpotQuota, limit, usage, requested);
        assert_eq!((quota::min_vcpus(&cores), quota::lacks_figures(&cores)), (fewest, lacking), "{cores:?}");
        let other = figures(Fault::OtherQuota, limit, usage, requested);
        assert_eq!((quota::min_vcpus(&other), quota::lacks_figures(&other)), (None, false));
    }
}

#[test]
fn missing_figures_come_from_the_same_quotas_usage() {
    let known = usages(&[("lowPriorityCores", 1, 9), ("aFamily", 2, 9), ("Standard B Family", 3, 9), ("cores", 4, 9)]);
    let filled = |fault, family: Option<&str>| {
        let mut diagnosis = Diagnosis { family: family.map(Into::into), ..figures(fault, None, None, Some(8)) };
        quota::fill_figures(&mut diagnosis, &known);
        assert_eq!(diagnosis.quota.requested, Some(8));
        diagnosis.quota.usage
    };
    assert_eq!(
        [filled(Fault::FamilyQuota, Some("standardBFamily")), filled(Fault::RegionalQuota, None)],
        [Some(3), Some(4)]
    );
    assert_eq!(filled(Fault::FamilyQuota, None), None);
}

#[test]
fn a_quota_is_full_if_it_is_in_use_and_has_no_room_for_what_was_asked() {
    let known = usages(&[
        ("cores", 92, 100),
        ("lowPriorityCores", 10, 10),
        ("standardDSv5Family", 13, 20),
        ("standardESv5Family", 30, 30),
        ("unusedFamily", 0, 0),
        ("availabilitySets", 5, 5),
    ]);
    let full = |size: Option<&str>, priority| {
        let asked = Circumstances { size: size.map(Into::into), priority, ..Circumstances::of_pool(pool("a")) };
        let name =
            |it: Diagnosis| format!("{} {}", it.family.unwrap_or(format!("{:?}", it.fault)), it.quota.limit.unwrap());
        quota::full(&known, &asked, &sizes()).into_iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(full(None, None), ["SpotQuota 10", "standardESv5Family 30"]);
    assert_eq!(full(Some("standard_d8s_v5"), Some(Priority::Regular)), ["standardDSv5Family 20"]);
    assert_eq!(full(Some("Standard_D16s_v5"), Some(Priority::Regular)), ["RegionalQuota 100", "standardDSv5Family 20"]);
    assert_eq!(full(Some("Standard_D8s_v5"), Some(Priority::Spot)), ["SpotQuota 10"]);
}
