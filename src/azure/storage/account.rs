//! The forms of `AzureWebJobsStorage` and `JANITOR_INTAKE_STORAGE`. No error quotes a value, since any part of one may be a secret.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use azure_core::http::{
    Context, Request,
    policies::{Policy, PolicyResult},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{SecondsFormat, TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use url::Url;

use crate::azure::endpoint::private_url;

/// What `UseDevelopmentStorage=true` stands for. Microsoft publishes this key, which opens only its emulator.
const EMULATOR: &str = "AccountName=devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==;\
    BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;QueueEndpoint=http://127.0.0.1:10001/devstoreaccount1";

pub struct Account {
    pub(super) blobs: Url,
    pub(super) queues: Url,
    /// `None` where an identity signs in.
    pub(super) signer: Option<Signer>,
}

impl Account {
    /// `None` if neither the setting `prefix` nor one of its `prefix__…` parts is present.
    pub fn from_settings(prefix: &str, setting: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        if let Some(text) = setting(prefix) {
            return Self::from_connection_string(&text)
                .map(Some)
                .map_err(|why| format!("{prefix} is malformed: {why}"));
        }
        let [name, blobs, queues] =
            ["accountName", "blobServiceUri", "queueServiceUri"].map(|key| setting(&format!("{prefix}__{key}")));
        if name.is_none() && blobs.is_none() && queues.is_none() {
            return Ok(None);
        }
        let service = |given: Option<String>, service: &str| {
            let usual = name.as_deref().and_then(|name| usual_endpoint(name, service, "core.windows.net"));
            let url = given
                .or(usual)
                .ok_or(format!("{prefix}__{service}ServiceUri or a valid {prefix}__accountName must be set"))?;
            let url = private_url(&url).ok().filter(|url| url.scheme() == "https");
            url.ok_or(format!("{prefix}__{service}ServiceUri must be an https URL"))
        };
        Ok(Some(Self { blobs: service(blobs, "blob")?, queues: service(queues, "queue")?, signer: None }))
    }

    fn from_connection_string(text: &str) -> Result<Self, String> {
        let pairs = text.split(';').map(str::trim).filter(|pair| !pair.is_empty());
        let fields: Option<HashMap<_, _>> = pairs
            .map(|pair| pair.split_once('=').map(|(key, value)| (key.trim().to_lowercase(), value.trim())))
            .collect();
        let fields = fields.ok_or("expected Key=value pairs, separated by semicolons")?;
        let field = |key: &str| fields.get(&key.to_lowercase()).copied();
        if field("UseDevelopmentStorage").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Self::from_connection_string(EMULATOR);
        }
        let signer = match (field("AccountName"), field("AccountKey"), field("SharedAccessSignature")) {
            (Some(account), Some(key), _) => {
                let key = BASE64_STANDARD
                    .decode(key)
                    .ok()
                    .filter(|key| !key.is_empty())
                    .and_then(|key| Hmac::new_from_slice(&key).ok());
                Signer::Key { account: account.to_owned(), key: Box::new(key.ok_or("its AccountKey is not base64")?) }
            }
            (_, _, Some(query)) => Signer::Given(query.trim_start_matches('?').to_owned()),
            _ => return Err("it needs AccountName and AccountKey, or SharedAccessSignature".into()),
        };
        let service = |key: &str, service| {
            let usual = field("AccountName")
                .and_then(|name| usual_endpoint(name, service, field("EndpointSuffix").unwrap_or("core.windows.net")));
            let url =
                field(key).map(str::to_owned).or(usual).ok_or(format!("it needs {key} or a valid AccountName"))?;
            private_url(&url).map_err(|why| format!("its {key}: {why}"))
        };
        Ok(Self {
            blobs: service("BlobEndpoint", "blob")?,
            queues: service("QueueEndpoint", "queue")?,
            signer: Some(signer),
        })
    }
}

fn usual_endpoint(account: &str, service: &str, suffix: &str) -> Option<String> {
    let valid = (3..=24).contains(&account.len()) && account.bytes().all(|byte| byte.is_ascii_alphanumeric());
    valid.then(|| format!("https://{account}.{service}.{suffix}"))
}

