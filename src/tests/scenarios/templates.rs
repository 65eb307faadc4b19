//! Failures that come through templates: their signals, and the parts that a run leaves.

use crate::{model::case::State, tests::support::rig::*};

const FAMILY: &str = "set quota: location eastus, family standardESv5Family, priority regular";
const ITS_PARTS: [&str; 3] = ["web-ip", "web-nsg", "web548_z1"];

/// The family has room for 4 more vCPUs, so the usages cannot say that 8 were refused.
fn nearly_full(keys: &str) -> Rig {
    let rig = Rig::new(keys);
    rig.world().conditions.quotas.insert("standardESv5Family".into(), (60, 64));
    rig
}

fn main() -> String {
    id(DEPLOYMENTS, "main")
}

fn edit_run(rig: &Rig, change: impl FnOnce(&mut crate::sandbox::Deployment)) {
    change(rig.world().deployments.get_mut(&main().to_lowercase()).unwrap());
}

async fn refuse(rig: &Rig, name: &str, verb: &'static str, code: &str, message: &str) {
    let kind = if verb == "write" { "ResourceWriteFailure" } else { "ResourceActionFailure" };
    let event = rig.event(kind, &id(DEPLOYMENTS, name), verb);
    rig.world().refuse_template(&event, &json!({ "code": code, "message": message }));
    rig.send(&event).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_gives_the_cause_at_once_and_its_parts_go_after_the_grace_with_the_nsg_last() {
    let rig = nearly_full(&format!("{TRACING}\npool_tag = \"pool\""));
    rig.deploy("main", &[portal("web").tagged("pool", "blue")]).await;
    rig.run(seconds(1)).await;
    assert_eq!(rig.said(), [FAMILY]);
    assert!(rig.signals()[0].backoff.pool.ends_with("#blue"), "the traced NIC has the pool's tag");
    rig.run(seconds(175)).await;
    assert!(rig.writes().is_empty());
    rig.run_to_rest().await;
    assert_eq!(rig.deleted_in_order(), ["web548_z1", "web-ip", "web-nsg"]);
    assert_eq!((rig.signals().len(), rig.cases(State::Open).await.len()), (1, 0));
    let stored = rig.memory.stored.lock().unwrap();
    assert!(stored.records.values().all(|(bytes, _)| !String::from_utf8_lossy(bytes).contains("sandbox-password")));
}

#[tokio::test(start_paused = true)]
async fn one_failure_heard_both_ways_is_one_strike_whichever_comes_first() {
    for vm_first in [true, false] {
        let rig = nearly_full("");
        let mut events = rig.world().deploy(&main(), &[portal("web")], rig.now());
        events.rotate_left(usize::from(!vm_first));
        for event in &events {
            rig.send(event).await;
            rig.run(minutes(12)).await;
        }
        rig.run_to_rest().await;
        assert_eq!(rig.said(), [FAMILY]);
        assert_eq!(
            json!(rig.engine.tally.counts().await.unwrap()).to_string().matches("\"quota\":1").count(),
            2,
            "a failure, and a hold"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_template_signals_only_what_is_about_machines() {
    let quota = "This would exceed the approved standardESv5Family Cores quota. Location: eastus, Current Limit: 64, \
                 Current Usage: 60, Additional Required: 8.";
    let rig = Rig::new("");
    refuse(&rig, "site", "write", "StorageAccountAlreadyTaken", "The name is taken.").await;
    refuse(&rig, "db", "validate/action", "SkuNotAvailable", "The SQL tier is not available.").await;
    refuse(&rig, "workers", "validate/action", "QuotaExceeded", quota).await;
    refuse(&rig, "one-more", "write", "DeploymentQuotaExceeded", "It would exceed the quota of '800'.").await;
    rig.run_to_rest().await;
    let mut said = rig.said();
    said.sort();
    assert_eq!(said, [FAMILY, "set quota: pool fleet"]);
    assert_eq!(rig.cases(State::Closed).await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn without_trace_parts_or_nsgs_in_parts_the_case_names_the_key() {
    for (keys, deleted, part, word) in [
        ("", &[][..], id(NICS, "web548_z1"), "keep not-traced"),
        ("trace_parts = true", &["web-ip", "web548_z1"], id(NSGS, "web-nsg"), "keep not-in-parts"),
        ("trace_parts = true\nowner_tags = { team = \"ci\" }", &[], id(NICS, "web548_z1"), "keep not-owned"),
    ] {
        let rig = Rig::new(keys);
        rig.deploy("main", &[portal("web")]).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
        assert_eq!(rig.last_word(&part).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn the_parts_go_once_the_policy_traces_them() {
    let mut rig = Rig::new("");
    rig.deploy("main", &[portal("web")]).await;
    rig.sweep_for(minutes(10)).await;
    rig.restart(TRACING);
    rig.sweep_for(minutes(20)).await;
    assert_eq!(rig.deleted(), ITS_PARTS);
}

#[tokio::test(start_paused = true)]
async fn what_the_run_did_not_make_for_that_vm_alone_stays() {
    type Change = fn(&Rig);
    let cases: [(Change, &[&str], String, &str); 5] = [
        (|rig| rig.age(&id(IPS, "web-ip"), minutes(1)), &["web-nsg", "web548_z1"], id(IPS, "web-ip"), "not-own-part"),
        (|rig| rig.edit(&id(NICS, "web548_z1"), |nic| nic.has_mac = true), &[], id(NICS, "web548_z1"), "has-served"),
        (
            |rig| edit_run(rig, |run| _ = run.writes.remove(&id(NSGS, "web-nsg"))),
            &["web-ip", "web548_z1"],
            id(NSGS, "web-nsg"),
            "not-own-part",
        ),
        (
            |rig| {
                edit_run(rig, |run| {
                    let network = id("Microsoft.Network/virtualNetworks", "net");
                    run.dependencies.insert(network.clone(), vec![id(NSGS, "web-nsg")]);
                    run.writes.insert(network, None);
                });
            },
            &["web-ip", "web548_z1"],
            id(NSGS, "web-nsg"),
            "depended-on",
        ),
        (
            |rig| _ = rig.order(Order { nsg: Some("web-nsg".into()), ..healthy("later") }),
            &["web-ip", "web548_z1"],
            id(NSGS, "web-nsg"),
            "in-use",
        ),
    ];
    for (change, deleted, part, reason) in cases {
        let rig = Rig::new(TRACING);
        rig.deploy("main", &[portal("web")]).await;
        change(&rig);
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted, "{reason}");
        assert_eq!(rig.last_word(&part).await, format!("keep {reason}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_in_another_group_stays() {
    let rig = Rig::with(policy(&format!("path = \"/subscriptions/{SUBSCRIPTION}\"\n{TRACING}")));
    rig.deploy("main", &[Order { group: "elsewhere".into(), ..portal("web") }]).await;
    rig.run_to_rest().await;
    let nic = id(NICS, "web548_z1").replace("fleet", "elsewhere");
    assert_eq!((rig.writes().len(), rig.last_word(&nic).await.as_str()), (0, "keep not-own-part"));
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_while_the_deployment_runs_again_and_its_end_decides() {
    for (size, deleted) in [("Standard_D2s_v5", &[][..]), ("Standard_E8s_v5", &ITS_PARTS)] {
        let rig = Rig::new(TRACING);
        rig.deploy("main", &[portal("web")]).await;
        rig.run(minutes(2)).await;
        rig.world().begin_run(&main(), rig.now());
        rig.run(minutes(15)).await;
        assert_eq!(
            (rig.writes().len(), rig.last_word(&id(NICS, "web548_z1")).await.as_str()),
            (0, "wait running-again")
        );
        // Its event is lost.
        rig.world().deploy(&main(), &[Order { size: size.into(), ..portal("web") }], rig.now());
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
        assert_eq!(rig.cases(State::Open).await.len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deployment_that_is_gone_or_replaced_traces_nothing_and_the_log_still_signals() {
    type Change = fn(&Rig);
    let cases: [(Change, &str); 2] = [
        (|rig| rig.world().deployments.clear(), "no-run"),
        (|rig| _ = rig.world().deploy(&main(), &[healthy("other")], rig.now()), "run-replaced"),
    ];
    for (change, reason) in cases {
        let rig = nearly_full(TRACING);
        rig.deploy("main", &[portal("web")]).await;
        change(&rig);
        rig.run_to_rest().await;
        assert!(rig.case(&main()).await.work.decisions.iter().any(|it| it.reason.to_string() == reason), "{reason}");
        assert_eq!((rig.writes().len(), rig.said()), (0, vec![FAMILY.to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_deployment_is_followed_from_its_parent() {
    let rig = nearly_full(TRACING);
    let inner = rig.world().deploy(&id(DEPLOYMENTS, "inner"), &[portal("web")], rig.now()).pop().unwrap();
    let outer = Event { subject: main(), ..inner.clone() };
    rig.world().deploy(&main(), &[], rig.now());
    edit_run(&rig, |run| {
        run.correlation = inner.correlation;
        run.writes.insert(inner.subject, Some(json!({ "code": "DeploymentFailed" })));
    });
    rig.send(&outer).await;
    rig.run_to_rest().await;
    assert_eq!((rig.deleted(), rig.said()), (ITS_PARTS.map(String::from).into(), vec![FAMILY.to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_run_of_hundreds_leaves_nothing_and_makes_one_signal() {
    let rig = nearly_full(TRACING);
    let order = |number| Order { nsg: Some("shared".into()), ..portal(&format!("vm{number}")) };
    rig.deploy("main", &(0..120).map(order).collect::<Vec<_>>()).await;
    let _serving = rig.serve(1);
    rig.until(minutes(30), || rig.world().resources.is_empty()).await;
    assert_eq!((rig.said(), rig.throttled()), (vec![FAMILY.to_owned()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_unrelated_templates_delays_no_machine_of_the_same_group() {
    let rig = Rig::new("");
    for number in 0..500 {
        refuse(&rig, &format!("site-{number}"), "write", "StorageAccountAlreadyTaken", "").await;
    }
    rig.add_latency(|_| None);
    let _serving = rig.serve(1);
    rig.provoke(failing("vm")).await;
    assert!(rig.until(minutes(5), || !rig.signals().is_empty()).await < seconds(3));
}

#[tokio::test(start_paused = true)]
async fn explain_lists_what_a_deployment_left() {
    let rig = Rig::new(TRACING);
    rig.deploy("main", &[portal("web")]).await;
    rig.run(seconds(5)).await;
    let explain = async |id: String| rig.engine.explainer.explain(&parsed(&id)).await.unwrap().unwrap().rulings;
    let rulings = explain(main()).await;
    assert_eq!(rulings.iter().filter(|(ruling, _)| !ruling.keeps()).count(), 3);
    for part in [id(NICS, "web548_z1"), id(IPS, "web-ip"), id(NSGS, "web-nsg")] {
        assert!(!explain(part.clone()).await[0].0.keeps(), "{part}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_served_between_two_failed_runs_stays() {
    let rig = Rig::new(TRACING);
    rig.deploy("main", &[portal("web")]).await;
    rig.run(minutes(1)).await;
    rig.deploy("main", &[Order { size: "Standard_D2s_v5".into(), ..portal("web") }]).await;
    rig.run_to_rest().await;
    rig.world().remove(&id(VMS, "web"));
    rig.world().remove(&id(NICS, "web548_z1"));
    rig.deploy("main", &[portal("web")]).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["web548_z1"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_traced_from_a_vm_that_booted() {
    let rig = Rig::new(TRACING);
    rig.deploy(
        "main",
        &[Order { size: "Standard_D2s_v5".into(), ..portal("web").with_code("OSProvisioningTimedOut") }],
    )
    .await;
    rig.world().remove(&id(VMS, "web"));
    rig.world().remove(&id(NICS, "web548_z1"));
    rig.run_to_rest().await;
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_a_module_made_for_a_rejected_vm_goes_unless_the_module_has_run_again() {
    for (runs_again, deleted) in [(false, &ITS_PARTS[..]), (true, &[])] {
        let rig = Rig::new(TRACING);
        rig.deploy("main", &[Order { in_module: true, ..portal("web") }]).await;
        if runs_again {
            rig.world().deployments.get_mut(&id(DEPLOYMENTS, "main-web").to_lowercase()).unwrap().correlation =
                "later".into();
        }
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_nic_of_a_vm_that_was_never_written_goes_and_its_network_is_named() {
    let rig = Rig::new(TRACING);
    rig.deploy("main", &[portal("web")]).await;
    edit_run(&rig, |run| {
        let (second, network) = (id(NICS, "second"), id("Microsoft.Network/virtualNetworks", "web-net"));
        run.writes.remove(&id(VMS, "web"));
        run.writes.extend([(second.clone(), Some(json!({ "code": "SubnetIsFull" }))), (network.clone(), None)]);
        run.dependencies.get_mut(&id(VMS, "web")).unwrap().push(second.clone());
        run.dependencies.insert(second, vec![network]);
    });
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ITS_PARTS);
    assert!(rig.case(&main()).await.work.last_word(&parsed(&main())).unwrap().sentence.contains("web-net"));
}

#[tokio::test(start_paused = true)]
async fn a_module_keeps_what_another_module_needs_and_all_its_nics_if_it_has_several() {
    type Change = fn(&mut World, &str);
    let with_a_standby_nic: Change = |world, module| {
        world.deployments.get_mut(module).unwrap().writes.insert(id(NICS, "standby"), None);
    };
    let with_a_firewall: Change = |world, module| {
        let (mut firewall, name) = (world.deployments[module].clone(), id(DEPLOYMENTS, "firewall"));
        (firewall.writes, firewall.dependencies) = Default::default();
        world.deployments.insert(name.to_lowercase(), firewall);
        let run = world.deployments.get_mut(&main().to_lowercase()).unwrap();
        run.writes.insert(name.clone(), None);
        run.dependencies.insert(name.clone(), vec![module.into()]);
        run.dependencies.get_mut(&id(VMS, "web")).unwrap().push(name);
    };
    for change in [with_a_standby_nic, with_a_firewall] {
        let rig = Rig::new(TRACING);
        rig.deploy("main", &[Order { in_module: true, ..portal("web") }]).await;
        change(&mut rig.world(), &id(DEPLOYMENTS, "main-web").to_lowercase());
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_run_withdraws_what_an_earlier_one_left_even_once_the_deployment_is_deleted() {
    let rig = Rig::new(TRACING);
    rig.deploy("main", &[portal("web")]).await;
    rig.run(seconds(30)).await;
    rig.deploy("main", &[rejected("other")]).await;
    rig.run(seconds(30)).await;
    rig.world().deployments.clear();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["other-nic"]);
}

#[tokio::test(start_paused = true)]
async fn an_address_stays_if_its_run_was_replaced_before_it_was_read() {
    let (rig, order) = (Rig::new(""), Order { public_ip: true, ..rejected("web") });
    let events = rig.world().deploy(&main(), std::slice::from_ref(&order), rig.now());
    rig.send(events.iter().find(|event| event.subject == order.id()).unwrap()).await;
    rig.run(minutes(2)).await;
    rig.world().deploy(&main(), &[order], rig.now());
    rig.run_to_rest().await;
    assert_eq!(rig.last_word(&id(IPS, "web-ip")).await, "keep not-own-part");
}
