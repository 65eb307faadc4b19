"""Running the Azure CLI."""

import contextlib
import json
import os
import re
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
# At the default of 30 s between tries, these outlast the ten minutes that a new role can take to work.
PATIENT_TRIES = 21
# Azure's codes for what no wait will mend.
LASTING = re.compile(
    r"\b(AuthorizationFailed|InvalidTemplate|InvalidDeploymentLocation|InvalidResource(Group)?Location"
    r"|LocationNotAvailable\w+|NoRegisteredProviderFound|RequestDisallowedBy\w+|SubscriptionIsOverQuota\w*)\b"
)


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
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=bool(timeout)) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            finally:
                if timeout and process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        print(errors, end="", file=sys.stderr, flush=True)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command, stderr=errors)
        return json.loads(output or "null")

    def change(self, *arguments: str, patient: bool = False, timeout: float | None = None) -> Any:
        """A `patient` change may need a role or a function that is too new to work yet."""
        print(shlex.join(["az", *arguments]), flush=True)
        if self.dry_run:
            return None
        for tried in range(1, PATIENT_TRIES if patient else 1):
            try:
                return self.read(*arguments, timeout=timeout)
            except subprocess.CalledProcessError as error:
                if LASTING.search(error.stderr):
                    raise
                print(f"A new role can take ten minutes to work. Try {tried} of {PATIENT_TRIES}.", file=sys.stderr)
                time.sleep(self.retry_after)
        return self.read(*arguments, timeout=timeout)

    def deploy(self, *arguments: str, template: str, values: dict[str, Any]) -> Any:
        """Parameters go in a file, so that no text of the policy's is taken for anything else."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "parameters.json"
            file.write_text(json.dumps({"parameters": {name: {"value": value} for name, value in values.items()}}))
            files = ["--template-file", str(INFRA / template), "--parameters", f"@{file}"]
            return self.change("deployment", *arguments, *files, patient=True)
