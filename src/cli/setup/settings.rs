//! Settings, from flags or the environment. An empty value is an unset one, as templates leave them.

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use strum::VariantNames;

use crate::{
    azure::{
        credential::Source,
        endpoint::{Endpoint, private_url},
        prices::PriceList,
        storage::Account,
    },
    engine::{INTAKE_QUEUE, WORK_QUEUE},
    http::keys::{Keys, Rights},
    model::{
        policy::{Policy, file::Switches},
        text::decode_text,
    },
    sinks::{Encoding, Hook},
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// Use the simulated subscription, which has its own state
    #[arg(long, global = true, hide = cfg!(not(feature = "sandbox")))]
    pub sandbox: bool,
    /// The demo reads no setting, and tells nobody of its failures.
    #[arg(skip)]
    is_demo: bool,
    /// The policy's file [default: none, so report mode everywhere]
    #[arg(long, global = true, env = "JANITOR_POLICY_FILE", value_name = "FILE")]
    policy_file: Option<String>,
    /// The policy's text
    #[arg(
        long,
        global = true,
        env = "JANITOR_POLICY_TOML",
        value_name = "TOML",
        hide_env_values = true,
        hide_short_help = true
    )]
    policy_toml: Option<String>,
    /// Where `serve` listens, and other commands find it [default: 127.0.0.1:7071]
    #[arg(long, global = true, env = "JANITOR_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// Where commands find a deployed janitor; its key goes in JANITOR_API_KEY
    #[arg(long, global = true, env = "JANITOR_URL", hide_env_values = true)]
    url: Option<String>,
    /// Where state is kept without Azure Storage [default: the user's data folder]
    #[arg(long, global = true, env = "JANITOR_STATE_DIR", value_name = "FOLDER", hide_short_help = true)]
    state_dir: Option<String>,
    /// Resource Manager's address [default: public Azure]
    #[arg(long, global = true, env = "JANITOR_ARM_ENDPOINT", value_name = "URL", hide_short_help = true)]
    arm_endpoint: Option<String>,
    /// The percentage of Azure's rate limits that one instance may use [default: 80]
    #[arg(long, global = true, env = "JANITOR_ARM_SHARE", value_name = "PERCENT", hide_short_help = true)]
    arm_share: Option<String>,
    /// managed-identity, workload-identity, client-secret, azure-cli or vm-metadata [default: by the variables that are set]
    #[arg(long, global = true, env = "JANITOR_CREDENTIAL", value_name = "SOURCE", hide_short_help = true)]
    credential: Option<String>,
    /// Where `--prices` reads list prices [default: Azure's public price list]
    #[arg(long, global = true, env = "JANITOR_PRICES_ENDPOINT", value_name = "URL", hide_short_help = true)]
    prices_endpoint: Option<String>,
    /// The queues that get every signal, separated by commas [default: backoff-signals]
    #[arg(long, global = true, env = "JANITOR_SIGNAL_QUEUES", value_name = "NAMES", hide_short_help = true)]
    signal_queues: Option<String>,
    /// base64 or json [default: base64, as Functions triggers expect]
    #[arg(long, global = true, env = "JANITOR_SIGNAL_ENCODING", value_name = "ENCODING", hide_short_help = true)]
    signal_encoding: Option<String>,
    /// `fast_delete` for scopes that do not set it
    #[arg(
        long,
        global = true,
        env = "AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING",
        value_name = "BOOL",
        hide_short_help = true
    )]
    fast_delete: Option<String>,
    /// `force_delete` for scopes that do not set it
    #[arg(long, global = true, env = "AZURE_ENABLE_FORCE_DELETE", value_name = "BOOL", hide_short_help = true)]
    force_delete: Option<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The port that the Functions host gave us, if it started this process.
pub fn host_port() -> Option<String> {
    variable("FUNCTIONS_CUSTOMHANDLER_PORT")
}

