//! What becomes of the ConfigMap, and what the expander then chooses.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use proptest::prelude::*;
use serde_json::json;

use super::pool;
use crate::{
    agent::{
        Holds,
        expander::{known_holds, opted_in, plan},
    },
    rules::tests::fixtures::{at, now, seeded},
};

const BASE: &str = "# Cheapest first.\r\n50: [spot]\r\n10:\r\n  - .*\r\n";

fn config_map(priorities: &str) -> ConfigMap {
    let metadata = json!({ "labels": { "vm-janitor/manage": "true" }, "resourceVersion": "7" });
    serde_json::from_value(json!({ "metadata": metadata, "data": { "priorities": priorities, "notes": "mine" } }))
        .unwrap()
}

fn holds(pools: &[(&str, Option<i64>)]) -> Holds {
    Holds::of(&pools.iter().map(|(name, held)| pool(name, *held)).collect::<Vec<_>>())
}

fn spot_is_held() -> Holds {
    holds(&[("spot", Some(60)), ("spot-2", Some(120)), ("spot.3", None), ("regular", None)])
}

fn planned(current: &ConfigMap, holds: &Holds) -> ConfigMap {
    plan(current, holds, now()).unwrap().config_map
}

fn edited(config_map: &ConfigMap, key: &str, edit: impl FnOnce(&str) -> String) -> ConfigMap {
    let mut edited = config_map.clone();
    let text = edited.data.as_mut().unwrap().get_mut(key).unwrap();
    *text = edit(text);
    edited
}

/// cluster-autoscaler's rule: of the pools that could take the pods, those that match the highest tier from -1 up.
/// If none does, it takes any.
fn chosen<'a>(config_map: &ConfigMap, able: &[&'a str]) -> Vec<&'a str> {
    let tiers: BTreeMap<i64, Vec<String>> =
        serde_saphyr::from_str(&config_map.data.as_ref().unwrap()["priorities"]).unwrap();
    let matching = |patterns: &Vec<String>| {
        let matches = |name: &&str| patterns.iter().any(|pattern| regex::Regex::new(pattern).unwrap().is_match(name));
        able.iter().copied().filter(matches).collect::<Vec<_>>()
    };
    tiers
        .range(-1..)
        .rev()
        .map(|(_, patterns)| matching(patterns))
        .find(|best| !best.is_empty())
        .unwrap_or(able.to_vec())
}

#[test]
fn the_expander_chooses_another_pool_but_can_still_choose_a_held_one() {
    let (before, during) = (config_map(BASE), planned(&config_map(BASE), &spot_is_held()));
    assert_eq!(chosen(&before, &["spot", "regular"]), ["spot"]);
    assert_eq!(chosen(&during, &["spot", "regular"]), ["regular"]);
    assert_eq!(chosen(&during, &["spot", "spot.3", "regular"]), ["spot.3"]);
    assert_eq!(chosen(&during, &["spot-3", "xspot.3", "regular-2", "regular"]), ["regular"], "names are exact");
    assert_eq!(chosen(&during, &["spot", "unknown"]), ["spot", "unknown"]);
    let text = &during.data.unwrap()["priorities"];
    assert_eq!(text.split_once('\n').unwrap().1, "50:\n  - '(^|/)spot\\.3$'\n10:\n  - '(^|/)regular$'\n1:\n  - '.*'\n");
}

#[test]
fn holds_run_out_one_by_one_from_what_the_config_map_itself_says() {
    let during = planned(&config_map(BASE), &spot_is_held());
    let later = |when| plan(&during, &known_holds(&during), at(when)).unwrap();
    assert_eq!(later(59).config_map, during);
    assert_eq!(later(60).demoted, ["spot-2 until 2027-01-15T08:02:00Z"]);
    assert_eq!(chosen(&later(60).config_map, &["spot", "spot-2", "regular"]), ["spot"]);
    assert_eq!(later(120).config_map, config_map(BASE));
}

#[test]
fn the_first_version_of_the_saved_holds_stays_readable_and_what_is_unreadable_holds_nothing() {
    let saved = r#"{"version":1,"pools":{"regular":null,"spot":"2027-01-15T08:01:00Z"}}"#;
    assert_eq!(Holds::decode(saved), holds(&[("regular", None), ("spot", Some(60))]));
    for damaged in [saved.replace(":1,", ":2,"), saved.replace("regular", "a'b"), saved[1..].into()] {
        assert_eq!(Holds::decode(&damaged).held(), [""; 0], "{damaged}");
    }
}

#[test]
fn an_edit_of_the_base_takes_effect_during_a_hold_and_outlasts_it() {
    let (during, new) = (planned(&config_map(BASE), &spot_is_held()), "9: [regular]\n8: [spot]");
    for key in ["base-priorities", "priorities"] {
        let after = planned(&edited(&during, key, |_| new.into()), &spot_is_held());
        assert_eq!(chosen(&after, &["spot", "spot.3", "regular"]), ["regular"], "{key}");
        assert_eq!(chosen(&after, &["spot", "spot.3"]), ["spot.3"], "{key}");
        assert_eq!(planned(&after, &Holds::default()), config_map(new), "{key}");
        let replaced = plan(&edited(&during, key, |_| new.into()), &spot_is_held(), now()).unwrap().replaced;
        assert_eq!(replaced.as_deref(), (key == "priorities").then_some(BASE));
    }
}

#[test]
fn a_generated_document_never_becomes_the_base() {
    let during = planned(&config_map(BASE), &spot_is_held());
    let touched = edited(&during, "priorities", |text| format!("99: [mine]\n{text}"));
    assert_eq!(planned(&touched, &spot_is_held()), during);
    let headless = edited(&during, "priorities", |text| text.split_once('\n').unwrap().1.into());
    assert_eq!(planned(&headless, &spot_is_held()), during);
    assert_eq!(planned(&headless, &Holds::default()), config_map(BASE));
    let alone = config_map(&during.data.unwrap()["priorities"]);
    assert!(plan(&alone, &Holds::default(), now()).err().unwrap().to_string().contains("a document of yours"));
}

