//! `scan` and `explain` say what the engine then does, and change nothing themselves.

use crate::{
    model::case::{Outcome, Reason},
    tests::support::rig::*,
};

fn untidy(keys: &str) -> Rig {
    let rig = Rig::new(keys);
    rig.order(healthy("working"));
    rig.order(Order { public_ip: true, cascade: true, ..failing("failed") });
    rig.order(rejected("rejected"));
    rig.order(Order { spot: true, ..failing("pool").tagged("min", "1").times(2) });
    let stuck = rig.order_ago(healthy("stuck"), minutes(900)).subject;
    rig.edit_machine(&stuck, |it| it.enter("Deleting", None, rig.now() - minutes(45)));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_scan_lists_what_is_lying_around_and_what_it_holds() {
    let rig = untidy("mode = \"report\"");
    let scan = rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    let found: Vec<_> = scan
        .findings
        .iter()
        .map(|it| format!("{} {} {} {}", it.what, it.judged.resource.leaf(), it.judged.verdict, it.judged.reason))
        .collect();
    let expected = [
        "stuck-delete stuck keep not-failed",
        "failed-machine failed would-delete report-mode",
        "failed-machine 0 would-delete report-mode",
        "failed-machine 1 keep min-count",
        "unattached-nic rejected-nic keep not-owned",
    ];
    assert_eq!(found, expected);
    let subnet = id("Microsoft.Network/virtualNetworks", "net/subnets/workers");
    let vcpus = json!({ "eastus lowPriorityCores": 16, "eastus standardDSv5Family": 16 });
    assert_eq!(
        json!(scan.totals),
        json!({ "vcpus": vcpus, "vcpusBySubscription": { subscription(1): vcpus }, "subnetAddresses": { subnet: 3 }, "publicIps": 1, "disks": 2, "diskGib": 60 })
    );
    assert!(scan.unread.is_empty() && rig.writes().is_empty() && rig.signals().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_scan_says_what_it_could_not_read_and_waits_out_throttling() {
    let rig = untidy("");
    rig.fault(&["/networkInterfaces?"], 403, "AuthorizationFailed", None);
    rig.fault(&["/virtualMachines/failed"], 429, "Slow", Some(2));
    let scan = rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    assert_eq!(
        (scan.findings.len(), scan.unread),
        (4, vec![format!("the list of NICs in {}: Azure answered 403 AuthorizationFailed", group_id("fleet"))])
    );
}

#[tokio::test(start_paused = true)]
async fn explain_foretells_the_engine() {
    let rig = untidy("");
    let ids = [
        id(VMS, "working"),
        id(VMS, "failed"),
        id(SETS, "pool/virtualMachines/0"),
        id(SETS, "pool/virtualMachines/1"),
        id(NICS, "working-nic"),
    ];
    let mut foretold = Vec::new();
    for id in &ids {
        foretold.push(
            rig.engine.explainer.explain(&parsed(id)).await.unwrap().unwrap().rulings[0].0.outcome() == Outcome::Delete,
        );
    }
    assert!(rig.writes().is_empty());
    rig.sweep_for(minutes(10)).await;
    assert_eq!(ids.each_ref().map(|id| rig.world().get(id).is_none()), *foretold);
    assert_eq!(foretold, [false, true, true, false, false]);
    assert!(rig.engine.explainer.explain(&parsed(&ids[1])).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn explain_knows_a_cases_claim_on_a_nic() {
    let (rig, nic) = (Rig::new(""), parsed(&id(NICS, "vm-nic")));
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(1)).await;
    let ruling = rig.engine.explainer.explain(&nic).await.unwrap().unwrap().rulings.remove(0).0;
    assert_eq!((ruling.outcome(), ruling.reason, ruling.setting), (Outcome::Wait, Reason::NicGrace, Some("nic_grace")));
}

#[tokio::test(start_paused = true)]
async fn the_tally_counts_each_failure_once() {
    let rig = Rig::new("mode = \"report\"");
    for event in [rig.order(failing("pool").times(3)), rig.order(rejected("vm"))] {
        for _ in 0..3 {
            rig.send(&event).await;
            rig.run(minutes(4)).await;
        }
    }
    assert_eq!(
        json!(rig.engine.tally.counts().await.unwrap().hours.into_values().collect::<Vec<_>>()),
        json!([{ "capacity": 3, "quota": 1 }])
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_billed_includes_a_stopped_vm_and_the_address_of_a_nic_that_stays() {
    let rig = Rig::new("");
    rig.order(Order { public_ip: true, ..rejected("left") });
    let stopped = rig.order(failing("stopped").with_code("OSProvisioningTimedOut")).subject;
    rig.edit_machine(&stopped, |machine| machine.power = Some("stopped".into()));
    let scan = rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    let things = scan.findings.iter().flat_map(|finding| &finding.things);
    let billed = things.filter(|(id, thing)| crate::rules::prices::is_billed(id.kind(), &thing.footprint));
    let names: Vec<_> = billed.map(|(id, _)| id.name()).collect();
    assert!(names.contains(&"stopped") && names.contains(&"left-ip"), "{names:?}");
}
