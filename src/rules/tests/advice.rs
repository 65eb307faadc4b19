//! What a scheduler is told, and how a person reads it.

use super::{fixtures::*, table::backoff_for};
use crate::{
    model::{
        azure::{Offer, Priority, ScaleSet, Usage},
        signal::{Backoff, Class, Fault},
    },
    rules::signals::{
        advice::{self, Choice, Known, Obstacle},
        growth,
        question::Asked,
    },
};

fn asked() -> Asked {
    let (location, size, zone) = (text("eastus"), text("Standard_D8s_v5"), text("2"));
    Asked { subscription: SUBSCRIPTION.into(), location, size, zone, ..Asked::default() }
}

/// Its quotas have room for two machines.
fn choose(asked: Asked, count: u64, offer: Offer, held: &[Fault]) -> Choice {
    let mut sizes = sizes();
    sizes.iter_mut().for_each(|size| size.offer = offer.clone());
    let mut in_force: Vec<_> = held.iter().copied().map(backoff_for).collect();
    in_force.iter_mut().for_each(|backoff| backoff.applies_to.subscription = SUBSCRIPTION.into());
    let usages =
        ["cores", "standardDSv5Family", "lowPriorityCores"].map(|name| Usage { name: name.into(), used: 0, limit: 16 });
    let known =
        Known { policy: &policy(""), in_force: &in_force, set: None, sizes: Some(&sizes), usages: Some(&usages) };
    advice::choose(&asked, count, known)
}

#[test]
fn each_obstacle_is_named_with_what_to_do_about_it() {
    let (any, spot) = (Offer::default, Asked { priority: Some(Priority::Spot), ..asked() });
    for (choice, verdict, remedy) in [
        (choose(asked(), 2, any(), &[]), "go: nothing", "scheduler's own limits"),
        (choose(asked(), 3, any(), &[]), "no-quota", "more quota"),
        (choose(asked(), 1, Offer { never_spot: true, ..any() }, &[]), "go: nothing", "own limits"),
        (choose(spot, 1, Offer { never_spot: true, ..any() }, &[]), "not-offered", "lift the restriction"),
        (choose(asked(), 1, Offer { zones: Some(vec![]), ..any() }, &[]), "not-offered", "lift the restriction"),
        (choose(Asked { subscription: "s".into(), ..asked() }, 1, any(), &[]), "not-watched", "Add a scope"),
        (choose(asked(), 1, any(), &[Fault::ZonalStockOut]), "[backoff.capacity]", "another zone"),
        (choose(asked(), 1, any(), &[Fault::FamilyQuota]), "by the quota for", "more quota"),
    ] {
        assert!(growth::verdict(&choice).contains(verdict), "{verdict}: {choice:?}");
        assert!(matches!(&growth::what_to_do(&choice)[..], [only] if only.contains(remedy)), "{remedy}: {choice:?}");
    }
}

#[test]
fn a_go_says_what_is_held_all_the_same() {
    let mut choice =
        Choice { backoffs: vec![backoff_for(Fault::ZonalStockOut)], ..choose(asked(), 1, Offer::default(), &[]) };
    assert_eq!((growth::verdict(&choice).as_str(), growth::what_to_do(&choice).len()), ("go, but zone 2 is held", 1));
    choice.backoffs.push(backoff_for(Fault::RegionalStockOut));
    assert!(growth::verdict(&choice).ends_with("and zone 2 are held"));
}

#[test]
fn a_freeze_names_the_setting_behind_it() {
    for (code, setting) in [("stuck-deletes", "max_stuck_deletes"), ("too-many-machines", "max_machines")] {
        let backoffs = vec![Backoff { class: Class::Frozen, code: code.into(), ..backoff_for(Fault::Config) }];
        let choice = Choice { reason: Some(Obstacle::Held), backoffs, ..choose(asked(), 1, Offer::default(), &[]) };
        assert!(growth::verdict(&choice).contains(setting));
    }
}

#[test]
fn a_go_that_rests_on_less_than_it_seems_has_a_warning() {
    let warnings = |asked| choose(asked, 1, Offer::default(), &[]).warnings.join(" ");
    assert_eq!(warnings(asked()), "");
    for (asked, warning) in [
        (Asked { location: None, ..asked() }, "no location"),
        (Asked { size: None, ..asked() }, "no size"),
        (Asked { size: text("Standard_Z1"), ..asked() }, "does not list"),
        (Asked { zone: text("eastus-2"), ..asked() }, "not a zone's number"),
        (Asked { pool: text(&group("other")), ..asked() }, "pool's group"),
        (Asked { pool: text(set().id.as_str()), ..asked() }, "scale set does not exist"),
    ] {
        assert!(warnings(asked).contains(warning), "{warning}");
    }
}

#[test]
fn a_question_that_leaves_out_what_a_hold_names_is_told_which_field() {
    let left_out = |asked: Asked, fault| {
        Asked { subscription: "s".into(), ..asked }.question(None).would_be_held_by(&backoff_for(fault), &[])
    };
    assert_eq!(
        [Fault::Config, Fault::SubnetFull].map(|fault| left_out(asked(), fault)),
        [Some("pool"), Some("subnet")]
    );
    let whole = || Asked { pool: text("green"), subnet: text("other"), ..asked() };
    assert_eq!([Fault::Config, Fault::SubnetFull].map(|fault| left_out(whole(), fault)), [None; 2]);
}

#[test]
fn a_set_of_mixed_sizes_asks_once_for_each() {
    let set = ScaleSet { size: None, mixed_sizes: vec!["a".into(), "b".into()], ..set() };
    let sizes = |asked: Asked| asked.questions(Some(&set)).into_iter().filter_map(|it| it.size).collect::<Vec<_>>();
    assert_eq!([sizes(Asked::of_set(&set)), sizes(asked())], [vec!["a", "b"], vec!["Standard_D8s_v5"]]);
    assert!(Asked::of_set(&set).names_only_its_pool() && !asked().names_only_its_pool());
}

#[test]
fn a_pools_name_matches_in_any_case_of_any_alphabet() {
    let mut hold = backoff_for(Fault::Config);
    hold.applies_to.pool = text("BÜRO");
    let is_in = |pool| Asked { pool: text(pool), ..asked() }.question(None).is_in_the_group_of(&hold);
    assert_eq!(["büro#a", "börse#a", "büro"].map(is_in), [true, false, false]);
}
