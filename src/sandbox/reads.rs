//! The simulated subscription's answers to GET.

use serde_json::{Value, json};

use super::{
    render::{subnets, view},
    sign_in::TENANT,
    world::{
        Body, DISKS, IPS, LOCATION, NETWORKS, NICS, NSGS, Reply, Request, Resource, SETS, SIZES, SUBSCRIPTION, VMS,
        World, after, scatter,
    },
};

/// Whether a path is that of a list, a resource or an action of a kind that exists here.
pub(super) fn is_simulated(path: &str) -> bool {
    let rest = path.split_once("/providers/").map_or("", |(_, rest)| rest);
    let kinds = [VMS, SETS, DISKS, NICS, IPS, NSGS, NETWORKS, "Microsoft.ContainerService/managedClusters"];
    let is_of = |kind: &&str| format!("{rest}/").starts_with(&format!("{}/", kind.to_lowercase()));
    kinds.iter().any(is_of) && !rest.contains("/subnets/")
}

impl World {
    pub(super) fn read(&self, request: &Request<'_>) -> Reply {
        let path = request.path();
        if self
            .conditions
            .missing_groups
            .iter()
            .any(|group| format!("{path}/").starts_with(&format!("{}/", group.to_lowercase())))
        {
            return Reply::error(404, "ResourceGroupNotFound");
        }
        let with_view = request.query("$expand").is_some_and(|expand| expand == "instanceView");
        if let Some(resource) = self.get(&path) {
            return Reply::ok(self.render(resource, with_view));
        }
        let (scope, rest) = path.split_once("/providers/").or(path.rsplit_once('/')).unwrap_or_default();
        let conditions = &self.conditions;
        let near = |id: &&String| scope.starts_with(&id.to_lowercase()) || id.to_lowercase().starts_with(scope);
        let whole = |items: Vec<Value>| Reply::ok(json!({ "value": items }));
        match rest.split('/').collect::<Vec<_>>()[..] {
            ["subscriptions"] if scope.is_empty() => {
                let id = format!("/subscriptions/{SUBSCRIPTION}");
                whole(vec![
                    json!({ "id": id, "subscriptionId": SUBSCRIPTION, "displayName": "Sandbox", "state": "Enabled", "tenantId": TENANT }),
                ])
            }
            [_] if scope.ends_with("/resourcegroups") => self.read_group(&path),
            [_, "deployments"] => whole(self.list_deployments(scope, request.now)),
            [_, "virtualmachinescalesets", .., "networkinterfaces"] => self.instance_nics(request, &path),
            [_, "deployments", _] => self.read_deployment(&path, request.now),
            ["operations"] if scope.contains("/deployments/") => self.read_deployment(&path, request.now),
            [_, "managedclusters", _, "agentpools", ..] => self.read_node_pool(&path),
            ["resources"] => self.all_resources(request, scope),
            [_, "locations", _, "operations" | "diskoperations" | "operationresults", name] => self.poll(name, request),
            [_, "locations", _, "usages"] => whole(self.usages()),
            [_, "skus"] => whole(self.skus(request)),
            [_, "eventtypes", "management", "values"] => self.activity_log(request),
            [.., "permissions"] => whole(vec![json!({ "actions": ["*"], "notActions": conditions.not_actions })]),
            [_, "locks"] => whole(
                conditions
                    .locks
                    .iter()
                    .filter(near)
                    .map(|id| json!({ "id": format!("{id}/providers/Microsoft.Authorization/locks/keep") }))
                    .collect(),
            ),
            [_, "denyassignments"] => {
                whole(conditions.deny_assignments.iter().filter(near).map(|_| deny_assignment()).collect())
            }
            [_, "virtualmachinescalesets", _, "virtualmachines"] => match self
                .get(path.trim_end_matches("/virtualmachines"))
            {
                Some(Resource { body: Body::ScaleSet { flexible: true, .. }, .. }) => Reply::error(400, "BadRequest"),
                Some(set) => {
                    self.page(request, conditions.page_size, self.members(&set.id), |it| self.render(it, with_view))
                }
                None => Reply::error(404, "ResourceNotFound"),
            },
            [_, _] if is_simulated(&path) => self.collection(request, scope, rest, with_view),
            [_, _, _] if is_simulated(&path) => Reply::error(404, "ResourceNotFound"),
            [_, "virtualmachines", _, "instanceview"] => {
                found(self.get(path.trim_end_matches("/instanceview")).and_then(Resource::machine).map(view))
            }
            [_, "virtualnetworks", _, "subnets", name] => {
                let network = path.rsplit_once("/subnets/").and_then(|(network, _)| self.get(network));
                let is_it = |subnet: &Value| subnet["name"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(name));
                found(network.into_iter().flat_map(subnets).find(is_it))
            }
            // Every image exists, in one version.
            [_, "locations", _, "publishers", .., "versions"] => Reply::ok(json!([image(&format!("{path}/1.0.0"))])),
            [_, "locations", _, "publishers", .., "versions", _] => Reply::ok(image(&path)),
            [_, _, _, "virtualmachines", name] => self.flexible_member(&path, name),
            _ => Reply::not_simulated(&format!("GET {path}")),
        }
    }

