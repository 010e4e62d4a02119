"""Turns choices into decisions to store, and into what the caller is told."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NotRequired

from msgspec.structs import astuple, replace
from typing_extensions import TypedDict

from models_app.catalog.due import mark_dirty
from models_app.catalog.live import LiveModel
from models_app.catalog.locks import without_waiting
from models_app.catalog.payloads import payload_of
from models_app.catalog.usage import Uses
from models_app.core.accounting import NO_WAIT
from models_app.core.arm_rows import ArmRow
from models_app.core.deciding import Choice, finite
from models_app.core.slots import slot_id
from models_app.db import sql
from models_app.ledger.feed_entries import add_to_feed
from models_app.ledger.queries import FLAG_DETAILS, ScoredDecision
from models_app.ledger.tallies import Tallies
from models_app.ledger.wait_counts import add_to_wait_counts, score_shard
from models_app.models import Decision, EligibleSet, ScoreKey
from models_app.models.packed_sets import stored_set
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.calls import ScoreCall
from models_app.serving.candidates import ArmChooser, Candidates, Explanation
from models_app.serving.recall import Answer, Recall, is_for, key_of

#: The initial state of a decision. SQLite's driver binds 0 and 1 several times faster than booleans.
_UNANSWERED = {
    "joinable": 1,
    "impressed": 0,
    "answered": 0,
    "settled": 0,
    "not_presented": 0,
    "retractions": 0,
    "reward": 0.0,
}
_NO_NEW_METER = (
    "SELECT 1 FROM models_app_algorithmmodel WHERE id = $bigint AND meter_starts = $bigint FOR KEY SHARE"
)


class Scored(TypedDict):
    recommendationId: str | None
    offerId: str
    label: str
    payload: Any
    score: float | None
    propensity: float
    explored: bool
    epsilon: float
    holdout: bool
    explanations: NotRequired[list[Explanation]]
    excluded: NotRequired[dict[str, str]]  # for a dry run: why each other offer was not eligible


def no_offer(reasons: dict[str, str]) -> Scored:
    """Stands for a request that was skipped. No offer has its blank id."""
    return {
        "recommendationId": None, "offerId": "", "label": "", "payload": None, "score": None,
        "propensity": 0.0, "explored": False, "epsilon": 0.0, "holdout": False, "excluded": reasons,
    }  # fmt: skip


@dataclass
class NewRows:
    """The rows that a batch of scores has produced, to be written in one commit."""

    decisions: list[ScoredDecision] = field(default_factory=list)
    keys: list[sql.Row] = field(default_factory=list)
    candidate_sets: set[Candidates] = field(default_factory=set)
    tallies: Tallies = field(default_factory=Tallies)
    uses: Uses = field(default_factory=Uses)

    def save(self, unlocked: Iterable[LiveModel], after_waiting: Callable[[], None]) -> None:
        """Raises IntegrityError if an `unlocked` model has a new meter, which would miss these views."""
        # In id order, so that two processes that add the same sets cannot deadlock.
        sets = sorted(
            (each.id, each.chooser.model.id, *stored_set(each.chooser.model.id, each.arm_ids))
            for each in self.candidate_sets
        )
        writes, no_wait = sql.Writes(), without_waiting()
        writes.insert(
            EligibleSet,
            ("id", "model_id", "arm_ids", "packed"),
            sets,
            f"{no_wait} ON CONFLICT DO NOTHING",
        )
        rows = list(map(astuple, self.decisions))
        writes.insert(Decision, ScoredDecision.__struct_fields__, rows, same=_UNANSWERED)
        writes.insert(ScoreKey, ("model_id", "key", "decision_id"), self.keys)
        waits = Counter(
            [(d.model_id, d.arm_id, d.epoch, d.due_at or NO_WAIT) for d in self.decisions if not d.paused]
        )
        add_to_wait_counts(writes, waits, shard := score_shard())
        self.tallies.save(writes, shard)
        self.uses.save(writes)
        mark_dirty(writes, self.decisions)
        add_to_feed(writes, rows)
        # PostgreSQL may run this guard before the step above that shortens the lock timeout.
        guard = f"{_NO_NEW_METER} NOWAIT" if no_wait else _NO_NEW_METER
        for model in unlocked if rows else ():
            writes.require(guard, model.id, model.meter_starts)
        writes.run(after_waiting)


@dataclass(slots=True)
class Answerer:
    """Answers one model's requests in order. A retry or a sticky customer gets the earlier answer again."""

    recall: Recall
    stamps: Iterator[tuple[int, str]]  # a time and an id for each new decision
    due_at: int | None
    rows: NewRows

    def answer(
        self, call: ScoreCall, request: DecisionRequest, candidates: Candidates, visitor: int
    ) -> list[Scored]:
        chooser, recall, dry_run = candidates.chooser, self.recall, request.dry_run
        key = request.idempotency_key and key_of(request)
        answer = recall.by_key.get(key) if key else None
        choice = None
        if answer is None and recall.is_sticky:
            answer = recall.sticky_answer(call, request, candidates)
            if answer and not is_for(call, answer):
                choice = _same_choice(answer, chooser)
        if answer is None or choice:
            choice = choice or candidates.choose(visitor)
            answer = self._decide(call, request, candidates, choice)
            replies = [_reply(answer[0], chooser.arms[choice.position])]
            if choice.below:
                replies += map(_reply, answer[1:], (chooser.arms[slot[0]] for slot in choice.below))
            if not dry_run:
                self.rows.decisions += answer
                self.rows.candidate_sets.add(candidates)
                if recall.is_sticky:
                    recall.note(answer)
        else:
            replies = [_reply(each, chooser.arms[chooser.by_id[each.arm_id]]) for each in answer]
        if key and key not in recall.by_key:
            recall.by_key[key] = answer
            self.rows.keys.append((chooser.model.id, key, answer[-1].id))
        if call.is_flag and type(replies[0]["payload"]) is int and chooser.has_fractional_payload:
            # A provider refuses 12 where a float is asked for, and that would count as the arm's failure.
            with suppress(OverflowError):
                replies[0]["payload"] = float(replies[0]["payload"])
        if dry_run:
            for reply in replies:
                reply["recommendationId"] = None
        if call.explain:
            top = choice.position if choice else chooser.by_id[answer[0].arm_id]
            scores = choice.scores if choice else chooser.state.estimates
            replies[0]["explanations"] = candidates.explain(visitor, top, scores, request.limit)
        return replies

    def _decide(
        self, call: ScoreCall, request: DecisionRequest, candidates: Candidates, choice: Choice
    ) -> Answer:
        chooser = candidates.chooser
        arm, customer_id, (_, id_) = chooser.arms[choice.position], request.customer_id, next(self.stamps)
        epsilon = chooser.held_out_epsilon if choice.holdout else chooser.epsilon
        rank = 1 if candidates.ranked else None
        attributes = None if request.attributes is None else sql.as_json(request.attributes)
        details, claimable = FLAG_DETAILS if call.is_flag else request.details(), customer_id is None
        # Positional arguments, because this runs for every decision and keywords take twice as long.
        top = ScoredDecision(
            id_, arm.model_id, arm.id, arm.epoch, customer_id, choice.score, choice.propensity,
            choice.explored, epsilon, rank, choice.holdout, call.browser_address, self.due_at, candidates.id,
            attributes, details, chooser.paused, chooser.finished, claimable,
        )  # fmt: skip
        answer = [top]
        for rank, (position, explored, propensity) in enumerate(choice.below, 2):
            arm = chooser.arms[position]
            next(self.stamps)  # the slot's id takes this instant
            slot = replace(
                top,
                id=slot_id(id_, rank),
                arm_id=arm.id,
                epoch=arm.epoch,
                score=finite(choice.scores.item(position)),
                propensity=propensity,
                explored=explored,
                epsilon=epsilon if chooser.state.learned.challenger else chooser.epsilon,
                rank=rank,
                attributes=None,
                details=None,
            )
            answer.append(slot)
        return answer


def _same_choice(answer: Answer, chooser: ArmChooser) -> Choice:
    """The choice that an earlier answer came from, to make it again."""
    top, *below = ((chooser.by_id[each.arm_id], bool(each.explored), each.propensity) for each in answer)
    scores = chooser.state.estimates[None]
    return Choice(*top[:2], answer[0].score, top[2], answer[0].holdout, below, scores, scores)


def _reply(decision: ScoredDecision, arm: ArmRow) -> Scored:
    return {
        "recommendationId": decision.id,
        "offerId": arm.offer_id,
        "label": arm.label,
        "payload": payload_of(arm),
        "score": decision.score,
        "propensity": decision.propensity,
        "explored": bool(decision.explored),
        "epsilon": decision.epsilon,
        "holdout": bool(decision.holdout),
    }
