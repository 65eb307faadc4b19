#!/usr/bin/env python3
"""A whole scheduler: it gets one machine from the best candidate, and tells the janitor of each refusal.

    JANITOR_URL=... JANITOR_API_KEY=... scheduler.py candidates.json <VM id> <command>...

The command gets the VM's id and a candidate, as JSON. It asks Azure for that machine, and if that fails, it prints
Azure's error and exits with 1.
"""

import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any


def post(route: str, body: dict[str, Any]) -> Any:
    headers = {"content-type": "application/json", "x-functions-key": os.environ.get("JANITOR_API_KEY", "")}
    request = urllib.request.Request(f"{os.environ['JANITOR_URL']}/api/{route}", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def get_a_machine(candidates: list[dict[str, Any]], vm: str, command: list[str]) -> dict[str, Any]:
    while True:
        best: int | None = post("choose", {"candidates": candidates})["best"]
        if best is None:
            time.sleep(10)
            continue
        tried = subprocess.run([*command, vm, json.dumps(candidates[best])], stdout=subprocess.PIPE, text=True)
        if tried.returncode == 0:
            return candidates[best]
        post("failures", {"priority": "regular", **candidates[best], "resource": vm, "error": tried.stdout})
        # An error that says nothing about the next request holds nothing, so do not ask again at once.
        time.sleep(1)


if __name__ == "__main__":
    print(json.dumps(get_a_machine(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2], sys.argv[3:])))
