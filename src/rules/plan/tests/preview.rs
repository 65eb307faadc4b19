//! Planning for a person who asks.

use super::{harness::*, transcript::Transcript};
use crate::rules::{
    plan::{Need, Next, Planner, Preview, cases_that_may_claim, is_final, prevailing},
    ruling::{Finding, Ruling},
};

const OWNED: &str = "any_owner = false\nowner_tags = { team = \"a\" }";

fn preview(world: &mut World, focus: Option<&ResourceId>) -> (Transcript, Preview) {
    let (case, policy) = (world.case.clone(), world.policy.clone());
    let mut planner = Planner::preview(case.resource.clone(), case.with_inbox(), focus, &policy, world.now);
    (world.follow(&mut planner), planner.into_preview())
}

fn words<'a>(rulings: impl IntoIterator<Item = &'a Ruling>) -> Vec<String> {
    rulings.into_iter().map(|ruling| format!("{} {}", ruling.resource.leaf(), word(ruling))).collect()
}

fn on_machines(preview: &Preview) -> Vec<String> {
    words(preview.machines.iter().flat_map(|it| std::iter::once(&it.ruling).chain(&it.forecasts)))
}

#[test]
fn a_preview_reads_and_forecasts_but_gives_no_command() {
    let mut world = World { list_age: seconds(20), ..World::failed_vm("").with_disk() };
    world.attach("vm", Kind::NIC, "vm-nic");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    world.hear(News::WriteFailed, -60);
    let (transcript, preview) = preview(&mut world, None);
    assert_eq!(transcript.all(), "read vm; read disk, vm-nic; read ip; read ages");
    let parts = ["disk", "vm-nic", "ip"].map(|name| format!("{name} delete left-by-machine"));
    assert_eq!(on_machines(&preview), [&["vm delete failed-creation".to_owned()], &parts[..]].concat());
    assert_eq!(preview.size, Some(1));

    let (nic, addresses) = preview.rulings_on(&world.parts["vm-nic"]).unwrap();
    assert_eq!(words([&nic].into_iter().chain(&addresses)), parts[1..]);
    assert!(preview.rulings_on(&part(Kind::NIC)).is_none());
}

#[test]
fn a_machine_that_stays_shows_its_parts_without_forecasts() {
    let (_, preview) = preview(&mut World::failed_vm("").with(failed().working()).with_disk(), None);
    assert_eq!(on_machines(&preview), ["vm keep not-failed"]);
    assert_eq!(preview.machines[0].parts.len(), 1);
}

#[test]
fn a_sound_member_is_previewed_only_if_it_is_asked_about() {
    let mut world = World::uniform(3, "");
    world.change("1", Machine::working);
    world.change("3", |it| it.being(Creating));
    let rest = ["2 delete failed-creation", "3 keep not-failed"];
    let (_, of_the_set) = preview(&mut world, None);
    assert_eq!((on_machines(&of_the_set), of_the_set.size), (rest.map(String::from).into(), Some(3)));
    let (_, of_one) = preview(&mut world, Some(&id(Kind::Instance, "1")));
    assert_eq!(on_machines(&of_one), ["1 keep not-failed", rest[0], rest[1]]);
}

#[test]
fn only_a_preview_of_one_resource_names_the_setting() {
    let setting = |focus| preview(&mut World::failed_vm("mode = \"report\""), focus).1.machines[0].ruling.setting;
    assert_eq!([setting(None), setting(Some(&failed().id))], [None, Some("mode")]);
}

#[test]
fn a_preview_judges_what_a_step_would_pass_over() {
    let (_, deleting) = preview(&mut World::failed_vm("").stepped(), None);
    assert_eq!(on_machines(&deleting), ["vm delete delete-unfinished"]);
    let (_, ignored) = preview(&mut World::failed_vm("mode = \"ignore\""), None);
    assert_eq!(on_machines(&ignored), ["vm keep out-of-scope"]);
}

#[test]
fn a_rejected_vms_parts_are_previewed_during_their_grace_and_from_any_list() {
    let mut world = World { list_age: seconds(20), ..World::rejected_vm(0, "") };
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip");
    let (_, preview) = preview(&mut world, None);
    assert_eq!(words(&preview.parts), ["vm-nic wait nic-grace 180", "ip wait nic-grace 180"]);
    assert_eq!(preview.size, None);
}

#[test]
fn a_failed_read_makes_a_preview_partial() {
    let mut world = World::uniform(2, "");
    world.attach("1", Kind::DISK, "disk");
    world.failing.insert("disk", no_answer());
    let (_, preview) = preview(&mut world, None);
    assert_eq!(on_machines(&preview), ["2 delete failed-creation"]);
    assert_eq!(preview.errors, [no_answer()]);
}

