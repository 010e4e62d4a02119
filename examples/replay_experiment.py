"""Replays a randomised experiment against a running Kaireon, with and without personalizeBy.

    export KAIREON_KEY=$(kaireon create_key replay --role editor)
    python examples/replay_experiment.py FILE --offer segment --success visit

FILE is a table, plain or gzipped, with a row for each customer: the offer that they were given, whether it
succeeded (1 or 0), and attributes in all other columns. Remove any column that was not known beforehand.
Every offer must have been given at random, and equally often.

Each row is scored. If the server chooses the offer that the customer really got, the row is kept and its
outcome reported. The kept rows are then a fair sample of what the model would have earned.

With --split, the experiment is run again as a fixed split instead. Each decision is answered by an unused row
of the offer that it got, until every row is used. Model Health's differences are printed beside the file's.

The worker looks for segments once in KAIREON_SNAPSHOT_SECONDS. Start the server with that set to 5, or a
quick replay ends before there are any to print. The model's page shows them later.

One such table is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008).
"""

import argparse
import math
import os
import sys
from random import Random
from statistics import fmean
from time import sleep
from typing import Any, NamedTuple

from rich.progress import track

from kaireon.client import ApiError, Client, Outcome
from models_app.errors import KaireonError
from models_app.tables.cells import identifier, quoted, tidy
from models_app.tables.columns import ColumnRole
from models_app.tables.reading import reading
from models_app.tables.source import Source
from models_app.tables.table import Choices, Table, no_rows

#: Customers who are served before their outcomes are reported.
BATCH = 200
#: How many seconds the worker is given to sum a split's last outcomes.
PATIENCE = 120
COLUMNS = [
    ColumnRole("offer", "the offer", (), required=True),
    ColumnRole("success", "the success", (), required=True),
]


class Customer(NamedTuple):
    id: str
    offer: str
    success: int
    attributes: dict[str, str | float]


def read_customers(path: str, choices: Choices) -> list[Customer]:
    table = Table(Source(path), COLUMNS, choices)
    with reading(table):
        return _customers(table)


def _customers(table: Table) -> list[Customer]:
    count, others, customers = table.numbers("success").count, table.unread(), []
    for number, cells in table.rows():
        offer, success = (
            table.read("offer", identifier, number, cells),
            table.read("success", count, number, cells),
        )
        if not offer:
            raise table.lacks_id("offer", number, cells)
        if success is None or success > 1:
            raise table.fault("success", number, cells, "is neither 1 nor 0")
        attributes = {column.heading: attribute(cells[column.index]) for column in others}
        customers.append(Customer(f"row-{number}", offer, success, attributes))
    if not customers:
        raise no_rows()
    return customers


def attribute(cell: str) -> str | float:
    try:
        return number if math.isfinite(number := float(cell)) else tidy(cell)
    except ValueError:
        return tidy(cell)


def create_model(client: Client, customers: list[Customer], *, personalized: bool) -> str:
    body = {
        "name": f"Replayed experiment, {'personalised' if personalized else 'one offer for all'}",
        "modelType": "auto",
        # Every kept row is answered, so nothing is left to silence.
        "config": {
            "rewardWaitSeconds": None,
            "personalizeBy": list(customers[0].attributes) if personalized else [],
        },
        "modelState": {"arms": {customer.offer: {} for customer in customers}},
    }
    return str(client.create_model(body)["key"])


def replay(client: Client, model: str, customers: list[Customer]) -> list[Customer]:
    """Serves each customer, and returns those who were served the offer that they had in the experiment."""
    kept = []
    for first in track(
        range(0, len(customers), BATCH), model, transient=True, disable=not sys.stdout.isatty()
    ):
        batch = customers[first : first + BATCH]
        decisions = client.score_bulk(
            model, [{"customer_id": c.id, "attributes": c.attributes} for c in batch]
        )
        outcomes: list[Outcome] = []
        for customer, decision in zip(batch, decisions, strict=True):
            if decision.offer_id == customer.offer:
                kept.append(customer)
                outcomes.append({"decision": decision, "reward": customer.success})
            else:
                outcomes.append({"decision": decision, "outcome": "not_presented"})
        report(client, outcomes)
    return kept


def report(client: Client, outcomes: list[Outcome]) -> None:
    for receipt in client.respond_bulk(outcomes):
        if isinstance(receipt, ApiError):
            raise receipt


def create_split(client: Client, offers: list[str], baseline: str) -> str:
    body = {
        "name": "Replayed experiment, fixed split",
        "modelType": "fixed_split",
        "config": {"metrics": {"success": {"kind": "rate", "outcomes": ["convert"]}}, "baseline": baseline},
        "modelState": {"arms": {offer: {} for offer in offers}},
    }
    return str(client.create_model(body)["key"])


def replay_split(client: Client, model: str, rows: dict[str, list[Customer]]) -> None:
    """Serves new customers until each offer's rows are used. Decisions left over are not presented."""
    unused, served = {offer: own.copy() for offer, own in rows.items()}, 0
    while any(unused.values()):
        outcomes: list[Outcome] = []
        for decision in client.score_bulk(model, [{"customer_id": f"c-{served + n}"} for n in range(BATCH)]):
            if own := unused[decision.offer_id]:
                outcomes.append(
                    {"decision": decision, "outcome": "convert" if own.pop().success else "dismiss"}
                )
            else:
                outcomes.append({"decision": decision, "outcome": "not_presented"})
        report(client, outcomes)
        served += BATCH


