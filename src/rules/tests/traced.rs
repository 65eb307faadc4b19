//! Parts that no machine or name ties to a failure: a deployment's, a stray NIC, and what `clean` may take.

use std::sync::Arc;

use super::{
    fixtures::*,
    part::{Leftover, after},
    tracing::run_with,
};
use crate::{
    model::{
        azure::{Kind, Part, Run, RunState},
        case::{Action, Claim, Nominated, Reason, SavedPart, Work},
        policy::{Once, Policy, Shown, Timing},
    },
    rules::{
        part::{once, origin, trace},
        removal::state::Development,
        ruling::Check,
    },
};

fn of_runs(ends: &[i64]) -> Claim {
    let (runs, parts) = (ends.iter().copied().map(window).collect(), vec![part(Kind::NIC).id]);
    Claim::Run { deployment: id(Kind::Deployment, "main"), correlation: "a".into(), runs, parts }
}

fn traced(claim: Claim, change: impl FnOnce(&mut Leftover)) -> String {
    after(|it| {
        (it.keys, it.saved.claim) = ("trace_parts = true\nowner_tags = { team = \"ci\" }", claim);
        change(it);
    })
}

#[test]
fn a_deployments_part_goes_only_if_its_failed_run_made_it_and_the_scope_traces() {
    const GOES: &str = "delete left-by-deployment";
    let created = |when| traced(of_runs(&[-180]), |it| it.saved.created = Some(at(when)));
    assert_eq!([-203, -202, -178, -177].map(created), ["keep not-own-part", GOES, GOES, "keep not-own-part"]);
    assert_eq!(traced(of_runs(&[-180]), |it| it.keys = ""), "keep not-traced");
    assert!(trace::objection(&of_runs(&[-180]), &id(Kind::NIC, "other"), None).is_some());
}

#[test]
fn a_stray_nic_goes_only_if_it_was_made_just_before_the_rejection_and_has_no_static_address() {
    let stray = || Claim::Stray { window: window(-180) };
    assert_eq!(traced(stray(), |_| {}), "delete left-by-rejection");
    assert_eq!(traced(stray(), |it| it.saved.created = Some(at(-203))), "keep not-own-part");
    assert_eq!(traced(stray(), |it| it.part.static_address = true), "keep holds-address");
    assert_eq!(traced(stray(), |it| it.keys = "owner_tags = { team = \"ci\" }"), "keep holds-address");
}

#[test]
fn a_later_run_of_its_deployment_holds_a_part_for_a_day_and_then_keeps_it() {
    let reason = |correlation: &str, state, when| {
        let run = Run { correlation: correlation.into(), state, ..run_with("") };
        trace::run_is_over("a", Some(&run), now(), &Timing::default(), at(when)).0.reason()
    };
    let (waits, stays) = (Some(Reason::RunningAgain), Some(Reason::RunReplaced));
    assert_eq!([reason("a", RunState::Failed, 0), reason("a", RunState::Over, 0)], [None, stays]);
    assert_eq!([86_400, 86_401].map(|when| reason("b", RunState::Failed, when)), [waits, stays]);
}

#[test]
fn a_nomination_renews_only_a_deployments_claim_and_adds_its_runs_of_the_last_day() {
    let claim_after = |claim, is_sent: bool| {
        let nic = saved(&part(Kind::NIC));
        let mut work = Work { parts: vec![SavedPart { claim, ..nic.clone() }], ..Work::default() };
        if is_sent {
            work.develop(&nic.id, Development::Sent(Action::Delete), now());
        }
        work.adopt(Nominated { parts: vec![SavedPart { claim: of_runs(&[20]), ..nic }], ..Nominated::default() });
        work.parts.remove(0).claim
    };
    assert_eq!(claim_after(of_runs(&[-86_400, -86_399]), false), of_runs(&[-86_399, 20]));
    assert_eq!(claim_after(of_runs(&[-9]), true), of_runs(&[-9]));
    assert_eq!(claim_after(Claim::Orphan, false), Claim::Orphan);
}

#[test]
fn a_run_that_is_nominated_again_leaves_what_the_case_has_learned_of_its_parts() {
    let nominated = SavedPart { claim: of_runs(&[0]), ..saved(&part(Kind::NSG)) };
    let known = SavedPart { via: Some(part(Kind::NIC).id), ..nominated.clone() };
    let mut work = Work { parts: vec![known.clone()], ..Work::default() };
    work.adopt(Nominated { parts: vec![nominated], ..Nominated::default() });
    assert_eq!(work.parts, [known]);
}

fn agreed_to(part: &Part) -> Policy {
    let shown = Shown { identity: "uid".into(), etag: part.etag.clone(), read: None };
    let mut policy = policy("");
    policy.once = Some(Once::Agreed(Arc::new([(part.id.clone(), shown)].into())));
    policy
}

fn objection(checks: Vec<Check>) -> Option<Reason> {
    checks.iter().find_map(|check| check.finding.reason())
}

#[test]
fn clean_takes_only_what_its_plan_showed_and_what_needs_no_watching() {
    let (nic, policy) = (part(Kind::NIC), agreed_to(&part(Kind::NIC)));
    let of_orphan = |read: Part| objection(once::of_part(&read, &Claim::Orphan, &[], &policy));
    assert_eq!(of_orphan(nic.clone()), None);
    assert_eq!(of_orphan(Part { uid: text("successor"), ..nic.clone() }), Some(Reason::NotShown));
    assert_eq!(of_orphan(Part { etag: text("new"), ..nic.clone() }), Some(Reason::NotShown));
    assert_eq!(of_orphan(Part { has_served: true, ..nic.clone() }), Some(Reason::NeedsHistory));

    let with_an_address = once::of_part(&nic, &Claim::Orphan, &[cascading(part(Kind::PUBLIC_IP))], &policy);
    let stray = once::of_part(&nic, &Claim::Stray { window: window(0) }, &[], &policy);
    assert_eq!([with_an_address, stray].map(objection), [Some(Reason::NotShown), Some(Reason::NeedsHistory)]);

    let of_machine = |motive| objection(once::of_machine(&failed(), motive, &[], &policy));
    let motives = [Reason::FailedCreation, Reason::NeverRegistered];
    assert_eq!(motives.map(of_machine), [Some(Reason::NotShown), Some(Reason::NeedsHistory)]);
}

#[test]
fn a_list_dates_a_part_only_if_it_is_no_older_than_the_read_or_the_plan() {
    assert_eq!([-1, 0].map(|listed| origin::list_can_date(at(listed), now(), &policy(""))), [false, true]);
    assert!(origin::list_can_date(at(-1), now(), &agreed_to(&part(Kind::NIC))));
}
