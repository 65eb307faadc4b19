//! From an approval to a request.

use super::harness::*;
use crate::{
    model::azure::PartKind,
    rules::{
        machine::eligibility,
        pace::Lane,
        plan::{Permit, Request},
        ruling::Approval,
    },
};

const SENT: &str = "DELETE vm; vm delete failed-creation; next 5";
const SENT_AT_THE_SECOND_TRY: &str = "intend vm; save; read vm; DELETE vm; vm delete failed-creation; next 5";

/// The approval of a failed machine that was read now.
fn approval(machine: &Machine) -> Approval {
    let (work, policy) = (&Work::default(), &policy(""));
    let machine = &Machine { set: None, ..machine.clone() };
    let background = background();
    let background = Some(&background);
    let facts = eligibility::Facts { machine, fleet: None, work, background, parts: Some(&[]), policy, now: now() };
    eligibility::judge(&facts).approval().unwrap().clone()
}

fn permit(machines: &[Machine], when: Time) -> Option<Permit> {
    Permit::issue(machines.iter().map(approval).collect(), Action::Delete, false, now(), when)
}

fn with_cascading_disk() -> World {
    let mut world = World::failed_vm("");
    world.attach("vm", Kind::DISK, "disk").cascades = true;
    world
}

#[test]
fn the_brakes_and_the_save_come_before_the_last_read_and_nothing_comes_after_it() {
    let mut world = World::failed_vm("").with_disk();
    assert_eq!(world.step().after("read disk"), format!("intend vm; save; read vm; {SENT}"));
    assert_eq!(world.requests, [(Request::Vm(failed().id), now() + TimeDelta::milliseconds(1500))]);
}

#[test]
fn the_intent_is_saved_with_the_parts_and_the_request_is_saved_as_it_leaves() {
    let world = World::failed_vm("").with_disk().stepped();
    let saved: Vec<_> = world.saves.iter().map(|it| (it.targets[0].deletion.state.clone(), it.parts.len())).collect();
    assert_eq!(saved, [(DeletionState::Intended, 1), (DeletionState::Sent { action: Action::Delete, at: now() }, 1)]);
}

#[test]
fn a_request_leaves_within_a_second_and_a_half_of_the_answer() {
    let after = |millis| World::failed_vm("").past("save").stalls_after("read vm", millis).step().after("save");
    assert_eq!(after(1500), format!("read vm; {SENT}"));
    assert_eq!(after(1501), format!("read vm; {SENT_AT_THE_SECOND_TRY}"));
}

#[test]
fn a_request_leaves_within_six_seconds_of_the_question() {
    let after = |millis| World::failed_vm("").past("save").takes("read vm", millis).step().after("save");
    assert_eq!(after(6000), format!("read vm; {SENT}"));
    assert_eq!(after(6001), format!("read vm; {SENT_AT_THE_SECOND_TRY}"));
}

#[test]
fn a_request_leaves_within_fifteen_seconds_of_the_brakes() {
    let after = |millis| World::failed_vm("").takes("intend vm", millis).step().after("save");
    assert_eq!(after(15_000), format!("read vm; {SENT}"));
    assert_eq!(after(15_001), format!("read vm; {SENT_AT_THE_SECOND_TRY}"));
}

#[test]
fn what_a_machine_takes_along_is_as_old_as_the_question_for_it() {
    let after = |millis| with_cascading_disk().takes("read disk", millis).step().after("save");
    assert_eq!(after(7500), format!("read vm; {SENT}"));
    assert_eq!(after(7501), format!("read disk; read vm; {SENT}"));
}

#[test]
fn support_that_has_used_half_of_its_time_is_read_again_before_the_last_look() {
    let after = |millis| with_cascading_disk().takes("save", millis).step().after("save");
    assert_eq!(after(7500), format!("read vm; {SENT}"));
    assert_eq!(after(7501), format!("read disk; read vm; {SENT}"));
}

#[test]
fn a_second_slow_look_sends_nothing_and_is_not_paid_for_again() {
    let mut world = World::failed_vm("machines_per_hour = 1");
    world.past("save").takes("read vm", 6001).takes("read vm", 6001);
    assert_eq!(world.step().after("save"), "read vm; intend vm; save; read vm; vm wait stale-read; next 5");
    assert_eq!(world.target().deletion, Default::default());
    assert_eq!(world.step().outline(), SENT);
}

