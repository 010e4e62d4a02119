import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db import DatabaseError, connection

from kaireon import environment
from models_app.db.copying import copy_database
from models_app.management.base import KaireonCommand, cause_of


class Command(KaireonCommand):
    help = (
        "Copies all data from SQLite to an empty PostgreSQL database, and checks every row. "
        "Stop the service first. The SQLite file stays as it is."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", help="the target, such as postgres://kaireon@db.internal/kaireon")

    def check_first(self, **options: Any) -> None:
        try:
            url = environment.checked_url(options["url"], "The target", environment.POSTGRES)
            self.target = environment.database(url, settings.DATA_DIR, "The target")
        except ImproperlyConfigured as error:
            raise CommandError(str(error)) from None
        if connection.vendor != "sqlite":
            raise CommandError("The source must be SQLite. Unset KAIREON_DATABASE_URL for this command.")
        if not os.path.exists(source := connection.settings_dict["NAME"]):
            raise CommandError(f"There is no database at {source}. Set KAIREON_DATA_DIR as for `serve`.")

    def handle(self, **_: Any) -> None:
        counts: list[int] = []

        def copied(table: str, rows: int) -> None:
            counts.append(rows)
            if rows:
                self.stdout.write(f"{rows:>13,}  {table}")

        try:
            copy_database(target=self.target, copied=copied)
        except DatabaseError as error:
            raise CommandError(f"Nothing was copied: {cause_of(error)}.") from error
        self.stdout.write(
            f"Copied and checked {sum(counts):,} rows in {len(counts)} tables. "
            "Set KAIREON_DATABASE_URL to the target, and start the service."
        )
