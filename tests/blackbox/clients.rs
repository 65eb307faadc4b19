//! Clients that others wrote, against the sandbox. They know Azure's addresses, so each test runs where there is only loopback.

use std::{env, fs, process::Command};

use crate::rig::*;

const PUBLIC_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g test";

struct Rehearsal {
    desk: Desk,
    janitor: Server,
}

impl Rehearsal {
    /// Outside the namespace, this runs the calling test again inside one, and gives `None`.
    async fn begin() -> Option<Self> {
        if env::var_os("ONLY_LOOPBACK").is_none() {
            let test = std::thread::current().name().unwrap().to_owned();
            let mut again = offline("sh");
            again.args(["-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(env::current_exe().unwrap());
            again.args(["--exact", &test, "--ignored"]).env("ONLY_LOOPBACK", "1");
            assert!(Ran::of(&mut again, b"").ok().contains("1 passed"));
            return None;
        }
        let mut desk = Desk::new();
        let janitor = desk.set("JANITOR_API_KEY", "key").serve(&["--sandbox", "--https-port", "0"]).await;
        fs::write(desk.path("key.pub"), PUBLIC_KEY).unwrap();
        Some(Self { desk, janitor })
    }

    /// As in a terminal that has taken the sandbox's settings.
    fn shell(&self, line: &str) -> Ran {
        let tools = format!("{}:{}", self.desk.binary.parent().unwrap().display(), env::var("PATH").unwrap());
        let kept =
            env::vars().filter(|(name, _)| ["SDK_PYTHON", "AZURE_CLI_PYTHON", "TOFU_PLUGINS"].contains(&name.as_str()));
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("eval \"$(vm-janitor sandbox env)\" && {line}")])
            .current_dir(self.desk.folder.path());
        shell.env_clear().envs(&self.desk.env).envs(kept).env("PATH", tools).env("REPOSITORY", repository(""));
        Ran::of(&mut shell, b"")
    }

    /// Waits until the ledger has just these, of the names that begin with `prefix`.
    async fn until_removed(&self, prefix: &str, expected: &[&str]) {
        let is_so = async || {
            let ledger = self.janitor.get("/api/ledger?code=key").await;
            let ids = ledger["entries"].as_array().unwrap().iter().map(|it| it["resource"].as_str().unwrap());
            let mut names: Vec<_> =
                ids.map(|id| id.rsplit('/').next().unwrap()).filter(|it| it.starts_with(prefix)).collect();
            names.sort();
            let is_settled = self.janitor.get("/api/cases?state=open&code=key").await["cases"] == json!([]);
            let are_those =
                names.len() == expected.len() && names.iter().zip(expected).all(|(it, start)| it.starts_with(start));
            (is_settled && are_those).then_some(())
        };
        until(&format!("{expected:?} to go"), is_so).await;
    }

    async fn until_signalled(&self, key_ends: &str) {
        let is_it = |signal: &Value| signal["subject"].as_str().unwrap().ends_with(key_ends);
        until(key_ends, async || self.desk.signals(&["--sandbox"]).iter().any(is_it).then_some(())).await;
    }
}

#[tokio::test]
#[ignore = "needs Microsoft's SDK for Python in SDK_PYTHON"]
async fn a_scheduler_on_microsofts_sdk_meets_a_stock_out_and_is_steered_to_another_zone() {
    let Some(it) = Rehearsal::begin().await else { return };
    it.shell("vm-janitor sandbox sell-out --size D4s_v5 --zone 1").ok();
    let schedule = |name| {
        it.shell(&format!("$SDK_PYTHON $REPOSITORY/examples/scheduler.py fleet {name} key.pub D4s_v5:1 D4s_v5:2"))
    };
    let said = schedule("web").ok();
    assert!(
        said.starts_with("web-1, D4s_v5:1: (ZonalAllocationFailed)") && said.ends_with("web-2, D4s_v5:2: running\n"),
        "{said}"
    );
    assert_eq!(schedule("next").ok(), "next-1, D4s_v5:2: running\n");
    it.until_signalled("size=standard_d4s_v5|zone=1").await;
    it.until_removed("web", &["web-1", "web-1-nic", "web-1-os"]).await;
}

