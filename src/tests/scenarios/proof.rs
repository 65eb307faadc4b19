//! Only proof deletes, although events are lost and Azure's views say little.

use crate::model::case::State;
use crate::tests::support::rig::*;

/// Creations take two minutes, and a failure shows no power state.
fn slow(keys: &str) -> Rig {
    let rig = Rig::new(keys);
    rig.world().conditions.create_ms = 120_000;
    rig.world().conditions.failure_hides_power = true;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_is_signalled_at_once_and_goes_when_the_log_has_it() {
    for order in [failing("vm"), failing("pool").times(1), Order { flexible: true, ..failing("pool") }.times(1)] {
        let rig = slow("");
        let event = rig.order(order);
        rig.wait(minutes(2)).await;
        rig.send(&event).await;
        rig.run(seconds(119)).await;
        assert_eq!((rig.signals().len(), rig.writes().len()), (1, 0));
        rig.run_to_rest().await;
        assert!(rig.world().resources.values().all(|it| matches!(it.body, Body::ScaleSet { .. })));
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_ran_and_was_evicted_while_its_scale_out_failed_stays() {
    let rig = slow("");
    let (event, lucky) = (rig.order(failing("pool").times(2)), id(SETS, "pool/virtualMachines/1"));
    rig.world().conditions.create_ms = 20_000;
    rig.world().provision(&lucky, "Creating", None, rig.now());
    rig.wait(seconds(90)).await;
    rig.world().provision(&lucky, "Updating", Some("AllocationFailed"), rig.now());
    rig.wait(seconds(30)).await;
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!((rig.deleted(), rig.last_word(&lucky).await.as_str()), (vec!["0".into()], "keep may-have-run"));
}

#[tokio::test(start_paused = true)]
async fn a_log_that_may_not_be_read_keeps_and_one_that_is_down_is_asked_again() {
    for (status, word) in [(403, "keep log-incomplete"), (500, "gone deleted")] {
        let rig = slow("");
        let vm = rig.order(failing("vm")).subject;
        rig.fault(&["eventtypes"], status, "No", None);
        rig.sweep_for(minutes(30)).await;
        assert_eq!(rig.deleted(), NOTHING);
        rig.heal();
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&vm).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_copied_disk_stays_and_keeps_the_machine_that_would_take_it_along() {
    for (cascade, deleted) in [(false, &["vm", "vm-nic"][..]), (true, &NOTHING)] {
        let rig = Rig::new("");
        let event = rig.order(Order { cascade, ..failing("vm") });
        rig.world().resources.values_mut().for_each(|it| it.source = Some("Restore".into()));
        rig.send(&event).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_deletes_a_nic_only_once_the_log_confirms_it() {
    for (is_true, deleted) in [(true, &["vm-nic"][..]), (false, &NOTHING)] {
        let (rig, order) = (Rig::new(""), rejected("vm"));
        rig.order(order.clone());
        rig.world().log.retain(|_| is_true);
        let report = report_of(&order, &json!({ "code": "AllocationFailed" }));
        rig.engine.holds.report(&report).await.unwrap().unwrap();
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
        assert!(is_true || rig.last_word(&order.id()).await == "keep unconfirmed");
        assert_eq!(rig.cases(State::Open).await.len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_someone_detaches_while_it_waits_stays() {
    for order in [rejected("vm"), failing("vm")] {
        let rig = Rig::new("");
        rig.provoke(Order { public_ip: true, ..order }).await;
        rig.run(minutes(1)).await;
        rig.world().unlink(&id(NICS, "vm-nic"), &id(IPS, "vm-ip"));
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, "gone deleted");
        assert_eq!(rig.last_word(&id(IPS, "vm-ip")).await, "keep detached");
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_a_template_only_updated_stays_although_the_deployments_event_is_lost() {
    let rig = Rig::new("");
    rig.world().ensure(id(IPS, "vm-ip"), Body::PublicIp, &Default::default(), rig.now() - minutes(1));
    let events = rig.world().deploy(&id(DEPLOYMENTS, "main"), &[Order { public_ip: true, ..failing("vm") }], rig.now());
    rig.send(&events[0]).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_write_has_its_nic_looked_for_and_holds_nothing() {
    let rig = Rig::new("");
    let event = rig.order(rejected("vm"));
    rig.send(&Event { kind: "ResourceWriteCancel", ..event }).await;
    rig.run_to_rest().await;
    assert_eq!((rig.deleted(), rig.signals().len()), (vec!["vm-nic".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn an_address_that_comes_to_a_waiting_nic_stays_even_if_it_was_there_before() {
    for (order, had_it) in
        [(rejected("vm"), false), (rejected("vm"), true), (failing("vm"), false), (failing("vm"), true)]
    {
        let (rig, nic) = (Rig::new(""), id(NICS, "vm-nic"));
        let address = rig.world().ensure(id(IPS, "vm-ip"), Body::PublicIp, &Default::default(), rig.now());
        rig.provoke(Order { public_ip: had_it, ..order }).await;
        rig.run(minutes(1)).await;
        rig.world().unlink(&nic, &address);
        rig.world().link(&nic, Link { id: address.clone(), cascade: false, attach: false });
        rig.run_to_rest().await;
        assert_eq!(
            [rig.last_word(&nic).await, rig.last_word(&address).await],
            ["gone deleted", "keep detached"],
            "{had_it}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_nic_whose_failure_gave_it_a_mac_address_stays_if_another_vm_borrows_it() {
    let (rig, nic) = (Rig::new(""), id(NICS, "vm-nic"));
    rig.world().conditions.failure_assigns_mac = true;
    rig.provoke(failing("vm")).await;
    rig.run(minutes(1)).await;
    let other = rig.order(Order { nic: "vm-nic".into(), ..healthy("other") }).subject;
    rig.world().remove(&other);
    rig.run_to_rest().await;
    assert_eq!(rig.last_word(&nic).await, "keep detached");
}

#[tokio::test(start_paused = true)]
async fn a_static_nic_stays_if_a_vm_that_never_ran_borrows_it() {
    for order in [rejected("vm"), failing("vm")] {
        for (is_borrowed, last_word) in [(false, "gone deleted"), (true, "keep detached")] {
            let (rig, nic) = (Rig::new(""), id(NICS, "vm-nic"));
            let event = rig.order(order.clone());
            rig.edit(&nic, |nic| nic.body = Body::Nic { static_address: true });
            rig.send(&event).await;
            rig.run(minutes(1)).await;
            if is_borrowed {
                let other = rig.order(Order { nic: "vm-nic".into(), ..failing("other") }).subject;
                rig.world().remove(&other);
            }
            rig.run_to_rest().await;
            assert_eq!(rig.last_word(&nic).await, last_word);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_was_reserved_between_two_rejections_stays() {
    let (rig, address) = (Rig::new(""), id(IPS, "vm-ip"));
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(10)).await;
    rig.world().ensure(address.clone(), Body::PublicIp, &rejected("vm").tags, rig.now());
    rig.run(minutes(30)).await;
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm-nic", "vm-nic"]);
    assert_eq!(rig.last_word(&address).await, "keep not-own-part");
}

#[tokio::test(start_paused = true)]
async fn a_deployments_objection_outlives_the_deployment() {
    let (rig, record) = (Rig::new(""), id("Microsoft.Network/dnsZones", "example.com/A/vm"));
    rig.deploy("main", &[Order { public_ip: true, ..failing("vm") }]).await;
    for run in rig.world().deployments.values_mut() {
        run.dependencies.insert(record.clone(), vec![id(IPS, "vm-ip")]);
        run.writes.insert(record.clone(), None);
    }
    rig.run(minutes(1)).await;
    rig.world().deployments.clear();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_overtakes_our_deallocation_is_not_taken_for_it() {
    let rig = Rig::new("delete_booted = true\ndeallocate_first = true\nfailed_grace = \"1m\"");
    rig.world().conditions.log_lag_ms = 0;
    let vm = rig.provoke(healthy("vm").with_code("OSProvisioningClientError")).await;
    rig.run(seconds(62)).await;
    rig.world().conditions.create_ms = 200_000;
    rig.world().operate(&vm, "write", None, rig.now());
    rig.run_to_rest().await;
    assert_eq!((rig.writes().len(), rig.last_word(&vm).await.as_str()), (1, "keep not-failed"));
}

#[tokio::test(start_paused = true)]
async fn a_log_that_is_not_found_is_not_a_silent_one() {
    let rig = Rig::new("delete_booted = true");
    rig.fault(&["eventtypes"], 404, "NotFound", None);
    let vm = rig.provoke(healthy("vm").with_code("OSProvisioningTimedOut")).await;
    rig.run_to_rest().await;
    assert_eq!((rig.writes().len(), rig.last_word(&vm).await.as_str()), (0, "keep log-incomplete"));
}
