import base64
import json
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, cast

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from rich.console import Console
from rich.table import Table as TextTable
from rich.text import Text

from models_app.core.policies.specs import SIMULATED
from models_app.core.simulation.environments import TESTBEDS
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.db.setup import migrate
from models_app.errors import Invalid
from models_app.lab.plans import plan_comparison
from models_app.management.files import FileCommand
from models_app.web.lab.figures import present

_PLAN = (
    "policies",
    "steps",
    "runs",
    "delay",
    "seed",
    "rates",
    "testbed",
    "arms",
    "model",
    "warm",
    "scenario",
)
_RUNS, _SCENARIO_RUNS = 150, 20
_SCENARIO_POLICIES = ["auto", "thompson_bandit", "epsilon_greedy"]


class Command(FileCommand):
    help = "Compares policies on simulated traffic. Every policy faces the same environments."
    kind = "simulate"
    uses_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--policy",
            dest="policies",
            action="append",
            metavar="SPEC",
            help=f"NAME or NAME:setting=value,... Repeat it to compare. Names: {', '.join(SIMULATED)}",
        )
        where = parser.add_argument_group("environment").add_mutually_exclusive_group(required=True)
        where.add_argument("--rates", help="each arm's success rate, such as 0.04,0.05,0.06")
        where.add_argument("--testbed", choices=TESTBEDS, help="means from U(0, 1) or N(0, 1), new each run")
        where.add_argument("--model", metavar="KEY", help="means drawn from this model's posterior")
        where.add_argument("--scenario", metavar="NAME", help=f"realistic traffic: {', '.join(SCENARIOS)}")
        parser.add_argument("--arms", type=int, help="how many arms the testbed has (default: 10)")
        parser.add_argument("--warm", action="store_true", help="start from the model's counts")
        parser.add_argument("--steps", type=int, help="decisions in a run (default: 2000)")
        parser.add_argument("--runs", type=int, help="independent runs (default: 150; 20 of a scenario)")
        parser.add_argument("--delay", type=int, help="learn every this many steps (default: 1)")
        parser.add_argument("--seed", type=int, default=0, help="the same seed, the same result (default: 0)")
        parser.add_argument("--html", metavar="FILE", help="write a report with charts, which works offline")
        super().add_arguments(parser)

    def handle(self, **options: Any) -> None:
        if options["arms"] is not None and not options["testbed"]:
            raise Invalid("--arms goes with --testbed. Rates and models bring their own arms.")
        if options["warm"] and options["model"] is None:
            raise Invalid("--warm goes with --model.")
        if options["scenario"] is not None:
            if options["steps"] is not None or options["delay"] is not None:
                raise Invalid("A scenario brings its own steps and delay. Leave --steps and --delay out.")
            options["policies"] = options["policies"] or _SCENARIO_POLICIES
        elif not options["policies"]:
            raise Invalid("Name a policy with --policy, and repeat it to compare several.")
        if options["runs"] is None:
            options["runs"] = _RUNS if options["scenario"] is None else _SCENARIO_RUNS
        if options["model"] is not None:
            migrate()
        comparison = plan_comparison(**{name: options[name] for name in _PLAN if options[name] is not None})
        # Open the output first, so that an unwritable path fails before the simulation runs.
        with self.output(options["html"]) if options["html"] else nullcontext() as file:
            with self.progress() as bar:
                report = comparison.run(bar)
            if file:
                file.write(_html(report, options).encode())
        if options["json"]:
            self.stdout.write(json.dumps(report))
        else:
            self._print(report, options["html"])

    def _print(self, report: dict[str, Any], html: str | None) -> None:
        table = TextTable(box=None, pad_edge=False)
        table.add_column("Policy", overflow="fold")
        for name in ("Mean\nreward", "Final\nreward", "Final\noptimal", "Regret", "Gain\nshare"):
            table.add_column(name, justify="right", no_wrap=True)
        for row in report["policies"]:
            table.add_row(
                Text(row["policy"]),
                f"{row['meanReward']:,.4f}",
                f"{row['finalReward']:,.4f}",
                f"{row['finalOptimalShare']:.1%}",
                f"{row['regret']:,.1f} ± {row['regretMargin']:,.1f}",
                "–" if row["gainShare"] is None else f"{row['gainShare']:z.1%}",
            )
        console = Console(file=cast(IO[str], self.stdout._out), highlight=False, markup=False, emoji=False)
        if scenario := report.get("scenario"):
            console.print(scenario["summary"], soft_wrap=True)
        console.print("Simulated {runs:,} runs of {steps:,} steps on {arms:,} arms.\n".format(**report))
        console.print(table)
        if report["crossover"]:
            sentence = "\n{policy} overtakes {overtakes} near step {step:,}."
            console.print(sentence.format(**report["crossover"]), soft_wrap=True)
        if html:
            console.print(f"\nWrote {html}.", soft_wrap=True)


def _html(report: dict[str, Any], options: dict[str, Any]) -> str:
    def static(path: str) -> bytes:
        return Path(str(finders.find(path))).read_bytes()

    context = {
        **present(report, labels={}),
        "options": options,
        "styles": static("kaireon/kaireon.css").decode(),
        "script": static("kaireon/charts.js").decode(),
        "plotly": base64.b64encode(static("plotly/plotly.min.js")).decode(),
    }
    return render_to_string("lab/report.html", context)
