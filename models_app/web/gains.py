"""What a model has gained over its control group, a challenger, an even split or its baseline, in words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from models_app.core import metric_wording
from models_app.core.inference.control import ControlLift
from models_app.core.inference.lift import Lift
from models_app.core.wording import counted, gap, named, per_decision, percent
from models_app.health.assessments import Assessment
from models_app.health.control import ControlHealth, policy_names
from models_app.models import AlgorithmModel
from models_app.schemas.reports import ReportedControl, ReportedDifference, ReportedLift
from models_app.templatetags.ui import number, rate_name, relative, signed

_EVEN_SPLIT = "an even split"
_TOO_FEW = "It needs more decisions on both sides."
_CAPPED = "A limit for each customer on that offer takes frequent visitors out of the control group."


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


class Unit(NamedTuple):
    """What a model's means are of."""

    noun: str  # what the rewards are, such as clicks. Blank for amounts.
    is_amount: bool
    objective: str = ""  # in words. If there is one, the means are the objective's.

    @classmethod
    def of(cls, model: AlgorithmModel, noun: str) -> "Unit":
        return cls(noun, model.settings.seeks_amounts, cls.words(model.settings.objective))

    @staticmethod
    def words(objective: Mapping[str, float] | None) -> str:
        return metric_wording.objective(objective) if objective else ""

    @property
    def name(self) -> str:
        return "Objective" if self.objective else rate_name(self.noun)


def short_gap(value: float, is_amount: bool) -> str:
    """A signed difference of means: a bare amount, or percentage points."""
    return signed(per_decision(value, True) if is_amount else gap(value, False))


def bounds(found: Lift | ControlLift | ReportedLift, is_amount: bool) -> str:
    """A difference's interval, without its unit."""
    return " to ".join(short_gap(end, is_amount).partition(" ")[0] for end in (found.low, found.high))


def gain_of(assessment: Assessment, unit: Unit) -> Gain | None:
    """Over the control group if there is one, since that is the better figure. Else over an even split.

    A fixed split does not try to beat an even one, and what an even split earns of an objective is not known.
    """
    if assessment.control:
        return gain_over_control(assessment.control, unit, policy_names(assessment.arms.model))
    if unit.objective or assessment.arms.standing.policy.keeps_customers:
        return None
    return gain_over_even_split(assessment.lift, unit.is_amount)


def gain_over_baseline(found: ReportedDifference, is_amount: bool) -> Gain:
    """A fixed split's answer."""
    offer, baseline = named(found.offer_id), named(found.baseline)
    value, span = signed(gap(found.value, is_amount)), f"95% sure: {bounds(found, is_amount)}"
    if not found.is_clear:
        sentence = f"{offer} is not clearly better or worse than {baseline}: {value} ({span})."
        return Gain(baseline, "Not clear yet", f"{value} ({span})", sentence)
    word = "better" if found.value > 0 else "worse"
    by = f"{percent(abs(found.relative))} " if found.relative is not None else ""
    return _clear(baseline, found, value, span, f"{offer} is {by}{word} than {baseline}: {value} ({span}).")


