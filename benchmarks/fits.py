"""A fit's processor time and memory by ledger length and arms, and what personalising costs a score.

    python -m benchmarks.fits

The periods are built from simulated decisions, a week of them with five attributes. A fit reads only periods,
so the decisions themselves are not stored.
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import benchmarks.scratch  # noqa: F401
from models_app.catalog.models import create_model, update_model
from models_app.core import clock
from models_app.core.arms import Floats, Indices
from models_app.core.evidence import storage
from models_app.core.evidence.attributes import encode
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.fitting import fit
from models_app.core.evidence.periods import PeriodCells
from models_app.core.inference.periods.decisions import Keys, arm_ids, arm_keys, period_size
from models_app.core.metrics import REWARD
from models_app.learning.fits import update_fit
from models_app.learning.lease import Lease
from models_app.learning.period_queries import first_id_at
from models_app.learning.records import read_records
from models_app.learning.standings import read_standings
from models_app.models import AlgorithmModel, Level, Period
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score

VALUES = {"a": 2, "b": 3, "c": 8, "d": 12, "e": 4}
WEEK = 7 * Level.DAY.span
#: Each decision's chance of a reward, from its arm's key and its visitor's levels, by attribute.
Rates = Callable[[Keys, Indices], Floats]
rng = np.random.default_rng(0)


def simulated_period(keys: Keys, start: int, size: int, values: dict[str, int], rates: Rates) -> PeriodCells:
    """`keys` are the arms that are live."""
    codes = np.array([encode(str(value)) for value in range(max(values.values()))])
    levels = rng.integers(list(values.values()), size=(size, len(values))).T
    arm = rng.integers(len(keys), size=size)
    paid, seconds = rng.random(size) < rates(keys[arm], levels), start / clock.SECOND
    columns = {
        "time": seconds,
        "arm": keys[arm],
        "stratum": 7 + keys[0],
        "pulls": 1,
        "reward": paid,
        "heard": paid * seconds,
    }
    cells = Cells.of(list(values), codes[levels], customers=2 ** rng.integers(32, size=size), **columns)
    return PeriodCells(cells.having(()).merged().to_bytes(), cells.merged().to_bytes())


def add_model(decisions: int, arms: int) -> AlgorithmModel:
    state: dict[str, dict] = {"arms": {f"offer{n}": {} for n in range(arms)}}
    model = create_model(body=ModelBody.parse({"modelState": state}), actor="benchmark")
    add_periods(
        model, decisions, arms, VALUES, lambda key, levels: 0.04 + 0.02 * (arm_ids(key) % 3 == levels[1])
    )
    return model


def add_periods(
    model: AlgorithmModel, decisions: int, live: int, values: dict[str, int], rates: Rates
) -> None:
    """A week in which `live` arms are served at a time, from the model's oldest to its newest."""
    ids, size = np.array(model.arms.values_list("id", flat=True)), period_size(live)
    starts = np.linspace(clock.now() - WEEK, clock.now(), decisions // size, endpoint=False).astype(int)
    firsts = np.linspace(0, len(ids) - live, len(starts)).astype(int)
    periods = {
        start: simulated_period(arm_keys(ids[first : first + live], 0), start, size, values, rates)
        for start, first in zip(starts.tolist(), firsts, strict=True)
    }
    for level in map(Level, range(Level.EVERYTHING)):
        if level:
            parts: dict[int, list[PeriodCells]] = {}
            for start, cells in periods.items():
                parts.setdefault(level.floor(start), []).append(cells)
            periods = {start: PeriodCells.total(cells) for start, cells in parts.items()}
        Period.objects.bulk_create(
            Period(
                model=model,
                level=level,
                first_id=first_id_at(at),
                start=at,
                opened=at,
                cells=plain,
                visitors=more,
            )
            for at, (plain, more) in periods.items()
        )


def personalize(model: AlgorithmModel, names: list[str]) -> AlgorithmModel:
    return update_model(
        model=model,
        body=ModelBody.parse({"config": {"personalizeBy": names}}),
        actor="benchmark",
        role="admin",
    )


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(model: AlgorithmModel) -> str:
    def work() -> None:
        evidence = fit(read_records(*read_standings([model])))
        assert evidence
        storage.to_bytes({REWARD: evidence})

    took = seconds(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{took:5.2f} s {peak / 2**20:4.0f} MB"


def score_ratios(plain: AlgorithmModel, other: AlgorithmModel, values: dict[str, int]) -> None:
    """Prints one model's speed against a plain one's, on the same requests in turns."""
    for model in (plain, other):
        with Lease.held(model) as lease:
            update_fit(lease, *read_standings([model]))
        evidence = fit(read_records(*read_standings([model])))
        assert evidence
        for arm, pulls, reward in zip(model.arms.all(), *evidence.counted[:2], strict=False):
            model.arms.filter(pk=arm.pk).update(
                stored_pulls=pulls + 5, total_reward=reward, total_squares=reward
            )
        assert read_standings([model])[0].learned.follows_fit
    for size, rounds in ((1, 500), (20, 100), (500, 10)):
        attributes = ({name: str(rng.integers(count)) for name, count in values.items()} for _ in range(size))
        requests = [ScoreRequest.parse({"attributes": each}) for each in attributes]
        times = [
            [seconds(partial(score, model.key, requests)) for model in (plain, other)] for _ in range(rounds)
        ]
        without, took = np.median(times, axis=0)
        print(f"Batches of {size}: {took * 1e3:.2f} ms, {without / took:.2f}× the plain rate")


def main() -> None:
    score_ratios(add_model(20_000, 10), personalize(add_model(20_000, 10), list(VALUES)), VALUES)
    for decisions in (100_000, 1_000_000):
        for arms in (10, 100, 1000):
            model = add_model(decisions, arms)
            plain, personal = measure(model), measure(personalize(model, list(VALUES)))
            print(f"{decisions:>9,} decisions, {arms:>5,} arms: {plain}; personalised {personal}", flush=True)


if __name__ == "__main__":
    main()
