//! Each part rule from both sides.

use crate::model::case::State;
use crate::tests::support::rig::*;

/// Changes the NIC of a rejected VM before its event arrives, and says what became of it.
async fn fate(keys: &str, change: impl FnOnce(&Rig, &str)) -> String {
    let (rig, nic) = (Rig::new(keys), id(NICS, "vm-nic"));
    let event = rig.order(rejected("vm"));
    change(&rig, &nic);
    rig.send(&event).await;
    rig.run_to_rest().await;
    let word = rig.last_word(&nic).await;
    assert_eq!(rig.writes().is_empty(), word != "gone deleted", "{word}");
    assert!(rig.cases(State::Open).await.is_empty());
    word
}

#[tokio::test(start_paused = true)]
async fn the_nic_of_a_rejected_vm_goes_after_its_grace_in_five_calls_of_its_own() {
    let rig = Rig::new("");
    for other in ["vm1", "vm-nic", "xvm"] {
        rig.order(rejected(other));
    }
    rig.provoke(rejected("VM")).await;
    rig.run(seconds(179)).await;
    assert!(rig.writes().is_empty());
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["VM-nic"]);
    let own = rig.calls("/vm?").len() + rig.calls("/vm-nic?").len() + rig.calls("/operations/").len();
    assert!(own <= 7, "five, and one more read and poll while the delete takes its 8 s: {own}");
}

