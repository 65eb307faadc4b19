//! Trouble stays where it is, and nothing grows without a bound.

use futures::future::join_all;

use crate::{rules::signals::question::Asked, tests::support::rig::*};

#[tokio::test(start_paused = true)]
async fn questions_about_many_sets_share_one_list_and_made_up_names_leave_the_reads_to_signals() {
    let rig = Rig::new("");
    let sets: Vec<_> =
        (0..200).map(|n| (about_pool(&rig.order(healthy(&format!("s{n}")).times(0)).subject), 1)).collect();
    assert!(
        rig.engine.advisor.choose(&sets).await.unwrap().iter().all(|choice| choice.go && choice.warnings.is_empty())
    );
    assert_eq!(rig.calls("/virtualmachinescalesets/").len(), 0);

    let nowhere = |n| (Asked { location: Some(format!("nowhere{n}")), ..about(&healthy("vm")) }, 1);
    let unknown = |n| (about_pool(&id(SETS, &format!("unknown{n}"))), 1);
    rig.engine.advisor.choose(&(0..200).map(nowhere).chain((0..600).map(unknown)).collect::<Vec<_>>()).await.unwrap();
    assert!(rig.calls("/skus").len() <= 20 && rig.calls("").len() < 130, "{}", rig.calls("").len());
    rig.provoke(failing("vm")).await;
    rig.run(seconds(1)).await;
    assert_eq!(rig.signals().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn cases_that_wait_for_a_slow_list_leave_seats_for_a_new_failure() {
    let rig = Rig::new("");
    rig.add_latency(|call| call.ends_with("/networkInterfaces").then_some(seconds(40)));
    for number in 0..30 {
        rig.provoke(rejected(&format!("vm{number}"))).await;
    }
    let _serving = rig.serve(1);
    rig.wait(seconds(1)).await;
    rig.provoke(failing("new")).await;
    assert!(rig.until(minutes(1), || rig.said().iter().any(|it| it.contains("zone 1"))).await < seconds(4));
}

#[tokio::test(start_paused = true)]
async fn callers_who_wait_while_the_store_is_down_share_one_failure() {
    let rig = Rig::new("");
    let (event, question, began) = (rig.order(failing("vm")), about(&healthy("vm")), rig.now());
    let hint = crate::http::events::read(&event.to_json(), began).unwrap();
    rig.intercept(|_| (seconds(1), Fate::FailBefore));
    let (checks, events) = tokio::join!(
        join_all((0..30).map(|_| rig.engine.advisor.check(&question))),
        join_all((0..30).map(|_| rig.engine.intake.receive(vec![hint.clone()]))),
    );
    assert!(checks.iter().all(Result::is_err) && events.iter().all(Result::is_err));
    assert_eq!(rig.now() - began, seconds(1));
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_links_go_in_a_circle_is_an_error() {
    let rig = Rig::new("");
    let link = format!("{}/providers/{VMS}?$skiptoken=again", group_id("fleet"));
    let body = Some(json!({ "value": [], "nextLink": link }));
    rig.add_fault(Fault { status: 200, body, ..matching_all(&["/virtualmachines"]) });
    let swept = rig.engine.sweeper.sweep().await.unwrap();
    assert!(swept.finished && swept.errors.concat().contains("did not end") && rig.calls("").len() < 10);
}

#[tokio::test(start_paused = true)]
async fn a_scan_reads_side_by_side_and_takes_parts_from_its_lists() {
    let rig = Rig::new("");
    for number in 0..60 {
        rig.order(failing(&format!("vm{number}")));
    }
    rig.add_latency(|_| None);
    let (scopes, began) = ([group_id("fleet").parse().unwrap()], rig.now());
    let scan = rig.engine.scanner.scan(&scopes, |_| true, |_, _| {}).await.unwrap();
    assert_eq!((scan.findings.len(), rig.calls("/disks/").len(), rig.calls("/networkinterfaces/").len()), (60, 0, 0));
    assert!(rig.now() - began < seconds(5));
}
