//! Which hints reach a case, and when it is stepped.

use super::{fixtures::*, table::backoff_for};
use crate::{
    model::{
        azure::{Kind, ResourceId},
        case::{
            Case, Decision, Heard, Hint, Lease, News, Outcome, PartState, Reason, SavedPart, Stage, State, Target,
            Told, ToldRun, Work,
        },
        policy::Timing,
        signal::{Backoff, Diagnosis, Fault},
    },
    rules::{
        delays, intent,
        interest::{deliver, disinterest},
        pace::Urgency,
        schedule::{self, Admission},
    },
};

pub fn case(state: State, change: impl FnOnce(&mut Case)) -> Case {
    let mut case = Case { state, ..Case::new(failed().id, now()) };
    change(&mut case);
    case
}

fn hint(resource: ResourceId, news: News, when: i64) -> Hint {
    Hint { resource, news, at: at(when), correlation: None }
}

fn lease(until: i64) -> Option<Lease> {
    Some(Lease { holder: "another".into(), until: at(until) })
}

#[test]
fn a_success_passes_only_where_a_rule_needs_it() {
    let passes = |news, kind, state: Option<State>, held: &[Backoff], keys| {
        let case = state.map(|state| case(state, |_| {}));
        disinterest(&hint(id(kind, "a"), news, 0), case.as_ref(), held, &policy(keys)).is_none()
    };
    let held = |fault, subscription: &str| {
        let mut backoff = backoff_for(fault);
        backoff.applies_to.subscription = subscription.into();
        passes(News::Written, Kind::Vm, Some(State::Closed), &[backoff], "")
    };
    assert!(
        held(Fault::ZonalStockOut, SUBSCRIPTION)
            && !held(Fault::ZonalStockOut, "s")
            && !held(Fault::Config, SUBSCRIPTION)
    );
    for news in [News::Written, News::Deleted] {
        assert!(
            passes(news.clone(), Kind::Vm, Some(State::Blocked), &[], "") && !passes(news, Kind::Vm, None, &[], "")
        );
    }
    let cleaning = "clean_after_delete = true\nowner_tags = { a = \"b\" }";
    assert!(passes(News::Deleted, Kind::Vm, None, &[], cleaning));
    assert!(!passes(News::Deleted, Kind::ScaleSet, None, &[], cleaning));
    assert!(passes(News::WriteFailed, Kind::Vm, None, &[], ""));
    assert!(!passes(News::WriteFailed, Kind::Vm, None, &[], "mode = \"ignore\""));
}

#[test]
fn news_for_a_closed_case_begins_a_new_attempt_that_remembers_only_failed_starts_and_writes() {
    let heard = |news, when| Heard::from(hint(failed().id, news, when));
    let reopened = |state, news: Heard| {
        let mut case = case(state, |case| {
            case.work.heard = heard(News::WriteFailed, -900);
            case.work.heard.absorb(heard(News::StartFailed, -900));
            case.work.vm.search.done_for = Some(at(-900));
        });
        deliver(&mut case, news, now());
        assert_eq!((case.state, case.due, case.work.heard.start_failures.len()), (State::Open, Some(now()), 1));
        assert_eq!(case.work.heard.write_failures.len(), 1);
        [case.work.heard.first_failure, case.work.vm.search.done_for, case.inbox.unwrap().first_failure]
    };
    let (old, day) = (Some(at(-900)), -86_400);
    assert_eq!(reopened(State::Closed, heard(News::WriteFailed, day)), [None, None, Some(at(day))]);
    assert_eq!(reopened(State::Closed, Heard::default()), [old, None, None]);
    assert_eq!(reopened(State::Blocked, heard(News::WriteFailed, day - 1)), [old, old, None]);
}

#[test]
fn delays_grow_from_one_poll_to_sixty() {
    let timing = &Timing::default();
    assert_eq!(
        [0, 1, 2, 6, 7, 99].map(|count| delays::retry_delay(timing, count)),
        [5, 5, 10, 160, 300, 300].map(seconds)
    );
    assert_eq!([0, -100, -9000].map(|since| delays::next_poll(timing, at(since), now())), [5, 50, 300].map(at));
    assert_eq!(
        [0, 160, 900].map(|waited| delays::retry_after_waiting(timing, seconds(waited))),
        [30, 40, 60].map(seconds)
    );
}

