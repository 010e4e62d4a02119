"""What Kaireon's commands share."""

import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from models_app.db.setup import migrate
from models_app.errors import KaireonError
from models_app.tables.wording import as_data, as_text

#: Who the audit trail names for a command.
ACTOR = "command line"


class KaireonCommand(BaseCommand):
    """The base of our commands. Migrates the database first, and reports expected errors in one line."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color",
        "--force-color",
    }  # fmt: skip
    uses_database = True
    _called_from_command_line: bool

    def create_parser(self, *args: Any, **kwargs: Any) -> CommandParser:
        self.parser = super().create_parser(*args, **kwargs)
        return self.parser

    def option_name(self, field: str) -> str:
        """The command-line flag for a field that a note or an error mentions."""
        flags = ((action.dest, flag) for action in self.parser._actions for flag in action.option_strings)
        return next((flag for dest, flag in flags if field in (dest, flag.removeprefix("--"))), field)

    def refusal(self, error: KaireonError, options: dict[str, Any]) -> str:
        return as_text(as_data(error), self.option_name)

    def check_first(self, **options: Any) -> None:
        """A hook for checks that should run before the database is created or migrated."""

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
                migrate(say=partial(self.stderr.write, style_func=str))
            return super().execute(*args, **options)
        except KaireonError as error:
            raise CommandError(self.refusal(error, options)) from error
        except DatabaseError as error:
            text = f"The database failed: {cause_of(error)}. Check it, and KAIREON_DATABASE_URL."
            raise CommandError(text) from error


def cause_of(error: DatabaseError) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise ArgumentTypeError(f"give a whole number from {low} to {high}")
        return int(text)

    return parse