#[test]
fn a_base_that_cannot_be_used_is_reported_with_its_key_and_cause() {
    let during = planned(&config_map(BASE), &spot_is_held());
    for (base, cause) in [
        ("", "no tier"),
        ("# nothing\n", "no tier"),
        ("high: [a]", "whole numbers"),
        ("10: a", "line 1"),
        ("10: [a]\n10: [b]", "duplicate"),
        ("10:\n  - *spot*", "line 2"),
        ("10: ['(a']", "`(a` in tier 10 is no regular expression: unclosed group"),
        (&"#".repeat(65_537), "64 KiB"),
        (&format!("10: [{}]", "a,".repeat(501)), "over 500 patterns"),
        ("10: ['a{999}{999}']", "size limit"),
    ] {
        for key in ["priorities", "base-priorities"] {
            let error =
                plan(&edited(&during, key, |_| base.into()), &Holds::default(), now()).err().unwrap().to_string();
            assert!(error.contains(&format!("`{key}`")) && error.contains(cause) && !error.contains('\n'), "{error}");
            assert!(!error.contains("Option"), "advice for programmers: {error}");
        }
    }
}

#[test]
fn a_base_means_what_it_does_to_the_autoscaler() {
    let held = holds(&[("a", None), ("b", None), ("123", None), ("held", Some(60))]);
    let during = planned(&config_map("\u{feff}---\n010: [a]\n9: [b, held]\n7:\n5: [123]\n"), &held);
    assert!(
        during.data.unwrap()["priorities"]
            .ends_with("9:\n  - '(^|/)b$'\n8:\n  - '(^|/)a$'\n5:\n  - '(^|/)123$'\n1:\n  - '.*'\n")
    );
}

#[test]
fn a_base_can_have_five_hundred_ordinary_patterns() {
    let patterns: String =
        (0..500).map(|number| format!("  - ^aks-\\w{{1,12}}{number}-[\\w-]{{8,64}}-vmss$\n")).collect();
    let held = holds(&[("aks-pool499-12345678-vmss", Some(60))]);
    assert_eq!(plan(&config_map(&format!("10:\n{patterns}")), &held, now()).unwrap().demoted.len(), 1);
}

#[test]
fn nothing_changes_for_a_pool_that_the_base_does_not_rank_or_whose_namesake_is_open() {
    let base = config_map("10: [spot]\n-2: [other]");
    assert_eq!(planned(&base, &holds(&[("spot", None), ("other", Some(60))])), base);
    assert_eq!(planned(&base, &holds(&[("a/spot", Some(60)), ("b/spot", None), ("c/spot", Some(60))])), base);
    assert_eq!(holds(&[("a/spot", Some(90)), ("b/spot", Some(60))]), holds(&[("spot", Some(60))]));
}

#[test]
fn only_the_label_with_the_value_true_opts_in() {
    let mut config_map = config_map(BASE);
    assert!(opted_in(&config_map).is_ok());
    config_map.metadata.labels = Some([("vm-janitor/manage".into(), "false".into())].into());
    assert!(opted_in(&config_map).is_err() && opted_in(&ConfigMap::default()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    #[test]
    fn a_hold_keeps_the_order_of_the_open_pools_and_is_undone_to_the_letter(
        tiers in prop::collection::btree_map(prop_oneof![-2..4i64, Just(i64::MAX)], prop::collection::vec("[ab]|\\.\\*|\\^a|b\\$|-", 0..3), 1..5),
        pools in prop::collection::btree_map("[ab][ab.(-]{0,2}", any::<bool>(), 1..6),
    ) {
        let base = config_map(&serde_saphyr::to_string(&tiers).unwrap());
        let holds = holds(&pools.iter().map(|(name, held)| (name.as_str(), held.then_some(60))).collect::<Vec<_>>());
        let during = planned(&base, &holds);
        prop_assert_eq!((&planned(&during, &holds), &planned(&during, &Holds::default())), (&during, &base));

        let ranked = |name: &&str| tiers.range(-1..).flat_map(|it| it.1).any(|it| regex::Regex::new(it).unwrap().is_match(name));
        let all: Vec<_> = pools.keys().map(String::as_str).filter(ranked).collect();
        let open: Vec<_> = all.iter().copied().filter(|name| !pools[*name]).collect();
        for pair in open.windows(2) {
            prop_assert_eq!(chosen(&during, pair), chosen(&base, pair));
        }
        if !open.is_empty() {
            prop_assert_eq!(chosen(&during, &all), chosen(&base, &open));
        }
        let written: BTreeMap<i64, Vec<String>> = serde_saphyr::from_str(&during.data.as_ref().unwrap()["priorities"]).unwrap();
        prop_assert!(open == all || written.first_key_value() == Some((&1, &vec![".*".to_owned()])));
    }
}

#[test]
fn node_groups_are_ranked_by_their_own_names_and_one_that_is_no_set_keeps_its_rank() {
    let status = "nodeGroups:\n- name: MachinePool/default/a\n  health: {}\n- name: MachinePool/default/b\nNodeGroups:\n  Name:   vms/large\n";
    let groups = crate::agent::holds::groups_in(status);
    let holds = holds(&[("a", Some(60)), ("b", None)]).named_as(&groups);
    assert_eq!((holds.held().len(), holds.open().collect::<Vec<_>>()), (1, vec!["MachinePool/default/b", "vms/large"]));
    assert_eq!(Holds::decode(&holds.encode()), holds);
}
