"""Installing, upgrading and removing, each in the order that is safe to cut off."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from . import deployed, events, flags, rights
from .cli import INFRA, Azure, Stop, warn
from .deployed import Deployed
from .rights import Scope

OUTPUTS = ["appName", "intakeId", "url", "storageAccountId", "deadLetterAccountId", "actionGroupId"]


def check_policy(file: Path) -> dict[str, Any]:
    """The policy as the janitor itself reads it. A mistake stops everything here."""
    from_source = ["cargo", "run", "--quiet", "--locked", "--manifest-path", str(INFRA.parent / "Cargo.toml"), "--"]
    janitor = [os.environ["JANITOR_BIN"]] if "JANITOR_BIN" in os.environ else from_source
    command = [*janitor, "policy", "check", "--json", str(file)]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def check_text(policy: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "janitor.toml"
        file.write_bytes(policy.encode())
        return check_policy(file)


def watched_by(az: Azure, name: str, policy: str) -> set[str]:
    """The subscriptions in which a deployed policy has roles. After `--remove` there are none."""
    scopes: list[Scope] = check_text(policy)["scope"] if policy else []
    named = {rights.subscription_of(scope) for scope in scopes if scope["mode"] != "ignore"}
    return {subscription for subscription in named if rights.definitions(az, name, subscription)}


def choose_policy(given: Namespace, before: Deployed, was_removed: bool, home: str) -> tuple[str, list[Scope]]:
    if given.policy:
        checked = check_policy(given.policy)
    elif before.policy and not was_removed:
        checked = check_text(before.policy)
    else:
        checked = check_text(f'[[scope]]\npath = "/subscriptions/{home}"\nmode = "report"\n')
    for warning in checked["warnings"]:
        warn(warning)
    for scope in checked["scope"]:
        print(f"# {scope['mode']} mode in {scope['path']}")
    # Azure can take a value in square brackets for an expression.
    comment = "# The policy of vm-janitor.\n" if checked["text"].lstrip().startswith("[") else ""
    return comment + checked["text"], checked["scope"]


def choose_location(given: Namespace, before: Deployed) -> str:
    location = str(given.location or before.location or "eastus").replace(" ", "").lower()
    if before.location and location != before.location:
        raise Stop(f"it is in {before.location}, and cannot move. Remove it and delete its group; see docs/deploy.md.")
    return location


def install(az: Azure, given: Namespace, home: str) -> None:
    """What a flag does not give stays as it was deployed, so a bare run is an upgrade."""
    name, here = given.name, ["--subscription", home]
    before = deployed.read(az, name, home)
    watched = watched_by(az, name, before.policy)
    policy, scopes = choose_policy(given, before, not watched, home)
    location = choose_location(given, before)
    # A deleted workspace keeps its name for 14 days, in every region.
    options = flags.options_after(before.options if before.app else {"workspaceName": f"{name}-logs-{location}"}, given)
    grants = rights.plan(az, scopes)
    rights.tell(grants, options)
    if options["subnetId"] and not options["dnsZonesGroupId"]:
        warn("without --dns-zones, something of yours must register the private endpoints in DNS")
    lacking = events.lacking_an_identity(az, name, list(grants))
    choice = events.choose(lacking, given.reused_topic, options["intake"], bool(before.dead_letters)) if lacking else ""
    package = find_package(az, given)

    # Rights are taken away first: only the old policy names the subscriptions that the new one has dropped.
    for subscription in sorted((watched | deployed.subscriptions_in_history(az, name, home)) - grants.keys()):
        leave(az, name, subscription)
    for subscription, keep in grants.items():
        rights.revoke(az, name, subscription, keep)
    rights.revoke_secrets(
        az, name, home, {*before.options.get("secrets", {}).values()} - {*options["secrets"].values()}
    )
    for topic in lacking if choice == "add-identity" else []:
        events.add_identity(az, topic)

    values = options | {
        "name": name,
        "location": location,
        "policy": policy,
        "access": [{"subscription": key, "grants": [vars(grant) for grant in it]} for key, it in grants.items()],
        "settings": flags.merged(before.settings, dict(given.set)) | {deployed.OPTIONS: json.dumps(options)},
        "sharedKeyDeadLetters": choice == "shared-key",
    }
    az.change("provider", "register", "--namespace", "Microsoft.App", "--wait", *here)
    where = ["--name", name, "--location", location, *here]
    result = az.deploy("sub", "create", *where, template="main.bicep", values=values, tries=2)
    made = {key: result["properties"]["outputs"][key]["value"] if result else f"<{key}>" for key in OUTPUTS}

    site = deployed.site(name, made["appName"], home)
    upload(az, site, package, given.upload_timeout)
    for_events = {key: made[key] for key in ["intakeId", "storageAccountId", "deadLetterAccountId", "actionGroupId"]}
    for_events |= {key: values[key] for key in ["name", "intake", "tags"]}
    for subscription, granted in grants.items():
        events.subscribe(az, subscription, granted, location, for_events)

    if before.dead_letters and choice != "shared-key":
        print(f"\n# {before.dead_letters} gets no more dead letters. Replay those that it has, and then delete it.")
    key = shlex.join(["az", "functionapp", "keys", "list", *site, "--query", "functionKeys.default", "-o", "tsv"])
    print(f"\n# Check it:\nexport JANITOR_URL={made['url']}\nexport JANITOR_API_KEY=$({key})")
    print("vm-janitor doctor --remote\nvm-janitor canary <the id of a watched resource group>")


def find_package(az: Azure, given: Namespace) -> Path:
    if not (given.package or az.dry_run):
        subprocess.run([sys.executable, INFRA / "package"], stdout=sys.stderr, check=True)
    return Path(given.package or INFRA.parent / "dist" / "vm-janitor.zip")


def upload(az: Azure, site: list[str], package: Path, timeout: float) -> None:
    print(f"# The upload prints nothing while it works, and is given {timeout:g} s.")
    try:
        az.change(
            "functionapp", "deployment", "source", "config-zip", *site, "--src", str(package), tries=5, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise Stop(
            f"the upload did not end in {timeout:g} s. Upgrade the Azure CLI, which could wait for ever on an app that "
            "does not start, and run this again. A private app takes uploads only from inside its network."
        ) from None


def upload_only(az: Azure, given: Namespace, home: str) -> None:
    app = deployed.read(az, given.name, home).app
    if not app:
        raise Stop(f"the resource group {given.name} has no app")
    upload(az, deployed.site(given.name, app, home), find_package(az, given), given.upload_timeout)


def leave(az: Azure, name: str, subscription: str) -> None:
    """Stops watching a subscription."""
    for source, topic in events.find_topics(az, subscription).items():
        events.unsubscribe(az, name, source, topic, subscription)
    rights.revoke(az, name, subscription, keep=[])
    for role in rights.definitions(az, name, subscription):
        az.change("role", "definition", "delete", "--name", role, "--subscription", subscription)
    forget(az, f"{name}-roles", subscription)


def forget(az: Azure, deployment: str, subscription: str) -> None:
    """A deployment's name is bound to its first location."""
    here = ["--subscription", subscription]
    if any(it["name"] == deployment for it in az.read("deployment", "sub", "list", *here)):
        az.change("deployment", "sub", "delete", "--name", deployment, *here)


def remove(az: Azure, name: str, home: str) -> None:
    before = deployed.read(az, name, home)
    watched = watched_by(az, name, before.policy) | deployed.subscriptions_in_history(az, name, home)
    if rights.definitions(az, name, home):
        watched.add(home)
    if not (before.app or watched):
        raise Stop(f"this subscription has no deployment named {name}")
    for subscription in sorted(watched):
        leave(az, name, subscription)
    rights.revoke_secrets(az, name, home, {*before.options.get("secrets", {}).values()})
    forget(az, name, home)
    print(f"# It has no events or rights now. To delete its app, cases and logs too:\naz group delete --name {name}")
