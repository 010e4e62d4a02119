"""What a limit is: the most that a meter may show, for one arm, in all or for each customer."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from models_app.core.control import customer_hash
from models_app.core.ids import folded
from models_app.core.metrics import Metric

VIEWS = "views"
MAX_LIMITS = 8
#: Stands for a time that never comes, in microseconds. It is in the year 9892, which a datetime can hold.
NEVER = 250 * 10**15
#: In place of a customer's key, for a count over all customers.
EVERYONE = 0


class LimitSetting(TypedDict):
    of: str
    max: float
    seconds: NotRequired[float]
    perCustomer: NotRequired[bool]


@dataclass(frozen=True)
class Meter:
    """What is counted: views, the outcomes of one name, or the sum of a metric. Limits may share one."""

    counts: str | Metric
    window: int | None  # in microseconds
    per_customer: bool

    @cached_property
    def id(self) -> int:
        """What its counts are stored under. A metric that is only renamed keeps them."""
        what = self.counts if isinstance(self.counts, str) else [self.counts.key]
        text = json.dumps([what, self.window, self.per_customer])
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())

    @property
    def counts_views(self) -> bool:
        return self.counts == VIEWS

    @property
    def may_rise_by_itself(self) -> bool:
        return self.window is not None and isinstance(self.counts, Metric)


class Limit(NamedTuple):
    meter: Meter
    setting: LimitSetting

    def is_reached(self, used: float) -> bool:
        """A sum of amounts can fall short of its true value by a rounding error."""
        return used >= self.setting["max"] * (1 - 1e-12)


def customer_key(model_uid: str, customer_id: str) -> int:
    """What a customer's counts are stored under. An e-mail address is one customer in any letter case."""
    return customer_hash(model_uid, folded(customer_id)) >> 1 or 1
