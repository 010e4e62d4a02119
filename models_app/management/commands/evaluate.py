from argparse import ArgumentParser
from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.management.files import FileCommand
from models_app.tables.logs import LOG_ROLES
from models_app.tables.source import Source
from models_app.transfers.assign import catch_up
from models_app.transfers.evaluation import evaluate_log, evaluate_model


class Command(FileCommand):
    help = "Estimates what another policy would have earned, from logged propensities."
    kind = "evaluate"
    roles = LOG_ROLES

    def add_arguments(self, parser: ArgumentParser) -> None:
        logs = parser.add_mutually_exclusive_group(required=True)
        logs.add_argument("--model", metavar="KEY", help="use this model's ledger")
        logs.add_argument("--log", metavar="FILE", help="use a table of offer, propensity and reward")
        parser.add_argument("--policy", required=True, help="uniform, or offer:ID")
        super().add_arguments(parser)

    def execute(self, *args: Any, **options: Any) -> Any:
        self.uses_database = options["log"] is None
        return super().execute(*args, **options)

    def handle(self, **options: Any) -> None:
        with self.progress() as progress:
            if options["log"] is None:
                catch_up()
                result = evaluate_model(get_model(options["model"]), options["policy"], progress)
            else:
                result = evaluate_log(
                    Source(options["log"]), options["policy"], self.choices(options), progress
                )
        self.show(result, options["json"])