/// A container or a queue of a service.
pub(super) fn child(service: &Url, name: &str) -> Url {
    let mut url = service.clone();
    url.set_path(&format!("{}/{name}", service.path().trim_end_matches('/')));
    url
}

/// The SDK cannot sign with an account key, so each request gets a short-lived account SAS made from it.
#[derive(Clone)]
pub(super) enum Signer {
    Key { account: String, key: Box<Hmac<Sha256>> },
    Given(String),
}

impl std::fmt::Debug for Signer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Signer")
    }
}

#[async_trait]
impl Policy for Signer {
    async fn send(&self, context: &Context, request: &mut Request, next: &[Arc<dyn Policy>]) -> PolicyResult {
        match self {
            Self::Given(query) => {
                _ = request.url_mut().query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()))
            }
            Self::Key { account, key } => {
                let (rights, services, types, version) = ("rwdlacup", "bq", "sco", "2022-11-02");
                let expiry = (Utc::now() + TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Secs, true);
                let signed = format!("{account}\n{rights}\n{services}\n{types}\n\n{expiry}\n\n\n{version}\n\n");
                let signature = BASE64_STANDARD.encode(key.clone().chain_update(signed).finalize().into_bytes());
                let query = [
                    ("sv", version),
                    ("ss", services),
                    ("srt", types),
                    ("sp", rights),
                    ("se", &expiry),
                    ("sig", &signature),
                ];
                request.url_mut().query_pairs_mut().extend_pairs(query);
            }
        }
        next[0].send(context, request, &next[1..]).await
    }
}

#[cfg(test)]
mod tests {
    use super::Account;

    fn read(settings: &[(&str, &str)]) -> Result<Option<(String, String, bool)>, String> {
        let setting = |name: &str| {
            settings.iter().find(|it| format!("AzureWebJobsStorage{}", it.0) == name).map(|it| it.1.to_owned())
        };
        Ok(Account::from_settings("AzureWebJobsStorage", setting)?
            .map(|it| (it.blobs.into(), it.queues.into(), it.signer.is_some())))
    }

    fn account(blobs: &str, queues: &str, signed: bool) -> Result<Option<(String, String, bool)>, String> {
        Ok(Some((blobs.into(), queues.into(), signed)))
    }

    #[test]
    fn each_form_names_its_endpoints() {
        assert_eq!(read(&[]), Ok(None));
        let china =
            "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5cw==;EndpointSuffix=core.chinacloudapi.cn;";
        assert_eq!(
            read(&[("", china)]),
            account("https://acme.blob.core.chinacloudapi.cn/", "https://acme.queue.core.chinacloudapi.cn/", true)
        );
        let emulator =
            account("http://127.0.0.1:10000/devstoreaccount1", "http://127.0.0.1:10001/devstoreaccount1", true);
        assert_eq!(read(&[("", "UseDevelopmentStorage=true")]), emulator);
        assert_eq!(
            read(&[("__accountName", "acme")]),
            account("https://acme.blob.core.windows.net/", "https://acme.queue.core.windows.net/", false)
        );
        let uris = [("__blobServiceUri", "https://b.example"), ("__queueServiceUri", "https://q.example")];
        assert_eq!(read(&uris), account("https://b.example/", "https://q.example/", false));
    }

    #[test]
    fn a_mistake_names_the_setting_and_never_its_value() {
        for settings in [
            ("", "hunter2"),
            ("", "AccountName=acme;AccountKey=hunter2!"),
            ("", "AccountKey=hunter2="),
            ("", "AccountName=acme;AccountKey=aHVudGVy;BlobEndpoint=http://hunter2.example"),
            ("__accountName", "hunter2.example/"),
            ("__blobServiceUri", "https://hunter2.example"),
        ] {
            let error = read(&[settings]).unwrap_err();
            assert!(error.contains("AzureWebJobsStorage") && !error.contains("hunter2"), "{error}");
        }
    }
}
