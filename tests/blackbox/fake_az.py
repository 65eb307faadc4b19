#!/usr/bin/env python3
"""Enough of the Azure CLI for infra/deploy. It keeps a subscription's state in $HOME/azure.json."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

HOME = "00000000-0000-0000-0000-000000000001"
OUTPUTS = ["appName", "intakeId", "url", "principalId", "storageAccountId", "intakeAccountId", "actionGroupId"]
REGIONS = ["eastus", "westus2", "northeurope"]
TOPIC_TYPES = {
    "operations": "Microsoft.Resources.Subscriptions",
    "health": "Microsoft.ResourceNotifications.HealthResources",
}

file = Path(os.environ["HOME"]) / "azure.json"
state: dict[str, Any] = json.loads(file.read_text())
line = " ".join(sys.argv[1:])
command = line.split(" --")[0]


def flag(name: str) -> str:
    return sys.argv[sys.argv.index(f"--{name}") + 1] if f"--{name}" in sys.argv else ""


def group_location() -> str:
    """The group is where its resources are."""
    return str(next((it["location"] for it in state["resources"].values()), ""))


def make(name: str, kind: str, location: str) -> None:
    state["resources"][name] = {"id": name, "name": name, "type": kind, "location": location}


def record_deployment(name: str, values: dict[str, Any]) -> None:
    """Its name is bound to its first location, even if it failed."""
    for earlier in state["deployments"]:
        if earlier["name"] == name and earlier["location"] != values["location"]:
            sys.exit("InvalidDeploymentLocation")
    others = [it for it in state["deployments"] if it["name"] != name]
    properties = {"parameters": {"access": {"value": values["access"]}}}
    state["deployments"] = [*others, {"name": name, "location": values["location"], "properties": properties}]


def assign(key: str, role: str, scope: str) -> None:
    state["assignments"][key] = {"id": key, "roleDefinitionName": role, "scope": scope, "principalId": "janitor"}


def deploy_main(values: dict[str, Any]) -> Any:
    name, location = values["name"], values["location"]
    record_deployment(name, values)
    if group_location().replace(" ", "").lower() not in ("", location):
        sys.exit("InvalidResourceGroupLocation")
    make(name, "microsoft.insights/actiongroups", location)
    if location == state.get("full_region"):
        sys.exit("SubscriptionIsOverQuotaForSku")
    make(f"{name}-0123456789abc", "Microsoft.Web/sites", location)
    own = {"AZURE_CLIENT_ID": "client", "JANITOR_INTAKE_STORAGE__clientId": "client"}
    references = dict.fromkeys(values["secrets"], "@Microsoft.KeyVault()")
    state["settings"] = values["settings"] | references | own | {"JANITOR_POLICY_TOML": values["policy"]}
    state["shared_keys"] = values["sharedKeyDeadLetters"]
    record_deployment(f"{name}-roles", values)
    state["roles"] = [{"name": "1", "roleName": f"{name} read ({HOME})"}]
    for grant in values["access"][0]["grants"]:
        scope = f"/subscriptions/{HOME}" + (f"/resourcegroups/{grant['group']}" if grant["group"] else "")
        if grant["cluster"]:
            scope += f"/providers/Microsoft.ContainerService/managedClusters/{grant['cluster']}"
        assign(f"{grant['role']} {grant['cluster'] or grant['group']}", f"{name} {grant['role']} ({HOME})", scope)
    for setting, secret in values["secrets"].items():
        assign(f"secret {setting}", "Key Vault Secrets User", secret)
    return {"properties": {"outputs": {key: {"value": f"the-{key}"} for key in OUTPUTS}}}


def deploy_events(values: dict[str, Any]) -> None:
    name, source = values["name"], values["source"]
    kind = "operations" if source == "failures" else source
    topic = values["existingTopic"] or f"{name}-{kind}"
    if not values["existingTopic"]:
        made = {"id": topic, "name": topic, "resourceGroup": name, "topicType": TOPIC_TYPES[kind]}
        state["topics"][topic] = made | {"source": f"/subscriptions/{HOME}", "identity": {"principalId": "topic"}}
    as_topic = values["intake"] == "queue" or values["topicHasIdentity"]
    if as_topic and not state["topics"][topic].get("identity", {}).get("principalId"):
        sys.exit("InvalidTemplate: the topic has no system-assigned identity")
    if not (as_topic or state["shared_keys"]):
        sys.exit("InvalidTemplate: the account takes no shared key")
    if values["intake"] == "function" and not (file.parent / "uploaded.zip").exists():
        sys.exit("the function does not exist")
    state["deliveries"][f"{topic}/{name}" + ("" if kind == source else f"-{source}")] = (
        "identity" if as_topic else "key"
    )


def act(values: dict[str, Any]) -> Any:
    match command:
        case "deployment sub create":
            return deploy_main(values)
        case "deployment group create":
            deploy_events(values)
        case "deployment sub delete":
            state["deployments"] = [it for it in state["deployments"] if it["name"] != flag("name")]
        case "functionapp deployment source config-zip":
            shutil.copy(flag("src"), file.parent / "uploaded.zip")
        case "role assignment delete":
            if not state["assignments"].pop(flag("ids"), None):
                sys.exit("No matched assignments were found to delete")
        case "role definition delete":
            state["roles"] = []
        case "eventgrid system-topic event-subscription delete":
            del state["deliveries"][f"{flag('system-topic-name')}/{flag('name')}"]
        case "resource delete":
            del state["resources"][flag("ids")]
        case "rest" if "identity" in json.loads(flag("body")):
            identity = json.loads(flag("body"))["identity"] | {"principalId": "topic"}
            state["topics"][flag("url").partition("?")[0]]["identity"] = identity
    return None


def change() -> Any:
    """`not_yet` says how often a command fails first, as it does while a role is new."""
    if state["not_yet"].get(command):
        state["not_yet"][command] -= 1
        sys.exit("not yet")
    if state.get("refused", "nothing") in line:
        sys.exit("refused")
    if state.get("hangs") == command:
        time.sleep(600)
    given = json.loads(Path(flag("parameters")[1:]).read_text())["parameters"] if flag("parameters") else {}
    values = {name: it["value"] for name, it in given.items()}
    state["changes"].append({"command": command, "arguments": sys.argv[1:], "values": values})
    return act(values)


reads = {
    "account show": {"id": HOME},
    "aks list": [{"name": it, "resourceGroup": "clusters", "nodeResourceGroup": f"MC_{it}"} for it in ["prod", "test"]],
    "deployment sub list": state["deployments"],
    "eventgrid system-topic event-subscription list": [
        {"name": it.partition("/")[2]} for it in state["deliveries"] if it.startswith(f"{flag('system-topic-name')}/")
    ],
    "eventgrid system-topic list": list(state["topics"].values()),
    "functionapp config appsettings list": [{"name": key, "value": it} for key, it in state["settings"].items()],
    "functionapp list-flexconsumption-locations": [{"name": it} for it in REGIONS],
    "group exists": bool(state["resources"]) and not state.get("hides_groups"),
    "group show": {"location": group_location()},
    "identity show": {"principalId": "janitor"},
    "resource list": list(state["resources"].values()),
    "resource show": {"properties": {"emailReceivers": [{"emailAddress": "ops@example.com"}]}},
    "role assignment list": list(state["assignments"].values()),
    "role definition list": [*state["roles"], {"name": "2", "roleName": "x"}],
}
with (file.parent / "az.jsonl").open("a") as lines:
    print(json.dumps(sys.argv[1:]), file=lines)
try:
    print(json.dumps(reads[command] if command in reads else change()))
finally:
    file.write_text(json.dumps(state))
if len(state["changes"]) == state.get("interrupt_at"):
    os.kill(os.getppid(), signal.SIGKILL)
