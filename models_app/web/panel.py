"""The arms panel: which arms are on the page, and how long their bars are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Q
from django.http import QueryDict

from models_app.catalog.arm_queries import beta_posteriors
from models_app.core import clock
from models_app.core.ids import tidy
from models_app.health.arms import ArmHealth, older_arms_health
from models_app.health.limits import Pace
from models_app.health.objective import on_the_objective
from models_app.health.report import Health
from models_app.models import AlgorithmModel, Arm
from models_app.templatetags.ui import beta
from models_app.web.restrictions import Restriction, restrictions

PAGE_SIZE, _IN_VIEW = 50, 10
_FEWEST_PULLS, _LARGE_SHARE = 30, 0.1


def _behind(arm: ArmHealth) -> float:
    return math.inf if arm.estimate is None else -arm.estimate


ORDERS: dict[str, tuple[str, Callable[[ArmHealth], Any]]] = {
    # An arm with a handful of pulls, however lucky, comes after the others.
    "": ("Best first", lambda arm: (not arm.competes, arm.pulls < _FEWEST_PULLS, _behind(arm))),
    "mean": ("Best mean", lambda arm: (not arm.competes, arm.mean is None, -(arm.mean or 0))),
    "estimate": ("Best estimate", _behind),
    "share": ("Most traffic", lambda arm: -arm.probability),
    "best": ("Likeliest best", lambda arm: -arm.probability_best),
    "pulls": ("Fewest pulls", lambda arm: arm.pulls),
    "name": ("Offer id", lambda arm: arm.offer_id.casefold()),
}


@dataclass(frozen=True)
class BarScale:
    low: float
    high: float

    @classmethod
    def fitting(cls, arms: list[ArmHealth]) -> "BarScale":
        """A scale that covers zero, the means and the intervals, but clips any very wide interval."""
        means = [0.0, *(arm.mean for arm in arms if arm.mean is not None)]
        ends = [*means, *(end for arm in arms for end in arm.interval or ())]
        room = (max(means) - min(means)) / 2 or 1
        return cls(max(min(ends), min(means) - room), min(max(ends), max(means) + room))

    def span(self, one: float, other: float) -> str:
        """The CSS that stretches an element between two values."""
        left, right = sorted(self.fraction(value) for value in (one, other))
        return f"left: {left:.2%}; width: {right - left:.2%}"

    def interval(self, value: float, low: float, high: float) -> tuple[str, str]:
        """The CSS that places an interval, and the point in it."""
        return self.span(low, high), f"left: {self.fraction(value):.2%}"

    def fraction(self, value: float) -> float:
        return min(max((value - self.low) / (self.high - self.low or 1), 0), 1)


@dataclass(frozen=True)
class ArmBar:
    arm: ArmHealth
    stored: Arm
    bar: str
    whisker: str | None
    colour: str
    belief: str
    is_broken: bool
    restrictions: list[Restriction]

    @property
    def mean_misleads(self) -> bool:
        """Whether the bar is so far from the estimate that the reason should be in view."""
        mean, estimate = abs(self.arm.mean or 0), abs(self.arm.estimate or 0)
        return self.arm.pulls >= _FEWEST_PULLS and min(mean, estimate) < max(mean, estimate) / 3


@dataclass(frozen=True)
class ArmsPanel:
    rows: list[ArmBar]
    page: "Page[int]"
    zero: str  # where the bars start, as CSS
    traffic: str  # the heading of the policy's probabilities
    found: list[ArmHealth]  # in order, over all pages, without the older retired arms
    orders = {name: label for name, (label, _) in ORDERS.items()}


def arms_panel(health: Health, query: QueryDict, colours: dict[str | None, str]) -> ArmsPanel:
    """The older retired arms follow the others, newest first, whatever the order."""
    typed = tidy(query.get("find", "").replace("\x00", ""))
    text, arms = typed.casefold(), health.assessment.arms
    found = [
        arm
        for arm in on_the_objective(health.assessment, health.arms)
        if any(text in tidy(name).casefold() for name in (arm.offer_id, arm.label))
    ]
    found.sort(key=ORDERS.get(query.get("order", ""), ORDERS[""])[1])
    if not query.get("order") and arms.standing.described.any():  # Features make up for few pulls.
        found.sort(key=lambda arm: (not arm.competes, _behind(arm)))
    if not query.get("order") and len(found) > _IN_VIEW:  # The best offer leads, then those with the traffic.
        best = health.best and health.best.offer_id
        found.sort(key=lambda arm: (arm.offer_id != best, arm.probability < _LARGE_SHARE))
    older, count = arms.older.of(health.model), arms.older.arms
    if typed:
        older = older.filter(Q(offer_id__icontains=typed) | Q(label__icontains=typed))
        count = older.count()
    page = Paginator(range(len(found) + count), PAGE_SIZE).get_page(query.get("page"))
    first, stop = (page.number - 1) * PAGE_SIZE, page.number * PAGE_SIZE
    older = older[max(first - len(found), 0) : max(stop - len(found), 0)]
    shown = found[first:stop] + on_the_objective(health.assessment, older_arms_health(arms, older))
    scale = BarScale.fitting([arm for arm in shown if arm.pulls >= _FEWEST_PULLS] or shown)
    stored = {arm.offer_id: arm for arm in health.model.arms.filter(offer_id__in=[a.offer_id for a in shown])}
    broken = {each.offer_id for each in health.findings if each.code == "offer_broken"}
    pace = Pace(health.model, clock.now())
    rows = [
        ArmBar(
            arm=arm,
            stored=stored[arm.offer_id],
            bar=scale.span(0, arm.mean or 0),
            whisker=scale.span(*arm.interval) if arm.interval else None,
            colour=colours.get(arm.offer_id, "var(--accent)"),
            belief=_belief(health.model, stored[arm.offer_id]),
            is_broken=arm.offer_id in broken,
            restrictions=restrictions(arm, stored[arm.offer_id], pace),
        )
        for arm in shown
    ]
    traffic = "Traffic if active" if health.model.status in ("draft", "archived") else "Traffic now"
    return ArmsPanel(rows, page, f"{scale.fraction(0):.2%}", traffic, found)


def _belief(model: AlgorithmModel, arm: Arm) -> str:
    """The arm's prior and, for binary Thompson sampling, its posterior, as text."""
    parts = [f"prior {beta(arm.prior)}"] if arm.prior else []
    if model.model_type == "thompson_bandit" and not model.continuous:
        parts.append(f"posterior {beta(beta_posteriors([arm])[0])}")
    return " · ".join(parts)
