//! A saved part, from its machine's delete to its own.

use super::harness::*;
use crate::model::{case::PartState, pool::Rejections};

/// The world just after our delete has removed `vm`, which had the NIC `vm-nic` with the address `ip`.
fn machine_gone(keys: &str, prepare: impl FnOnce(&mut World)) -> World {
    let mut world =
        World::failed_vm(&if keys.contains("nic_grace") { keys.into() } else { format!("{NO_GRACE}\n{keys}") });
    world.attach("vm", Kind::NIC, "vm-nic");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    prepare(&mut world);
    world.step();
    world.remove("vm");
    world.operation.status = Status::Succeeded;
    world
}

/// The case of `vm-nic`, with the identity that the sweep has long seen unattached.
fn orphan(watched: Option<&str>) -> World {
    let mut world = World::about(id(Kind::NIC, "vm-nic"), "any_owner = false\nowner_tags = { team = \"a\" }");
    world.add_part(Kind::NIC, "vm-nic").tags = tags(&[("team", "a")]);
    world.case.inbox = Some(Heard { orphan: watched.map(String::from), ..Heard::default() });
    world
}

fn add_disk(world: &mut World) {
    world.attach("vm", Kind::DISK, "disk");
}

const LISTED: &str = "parts = [\"nic\", \"public_ip\", \"nsg\"]";
const NIC_GOES: &str = "DELETE vm-nic; vm-nic delete left-by-machine; next 5";

#[test]
fn the_machine_goes_first_then_its_nic_and_disk_and_then_the_address() {
    let mut world = machine_gone("", add_disk);
    let expected = "vm gone deleted; DELETE vm-nic; vm-nic delete left-by-machine; \
        DELETE disk; disk delete left-by-machine; next 5";
    assert_eq!(world.step().outline(), expected);
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted; DELETE ip; ip delete left-by-machine; next 5");
    world.remove("disk");
    world.remove("ip");
    assert_eq!(world.step().outline(), "disk gone deleted; ip gone deleted; closed");
}

#[test]
fn a_part_that_must_stay_is_dropped_with_its_address() {
    type Change = fn(&mut Part);
    let changes: [(Change, &str); 4] = [
        (|nic| nic.user = text("another VM"), "in-use"),
        (|nic| nic.uid = text("second"), "replaced"),
        (|nic| nic.tags = tags(&[("vm-janitor-keep", "")]), "keep-tag"),
        (|nic| nic.has_served = true, "has-served"),
    ];
    for (change, reason) in changes {
        let mut world = machine_gone("", |_| {});
        change(world.part("vm-nic"));
        let transcript = world.step();
        assert_eq!(transcript.after("read vm-nic"), format!("ip keep holder-kept; vm-nic keep {reason}; closed"));
        assert!(world.work().parts.is_empty());
    }
}

#[test]
fn a_part_that_is_older_than_the_attempt_or_was_only_attached_stays() {
    let mut world = machine_gone("", |it| {
        it.part("vm-nic").created = Some(at(-3691));
        it.attach("vm", Kind::DISK, "disk").preexisting = true;
    });
    let expected = "vm gone deleted; ip keep holder-kept; vm-nic keep not-own-part; disk keep not-own-part; closed";
    assert_eq!(world.step().outline(), expected);
    assert!(world.work().parts.is_empty());
}

#[test]
fn a_part_that_only_the_policy_keeps_goes_under_a_later_one() {
    let mut world = machine_gone("parts = [\"disk\"]", |_| {});
    assert_eq!(world.step().outline(), "vm gone deleted; ip keep holder-kept; vm-nic keep not-in-parts; closed");
    assert_eq!(world.work().kept_by_policy, Some(world.policy.fingerprint()));
    world.policy = one_nic_policy(NO_GRACE);
    world.nudge();
    assert_eq!(world.step().outline(), NIC_GOES);
}

#[test]
fn a_part_that_azure_still_shows_attached_is_waited_for_for_a_day() {
    let outline = |when| {
        let mut world = machine_gone("", |_| {});
        world.part("vm-nic").user = Some(failed().id.to_string());
        world.step_at(when).outline()
    };
    assert_eq!(outline(DAY), "vm gone deleted; vm-nic wait still-attached; next 300");
    assert_eq!(outline(DAY + 1), "vm gone deleted; vm-nic blocked gave-up; blocked");
}

#[test]
fn an_age_is_taken_only_from_a_list_that_is_no_older_than_the_parts_first_read() {
    let outline = |age| World { list_age: seconds(age), ..machine_gone("", |_| {}) }.step().outline();
    assert_eq!(outline(5), format!("vm gone deleted; {NIC_GOES}"));
    assert_eq!(outline(6), "vm gone deleted; vm-nic wait age-unknown; next 30");
}

#[test]
fn a_machine_waits_for_the_age_of_a_nic_that_it_would_take_along() {
    let mut world = World::failed_vm("");
    world.attach("vm", Kind::NIC, "vm-nic").cascades = true;
    world.list_age = seconds(1);
    assert_eq!(world.step().after("read vm-nic"), "read ages; vm wait age-unknown; next 30");
    assert_eq!(world.step().outline(), "DELETE vm; vm delete failed-creation; next 5");
}

