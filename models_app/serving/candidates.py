"""One model's choices among its arms, as they stand at one moment. Nothing here is stored."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, repeat

import numpy as np
from msgspec import Struct
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import ArmRow, arm_stats
from models_app.catalog.learned import Learned
from models_app.catalog.live import LiveModel
from models_app.core.arms import ArmStats, Floats, Indices
from models_app.core.control import is_held_out, with_control
from models_app.core.policies.base import best
from models_app.core.policies.thompson import Thompson
from models_app.core.ranking import fill_below
from models_app.db import sql
from models_app.errors import TooLarge
from models_app.schemas.traffic import DecisionRequest

_SCORES_AT_ONCE = 250_000
#: Each different list of offers in a call has the policy weigh every arm again. This limits lists × arms.
MAX_WEIGHED_ARMS = 2_000_000
#: Thompson's propensities are an integral over the offers of each different list, which costs far more.
MAX_INTEGRATED_OFFERS = 20_000


class Explanation(TypedDict):
    offerId: str
    score: float | None
    probability: float
    pulls: int


class Choice(Struct, gc=False):
    """A score's arm, or a list's top one with those `below` it."""

    position: int
    explored: bool
    score: float | None
    propensity: float
    holdout: bool | None  # None is neither side of a control group
    below: Sequence[tuple[int, bool, float]]  # each one's position, whether it explored, and its propensity
    #: A row for each visitor who was drawn for at once, and a column for each arm. They may share chances.
    all_scores: Floats
    all_chances: Floats
    row: int = 0

    @property
    def scores(self) -> Floats:
        return self.all_scores[self.row]

    @property
    def chances(self) -> Floats:
        return self.all_chances[self.row] if self.all_chances.ndim > 1 else self.all_chances


#: A batch's visitors, by what they choose among. The chooser does not keep these, since they refer to it, and
#: such a cycle would keep every request in memory until Python's collector came by.
Groups = dict[tuple["ArmChooser", tuple[int, ...] | None, int | None], "Candidates"]


class ArmChooser:
    """A model's active arms and their counts, with any others that a batch needs."""

    def __init__(self, model: LiveModel, arms: list[ArmRow], rng: np.random.Generator) -> None:
        self.model, self.arms, self.rng = model, arms, rng
        self.paused, self.finished = model.paused, model.finished
        self.wait = None if self.paused else model.rules.first_due(0)
        counted_twice = sum(arm.pulls for arm in arms if arm.status == "retired")
        self.stats = arm_stats(arms, max(model.excess_pulls - counted_twice, 0))
        self.learned = Learned(model.policy, model.config, arms, self.stats, model.fit)
        self.by_segment = model.ships_by_segment and bool(self.learned.personalized_by)
        self.epsilon = 0.0 if self.paused else float(model.policy.exploration(self.stats))
        self.by_offer = {arm.offer_id: position for position, arm in enumerate(arms)}
        self.by_id = {arm.id: position for position, arm in enumerate(arms)}
        self._active = tuple(position for position, arm in enumerate(arms) if arm.status == "active")

    def with_unsaved(self, offer_ids: Sequence[str]) -> "ArmChooser":
        """A dry run sees the arms that it would have added. No other call does."""
        unsaved = [
            ArmRow(0, self.model.id, offer, "unsaved") for offer in offer_ids if offer not in self.by_offer
        ]
        return ArmChooser(self.model, self.arms + unsaved, self.rng) if unsaved else self

    def candidates(self, request: DecisionRequest, groups: Groups) -> tuple["Candidates", int]:
        """A request's eligible arms, which like requests share, and its number among those requests."""
        positions = self._active
        if request.offer_ids is not None:
            named = {self.by_offer[offer_id] for offer_id in request.offer_ids if offer_id in self.by_offer}
            positions = tuple(sorted(at for at in named if self.arms[at].status in ("active", "unsaved")))
        if request.excluded:
            excluded = set(map(self.by_offer.get, request.excluded))
            positions = tuple(at for at in positions if at not in excluded)
        slots = request.slots
        kind = self, None if positions is self._active else positions, slots  # quicker to hash
        candidates = groups.get(kind)
        if candidates is None:
            candidates = groups[kind] = Candidates(self, positions, slots)
        candidates.visitors.append(request)
        return candidates, len(candidates.visitors) - 1

    @cached_property
    def estimates(self) -> Floats:
        return self.model.policy.estimates(self.learned.acted_on)


