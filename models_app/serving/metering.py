"""Holds a batch of scores to its model's audiences and limits, and counts the views that it gives."""

from collections.abc import Collection, Iterable
from functools import cache, partial

from models_app.catalog.live import LiveModel
from models_app.catalog.usage import Uses, mark_exhausted, read_customers, read_totals
from models_app.core import clock
from models_app.core.allowances import Allowances, Used
from models_app.core.arm_rows import ArmRow
from models_app.core.limits import EVERYONE, customer_key
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.calls import ScoreCall


def counts_views(allowances: Allowances, calls: Iterable[ScoreCall]) -> bool:
    """Whether these calls may add to a meter, and so need the model's lock."""
    per_customer = {meter.per_customer for meter in allowances.meters if meter.counts_views}
    requests = (each for call in calls for each in call.requests if not each.dry_run)
    return bool(per_customer) and any(False in per_customer or each.customer_id for each in requests)


class Metering:
    """Reads the meters once. The model's lock keeps them true until the batch is stored."""

    def __init__(
        self, model: LiveModel, arms: list[ArmRow], allowances: Allowances, calls: Collection[ScoreCall]
    ) -> None:
        self._model, self._allowances = model, allowances
        self._arms = {arm.offer_id: arm for arm in arms}
        self._key = cache(partial(customer_key, model.uid))
        meters, now = allowances.meters, clock.now()
        self._by_customer = any(meter.per_customer for meter in meters)
        requests = (each for call in calls for each in call.requests)
        if customers := set(filter(None, map(self._customer, requests))):
            allowances.used = read_customers(model.id, customers, now)
        # Other meters for everyone change only with outcomes, and the arms' statuses follow those. But a
        # sum can also rise by itself, when a refund leaves its window.
        if any(not each.per_customer and (each.counts_views or each.may_rise_by_itself) for each in meters):
            ids = (arm.id for arm in arms if arm.limits or model.config.limits)
            is_locked = counts_views(allowances, calls)
            allowances.used[EVERYONE] = read_totals(model.id, ids, now, is_locked=is_locked)
        for rehearsed in (call.rehearsed for call in calls if call.rehearsed):
            for who in rehearsed.keys() & {EVERYONE, *customers}:
                _add(allowances.used, who, rehearsed[who])
        #: Whose limit a view of this batch has reached. What was drawn for them beforehand no longer holds.
        self.reached: set[int] = set()
        self._arms_to_mark: set[ArmRow] = set()

    def _customer(self, request: DecisionRequest) -> int | None:
        return self._key(request.customer_id) if self._by_customer and request.customer_id else None

    def barred(self, request: DecisionRequest) -> dict[str, str]:
        return self._allowances.barred(self._customer(request), request.attributes)

    def has_reached_a_cap(self, request: DecisionRequest) -> bool:
        return self._customer(request) in self.reached

    def count_view(
        self, call: ScoreCall, request: DecisionRequest, offer_id: str, uses: Uses, at: int
    ) -> None:
        if (request.dry_run and call.rehearsed is None) or (arm := self._arms.get(offer_id)) is None:
            return
        for meter, who, is_reached in self._allowances.view(arm.id, self._customer(request)):
            if is_reached:
                self.reached.add(who)
            if call.rehearsed is not None:
                _add(call.rehearsed, who, {(arm.id, meter.id): 1})
                continue
            uses.add(self._model.id, arm.id, meter, who, 1, at)
            if is_reached and who == EVERYONE:
                self._arms_to_mark.add(arm)

    def mark_exhausted(self) -> None:
        """Call it once the batch's uses are written."""
        if self._arms_to_mark:
            mark_exhausted(self._model.id, self._model.config, self._arms_to_mark)


def _add(used: Used, who: int, amounts: dict[tuple[int, int], float]) -> None:
    own = used.setdefault(who, {})
    for key, amount in amounts.items():
        own[key] = own.get(key, 0) + amount