/// The keys that are set, the one with the most rights first.
pub fn keys() -> Vec<(String, Rights)> {
    let settings =
        [("JANITOR_API_KEY", Rights::All), ("JANITOR_AGENT_KEY", Rights::Agent), ("JANITOR_READ_KEY", Rights::Read)];
    settings.into_iter().filter_map(|(name, rights)| Some((variable(name)?.trim().to_owned(), rights))).collect()
}

/// The keys of a janitor that checks them itself.
pub fn own_keys() -> Result<Keys> {
    let keys = keys();
    ensure!(
        keys.first().is_none_or(|(_, rights)| *rights == Rights::All),
        "JANITOR_READ_KEY and JANITOR_AGENT_KEY need JANITOR_API_KEY too, or nothing could pause the janitor"
    );
    let distinct: BTreeSet<_> = keys.iter().map(|(key, _)| key).collect();
    ensure!(distinct.len() == keys.len(), "JANITOR_API_KEY, JANITOR_AGENT_KEY and JANITOR_READ_KEY must all differ");
    Ok(Keys(keys))
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.trim().is_empty())
}

/// Takes what cluster-autoscaler takes for the same variables.
fn switch(name: &str, value: &Option<String>) -> Result<Option<bool>> {
    let read = |value: &str| match value.trim().to_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(anyhow!("{name} is `{value}`, but must be true or false")),
    };
    given(value).map(read).transpose()
}

impl Settings {
    #[cfg(feature = "sandbox")]
    pub fn of_demo() -> Self {
        Self { is_demo: true, ..Self::default() }
    }

    pub fn switches(&self) -> Result<Switches> {
        Ok(Switches {
            fast_delete: switch("AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING", &self.fast_delete)?,
            force_delete: switch("AZURE_ENABLE_FORCE_DELETE", &self.force_delete)?,
        })
    }

    pub fn policy(&self) -> Result<Policy> {
        match (given(&self.policy_file), given(&self.policy_toml)) {
            (Some(_), Some(_)) => bail!("JANITOR_POLICY_FILE and JANITOR_POLICY_TOML are both set; keep one"),
            (Some(file), None) => self.policy_in(file),
            (None, Some(text)) => {
                Policy::parse(&decode_text(text.as_bytes()), self.switches()?).context("JANITOR_POLICY_TOML")
            }
            #[cfg(feature = "sandbox")]
            (None, None) if self.sandbox => Ok(Policy::parse(&crate::sandbox::stories::policy(), self.switches()?)?),
            (None, None) => Ok(Policy::report_only(self.switches()?)),
        }
    }

    pub fn has_policy(&self) -> bool {
        given(&self.policy_file).or(given(&self.policy_toml)).is_some()
    }

    /// For people, since the janitor that they have in mind may have been given another policy.
    pub fn policy_source(&self) -> String {
        let unset = if self.sandbox { "the sandbox's default, in delete mode" } else { "the default, in report mode" };
        let named = given(&self.policy_file).or(given(&self.policy_toml).and(Some("JANITOR_POLICY_TOML")));
        format!(
            "This changes nothing. Policy: {}.",
            named.map_or(format!("{unset}; --policy-file gives another"), str::to_owned)
        )
    }

    pub fn policy_in(&self, file: &str) -> Result<Policy> {
        let bytes = std::fs::read(file).with_context(|| format!("cannot read the policy {file}"))?;
        Policy::parse(&decode_text(&bytes), self.switches()?).with_context(|| format!("policy {file}"))
    }

    pub fn signal_encoding(&self) -> Result<Encoding> {
        match given(&self.signal_encoding).map(str::trim) {
            None | Some("base64") => Ok(Encoding::Base64),
            Some("json") => Ok(Encoding::Json),
            Some(other) => bail!("JANITOR_SIGNAL_ENCODING is `{other}`, but must be base64 or json"),
        }
    }

