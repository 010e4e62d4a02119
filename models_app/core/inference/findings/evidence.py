"""Findings about the fit: what it shows that the model's policy or settings ignore, and failed refreshes."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from models_app.core.arms import Indices
from models_app.core.clock import SECOND
from models_app.core.evidence.shifts import Shifts
from models_app.core.inference.findings.base import Finding, History, Repair
from models_app.core.inference.standing import Standing
from models_app.core.settings import MAX_PERSONALIZED
from models_app.core.wording import moment, named, per_decision

#: The standard errors that make a shift clear. It is high because dozens of change points are tested per arm.
_CLEAR_SHIFT = 4.5
_LEAST_SHIFT = math.log(1.15)
_FEWEST_PULLS = 30
_SWITCH = Repair("config", "Switch to auto", {"modelType": "auto"})
#: The findings that switching to `auto` ends.
TEXTBOOK_ONLY = ("totals_mislead", "rate_shift")


class Shift(NamedTuple):
    """An arm that moved against the others."""

    offer_id: str
    factor: float  # by which its odds of a reward changed, relative to the other arms'
    score: float  # standard errors
    at: int  # microseconds


class Difference(Protocol):
    """An attribute that clearly changes the best offer."""

    @property
    def attribute(self) -> str: ...
    @property
    def gain(self) -> float: ...
    @property
    def example(self) -> str: ...


def clear_shifts(standing: Standing, shifts: Shifts, indices: Indices, strictness: float = 1) -> list[Shift]:
    """The active arms that clearly moved, the clearest first. `indices` maps each arm into `shifts`."""
    score, size, time = np.abs(shifts.score[indices]), shifts.size[indices], shifts.time[indices]
    clear = standing.active & (score > _CLEAR_SHIFT * strictness) & (np.abs(size) > _LEAST_SHIFT * strictness)
    found = [
        Shift(
            standing.offers[arm], math.exp(np.clip(size[arm], -9, 9)), score[arm], round(time[arm] * SECOND)
        )
        for arm in np.flatnonzero(clear).tolist()
    ]
    # Of two arms, one rises just as the other falls. The one that fell comes first.
    return sorted(found, key=lambda shift: (-round(shift.score, 3), shift.factor))


def rate_shift(history: History) -> Iterator[Finding]:
    standing = history.standing
    if not standing.textbook or standing.learned is None or standing.learned.fit is None:
        return
    evidence, indices = standing.learned.fit
    shifts = clear_shifts(standing, evidence.shifts, indices, history.strictness("rate_shift"))
    for shift in [each for each in shifts if each.at >= history.starts[0]][:1]:
        verb = "risen" if shift.factor > 1 else "fallen"
        yield Finding(
            "rate_shift",
            "warning",
            f"An arm has {verb} against the others",
            f"Since about {moment(shift.at)}, {named(shift.offer_id)} has {verb} against the other arms. "
            "This policy goes by totals, which still mix the time before with the time since. The auto "
            "policy follows such a change by itself, and switching keeps the counts.",
            shift.offer_id,
            _SWITCH,
        )


def offer_broken(standing: Standing, *, choosing: bool) -> Iterator[Finding]:
    """`choosing` says that the policy is serving, as it is not in a paused model."""
    if standing.learned is None or standing.learned.fit is None:
        return
    learned, remedy = standing.learned, _after_a_break(standing, choosing)
    if choosing and learned.config.sticky_seconds:
        remedy += " Sticky customers keep it until it is retired."
    evidence, indices = standing.learned.fit
    for found in evidence.breaks:
        # An arm that is in a wider break too is named with that one.
        arms = {int(indices[at]): at for at, each in learned.breaks.items() if each is found}
        if not (found.confirmed_at and arms):
            continue
        arm = next(arms[index] for index in found.arms.tolist() if index in arms)
        offer, when = standing.offers[arm], moment(round(found.since * SECOND))
        who, repair = named(offer), Repair("retire", "Retire this arm", {"offerId": offer})
        if found.feature:
            value = json.loads(learned.arms[arm].features or "{}").get(found.feature, "")
            who = f"Every offer whose {found.feature} is ‘{value}’, such as {who},"
        before, since = (
            per_decision((evidence.scale.low + evidence.scale.span * rate).item(), standing.continuous)
            for rate in (found.before, found.successes / found.trials)
        )
        yield Finding(
            "offer_broken",
            "critical",
            "An offer seems to be broken",
            f"{who} fell from {before} to {since} at about {when}, while the other offers went on earning. "
            f"Check its link, its page and its tracking. {remedy}",
            offer,
            None if found.feature else repair,
        )


def _after_a_break(standing: Standing, choosing: bool) -> str:
    if not choosing:
        return "This model is not choosing now, so it cannot leave the offer, or see that it has been mended."
    if standing.textbook:
        return (
            "This policy goes by totals, and will be slow to leave it. Retire it until it is mended, or "
            "switch to auto, which leaves it at once."
        )
    if not standing.policy.seeks_reward:
        return (
            "This test counts the time since against it. Once it is mended, retract that time. If it is gone "
            "for good, retire it."
        )
    return (
        "The policy has moved to the others. It tries this one now and then, and comes back once it is "
        "mended. If it is gone for good, retire it."
    )


def totals_mislead(standing: Standing, strictness: float = 1) -> Iterator[Finding]:
    """The arm that a textbook policy favours is clearly behind another, like for like."""
    known = standing.active & (standing.stats.pulls >= _FEWEST_PULLS)
    if not standing.textbook or not known.any():
        return
    leader = int(np.where(known, standing.policy.estimates(standing.acted_on), -np.inf).argmax())
    if (best := standing.clearly_ahead_of(leader, strictness)) is None:
        return
    audiences = {standing.learned.arms[arm].audience for arm in (leader, best)} if standing.learned else set()
    if len(audiences - {""}) == 2:  # the policy may never have to choose between them
        return
    ours, theirs = named(standing.offers[leader]), named(standing.offers[best])
    means, now = (
        [per_decision(figures[arm], standing.continuous) for arm in (leader, best)]
        for figures in (standing.means, standing.estimates)
    )
    yield Finding(
        "totals_mislead",
        "warning",
        "The totals favour the wrong arm",
        f"This policy goes by totals, and so favours {ours}, whose mean is {means[0]} against {means[1]} for "
        f"{theirs}. But for the same visitors at the same time, {theirs} now earns about {now[1]} and {ours} "
        f"only {now[0]}. The auto policy compares them that way, and switching keeps the counts.",
        standing.offers[leader],
        _SWITCH,
    )


def segments_differ(
    standing: Standing, differences: Sequence[Difference], personalized: Sequence[str]
) -> Iterator[Finding]:
    """Suggests personalising by the attribute that gains most. Others may just be correlated with it."""
    for found in [each for each in differences if each.attribute not in personalized][:1]:
        values: dict[str, object] = {"personalizeBy": [*personalized, found.attribute]}
        remedy = "Personalise by it."
        if not standing.policy.reads_belief:
            values["modelType"] = "auto"
            remedy = "Personalise by it, which also switches the model to auto and keeps the counts."
        has_room = len(personalized) < MAX_PERSONALIZED
        yield Finding(
            "segments_differ",
            "warning",
            "The best offer depends on the visitor",
            f"The attribute {found.attribute} changes which offer is best: {found.example}. Serving each "
            f"value its own best offer would earn about {found.gain:.0%} more than the one best offer. "
            + (remedy if has_room else "To personalise by it, take another name out of personalizeBy."),
            repair=Repair("config", "Personalise by it", values) if has_room else None,
        )


#: The name of the refresh step that rebuilds the periods and fits them.
FIT_STEP = "fit"


def refresh_failed(errors: Mapping[str, str]) -> Iterator[Finding]:
    """`errors` has the error of each step of the worker's refresh that failed, by the step's name."""
    if others := [f"{step} ({error})" for step, error in errors.items() if step != FIT_STEP]:
        yield Finding(
            "refresh_failed",
            "critical",
            "The worker could not refresh this model",
            f"These steps failed: {'; '.join(others)}. Score and respond are not affected, but what those "
            "steps keep up to date stands still. The worker keeps trying, and its log has the details.",
        )


def assessment_failed(error: Exception) -> Finding:
    return Finding(
        "refresh_failed",
        "critical",
        "This model's health could not be worked out",
        "Its verdict, lift and other findings are missing, because of a fault in Kaireon "
        f"({type(error).__name__}). The counts are right, and the log has the details.",
    )


def fit_failed(standing: Standing, errors: Mapping[str, str]) -> Iterator[Finding]:
    if error := errors.get(FIT_STEP):
        effect = (
            "The estimates and segments are out of date. This policy does not choose by them."
            if not standing.policy.reads_belief
            else "Score goes on with the last good fit and the live counts, but learns nothing new about "
            "time, delays or attributes."
        )
        yield Finding(
            "fit_failed",
            "critical" if standing.policy.reads_belief else "warning",
            "The evidence could not be updated",
            f"The worker's latest fit of this model failed ({error}). {effect} Of a finishWhen rule, only "
            "at and decisions apply meanwhile. The worker keeps trying, and its log has the details.",
        )
