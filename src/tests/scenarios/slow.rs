//! One read that is slow or hangs.

use crate::tests::support::rig::*;

#[tokio::test(start_paused = true)]
async fn a_signal_goes_without_slow_sizes_and_again_with_them() {
    let rig = Rig::new("");
    rig.add_latency(|call| call.ends_with("/skus").then_some(seconds(40)));
    rig.provoke(failing("pool").times(20)).await;
    rig.provoke(failing("vm")).await;
    let _serving = rig.serve(1);
    assert!(rig.until(minutes(1), || !rig.signals().is_empty()).await < seconds(3));
    assert!(rig.until(minutes(1), || rig.deleted().len() == 22).await < seconds(30));
    rig.wait(minutes(10)).await;
    let [first, second] = &rig.signals()[..] else { panic!("{:?}", rig.said()) };
    let sizes = [first, second].map(|signal| signal.backoff.sizes.clone().unwrap().join(" "));
    assert_eq!(sizes, ["Standard_D8s_v5", "Standard_D8s_v5 Standard_D16s_v5"]);
    let (first, second) = (&first.backoff, &second.backoff);
    assert_eq!((second.sequence, second.strikes, second.until), (2, 1, first.until));
    assert_eq!(rig.cases(crate::model::case::State::Open).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn slow_usages_are_asked_again_as_soon_as_they_may_have_come() {
    let rig = Rig::new("");
    rig.world().conditions.log_lag_ms = 600_000;
    rig.add_latency(|call| call.ends_with("/usages").then_some(seconds(4)));
    rig.provoke(rejected("vm")).await;
    let _serving = rig.serve(1);
    assert!(rig.until(minutes(1), || !rig.signals().is_empty()).await < seconds(10));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_hangs_is_sent_again_and_a_delete_is_not() {
    let rig = Rig::new("");
    let mut seen = std::collections::BTreeSet::new();
    rig.add_latency(move |call| (call.ends_with("/vm") && seen.insert(call.to_owned())).then_some(HANGS));
    rig.provoke(failing("vm")).await;
    let _serving = rig.serve(1);
    assert!(rig.until(minutes(1), || !rig.signals().is_empty()).await < seconds(3));
    rig.wait(seconds(20)).await;
    assert_eq!(rig.script.calls.lock().unwrap().iter().filter(|call| call.starts_with("DELETE")).count(), 1);
    rig.until(minutes(5), || rig.deleted().len() == 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_list_that_takes_longer_than_it_serves_is_fetched_once_and_holds_up_no_signal() {
    let rig = Rig::new("");
    rig.world().conditions.page_size = 1;
    rig.add_latency(|call| {
        (call.ends_with("/networkInterfaces") || call.ends_with("/resources")).then_some(seconds(2))
    });
    for number in 0..20 {
        rig.provoke(rejected(&format!("vm{number}"))).await;
    }
    let _serving = rig.serve(1);
    assert!(rig.until(minutes(1), || !rig.signals().is_empty()).await < seconds(8));
    rig.wait(minutes(2)).await;
    assert_eq!(rig.calls("/networkinterfaces?").len(), 20);
    rig.until(minutes(5), || rig.deleted().len() == 20).await;
}

#[tokio::test(start_paused = true)]
async fn slow_ages_put_off_only_the_part_that_needs_them() {
    let rig = Rig::new("");
    rig.add_latency(|call| call.ends_with("/resources").then_some(seconds(50)));
    rig.provoke(failing("vm")).await;
    let _serving = rig.serve(1);
    rig.wait(seconds(50)).await;
    assert_eq!(rig.deleted(), ["vm", "vm-os"]);
    rig.until(minutes(5), || rig.deleted().len() == 3).await;
}
