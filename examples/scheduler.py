#!/usr/bin/env python3
"""A whole scheduler: it creates one VM from the best candidate, and tells the janitor of each refusal.

    pip install azure-identity azure-mgmt-compute azure-mgmt-network
    scheduler.py <group> <name> <public key file> <size>[:<zone>]...

It reads AZURE_SUBSCRIPTION_ID, JANITOR_URL and JANITOR_API_KEY. It removes nothing: the janitor does that.
"""

import itertools
import json
import os
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from azure.core.exceptions import HttpResponseError
from azure.identity import DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.network import NetworkManagementClient

LOCATION = "eastus"
IMAGE = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"}
SUBSCRIPTION = os.environ["AZURE_SUBSCRIPTION_ID"]
ENDPOINT = os.environ.get("JANITOR_ARM_ENDPOINT", "https://management.azure.com")

credential = DefaultAzureCredential()
compute = ComputeManagementClient(credential, SUBSCRIPTION, base_url=ENDPOINT)
network = NetworkManagementClient(credential, SUBSCRIPTION, base_url=ENDPOINT)


def ask_janitor(route: str, body: dict[str, Any]) -> Any:
    headers = {"content-type": "application/json", "x-functions-key": os.environ.get("JANITOR_API_KEY", "")}
    request = urllib.request.Request(f"{os.environ['JANITOR_URL']}/api/{route}", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def candidate_of(text: str) -> dict[str, Any]:
    size, _, zone = text.partition(":")
    size = "Standard_" + size.removeprefix("Standard_")
    return {"subscription": SUBSCRIPTION, "location": LOCATION, "size": size, "zone": zone or None}


def first_subnet(group: str) -> str:
    """That of the group's first network, which is made if there is none."""
    networks = list(network.virtual_networks.list(group))
    if not networks:
        subnet = {"name": "workers", "properties": {"addressPrefix": "10.0.0.0/24"}}
        properties = {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}, "subnets": [subnet]}
        body: Any = {"location": LOCATION, "properties": properties}
        networks = [network.virtual_networks.begin_create_or_update(group, "net", body).result()]
    return str(networks[0].subnets[0].id)


def create_vm(group: str, name: str, subnet: str, public_key: str, candidate: dict[str, Any]) -> None:
    address = {"name": "primary", "properties": {"subnet": {"id": subnet}}}
    nic_body: Any = {"location": LOCATION, "properties": {"ipConfigurations": [address]}}
    nic = network.network_interfaces.begin_create_or_update(group, f"{name}-nic", nic_body).result()

    key = {"path": "/home/worker/.ssh/authorized_keys", "keyData": public_key}
    login = {"disablePasswordAuthentication": True, "ssh": {"publicKeys": [key]}}
    vm_body: Any = {
        "location": LOCATION,
        "zones": [candidate["zone"]] if candidate["zone"] else [],
        "properties": {
            "hardwareProfile": {"vmSize": candidate["size"]},
            "storageProfile": {"imageReference": IMAGE},
            "osProfile": {"computerName": name, "adminUsername": "worker", "linuxConfiguration": login},
            "networkProfile": {"networkInterfaces": [{"id": nic.id}]},
        },
    }
    compute.virtual_machines.begin_create_or_update(group, name, vm_body).result()


def main(group: str, prefix: str, key_file: str, *wanted: str) -> None:
    candidates = [candidate_of(text) for text in wanted]
    public_key = Path(key_file).expanduser().read_text()
    subnet = first_subnet(group)
    vms = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}/providers/Microsoft.Compute/virtualMachines"
    for attempt in itertools.count(1):
        while (best := ask_janitor("choose", {"candidates": candidates})["best"]) is None:
            print("Every candidate is held or has no quota. Asking again in ten seconds.", flush=True)
            time.sleep(10)
        # A VM's zone cannot be changed, so each attempt has a name of its own.
        name = f"{prefix}-{attempt}"
        try:
            create_vm(group, name, subnet, public_key, candidates[best])
        except HttpResponseError as error:
            print(f"{name}, {wanted[best]}: {str(error).splitlines()[0]}", flush=True)
            report = {**candidates[best], "priority": "regular", "resource": f"{vms}/{name}", "error": str(error)}
            ask_janitor("failures", report)
            if attempt > len(candidates):
                raise
        else:
            print(f"{name}, {wanted[best]}: running")
            return


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
