import json
from argparse import ArgumentParser
from typing import Any

from models_app.core.simulation.planning import Length, plan
from models_app.management.base import KaireonCommand


class Command(KaireonCommand):
    help = "Says how many decisions, and days, each policy needs to name a winner."
    uses_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--rate", required=True, help="the other offers' success rate: 0.05 or 5%%")
        parser.add_argument("--lift", required=True, help="how much better the best one is: 0.2 or 20%%")
        parser.add_argument("--offers", required=True, help="how many offers there are, with the best")
        parser.add_argument("--per-day", help="decisions a day, to give the days too")
        parser.add_argument("--json", action="store_true", help="print the result as one JSON object")

    def handle(self, **options: Any) -> None:
        planned = plan(options["rate"], options["lift"], options["offers"], options["per_day"])
        if options["json"]:
            self.stdout.write(json.dumps(planned.as_json()))
            return
        rows = [("Policy", "Half of tests", "Four in five")]
        rows += [(each.policy, _cell(each.median), _cell(each.four_in_five)) for each in planned.estimates]
        first, second, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        self.stdout.write(f"{planned.premise}\nDecisions until a winner is named, in simulated tests:\n\n")
        for policy, median, most in rows:
            self.stdout.write(f"{policy:{first}}  {median:{second}}  {most}")


def _cell(length: Length) -> str:
    return ", ".join(
        filter(None, [length.count, length.time, "" if length.practical else "practically never"])
    )
