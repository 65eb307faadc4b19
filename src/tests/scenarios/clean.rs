//! `clean` deletes what it has shown, as it was then, and keeps what only a watching janitor could judge.

use tokio_util::sync::CancellationToken;

use crate::{
    engine::Plan,
    tests::support::{laptop::Laptop, rig::*},
};

const OURS: &str = "owner_tags = { team = \"ci\" }";

fn laptop(rig: &Rig, keys: &str, has_the_store: bool) -> Laptop {
    Laptop { line: rig.line.clone(), has_the_store, policy: policy(keys) }
}

/// The names of what is left of the plan.
async fn carry_out(laptop: &Laptop, plan: &Plan) -> Vec<String> {
    let endings = tokio::time::timeout(HANGS.to_std().unwrap(), laptop.carry_out(plan, Default::default())).await;
    let left = endings.unwrap().unwrap().into_iter().filter(|ending| !ending.gone);
    left.map(|ending| ending.resource.leaf().split("-os-").next().unwrap().to_owned()).collect()
}

fn staying(plan: &Plan) -> Vec<String> {
    plan.stays.iter().map(|it| format!("{} {}", it.resource.leaf(), it.reason)).collect()
}

fn orphan(rig: &Rig, name: &str, age: TimeDelta) {
    rig.order_ago(rejected(name).tagged("team", "ci"), age);
}

#[tokio::test(start_paused = true)]
async fn it_waits_out_graces_and_reservations_and_leaves_nothing_of_its_plan() {
    let rig = Rig::new(OURS);
    rig.order(Order { public_ip: true, ..failing("vm") }.tagged("team", "ci"));
    rig.order(failing("slow").with_code("InternalExecutionError").tagged("team", "ci"));
    rig.order(failing("pool").times(2).tagged("team", "ci"));
    rig.order(failing("theirs"));
    orphan(&rig, "old", TimeDelta::days(1));
    orphan(&rig, "young", minutes(5));
    let laptop = laptop(&rig, OURS, false);
    let (plan, began) = (laptop.plan().await.unwrap(), rig.now());
    assert_eq!((plan.goes.len(), staying(&plan), rig.writes().len()), (11, vec!["theirs not-owned".to_owned()], 0));
    assert_eq!(carry_out(&laptop, &plan).await, NOTHING);
    assert_eq!((rig.deleted().len(), rig.signals().len()), (11, 0));
    let waited = |name: &str| rig.writes().iter().find(|call| call.path.ends_with(name)).unwrap().at - began;
    assert!(waited("/old-nic") < minutes(1) && waited("/slow") >= minutes(20) && waited("/young-nic") >= minutes(24));
}