    fn read_group(&self, path: &str) -> Reply {
        let managed_by = self.clusters.get(path).map(|cluster| &cluster.id);
        Reply::ok(
            json!({ "id": path, "location": LOCATION, "managedBy": managed_by, "tags": self.group_tags.get(path) }),
        )
    }

    /// Of a Uniform set, or of one instance.
    fn instance_nics(&self, request: &Request<'_>, path: &str) -> Reply {
        let Some(owner) = self.get(path.trim_end_matches("/networkinterfaces")) else {
            return Reply::error(404, "NotFound");
        };
        let nic = |instance: &Resource| {
            let mac = instance.has_mac.then_some("00-0D-3A-00-00-00");
            json!({ "id": format!("{}/networkInterfaces/primary", instance.id), "properties": { "macAddress": mac } })
        };
        if owner.is_instance() {
            return Reply::ok(json!({ "value": [nic(owner)] }));
        }
        self.page(
            request,
            self.conditions.page_size,
            self.members(&owner.id).filter(|it| !self.is_dropped(it, request)),
            nic,
        )
    }

    fn is_dropped(&self, resource: &Resource, request: &Request<'_>) -> bool {
        scatter((&resource.uid, request.now)).checked_rem(self.conditions.list_drops_one_in) == Some(0)
    }

    fn all_resources(&self, request: &Request<'_>, scope: &str) -> Reply {
        let filter = request.query("$filter").unwrap_or_default();
        let (tag, group) = (quoted_after(&filter, "tagName eq "), quoted_after(&filter, "resourceGroup eq "));
        let scope = group.map_or(scope.to_owned(), |group| format!("{scope}/resourcegroups/{}", group.to_lowercase()));
        let wanted = self.listed(request, &scope).filter(|it| tag.as_ref().is_none_or(|tag| it.tags.contains_key(tag)));
        let expanded = request.query("$expand").unwrap_or_default();
        self.page(request, 1000, wanted, |it| {
            let changed = expanded.contains("changedTime").then(|| it.holder_changed.unwrap_or(it.created));
            json!({ "id": it.id, "name": it.name(), "createdTime": expanded.contains("createdTime").then_some(it.created), "changedTime": changed })
        })
    }

    fn collection(&self, request: &Request<'_>, scope: &str, kind: &str, with_view: bool) -> Reply {
        let set = request.query("$filter").and_then(|filter| quoted_after(&filter, "/id' eq "));
        if with_view && set.is_none() {
            return Reply::error(400, "BadRequest");
        }
        let kind = format!("/providers/{kind}/");
        let wanted = |resource: &&Resource| {
            let in_set = |set: &String| {
                resource.machine().and_then(|it| it.set.as_ref()).is_some_and(|id| id.eq_ignore_ascii_case(set))
            };
            !self.is_dropped(resource, request)
                && resource.id.to_lowercase().contains(&kind)
                && set.as_ref().is_none_or(in_set)
        };
        self.page(request, self.conditions.page_size, self.listed(request, scope).filter(wanted), |it| {
            self.render_listed(it, with_view)
        })
    }

    fn flexible_member(&self, path: &str, name: &str) -> Reply {
        let set = path.rsplit_once("/virtualmachines/").and_then(|(set, _)| self.get(set));
        let member = set.and_then(|set| self.members(&set.id).find(|it| it.name().to_lowercase() == name));
        match member.zip(set) {
            Some((member, set)) => Reply::ok(self.render_under_set(member, set)),
            None => Reply::error(404, "ResourceNotFound"),
        }
    }

