//! Names as people have them: an address from the portal, a subscription's name, a VM's or a node pool's.

use anyhow::{Context, Result, bail};

use super::janitor::client::Client;
use crate::{
    azure::Arm,
    http::views::Ids,
    model::{azure::typed::id_in, text::excerpt},
};

/// The id that the text has, unless it is a bare name.
pub fn id_of(text: &str) -> Option<String> {
    Some(id_in(text)).filter(|id| id.starts_with('/') || id.contains("://"))
}

/// The one id that a name fits.
pub fn only(name: &str, what: &str, ids: Vec<String>) -> Result<String> {
    let name = excerpt(name);
    match &ids[..] {
        [id] => Ok(id.clone()),
        [] => bail!("found no {what} named `{name}`; give its id, or its address in the portal"),
        _ => bail!("`{name}` fits several; give one of these:\n  {}", ids.join("\n  ")),
    }
}

/// A subscription or a group. A subscription's name is looked up with the user's own credential.
pub async fn scope(text: &str, arm: &Arm) -> Result<String> {
    if let Some(id) = id_of(text) {
        return Ok(id);
    }
    let found =
        arm.subscriptions_named(text.trim()).await.context("cannot look up that name among the subscriptions")?;
    only(text, "subscription", found.iter().map(ToString::to_string).collect())
}

impl Client {
    /// The same, with the janitor's credential.
    pub async fn scope(&self, text: Option<String>) -> Result<Option<String>> {
        let Some(text) = text else { return Ok(None) };
        match id_of(&text) {
            Some(id) => Ok(Some(id)),
            None => only(&text, "subscription", self.ids_named("subscription", &text).await?).map(Some),
        }
    }

    /// `what` is `resource` or `subscription`.
    pub async fn ids_named(&self, what: &str, name: &str) -> Result<Vec<String>> {
        Ok(self.get::<Ids>("names", &[(what, name.to_owned())]).await?.ids)
    }
}
