//! Checks everything that a janitor depends on, and says how to mend what is wrong. It changes no Azure resource.

use std::{collections::BTreeSet, fmt::Display, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    azure::{
        Arm,
        access::Denial,
        actions::{Role, actions_of},
    },
    engine::Engine,
    model::{
        aks::POOL_TAG,
        id::{Kind, ResourceId, ScopePath},
        kind::PartKind,
        policy::{Mode, Route, Scope},
    },
    ports::{Cloud, CloudError, CloudResult, StoreError},
    rules::warnings,
};

pub struct Doctor {
    pub engine: Arc<Engine>,
    pub arm: Arc<Arm>,
    /// For people: which kind of credential is in use, and where state is kept.
    pub credential: String,
    pub storage: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub ok: bool,
    /// The object id whose rights were checked.
    pub principal: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

impl Report {
    pub fn add(&mut self, name: &str, status: Status, detail: impl Into<String>, remedy: &str) {
        let remedy = (status != Status::Ok).then(|| remedy.to_owned());
        self.checks.push(Check { name: name.to_owned(), status, detail: detail.into(), remedy });
        self.ok = self.checks.iter().all(|check| check.status != Status::Failed);
    }

    fn result(&mut self, name: &str, result: Result<String, impl ToString>, remedy: &str) {
        match result {
            Ok(detail) => self.add(name, Status::Ok, detail, remedy),
            Err(error) => self.add(name, Status::Failed, error.to_string(), remedy),
        }
    }
}

impl Doctor {
    pub async fn run_checks(&self) -> Report {
        let (mut report, policy) = (Report::default(), &self.engine.policy);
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
        self.check_hooks(&mut report).await;
        self.check_records(&mut report).await;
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
            let mut subscriptions = BTreeSet::new();
            for (path, scope) in policy.listed().filter(|(_, scope)| scope.mode != Mode::Ignore) {
                if subscriptions.insert(path.subscription()) {
                    self.check_role(&mut report, &path.whole_subscription(), Role::Subscription).await;
                }
                self.check_scope(&mut report, path, scope).await;
            }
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

    async fn check_scope(&self, report: &mut Report, path: &ScopePath, scope: &Scope) {
        let deletes = scope.mode == Mode::Delete && scope.deletes_directly();
        let roles = [
            (Role::Read, true),
            (Role::Delete, deletes),
            (Role::Deallocate, deletes && scope.deallocate_first),
            (Role::Nsg, deletes && scope.parts.contains(&PartKind::Nsg)),
        ];
        for (role, _) in roles.into_iter().filter(|(_, needed)| *needed) {
            self.check_role(report, path, role).await;
        }
        if scope.delete_through == Route::Aks {
            match self.node_groups(path).await {
                Ok(groups) => self.check_clusters(report, &groups, scope).await,
                Err(error) => unreadable(report, &format!("node groups in {path}"), &error),
            }
        }
        let severity = if deletes { Status::Failed } else { Status::Warning };
        let name = format!("locks on {path}");
        match self.arm.locks(path).await.map(|locks| locks_in_the_way(locks, path)) {
            Ok(locks) if locks.is_empty() => report.add(&name, Status::Ok, "none is in the way", ""),
            Ok(locks) => {
                let status = if locks.iter().any(|(_, covers_all)| *covers_all) { severity } else { Status::Warning };
                let ids: Vec<_> = locks.into_iter().map(|(id, _)| id).collect();
                report.add(
                    &name,
                    status,
                    format!("deletes are stopped by {}", ids.join(", ")),
                    "Remove the lock with `az lock delete --ids`, or leave that scope in report mode.",
                );
            }
            Err(error) => unreadable(report, &name, &error),
        }
        let name = format!("deny assignments on {path}");
        match self.arm.denials(path, report.principal.as_deref()).await {
            Ok(denials) => {
                let denies = |denial: &&Denial| {
                    actions_of(Role::Delete).iter().any(|action| denial.permissions.iter().any(|it| it.covers(action)))
                };
                match denials.iter().find(denies) {
                    Some(denial) => report.add(
                        &name,
                        severity,
                        format!("`{}` denies deletes", denial.name),
                        "Lift it (on AKS, the node group's lockdown), or leave the scope in report mode.",
                    ),
                    None => report.add(&name, Status::Ok, "none is in the way", ""),
                }
            }
            Err(error) => unreadable(report, &name, &error),
        }
    }

    /// The scope itself if it is a group, and else the groups that it governs and that have a node pool.
    async fn node_groups(&self, path: &ScopePath) -> CloudResult<Vec<ScopePath>> {
        if path.group().is_some() {
            return Ok(vec![path.clone()]);
        }
        let is_governed = |id| self.engine.policy.scope(id).is_some_and(|scope| scope.path.as_ref() == Some(path));
        let sets = self.arm.scale_sets(path).await?;
        let pools = sets.iter().filter(|set| set.tags.get(POOL_TAG).is_some() && is_governed(&set.id));
        let mut groups: Vec<_> = pools.map(|set| set.id.group_path()).collect();
        groups.sort_by_key(ScopePath::folded);
        groups.dedup();
        Ok(groups)
    }

    async fn check_clusters(&self, report: &mut Report, node_groups: &[ScopePath], scope: &Scope) {
        for group in node_groups {
            let name = format!("the cluster of {group}");
            match self.arm.cluster(group).await {
                Ok(Some(cluster)) => {
                    self.check_role(report, &cluster, Role::AksRead).await;
                    if scope.mode == Mode::Delete {
                        self.check_role(report, &cluster, Role::AksDelete).await;
                    }
                }
                Ok(None) => report.add(
                    &name,
                    Status::Failed,
                    "its managedBy names no AKS cluster of this subscription",
                    "Give the scope the cluster's node group: `az aks show --query nodeResourceGroup`.",
                ),
                Err(error) => unreadable(report, &name, &error),
            }
        }
    }

    async fn check_role(&self, report: &mut Report, path: &impl Display, role: Role) {
        let granted = self.arm.permissions(path).await.map_err(|error| error.to_string()).and_then(|permissions| {
            let missing: Vec<_> =
                actions_of(role).into_iter().filter(|action| !permissions.iter().any(|it| it.covers(action))).collect();
            match (missing.is_empty(), permissions.is_empty()) {
                (true, _) => Ok("all granted".to_owned()),
                (false, true) => Err("the scope does not exist, or nothing is granted on it".to_owned()),
                (false, false) => Err(format!("missing {}", missing.join(", "))),
            }
        });
        let remedy = format!(
            "Run infra/deploy with this policy, or assign the principal the `{role}` role of infra/roles.json there. A new assignment can take ten minutes."
        );
        report.result(&format!("{role} rights on {path}"), granted, &remedy);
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

/// The locks on anything that the janitor might delete, each with whether it covers the whole scope.
fn locks_in_the_way(locks: Vec<String>, path: &ScopePath) -> Vec<(String, bool)> {
    let judge = |lock: String| {
        let locked = lock.to_lowercase().split("/providers/microsoft.authorization/locks/").next()?.to_owned();
        match locked.parse::<ScopePath>() {
            Ok(locked) => (locked.covers(path) || path.covers(&locked)).then(|| (lock, locked.covers(path))),
            Err(_) => {
                locked.parse::<ResourceId>().ok().filter(|id| id.kind() != Kind::Deployment).map(|_| (lock, false))
            }
        }
    };
    locks.into_iter().filter_map(judge).collect()
}

fn unreadable(report: &mut Report, name: &str, error: &CloudError) {
    report.add(
        name,
        Status::Warning,
        format!("they could not be read: {error}"),
        "Assign the principal the `read` role of infra/roles.json.",
    );
}
