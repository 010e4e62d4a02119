"""The score, recommend, respond and beacon routes, which the fast path and the DRF views both run."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from typing_extensions import TypedDict

from models_app.api import browsers, metrics
from models_app.api.auth import Caller
from models_app.api.bodies import BEACON_BODY, SMALL_BODY
from models_app.api.errors import Problem, problem
from models_app.api.route import Envelope, Route, result_or_raise
from models_app.core.scope import Scope
from models_app.core.slots import list_id
from models_app.errors import Invalid, KaireonError
from models_app.schemas import traffic
from models_app.schemas.base import AnySchema
from models_app.schemas.browsers import BrowserRecommendRequest, BrowserScoreRequest
from models_app.serving.answers import Scored
from models_app.serving.calls import ScoreCall
from models_app.serving.fair_shares import Flow
from models_app.serving.respond import Receipt, respond_many
from models_app.serving.score import score_many

MODEL_PATH = "algorithm-models/(?P<id>[^/]+)"

OutcomeResults = list[Receipt | KaireonError]


class SentOutcomes(Struct, frozen=True):
    items: Sequence[traffic.OutcomeRequest | traffic.InvalidOutcome]
    scope: Scope

    def __len__(self) -> int:
        return len(self.items)


class BulkDecisions(TypedDict):
    decisions: list[Scored]


class Slot(Scored):
    rank: int


class RankedList(TypedDict):
    recommendationId: str | None
    holdout: bool
    decisions: list[Slot]


class ItemError(TypedDict):
    index: int
    error: Problem


class BulkReceipts(TypedDict):
    processed: int
    succeeded: int
    failed: int
    results: list[Receipt | None]
    errors: list[ItemError]


def commit_scores(calls: list[ScoreCall]) -> list[list[Scored] | KaireonError]:
    results = score_many(calls)
    metrics.count_decisions(results)
    return results


def _call(caller: Caller, model: str, request: traffic.DecisionRequest, *, explain: bool) -> ScoreCall:
    caller.require("preview" if request.dry_run else "serve")
    if caller.scope.published:
        request.idempotency_key, explain = browsers.own_key(request.idempotency_key), False
    return ScoreCall(
        model, [request], explain=explain, scope=caller.scope, browser_address=caller.browser_address
    )


class ScoreRoute(Route):
    """Chooses an offer. The decision is on disk before the reply is sent.

    With no eligible offer it is a 409, or a 204 for a browser key that adds `?quiet`.

    An integer id means its digits, and Unicode composition does not matter in an id. Idempotency keys are
    compared exactly, and using one again for another customer, or for both a score and a list, is a 409.

    If the caller hangs up, the decision is stored only if its commit was already under way.
    """

    name, path = "score", f"{MODEL_PATH}/score"
    body: type[AnySchema] = traffic.ScoreRequest
    replies: dict[int, Any] = {200: Scored}
    for_browsers = True
    commit = staticmethod(commit_scores)

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        schema = BrowserScoreRequest if caller.scope.published else traffic.ScoreRequest
        return _call(caller, model, schema.parse(traffic.with_header_key(data, key)), explain=True)

    def flow(self, work: ScoreCall) -> Flow:
        return work.flow(self.name)


class BulkScoreRoute(ScoreRoute):
    """Makes up to 1,000 decisions, in order, all or nothing. They have no explanations.

    An Idempotency-Key header gives each item without a key one of its own, by position.
    """

    name, path = "score_bulk", f"{MODEL_PATH}/score/bulk"
    body, replies = traffic.BulkScoreRequest, {200: BulkDecisions}
    for_browsers, is_bulk = False, True

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        if isinstance(data, dict) and "requests" in data:
            data = {**data, "requests": _keyed(data["requests"], key)}
        requests = traffic.BulkScoreRequest.parse(data).requests
        caller.require("preview" if all(request.dry_run for request in requests) else "serve")
        return ScoreCall(model, requests, is_bulk=True, scope=caller.scope)

    def kind(self, work: ScoreCall) -> object:
        if any(each.offer_ids is not None or each.idempotency_key or each.dry_run for each in work.requests):
            return None
        return work.model, any(each.attributes for each in work.requests)

    def reply(self, model: str, results: list[Scored]) -> tuple[BulkDecisions, int]:
        return {"decisions": results}, 200


class RecommendRoute(ScoreRoute):
    """Ranks distinct offers into a list. Each slot is a decision, and all are on disk before the reply.

    `channel`, `channelId`, `placement`, `sessionId` and `context` are stored in the top slot's `details`, and
    are not learned from. In the model's health, an arm's `probability` is for the top slot. The lift compares
    each slot with an even split of the offers left for it.
    """

    name = path = "recommend"
    body, replies = traffic.RecommendRequest, {200: RankedList}

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        schema = BrowserRecommendRequest if caller.scope.published else traffic.RecommendRequest
        request = schema.parse(traffic.with_header_key(data, key))
        return _call(caller, request.model_key or "", request, explain=False)

    def reply(self, model: str, results: list[Scored]) -> tuple[RankedList, int]:
        top_id = results[0]["recommendationId"]
        ranked: RankedList = {
            "recommendationId": top_id and list_id(top_id, rank=1),
            "holdout": results[0]["holdout"],
            "decisions": [{"rank": rank, **slot} for rank, slot in enumerate(results, 1)],
        }
        return ranked, 200


class OutcomeRoute(Route):
    """The base of the routes that report outcomes."""

    def commit(self, calls: list[SentOutcomes]) -> list[OutcomeResults]:
        items, scopes = list[Any](), list[Scope]()
        for call in calls:
            items += call.items
            scopes += [call.scope] * len(call.items)
        results = respond_many(items, scopes=scopes)
        metrics.count_receipts(results)
        remaining = iter(results)
        return [list(islice(remaining, len(call))) for call in calls]


class RespondRoute(OutcomeRoute):
    """Reports an outcome, and gives its receipt. It is safe to send again.

    It is stored even if its sender hangs up. A repeat with another decision, name, `reward` or
    `conversionValue` is a 409, and so is a `customerId`, `offerId` or `modelKey` that contradicts the
    decision. A `timestamp` in the future means now. The receipt's `reward` is the decision's so far.

    An anonymous decision that is matched by customer becomes theirs. Later outcomes join a `new` decision
    only if an impression opened it.

    A refund by customer joins their newest decision that has its amount left, or else any amount, and is a
    404 if there is none. It can make a decision's reward negative. On a binary model it needs no amount.

    On a continuous model, `unsubscribe` and `complaint` earn their `conversionValue` only if `outcomeRewards`
    gives them a reward. `click`, `accept` and `requested_info` do not earn it where that sets them to 0, and
    other negative and neutral outcomes without an entry follow `click`.

    `channelId`, `placementId`, `creativeId`, `direction`, `context`, `outcomeDetails` and `attributes` are
    only stored.
    """

    name = path = "respond"
    body, replies = traffic.OutcomeRequest, {200: Receipt}
    for_browsers, body_limit = True, SMALL_BODY

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        caller.require("serve")
        if caller.scope.published:
            browsers.check_report(data)
            return SentOutcomes([traffic.KeylessOutcome.parse(data)], caller.scope)
        return SentOutcomes([traffic.read_outcome(data, key)], caller.scope)

    def work(self, admitted: Caller, envelope: Envelope, body: bytes) -> Any:
        try:
            return super().work(admitted, envelope, body)
        except Invalid as error:
            if admitted.scope.published:
                raise
            admitted.require("serve")  # a server's outcome leaves a receipt even if it is no JSON
            return SentOutcomes([traffic.InvalidOutcome(error)], admitted.scope)


class BulkRespondRoute(OutcomeRoute):
    """Reports up to 1,000 outcomes, exactly as if they had been sent one by one. Each can fail alone.

    `results` has a receipt or null for each item. An Idempotency-Key header gives each item without a key
    one of its own, by position.
    """

    name, path = "respond_bulk", "respond/bulk"
    body, replies = traffic.BulkOutcomeRequest, {200: BulkReceipts, 422: BulkReceipts}
    is_bulk = True

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        caller.require("serve")
        items = _keyed(traffic.BulkOutcomeRequest.parse(data).outcomes, key)
        return SentOutcomes(traffic.read_outcomes(items), caller.scope)

    def flow(self, work: SentOutcomes) -> Flow:
        return Flow(self.name)  # an outcome's model is not known until its commit

    def kind(self, work: SentOutcomes) -> object:
        return "by id" if all(item.recommendation_id for item in work.items) else None

    def reply(self, model: str, results: OutcomeResults) -> tuple[BulkReceipts, int]:
        receipts = [result if isinstance(result, dict) else None for result in results]
        errors: list[ItemError] = [
            {"index": index, "error": problem(result.detached())}
            for index, result in enumerate(results)
            if not isinstance(result, dict)
        ]
        reply: BulkReceipts = {
            "processed": len(results),
            "succeeded": len(results) - len(errors),
            "failed": len(errors),
            "results": receipts,
            "errors": errors,
        }
        return reply, 200 if reply["succeeded"] else 422


class BeaconRoute(OutcomeRoute):
    """Reports one of the model's beaconOutcomes from a browser, with no key."""

    name = path = "beacon"
    body, replies = traffic.Beacon, {204: None}
    keyless, body_limit = True, BEACON_BODY

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        fields = traffic.Beacon.parse(data).model_dump(by_alias=True, exclude_none=True)
        return SentOutcomes([traffic.KeylessOutcome.parse(fields)], caller.scope)

    def reply(self, model: str, results: OutcomeResults) -> tuple[None, int]:
        result_or_raise(results[0])
        return None, 204


def _keyed(items: Any, header_key: str | None) -> Any:
    """Gives each bulk item without an idempotency key the header's key, suffixed with its index."""
    if not header_key or not isinstance(items, list):
        return items
    return [traffic.with_header_key(item, f"{header_key}[{index}]") for index, item in enumerate(items)]