    /// The top-level resources of a scope that are old enough to be listed, from where the last page ended.
    fn listed<'a>(&'a self, request: &Request<'_>, scope: &str) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let (prefix, now) = (format!("{scope}/"), request.now);
        let from = request.query("$skiptoken").unwrap_or_default().max(prefix.clone());
        let inside = self
            .resources
            .range(from..)
            .take_while(move |(id, _)| id.starts_with(&prefix))
            .map(|(_, resource)| resource);
        inside.filter(move |it| !it.is_instance() && after(it.created, self.conditions.list_lag_ms) <= now)
    }

    /// Pages by id, so that a delete between two pages skips nothing.
    fn page<'a>(
        &self,
        request: &Request<'_>,
        size: usize,
        all: impl Iterator<Item = &'a Resource>,
        render: impl Fn(&Resource) -> Value,
    ) -> Reply {
        let last = request.query("$skiptoken").unwrap_or_default();
        let mut rest = all.filter(|resource| resource.id.to_lowercase() > last);
        let page: Vec<_> = rest.by_ref().take(size.max(1)).collect();
        let next =
            page.last().filter(|_| rest.next().is_some()).map(|last| next_link(request, &last.id.to_lowercase()));
        Reply::ok(json!({ "value": page.into_iter().map(render).collect::<Vec<_>>(), "nextLink": next }))
    }

    /// A location that does not exist has none.
    fn skus(&self, request: &Request<'_>) -> Vec<Value> {
        let asked = request.query("$filter").and_then(|filter| quoted_after(&filter, "location eq "));
        // The burstable series stands for the sizes that can be neither zonal nor spot.
        let is_modest = |name: &str| name.starts_with("Standard_B");
        let sku = |(name, family, vcpus): &(&str, &str, u64)| {
            let restricted = self.conditions.restrictions.iter().filter(|(size, _)| size == name);
            let restriction = |(_, zone): &(String, String)| match zone.as_str() {
                "" => json!({ "type": "Location", "restrictionInfo": { "locations": [LOCATION] } }),
                zone => json!({ "type": "Zone", "restrictionInfo": { "locations": [LOCATION], "zones": [zone] } }),
            };
            json!({
                "resourceType": "virtualMachines",
                "name": name,
                "family": family,
                "locations": [LOCATION],
                "capabilities": [
                    { "name": "vCPUs", "value": vcpus.to_string() },
                    { "name": "LowPriorityCapable", "value": if is_modest(name) { "False" } else { "True" } },
                ],
                "locationInfo": [{ "location": LOCATION, "zones": if is_modest(name) { vec![] } else { vec!["2", "3", "1"] } }],
                "restrictions": restricted.map(restriction).collect::<Vec<_>>(),
            })
        };
        SIZES.iter().filter(|_| asked.as_ref().is_none_or(|it| it == LOCATION)).map(sku).collect()
    }

    fn usages(&self) -> Vec<Value> {
        let families = SIZES.iter().map(|(_, family, _)| *family);
        let names: std::collections::BTreeSet<_> = families.chain(["cores", "lowPriorityCores"]).collect();
        let usage = |name| {
            let (used, limit) = self.quota(name);
            json!({ "unit": "Count", "currentValue": used, "limit": limit, "name": { "value": name } })
        };
        names.into_iter().map(usage).collect()
    }

    fn poll(&self, name: &str, request: &Request<'_>) -> Reply {
        let Some(operation) = self.operations.get(name) else { return Reply::error(404, "NotFound") };
        if let Some(error) = operation.fails_with.as_ref().filter(|_| operation.done) {
            return Reply::ok(json!({ "status": "Failed", "error": error, "endTime": operation.due }));
        }
        // Clients would otherwise ask again after 30 s.
        if operation.subjects.is_empty() && !operation.done {
            return Reply {
                headers: vec![("retry-after", "1".into())],
                ..Reply::ok(json!({ "status": "InProgress" }))
            };
        }
        match (&operation.error, operation.done, request.query("monitor").is_some()) {
            (Some(code), _, true) => Reply::error(409, code),
            (None, done, true) => Reply { status: if done { 200 } else { 202 }, headers: Vec::new(), body: None },
            (Some(code), _, false) => {
                let status = if code == "OperationPreempted" { "Canceled" } else { "Failed" };
                Reply::ok(json!({ "status": status, "error": { "code": code } }))
            }
            (None, done, false) => Reply::ok(
                json!({ "status": if done { "Succeeded" } else { "InProgress" }, "endTime": done.then_some(operation.due) }),
            ),
        }
    }
}

pub(super) fn next_link(request: &Request<'_>, token: &str) -> String {
    let mut url = request.url.clone();
    let kept = request.url.query_pairs().filter(|(key, _)| key != "$skiptoken");
    url.query_pairs_mut().clear().extend_pairs(kept).append_pair("$skiptoken", token);
    url.into()
}

pub(super) fn quoted_after(filter: &str, marker: &str) -> Option<String> {
    filter.split_once(marker)?.1.split('\'').nth(1).map(str::to_owned)
}

fn found(body: Option<Value>) -> Reply {
    body.map_or(Reply::error(404, "ResourceNotFound"), Reply::ok)
}

fn image(id: &str) -> Value {
    let properties =
        json!({ "hyperVGeneration": "V2", "osDiskImage": { "operatingSystem": "Linux" }, "dataDiskImages": [] });
    json!({ "id": id, "name": id.rsplit('/').next(), "location": LOCATION, "properties": properties })
}

fn deny_assignment() -> Value {
    json!({ "properties": {
        "denyAssignmentName": "lockdown",
        "permissions": [{ "actions": ["*"], "notActions": ["*/read"] }],
        "principals": [{ "id": "00000000-0000-0000-0000-000000000000" }],
    }})
}
