from argparse import ArgumentParser

from models_app.management.files import FileCommand
from models_app.tables.lists import outcome_roles


class Command(FileCommand):
    help = (
        "Reports a table of outcomes, by recommendation or by customer. It only joins existing decisions, "
        "and counts nothing twice when lists overlap."
    )
    kind = "respond"
    roles = outcome_roles(None, binary=True)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="CSV, TSV or XLSX, also gzipped")
        parser.add_argument("--model", required=True, metavar="KEY")
        parser.add_argument("--outcome", metavar="NAME", help="what these customers did, such as click")
        parser.add_argument(
            "--repeats",
            choices=("old", "new"),
            help="whether a customer who did the same after an earlier wave is listed again, or did it again",
        )
        parser.add_argument("--dry-run", action="store_true", help="show the receipts, and store nothing")
        super().add_arguments(parser)
