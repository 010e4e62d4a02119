"""Models' arms as the verdict and the findings read them, in two queries for any number of models."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.db.models import Max

from models_app.catalog.arm_queries import ArmRow, arm_stats, leader
from models_app.catalog.learned import FitStamp, Learned
from models_app.catalog.live import read_arms
from models_app.core.clock import to_micros
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.inference.standing import Standing
from models_app.models import AlgorithmModel, Arm


@dataclass(frozen=True)
class ModelArms:
    model: AlgorithmModel
    rows: list[ArmRow]
    standing: Standing
    learned: Learned
    last_reset: int  # of any arm, in microseconds, or 0
    last_outcome_at: datetime | None

    @property
    def dates(self) -> list[int]:
        """When arms start or end, in microseconds."""
        return [at for row in self.rows for at in (row.starts_at, row.ends_at) if at is not None]

    @property
    def leader(self) -> str | None:
        standing, learned = self.standing, self.learned
        if learned.follows_fit:
            index = learned.best(standing.active)
        else:
            index = leader(standing.policy, learned.totals, standing.active)
        return None if index is None else standing.offers[index]


def read_standings(models: Sequence[AlgorithmModel]) -> list[ModelArms]:
    arms = Arm.objects.filter(model__in=models)
    rows = read_arms([model.pk for model in models])
    times = arms.order_by().values_list("model_id")
    times = times.annotate(Max("reset_at"), Max("last_learned_at"), Max("model__fit__fitted_at"))
    latest = {row[0]: row[1:] for row in times}
    return [_arms(model, rows[model.pk], *latest.get(model.pk, (None, None, None))) for model in models]


def _arms(
    model: AlgorithmModel,
    rows: list[ArmRow],
    reset_at: datetime | None,
    last_outcome_at: datetime | None,
    fitted_at: int | None,
) -> ModelArms:
    policy, stats = model.policy, arm_stats(rows, model.excess_pulls)
    learned = Learned(
        policy, model.settings, rows, stats, FitStamp(model.pk, fitted_at) if fitted_at else None
    )
    opening = [(row.opening_pulls, row.opening_reward, row.opening_squares) for row in rows]
    standing = Standing(
        policy=policy,
        offers=[row.offer_id for row in rows],
        keys=arm_keys([row.id for row in rows], [row.epoch for row in rows]),
        active=np.array([row.status == "active" for row in rows], dtype=bool),
        stats=stats,
        opening=np.array(opening, dtype=float).reshape(-1, 3).T,
        learned=learned,
        personalized=bool(model.settings.personalize_by),
        retired=[at for at, row in enumerate(rows) if row.status == "retired"],
    )
    return ModelArms(model, rows, standing, learned, to_micros(reset_at) if reset_at else 0, last_outcome_at)
