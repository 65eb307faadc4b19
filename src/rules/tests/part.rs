//! Whether a NIC, disk or public IP may go.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Attachment, Kind, Machine, Part},
        case::{Claim, Fate, SavedPart},
        time::Time,
    },
    rules::{
        part::{
            cascade::LinkedPart,
            eligibility::{PartFacts, judge_part},
            forecast,
        },
        ruling::{Ruling, background::Background, settings},
    },
};

const OWNER: &str = "owner_tags = { team = \"ci\" }";
const GOES: &str = "delete left-by-rejection";

/// What one judgement looks at. It starts as a rejected VM's NIC whose grace has just ended.
#[derive(Clone)]
pub struct Leftover {
    pub keys: &'static str,
    pub saved: SavedPart,
    pub part: Part,
    pub vms_read: Time,
    namesakes: Vec<Machine>,
    pub addresses: Vec<LinkedPart>,
    last_failure: Option<Time>,
    last_success: Option<Time>,
    pub background: Background,
}

pub fn ours(kind: Kind) -> Part {
    Part { tags: tags(&[("team", "ci")]), ..part(kind) }
}

pub fn judge(change: impl FnOnce(&mut Leftover)) -> Ruling {
    let part = ours(Kind::NIC);
    let mut it = Leftover {
        keys: OWNER,
        saved: saved(&part),
        part,
        vms_read: now(),
        namesakes: vec![],
        addresses: vec![],
        last_failure: None,
        last_success: None,
        background: background(),
    };
    change(&mut it);
    it.part.attachments = it.addresses.iter().map(attachment).collect();
    let Leftover { keys, saved, part, addresses, namesakes, .. } = &it;
    let (vms_read, attachments, last_failure) = (Some(it.vms_read), Some(&addresses[..]), it.last_failure);
    let policy = &policy(keys);
    let background = Some(&it.background);
    let facts = PartFacts {
        namesakes,
        vms_read,
        attachments,
        last_failure,
        last_success: it.last_success,
        background,
        ..PartFacts::bare(saved, part, policy, now())
    };
    settings::judge_and_name(facts.policy, |policy| judge_part(&PartFacts { policy, ..facts }))
}

pub fn after(change: impl FnOnce(&mut Leftover)) -> String {
    word(&judge(change))
}

pub fn left_by_machine(it: &mut Leftover, deleted_by_us: Option<i64>) {
    it.saved.created = Some(at(-190));
    let by_us = |when| Fate::DeletedByUs { at: at(when), confirmed: true };
    it.saved.claim = of_machine(deleted_by_us.map_or(Fate::DeletedByOther, by_us));
}

#[test]
fn any_one_doubt_keeps_a_rejected_vms_nic() {
    assert_eq!(after(|_| {}), GOES);
    assert_eq!(after(|it| it.part.tags = tags(&[])), "keep not-owned");
    assert_eq!(after(|it| it.namesakes.push(failed())), "keep vm-exists");
    assert_eq!(after(|it| it.part.uid = None), "keep missing-fact");
    assert_eq!(after(|it| it.part.uid = text("successor")), "keep replaced");
    assert_eq!(after(|it| it.part.user = text(id(Kind::Vm, "vm2").as_str())), "keep in-use");
    assert_eq!(after(|it| it.part.user = text(failed().id.as_str())), "wait still-attached 90");
    assert_eq!(after(|it| it.saved.preexisting = true), "keep not-own-part");
    assert_eq!(after(|it| it.last_failure = Some(at(-179))), "wait nic-grace 1");
    assert_eq!(after(|it| it.saved.claim = Claim::Name { window: window(-179) }), "wait nic-grace 1");
}

#[test]
fn a_part_is_own_from_an_hour_before_the_attempt_to_a_minute_after() {
    let created = |when| judge(|it| it.saved.created = Some(at(when)));
    assert_eq!([-3800, -120].map(|when| word(&created(when))), [GOES; 2]);
    assert_eq!(created(-3801).sentence, "It was created 1h 1s before the attempt began.");
    assert_eq!(created(-119).sentence, "It was created 1m 1s after the last failure.");
    let seen = |when| after(|it| it.saved.seen = at(when));
    assert_eq!([seen(86_400 - 180), seen(86_401 - 180)], [GOES, "keep event-too-old"]);
}

#[test]
fn an_unknown_age_is_waited_for_and_then_blocks() {
    let ageless = |seen| after(|it| (it.saved.created, it.saved.seen) = (None, at(seen)));
    assert_eq!(
        [-160, -1529, -1530].map(ageless),
        ["wait age-unknown 40", "wait age-unknown 60", "blocked age-unreadable"]
    );
}

