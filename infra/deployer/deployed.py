"""What is deployed now. It is read from the app itself, because Azure prunes the history of deployments."""

import json
from dataclasses import dataclass, field
from typing import Any

from .cli import Azure

POLICY = "JANITOR_POLICY_TOML"
OPTIONS = "JANITOR_DEPLOYED_WITH"
INTAKE_STORAGE = "JANITOR_INTAKE_STORAGE"
# The settings that app.bicep makes itself.
MANAGED = (
    "APPLICATIONINSIGHTS_",
    "AZURE_CLIENT_ID",
    "AzureWebJobsStorage",
    "JANITOR_ARM_ENDPOINT",
    INTAKE_STORAGE,
    POLICY,
    OPTIONS,
)


@dataclass
class Deployed:
    # That of its resource group, which a first install that failed can leave without an app.
    location: str = ""
    app: str = ""
    policy: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    has_intake_account: bool = False


def read(az: Azure, name: str, home: str) -> Deployed:
    here = ["--subscription", home]
    if not az.read("group", "exists", "--name", name, *here):
        return Deployed()
    location = region(az.read("group", "show", "--name", name, *here)["location"])
    resources = az.read("resource", "list", "--resource-group", name, *here)

    def find(kind: str, start: str) -> dict[str, str]:
        return next((it for it in resources if it["type"].lower() == kind and it["name"].startswith(start)), {})

    app = find("microsoft.web/sites", f"{name}-")
    if not app:
        return Deployed(location)
    listed = az.read("functionapp", "config", "appsettings", "list", *site(name, app["name"], home))
    settings = {it["name"]: it["value"] for it in listed}
    if OPTIONS in settings:
        options = json.loads(settings[OPTIONS])
    else:
        options = {"alertEmail": alert_email(az, find("microsoft.insights/actiongroups", name))}
    managed = (*MANAGED, *options.get("secrets", {}))
    return Deployed(
        location=location,
        app=app["name"],
        policy=settings.get(POLICY, ""),
        options=options,
        settings={key: value for key, value in settings.items() if not key.startswith(managed)},
        has_intake_account=any(key.startswith(INTAKE_STORAGE) for key in settings),
    )


def region(text: str) -> str:
    """`West US 2` is `westus2`."""
    return text.replace(" ", "").lower()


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
