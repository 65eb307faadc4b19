//! The ledger, and what report mode says would be deleted.

use crate::tests::support::rig::*;

const REPORT: &str = "mode = \"report\"\nowner_tags = { team = \"ci\" }";

fn ours(order: Order) -> Order {
    order.tagged("team", "ci")
}

#[tokio::test(start_paused = true)]
async fn the_ledger_has_each_resource_once_with_its_reason_and_keeps_it_for_400_days() {
    let rig = Rig::new("");
    rig.provoke(Order { cascade: true, ..failing("vm") }).await;
    rig.provoke(rejected("other")).await;
    rig.sweep_for(minutes(60)).await;
    let entries = ["other-nic left-by-rejection", "vm failed-creation", "vm-nic taken-along"];
    assert_eq!(rig.ledger().await[..3], entries);
    for (days, left) in [(399, 4), (2, 0)] {
        rig.wait(TimeDelta::days(days)).await;
        rig.sweep_for(minutes(10)).await;
        assert_eq!(rig.ledger().await.len(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_delete_is_not_in_the_ledger_when_someone_else_removes_the_resource() {
    let rig = Rig::new("");
    rig.fault(&["DELETE"], 409, "Conflict", None);
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(10)).await;
    rig.world().remove(&id(NICS, "vm-nic"));
    rig.run_to_rest().await;
    assert_eq!(
        (rig.ledger().await.len(), rig.last_word(&id(NICS, "vm-nic")).await.as_str()),
        (0, "gone deleted-by-other")
    );
}

#[tokio::test(start_paused = true)]
async fn what_an_event_and_the_sweep_both_find_is_counted_once_and_goes_days_later() {
    let mut rig = Rig::new(REPORT);
    rig.provoke(ours(rejected("plain"))).await;
    rig.provoke(ours(Order { public_ip: true, ..rejected("public") })).await;
    rig.provoke(ours(failing("vm"))).await;
    rig.sweep_for(minutes(90)).await;
    assert_eq!(rig.would_go().await, 6);

    rig.wait(TimeDelta::days(2)).await;
    rig.restart("owner_tags = { team = \"ci\" }");
    rig.sweep_for(minutes(60)).await;
    assert_eq!((rig.deleted().len(), rig.ledger().await.len(), rig.would_go().await), (6, 6, 0));
}

#[tokio::test(start_paused = true)]
async fn news_that_comes_while_a_long_promised_nic_is_being_deleted_does_not_lose_its_address() {
    let mut rig = Rig::new(REPORT);
    rig.world().conditions.delete_ms = 60_000;
    rig.provoke(ours(Order { public_ip: true, ..rejected("vm") })).await;
    rig.sweep_for(minutes(30)).await;
    rig.wait(TimeDelta::days(2)).await;
    rig.restart("owner_tags = { team = \"ci\" }");
    rig.engine.sweeper.sweep().await.unwrap();
    rig.run(seconds(20)).await;
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm-ip", "vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_withdraws_what_has_gone_or_been_taken() {
    let rig = Rig::new(REPORT);
    rig.provoke(ours(rejected("retried"))).await;
    rig.provoke(ours(failing("pool").times(2))).await;
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.would_go().await, 3);
    rig.order(ours(healthy("retried")));
    rig.world().remove(&id(SETS, "pool/virtualMachines/0"));
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.would_go().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_flexible_member_has_a_case_of_its_own_and_its_event_is_signalled_at_once() {
    let rig = Rig::new("");
    let set = rig.order(Order { flexible: true, ..failing("pool") }.times(2)).subject;
    rig.send(&rig.event("ResourceWriteFailure", &id(VMS, "pool_0"), "write")).await;
    rig.run(seconds(1)).await;
    assert_eq!(rig.signals().len(), 1);
    rig.sweep_for(minutes(30)).await;
    assert_eq!((rig.deleted().len(), rig.case(&set).await.work.targets.len()), (6, 0));
    assert!(rig.case(&id(VMS, "pool_1")).await.work.last_word(&parsed(&id(NICS, "pool_1-nic"))).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_long_promised_nic_that_someone_changes_stays() {
    let mut rig = Rig::new(REPORT);
    rig.provoke(ours(rejected("vm"))).await;
    rig.sweep_for(minutes(10)).await;
    rig.wait(TimeDelta::days(3)).await;
    rig.edit(&id(NICS, "vm-nic"), |nic| {
        nic.body = Body::Nic { static_address: true };
        nic.changes += 1;
    });
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.would_go().await, 0);
    rig.restart("owner_tags = { team = \"ci\" }");
    rig.sweep_for(minutes(60)).await;
    assert_eq!(rig.deleted(), NOTHING);
}

async fn unconfirmed(rig: &Rig) -> Vec<String> {
    let entries = rig.engine.ledger.page(&Default::default(), "", 100).await.unwrap().entries;
    entries.iter().filter(|it| !it.confirmed).map(|it| it.resource.leaf().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_azure_never_answered_is_unconfirmed_although_a_read_shows_one_at_work() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 60_000;
    rig.provoke(failing("vm")).await;
    rig.intercept(|call| (seconds(0), if call.starts_with("DELETE") { Fate::FailAfter } else { Fate::Fine }));
    rig.run(seconds(1)).await;
    rig.heal();
    rig.run_to_rest().await;
    assert_eq!((rig.ledger().await.len(), unconfirmed(&rig).await), (3, vec!["vm".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn what_went_along_is_in_the_ledger_although_a_rejected_retry_has_taken_its_name() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 1000;
    rig.provoke(Order { cascade: true, public_ip: true, ..failing("vm") }).await;
    rig.run(seconds(3)).await;
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    rig.run_to_rest().await;
    assert_eq!((rig.ledger().await.len(), rig.deleted().len()), (6, 6));
}

#[tokio::test(start_paused = true)]
async fn an_address_that_went_as_we_died_is_in_the_ledger_although_its_vm_is_back() {
    let mut rig = Rig::new("");
    rig.world().conditions.delete_ms = 90_000;
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    let mut is_dead = false;
    rig.intercept(move |call| {
        let fate = if is_dead { Fate::FailBefore } else { Fate::Fine };
        is_dead |= call.starts_with("DELETE") && call.contains("vm-ip");
        (seconds(0), fate)
    });
    while rig.writes().len() < 2 {
        rig.run(seconds(1)).await;
    }
    rig.heal();
    rig.restart("");
    rig.provoke(healthy("vm")).await;
    rig.run_to_rest().await;
    assert_eq!((rig.ledger().await.len(), unconfirmed(&rig).await), (2, vec!["vm-ip".to_owned()]));
}
