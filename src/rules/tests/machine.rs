//! Whether a machine on its own may go.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Attachment, Kind, Machine, Part, Provisioning::*, ResourceId},
        case::{Grounds, Stage, Target, Work},
        time::Window,
    },
    rules::{
        intent::{self, Intent},
        machine::{
            creation,
            eligibility::{self, MachineFacts, judge_machine},
            fleet::Fleet,
        },
        part::cascade::LinkedPart,
        ruling::{Ruling, background::Background},
    },
};

const GOES: &str = "delete failed-creation";
const GUEST: &str = "OSProvisioningTimedOut";

fn judge(keys: &str, machine: &Machine, work: &Work, parts: &[LinkedPart]) -> Ruling {
    judge_machine(&MachineFacts {
        machine,
        fleet: None,
        work,
        background: Some(&background_of(machine)),
        parts: Some(parts),
        policy: &policy(keys),
        now: now(),
    })
}

fn first_look(keys: &str, machine: Machine) -> String {
    word(&judge(keys, &machine, &Work::default(), &[]))
}

fn with_target(keys: &str, machine: Machine, target: Target) -> String {
    word(&judge(keys, &machine, &Work { targets: vec![target], ..Work::default() }, &[]))
}

#[test]
fn any_one_doubt_keeps_a_failed_machine() {
    for (machine, expected) in [
        (failed(), GOES),
        (failed().powered("creating"), GOES),
        (failed().lived(-660, -60), GOES),
        (failed().lived(-661, -60), "keep failed-later"),
        (failed().powered("running"), "keep booted"),
        (failed().powered("stopped"), "keep booted"),
        (failed().with_agent(), "keep booted"),
        (failed().coded(GUEST), "keep booted"),
        (failed().being(Updating), "keep not-failed"),
        (failed().being(Unknown), "keep missing-fact"),
        (Machine { view: None, ..failed() }, "keep missing-fact"),
        (Machine { created: None, ..failed() }, "keep missing-fact"),
        (Machine { vm_id: None, ..failed() }, "keep missing-fact"),
        (failed().numbered("0"), "keep missing-fact"),
        (Machine { protected: Some(true), ..failed() }, "keep protected"),
        (Machine { protected: None, ..failed() }, "keep missing-fact"),
        (failed().tagged("VM-Janitor-Keep", ""), "keep keep-tag"),
        (failed().tagged("aks-managed-x", ""), "keep aks-managed"),
        (Machine { id: id_in("other", Kind::Vm, "vm"), ..failed() }, "keep out-of-scope"),
    ] {
        assert_eq!(first_look("", machine.clone()), expected, "{machine:?}");
    }
    assert_eq!(first_look("mode = \"report\"", failed()), "would-delete report-mode");
}

#[test]
fn owner_tags_and_aks_decide_whose_it_is() {
    let owners = "owner_tags = { team = \"ci\", \"pool-*\" = \"*\" }";
    let owned = |pairs| first_look(owners, Machine { tags: tags(pairs), ..failed() });
    assert_eq!(owned(&[("Team", "ci"), ("pool-a", "")]), GOES);
    assert_eq!(owned(&[("team", "CI"), ("pool-a", "")]), "keep not-owned");
    assert_eq!(owned(&[("team", "ci")]), "keep not-owned");
    let fact = |keys, pairs| {
        let ruling = judge(keys, &Machine { tags: tags(pairs), ..failed() }, &Work::default(), &[]);
        ruling.checks.into_iter().find(|check| check.rule == "owner").unwrap().fact
    };
    assert_eq!(fact("", &[]), "The scope asks for no owner tags.");
    assert_eq!(fact(owners, &[("team", "ci"), ("pool-", "")]), "It has the scope's owner tags.");

    let (aks, node) =
        (format!("path = {:?}\n", group("MC_a")), Machine { id: id_in("MC_a", Kind::Vm, "a"), ..failed() });
    assert_eq!(first_look(&aks, node.clone()), "keep aks-managed");
    assert_eq!(first_look(&format!("{aks}allow_aks_managed = true"), node), GOES);
}

#[test]
fn what_its_case_remembers_can_keep_it() {
    let start_failed = |when| {
        let mut work = Work::default();
        work.heard.start_failures.insert(failed().id, at(when));
        word(&judge("", &failed(), &work, &[]))
    };
    assert_eq!([start_failed(-90), start_failed(-91)], ["keep start-failed", GOES]);
    let worked = |id: &str| word(&judge("", &failed(), &Work { worked: [vm_id(id)].into(), ..Work::default() }, &[]));
    assert_eq!([worked("first"), worked("predecessor")], ["keep seen-working", GOES]);
}

