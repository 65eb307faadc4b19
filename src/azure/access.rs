//! What the signed-in principal may do, and what would stop it anyway. For people; no rule reads it.

use std::fmt::Display;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::Value;

use super::{Arm, aks, groups};
use crate::{
    model::{
        azure::{ClusterId, ScopePath},
        text::{excerpt, inert},
    },
    ports::CloudResult,
};

const AUTHORIZATION: (&str, &str) = ("api-version", "2022-04-01");
/// In a deny assignment, this stands for everyone.
const EVERYONE: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    actions: Vec<String>,
    not_actions: Vec<String>,
}

impl Permission {
    pub fn covers(&self, action: &str) -> bool {
        let matches = |pattern: &String| {
            let pattern = format!("(?i)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
            regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(action))
        };
        self.actions.iter().any(matches) && !self.not_actions.iter().any(matches)
    }
}

pub struct Denial {
    pub name: String,
    pub permissions: Vec<Permission>,
}

impl Arm {
    /// Gets a token, and from it the object id that role assignments name. No other claim is read.
    pub async fn principal(&self) -> CloudResult<Option<String>> {
        let token = self.transport.token().await?;
        let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims = claims.and_then(|claims| serde_json::from_slice::<Value>(&claims).ok());
        Ok(claims.and_then(|claims| claims["oid"].as_str().map(excerpt)))
    }

    /// Whether Azure says that this group does not exist. A subscription that does not exist fails every call by itself.
    pub async fn is_missing(&self, scope: &ScopePath) -> CloudResult<bool> {
        Ok(scope.group().is_some() && groups::read(&self.transport, scope).await?.is_none())
    }

    /// The subscriptions of this name, whatever its letter case.
    pub async fn subscriptions_named(&self, name: &str) -> CloudResult<Vec<ScopePath>> {
        let if_named = |item: Value, _| {
            item["displayName"].as_str().filter(|it| it.to_lowercase() == name.to_lowercase())?;
            format!("/subscriptions/{}", item["subscriptionId"].as_str()?).parse().ok()
        };
        self.transport.list("/subscriptions", &[("api-version", "2022-12-01")], if_named).await
    }

    pub async fn cluster(&self, node_group: &ScopePath) -> CloudResult<Option<ClusterId>> {
        aks::cluster(&self.transport, node_group).await
    }

    /// On a subscription, a group or a cluster.
    pub async fn permissions(&self, scope: &impl Display) -> CloudResult<Vec<Permission>> {
        let path = format!("{scope}/providers/Microsoft.Authorization/permissions");
        self.transport.list(&path, &[AUTHORIZATION], |item, _| serde_json::from_value(item).ok()).await
    }

    /// The ids of the locks above, on and inside a scope. Both levels of lock stop deletes.
    pub async fn locks(&self, scope: &ScopePath) -> CloudResult<Vec<String>> {
        let path = format!("{scope}/providers/Microsoft.Authorization/locks");
        self.transport.list(&path, &[("api-version", "2020-05-01")], |lock, _| lock["id"].as_str().map(inert)).await
    }

    /// The deny assignments that name the principal or everyone, and do not exclude it.
    pub async fn denials(&self, scope: &ScopePath, principal: Option<&str>) -> CloudResult<Vec<Denial>> {
        let denial = |item: Value, _| {
            let properties = &item["properties"];
            let names = |list: &str, id: Option<&str>| {
                properties[list].as_array().into_iter().flatten().any(|it| it["id"].as_str() == id)
            };
            let applies = (names("principals", Some(EVERYONE)) || names("principals", principal))
                && !names("excludePrincipals", principal);
            let permissions = Vec::deserialize(&properties["permissions"]).ok().filter(|_| applies)?;
            Some(Denial { name: excerpt(properties["denyAssignmentName"].as_str().unwrap_or("unnamed")), permissions })
        };
        self.transport
            .list(&format!("{scope}/providers/Microsoft.Authorization/denyAssignments"), &[AUTHORIZATION], denial)
            .await
    }
}
