"""Models' arms as the verdict and the findings read them, in the same few queries for any number."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from django.db.models import Count, Max, Q

from models_app.catalog.fit_cache import FitStamp
from models_app.catalog.live import read_arms
from models_app.catalog.model_queries import unknown_model
from models_app.catalog.older_arms import OlderArms, has_older_arms, read_without_older_arms
from models_app.core.arm_rows import ArmRow, arm_stats
from models_app.core.clock import to_micros
from models_app.core.eligibility import baseline_of
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.inference.standing import Standing
from models_app.core.learned import Learned
from models_app.models import AlgorithmModel, Arm, BalanceRepair


@dataclass(frozen=True)
class ModelArms:
    """A model with its arms' live counts and its latest fit. `rows` lacks the `older` retired arms."""

    model: AlgorithmModel
    rows: list[ArmRow]
    older: OlderArms
    standing: Standing
    learned: Learned
    last_reset: int  # of any arm, in microseconds, or 0
    last_outcome_at: datetime | None

    @property
    def count(self) -> int:
        return len(self.rows) + self.older.arms

    @property
    def total_pulls(self) -> int:
        return sum(row.pulls for row in self.rows) + self.older.pulls + self.model.excess_pulls

    @property
    def dates(self) -> list[int]:
        """When arms start, end or stop being exhausted, in microseconds."""
        return [
            at
            for row in self.rows
            for at in (row.starts_at, row.ends_at, row.exhausted_until)
            if at is not None
        ]

    def reset_before(self, time: int) -> int:
        """When any arm was last reset, up to `time`, or 0. Resets that were undone do not count."""
        return self.last_reset if self.last_reset <= time else max(at for at in self._resets if at <= time)

    @cached_property
    def _resets(self) -> set[int]:
        standing = self.model.repairs.filter(state=BalanceRepair.State.APPLIED).values_list("arms", flat=True)
        starts = (start for arms in standing for arm in arms.values() for start in arm.values() if start)
        latest = self.model.arms.values_list("reset_at", flat=True).order_by().distinct()
        return {0, *(start["reset_at"] or 0 for start in starts), *map(to_micros, filter(None, latest))}


def read_standing(model_id: int) -> ModelArms:
    """Reads one model and its arms. Raises NotFound if it has been deleted."""
    for arms in read_standings(list(AlgorithmModel.objects.filter(pk=model_id))):
        return arms
    raise unknown_model(str(model_id))


def read_standings(models: Sequence[AlgorithmModel]) -> list[ModelArms]:
    by_model = Arm.objects.filter(model__in=models).order_by().values_list("model_id")
    times = Max("reset_at"), Max("last_learned_at"), Max("model__fit__fitted_at")
    groups: list[tuple] = list(by_model.annotate(*times, retired=Count("id", filter=Q(status="retired"))))
    retired, latest = {row[0]: row[-1] for row in groups}, {row[0]: row[1:-1] for row in groups}
    rows = read_arms([model.pk for model in models if not has_older_arms(retired.get(model.pk, 0))])
    return [
        _arms(
            model,
            *((rows[model.pk], OlderArms()) if model.pk in rows else read_without_older_arms(model)),
            *latest.get(model.pk, (None, None, None)),
        )
        for model in models
    ]


def _arms(
    model: AlgorithmModel,
    rows: list[ArmRow],
    older: OlderArms,
    reset_at: datetime | None,
    last_outcome_at: datetime | None,
    fitted_at: int | None,
) -> ModelArms:
    policy, stats = model.policy, arm_stats(rows, model.excess_pulls + older.pulls)
    stamp = FitStamp(model.pk, fitted_at) if fitted_at else None
    learned = Learned(policy, model.settings, rows, stats, stamp, older.decisions)
    opening = [(row.opening_pulls, row.opening_reward, row.opening_squares) for row in rows]
    standing = Standing(
        policy=policy,
        offers=[row.offer_id for row in rows],
        keys=arm_keys([row.id for row in rows], [row.epoch for row in rows]),
        active=np.array([row.competes for row in rows], dtype=bool),
        stats=stats,
        opening=np.array(opening, dtype=float).reshape(-1, 3).T,
        learned=learned,
        personalized=bool(learned.config.learned_attributes),
        baseline=baseline_of(learned.config, rows),
        retired=[at for at, row in enumerate(rows) if row.status == "retired"],
        opening_is_uneven=model.opening_is_uneven,
    )
    last_reset = to_micros(reset_at) if reset_at else 0
    return ModelArms(model, rows, older, standing, learned, last_reset, last_outcome_at)
