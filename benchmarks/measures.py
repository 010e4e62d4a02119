"""What three measures on every outcome cost, in one run against a real server.

python -m benchmarks.measures [--postgres URL]

Every simulated decision gets a click or a dismissal. One model has no metrics. The other declares three
measures, and each of its outcomes carries them. The worker runs, and must catch up between the turns.

The figures are median ratios of the rounds, and the target is 0.8.
"""

import random
import statistics
from argparse import ArgumentParser
from typing import Any

from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.load import BULK_SIZE, OFFERS, Connection, Visit, customer
from benchmarks.speed import PAIRS, Case, run_case
from benchmarks.stage import Service, kaireon

PLAIN, MEASURED = "plain", "measured"
MEASURES = ("quality", "cost", "latency")


def outcomes(connection: Connection, model: str, decisions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    reported: list[dict[str, Any]] = connection.run.outcomes(decisions)
    for outcome in reported if model == MEASURED else ():
        outcome["measures"] = {"quality": random.random(), "cost": random.random() / 100, "latency": 850}
    return reported


async def single(connection: Connection, model: str) -> None:
    decision = await connection.post(f"algorithm-models/{model}/score", customer())
    await connection.post("respond", outcomes(connection, model, [decision])[0])


async def bulk(connection: Connection, model: str) -> None:
    requests = [customer() for _ in range(BULK_SIZE)]
    reply = await connection.post(f"algorithm-models/{model}/score/bulk", {"requests": requests})
    await connection.post("respond/bulk", {"outcomes": outcomes(connection, model, reply["decisions"])})


def rates(service: Service, visit: Visit, seconds: float, rounds: int) -> list[dict[str, float]]:
    """Each round's decisions a second, by model. The models take turns to go first."""
    orders = [(MEASURED, PLAIN) if turn % 2 else (PLAIN, MEASURED) for turn in range(rounds + 1)]
    cases = {each: Case(service, PAIRS._replace(model=each, visit=visit), PLAIN) for each in orders[0]}
    measured = [{model: run_case(cases[model], seconds).rate for model in order} for order in orders]
    return measured[1:]  # the first warms up


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of each model, in each round")
    parser.add_argument("--rounds", type=int, default=5)
    add_database_options(parser)
    options = parser.parse_args()
    print("| Database | Calls | Decisions a second | With three measures | Ratio (range) |")
    print("|---|---|--:|--:|--:|")
    for database, url in chosen_databases(options).items():
        with kaireon(url, ()) as service:
            service.api.create(list(OFFERS), key=PLAIN, modelType="auto")
            metrics = {name: {"kind": "measure"} for name in MEASURES}
            service.api.create(list(OFFERS), key=MEASURED, modelType="auto", metrics=metrics)
            for visit in (single, bulk):
                rounds = rates(service, visit, options.seconds, options.rounds)
                plain, measured = (statistics.median(each[m] for each in rounds) for m in (PLAIN, MEASURED))
                ratios = [each[MEASURED] / each[PLAIN] for each in rounds]
                ratio = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
                print(
                    f"| {database} | {visit.__name__} | {plain:,.0f} | {measured:,.0f} | {ratio} |",
                    flush=True,
                )
            (newest,) = service.api.get("decisions?limit=1", MEASURED)["data"]
            assert set(newest["outcomes"][0]["measures"]) == set(MEASURES)
            service.verify()


if __name__ == "__main__":
    main()
