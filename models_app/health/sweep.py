"""The sweep that keeps each model's periods and stored findings up to date."""

import math
import time
from contextlib import suppress
from dataclasses import asdict

from models_app.catalog.changes import note_change
from models_app.catalog.turns import AGAIN, NEXT_RUN, Turn
from models_app.catalog.visits import earliest, visit_models, within_a_period
from models_app.core import clock
from models_app.core.inference.findings import History, ledger_findings
from models_app.core.inference.findings.tracking import turning_points
from models_app.core.inference.periods.decisions import period_size
from models_app.core.inference.periods.summary import PeriodSum
from models_app.health.assessments import LOOK_AGAIN
from models_app.health.fits import update_fit
from models_app.health.history import read_history
from models_app.health.lease import Lease, LeaseLost
from models_app.health.period_queries import recent_periods
from models_app.health.periods import forget_periods, update_periods
from models_app.health.segments import update_segments
from models_app.health.standings import ModelArms, read_standings
from models_app.models import AlgorithmModel, Level, Period

#: Pages count about this many of the latest decisions themselves.
_LIVE_DECISIONS = 5000
_A_FIT = 2  # seconds to wait for the sweep that fits


def diagnose_models(*, seconds: float = 20) -> int:
    """Shares this much time among the models that changed. Returns how many visits it made."""
    return visit_models("diagnose", _visit, seconds=within_a_period(seconds), forgiving=True)


def refresh_health(model: AlgorithmModel, rebuild: bool = False) -> None:
    """Brings one model fully up to date, waiting for any sweep that has it. `rebuild` rereads its ledger."""
    while fresh := AlgorithmModel.objects.filter(pk=model.pk).first():
        with suppress(LeaseLost):
            _diagnose(fresh, math.inf, rebuild=rebuild)
            return
        time.sleep(0.1)


def _visit(model: AlgorithmModel, deadline: float) -> Turn:
    try:
        again_at = _diagnose(model, deadline)
    except LeaseLost:
        return Turn(0, NEXT_RUN)
    return Turn(1, AGAIN if model.periods.filter(stale_since__isnull=False).exists() else again_at)


def _diagnose(model: AlgorithmModel, deadline: float, *, rebuild: bool = False) -> int | None:
    """Gives the time at which the diagnosis may be outdated though nothing has happened, if there is one."""
    with Lease.held(model, patience=_A_FIT) as lease:
        started = clock.now()
        if rebuild:
            forget_periods(lease)
        (arms,) = read_standings([model])
        update_periods(lease, arms, deadline)
        update_fit(lease, arms, started)
        (arms,) = read_standings([model])
        history = _conclude(lease, arms)
    put_off_until = update_segments(arms, at_once=deadline == math.inf)
    ageing_until = min(history.samples.ageing_until, history.now + LOOK_AGAIN)
    times = [*turning_points(history), *arms.dates, ageing_until, put_off_until]
    return earliest(times, after=started)


def _conclude(lease: Lease, arms: ModelArms) -> History:
    previous = lease.read()
    periods = recent_periods(arms.model, len(arms.rows))
    history = read_history(arms, periods, [(found["code"], found["offer_id"]) for found in previous.findings])
    conclusions = {
        "diagnosed_at": clock.now(),
        "since": arms.last_reset,
        "findings": [asdict(finding) for finding in ledger_findings(history)],
        "lift_sums": history.total.lift.tolist(),
        **_older_awaiting(arms, periods, history),
    }
    with lease.write(**conclusions):
        if any(conclusions[name] != getattr(previous, name) for name in ("findings", "since")):
            note_change(arms.model.pk)
    return history


def _older_awaiting(arms: ModelArms, periods: list[Period], history: History) -> dict[str, object]:
    """Pages count the latest awaiting decisions themselves, and take the older ones from here."""
    if arms.model.periods.filter(level=Level.DECISIONS, stale_since__isnull=False, opened=None).exists():
        return {"awaiting": {}, "awaiting_before": None}  # some decisions are in no period yet
    keys = arms.standing.keys
    finest = sum(period.level == Level.DECISIONS for period in periods)
    live = min(finest, _LIVE_DECISIONS // period_size(len(keys)))
    awaiting = history.total.select(keys)[PeriodSum.AWAITING]
    if live:
        awaiting -= history.counts[-live:, PeriodSum.AWAITING].sum(axis=0)
    return {
        "awaiting": {str(key): int(n) for key, n in zip(keys, awaiting, strict=True) if n},
        "awaiting_before": periods[-live].first_id if live else None,
    }