class Candidates:
    """A set of eligible arms, and the visitors of a batch who are to get one, or a list of up to `slots`."""

    def __init__(self, chooser: ArmChooser, positions: tuple[int, ...], slots: int | None) -> None:
        self.chooser, self.positions, self.ranked = chooser, positions, slots is not None
        self.length = min(slots or 1, len(positions))
        self.visitors: list[DecisionRequest] = []
        self.mask = np.zeros(len(chooser.arms), dtype=bool)
        self.mask[list(positions)] = True
        self._drawn: dict[int, Choice] = {}

    @cached_property
    def arm_ids(self) -> str:
        return sql.as_json([self.chooser.arms[position].id for position in self.positions])

    @cached_property
    def id(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.arm_ids.encode(), digest_size=8).digest(), signed=True)

    def holds(self, arm_id: int, epoch: int) -> bool:
        """Whether this arm is eligible, and has not been reset since that epoch."""
        # A dry run holds no lock, so it can meet a decision for an arm that it has not read.
        position = self.chooser.by_id.get(arm_id)
        return (
            position is not None and bool(self.mask[position]) and self.chooser.arms[position].epoch == epoch
        )

    def choose(self, visitor: int) -> Choice:
        if self.chooser.paused and not self.chooser.by_segment:
            return self._while_paused
        if visitor not in self._drawn:
            self._drawn = dict(enumerate(self._draw(visitor), visitor))
        return self._drawn[visitor]

    def _draw(self, first: int) -> Iterator[Choice]:
        """Choices for this visitor and the next ones."""
        chooser, policy = self.chooser, self.chooser.model.policy
        visitors = self.visitors[first : first + max(_SCORES_AT_ONCE // len(chooser.arms), 1)]
        if chooser.by_segment:
            estimates = chooser.learned.believed(self.id, [each.attributes for each in visitors]).estimates
            known = chooser.learned.known(self.mask)  # an offer that was never tried was not shipped
            tops = best(estimates, known if known.any() else self.mask)
            return map(self._certain, tops.tolist(), estimates, estimates)
        size = None
        if chooser.learned.personalized_by:
            stats = chooser.learned.for_visitors(self.id, [visitor.attributes for visitor in visitors])
        else:
            stats, size = chooser.learned.for_visitors(self.id), len(visitors)
        (arm, explored, scores), chances = policy.decide(stats, chooser.rng, self.mask, size)
        chances = np.minimum(chances, 1.0)
        sides: Iterable[bool | None] = repeat(None)
        if self._control is not None:
            position, share = self._control
            sides = held = [self._is_held_out(visitor.customer_id, share) for visitor in visitors]
            arm[held], explored[held] = position, False
            chances = with_control(chances, position, share)
        below: Iterable[Sequence[tuple[int, bool, float]]] = repeat(())
        if self.ranked:
            # The slots' own draws are on different scales, so a list reports the estimates as its scores.
            scores[...], below = policy.estimates(stats), self._below(stats, arm)
        each = np.arange(len(visitors))
        propensities, own = chances[arm] if size else chances[each, arm], scores[each, arm]
        top = arm.tolist(), explored.tolist(), _all_finite(own.tolist()), propensities.tolist()
        return map(Choice, *top, sides, below, repeat(scores), repeat(chances), count())

    def _below(self, stats: ArmStats, top: Indices) -> list[list[tuple[int, bool, float]]]:
        slots = fill_below(
            self.chooser.model.policy, stats, self.chooser.rng, self.mask, top, self.length - 1
        )
        return list(map(list, map(zip, *(column.tolist() for column in slots))))

    @cached_property
    def _control(self) -> tuple[int, float] | None:
        """The control offer's position and share, if it is among these arms."""
        control = self.chooser.model.config.control
        if control and (position := self.chooser.by_offer.get(control["offerId"])) is not None:
            return (position, control["share"]) if self.mask[position] else None
        return None

    def _is_held_out(self, customer_id: str | None, share: float) -> bool:
        if customer_id is None:
            return self.chooser.rng.random() < share
        return is_held_out(self.chooser.model.uid, customer_id, share)

    @cached_property
    def _while_paused(self) -> Choice:
        """The same for everyone."""
        chooser = self.chooser
        order = chooser.learned.overall.estimates if self.length > 1 else chooser.estimates
        return self._certain(self._fallback, order, chooser.estimates)

    def _certain(self, top: int, order: Floats, scores: Floats) -> Choice:
        """That arm, and under it the others from the highest in `order` down."""
        below = []
        if self.length > 1:
            best_first = np.argsort(-order, kind="stable")
            others = best_first[self.mask[best_first] & (best_first != top)][: self.length - 1]
            below = [(position, False, 1.0) for position in others.tolist()]
        chances = (np.arange(len(scores)) == top).astype(float)
        return Choice(top, False, finite(scores.item(top)), 1.0, None, below, scores[None], chances)

    def explain(self, visitor: int, served: int, scores: Floats, limit: int) -> list[Explanation]:
        """The served arm, then the other eligible ones, best first."""
        values, arms = scores.tolist(), self.chooser.arms
        chances = self.choose(visitor).chances.tolist() if self.positions else [0.0] * len(arms)
        order = sorted(self.positions, key=values.__getitem__, reverse=True)
        if self.mask[served]:
            order.remove(served)
        shown = _all_finite(values)
        return [
            {
                "offerId": arms[at].offer_id,
                "score": shown[at],
                "probability": chances[at],
                "pulls": arms[at].pulls,
            }
            for at in [served, *order][:limit]
        ]

    @cached_property
    def _fallback(self) -> int:
        chooser = self.chooser
        position = chooser.by_offer.get(
            chooser.model.shipped_offer or chooser.model.config.fallback_offer or ""
        )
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


def check_list(model: LiveModel, offers: int, slots: int) -> None:
    """Refuses a list that would hold up everyone else's calls."""
    if isinstance(model.policy, Thompson) and offers * min(slots, offers) > MAX_INTEGRATED_OFFERS:
        raise TooLarge(
            "too_much_work",
            f"a Thompson model ranks at most {MAX_INTEGRATED_OFFERS // offers} of {offers:,} offers. Ask for "
            "fewer slots, send fewer offers, or use the auto policy.",
            field="limit",
        )


def finite(score: float) -> float | None:
    return score if math.isfinite(score) else None


def _all_finite(scores: list[float]) -> Sequence[float | None]:
    return scores if math.isfinite(sum(scores)) else list(map(finite, scores))