#[test]
fn a_machines_disk_follows_our_delete_at_once_unless_the_creator_is_back_and_its_nic_waits() {
    let left = |kind, deleted, failure: Option<i64>| {
        after(|it| {
            left_by_machine(it, deleted);
            (it.part, it.last_failure) = (ours(kind), failure.map(at));
            it.saved.id = it.part.id.clone();
        })
    };
    assert_eq!(left(Kind::DISK, Some(-10), Some(-10)), "delete left-by-machine");
    assert_eq!(left(Kind::DISK, Some(-10), Some(-9)), "wait nic-grace 171");
    assert_eq!(left(Kind::DISK, None, None), "keep machine-not-ours");
    assert_eq!(left(Kind::NIC, Some(-10), Some(-170)), "wait nic-grace 10");
    assert_eq!(
        after(|it| it.saved.claim = Claim::Machine { vm_id: vm_id("first"), window: None, fate: Fate::DeletedByOther }),
        "keep not-own-part"
    );
}

#[test]
fn without_a_failure_a_nic_needs_owner_tags_and_no_address() {
    for (claim, reason) in [(Claim::Orphan, "orphaned"), (Claim::DeletedVm { at: at(-900) }, "left-by-deleted-vm")] {
        let claimed = |change: fn(&mut Leftover)| {
            after(|it| {
                (it.saved.claim, it.saved.created) = (claim.clone(), None);
                change(it);
            })
        };
        assert_eq!(claimed(|_| {}), format!("delete {reason}"));
        assert_eq!(claimed(|it| it.keys = ""), "keep not-owned");
        assert_eq!(claimed(|it| it.part.static_address = true), "keep holds-address");
        assert_eq!(claimed(|it| it.addresses.push(cascading(ours(Kind::PUBLIC_IP)))), "keep holds-address");
    }
}

#[test]
fn a_nic_takes_along_only_an_address_that_could_go_by_itself() {
    let with = |keys, address: LinkedPart, by_name: bool| {
        after(|it| {
            it.keys = keys;
            it.addresses.push(address);
            if !by_name {
                left_by_machine(it, Some(-10));
            }
        })
    };
    let (address, kept) = (|part, created| cascading(part).created(Some(created)), "keep would-cascade");
    assert_eq!(with(OWNER, address(ours(Kind::PUBLIC_IP), -200), true), GOES);
    assert_eq!(with(OWNER, address(part(Kind::PUBLIC_IP), -180), true), kept);
    assert_eq!(with(OWNER, LinkedPart { cascades: false, ..cascading(part(Kind::PUBLIC_IP)) }, true), GOES);
    assert_eq!(with(OWNER, address(part(Kind::PUBLIC_IP), -190), false), "delete left-by-machine");
    assert_eq!(with(OWNER, address(part(Kind::PUBLIC_IP), -191), false), kept);
    assert_eq!(with("parts = [\"nic\"]", address(ours(Kind::PUBLIC_IP), -200), true), kept);
}

#[test]
fn a_part_that_was_there_before_its_machine_needs_the_owner_tags() {
    let untagged = |kind, created| {
        after(|it| {
            left_by_machine(it, Some(-10));
            it.part = part(kind);
            (it.saved.id, it.saved.created) = (it.part.id.clone(), Some(at(created)));
        })
    };
    let expected = ["keep not-owned", "delete left-by-machine"];
    assert_eq!([untagged(Kind::NIC, -191), untagged(Kind::NIC, -190)], expected);
    assert_eq!([untagged(Kind::DISK, -196), untagged(Kind::DISK, -195)], ["keep not-own-part", expected[1]]);
}

#[test]
fn only_the_kinds_in_parts_go() {
    let with = |keys| judge(|it| it.keys = keys);
    let terraform = with("preset = \"terraform\"");
    assert_eq!((word(&terraform), terraform.setting), ("keep not-in-parts".into(), Some("parts")));
    assert_eq!(word(&with("parts = [\"nic\"]")), GOES);
}

#[test]
fn a_nic_that_has_served_stays_unless_its_failed_machine_or_the_scope_accounts_for_that() {
    let served = |change: fn(&mut Leftover)| {
        judge(|it| {
            it.part.has_served = true;
            change(it);
        })
    };
    assert_eq!((word(&served(|_| {})), served(|_| {}).setting), ("keep has-served".into(), Some("clean_after_delete")));
    assert_eq!(word(&served(|it| it.saved.had_served = true)), "keep has-served");
    assert_eq!(word(&served(|it| it.saved.claim = Claim::Orphan)), "keep has-served");
    assert_eq!(word(&served(|it| it.keys = "clean_after_delete = true")), GOES);
    let with_an_address = served(|it| (it.keys, it.part.static_address) = ("clean_after_delete = true", true));
    assert_eq!(word(&with_an_address), "keep has-served");
    assert_eq!(word(&served(|it| left_by_machine(it, Some(-10)))), "keep has-served");
    let before = served(|it| (it.saved.had_served, _) = (true, left_by_machine(it, Some(-10))));
    assert_eq!(word(&before), "delete left-by-machine");
}

