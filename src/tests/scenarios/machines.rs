//! Each machine rule from both sides: what goes, and what survives.

use crate::{
    model::{
        case::State,
        policy::{Policy, file::Switches},
    },
    tests::support::rig::*,
};

const ALL: [&str; 3] = ["vm", "vm-nic", "vm-os"];

/// Changes the ordinary failed VM, and says what became of it.
async fn fate(keys: &str, change: impl FnOnce(&Rig, &str)) -> String {
    let rig = Rig::new(keys);
    let event = rig.order(failing("vm"));
    change(&rig, &event.subject);
    rig.send(&event).await;
    rig.run_to_rest().await;
    let word = rig.last_word(&event.subject).await;
    match word.as_str() {
        "gone deleted" => assert_eq!(rig.deleted(), ALL),
        _ => assert!(rig.writes().is_empty(), "{word}, yet {:?}", rig.writes()),
    }
    assert_eq!(rig.case(&event.subject).await.state, State::Closed);
    word
}

#[tokio::test(start_paused = true)]
async fn a_failed_vm_goes_first_then_its_nic_and_disk_then_its_address() {
    let rig = Rig::new("");
    rig.order(healthy("neighbour"));
    rig.provoke(Order { public_ip: true, nic: "unguessable".into(), ..failing("vm") }).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted_in_order(), ["vm", "vm-os", "unguessable", "vm-ip"]);
    assert!(rig.writes()[0].query.contains("forceDeletion=false"));
    let calls = rig.script.calls.lock().unwrap();
    let first = |start: &str| calls.iter().position(|call| call.starts_with(start)).unwrap();
    assert!(first("send signals") < first("DELETE"), "the signal goes before any cleanup");
}

#[tokio::test(start_paused = true)]
async fn only_a_scope_in_delete_mode_deletes() {
    assert_eq!(fate("", |_, _| {}).await, "gone deleted");
    assert_eq!(fate("mode = \"report\"", |_, _| {}).await, "would-delete report-mode");
}

