//! Learning a failure's cause from machines, from the log and from its creator.

use super::{fixtures::*, table::failure};
use crate::{
    model::{
        azure::{Activity, AzureError, Kind, Machine, Requested},
        case::{Heard, Reason, Told, Unexplained, Work},
        signal::{Diagnosis, Failure, Fault, Logged},
    },
    rules::{
        retry::Reads,
        signals::{
            causes,
            question::Asked,
            report::{self, Report, Seen},
            shown,
        },
    },
};

fn event(when: i64) -> Unexplained {
    Unexplained::of_write(failed().id, text("A"), at(when))
}

fn inquiring(events: Vec<Unexplained>) -> Work {
    let mut work = Work { heard: Heard { unexplained: events, ..Heard::default() }, ..Work::default() };
    work.prepare_inquiry(failure(Fault::FamilyQuota).circumstances, false, now());
    work
}

#[test]
fn the_log_explains_an_event_by_its_most_precise_entry() {
    let entry = |correlation: &str, fault| {
        let (resource, diagnosis) = (failed().id, Diagnosis::bare(fault, "Code"));
        Logged { resource, correlation: correlation.into(), diagnosis, ran: false, at: None, is_write: true }
    };
    let log = [entry("b", Fault::ZonalStockOut), entry("a", Fault::Unknown), entry("a", Fault::FamilyQuota)];
    let faults = |event| {
        let found = causes::logged(&failed().id, &inquiring(vec![event]), &log, &policy("")).found;
        found.into_iter().map(|(_, failure)| failure.diagnosis.fault).collect::<Vec<_>>()
    };
    assert_eq!(faults(event(0)), [Fault::FamilyQuota]);
    assert_eq!(faults(Unexplained { extension: true, ..event(0) }), []);
    assert_eq!(faults(Unexplained { resource: id(Kind::Vm, "other"), ..event(0) }), []);
}

#[test]
fn a_request_is_that_of_the_last_write_before_its_event() {
    let write = |began| Activity {
        correlation: "a".into(),
        request: Some(Requested::default().into()),
        ..logged(&failed().id, "virtualmachines/write", began, None)
    };
    let is_found = |write| causes::requested(&event(0), &[write]).is_some();
    assert_eq!([0, 1].map(write).map(is_found), [true, false]);
    assert!(!is_found(Activity { correlation: "b".into(), ..write(0) }));
    assert!(!is_found(Activity { resource: set().id.folded().into(), ..write(0) }));
    assert!(!is_found(Activity { operation: "microsoft.compute/virtualmachines/delete".into(), ..write(0) }));
}

#[test]
fn an_inquiry_gives_up_on_old_news_unless_the_clock_is_in_doubt() {
    let begun = |when, reads| {
        let mut work = inquiring(vec![event(when)]);
        let goes_on = work.begin_inquiry(&failed().id, reads, now());
        (goes_on, work.decisions.iter().any(|decision| decision.reason == Reason::CauseNotFound))
    };
    assert_eq!([-1800, -1801].map(|when| begun(when, Reads::Fine)), [(true, false), (false, true)]);
    assert_eq!([-1800, -1801].map(|when| begun(when, Reads::Troubled)), [(true, false), (false, false)]);

    let mut work = inquiring(vec![event(0)]);
    work.put_off_inquiry();
    assert!(!work.begin_inquiry(&failed().id, Reads::Fine, now()));
}

#[test]
fn the_log_is_asked_until_the_time_is_up() {
    let (work, timing) = (inquiring(vec![event(0)]), policy("").timing);
    let deadline = now() + timing.cause_timeout;
    let next_tries = [now(), deadline - seconds(1), deadline].map(|when| causes::next_try(&work, false, &timing, when));
    assert_eq!(next_tries, [Some(at(30)), Some(deadline), None]);
}

#[test]
fn a_success_is_news_while_its_event_and_its_machine_are_young() {
    let is_news = |written, created| {
        let heard = Heard { written: Some(at(written)), ..Heard::default() };
        !shown::successes(&[failed().working().lived(created, 0)], &heard, now()).is_empty()
    };
    assert_eq!([is_news(-1800, -3599), is_news(-1801, -3599), is_news(-1800, -3600)], [true, false, false]);
}

#[test]
fn a_members_size_is_read_only_for_a_shortage_that_lacks_it() {
    let to_read = |member: Machine, fault| shown::split_by_size(vec![(&member, failure(fault)); 9], now()).1.len();
    let sizeless = || Machine { size: None, ..failed() };
    assert_eq!(to_read(sizeless(), Fault::ZonalStockOut), 4);
    assert_eq!([to_read(failed(), Fault::ZonalStockOut), to_read(sizeless(), Fault::Config)], [0, 0]);
}

