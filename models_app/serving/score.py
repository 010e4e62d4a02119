"""Score and recommend: chooses offers, and stores each decision before anyone hears of it.

A score is a list of one, whose decision has no rank.
"""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NotRequired

from django.db import IntegrityError, transaction
from numpy.random import Generator, default_rng
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import ArmRow, unknown_offer
from models_app.catalog.arms import check_room
from models_app.catalog.default_model import default_model
from models_app.catalog.live import LiveModel, LiveModels, arms_by_id, arms_by_offer, read_models
from models_app.catalog.locks import lock_models, without_waiting
from models_app.catalog.payloads import content_of
from models_app.catalog.spellings import read_spellings
from models_app.core import clock
from models_app.core.policies.auto import Auto
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.core.slots import slot_id
from models_app.db import sql
from models_app.errors import Conflict, Forbidden, KaireonError
from models_app.ledger.feed_entries import add_to_feed
from models_app.ledger.queries import ScoredDecision
from models_app.models import Arm, Decision, EligibleSet, FeedEntry, ScoreKey
from models_app.models.packed_sets import stored_set
from models_app.schemas.traffic import DecisionRequest, ScoreRequest
from models_app.schemas.types import MAX_BULK_ITEMS
from models_app.serving.candidates import (
    ArmChooser,
    Candidates,
    Choice,
    Explanation,
    check_list,
    check_work,
    finite,
)
from models_app.serving.recall import Answer, KeyUse, Recall, is_sticky, key_of

_local = threading.local()
_OFFERS_AN_ITEM = 50
_POSITION = itemgetter(0)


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


