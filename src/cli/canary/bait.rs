//! What the canary creates: a network, a NIC, and the request for a VM that no quota has room for.

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Canary, setup::Setup};
use crate::{
    azure::wire::Reply,
    http::views::Backoffs,
    model::{
        azure::{AzureError, Kind, ResourceId, Size, location_name},
        signal::Fault,
        text::excerpt,
        time::Time,
    },
    ports::Cloud,
    rules::signals::{classify::classify, quota::same_name},
};

/// The tag on all that it creates, and part of each name.
pub const MARK: &str = "vm-janitor-canary";
pub const NETWORKS: &str = "Microsoft.Network/virtualNetworks";
/// A network or a NIC is there in seconds.
const MOST_POLLS: usize = 60;

/// Something that a canary creates.
pub struct Made {
    pub id: String,
}

impl Made {
    pub async fn call(&self, setup: &Setup, method: Method, body: &Value) -> Result<Reply> {
        let version = if self.id.to_lowercase().contains("/microsoft.compute/") { "2024-07-01" } else { "2024-03-01" };
        Ok(setup.arm.call_as_user(method, &self.id, &[("api-version", version)], body).await?)
    }
}

pub enum Answer {
    Rejected { at: Time, code: String, is_for_quota: bool },
    Accepted,
}

pub struct Bait {
    pub vm: ResourceId,
    pub nic: ResourceId,
    /// `None` with `--subnet`.
    network: Option<String>,
    subnet: String,
    location: String,
    size: String,
    tags: Value,
}

