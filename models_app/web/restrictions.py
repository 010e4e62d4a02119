"""An offer's audience and limits, as the arms panel shows them."""

from typing import NamedTuple

from models_app.core import clock, limit_wording
from models_app.core.deciding import SERVING
from models_app.core.limits import NEVER
from models_app.core.wording import duration, rough_duration
from models_app.health.arms import ArmHealth
from models_app.health.limits import LimitUse, Pace
from models_app.models import Arm


class Restriction(NamedTuple):
    rule: str
    state: str = ""
    bar: str = ""  # how much is used, as a CSS percentage


def restrictions(arm: ArmHealth, stored: Arm, pace: Pace) -> list[Restriction]:
    found = [Restriction(f"Only if {limit_wording.audience(arm.audience)}")] if arm.audience else []
    for use in arm.limits:
        rule = "A" + limit_wording.limit(use.limit.setting)[1:]
        if use.used is None:
            found.append(Restriction(rule))
        else:
            state = f"{limit_wording.used(use.used)} used"
            bar = f"{min(max(use.share, 0), 1):.1%}"
            found.append(Restriction(rule, state + _outlook(arm, stored, use, pace), bar))
    return found


def _outlook(arm: ArmHealth, stored: Arm, use: LimitUse, pace: Pace) -> str:
    def is_before_its_end(at: float) -> bool:
        return at < (clock.to_micros(stored.ends_at) if stored.ends_at else NEVER)

    if arm.status == "exhausted" and use.is_reached and stored.exhausted_until:
        back = clock.to_micros(stored.exhausted_until)
        wait = duration((back - pace.now) / clock.SECOND)
        return f". It comes back in {wait}" if arm.competes and is_before_its_end(back) else ""
    left = pace.seconds_left(stored.pk, use) if arm.competes and pace.model.status in SERVING else None
    if left is None or not is_before_its_end(pace.now + left * clock.SECOND):
        return ""
    when = rough_duration(left) + " at the earliest" * bool(use.limit.meter.window)
    return f". At the recent pace it runs out in {when}"
