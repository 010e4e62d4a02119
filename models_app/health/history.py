"""Gathers a model's periods and samples into the `History` that the stored findings are worked out from."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from models_app.core import clock
from models_app.core.inference.findings import History
from models_app.core.inference.periods.summary import PeriodSummary
from models_app.health.arrivals import last_outcome, usual_delay
from models_app.health.samples import read_samples
from models_app.learning.period_queries import filled_periods
from models_app.learning.standings import ModelArms
from models_app.models import Level, Period


def read_history(
    arms: ModelArms, periods: list[Period], raised: Iterable[tuple[str, str | None]] = ()
) -> History:
    whole = filled_periods(arms.model, Level.EVERYTHING).values_list("summary", flat=True)
    history = History(
        standing=arms.standing,
        rules=arms.model.settings.rules(),
        total=PeriodSummary.total(map(PeriodSummary.from_bytes, whole), arms.last_reset),
        periods=[PeriodSummary.from_bytes(period.summary) for period in periods],
        starts=np.array([period.opened for period in periods], dtype=float),
        ends=np.array([period.end for period in periods], dtype=float),
        now=clock.now(),
        last_outcome=last_outcome(arms),
        delay=usual_delay(arms.model),
        raised=frozenset(raised),
    )
    return replace(history, samples=read_samples(arms, history)) if periods else history
