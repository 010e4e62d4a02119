from argparse import ArgumentParser
from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.errors import Invalid
from models_app.management.files import FileCommand, extension
from models_app.repairs.resuming import catch_up_on_silence
from models_app.transfers.exports import FORMATS, WHATS, export


class Command(FileCommand):
    help = "Writes out a model, which imports unchanged, or its arms, decisions, outcomes or snapshots."
    kind = "export"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", help="the model")
        parser.add_argument("--what", choices=WHATS, default="model", help="default: model")
        parser.add_argument("--format", choices=FORMATS, help="default: JSON for a model or .json, else CSV")
        parser.add_argument("--output", metavar="FILE", help="gzipped if .gz (default: standard output)")
        super().add_arguments(parser)

    def handle(self, **options: Any) -> None:
        model, what, output = get_model(options["key"]), options["what"], options["output"]
        prints_json = options["json"] and output is None
        usual = "json" if what == "model" or prints_json or extension(output) == "json" else "csv"
        format = options["format"] or usual
        if prints_json and format != "json":
            raise Invalid("With --json, standard output is JSON. Give the CSV an --output file.")
        if extension(output) == "xlsx":
            raise Invalid("An export is CSV or JSON. Name a .csv file, which spreadsheets open.")
        catch_up_on_silence(model)
        with self.progress() as progress, self.output(output) as file:
            file.writelines(chunk.encode() for chunk in export(model, what, format, progress))
        if output:
            self.show({"model": model.key, "what": what, "format": format, "output": output}, options["json"])
