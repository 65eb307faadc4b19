//! The agent against a real API server, with no rights but those that `infra/kubernetes` gives it.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing};

use crate::{
    kubernetes::{EXPANDER, Kubernetes},
    priorities::{BASE, DEMOTED, Subscription, instance, manifest},
    rig::*,
};

async fn cluster_with_a_node(opted_in: bool) -> Kubernetes {
    let cluster = Kubernetes::start().await;
    cluster.apply(&manifest(BASE, opted_in));
    cluster.add_nodes([("first".into(), Some(instance("pool-e4", 0).to_lowercase()))]);
    cluster
}

/// With the Deployment's own arguments, but on loopback and in a hurry.
async fn agent(cluster: &Kubernetes, desk: &Desk, more: &[&str]) -> Server {
    let shipped: Vec<String> = serde_json::from_value(cluster.pod()["containers"][0]["args"].take()).unwrap();
    let local = |it: &String| it.replace("$(POD_NAMESPACE)", "kube-system").replace("0.0.0.0:7072", "127.0.0.1:0");
    let shipped: Vec<_> = shipped.iter().map(local).collect();
    assert!(shipped.iter().any(|it| it == "--health-listen=127.0.0.1:0"));
    desk.start(&[shipped.iter().map(String::as_str).collect(), vec!["--interval=200ms"], more.to_vec()].concat()).await
}

async fn until_logged(desk: &Desk, words: &str) {
    until(words, async || desk.log().iter().any(|line| line.to_string().contains(words)).then_some(())).await;
}

async fn until_priorities(cluster: &Kubernetes, ending: &str) {
    until(ending, async || cluster.priorities().ends_with(ending).then_some(())).await;
}

async fn until_event(cluster: &Kubernetes, beginning: &str) {
    until(beginning, async || cluster.events().iter().any(|event| event.starts_with(beginning)).then_some(())).await;
}

async fn until_probe(agent: &Server, path: &str, status: u16, words: &str) {
    let matches = |(given, text): (u16, Value)| given == status && text.to_string().contains(words);
    until(words, async || matches(answer(agent.request(Method::GET, path)).await).then_some(())).await;
}

/// The leader renews its Lease in every pass.
async fn let_passes_go_by(cluster: &Kubernetes) {
    let mut renewals = std::collections::BTreeSet::new();
    until("five passes", async || {
        renewals.insert(cluster.get("lease/vm-janitor-agent")["spec"]["renewTime"].to_string());
        (renewals.len() > 5).then_some(())
    })
    .await;
}

