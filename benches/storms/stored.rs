//! The page and `choose` on Azure Storage, for which Azurite stands in.

use std::time::Instant;

use crate::{azurite::Azurite, bench::*, rig::*};

pub async fn on_azure_storage() -> String {
    let ((mut desk, sandbox), azurite) = (Desk::with_sandbox("").await, Azurite::start(&[]));
    let janitor = desk.set("AzureWebJobsStorage", &azurite.connection_string()).serve(&[]).await;
    janitor.post("/api/pause", &json!({})).await;
    let (bench, mut said) = (Bench { desk, sandbox, janitor }, Vec::new());
    let candidate =
        |n: usize| json!({ "subscription": SUBSCRIPTION, "location": "eastus", "size": "D8s_v5", "zone": 1 + n % 3 });
    let question = json!({ "candidates": (0..200).map(candidate).collect::<Vec<_>>() });
    for numbers in [0..40, 40..400] {
        let stays = |n: usize| json!({ "name": format!("vm{n}"), "zone": (n % 40).to_string(), "failsWith": "ZonalAllocationFailed", "tags": { "vm-janitor-keep": "" } });
        bench.deliver(&bench.order(numbers.clone().map(stays)).await).await;
        bench.settle().await;
        let page = timed(async || bench.janitor.get("/api/status").await).await;
        let choose = timed(async || bench.janitor.post("/api/choose", &question).await).await;
        said.push(format!("with {} cases the page takes {page}, and choose {choose}", numbers.end));
    }
    format!("on Azurite, with 40 holds: {}", said.join("; "))
}

async fn timed(ask: impl AsyncFn() -> Value) -> String {
    let mut took = Vec::new();
    for _ in 0..100 {
        let began = Instant::now();
        ask().await;
        took.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    format!("{:.1} ms (p99 {:.1})", percentile(took.clone(), 50), percentile(took, 99))
}
