"""What a two-arm model keeps of its rate beside a costly neighbour: `python -m benchmarks.neighbours`.

The neighbour is one caller, who sends the same call again as soon as it is answered. The two-arm model runs
alone before and after each neighbour, and the ratio is to the mean of those two rates. The aim is 0.5.
"""

import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import urllib3
from pydantic_core import to_json

from benchmarks.checkouts import add_against_option, compared
from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.load import Connection, customer
from benchmarks.stage import Service, kaireon
from tests.servers import Http

#: Each neighbouring model's policy and number of arms.
MODELS = {"large": ("auto", 10_000), "medium": ("auto", 1000), "lists": ("thompson_bandit", 400)}
UNKNOWN_FIELDS = {f"f{n}": 0 for n in range(170_000)}


class Neighbour(NamedTuple):
    path: str
    body: Any
    has_key: bool = True


NEIGHBOURS = {
    "Scores of 10,000 arms": Neighbour("algorithm-models/large/score", {}),
    "Scores of 1,000 arms": Neighbour("algorithm-models/medium/score", {}),
    "Thompson lists, 50 of 400": Neighbour("recommend", {"modelKey": "lists", "limit": 50}),
    "Bulk scores of 1,000 arms": Neighbour("algorithm-models/medium/score/bulk", {"requests": [{}] * 1000}),
    "170,000 unknown fields, no key": Neighbour("beacon", UNKNOWN_FIELDS, has_key=False),
    "170,000 unknown fields": Neighbour("algorithm-models/medium/score", UNKNOWN_FIELDS),
    "1,000 invalid outcomes": Neighbour("respond/bulk", {"outcomes": [{f"f{n}": 0} for n in range(1000)]}),
}


async def score(connection: Connection, model: str) -> None:
    with suppress(RuntimeError):  # a 503, behind a very slow neighbour
        await connection.post(f"algorithm-models/{model}/score", customer())
        connection.run.decisions += 1


@contextmanager
def calling(service: Service, neighbour: Neighbour) -> Iterator[list[float]]:
    """Keeps the neighbour calling during the block. The list gets the seconds that each call took."""
    http = Http(service.api.url, service.api.key if neighbour.has_key else None)
    body, seconds = to_json(neighbour.body), list[float]()
    answered, done = threading.Event(), threading.Event()

    def call() -> None:
        while not done.is_set():
            started = time.perf_counter()
            with suppress(urllib3.exceptions.ProtocolError):  # refused before it was all sent
                http.request("POST", f"/api/v1/{neighbour.path}", body, {})
            seconds.append(time.perf_counter() - started)
            answered.set()

    caller = threading.Thread(target=call)
    caller.start()
    try:
        answered.wait(60)
        yield seconds
    finally:
        done.set()
        caller.join()


def measure(service: Service, options: Namespace) -> None:
    def rate(seconds: float) -> float:
        return service.drive("small", score, seconds, options.callers).rate

    service.api.create("ab", key="small", modelType="auto")
    for key, (policy, arms) in MODELS.items():
        service.api.create([f"offer-{n}" for n in range(arms)], key=key, modelType=policy)
    service.api.wait_for_worker()
    rate(0.5)  # to warm up
    after = rate(options.seconds / 4)
    for name, neighbour in NEIGHBOURS.items():
        if options.cases in name:
            with calling(service, neighbour) as calls:
                beside = rate(options.seconds)
            before, after = after, rate(options.seconds / 4)
            alone, its_rate = (before + after) / 2, len(calls) / sum(calls)
            print(f"  {name:<34}{alone:>8,.0f}{beside:>8,.0f}{beside / alone:>8.2f}{its_rate:>12,.1f}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="beside each neighbour")
    parser.add_argument("--callers", type=int, default=1, help="of the two-arm model")
    parser.add_argument("--cases", default="", help="only those whose names hold this text")
    add_against_option(parser)
    add_database_options(parser)
    options = parser.parse_args()
    with compared(options.against) as checkouts:
        for database, postgres in chosen_databases(options).items():
            for name, checkout in checkouts.items():
                heading = f"{database}, {name}"
                print(
                    f"{heading:<36.36}{'alone/s':>8}{'beside':>8}{'ratio':>8}{'neighbour/s':>12}", flush=True
                )
                with kaireon(postgres, (), checkout) as service:
                    measure(service, options)
                    service.verify()


if __name__ == "__main__":
    main()