def gain_over_control(
    control: ControlHealth | ReportedControl, unit: Unit, policies: Sequence[str] | None
) -> Gain:
    """`policies` names the model's policy and its challenger, if that is what serves the held-out side."""
    if control.offer_id is None:
        return _gain_over_challenger(control, unit, policies)
    over, lift = f"always showing {named(control.offer_id)}", control.lift
    group = f"The control group is {percent(control.share)} of visitors."
    if control.capped:
        return Gain(over, "Not measured", _CAPPED, f"{group} The gain over it is not measured. {_CAPPED}")
    if lift is None or control.mean is None or control.bandit_mean is None:
        sentence = f"{group} The gain over it is not known yet. {_TOO_FEW}"
        return Gain(over, "Not known yet", _TOO_FEW, sentence)
    if unit.objective:  # a total of ratings or latencies would mean nothing
        value, span = short_gap(lift.value, unit.is_amount), f"95% sure: {bounds(lift, unit.is_amount)}"
        unclear = f"{value} ({span})"
    else:
        total, low, high = (
            _total(each * control.bandit_decisions, unit) for each in (lift.value, lift.low, lift.high)
        )
        noun, span = unit.noun or "in reward", f"95% sure: {low} to {high}"
        value, unclear = f"{total} {noun}", f"{span} {noun}"
    theirs, ours = (per_decision(mean, unit.is_amount) for mean in (control.mean, control.bandit_mean))
    on = f" on {unit.objective}" if unit.objective else ""
    sentence = (
        f"{group} Its {counted(control.decisions, 'decision')} earned {theirs} on average{on}, and the "
        f"bandit's {control.bandit_decisions:,} earned {ours}. Against {over}, that is {value} ({span})."
    )
    if lift.low <= 0 <= lift.high:
        return Gain(over, "Not clear yet", unclear, sentence)
    return _clear(over, lift, value, span, sentence)


def _gain_over_challenger(
    control: ControlHealth | ReportedControl, unit: Unit, policies: Sequence[str] | None
) -> Gain:
    over, lift = "the challenger", control.lift
    names = [f" ({name})" for name in policies] if policies else ["", ""]
    own, rival = f"model's own policy{names[0]}", f"challenger{names[1]}"
    group = f"The challenger has {percent(control.share)} of visitors"
    if lift is None or control.mean is None or control.bandit_mean is None:
        sentence = f"It is too early to compare the {own} with the {rival}. {group}."
        return Gain(over, "Not known yet", _TOO_FEW, sentence)
    theirs, ours = (per_decision(mean, unit.is_amount) for mean in (control.mean, control.bandit_mean))
    value, span = short_gap(lift.value, unit.is_amount), f"95% sure: {bounds(lift, unit.is_amount)}"
    on = f" on {unit.objective}" if unit.objective else ""
    rest = f"{group}, and the model's gain over it is {value} ({span})."
    if lift.low > 0:
        ahead = f"The {own} is ahead of the {rival}{on}: {ours} against {theirs}."
    elif lift.high < 0:
        ahead = f"The {rival} is ahead of the {own}{on}: {theirs} against {ours}."
    else:
        sentence = f"Neither side is clearly ahead{on}: the {own} has {ours}, and the {rival} {theirs}."
        return Gain(over, "Not clear yet", f"{value} ({span})", f"{sentence} {rest}")
    return _clear(over, lift, value, span, f"{ahead} {rest}")


def gain_over_even_split(lift: Lift | ReportedLift | None, continuous: bool) -> Gain:
    if lift is None:
        why = "It needs 30 decisions made at random."
        return Gain(_EVEN_SPLIT, "Not known yet", why, f"The gain over an even split is not known yet. {why}")
    if max(-lift.low, lift.high) < 1e-5:
        why = "The traffic has been split evenly." if lift.low == lift.high else "The offers earn alike."
        return Gain(_EVEN_SPLIT, "None", why, f"There is no gain over an even split. {why}")
    value, span = signed(gap(lift.value, continuous)), f"95% sure: {bounds(lift, continuous)}"
    sentence = f"Against an even split of the eligible offers, the gain is {value} ({span})."
    if lift.low <= 0 <= lift.high:
        return Gain(_EVEN_SPLIT, "Not clear yet", f"{value} ({span})", sentence)
    return _clear(_EVEN_SPLIT, lift, value, span, sentence)


def _clear(over: str, lift: Lift | ControlLift | ReportedLift, value: str, span: str, sentence: str) -> Gain:
    """A gain whose interval is clear of zero. Its figure is a percentage, where there is one."""
    tone = "good" if lift.value > 0 else "critical"
    if share := relative(lift):
        return Gain(over, share, f"{value} ({span})", sentence, tone)
    return Gain(over, value, span, sentence, tone)


def _total(value: float, unit: Unit) -> str:
    return signed(number(round(value, 0 if unit.noun or abs(value) >= 100 else 2)))
