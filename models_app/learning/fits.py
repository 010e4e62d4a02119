"""Fits a model to its periods, and stores the result (`Evidence`) for score and Model Health to read."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.core.arms import ArmStats
from models_app.core.evidence import storage
from models_app.core.evidence.fitting import fit
from models_app.core.metrics import REWARD
from models_app.learning.lease import Lease, LeaseLost
from models_app.learning.periods import mark_stale_periods, rebuild_periods
from models_app.learning.records import read_metric_records, read_records
from models_app.learning.standings import ModelArms, read_standing
from models_app.models import AlgorithmModel, Fit


def update_fit(lease: Lease, arms: ModelArms) -> None:
    """Fits the periods as they stand, unless neither they nor the model have changed since the last fit."""
    sources = {"model_updated_at": arms.model.updated_at, "periods_rebuilt_at": lease.read().rebuilt_at}
    if Fit.objects.filter(model=arms.model, **sources).exists():
        return
    fits = fit_model(arms) if arms.rows else {}
    fields = {
        "evidence": storage.to_bytes(fits) if fits else b"",
        "fitted_at": clock.now(),
        **sources,
    }
    with lease.write():
        Fit.objects.bulk_create(
            [Fit(model=lease.model, **fields)],
            update_conflicts=True,
            unique_fields=["model"],
            update_fields=list(fields),
        )


def fit_model(arms: ModelArms, *, cautiously: bool = False) -> storage.Fits:
    """Fits the reward and each metric in the objective, leaving out any that has nothing to learn from.

    `cautiously` credits no decision with outcomes that may still arrive, and leaves out opening totals that
    are not like for like.
    """
    fits = {}
    for metric in (None, *(metric for metric, _ in arms.model.settings.objective_metrics)):
        records = read_metric_records(arms, metric) if metric else read_records(arms)
        if cautiously:
            opening, zeros = records.opening, np.zeros(len(arms.rows))
            if arms.standing.opening_is_uneven:
                opening = ArmStats(zeros, zeros, zeros, opening.prior_alpha, opening.prior_beta)
            records = replace(records, opening=opening, silence_counts=False)
        if evidence := fit(records):
            fits[metric.key if metric else REWARD] = evidence
    return fits


def refit(model: AlgorithmModel) -> None:
    """Brings the periods and the fit up to date, for a caller that cannot count on a worker.

    If a worker is refreshing the model, that is left to the worker.
    """
    with suppress(LeaseLost), Lease.held(model, patience=5) as lease:
        mark_stale_periods(lease, math.inf)
        arms = read_standing(model.pk)
        rebuild_periods(lease, arms, math.inf)
        update_fit(lease, arms)
        note_change(model.pk)  # the worker has the rest of the refresh to do
