"""Which arms each visitor of a batch may not get, by their audiences and by what is used of their limits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from models_app.core.arm_rows import ArmRow
from models_app.core.audiences import Audience
from models_app.core.limits import EVERYONE, Limit, Meter
from models_app.core.settings import Settings

#: What meters show: by customer's key or `EVERYONE`, and then by arm's id and meter's id.
Used = dict[int, dict[tuple[int, int], float]]


class Allowances:
    """One model's restrictions. `used` is filled in by the caller, and follows the batch's views."""

    def __init__(self, config: Settings, arms: Sequence[ArmRow]) -> None:
        self.used: Used = defaultdict(dict)
        self._offers = {arm.id: arm.offer_id for arm in arms}
        self._by_audience: dict[str, list[str]] = defaultdict(list)
        #: By arm's id and meter's id. Of two limits on one meter, the lower.
        self._limits: dict[tuple[int, int], Limit] = {}
        self._view_meters: dict[int, list[Meter]] = defaultdict(list)
        for arm in arms:
            if arm.audience:
                self._by_audience[arm.audience].append(arm.offer_id)
            for limit in config.binding_limits(arm.limits):
                self._limits[arm.id, limit.meter.id] = limit
                if limit.meter.counts_views:
                    self._view_meters[arm.id].append(limit.meter)
        self._used_up: dict[str, str] | None = None

    @classmethod
    def of(cls, config: Settings, arms: Sequence[ArmRow]) -> "Allowances | None":
        """None for a model that restricts nothing."""
        is_restricted = config.limits or any(arm.limits or arm.audience for arm in arms)
        return cls(config, arms) if is_restricted else None

    @property
    def meters(self) -> set[Meter]:
        return {limit.meter for limit in self._limits.values()}

    @property
    def attribute_names(self) -> list[str]:
        return list({name: None for text in self._by_audience for name in Audience.of(text).conditions})

    def barred(self, customer: int | None, attributes: Any) -> dict[str, str]:
        """The reason for each offer that this visitor may not get. `customer` is a key, or None."""
        if self._used_up is None:
            self._used_up = self._reached(EVERYONE, "exhausted")
        barred = self._reached(customer, "capped") if customer else {}
        for text, offers in self._by_audience.items():
            if Audience.of(text).unmet(attributes) is not None:
                barred |= dict.fromkeys(offers, "audience")
        return barred | self._used_up

    def _reached(self, customer: int, reason: str) -> dict[str, str]:
        return {
            self._offers[key[0]]: reason
            for key, used in self.used.get(customer, {}).items()
            if (limit := self._limits.get(key)) and limit.is_reached(used)
        }

    def view(self, arm_id: int, customer: int | None) -> list[tuple[Meter, int, bool]]:
        """Counts a view. Returns each meter that took it, for whom, and whether its limit is now reached."""
        counted = []
        for meter in self._view_meters.get(arm_id, ()):
            if (who := customer if meter.per_customer else EVERYONE) is not None:
                key, used = (arm_id, meter.id), self.used[who]
                used[key] = used.get(key, 0) + 1
                is_reached = self._limits[key].is_reached(used[key])
                if is_reached and who == EVERYONE:
                    self._used_up = None
                counted.append((meter, who, is_reached))
        return counted
