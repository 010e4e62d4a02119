"""Chooses among the eligible arms. It reads no database: score stores its choices, and pages preview them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from models_app.core.arms import ArmStats, Floats, Indices, Mask
from models_app.core.by_segment import segment_offers
from models_app.core.control import is_held_out, with_control
from models_app.core.eligibility import baseline_of
from models_app.core.learned import Learned
from models_app.core.policies import Policy
from models_app.core.ranking import fill_below
from models_app.core.splitting import customer_noise

#: The statuses in which a model serves a fixed offer, and learns nothing from its new decisions.
PAUSED = ("paused", "finished")
#: The statuses in which a model answers scores.
SERVING = ("active", *PAUSED)
#: The least share of the traffic that a baseline gets while a guardrail compares arms with it.
BASELINE_SHARE = 0.1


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
    def protected(self) -> int | None:
        """The baseline's position, if it must keep `BASELINE_SHARE`."""
        config = self.learned.config
        return baseline_of(config, self.learned.arms) if config.protects_baseline else None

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
    learned, count = state.learned, len(visitors)
    if state.paused:
        attributes = [visitor.attributes for visitor in visitors] if learned.personalized_by else None
        choices = _while_paused(state, eligible, attributes, slots or 1, set_id)
        return choices * (count // len(choices))
    draw = _Draw.of(state, learned, eligible, visitors, rng, set_id)
    arm, explored, scores, chances = draw.arm, draw.explored, draw.scores, draw.chances
    sides: Sequence[bool | None] = [None] * count
    rival = None
    if control := control_among(state, eligible):
        sides = held = [_is_held_out(state, visitor.customer_id, control.share, rng) for visitor in visitors]
        if learned.challenger:
            rival = _Draw.of(state, learned.challenger, eligible, visitors, rng, set_id)
            arm[held], explored[held], scores[held] = (
                rival.arm[held],
                rival.explored[held],
                rival.scores[held],
            )
        elif control.position is not None:
            arm[held], explored[held] = control.position, False
        chances = with_control(
            chances, rival.chances if rival else control.certainty(eligible), control.share
        )
    below: Iterable[Sequence[tuple[int, bool, float]]] = repeat(())
    if slots is not None:
        below = ours = draw.below(arm, eligible, slots - 1, rng)
        # Each slot is a separate draw, so their scores are not comparable. Report the estimates instead.
        scores[...] = draw.estimates
        if rival:
            theirs = rival.below(arm, eligible, slots - 1, rng)
            below = [own if side else other for side, own, other in zip(sides, theirs, ours, strict=True)]
    each = np.arange(count)
    propensities, own = chances[arm] if chances.ndim == 1 else chances[each, arm], scores[each, arm]
    top = arm.tolist(), explored.tolist(), all_finite(own.tolist()), propensities.tolist()
    return list(map(Choice, *top, sides, below, repeat(scores), repeat(chances), range(count)))


class _Draw(NamedTuple):
    """One policy's top choice for each visitor. `chances` is a single row if it is the same for them all."""

    policy: Policy
    stats: ArmStats
    arm: Indices
    explored: Mask
    scores: Floats
    chances: Floats
    noise: Floats | None = None  # for a policy that keeps customers

    @classmethod
    def of(
        cls,
        state: ServingState,
        learned: Learned,
        eligible: Mask,
        visitors: Sequence[Visitor],
        rng: np.random.Generator,
        set_id: int | None,
    ) -> "_Draw":
        attributes = [visitor.attributes for visitor in visitors] if learned.personalized_by else None
        policy, count = learned.policy, len(visitors)
        if policy.keeps_customers:
            stats = learned.for_visitors(set_id, attributes)
            chances, _ = _protected(state, policy.probabilities(stats, eligible), eligible)
            # The lower slots of a list must race on these very chances, or their propensities would be wrong.
            stats = ArmStats(stats.pulls, stats.total_reward, weight=chances)
            customers = [visitor.customer_id for visitor in visitors]
            noise = customer_noise(state.model_uid, customers, tuple(state.positions), rng)
            race = chances / noise
            scores = race / race.sum(axis=1, keepdims=True)
            return cls(
                policy, stats, race.argmax(axis=1), np.zeros(count, dtype=bool), scores, chances, noise
            )
        stats, sampler = learned.sampler(set_id, eligible, attributes)
        arm, explored, scores = sampler.draw(rng, None if attributes else count)
        chances, extra = _protected(state, sampler.probabilities, eligible)
        if extra is not None:
            moved = np.flatnonzero(rng.random(count) < extra)
            # The baseline trades scores with the arm that it replaces, so the one served still has the top.
            pair = np.array([arm[moved], np.full(len(moved), state.protected)])
            scores[moved, pair], arm[moved], explored[moved] = scores[moved, pair[::-1]], pair[1], True
        return cls(policy, stats, arm, explored, scores, chances)

    @property
    def estimates(self) -> Floats:
        return self.policy.estimates(self.stats)

    def below(self, top: Indices, eligible: Mask, count: int, rng: np.random.Generator) -> list[list[Any]]:
        """For each visitor, the (position, explored, propensity) of each slot under their `top` arm."""
        lower = fill_below(self.policy, self.stats, rng, eligible, top, count, self.noise)
        return list(map(list, map(zip, *(column.tolist() for column in lower))))


def _protected(state: ServingState, chances: Floats, eligible: Mask) -> tuple[Floats, Floats | None]:
    """Raises a protected baseline's chance to its floor. Also returns the share of draws that this moves."""
    if (baseline := state.protected) is None or not eligible[baseline]:
        return chances, None
    floor, control = BASELINE_SHARE, control_among(state, eligible)
    if control and control.position is not None:  # the policy chooses only for those who are not held out
        floor = min((floor - control.share * (control.position == baseline)) / (1 - control.share), 0.5)
    own = chances[..., baseline]
    extra = np.maximum(floor - own, 0) / np.maximum(1 - own, 0.5)
    return with_control(chances, np.arange(len(eligible)) == baseline, extra[..., None]), extra


def traffic_shares(state: ServingState, eligible: Mask, attributes: list[Any] | None) -> Floats:
    """Each arm's chance of being `decide`'s top choice, averaged over visitors with these attributes."""
    if state.paused:
        attributes = attributes if state.learned.personalized_by else None
        return np.mean([choice.chances for choice in _while_paused(state, eligible, attributes, 1, None)], 0)

    def shares(learned: Learned) -> Floats:
        chances = learned.policy.probabilities(learned.for_visitors(None, attributes), eligible)
        return np.atleast_2d(_protected(state, chances, eligible)[0]).mean(axis=0)

    if (control := control_among(state, eligible)) is None:
        return shares(state.learned)
    theirs = shares(rival) if (rival := state.learned.challenger) else control.certainty(eligible)
    return with_control(shares(state.learned), theirs, control.share)


def own_chances(
    state: ServingState, eligible: Mask, visitor: Visitor, rng: np.random.Generator, set_id: int | None
) -> tuple[Floats, bool]:
    """Each arm's chance, given what the customer's id settles, and whether they are held out."""
    if state.paused or visitor.customer_id is None:
        return decide(state, eligible, [visitor], rng, set_id=set_id)[0].chances, False
    learned, control = state.learned, control_among(state, eligible)
    is_held = control is not None and is_held_out(state.model_uid, visitor.customer_id, control.share)
    if control and is_held:
        if learned.challenger is None:
            return control.certainty(eligible).astype(float), True
        learned = learned.challenger
    draw = _Draw.of(state, learned, eligible, [visitor], rng, set_id)
    if learned.policy.keeps_customers:
        return (np.arange(len(eligible)) == draw.arm[0]).astype(float), is_held
    return np.atleast_2d(draw.chances)[0], is_held


class HeldOut(NamedTuple):
    position: int | None  # of the control offer. None if a challenger chooses.
    share: float

    def certainty(self, eligible: Mask) -> Mask:
        return np.arange(len(eligible)) == self.position


def control_among(state: ServingState, eligible: Mask) -> HeldOut | None:
    """Who is held out. Nobody is while the model is paused, or if the control offer is not eligible."""
    config = state.learned.config
    if state.paused or not config.control:
        return None
    position = state.positions.get(config.control_offer or "")
    is_served = config.challenger or (position is not None and eligible[position])
    return HeldOut(position, config.control["share"]) if is_served else None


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