fn edit(cluster: &Kubernetes, key: &str, text: &str) {
    cluster.kubectl(&["patch", "configmap", EXPANDER, "--patch", &json!({ "data": { key: text } }).to_string()]);
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn another_clusters_stock_out_demotes_exactly_the_affected_pools_until_it_is_cleared() {
    let (cluster, azure) = (cluster_with_a_node(true).await, Subscription::start("").await);
    let (desk, original) = (cluster.desk(&azure.janitor.url), cluster.expander());
    let agent = agent(&cluster, &desk, &[]).await;
    let container = cluster.pod()["containers"][0].take();
    for probe in ["livenessProbe", "readinessProbe"] {
        until_probe(&agent, container[probe]["httpGet"]["path"].as_str().unwrap(), 200, "ok").await;
    }
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);

    for zone in ["1", "2"] {
        azure.order(&format!("in-{zone}"), zone, Some("ZonalAllocationFailed")).await;
    }
    azure.until_held(2).await;
    let_passes_go_by(&cluster).await;
    assert_eq!(cluster.expander(), original, "one zone is still open");
    azure.order("in-3", "3", Some("ZonalAllocationFailed")).await;
    until_priorities(&cluster, &format!("instead.\n{DEMOTED}")).await;
    until_event(&cluster, "PoolsDemoted: Demoted pool-d16 until 2").await;

    let (held, printed) = (cluster.expander(), desk.run(&["priorities"]).ok());
    cluster.apply(&printed);
    assert_eq!(cluster.expander()["data"], held["data"]);
    assert!(!printed.contains("resourceVersion") && !printed.contains("last-applied"), "{printed}");
    cluster.apply(&manifest(BASE, true));
    until_priorities(&cluster, DEMOTED).await;

    azure.order("lucky", "2", None).await;
    until_event(&cluster, "PrioritiesRestored").await;
    let restored = cluster.expander();
    assert_eq!(restored["data"], original["data"]);
    assert_eq!(restored["metadata"]["annotations"], original["metadata"]["annotations"]);
    assert_eq!(cluster.events().len(), 3, "one for each change: {:?}", cluster.events());

    let may = |request: &str| {
        let me = "--as=system:serviceaccount:kube-system:vm-janitor-agent";
        cluster.try_kubectl(&[vec!["auth", "can-i", me], request.split(' ').collect()].concat(), "").code == 0
    };
    let requests = ["list nodes", "update configmaps/coredns", "get secrets", "delete nodes", "update leases/other"];
    assert_eq!(requests.map(may), [true, false, false, false, false]);
    assert!(!std::fs::read_to_string(repository("infra/kubernetes/rbac.yaml")).unwrap().contains('*'));
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_hold_runs_out_with_the_janitor_gone_and_the_agent_killed() {
    let (cluster, azure) =
        (cluster_with_a_node(true).await, Subscription::start("[backoff.capacity]\nfirst = \"30s\"").await);
    let desk = cluster.desk(&azure.janitor.url);
    let first = agent(&cluster, &desk, &[]).await;
    until_probe(&first, "/readyz", 200, "ok").await;
    azure.order("unlucky", "1", Some("AllocationFailed")).await;
    until_priorities(&cluster, DEMOTED).await;
    let held = azure.desk.signals(&[])[0]["data"]["until"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>();
    drop((first, azure));

    let second = agent(&cluster, &desk, &[]).await;
    until_probe(&second, "/readyz", 503, "no janitor answers").await;
    until_probe(&second, "/healthz", 200, "ok").await;
    until_priorities(&cluster, BASE).await;
    assert!(chrono::Utc::now() >= held.unwrap(), "it was restored early");
    assert_eq!(cluster.expander()["data"], json!({ "priorities": BASE }));
    until_event(&cluster, "JanitorFailed: no janitor answers").await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn the_operator_stays_in_charge() {
    let (cluster, azure) = (cluster_with_a_node(false).await, Subscription::start("").await);
    let (desk, original) = (cluster.desk(&azure.janitor.url), cluster.expander());
    azure.stock_out().await;
    let unwelcome = agent(&cluster, &desk, &[]).await;
    until_event(&cluster, "PrioritiesUnchanged: the ConfigMap cluster-autoscaler-priority-expander lacks the label")
        .await;
    until_probe(&unwelcome, "/readyz", 200, "lacks the label").await;
    assert_eq!((desk.run(&["agent", "--restore"]).code, cluster.expander()), (2, original));
    drop(unwelcome);

    cluster.kubectl(&["label", "configmap", EXPANDER, "vm-janitor/manage=true"]);
    let everything = || (cluster.expander(), cluster.get("lease/vm-janitor-agent"), cluster.events());
    let (before, rehearsal) = (everything(), agent(&cluster, &desk, &["--dry-run"]).await);
    until_logged(&desk, "dry run, so this was not done: Demoted pool-d16").await;
    until_probe(&rehearsal, "/readyz", 200, "ok").await;
    assert_eq!(everything(), before);

    let running = agent(&cluster, &desk, &[]).await;
    until_priorities(&cluster, DEMOTED).await;
    edit(&cluster, "base-priorities", "7: [pool]");
    until_priorities(&cluster, "7:\n  - '(^|/)pool\\-d4$'\n  - '(^|/)pool\\-e4$'\n1:\n  - '.*'\n").await;
    edit(&cluster, "base-priorities", "7: [pool");
    let broken = cluster.expander();
    until_event(&cluster, "PrioritiesUnchanged: the base in `base-priorities` cannot be used").await;
    let_passes_go_by(&cluster).await;
    assert_eq!(cluster.expander(), broken);
    assert_eq!(cluster.events().iter().filter(|event| event.contains("cannot be used")).count(), 1);

    let applied = "30: [e4]\n20: [pool]\n";
    cluster.apply(&manifest(applied, true));
    until_event(&cluster, "BaseReplaced").await;
    until_priorities(&cluster, "30:\n  - '(^|/)pool\\-e4$'\n20:\n  - '(^|/)pool\\-d4$'\n1:\n  - '.*'\n").await;
    drop((running, azure));
    let restore = |more: &[&str]| desk.run(&[&["agent", "--restore", "--json"], more].concat()).json();
    assert_eq!(restore(&["--dry-run"]), json!({ "demoted": true, "restored": false }));
    assert_eq!([restore(&[])["restored"].take(), restore(&[])["restored"].take()], [true, false]);
    assert_eq!(cluster.expander()["data"], json!({ "priorities": applied }));
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn two_agents_that_disagree_do_not_fight_and_one_takes_over_from_the_other() {
    let (cluster, held, calm) =
        (cluster_with_a_node(true).await, Subscription::start("").await, Subscription::start("").await);
    held.stock_out().await;
    let (old_desk, new_desk) = (cluster.desk(&held.janitor.url), cluster.desk(&calm.janitor.url));
    // Its Lease lasts six minutes, so only its resignation can let the next one in.
    let mut old = old_desk.start(&["agent", "--interval=1m", "--health-listen=127.0.0.1:0"]).await;
    until_priorities(&cluster, DEMOTED).await;
    let (demoted, new) = (cluster.expander(), agent(&cluster, &new_desk, &[]).await);
    until_probe(&new, "/readyz", 200, "ok").await;
    until_logged(&new_desk, "standing by").await;
    assert_eq!(cluster.expander(), demoted);

    Ran::of(std::process::Command::new("sh").args(["-c", &format!("kill {}", old.process.0.id())]), b"").ok();
    assert!(old.process.0.wait().unwrap().success());
    until_event(&cluster, "PrioritiesRestored").await;
    assert_eq!((cluster.priorities().as_str(), cluster.events().len()), (BASE, 2));
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_leader_that_loses_its_janitor_gives_way_and_a_missing_lease_is_reported() {
    let (cluster, lost, azure) =
        (cluster_with_a_node(true).await, Subscription::start("").await, Subscription::start("").await);
    let (old_desk, new_desk) = (cluster.desk(&lost.janitor.url), cluster.desk(&azure.janitor.url));
    cluster.kubectl(&["delete", "lease", "vm-janitor-agent"]);
    let old = agent(&cluster, &old_desk, &[]).await;
    until_event(&cluster, "NoLease").await;
    cluster.kubectl(&["apply", "-k", repository("infra/kubernetes").to_str().unwrap()]);
    until_probe(&old, "/readyz", 200, "ok").await;
    azure.stock_out().await;
    let _new = agent(&cluster, &new_desk, &[]).await;
    until_logged(&new_desk, "standing by").await;
    drop(lost);
    until_priorities(&cluster, DEMOTED).await;
    until_logged(&old_desk, "standing by").await;
}

#[tokio::test]
#[ignore = "needs Kubernetes"]
async fn a_member_that_never_becomes_a_node_goes_and_another_clusters_does_not() {
    let cluster = cluster_with_a_node(true).await;
    let azure = Subscription::start("delete_unregistered = true\nregister_within = \"1s\"").await;
    let desk = cluster.desk(&azure.janitor.url);
    cluster.add_nodes([("joins".into(), Some(instance("pool-d4", 0)))]);
    let _agent = agent(&cluster, &desk, &[]).await;
    until_logged(&desk, "sending the rosters of").await;
    let orders = json!([{ "name": "pool-d4", "instances": 2 }, { "name": "pool-d8", "instances": 1 }]);
    azure.sandbox.post("/sandbox/orders", &orders).await;
    let deleted = async || {
        azure.janitor.post("/api/sweep", &json!({})).await;
        azure.janitor.settle().await;
        azure.sandbox.get("/sandbox/report").await["deleted"].take()
    };
    until("a delete", async || (deleted().await != json!([])).then_some(())).await;
    assert_eq!(deleted().await, json!([instance("pool-d4", 1)]));
}

/// Passes the real list of pools on, and keeps each roster as `<pool> <entries>`.
async fn eavesdropper(janitor: &Server) -> (String, Arc<Mutex<Vec<String>>>) {
    let (pools, rosters) = (janitor.get("/api/pools").await, Arc::<Mutex<Vec<String>>>::default());
    let kept = rosters.clone();
    let keep = async move |Json(roster): Json<Value>| {
        let (pool, count) = (roster["pool"].as_str().unwrap(), roster["registered"].as_array().unwrap().len());
        kept.lock().unwrap().push(format!("{} {count}", pool.rsplit('/').next().unwrap()));
        Json(json!({ "registered": count }))
    };
    let routes = Router::new().route("/api/pools", routing::get(Json(pools))).route("/api/roster", routing::put(keep));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    (url, rosters)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes"]
async fn rosters_come_only_from_a_complete_list() {
    let cluster = cluster_with_a_node(true).await;
    let (url, rosters) = eavesdropper(&Subscription::start("").await.janitor).await;
    let (desk, sent) = (cluster.desk(&url), || rosters.lock().unwrap().clone());
    let two_pages = (0..260).map(|number| (format!("node-{number}"), Some(instance("pool-d4", number))));
    cluster.add_nodes(two_pages);
    for (flag, words) in [("--dry-run", "would send the rosters"), ("--no-rosters", "sending no rosters")] {
        let _quiet = agent(&cluster, &desk, &[flag]).await;
        until_logged(&desk, words).await;
    }
    cluster.add_nodes([("on-the-last-page".into(), None)]);
    let running = agent(&cluster, &desk, &["--own-pool=POOL-D8"]).await;
    until_event(&cluster, "RostersWithheld: rosters are withheld: the node on-the-last-page has no").await;
    until_probe(&running, "/readyz", 200, "on-the-last-page").await;
    cluster.kubectl(&["delete", "clusterrolebinding", "vm-janitor-agent"]);
    until_logged(&desk, "rosters are withheld: cannot list the nodes").await;
    cluster.kubectl(&["delete", "nodes", "on-the-last-page", "first"]);
    assert_eq!(sent(), [""; 0]);

    cluster.kubectl(&["apply", "-k", repository("infra/kubernetes").to_str().unwrap()]);
    until_logged(&desk, "\"sending the rosters").await;
    let distinct: std::collections::BTreeSet<_> = sent().into_iter().collect();
    assert_eq!(Vec::from_iter(distinct), ["pool-d4 260", "pool-d8 0", "pool-e4 0"]);
}
