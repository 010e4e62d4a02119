"""What retired arms cost the worker, the pages and the listings: `python -m benchmarks.retired_arms`.

One model gets 1,000 new offers an hour, serves 2,000 decisions among them, and retires them. Five offers stay
active. Each figure is the least processor time of three runs, and the most memory that one run allocated.
"""

import benchmarks.scratch  # noqa: F401

# isort: split
import time
import tracemalloc
from argparse import ArgumentParser
from collections.abc import Callable

from benchmarks.sizes import visitor
from models_app.catalog.retiring import retire_arms
from models_app.core import clock
from models_app.models import AlgorithmModel, Arm
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.schemas.models import RetireArms
from models_app.worker.refresh import refresh
from tests import simulated

_KEPT, _AN_HOUR = list("abcde"), 1000


def _serve_and_retire(model: AlgorithmModel, hour: int) -> None:
    Arm.objects.bulk_create(Arm(model=model, offer_id=f"{hour}-{number}") for number in range(_AN_HOUR))
    simulated.report(simulated.decide(model, 2 * _AN_HOUR)[::10], outcome="click")
    retire_arms(model=model, body=RetireArms.parse({"keep": _KEPT}), actor="benchmark")


def _cost(work: Callable[[], object]) -> str:
    seconds = []
    for _ in range(3):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{1000 * min(seconds):8,.0f} ms{peak / 1e6:8,.1f} MB"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50_000], help="retired arms, rising")
    sizes = parser.parse_args().sizes
    model, get, hours = simulated.bandit("m", _KEPT, **simulated.EVEN), visitor(), 0

    def click_and_refresh() -> None:
        simulated.report(simulated.decide(model, 1), outcome="click")
        refresh(model, diagnose_now=True)

    cases = {
        "A whole refresh, after a click": click_and_refresh,
        "A snapshot": lambda: take_manual_snapshot(model=model, actor="benchmark"),
        "The model's page": lambda: get("/models/m/"),
        "The overview": lambda: get("/"),
        "The list of models": lambda: get("/api/v1/algorithm-models"),
        "The same, with view=summary": lambda: get("/api/v1/algorithm-models?view=summary"),
    }
    for size in sizes:
        while hours < size // _AN_HOUR:
            with clock.shifted(3600 * (hours - sizes[-1] // _AN_HOUR)):
                _serve_and_retire(model, hours)
            hours += 1
        refresh(model, diagnose_now=True)
        print(f"{size:,} retired arms")
        for name, work in cases.items():
            print(f"  {name:<36}{_cost(work)}", flush=True)


if __name__ == "__main__":
    main()
