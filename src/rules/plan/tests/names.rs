//! The NICs that are named for a VM that does not exist.

use super::harness::*;

const GOES: &str = "DELETE vm-nic; vm-nic delete left-by-rejection; next 5";

#[test]
fn a_rejected_vms_nic_goes_after_its_grace() {
    let mut world = World::rejected_vm(0, "");
    assert_eq!(world.step().all(), "read vm; read nics; vm-nic wait nic-grace; next 180");
    assert_eq!(world.step().all(), format!("read turn; read ages; read vm; read vm-nic; intend vm-nic; save; {GOES}"));
}

#[test]
fn each_new_failure_extends_the_grace() {
    let mut world = World::rejected_vm(0, "").stepped();
    world.hear(News::SeenFailed, 100);
    assert_eq!(world.step_at(100).outline(), "next 180");
    assert_eq!(world.step().outline(), GOES);
}

#[test]
fn an_event_from_the_future_counts_as_of_now() {
    assert_eq!(World::rejected_vm(9000, "").step().outline(), "vm-nic wait nic-grace; next 180");
}

#[test]
fn no_nic_is_looked_for_without_a_failure_or_after_a_success() {
    let mut swept = World::about(failed().id, "");
    let mut written = World::rejected_vm(-200, "");
    written.hear(News::Written, -190);
    assert_eq!([swept.step().all(), written.step().all()], ["read vm; closed"; 2]);
}

#[test]
fn a_vm_that_left_nothing_closes_its_case() {
    let mut world = World::rejected_vm(0, "");
    world.parts.clear();
    assert_eq!(world.step().all(), "read vm; read nics; read vm-nic; vm keep nothing-left; closed");
}

#[test]
fn a_list_from_before_the_event_is_not_used() {
    let mut world = World { list_age: seconds(1), ..World::rejected_vm(0, "") };
    assert_eq!(world.step().all(), "read vm; read nics; next 29");
    assert_eq!(world.step().outline(), "vm-nic wait nic-grace; next 151");
}

#[test]
fn a_list_that_fails_is_asked_for_again() {
    let mut world = World::rejected_vm(-180, "");
    world.failing.insert("nics", no_answer());
    assert_eq!(world.step().outline(), "vm wait retrying; next 5");
    world.failing.clear();
    assert_eq!(world.step().outline(), GOES);
}

#[test]
fn where_the_list_has_no_nic_each_name_is_read() {
    let mut world = World { unlisted: vec!["vm-nic"], ..World::rejected_vm(0, "") };
    assert_eq!(world.step().all(), "read vm; read nics; read vm-nic; vm-nic wait nic-grace; next 180");
}

#[test]
fn a_second_nic_that_the_first_list_missed_is_found_in_a_later_one() {
    let mut world = World::rejected_vm(0, "nic_names = [\"{vm}-nic\", \"{vm}-back\"]").stepped();
    assert_eq!(world.work().search.repeat_at, Some(at(180)));
    world.add_part(Kind::NIC, "vm-back");
    let expected = "DELETE vm-nic; vm-nic delete left-by-rejection; \
        DELETE vm-back; vm-back delete left-by-rejection; next 5";
    assert_eq!(world.step().outline(), expected);
    assert_eq!(world.work().search.repeat_at, None);
}

#[test]
fn the_address_of_a_nic_that_its_creator_deleted_may_have_served() {
    let mut world = World::rejected_vm(0, "");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    world.step();
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted-by-other; ip keep detached; closed");
}

#[test]
fn an_address_that_is_too_new_waits_for_the_event_of_a_retry() {
    let mut world = World::rejected_vm(-300, "");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    world.part("ip").created = Some(at(-90));
    world.step();
    world.remove("vm-nic");
    assert_eq!(world.step().outline(), "vm-nic gone deleted; ip keep not-own-part; closed");
    world.hear(News::SeenFailed, -80);
    assert_eq!(world.step().outline(), "next 95");
    assert_eq!(world.step().outline(), "DELETE ip; ip delete left-by-rejection; next 5");
}

#[test]
fn a_nic_without_the_owners_tags_is_kept_at_once_with_its_address() {
    let mut world = World::rejected_vm(0, "any_owner = false\nowner_tags = { team = \"a\" }");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    assert_eq!(world.step().outline(), "vm-nic keep not-owned; ip keep holder-kept; closed");
}

#[test]
fn a_nic_stays_if_its_creator_succeeds_unannounced_during_the_grace() {
    let mut world = World::rejected_vm(0, "").stepped().with(successor(100));
    assert_eq!(world.step().all(), "read turn; read ages; read vm; next 0");
    assert_eq!(world.step().outline(), "vm-nic keep vm-exists; vm keep not-failed; closed");
}

#[test]
fn a_nic_waits_for_a_vm_that_is_being_created_and_goes_if_that_vanishes() {
    let mut world = World::rejected_vm(-180, "");
    world.brake = Some(paused());
    world = world.stepped().with(failed().being(Creating));
    world.nudge();
    assert_eq!(world.step().outline(), "vm wait in-transition; next 5");
    world.remove("vm");
    assert_eq!(world.step().outline(), GOES);
}

#[test]
fn a_failed_machines_nic_is_not_claimed_again_by_its_name() {
    let mut world = World::failed_vm("");
    world.attach("vm", Kind::NIC, "vm-nic");
    world.part("vm-nic").has_served = true;
    world.step();
    world.remove("vm");
    world.hear(News::SeenFailed, 3);
    assert_eq!(world.step().outline(), "vm gone deleted; vm-nic wait nic-grace; next 178");
    assert_eq!(world.step().outline(), "DELETE vm-nic; vm-nic delete left-by-machine; next 5");
}

#[test]
fn a_deleted_vms_nic_goes_only_with_clean_after_delete() {
    let world = |clean: bool| {
        let keys = format!("any_owner = false\nowner_tags = {{ team = \"a\" }}\nclean_after_delete = {clean}");
        let mut world = World::about(failed().id, &keys);
        world.add_part(Kind::NIC, "vm-nic").tags = tags(&[("team", "a")]);
        world.hear(News::Deleted, 0);
        world
    };
    assert_eq!(world(false).step().all(), "read vm; closed");
    assert_eq!(world(true).stepped().step().outline(), "DELETE vm-nic; vm-nic delete left-by-deleted-vm; next 5");
}

#[test]
fn a_nic_that_is_found_again_keeps_its_history_and_a_successor_has_none() {
    let seen = |uid| {
        let mut world = World::rejected_vm(0, "").stepped();
        world.part("vm-nic").uid = text(uid);
        world.hear(News::SeenFailed, 100);
        world.step_at(100);
        world.work().parts[0].seen
    };
    assert_eq!(["vm-nic", "another"].map(seen), [now(), at(100)]);
}
