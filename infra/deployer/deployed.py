"""What is deployed now. It is read from the app itself, because Azure prunes the history of deployments."""

import json
from dataclasses import dataclass, field
from typing import Any

from .cli import Azure

POLICY = "JANITOR_POLICY_TOML"
OPTIONS = "JANITOR_DEPLOYED_WITH"
# The settings that app.bicep makes itself.
MANAGED = ("APPLICATIONINSIGHTS_", "AZURE_CLIENT_ID", "AzureWebJobsStorage__", "JANITOR_ARM_ENDPOINT", POLICY, OPTIONS)


@dataclass
class Deployed:
    app: str = ""
    location: str = ""
    policy: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    # The account with a shared key, if there is one.
    dead_letters: str = ""


def read(az: Azure, name: str, home: str) -> Deployed:
    here = ["--subscription", home]
    if not az.read("group", "exists", "--name", name, *here):
        return Deployed()
    resources = az.read("resource", "list", "--resource-group", name, *here)

    def find(kind: str, start: str) -> dict[str, str]:
        return next((it for it in resources if it["type"].lower() == kind and it["name"].startswith(start)), {})

    app = find("microsoft.web/sites", f"{name}-")
    if not app:
        return Deployed()
    listed = az.read("functionapp", "config", "appsettings", "list", *site(name, app["name"], home))
    settings = {it["name"]: it["value"] for it in listed}
    if OPTIONS in settings:
        options = json.loads(settings[OPTIONS])
    else:
        options = {"alertEmail": alert_email(az, find("microsoft.insights/actiongroups", name))}
    # The main account's name has 20 characters, and can begin the same way.
    accounts = (it for it in resources if it["type"].lower() == "microsoft.storage/storageaccounts")
    dead_letters = next((it["name"] for it in accounts if it["name"][:-13] == "janitordl"), "")
    managed = (*MANAGED, *options.get("secrets", {}))
    return Deployed(
        app=app["name"],
        location=app["location"].replace(" ", "").lower(),
        policy=settings.get(POLICY, ""),
        options=options,
        settings={key: value for key, value in settings.items() if not key.startswith(managed)},
        dead_letters=dead_letters,
    )


def alert_email(az: Azure, action_group: dict[str, str]) -> str:
    if not action_group:
        return ""
    receivers = az.read("resource", "show", "--ids", action_group["id"])["properties"].get("emailReceivers") or []
    return str(receivers[0]["emailAddress"]) if receivers else ""


def site(name: str, app: str, home: str) -> list[str]:
    return ["--resource-group", name, "--name", app, "--subscription", home]


def subscriptions_in_history(az: Azure, name: str, home: str) -> set[str]:
    """Those that the last deployment gave rights in, if Azure still has it. The app may have been deleted since."""
    last = [it for it in az.read("deployment", "sub", "list", "--subscription", home) if it["name"] == name]
    given = [(it["properties"].get("parameters") or {}).get("access", {}).get("value", []) for it in last]
    return {watched["subscription"] for access in given for watched in access}