#[test]
fn an_unclaimed_part_has_its_vm_read_only_if_that_can_matter_or_it_is_asked_about() {
    let judged = |part: &Part, focus: bool, mut world: World| {
        let policy = world.policy.clone();
        let mut planner = Planner::preview_unclaimed(part.clone(), focus.then_some(&part.id), &policy, now());
        [world.follow(&mut planner).all(), word(&planner.into_preview().parts[0])]
    };
    let empty = || World::about(failed().id, OWNED);
    let untagged = Part { id: id(Kind::NIC, "vm-nic"), ..part(Kind::NIC) };
    let tagged = Part { tags: tags(&[("team", "a")]), ..untagged.clone() };
    assert_eq!(judged(&tagged, false, empty()), ["read vm", "wait orphan-grace 1800"]);
    assert_eq!(judged(&tagged, false, World::failed_vm(OWNED)), ["read vm", "keep vm-exists"]);
    assert_eq!(judged(&untagged, false, empty()), ["", "keep not-owned"]);
    assert_eq!(judged(&untagged, true, empty()), ["read vm", "keep not-owned"]);
    assert_eq!(judged(&part(Kind::DISK), true, empty()), ["", "keep unclaimed"]);
}

#[test]
fn a_part_may_be_claimed_by_its_user_and_a_nic_by_the_vm_of_its_name() {
    let claimants = |kind| {
        let part = Part { id: id(kind, "vm-nic"), user: Some(member("user").id.to_string()), ..part(kind) };
        cases_that_may_claim(&part, &one_nic_policy(""))
    };
    assert_eq!(claimants(Kind::NIC), [member("user").id, failed().id]);
    assert_eq!(claimants(Kind::DISK), [member("user").id]);
}

#[test]
fn a_preview_of_one_part_names_the_setting() {
    let (_, preview) = preview(&mut World::rejected_vm(0, ""), Some(&id(Kind::NIC, "vm-nic")));
    assert_eq!(preview.parts[0].setting, Some("nic_grace"));
}

#[test]
fn the_sweep_has_the_last_word_only_on_a_free_nic_that_a_case_keeps_and_it_does_not() {
    let ruling = |keys| preview(&mut World::rejected_vm(-180, keys), None).1.parts.remove(0);
    let (goes, stays) = (ruling(""), ruling(OWNED));
    let (nic, disk) = (part(Kind::NIC), part(Kind::DISK));
    assert_eq!([is_final(&nic, &goes), is_final(&nic, &stays), is_final(&disk, &stays)], [true, false, true]);

    let winner = |of_sweep: &Ruling| prevailing(Some((stays.clone(), "case")), Some((of_sweep.clone(), "sweep")));
    assert_eq!([&goes, &stays].map(|it| winner(it).unwrap().1), ["sweep", "case"]);
}

#[test]
fn a_preview_of_an_orphan_names_the_setting() {
    let nic = Part { tags: tags(&[("team", "b")]), ..part(Kind::NIC) };
    let mut world = World::about(failed().id, OWNED);
    let policy = world.policy.clone();
    let mut planner = Planner::preview_unclaimed(nic.clone(), Some(&nic.id), &policy, now());
    world.follow(&mut planner);
    assert_eq!(planner.into_preview().parts[0].setting, Some("owner_tags"));
}

#[test]
fn a_forecast_follows_a_parts_own_parent() {
    let mut world = World::failed_vm("").with_disk();
    world.attach("vm", Kind::NIC, "vm-nic");
    world.attach("vm-nic", Kind::PUBLIC_IP, "ip").cascades = true;
    world.attach("vm", Kind::NIC, "back");
    world.attach("back", Kind::PUBLIC_IP, "back-ip");
    world.part("back").tags = tags(&[("vm-janitor-keep", "")]);
    let (_, preview) = preview(&mut world, None);
    let stay = on_machines(&preview).into_iter().filter(|word| word.contains("keep"));
    assert_eq!(stay.collect::<Vec<_>>(), ["back keep keep-tag", "back-ip keep holder-kept"]);
}

#[test]
fn a_flexible_sets_members_are_previewed_one_after_another() {
    let mut world = World::flexible(&["a", "b"], "");
    let policy = world.policy.clone();
    let mut planner = Planner::preview(set().id, Work::default(), None, &policy, now());
    let mut unanswered = 0;
    while let Next::Read(needs) = planner.next(now()) {
        if matches!(needs[0], Need::Machine(_)) {
            unanswered += 1;
        } else {
            needs.iter().for_each(|need| planner.observe(need, world.answer(need, now()), now()));
        }
    }
    assert_eq!(unanswered, 1);
    assert_eq!(preview(&mut world, None).1.machines.len(), 2);
}

#[test]
fn a_stray_nic_is_previewed_with_its_age_and_with_what_it_would_take_along() {
    let word_on_nic = |address_tag| {
        let mut world = World::about(failed().id, &format!("{OWNED}\ntrace_parts = true"));
        world.add_part(Kind::NIC, "stray").tags = tags(&[("team", "a")]);
        world.attach("stray", Kind::PUBLIC_IP, "ip").cascades = true;
        world.part("ip").tags = tags(&[("team", "a"), (address_tag, "")]);
        world.rejections.get_or_insert_default().add(at(-60));
        let (nic, policy) = (Part { created: None, ..world.parts["stray"].clone() }, world.policy.clone());
        let mut planner = Planner::preview_unclaimed(nic.clone(), Some(&nic.id), &policy, now());
        world.follow(&mut planner);
        let ruling = planner.into_preview().parts.into_iter().find(|ruling| ruling.resource == nic.id).unwrap();
        assert!(ruling.checks.iter().any(|check| check.rule == "own" && check.finding == Finding::Pass));
        word(&ruling)
    };
    assert_eq!(["note", "vm-janitor-keep"].map(word_on_nic), ["wait orphan-grace 1800", "keep would-cascade"]);
}
