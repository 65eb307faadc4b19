"""Installing, upgrading and removing, each in the order that is safe to cut off."""

import json
import shlex
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from . import deployed, events, flags, janitor, rights
from .cli import Azure, Stop, warn
from .deployed import Deployed

OUTPUTS = ["appName", "intakeId", "url", "intakeAccountId", "actionGroupId"]


def named_by(policy: str) -> set[str]:
    """The subscriptions in which a policy calls for roles."""
    return {rights.subscription_of(role["on"]) for role in janitor.check_text(policy)["roles"]} if policy else set()


def is_watched(az: Azure, name: str, subscription: str) -> bool:
    """After `--remove` it is not. A new role can be missing from a list for minutes, so events count too."""
    if rights.definitions(az, name, subscription):
        return True
    topics = events.find_topics(az, subscription)
    return any(events.is_subscribed(az, name, source, topic, subscription) for source, topic in topics.items())


def choose_policy(az: Azure, given: Namespace, before: Deployed, home: str) -> dict[str, Any]:
    if given.policy:
        checked = janitor.check_file(given.policy)
    elif any(is_watched(az, given.name, subscription) for subscription in sorted(named_by(before.policy))):
        checked = janitor.check_text(before.policy)
    else:
        checked = janitor.check_text(f'[[scope]]\npath = "/subscriptions/{home}"\nmode = "report"\n')
    for warning in checked["warnings"]:
        warn(warning)
    for scope in checked["scope"]:
        print(f"# {scope['mode']} mode in {scope['path']}")
    return checked


def as_setting(policy: str) -> str:
    """Azure can take a value in square brackets for an expression."""
    return f"# The policy of vm-janitor.\n{policy}" if policy.lstrip().startswith("[") else policy


def way_out(name: str, home: str) -> str:
    where = f"--name {name} --subscription {home}"
    return f"  infra/deploy --remove {where}\n  az group delete {where}\n  infra/deploy --location <region> {where}"


def choose_location(az: Azure, given: Namespace, before: Deployed, home: str) -> str:
    location = deployed.region(given.location or before.location or "eastus")
    if before.location and location != before.location:
        lost = "That deletes its cases and logs" if before.app else "It has no app"
        raise Stop(
            f"it is in {before.location}, and cannot move. {lost}. To start afresh in another region:\n"
            + way_out(given.name, home)
        )
    if not before.app:
        listed = az.read("functionapp", "list-flexconsumption-locations", "--subscription", home)
        regions = sorted(deployed.region(it["name"]) for it in listed)
        if location not in regions:
            raise Stop(f"this subscription has no Flex Consumption in {location}, only in: {', '.join(regions)}")
    return location


def install(az: Azure, given: Namespace, home: str) -> None:
    """What a flag does not give stays as it was deployed, so a bare run is an upgrade."""
    name = given.name
    before = deployed.read(az, name, home)
    checked = choose_policy(az, given, before, home)
    location = choose_location(az, given, before, home)
    # A deleted workspace keeps its name for 14 days, in every region.
    options = flags.options_after(before.options if before.app else {"workspaceName": f"{name}-logs-{location}"}, given)
    grants = rights.plan(az, checked)
    rights.tell(grants, options)
    if options["subnetId"] and not options["dnsZonesGroupId"]:
        warn("without --dns-zones, something of yours must register the private endpoints in DNS")
    lacking = events.lacking_an_identity(az, name, list(grants))
    was_chosen = options["sharedKeyDeadLetters"]
    choice = events.choose(lacking, given.reused_topic, options["intake"], was_chosen) if lacking else ""
    options["sharedKeyDeadLetters"] = choice == "shared-key"
    package = janitor.package(given.package, az.dry_run)

    take_away(az, name, home, before, grants, {*options["secrets"].values()})
    for topic in lacking if choice == "add-identity" else []:
        events.add_identity(az, topic)

    values = options | {
        "name": name,
        "location": location,
        "policy": as_setting(checked["text"]),
        "access": [{"subscription": key, "grants": [vars(grant) for grant in it]} for key, it in grants.items()],
        "settings": flags.merged(before.settings, dict(given.set)) | {deployed.OPTIONS: json.dumps(options)},
    }
    try:
        made = deploy_main(az, values, home)
    except subprocess.CalledProcessError:
        if not before.app:
            print(f"If {location} is at fault, start afresh elsewhere:\n{way_out(name, home)}", file=sys.stderr)
        raise

    site = deployed.site(name, made["appName"], home)
    upload(az, site, package, given.upload_timeout)
    for_events = {key: made[key] for key in ["intakeId", "intakeAccountId", "actionGroupId"]}
    for_events |= {key: values[key] for key in ["name", "intake", "tags"]}
    for subscription, granted in grants.items():
        events.subscribe(az, subscription, granted, location, for_events)

    if before.app and not before.has_intake_account:
        print("\n# New dead letters go to the account janitordl…. Any that the janitor's own account has stay there.")
    key = shlex.join(["az", "functionapp", "keys", "list", *site, "--query", "functionKeys.default", "-o", "tsv"])
    print(f"\n# Check it:\nexport JANITOR_URL={made['url']}\nexport JANITOR_API_KEY=$({key})")
    print("vm-janitor doctor --remote\nvm-janitor canary <the id of a watched resource group>")


