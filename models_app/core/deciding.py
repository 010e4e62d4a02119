"""Chooses among the eligible arms. It reads no database: score stores its choices, and pages preview them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from models_app.core.arms import Floats, Mask
from models_app.core.by_segment import segment_offers
from models_app.core.control import is_held_out, with_control
from models_app.core.learned import Learned
from models_app.core.ranking import fill_below

#: The statuses in which a model serves a fixed offer, and learns nothing from its new decisions.
PAUSED = ("paused", "finished")
#: The statuses in which a model answers scores.
SERVING = ("active", *PAUSED)


class Visitor(Protocol):
    @property
    def customer_id(self) -> str | None: ...

    @property
    def attributes(self) -> Any: ...


class Choice(Struct, gc=False):
    """The arm chosen for one visitor. For a ranked list it is the top slot, and `below` has the others."""

    position: int
    explored: bool
    score: float | None
    propensity: float
    holdout: bool | None  # in the control group? None if no control applied
    below: Sequence[tuple[int, bool, float]]  # (position, explored, propensity) for each lower slot
    #: Shared by all visitors of one draw: a row per visitor and a column per arm. `all_chances` is a single
    #: row if it is the same for them all.
    all_scores: Floats
    all_chances: Floats
    row: int = 0

    @property
    def scores(self) -> Floats:
        return self.all_scores[self.row]

    @property
    def chances(self) -> Floats:
        return self.all_chances[self.row] if self.all_chances.ndim > 1 else self.all_chances


@dataclass(frozen=True)
class ServingState:
    """Everything that a model's choices depend on. An arm's position is its index in `learned.arms`."""

    learned: Learned
    model_uid: str
    paused: bool = False
    shipped_offer: str | None = None
    ships_by_segment: bool = False

    @cached_property
    def positions(self) -> dict[str, int]:
        return {arm.offer_id: position for position, arm in enumerate(self.learned.arms)}

    @cached_property
    def estimates(self) -> Floats:
        return self.learned.policy.estimates(self.learned.acted_on)


def decide(
    state: ServingState,
    eligible: Mask,
    visitors: Sequence[Visitor],
    rng: np.random.Generator,
    *,
    slots: int | None = None,
    set_id: int | None = None,
) -> list[Choice]:
    """Chooses one arm for each visitor, or a ranked list of `slots`. `set_id` is the eligible set's id."""
    learned, policy, count = state.learned, state.learned.policy, len(visitors)
    attributes = [visitor.attributes for visitor in visitors] if learned.personalized_by else None
    if state.paused:
        choices = _while_paused(state, eligible, attributes, slots or 1, set_id)
        return choices * (count // len(choices))

    stats, size = learned.for_visitors(set_id, attributes), None if attributes else count
    (arm, explored, scores), chances = policy.decide(stats, rng, eligible, size)
    chances = np.minimum(chances, 1.0)
    sides: Iterable[bool | None] = repeat(None)
    if control := control_among(state, eligible):
        position, share = control
        sides = held = [_is_held_out(state, visitor.customer_id, share, rng) for visitor in visitors]
        arm[held], explored[held] = position, False
        chances = with_control(chances, position, share)
    below: Iterable[Sequence[tuple[int, bool, float]]] = repeat(())
    if slots is not None:
        lower = fill_below(policy, stats, rng, eligible, arm, slots - 1)
        below = list(map(list, map(zip, *(column.tolist() for column in lower))))
        # Each slot is a separate draw, so their scores are not comparable. Report the estimates instead.
        scores[...] = policy.estimates(stats)
    each = np.arange(count)
    propensities, own = chances[arm] if size else chances[each, arm], scores[each, arm]
    top = arm.tolist(), explored.tolist(), all_finite(own.tolist()), propensities.tolist()
    return list(map(Choice, *top, sides, below, repeat(scores), repeat(chances), range(count)))


def traffic_shares(state: ServingState, eligible: Mask, attributes: list[Any] | None) -> Floats:
    """Each arm's chance of being `decide`'s top choice, averaged over visitors with these attributes."""
    if state.paused:
        return np.mean([choice.chances for choice in _while_paused(state, eligible, attributes, 1, None)], 0)
    chances = state.learned.policy.probabilities(state.learned.for_visitors(None, attributes), eligible)
    chances = np.atleast_2d(chances).mean(axis=0)
    control = control_among(state, eligible)
    return with_control(chances, *control) if control else chances


def control_among(state: ServingState, eligible: Mask) -> tuple[int, float] | None:
    """The control offer's position and share, if visitors are held out: not while paused, or ineligible."""
    control = None if state.paused else state.learned.config.control
    if control and (position := state.positions.get(control["offerId"])) is not None and eligible[position]:
        return position, control["share"]
    return None


def _is_held_out(
    state: ServingState, customer_id: str | None, share: float, rng: np.random.Generator
) -> bool:
    return rng.random() < share if customer_id is None else is_held_out(state.model_uid, customer_id, share)


def _while_paused(
    state: ServingState, eligible: Mask, attributes: list[Any] | None, slots: int, set_id: int | None
) -> list[Choice]:
    """The fixed choices of a paused or finished model: one per visitor if it ships by segment, else one."""
    learned = state.learned
    top = state.positions.get(state.shipped_offer or learned.config.fallback_offer or "")
    if top is None or not eligible[top]:
        top = learned.best(eligible)
    top = int(eligible.argmax()) if top is None else top
    if state.ships_by_segment and attributes:
        tops, estimates = segment_offers(learned, eligible, top, attributes, set_id)
        return [
            _certain(own, eligible, slots, row, row)
            for own, row in zip(tops.tolist(), estimates, strict=True)
        ]
    order = learned.overall.estimates if slots > 1 else state.estimates
    return [_certain(top, eligible, slots, order, state.estimates)]


def _certain(top: int, eligible: Mask, slots: int, order: Floats, scores: Floats) -> Choice:
    """A choice of `top` with propensity 1. Lower slots get the other eligible arms, highest `order` first."""
    below = []
    if slots > 1:
        best_first = np.argsort(-order, kind="stable")
        others = best_first[eligible[best_first] & (best_first != top)][: slots - 1]
        below = [(position, False, 1.0) for position in others.tolist()]
    chances = (np.arange(len(scores)) == top).astype(float)
    return Choice(top, False, finite(scores.item(top)), 1.0, None, below, scores[None], chances)


def finite(score: float) -> float | None:
    return score if math.isfinite(score) else None


def all_finite(scores: list[float]) -> Sequence[float | None]:
    return scores if math.isfinite(sum(scores)) else list(map(finite, scores))
