"""Replays recorded headline tests against a running Kaireon, and compares its clicks with an even split's.

    export KAIREON_KEY=$(kaireon create_key replay --role editor)
    python examples/replay_headlines.py FILE --tests 3

FILE is a table, plain or gzipped, with a row for each variant: test, variant, headline, impressions, clicks.
Each test becomes a new model, and gets as many simulated visitors as it had impressions. A visitor clicks
at the rate that was recorded for the headline that the server chose.

Real tests are at https://osf.io/jd64p/: The Upworthy Research Archive, by Matias, Munger, Aubin Le Quere
and Ebersole (2021), CC BY 4.0. Its clickability_test_id column is read as the test.
"""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from kaireon.client import ApiError, Client, Outcome
from models_app.core.policies import POLICIES
from models_app.errors import KaireonError
from models_app.schemas.types import MAX_ID_LENGTH
from models_app.tables.cells import TOTAL_LABEL, identifier, quoted, tidy
from models_app.tables.columns import ColumnRole, Tier
from models_app.tables.reading import reading
from models_app.tables.source import Source
from models_app.tables.table import Choices, Table, is_blank, is_filler, no_rows

#: Visitors who are served before their outcomes are reported.
BATCH = 100
COLUMNS = [
    ColumnRole(
        "test", "the test", (Tier(frozenset({"test", "testid", "clickabilitytestid"})),), required=True
    ),
    ColumnRole("variant", "the variant", (Tier(frozenset({"variant"})),)),
    ColumnRole("headline", "the headline", (Tier(frozenset({"headline"})),)),
    ColumnRole("impressions", "the impressions", (Tier(frozenset({"impressions"})),), required=True),
    ColumnRole("clicks", "the clicks", (Tier(frozenset({"clicks"})),), required=True),
]


@dataclass
class Variant:
    headline: str
    impressions: int
    clicks: int
    #: What this replay has reported to the server.
    shown: int = 0
    clicked: int = 0

    @property
    def rate(self) -> float:
        return self.clicks / self.impressions


Test = dict[str, Variant]


def read_tests(path: str, choices: Choices) -> dict[str, Test]:
    """The tests by id, in the file's order. Without a variant column, each test's rows are numbered."""
    table = Table(Source(path), COLUMNS, choices)
    with reading(table):
        return _tests(table)


def _tests(table: Table) -> dict[str, Test]:
    counts = {name: table.numbers(name).count for name in ("impressions", "clicks")}
    tests: dict[str, Test] = {}
    for number, cells in table.rows():
        if is_blank(cells[1:]) or is_filler(cells) or TOTAL_LABEL.fullmatch(cells[0].strip()):
            continue
        read = partial(table.read, number=number, cells=cells)
        test_id = read("test", identifier)
        if not test_id:
            raise table.fault("test", number, cells, "names no test. Fill it in")
        impressions, clicks = (read(name, count) for name, count in counts.items())
        if not impressions:
            raise table.fault("impressions", number, cells, "gives no click rate. Correct or remove the row")
        if clicks is None or clicks > impressions:
            raise table.fault("clicks", number, cells, f"is not from 0 to its {impressions:,} impressions")
        test = tests.setdefault(test_id, {})
        name = read("variant", identifier) if "variant" in table.columns else f"v{len(test) + 1}"
        if not name or name in test:
            raise table.fault("variant", number, cells, f"is not a new variant of test {quoted(test_id)}")
        headline = read("headline", tidy) if "headline" in table.columns else ""
        test[name] = Variant(headline, impressions, clicks)
    if not tests:
        raise no_rows()
    return tests


def visitors(test: Test) -> int:
    return sum(variant.impressions for variant in test.values())


def even_split(test: Test) -> float:
    """The clicks to expect from showing every variant equally often."""
    return visitors(test) * sum(variant.rate for variant in test.values()) / len(test)


def create_model(client: Client, test_id: str, test: Test, policy: str) -> str:
    arms = {name: {"label": variant.headline[:MAX_ID_LENGTH]} for name, variant in test.items()}
    body = {
        "name": f"Headline test {test_id}"[:MAX_ID_LENGTH],
        "description": "Simulated visitors, who click at the rates of a recorded test.",
        "modelType": policy,
        # Visitors come far faster than real ones, so each is answered and none is left to silence.
        "config": {"rewardWaitSeconds": None},
        "modelState": {"arms": arms},
    }
    return str(client.create_model(body)["key"])


