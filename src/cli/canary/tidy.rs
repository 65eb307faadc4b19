//! Removing what canaries have made, and clearing the holds that they caused.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    bait::{MARK, Made, NETWORKS},
    setup::Setup,
};
use crate::{
    cli::output::remark,
    http::views::Backoffs,
    model::azure::{Kind, ResourceId, is_name},
};

/// Ten minutes in Azure, where a NIC is reserved for three.
const MOST_TRIES: usize = 200;

/// What has both the canary's tag and its name, in the order in which it can be deleted.
pub async fn leftovers(setup: &Setup) -> Result<Vec<Made>> {
    let mut left = Vec::new();
    // This list leaves out the tags, and has only what has this one.
    let query = [("api-version", "2021-04-01"), ("$filter", &format!("tagName eq '{MARK}'"))];
    let listed = setup.arm.list_as_given(&format!("{}/resources", setup.group), &query).await;
    let listed = listed.context("cannot look for what an earlier run left")?;
    for kind in [Kind::Vm.resource_type(), Kind::NIC.resource_type(), NETWORKS] {
        let ids = listed.iter().filter_map(|item| item["id"].as_str()?.rsplit_once('/'));
        let of_kind = ids.filter(|(parent, _)| parent.to_lowercase().ends_with(&kind.to_lowercase()));
        let names = of_kind.map(|(_, name)| name).filter(|name| name.contains(MARK) && is_name(name));
        left.extend(names.map(|name| Made { id: format!("{}/providers/{kind}/{name}", setup.group) }));
    }
    Ok(left)
}

/// Says whether all are gone, and names each that is not.
pub async fn remove(setup: &Setup, resources: &[Made], stop: &CancellationToken) -> bool {
    let mut all_gone = true;
    for made in resources {
        let removed = stop.run_until_cancelled(remove_one(setup, made)).await.context("it was interrupted");
        if let Err(error) = removed.flatten() {
            remark(&format!("{} may be left: {error:#}", made.id));
            all_gone = false;
        }
    }
    all_gone
}

async fn remove_one(setup: &Setup, made: &Made) -> Result<()> {
    let mut last = String::new();
    for _ in 0..MOST_TRIES {
        match made.call(setup, Method::GET, &Value::Null).await {
            Ok(reply) if reply.status == 404 => return Ok(()),
            Ok(reply) if reply.json().is_ok_and(|body| body["properties"]["provisioningState"] == "Deleting") => {}
            Ok(_) => {
                let Ok(reply) = made.call(setup, Method::DELETE, &Value::Null).await else { continue };
                last = format!("{} {}", reply.status, reply.code());
                ensure!(reply.status != 403 && reply.code() != "ScopeLocked", "Azure answered {last}");
            }
            Err(error) => last = error.to_string(),
        }
        tokio::time::sleep(setup.poll).await;
    }
    bail!("it is still there; the last answer was {last}")
}

/// Clears the holds that any canary in this group has caused. Says whether it could.
pub async fn clear_holds(setup: &Setup) -> bool {
    let is_a_canarys = |id: ResourceId| id.name().starts_with(MARK) && id.group_path() == setup.group;
    let clear = async {
        let held: Backoffs = setup.janitor.get("backoffs", &[]).await?;
        for backoff in held.backoffs.iter().filter(|backoff| backoff.resource.parse().is_ok_and(is_a_canarys)) {
            let request = setup.janitor.request(Method::POST, "backoffs/clear").json(&json!({ "key": backoff.key }));
            setup.janitor.send::<Backoffs>(request).await?;
        }
        anyhow::Ok(())
    };
    clear.await.inspect_err(|error| remark(&format!("Its hold may be left: {error:#}"))).is_ok()
}
