//! What the sweep notices.

use super::{cases::case, fixtures::*, table::backoff_for};
use crate::{
    model::{
        azure::{Kind, Machine, Part, ScaleSet},
        case::{Case, Heard, State},
        pool::{PoolId, Roster},
        signal::Fault,
    },
    rules::{
        chores::{self, Chore, ChoreAction},
        discovery::{self, Unattached},
        machine::fleet::Fleet,
        signals::freeze,
    },
};

#[test]
fn a_digest_changes_with_what_could_change_a_verdict() {
    let digest = |machine| discovery::digest(&[machine], None, &scope(""), now());
    assert_eq!(digest(failed().working()), None);
    assert!(digest(failed()).is_some() && digest(failed()) == digest(failed().lived(-5, -5)));
    assert_ne!(digest(failed()), digest(failed().tagged("a", "")));
    assert_ne!(digest(failed()), digest(Machine { protected: Some(true), ..failed() }));
    assert_ne!(
        discovery::orphan_digest(&part(Kind::NIC)),
        discovery::orphan_digest(&Part { uid: None, ..part(Kind::NIC) })
    );

    let members = &[failed().working().lived(-2000, -2000).numbered("0")];
    let roster = Roster { first: at(-9000), last: now(), listed: [].into() };
    let fleet = Fleet { set: &set(), members, staying: 1, roster: Some(&roster), node_pool: None };
    assert!(discovery::digest(members, Some(&fleet), &scope("delete_unregistered = true"), now()).is_some());
}

#[test]
fn a_case_is_read_tried_at_again_when_something_changed_or_it_has_rested() {
    let known = |state, since| case(state, |it| (it.work.schedule.digest, it.since) = (text("same"), at(since)));
    let needs = |case: Case, digest| discovery::needs_step(Some(&case), digest, now());
    assert!(
        discovery::needs_step(None, "", now())
            && needs(known(State::Open, 0), "new")
            && needs(known(State::Closed, 0), "new")
    );
    assert!(needs(known(State::Closed, -21_600), "same") && !needs(known(State::Closed, -21_599), "same"));
    assert!(!needs(known(State::Open, -99_999), "same") && !needs(known(State::Blocked, -99_999), "new"));
    assert!(!needs(Case { inbox: Some(Heard::default()), ..known(State::Open, 0) }, "new"));
}

#[test]
fn each_chore_takes_the_cases_that_need_it() {
    use {Chore::*, ChoreAction::*};
    let remedy =
        |chore: Chore, change: &dyn Fn(&mut Case)| chore.action(&case(chore.state(), change), &policy(""), now());
    assert_eq!([-3600, -3599].map(|since| remedy(RetryBlocked, &|it| it.since = at(since))), [Reopen, Nothing]);
    let kept_by = |policy: Option<String>| {
        remedy(ReopenOutdated, &|it| {
            (it.work.schedule.rests_on_policy, it.work.schedule.policy) = (policy.is_some(), policy.clone())
        })
    };
    assert_eq!([text("old"), Some(policy("").fingerprint()), None].map(kept_by), [Reopen, Nothing, Nothing]);
    assert_eq!([-10, -9].map(|due| remedy(WakeOverdue, &|it| it.due = Some(at(due)))), [Wake, Nothing]);
    assert_eq!(
        [remedy(WakeAll, &|it| it.work.schedule.next_read = Some(at(99))), remedy(WakeAll, &|_| {})],
        [Reopen, Nothing]
    );
    assert_eq!((remedy(Retire, &|_| {}), Retire.only_before(now())), (Remove, Some(at(-14 * 86_400))));
    assert_eq!([WakeAll, RetryBlocked, Retire].map(Chore::state), [State::Open, State::Blocked, State::Closed]);
    assert_eq!(Chore::OF_A_SWEEP, [WakeOverdue, RetryBlocked, Retire, ReopenOutdated]);
    assert_eq!((WakeAll.only_before(now()), WakeAll.only_after(Some(at(-300)), now())), (None, None));
    let compared = [None, Some(at(-300)), Some(now()), Some(at(1))];
    assert_eq!(compared.map(|it| ReopenOutdated.only_after(it, now())), [None, Some(at(-420)), Some(at(-120)), None]);
    assert_eq!([None, Some(at(-3601)), Some(at(-3600))].map(|at| chores::is_litter(at, now())), [true, true, false]);
}

