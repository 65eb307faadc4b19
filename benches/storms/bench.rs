//! A janitor and a sandbox, each a process, and how to measure them.

use std::{fs, time::Duration};

use chrono::{DateTime, Utc};
use tokio::time::sleep;

use crate::rig::*;

pub struct Bench {
    pub desk: Desk,
    pub sandbox: Server,
    pub janitor: Server,
}

impl Bench {
    /// With `limits`, the sandbox enforces Azure's and the janitor keeps its default pace and budgets.
    pub async fn start(limits: bool, mode: &str) -> Self {
        let (mut desk, sandbox) = Desk::with_sandbox("").await;
        conditions(&sandbox, azure(limits)).await;
        let budgets = if limits { "" } else { "parts_per_hour = 1000000\nmachines_per_hour = 1000000" };
        desk.set(
            "JANITOR_POLICY_TOML",
            &format!("[[scope]]\npath = \"{GROUP}\"\nmode = \"{mode}\"\nany_owner = true\n{budgets}"),
        );
        let janitor = desk.set("JANITOR_ARM_SHARE", if limits { "" } else { "1000000" }).serve(&[]).await;
        Self { desk, sandbox, janitor }
    }

    /// Calls take 150 to 400 ms, and Azure's limits are enforced. The policy has so many whole subscriptions.
    pub async fn start_slow(subscriptions: usize, mode: &str, one_hangs_in: u64) -> Self {
        let (mut desk, sandbox) = Desk::with_sandbox("").await;
        let mut azure = azure(true);
        azure["latencyMs"] = json!([150, 400]);
        azure["oneHangsIn"] = json!(one_hangs_in);
        conditions(&sandbox, azure).await;
        let scope = |n| {
            format!("[[scope]]\npath = \"/subscriptions/{}\"\nmode = \"{mode}\"\nany_owner = true\n", subscription(n))
        };
        let janitor =
            desk.set("JANITOR_POLICY_TOML", &(1..=subscriptions).map(scope).collect::<String>()).serve(&[]).await;
        Self { desk, sandbox, janitor }
    }

    pub async fn order(&self, orders: impl Iterator<Item = Value>) -> Vec<Value> {
        self.sandbox.post("/sandbox/orders", &orders.collect()).await.as_array().unwrap().clone()
    }

    pub async fn deliver(&self, events: &[Value]) {
        for batch in events.chunks(100) {
            self.janitor.post("/api/events", &json!(batch)).await;
        }
    }

    pub async fn reject(&self, count: usize) {
        self.deliver(
            &self.order((0..count).map(|n| json!({ "name": format!("vm{n}"), "size": "Standard_E8s_v5" }))).await,
        )
        .await;
    }

    pub async fn settle(&self) {
        while self.janitor.get("/api/metrics").await.as_str().is_some_and(|text| !text.contains("state=\"open\"} 0\n"))
        {
            sleep(Duration::from_secs(2)).await;
        }
    }

    /// When each signal had reached its queue, by the zone that it holds.
    pub fn signalled(&self) -> std::collections::HashMap<String, DateTime<Utc>> {
        let zone = |line: &Value| Some(line["message"].as_str()?.split_once("zone ")?.1.split_once(',')?.0.to_owned());
        let lines = self.desk.log().into_iter().filter(|line| line["reason"] == "backoff-set");
        lines.filter_map(|line| Some((zone(&line)?, line["timestamp"].as_str()?.parse().ok()?))).collect()
    }
}

fn azure(limits: bool) -> Value {
    json!({ "deleteMs": 4000, "reservationMs": 180_000, "logLagMs": 60_000, "pageSize": 100, "enforceLimits": limits })
}

pub fn subscription(number: usize) -> String {
    format!("00000000-0000-0000-0000-{number:012}")
}

pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

pub fn peak_mib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) * percent / 100]
}

pub fn stock_out(zone: &str) -> Value {
    json!({ "name": format!("in-{zone}"), "zone": zone, "failsWith": "ZonalAllocationFailed" })
}