#[test]
fn an_address_that_says_it_goes_with_its_nic_must_be_the_attempts_own() {
    let mut world = World::rejected_vm(-180, "");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    (world.part("ip").cascades, world.part("ip").created) = (true, Some(at(-DAY)));
    assert_eq!(world.step().outline(), "ip keep holder-kept; vm-nic keep would-cascade; closed");
}

#[test]
fn an_address_that_went_with_its_nic_is_credited_to_whoever_deleted_that() {
    for (when, reason) in [(-180, "deleted"), (-100, "deleted-by-other")] {
        let mut world = World::rejected_vm(when, "");
        world.attach("vm-nic", Kind::PUBLIC_IP, "ip").cascades = true;
        world.step();
        world.parts.clear();
        assert_eq!(world.step().outline(), format!("vm-nic gone {reason}; ip gone {reason}; closed"));
    }
}

#[test]
fn the_pace_is_asked_before_a_part_is_read() {
    let mut world = World { turn: Some(at(9)), ..machine_gone("", |_| {}) };
    assert_eq!(world.step().after("vm gone deleted"), "read turn; next 4");
}

#[test]
fn the_parts_of_one_vm_share_a_read_of_it_for_five_seconds() {
    let after = |millis| {
        let mut world = machine_gone("", add_disk);
        world.takes("DELETE vm-nic", millis).step().after("vm-nic delete left-by-machine")
    };
    assert!(after(5000).starts_with("read turn; read disk; intend disk"));
    assert!(after(5001).starts_with("read turn; read vm; read disk; intend disk"));
}

#[test]
fn a_part_that_is_replaced_during_its_delete_is_gone_and_its_successor_is_left_alone() {
    let mut world = World::rejected_vm(-180, "").stepped();
    world.add_part(Kind::NIC, "vm-nic").uid = text("second");
    assert_eq!(world.step().all(), "read vm-nic; vm-nic gone deleted; closed");
}

#[test]
fn an_address_that_a_new_nic_of_the_old_name_has_taken_stays() {
    let mut world = machine_gone("", |_| {}).stepped();
    world.add_part(Kind::NIC, "vm-nic").uid = text("second");
    assert_eq!(world.step().outline(), "vm-nic gone deleted; ip keep in-use; closed");
}

#[test]
fn a_part_that_is_gone_after_a_step_was_cut_off_says_so() {
    let mut world = World::rejected_vm(-180, "").stepped();
    world.case.work = world.saves[0].clone();
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted-by-other; closed");
    assert!(world.said().contains("A step was cut off"));
}

#[test]
fn a_failed_read_of_one_part_does_not_hold_up_the_next() {
    let mut world = machine_gone("", add_disk);
    world.failing.insert("vm-nic", no_answer());
    let expected = "vm gone deleted; vm-nic wait retrying; DELETE disk; disk delete left-by-machine; next 5";
    assert_eq!(world.step().outline(), expected);
}

#[test]
fn what_someone_detached_is_forgotten() {
    let mut world = World::failed_vm("").with_disk();
    world.attach("vm", Kind::DISK, "data");
    world.attach("vm", Kind::NIC, "vm-nic");
    world.brake = Some(paused());
    world.step();
    world.machines.get_mut("vm").unwrap().attachments.truncate(1);
    assert_eq!(
        world.step().outline(),
        "data keep detached; vm-nic keep detached; DELETE vm; vm delete failed-creation; next 5"
    );
    assert_eq!(world.saved_parts(), ["disk"]);
}

#[test]
fn an_orphan_goes_only_if_it_is_the_nic_that_the_sweep_watched() {
    let outline = |watched| orphan(watched).step().outline();
    assert_eq!(outline(Some("vm-nic")), "DELETE vm-nic; vm-nic delete orphaned; next 5");
    assert_eq!([outline(Some("earlier")), outline(None)], ["vm-nic keep replaced; closed", "closed"]);
}

#[test]
fn an_orphan_needs_no_age_but_stays_for_a_vm_of_its_name() {
    let transcript = orphan(Some("vm-nic")).with(successor(0)).step();
    assert_eq!(transcript.all(), "read vm-nic; read turn; read vm; read vm-nic; vm-nic keep vm-exists; closed");
}

#[test]
fn a_members_nic_stays_for_a_working_successor_and_waits_for_a_failed_one() {
    let outline = |successor: Machine| {
        let mut world = World::flexible(&["a", "b"], NO_GRACE);
        world.attach("a", Kind::NIC, "a-nic");
        world.step();
        world.remove("a");
        world.put(Machine { vm_id: Some(vm_id("second")), ..successor });
        world.step().outline()
    };
    assert_eq!(outline(member("a").working()), "a gone deleted; a-nic keep vm-exists; next 5");
    assert_eq!(outline(member("a").coded("InternalError")), "a gone deleted; a wait failed-grace; next 5");
}

#[test]
fn a_delete_of_a_part_is_followed_to_its_end_although_its_vm_is_back() {
    let mut world = World::rejected_vm(-180, "").stepped().with(successor(2));
    world.nudge();
    assert_eq!(world.step().outline(), "vm keep not-failed; next 5");
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted; closed");
}