#[test]
fn a_wake_up_steps_its_own_generation_when_nobody_else_does() {
    let step = Admission::Step { reads: None };
    let wake_up = case(State::Open, |_| {}).wake_up("token".into());
    let admit = |change: &dyn Fn(&mut Case)| {
        let mut case = case(State::Open, |case| case.due = Some(at(7)));
        change(&mut case);
        schedule::admit(&case, &wake_up, &Timing::default(), now())
    };
    assert_eq!(
        [admit(&|it| it.lease = lease(0)), admit(&|it| it.lease = lease(1))],
        [step, Admission::NotBefore(at(1))]
    );
    let wrong_clock = [admit(&|it| it.lease = lease(30)), admit(&|it| it.lease = lease(31))];
    assert_eq!(wrong_clock, [Admission::NotBefore(at(30)), step]);
    assert_eq!([admit(&|it| it.due = None), admit(&|it| it.generation = 1)], [Admission::Stale, Admission::Stale]);
    assert_eq!(admit(&|it| (it.generation, it.stepped_by) = (1, Some(wake_up.clone()))), Admission::Resend(at(7)));
    assert_eq!(admit(&|it| it.work.schedule.read_tried_at = Some(at(-1))), step);
    let just_read = |it: &mut Case| (it.work.schedule.read_tried_at, it.inbox) = (Some(at(-1)), Some(Heard::default()));
    assert_eq!(admit(&just_read), Admission::NotBefore(at(4)));

    let [routine, urgent] = [Urgency::Routine, Urgency::NewFailure].map(|it| Admission::Step { reads: Some(it) });
    let read_at =
        |when| admit(&|it| (it.work.schedule.read_tried_at, it.inbox) = (Some(at(when)), Some(Heard::default())));
    assert_eq!([read_at(-5), read_at(11)], [routine; 2]);
    assert_eq!([0, 1].map(|due| admit(&|it| it.work.schedule.next_read = Some(at(due)))), [routine, step]);
    let heard = |news: News| admit(&|it| it.inbox = Some(hint(failed().id, news.clone(), 0).into()));
    assert_eq!([News::SeenFailed, News::StartFailed, News::Written].map(heard), [urgent, urgent, routine]);
}

/// A case with a waiting target and three parts: due later, resting, and resting since over a day ago.
fn waiting(change: impl FnOnce(&mut Case)) -> Case {
    let part =
        |name, state, seen| SavedPart { id: id(Kind::NIC, name), state, seen: at(seen), ..saved(&part(Kind::NIC)) };
    let mut case = case(State::Open, |case| {
        case.due = Some(now());
        case.work.targets = vec![target(&failed(), 0, Stage::Untouched)];
        case.work.parts = vec![
            part("due", PartState::Due { at: at(99) }, -99_999),
            part("resting", PartState::Resting, -86_400),
            part("old", PartState::Resting, -86_401),
        ];
        change(case);
    });
    schedule::begin_step(&mut case, "me", &policy(""), now());
    case
}

#[test]
fn a_step_reads_first_after_a_crash_news_or_a_doubtful_clock() {
    let reads_first = |change: &dyn Fn(&mut Case)| {
        let work = waiting(change).work;
        let reads = work.schedule.next_read == Some(now());
        assert_eq!(work.parts[0].state.due() == Some(now()), reads);
        reads
    };
    assert!(!reads_first(&|_| {}) && reads_first(&|it| it.lease = lease(-1)));
    assert_eq!([-300, -301].map(|due| reads_first(&|it| it.due = Some(at(due)))), [false, true]);
    assert_eq!([10, 11].map(|when| reads_first(&|it| it.work.schedule.planned_at = Some(at(when)))), [false, true]);
    let kept_by = |policy: String| {
        reads_first(&|it| (it.work.schedule.rests_on_policy, it.work.schedule.policy) = (true, Some(policy.clone())))
    };
    assert_eq!([policy("").fingerprint(), "old".into()].map(kept_by), [false, true]);
    assert_eq!(waiting(|_| {}).lease, Some(Lease { holder: "me".into(), until: at(20) }));
}

#[test]
fn news_wakes_resting_parts_and_drops_those_that_have_rested_for_a_day() {
    let states = |case: Case| case.work.parts.iter().map(|part| part.state).collect::<Vec<_>>();
    let (due, attached) = (PartState::Due { at: now() }, PartState::Attached);
    assert_eq!(states(waiting(|it| it.lease = lease(-1))), [due, PartState::Resting, PartState::Resting]);
    assert_eq!(states(waiting(|it| it.inbox = Some(Heard::default()))), [due, attached, attached]);
    assert_eq!(states(waiting(|it| (it.inbox, it.work.targets) = (Some(Heard::default()), vec![]))), [due, attached]);
}

#[test]
fn a_step_closes_a_case_only_when_nothing_is_due() {
    let after = |blocked: bool, change: fn(&mut Case)| {
        let (resource, sentence) = (failed().id, String::new());
        let decision =
            Decision { at: now(), resource, outcome: Outcome::Blocked, reason: Reason::Locked, sentence, freed: None };
        let mut case = case(State::Open, change);
        case.work.blocked.extend(blocked.then_some((failed().id, decision)));
        case.work.targets.push(Target { watched: true, ..target(&failed(), 0, Stage::Untouched) });
        case.work.targets[0].deletion.paid = true;
        let wake_up = case.wake_up("token".into());
        schedule::end_step(&mut case, &wake_up, &Timing::default(), now());
        assert_eq!((case.generation, case.stepped_by), (1, Some(wake_up)));
        assert_eq!(case.work.targets[0].watched, case.state == State::Open);
        assert_eq!(!case.work.targets[0].deletion.paid, case.state == State::Closed);
        (case.state, case.due)
    };
    assert_eq!([after(false, |_| {}), after(true, |_| {})], [(State::Closed, None), (State::Blocked, None)]);
    assert_eq!(after(true, |it| it.inbox = Some(Heard::default())), (State::Open, Some(now())));
    assert_eq!(after(true, |it| it.work.signalling.inquiry.next = Some(at(9))), (State::Blocked, Some(at(9))));
    assert_eq!(after(false, |it| it.work.signalling.unsent = ["key".into()].into()), (State::Open, Some(at(5))));
    let part_due = |it: &mut Case| {
        it.work.parts.push(SavedPart { state: PartState::Due { at: at(3) }, ..saved(&part(Kind::NIC)) })
    };
    assert_eq!(after(false, part_due), (State::Open, Some(at(3))));
}

