from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from models_app.errors import Invalid
from models_app.management.files import FileCommand, extension
from models_app.tables.lists import CUSTOMER_ROLES
from models_app.tables.source import Source
from models_app.tables.writing import assigned_name
from models_app.transfers.assign import Output


class Command(FileCommand):
    help = (
        "Scores each customer in a table, and writes it back with offerId and recommendationId. The same "
        "file gets the same answers. Send in waves, and report each before the next: that is when the model "
        "learns."
    )
    kind = "assign"
    roles = CUSTOMER_ROLES

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="CSV, TSV or XLSX, also gzipped")
        parser.add_argument("--model", required=True, metavar="KEY")
        where = ".csv, .tsv or .xlsx (default: standard output, or with --json a file beside the input)"
        parser.add_argument("--output", metavar="FILE", help=where)
        parser.add_argument("--wave", default="", metavar="NAME", help="makes the same file a new send")
        parser.add_argument("--dry-run", action="store_true", help="show the shares, and store nothing")
        super().add_arguments(parser)

    def handle(self, **options: Any) -> None:
        path, output, dry_run = Path(options["file"]), options["output"], options["dry_run"]
        source = Source(path, options["encoding"])
        if output is None and options["json"]:
            output = str(path.with_name(assigned_name(path.name, source)))
        if output and Path(output).exists() and path.samefile(output):
            raise Invalid("--output is the list itself, which a second run needs unchanged. Name another.")
        result = self.run_on(source, options, Output(partial(self.output, output), extension(output)))
        result["output"] = None if dry_run else output
        self.show(result, options["json"], self.stdout if output or dry_run else self.stderr)
