#!/usr/bin/env python3
"""Enough of the Azure CLI for infra/deploy. It keeps a subscription's state in $HOME/azure.json."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

HOME = "00000000-0000-0000-0000-000000000001"
OUTPUTS = ["appName", "intakeId", "url", "principalId", "storageAccountId", "deadLetterAccountId", "actionGroupId"]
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


def deploy_main(values: dict[str, Any]) -> Any:
    name = values["name"]
    state["deployments"] = [{"name": name, "properties": {"parameters": {"access": {"value": values["access"]}}}}]
    kinds = {f"{name}-0123456789abc": "Microsoft.Web/sites", name: "microsoft.insights/actiongroups"}
    if values["sharedKeyDeadLetters"]:
        kinds["janitordl0123456789abc"] = "Microsoft.Storage/storageAccounts"
    for resource, kind in kinds.items():
        state["resources"][resource] = {"id": resource, "name": resource, "type": kind, "location": values["location"]}
    own = {"AZURE_CLIENT_ID": "client", "JANITOR_POLICY_TOML": values["policy"]}
    state["settings"] = values["settings"] | dict.fromkeys(values["secrets"], "@Microsoft.KeyVault()") | own
    state["roles"] = [{"name": "1", "roleName": f"{name} read ({HOME})"}]
    for grant in values["access"][0]["grants"]:
        scope = f"/subscriptions/{HOME}" + (f"/resourcegroups/{grant['group']}" if grant["group"] else "")
        if grant["cluster"]:
            scope += f"/providers/Microsoft.ContainerService/managedClusters/{grant['cluster']}"
        key = f"{grant['role']} {grant['cluster'] or grant['group']}"
        state["assignments"][key] = {
            "id": key,
            "roleDefinitionName": f"{name} {grant['role']} ({HOME})",
            "scope": scope,
        }
    outputs = {key: f"the-{key}" for key in OUTPUTS}
    if not values["sharedKeyDeadLetters"]:
        outputs["deadLetterAccountId"] = ""
    return {"properties": {"outputs": {key: {"value": value} for key, value in outputs.items()}}}


def deploy_events(values: dict[str, Any]) -> None:
    name, source = values["name"], values["source"]
    kind = "operations" if source == "failures" else source
    topic = values["existingTopic"] or f"{name}-{kind}"
    if not values["existingTopic"]:
        made = {"id": topic, "name": topic, "resourceGroup": name, "topicType": TOPIC_TYPES[kind]}
        state["topics"][topic] = made | {"source": f"/subscriptions/{HOME}", "identity": {"principalId": "topic"}}
    needs_identity = values["intake"] == "queue" or not values["deadLetterAccountId"]
    if needs_identity and not state["topics"][topic].get("identity", {}).get("principalId"):
        sys.exit("the topic has no system-assigned identity")
    state["deliveries"][f"{topic}/{name}" + ("" if kind == source else f"-{source}")] = values["deadLetterAccountId"]


def change() -> Any:
    if state["flaky"] == command:
        state["flaky"] = None
        sys.exit("not yet")
    if state.get("refused", "nothing") in line:
        sys.exit("refused")
    if state.get("hangs") == command:
        time.sleep(600)
    given = json.loads(Path(flag("parameters")[1:]).read_text())["parameters"] if flag("parameters") else {}
    values = {name: it["value"] for name, it in given.items()}
    state["changes"].append({"command": command, "arguments": sys.argv[1:], "values": values})
    match command:
        case "deployment sub create":
            return deploy_main(values)
        case "deployment group create":
            deploy_events(values)
        case "deployment sub delete":
            state["deployments"] = []
        case "role assignment delete" if flag("ids"):
            del state["assignments"][flag("ids")]
        case "role definition delete":
            state["roles"] = []
        case "eventgrid system-topic event-subscription delete":
            del state["deliveries"][f"{flag('system-topic-name')}/{flag('name')}"]
        case "rest":
            identity = json.loads(flag("body"))["identity"] | {"principalId": "topic"}
            state["topics"][flag("url").partition("?")[0]]["identity"] = identity
    return None


reads = {
    "account show": {"id": HOME},
    "aks list": [{"name": it, "resourceGroup": "clusters", "nodeResourceGroup": f"MC_{it}"} for it in ["prod", "test"]],
    "deployment sub list": state["deployments"],
    "eventgrid system-topic event-subscription list": [
        {"name": it.partition("/")[2]} for it in state["deliveries"] if it.startswith(f"{flag('system-topic-name')}/")
    ],
    "eventgrid system-topic list": list(state["topics"].values()),
    "functionapp config appsettings list": [{"name": key, "value": it} for key, it in state["settings"].items()],
    "group exists": bool(state["resources"]) and not state.get("hides_groups"),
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
