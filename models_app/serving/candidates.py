"""One model's choices among its arms, as they stand at one moment. Nothing here is stored."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import ArmRow, arm_stats, leader
from models_app.catalog.live import LiveModel
from models_app.core.arms import Floats
from models_app.core.policies.thompson import Thompson
from models_app.db import sql
from models_app.errors import TooLarge

_SCORES_AT_ONCE = 250_000
#: Each different list of offers in a call has the policy weigh every arm again. This limits lists × arms.
MAX_WEIGHED_ARMS = 2_000_000
#: Thompson's propensities are an integral over the offers of each different list, which costs far more.
MAX_INTEGRATED_OFFERS = 50_000


class Explanation(TypedDict):
    offerId: str
    score: float | None
    probability: float
    pulls: int


class Choice(NamedTuple):
    position: int
    explored: bool
    scores: Floats


class ArmChooser:
    """A model's active arms and their counts, with any others that a batch needs."""

    def __init__(self, model: LiveModel, arms: list[ArmRow], rng: np.random.Generator) -> None:
        self.model, self.arms, self.rng = model, arms, rng
        self.paused = model.status == "paused"
        counted_twice = sum(arm.pulls for arm in arms if arm.status == "retired")
        self.stats = arm_stats(arms, max(model.excess_pulls - counted_twice, 0))
        self.epsilon = 0.0 if self.paused else float(model.policy.exploration(self.stats))
        self.by_offer = {arm.offer_id: position for position, arm in enumerate(arms)}
        self.by_id = {arm.id: position for position, arm in enumerate(arms)}
        self._active = tuple(position for position, arm in enumerate(arms) if arm.status == "active")
        self._candidate_sets: dict[tuple[int, ...], Candidates] = {}

    def with_unsaved(self, offer_ids: Sequence[str]) -> "ArmChooser":
        """A dry run sees the arms that it would have added. No other call does."""
        unsaved = [
            ArmRow(0, self.model.id, offer, "unsaved") for offer in offer_ids if offer not in self.by_offer
        ]
        return ArmChooser(self.model, self.arms + unsaved, self.rng) if unsaved else self

    def candidates(self, offer_ids: Sequence[str] | None) -> "Candidates":
        """The eligible arms among these offers. Requests with the same ones share the answer."""
        positions = self._active
        if offer_ids is not None:
            named = {self.by_offer[offer_id] for offer_id in offer_ids if offer_id in self.by_offer}
            positions = tuple(sorted(at for at in named if self.arms[at].status != "retired"))
        candidates = self._candidate_sets.get(positions)
        if candidates is None:
            candidates = self._candidate_sets[positions] = Candidates(self, positions)
        candidates.demand += 1
        return candidates

    @cached_property
    def estimates(self) -> Floats:
        return self.model.policy.estimates(self.stats)


class Candidates:
    """A set of eligible arms, with each one's chance of being served."""

    def __init__(self, chooser: ArmChooser, positions: tuple[int, ...]) -> None:
        self.chooser, self.positions = chooser, positions
        self.demand = 0
        self.mask = np.zeros(len(chooser.arms), dtype=bool)
        self.mask[list(positions)] = True
        self._drawn: Iterator[Choice] = iter(())

    @cached_property
    def probabilities(self) -> Floats:
        chooser = self.chooser
        if not chooser.paused:
            return np.minimum(chooser.model.policy.probabilities(chooser.stats, self.mask), 1.0)
        return (np.arange(len(chooser.arms)) == self._fallback).astype(float)

    @cached_property
    def arm_ids(self) -> str:
        return sql.as_json([self.chooser.arms[position].id for position in self.positions])

    @cached_property
    def id(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.arm_ids.encode(), digest_size=8).digest(), signed=True)

    def choose(self) -> Choice:
        chooser = self.chooser
        if chooser.paused:
            return Choice(self._fallback, False, chooser.estimates)
        choice = next(self._drawn, None)
        if choice is None:
            size = min(self.demand, max(_SCORES_AT_ONCE // len(chooser.arms), 1))
            draw = chooser.model.policy.draw(chooser.stats, chooser.rng, self.mask, size)
            self._drawn = map(Choice, draw.arm.tolist(), draw.explored.tolist(), draw.scores)
            choice = next(self._drawn)
        return choice

    def explain(self, served: int, scores: Floats, limit: int) -> list[Explanation]:
        """The served arm, then the other eligible ones, best first."""
        values, arms = scores.tolist(), self.chooser.arms
        chances = self.probabilities.tolist() if self.positions else [0.0] * len(arms)
        others = sorted((at for at in self.positions if at != served), key=values.__getitem__, reverse=True)
        return [
            {
                "offerId": arms[at].offer_id,
                "score": finite(values[at]),
                "probability": chances[at],
                "pulls": arms[at].pulls,
            }
            for at in [served, *others][:limit]
        ]

    @cached_property
    def _fallback(self) -> int:
        chooser = self.chooser
        position = chooser.by_offer.get(chooser.model.config.fallback_offer or "")
        if position is None or not self.mask[position]:
            position = leader(chooser.model.policy, chooser.stats, self.mask)
        return self.positions[0] if position is None else position


def check_work(model: LiveModel, arms: int, offer_lists: Iterable[Sequence[str] | None]) -> None:
    """Refuses a bulk call that would hold up everyone else's."""
    lists = {frozenset(offer_ids) for offer_ids in offer_lists if offer_ids}
    offers, advice = sum(map(len, lists)), "Send fewer requests in each call."
    if len(lists) * arms > MAX_WEIGHED_ARMS:
        raise TooLarge(
            "too_much_work",
            f"With {arms:,} arms, one call takes at most {MAX_WEIGHED_ARMS // arms:,} different lists of "
            f"offers, and this has {len(lists):,}. {advice}",
        )
    if isinstance(model.policy, Thompson) and offers > MAX_INTEGRATED_OFFERS:
        raise TooLarge(
            "too_much_work",
            f"For a Thompson model, one call's different lists hold at most {MAX_INTEGRATED_OFFERS:,} offers "
            f"in all, and these hold {offers:,}. {advice}",
        )


def finite(score: float) -> float | None:
    return score if math.isfinite(score) else None
