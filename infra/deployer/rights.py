"""From a policy's scopes to role assignments: which are needed, what they allow, and taking the rest away."""

import re
from dataclasses import dataclass
from typing import Any

from .cli import Azure, warn

Scope = dict[str, Any]

# For each role of roles.json.
ALLOWS = {
    "subscription": "read the Activity Log, sizes, quotas and the progress of operations",
    "read": "read VMs, scale sets, disks, NICs, public IPs, NSGs, deployments and locks",
    "delete": "DELETE VMs, scale set instances, disks, NICs and public IPs",
    "deallocate": "DEALLOCATE VMs and scale set instances",
    "nsg": "DELETE network security groups",
    "aks-read": "read node pools",
    "aks-delete": "DELETE the machines of node pools",
}


@dataclass(frozen=True)
class Grant:
    """A role of roles.json, on an AKS cluster, on a resource group or, with neither, on the whole subscription."""

    role: str
    group: str
    cluster: str = ""


def subscription_of(scope: Scope) -> str:
    return str(scope["path"].split("/")[2])


def group_of(scope: Scope) -> str:
    return "".join(scope["path"].split("/")[4:])


def plan(az: Azure, scopes: list[Scope]) -> dict[str, list[Grant]]:
    """By subscription. Only a scope in delete mode gets a role that can change anything."""
    grants: dict[str, list[Grant]] = {}
    for scope in (scope for scope in scopes if scope["mode"] != "ignore"):
        group = group_of(scope)
        if group.endswith("*"):
            warn(f"a role cannot be given on a pattern, so those for {group} are on the whole subscription")
            group = ""
        through_aks = scope["delete_through"] == "aks"
        deletes = scope["mode"] == "delete" and (scope["allow_aks_managed"] or not through_aks)
        needed = {
            "read": True,
            "delete": deletes,
            "deallocate": deletes and scope["deallocate_first"],
            "nsg": deletes and "nsg" in scope["parts"],
        }
        roles = [Grant(role, group) for role, wanted in needed.items() if wanted]
        for cluster in find_clusters(az, scope, scopes) if through_aks else []:
            on_cluster = ["aks-read", "aks-delete"] if scope["mode"] == "delete" else ["aks-read"]
            roles += [Grant(role, cluster["resourceGroup"], cluster["name"]) for role in on_cluster]
        granted = grants.setdefault(subscription_of(scope), [Grant("subscription", "")])
        granted += [role for role in roles if role not in granted]
    return grants


def find_clusters(az: Azure, scope: Scope, scopes: list[Scope]) -> list[dict[str, Any]]:
    """Those whose node group the scope governs. The cluster is asked, since anyone can set a group's `managedBy`."""
    subscription = subscription_of(scope)
    beside = [it for it in scopes if subscription_of(it) == subscription]
    listed = az.read("aks", "list", "--subscription", subscription)
    clusters = [it for it in listed if governing(it["nodeResourceGroup"].lower(), beside) is scope]
    if not clusters:
        warn(f"no AKS cluster has its nodes in {scope['path']}, so no node there can go")
    return clusters


def governing(group: str, scopes: list[Scope]) -> Scope | None:
    """The group's own scope, else the longest pattern that fits it, else the subscription's."""
    by_name = {group_of(scope).lower(): scope for scope in scopes}
    names = [group, *(f"{group[:length]}*" for length in range(len(group), 0, -1)), ""]
    return next((by_name[name] for name in names if name in by_name), None)


def scope_id(subscription: str, group: str) -> str:
    return f"/subscriptions/{subscription}" + (f"/resourceGroups/{group}" if group else "")


def place(subscription: str, grant: Grant) -> str:
    cluster = f"/providers/Microsoft.ContainerService/managedClusters/{grant.cluster}" if grant.cluster else ""
    return scope_id(subscription, grant.group) + cluster


def tell(grants: dict[str, list[Grant]], options: dict[str, Any]) -> None:
    print("# The janitor's identity may:")
    for subscription, granted in grants.items():
        for grant in granted:
            where = place(subscription, grant) if grant.group else f"all of {scope_id(subscription, '')}"
            print(f"#   {ALLOWS[grant.role]}, in {where}")
    for secret in options["secrets"].values():
        print(f"#   read the secret {secret}")
    print("#   read and write its own storage account")
    to_queue = ", and add events to its intake queue" if options["intake"] == "queue" else ""
    print(f"# Each system topic's identity may write dead letters to that account{to_queue}.")


def is_ours(role: str, name: str, subscription: str) -> bool:
    return bool(re.fullmatch(rf"{name} [\w-]+ \({subscription}\)", role))


def definitions(az: Azure, name: str, subscription: str) -> list[str]:
    listed = az.read("role", "definition", "list", "--custom-role-only", "true", "--subscription", subscription)
    return [role["name"] for role in listed if is_ours(role["roleName"], name, subscription)]


def revoke(az: Azure, name: str, subscription: str, keep: list[Grant]) -> None:
    """A deployment only adds, so a scope that has left delete mode would otherwise keep its role."""
    wanted = {(f"{name} {it.role} ({subscription})", place(subscription, it).lower()) for it in keep}
    for assignment in az.read("role", "assignment", "list", "--all", "--subscription", subscription):
        role = assignment.get("roleDefinitionName") or ""
        if is_ours(role, name, subscription) and (role, assignment["scope"].lower()) not in wanted:
            print(f"# It loses the role `{role}` in {assignment['scope']}")
            az.change("role", "assignment", "delete", "--ids", assignment["id"])


def revoke_secrets(az: Azure, name: str, home: str, secrets: set[str]) -> None:
    for secret in sorted(secrets):
        identity = az.read("identity", "show", "--resource-group", name, "--name", name, "--subscription", home)
        print(f"# It loses the secret {secret}")
        az.change("role", "assignment", "delete", "--assignee", identity["principalId"], "--scope", secret)
