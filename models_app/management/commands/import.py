from argparse import ArgumentParser

from models_app.management.files import FileCommand
from models_app.tables.history import history_roles


class Command(FileCommand):
    help = "Gives a model an opening balance from a table of totals or of impressions, or a model's JSON."
    kind = "import"
    roles = history_roles(binary=False)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="CSV, TSV, XLSX or JSON, also gzipped")
        parser.add_argument("--model", required=True, metavar="KEY", help="created if it does not exist")
        modes = parser.add_mutually_exclusive_group()
        for mode, text in (("add", "add to the opening balance"), ("replace", "replace the opening balance")):
            modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=text)
        parser.add_argument("--continuous", action="store_true", help="a new model's rewards are amounts")
        feature = "a column that describes the offers, such as their topic, or none; may be repeated"
        parser.add_argument("--feature", action="append", metavar="COLUMN", help=feature)
        parser.add_argument("--dry-run", action="store_true", help="show what would be stored")
        super().add_arguments(parser)