impl Bait {
    /// Only reads.
    pub async fn choose(setup: &Setup, asked: &Canary) -> Result<Self> {
        let held: Backoffs = setup.janitor.get("backoffs", &[]).await?;
        let group = setup.group.to_string();
        let reply = setup.arm.call_as_user(Method::GET, &group, &[("api-version", "2021-04-01")], &Value::Null).await?;
        ensure!(reply.status == 200, "cannot read {group}: Azure answered {} {}", reply.status, reply.code());
        let location = location_name(reply.json()?["location"].as_str().context("the group has no location")?);

        let name = format!("{MARK}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let vm: ResourceId = format!("{group}/providers/{}/{name}", Kind::Vm.resource_type()).parse()?;
        let network = format!("{group}/providers/{NETWORKS}/{name}");
        let tags = asked.tags.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Ok(Self {
            nic: vm.sibling(Kind::NIC, &asked.nic_name.replace("{vm}", &name)).context("--nic-name is not a name")?,
            vm,
            subnet: asked.subnet.clone().unwrap_or(format!("{network}/subnets/canary")),
            network: asked.subnet.is_none().then_some(network),
            size: size_without_quota(setup, &location, &held).await?,
            location,
            tags: tags.chain([(MARK, "true")]).collect(),
        })
    }

    pub fn describe(&self) -> String {
        let network = if self.network.is_some() { "a network and a NIC" } else { "a NIC" };
        format!(
            "In {}, the canary creates {network}, tagged {MARK}, and asks for the VM {}.\n\
             Its size, {}, has no quota in {}, so Azure should reject it at no cost.\n\
             The janitor will hold that quota, and tell your chat if it has one. Afterwards the canary clears the hold,\n\
             and removes what it made.",
            self.vm.group_path(),
            self.vm.name(),
            self.size,
            self.location,
        )
    }

    /// In the order in which they can be deleted.
    pub fn resources(&self) -> Vec<Made> {
        [self.vm.to_string(), self.nic.to_string()]
            .into_iter()
            .chain(self.network.clone())
            .map(|id| Made { id })
            .collect()
    }

    pub async fn create_network(&self, setup: &Setup, stop: &CancellationToken) -> Result<()> {
        if let Some(network) = &self.network {
            let subnets = json!([{ "name": "canary", "properties": { "addressPrefix": "10.255.255.0/29" } }]);
            let properties = json!({ "addressSpace": { "addressPrefixes": ["10.255.255.0/24"] }, "subnets": subnets });
            self.create(setup, network, properties, stop).await?;
        }
        let address = json!({ "name": "primary", "properties": { "subnet": { "id": self.subnet } } });
        self.create(setup, self.nic.as_str(), json!({ "ipConfigurations": [address] }), stop).await
    }

    async fn create(&self, setup: &Setup, id: &str, properties: Value, stop: &CancellationToken) -> Result<()> {
        let made = Made { id: id.to_owned() };
        let mut reply = made.call(setup, Method::PUT, &self.body(properties)).await?;
        for _ in 0..MOST_POLLS {
            ensure!(!stop.is_cancelled(), "it was interrupted");
            let body = reply.json().unwrap_or_default();
            let error = AzureError::from_json(&body);
            ensure!(reply.status < 300, "Azure refused {id}: {} {}", reply.code(), excerpt(&error.message));
            match body["properties"]["provisioningState"].as_str() {
                Some("Succeeded") => return Ok(()),
                Some("Failed") => bail!("Azure failed to create {id}"),
                _ => tokio::time::sleep(setup.poll).await,
            }
            reply = made.call(setup, Method::GET, &Value::Null).await?;
        }
        bail!("Azure did not finish creating {id}")
    }

    pub async fn ask_for_vm(&self, setup: &Setup) -> Result<Answer> {
        // Nobody learns this password. The NIC has no public address, and an accepted VM is deleted at once.
        let password = format!("Aa1-{}", uuid::Uuid::new_v4());
        let properties = json!({
            "hardwareProfile": { "vmSize": self.size },
            "osProfile": { "computerName": "canary", "adminUsername": "canary", "adminPassword": password },
            "storageProfile": {
                "imageReference": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" },
                "osDisk": { "createOption": "FromImage", "deleteOption": "Delete", "managedDisk": { "storageAccountType": "Standard_LRS" } },
            },
            "networkProfile": { "networkInterfaces": [{ "id": self.nic }] },
        });
        let reply = Made { id: self.vm.to_string() }.call(setup, Method::PUT, &self.body(properties)).await?;
        if reply.status < 300 {
            return Ok(Answer::Accepted);
        }
        let error = AzureError::from_json(&reply.json().unwrap_or_default());
        let fault = classify(&error).fault;
        ensure!(
            matches!(reply.status, 400 | 409) || fault == Fault::FamilyQuota,
            "Azure did not consider the VM: {} {}",
            reply.code(),
            excerpt(&error.message)
        );
        Ok(Answer::Rejected {
            at: Utc::now(),
            code: reply.code(),
            is_for_quota: matches!(fault, Fault::FamilyQuota | Fault::RegionalQuota),
        })
    }

    fn body(&self, properties: Value) -> Value {
        json!({ "location": self.location, "tags": self.tags, "properties": properties })
    }
}

/// One that could not fit even if its family were idle, so that its hold delays nobody. The smallest quota is best.
async fn size_without_quota(setup: &Setup, location: &str, held: &Backoffs) -> Result<String> {
    let subscription = setup.group.subscription();
    let usages = setup.arm.usages(subscription, location).await.context("cannot read the quotas")?;
    let sizes = setup.arm.sizes(subscription, location).await.context("cannot read the sizes")?;
    let path = format!("/subscriptions/{subscription}/providers/Microsoft.Compute/skus");
    let query = [("api-version", "2021-07-01"), ("$filter", &format!("location eq '{location}'"))];
    let skus = setup.arm.list_as_given(&path, &query).await.context("cannot read the sizes")?;

    let limit = |size: &Size| Some(usages.iter().find(|usage| same_name(&usage.name, &size.family))?.limit);
    // A hold that is in force would not be signalled again, and is not the canary's to clear.
    let others = held.backoffs.iter().filter(|backoff| !backoff.resource.contains(MARK));
    let held_families: Vec<_> = others.filter_map(|backoff| backoff.applies_to.family.as_deref()).collect();
    let is_fit = |size: &&Size| {
        limit(size).is_some_and(|limit| size.vcpus > limit)
            && !size.offer.restricted
            && !held_families.iter().any(|family| same_name(family, &size.family))
            && skus.iter().any(|sku| sku["name"] == size.name && takes_the_image(sku))
    };
    let best = sizes.iter().filter(is_fit).min_by_key(|size| (limit(size), size.vcpus));
    let none = format!("every size on offer in {location} has quota or is held; try a group in another region");
    best.map(|size| size.name.clone()).context(none)
}

/// Otherwise Azure would reject the VM for its image before it came to the quota.
fn takes_the_image(sku: &Value) -> bool {
    let capability =
        |name: &str| sku["capabilities"].as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str();
    capability("CpuArchitectureType").is_none_or(|it| it == "x64")
        && capability("HyperVGenerations").is_none_or(|it| it.contains("V2"))
        && capability("ConfidentialComputingType").is_none()
}
