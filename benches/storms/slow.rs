//! As deployed: calls take 150 to 400 ms, Azure's limits are enforced, and there may be several processes.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::future::join_all;
use tokio::time::sleep;

use crate::{bench::*, rig::*};

fn rejections(names: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    names.map(|n| json!({ "name": format!("vm{n}"), "size": "Standard_E8s_v5" }))
}

/// Sends a failure each second, each in a group and a zone of its own. Returns the zones, and when they were sent.
async fn send_bystanders(bench: &Bench, count: usize) -> Vec<(String, DateTime<Utc>)> {
    let mut sent = Vec::new();
    for zone in (0..count).map(|number| format!("b{number}")) {
        let mut order = stock_out(&zone);
        order["group"] = json!(zone);
        let events = bench.order([order].into_iter()).await;
        sent.push((zone, Utc::now()));
        bench.deliver(&events).await;
        sleep(Duration::from_secs(1)).await;
    }
    sent
}

fn seconds_to_signal(bench: &Bench, sent: &[(String, DateTime<Utc>)]) -> Vec<f64> {
    let signalled = bench.signalled();
    sent.iter().map(|(zone, at)| (signalled[zone] - *at).as_seconds_f64()).collect()
}

pub async fn storm(processes: usize, hanging: bool) -> String {
    let bench = Bench::start_slow(1, "delete", if hanging { 20 } else { 0 }).await;
    let mut others = Vec::new();
    for _ in 1..processes {
        others.push(bench.desk.serve(&[]).await);
    }
    let (events, began) = (bench.order(rejections(0..750)).await, Instant::now());
    let janitors = others.iter().chain([&bench.janitor]).cycle();
    join_all(events.chunks(25).zip(janitors).map(async |(batch, to)| to.post("/api/events", &json!(batch)).await))
        .await;
    let sent = send_bystanders(&bench, if hanging { 40 } else { 1 }).await;
    bench.settle().await;
    let (took, report) = (began.elapsed(), bench.sandbox.get("/sandbox/report").await);
    let (leaked, calls, throttled) = (names(&bench.sandbox).await.len(), &report["calls"], &report["throttled"]);
    let signal = percentile(seconds_to_signal(&bench, &sent), 95);
    format!(
        "750 rejections on {processes}, hanging {hanging}: {leaked} leaked, {calls} calls, {throttled} throttled, {took:.0?}; \
         another group's signal in {signal:.1} s at p95 of {}",
        sent.len()
    )
}

pub async fn flexible(mode: &str) -> String {
    let bench = Bench::start_slow(1, mode, 0).await;
    let sound = json!({ "name": "pool", "flexible": true, "instances": 500 });
    let failed = json!({ "name": "pool", "flexible": true, "instances": 500, "failsWith": "AllocationFailed" });
    let (events, began) = (bench.order([sound, failed].into_iter()).await, Instant::now());
    bench.deliver(&events[1..]).await;
    bench.settle().await;
    let (took, report) = (began.elapsed(), bench.sandbox.get("/sandbox/report").await);
    let (deleted, calls, throttled) =
        (report["deleted"].as_array().unwrap().len(), &report["calls"], &report["throttled"]);
    let (cpu, memory) = (cpu_seconds(bench.janitor.process.0.id()), peak_mib(bench.janitor.process.0.id()));
    format!(
        "a Flexible set of 1000 with 500 failed, {mode} mode: {deleted} deleted, {calls} calls, {throttled} throttled, \
         {took:.0?}, CPU {cpu:.0} s, {memory:.0} MiB"
    )
}

pub async fn sweep() -> String {
    let bench = Bench::start_slow(100, "delete", 0).await;
    let set = |n: usize| json!({ "subscription": subscription(1 + n / 50), "name": format!("set{n}"), "instances": 1 });
    bench.order((0..5000).map(set)).await;
    let began = Instant::now();
    bench.janitor.post("/api/sweep", &json!({})).await;
    while bench.janitor.get("/api/metrics").await.as_str().unwrap().contains("last_sweep_timestamp_seconds 0\n") {
        sleep(Duration::from_secs(1)).await;
    }
    let (took, report) = (began.elapsed(), bench.sandbox.get("/sandbox/report").await);
    format!(
        "a sweep of 100 subscriptions with 50 sets each: {} calls, {} throttled, {took:.0?}",
        report["calls"], report["throttled"]
    )
}

/// Two of the group's NICs are those of VMs that are rejected a while apart, so it is listed twice.
pub async fn large_group(nics: usize) -> String {
    let bench = Bench::start_slow(1, "delete", 0).await;
    bench.order(rejections(2..nics)).await;
    bench.deliver(&bench.order(rejections(0..1)).await).await;
    let sent = send_bystanders(&bench, 9).await;
    sleep(Duration::from_secs(90)).await;
    bench.deliver(&bench.order(rejections(1..2)).await).await;
    bench.settle().await;
    let (left, memory) = (names(&bench.sandbox).await.len(), peak_mib(bench.janitor.process.0.id()));
    let signal = percentile(seconds_to_signal(&bench, &sent), 50);
    format!(
        "a group of {nics} NICs: {left} left; another group's signal in {signal:.2} s at the median; {memory:.0} MiB"
    )
}