#[tokio::test(start_paused = true)]
async fn every_default_name_is_found_and_so_is_its_address() {
    for nic in ["{vm}", "{vm}-nic", "{vm}_nic", "{vm}VMNic"] {
        let rig = Rig::new("");
        rig.provoke(Order { nic: nic.into(), public_ip: true, ..rejected("vm") }).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted_in_order(), [nic.replace("{vm}", "vm"), "vm-ip".into()]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_of_a_retry_goes_when_its_event_comes_however_late() {
    for late in [seconds(182), seconds(190), minutes(4), minutes(90)] {
        let rig = Rig::new("");
        rig.world().conditions.delete_ms = 8000;
        rig.provoke(rejected("vm")).await;
        rig.run(minutes(2)).await;
        let retry = rig.order(Order { public_ip: true, ..rejected("vm") });
        rig.run(late + minutes(1)).await;
        assert_eq!(rig.writes().last().map(|call| call.status), Some(202), "only the NIC's delete has begun");
        assert!(!rig.deleted().contains(&"vm-ip".into()));
        rig.send(&retry).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted_in_order(), ["vm-nic", "vm-ip"], "{late}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_was_too_new_is_not_claimed_by_a_rejection_hours_later() {
    let rig = Rig::new("");
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(2)).await;
    rig.order(Order { public_ip: true, ..rejected("vm") });
    rig.run(minutes(120)).await;
    rig.provoke(rejected("vm")).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted_in_order(), ["vm-nic", "vm-nic"]);
    assert_eq!(rig.last_word(&id(IPS, "vm-ip")).await, "keep detached");
}

#[tokio::test(start_paused = true)]
async fn a_reservation_is_waited_out_not_hammered() {
    let rig = Rig::new("nic_grace = \"10s\"");
    rig.provoke(rejected("vm")).await;
    rig.run_to_rest().await;
    let writes = rig.writes();
    assert_eq!(writes.iter().map(|call| call.status).collect::<Vec<_>>(), [400, 202]);
    assert_eq!(writes[1].at - writes[0].at, seconds(180), "the creator may have tried again unheard");
}

#[tokio::test(start_paused = true)]
async fn each_retry_of_the_creator_extends_the_grace() {
    let rig = Rig::new("");
    for _ in 0..5 {
        rig.provoke(rejected("vm")).await;
        rig.run(minutes(2)).await;
    }
    assert!(rig.writes().is_empty());
    rig.run(minutes(2)).await;
    assert_eq!(rig.deleted(), ["vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn a_nic_stays_while_a_vm_of_its_name_exists_attached_or_not() {
    for nic in ["{vm}-nic", "another"] {
        let rig = Rig::new("");
        rig.provoke(rejected("vm")).await;
        rig.run(minutes(1)).await;
        rig.order(Order { nic: nic.into(), ..healthy("vm") });
        rig.run_to_rest().await;
        assert_eq!((rig.last_word(&id(NICS, "vm-nic")).await.as_str(), rig.writes().len()), ("keep vm-exists", 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_nic_goes_if_the_creators_next_vm_vanishes_half_made() {
    let rig = Rig::new("");
    let vm = rig.provoke(rejected("vm")).await;
    rig.run(minutes(1)).await;
    rig.world().conditions.create_ms = 600_000;
    rig.order(healthy("vm"));
    rig.run(minutes(5)).await;
    rig.world().remove(&vm);
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn a_part_is_own_from_an_hour_before_the_attempt_to_a_minute_after_it() {
    assert_eq!(fate("", |rig, nic| rig.age(nic, minutes(60))).await, "gone deleted");
    assert_eq!(fate("", |rig, nic| rig.age(nic, minutes(60) + seconds(1))).await, "keep not-own-part");
    assert_eq!(fate("", |rig, nic| rig.age(nic, -seconds(60))).await, "gone deleted");
    assert_eq!(fate("", |rig, nic| rig.age(nic, -seconds(61))).await, "keep not-own-part");
}

#[tokio::test(start_paused = true)]
async fn a_nic_that_anything_uses_stays() {
    let other = json!({ "id": id(VMS, "other") });
    for (pointer, value) in [
        ("/properties/virtualMachine", other.clone()),
        ("/properties/privateEndpoint", other.clone()),
        ("/properties/privateLinkService", other),
        ("/properties/hostedWorkloads", json!(["a-workload"])),
        ("/managedBy", json!("a-service")),
        ("/properties/ipConfigurations/0/properties/privateLinkConnectionProperties", json!({ "groupId": "" })),
    ] {
        assert_eq!(fate("", |rig, nic| rig.set(nic, pointer, value)).await, "keep in-use", "{pointer}");
    }
    assert_eq!(
        fate("", |rig, nic| rig.set(nic, "/properties/macAddress", json!("00-0D-3A-00-00-01"))).await,
        "keep has-served"
    );
}

#[tokio::test(start_paused = true)]
async fn a_nic_needs_its_own_tags_and_identity() {
    assert_eq!(fate("", |rig, nic| rig.tag(nic, "vm-janitor-keep")).await, "keep keep-tag");
    assert_eq!(fate("", |rig, nic| rig.tag(nic, "aks-managed-x")).await, "keep aks-managed");
    assert_eq!(fate("owner_tags = { team = \"*\" }", |_, _| {}).await, "keep not-owned");
    assert_eq!(fate("owner_tags = { team = \"*\" }", |rig, nic| rig.tag(nic, "team")).await, "gone deleted");
    assert_eq!(fate("", |rig, nic| rig.set(nic, "/properties/resourceGuid", Value::Null)).await, "keep missing-fact");
}

#[tokio::test(start_paused = true)]
async fn what_changes_during_the_grace_is_seen_before_the_delete() {
    type Change = fn(&Rig, &str);
    let changes: [(Change, _); 3] = [
        (|rig, nic| rig.tag(nic, "vm-janitor-keep"), "keep keep-tag"),
        (|rig, nic| rig.edit(nic, |it| it.uid = "a-successor".into()), "keep replaced"),
        (|rig, nic| rig.edit(nic, |it| it.holder = Some(id(VMS, "vm2"))), "keep in-use"),
    ];
    for (change, word) in changes {
        let (rig, nic) = (Rig::new(""), id(NICS, "vm-nic"));
        rig.provoke(rejected("vm")).await;
        rig.run(seconds(179)).await;
        change(&rig, &nic);
        rig.run_to_rest().await;
        assert_eq!((rig.last_word(&nic).await.as_str(), rig.writes().len()), (word, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_over_a_day_old_makes_no_part_own() {
    for (hours, word) in [(23, "gone deleted"), (25, "keep event-too-old")] {
        let rig = Rig::new("");
        rig.send(&rig.order_ago(rejected("vm"), minutes(hours * 60))).await;
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nic_that_lists_miss_is_found_and_waits_for_its_age() {
    assert_eq!(fate("", |rig, _| rig.world().conditions.list_lag_ms = 600_000).await, "gone deleted");
    assert_eq!(fate("", |rig, _| rig.world().conditions.list_lag_ms = 6_000_000).await, "blocked age-unreadable");
}

#[tokio::test(start_paused = true)]
async fn a_second_nic_that_the_first_list_missed_goes_too_even_if_the_second_search_fails() {
    for failing_reads in [&["/networkInterfaces?", "/vm-nic"][..], &[]] {
        let rig = Rig::new("");
        rig.world().conditions.list_lag_ms = 60_000;
        rig.order_ago(Order { nic: "{vm}_nic".into(), ..rejected("vm") }, minutes(2));
        rig.provoke(rejected("vm")).await;
        rig.run(minutes(1)).await;
        failing_reads.iter().for_each(|read| rig.fault(&["GET", read], 500, "Oops", None));
        rig.run(minutes(5)).await;
        rig.heal();
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), ["vm-nic", "vm_nic"]);
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_is_not_absent() {
    let garbage = Fault { status: 200, body: Some(json!("<html>")), ..Fault::default() };
    let answer = |status, code: &str| Fault { status, code: code.into(), ..Fault::default() };
    for fault in [
        answer(500, "Oops"),
        answer(403, "AuthorizationFailed"),
        answer(429, "Slow"),
        answer(404, "SubscriptionNotFound"),
        answer(302, "Moved"),
        garbage,
    ] {
        let rig = Rig::new("nic_grace = \"0s\"");
        rig.add_fault(Fault { matching: vec!["/virtualMachines/".into()], ..fault });
        rig.provoke(rejected("vm")).await;
        rig.run(minutes(4)).await;
        assert!(rig.writes().is_empty());
        rig.heal();
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), ["vm-nic"]);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_stay_refused_or_broken_block_the_case() {
    for (status, after, word) in
        [(403, minutes(10), "blocked no-permission"), (500, minutes(24 * 60 + 10), "blocked gave-up")]
    {
        let rig = Rig::new("");
        rig.fault(&["GET"], status, "Refused", None);
        let vm = rig.provoke(rejected("vm")).await;
        rig.run(after).await;
        assert_eq!((rig.last_word(&vm).await.as_str(), rig.case(&vm).await.state), (word, State::Blocked));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_machines_older_parts_stay_behind() {
    let rig = Rig::new("");
    let event = rig.order(Order { public_ip: true, ..failing("vm") });
    rig.attach(&event.subject, "data", false);
    rig.age(&id(IPS, "vm-ip"), minutes(600));
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
    for part in [id(DISKS, "data"), id(IPS, "vm-ip")] {
        assert_eq!(rig.last_word(&part).await, "keep not-own-part");
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_or_address_that_something_else_uses_stays() {
    let rig = Rig::new("");
    let event = rig.order(Order { public_ip: true, ..failing("vm") });
    let disk = rig.world().get(&event.subject).unwrap().links[1].id.clone();
    rig.set(&disk, "/properties/diskState", json!("ActiveSAS"));
    rig.set(&id(IPS, "vm-ip"), "/properties/natGateway", json!({ "id": "a-gateway" }));
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn when_someone_else_deletes_the_failed_vm_its_nic_goes_and_its_disk_stays() {
    let rig = Rig::new("");
    let vm =
        rig.provoke(Order { nic: "unguessable".into(), ..failing("vm").with_code("InternalExecutionError") }).await;
    rig.run(minutes(1)).await;
    rig.world().remove(&vm);
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["unguessable"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_of_a_nic_only_signals() {
    let rig = Rig::new("");
    rig.order(rejected("vm"));
    let event = rig.event("ResourceWriteFailure", &id(NICS, "vm-nic"), "write");
    rig.world().log_refusal(&event, &json!({ "code": "SubnetIsFull", "message": "Subnet workers has no room." }));
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!((rig.said(), rig.writes().len()), (vec!["set network: subnet workers".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_success_after_the_failure_ends_the_attempt() {
    let rig = Rig::new("");
    let failure = rig.order_ago(rejected("vm"), minutes(10));
    let success = rig.order_ago(healthy("vm"), minutes(9));
    rig.world().remove(&success.subject);
    rig.send(&failure).await;
    rig.send(&success).await;
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn after_an_ordinary_delete_only_owned_nics_with_no_address_go() {
    let rig = Rig::new("clean_after_delete = true\nowner_tags = { team = \"ci\" }");
    let ours = |name| healthy(name).tagged("team", "ci");
    for order in
        [ours("plain"), ours("static"), Order { public_ip: true, ..ours("public") }, healthy("theirs"), ours("back")]
    {
        let vm = rig.order_ago(order, minutes(100_000)).subject;
        rig.world().remove(&vm);
        rig.send(&rig.event("ResourceDeleteSuccess", &vm, "delete")).await;
    }
    rig.edit(&id(NICS, "static-nic"), |nic| nic.body = Body::Nic { static_address: true });
    rig.run(minutes(2)).await;
    assert!(rig.writes().is_empty());
    rig.order(Order { nic: "new".into(), ..ours("back") });
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["plain-nic"]);
}

#[tokio::test(start_paused = true)]
async fn the_nic_of_a_vm_that_was_seen_running_is_no_leftover() {
    let rig = Rig::new("");
    let vm = rig.order_ago(healthy("vm"), minutes(30)).subject;
    rig.edit_machine(&vm, |it| it.enter("Deleting", None, rig.now()));
    rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
    rig.run(seconds(20)).await;
    rig.world().remove(&vm);
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_old_event_does_not_stretch_a_new_attempt_back_to_its_own_time() {
    let rig = Rig::new("");
    rig.send(&rig.order_ago(rejected("vm"), minutes(3 * 24 * 60))).await;
    rig.provoke(rejected("vm")).await;
    rig.run_to_rest().await;
    assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, "keep not-own-part");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_vms_address_needs_the_owner_tags_even_to_be_taken_along() {
    for (cascade, deleted) in [(false, vec!["vm-nic"]), (true, vec![])] {
        let rig = Rig::new("owner_tags = { team = \"*\" }");
        let event = rig.order(Order { public_ip: true, cascade, ..rejected("vm") });
        rig.tag(&id(NICS, "vm-nic"), "team");
        rig.send(&event).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_stays_if_someone_else_deletes_the_nic_that_would_show_its_use() {
    let rig = Rig::new("");
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    rig.run(minutes(1)).await;
    rig.world().remove(&id(NICS, "vm-nic"));
    rig.run_to_rest().await;
    assert_eq!((rig.deleted().len(), rig.last_word(&id(IPS, "vm-ip")).await.as_str()), (0, "keep detached"));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_list_is_asked_for_again_after_its_wait_and_no_sooner() {
    for wait in [0, 5] {
        let rig = Rig::new("");
        rig.add_fault(Fault {
            status: 429,
            retry_after: Some(wait),
            times: Some(3),
            ..matching_all(&["/networkInterfaces?"])
        });
        rig.provoke(rejected("vm")).await;
        rig.run_to_rest().await;
        assert!(
            rig.calls("/networkinterfaces?")
                .windows(2)
                .all(|pair| pair[1].at - pair[0].at >= seconds(wait.max(1).into()))
        );
        assert_eq!((rig.deleted().len(), rig.calls("/vm?").len()), (1, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_vms_nic_stays_if_the_next_vm_took_it_and_gave_it_up() {
    let rig = Rig::new("");
    let (vm, nic) = (rig.provoke(rejected("vm")).await, id(NICS, "vm-nic"));
    rig.run(seconds(30)).await;
    rig.world().conditions.create_ms = 300_000;
    let failure = rig.order(failing("vm"));
    rig.run(minutes(4)).await;
    rig.world().unlink(&vm, &nic);
    rig.run(minutes(2)).await;
    rig.send(&failure).await;
    rig.run_to_rest().await;
    assert_eq!((rig.deleted(), rig.last_word(&nic).await), (vec!["vm".into(), "vm-os".into()], "keep detached".into()));
}

#[tokio::test(start_paused = true)]
async fn an_earlier_attempts_address_stays_if_it_was_taken_off_the_nic_that_the_next_vm_has() {
    let rig = Rig::new("");
    rig.provoke(Order { public_ip: true, ..failing("vm") }).await;
    rig.run(minutes(1)).await;
    let (nic, address) = (id(NICS, "vm-nic"), id(IPS, "vm-ip"));
    let failure = rig.order(Order { cascade: true, ..failing("vm") });
    rig.world().unlink(&nic, &address);
    rig.send(&failure).await;
    rig.run_to_rest().await;
    assert!(rig.world().get(&nic).is_none() && rig.world().get(&address).is_some());
    assert_eq!(rig.last_word(&address).await, "keep detached");
}
