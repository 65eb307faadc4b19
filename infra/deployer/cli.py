"""Running the Azure CLI."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

INFRA = Path(__file__).resolve().parent.parent


class Stop(Exception):
    """Ends the run. Its text says what to do."""


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr, flush=True)


@dataclass
class Azure:
    """A dry run makes its reads, and prints its changes."""

    dry_run: bool
    retry_after: float

    def read(self, *arguments: str, timeout: float | None = None) -> Any:
        command = ["az", *arguments, "--only-show-errors", "--output", "json"]
        # `az` is a launcher, so ending it in time means ending its whole process group.
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=bool(timeout)) as process:
            try:
                output, _ = process.communicate(timeout=timeout)
            finally:
                if timeout and process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return json.loads(output or "null")

    def change(self, *arguments: str, tries: int = 1, timeout: float | None = None) -> Any:
        print(shlex.join(["az", *arguments]), flush=True)
        if self.dry_run:
            return None
        for _ in range(tries - 1):
            try:
                return self.read(*arguments, timeout=timeout)
            except subprocess.CalledProcessError:
                print("New roles and functions take a while to show; trying again.", file=sys.stderr)
                time.sleep(self.retry_after)
        return self.read(*arguments, timeout=timeout)

    def deploy(self, *arguments: str, template: str, values: dict[str, Any], tries: int) -> Any:
        """Parameters go in a file, so that no text of the policy's is taken for anything else."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "parameters.json"
            file.write_text(json.dumps({"parameters": {name: {"value": value} for name, value in values.items()}}))
            files = ["--template-file", str(INFRA / template), "--parameters", f"@{file}"]
            return self.change("deployment", *arguments, *files, tries=tries)
