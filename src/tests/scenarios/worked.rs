//! What has worked, or is someone else's, stays, however much it looks like a leftover.

use std::sync::Arc;

use crate::tests::support::rig::*;

const OWNED: &str = "owner_tags = { team = \"ci\" }";

fn flexible(name: &str, count: usize) -> Order {
    Order { flexible: true, ..failing(name).times(count) }
}

#[tokio::test(start_paused = true)]
async fn a_verdict_does_not_outlive_a_recovery() {
    let instance = format!("{}/virtualMachines/0", id(SETS, "pool"));
    for (order, machine) in [(failing("vm"), id(VMS, "vm")), (failing("pool").times(1), instance)] {
        for power in ["running", "stopped", "deallocated"] {
            let rig = Rig::new("");
            rig.world().conditions.delete_ms = 600_000;
            rig.provoke(order.clone()).await;
            rig.run(seconds(30)).await;
            rig.world().provision(&machine, "Updating", None, rig.now());
            rig.edit_machine(&machine, |it| it.power = Some(power.into()));
            rig.sweep_for(minutes(60)).await;
            assert_eq!((rig.writes().len(), rig.deleted().len()), (1, 0), "{machine}, {power}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_rejection_does_not_end_a_young_vms_grace() {
    let rig = Rig::new("");
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(2)).await;
    let vm = rig.order(failing("vm")).subject;
    rig.edit_machine(&vm, |it| it.power = Some("deallocated".into()));
    rig.sweep_for(minutes(15)).await;
    assert_eq!((rig.writes().len(), rig.last_word(&vm).await.as_str()), (0, "wait failed-grace"));
}

#[tokio::test(start_paused = true)]
async fn a_flexible_member_is_judged_on_its_own_read_and_its_sets_word_on_protection() {
    let rig = Rig::new("");
    rig.world().conditions.trim_members = true;
    let mut event = rig.order(flexible("pool", 3));
    rig.edit_machine(&id(VMS, "pool_0"), |it| it.protected = true);
    rig.tag(&id(VMS, "pool_1"), "vm-janitor-keep");
    event.subject = format!("{}/virtualMachines/pool_2", event.subject);
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["pool_2", "pool_2-nic", "pool_2-os"]);
    assert_eq!(rig.last_word(&id(VMS, "pool_0")).await, "keep protected");
    assert_eq!(rig.last_word(&id(VMS, "pool_1")).await, "keep keep-tag");
}

#[tokio::test(start_paused = true)]
async fn a_nic_that_has_served_is_neither_an_orphan_nor_a_rejected_vms() {
    for (keys, deleted) in [("", &NOTHING[..]), ("clean_after_delete = true", &["orphan-nic", "vm-nic"])] {
        let rig = Rig::new(&format!("{OWNED}\n{keys}"));
        for name in ["orphan", "vm"] {
            let vm = rig.order_ago(healthy(name).tagged("team", "ci"), minutes(20)).subject;
            rig.world().remove(&vm);
        }
        rig.provoke(rejected("vm").tagged("team", "ci")).await;
        rig.sweep_for(minutes(90)).await;
        assert_eq!(rig.deleted(), deleted);
        let word = if deleted.is_empty() { "keep has-served" } else { "gone deleted" };
        assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_part_that_is_older_than_its_machine_needs_the_owner_tags() {
    let rig = Rig::new(OWNED);
    rig.provoke(Order { public_ip: true, ..failing("vm").tagged("team", "ci") }).await;
    rig.edit(&id(IPS, "vm-ip"), |address| address.tags.clear());
    rig.age(&id(IPS, "vm-ip"), minutes(5));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
    assert_eq!(rig.last_word(&id(IPS, "vm-ip")).await, "keep not-owned");
}

#[tokio::test(start_paused = true)]
async fn the_terraform_preset_leaves_every_nic_and_address_by_any_route() {
    let rig = Rig::new(&format!("{OWNED}\npreset = \"terraform\"\nclean_after_delete = true"));
    let ours = |order: Order| Order { public_ip: true, ..order.tagged("team", "ci") };
    rig.order(rejected("unheard").tagged("team", "ci"));
    rig.provoke(ours(rejected("rejected"))).await;
    rig.provoke(ours(failing("vm"))).await;
    rig.sweep_for(minutes(90)).await;
    assert_eq!(rig.deleted(), ["vm", "vm-os"]);
    assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, "keep not-in-parts");
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_was_only_late_stays_once_its_agent_is_ready() {
    for code in ["OSProvisioningTimedOut", "VMStartTimedOut"] {
        for (silent, word) in [(false, "keep booted"), (true, "gone deleted")] {
            let rig = Rig::new("delete_booted = true");
            let vm = rig.provoke(healthy("vm").with_code(code)).await;
            rig.edit_machine(&vm, |it| it.guest_silent = silent);
            rig.run_to_rest().await;
            assert_eq!(rig.last_word(&vm).await, word, "{code}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_wall_clock_neither_skips_a_grace_nor_silences_a_case() {
    for hours in [-3, 3] {
        let mut rig = Rig::new("");
        let mut clock = rig.memory.clock;
        clock.skew = minutes(60 * hours);
        rig.engine = Arc::new(rig.line.engine("wrong", policy(""), clock));
        rig.provoke(healthy("vm").with_code("InternalExecutionError")).await;
        rig.run(minutes(19)).await;
        assert_eq!(rig.deleted(), NOTHING, "{hours} h off");
        rig.run(minutes(5)).await;
        assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"], "{hours} h off");
    }
}
