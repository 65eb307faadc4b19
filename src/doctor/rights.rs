//! Whether the identity may do what each scope calls for, and whether a lock or a deny assignment is in its way.

use std::{collections::BTreeSet, fmt::Display};

use super::{Doctor, Report, Status};
use crate::{
    azure::{
        access::Denial,
        actions::{Level, Role, actions_of},
    },
    model::{
        azure::{Kind, POOL_TAG, ResourceId, ScopePath},
        policy::{Mode, Route, Scope},
    },
    ports::{Cloud, CloudError, CloudResult},
};

impl Doctor {
    pub(super) async fn check_rights(&self, report: &mut Report) {
        let mut subscriptions = BTreeSet::new();
        for (extent, scope) in self.engine.policy.listed() {
            let path = extent.within();
            if !self.check_existence(report, path, scope).await || scope.mode == Mode::Ignore {
                continue;
            }
            // With roles on groups alone, the subscription's permissions cannot be listed. A group inherits them.
            if subscriptions.insert(path.subscription()) {
                self.check_role(report, path, Role::Subscription).await;
            }
            self.check_scope(report, path, scope).await;
        }
    }

    /// A misspelt group that was to be ignored leaves the real one to the scope around it. Says whether it may exist.
    async fn check_existence(&self, report: &mut Report, path: &ScopePath, scope: &Scope) -> bool {
        let name = format!("the group {path}");
        match self.arm.is_missing(path).await {
            Ok(true) => {
                let effect = if scope.mode == Mode::Ignore { "protects" } else { "covers" };
                let remedy = "Mend its path in the policy, or remove that scope.";
                report.add(&name, Status::Failed, format!("it does not exist, so its scope {effect} nothing"), remedy);
                return false;
            }
            // For any other scope, the check of its rights says more.
            Err(error) if scope.mode == Mode::Ignore => {
                report.add(
                    &name,
                    Status::Warning,
                    format!("it could not be read: {error}"),
                    "Check its spelling by hand.",
                );
            }
            Ok(false) | Err(_) => {}
        }
        true
    }

    async fn check_scope(&self, report: &mut Report, path: &ScopePath, scope: &Scope) {
        for role in roles_at(Level::Scope, scope) {
            self.check_role(report, path, role).await;
        }
        if scope.delete_through == Route::Aks {
            match self.node_groups(path, scope).await {
                Ok(groups) => self.check_clusters(report, &groups, scope).await,
                Err(error) => unreadable(report, &format!("node groups in {path}"), &error),
            }
        }
        let deletes = Role::needed_by(scope).contains(&Role::Delete);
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
    async fn node_groups(&self, path: &ScopePath, scope: &Scope) -> CloudResult<Vec<ScopePath>> {
        if path.group().is_some() {
            return Ok(vec![path.clone()]);
        }
        let is_governed = |id| self.engine.policy.scope(id).is_some_and(|it| it.path == scope.path);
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
                    for role in roles_at(Level::Cluster, scope) {
                        self.check_role(report, &cluster, role).await;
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

fn roles_at(level: Level, scope: &Scope) -> Vec<Role> {
    Role::needed_by(scope).into_iter().filter(|role| role.level() == level).collect()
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
