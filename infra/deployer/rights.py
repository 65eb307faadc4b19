"""From the roles that the janitor asks for to assignments: where they go, what they allow, and taking the rest away."""

import re
from dataclasses import dataclass
from typing import Any

from . import janitor
from .cli import Azure, warn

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


def subscription_of(path: str) -> str:
    return path.split("/")[2].lower()


def group_of(path: str) -> str:
    return "".join(path.split("/")[4:])


def plan(az: Azure, checked: dict[str, Any]) -> dict[str, list[Grant]]:
    """By subscription. `checked` is the janitor's answer to `policy check`."""
    grants: dict[str, list[Grant]] = {}
    for role in checked["roles"]:
        if role["role"] == "read" and role["scope"].endswith("*"):
            pattern = group_of(role["scope"])
            warn(f"a role cannot be given on a pattern, so those for {pattern} are on the whole subscription")
        if role["level"] != "cluster":
            grants.setdefault(subscription_of(role["on"]), []).append(Grant(role["role"], group_of(role["on"])))
    for subscription, granted in grants.items():
        granted += cluster_grants(az, checked, subscription)
    return {subscription: list(dict.fromkeys(granted)) for subscription, granted in grants.items()}


def cluster_grants(az: Azure, checked: dict[str, Any], subscription: str) -> list[Grant]:
    """Each cluster is asked for its node group, since anyone can set a group's `managedBy`."""
    on_clusters = (role for role in checked["roles"] if role["level"] == "cluster")
    without_cluster = {role["scope"] for role in on_clusters if subscription_of(role["on"]) == subscription}
    if not without_cluster:
        return []
    grants = []
    for cluster in az.read("aks", "list", "--subscription", subscription):
        nodes = scope_id(subscription, cluster["nodeResourceGroup"])
        for role in janitor.check_text(checked["text"], "--scope", nodes)["roles"]:
            if role["level"] == "cluster":
                grants.append(Grant(role["role"], cluster["resourceGroup"], cluster["name"]))
                without_cluster.discard(role["scope"])
    for path in sorted(without_cluster):
        warn(f"no AKS cluster has its nodes in {path}, so no node there can go")
    return grants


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
    print("#   read and write its own storage account, and the queues of a second one")
    to_queue = ", and events for the intake queue," if options["intake"] == "queue" else ""
    print(f"# Each system topic's identity may write dead letters{to_queue} to that second account alone.")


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
    """Goes by Azure's list, since an earlier run may have revoked one already."""
    for secret in sorted(secrets):
        identity = az.read("identity", "show", "--resource-group", name, "--name", name, "--subscription", home)
        for assignment in az.read("role", "assignment", "list", "--all", "--subscription", subscription_of(secret)):
            if (assignment.get("principalId"), assignment["scope"].lower()) == (
                identity["principalId"],
                secret.lower(),
            ):
                print(f"# It loses the secret {secret}")
                az.change("role", "assignment", "delete", "--ids", assignment["id"])