#[test]
fn a_case_is_overdue_after_two_polls_unless_it_is_leased() {
    let overdue = |due, until| {
        let case = case(State::Open, |it| (it.due, it.lease) = (Some(at(due)), lease(until)));
        schedule::is_overdue(&case, &Timing::default(), now())
    };
    assert_eq!([overdue(-10, 0), overdue(-9, 0), overdue(-10, 1)], [true, false, false]);

    let stamped_ahead = |change: fn(&mut Case)| {
        let mut case = case(State::Open, |it| it.due = Some(at(3600)));
        change(&mut case);
        schedule::is_overdue(&case, &Timing::default(), now())
    };
    assert!(!stamped_ahead(|_| {}) && stamped_ahead(|it| it.work.schedule.planned_at = Some(at(3000))));
    assert!(stamped_ahead(|it| it.inbox = Some(Heard::default())) && stamped_ahead(|it| it.lease = lease(3600)));
    assert!(!stamped_ahead(|it| (it.inbox, it.due) = (Some(Heard::default()), Some(at(10)))));
}

#[test]
fn a_failure_that_is_told_again_keeps_what_its_run_showed() {
    let diagnosis = Diagnosis::bare(Fault::FamilyQuota, "QuotaExceeded");
    let again =
        Told { resource: failed().id, correlation: "a".into(), at: now(), diagnosis, circumstances: None, run: None };
    let first = Told { run: Some(ToldRun { window: window(0), needed: Vec::new() }), ..again.clone() };
    let mut heard = Heard::from(first.clone());
    heard.absorb(again.into());
    assert_eq!(heard.told, [first]);
}

#[test]
fn a_closed_case_still_knows_what_it_was_told_and_what_was_reported() {
    let diagnosis = Diagnosis::bare(Fault::FamilyQuota, "QuotaExceeded");
    let told =
        Told { resource: failed().id, correlation: "a".into(), at: now(), diagnosis, circumstances: None, run: None };
    let known = Heard { told: vec![told], reported: Some((now(), Fault::FamilyQuota)), ..Heard::default() };
    let mut case = case(State::Closed, |it| it.work.heard = known.clone());
    deliver(&mut case, hint(failed().id, News::Written, 0).into(), now());
    assert_eq!(case.work.heard, known);
}

#[test]
fn news_during_a_step_overtakes_the_rulings_that_it_could_change() {
    let (vm, nic) = (failed().id, part(Kind::NIC).id);
    let overtakes = |inbox: Heard| {
        let work = Work { heard: hint(vm.clone(), News::WriteFailed, 0).into(), ..Work::default() };
        [&vm, &nic].map(|id| intent::is_overtaken(id, &inbox, &work))
    };
    let heard = |news, when| Heard::from(hint(vm.clone(), news, when));
    assert_eq!([0, 1].map(|when| overtakes(heard(News::WriteFailed, when))), [[false, false], [false, true]]);
    assert_eq!(overtakes(Heard { reported: Some((now(), Fault::Unknown)), ..Heard::default() }), [false, true]);
    assert_eq!(overtakes(heard(News::StartFailed, 0)), [true, true]);
    assert_eq!(overtakes(Heard { taken: [(nic.clone(), vm.clone())].into(), ..Heard::default() }), [false, true]);
}

#[test]
fn a_read_that_a_delete_rests_on_is_shared_for_a_poll_and_a_half_or_seven_seconds() {
    let with_a_poll_of = |poll| delays::recent_for(&Timing { poll: seconds(poll), ..Timing::default() });
    assert_eq!([2, 60].map(with_a_poll_of), [3, 7].map(seconds));
}

#[test]
fn a_clock_that_is_set_back_makes_everything_due_and_news_no_newer_than_the_read() {
    let after_a_read = |planned| {
        let mut work = Work { heard: hint(failed().id, News::WriteFailed, 99).into(), ..Work::default() };
        work.schedule.planned_at = Some(at(planned));
        schedule::note_read(&mut work, now());
        (work.schedule.next_read, work.heard.last_failure)
    };
    assert_eq!([10, 11].map(after_a_read), [(None, Some(now())), (Some(now()), Some(now()))]);
}