#[test]
fn only_a_shortage_goes_without_grace_and_a_second_read() {
    let (slow, grace) = (|| failed().coded("InternalExecutionError"), "wait failed-grace 1140");
    assert_eq!(first_look("", slow()), grace);
    assert_eq!(first_look("fast_delete = false", failed()), grace);
    assert_eq!(first_look("", failed().tagged("cluster-autoscaler-enabled", "true")), grace);
    assert_eq!(first_look("fast_delete = true", failed().tagged("cluster-autoscaler-enabled", "true")), GOES);
    assert_eq!(first_look("", slow().lived(-1200, -1199)), "wait failed-grace 5");
    assert_eq!(first_look("", slow().lived(-1200, -1200)), "wait second-read 5");
    let second = |first| with_target("", slow().lived(-1300, -1300), target(&failed(), first, Stage::Untouched));
    assert_eq!([second(-4), second(-5)], ["wait second-read 1", GOES]);
}

fn failed_write(subject: ResourceId, when: i64) -> Work {
    let mut work = Work::default();
    work.heard.write_failures.insert(subject, [at(when)].into());
    work
}

#[test]
fn only_a_failed_write_from_the_time_of_its_failure_ends_a_deallocated_machines_grace() {
    let (machine, grace) = (failed().powered("deallocated"), "wait failed-grace 1140");
    let after = |subject, when| word(&judge("", &machine, &failed_write(subject, when), &[]));
    assert_eq!(first_look("", machine.clone()), grace);
    assert_eq!([-66, -65, 0, 1].map(|when| after(failed().id, when)), [grace, GOES, GOES, grace]);
    assert_eq!(after(id(Kind::Vm, "another"), -60), grace);
}

#[test]
fn a_machine_that_had_time_to_run_stays_if_its_nic_has_served_whatever_its_power_state() {
    let nic = |has_served| [LinkedPart { cascades: false, ..cascading(Part { has_served, ..part(Kind::NIC) }) }];
    let judged = |machine: Machine, served| word(&judge("", &machine, &failed_write(failed().id, -60), &nic(served)));
    for machine in [failed(), failed().powered("deallocated")] {
        let created = |when| machine.clone().lived(when, -60);
        let words = [judged(created(-121), true), judged(created(-120), true), judged(created(-121), false)];
        assert_eq!(words, ["keep may-have-run", GOES, GOES]);
    }

    let instance = |instance_served| {
        let (machine, work) = (&failed().lived(-121, -60).numbered("0"), &Work::default());
        let fleet = Some(Fleet { set: &set(), members: &[], staying: 9, roster: None, node_pool: None });
        let background = Some(&Background { instance_served, ..background_of(machine) });
        word(&judge_machine(&MachineFacts {
            machine,
            fleet,
            work,
            background,
            parts: Some(&[]),
            policy: &policy(""),
            now: now(),
        }))
    };
    assert_eq!(
        [Some((false, at(-65))), Some((false, at(-66))), Some((true, now())), None].map(instance),
        [GOES, "wait stale-read 5", "keep may-have-run", "keep missing-fact"]
    );
}

#[test]
fn a_watched_creation_that_fails_again_goes_after_its_full_grace() {
    let retried = |created, failed_at, change: fn(&mut Work, &mut Part)| {
        let (mut work, mut nic) = (failed_write(failed().id, failed_at), part(Kind::NIC));
        work.targets.push(Target { watched: true, ..target(&failed(), -60, Stage::Untouched) });
        change(&mut work, &mut nic);
        let nic = LinkedPart { cascades: false, ..cascading(nic) };
        word(&judge("", &failed().lived(created, failed_at), &work, &[nic]))
    };
    let later = "keep failed-later";
    assert_eq!([retried(-3599, -1200, |_, _| {}), retried(-3600, -1200, |_, _| {})], [GOES, later]);
    assert_eq!([retried(-661, -60, |_, _| {}), retried(-660, -60, |_, _| {})], ["wait failed-grace 1140", GOES]);
    assert_eq!(retried(-3000, -1200, |work, _| work.targets[0].watched = false), later);
    assert_eq!(retried(-3000, -1200, |work, _| work.targets[0].grounds = Grounds::GuestLate), later);
    assert_eq!(retried(-3000, -1200, |_, nic| nic.has_served = true), "keep may-have-run");
    assert_eq!(retried(-3000, -1200, |work, _| _ = work.worked.insert(vm_id("first"))), "keep seen-working");
}

