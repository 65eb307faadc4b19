#!/usr/bin/env python3
"""Enough of the Azure CLI for infra/deploy. It keeps a subscription's state in $HOME/azure.json."""

import json
import os
import sys
from pathlib import Path
from typing import Any

HOME = "00000000-0000-0000-0000-000000000001"
OUTPUTS = ["appName", "intakeId", "url", "principalId", "deadLetterAccountId", "actionGroupId"]

file = Path(os.environ["HOME"]) / "azure.json"
state: dict[str, Any] = json.loads(file.read_text())
command = " ".join(sys.argv[1:]).split(" --")[0]


def flag(name: str) -> str:
    return sys.argv[sys.argv.index(f"--{name}") + 1]


def change() -> Any:
    if state["flaky"] == command:
        state["flaky"] = None
        sys.exit("not yet")
    given = json.loads(Path(flag("parameters")[1:]).read_text())["parameters"] if "--parameters" in sys.argv else {}
    values = {name: it["value"] for name, it in given.items()}
    state["changes"].append({"command": command, "arguments": sys.argv[1:], "values": values})
    if command == "role assignment delete":
        del state["assignments"][flag("ids")]
    if command == "deployment sub delete":
        state["deployments"] = []
    if command == "deployment sub create":
        state["deployments"] = [{"name": flag("name"), "properties": {"parameters": given}}]
        for grant in values["access"][0]["grants"]:
            scope = f"/subscriptions/{HOME}" + (f"/resourcegroups/{grant['group']}" if grant["group"] else "")
            if grant["cluster"]:
                scope += f"/providers/Microsoft.ContainerService/managedClusters/{grant['cluster']}"
            role = f"{values['name']} {grant['role']} ({HOME})"
            key = f"{grant['role']} {grant['cluster'] or grant['group']}"
            state["assignments"][key] = {"id": key, "roleDefinitionName": role, "scope": scope}
        return {"properties": {"outputs": {name: {"value": f"the-{name}"} for name in OUTPUTS}}}
    return None


reads = {
    "account show": {"id": HOME},
    "aks list": [{"name": it, "resourceGroup": "clusters", "nodeResourceGroup": f"MC_{it}"} for it in ["prod", "test"]],
    "deployment sub list": state["deployments"],
    "eventgrid system-topic event-subscription list": [{"name": "vm-janitor"}, {"name": "vm-janitor-failures"}],
    "eventgrid system-topic list": state["topics"],
    "group exists": True,
    "role assignment list": list(state["assignments"].values()),
    "role definition list": [{"name": "1", "roleName": f"vm-janitor read ({HOME})"}, {"name": "2", "roleName": "x"}],
}
try:
    print(json.dumps(reads[command] if command in reads else change()))
finally:
    file.write_text(json.dumps(state))