#[tokio::test(start_paused = true)]
async fn with_no_policy_everything_is_reported_and_signalled() {
    let rig = Rig::with(Policy::report_only(Switches::default()));
    rig.provoke(failing("vm")).await;
    rig.provoke(rejected("other")).await;
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
    assert_eq!(rig.signals().len(), 2);
    for part in ["vm-nic", "other-nic"] {
        assert_eq!(rig.last_word(&id(NICS, part)).await, "would-delete report-mode");
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_scope_wins_and_what_is_outside_every_scope_is_ignored() {
    let inner = |group, mode| format!("[[scope]]\npath = \"{}\"\nmode = \"{mode}\"\n", group_id(group));
    let rig = Rig::new(&format!(
        "path = \"/subscriptions/{SUBSCRIPTION}\"\n{}{}",
        inner("WATCHED", "report"),
        inner("left", "ignore")
    ));
    for group in ["watched", "left", "left2"] {
        rig.provoke(Order { group: group.into(), ..failing(group) }).await;
    }
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["left2", "left2-nic", "left2-os"]);
    assert!(rig.calls("/resourcegroups/left/").is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_keep_tag_and_signs_of_aks_keep_a_machine() {
    assert_eq!(fate("", |rig, vm| rig.tag(vm, "VM-Janitor-Keep")).await, "keep keep-tag");
    assert_eq!(fate("", |rig, vm| rig.tag(vm, "aks-managed-orchestrator")).await, "keep aks-managed");
    assert_eq!(
        fate("allow_aks_managed = true", |rig, vm| rig.tag(vm, "aks-managed-orchestrator")).await,
        "gone deleted"
    );
}

#[tokio::test(start_paused = true)]
async fn owner_tags_must_all_match() {
    let keys = "owner_tags = { Team = \"ci\", \"role-*\" = \"*\" }";
    let tagged = |tags: &'static [(&str, &str)]| {
        move |rig: &Rig, vm: &str| {
            for tagged in [vm, &id(NICS, "vm-nic")] {
                rig.edit(tagged, |it| {
                    it.tags.extend(tags.iter().map(|(name, value)| (name.to_string(), value.to_string())))
                });
            }
        }
    };
    assert_eq!(fate(keys, tagged(&[("TEAM", "ci"), ("Role-node", "1")])).await, "gone deleted");
    assert_eq!(fate(keys, tagged(&[("team", "CI"), ("role-node", "1")])).await, "keep not-owned");
    assert_eq!(fate(keys, tagged(&[("team", "ci"), ("role", "1")])).await, "keep not-owned");
}

#[tokio::test(start_paused = true)]
async fn a_missing_fact_keeps_a_machine() {
    for pointer in [
        "/properties/instanceView",
        "/properties/timeCreated",
        "/properties/vmId",
        "/properties/instanceView/statuses/0/time",
    ] {
        assert_eq!(fate("", |rig, vm| rig.set(vm, pointer, Value::Null)).await, "keep missing-fact", "{pointer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_not_failed_stays() {
    assert_eq!(
        fate("", |rig, vm| rig.set(vm, "/properties/provisioningState", json!("Succeeded"))).await,
        "keep not-failed"
    );
    assert_eq!(
        fate("", |rig, vm| rig.edit_machine(vm, |it| it.enter("Creating", None, it.changed))).await,
        "keep not-failed"
    );
}

#[tokio::test(start_paused = true)]
async fn the_failure_must_come_within_ten_minutes_of_the_creation() {
    assert_eq!(fate("", |rig, vm| rig.age(vm, minutes(1))).await, "gone deleted");
    assert_eq!(fate("", |rig, vm| rig.age(vm, minutes(10))).await, "keep log-incomplete");
    assert_eq!(fate("", |rig, vm| rig.age(vm, minutes(10) + seconds(1))).await, "keep failed-later");
    assert_eq!(fate("", |rig, vm| rig.age(vm, -minutes(11))).await, "keep failed-later");
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_has_booted_stays() {
    let powered =
        |power: &'static str| move |rig: &Rig, vm: &str| rig.edit_machine(vm, |it| it.power = Some(power.into()));
    for power in ["running", "starting", "stopped", "stopping", "deallocating", "hibernated", "unknown"] {
        assert_eq!(fate("", powered(power)).await, "keep booted", "{power}");
    }
    for power in ["creating", "deallocated"] {
        assert_eq!(fate("", powered(power)).await, "gone deleted", "{power}");
    }
    let agent = |status| json!({ "statuses": [{ "displayStatus": status }] });
    assert_eq!(
        fate("", |rig, vm| rig.set(vm, "/properties/instanceView/vmAgent", agent("Ready"))).await,
        "keep booted"
    );
    assert_eq!(
        fate("", |rig, vm| rig.set(vm, "/properties/instanceView/vmAgent", agent("Not Ready"))).await,
        "gone deleted"
    );
    for code in [
        "OSProvisioningClientError",
        "VMExtensionProvisioningError",
        "VMStartTimedOut",
        "VMAgentStatusCommunicationError",
    ] {
        assert_eq!(
            fate("", |rig, vm| rig.edit_machine(vm, |it| it.enter("Failed", Some(code), it.changed))).await,
            "keep booted"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn delete_booted_covers_only_young_machines_with_a_guests_code() {
    let booted = |code: &'static str, took: i64, ago: i64| {
        move |rig: &Rig, vm: &str| {
            rig.edit_machine(vm, |it| {
                (it.power, _) = (Some("running".into()), it.enter("Failed", Some(code), it.changed - minutes(ago)))
            });
            let resources: Vec<_> = rig.world().resources.keys().cloned().collect();
            resources.iter().for_each(|id| rig.age(id, minutes(took + ago)));
        }
    };
    let keys = "delete_booted = true";
    assert_eq!(fate(keys, booted("OSProvisioningTimedOut", 60, 0)).await, "gone deleted");
    assert_eq!(fate(keys, booted("OSProvisioningTimedOut", 61, 0)).await, "keep failed-later");
    assert_eq!(fate(keys, booted("OSProvisioningTimedOut", 0, 355)).await, "gone deleted");
    assert_eq!(fate(keys, booted("OSProvisioningTimedOut", 0, 360)).await, "keep booted");
    assert_eq!(fate(keys, booted("AttachDiskWhileBeingDetached", 1, 0)).await, "keep booted");
}

#[tokio::test(start_paused = true)]
async fn a_young_vm_whose_start_failed_stays_even_if_that_event_is_late() {
    let rig = Rig::new("");
    let vm = rig.order_ago(healthy("vm"), minutes(5)).subject;
    rig.edit_machine(&vm, |it| {
        (it.power, _) = (Some("deallocated".into()), it.enter("Failed", Some("AllocationFailed"), rig.now()))
    });
    let event = rig.event("ResourceActionFailure", &vm, "start/action");
    rig.sweep_for(minutes(15)).await;
    rig.send(&event).await;
    rig.sweep_for(minutes(480)).await;
    assert_eq!((rig.last_word(&vm).await.as_str(), rig.writes().len()), ("keep start-failed", 0));
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_of_a_predecessor_does_not_protect_a_new_vm() {
    let rig = Rig::new("");
    rig.send(&rig.event("ResourceActionFailure", &id(VMS, "vm"), "start/action")).await;
    rig.run(minutes(1)).await;
    rig.provoke(failing("vm")).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ALL);
}

#[tokio::test(start_paused = true)]
async fn a_vm_that_was_seen_working_stays_when_it_fails_soon_after() {
    let rig = Rig::new("");
    let vm = rig.order(healthy("vm")).subject;
    rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
    rig.run(minutes(2)).await;
    rig.edit_machine(&vm, |it| (it.power, _) = (None, it.enter("Failed", Some("AllocationFailed"), rig.now())));
    rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
    rig.run_to_rest().await;
    assert_eq!((rig.last_word(&vm).await.as_str(), rig.writes().len()), ("keep seen-working", 0));
}

#[tokio::test(start_paused = true)]
async fn only_a_shortage_goes_at_once() {
    let rig = Rig::new("");
    rig.provoke(failing("fast")).await;
    let slow = rig.provoke(failing("slow").with_code("InternalExecutionError")).await;
    rig.run(minutes(19)).await;
    assert_eq!(rig.deleted(), ["fast", "fast-nic", "fast-os"]);
    assert_eq!(
        rig.calls("GET /subscriptions").iter().filter(|call| call.path.ends_with("/slow")).count(),
        1,
        "waiting costs no reads"
    );
    rig.run(minutes(2)).await;
    assert_eq!(rig.last_word(&slow).await, "gone deleted");
}

#[tokio::test(start_paused = true)]
async fn a_grace_that_is_already_over_still_takes_two_reads() {
    let rig = Rig::new("");
    rig.send(&rig.order_ago(failing("vm").with_code("InternalExecutionError"), minutes(30))).await;
    rig.run(seconds(4)).await;
    assert!(rig.writes().is_empty());
    rig.run(seconds(2)).await;
    assert_eq!(rig.writes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_recovers_in_its_grace_keeps_its_parts_for_good() {
    let rig = Rig::new("");
    let event = rig.order(failing("vm").with_code("InternalExecutionError"));
    rig.send(&event).await;
    rig.run(minutes(5)).await;
    rig.edit_machine(&event.subject, |it| {
        (it.power, _) = (Some("running".into()), it.enter("Succeeded", None, rig.now()))
    });
    rig.run(minutes(20)).await;
    rig.world().remove(&event.subject);
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_machine_stays_if_azure_would_take_along_what_is_not_its_own() {
    let cascading = |rig: &Rig, vm: &str| rig.edit(vm, |vm| vm.links.iter_mut().for_each(|link| link.cascade = true));
    let nic = id(NICS, "vm-nic");
    assert_eq!(fate("", cascading).await, "gone deleted");
    assert_eq!(fate("", |rig, vm| rig.attach(vm, "data", false)).await, "gone deleted");
    assert_eq!(fate("", |rig, vm| rig.attach(vm, "data", true)).await, "keep would-cascade");
    assert_eq!(fate("", |rig, vm| (cascading(rig, vm), rig.age(&nic, minutes(61))).1).await, "keep would-cascade");
    assert_eq!(
        fate("", |rig, vm| (cascading(rig, vm), rig.tag(&nic, "vm-janitor-keep")).1).await,
        "keep would-cascade"
    );
    let unmanaged = json!([{ "lun": 1, "createOption": "Attach", "deleteOption": "Delete", "vhd": { "uri": "https://a.example/b.vhd" } }]);
    assert_eq!(
        fate("", |rig, vm| rig.set(vm, "/properties/storageProfile/dataDisks", unmanaged)).await,
        "keep would-cascade"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cascade_does_not_reach_an_old_address_or_another_scope() {
    let report = format!("[[scope]]\npath = \"{}\"", group_id("watched"));
    for (group, age) in [("fleet", minutes(90)), ("watched", minutes(0)), ("unlisted", minutes(0))] {
        let word = fate(&report, |rig, _| {
            let address = format!("{}/providers/{IPS}/ip", group_id(group));
            rig.world().ensure(address.clone(), Body::PublicIp, &Default::default(), rig.now() - age);
            rig.world().link(&id(NICS, "vm-nic"), Link { id: address, cascade: true, attach: false });
        });
        assert_eq!(word.await, "keep would-cascade", "{group}");
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_block_with_their_remedy_and_spare_the_parts() {
    for (status, code, word, remedy) in [
        (409, "ScopeLocked", "blocked locked", "Remove the lock"),
        (403, "DenyAssignmentAuthorizationFailed", "blocked deny-assignment", "lockdown"),
        (403, "RequestDisallowedByPolicy", "blocked policy-denied", "Exempt"),
        (403, "AuthorizationFailed", "blocked no-permission", "doctor"),
    ] {
        let rig = Rig::new("");
        rig.fault(&["DELETE"], status, code, None);
        let vm = rig.provoke(failing("vm")).await;
        rig.run_to_rest().await;
        let case = rig.case(&vm).await;
        assert_eq!((rig.last_word(&vm).await.as_str(), case.state, rig.writes().len()), (word, State::Blocked, 1));
        assert!(case.work.blocked[&parsed(&vm)].sentence.contains(remedy));
        assert!(case.work.parts.iter().all(|part| part.deletion.tries.is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_is_being_deleted_is_left_to_azure() {
    let rig = Rig::new("");
    rig.fault(&["DELETE"], 409, "ResourceGroupBeingDeleted", None);
    let vm = rig.provoke(failing("vm")).await;
    rig.run_to_rest().await;
    assert_eq!((rig.last_word(&vm).await.as_str(), rig.writes().len()), ("keep group-being-deleted", 1));
}

#[tokio::test(start_paused = true)]
async fn other_errors_are_retried_ever_more_slowly_and_block_after_a_day() {
    let rig = Rig::new("");
    rig.fault(&["DELETE"], 409, "AnotherOperationInProgress", None);
    let vm = rig.provoke(failing("vm")).await;
    rig.run(minutes(23 * 60)).await;
    let gaps: Vec<_> = rig.writes().windows(2).map(|pair| (pair[1].at - pair[0].at).num_seconds()).take(8).collect();
    assert_eq!(gaps, [5, 10, 20, 40, 80, 160, 300, 300]);
    assert_eq!(rig.case(&vm).await.state, State::Open);
    rig.run(minutes(70)).await;
    assert_eq!((rig.last_word(&vm).await.as_str(), rig.case(&vm).await.state), ("blocked gave-up", State::Blocked));
}

#[tokio::test(start_paused = true)]
async fn a_failed_delete_is_tried_again_unless_the_machine_is_then_running() {
    for (power, deleted) in [(None, ALL.len()), (Some("running"), 0)] {
        let rig = Rig::new("");
        let event = rig.order(failing("vm"));
        rig.edit(&event.subject, |vm| {
            (vm.delete_errors, vm.delete_ms) = (vec!["OperationPreempted".into()], Some(900_000))
        });
        rig.send(&event).await;
        rig.run(minutes(1)).await;
        rig.edit_machine(&event.subject, |it| it.power = power.map(String::from));
        rig.run_to_rest().await;
        assert_eq!((rig.deleted().len(), rig.signals().len()), (deleted, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_successor_with_the_same_name_is_not_taken_for_the_failed_vm() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm").with_code("InternalExecutionError")).await;
    rig.run(minutes(5)).await;
    rig.world().remove(&vm);
    rig.order(healthy("vm"));
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_booted_machine_is_deallocated_first_and_goes_even_if_that_is_refused_or_slow() {
    for trouble in ["none", "refused", "slow", "unanswered"] {
        let rig = Rig::new("delete_booted = true\ndeallocate_first = true");
        let event = rig.order(failing("vm").with_code("OSProvisioningTimedOut"));
        match trouble {
            "refused" => rig.fault(&["deallocate"], 403, "AuthorizationFailed", None),
            "unanswered" => rig.add_fault(Fault { status: 502, after_effect: true, ..matching_all(&["deallocate"]) }),
            "slow" => rig.edit(&event.subject, |vm| vm.delete_ms = Some(600_000)),
            _ => {}
        }
        rig.send(&event).await;
        rig.run_to_rest().await;
        let writes = rig.writes();
        assert!(writes[0].path.ends_with("/deallocate") && writes[1].path.ends_with("/vm"), "{trouble}");
        assert!(writes[1].at - writes[0].at <= minutes(2), "{trouble}");
        assert_eq!(rig.deleted(), ALL, "{trouble}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_view_that_lags_is_waited_for() {
    let rig = Rig::new("");
    let event = rig.order(failing("vm"));
    rig.set(&event.subject, "/properties/instanceView", Value::Null);
    rig.send(&event).await;
    rig.run(minutes(1)).await;
    rig.edit(&event.subject, |vm| vm.overrides.clear());
    rig.run(minutes(6)).await;
    assert_eq!(rig.deleted(), ALL);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_reused_while_the_parts_are_read_is_spared() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm")).await;
    let (memory, now, mut once) = (rig.memory.clone(), rig.now(), true);
    rig.intercept(move |call| {
        if call.contains("/disks/") && std::mem::take(&mut once) {
            let mut world = memory.world.lock().unwrap();
            world.remove(&vm);
            world.order(&healthy("vm"), now);
        }
        (seconds(0), Fate::Fine)
    });
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}
