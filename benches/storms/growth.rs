//! What ten times the estate costs each command and route, and what an audit and a cleanup take.

use std::{collections::BTreeMap, fs, time::Instant};

use crate::{bench::*, rig::*};

const COMMANDS: [&str; 5] = ["scan", "clean --dry-run", "backtest", "explain pool", "doctor"];
/// `cases`, `ledger`, `summary`, `backoffs`, `check` and `choose` only print one of these.
const ROUTES: [&str; 11] = [
    "backoffs",
    "cases",
    "cases?q=vm1",
    "check?subscription=00000000-0000-0000-0000-000000000001&location=eastus&size=D8s_v5",
    "explain?resource=/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/fleet",
    "health",
    "ledger",
    "metrics",
    "pools",
    "status",
    "summary",
];

/// Of the commands that this process has waited for.
fn cpu_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    stat.split(' ').skip(15).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

async fn calls(bench: &Bench) -> f64 {
    bench.sandbox.get("/sandbox/report").await["calls"].as_f64().unwrap()
}

/// The CPU and the calls of each, with so many failed VMs, each in a zone of its own, and as many sets and members.
async fn costs(size: usize) -> BTreeMap<String, (f64, f64)> {
    let (bench, mut costs) = (Bench::start(false, "delete").await, BTreeMap::new());
    let failed =
        |n: usize| json!({ "name": format!("vm{n}"), "zone": n.to_string(), "failsWith": "ZonalAllocationFailed" });
    let mut events = bench.order((0..size).map(failed)).await;
    let members = json!({ "name": "pool", "instances": size, "failsWith": "AllocationFailed" });
    events.extend(bench.order([members].into_iter()).await);
    bench.order((0..size).map(|n| json!({ "name": format!("set{n}"), "instances": 1 }))).await;
    for command in COMMANDS {
        let before = (cpu_of_children(), calls(&bench).await);
        (0..3).for_each(|_| assert_ne!(bench.desk.run(&command.split(' ').collect::<Vec<_>>()).code, 2));
        costs.insert(command.into(), (cpu_of_children() - before.0, calls(&bench).await - before.1));
    }
    let spent = async || (cpu_seconds(bench.janitor.process.0.id()), calls(&bench).await);
    let mut note = |name: String, before: (f64, f64), after: (f64, f64)| {
        costs.insert(name, (after.0 - before.0, after.1 - before.1))
    };
    let before = spent().await;
    bench.deliver(&events).await;
    bench.settle().await;
    note("/events, to the end".into(), before, spent().await);
    for route in ROUTES {
        let before = spent().await;
        for _ in 0..100 {
            bench.janitor.get(&format!("/api/{route}")).await;
        }
        note(format!("/{route:.12}"), before, spent().await);
    }
    costs
}

pub async fn tenfold() -> String {
    let (few, many) = (costs(50).await, costs(500).await);
    let line = |(name, (cpu, calls)): (&String, &(f64, f64))| {
        format!("\n  {name}: CPU {cpu:.2}, {:.2} s; calls {calls}, {}", many[name].0, many[name].1)
    };
    format!("with 50 and then 500 of everything:{}", few.iter().map(line).collect::<String>())
}

pub async fn audit_and_clean() -> String {
    let (desk, sandbox) = Desk::with_sandbox("").await;
    let azure = json!({ "latencyMs": [250, 250], "enforceLimits": true, "pageSize": 100, "deleteMs": 4000 });
    conditions(&sandbox, azure).await;
    let sound = (0..500).map(|n| json!({ "name": format!("sound{n}") }));
    sandbox.post("/sandbox/orders", &sound.chain((0..100).map(|n| failing(&format!("vm{n}")))).collect()).await;
    let (mut said, mut calls_before) = (Vec::new(), 0);
    for command in [&["scan"][..], &["clean", "--yes"]] {
        let began = Instant::now();
        desk.run(command).ok();
        let (took, calls) = (began.elapsed(), sandbox.get("/sandbox/report").await["calls"].as_u64().unwrap());
        said.push(format!("{} {took:.1?}, {} calls", command[0], calls - calls_before));
        calls_before = calls;
    }
    format!("1,800 resources, 300 of them left over: {}; {} stay", said.join("; "), names(&sandbox).await.len())
}