#[test]
fn lists_give_the_cases_to_open_and_the_pools_to_review_even_where_a_frozen_one_has_emptied() {
    let (policy, path) = (policy("pool_tag = \"pool\""), group("fleet").parse().unwrap());
    let outside = Machine { id: id_in("other", Kind::Vm, "vm"), ..failed() };
    let vms =
        vec![failed().tagged("pool", "blue"), failed().working(), Machine { set: Some(set().id), ..failed() }, outside];
    let finds = discovery::among_vms(&vms, &policy, now());
    assert_eq!(
        finds.iter().map(|find| &find.resource).collect::<Vec<_>>(),
        [&failed().id; 2],
        "a Flexible member has its own case"
    );

    let gone = PoolId::ScaleSet(id(Kind::ScaleSet, "gone"));
    let pools = [pool("BLUE"), pool("empty"), gone, PoolId::ScaleSet(id_in("other", Kind::ScaleSet, "a"))];
    let mut in_force = pools.each_ref().map(|pool| freeze::impose(None, pool, "", &policy, now()).unwrap()).to_vec();
    in_force.push(backoff_for(Fault::Config));
    let frozen = discovery::frozen_pools(&in_force, &path);
    assert_eq!(frozen, pools[..3]);
    let by_pool = discovery::pools_of_vms(vms, frozen.clone(), &policy);
    let sizes = |wanted: PoolId| by_pool.iter().find(|(pool, _)| *pool == wanted).map(|(_, vms)| vms.len());
    assert_eq!((by_pool.len(), [pool("BLUE"), pool("empty")].map(sizes)), (3, [Some(1), Some(0)]));
    let listed = [set(), ScaleSet { id: id_in("other", Kind::ScaleSet, "a"), ..set() }];
    assert_eq!(discovery::sets_to_list(&listed, frozen, &policy), [id(Kind::ScaleSet, "gone"), set().id]);

    let owned = super::fixtures::policy("owner_tags = { a = \"b\" }");
    assert!(discovery::may_have_orphans(&path, &owned) && !discovery::may_have_orphans(&path, &policy));
    assert!(!discovery::may_have_orphans(&group("other").parse().unwrap(), &owned));
}

#[test]
fn a_nic_is_orphaned_when_every_sweep_of_the_grace_saw_it_unchanged() {
    let orphaned = |keys: &str, later, change: fn(&mut Part)| {
        let (mut unattached, policy) = (Unattached::default(), policy(keys));
        let mut nic = Part { tags: tags(&[("team", "ci")]), ..part(Kind::NIC) };
        assert!(unattached.observe(&[&nic], &policy).is_empty(), "one sighting is never enough");
        nic.read = read(later);
        change(&mut nic);
        unattached.observe(&[&nic], &policy).len() == 1
    };
    let owner = "owner_tags = { team = \"ci\" }";
    assert!(orphaned(owner, 1800, |_| {}) && orphaned(&format!("{owner}\norphan_grace = \"0s\""), 0, |_| {}));
    assert!(!orphaned(owner, 1799, |_| {}) && !orphaned("", 1800, |_| {}));
    assert!(
        !orphaned(owner, 1800, |it| it.etag = text("attached meanwhile")) && !orphaned(owner, 1800, |it| it.uid = None)
    );
    assert!(
        !orphaned(owner, 1800, |it| it.user = text("a VM")) && !orphaned(owner, 1800, |it| it.static_address = true)
    );
    assert!(!orphaned(owner, 1800, |it| it.tags = tags(&[])) && !orphaned(owner, 1800, |it| it.has_served = true));
    assert!(orphaned(&format!("{owner}\nclean_after_delete = true"), 1800, |it| it.has_served = true));
    assert!(!orphaned(&format!("{owner}\nparts = [\"disk\"]"), 1800, |_| {}));
}
