//! Which identity to use, and its tokens.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use azure_core::{
    cloud::CloudConfiguration,
    credentials::{AccessToken, Secret, TokenCredential, TokenRequestOptions},
    error::ErrorKind,
    http::ClientOptions,
    time::OffsetDateTime,
};
use azure_identity as identity;
use tokio::{sync::Mutex, time::Instant};

use super::endpoint::Endpoint;
use crate::{model::text::excerpt, patience::LastFailure};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    /// The identity endpoint of Functions, App Service and Container Apps.
    ManagedIdentity,
    WorkloadIdentity,
    ClientSecret,
    AzureCli,
    /// The VM metadata address. Never chosen unless named.
    VmMetadata,
}

impl Source {
    fn variables(self) -> &'static [&'static str] {
        match self {
            Self::ManagedIdentity => &["IDENTITY_ENDPOINT", "IDENTITY_HEADER"],
            Self::WorkloadIdentity => &["AZURE_FEDERATED_TOKEN_FILE", "AZURE_TENANT_ID", "AZURE_CLIENT_ID"],
            Self::ClientSecret => &["AZURE_CLIENT_SECRET", "AZURE_TENANT_ID", "AZURE_CLIENT_ID"],
            Self::AzureCli | Self::VmMetadata => &[],
        }
    }

    /// The SDK's managed identity falls back to the metadata address unless both of its variables are set, so a
    /// named source with a variable missing is an error.
    pub fn choose(named: Option<Self>, is_set: impl Fn(&str) -> bool) -> Result<Self, String> {
        let missing = |source: Self| source.variables().iter().find(|name| !is_set(name));
        let Some(named) = named else {
            let usable = [Self::ManagedIdentity, Self::WorkloadIdentity, Self::ClientSecret]
                .into_iter()
                .find(|it| missing(*it).is_none());
            return Ok(usable.unwrap_or(Self::AzureCli));
        };
        missing(named)
            .map_or(Ok(named), |variable| Err(format!("JANITOR_CREDENTIAL is {named}, which needs {variable}")))
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::AzureCli => "Run `az login`.",
            Self::ManagedIdentity | Self::VmMetadata => {
                "Assign a managed identity, and set AZURE_CLIENT_ID if it is user-assigned."
            }
            Self::WorkloadIdentity => "Check the federated credential, AZURE_CLIENT_ID and AZURE_TENANT_ID.",
            Self::ClientSecret => "Check AZURE_CLIENT_ID, AZURE_TENANT_ID and AZURE_CLIENT_SECRET; secrets expire.",
        }
    }
}

#[async_trait]
pub trait Tokens: Send + Sync {
    async fn token(&self, audience: &str) -> Result<String, String>;
}

/// A fixed token, for a simulated subscription.
#[async_trait]
impl Tokens for &'static str {
    async fn token(&self, _audience: &str) -> Result<String, String> {
        Ok((*self).to_owned())
    }
}

/// An SDK credential with a cache, which the Azure CLI's lacks, and a time limit.
#[derive(Debug)]
pub struct Credential {
    source: Source,
    inner: Arc<dyn TokenCredential>,
    tokens: Mutex<(HashMap<String, AccessToken>, LastFailure<String>)>,
}

impl Credential {
    pub fn new(source: Source, endpoint: &Endpoint, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let cloud = match endpoint.url().host_str() {
            Some("management.usgovcloudapi.net") => Some(Arc::new(CloudConfiguration::AzureGovernment)),
            Some("management.chinacloudapi.cn") => Some(Arc::new(CloudConfiguration::AzureChina)),
            _ => None,
        };
        let client_options = ClientOptions { cloud, ..ClientOptions::default() };
        let required = |name| variable(name).unwrap_or_default();
        let inner: azure_core::Result<Arc<dyn TokenCredential>> = match source {
            Source::ManagedIdentity | Source::VmMetadata => {
                let user_assigned_id = variable("AZURE_CLIENT_ID").map(identity::UserAssignedId::ClientId);
                let options = identity::ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                identity::ManagedIdentityCredential::new(Some(options)).map(|it| it as _)
            }
            Source::WorkloadIdentity => {
                let credential_options = identity::ClientAssertionCredentialOptions { client_options };
                let options = identity::WorkloadIdentityCredentialOptions { credential_options, ..Default::default() };
                identity::WorkloadIdentityCredential::new(Some(options)).map(|it| it as _)
            }
            Source::ClientSecret => {
                let (secret, options) = (
                    Secret::new(required("AZURE_CLIENT_SECRET")),
                    identity::ClientSecretCredentialOptions { client_options },
                );
                identity::ClientSecretCredential::new(
                    &required("AZURE_TENANT_ID"),
                    required("AZURE_CLIENT_ID"),
                    secret,
                    Some(options),
                )
                .map(|it| it as _)
            }
            Source::AzureCli => identity::AzureCliCredential::new(None).map(|it| it as _),
        };
        Ok(Self {
            source,
            inner: inner.map_err(|error| explain(source, &error.to_string()))?,
            tokens: Mutex::default(),
        })
    }

