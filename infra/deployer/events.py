"""System topics, and the janitor's subscriptions to them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from .cli import INFRA, Azure, Stop, warn
from .rights import Grant, scope_id

ALERTS: list[str] = list(json.loads((INFRA / "app.json").read_text())["deliveryAlerts"])
SOURCES: dict[str, Any] = json.loads((INFRA / "events.json").read_text())
DELIVERIES = ["eventgrid", "system-topic", "event-subscription"]
CHOICE = """The system topic {topics} is not vm-janitor's, and has no system-assigned identity. Choose:
  --reused-topic add-identity   gives it one. Its other subscribers are not affected.
  --reused-topic shared-key     leaves it, and allows shared keys on the account that has the dead letters."""


@dataclass(frozen=True)
class Topic:
    id: str
    name: str
    group: str
    principal: str
    user_identities: tuple[str, ...]

    def is_ours(self, name: str) -> bool:
        return self.group.lower() == name and self.name.startswith(f"{name}-")


def find_topics(az: Azure, subscription: str) -> dict[str, Topic]:
    """The subscription's own system topics, by source."""
    by_type = {}
    for it in az.read("eventgrid", "system-topic", "list", "--subscription", subscription):
        if it["source"].lower() == scope_id(subscription, ""):
            identity = it.get("identity") or {}
            others = tuple(identity.get("userAssignedIdentities") or {})
            topic = Topic(it["id"], it["name"], it["resourceGroup"], identity.get("principalId") or "", others)
            by_type[it["topicType"].lower()] = topic
    types = {source: wanted["topicType"].lower() for source, wanted in SOURCES.items()}
    return {source: by_type[kind] for source, kind in types.items() if kind in by_type}


def lacking_an_identity(az: Azure, name: str, subscriptions: list[str]) -> list[Topic]:
    topics = {it for each in subscriptions for it in find_topics(az, each).values()}
    return sorted((it for it in topics if not it.is_ours(name) and not it.principal), key=lambda it: it.id)


def choose(lacking: list[Topic], chosen: str | None, intake: str, was_chosen: bool) -> str:
    """What to do about reused topics that have no identity. Nobody's topic is changed unasked."""
    question = CHOICE.format(topics=", ".join(topic.name for topic in lacking))
    if chosen is None and not was_chosen and sys.stdin.isatty():
        chosen = "add-identity" if input(f"{question}\nGive it an identity? [y/N] ").lower() in ("y", "yes") else None
    if chosen != "add-identity" and intake == "queue":
        raise Stop(f"{question}\nOnly add-identity lets it deliver to the intake queue.")
    if chosen is None:
        warn(f"{question}\nGoing on with shared-key.")
    return chosen or "shared-key"


def add_identity(az: Azure, topic: Topic) -> None:
    """`az eventgrid system-topic update` would drop its user-assigned identities."""
    identity: dict[str, Any] = {"type": "SystemAssigned"}
    if topic.user_identities:
        kept: dict[str, Any] = {it: {} for it in topic.user_identities}
        identity = {"type": "SystemAssigned, UserAssigned", "userAssignedIdentities": kept}
    url = f"{topic.id}?api-version=2022-06-15"
    az.change("rest", "--method", "patch", "--url", url, "--body", json.dumps({"identity": identity}))


def subscribe(az: Azure, subscription: str, grants: list[Grant], location: str, values: dict[str, Any]) -> None:
    name, here = values["name"], ["--subscription", subscription]
    az.change("provider", "register", "--namespace", "Microsoft.EventGrid", "--wait", *here)
    read = [grant.group for grant in grants if grant.role == "read"]
    groups = [scope_id(subscription, group) for group in read] if all(read) else []
    topics = find_topics(az, subscription)
    if SOURCES.keys() - topics.keys() and not az.read("group", "exists", "--name", name, *here):
        tags = ["--tags", *(f"{key}={value}" for key, value in values["tags"].items())] if values["tags"] else []
        az.change("group", "create", "--name", name, "--location", location, *tags, *here)
    for source, wanted in SOURCES.items():
        try:
            if wanted.get("preview"):
                az.change("provider", "register", "--namespace", "Microsoft.ResourceNotifications", "--wait", *here)
            subscribe_to(az, topics.get(source), values | {"source": source, "groups": groups}, here)
        except subprocess.CalledProcessError:
            if not wanted.get("preview"):
                raise
            warn(f"Azure refused the source `{source}`, which is a preview. The sweep finds what it would report.")


def subscribe_to(az: Azure, topic: Topic | None, values: dict[str, Any], here: list[str]) -> None:
    name = values["name"]
    reused = topic if topic and not topic.is_ours(name) else None
    values = values | {
        "existingTopic": reused.name if reused else "",
        "topicHasIdentity": not reused or bool(reused.principal),
    }
    where = ["--name", f"{name}-{values['source']}", "--resource-group", reused.group if reused else name, *here]
    az.deploy("group", "create", *where, template="events.bicep", values=values)


def delivery_name(name: str, source: str) -> str:
    return name if SOURCES[source]["topic"] == source else f"{name}-{source}"


def is_subscribed(az: Azure, name: str, source: str, topic: Topic, subscription: str) -> bool:
    where = ["--system-topic-name", topic.name, "--resource-group", topic.group, "--subscription", subscription]
    return any(delivery["name"] == delivery_name(name, source) for delivery in az.read(*DELIVERIES, "list", *where))


def unsubscribe(az: Azure, name: str, source: str, topic: Topic, subscription: str) -> None:
    """The topic stays, since others may have come to use it."""
    if not is_subscribed(az, name, source, topic, subscription):
        return
    group = ["--resource-group", topic.group, "--subscription", subscription]
    for alert in ALERTS:
        az.change("monitor", "metrics", "alert", "delete", "--name", f"{name}-{alert}-{source}", *group)
    ours = ["--name", delivery_name(name, source), "--system-topic-name", topic.name, *group]
    az.change(*DELIVERIES, "delete", *ours, "--yes")
