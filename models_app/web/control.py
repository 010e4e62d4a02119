"""What the bandit earned over its control group, in words."""

from typing import NamedTuple

from models_app.health.control import ControlHealth, success_noun
from models_app.health.report import Health
from models_app.schemas.reports import ReportedControl
from models_app.templatetags.ui import count, number, relative, signed


class Statement(NamedTuple):
    headline: str
    figures: str  # the rest of the sentence, or the next one


def control_statement(health: Health) -> Statement | None:
    control = health.control
    return statement(control, success_noun(health.model) if control.lift else "") if control else None


def statement(control: ControlHealth | ReportedControl, noun: str) -> Statement:
    offer, lift = control.offer_id, control.lift
    if lift is None:
        return Statement(f"What the bandit earns over {offer} is not known yet.", "")

    def total(per_decision: float) -> str:
        value = per_decision * control.bandit_decisions
        return count(round(value)).replace("-", "−") if noun or abs(value) >= 100 else number(round(value, 2))

    comparative = "more" if lift.value >= 0 else "fewer" if noun else "less"
    earned = f"earned {total(abs(lift.value))} {f'{comparative} {noun}'.strip()} than {offer} would have"
    if lift.low <= 0 <= lift.high:
        span = f"95%: {signed(total(lift.low))} to {signed(total(lift.high))}"
        return Statement("The bandit is not clearly ahead or behind.", f"So far it has {earned} ({span}).")
    least, most = map(total, sorted([abs(lift.low), abs(lift.high)]))
    change = relative(lift)
    figures = f"(95%: {least} to {most})" + (f", a change of {change}." if change else ".")
    return Statement(
        f"The bandit {earned}" if lift.value > 0 else f"The bandit is behind: it {earned}", figures
    )
