"""How a model's control group stands against the bandit.

The figures use true amounts, without the reward cap, count waiting decisions as failures for now, and compare
ranked lists whole. There is no lift during the finding `only_successes`. A decision on neither side has a
`holdout` of false in the reply and null in the ledger. A decision's propensity is its chance over both sides,
and a held-out one has an epsilon of 0. A retry or a sticky customer keeps the earlier decision's side.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from models_app.core import clock
from models_app.core.inference.comparing import Measured
from models_app.core.inference.control import Comparison, compare_weighted
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.periods.sides import Sides
from models_app.core.policies import POLICIES
from models_app.core.settings import CHALLENGER_SETTINGS, about, settings_of
from models_app.learning.standings import ModelArms
from models_app.ledger.search import latest_outcome_names
from models_app.models import AlgorithmModel

_NOUNS = {"click": "clicks", "convert": "conversions", "purchase": "purchases"}


@dataclass(frozen=True)
class ControlHealth(Comparison):
    offer_id: str | None  # None if a challenger serves the held-out side
    policy: dict[str, Any] | None
    share: float
    since: datetime | None  # None if the comparison covers the model's whole life
    can_be_served: bool
    #: The offer has a limit for each customer. Frequent visitors then leave the held-out side sooner than the
    #: other, so the two sides' means cannot be compared.
    capped: bool


def control_health(
    arms: ModelArms, stored: bytes | memoryview | None, metrics: Metrics
) -> ControlHealth | None:
    """None without a control. `stored` and `metrics` are the sides and metrics of the all-time period."""
    control = arms.model.settings.control
    if control is None:
        return None
    since, offer = control_since(arms), control.get("offerId")
    parts = [(weight, Measured.of(metric, metrics).sums.sides) for metric, weight in arms.standing.objective]
    parts = parts or [(1.0, Sides.from_bytes(stored) if stored else None)]
    sides = compare_weighted([(weight, Sides.total(filter(None, [each]), since)) for weight, each in parts])
    capped = is_control_capped(arms)
    return ControlHealth(
        **vars(replace(sides, lift=None) if capped else sides),
        capped=capped,
        offer_id=offer,
        policy=control.get("policy"),
        share=control["share"],
        since=clock.to_datetime(since) if since else None,
        can_be_served=any(offer in (None, row.offer_id) and row.competes for row in arms.rows),
    )


def is_control_capped(arms: ModelArms) -> bool:
    config = arms.model.settings
    return any(config.caps_of(row.limits) for row in arms.rows if row.offer_id == config.control_offer)


def control_since(arms: ModelArms) -> int:
    """When the comparison last started again, or 0: at a reset, like the lift, or as the control changed."""
    changed_at = arms.model.control_changed_at
    return max(clock.to_micros(changed_at) if changed_at else 0, arms.last_reset)


def policy_names(model: AlgorithmModel) -> tuple[str, str] | None:
    """The model's policy and its challenger, each with what tells it from the other. None without one."""
    if (rival := model.settings.challenger) is None:
        return None
    ours, theirs = model.settings.as_json(), rival.settings.as_json()
    differing = {
        key: about(each).label.lower()
        for key, each in settings_of(POLICIES[rival.model_type]).items()
        if rival.model_type == model.model_type and key in CHALLENGER_SETTINGS and ours[key] != theirs[key]
    }

    def name(model_type: str, config: dict[str, Any]) -> str:
        values = [
            f"{label} {'blank' if config[key] is None else format(config[key], 'g')}"
            for key, label in differing.items()
        ]
        text = AlgorithmModel.TYPES[model_type]
        text += f" personalised by {', '.join(config['personalizeBy'])}" if config["personalizeBy"] else ""
        return f"{text} with {' and '.join(values)}" if values else text

    return name(model.model_type, ours), name(rival.model_type, theirs)


def success_noun(model: AlgorithmModel) -> str:
    """What a binary model's rewards are called, going by its latest outcomes. Blank for amounts."""
    if model.continuous:
        return ""
    latest, rules = latest_outcome_names(model), model.settings.rules()
    paying = [name for name in latest if name in rules.names and rules.read(name, None, None).value]
    return _NOUNS.get(paying[0], "successes") if len(paying) == 1 else "successes"
