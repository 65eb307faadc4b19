//! What a step does about slow reads, storms and large sets.

use super::{harness::*, transcript::name_of};
use crate::{
    model::case::WakeUp,
    rules::plan::{
        Need, Next, Planner,
        schedule::{self, Admission},
    },
};

fn without_sizes(error: CloudError) -> World {
    World { failing: [("sizes", error)].into(), ..World::failed_vm("mode = \"report\"") }
}

/// The sequence, the strikes and the number of sizes of the one backoff.
fn held(world: &World) -> (u64, u32, usize) {
    let backoff = world.backoffs.values().next().unwrap();
    (backoff.sequence, backoff.strikes, backoff.sizes.as_ref().unwrap().len())
}

#[test]
fn a_signal_that_went_without_sizes_goes_again_once_they_come() {
    let mut world = without_sizes(CloudError::Slow).stepped();
    assert_eq!((world.step().all(), held(&world)), ("read sizes; next 5".into(), (1, 1, 1)));
    world.failing.clear();
    assert_eq!((world.step().all(), held(&world)), ("read sizes; signal; closed".into(), (2, 1, 2)));
}

#[test]
fn sizes_are_not_waited_for_if_refused_or_too_late_or_by_a_second_case() {
    assert!(without_sizes(refused(403, "AuthorizationFailed")).step().all().ends_with("closed"));
    assert_eq!(without_sizes(no_answer()).stepped().step_at(1741).all(), "closed");

    let mut late = without_sizes(no_answer()).stepped();
    late.failing.clear();
    late.step_at(300);
    assert_eq!(held(&late), (1, 1, 1), "its hold is over");

    for (resource, failed_at) in [("another", -60), (failed().id.as_str(), -61)] {
        let mut second = without_sizes(no_answer());
        second.backoffs = late.backoffs.clone();
        second.backoffs.values_mut().for_each(|it| (it.resource, it.failed_at) = (resource.into(), at(failed_at)));
        assert!(second.step().all().ends_with("closed"));
    }
}

#[test]
fn a_slow_list_is_no_trouble_and_names_are_read_in_its_place() {
    let mut world =
        World { failing: [("nics", CloudError::Slow), ("ages", CloudError::Slow)].into(), ..World::rejected_vm(0, "") };
    assert_eq!(world.step().all(), "read vm; read nics; read vm-nic; vm-nic wait nic-grace; next 180");
    assert_eq!(world.step().all(), "read turn; read ages; vm-nic wait retrying; next 5");
    assert_eq!(world.work().trouble, None);
}

#[test]
fn a_list_that_began_before_the_event_and_came_late_is_not_asked_for_at_once() {
    let next = |age| World { list_age: seconds(age), ..World::rejected_vm(0, "") }.step().outline();
    assert_eq!([29, 30].map(next), ["next 1", "next 5"]);
}

#[test]
fn a_list_at_hand_is_the_first_look_only_at_a_new_case_whose_nic_is_free() {
    let first_read = |change: fn(&mut World)| {
        let mut world = World { nics_are_at_hand: true, ..World::rejected_vm(0, "") };
        change(&mut world);
        world.step().reads().split(';').next().unwrap().to_owned()
    };
    assert_eq!(first_read(|_| {}), "read nics");
    let changes: [fn(&mut World); 8] = [
        |it| it.list_age = seconds(1),
        |it| it.part("vm-nic").has_served = true,
        |it| it.part("vm-nic").user = text("a VM"),
        |it| it.remove("vm-nic"),
        |it| it.now = at(180),
        |it| it.hear(News::StartFailed, 0),
        |it| it.hear(News::Written, -5),
        |it| (it.step(), it.nudge()).1,
    ];
    assert_eq!(changes.map(first_read), ["read vm"; 8]);
}

#[test]
fn after_such_a_first_look_the_vm_is_read_before_any_delete() {
    let mut world = World { nics_are_at_hand: true, ..World::rejected_vm(0, "") }.stepped();
    assert!(world.step().all().starts_with("read vm; read turn; read ages; read vm-nic; intend vm-nic"));

    let mut world = World { nics_are_at_hand: true, ..World::rejected_vm(0, "") }.stepped().with(failed().working());
    assert_eq!(world.step().outline(), "vm-nic keep vm-exists; vm keep not-failed; closed");
}

