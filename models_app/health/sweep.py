"""The sweep that keeps each model's periods and stored findings up to date."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta

from django.db.models import Exists, F, OuterRef, Subquery

from models_app.catalog.locks import ShortWait
from models_app.core import clock
from models_app.core.inference.findings import ledger_findings
from models_app.core.inference.periods.summary import PeriodSum
from models_app.health.fits import update_fit
from models_app.health.history import read_history
from models_app.health.lease import Lease, LeaseLost
from models_app.health.period_queries import recent_periods
from models_app.health.periods import update_periods
from models_app.health.segments import update_segments
from models_app.health.standings import ModelArms, read_standings
from models_app.models import AlgorithmModel, Decision, Level, Period, StaleSecond

logger = logging.getLogger(__name__)

#: Some findings appear by time passing alone, so even an idle model is looked at this often.
_IDLE_CHECK = timedelta(minutes=5)
_STILL_WARM = timedelta(seconds=15)
_LIVE_PERIODS = 10
_A_FIT = 2  # seconds to wait for the sweep that fits
_short_wait = ShortWait()


def diagnose_models(*, seconds: float = 20) -> int:
    """Shares this much time among the models that changed, longest waiting first. Returns how many it did."""
    deadline, models, done = time.monotonic() + seconds, _models_to_diagnose(), 0
    for position, model in enumerate(models):
        if position and time.monotonic() >= deadline:
            break
        share = (deadline - time.monotonic()) / (len(models) - position)
        try:
            with _short_wait.or_skip(), suppress(LeaseLost):
                _diagnose(model, time.monotonic() + share)
                done += 1
        except Exception:
            # One model's fault must not leave every model after it without a diagnosis.
            logger.exception("Could not diagnose model %s.", model.key)
    return done


def refresh_health(model: AlgorithmModel, rebuild: bool = False) -> None:
    """Brings one model fully up to date, waiting for any sweep that has it. `rebuild` rereads its ledger."""
    while fresh := AlgorithmModel.objects.filter(pk=model.pk).first():
        with suppress(LeaseLost):
            return _diagnose(fresh, math.inf, rebuild=rebuild)
        time.sleep(0.1)
    return None


def _models_to_diagnose() -> list[AlgorithmModel]:
    """An idle model costs no write."""
    own = {"model": OuterRef("pk")}
    newest = Decision.objects.filter(**own).order_by("-id").values("decided_at")[:1]
    models = AlgorithmModel.objects.select_related("diagnosis").annotate(
        changed=Exists(StaleSecond.objects.filter(**own))
        | Exists(Period.objects.filter(**own, stale_since__isnull=False)),
        newest=Subquery(newest),
    )
    oldest_first = models.order_by(F("diagnosis__diagnosed_at").asc(nulls_first=True))
    return [model for model in oldest_first if model.changed or _is_due(model, model.newest)]


def _is_due(model: AlgorithmModel, newest_decision: datetime | None) -> bool:
    diagnosis = getattr(model, "diagnosis", None)
    if diagnosis is None or diagnosis.diagnosed_at is None or diagnosis.diagnosed_at > clock.utcnow():
        return True
    if diagnosis.diagnosed_at < max(model.updated_at + _STILL_WARM, clock.utcnow() - _IDLE_CHECK):
        return True
    if diagnosis.diagnosed_at < clock.to_datetime(diagnosis.rebuilt_at) <= clock.utcnow():
        return True
    return newest_decision is not None and diagnosis.read_through < clock.to_micros(
        newest_decision + _STILL_WARM
    )


def _diagnose(model: AlgorithmModel, deadline: float, *, rebuild: bool = False) -> None:
    with Lease.held(model, patience=_A_FIT) as lease:
        started = clock.now()
        if rebuild:
            with lease.write(read_through=0):
                Period.objects.filter(model=model).delete()
        (arms,) = read_standings([model])
        update_periods(lease, arms, deadline)
        update_fit(lease, arms, started)
        (arms,) = read_standings([model])
        _conclude(lease, arms)
    update_segments(arms, at_once=deadline == math.inf)


def _conclude(lease: Lease, arms: ModelArms) -> None:
    standing, previous = arms.standing, lease.read()
    periods = recent_periods(arms.model, len(standing.keys))
    history = read_history(arms, periods, [(found["code"], found["offer_id"]) for found in previous.findings])
    # Pages count the latest awaiting decisions themselves, and take the older ones from here.
    live = min(sum(period.level == Level.DECISIONS for period in periods), _LIVE_PERIODS)
    awaiting = history.total.select(standing.keys)[PeriodSum.AWAITING]
    if live:
        awaiting -= history.counts[-live:, PeriodSum.AWAITING].sum(axis=0)
    conclusions = {
        "diagnosed_at": clock.now(),
        "since": arms.last_reset,
        "findings": [asdict(finding) for finding in ledger_findings(history)],
        "lift_sums": history.total.lift.tolist(),
        "awaiting": {str(key): int(n) for key, n in zip(standing.keys, awaiting, strict=True) if n},
        "awaiting_before": periods[-live].first_id if live else None,
    }
    with lease.write(**conclusions):
        pass
