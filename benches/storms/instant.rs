//! One process, against a cloud that answers at once.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use chrono::Utc;
use futures::future::join_all;
use tokio::time::sleep;

use crate::{bench::*, rig::*};

pub async fn storm(count: usize, limits: bool) -> String {
    let (bench, began) = (Bench::start(limits, "delete").await, Instant::now());
    bench.reject(count).await;
    bench.settle().await;
    let (took, pid, report) =
        (began.elapsed(), bench.janitor.process.0.id(), bench.sandbox.get("/sandbox/report").await);
    let (leaked, signals, calls) = (names(&bench.sandbox).await.len(), bench.desk.signals(&[]).len(), &report["calls"]);
    let (throttled, cpu, memory) = (&report["throttled"], cpu_seconds(pid), peak_mib(pid));
    format!(
        "{count} rejections: {leaked} leaked, {signals} signals, {throttled} throttled, {calls} calls, {took:.0?}, CPU {cpu:.1} s, {memory:.0} MiB"
    )
}

pub async fn scale_set() -> String {
    let bench = Bench::start(true, "delete").await;
    let orders = [
        json!({ "name": "pool", "instances": 700 }),
        json!({ "name": "pool", "instances": 300, "failsWith": "AllocationFailed" }),
    ];
    let event = bench.order(orders.into_iter()).await.remove(1);
    for _ in 0..1000 {
        bench.janitor.post("/api/events", &event).await;
    }
    bench.settle().await;
    let report = bench.sandbox.get("/sandbox/report").await;
    format!(
        "1000 events for a set of 1000: {} deleted, {} calls",
        report["deleted"].as_array().unwrap().len(),
        report["calls"]
    )
}

pub async fn latency() -> String {
    let bench = Bench::start(false, "delete").await;
    let events = bench.order((0..=1000).map(|zone| stock_out(&zone.to_string()))).await;
    bench.deliver(&events[1000..]).await;
    sleep(Duration::from_secs(1)).await;
    let send = async |(index, event): (usize, &Value)| {
        sleep(Duration::from_millis(20) * index as u32).await;
        (index.to_string(), Utc::now(), bench.janitor.post("/api/events", event).await)
    };
    let sent = join_all(events[..1000].iter().enumerate().map(send)).await;
    sleep(Duration::from_secs(3)).await;
    let signalled = bench.signalled();
    let took: Vec<_> = sent.iter().map(|(zone, at, _)| (signalled[zone] - *at).as_seconds_f64() * 1000.0).collect();
    format!(
        "event to signal at 50 a second: median {:.1} ms, p99 {:.1} ms",
        percentile(took.clone(), 50),
        percentile(took, 99)
    )
}

pub async fn backlog() -> String {
    let bench = Bench::start(true, "delete").await;
    bench.reject(750).await;
    let mut took = Vec::new();
    for (zone, pause) in [("a", 1), ("b", 48)] {
        sleep(Duration::from_secs(pause)).await;
        let (events, sent) = (bench.order([stock_out(zone)].into_iter()).await, Utc::now());
        bench.deliver(&events).await;
        took.push((until("the signal", async || bench.signalled().remove(zone)).await - sent).as_seconds_f64());
    }
    format!(
        "event to signal behind 750 failures: {:.3} s while they await a first look, {:.3} s while they await cleanup",
        took[0], took[1]
    )
}

pub async fn intake() -> String {
    let bench = Bench::start(true, "report").await;
    let event = |n| json!({ "eventType": "Microsoft.Resources.ResourceWriteFailure", "subject": vm(&format!("vm{n}")), "data": { "claims": "x".repeat(1500) } });
    let (events, began) = ((0..20_000).map(event).collect::<Vec<_>>(), Instant::now());
    bench.deliver(&events).await;
    format!(
        "intake in batches of 100, each event a new case: {:.0} events a second",
        20_000.0 / began.elapsed().as_secs_f64()
    )
}