#[test]
fn the_second_search_takes_a_list_at_hand_if_it_is_from_after_the_grace() {
    let lists = |age| {
        let mut world = World::rejected_vm(0, "nic_names = [\"{vm}-nic\", \"{vm}-other\"]").stepped();
        (world.nics_are_at_hand, world.list_age) = (true, seconds(age));
        world.step_at(300).reads().contains("read nics")
    };
    assert_eq!([120, 121].map(lists), [false, true]);
}

#[test]
fn one_reserved_nic_puts_off_its_sets_others_until_their_own_reservations_end() {
    let mut world = World::flexible(&["a", "b"], NO_GRACE);
    world.change("b", |b| b.lived(-90, -50));
    for member in ["a", "b"] {
        world.attach(member, Kind::NIC, &format!("{member}-nic"));
    }
    world.attach("b", Kind::DISK, "disk");
    world.step();
    world.remove("a");
    world.remove("b");
    world.operation.status = Status::Succeeded;
    world.replies.push_back(Err(refused(400, "NicReservedForAnotherVm")));
    let outline = world.step().outline();
    assert!(outline.contains("DELETE a-nic; a-nic wait nic-reserved; DELETE disk") && !outline.contains("b-nic"));
    let until = |name| world.work().part(&id(Kind::NIC, name)).unwrap().state.due();
    assert_eq!(["a-nic", "b-nic"].map(until), [Some(at(120)), Some(at(130))]);
}

#[test]
fn eight_members_are_read_side_by_side() {
    let mut world = World::flexible(&["a", "b", "c", "d", "e", "f", "g", "h", "i"], "mode = \"report\"");
    let policy = world.policy.clone();
    schedule::begin_step(&mut world.case, "me", &policy, now());
    let mut planner = Planner::new(set().id, world.work().clone(), &policy, now());
    let mut unanswered = Vec::new();
    loop {
        match planner.next(now()) {
            Next::Read(needs) if matches!(needs[..], [Need::Machine(_), Need::Protection { .. }]) => {
                unanswered.push(name_of(&needs[0]));
            }
            Next::Read(needs) if matches!(needs[..], [Need::Protection { .. }]) => unanswered.push(name_of(&needs[0])),
            Next::Read(needs) => needs.iter().for_each(|need| planner.observe(need, world.answer(need, now()), now())),
            Next::Do(strand, command) => planner.apply(strand, world.execute(*command), now()),
            Next::Wait => break,
            Next::Rest => panic!("it rests with reads under way"),
        }
    }
    assert_eq!(unanswered.len(), 8);
}

#[test]
fn a_sets_step_begins_parts_for_fifteen_seconds_and_a_vms_has_no_such_limit() {
    let deletes = |mut world: World, holder: &str, millis| {
        world.attach(holder, Kind::DISK, "one");
        world.attach(holder, Kind::DISK, "two");
        world.step();
        world.remove(holder);
        world.operation.status = Status::Succeeded;
        world.takes("DELETE one", millis).step().outline().matches("DELETE").count()
    };
    assert_eq!([14_999, 15_000].map(|millis| deletes(World::flexible(&["a"], ""), "a", millis)), [2, 1]);
    assert_eq!(deletes(World::failed_vm(""), "vm", 15_000), 2);
}

