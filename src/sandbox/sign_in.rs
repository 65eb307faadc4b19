//! How a client finds the sandbox's endpoints, and gets its token. Anyone on this machine may have it.

use axum::{
    Json,
    extract::{RawQuery, State},
};
use chrono::Utc;
use serde_json::{Value, json};

pub const CLOUD: &str = "Sandbox";
pub const TENANT: &str = "00000000-0000-0000-0000-000000000002";
/// Shaped like a JWT whose claims are the object id `sandbox-principal`, and the tenant.
pub const TOKEN: &str = concat!(
    "eyJhbGciOiJSUzI1NiJ9.",
    "eyJvaWQiOiJzYW5kYm94LXByaW5jaXBhbCIsInRpZCI6IjAwMDAwMDAwLTAwMDAtMDAwMC0wMDAwLTAwMDAwMDAwMDAwMiJ9.",
    "sandbox-token000"
);
const LASTS: i64 = 3600;

pub async fn managed_identity() -> Json<Value> {
    let expires = (Utc::now().timestamp() + LASTS).to_string();
    Json(json!({ "access_token": TOKEN, "token_type": "Bearer", "resource": "sandbox", "expires_on": expires }))
}

pub async fn client_secret() -> Json<Value> {
    Json(json!({ "access_token": TOKEN, "token_type": "Bearer", "expires_in": LASTS }))
}

/// As in Azure, versions from before 2022 give a list of clouds. No name in it can be resolved.
pub async fn endpoints(State(origin): State<String>, RawQuery(query): RawQuery) -> Json<Value> {
    let cloud = json!({
        "name": CLOUD,
        "resourceManager": origin,
        "microsoftGraphResourceId": origin,
        "authentication": { "loginEndpoint": origin, "audiences": [origin], "tenant": "common", "identityProvider": "AAD" },
        "suffixes": { "storage": "storage.invalid", "keyVaultDns": "vault.invalid", "sqlServerHostname": "sql.invalid" },
    });
    Json(if query.unwrap_or_default().as_str() < "api-version=2022" { json!([cloud]) } else { cloud })
}