#[test]
fn the_second_try_reads_the_pause_again() {
    let mut world = World::failed_vm("");
    world.takes("save", 15_001).during("read vm", |it| it.brake = Some(paused()));
    assert_eq!(world.step().outline(), "vm wait paused; next 300");
}

#[test]
fn a_read_from_the_future_permits_nothing() {
    let issued = |millis| permit(&[failed()], now() + TimeDelta::milliseconds(millis)).is_some();
    assert_eq!([-1, 0, 1500, 1501].map(issued), [false, true, true, false]);
}

#[test]
fn a_permit_expires_with_its_oldest_read() {
    let machines = [Machine { read: read(1), ..failed().numbered("1") }, failed().numbered("2")];
    assert_eq!(permit(&machines, at(1)).unwrap().expires(), now() + TimeDelta::milliseconds(1500));
    assert!(permit(&machines, at(2)).is_none());
}

#[test]
fn a_permit_names_one_vm_or_instances_of_one_set() {
    let request = |machines: &[Machine]| permit(machines, now()).map(|it| it.request().clone());
    let [one, two] = ["1", "2"].map(|number| failed().numbered(number));
    let foreign = Machine { id: two.id.to_string().replace("/pool/", "/other/").parse().unwrap(), ..two.clone() };
    let batch = Request::Instances { set: set().id, numbers: vec!["1".into(), "2".into()] };
    assert_eq!(request(&[one.clone(), two]), Some(batch.clone()));
    assert_eq!(*batch.address(), set().id);
    assert_eq!(permit(&[failed()], now()).unwrap().lane(), Lane::Delete);
    let the_set = Machine { id: set().id, ..failed() };
    for machines in [
        vec![],
        vec![failed(), member("other")],
        vec![one.clone(), failed()],
        vec![one.clone(), foreign],
        vec![one, the_set.clone()],
        vec![the_set],
    ] {
        assert_eq!(request(&machines), None);
    }
}

#[test]
fn a_machine_that_recovers_during_the_save_stays_with_its_disk() {
    let mut world = World::failed_vm("").with_disk();
    world.during("save", |it| it.change("vm", Machine::working));
    assert_eq!(world.step().after("save"), "read vm; next 5");
    assert_eq!(world.step().outline(), "disk keep holder-kept; vm keep not-failed; closed");
}

#[test]
fn life_that_only_the_last_look_saw_is_remembered() {
    let mut world = World::failed_vm("");
    world.during("save", |it| it.change("vm", Machine::working)).step();
    world.put(failed());
    assert_eq!(world.step().outline(), "vm keep seen-working; closed");
}

#[test]
fn nothing_is_sent_for_a_machine_that_has_changed_since_it_was_judged() {
    let changes: [fn(&mut World); 4] = [
        |it| it.remove("vm"),
        |it| it.change("vm", |vm| vm.tagged("vm-janitor-keep", "")),
        |it| it.change("vm", |vm| Machine { vm_id: Some(vm_id("second")), ..vm }),
        |it| _ = it.attach("vm", Kind::DISK, "data"),
    ];
    for change in changes {
        let mut world = World::failed_vm("");
        assert_eq!(world.during("save", change).step().after("save"), "read vm; next 5");
        assert_eq!(world.target().deletion, Default::default());
    }
}

#[test]
fn an_intent_that_was_never_sent_is_not_our_delete() {
    let mut withdrawn = World::failed_vm("").with_disk();
    withdrawn.during("save", |it| it.remove("vm")).step();

    let mut cut_off = World::failed_vm("").with_disk().stepped();
    cut_off.case.work = cut_off.saves[0].clone();
    cut_off.remove("vm");
    cut_off.nudge();

    for mut world in [withdrawn, cut_off] {
        assert_eq!(world.step().outline(), "vm gone deleted-by-other; next 115");
        assert_eq!(world.step().outline(), "disk keep machine-not-ours; closed");
    }
}

#[test]
fn a_failed_last_look_or_read_of_support_sends_nothing() {
    for name in ["vm", "disk"] {
        let mut world = with_cascading_disk();
        world.takes("intend vm", 8000).during("save", move |it| it.failing = [(name, no_answer())].into());
        assert_eq!(world.step().outline(), "vm wait retrying; next 5");
        assert_eq!(world.target().deletion, Default::default());
    }
}