#[test]
fn a_report_is_unconfirmed_for_a_day_unless_azure_has_a_failure_of_that_time() {
    let heard = report::hint(&failure(Fault::FamilyQuota));
    let is_unconfirmed = |failed: Option<i64>, when| {
        let work = Work { heard: Heard { last_failure: failed.map(at), ..heard.clone() }, ..Work::default() };
        report::unconfirmed(&work, at(when)).is_some()
    };
    assert_eq!([-121, -120].map(|failed| is_unconfirmed(Some(failed), 0)), [true, false]);
    assert_eq!([86_399, 86_400].map(|when| is_unconfirmed(None, when)), [true, false]);

    let repeats = |fault, when| report::was_reported(&Failure { at: at(when), ..failure(fault) }, &heard);
    assert_eq!([119, 120].map(|when| repeats(Fault::FamilyQuota, when)), [true, false]);
    assert!(!repeats(Fault::Config, 0));
}

#[test]
fn only_a_logged_write_of_that_time_confirms_a_report() {
    let (vm, timing, diagnosis) = (failed().id, policy("").timing, Diagnosis::bare(Fault::FamilyQuota, "Code"));
    let write =
        Logged { resource: vm.clone(), correlation: "a".into(), diagnosis, ran: false, at: None, is_write: true };
    let write = |when| Logged { at: Some(at(when)), ..write.clone() };
    let after = |entry, waited| {
        let mut work = Work::default();
        work.confirm_report(&vm, now(), &[entry], &timing, now() + waited);
        (work.heard.first_failure.and(work.heard.last_failure), work.schedule.next_read)
    };
    assert_eq!(after(write(119), seconds(0)), (Some(at(119)), None));
    for entry in [write(120), Logged { is_write: false, ..write(0) }, Logged { resource: set().id, ..write(0) }] {
        assert_eq!(after(entry, seconds(0)), (None, Some(at(30))));
    }
    assert_eq!(after(write(120), timing.cause_timeout), (None, None));
}

#[test]
fn a_report_about_a_vm_is_of_its_creation_only_while_it_is_young_and_has_not_worked() {
    let existed = |vm: Machine, code: &str| {
        let error = AzureError { code: code.into(), ..AzureError::default() };
        let report = Report { resource: vm.id.clone(), asked: Asked::default(), error };
        let known = report.failure(&Seen { vm: Some(vm), ..Seen::default() }, &scope(""), now()).circumstances;
        assert_eq!(known.size.is_none(), known.existed);
        known.existed
    };
    assert_eq!([-600, -601].map(|created| existed(failed().lived(created, 0), "AllocationFailed")), [false, true]);
    let codes = ["OSProvisioningTimedOut", "AllocationFailed"];
    assert_eq!(codes.map(|code| existed(failed().working(), code)), [false, true]);
}

#[test]
fn the_log_is_asked_for_a_request_only_where_a_hold_needs_what_a_new_vm_asked_for() {
    let lacks = |event: Unexplained, fault, keys| causes::lacks_its_request(&event, &failure(fault), &scope(keys));
    assert!(lacks(event(0), Fault::ZonalStockOut, "") && !lacks(event(0), Fault::FamilyQuota, "pool_tag = \"a\""));
    assert_eq!(["pool_tag = \"a\"", ""].map(|keys| lacks(event(0), Fault::Guest, keys)), [true, false]);
    for event in [
        Unexplained { extension: true, ..event(0) },
        Unexplained { resource: set().id, ..event(0) },
        Unexplained { asked: Some(failure(Fault::Guest).circumstances.into()), ..event(0) },
    ] {
        assert!(!lacks(event, Fault::ZonalStockOut, ""));
    }
}

#[test]
fn a_deployments_word_explains_only_the_write_that_it_is_about_and_only_once() {
    let diagnosis = Diagnosis::bare(Fault::FamilyQuota, "Code");
    let told =
        Told { resource: failed().id, correlation: "A".into(), at: now(), diagnosis, circumstances: None, run: None };
    let others = [
        Unexplained { extension: true, ..event(0) },
        Unexplained { resource: set().id, ..event(0) },
        Unexplained { correlation: text("b"), ..event(0) },
    ];
    let mut work = inquiring(others.to_vec());
    work.heard.told.push(told);
    let signalled = [(); 2].map(|()| {
        work.heard.unexplained.push(event(0));
        work.take_causes(causes::told(&work, false), &scope("")).counted.len()
    });
    assert_eq!((signalled, work.heard.unexplained), ([1, 0], others.to_vec()));
    assert_eq!(work.signalling.recent.iter().map(|it| &it.correlation).collect::<Vec<_>>(), [&text("A")]);
}
