"""Score and recommend: chooses offers, and commits each decision before it is returned.

A score is a list of one, whose decision has no rank.
"""

import os
import threading
from collections.abc import Mapping, Sequence

from django.db import IntegrityError, transaction
from msgspec.structs import replace
from numpy.random import Generator, default_rng

from models_app.catalog.arm_queries import unknown_offer
from models_app.catalog.arms import check_room
from models_app.catalog.default_model import default_model
from models_app.catalog.live import LiveModel, LiveModels, arms_by_id, arms_by_offer, read_models
from models_app.catalog.locks import lock_models
from models_app.catalog.spellings import read_spellings
from models_app.core import clock
from models_app.core.allowances import Allowances, Used
from models_app.core.arm_rows import ArmRow
from models_app.core.eligibility import Eligibility, eligible_offers
from models_app.core.ids import PLACEHOLDER_IDS
from models_app.core.scope import Scope
from models_app.errors import Forbidden, KaireonError
from models_app.ledger.wait_counts import FOLD_BY_SCORE_AFTER, fold_unless_locked
from models_app.models import Arm
from models_app.schemas.traffic import DecisionRequest, ScoreRequest
from models_app.serving.answers import NewRows, Scored
from models_app.serving.calls import ScoreCall, hung_up
from models_app.serving.candidates import ArmChooser
from models_app.serving.in_order import Admitted, InOrder, Withdrawn, no_eligible_offer
from models_app.serving.metering import Metering, counts_views
from models_app.serving.recall import KeyUse, Recall
from models_app.serving.states import recent_state
from models_app.serving.work_limits import check_list, check_work

_local = threading.local()


def score(
    model: str,
    requests: Sequence[ScoreRequest],
    *,
    explain: bool = False,
    counts: Mapping[int, ArmRow] | None = None,
    may_skip: bool = False,
    rehearsed: Used | None = None,
) -> list[Scored]:
    """Scores requests for one model, and raises the error if they fail.

    `counts` holds arms as they were read earlier, by id, and replaces their live counts unless they were
    reset since. A mailing passes it, or its first rows, still unanswered, would count against their arms.
    """
    call = ScoreCall(model, requests, explain=explain, counts=counts, may_skip=may_skip, rehearsed=rehearsed)
    (result,) = score_many([call])
    if isinstance(result, KaireonError):
        raise result
    return result


def score_many(calls: Sequence[ScoreCall], *, lock_all: bool = False) -> list[list[Scored] | KaireonError]:
    """Answers independent calls with one commit."""
    try:
        return _score_many(calls, lock_all)
    except IntegrityError:  # after it was read, a model was deleted or got a limit on views
        if lock_all:
            raise
        return score_many(calls, lock_all=True)
    except Withdrawn as failed:  # Nothing is stored yet, so the batch starts again without that call.
        results = score_many([call for index, call in enumerate(calls) if index != failed.index])
        return [*results[: failed.index], failed.error, *results[failed.index :]]


def _score_many(calls: Sequence[ScoreCall], lock_all: bool) -> list[list[Scored] | KaireonError]:
    unnamed = {call.scope for call in calls if not call.model}
    if unnamed:
        return _with_default_models(calls, {scope: default_model(scope) for scope in unnamed})
    models, arms = read_models({call.model for call in calls})
    long_overdue = clock.now() - FOLD_BY_SCORE_AFTER
    for model_id, its_arms in arms.items():
        if any(arm.first_due and arm.first_due < long_overdue for arm in its_arms):
            fold_unless_locked(model_id)
    scorers, results = _scorers(models, arms, calls)
    rows = NewRows()

    def check_callers() -> None:
        """For SQLite's write lock. On PostgreSQL, `_admit` runs again after the wait for a model's lock."""
        for index, call in enumerate(calls):
            if call.presence.has_left and isinstance(results[index], list):
                raise Withdrawn(index, hung_up())

    if contended := [scorer.model.id for scorer in scorers if lock_all or scorer.needs_lock()]:
        with transaction.atomic():
            locked, their_arms = read_models(model.uid for model in lock_models(ids=contended).values())
            others = {id_: model for id_, model in models.items() if id_ not in contended}
            scorers, results = _scorers(LiveModels(others | locked), arms | their_arms, calls)
            for scorer in scorers:
                scorer.serve(results, rows)
            rows.save(others.values(), check_callers)
            for metering in filter(None, (scorer.metering for scorer in scorers)):
                metering.mark_exhausted()
    else:
        for scorer in scorers:
            scorer.serve(results, rows)
        rows.save(models.values(), check_callers)
    return [results[index] for index in range(len(calls))]