    /// The webhook or chat whose URL this setting has.
    pub fn hook(&self, name: &'static str) -> Result<Option<Hook>> {
        let Some(url) = variable(name).filter(|_| !self.is_demo) else { return Ok(None) };
        if url.trim().starts_with("@Microsoft.KeyVault(") {
            return Ok(Some(Hook::unresolved(name)));
        }
        let url = private_url(&url).map_err(|why| anyhow!("{name}: {why}"))?;
        Ok(Some(Hook::new(name, url)?))
    }

    pub fn arm_share(&self) -> Result<u32> {
        let share =
            given(&self.arm_share).map_or(Some(80), |share| share.trim().parse().ok().filter(|share| *share > 0));
        share.context("JANITOR_ARM_SHARE must be a whole number above 0")
    }

    /// Never empty.
    pub fn signal_queues(&self) -> Result<Vec<String>> {
        let names = given(&self.signal_queues)
            .unwrap_or("backoff-signals")
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let names: Vec<_> = names.map(str::to_owned).collect();
        ensure!(!names.is_empty(), "JANITOR_SIGNAL_QUEUES names no queue");
        for name in &names {
            let is_word = |word: &str| {
                !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
            };
            let valid = (3..=63).contains(&name.len()) && name.split('-').all(is_word);
            ensure!(
                valid,
                "JANITOR_SIGNAL_QUEUES: `{name}` must be 3 to 63 lower-case letters, digits and single hyphens"
            );
            let is_own = name.starts_with(WORK_QUEUE) || name.starts_with(INTAKE_QUEUE);
            ensure!(!is_own, "JANITOR_SIGNAL_QUEUES: `{name}` is the janitor's own");
        }
        Ok(names)
    }

    pub fn listen(&self) -> Result<SocketAddr> {
        let text = given(&self.listen).unwrap_or("127.0.0.1:7071").trim();
        text.replace("localhost:", "127.0.0.1:")
            .parse()
            .map_err(|_| anyhow!("JANITOR_LISTEN is `{text}`, but must be like 127.0.0.1:7071"))
    }

    pub fn url(&self) -> Option<&str> {
        given(&self.url)
    }

    pub fn state_folder(&self) -> Result<PathBuf> {
        if self.sandbox { self.sandbox_folder() } else { self.own_folder() }
    }

    pub fn sandbox_folder(&self) -> Result<PathBuf> {
        Ok(self.own_folder()?.join("sandbox"))
    }

    fn own_folder(&self) -> Result<PathBuf> {
        let usual = || dirs::data_local_dir().map(|data| data.join("vm-janitor"));
        given(&self.state_dir)
            .map(PathBuf::from)
            .or_else(usual)
            .context("there is no data folder; set JANITOR_STATE_DIR")
    }

    /// The storage account that this setting names. The sandbox never touches real storage.
    pub fn storage(&self, setting: &str) -> Result<Option<Account>> {
        if self.sandbox { Ok(None) } else { Account::from_settings(setting, variable).map_err(|why| anyhow!(why)) }
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        given(&self.arm_endpoint)
            .unwrap_or(Endpoint::PUBLIC)
            .parse()
            .map_err(|why| anyhow!("JANITOR_ARM_ENDPOINT: {why}"))
    }

    pub fn price_list(&self) -> Result<PriceList> {
        let url = private_url(given(&self.prices_endpoint).unwrap_or(PriceList::PUBLIC));
        Ok(PriceList::at(url.map_err(|why| anyhow!("JANITOR_PRICES_ENDPOINT: {why}"))?)?)
    }

    pub fn credential(&self) -> Result<Source> {
        let unknown =
            |name| anyhow!("JANITOR_CREDENTIAL is `{name}`, but must be one of {}", Source::VARIANTS.join(", "));
        let named = given(&self.credential).map(|name| name.trim().parse().map_err(|_| unknown(name))).transpose()?;
        Source::choose(named, |name| variable(name).is_some()).map_err(|why| anyhow!(why))
    }
}
