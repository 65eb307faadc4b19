//! A release's bundle, from unpacking to a cleanup, on a machine that has no Rust.

use std::{env, fs, process::Command};

use crate::{
    azurite::Azurite,
    deploy::{azure, subscription},
    host::Host,
    rig::*,
};

const NAME: &str = concat!("vm-janitor-", env!("CARGO_PKG_VERSION"));

#[tokio::test]
#[ignore = "needs Azurite, Python, tar and unzip"]
async fn the_bundle_deploys_without_rust_and_what_it_uploads_signals_and_cleans_up() {
    let mut laptop = subscription();
    let mut package = Command::new(repository("infra/package"));
    Ran::of(package.args(["--binary", BINARY, "--cli", BINARY, "--bundle"]).arg(laptop.folder.path()), b"").ok();

    let without_rust = env::split_paths(&laptop.env["PATH"]).filter(|folder| !folder.join("cargo").exists());
    let path = env::join_paths(without_rust).unwrap();
    laptop.set("PATH", path.to_str().unwrap()).env.remove("JANITOR_BIN");
    let (mut app, sandbox) = Desk::with_sandbox("").await;
    fs::write(laptop.path("janitor.toml"), app.env.remove("JANITOR_POLICY_TOML").unwrap()).unwrap();
    let steps = format!(
        "! command -v cargo && sha256sum -c {NAME}-linux-x86_64.tar.gz.sha256 && tar xzf {NAME}-linux-x86_64.tar.gz &&
         cd {NAME} && sha256sum --quiet -c SHA256SUMS && infra/deploy --policy ../janitor.toml --retry-after 0 &&
         unzip ../uploaded.zip -d ../site"
    );
    let mut shell = Command::new("/bin/sh");
    Ran::of(shell.args(["-c", &steps]).env_clear().envs(&laptop.env).current_dir(laptop.folder.path()), b"").ok();

    let deployed = azure(&laptop, json!({}));
    assert_eq!(deployed["deliveries"].as_object().unwrap().len(), 3);
    let azurite = Azurite::start(&[]);
    app.set("JANITOR_POLICY_TOML", deployed["settings"]["JANITOR_POLICY_TOML"].as_str().unwrap());
    app.set("AzureWebJobsStorage", &azurite.connection_string());
    let host = Host::start(&laptop.path("site"), &app).await;
    assert_eq!(host.handler.get("/api/health").await["version"], env!("CARGO_PKG_VERSION"));

    let events = sandbox.post("/sandbox/orders", &json!([failing("vm")])).await;
    assert!(!names(&sandbox).await.is_empty());
    host.invoke("intake", events[0].clone()).await;
    until("the cleanup", async || {
        (host.pump(&azurite, true).await == 0 && names(&sandbox).await.is_empty()).then_some(())
    })
    .await;
    assert_eq!(app.signals(&[]).len(), 1);
}