def summed_arms(client: Client, model: str, rows: dict[str, list[Customer]]) -> dict[str, Any]:
    """The arms' figures on the metric `success`, once the worker has summed every row."""
    sent = {offer: (len(own), sum(customer.success for customer in own)) for offer, own in rows.items()}
    for _ in range(PATIENCE):
        arms = next(each for each in client.health(model)["metrics"] if each["name"] == "success")["arms"]
        summed = {
            offer: (arm["decisions"], round(arm["decisions"] * (arm["mean"] or 0)))
            for offer, arm in arms.items()
        }
        if summed == sent:
            return dict(arms)
        sleep(1)
    sys.exit(f"Rows and successes sent: {sent}. Model Health has {summed}. Is the worker running?")


def print_differences(arms: dict[str, Any], rows: dict[str, list[Customer]], baseline: str) -> None:
    means = {offer: fmean(customer.success for customer in own) for offer, own in rows.items()}
    print(f"\nDifferences from {quoted(baseline)}. At 95%, the file's allow one look, and Kaireon's any.")
    for offer in sorted(rows.keys() - {baseline}):
        gap = means[offer] - means[baseline]
        reach = 1.96 * math.sqrt(sum(means[o] * (1 - means[o]) / len(rows[o]) for o in (offer, baseline)))
        found = arms[offer]["difference"]
        print(f"  {quoted(offer)}\n    The file: {with_interval(gap, gap - reach, gap + reach)}")
        print(
            f"    Kaireon:  {with_interval(found['value'], *found['interval']) if found else 'too few rows'}"
        )


def with_interval(value: float, low: float, high: float) -> str:
    return f"{100 * value:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"


def run_split(client: Client, rows: dict[str, list[Customer]], baseline: str) -> None:
    model = create_split(client, list(rows), baseline)
    replay_split(client, model, rows)
    print_differences(summed_arms(client, model, rows), rows, baseline)
    print(f"  {client.url.rstrip('/')}/models/{model}/")


def run_bandits(client: Client, customers: list[Customer]) -> None:
    for personalized in (False, True):
        model = create_model(client, customers, personalized=personalized)
        kept = replay(client, model, customers)
        print(f"\n{'With' if personalized else 'Without'} personalizeBy: {rate(kept)}")
        print_health(client.health(model))
        print(f"  {client.url.rstrip('/')}/models/{model}/", flush=True)


def rate(customers: list[Customer]) -> str:
    if not customers:
        return "no rows"
    mean = sum(customer.success for customer in customers) / len(customers)
    return (
        f"{mean:.2%} ± {1.96 * math.sqrt(mean * (1 - mean) / len(customers)):.2%} of {len(customers):,} rows"
    )


def print_health(health: dict[str, Any]) -> None:
    print(f"  Verdict: {health['verdictNote']!r}")
    for finding in health["findings"]:
        print(f"  {finding['code']}: {finding['message']!r}")
    for each in health["segments"]:
        said = f"changes the best offer, for {each['gain']:.1%}" if each["clear"] else "no clear difference"
        print(f"  {quoted(each['attribute'])}: {said}")
        for value in each["values"]:
            estimates = ", ".join(f"{quoted(offer)} {mean:.1%}" for offer, mean in value["estimates"].items())
            print(f"    {quoted(value['value']):<22} {value['share']:4.0%} of traffic: {estimates}")


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("file", metavar="FILE")
    option("--offer", metavar="COLUMN", required=True, help="the column with the offer that was given")
    option("--success", metavar="COLUMN", required=True, help="the column with 1 for a success")
    option("--split", metavar="BASELINE", help="replay a fixed split, and compare the others with this offer")
    option("--url", default="http://127.0.0.1:8000", help="the server (default: %(default)s)")
    option("--key", default=os.environ.get("KAIREON_KEY"), help="an editor key (default: $KAIREON_KEY)")
    option("--seed", type=int, default=0, help="for the rows' order; the server's choices stay random")
    option("--hidden", choices=("skip", "read"), help="what to do with a sheet's hidden rows")
    options = parser.parse_args(arguments)
    if not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")
    if not options.key:
        parser.error("give --key or set KAIREON_KEY. `kaireon create_key replay --role editor` makes one")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    try:
        columns = {"offer": options.offer, "success": options.success}
        customers = read_customers(options.file, Choices(columns, hidden=options.hidden))
        Random(options.seed).shuffle(customers)
        print(f"As recorded: {rate(customers)}")
        offers = sorted({customer.offer for customer in customers})
        rows = {offer: [customer for customer in customers if customer.offer == offer] for offer in offers}
        for offer, own in rows.items():
            print(f"  {quoted(offer)}: {rate(own)}")
        if options.split not in (None, *offers):
            sys.exit(f"--split must name one of these offers, and {quoted(options.split)} is none of them.")
        with Client(options.url, options.key, timeout=60) as client:
            if options.split:
                run_split(client, rows, options.split)
            else:
                run_bandits(client, customers)
    except KaireonError as error:
        sys.exit(error.worded("--{}".format))
    except ApiError as error:
        sys.exit(f"{options.url}: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The models made so far stay on the server.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
