"""Judges a model's arms by its guardrails, and withholds those that are clearly past one."""

from collections import defaultdict

import numpy as np
from django.db import transaction

from models_app.catalog.audit import audit
from models_app.catalog.locks import lock
from models_app.core.inference.guardrails import Breach, find_breaches
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.wording import named
from models_app.learning.period_queries import filled_periods, periods_since
from models_app.learning.standings import ModelArms, read_standing
from models_app.models import AlgorithmModel, Level


def breaches_of(arms: ModelArms, whole: Metrics) -> list[Breach]:
    """The clearest first. `whole` has the all-time sums, but a released arm is judged on those since then."""
    standing, guarded = arms.standing, list(arms.learned.config.guarded.values())
    judged: dict[int | None, list[int]] = defaultdict(list)
    for at, row in enumerate(arms.rows if guarded else ()):
        if row.competes or (row.withheld_by and row.status in ("withheld", "exhausted")):
            judged[row.released_at].append(at)
    found = []
    for released_at, positions in judged.items():
        metrics = whole
        if released_at is not None:
            parts = (
                periods_since(arms.model, released_at).exclude(metrics=None).values_list("metrics", flat=True)
            )
            metrics = Metrics.total(
                list(map(Metrics.from_bytes, parts)), standing.keys[standing.contenders], standing.keys
            )
        found += find_breaches(standing, guarded, metrics, np.isin(np.arange(len(arms.rows)), positions))
    return sorted(found, key=lambda breach: -breach.severity)


def withhold_breaching(model: AlgorithmModel) -> None:
    """Withholds the active arms that are past a guardrail, the worst first, until only one is left to serve.

    The evidence is read without the lock. An edit since then asks for a new refresh by itself.
    """
    if not model.settings.guarded or model.status not in ("active", "paused") or model.repair_runs.exists():
        return
    arms = read_standing(model.pk)
    whole = filled_periods(model, Level.EVERYTHING).values_list("metrics", flat=True).first()
    active, worst = arms.standing.active, dict[int, Breach]()
    for breach in breaches_of(arms, Metrics.from_bytes(whole)):
        if breach.is_clear and active[breach.arm] and len(worst) < active.sum() - 1:
            worst.setdefault(breach.arm, breach)
    if not worst:
        return
    with transaction.atomic():
        if (locked := lock(model)).updated_at != model.updated_at:
            return
        for at, breach in worst.items():
            locked.arms.filter(pk=arms.rows[at].id).update(withheld_by=breach.metric.name)
            audit(
                locked, "worker", "withhold", f"Withheld {named(arms.rows[at].offer_id)}. {breach.evidence}"
            )
        locked.save(update_fields=["updated_at"])
