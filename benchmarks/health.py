"""How the overview, Model Health and a refresh scale with models, arms and simulated ledger rows.

    python -m benchmarks.health [--rows 1000000]

Uses a temporary SQLite database. Exits with 1 if a page takes 300 ms or its queries grow.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

import django
import numpy as np

folder = tempfile.TemporaryDirectory(prefix="kaireon-health-")
os.environ |= {"KAIREON_DATA_DIR": folder.name, "DJANGO_SETTINGS_MODULE": "kaireon.settings"}
os.environ.pop("KAIREON_DATABASE_URL", None)
django.setup()

# ruff: noqa: E402
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext

from models_app.catalog.models import create_model
from models_app.core import clock
from models_app.db import sql
from models_app.learning.lease import Lease
from models_app.models import AlgorithmModel, Arm, Decision, Due, Tally, User
from models_app.schemas.models import ModelBody
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score
from models_app.tasks import note_sweep
from tests.refreshing import refresh_health

TARGET_MS = 300
MINUTE = 60 * clock.SECOND
WAIT = 10 * clock.SECOND
WEEK = 7 * 1440 * MINUTE
rng = np.random.default_rng(0)


def add_model(key: str, arms: int, pulls: int = 4_000_000) -> AlgorithmModel:
    """A model that has had receipts in every minute of the last three days."""
    state = {
        f"offer{n}": {"pulls": pulls, "totalReward": int(rng.binomial(pulls, 0.05))} for n in range(arms)
    }
    model = create_model(
        body=ModelBody.parse({"key": key, "modelType": "epsilon_greedy", "modelState": {"arms": state}}),
        actor="benchmark",
    )
    minutes = (clock.now() // MINUTE * MINUTE - ago * MINUTE for ago in range(1, 3 * 1440))
    with transaction.atomic():
        Tally.objects.bulk_create(Tally(model=model, start=at, recorded=9, rewarded=9) for at in minutes)
    return model


def add_ledger(model: AlgorithmModel, rows: int) -> None:
    """A week of an even split, written straight to the table because scoring it would take minutes."""
    (first,) = score(model.key, [ScoreRequest()])
    eligible = Decision.objects.get(pk=str(first["recommendationId"])).eligible_set_id
    arms = list(model.arms.values_list("id", flat=True))
    times = np.linspace(clock.now() - WEEK, clock.now() - 60 * clock.SECOND, rows).astype(int).tolist()
    served, paid = rng.integers(len(arms), size=rows), rng.random(rows) < 0.05
    same = {"model_id": model.pk, "eligible_set_id": eligible, "propensity": 1 / len(arms), "epsilon": 1}
    same |= dict.fromkeys(["epoch", "retractions", "paused", "claimable", "impressed", "not_presented"], 0)
    same |= {"joinable": 1}
    decisions = [
        (clock.new_ids(at, 1)[0], at + WAIT, arms[arm], float(reward), reward, reward, *same.values())
        for at, arm, reward in zip(times, served.tolist(), paid.tolist(), strict=True)
    ]
    with transaction.atomic():
        columns = ("id", "due_at", "arm_id", "reward", "answered", "settled", *same)
        sql.insert(Decision, columns, decisions)
        # One dirty mark in each hour makes the worker read that whole hour.
        seconds = {at // (60 * MINUTE): at // clock.SECOND for at in times}.values()
        Due.objects.bulk_create(Due(model=model, at=Due.AT_ONCE, made_at=0, second=each) for each in seconds)
        totals = (np.bincount(served, weights, len(arms)) for weights in (None, paid))
        for arm, pulls, reward in zip(arms, *totals, strict=True):
            sums = {name: F(name) + float(reward) for name in ("total_reward", "total_squares")}
            Arm.objects.filter(pk=arm).update(stored_pulls=F("stored_pulls") + int(pulls), **sums)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def render(client: Client, path: str) -> tuple[float, int]:
    """The median time of seven requests, and the queries of one."""
    note_sweep("refresh")
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200, path
    count = len(queries)
    return median(milliseconds(lambda: client.get(path)) for _ in range(7)), count


def time_refresh(model: AlgorithmModel, own_sets: bool = False) -> str:
    """Refreshes after 500 new decisions, three times: the median time, and the longest hold of the lock."""
    offers, holds, times, write = list(model.arms.values_list("offer_id", flat=True)), [], [], Lease.write

    @contextmanager
    def timed_write(lease: Lease, **fields: Any) -> Iterator[None]:
        start = time.perf_counter()
        with write(lease, **fields):
            yield
        holds.append(1000 * (time.perf_counter() - start))

    for _ in range(3):
        requests = [
            ScoreRequest.parse({"offerIds": rng.permutation(offers)[::2].tolist()} if own_sets else {})
            for _ in range(500)
        ]
        outcomes = [
            OutcomeRequest.parse({"recommendationId": decision["recommendationId"], "outcome": "click"})
            for start in range(0, len(requests), 100)  # one call may hold only so many lists of offers
            for decision in score(model.key, requests[start : start + 100])[::20]
        ]
        respond_many(outcomes)
        with patch.object(Lease, "write", timed_write):
            times.append(milliseconds(lambda: refresh_health(model)))
    return f"{median(times):.0f} ms | {max(holds):.0f} ms"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    call_command("migrate", verbosity=0)
    client = Client()
    client.force_login(User.objects.create_superuser("admin"))
    pages: dict[str, tuple[float, int]] = {}
    refreshes: dict[str, str] = {}

    def measure(key: str, arms: int, size: int) -> None:
        model, label = add_model(key, arms), f"{arms:,} arms, {size:,} rows"
        add_ledger(model, size)
        print(
            f"First refresh of {label}: {milliseconds(lambda: refresh_health(model)) / 1000:.1f} s",
            flush=True,
        )
        refreshes[label] = time_refresh(model)
        if arms <= 500:
            pages[f"Model Health: {label}"] = render(client, model.get_absolute_url())
        if arms >= 500:
            refreshes[f"{label}, an eligible set for each new decision"] = time_refresh(model, own_sets=True)

    measure("small", 10, 10_000)
    pages["Overview: 1 model"] = render(client, "/")
    measure("long", 10, rows)
    measure("wide", 500, rows // 10)
    for number in range(37):
        model = add_model(f"model{number}", 10)
        add_ledger(model, 100)
        refresh_health(model)
    pages["Overview: those three and 37 more"] = render(client, "/")
    measure("widest", 10_000, 10_000)

    print("\n| Page | Time | Queries |\n|---|---|---|")
    for label, (took, queries) in sorted(pages.items()):
        print(f"| {label} | {took:.0f} ms | {queries} |")
    print("\n| Refresh after 500 new decisions | Time | Longest hold of the write lock |\n|---|---|---|")
    for label, figures in refreshes.items():
        print(f"| {label} | {figures} |")
    counts = {(label.partition(":")[0], queries) for label, (_, queries) in pages.items()}
    return 0 if len(counts) == 2 and max(took for took, _ in pages.values()) < TARGET_MS else 1


if __name__ == "__main__":
    sys.exit(main())