/// Fills the store with copies of one real finished case.
pub async fn choose() -> String {
    let bench = Bench::start(false, "report").await;
    bench.deliver(&bench.order((1..=40).map(|zone| stock_out(&zone.to_string()))).await).await;
    bench.settle().await;
    let size = |n: usize| ["D4s_v5", "D8s_v5", "D16s_v5", "E8s_v5"][n % 4];
    let candidate =
        |n| json!({ "subscription": SUBSCRIPTION, "location": "eastus", "size": size(n), "zone": 1 + n % 3 });
    let (body, mut took) = (json!({ "candidates": (0..200).map(candidate).collect::<Vec<_>>() }), Vec::new());
    bench.janitor.post("/api/choose", &body).await;
    for _ in 0..1000 {
        let began = Instant::now();
        bench.janitor.post("/api/choose", &body).await;
        took.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    let (median, p99) = (percentile(took.clone(), 50), percentile(took, 99));
    format!("choose among 200 candidates, with 40 holds: median {median:.1} ms, p99 {p99:.1} ms")
}

pub async fn history() -> String {
    let bench = Bench::start(false, "report").await;
    bench.deliver(&bench.order((0..40).map(|n| failing(&format!("vm{n}")))).await).await;
    bench.settle().await;
    let medians = async || {
        let mut medians = Vec::new();
        for path in [
            &format!("/api/check?subscription={SUBSCRIPTION}&location=eastus&size=Standard_D8s_v5&zone=1"),
            "/api/status",
            "/api/cases",
            "/api/cases?q=vm7",
        ] {
            let mut took = Vec::new();
            for _ in 0..300 {
                let began = Instant::now();
                bench.janitor.get(path).await;
                took.push(began.elapsed().as_secs_f64() * 1000.0);
            }
            medians.push(percentile(took, 50));
        }
        medians
    };
    let few = medians().await;
    let copies = "CREATE TEMP TABLE ids AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100000) SELECT printf('%024x', i) AS id FROM n;
        INSERT INTO records SELECT 'cases/' || id, id, (SELECT value FROM records WHERE key LIKE 'cases/%' LIMIT 1) FROM ids;
        INSERT INTO records SELECT 'index/closed/99000000000000-1-' || id, id, x'' FROM ids;
        INSERT INTO records SELECT 'index/names/' || lower(hex('old' || id)) || '-' || id, id, x'' FROM ids;";
    rusqlite::Connection::open(bench.desk.path(".local/share/vm-janitor/janitor.sqlite"))
        .unwrap()
        .execute_batch(copies)
        .unwrap();
    let many = medians().await;
    format!(
        "with 40, then 100,040 finished cases: check {:.2}, {:.2} ms; status page {:.1}, {:.1} ms; \
         a page of cases {:.1}, {:.1} ms; search {:.2}, {:.2} ms",
        few[0], many[0], few[1], many[1], few[2], many[2], few[3], many[3]
    )
}

/// `AZURE_PYTHON` names a Python that has azure-mgmt-compute, azure-mgmt-network, azure-identity and azure-storage-queue.
pub fn start_up() -> String {
    const IMPORTS: &str = "import azure.mgmt.compute, azure.mgmt.network, azure.identity, azure.storage.queue; print(flush=True); input()";
    let Some(python) = std::env::var_os("AZURE_PYTHON") else {
        return "start-up: skipped, since AZURE_PYTHON is not set".into();
    };
    let (mut desk, mut runs) = (Desk::new(), [const { Vec::new() }; 4]);
    for _ in 0..11 {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let began = Instant::now();
        let janitor = Process(
            desk.set("JANITOR_LISTEN", &address.to_string()).command(&["serve"]).stderr(Stdio::null()).spawn().unwrap(),
        );
        let mut connection =
            std::iter::repeat_with(|| TcpStream::connect(address)).take(10_000_000).find_map(Result::ok).unwrap();
        connection
            .write_all(b"GET /api/health HTTP/1.0\r\n\r\n")
            .and_then(|()| connection.read_exact(&mut [0; 12]))
            .unwrap();
        let ours = [began.elapsed().as_secs_f64() * 1000.0, peak_mib(janitor.0.id())];
        let began = Instant::now();
        let mut python = Process(
            Command::new(&python).args(["-c", IMPORTS]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
        );
        python.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let theirs = [began.elapsed().as_secs_f64() * 1000.0, peak_mib(python.0.id())];
        runs.iter_mut().zip([ours, theirs].concat()).for_each(|(figures, figure)| figures.push(figure));
    }
    let [ours, our_memory, theirs, their_memory] = runs.map(|figures| percentile(figures, 50));
    format!(
        "start to first answer: {ours:.1} ms in {our_memory:.0} MiB; Python's imports: {theirs:.0} ms in {their_memory:.0} MiB"
    )
}