    async fn fresh(&self, audience: &str) -> Result<AccessToken, String> {
        let asked = Instant::now();
        let (tokens, failure) = &mut *self.tokens.lock().await;
        let lasts = |token: &&AccessToken| token.expires_on > OffsetDateTime::now_utc() + Duration::from_secs(120);
        if let Some(token) = tokens.get(audience).filter(lasts) {
            return Ok(token.clone());
        }
        failure.share(asked)?;
        let token = match tokio::time::timeout(Duration::from_secs(20), self.inner.get_token(&[audience], None)).await {
            Ok(token) => token.map_err(|error| explain(self.source, &error.to_string())),
            Err(_) => Err(explain(self.source, "no answer in 20 s")),
        };
        let token = token.inspect_err(|error| failure.note(error))?;
        tokens.insert(audience.to_owned(), token.clone());
        Ok(token)
    }
}

/// One line with its remedy. The SDK can quote a reply, so anything long enough to be a token is left out.
fn explain(source: Source, error: &str) -> String {
    let words: Vec<_> =
        error.lines().next().unwrap_or_default().split_whitespace().filter(|word| word.len() <= 40).collect();
    format!("{source}: {}. {}", excerpt(&words.join(" ")).trim_end_matches('.'), source.remedy())
}

#[async_trait]
impl Tokens for Credential {
    async fn token(&self, audience: &str) -> Result<String, String> {
        Ok(self.fresh(audience).await?.token.secret().to_owned())
    }
}

#[async_trait]
impl TokenCredential for Credential {
    async fn get_token(&self, scopes: &[&str], _: Option<TokenRequestOptions<'_>>) -> azure_core::Result<AccessToken> {
        self.fresh(&scopes.join(" ")).await.map_err(|why| azure_core::Error::with_message(ErrorKind::Credential, why))
    }
}

#[cfg(test)]
mod tests {
    use super::Source;

    fn choice(named: Option<Source>, set: &[&str]) -> Result<Source, String> {
        Source::choose(named, |name| set.contains(&name))
    }

    #[test]
    fn the_default_follows_the_variables_that_are_set() {
        let app = ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"];
        let secret = [&app[..], &["AZURE_CLIENT_SECRET"]].concat();
        let federated = [&secret[..], &["AZURE_FEDERATED_TOKEN_FILE"]].concat();
        let hosted = [&federated[..], &["IDENTITY_ENDPOINT", "IDENTITY_HEADER"]].concat();
        assert_eq!(choice(None, &app), Ok(Source::AzureCli));
        assert_eq!(choice(None, &secret), Ok(Source::ClientSecret));
        assert_eq!(choice(None, &federated), Ok(Source::WorkloadIdentity));
        assert_eq!(choice(None, &hosted), Ok(Source::ManagedIdentity));
    }

    #[test]
    fn the_metadata_address_is_used_only_when_named() {
        assert_eq!(choice(None, &["IDENTITY_ENDPOINT"]), Ok(Source::AzureCli));
        assert_eq!(choice(None, &["IDENTITY_HEADER"]), Ok(Source::AzureCli));
        assert!(choice(Some(Source::ManagedIdentity), &["IDENTITY_ENDPOINT"]).unwrap_err().contains("IDENTITY_HEADER"));
        assert_eq!(choice(Some(Source::VmMetadata), &[]), Ok(Source::VmMetadata));
    }
}
