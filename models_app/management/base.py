"""What Kaireon's commands share."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from models_app.errors import KaireonError
from models_app.services.schema import migrate

#: Who the audit trail names for a command.
ACTOR = "command line"


class KaireonCommand(BaseCommand):
    """Works on an empty data folder, and reports a refusal or a database fault in one line."""

    requires_system_checks: list[str] = []  # type: ignore[assignment]
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip
    uses_database = True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.uses_database:
                migrate()
            return super().execute(*args, **options)
        except KaireonError as error:
            raise CommandError(error.message) from error
        except DatabaseError as error:
            cause = str(error).partition("\n")[0]
            raise CommandError(
                f"The database failed: {cause}. Check it, and KAIREON_DATABASE_URL."
            ) from error
