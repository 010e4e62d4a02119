"""The overview, and one run of every sweep with nothing to do, at 3,000 models against 300.

    python -m benchmarks.many_models [--postgres URL] [--no-copies]

Thirty models are created, given simulated traffic and refreshed. The rest are copies, with all that the
worker stored and without the ledger. `--no-copies` makes each one the long way, which is much slower.
Exits with 1 if ten times the models take over twice as long.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from benchmarks.checkouts import ROOT
from benchmarks.databases import add_database_options, chosen_databases
from benchmarks.sizes import Timings, compare, report, visitor

SIZES, MOST = (300, 3000), 2.0
_ORIGINALS = 30
_RATES = {"a": 0.04, "b": 0.06, "c": 0.05, "d": 0.09}


def measure(
    postgres: str, sizes: tuple[int, int] = SIZES, checkouts: Iterable[Path] = (ROOT,), *, copies: bool = True
) -> Timings:
    """On SQLite if `postgres` is empty."""
    return compare(postgres, checkouts, ["many_models", copies], sizes)


def _prepare(copies: bool, count: int) -> dict[str, Callable[[], object]]:
    from django.conf import settings

    from models_app.tasks import SWEEPS, note_sweep
    from tests.refreshing import run_worker

    def sweep() -> None:
        for each in SWEEPS:
            # The alerts sweep is left out, since it would call the webhook.
            if each.name != "alerts":
                each.work()

    def page(path: str) -> None:
        note_sweep("refresh")
        get(path)

    settings.ALERT_WEBHOOK_URL = "https://hooks.invalid/"  # so that findings are queued for it
    settings.SNAPSHOT_SECONDS = 0.001  # so that every refresh also diagnoses and takes a snapshot
    for number in range(_ORIGINALS if copies else count):
        _create(number)
    while run_worker():  # a refresh can leave a model due again
        pass
    if copies:
        _copy_until(count)
    get = visitor()
    return {
        "The overview": lambda: page("/"),
        "The overview, searched and sorted": lambda: page("/?search=campaign+1&status=all&order=pulls"),
        "The list of models, by the API": lambda: get("/api/v1/algorithm-models?search=campaign"),
        "Every sweep, idle": sweep,
    }


def _create(number: int) -> None:
    """Of ten models, three have traffic, two are archived, one is finished and one has a critical finding."""
    from models_app.catalog.models import create_model, update_model
    from models_app.finishing.shipping import finish_model
    from models_app.schemas.models import ModelBody
    from tests import simulated

    kind = number % 10
    arms = {
        offer: {"pulls": 1000, "totalReward": 1000 * rate * (kind != 9)} for offer, rate in _RATES.items()
    }
    body = {
        "key": f"campaign-{number}",
        "name": f"Campaign {number}",
        "modelType": ("auto", "thompson_bandit", "epsilon_greedy")[number % 3],
        "config": {"finishWhen": {"decisions": 100_000}} if kind in (0, 5) else {},
        "modelState": {"arms": arms},
    }
    model = create_model(body=ModelBody.parse(body), actor="benchmark")
    if kind < 3:
        simulated.serve(model, _RATES, 200, hours_ago=2)
    if kind in (2, 3):
        update_model(
            model=model, body=ModelBody.parse({"status": "archived"}), actor="benchmark", role="admin"
        )
    if kind == 4:
        finish_model(model=model, offer_id=None, actor="benchmark")


def _copy_until(count: int) -> None:
    from django.db import transaction

    from models_app import models

    def copied(row: Any, **changes: Any) -> Any:
        row = copy(row)
        for name, value in ({"pk": None} | changes).items():
            setattr(row, name, value)
        return row

    originals = list(models.AlgorithmModel.objects.order_by("id"))
    sources = {number: originals[number % _ORIGINALS] for number in range(_ORIGINALS, count)}
    with transaction.atomic():
        made = models.AlgorithmModel.objects.bulk_create(
            copied(source, uid=str(uuid4()), key=f"campaign-{number}", name=f"Campaign {number}")
            for number, source in sources.items()
        )
        tables: list[Any] = [models.Arm, models.Snapshot, models.Tally, models.Period, models.AuditEntry]
        for table in [*tables, models.Diagnosis, models.Fit, models.Due]:
            rows = {source.pk: list(table.objects.filter(model=source)) for source in originals}
            table.objects.bulk_create(
                (
                    copied(row, model_id=model.pk)
                    for model, source in zip(made, sources.values(), strict=True)
                    for row in rows[source.pk]
                ),
                batch_size=500,
            )


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    add_database_options(parser)
    parser.add_argument("--no-copies", action="store_true", help="create and refresh every model")
    options = parser.parse_args()
    return report(
        chosen_databases(options), partial(measure, copies=not options.no_copies), "300 | 3,000", MOST
    )


if __name__ == "__main__":
    sys.exit(main())
