//! A Resource Manager and how to sign in to it: Azure's, or the sandbox's.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::settings::{Settings, variable};
use crate::{
    azure::{
        credential::{Credential, Tokens},
        endpoint::Endpoint,
    },
    http::Rehearsal,
};

pub struct Subscription {
    pub endpoint: Endpoint,
    pub tokens: Arc<dyn Tokens>,
    pub credential: String,
    pub rehearsal: Option<Rehearsal>,
    #[cfg(feature = "sandbox")]
    pub sandbox: Option<crate::sandbox::Sandbox>,
}

impl Subscription {
    pub fn real(settings: &Settings) -> Result<Self> {
        let (endpoint, source) = (settings.endpoint()?, settings.credential()?);
        let tokens = Arc::new(Credential::new(source, &endpoint, variable).map_err(|why| anyhow!(why))?);
        Ok(Self {
            endpoint,
            tokens,
            credential: source.to_string(),
            rehearsal: None,
            #[cfg(feature = "sandbox")]
            sandbox: None,
        })
    }

    /// It makes each event's failure happen as the event arrives.
    #[cfg(feature = "sandbox")]
    pub fn simulated(sandbox: crate::sandbox::Sandbox) -> Result<Self> {
        use crate::model::case::{Hint, News};

        let endpoint = format!("http://{}", sandbox.address).parse().map_err(|why: String| anyhow!(why))?;
        let kept = Some(sandbox.clone());
        let happen_now = move |hint: &mut Hint| {
            let verb = match hint.news {
                News::WriteFailed | News::SeenFailed => Some("write"),
                News::StartFailed => Some("start/action"),
                News::ValidationFailed => Some("validate/action"),
                News::WriteCancelled | News::ExtensionFailed | News::Written | News::Deleted => None,
            };
            if let Some(verb) = verb {
                sandbox.rehearse(hint.resource.as_str(), verb, hint.correlation.as_deref());
            }
            hint.at = chrono::Utc::now();
        };
        let tokens = Arc::new(crate::sandbox::TOKEN);
        Ok(Self {
            endpoint,
            tokens,
            credential: "sandbox".into(),
            rehearsal: Some(Box::new(happen_now)),
            sandbox: kept,
        })
    }
}
