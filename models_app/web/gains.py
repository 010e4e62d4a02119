"""What the bandit has earned over its control group or an even split, in words."""

from typing import NamedTuple

from models_app.core.inference.lift import Lift
from models_app.core.wording import counted, gap, named, per_decision, percent
from models_app.health.assessments import Assessment
from models_app.health.control import ControlHealth
from models_app.schemas.reports import ReportedControl, ReportedLift
from models_app.templatetags.ui import number, relative, signed

_EVEN_SPLIT = "an even split"


class Gain(NamedTuple):
    """`figure` stands alone, with `detail` under it. `sentence` says it all."""

    over: str
    figure: str
    detail: str
    sentence: str
    tone: str = "muted"

    @property
    def is_clear(self) -> bool:
        return self.tone != "muted"


def gain_of(assessment: Assessment, noun: str = "") -> Gain:
    """Over the control group if there is one, since that is the better figure."""
    continuous = assessment.arms.model.continuous
    if assessment.control:
        return gain_over_control(assessment.control, noun or ("" if continuous else "successes"), continuous)
    return gain_over_even_split(assessment.lift, continuous)


def gain_over_control(control: ControlHealth | ReportedControl, noun: str, continuous: bool) -> Gain:
    """`noun` is what the rewards are, such as clicks. It is blank for amounts."""
    over, lift = (
        f"always showing {named(control.offer_id)}" if control.offer_id else "the challenger",
        control.lift,
    )
    group = f"The control group is {percent(control.share)} of visitors."
    if lift is None or control.mean is None or control.bandit_mean is None:
        why = "It needs more decisions on both sides."
        return Gain(over, "Not known yet", why, f"{group} The gain over it is not known yet. {why}")

    def total(per_decision: float) -> str:
        value = per_decision * control.bandit_decisions
        return signed(number(round(value, 0 if noun or abs(value) >= 100 else 2)))

    unit = noun or "in reward"
    span = f"95% sure: {total(lift.low)} to {total(lift.high)}"
    theirs, ours = (per_decision(mean, continuous) for mean in (control.mean, control.bandit_mean))
    sentence = (
        f"{group} Its {counted(control.decisions, 'decision')} earned {theirs} on average, and the bandit's "
        f"{control.bandit_decisions:,} earned {ours}. "
        f"Against {over}, that is {total(lift.value)} {unit} ({span})."
    )
    if lift.low <= 0 <= lift.high:
        return Gain(over, "Not clear yet", f"{span} {unit}", sentence)
    tone, earned = "good" if lift.value > 0 else "critical", f"{total(lift.value)} {unit}"
    if share := relative(lift):
        return Gain(over, share, f"{earned} ({span})", sentence, tone)
    return Gain(over, earned, span, sentence, tone)


def gain_over_even_split(lift: Lift | ReportedLift | None, continuous: bool) -> Gain:
    if lift is None:
        why = "It needs 30 decisions made at random."
        return Gain(_EVEN_SPLIT, "Not known yet", why, f"The gain over an even split is not known yet. {why}")
    value, low, high = (signed(gap(each, continuous)) for each in (lift.value, lift.low, lift.high))
    if max(-lift.low, lift.high) < 1e-5:
        why = "The traffic has been split evenly." if lift.low == lift.high else "The offers earn alike."
        return Gain(_EVEN_SPLIT, "None", why, f"There is no gain over an even split. {why}")
    span = f"95% sure: {low.partition(' ')[0]} to {high.partition(' ')[0]}"
    sentence = f"Against an even split of the eligible offers, the gain is {value} ({span})."
    if lift.low <= 0 <= lift.high:
        return Gain(_EVEN_SPLIT, "Not clear yet", f"{value} ({span})", sentence)
    tone = "good" if lift.value > 0 else "critical"
    if share := relative(lift):
        return Gain(_EVEN_SPLIT, share, f"{value} ({span})", sentence, tone)
    return Gain(_EVEN_SPLIT, value, span, sentence, tone)