#[tokio::test(start_paused = true)]
async fn what_appears_or_changes_after_the_plan_stays() {
    let rig = Rig::new(OURS);
    let ours = |order: Order| order.tagged("team", "ci");
    for order in [failing("reused"), failing("repaired"), failing("grown"), failing("pool").times(1)] {
        rig.order(ours(Order { cascade: true, ..order }));
    }
    orphan(&rig, "borrowed", TimeDelta::days(1));
    let laptop = laptop(&rig, OURS, false);
    let plan = laptop.plan().await.unwrap();

    rig.wait(seconds(5)).await;
    rig.world().remove(&id(VMS, "reused"));
    rig.order(ours(failing("reused")));
    rig.world().provision(&id(VMS, "repaired"), "Updating", None, rig.now());
    let volume = rig.world().ensure(id(DISKS, "volume"), Body::Disk, &Default::default(), rig.now());
    rig.world().link(&id(VMS, "grown"), Link { id: volume, cascade: true, attach: false });
    rig.order(ours(failing("pool").times(1)));
    rig.order(ours(healthy("borrowed").with_code("ZonalAllocationFailed")));
    rig.world().remove(&id(VMS, "borrowed"));

    assert!(carry_out(&laptop, &plan).await.contains(&"borrowed-nic".to_owned()));
    assert_eq!(rig.deleted(), ["0"]);
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_clean_a_failed_creation_from_a_failed_start() {
    let rig = Rig::new("");
    rig.world().conditions.failure_deallocates = true;
    rig.world().conditions.create_ms = 90_000;
    rig.order(Order { cascade: true, ..failing("new") });
    let worked = rig.order(Order { cascade: true, ..healthy("worked") }).subject;
    rig.wait(minutes(3)).await;
    rig.edit(&id(NICS, "worked-nic"), |nic| nic.has_mac = false);
    rig.world().operate(&worked, "start/action", Some("AllocationFailed"), rig.now());
    rig.wait(minutes(30)).await;

    let laptop = laptop(&rig, "", false);
    let plan = laptop.plan().await.unwrap();
    assert_eq!((staying(&plan), carry_out(&laptop, &plan).await), (vec!["worked start-failed".to_owned()], vec![]));
    assert_eq!(rig.deleted(), ["new", "new-nic", "new-os"]);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_that_has_served_or_has_no_time_of_change_stays() {
    let keys = format!("{OURS}\nclean_after_delete = true");
    let rig = Rig::new(&keys);
    orphan(&rig, "served", TimeDelta::days(1));
    rig.edit(&id(NICS, "served-nic"), |nic| nic.has_mac = true);
    orphan(&rig, "undated", TimeDelta::days(1));
    rig.add_fault(Fault { status: 200, body: Some(json!({ "value": [] })), ..matching_all(&["changedTime"]) });
    let plan = laptop(&rig, &keys, false).plan().await.unwrap();
    assert!(plan.goes.is_empty());
    assert_eq!(staying(&plan), ["served-nic needs-history", "undated-nic needs-history"]);
}

#[tokio::test(start_paused = true)]
async fn report_mode_the_pause_and_the_janitors_own_budget_hold() {
    let keys = "machines_per_hour = 2";
    let rig = Rig::new(keys);
    rig.provoke(Order { cascade: true, ..failing("first") }).await;
    rig.run(minutes(5)).await;
    for name in ["a", "b"] {
        rig.order(Order { cascade: true, ..failing(name) });
    }
    assert!(laptop(&rig, "mode = \"report\"", true).plan().await.unwrap().goes.is_empty());

    let laptop = laptop(&rig, keys, true);
    let plan = laptop.plan().await.unwrap();
    rig.engine.control.pause(None, None).await.unwrap();
    assert_eq!(carry_out(&laptop, &plan).await.len(), 6);
    assert_eq!(staying(&laptop.plan().await.unwrap()), ["a paused", "b paused"]);
    rig.engine.sweeper.resume(None).await.unwrap();
    assert_eq!((carry_out(&laptop, &plan).await.len(), rig.deleted().len()), (3, 6));
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_clean_a_guest_that_failed_from_one_that_broke_later() {
    let rig = Rig::new("");
    rig.order(Order { cascade: true, ..failing("new").with_code("OSProvisioningTimedOut") });
    let worked = rig.order(Order { cascade: true, ..healthy("worked") }).subject;
    rig.wait(minutes(3)).await;
    rig.world().operate(&worked, "write", Some("VMExtensionProvisioningError"), rig.now());
    rig.wait(minutes(30)).await;

    let laptop = laptop(&rig, "delete_booted = true", false);
    let plan = laptop.plan().await.unwrap();
    assert_eq!((staying(&plan), carry_out(&laptop, &plan).await), (vec!["worked seen-working".to_owned()], vec![]));
    assert_eq!(rig.deleted(), ["new", "new-nic", "new-os"]);
}

#[tokio::test(start_paused = true)]
async fn what_its_owner_deleted_first_is_not_left() {
    let rig = Rig::new("");
    rig.order(Order { cascade: true, ..failing("vm") });
    let laptop = laptop(&rig, "", false);
    let plan = laptop.plan().await.unwrap();
    for gone in &plan.goes {
        rig.world().remove(gone.judged.resource.as_str());
    }
    assert_eq!((plan.goes.len(), carry_out(&laptop, &plan).await, rig.writes().len()), (3, vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn steps_that_are_under_way_send_no_delete_after_ctrl_c() {
    let rig = Rig::new("");
    rig.order(failing("vm"));
    let (laptop, stop) = (laptop(&rig, "", false), CancellationToken::new());
    let plan = laptop.plan().await.unwrap();
    rig.intercept(|call| (seconds(call.contains("/vm-nic").into()), Fate::Fine));
    let ctrl_c = async {
        rig.wait(TimeDelta::milliseconds(500)).await;
        stop.cancel();
    };
    let (endings, ()) = tokio::join!(laptop.carry_out(&plan, stop.clone()), ctrl_c);
    let last = endings.unwrap().remove(0).last.unwrap();
    assert_eq!((last.reason.to_string(), rig.writes().len()), ("paused".into(), 0));
}
