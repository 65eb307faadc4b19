//! A step as a whole: its strands, its clock and its scope.

use super::{harness::*, transcript::name_of};
use crate::rules::plan::{Need, Next, Planner, PoolReview, schedule};

#[test]
fn cleanup_goes_on_while_the_log_is_unanswered_and_the_step_waits_for_it() {
    let mut world = World::rejected_vm(-180, "");
    world.hear(News::WriteFailed, -180);
    let policy = world.policy.clone();
    schedule::begin_step(&mut world.case, "me", &policy, now());
    let mut planner = Planner::new(failed().id, world.work().clone(), &policy, now());

    // Answers come one at a time, so that both strands have something under way. The log's comes last.
    let (mut reads, mut commands, mut asked) = (Vec::<Need>::new(), Vec::new(), Vec::new());
    for _ in 0..100 {
        match planner.next(now()) {
            Next::Read(needs) => reads.extend(needs),
            Next::Do(strand, command) => commands.push((strand, command)),
            Next::Wait => {
                reads.sort_by_key(|need| !matches!(need, Need::Log(_)));
                if let Some((strand, command)) = commands.pop() {
                    planner.apply(strand, world.execute(*command), now());
                } else {
                    let need = reads.pop().unwrap();
                    asked.push((name_of(&need), world.requests.len()));
                    planner.observe(&need, world.answer(&need, now()), now());
                }
            }
            Next::Rest => break,
        }
    }
    assert_eq!(asked.iter().filter(|(name, _)| name == "log").collect::<Vec<_>>(), [&("log".to_owned(), 1)]);
    assert!(reads.is_empty() && commands.is_empty() && matches!(planner.next(now()), Next::Rest));
}

#[test]
fn what_was_due_is_still_due_when_an_answer_sets_the_clock_back() {
    let step = |back: i64| {
        let mut world = World { turn: Some(at(60)), ..World::rejected_vm(-170, "").stepped() };
        world.nudge();
        world.takes("read vm", -back * 1000).step_at(30).all()
    };
    assert_eq!(step(10), "read vm; next 10");
    assert_eq!(step(11), "read vm; read turn; next 0");
}

#[test]
fn a_case_that_the_policy_no_longer_covers_rests_and_keeps_what_it_saved() {
    let mut world = World::failed_vm("fast_delete = false").with_disk().stepped();
    world.policy = one_nic_policy("mode = \"ignore\"");
    assert_eq!(world.step().all(), "disk keep out-of-scope; vm keep out-of-scope; closed");
    assert_eq!(world.saved_parts(), ["disk"]);
}

#[test]
fn a_step_with_two_failed_reads_is_one_troubled_step() {
    let mut world = World::flexible(&["a", "b"], "");
    world.failing = [("a", no_answer()), ("b", no_answer())].into();
    assert_eq!(world.step().outline(), "pool keep not-failed; a wait retrying; b wait retrying; next 5");
    assert_eq!(world.work().trouble.unwrap().count, 1);
}

#[test]
fn a_step_that_reads_nothing_for_cleanup_does_not_end_a_run_of_trouble() {
    let mut world = World { failing: [("vm", no_answer())].into(), ..World::failed_vm("") }.stepped();
    assert_eq!(world.step_at(4).all(), "next 1");
    assert_eq!(world.step().outline(), "next 10");
}

#[test]
fn a_strand_starts_nothing_while_its_command_is_under_way() {
    let mut world = World::failed_vm("");
    let policy = world.policy.clone();
    schedule::begin_step(&mut world.case, "me", &policy, now());
    let mut planner = Planner::new(failed().id, world.work().clone(), &policy, now());
    while let Next::Read(needs) = planner.next(now()) {
        needs.iter().for_each(|need| planner.observe(need, world.answer(need, now()), now()));
    }
    assert!(matches!(planner.next(now()), Next::Wait));
}

#[test]
fn only_a_keep_that_a_policy_could_change_is_reopened_by_a_new_policy() {
    let is_marked = |world: World| world.stepped().work().kept_by_policy.is_some();
    let worlds = [
        World::failed_vm("mode = \"report\""),
        World::failed_vm("").with(failed().working()),
        World::rejected_vm(0, ""),
    ];
    assert_eq!(worlds.map(is_marked), [true, false, false]);
}

#[test]
fn a_pool_gets_a_record_of_departures_only_once_it_has_one_and_then_keeps_it() {
    let stored_after = |mut stored, machine: Machine| {
        PoolReview::of_list(pool("blue"), vec![machine]).apply(&mut stored, &policy(""), now());
        stored
    };
    assert!(stored_after(None, failed()).is_none());
    let departing = stored_after(None, failed().being(Deleting));
    assert!(departing.as_ref().is_some_and(|it| !it.is_empty()));
    assert!(stored_after(departing, failed().working()).is_some_and(|it| it.is_empty()));
}

#[test]
fn a_vm_that_has_ended_its_creation_either_way_counts_as_seen() {
    let seen = |vm: Machine| World::failed_vm("").with(vm).stepped().work().vm_seen.is_some();
    let creating = || failed().being(Creating);
    assert_eq!([failed(), creating().powered("running"), creating()].map(seen), [true, true, false]);
}
