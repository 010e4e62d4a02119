"""A model's control group: its sums for one period, and how it stands against the bandit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.db.models import Max

from models_app.core import clock
from models_app.core.control import customer_hash
from models_app.core.evidence.periods import Faceless
from models_app.core.inference.control import Comparison, compare
from models_app.core.inference.periods.decisions import PeriodDecisions
from models_app.core.inference.periods.sides import BUCKETS, Sides, anonymous_buckets
from models_app.health.standings import ModelArms
from models_app.models import AlgorithmModel

_LATEST_OUTCOMES = 2_000
_NOUNS = {"click": "clicks", "convert": "conversions", "purchase": "purchases"}


@dataclass(frozen=True)
class ControlHealth(Comparison):
    offer_id: str
    share: float
    since: datetime | None  # None if the comparison covers the model's whole life
    can_be_served: bool


def _start(control_changed_at: datetime | None, last_reset: int) -> int:
    """Like the lift, the comparison starts again at a reset. It also does when the control changes."""
    return max(clock.to_micros(control_changed_at) if control_changed_at else 0, last_reset)


def customer_bucket(model: AlgorithmModel, customer: str | Faceless) -> int:
    return customer.bucket if isinstance(customer, Faceless) else customer_hash(model.uid, customer) % BUCKETS


def period_sides(
    model: AlgorithmModel, d: PeriodDecisions, customers: Sequence[str | Faceless | None]
) -> bytes | None:
    """For storing with a period. None if none of its decisions is on a side."""
    if d.holdout is None:
        return None
    # Read after the decisions, since the sweep's own copy of the model can be older than they are.
    times = AlgorithmModel.objects.filter(pk=model.pk).aggregate(
        changed=Max("control_changed_at"), reset=Max("arms__reset_at")
    )
    since = _start(times["changed"], clock.to_micros(times["reset"]) if times["reset"] else 0)
    visit_time = d.time - d.slot
    # Decisions that are due count as failures for now, or the latest would all be successes.
    kept = np.flatnonzero(~np.isnan(d.holdout) & (d.counted | d.due) & (visit_time >= since))
    bucket = anonymous_buckets(visit_time[kept])
    for place, at in enumerate(kept.tolist()):
        if (customer := customers[at]) is not None:
            bucket[place] = customer_bucket(model, customer)
    return Sides.of(since, d.holdout[kept] > 0, bucket, d.reward[kept]).to_bytes()


def total_sides(stored: Sequence[bytes | memoryview | None]) -> bytes | None:
    """Of consecutive periods, for the latest comparison among them."""
    parts = [Sides.from_bytes(data) for data in stored if data]
    return Sides.total(parts, max(part.since for part in parts)).to_bytes() if parts else None


def control_health(arms: ModelArms, stored: bytes | memoryview | None) -> ControlHealth | None:
    """From the sides of the period that covers everything."""
    control = arms.model.settings.control
    if control is None:
        return None
    since = _start(arms.model.control_changed_at, arms.last_reset)
    return ControlHealth(
        **vars(compare(Sides.total([Sides.from_bytes(stored)] if stored else [], since))),
        offer_id=control["offerId"],
        share=control["share"],
        since=clock.to_datetime(since) if since else None,
        can_be_served=any(row.offer_id == control["offerId"] and row.status == "active" for row in arms.rows),
    )


def success_noun(model: AlgorithmModel) -> str:
    """What a binary model's rewards are called, going by its latest outcomes. Blank for amounts."""
    if model.continuous:
        return ""
    latest = model.outcomes.newest_first().values_list("name", flat=True)[:_LATEST_OUTCOMES]
    rules = model.settings.rules()
    paying = [name for name in set(latest) if name in rules.names and rules.read(name, None, None).value]
    return _NOUNS.get(paying[0], "successes") if len(paying) == 1 else "successes"
