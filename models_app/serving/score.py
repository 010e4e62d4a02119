"""Score: chooses offers, and stores each decision before anyone hears of it."""

import os
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NotRequired

from django.db import IntegrityError, transaction
from numpy.random import Generator, default_rng
from typing_extensions import TypedDict

from models_app.catalog.arm_queries import ArmRow, unknown_offer
from models_app.catalog.arms import check_room
from models_app.catalog.live import LiveModel, LiveModels, arms_by_id, arms_by_offer, read_models
from models_app.catalog.locks import lock_models, without_waiting
from models_app.catalog.payloads import content_of
from models_app.catalog.spellings import read_spellings
from models_app.core import clock
from models_app.core.policies.auto import Auto
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.db import sql
from models_app.errors import Conflict, KaireonError
from models_app.ledger import queries
from models_app.ledger.queries import ScoredDecision
from models_app.models import Arm, Decision, EligibleSet, ScoreKey
from models_app.schemas.traffic import ScoreRequest
from models_app.schemas.types import MAX_BULK_ITEMS
from models_app.serving.candidates import ArmChooser, Candidates, Explanation, check_work, finite

_local = threading.local()
_OFFERS_AN_ITEM = 50


class Scored(TypedDict):
    recommendationId: str | None
    offerId: str
    label: str
    payload: Any
    score: float | None
    propensity: float
    explored: bool
    epsilon: float
    explanations: NotRequired[list[Explanation]]


