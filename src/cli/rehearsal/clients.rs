//! Opening the sandbox of `serve` to real clients, and the settings that point them at it.

use std::{fs, net::SocketAddr, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    cli::{janitor::client::reachable, setup::settings::own_keys},
    sandbox::{CLOUD, Sandbox, TENANT, stories},
};

const FILE: &str = "clients.json";
const CERTIFICATE: &str = "certificate.pem";

type Variables = Vec<(&'static str, String)>;

/// Where the running sandbox listens. `serve` notes it in the sandbox's folder.
#[derive(Serialize, Deserialize)]
pub struct Addresses {
    pub plain: SocketAddr,
    https: Option<SocketAddr>,
    janitor: SocketAddr,
}

impl Addresses {
    /// With a `port`, the subscription is served there too, and sends its events to the janitor.
    pub async fn open(sandbox: &Sandbox, port: Option<u16>, janitor: SocketAddr, folder: &Path) -> Result<()> {
        let mut addresses = Self { plain: sandbox.address, https: None, janitor: reachable(janitor) };
        if let Some(port) = port {
            let served = sandbox.serve_https(port).await;
            let (https, certificate) =
                served.with_context(|| format!("cannot listen on port {port} (--https-port)"))?;
            fs::write(folder.join(CERTIFICATE), certificate)?;
            let key = own_keys()?.0.into_iter().take(1).map(|(key, _)| ("code", key));
            sandbox.deliver_events_to(
                Url::parse_with_params(&format!("http://{}/api/events", addresses.janitor), key)?.into(),
            );
            addresses.https = Some(https);
        }
        Ok(fs::write(folder.join(FILE), serde_json::to_vec(&addresses)?)?)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let noted =
            fs::read(folder.join(FILE)).context("no sandbox has run; start one with `vm-janitor serve --sandbox`")?;
        Ok(serde_json::from_slice(&noted)?)
    }

    /// The variables for each client. Each has its sign-in replaced, so that none uses a real account.
    pub fn settings(&self, folder: &Path) -> Result<Vec<(&'static str, Variables)>> {
        let https = self
            .https
            .context("this sandbox takes no clients; start it with `vm-janitor serve --sandbox --https-port 7443`")?;
        let folder = std::path::absolute(folder)?;
        let (origin, certificate) = (format!("https://{https}"), folder.join(CERTIFICATE).display().to_string());
        let subscription = || stories::subscription().to_owned();
        let all = vec![
            ("JANITOR_URL", format!("http://{}", self.janitor)),
            ("SSL_CERT_FILE", certificate.clone()),
            ("REQUESTS_CA_BUNDLE", certificate),
            ("IDENTITY_ENDPOINT", format!("{origin}/token")),
            ("IDENTITY_HEADER", "sandbox".into()),
        ];
        let sdks = vec![
            ("JANITOR_ARM_ENDPOINT", origin.clone()),
            ("AZURE_SUBSCRIPTION_ID", subscription()),
            ("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential".into()),
        ];
        let az = vec![
            ("AZURE_CONFIG_DIR", folder.join(format!("az-{}", https.port())).display().to_string()),
            ("ARM_CLOUD_METADATA_URL", format!("{origin}/metadata/endpoints?api-version=2019-05-01")),
            ("AZURE_CLOUD_NAME", CLOUD.into()),
            ("AZURE_CORE_COLLECT_TELEMETRY", "no".into()),
        ];
        let terraform = vec![
            ("ARM_METADATA_HOSTNAME", https.to_string()),
            ("ARM_SUBSCRIPTION_ID", subscription()),
            ("ARM_TENANT_ID", TENANT.into()),
            ("ARM_CLIENT_ID", TENANT.into()),
            ("ARM_CLIENT_SECRET", "sandbox".into()),
            ("ARM_RESOURCE_PROVIDER_REGISTRATIONS", "none".into()),
            ("ARM_PROVIDER_ENHANCED_VALIDATION", "false".into()),
        ];
        Ok(vec![
            ("Every client", all),
            ("Microsoft's SDKs: give each client JANITOR_ARM_ENDPOINT as its base URL", sdks),
            ("The Azure CLI: then run az login --identity", az),
            ("Terraform and OpenTofu", terraform),
        ])
    }
}
