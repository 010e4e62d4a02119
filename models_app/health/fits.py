"""The sweep that fits the models whose decisions changed, and stores their evidence for score."""

import logging
import math
from contextlib import suppress
from typing import Any

from django.db.models import Exists, F, OuterRef, Q

from models_app.catalog.changes import note_change
from models_app.catalog.turns import NEXT_RUN, Turn
from models_app.catalog.visits import visit_models
from models_app.core import clock
from models_app.core.evidence import storage
from models_app.core.evidence.fitting import fit
from models_app.db import OUTAGES
from models_app.health.lease import Lease, LeaseLost
from models_app.health.periods import update_periods
from models_app.health.records import read_records
from models_app.health.standings import ModelArms, read_standings
from models_app.models import AlgorithmModel, Fit, Period, StaleSecond

logger = logging.getLogger(__name__)

# A model rests for three times as long as its last fit took, so that a busy one leaves score the CPU.
_REST, _LONGEST_REST = 3, 2.5 * clock.SECOND
_REST_AFTER_FAILURE = 30 * clock.SECOND
#: Decisions mark their periods once they count. Until then, they are looked for only this often.
_NEW_DECISIONS = 30 * clock.SECOND


def fit_models(*, seconds: float = 3) -> int:
    """Shares this much time among the models that changed. Returns how many it did."""
    own = {"model": OuterRef("pk")}
    outdated = AlgorithmModel.objects.filter(
        Q(fit=None)
        | Exists(StaleSecond.objects.filter(**own))
        | Exists(Period.objects.filter(**own, stale_since__isnull=False))
        | ~Q(fit__model_updated_at=F("updated_at"))
        | ~Q(fit__periods_rebuilt_at=F("diagnosis__rebuilt_at"))
        | ~Q(fit__error="")
    )
    return visit_models(
        "fits", _visit, seconds=seconds, among=outdated.annotate(rests_until=F("fit__rests_until"))
    )


def refit(model: AlgorithmModel) -> None:
    """Fits one model now, as a command must where no worker runs. One that a sweep has is left to it."""
    with suppress(LeaseLost), Lease.held(model, patience=5) as lease:
        _catch_up(lease, math.inf)


def _visit(model: Any, deadline: float) -> Turn:
    # A rest that ends further ahead than any can comes from before the clock was set back.
    if 0 < (model.rests_until or 0) - clock.now() <= _REST_AFTER_FAILURE:
        return Turn(0, model.rests_until)
    with suppress(LeaseLost), Lease.held(model) as lease:
        _catch_up(lease, deadline)
        return Turn(1, NEXT_RUN)  # which sees whether any work is left
    return Turn(0, NEXT_RUN)


def _catch_up(lease: Lease, deadline: float) -> None:
    started = clock.now()
    try:
        (arms,) = read_standings([lease.model])
        update_periods(lease, arms, deadline, find_new=lease.read().read_through < started - _NEW_DECISIONS)
    except (LeaseLost, *OUTAGES):
        raise
    except Exception as error:
        _note_failure(lease, error)
    else:
        update_fit(lease, arms, started)


def update_fit(lease: Lease, arms: ModelArms, started: int) -> None:
    """Fits the periods as they stand, unless nothing has changed. A failure leaves the last fit in use."""
    sources = {"model_updated_at": arms.model.updated_at, "periods_rebuilt_at": lease.read().rebuilt_at}
    if Fit.objects.filter(model=arms.model, error="", **sources).exists():
        return
    try:
        evidence = fit(read_records(arms)) if arms.rows else None
        stored = storage.to_bytes(evidence) if evidence else b""
    except OUTAGES:
        raise
    except Exception as error:
        _note_failure(lease, error)
        return
    now = clock.now()
    rest = round(min(_REST * (now - started), _LONGEST_REST))
    _save(lease, evidence=stored, fitted_at=now, error="", rests_until=now + rest, **sources)


def _note_failure(lease: Lease, error: Exception) -> None:
    logger.error("Could not fit model %s.", lease.model.key, exc_info=error)
    text = f"{type(error).__name__}: {error}"[:300]
    _save(lease, error=text, rests_until=clock.now() + _REST_AFTER_FAILURE)


def _save(lease: Lease, **fields: object) -> None:
    with lease.write():
        Fit.objects.bulk_create(
            [Fit(model=lease.model, **fields)],
            update_conflicts=True,
            unique_fields=["model"],
            update_fields=list(fields),
        )
        note_change(lease.model.pk)
