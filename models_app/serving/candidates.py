"""Groups a batch's requests by their eligible arms, so that each group is decided in one call."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
from typing_extensions import TypedDict

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.arm_rows import ArmRow
from models_app.core.arms import Floats
from models_app.core.deciding import Choice, ServingState, all_finite, decide
from models_app.core.eligibility import eligible_offers
from models_app.db import sql
from models_app.models import Payload
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.states import new_state

#: Limits visitors × arms in one draw, which bounds its memory.
_SCORES_AT_ONCE = 250_000
#: The placeholder id of an arm that a dry run would have added.
_UNSAVED = 0


class Explanation(TypedDict):
    offerId: str
    score: float | None
    probability: float
    pulls: int


#: A batch's request groups, keyed by chooser, eligible positions or else barred offers, and slots. This is
#: not kept on the chooser, since the reference cycle would hold every request until garbage collection.
Groups = dict[tuple["ArmChooser", tuple[int, ...] | frozenset[str], int | None], "Candidates"]


@lru_cache(maxsize=1024)
def _has_fractional_payload(uid: str, _version: object) -> bool:
    return Payload.objects.filter(arm__model__uid=uid, json__regex=r"^-?[0-9]+[.eE]").exists()


class ArmChooser:
    """One model's arms and serving state for a batch: the active arms, plus any that retries need."""

    def __init__(
        self,
        model: LiveModel,
        arms: list[ArmRow],
        rng: np.random.Generator,
        state: ServingState | None = None,
    ) -> None:
        self.model, self.arms, self.rng = model, arms, rng
        self.paused, self.finished = model.paused, model.finished
        self.state = state or new_state(model, arms)
        stats, rival = self.state.learned.stats, self.state.learned.challenger
        self.epsilon = 0.0 if self.paused else float(model.policy.exploration(stats))
        self.held_out_epsilon = float(rival.policy.exploration(stats)) if rival else 0.0
        self.by_id = {arm.id: position for position, arm in enumerate(arms)}
        self._statuses = {arm.offer_id: arm.status for arm in arms if arm.id != _UNSAVED}

    @cached_property
    def has_fractional_payload(self) -> bool:
        """Retired arms count too, or retiring a loser could change a flag's type.

        The answer is kept until the active arms' payloads change, or the minute does.
        """
        version = hash(tuple(arm.payload_digest for arm in self.arms)), clock.now() // (60 * clock.SECOND)
        return _has_fractional_payload(self.model.uid, version)

    def with_unsaved(self, offer_ids: Sequence[str]) -> "ArmChooser":
        """A chooser that also has placeholder arms for these new offers, for one call's dry runs."""
        new = (offer for offer in offer_ids if offer not in self._statuses)
        unsaved = [ArmRow(_UNSAVED, self.model.id, offer, "active") for offer in new]
        return ArmChooser(self.model, self.arms + unsaved, self.rng) if unsaved else self

    def candidates(
        self, request: DecisionRequest, groups: Groups, barred: Mapping[str, str]
    ) -> tuple["Candidates", int]:
        """Adds a request to the group with the same eligible arms. Returns the group and its index there."""
        is_plain = request.offer_ids is None and not request.excluded
        key = self, frozenset(barred) if is_plain else self._eligible(request, barred), request.slots
        candidates = groups.get(key)
        if candidates is None:
            positions = key[1] if isinstance(key[1], tuple) else self._eligible(request, barred)
            candidates = groups[key] = Candidates(self, positions, request.slots)
        candidates.visitors.append(request)
        return candidates, len(candidates.visitors) - 1

    def _eligible(self, request: DecisionRequest, barred: Mapping[str, str]) -> tuple[int, ...]:
        found = eligible_offers(self._statuses, request.offer_ids, request.excluded, barred)
        positions = self.state.positions
        unsaved = (offer for offer in found.unknown if offer in positions)
        return tuple(sorted(positions[offer] for offer in (*found.offers, *unsaved)))


class Candidates:
    """A group of requests (`visitors`) that have the same eligible arms and number of slots."""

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
        # A dry run holds no lock, so an earlier decision may name an arm added since the arms were read.
        position = self.chooser.by_id.get(arm_id)
        return (
            position is not None and bool(self.mask[position]) and self.chooser.arms[position].epoch == epoch
        )

    def choose(self, visitor: int) -> Choice:
        """One visitor's choice. The next visitors are drawn at the same time, which costs little more."""
        if visitor not in self._drawn:
            chooser, slots = self.chooser, self.length if self.ranked else None
            visitors = self.visitors[visitor : visitor + max(_SCORES_AT_ONCE // len(chooser.arms), 1)]
            choices = decide(chooser.state, self.mask, visitors, chooser.rng, slots=slots, set_id=self.id)
            self._drawn = dict(enumerate(choices, visitor))
        return self._drawn[visitor]

    def explain(self, visitor: int, served: int, scores: Floats, limit: int) -> list[Explanation]:
        """Up to `limit` arms with their scores: the served arm, then the other eligible ones, best first."""
        values, arms = scores.tolist(), self.chooser.arms
        chances = self.choose(visitor).chances.tolist() if self.positions else [0.0] * len(arms)
        order = sorted(self.positions, key=values.__getitem__, reverse=True)
        if self.mask[served]:
            order.remove(served)
        shown = all_finite(values)
        return [
            {
                "offerId": arms[at].offer_id,
                "score": shown[at],
                "probability": chances[at],
                "pulls": arms[at].pulls,
            }
            for at in [served, *order][:limit]
        ]
