"""Runs a part of a benchmark with the Kaireon of any checkout, such as a release's."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from tests.servers import Install

ROOT = Path(__file__).resolve().parent.parent


def add_against_option(parser: ArgumentParser) -> None:
    parser.add_argument("--against", metavar="CHECKOUT", help="a folder or a commit to compare this one with")


@contextmanager
def checked_out(folder_or_commit: str) -> Iterator[Path]:
    """The folder of a checkout. A commit of this repository is unpacked into a temporary one."""
    if Path(folder_or_commit, "models_app").is_dir():
        yield Path(folder_or_commit).resolve()
        return
    archive = subprocess.run(["git", "archive", folder_or_commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"{folder_or_commit} is neither a checkout of Kaireon nor a commit.")
    with tempfile.TemporaryDirectory(prefix="kaireon-checkout-") as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)


@contextmanager
def compared(against: str | None) -> Iterator[dict[str, Path]]:
    """The checkouts to measure, by the name to print: this one, and then the other if there is one."""
    if against is None:
        yield {"this checkout": ROOT}
        return
    with checked_out(against) as other:
        yield {"this checkout": ROOT, against: other}


def use_checkout(install: Install, checkout: Path) -> None:
    """Makes the install's commands run that checkout's code, in its own `.venv` if it has one."""
    if checkout != ROOT and (python := checkout / ".venv/bin/python").exists():
        install.program[0] = str(python)
    # Without PYTHONSAFEPATH, the working directory would come before PYTHONPATH.
    install.env |= {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}


def start_script(install: Install, name: str, *arguments: object) -> subprocess.Popen[str]:
    """Starts `main` of a script in `any_checkout/`, on the install's code and migrated database."""
    command = [install.program[0], __file__, name, json.dumps(arguments)]
    env = install.env | {"DJANGO_SETTINGS_MODULE": "kaireon.settings", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_script(install: Install, name: str, *arguments: object) -> Any:
    """What that script's `main` returns."""
    script = start_script(install, name, *arguments)
    output, _ = script.communicate()
    if script.returncode:
        sys.exit(f"any_checkout/{name}.py failed.")
    return json.loads(output)


if __name__ == "__main__":
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    sys.path.append(os.fspath(ROOT / "benchmarks" / "any_checkout"))
    print(json.dumps(import_module(sys.argv[1]).main(*json.loads(sys.argv[2]))))
