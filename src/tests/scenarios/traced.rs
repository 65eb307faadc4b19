//! What `trace_parts` finds without a template: a stray NIC, and the disk of a VM that its creator deleted. Also NSGs.

use crate::{model::case::State, tests::support::rig::*};

const OWNED: &str = "owner_tags = { team = \"ci\" }";

fn stray() -> Order {
    Order { nic: "nic63118f8d".into(), public_ip: true, ..rejected("vm") }.tagged("team", "ci")
}

#[tokio::test(start_paused = true)]
async fn a_nic_with_an_address_goes_after_the_orphan_grace_if_a_rejection_followed_it() {
    type Change = fn(&Rig);
    let cases: [(Change, &[&str]); 5] = [
        (|_| {}, &["nic63118f8d", "vm-ip"]),
        (|rig| rig.age(&id(IPS, "vm-ip"), minutes(11)), &["nic63118f8d"]),
        (|rig| rig.age(&id(NICS, "nic63118f8d"), minutes(11)), &[]),
        (|rig| rig.edit(&id(NICS, "nic63118f8d"), |nic| nic.has_mac = true), &[]),
        (|rig| rig.edit(&id(NICS, "nic63118f8d"), |nic| nic.body = Body::Nic { static_address: true }), &[]),
    ];
    for (index, (change, deleted)) in cases.into_iter().enumerate() {
        let rig = Rig::new(&format!("{OWNED}\ntrace_parts = true\nclean_after_delete = true"));
        rig.provoke(stray()).await;
        change(&rig);
        rig.sweep_for(minutes(30)).await;
        assert!(rig.writes().is_empty());
        rig.sweep_for(minutes(20)).await;
        assert_eq!(rig.deleted(), deleted, "{index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_update_or_a_caller_without_rights_ties_no_nic() {
    for (vm, code) in [("old", "OperationNotAllowed"), ("gone", "ResourceNotFound"), ("new", "AuthorizationFailed")] {
        let rig = Rig::new(&format!("{OWNED}\ntrace_parts = true"));
        rig.order_ago(healthy("old"), minutes(9000));
        rig.order(stray());
        let event = rig.event("ResourceWriteFailure", &id(VMS, vm), "write");
        rig.world().log_refusal(&event, &json!({ "code": code }));
        rig.send(&event).await;
        rig.sweep_for(minutes(60)).await;
        assert!(rig.writes().is_empty(), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_trace_parts_a_stray_nics_case_names_the_key() {
    let rig = Rig::new(OWNED);
    rig.provoke(stray()).await;
    rig.sweep_for(minutes(60)).await;
    assert_eq!((rig.writes().len(), rig.last_word(&id(NICS, "nic63118f8d")).await.as_str()), (0, "keep holds-address"));
    assert!(json!(rig.case(&id(NICS, "nic63118f8d")).await).to_string().contains("trace_parts"));
}

fn log(rig: &Rig, verb: &'static str) {
    let event = rig.event("", &id(VMS, "vm"), verb);
    rig.world().log_success(&event);
}

/// A failed VM that the janitor has read. `meanwhile` happens just before its creator deletes it. Gives its disk's id.
async fn abandon(rig: &Rig, meanwhile: fn(&Rig)) -> String {
    let vm = rig.provoke(failing("vm").with_code("InternalExecutionError")).await;
    rig.run(minutes(2)).await;
    meanwhile(rig);
    let removed = rig.world().remove(&vm).remove(0);
    rig.send(&rig.event("ResourceDeleteSuccess", &vm, "delete")).await;
    removed.links.into_iter().map(|link| link.id).find(|id| id.contains(DISKS)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_disk_of_a_vm_that_its_creator_deleted_goes_only_if_the_log_has_the_delete_and_nothing_else() {
    type Change = fn(&Rig);
    let cases: [(&str, Change, &str); 5] = [
        ("trace_parts = true", |rig| log(rig, "delete"), "gone deleted"),
        ("", |rig| log(rig, "delete"), "keep machine-not-ours"),
        (
            "trace_parts = true",
            |rig| ["start/action", "delete"].into_iter().for_each(|verb| log(rig, verb)),
            "keep may-have-run",
        ),
        ("trace_parts = true", |_| {}, "keep log-incomplete"),
        (
            "trace_parts = true",
            |rig| {
                (0..100).for_each(|_| log(rig, "delete"));
                rig.fault(&["eventtypes", "skiptoken"], 500, "InternalServerError", None);
            },
            "keep log-incomplete",
        ),
    ];
    for (keys, meanwhile, word) in cases {
        let rig = Rig::new(keys);
        let disk = abandon(&rig, meanwhile).await;
        rig.run(minutes(24)).await;
        assert_eq!(rig.deleted(), ["vm-nic"], "the log has yet to fill");
        rig.run_to_rest().await;
        assert_eq!((rig.last_word(&disk).await.as_str(), rig.cases(State::Open).await.len()), (word, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_disk_stays_if_the_log_shows_that_its_vm_had_worked_before_it_failed() {
    let rig = Rig::new("trace_parts = true");
    rig.world().conditions.log_lag_ms = 900_000;
    let vm = rig.order(healthy("vm")).subject;
    rig.wait(minutes(5)).await;
    let now = rig.now();
    rig.edit_machine(&vm, |machine| {
        (machine.state, machine.power, machine.changed) = ("Failed".into(), Some("deallocated".into()), now);
        machine.error = Some(("InternalExecutionError".into(), String::new()));
    });
    rig.edit(&id(NICS, "vm-nic"), |nic| nic.has_mac = false);
    rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
    rig.run(minutes(2)).await;
    let disk = rig.world().remove(&vm).remove(0).links.into_iter().find(|link| link.id.contains(DISKS)).unwrap().id;
    log(&rig, "delete");
    rig.run_to_rest().await;
    assert_eq!(rig.last_word(&disk).await, "keep may-have-run");
}

#[tokio::test(start_paused = true)]
async fn the_nic_and_address_of_a_failed_vm_that_was_repaired_and_deleted_unseen_stay() {
    for keys in ["".to_owned(), format!("{OWNED}\nclean_after_delete = true")] {
        let rig = Rig::new(&keys);
        rig.world().conditions.failure_assigns_mac = true;
        let order = Order { public_ip: true, ..failing("vm").with_code("InternalExecutionError") };
        let vm = rig.provoke(order.tagged("team", "ci")).await;
        rig.run(minutes(2)).await;
        rig.world().provision(&vm, "Updating", None, rig.now());
        rig.world().remove(&vm);
        rig.sweep_for(minutes(60)).await;
        assert_eq!((rig.writes().len(), rig.last_word(&id(NICS, "vm-nic")).await.as_str()), (0, "keep has-served"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_disk_stays_if_another_vm_has_had_it_since() {
    for delete_is_heard_first in [true, false] {
        let rig = Rig::new("trace_parts = true");
        let disk = abandon(&rig, |rig| log(rig, "delete")).await;
        if delete_is_heard_first {
            rig.run(minutes(5)).await
        } else {
            rig.wait(minutes(5)).await
        }
        let rescuer = rig.order(healthy("rescuer")).subject;
        rig.world().link(&rescuer, Link { id: disk.clone(), cascade: false, attach: true });
        rig.world().remove(&rescuer);
        rig.run_to_rest().await;
        assert_eq!(
            rig.last_word(&disk).await,
            if delete_is_heard_first { "keep detached" } else { "keep may-have-run" }
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_nsg_of_a_flexible_set_stays_when_all_its_members_have_gone() {
    let rig = Rig::new(TRACING);
    rig.provoke(Order { flexible: true, nsg: Some("guard".into()), ..failing("pool") }.times(2)).await;
    rig.run_to_rest().await;
    assert_eq!((rig.deleted().len(), rig.last_word(&id(NSGS, "guard")).await.as_str()), (6, "keep not-own-part"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_vms_nsg_goes_last_and_only_if_it_is_its_own_unused_and_among_the_parts() {
    type Change = fn(&Rig);
    let cases: [(&str, Change, &str); 4] = [
        (TRACING, |_| {}, "gone deleted"),
        ("", |_| {}, "keep not-in-parts"),
        (TRACING, |rig| rig.age(&id(NSGS, "guard"), minutes(90)), "keep not-own-part"),
        (TRACING, |rig| _ = rig.order(Order { nsg: Some("guard".into()), ..healthy("other") }), "keep in-use"),
    ];
    for (keys, change, word) in cases {
        let rig = Rig::new(keys);
        rig.provoke(Order { public_ip: true, nsg: Some("guard".into()), ..failing("vm") }).await;
        change(&rig);
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&id(NSGS, "guard")).await, word);
        assert_eq!(rig.deleted_in_order()[4..], ["guard"][..usize::from(word == "gone deleted")]);
    }
}
