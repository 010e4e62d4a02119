"""Runs a part of a benchmark with the Kaireon of any checkout, such as a release's."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from tests.servers import Install

ROOT = Path(__file__).resolve().parent.parent


def use_checkout(install: Install, checkout: Path) -> None:
    """From now on, the install's commands are that checkout's."""
    if not (checkout / "models_app").is_dir():
        sys.exit(f"{checkout} is not a checkout of Kaireon. Make one: git worktree add ../release 9feb0fe")
    # The working directory would otherwise come first.
    install.env |= {"PYTHONPATH": str(checkout.resolve()), "PYTHONSAFEPATH": "1"}


def run_script(install: Install, name: str, *arguments: object) -> Any:
    """Calls `main` of a script in `any_checkout/`, with Django set up as the install's commands have it."""
    command = [sys.executable, __file__, name, json.dumps(arguments)]
    env = install.env | {"DJANGO_SETTINGS_MODULE": "kaireon.settings", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    sys.path.append(os.fspath(ROOT / "benchmarks" / "any_checkout"))
    print(json.dumps(import_module(sys.argv[1]).main(*json.loads(sys.argv[2]))))
