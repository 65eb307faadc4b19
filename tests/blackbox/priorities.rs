//! `priorities` on files, and the pools that the agent's tests share.

use std::fs;

use crate::rig::*;

pub const BASE: &str = "# Large first.\n50:\n  - -d8$\n  - -d16$\n20: [-d4]\n10:\n  - .*\n";
/// What a stock-out of Standard_D8s_v5 makes of it.
pub const DEMOTED: &str = "20:\n  - '(^|/)pool\\-d4$'\n10:\n  - '(^|/)pool\\-e4$'\n1:\n  - '.*'\n";

pub fn manifest(priorities: &str, opted_in: bool) -> String {
    let labels = if opted_in { json!({ "vm-janitor/manage": "true" }) } else { json!({}) };
    let metadata =
        json!({ "name": "cluster-autoscaler-priority-expander", "namespace": "kube-system", "labels": labels });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "priorities": priorities } })
        .to_string()
}

pub fn instance(pool: &str, number: usize) -> String {
    format!("{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/{pool}/virtualMachines/{number}")
}

/// A janitor over four empty pools in three zones, and another cluster's pool that has one of their names.
pub struct Subscription {
    pub desk: Desk,
    pub sandbox: Server,
    pub janitor: Server,
}

impl Subscription {
    pub async fn start(keys: &str) -> Self {
        let (desk, sandbox) = Desk::with_sandbox(&format!("{keys}\n[[scope]]\npath = \"{GROUP}-other\"")).await;
        let pool = |size: &str| json!({ "name": format!("pool-{}", size.to_lowercase()), "size": format!("Standard_{size}s_v5"), "instances": 0 });
        let mut pools = ["D4", "D8", "D16", "E4"].map(pool).to_vec();
        pools.push(json!({ "name": "pool-d8", "group": "fleet-other", "size": "Standard_D2s_v5", "instances": 0 }));
        sandbox.post("/sandbox/orders", &json!(pools)).await;
        Self { janitor: desk.serve(&[]).await, desk, sandbox }
    }

    /// The other cluster asks for a Standard_D8s_v5.
    pub async fn order(&self, name: &str, zone: &str, fails_with: Option<&str>) {
        let order = json!([{ "name": name, "group": "fleet-other", "zone": zone, "failsWith": fails_with }]);
        self.janitor.post("/api/events", &self.sandbox.post("/sandbox/orders", &order).await).await;
    }

    pub async fn stock_out(&self) {
        self.order("unlucky", "1", Some("AllocationFailed")).await;
        self.until_held(1).await;
    }

    pub async fn until_held(&self, count: usize) {
        let held = async || self.janitor.get("/api/backoffs").await["backoffs"].as_array().unwrap().len();
        until("the backoffs", async || (held().await == count).then_some(())).await;
    }
}

fn printed(desk: &Desk, input: &[u8]) -> Ran {
    Ran::of(&mut desk.command(&["priorities", "-", "--resource-group", GROUP]), input)
}

#[tokio::test]
async fn priorities_prints_a_manifest_that_follows_the_holds_and_can_be_read_again() {
    let (azure, mut desk) = (Subscription::start("").await, Desk::new());
    desk.set("JANITOR_URL", &azure.janitor.url);
    let data = |yaml: &str| serde_saphyr::from_str::<Value>(yaml).unwrap()["data"].take();
    let calm = printed(&desk, BASE.as_bytes()).ok();
    assert_eq!(
        serde_saphyr::from_str::<Value>(&calm.replace("  name:", "  labels: {}\n  name:")).unwrap().to_string(),
        manifest(BASE, false)
    );

    azure.stock_out().await;
    let held = printed(&desk, BASE.as_bytes()).ok();
    assert!(data(&held)["priorities"].as_str().unwrap().ends_with(&format!("instead.\n{DEMOTED}")), "{held}");
    let (among_others, held_twice) =
        (format!("apiVersion: v1\nkind: Namespace\n---\n{calm}\n---\n"), format!("{held}\n---\n{held}"));
    printed(&desk, format!("# It has no apiVersion or kind.\n{BASE}").as_bytes()).ok();
    for text in [BASE, &calm, &held, &among_others] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for saved in [text.into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
            assert_eq!(printed(&desk, &saved).ok(), held);
        }
    }

    azure.order("lucky", "1", None).await;
    azure.until_held(0).await;
    fs::write(desk.path("held.yaml"), held).unwrap();
    assert_eq!(desk.run(&["priorities", "held.yaml", "--resource-group", GROUP, "--json"]).json()["data"], data(&calm));
    assert_eq!(answer(azure.janitor.request(Method::GET, "/api/pools?scope=fleet")).await.0, 400);

    let elsewhere = desk.run(&["priorities", "held.yaml", "--resource-group", &format!("{GROUP}-typo")]);
    for (ran, cause) in [
        (elsewhere, "no scale set in"),
        (printed(&desk, b"10: ['(']"), "no regular expression"),
        (printed(&desk, b"apiVersion: v1\nkind: Secret"), "must hold one ConfigMap"),
        (printed(&desk, held_twice.as_bytes()), "and has 2"),
        (printed(&desk, b"10: [a"), "it is not YAML"),
        (desk.run(&["priorities", "held.yaml"]), "--resource-group"),
        (printed(desk.set("JANITOR_URL", NOWHERE), BASE.as_bytes()), "no janitor answers"),
    ] {
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains(cause), "{cause}: {}", ran.err);
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_used_is_reported_without_its_secrets() {
    let mut desk = Desk::new();
    let config = |user: Value| {
        let context = json!([{ "name": "a", "context": { "cluster": "a", "user": "a" } }]);
        let clusters = json!([{ "name": "a", "cluster": { "server": "https://127.0.0.1:1" } }]);
        json!({ "current-context": "a", "contexts": context, "clusters": clusters, "users": [{ "name": "a", "user": user }] })
    };
    let plugin =
        json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/false", "args": ["hunter2"] });
    for (user, cause) in [
        (json!("hunter2"), "no readable kubeconfig"),
        (json!({ "exec": plugin }), "credentials for Kubernetes"),
        (json!({ "token": "hunter2" }), "cannot read the ConfigMap"),
    ] {
        fs::write(desk.path("config"), config(user).to_string()).unwrap();
        let ran = desk.set("KUBECONFIG", "config").set("RUST_LOG", "trace").run(&["agent", "--restore"]);
        assert!(ran.code == 2 && ran.err.contains(cause) && !ran.err.contains("hunter2"), "{cause}: {}", ran.err);
    }
}
