//! The package, under a stand-in for the Functions host that goes by the package's own declarations.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use azure_storage_queue::{
    QueueClient,
    models::{QueueClientReceiveMessagesOptions, QueueMessage},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};

use crate::{
    azurite::{ACCOUNT, Azurite, KEY},
    rig::*,
};

pub struct Host {
    root: PathBuf,
    pub handler: Server,
}

impl Host {
    pub async fn start(root: &Path, desk: &Desk) -> Self {
        let handler = read_json(root.join("host.json"))["customHandler"].clone();
        assert_eq!(handler["enableProxyingHttpRequest"], true);
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(root.join(handler["description"]["defaultExecutablePath"].as_str().unwrap()));
        command.args(handler["description"]["arguments"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        command.env_clear().envs(&desk.env).env("FUNCTIONS_CUSTOMHANDLER_PORT", port.to_string()).current_dir(root);
        command
            .stdout(fs::File::create(desk.path("log")).unwrap())
            .stderr(fs::File::create(desk.path("errors")).unwrap());
        let handler = Server::at(Process(command.spawn().unwrap()), format!("http://127.0.0.1:{port}"));
        until("the handler", async || handler.request(Method::GET, "/").send().await.ok()).await;
        Self { root: root.into(), handler }
    }

    /// The function of this name, with its trigger.
    fn function(&self, wanted: &str) -> (String, Value) {
        let folders = self.root.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
        let mut triggers = folders.map(|it| {
            (it.file_name().into_string().unwrap(), read_json(it.path().join("function.json"))["bindings"][0].clone())
        });
        triggers.find(|(name, _)| name == wanted).unwrap()
    }

    pub async fn invoke(&self, name: &str, data: Value) {
        let (function, trigger) = self.function(name);
        let envelope =
            json!({ "Data": { trigger["name"].as_str().unwrap(): data }, "Metadata": { "DequeueCount": "1" } });
        assert!(self.handler.post(&format!("/{function}"), &envelope).await.is_object());
    }

    pub async fn pump(&self, azurite: &Azurite, deliver: bool) -> usize {
        self.pump_for("work", azurite, deliver).await
    }

    /// Takes a function's waiting messages, and hands them over or, as a poison queue would, loses them. Returns how many.
    async fn pump_for(&self, function: &str, azurite: &Azurite, deliver: bool) -> usize {
        let trigger = self.function(function).1;
        let account = if function == "delivered" { "JANITOR_INTAKE_STORAGE" } else { "AzureWebJobsStorage" };
        assert_eq!(trigger["connection"], account);
        let queue = queue(azurite, trigger["queueName"].as_str().unwrap());
        let options = QueueClientReceiveMessagesOptions { number_of_messages: Some(8), ..Default::default() };
        let messages =
            queue.receive_messages(Some(options)).await.unwrap().into_model().unwrap().items.unwrap_or_default();
        for message in &messages {
            let text =
                String::from_utf8(BASE64_STANDARD.decode(message.message_text.as_ref().unwrap()).unwrap()).unwrap();
            if deliver {
                self.invoke(function, json!(json!(text).to_string())).await;
            }
            queue
                .delete_message(message.message_id.as_ref().unwrap(), message.pop_receipt.as_ref().unwrap(), None)
                .await
                .unwrap();
        }
        messages.len()
    }
}

fn queue(azurite: &Azurite, name: &str) -> QueueClient {
    let key = Hmac::<sha2::Sha256>::new_from_slice(&BASE64_STANDARD.decode(KEY).unwrap()).unwrap();
    let signature = key
        .chain_update(format!("{ACCOUNT}\nracpw\nq\nsco\n\n2999-01-01T00:00:00Z\n\n\n2022-11-02\n\n"))
        .finalize()
        .into_bytes();
    let query = [
        ("sv", "2022-11-02"),
        ("ss", "q"),
        ("srt", "sco"),
        ("sp", "racpw"),
        ("se", "2999-01-01T00:00:00Z"),
        ("sig", &BASE64_STANDARD.encode(signature)),
    ];
    QueueClient::new(url::Url::parse_with_params(&format!("{}/{name}", azurite.queues), query).unwrap(), None, None)
        .unwrap()
}

async fn send(azurite: &Azurite, name: &str, text: String) {
    let queue = queue(azurite, name);
    queue.create(None).await.unwrap();
    queue.send_message(QueueMessage { message_text: Some(text) }.try_into().unwrap(), None).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Azurite"]
async fn a_plain_serve_reads_the_intake_queue_and_sets_aside_what_it_cannot() {
    let (azurite, (mut desk, sandbox)) = (Azurite::start(&[]), Desk::with_sandbox("").await);
    let events = sandbox.post("/sandbox/orders", &json!([failing("a"), failing("b")])).await;
    let texts = [BASE64_STANDARD.encode(events[0].to_string()), "{cut".into(), "{}".into(), events[1].to_string()];
    for text in texts {
        send(&azurite, "janitor-intake", text).await;
    }
    let janitor = desk.set("AzureWebJobsStorage", &azurite.connection_string()).serve(&[]).await;
    until_empty(&sandbox).await;
    assert!(janitor.get("/api/metrics").await.as_str().unwrap().contains("janitor_messages_set_aside_total 2"));
    let set_aside = queue(&azurite, "janitor-intake-unreadable").peek_messages(None).await.unwrap();
    assert!(set_aside.into_model().unwrap().items.unwrap()[0].message_text.as_ref().unwrap().starts_with('{'));
}

#[tokio::test]
#[ignore = "needs Azurite"]
async fn a_plain_serve_with_a_second_account_reads_both_queues() {
    let ([own, second], (mut desk, sandbox)) = ([&[], &[]].map(|it| Azurite::start(it)), Desk::with_sandbox("").await);
    let events = sandbox.post("/sandbox/orders", &json!([failing("a"), failing("b")])).await;
    send(&own, "janitor-intake", events[0].to_string()).await;
    send(&second, "janitor-intake", events[1].to_string()).await;
    desk.set("AzureWebJobsStorage", &own.connection_string())
        .set("JANITOR_INTAKE_STORAGE", &second.connection_string());
    let janitor = desk.serve(&[]).await;
    until_empty(&sandbox).await;
    let cases = janitor.get("/api/cases").await["cases"].take();
    assert_eq!([&cases[0]["events"], &cases[1]["events"]], [1, 1], "the sweep alone would leave no event");
}

/// The host tries its HTTP functions in the order of their names, and the first whose route fits decides which key opens.
#[test]
fn the_functions_with_lesser_keys_come_before_the_one_that_takes_every_path() {
    let route_of = |folder: PathBuf| {
        let route = read_json(folder.join("function.json"))["bindings"][0]["route"].as_str()?.to_owned();
        Some((folder.file_name()?.to_str()?.to_owned(), route))
    };
    let folders = repository("function").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut routes: Vec<_> = folders.filter_map(route_of).collect();
    routes.sort();
    assert_eq!(routes.pop(), Some(("api".into(), "{*path}".into())));
    assert_eq!(routes.len(), 2);
    for (name, route) in routes {
        assert!(route.starts_with(&format!("{name}/")) && !route.contains('*'), "{route} could reach another's paths");
    }
}

async fn cleans_up_under_the_host(root: &Path) {
    let (azurite, (mut desk, sandbox)) = (Azurite::start(&[]), Desk::with_sandbox("").await);
    let second = Azurite::start(&[]);
    desk.set("JANITOR_INTAKE_STORAGE", &second.connection_string());
    let host = Host::start(root, desk.set("AzureWebJobsStorage", &azurite.connection_string())).await;
    let events = sandbox
        .post("/sandbox/orders", &json!([{ "name": "poisoned", "size": "Standard_E8s_v5" }, failing("vm")]))
        .await;
    let pump_until = async |left: usize| {
        until("the cleanup", async || {
            (host.pump(&azurite, true).await == 0 && names(&sandbox).await.len() == left).then_some(())
        })
        .await;
    };

    host.invoke("intake", events[0].clone()).await;
    until("the first signal, with no worker", async || desk.signals(&[]).pop()).await;
    until("the wake-up that follows it", async || {
        host.pump(&azurite, false).await;
        let case = &host.handler.get("/api/cases").await["cases"][0];
        case["due"]
            .as_str()
            .is_some_and(|due| due.parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(2) < Utc::now())
            .then_some(())
    })
    .await;
    host.pump(&azurite, false).await;
    send(&second, "janitor-intake", BASE64_STANDARD.encode(events[1].to_string())).await;
    assert_eq!(host.pump_for("delivered", &second, true).await, 1);
    pump_until(1).await;
    assert_eq!(names(&sandbox).await, ["poisoned-nic"], "under the host, nothing runs but what it invokes");
    host.invoke("sweep", json!({ "IsPastDue": false })).await;
    pump_until(0).await;

    let api = host.function("api").1;
    assert_eq!((&api["authLevel"], &api["route"]), (&json!("function"), &json!("{*path}")));
    assert_eq!(desk.signals(&[]).len(), 1);

    // The host gives up on plain text at once.
    let late = sandbox.post("/sandbox/orders", &json!([failing("late")])).await;
    send(&second, "janitor-intake-poison", late[0].to_string()).await;
    host.invoke("queued", json!("\"no event\"")).await;
    host.invoke("sweep", json!({ "IsPastDue": false })).await;
    pump_until(0).await;
    assert_eq!(host.handler.get("/api/cases").await["cases"][0]["events"], 1);

    // What Event Grid delivered before an upgrade is in the janitor's own account.
    let earlier = sandbox.post("/sandbox/orders", &json!([failing("earlier")])).await;
    send(&azurite, "janitor-intake", BASE64_STANDARD.encode(earlier[0].to_string())).await;
    assert_eq!(host.pump_for("queued", &azurite, true).await, 1);
    pump_until(0).await;

    let report = host.handler.get("/api/doctor?code=key&").await;
    assert!(
        report["ok"] == true && report["undecided"] == true && report.to_string().contains("unreadable: 1 or more")
    );
    let alerts = read_json(repository("infra/app.json"))["alerts"].take();
    for alert in ["sweeps-stopped", "events-set-aside"] {
        let wanted = alerts[alert]["query"].as_str().unwrap().split('"').nth(1).unwrap();
        assert!(json!(desk.log()).to_string().contains(wanted), "{alert}");
    }
    assert!(
        !desk.log().is_empty() && fs::read(desk.path("errors")).unwrap().is_empty(),
        "the host takes standard error for errors"
    );
}

#[tokio::test]
#[ignore = "needs Azurite, Python and unzip, and makes a release build"]
async fn the_package_runs_under_the_host_and_revives_a_poisoned_case() {
    let folder = tempfile::tempdir().unwrap();
    let (zip, root) = (folder.path().join("package.zip"), folder.path().join("site"));
    let mut package = Command::new(repository("infra/package"));
    // Build scripts would take the variables that cargo gives a test for a change, and everything would be rebuilt.
    std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .for_each(|(name, _)| _ = package.env_remove(name));
    Ran::of(package.arg("--out").arg(&zip), b"").ok();
    Ran::of(Command::new("unzip").arg(&zip).arg("-d").arg(&root), b"").ok();

    let binary = fs::read(root.join("vm-janitor")).unwrap();
    let versions = regex::bytes::Regex::new(r"GLIBC_2\.([0-9]+)").unwrap();
    let newest =
        versions.captures_iter(&binary).map(|it| String::from_utf8_lossy(&it[1]).parse::<u32>().unwrap()).max();
    assert!(newest.is_some_and(|minor| minor <= 28), "it needs glibc 2.{newest:?}");
    let commands = Ran::of(Command::new(root.join("vm-janitor")).arg("--help"), b"").ok();
    assert!(["\n  demo ", "\n  canary "].iter().all(|left_out| !commands.contains(left_out)), "{commands}");
    cleans_up_under_the_host(&root).await;
}

#[tokio::test]
#[ignore = "needs Azurite and Python"]
async fn a_staged_folder_runs_under_the_host() {
    let folder = tempfile::tempdir().unwrap();
    Ran::of(Command::new(repository("infra/package")).args(["--binary", BINARY, "--stage"]).arg(folder.path()), b"")
        .ok();
    assert_eq!(read_json(folder.path().join("local.settings.json"))["Values"]["FUNCTIONS_WORKER_RUNTIME"], "custom");
    cleans_up_under_the_host(folder.path()).await;
}
