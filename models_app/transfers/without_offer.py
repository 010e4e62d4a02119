"""Counts the customers of a list who get no offer, by the limits and audiences that bar them."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from models_app.catalog.live import read_arms
from models_app.catalog.usage import read_used
from models_app.core import clock, limit_wording
from models_app.core.allowances import Used
from models_app.core.arm_rows import ArmRow
from models_app.core.limits import EVERYONE, Limit, customer_key
from models_app.models import AlgorithmModel


class WithoutOffer:
    """Every offer is barred to such a customer, so each counts once under each offer."""

    def __init__(self, model: AlgorithmModel, rehearsed: Used) -> None:
        self._model, self._rehearsed = model, rehearsed
        self._customers: Counter[tuple[str, str, str]] = Counter()

    def add(self, reasons: Mapping[str, Mapping[str, str]]) -> None:
        """Takes score's reason for each offer, by customer id. Call it straight after their batch."""
        if not reasons:
            return
        model, arms = self._model, read_arms([self._model.pk])[self._model.pk]
        keys = {each: customer_key(model.uid, each) for each in reasons}
        used = read_used(model.pk, (arm.id for arm in arms), keys.values(), clock.now())
        config = model.settings
        for arm in arms:
            barred = Counter(
                (why, keys[customer] if why == "capped" else EVERYONE)
                for customer, theirs in reasons.items()
                if (why := theirs.get(arm.offer_id)) in ("audience", "capped", "exhausted")
            )
            for (why, who), customers in barred.items():
                if why == "audience":
                    rules = [limit_wording.audience(json.loads(arm.audience or "{}"))]
                else:
                    rules = list(self._reached(config.binding_limits(arm.limits), arm, who, used))
                for rule in rules:
                    self._customers[arm.offer_id, why, rule] += customers

    def _reached(self, limits: tuple[Limit, ...], arm: ArmRow, who: int, used: Used) -> Iterator[str]:
        for limit in limits:
            key = arm.id, limit.meter.id
            if limit.is_reached(sum(each.get(who, {}).get(key, 0) for each in (used, self._rehearsed))):
                yield limit_wording.limit(limit.setting)

    def result(self) -> list[dict[str, Any]]:
        return [
            {"offerId": offer, "reason": why, "rule": rule, "customers": customers}
            for (offer, why, rule), customers in self._customers.most_common()
        ]
