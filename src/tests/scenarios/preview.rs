//! `scan` and `explain` say what the janitor then does.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::{
    model::{azure::Kind, case::Reason},
    rules::{ruling::Ruling, tests::fixtures::seeded},
    tests::support::rig::*,
};

async fn explain(rig: &Rig, id: &str) -> (Ruling, Vec<Ruling>) {
    rig.engine.explainer.explain(&parsed(id)).await.unwrap().unwrap().rulings.remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_machine_lists_the_parts_that_would_follow_and_each_part_says_so() {
    let rig = Rig::new("");
    let vm = rig.order(Order { public_ip: true, ..failing("vm") }).subject;
    rig.attach(&vm, "volume", false);
    let follows = |it: &Ruling| (it.resource.leaf().trim_end_matches(char::is_numeric).to_owned(), it.goes());
    let parts: BTreeMap<_, _> = explain(&rig, &vm).await.1.iter().map(follows).collect();
    assert_eq!(json!(parts), json!({ "vm-ip": true, "vm-nic": true, "vm-os-": true, "volume": false }));
    let address = explain(&rig, &id(IPS, "vm-ip")).await.0;
    assert_eq!((address.goes(), address.reason), (true, Reason::LeftByMachine));
}

#[tokio::test(start_paused = true)]
async fn a_setting_is_named_only_if_it_changes_the_verdict() {
    for (keys, age, setting) in [
        ("", minutes(30), Some("delete_booted")),
        ("", minutes(3 * 24 * 60), None),
        ("delete_booted = true", minutes(3 * 24 * 60), None),
    ] {
        let rig = Rig::new(keys);
        let vm = rig.order_ago(healthy("vm").with_code("OSProvisioningClientError"), age).subject;
        let ruling = explain(&rig, &vm).await.0;
        assert_eq!((ruling.keeps(), ruling.setting), (true, setting), "{keys} {age}");
    }
}

/// An order, and what has become of it since.
#[derive(Clone, Debug)]
struct History {
    code: Option<&'static str>,
    rejected: bool,
    /// How many members, and whether they are Flexible.
    set: Option<(usize, bool)>,
    public_ip: bool,
    cascade: bool,
    minutes_ago: i64,
    /// Each picks one of the order's resources, and something to do to it.
    twists: Vec<(prop::sample::Index, u8)>,
}

fn any_history() -> impl Strategy<Value = History> {
    let codes = vec!["ZonalAllocationFailed", "InternalExecutionError", "OSProvisioningTimedOut", "VMExtensionError"];
    (
        prop::option::weighted(0.8, prop::sample::select(codes)),
        prop::bool::weighted(0.2),
        prop::option::weighted(0.4, (1..4usize, any::<bool>())),
        any::<(bool, bool)>(),
        prop::sample::select(vec![0, 30, 5000]),
        prop::collection::vec((any::<prop::sample::Index>(), 0..6u8), 0..3),
    )
        .prop_map(|(code, rejected, set, (public_ip, cascade), minutes_ago, twists)| History {
            code,
            rejected,
            set,
            public_ip,
            cascade,
            minutes_ago,
            twists,
        })
}

fn play(rig: &Rig, name: &str, history: &History) -> Event {
    let order = Order {
        fails_with: history.code.map(String::from),
        instances: history.set.map(|(count, _)| count),
        flexible: history.set.is_some_and(|(_, flexible)| flexible),
        public_ip: history.public_ip,
        cascade: history.cascade,
        ..if history.rejected { rejected(name) } else { healthy(name) }.tagged("team", "ci")
    };
    let event = rig.order_ago(order, minutes(history.minutes_ago));
    let made: Vec<_> = resources(rig).into_iter().filter(|id| id.contains(name)).collect();
    for (index, twist) in history.twists.iter().filter(|_| !made.is_empty()) {
        let id = index.get(&made);
        match twist {
            0 => rig.tag(id, "vm-janitor-keep"),
            1 => rig.edit(id, |it| it.tags.clear()),
            2 => rig.age(id, minutes(5)),
            3 => rig.age(id, minutes(500)),
            4 => rig.edit(id, |it| it.has_mac = true),
            _ => rig.edit(id, |it| it.machine_mut().into_iter().for_each(|machine| machine.protected = true)),
        }
    }
    event
}

fn resources(rig: &Rig) -> Vec<String> {
    let world = rig.world();
    world.resources.values().map(|it| it.id.clone()).filter(|id| parsed(id).kind() != Kind::ScaleSet).collect()
}

/// Returns, for each resource, whether `explain` let it go, whether `scan` did if it lists it, and whether it went.
async fn foretell_and_serve(keys: &str, histories: &[History]) -> Vec<(String, bool, Option<bool>, bool)> {
    let rig = Rig::new(&format!("owner_tags = {{ team = \"ci\" }}\n{keys}"));
    rig.engine.control.pause(None, None).await.unwrap();
    for (number, history) in histories.iter().enumerate() {
        rig.send(&play(&rig, &format!("order{number}"), history)).await;
    }
    // A preview knows of an event only through its case.
    rig.run(seconds(1)).await;
    let scan = rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    let scanned: Vec<_> = scan.findings.iter().flat_map(|it| it.parts.iter().chain([&it.judged])).collect();
    let mut foretold = Vec::new();
    for id in resources(&rig) {
        let in_scan = scanned.iter().find(|it| it.resource == parsed(&id)).map(|it| it.verdict.to_string() != "keep");
        foretold.push((!explain(&rig, &id).await.0.keeps(), in_scan, id));
    }
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.sweep_for(minutes(70)).await;
    let went = |id: &str| rig.world().get(id).is_none();
    foretold.into_iter().map(|(explained, scanned, id)| (id.clone(), explained, scanned, went(&id))).collect()
}

const KEYS: [&str; 6] = [
    "delete_booted = true",
    "clean_after_delete = true",
    "fast_delete = false",
    "min_count = 1",
    "parts = [\"nic\", \"disk\"]",
    "deallocate_first = true",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn in_a_still_world_the_previews_and_the_janitor_agree_on_every_resource(
        keys in prop::sample::subsequence(KEYS.to_vec(), 0..4),
        histories in prop::collection::vec(any_history(), 1..4),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        for (id, explained, scanned, went) in runtime.block_on(foretell_and_serve(&keys.join("\n"), &histories)) {
            prop_assert_eq!((explained, scanned.unwrap_or(went)), (went, went), "{}", id);
        }
    }
}
