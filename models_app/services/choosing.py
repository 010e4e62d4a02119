"""One model's choices among its arms, as they stand at one moment. Nothing here is stored."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from models_app.core.arms import Floats
from models_app.selectors.arms import ArmRow, arm_stats, leader
from models_app.services import sql
from models_app.services.ledger import Bandit

_SCORES_AT_ONCE = 250_000


class Explanation(TypedDict):
    offerId: str
    score: float | None
    probability: float
    pulls: int


class Choice(NamedTuple):
    position: int
    explored: bool
    scores: Floats


class Board:
    """A model's arms and counts."""

    def __init__(self, bandit: Bandit, arms: list[ArmRow], rng: np.random.Generator) -> None:
        self.bandit, self.arms, self.rng = bandit, arms, rng
        self.paused = bandit.status == "paused"
        self.stats = arm_stats(arms, bandit.excess_pulls)
        self.epsilon = 0.0 if self.paused else float(bandit.policy.exploration(self.stats))
        self.by_offer = {arm.offer_id: position for position, arm in enumerate(arms)}
        self.by_id = {arm.id: position for position, arm in enumerate(arms)}
        self._active = tuple(position for position, arm in enumerate(arms) if arm.status == "active")
        self._menus: dict[tuple[int, ...], Menu] = {}

    def menu(self, offer_ids: Sequence[str] | None) -> "Menu":
        """The eligible arms among these offers. Requests with the same ones share a menu."""
        positions = self._active
        if offer_ids is not None:
            named = {self.by_offer[offer_id] for offer_id in offer_ids if offer_id in self.by_offer}
            positions = tuple(sorted(at for at in named if self.arms[at].status != "retired"))
        menu = self._menus.get(positions)
        if menu is None:
            menu = self._menus[positions] = Menu(self, positions)
        menu.demand += 1
        return menu

    @cached_property
    def estimates(self) -> Floats:
        return self.bandit.policy.estimates(self.stats)


class Menu:
    """A set of eligible arms, with each one's chance of being served."""

    def __init__(self, board: Board, positions: tuple[int, ...]) -> None:
        self.board, self.positions = board, positions
        self.demand = 0
        self.mask = np.zeros(len(board.arms), dtype=bool)
        self.mask[list(positions)] = True
        self._drawn: Iterator[Choice] = iter(())

    @cached_property
    def probabilities(self) -> Floats:
        board = self.board
        if not board.paused:
            return np.minimum(board.bandit.policy.probabilities(board.stats, self.mask), 1.0)
        return (np.arange(len(board.arms)) == self._fallback).astype(float)

    @cached_property
    def arm_ids(self) -> str:
        return sql.as_json([self.board.arms[position].id for position in self.positions])

    @cached_property
    def id(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.arm_ids.encode(), digest_size=8).digest(), signed=True)

    def choose(self) -> Choice:
        board = self.board
        if board.paused:
            return Choice(self._fallback, False, board.estimates)
        choice = next(self._drawn, None)
        if choice is None:
            size = min(self.demand, max(_SCORES_AT_ONCE // len(board.arms), 1))
            draw = board.bandit.policy.draw(board.stats, board.rng, self.mask, size)
            self._drawn = map(Choice, draw.arm.tolist(), draw.explored.tolist(), draw.scores)
            choice = next(self._drawn)
        return choice

    def explain(self, served: int, scores: Floats, limit: int) -> list[Explanation]:
        """The served arm, then the other eligible ones, best first."""
        values, arms = scores.tolist(), self.board.arms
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
        board = self.board
        position = board.by_offer.get(board.bandit.config.fallback_offer or "")
        if position is None or not self.mask[position]:
            position = leader(board.bandit.policy, board.stats, self.mask)
        return self.positions[0] if position is None else position


def finite(score: float) -> float | None:
    return score if math.isfinite(score) else None
