"""Adds stored outcomes to the meters that count them, whether or not they teach anything."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from models_app.catalog.usage import Uses, mark_exhausted
from models_app.core import clock
from models_app.core.limits import EVERYONE, Meter, customer_key
from models_app.core.metric_values import MetricOutcome, MetricValues
from models_app.core.metrics import Metric
from models_app.core.settings import Settings
from models_app.db import sql

_OUTCOMES = """SELECT HEX(o.id), HEX(d.id), a.id, a.limits, d.customer_id, o.received_at, o.name,
        o.conversion_value, CAST(o.measures AS text)
    FROM models_app_decision d JOIN models_app_outcome o ON o.decision_id = d.id
    JOIN models_app_arm a ON a.id = d.arm_id WHERE d.id AMONG $uuid"""


class StoredOutcome(NamedTuple):
    id: str
    decision_id: str
    arm_id: int
    limits: str  # its arm's
    customer_id: str | None
    received_at: int
    name: str
    conversion_value: float | None
    measures: str | None


class _Arm(NamedTuple):
    id: int
    limits: str


def read_outcomes(decision_ids: Collection[str]) -> list[StoredOutcome]:
    return list(map(StoredOutcome._make, sql.select(_OUTCOMES, list(decision_ids))))


def count_outcomes(
    model_id: int,
    uid: str,
    config: Settings,
    decision_of: dict[str, str],
    *,
    sign: int = 1,
    claimed: Collection[str] = (),
) -> None:
    """For stored outcomes, given by id with their decision's. A `sign` of -1 takes them off again.

    `claimed` decisions have just got their customer, for whom their earlier outcomes now count too.
    """
    outcomes, uses = read_outcomes(set(decision_of.values())), Uses()
    new_ids = decision_of.keys() | {each.id for each in outcomes if each.decision_id in claimed}

    def meters_of(outcome: StoredOutcome) -> list[Meter]:
        limits = config.binding_limits if outcome.id in decision_of else config.caps_of
        return [limit.meter for limit in limits(outcome.limits)]

    arms = set()
    for outcome, meter, customer, amount in metered(uid, outcomes, meters_of, new_ids):
        uses.add(model_id, outcome.arm_id, meter, customer, sign * amount, outcome.received_at)
        if customer == EVERYONE:
            arms.add(_Arm(outcome.arm_id, outcome.limits))
    uses.save()
    if arms:
        mark_exhausted(model_id, config, arms)


def metered(
    uid: str,
    outcomes: Sequence[StoredOutcome],
    meters_of: Callable[[StoredOutcome], Collection[Meter]],
    new_ids: Collection[str],
) -> Iterator[tuple[StoredOutcome, Meter, int, float]]:
    """What the new ones among some decisions' outcomes add to each meter, and for whom."""
    new, now = [each for each in outcomes if each.id in new_ids], clock.now()
    gains = _Gains(outcomes, new)
    for outcome in new:
        for meter in meters_of(outcome):
            if meter.counts_views or (meter.window and outcome.received_at + meter.window <= now):
                continue
            what = meter.counts
            amount = float(outcome.name == what) if isinstance(what, str) else gains.of(what, outcome)
            if amount and not meter.per_customer:
                yield outcome, meter, EVERYONE, amount
            elif amount and outcome.customer_id:
                yield outcome, meter, customer_key(uid, outcome.customer_id), amount


class _Gains:
    """What each new outcome adds to its decision's value of a metric, given the earlier ones."""

    def __init__(self, outcomes: Sequence[StoredOutcome], new: Sequence[StoredOutcome]) -> None:
        self._outcomes, self._place = outcomes, {each.id: at for at, each in enumerate(new)}
        self._by_metric: dict[str, list[float]] = {}

    def of(self, metric: Metric, outcome: StoredOutcome) -> float:
        if metric.key not in self._by_metric:
            self._by_metric[metric.key] = self._work_out(metric)
        return self._by_metric[metric.key][self._place[outcome.id]]

    def _work_out(self, metric: Metric) -> list[float]:
        """Takes each decision just before and just after each new outcome as two decisions."""
        so_far: dict[str, dict[str, MetricOutcome]] = defaultdict(dict)  # by decision, merged by name
        states: list[MetricOutcome] = []
        for each in sorted(self._outcomes, key=lambda each: (each.id in self._place, each.id)):
            earlier = so_far[each.decision_id]
            later = so_far[each.decision_id] = earlier | {each.name: _merged(earlier.get(each.name), each)}
            if (place := self._place.get(each.id)) is not None:
                states += [one._replace(decision=2 * place) for one in earlier.values()]
                states += [one._replace(decision=2 * place + 1) for one in later.values()]
        values, has_one = MetricValues(2 * len(self._place), states).of(metric)
        before, after = (values * has_one).reshape(-1, 2).T
        return list(map(float, after - before))


def _merged(earlier: MetricOutcome | None, outcome: StoredOutcome) -> MetricOutcome:
    """One outcome that gives every metric the value that these two, of one name, give it."""
    earlier = earlier or MetricOutcome(0, outcome.name)
    amount = (earlier.conversion_value or 0) + (outcome.conversion_value or 0)
    measures = {**(earlier.measures or {}), **json.loads(outcome.measures or "{}")}
    return MetricOutcome(0, outcome.name, amount, measures)
