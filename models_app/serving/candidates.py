"""One model's choices among its arms, as they stand at one moment. Nothing here is stored."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import ArmRow, arm_stats
from models_app.catalog.learned import Learned
from models_app.catalog.live import LiveModel
from models_app.core.arms import ArmStats, Floats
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
    chances: Floats  # of every arm, for this visitor


class ArmChooser:
    """A model's active arms and their counts, with any others that a batch needs."""

    def __init__(self, model: LiveModel, arms: list[ArmRow], rng: np.random.Generator) -> None:
        self.model, self.arms, self.rng = model, arms, rng
        self.paused = model.status == "paused"
        counted_twice = sum(arm.pulls for arm in arms if arm.status == "retired")
        self.stats = arm_stats(arms, max(model.excess_pulls - counted_twice, 0))
        self.learned = Learned(model.policy, model.config, arms, self.stats, model.fit)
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

    def candidates(self, offer_ids: Sequence[str] | None, attributes: Any) -> tuple["Candidates", int]:
        """The eligible arms among these offers, which like requests share, and this visitor's number."""
        positions = self._active
        if offer_ids is not None:
            named = {self.by_offer[offer_id] for offer_id in offer_ids if offer_id in self.by_offer}
            positions = tuple(sorted(at for at in named if self.arms[at].status in ("active", "unsaved")))
        candidates = self._candidate_sets.get(positions)
        if candidates is None:
            candidates = self._candidate_sets[positions] = Candidates(self, positions)
        candidates.visitors.append(attributes)
        return candidates, len(candidates.visitors) - 1

    @cached_property
    def estimates(self) -> Floats:
        return self.model.policy.estimates(self.learned.acted_on)


class Candidates:
    """A set of eligible arms, and the visitors of a batch who are to get one of them."""

    def __init__(self, chooser: ArmChooser, positions: tuple[int, ...]) -> None:
        self.chooser, self.positions = chooser, positions
        self.visitors: list[Any] = []  # each one's attributes
        self.mask = np.zeros(len(chooser.arms), dtype=bool)
        self.mask[list(positions)] = True
        self._drawn: dict[int, Choice] = {}

    @cached_property
    def arm_ids(self) -> str:
        return sql.as_json([self.chooser.arms[position].id for position in self.positions])

    @cached_property
    def id(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.arm_ids.encode(), digest_size=8).digest(), signed=True)

    def choose(self, visitor: int) -> Choice:
        chooser = self.chooser
        if chooser.paused:
            return Choice(self._fallback, False, chooser.estimates, self._shared_chances)
        if visitor not in self._drawn:
            self._drawn = dict(enumerate(self._draw(visitor), visitor))
        return self._drawn[visitor]

    def _draw(self, first: int) -> Iterator[Choice]:
        """Choices for this visitor and the next ones."""
        chooser, policy = self.chooser, self.chooser.model.policy
        visitors = self.visitors[first : first + max(_SCORES_AT_ONCE // len(chooser.arms), 1)]
        chances: Iterable[Floats]
        if chooser.learned.personalized_by:
            stats = chooser.learned.for_visitors(self.id, visitors)
            draw = policy.draw(stats, chooser.rng, self.mask)
            chances = np.minimum(policy.probabilities(stats, self.mask), 1.0)
        else:
            draw = policy.draw(self._shared_stats, chooser.rng, self.mask, len(visitors))
            chances = repeat(self._shared_chances)
        return map(Choice, draw.arm.tolist(), draw.explored.tolist(), draw.scores, chances)

    @cached_property
    def _shared_stats(self) -> ArmStats:
        return self.chooser.learned.for_visitors(self.id)

    @cached_property
    def _shared_chances(self) -> Floats:
        chooser = self.chooser
        if not chooser.paused:
            return np.minimum(chooser.model.policy.probabilities(self._shared_stats, self.mask), 1.0)
        return (np.arange(len(chooser.arms)) == self._fallback).astype(float)

    def explain(self, visitor: int, served: int, scores: Floats, limit: int) -> list[Explanation]:
        """The served arm, then the other eligible ones, best first."""
        values, arms = scores.tolist(), self.chooser.arms
        chances = self.choose(visitor).chances.tolist() if self.positions else [0.0] * len(arms)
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
            position = chooser.learned.best(self.mask)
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