#[test]
fn a_failed_machine_accounts_for_a_mac_address_only_until_a_later_vm_has_had_the_nic() {
    let judged = |last_user: &str, written: i64| {
        after(|it| {
            left_by_machine(it, Some(-10));
            (it.part.has_served, it.saved.had_served) = (true, true);
            (it.saved.reused_by, it.last_success) = (Some(vm_id(last_user)), Some(at(written)));
        })
    };
    assert_eq!(judged("first", -10), "delete left-by-machine");
    assert_eq!([judged("second", -10), judged("first", -9)], ["keep has-served"; 2]);
}

#[test]
fn a_disk_goes_beside_a_successor_only_if_our_delete_succeeded_and_the_successor_has_no_use_for_it() {
    let beside = |change: fn(&mut Leftover)| {
        after(|it| {
            left_by_machine(it, Some(-10));
            it.part = ours(Kind::DISK);
            it.saved.id = it.part.id.clone();
            let other = attachment(&cascading(Part { id: id(Kind::DISK, "other"), ..part(Kind::DISK) }));
            it.namesakes.push(Machine { vm_id: Some(vm_id("second")), attachments: vec![other], ..failed() });
            change(it);
        })
    };
    assert_eq!(beside(|_| {}), "delete left-by-machine");
    let doubts: [fn(&mut Leftover); 7] = [
        |it| it.saved.claim = of_machine(Fate::DeletedByUs { at: at(-10), confirmed: false }),
        |it| it.saved.id = id(Kind::NIC, "part"),
        |it| it.namesakes[0].vm_id = Some(vm_id("first")),
        |it| it.namesakes[0].vm_id = None,
        |it| it.namesakes[0].disks_listed = false,
        |it| it.namesakes[0].attachments[0].id = Some(it.part.id.clone()),
        |it| it.namesakes[0].attachments.push(Attachment { id: None, cascades: false, preexisting: true }),
    ];
    assert_eq!(doubts.map(beside), ["keep vm-exists"; 7]);
}

#[test]
fn a_forecast_frees_the_part_follows_its_parent_and_approves_nothing() {
    let forecast = |parent: Ruling, user: &str, cascades| {
        let disk = Part { user: text(user), ..part(Kind::DISK) };
        let saved = SavedPart { claim: of_machine(Fate::Exists), cascades, created: Some(at(-190)), ..saved(&disk) };
        let ruling = forecast::after_parent(&parent, &saved, &disk, &[], None, &policy(""), now());
        assert!(ruling.approval().is_none());
        word(&ruling)
    };
    let (vm, goes) = (failed().id.to_string(), "delete left-by-machine");
    assert_eq!([forecast(judge(|_| {}), &vm, false), forecast(judge(|_| {}), "another", true)], [goes; 2]);
    assert_eq!(forecast(judge(|_| {}), "another", false), "keep in-use");
    assert_eq!(forecast(judge(|it| it.last_failure = Some(at(-179))), &vm, false), "wait nic-grace 1");
    assert_eq!(forecast(judge(|it| it.part.uid = None), &vm, true), "keep holder-kept");
}

#[test]
fn a_setting_is_named_only_if_it_changes_the_verdict_by_itself() {
    let named = |change: fn(&mut Leftover)| judge(change).setting;
    assert_eq!(named(|it| it.keys = "mode = \"report\""), Some("mode"));
    assert_eq!(named(|it| it.keys = "mode = \"ignore\""), Some("path"));
    assert_eq!(named(|it| it.last_failure = Some(now())), Some("nic_grace"));
    assert_eq!(named(|it| (it.keys, it.part.tags) = ("", tags(&[("aks-managed-x", "")]))), Some("allow_aks_managed"));
    assert_eq!(named(|it| it.part.tags = tags(&[])), Some("owner_tags"));
    assert_eq!(named(|it| (it.keys, it.saved.claim) = ("", Claim::Orphan)), Some("owner_tags"));
    assert_eq!(named(|it| (it.part.tags, it.saved.claim) = (tags(&[]), Claim::Orphan)), None);

    let twice = judge(|it| (it.part.tags, it.part.has_served, it.part.uid) = (tags(&[]), true, None));
    let of_rules: Vec<_> = twice.checks.iter().filter_map(|check| check.setting).collect();
    assert_eq!((twice.setting, of_rules), (None, vec!["owner_tags", "clean_after_delete"]));
}