def take_away(
    az: Azure, name: str, home: str, before: Deployed, grants: dict[str, list[rights.Grant]], secrets: set[str]
) -> None:
    """All but these grants and secrets. It comes first: only the old policy names what the new one has dropped."""
    watched = named_by(before.policy) | deployed.subscriptions_in_history(az, name, home)
    for subscription in sorted(watched - grants.keys()):
        leave(az, name, subscription)
    for subscription, keep in grants.items():
        rights.revoke(az, name, subscription, keep)
    rights.revoke_secrets(az, name, home, {*before.options.get("secrets", {}).values()} - secrets)


def deploy_main(az: Azure, values: dict[str, Any], home: str) -> dict[str, str]:
    name, location, here = values["name"], values["location"], ["--subscription", home]
    forget(az, name, home, unless_in=location)
    for watched in values["access"]:
        forget(az, f"{name}-roles", watched["subscription"], unless_in=location)
    az.change("provider", "register", "--namespace", "Microsoft.App", "--wait", *here)
    result = az.deploy(
        "sub", "create", "--name", name, "--location", location, *here, template="main.bicep", values=values
    )
    return {key: result["properties"]["outputs"][key]["value"] if result else f"<{key}>" for key in OUTPUTS}


def upload(az: Azure, site: list[str], package: Path, timeout: float) -> None:
    print(f"# The upload prints nothing while it works, and is given {timeout:g} s.")
    try:
        command = ["functionapp", "deployment", "source", "config-zip", *site, "--src", str(package)]
        az.change(*command, patient=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise Stop(
            f"the upload did not end in {timeout:g} s. Upgrade the Azure CLI, which could wait for ever on an app that "
            "does not start, and run this again. A private app takes uploads only from inside its network."
        ) from None


def upload_only(az: Azure, given: Namespace, home: str) -> None:
    app = deployed.read(az, given.name, home).app
    if not app:
        raise Stop(f"the resource group {given.name} has no app")
    upload(az, deployed.site(given.name, app, home), janitor.package(given.package, az.dry_run), given.upload_timeout)


def leave(az: Azure, name: str, subscription: str) -> None:
    """Stops watching a subscription."""
    for source, topic in events.find_topics(az, subscription).items():
        events.unsubscribe(az, name, source, topic, subscription)
    rights.revoke(az, name, subscription, keep=[])
    for role in rights.definitions(az, name, subscription):
        az.change("role", "definition", "delete", "--name", role, "--subscription", subscription, patient=True)
    forget(az, f"{name}-roles", subscription)


def forget(az: Azure, deployment: str, subscription: str, unless_in: str = "") -> None:
    """A deployment's name is bound to its first location, even if it failed."""
    here = ["--subscription", subscription]
    for listed in az.read("deployment", "sub", "list", *here):
        if listed["name"] == deployment and deployed.region(listed["location"]) != unless_in:
            az.change("deployment", "sub", "delete", "--name", deployment, *here)


def remove(az: Azure, name: str, home: str) -> None:
    before = deployed.read(az, name, home)
    take_away(az, name, home, before, grants={}, secrets=set())
    if is_watched(az, name, home):
        leave(az, name, home)
    forget(az, name, home)
    if not before.location:
        warn(f"this subscription has no resource group named {name}; nothing of that name has events or rights")
        return
    print("# It has no events or rights now. To delete its app, cases and logs too:")
    print(f"az group delete --name {name} --subscription {home}")