@dataclass(frozen=True, slots=True)
class ScoreCall:
    """Requests to one model, by its id or key, that succeed or fail together."""

    model: str
    requests: Sequence[ScoreRequest]
    explain: bool = False
    is_bulk: bool = False  # an error then says which request it is about
    counts: Mapping[int, ArmRow] | None = None
    scope: Scope = EVERY_MODEL

    def __len__(self) -> int:
        """Its share of a commit. A long list of offers is as much work as many requests."""
        offers = sum(len(request.offer_ids or ()) for request in self.requests)
        return max(len(self.requests), min(offers // _OFFERS_AN_ITEM, MAX_BULK_ITEMS))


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
            (candidates.id, candidates.chooser.model.id, candidates.arm_ids)
            for candidates in self.candidate_sets
        )
        writes = sql.Writes()
        writes.insert(
            EligibleSet, ("id", "model_id", "arm_ids"), sets, f"{without_waiting()} ON CONFLICT DO NOTHING"
        )
        writes.insert(Decision, ScoredDecision._fields, self.decisions)
        writes.insert(ScoreKey, ("model_id", "key", "decision_id"), self.keys)
        writes.run()


class _ModelScorer:
    """Serves one model's calls."""

    def __init__(self, model: LiveModel, arms: list[ArmRow]) -> None:
        self.model, self.arms = model, arms
        self.calls: dict[int, ScoreCall] = {}
        self.active = {arm.offer_id for arm in arms}  # those that are not retired
        self.out_of_dates = {arm.offer_id for arm in arms if arm.status != "active"}
        self.added: dict[str, None] = {}  # the offers that this batch makes arms, in order
        self.sticky = model.config.sticky_seconds > 0 and model.status != "paused"
        self.by_key: dict[str, ScoredDecision] = {}
        self.by_customer: dict[str | None, list[ScoredDecision]] = defaultdict(list)
        self.key_owners: dict[str, str | None] = {}

    def add(self, index: int, call: ScoreCall) -> None:
        self.calls[index] = call
        # Evidence needs no frozen counts: it knows that an unreported wave says nothing.
        if call.counts and not (isinstance(self.model.policy, Auto) and self.model.fit):
            pairs = ((arm, call.counts.get(arm.id, arm)) for arm in self.arms)
            self.arms = [
                was._replace(status=arm.status) if was.epoch == arm.epoch else arm for arm, was in pairs
            ]

    def requests(self) -> list[ScoreRequest]:
        return [request for call in self.calls.values() for request in call.requests]

    def use_stored_spellings(self) -> None:
        """Gives each offer that is named its arm's spelling, so that the rest can compare exactly."""
        named = (offer_id for request in self.requests() for offer_id in request.offer_ids or ())
        others = dict.fromkeys(offer_id for offer_id in named if offer_id not in self.active)
        spellings = read_spellings(self.model.id, others)
        if changed := {sent: stored for sent in others if (stored := spellings.of(sent)) != sent}:
            for request in self.requests():
                if request.offer_ids:
                    request.offer_ids = [changed.get(offer_id, offer_id) for offer_id in request.offer_ids]

    @cached_property
    def retired(self) -> set[str]:
        """The retired arms among the offers that are named. The others are never read."""
        named = {offer_id for request in self.requests() for offer_id in request.offer_ids or ()}
        found = arms_by_offer(self.model.id, named - self.active)
        return {arm.offer_id for arm in found if arm.status == "retired"}

    def _unknown(self, request: ScoreRequest) -> list[str]:
        return [
            offer_id
            for offer_id in request.offer_ids or ()
            if offer_id not in self.active and offer_id not in self.retired
        ]

    def needs_lock(self) -> bool:
        """Whether two processes could both decide what must be decided once: a key, a customer or an arm."""
        adding = self.model.config.auto_add_arms
        return any(
            request.idempotency_key
            or (self.sticky and request.customer_id)
            or (adding and self._unknown(request))
            for request in self.requests()
            if not request.dry_run
        )

    def serve(self, results: dict[int, list[Scored] | KaireonError], rows: _Rows) -> None:
        self._recall()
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
            wanted += [chooser.candidates(request.offer_ids, request.attributes) for request in call.requests]
        candidate_sets, stamps = iter(wanted), clock.stamps(len(requests))
        for index, call in self.calls.items():
            results[index] = [
                self._answer(request, *next(candidate_sets), next(stamps), rows, explain=call.explain)
                for request in call.requests
            ]

    def _recall(self) -> None:
        model, requests = self.model, self.requests()
        self.by_key = queries.decisions_by_key(model.id, {key for key in map(_key, requests) if key})
        self.key_owners = {key: decision.customer_id for key, decision in self.by_key.items()}
        if self.sticky:
            window = min(round(model.config.sticky_seconds * clock.SECOND), model.rules.attribution)
            customers = {request.customer_id for request in requests if request.customer_id}
            for decision in queries.sticky_decisions(
                model.id, customers, clock.lowest_id(clock.now() - window)
            ):
                self.by_customer[decision.customer_id].append(decision)

    def _admit(self, call: ScoreCall) -> list[str]:
        """Raises if any request cannot be served. Otherwise notes the call's keys and new offers.

        Gives the offers that its dry runs would have added.
        """
        owners: dict[str, str | None] = {}
        added: dict[str, None] = {}
        unknown: set[str] = set()
        for index, request in enumerate(call.requests):
            try:
                if not self._is_retry(request, owners):
                    self._check(request, call.scope, added, unknown)
            except KaireonError as error:
                raise error.within("requests", index) if call.is_bulk else error from None
        if len(call.requests) > 1:
            arms = len(self.active) + len(unknown)
            check_work(self.model, arms, (request.offer_ids for request in call.requests))
        self.key_owners |= owners
        self.added |= added
        self.active.update(added)
        return sorted(unknown - self.active)

    def _is_retry(self, request: ScoreRequest, owners: dict[str, str | None]) -> bool:
        key = _key(request)
        if key is None:
            return False
        if key not in self.key_owners and key not in owners:
            owners[key] = request.customer_id
            return False
        owner = self.key_owners.get(key) or owners.get(key)
        if owner is not None and request.customer_id not in (None, owner):
            raise Conflict(
                "conflict", "it was used for another customer. Give each its own.", field="idempotencyKey"
            )
        return True

    def _check(self, request: ScoreRequest, scope: Scope, added: dict[str, None], unknown: set[str]) -> None:
        model = self.model
        if not (request.dry_run and model.status == "draft"):
            model.check_open()
        if request.offer_ids is None:
            eligible = bool(added) or len(self.active) > len(self.out_of_dates)
        else:
            if new := self._unknown(request):
                if scope.published or not model.config.auto_add_arms:
                    raise unknown_offer(model.key, new[0])
                unknown.update(new)
                check_room(len(self.active) + len(unknown))
                if not request.dry_run:
                    added |= dict.fromkeys(new)
            eligible = bool(new) or not self.active.intersection(request.offer_ids) <= self.out_of_dates
        if not eligible:
            advice = "Check the arms' dates" if self.out_of_dates else "Add one, or bring one back"
            raise Conflict(
                "no_eligible_offer",
                f"Model {model.key} has no active arm among the eligible offers. {advice}.",
            )

    def _all_arms(self) -> list[ArmRow]:
        """The active arms, those that the batch adds, and any retired one that a retry gets again."""
        arms, model_id = self.arms, self.model.id
        if self.added:
            Arm.objects.bulk_create(Arm(model_id=model_id, offer_id=offer_id) for offer_id in self.added)
            arms = arms + arms_by_offer(model_id, set(self.added))
        if self.by_key:
            arms = arms + arms_by_id(
                {retry.arm_id for retry in self.by_key.values()} - {arm.id for arm in arms}
            )
        return arms

    def _answer(
        self,
        request: ScoreRequest,
        candidates: Candidates,
        visitor: int,
        stamp: clock.Stamp,
        rows: _Rows,
        *,
        explain: bool,
    ) -> Scored:
        chooser, key = candidates.chooser, _key(request)
        decision = (self.by_key.get(key) if key else None) or self._stuck_to(request, candidates)
        if decision is None:
            position, explored, scores, chances = candidates.choose(visitor)
            arm = chooser.arms[position]
            decision = ScoredDecision(
                id=stamp.id,
                model_id=arm.model_id,
                arm_id=arm.id,
                epoch=arm.epoch,
                customer_id=request.customer_id,
                score=finite(float(scores[position])),
                propensity=float(chances[position]),
                explored=explored,
                epsilon=chooser.epsilon,
                decided_at=stamp.at,
                due_at=None if chooser.paused else self.model.rules.first_due(stamp.at),
                eligible_set_id=candidates.id,
                attributes=None if request.attributes is None else sql.as_json(request.attributes),
                paused=chooser.paused,
                claimable=request.customer_id is None,
            )
            if not request.dry_run:
                rows.decisions.append(decision)
                rows.candidate_sets.add(candidates)
                if self.sticky:
                    self.by_customer[request.customer_id].append(decision)
        else:
            position, scores = chooser.by_id[decision.arm_id], chooser.estimates
        if key and key not in self.by_key:
            self.by_key[key] = decision
            rows.keys.append((self.model.id, key, decision.id))
        answer: Scored = {
            "recommendationId": None if request.dry_run else decision.id,
            "offerId": chooser.arms[position].offer_id,
            **content_of(chooser.arms[position]),
            "score": decision.score,
            "propensity": decision.propensity,
            "explored": bool(decision.explored),
            "epsilon": decision.epsilon,
        }
        if explain:
            answer["explanations"] = candidates.explain(visitor, position, scores, request.limit)
        return answer

    def _stuck_to(self, request: ScoreRequest, candidates: Candidates) -> ScoredDecision | None:
        if self.sticky and request.customer_id:
            chooser = candidates.chooser
            for decision in reversed(self.by_customer[request.customer_id]):
                # A dry run holds no lock, so it can meet a decision for an arm that it has not read.
                position = chooser.by_id.get(decision.arm_id)
                if (
                    position is not None
                    and candidates.mask[position]
                    and chooser.arms[position].epoch == decision.epoch
                ):
                    return decision
        return None


def _generator() -> Generator:
    """This thread's own, seeded after any fork."""
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.generator = os.getpid(), default_rng()
    return _local.generator


def _key(request: ScoreRequest) -> str | None:
    return (
        queries.hash_key(request.idempotency_key) if request.idempotency_key and not request.dry_run else None
    )
