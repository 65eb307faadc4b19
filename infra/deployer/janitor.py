"""The janitor's own binary and package: a bundle has both, and a checkout builds them."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .cli import INFRA, Stop

ROOT = INFRA.parent
IS_CHECKOUT = (ROOT / "Cargo.toml").exists()


def command() -> list[str]:
    if "JANITOR_BIN" in os.environ:
        return [os.environ["JANITOR_BIN"]]
    if IS_CHECKOUT:
        return ["cargo", "run", "--quiet", "--locked", "--manifest-path", str(ROOT / "Cargo.toml"), "--"]
    return [str(ROOT / "vm-janitor")]


def check_file(file: Path, *arguments: str) -> dict[str, Any]:
    """The policy as the janitor reads it, with the roles that it calls for. A mistake stops everything here."""
    check = [*command(), "policy", "check", "--json", str(file), *arguments]
    try:
        return dict(json.loads(subprocess.run(check, stdout=subprocess.PIPE, check=True).stdout))
    except OSError as error:
        remedy = "Set JANITOR_BIN to a vm-janitor for this machine."
        raise Stop(f"cannot run {check[0]}: {error.strerror}. {remedy}") from None


def check_text(policy: str, *arguments: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "janitor.toml"
        file.write_bytes(policy.encode())
        return check_file(file, *arguments)


def package(given: Path | None, dry_run: bool) -> Path:
    if given:
        return given
    usual = ROOT / "dist" / "vm-janitor.zip"
    if IS_CHECKOUT and not dry_run:
        subprocess.run([sys.executable, INFRA / "package"], stdout=sys.stderr, check=True)
    if not (IS_CHECKOUT or usual.is_file()):
        raise Stop(f"there is no package at {usual}; unpack the bundle again, or give --package")
    return usual
