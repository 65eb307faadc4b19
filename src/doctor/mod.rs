//! Checks everything that a janitor depends on, and says how to mend what is wrong. It changes no Azure resource.

mod liveness;
mod report;
mod rights;

use std::sync::Arc;

pub use self::report::{Check, Report, Status};
use crate::{azure::Arm, engine::Engine, ports::StoreError, rules::warnings};

pub struct Doctor {
    pub engine: Arc<Engine>,
    pub arm: Arc<Arm>,
    /// For people: which kind of credential is in use, and where state is kept.
    pub credential: String,
    pub storage: String,
}

#[derive(Clone, Copy)]
pub enum Asker {
    RunningJanitor,
    Command,
}

impl Doctor {
    pub async fn run_checks(&self, asker: Asker) -> Report {
        let (mut report, policy) = (Report::default(), &self.engine.policy);
        report.add("version", Status::Ok, concat!("vm-janitor ", env!("CARGO_PKG_VERSION")), "");
        match policy.fallback {
            Some(_) => report.add(
                "policy",
                Status::Warning,
                "there is none, so everything is in report mode and no scope is checked",
                "Set JANITOR_POLICY_FILE; `vm-janitor scan` writes a starter.",
            ),
            None => report.add("policy", Status::Ok, format!("it is valid; scopes: {}", policy.scopes.len()), ""),
        }
        for warning in warnings::futile(policy) {
            report.add("policy", Status::Warning, warning, "Change that key, or the scope's mode.");
        }
        let remedy =
            |role| format!("Check AzureWebJobsStorage and the network, and give the identity {role} on the account.");
        report.result(
            "storage",
            self.engine.probe.store().await.map(|()| self.storage.clone()),
            &remedy("Storage Blob Data Owner"),
        );
        report.result(
            "queues",
            self.engine.probe.queues().await.map(|names| names.join(", ")),
            &remedy("Storage Queue Data Contributor"),
        );
        if let Some(mailbox) = &self.engine.second_mailbox {
            report.result(
                "intake storage",
                mailbox.probe().await.map(|()| "its queue can be read".to_owned()),
                "Check JANITOR_INTAKE_STORAGE and the network, and give the identity Storage Queue Data Contributor on that account.",
            );
        }
        self.check_hooks(&mut report).await;
        self.check_records(&mut report).await;
        if let Err(error) = self.check_liveness(&mut report, asker).await {
            tracing::debug!(%error, "could not tell whether the janitor is alive");
        }
        for pause in self.engine.control.pauses().await.unwrap_or_default() {
            report.add("pause", Status::Warning, pause.to_string(), "Run `vm-janitor resume` when its reason is over.");
        }

        let principal = self.arm.principal().await;
        report.principal = principal.clone().ok().flatten();
        let who = format!("{}, principal {}", self.credential, report.principal.as_deref().unwrap_or("unknown"));
        report.result(
            "credential",
            principal.clone().map(|_| who),
            "Mend that, or choose another with JANITOR_CREDENTIAL.",
        );
        if principal.is_ok() {
            self.check_rights(&mut report).await;
        }
        report
    }

    /// A webhook or a chat can answer a probe and still refuse messages, which only the last send shows.
    async fn check_hooks(&self, report: &mut Report) {
        let outages = self.engine.outages.list().await.unwrap_or_default();
        for (name, reached) in self.engine.probe.hooks().await {
            let outage = outages.iter().find(|(other, _)| other == name).and_then(|(_, outage)| outage.as_ref());
            let result = match outage {
                Some(outage) => {
                    Err(format!("sends have failed since {}: {}", outage.since.format("%FT%TZ"), outage.error))
                }
                None => reached.map(|()| "it can be reached".to_owned()).map_err(|error| error.to_string()),
            };
            report.result(name, result, "Check that URL and the network. Each sweep tries again what is pending.");
        }
    }

    async fn check_records(&self, report: &mut Report) {
        match self.engine.inspector.unreadable().await {
            Ok(errors) if errors.is_empty() => report.add("records", Status::Ok, "all that were tried can be read", ""),
            Ok(errors) => errors.iter().for_each(|it| report.add("records", Status::Failed, it.to_string(), &mend(it))),
            Err(error) => report.add("records", Status::Warning, error.to_string(), "Mend the storage first."),
        }
    }
}

/// What to do about a record that cannot be read.
fn mend(error: &StoreError) -> String {
    let StoreError::Corrupt { key, .. } = error else {
        return "Run the release that wrote it, or a later one.".into();
    };
    let meanwhile = match key.split('/').next() {
        Some("control") => "Until then nothing is deleted; afterwards, pause again if you had.",
        Some("cases") => {
            "Until then its resource is left alone; tag that vm-janitor-keep first if a start of it has failed."
        }
        _ => "Until then a spare record serves.",
    };
    format!(
        "Restore it, or delete it: the blob {key} of the container vm-janitor, or that key's row of `records` in \
         janitor.sqlite. {meanwhile}"
    )
}