#[test]
fn with_delete_booted_a_guest_that_was_only_late_stays_once_its_agent_is_ready() {
    let ready = |code| {
        let machine = failed().powered("running").with_agent().coded(code).lived(-3000, -2000);
        with_target("delete_booted = true", machine, target(&failed(), -5, Stage::Untouched))
    };
    assert_eq!([GUEST, "VMStartTimedOut", "VMExtensionProvisioningTimeout"].map(ready), ["keep booted"; 3]);
    assert_eq!(ready("VMExtensionProvisioningError"), "delete failed-provisioning");
}

#[test]
fn a_screening_approves_nothing_and_a_ruling_names_its_grounds() {
    let ruling = |machine: &Machine, parts| {
        let (work, policy) = (&Work::default(), &policy("delete_booted = true"));
        judge_machine(&MachineFacts {
            machine,
            fleet: None,
            work,
            background: Some(&background_of(machine)),
            parts,
            policy,
            now: now(),
        })
    };
    assert!(ruling(&failed(), None).goes() && ruling(&failed(), None).approval().is_none());
    assert_eq!(ruling(&failed(), Some(&[])).approval().unwrap().evidence().identity, "first");
    let grounds = |code| eligibility::grounds(&failed().coded(code), &ruling(&failed().coded(code), None)).unwrap();
    let expected = [Grounds::NeverBooted, Grounds::GuestLate, Grounds::GuestFailed];
    assert_eq!(["AllocationFailed", GUEST, "OSProvisioningClientError"].map(grounds), expected);
}

#[test]
fn delete_booted_covers_only_a_young_machine_with_a_guests_code() {
    let booted = |code, created, failed_at| {
        let machine = failed().powered("running").coded(code).lived(created, failed_at);
        with_target("delete_booted = true", machine, target(&failed(), -5, Stage::Untouched))
    };
    assert_eq!(booted(GUEST, -21_599, -17_999), "delete failed-provisioning");
    assert_eq!(booted(GUEST, -21_599, -17_998), "keep failed-later");
    assert_eq!(booted(GUEST, -21_600, -21_000), "keep booted");
    assert_eq!(booted(GUEST, -90, -60), "wait failed-grace 1140");
    assert_eq!(booted("AllocationFailed", -2000, -2000), "keep booted");
}

#[test]
fn it_stays_if_azure_would_take_along_what_must_stay() {
    let holding = |keys: &str, read: LinkedPart| {
        word(&judge(keys, &Machine { attachments: vec![attachment(&read)], ..failed() }, &Work::default(), &[read]))
    };
    let (disk, cascade) = (|| cascading(part(Kind::DISK)), "keep would-cascade");
    let kept = || cascading(Part { tags: tags(&[("vm-janitor-keep", "")]), ..part(Kind::DISK) });
    assert_eq!(holding("", disk()), GOES);
    assert_eq!(holding("", kept()), cascade);
    assert_eq!(holding("", LinkedPart { cascades: false, ..kept() }), GOES);
    assert_eq!(holding("", LinkedPart { part: None, ..disk().preexisting() }), GOES);
    assert_eq!(holding("", disk().preexisting()), cascade);
    assert_eq!(holding("", disk().created(Some(-9000))), cascade);
    assert_eq!(holding("", disk().created(None)), "wait age-unknown 30");

    let elsewhere = || cascading(Part { id: id_in("disks", Kind::DISK, "a"), ..part(Kind::DISK) });
    let reporting = format!("[[scope]]\npath = {:?}", group("disks"));
    assert_eq!(holding(&reporting, elsewhere()), cascade);
    assert_eq!(holding(&format!("mode = \"report\"\n{reporting}"), elsewhere()), "would-delete report-mode");

    let unread = |id, cascades| {
        first_look("", Machine { attachments: vec![Attachment { id, cascades, preexisting: false }], ..failed() })
    };
    assert_eq!([unread(None, true), unread(None, false)], [cascade, GOES]);
    assert_eq!(unread(Some(disk().id), true), cascade);
}