def _with_default_models(
    calls: Sequence[ScoreCall], defaults: dict[Scope, str | KaireonError]
) -> list[list[Scored] | KaireonError]:
    pairs = [(call, call.model or defaults[call.scope]) for call in calls]
    results = iter(score_many([replace(call, model=key) for call, key in pairs if isinstance(key, str)]))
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
        scorer.look_up_named_offers()
    return list(scorers.values()), results


class _ModelScorer:
    """Serves one model's calls."""

    def __init__(self, model: LiveModel, arms: list[ArmRow]) -> None:
        self.model, self.arms = model, arms
        self.calls: dict[int, ScoreCall] = {}
        self.placeholders: dict[int, int] = {}  # how many of each call's customer ids are no ids
        self.naming_offers: list[DecisionRequest] = []  # requests with offerIds or exclusions
        #: Each offer's availability. Retired arms are read only if a request names them.
        self.statuses = {arm.offer_id: arm.status for arm in arms}
        self._every_offer: Eligibility | None = None
        self.arm_count = len(arms)  # not counting retired arms
        self.added: dict[str, None] = {}  # new offers that this batch adds as arms, in order
        self.allowances = Allowances.of(model.config, arms)
        self.metering: Metering | None = None

    def add(self, index: int, call: ScoreCall) -> None:
        placeholders = [each for each in call.requests if each.customer_id in PLACEHOLDER_IDS]
        if placeholders or call.is_flag:
            self.placeholders[index] = sum(not each.dry_run for each in placeholders)
            call = call.cleaned(self.model, self.allowances.attribute_names if self.allowances else ())
        self.calls[index] = call
        self.naming_offers += [each for each in call.requests if each.offer_ids is not None or each.excluded]
        if call.counts:
            self.arms = [self._frozen(arm, call.counts.get(arm.id, arm)) for arm in self.arms]

    def _frozen(self, arm: ArmRow, at_start: ArmRow) -> ArmRow:
        """The arm as a mailing sees it, so that the mailing's own unanswered rows are not failures yet."""
        if at_start.epoch != arm.epoch:
            return arm
        if self.model.policy.reads_belief and self.model.fit:
            # A newer fit would not match older counts. A current one allows for unanswered rows by itself.
            return replace(arm, last_learned_at=at_start.last_learned_at)
        live = ("status", "weight", "audience", "limits", "exhausted_until")
        return replace(at_start, **{name: getattr(arm, name) for name in live})

    def look_up_named_offers(self) -> None:
        """Rewrites the requests' offer ids to their stored spellings, and looks up which are retired."""
        lists = [ids for each in self.naming_offers for ids in (each.offer_ids, each.excluded) if ids]
        others = dict.fromkeys(offer_id for ids in lists for offer_id in ids if offer_id not in self.statuses)
        if not others:
            return
        spellings = read_spellings(self.model.id, others)
        if changed := {sent: stored for sent in others if (stored := spellings.of(sent)) != sent}:
            for ids in lists:
                ids[:] = [changed.get(offer_id, offer_id) for offer_id in ids]
        unread = set(map(spellings.of, others)) - self.statuses.keys()
        found = arms_by_offer(self.model.id, unread)
        self.statuses |= {arm.offer_id: arm.status for arm in found if arm.status == "retired"}

    def _eligibility(self, request: DecisionRequest) -> Eligibility:
        if request.offer_ids is not None or request.excluded:
            return eligible_offers(self.statuses, request.offer_ids, request.excluded)
        if self._every_offer is None or self.added:  # most requests name no offer, and share one result
            self._every_offer = eligible_offers(self.statuses)
        return self._every_offer

    def needs_lock(self) -> bool:
        """Whether a request could race with another process over a key, a customer, a limit or a new arm."""
        if self.allowances and counts_views(self.allowances, self.calls.values()):
            return True
        for call in self.calls.values():
            sticky = call.sticky_window(self.model)
            once = (each for each in call.requests if each.idempotency_key or (sticky and each.customer_id))
            if any(not each.dry_run for each in once):
                return True
        adding = self.naming_offers if self.model.config.auto_add_arms else ()
        return any(self._eligibility(each).unknown for each in adding if not each.dry_run)

    def serve(self, results: dict[int, list[Scored] | KaireonError], rows: NewRows) -> None:
        self.recall = Recall(self.model, self.calls.values())
        dry_run_offers: dict[int, list[str]] = {}
        for index, call in list(self.calls.items()):
            try:
                dry_run_offers[index] = self._admit(call)
            except KaireonError as error:
                results[index] = error
                del self.calls[index]
        if not (requests := sum(len(call.requests) for call in self.calls.values())):
            results |= {index: [] for index in self.calls}
            return
        arms = self._all_arms()
        shared = ArmChooser(self.model, arms, _generator(), recent_state(self.model, arms, requests))
        if self.allowances:
            allowances = Allowances(self.model.config, shared.arms) if self.added else self.allowances
            self.metering = Metering(self.model, shared.arms, allowances, self.calls.values())
        admitted = [
            Admitted(
                index, call, shared.with_unsaved(unsaved) if (unsaved := dry_run_offers[index]) else shared
            )
            for index, call in self.calls.items()
        ]
        results |= InOrder(self.model, self.statuses, self.recall, self.metering).answer(admitted, rows)
        if count := sum(self.placeholders.get(index, 0) for index in self.calls):
            rows.tallies.of(self.model.id, clock.now())["placeholder_ids"] += count

    def _admit(self, call: ScoreCall) -> list[str]:
        """Validates a call, raising if any request cannot be served, and records its keys and new offers.

        Returns the new offers that only its dry runs name, which are not to be stored.
        """
        if call.presence.has_left:
            raise hung_up()
        key_uses: dict[str, KeyUse] = {}
        added: dict[str, None] = {}
        unknown: set[str] = set()
        # Requests without offerIds all pass or fail alike, so check one for each value of dryRun.
        passed: set[bool] = set()
        for index, request in enumerate(call.requests):
            try:
                if request.idempotency_key and self.recall.is_retry(request, key_uses):
                    continue
                if request.offer_ids is not None or request.dry_run not in passed:
                    self._check(request, call, added, unknown)
                if request.offer_ids is None:
                    passed.add(request.dry_run)
            except KaireonError as error:
                raise error.within("requests", index) if call.is_bulk else error from None
        if len(call.requests) > 1 and self.naming_offers:
            arms = self.arm_count + len(unknown)
            check_work(self.model, arms, (request.offer_ids for request in call.requests))
        self.recall.key_uses |= key_uses
        self.added |= added
        self.statuses |= dict.fromkeys(added, "active")
        self.arm_count += len(added)
        return sorted(unknown.difference(added))

    def _check(
        self, request: DecisionRequest, call: ScoreCall, added: dict[str, None], unknown: set[str]
    ) -> None:
        model, scope = self.model, call.scope
        if model.status == "draft" and scope.published:  # even a dry run would publish its payloads
            raise Forbidden("forbidden", f"Model {model.key} is a draft. Make it active for browser keys.")
        if not (request.dry_run and model.status == "draft"):
            model.check_open()
        found = self._eligibility(request)
        if new := found.unknown:
            if scope.published or not model.config.auto_add_arms:
                raise unknown_offer(model.key, new[0])
            unknown.update(new)
            check_room(self.arm_count + len(unknown))
            if not request.dry_run:
                added |= dict.fromkeys(new)
        # An offer that an earlier request of this call adds is a candidate too.
        has_any = found.offers or new or (request.offer_ids is None and added.keys() - set(request.excluded))
        if not (has_any or (call.may_skip and "exhausted" in found.reasons.values())):
            raise no_eligible_offer(model, request, found.reasons)
        if request.slots:
            check_list(model, len(request.offer_ids or ()) or self.arm_count, request.slots)

    def _all_arms(self) -> list[ArmRow]:
        """The active arms, those that the batch adds, and any retired one that a retry gets again."""
        arms, model_id = self.arms, self.model.id
        if self.added:
            Arm.objects.bulk_create(Arm(model_id=model_id, offer_id=offer_id) for offer_id in self.added)
            arms = arms + arms_by_offer(model_id, set(self.added))
        if retried := {each.arm_id for answer in self.recall.by_key.values() for each in answer}:
            arms = arms + arms_by_id(model_id, retried - {arm.id for arm in arms})
        return arms


def _generator() -> Generator:
    """This thread's random generator. It is made anew after a fork, so that processes draw differently."""
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.generator = os.getpid(), default_rng()
    return _local.generator