#[test]
fn a_disk_that_was_left_behind_does_not_wait_for_a_successor_that_has_failed() {
    let successor = Machine { vm_id: Some(vm_id("second")), ..failed().coded("InternalError").lived(2, 4) };
    let mut world = World::failed_vm("").with_disk().stepped();
    world.remove("vm");
    world.operation.status = Status::Succeeded;
    let expected = "vm gone deleted; vm wait failed-grace; DELETE disk; disk delete left-by-machine; next 5";
    assert_eq!(world.with(successor).step().outline(), expected);
}

#[test]
fn a_failure_after_our_delete_gives_the_parts_a_grace() {
    let mut world = machine_gone("nic_grace = \"3m\"", |_| {});
    world.now = at(60);
    world.hear(News::SeenFailed, 60);
    assert_eq!(world.step().outline(), "vm gone deleted; next 180");
    world.nudge();
    assert_eq!(world.step_at(100).outline(), "next 140");
}

#[test]
fn only_the_decision_that_it_is_gone_says_what_a_part_freed() {
    let mut world = machine_gone("", |_| {}).stepped();
    world.remove("vm-nic");
    world.step();
    let of_the_nic = world.work().decisions.iter().filter(|it| it.resource.leaf() == "vm-nic");
    assert_eq!(of_the_nic.map(|it| it.freed.is_some()).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn an_nsg_is_saved_only_for_a_vm_in_a_scope_that_lists_it_and_is_otherwise_named() {
    let fate_of_nsg = |mut world: World| {
        world.attach("vm", Kind::NIC, "vm-nic");
        world.attach("vm-nic", Kind::NSG, "nsg");
        world.step();
        let word = world.work().last_word(&id(Kind::NSG, "nsg")).map(|it| it.reason.to_string());
        (world.saved_parts().contains(&"nsg"), word)
    };
    assert_eq!(fate_of_nsg(World::failed_vm(LISTED)), (true, None));
    assert_eq!(fate_of_nsg(World::failed_vm("")), (false, text("not-in-parts")));
    assert_eq!(fate_of_nsg(World::flexible(&["vm"], LISTED)), (false, text("not-own-part")));
}

fn add_nsg(world: &mut World) {
    world.attach("vm-nic", Kind::NSG, "nsg");
}

#[test]
fn an_nsg_goes_after_the_other_network_parts_of_its_machine() {
    let mut world = machine_gone(LISTED, add_nsg).stepped();
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted; DELETE ip; ip delete left-by-machine; next 5");
    let nsg = world.work().part(&id(Kind::NSG, "nsg")).unwrap();
    assert_eq!(nsg.state.due(), Some(world.now + seconds(10)), "one poll after the address's");
    world.remove("ip");
    assert_eq!(world.step().outline(), "ip gone deleted; next 5");
    assert_eq!(world.step().outline(), "DELETE nsg; nsg delete left-by-machine; next 5");
}

#[test]
fn an_nsg_that_two_nics_share_stays_with_the_one_that_stays() {
    let mut world = machine_gone("parts = [\"nic\", \"nsg\"]", |world| {
        add_nsg(world);
        world.attach("vm", Kind::NIC, "other");
    })
    .stepped();
    world.case.work.part_mut(&id(Kind::NIC, "other")).unwrap().state = PartState::Resting;
    world.remove("vm-nic");
    world.part("nsg").user = Some(id(Kind::NIC, "other").to_string());
    assert!(world.step().outline().contains("nsg keep holder-kept"));
    assert!(world.saved_parts().contains(&"nsg"));
}

#[test]
fn the_address_of_an_orphan_is_said_to_stay_only_if_the_orphan_does() {
    let outline = |traces_parts| {
        let mut world = orphan(Some("vm-nic"));
        world.policy.scopes[0].trace_parts = traces_parts;
        world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
        world.rejections.insert(Rejections::default()).add(at(-60));
        world.step().outline()
    };
    assert_eq!(outline(false), "vm-nic keep holds-address; ip keep holder-kept; closed");
    assert_eq!(outline(true), "DELETE vm-nic; vm-nic delete left-by-rejection; next 5");
}

#[test]
fn a_step_that_must_be_short_leaves_a_scale_sets_parts_to_the_next() {
    let mut world = World::flexible(&["a"], "");
    world.attach("a", Kind::NIC, "a-nic");
    world.step();
    world.remove("a");
    world.step();
    world.remove("a-nic");
    world.keeps_steps_short = true;
    assert!(!world.step().reads().contains("a-nic"));
    world.keeps_steps_short = false;
    assert!(world.step().outline().contains("a-nic gone deleted"));
}

#[test]
fn a_nic_is_not_judged_on_a_read_of_its_address_that_is_over_five_seconds_old() {
    let reads_of_address = |millis| {
        let mut world = World::rejected_vm(-180, "");
        world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
        world.stalls_after("read ip", millis).step().reads().matches("read ip").count()
    };
    assert_eq!([5000, 5001].map(reads_of_address), [1, 2]);
}
