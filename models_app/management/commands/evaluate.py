from argparse import ArgumentParser
from typing import Any

from models_app.catalog.model_queries import get_model
from models_app.management.files import FileCommand
from models_app.repairs.resuming import catch_up_on_silence
from models_app.tables.logs import LOG_ROLES
from models_app.tables.source import Source
from models_app.transfers.evaluation import evaluate_model


class Command(FileCommand):
    help = "Estimates what another policy would have earned, from logged propensities."
    kind = "evaluate"
    roles = LOG_ROLES

    def add_arguments(self, parser: ArgumentParser) -> None:
        logs = parser.add_mutually_exclusive_group(required=True)
        logs.add_argument("--model", metavar="KEY", help="use this model's ledger")
        logs.add_argument("--log", metavar="FILE", help="use a table of offer, propensity and reward")
        parser.add_argument("--policy", required=True, help="uniform, or offer:ID")
        parser.add_argument("--rank", type=int, help="the slot to judge in ranked lists (default: 1)")
        super().add_arguments(parser)

    def check_first(self, **options: Any) -> None:
        self.uses_database = options["log"] is None

    def handle(self, **options: Any) -> None:
        if options["log"] is not None:
            self.show(self.run_on(Source(options["log"], options["encoding"]), options), options["json"])
            return
        model = get_model(options["model"])
        catch_up_on_silence(model)
        with self.progress() as progress:
            result = evaluate_model(model, options["policy"], progress, options["rank"])
        self.show(result, options["json"])