#[test]
fn a_failed_start_is_forgotten_only_when_a_read_shows_its_machine_gone() {
    let remembers = |mut world: World, named: ResourceId| {
        world.case.work.heard.start_failures.insert(named, at(-10));
        !world.stepped().work().heard.start_failures.is_empty()
    };
    let (vm, flexible) = (|| World::about(failed().id, ""), || World::flexible(&["a"], ""));
    assert_eq!([-5, -4].map(|created| remembers(vm().with(successor(created)), failed().id)), [true, false]);
    assert!(!remembers(vm(), failed().id));

    assert!(remembers(World { unlisted: vec!["a"], ..flexible() }, member("a").id), "a list can miss it");
    assert!(remembers(World { failing: [("b", no_answer())].into(), ..flexible() }, member("b").id));
    assert!(!remembers(flexible(), member("b").id));
    assert!(remembers(World::flexible(&[], ""), set().id));

    let instance = |number| failed().numbered(number).id;
    assert_eq!(
        [instance("1"), instance("2"), set().id].map(|id| remembers(World::uniform(1, ""), id)),
        [true, false, true]
    );

    assert!(remembers(World { unlisted: vec!["1"], ..World::uniform(1, "") }, instance("1")));
    assert!(remembers(World::uniform(0, ""), set().id) && remembers(flexible(), instance("1")));
    assert!(!remembers(World::about(set().id, ""), set().id));

    let mut deleting = World::failed_vm("").with_disk().stepped();
    deleting.remove("vm");
    deleting.now = at(5);
    assert!(remembers(deleting, failed().id), "while it is not known whose delete removed it");
}

#[test]
fn a_second_search_whose_list_is_slow_reads_the_missing_names() {
    let mut world = World::rejected_vm(0, "nic_names = [\"{vm}-nic\", \"{vm}-other\"]").stepped();
    world.add_part(Kind::NIC, "vm-other").created = Some(at(-10));
    world.failing.insert("nics", CloudError::Slow);
    assert!(world.step().outline().contains("DELETE vm-other"));
}

#[test]
fn a_round_begins_where_the_last_ended_even_after_news() {
    let mut world = World::flexible(&["a", "b", "c"], "mode = \"report\"");
    let mut round = |slow: &str| {
        world.takes(&format!("read {slow}"), 15_000).nudge();
        world.step().reads().matches("read protection").count()
    };
    assert_eq!(["protection of a", "protection of b", "protection of c"].map(&mut round), [1; 3]);
}

#[test]
fn members_that_are_judged_already_count_before_the_round_goes_on() {
    let mut world = World::flexible(&["a", "b"], "mode = \"report\"\nmin_count = 1");
    world.takes("read protection of a", 15_000).step();
    assert_eq!(world.step().outline(), "b keep min-count; closed");
}

#[test]
fn a_members_delete_is_polled_only_when_that_is_due() {
    let polls = |when, state| {
        let mut world = World::flexible(&["a"], "").stepped();
        world.change("a", |a| a.being(state));
        world.case.work.next_read = Some(now());
        world.step_at(when).reads().contains("operation")
    };
    assert_eq!([polls(4, Deleting), polls(5, Deleting), polls(4, Failed)], [false, true, true]);
}

#[test]
fn a_short_step_signals_and_leaves_a_sets_cleanup_to_the_next() {
    for (mut world, requests) in [(World::uniform(1, ""), 0), (World::failed_vm(""), 1)] {
        let policy = world.policy.clone();
        schedule::begin_step(&mut world.case, "me", &policy, now());
        let mut planner = Planner::new(world.case.resource.clone(), world.work().clone(), &policy, now());
        planner.keep_it_short();
        world.follow(&mut planner);
        assert_eq!((world.backoffs.len(), world.requests.len()), (1, requests));
        assert!(planner.work().next_read.is_some());
    }
}

#[test]
fn the_wake_up_that_an_early_step_overtook_sends_the_next_one_again() {
    let mut world = World::failed_vm("");
    let (queued, early) = (world.case.wake_up("queued".into()), world.case.wake_up(WakeUp::EARLY.into()));
    world.case.work.next_read = Some(at(5));
    world.case.inbox = None;
    schedule::end_step(&mut world.case, &early, &world.policy.timing, now());
    let admit = |wake_up: &WakeUp| schedule::admit(&world.case, wake_up, &world.policy.timing, now());
    assert_eq!(admit(&queued), Admission::Resend(at(5)));
    assert_eq!(admit(&WakeUp { generation: 7, ..queued }), Admission::Stale);
}
