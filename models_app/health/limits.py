"""How much of each limit is used, and how soon the rest will be at the recent pace."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from models_app.catalog.outcome_usage import StoredOutcome, metered, read_outcomes
from models_app.catalog.usage import read_totals
from models_app.core import clock
from models_app.core.arm_rows import ArmRow
from models_app.core.inference.findings.restrictions import shared_limits
from models_app.core.limits import Limit, Meter
from models_app.models import AlgorithmModel

#: A pace is that of the last day's decisions or outcomes, or of this many of the newest.
_SAMPLE, _DAY = 2_000, 86_400 * clock.SECOND
_FEWEST_USES, _SHORTEST_SPAN = 8, 3 * clock.SECOND
#: Uses are steady if each of this many equal parts of the time has one. A mailing has no pace.
_PARTS = 3


class LimitUse(NamedTuple):
    limit: Limit
    used: float | None  # None for a limit per customer

    @property
    def share(self) -> float:
        return (self.used or 0) / self.limit.setting["max"]

    @property
    def is_reached(self) -> bool:
        return self.limit.is_reached(self.used or 0)


def limit_uses(model: AlgorithmModel, arms: Sequence[ArmRow]) -> dict[int, list[LimitUse]]:
    """By arm's id, its own limits and then the model's. It queries only if one is over all customers."""
    config = model.settings
    limited = [arm.id for arm in arms if shared_limits(config, arm)]
    totals = read_totals(model.pk, limited, clock.now()) if limited else {}
    return {
        arm.id: [
            # Amounts that have left a window can leave a rounding error behind.
            LimitUse(
                limit,
                None if limit.meter.per_customer else round(totals.get((arm.id, limit.meter.id), 0), 9) + 0.0,
            )
            for limit in config.limits_of(arm.limits)
        ]
        for arm in arms
    }


def fullest(uses: Sequence[LimitUse]) -> Limit | None:
    """The limit that stops an arm, or is nearest to that. One that stops it for good comes first."""
    shared = [use for use in uses if use.used is not None]

    def rank(use: LimitUse) -> tuple[bool, bool, bool, float]:
        has_window = use.limit.meter.window is not None
        return use.is_reached and not has_window, use.is_reached, has_window, use.share

    return max(shared, key=rank).limit if shared else None


#: When the sample starts, and the time and amount of each use, by arm's id and meter's id. Views have None.
_Recent = tuple[int, dict[tuple[int, int | None], list[tuple[int, float]]]]


@dataclass(frozen=True)
class Pace:
    """How fast a model's meters are filling. It reads a bounded sample of the ledger, and only if asked."""

    model: AlgorithmModel
    now: int

    def seconds_left(self, arm_id: int, use: LimitUse) -> float | None:
        """Until the limit is reached, or with a window the soonest that it can be. None if it may not be."""
        meter, most = use.limit.meter, use.limit.setting["max"]
        if use.used is None or use.is_reached:
            return None
        start, recent = self._views if meter.counts_views else self._outcomes
        uses, span = recent.get((arm_id, None if meter.counts_views else meter.id), []), self.now - start
        if len(uses) < _FEWEST_USES or span < _SHORTEST_SPAN:
            return None
        parts = {min((at - start) * _PARTS // span, _PARTS - 1) for at, _ in uses}
        rate = sum(amount for _, amount in uses) / span
        if len(parts) < _PARTS or rate <= 0 or (meter.window and rate * meter.window < most):
            return None
        return (most - use.used) / rate / clock.SECOND

    @cached_property
    def _views(self) -> _Recent:
        latest = self.model.decisions.filter(id__gte=clock.lowest_id(self.now - _DAY)).order_by("-id")
        start, uses = self.now, defaultdict[tuple[int, int | None], list[tuple[int, float]]](list)
        for id_, arm_id, propensity in latest.values_list("id", "arm_id", "propensity")[:_SAMPLE]:
            if propensity is not None:
                start = clock.instant_of(id_.hex)
                uses[arm_id, None].append((start, 1))
        return start, uses

    @cached_property
    def _outcomes(self) -> _Recent:
        def meters_of(outcome: StoredOutcome) -> list[Meter]:
            return [limit.meter for limit in self.model.settings.binding_limits(outcome.limits)]

        latest = self.model.outcomes.filter(received_at__gte=self.now - _DAY).newest_first()
        rows = latest.values_list("id", "decision_id")[:_SAMPLE]
        outcomes = read_outcomes({decision.hex for _, decision in rows})
        start, uses = self.now, defaultdict[tuple[int, int | None], list[tuple[int, float]]](list)
        for outcome, meter, _, amount in metered(
            self.model.uid, outcomes, meters_of, {id_.hex for id_, _ in rows}
        ):
            start = min(start, outcome.received_at)
            uses[outcome.arm_id, meter.id].append((outcome.received_at, amount))
        return start, uses
