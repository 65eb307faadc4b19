//! What a list of nodes says: where the cluster's machines are, and who is on each pool's roster.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::{
    http::views::Pool,
    model::azure::{Kind, ResourceId, ScopePath},
};

#[derive(Default)]
pub struct Census {
    machines: Vec<ResourceId>,
    /// A node that does not say which machine it is. It could be any pool's member, so no roster is complete.
    pub unplaced: Option<String>,
}

impl Census {
    /// A node counts whatever its condition: to have registered is enough.
    pub fn count(&mut self, node: &Node) {
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default();
        let id = provider_id.strip_prefix("azure://").and_then(|id| id.parse::<ResourceId>().ok());
        let is_no_machine = node.labels().get("type").is_some_and(|it| it == "virtual-kubelet");
        match id.filter(|id| id.kind().is_machine()) {
            Some(id) => self.machines.push(id),
            None if is_no_machine => {}
            None => self.unplaced = Some(node.name_any()),
        }
    }

    /// Adds the resource groups that the nodes are in.
    pub fn add_groups(&self, groups: &mut Vec<ScopePath>) {
        for group in self.machines.iter().map(ResourceId::group_path) {
            if !groups.contains(&group) {
                groups.push(group);
            }
        }
    }

    /// Whether a node shows that the pool is this cluster's. A roster for anyone else's would condemn its members.
    ///
    /// No node can show that of a Flexible pool: its members' ids do not name it, and any VM can be named like one.
    pub fn proves_ours(&self, pool: &Pool) -> bool {
        !pool.flexible && self.candidates(pool).next().is_some()
    }

    /// As provider ids. A Flexible pool gets every VM of its group: an entry too many protects, and harms nothing.
    pub fn roster(&self, pool: &Pool) -> Vec<String> {
        self.candidates(pool).map(|machine| format!("azure://{machine}")).collect()
    }

    fn candidates(&self, pool: &Pool) -> impl Iterator<Item = &ResourceId> {
        self.machines.iter().filter(|machine| match pool.flexible {
            true => machine.kind() == Kind::Vm && machine.group_path() == pool.id.group_path(),
            false => machine.top_level() == pool.id,
        })
    }
}