#[test]
fn once_our_request_is_accepted_its_parts_are_judged_by_the_saved_window() {
    let disk = cascading(part(Kind::DISK));
    let machine = Machine { attachments: vec![attachment(&disk)], ..failed() };
    assert_eq!(creation::window(&machine), Some(Window { began: at(-90), last_failure: at(-60) }));
    let judged = |stage| {
        let work = Work { targets: vec![Target { window: None, ..target(&machine, 0, stage) }], ..Work::default() };
        word(&judge(
            "",
            &machine.clone().being(if stage == Stage::Untouched { Failed } else { Deleting }),
            &work,
            std::slice::from_ref(&disk),
        ))
    };
    assert_eq!([judged(Stage::Untouched), judged(Stage::Deleting { since: now() })], [GOES, "keep would-cascade"]);
}

#[test]
fn a_guest_has_an_hour_to_fail_at_creation_and_anything_else_ten_minutes() {
    let at_creation =
        |code, after: i64| creation::failed_at_creation(&failed().coded(code).lived(-after, 0), &Work::default());
    assert!(at_creation(GUEST, 3600) && at_creation("Other", 600));
    assert!(!at_creation(GUEST, 3601) && !at_creation("Other", 601));
}

#[test]
fn only_report_mode_saves_a_proof_and_it_lasts_as_long_as_the_failure_that_it_was_of() {
    let mut work = Work::default();
    let mut is_proven_after = |keys, machine: Machine| {
        let ruling = judge(keys, &machine, &Work::default(), &[]);
        work.save_target(&machine, &ruling, None, &scope(keys));
        assert_eq!(work.targets[0].tags, machine.tags);
        work.targets[0].proven
    };
    assert!(!is_proven_after("", failed().tagged("a", "b")) && is_proven_after("mode = \"report\"", failed()));
    assert!(is_proven_after("", failed()) && !is_proven_after("", failed().lived(-90, -50)));
}

#[test]
fn a_machines_parts_are_saved_with_the_last_read_that_showed_it_unbooted() {
    let (disk, policy) = (cascading(part(Kind::DISK)), policy(""));
    let machine = Machine { os_disk: Some(disk.id.clone()), ..failed() };
    let saved_at = |stage| {
        let mut work = Work { targets: vec![target(&machine, 0, stage)], ..Work::default() };
        work.save_parts_of(&machine, std::slice::from_ref(&disk), &policy, now());
        work
    };
    let mut work = saved_at(Stage::Untouched);
    assert_eq!(work.targets[0].unbooted, Some((disk.id.clone(), now())));
    assert_eq!(saved_at(Stage::Deleting { since: now() }).targets[0].unbooted, None);

    let parts_left = [machine.clone().being(Deleting), machine].map(|without_the_disk| {
        work.save_parts_of(&without_the_disk, &[], &policy, now());
        work.parts.len()
    });
    assert_eq!(parts_left, [1, 0]);
}

#[test]
fn a_machine_stays_if_it_would_take_along_the_address_of_a_nic_that_served_before_it() {
    let with_a_nic_of = |created| {
        let nic = LinkedPart { cascades: false, ..cascading(Part { has_served: true, ..part(Kind::NIC) }) };
        let address = LinkedPart { via: Some(nic.id.clone()), ..cascading(part(Kind::PUBLIC_IP)) };
        word(&judge("", &failed(), &Work::default(), &[nic.created(Some(created)), address]))
    };
    assert_eq!([-209, -210].map(with_a_nic_of), [GOES, "keep would-cascade"]);
}

#[test]
fn force_is_used_where_the_scope_asks_until_azure_refuses_it() {
    let is_forced = |keys, force_refused| {
        let work = Work {
            targets: vec![Target { force_refused, ..target(&failed(), 0, Stage::Untouched) }],
            ..Work::default()
        };
        let approval = judge(keys, &failed(), &Work::default(), &[]).approval().unwrap().clone();
        intent::is_forced(&[approval], &work, &scope(keys))
    };
    assert_eq!([false, true].map(|refused| is_forced("force_delete = true", refused)), [true, false]);
    assert!(!is_forced("force_delete = false", false));
}

#[test]
fn a_delete_is_charged_once_and_reaches_the_groups_of_what_goes_along() {
    let ruling = judge("", &failed(), &Work::default(), &[cascading(part(Kind::DISK))]);
    let charged = |paid| {
        let mut work = Work { targets: vec![target(&failed(), 0, Stage::Untouched)], ..Work::default() };
        work.targets[0].deletion.paid = paid;
        let intent = Intent::of(&[ruling.approval().unwrap()], None, &work, &policy("")).unwrap();
        assert_eq!(intent.reaches, [part(Kind::DISK).id.group_path()]);
        intent.charges[0].1.len()
    };
    assert_eq!([false, true].map(charged), [1, 0]);
}