#[test]
fn a_failed_start_that_is_heard_of_during_the_save_stops_the_delete() {
    let mut world = World::failed_vm("");
    world.during("save", |it| it.hear(News::StartFailed, -60));
    assert_eq!(world.step().after("save"), "vm wait stale-read; next 0");
    assert_eq!((world.target().deletion.clone(), world.target().next_judgement), (Default::default(), Some(at(5))));
    assert!(world.step().outline().starts_with("vm keep start-failed; "));
}

#[test]
fn a_new_failure_during_the_save_stops_the_delete_of_a_part_but_not_of_a_machine() {
    let outline =
        |mut world: World, when| world.during("save", move |it| it.hear(News::SeenFailed, when)).step().outline();
    assert_eq!(outline(World::failed_vm(""), 0), "DELETE vm; vm delete failed-creation; next 0");
    assert_eq!(outline(World::rejected_vm(-180, ""), -179), "vm-nic wait stale-read; next 0");
    assert_eq!(outline(World::rejected_vm(-180, ""), -180), "DELETE vm-nic; vm-nic delete left-by-rejection; next 0");
}

#[test]
fn the_pause_and_the_pace_stop_a_delete_before_it_is_saved_or_paid_for() {
    for (brake, expected) in
        [(paused(), "vm wait paused; next 300"), (Braking::Paced { until: at(17) }, "vm wait throttled; next 17")]
    {
        let mut world = World::failed_vm("");
        world.brake = Some(brake);
        assert_eq!(world.step().after("intend vm"), expected);
        assert!(world.work().charged.is_empty());
        assert_eq!(world.step().outline(), SENT);
    }
}

#[test]
fn a_spent_budget_holds_back_only_those_that_it_cannot_pay_for() {
    let mut world = World::uniform(2, "machines_per_hour = 1");
    let expected = "2 wait budget-spent; save; read 1; DELETE 1; 1 delete failed-creation; next 5";
    assert_eq!(world.step().after("intend 1 2"), expected);

    let mut next = World { ledgers: world.ledgers, ..World::failed_vm("machines_per_hour = 1") };
    assert_eq!(next.step().after("intend vm"), "vm wait budget-spent; next 300");
    assert_eq!(next.said(), "The scope's machines_per_hour of 1 is spent.");
}

#[test]
fn parts_have_a_budget_of_their_own() {
    let mut world = World::failed_vm("machines_per_hour = 1\nparts_per_hour = 1").with_disk();
    world.attach("vm", Kind::DISK, "data");
    world.step();
    world.remove("vm");
    world.operation.status = Status::Succeeded;
    let expected = "vm gone deleted; DELETE disk; disk delete left-by-machine; data wait budget-spent; next 5";
    assert_eq!(world.step().outline(), expected);
    assert_eq!(world.said(), "The scope's parts_per_hour of 1 is spent.");
}

#[test]
fn a_part_that_was_read_a_moment_ago_has_had_its_last_look() {
    let sent = "DELETE vm-nic; vm-nic delete left-by-rejection; next 5";
    let after = |millis| World::rejected_vm(-180, "").takes("save", millis).step().after("save");
    assert_eq!(after(750), sent);
    assert_eq!(after(751), format!("read vm-nic; {sent}"));
    assert_eq!(after(7501), format!("read vm; read vm-nic; {sent}"));

    let world = World::rejected_vm(-180, "").stepped();
    assert_eq!(world.requests[0].0, Request::Part(PartKind::Nic, id(Kind::NIC, "vm-nic")));
    assert_eq!(world.saves.len(), 1);
}

#[test]
fn a_nic_is_read_again_after_its_address() {
    let mut world = World::rejected_vm(-180, "");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    assert_eq!(world.step().after("save"), "read vm-nic; DELETE vm-nic; vm-nic delete left-by-rejection; next 5");
}

#[test]
fn nothing_is_sent_for_a_nic_that_has_changed_since_it_was_judged() {
    let changes: [fn(&mut World); 6] = [
        |it| it.remove("vm-nic"),
        |it| it.put(successor(0)),
        |it| it.part("vm-nic").user = text("another VM"),
        |it| it.part("vm-nic").uid = text("second"),
        |it| _ = it.attach("vm-nic", Kind::PUBLIC_IP, "new"),
        |it| it.part("ip").uid = text("second"),
    ];
    for change in changes {
        let mut world = World::rejected_vm(-180, "");
        world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
        assert_eq!(world.takes("intend vm-nic", 8000).during("save", change).step().outline(), "next 5");
    }
}