def replay(client: Client, model: str, test: Test, rng: Random, advance: Callable[[int], None]) -> None:
    for served in range(0, visitors(test), BATCH):
        outcomes: list[Outcome] = []
        for decision in client.score_bulk(model, [{}] * min(BATCH, visitors(test) - served)):
            variant = test[decision.offer_id]
            clicked = rng.random() < variant.rate
            variant.shown += 1
            variant.clicked += clicked
            outcomes.append({"decision": decision, "outcome": "click" if clicked else "dismiss"})
        for receipt in client.respond_bulk(outcomes):
            if isinstance(receipt, ApiError):
                raise receipt
        advance(len(outcomes))


def differences(client: Client, model: str, test: Test) -> list[str]:
    """Each arm whose counts on the server are not exactly what was sent."""
    arms = client.get_model(model)["modelState"]["arms"]
    return [
        f"{model}, {quoted(name)}: sent {variant.clicked} clicks in {variant.shown} views, and the server "
        f"counts {arms[name]['totalReward']:.0f} in {arms[name]['pulls']}."
        for name, variant in test.items()
        if (arms[name]["pulls"], arms[name]["totalReward"]) != (variant.shown, variant.clicked)
    ]


def against_even(tests: list[Test]) -> str:
    won = sum(variant.clicked for test in tests for variant in test.values())
    even = sum(map(even_split, tests))
    gain = f" ({won / even - 1:+.1%})" if even else ""
    return f"{won:,} clicks against {even:,.0f} expected from an even split: {won - even:+z,.0f}{gain}"


def print_test(test_id: str, test: Test, *, replayed: bool) -> None:
    print(f"Test {quoted(test_id)}, {visitors(test):,} visitors")
    for name, variant in test.items():
        counts = (variant.clicked, variant.shown) if replayed else (variant.clicks, variant.impressions)
        print(
            f"  {quoted(name):<6} recorded {variant.rate:6.2%} {counts[0]:>6,} clicks {counts[1]:>7,} views"
            f"  {variant.headline!r}"
        )


def run(client: Client, tests: dict[str, Test], policy: str, seed: int) -> list[str]:
    """Replays and prints each test, and gives the counts that differ."""
    rng, wrong = Random(seed), []
    for number, (test_id, test) in enumerate(tests.items(), start=1):
        model = create_model(client, test_id, test, policy)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task(f"Test {number} of {len(tests)}", total=visitors(test))
            replay(client, model, test, rng, partial(bar.advance, task))
        wrong += differences(client, model, test)
        print_test(test_id, test, replayed=True)
        print(f"  {against_even([test])}\n  {client.url.rstrip('/')}/models/{model}/\n", flush=True)
    return wrong


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("file", metavar="FILE")
    option("--url", default="http://127.0.0.1:8000", help="the server (default: %(default)s)")
    option("--key", default=os.environ.get("KAIREON_KEY"), help="an editor key (default: $KAIREON_KEY)")
    option("--tests", type=int, default=3, help="how many, from the top of the file (default: %(default)s)")
    option("--policy", choices=list(POLICIES), default="epsilon_greedy", help="(default: %(default)s)")
    option("--seed", type=int, default=0, help="for the visitors; the server's choices stay random")
    option("--dry-run", action="store_true", help="list the tests as recorded, and send nothing")
    for role in COLUMNS:
        option(f"--{role.name}", metavar="COLUMN", help=f"the column with {role.meaning}, if named otherwise")
    option("--hidden", choices=("skip", "read"), help="what to do with a sheet's hidden rows")
    options = parser.parse_args(arguments)
    if options.tests < 1:
        parser.error("--tests must be at least 1")
    if not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")
    if not options.key and not options.dry_run:
        parser.error("give --key or set KAIREON_KEY. `kaireon create_key replay --role editor` makes one")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    columns = {role.name: name for role in COLUMNS if (name := getattr(options, role.name))}
    try:
        tests = read_tests(options.file, Choices(columns, hidden=options.hidden))
        tests = dict(list(tests.items())[: options.tests])
        if options.dry_run:
            for test_id, test in tests.items():
                print_test(test_id, test, replayed=False)
            return
        with Client(options.url, options.key, timeout=60) as client:
            wrong = run(client, tests, options.policy, options.seed)
    except KaireonError as error:
        sys.exit(error.worded("--{}".format))
    except ApiError as error:
        sys.exit(f"{options.url}: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The models made so far stay on the server.")
    print(f"In all, {options.policy} won {against_even(list(tests.values()))}.")
    if wrong:
        sys.exit("\n".join(wrong))
    print(f"Every arm's counts equal what was sent: {sum(map(visitors, tests.values())):,} outcomes.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
