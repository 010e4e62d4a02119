"""The work of `many_arms.py`. It runs with the code of 0.1.0, of 0.2.0 and of this checkout."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Max

from models_app.core import clock
from models_app.models import AlgorithmModel, Arm
from tests.support import Api

_PULLS = "stored_pulls" if hasattr(Arm, "stored_pulls") else "pulls"
_TABLE_BYTES = {
    "sqlite": """SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
        WHERE aggregate = TRUE GROUP BY tbl_name""",
    # Without the small maps that a vacuum adds whenever it happens to run.
    "postgresql": """SELECT t.relname, sum(pg_relation_size(part.oid)) FROM pg_class t, LATERAL (
        SELECT t.oid UNION SELECT t.reltoastrelid
        UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (t.oid, t.reltoastrelid)) part
        WHERE t.relkind = 'r' AND t.relnamespace = 'public'::regnamespace GROUP BY 1""",
}
chance = random.Random(1)


def function(*names: str) -> Any:
    """The first of these functions that the checkout has. They have moved between releases."""
    for name in names[:-1]:
        with suppress(ImportError):
            return resolve_name(name)
    return resolve_name(names[-1])


def table_bytes() -> Counter[str]:
    """Each table's size in whole pages, with its indexes, overflow and TOAST."""
    with connection.cursor() as cursor:
        cursor.execute(_TABLE_BYTES[connection.vendor])
        return Counter({name.removeprefix("models_app_"): int(size) for name, size in cursor.fetchall()})


def growth(step: Callable[[], Any], times: int, *tables: str) -> float:
    """The bytes that each step adds to those tables. The first is left out, since it may open them."""
    step()
    before = table_bytes()
    for _ in range(times):
        step()
    after = table_bytes()
    return sum(after[table] - before[table] for table in tables) / times


def new_model(api: Api, arms: int, kind: str, neighbours: int = 1) -> AlgorithmModel:
    """Its arms' ids are as if that many models, this one included, had added arms in a random order."""
    key, hard = f"m{AlgorithmModel.objects.count()}", kind == "hard"
    api.create([], key, rewardType="continuous" if hard else "binary", rewardWaitSeconds=None)
    model, first = (
        AlgorithmModel.objects.get(key=key),
        Arm.objects.aggregate(id=Max("id", default=0))["id"] + 1,
    )
    ids = sorted(chance.sample(range(first, first + arms * neighbours), arms))
    rows = [Arm(id=id_, model=model, offer_id=f"offer-{number}") for number, id_ in enumerate(ids)]
    for arm in rows:
        if kind != "new":
            add_pulls(arm, chance.randrange(1, 5000), hard)
        if hard:
            arm.offer_id = str(UUID(int=chance.getrandbits(128)))
            arm.prior_alpha, arm.prior_beta = chance.uniform(1, 9), chance.uniform(1, 99)
    Arm.objects.bulk_create(rows)
    return model


def add_pulls(arm: Arm, pulls: int, continuous: bool) -> None:
    reward = chance.uniform(0, pulls) if continuous else chance.randint(0, pulls // 10)
    arm.pulls += pulls
    arm.total_reward += reward
    arm.total_squares += reward * (chance.uniform(1, 50) if continuous else 1)
    arm.opening_pulls, arm.opening_reward, arm.opening_squares = (
        arm.pulls,
        arm.total_reward,
        arm.total_squares,
    )


def snapshots(api: Api, arms: int, kind: str, changed: int, times: int) -> float:
    """Bytes for a snapshot after `changed` arms have changed. With 0, for a new model's first snapshot."""
    take = function(
        "models_app.repairs.snapshots:take_snapshot", "models_app.services.snapshots:take_snapshot"
    )
    model = new_model(api, arms, kind)
    rows = list(model.arms.all())

    def step() -> None:
        some = chance.sample(rows, changed)
        for arm in some:
            add_pulls(arm, chance.randrange(1, 30), kind == "hard")
        fields = [_PULLS, "total_reward", "total_squares"]
        Arm.objects.bulk_create(some, update_conflicts=True, unique_fields=["id"], update_fields=fields)
        take(model if changed else new_model(api, arms, kind), "manual")

    return growth(step, times, "snapshot", "snapshotpart")


def lists(api: Api, arms: int, eligible: int, neighbours: int, times: int) -> float:
    model = new_model(api, arms, "new", neighbours)
    offers = list(model.arms.values_list("offer_id", flat=True))

    def ten_scores() -> None:
        requests = [{"offerIds": chance.sample(offers, eligible)} for _ in range(10)]
        api.post("score/bulk", model.key, requests=requests)

    return growth(ten_scores, times // 10, "eligibleset") / 10


def score_time(api: Api, arms: int, eligible: int, times: int) -> float:
    """The median, in microseconds, of scores that each have a fresh list."""
    model, took = new_model(api, arms, "counts"), []
    offers = list(model.arms.values_list("offer_id", flat=True))
    for _ in range(times):
        some, started = chance.sample(offers, eligible), time.perf_counter()
        api.score(model.key, offerIds=some)
        took.append(time.perf_counter() - started)
    return sorted(took)[times // 2] * 1e6


def other_writes(api: Api, what: str, times: int) -> float:
    """What else grows with a 5,000-arm model: its periods with a click each minute, or a repair's record."""
    model, minutes = new_model(api, 5000, "counts"), iter(range(1000))
    offers = list(model.arms.values_list("offer_id", flat=True))
    refresh = function(
        "models_app.health.sweep:refresh_health",
        "models_app.services.insight:refresh_insight",
        "tests.refreshing:refresh_health",
    )

    def step() -> None:
        with clock.shifted(60 * next(minutes)):
            api.respond(api.score(model.key, offerIds=chance.sample(offers, 2500)))
            if what == "period":
                refresh(model)
            else:
                api.post("retractions", model.key, offerIds=offers[:1])

    return growth(step, times, what)


def main(cases: list[list[Any]]) -> list[float]:
    create_key = function("models_app.accounts.keys:create_key", "models_app.services.keys:create_key")
    api = Api(create_key(name="benchmark", role="admin", actor="benchmark")[1])
    return [globals()[name](api, *arguments) for name, *arguments in cases]