#[tokio::test]
#[ignore = "needs the Azure CLI in AZURE_CLI_PYTHON"]
async fn az_vm_create_is_refused_for_quota_and_then_meets_a_stock_out() {
    let Some(it) = Rehearsal::begin().await else { return };
    let az = |line: &str| it.shell(&format!("$AZURE_CLI_PYTHON -m azure.cli {line}"));
    let create = |name, size| {
        let login = "--admin-username someone --ssh-key-values key.pub";
        az(&format!(
            "vm create -g demo -n {name} --size {size} --zone 1 --image Canonical:ubuntu-24_04-lts:server:latest {login}"
        ))
    };
    az("login --identity").ok();
    it.shell("vm-janitor sandbox fill-quota B2s && vm-janitor sandbox fill-quota D4s_v5").ok();
    let refused = create("big", "Standard_D4s_v5");
    assert!(refused.code != 0 && refused.err.contains("QuotaExceeded"), "{}", refused.err);
    assert_eq!(az("resource list -g demo").json(), json!([]));
    it.until_signalled("family=standarddsv5family|priority=regular").await;

    it.shell("vm-janitor sandbox restore && vm-janitor sandbox sell-out --zone 1").ok();
    let failed = create("app", "Standard_E4s_v5");
    assert!(failed.code != 0 && failed.err.contains("ZonalAllocationFailed"), "{}", failed.err);
    it.until_signalled("size=standard_e4s_v5|zone=1").await;
    it.until_removed("app", &["app", "app-os", "appNSG", "appPublicIP", "appVMNic"]).await;

    it.shell("vm-janitor sandbox restore").ok();
    assert_eq!(create("app", "Standard_E4s_v5").json()["powerState"], "VM running");
    assert!(az("storage account list").err.contains("does not simulate"));
}

#[tokio::test]
#[ignore = "needs OpenTofu with the azurerm provider in TOFU_PLUGINS"]
async fn an_apply_fails_and_so_does_the_next_until_the_janitor_has_cleaned_up() {
    let Some(it) = Rehearsal::begin().await else { return };
    it.shell("cp $REPOSITORY/examples/terraform/main.tf . && tofu init -plugin-dir=$TOFU_PLUGINS").ok();
    let apply = || it.shell("tofu apply -auto-approve -no-color -var public_key_file=key.pub");
    it.shell("vm-janitor pause && vm-janitor sandbox sell-out --zone 1").ok();
    for cause in ["ZonalAllocationFailed", "already exists"] {
        let applied = apply();
        assert!(applied.code == 1 && applied.err.contains(cause), "{cause}: {}{}", applied.out, applied.err);
    }
    it.until_signalled("size=standard_d4s_v5|zone=1").await;

    it.shell("vm-janitor resume").ok();
    it.until_removed("builder", &["builder", "builder-os"]).await;
    it.shell("vm-janitor sandbox restore").ok();
    assert!(apply().ok().contains("1 added, 0 changed, 0 destroyed"));
}

#[tokio::test]
#[ignore = "needs openapi-python-client in SDK_PYTHON"]
async fn a_client_that_is_generated_from_the_openapi_document_can_choose() {
    let Some(it) = Rehearsal::begin().await else { return };
    fs::write(it.desk.path("config.json"), r#"{"post_hooks": []}"#).unwrap();
    let options = "--path $REPOSITORY/docs/openapi.json --config config.json --meta none --fail-on-warning";
    it.shell(&format!("$SDK_PYTHON -m openapi_python_client generate {options}")).ok();
    let report = json!({ "resource": vm("a"), "location": "eastus", "size": "D4s_v5", "zone": "1", "priority": "regular", "error": "ZonalAllocationFailed" });
    it.janitor.post("/api/failures?code=key", &report).await;
    let said = it
        .shell(&format!("PYTHONPATH=. $SDK_PYTHON $REPOSITORY/tests/blackbox/generated/choose.py {SUBSCRIPTION}"))
        .ok();
    assert_eq!(said, "1 held capacity\n");
}

#[tokio::test]
async fn the_sandbox_says_what_it_lacks() {
    let desk = Desk::new();
    let refusal = |line: &str| desk.run(&line.split(' ').collect::<Vec<_>>()).err;
    assert!(
        refusal("sandbox restore").contains("serve --sandbox")
            && refusal("serve --https-port 0").contains("needs --sandbox")
    );
    let _janitor = desk.serve(&["--sandbox"]).await;
    assert!(
        refusal("sandbox env").contains("--https-port") && refusal("sandbox sell-out --zone 4").contains("1, 2 and 3")
    );
    assert!(refusal("sandbox fill-quota D5").contains("Standard_D4s_v5"));
}
