"""The command line, and the options of main.bicep that it changes."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .cli import Stop

DEFAULTS: dict[str, Any] = {
    "alertEmail": "",
    "actionGroupId": "",
    "workspaceId": "",
    "workspaceName": "",
    "tags": {},
    "secrets": {},
    "alwaysReady": False,
    "intake": "function",
    "subnetId": "",
    "endpointSubnetId": "",
    "dnsZonesGroupId": "",
    "closeStorage": False,
    "sharedKeyDeadLetters": False,
}
SECRETS = {"webhook": "JANITOR_WEBHOOK_URL", "slack": "JANITOR_SLACK_URL", "teams": "JANITOR_TEAMS_URL"}


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("expected NAME=value")
    if value.startswith("[") and value.endswith("]"):
        raise argparse.ArgumentTypeError("Azure would take a value in square brackets for an expression")
    return name, value


def id_of(kind: str) -> Callable[[str], str]:
    """Takes the id of that kind of resource, in which `<name>` is any name, or else nothing."""
    shape = f"/subscriptions/<name>/resourceGroups/<name>{kind and '/providers/'}{kind}"

    def resource_id(text: str) -> str:
        text = text.strip().rstrip("/")
        if text and not re.fullmatch(shape.replace("<name>", r"[\w.()-]+"), text, re.IGNORECASE):
            raise argparse.ArgumentTypeError(f"expected {shape}")
        return text

    return resource_id


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("options", "Each stays as deployed unless it is given. An empty value undoes it.")

    def resource(flag: str, option: str, kind: str, meaning: str) -> None:
        group.add_argument(flag, dest=option, type=id_of(kind), metavar="ID", help=meaning)

    def switch(flag: str, option: str, meaning: str) -> None:
        group.add_argument(flag, dest=option, action=argparse.BooleanOptionalAction, help=meaning)

    subnet = "Microsoft.Network/virtualNetworks/<name>/subnets/<name>"
    group.add_argument("--alert-email", dest="alertEmail", metavar="ADDRESS", help="where alerts are mailed")
    resource("--action-group", "actionGroupId", "Microsoft.Insights/actionGroups/<name>", "send alerts to this one")
    resource("--workspace", "workspaceId", "Microsoft.OperationalInsights/workspaces/<name>", "send logs to this one")
    group.add_argument("--set", type=pair, action="append", default=[], metavar="NAME=value", help="an app setting")
    group.add_argument("--tag", type=pair, action="append", default=[], metavar="NAME=value", help="on all it makes")
    for word, name in SECRETS.items():
        resource(f"--{word}-secret", name, "Microsoft.KeyVault/vaults/<name>/secrets/<name>", f"it has {name}")
    switch("--always-ready", "alwaysReady", "keep it awake, for about $42 a month, or $63 with the intake queue")
    group.add_argument("--intake", choices=["function", "queue"], help="where Event Grid delivers (default: function)")
    resource("--subnet", "subnetId", subnet, "make it private, with the app on this delegated subnet")
    resource("--endpoint-subnet", "endpointSubnetId", subnet, "another subnet, for its private endpoints")
    resource("--dns-zones", "dnsZonesGroupId", "", "the resource group that has your privatelink zones")
    switch("--close-storage", "closeStorage", "with --subnet: disable the storage's public access altogether")


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--policy", type=Path, help="default: as deployed, else report mode in this subscription")
    parser.add_argument("--name", default="vm-janitor", help="of its resource group and roles (default: vm-janitor)")
    parser.add_argument("--location", help="a region with Flex Consumption (default: as deployed, else eastus)")
    parser.add_argument("--subscription", type=str.lower, metavar="ID", help="where it lives (default: az's)")
    parser.add_argument("--package", type=Path, help="deploy this zip rather than the bundle's, or a new build")
    parser.add_argument("--retry-after", type=float, default=30, metavar="SECONDS", help="between tries (default: 30)")
    parser.add_argument("--upload-timeout", type=float, default=600, metavar="SECONDS", help="(default: 600)")
    parser.add_argument(
        "--reused-topic",
        choices=["add-identity", "shared-key"],
        help="for another's system topic that has no identity: give it one, or keep dead letters under a shared key",
    )
    alone = parser.add_mutually_exclusive_group()
    alone.add_argument("--remove", action="store_true", help="take away its event subscriptions and roles")
    alone.add_argument("--code-only", action="store_true", help="upload the package to the app, and nothing else")
    parser.add_argument("--dry-run", action="store_true", help="print the rights and the changes, and make none")
    add_options(parser)
    given = parser.parse_args()
    if not re.fullmatch(r"[a-z][a-z0-9-]{1,28}[a-z0-9]", given.name):
        parser.error("--name must be 3 to 30 lower-case letters, digits and hyphens")
    if given.subscription and not re.fullmatch(r"[0-9a-f-]{36}", given.subscription):
        parser.error("--subscription must be an id, not a name")
    if given.package and not given.package.is_file():
        parser.error(f"there is no package at {given.package}")
    return given


def merged(before: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    """`None` changes nothing, and an empty value removes its name."""
    after = before | {name: value for name, value in changes.items() if value is not None}
    return {name: value for name, value in after.items() if value}


def options_after(before: dict[str, Any], given: argparse.Namespace) -> dict[str, Any]:
    flags = vars(given)
    options = DEFAULTS | before | {name: flags[name] for name in DEFAULTS if flags.get(name) is not None}
    options["tags"] = merged(options["tags"], dict(given.tag))
    options["secrets"] = merged(options["secrets"], {name: flags[name] for name in SECRETS.values()})
    if bool(options["subnetId"]) != bool(options["endpointSubnetId"]):
        raise Stop("--subnet and --endpoint-subnet go together")
    if not options["subnetId"]:
        if given.closeStorage or given.dnsZonesGroupId:
            raise Stop("--close-storage and --dns-zones need --subnet")
        return options | {"closeStorage": False, "dnsZonesGroupId": ""}
    if options["subnetId"].lower() == options["endpointSubnetId"].lower():
        raise Stop("--endpoint-subnet must be another subnet: a delegated one cannot have private endpoints")
    if "_" in options["subnetId"].rpartition("/")[2]:
        raise Stop("Flex Consumption cannot use a --subnet that has an underscore in its name")
    if given.intake == "function":
        raise Stop("Event Grid cannot call a private app, so --subnet needs --intake queue")
    return options | {"intake": "queue"}
