"""Replays a randomised experiment against a running Kaireon, with and without personalizeBy.

    export KAIREON_KEY=$(kaireon create_key replay --role editor)
    python examples/replay_experiment.py FILE --offer segment --success visit

FILE is a table, plain or gzipped, with a row for each customer: the offer that they were given, whether it
succeeded (1 or 0), and attributes in all other columns. Remove any column that was not known beforehand.
Every offer must have been given at random, and equally often.

Each row is scored. If the server chooses the offer that the customer really got, the row is kept and its
outcome reported. The kept rows are then a fair sample of what the model would have earned.

The worker looks for segments once in KAIREON_SNAPSHOT_SECONDS. Start the server with that set to 5, or a
quick replay ends before there are any to print. The model's page shows them later.

One such table is Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge (2008).
"""

import argparse
import math
import os
import sys
from random import Random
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
        for receipt in client.respond_bulk(outcomes):
            if isinstance(receipt, ApiError):
                raise receipt
    return kept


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
        for offer in sorted({customer.offer for customer in customers}):
            print(
                f"  {quoted(offer)}: {rate([customer for customer in customers if customer.offer == offer])}"
            )
        with Client(options.url, options.key, timeout=60) as client:
            for personalized in (False, True):
                model = create_model(client, customers, personalized=personalized)
                kept = replay(client, model, customers)
                print(f"\n{'With' if personalized else 'Without'} personalizeBy: {rate(kept)}")
                print_health(client.health(model))
                print(f"  {client.url.rstrip('/')}/models/{model}/", flush=True)
    except KaireonError as error:
        sys.exit(error.worded("--{}".format))
    except ApiError as error:
        sys.exit(f"{options.url}: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The models made so far stay on the server.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
