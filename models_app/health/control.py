"""How a model's control group stands against the bandit."""

from dataclasses import dataclass
from datetime import datetime

from models_app.core import clock
from models_app.core.inference.control import Comparison, compare
from models_app.core.inference.periods.sides import Sides
from models_app.learning.standings import ModelArms
from models_app.models import AlgorithmModel

_LATEST_OUTCOMES = 2_000
_NOUNS = {"click": "clicks", "convert": "conversions", "purchase": "purchases"}


@dataclass(frozen=True)
class ControlHealth(Comparison):
    offer_id: str
    share: float
    since: datetime | None  # None if the comparison covers the model's whole life
    can_be_served: bool


def control_health(arms: ModelArms, stored: bytes | memoryview | None) -> ControlHealth | None:
    """None without a control. `stored` is the `sides` column of the model's all-time period."""
    control = arms.model.settings.control
    if control is None:
        return None
    since = control_since(arms)
    return ControlHealth(
        **vars(compare(Sides.total([Sides.from_bytes(stored)] if stored else [], since))),
        offer_id=control["offerId"],
        share=control["share"],
        since=clock.to_datetime(since) if since else None,
        can_be_served=any(row.offer_id == control["offerId"] and row.status == "active" for row in arms.rows),
    )


def control_since(arms: ModelArms) -> int:
    """When the comparison last started again, or 0: at a reset, like the lift, or as the control changed."""
    changed_at = arms.model.control_changed_at
    return max(clock.to_micros(changed_at) if changed_at else 0, arms.last_reset)


def success_noun(model: AlgorithmModel) -> str:
    """What a binary model's rewards are called, going by its latest outcomes. Blank for amounts."""
    if model.continuous:
        return ""
    latest = model.outcomes.newest_first().values_list("name", flat=True)[:_LATEST_OUTCOMES]
    rules = model.settings.rules()
    paying = [name for name in set(latest) if name in rules.names and rules.read(name, None, None).value]
    return _NOUNS.get(paying[0], "successes") if len(paying) == 1 else "successes"