@dataclass(frozen=True, slots=True)
class ScoreCall:
    """Requests to one model, by its id or key, that succeed or fail together.

    Its result has a decision for each slot of each request. With no model, it is for the only active one.
    """

    model: str
    requests: Sequence[DecisionRequest]
    explain: bool = False
    is_bulk: bool = False  # an error then says which request it is about
    counts: Mapping[int, ArmRow] | None = None
    scope: Scope = EVERY_MODEL

    def __len__(self) -> int:
        """Its share of a commit. A long list of offers is as much work as many requests."""
        offers = sum(len(request.offer_ids or ()) for request in self.requests)
        decisions = sum(request.slots or 1 for request in self.requests)
        return max(decisions, min(offers // _OFFERS_AN_ITEM, MAX_BULK_ITEMS))


def score(
    model: str,
    requests: Sequence[ScoreRequest],
    *,
    explain: bool = False,
    counts: Mapping[int, ArmRow] | None = None,
) -> list[Scored]:
    """With `counts`, arms as they were read earlier, by id, it chooses on those unless one was reset since.

    A mailing is scored that way, or the silence of its first rows would count against their arms.
    """
    (result,) = score_many([ScoreCall(model, requests, explain=explain, counts=counts)])
    if isinstance(result, KaireonError):
        raise result
    return result


def score_many(calls: Sequence[ScoreCall]) -> list[list[Scored] | KaireonError]:
    """Answers independent calls with one commit."""
    try:
        return _score_many(calls)
    except IntegrityError:  # a model was deleted after it was read
        return _score_many(calls)


def _score_many(calls: Sequence[ScoreCall]) -> list[list[Scored] | KaireonError]:
    unnamed = {call.scope for call in calls if not call.model}
    if unnamed:
        return _with_default_models(calls, {scope: default_model(scope) for scope in unnamed})
    models, arms = read_models({call.model for call in calls})
    scorers, results = _scorers(models, arms, calls)
    rows = _Rows()
    if contended := [scorer.model.id for scorer in scorers if scorer.needs_lock()]:
        with transaction.atomic():
            locked, their_arms = read_models(model.uid for model in lock_models(ids=contended).values())
            others = {id_: model for id_, model in models.items() if id_ not in contended}
            scorers, results = _scorers(LiveModels(others | locked), arms | their_arms, calls)
            for scorer in scorers:
                scorer.serve(results, rows)
            rows.save()
    else:
        for scorer in scorers:
            scorer.serve(results, rows)
        rows.save()
    return [results[index] for index in range(len(calls))]


def _with_default_models(
    calls: Sequence[ScoreCall], defaults: dict[Scope, str | KaireonError]
) -> list[list[Scored] | KaireonError]:
    pairs = [(call, call.model or defaults[call.scope]) for call in calls]
    results = iter(_score_many([replace(call, model=key) for call, key in pairs if isinstance(key, str)]))
    return [next(results) if isinstance(key, str) else key for _, key in pairs]


def _scorers(
    models: LiveModels, arms: dict[int, list[ArmRow]], calls: Sequence[ScoreCall]
) -> tuple[list["_ModelScorer"], dict[int, list[Scored] | KaireonError]]:
    scorers = {id_: _ModelScorer(model, arms[id_]) for id_, model in models.items()}
    results: dict[int, list[Scored] | KaireonError] = {}
    for index, call in enumerate(calls):
        try:
            scorers[models.named(call.model, call.scope).id].add(index, call)
        except KaireonError as error:
            results[index] = error
    for scorer in scorers.values():
        scorer.use_stored_spellings()
    return list(scorers.values()), results


@dataclass
class _Rows:
    decisions: list[ScoredDecision] = field(default_factory=list)
    keys: list[sql.Row] = field(default_factory=list)
    candidate_sets: set[Candidates] = field(default_factory=set)

    def save(self) -> None:
        # In id order, so that two processes that add the same sets cannot deadlock.
        sets = sorted(
            (each.id, each.chooser.model.id, *stored_set(each.chooser.model.id, each.arm_ids))
            for each in self.candidate_sets
        )
        writes = sql.Writes()
        writes.insert(
            EligibleSet,
            ("id", "model_id", "arm_ids", "packed"),
            sets,
            f"{without_waiting()} ON CONFLICT DO NOTHING",
        )
        writes.insert(Decision, ScoredDecision._fields, self.decisions)
        writes.insert(ScoreKey, ("model_id", "key", "decision_id"), self.keys)
        add_to_feed(writes, {FeedEntry.Kind.DECISION: self.decisions})
        writes.run()


class _ModelScorer:
    """Serves one model's calls."""

    def __init__(self, model: LiveModel, arms: list[ArmRow]) -> None:
        self.model, self.arms = model, arms
        self.calls: dict[int, ScoreCall] = {}
        self.active = {arm.offer_id for arm in arms}  # those that are not retired
        self.out_of_dates = {arm.offer_id for arm in arms if arm.status != "active"}
        self.added: dict[str, None] = {}  # the offers that this batch makes arms, in order

    def add(self, index: int, call: ScoreCall) -> None:
        self.calls[index] = call
        # Evidence needs no frozen counts: it knows that an unreported wave says nothing.
        if call.counts and not (isinstance(self.model.policy, Auto) and self.model.fit):
            pairs = ((arm, call.counts.get(arm.id, arm)) for arm in self.arms)
            self.arms = [
                was._replace(status=arm.status) if was.epoch == arm.epoch else arm for arm, was in pairs
            ]

    def requests(self) -> list[DecisionRequest]:
        return [request for call in self.calls.values() for request in call.requests]

    def use_stored_spellings(self) -> None:
        """Gives each offer that is named its arm's spelling, so that the rest can compare exactly."""
        lists = [ids for each in self.requests() for ids in (each.offer_ids, each.excluded) if ids]
        others = dict.fromkeys(offer_id for ids in lists for offer_id in ids if offer_id not in self.active)
        spellings = read_spellings(self.model.id, others)
        if changed := {sent: stored for sent in others if (stored := spellings.of(sent)) != sent}:
            for ids in lists:
                ids[:] = [changed.get(offer_id, offer_id) for offer_id in ids]

    @cached_property
    def retired(self) -> set[str]:
        """The retired arms among the offers that are named. The others are never read."""
        named = {offer_id for request in self.requests() for offer_id in request.offer_ids or ()}
        found = arms_by_offer(self.model.id, named - self.active)
        return {arm.offer_id for arm in found if arm.status == "retired"}

    def _unknown(self, request: DecisionRequest) -> list[str]:
        unknown = [
            offer_id
            for offer_id in request.offer_ids or ()
            if offer_id not in self.active and offer_id not in self.retired
        ]
        excluded = set(request.excluded) if unknown else ()
        return [offer_id for offer_id in unknown if offer_id not in excluded]

    def needs_lock(self) -> bool:
        """Whether two processes could both decide what must be decided once: a key, a customer or an arm."""
        adding, sticky = self.model.config.auto_add_arms, is_sticky(self.model)
        return any(
            request.idempotency_key or (sticky and request.customer_id) or (adding and self._unknown(request))
            for request in self.requests()
            if not request.dry_run
        )

    def serve(self, results: dict[int, list[Scored] | KaireonError], rows: _Rows) -> None:
        self.recall = Recall(self.model, self.requests())
        imagined: dict[int, list[str]] = {}
        for index, call in list(self.calls.items()):
            try:
                imagined[index] = self._admit(call)
            except KaireonError as error:
                results[index] = error
                del self.calls[index]
        requests = self.requests()
        if not requests:
            return
        shared = ArmChooser(self.model, self._all_arms(), _generator())
        wanted: list[tuple[Candidates, int]] = []
        for index, call in self.calls.items():
            chooser = shared.with_unsaved(imagined[index])
            wanted += map(chooser.candidates, call.requests)
        candidate_sets, stamps = iter(wanted), clock.stamps(sum(each.length for each, _ in wanted))
        for index, call in self.calls.items():
            results[index] = [
                decision
                for request in call.requests
                for decision in self._answer(
                    request, *next(candidate_sets), stamps, rows, explain=call.explain
                )
            ]

    def _admit(self, call: ScoreCall) -> list[str]:
        """Raises if any request cannot be served. Otherwise notes the call's keys and new offers.

        Gives the offers that its dry runs would have added.
        """
        key_uses: dict[str, KeyUse] = {}
        added: dict[str, None] = {}
        unknown: set[str] = set()
        passed: set[bool] = set()  # by dryRun. A bulk call's requests that name no offer all fare alike.
        for index, request in enumerate(call.requests):
            try:
                if request.idempotency_key and self.recall.is_retry(request, key_uses):
                    continue
                if request.offer_ids is not None or request.dry_run not in passed:
                    self._check(request, call.scope, added, unknown)
                if request.offer_ids is None:
                    passed.add(request.dry_run)
            except KaireonError as error:
                raise error.within("requests", index) if call.is_bulk else error from None
        if len(call.requests) > 1:
            arms = len(self.active) + len(unknown)
            check_work(self.model, arms, (request.offer_ids for request in call.requests))
        self.recall.key_uses |= key_uses
        self.added |= added
        self.active.update(added)
        return sorted(unknown - self.active)

    def _check(
        self, request: DecisionRequest, scope: Scope, added: dict[str, None], unknown: set[str]
    ) -> None:
        model = self.model
        if model.status == "draft" and scope.published:  # even a dry run would publish its payloads
            raise Forbidden("forbidden", f"Model {model.key} is a draft. Make it active for browser keys.")
        if not (request.dry_run and model.status == "draft"):
            model.check_open()
        left_out = self.out_of_dates.union(request.excluded) if request.excluded else self.out_of_dates
        if request.offer_ids is None:
            eligible = bool(added) or not self.active <= left_out
        else:
            if new := self._unknown(request):
                if scope.published or not model.config.auto_add_arms:
                    raise unknown_offer(model.key, new[0])
                unknown.update(new)
                check_room(len(self.active) + len(unknown))
                if not request.dry_run:
                    added |= dict.fromkeys(new)
            eligible = bool(new) or not self.active.intersection(request.offer_ids) <= left_out
        if not eligible:
            advice = "Check the arms' dates" if self.out_of_dates else "Add one, or bring one back"
            advice = "Exclude fewer" if request.excluded else advice
            raise Conflict(
                "no_eligible_offer",
                f"Model {model.key} has no active arm among the eligible offers. {advice}.",
            )
        if request.slots:
            check_list(model, len(request.offer_ids or self.active), request.slots)

    def _all_arms(self) -> list[ArmRow]:
        """The active arms, those that the batch adds, and any retired one that a retry gets again."""
        arms, model_id = self.arms, self.model.id
        if self.added:
            Arm.objects.bulk_create(Arm(model_id=model_id, offer_id=offer_id) for offer_id in self.added)
            arms = arms + arms_by_offer(model_id, set(self.added))
        if retried := {each.arm_id for answer in self.recall.by_key.values() for each in answer}:
            arms = arms + arms_by_id(retried - {arm.id for arm in arms})
        return arms

    def _answer(
        self,
        request: DecisionRequest,
        candidates: Candidates,
        visitor: int,
        stamps: Iterator[clock.Stamp],
        rows: _Rows,
        *,
        explain: bool,
    ) -> list[Scored]:
        chooser, recall = candidates.chooser, self.recall
        key = request.idempotency_key and key_of(request)
        answer = (recall.by_key.get(key) if key else None) or recall.stuck_to(request, candidates)
        if answer is None:
            choice = candidates.choose(visitor)
            answer, scores = self._decide(request, candidates, choice, stamps), choice.scores
            served = [choice.position, *map(_POSITION, choice.below)]
            if not request.dry_run:
                rows.decisions += answer
                rows.candidate_sets.add(candidates)
                recall.note(answer)
        else:
            served, scores = [chooser.by_id[decision.arm_id] for decision in answer], chooser.estimates
        if key and key not in recall.by_key:
            recall.by_key[key] = answer
            rows.keys.append((self.model.id, key, answer[-1].id))
        replies = list(map(_reply, answer, map(chooser.arms.__getitem__, served)))
        if request.dry_run:
            for reply in replies:
                reply["recommendationId"] = None
        if explain:
            replies[0]["explanations"] = candidates.explain(visitor, served[0], scores, request.limit)
        return replies

    def _decide(
        self, request: DecisionRequest, candidates: Candidates, choice: Choice, stamps: Iterator[clock.Stamp]
    ) -> Answer:
        chooser = candidates.chooser
        answer: Answer = []
        attributes = None if request.attributes is None else sql.as_json(request.attributes)
        top = choice.position, choice.explored, choice.chances.item(choice.position)
        for rank, (position, explored, propensity) in enumerate((top, *choice.below), 1):
            arm, stamp, is_top = chooser.arms[position], next(stamps), rank == 1
            decision = ScoredDecision(
                id=stamp.id if is_top else slot_id(answer[0].id, rank),
                model_id=arm.model_id,
                arm_id=arm.id,
                epoch=arm.epoch,
                customer_id=request.customer_id,
                score=finite(choice.scores.item(position)),
                propensity=propensity,
                explored=explored,
                epsilon=0.0 if is_top and choice.holdout else chooser.epsilon,
                rank=rank if candidates.ranked else None,
                holdout=choice.holdout,
                decided_at=stamp.at,
                due_at=None if chooser.paused else self.model.rules.first_due(stamp.at),
                eligible_set_id=candidates.id,
                attributes=attributes,
                details=request.details() if is_top else None,
                paused=chooser.paused,
                finished=self.model.finished,
                claimable=request.customer_id is None,
            )
            answer.append(decision)
        return answer


def _reply(decision: ScoredDecision, arm: ArmRow) -> Scored:
    return {
        "recommendationId": decision.id,
        "offerId": arm.offer_id,
        **content_of(arm),
        "score": decision.score,
        "propensity": decision.propensity,
        "explored": bool(decision.explored),
        "epsilon": decision.epsilon,
        "holdout": bool(decision.holdout),
    }


def _generator() -> Generator:
    """This thread's own, seeded after any fork."""
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.generator = os.getpid(), default_rng()
    return _local.generator
