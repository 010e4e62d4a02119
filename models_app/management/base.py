"""What Kaireon's commands share."""

import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from models_app.db.setup import migrate
from models_app.errors import KaireonError

#: Who the audit trail names for a command.
ACTOR = "command line"


class KaireonCommand(BaseCommand):
    """Works on an empty data folder, and reports a refusal or a database fault in one line."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color",
        "--force-color",
    }  # fmt: skip
    uses_database = True
    _called_from_command_line: bool

    def check_first(self, **options: Any) -> None:
        """The place for a refusal that should come before the database is created or migrated."""

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return self._execute(*args, **options)
        except CommandError as error:
            if not self._called_from_command_line or options.get("traceback"):
                raise
            self.stderr.write(f"kaireon: {error}")
            sys.exit(error.returncode)

    def _execute(self, *args: Any, **options: Any) -> Any:
        try:
            self.check_first(**options)
            if self.uses_database:
                migrate()
            return super().execute(*args, **options)
        except KaireonError as error:
            raise CommandError(error.message) from error
        except DatabaseError as error:
            raise CommandError(
                f"The database failed: {cause_of(error)}. Check it, and KAIREON_DATABASE_URL."
            ) from error


def cause_of(error: DatabaseError) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise ArgumentTypeError(f"give a whole number from {low} to {high}")
        return int(text)

    return parse
