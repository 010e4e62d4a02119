from argparse import ArgumentParser
from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.management.base import ACTOR
from models_app.management.files import FileCommand
from models_app.tables.outcomes import outcome_roles
from models_app.transfers.list_undo import undo_list


class Command(FileCommand):
    help = (
        "Reports a table of outcomes, by recommendation or by customer. It only joins existing decisions, "
        "and counts nothing twice when lists overlap."
    )
    kind = "respond"
    roles = outcome_roles(None, binary=True)

    def add_arguments(self, parser: ArgumentParser) -> None:
        work = parser.add_mutually_exclusive_group(required=True)
        work.add_argument("file", nargs="?", help="CSV, TSV or XLSX, also gzipped")
        work.add_argument("--undo", metavar="LIST", help="take back an earlier list, by its number")
        parser.add_argument("--model", required=True, metavar="KEY")
        parser.add_argument("--outcome", metavar="NAME", help="what these customers did, such as click")
        wave = "the wave that the list is about: its number or name, or newest for each customer's newest"
        parser.add_argument("--wave", metavar="WAVE", help=wave)
        event = "take an event, such as 'Email Engaged', for one of the model's outcomes; may be repeated"
        parser.add_argument("--map", action="append", metavar="EVENT=OUTCOME", help=event)
        amounts = "whether an order's rows add up, or each repeats its total"
        parser.add_argument("--amounts", choices=("per-row", "per-order"), help=amounts)
        parser.add_argument(
            "--repeats",
            choices=("old", "new"),
            help="whether a customer who did the same after an earlier wave is listed again, or did it again",
        )
        parser.add_argument("--everyone", action="store_true", help="nearly every recipient did respond")
        parser.add_argument("--dry-run", action="store_true", help="show the receipts, and store nothing")
        super().add_arguments(parser)

    def handle(self, **options: Any) -> None:
        if options["undo"] is None:
            super().handle(**options)
            return
        self.kind = "undo"
        with self.progress() as progress:
            result = undo_list(
                get_model(options["model"]), options["undo"], ACTOR, options["dry_run"], progress
            )
        self.show(result, options["json"])
