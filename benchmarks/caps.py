"""What a cap for each customer costs, in one run against a real server.

python -m benchmarks.caps [--postgres URL] [--growth]

Simulated customers come back, and only their clicks are reported. One model has no limit. The other lets each
customer see each offer three times a week. With --growth, two capped models are compared instead, of which
one has had ten times the customers and the views: 300,000 and 500,000.

The figures in the docs are median ratios of four rounds, or three with --growth.
"""

import random
import statistics
from argparse import ArgumentParser
from functools import partial

from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.load import BULK_SIZE, CONNECTIONS, OFFERS, Connection, Visit
from benchmarks.stage import Service, kaireon

CAP = {"of": "views", "max": 3, "seconds": 604_800, "perCustomer": True}
#: Each model's customers, and the views that they have had before the timing starts.
MODELS = {
    "plain": (100_000, 0),
    "capped": (100_000, 0),
    "small": (30_000, 50_000),
    "large": (300_000, 500_000),
}


def _customer(model: str) -> dict[str, str]:
    return {"customerId": f"customer-{random.randrange(MODELS[model][0])}"}


async def single(connection: Connection, model: str) -> None:
    decision = await connection.post(f"algorithm-models/{model}/score", _customer(model))
    for outcome in connection.run.outcomes([decision]):
        await connection.post("respond", outcome)


async def bulk(connection: Connection, model: str) -> None:
    requests = [_customer(model) for _ in range(BULK_SIZE)]
    reply = await connection.post(f"algorithm-models/{model}/score/bulk", {"requests": requests})
    await connection.post("respond/bulk", {"outcomes": connection.run.outcomes(reply["decisions"])})


def _rate(service: Service, visit: Visit, connections: int, seconds: float, model: str) -> float:
    service.wait_for_worker()
    return service.drive(model, visit, seconds, connections).rate


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each model, in each round")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--growth", action="store_true")
    add_database_options(parser)
    options = parser.parse_args()
    models = ("small", "large") if options.growth else ("plain", "capped")
    print(f"| Database | Calls | Decisions a second: {' | '.join(models)} | Ratio (range) |")
    for database, url in chosen_databases(options).items():
        with kaireon(url, ()) as service:
            for model in models:
                service.api.create(
                    list(OFFERS),
                    key=model,
                    modelType="auto",
                    rewardWaitSeconds=1,
                    limits=[CAP] * (model != "plain"),
                )
                if views := MODELS[model][1]:
                    service.drive(model, bulk, views / BULK_SIZE / 1e6, 1, pace=1e6)
            for name, visit, connections in (
                ("single", single, CONNECTIONS),
                ("lone", single, 1),
                ("bulk", bulk, 1),
            ):
                rate = partial(
                    _rate, service, visit, connections, options.seconds / (3 if visit is bulk else 1)
                )
                # The models take turns to go first, and the first round warms up.
                turns = (models[:: 1 if turn % 2 else -1] for turn in range(options.rounds + 1))
                rounds = [{model: rate(model) for model in order} for order in turns][1:]
                rates = " | ".join(
                    f"{statistics.median(each[model] for each in rounds):,.0f}" for model in models
                )
                ratios = [each[models[1]] / each[models[0]] for each in rounds]
                ratio = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
                print(f"| {database} | {name} | {rates} | {ratio} |", flush=True)
            service.verify()


if __name__ == "__main__":
    main()
