"""The score, respond and beacon routes, which the fast path and the DRF views both run."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from typing_extensions import TypedDict

from models_app.api import metrics
from models_app.api.auth import Caller
from models_app.api.bodies import decode
from models_app.api.errors import Problem, problem
from models_app.errors import Invalid, KaireonError
from models_app.schemas import traffic
from models_app.schemas.base import Schema
from models_app.serving.respond import Receipt, respond_many
from models_app.serving.score import ScoreCall, Scored, score_many

MODEL_PATH = "algorithm-models/(?P<id>[^/]+)"
#: Who a keyless route's requests come from.
BROWSER = Caller("browser", "client")

SentOutcomes = Sequence[traffic.OutcomeRequest | traffic.InvalidOutcome]
OutcomeResults = list[Receipt | KaireonError]


class BulkDecisions(TypedDict):
    decisions: list[Scored]


class ItemError(TypedDict):
    index: int
    error: Problem


class BulkReceipts(TypedDict):
    processed: int
    succeeded: int
    failed: int
    results: list[Receipt | None]
    errors: list[ItemError]


class Route:
    """A request is read into work, any number of those are committed at once, and each gets its reply.

    A subclass's docstring is its description in the OpenAPI schema.
    """

    name: str
    path: str
    body: type[Schema]
    replies: dict[int, Any]
    read: Callable[..., Any]
    commit: Callable[..., list[Any]]
    keyless = False

    def work(self, caller: Caller, model: str, query: bytes | str, body: bytes, key: str | None) -> Any:
        """What a request asks to have committed. `key` is its Idempotency-Key header."""
        if query:  # ignoring ?dryRun=true would store a decision
            raise Invalid("This call takes no query string. Send its fields in the JSON body.")
        return self.read(caller, model, decode(body), key)

    def reply(self, results: list[Any]) -> tuple[Any, int]:
        return result_or_raise(results[0]), 200


class ScoreRoute(Route):
    """Chooses an offer. The decision is on disk before the reply is sent."""

    name, path = "score", f"{MODEL_PATH}/score"
    body: type[Schema] = traffic.ScoreRequest
    replies: dict[int, Any] = {200: Scored}

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        request = traffic.ScoreRequest.parse(traffic.with_header_key(data, key))
        caller.require("preview" if request.dry_run else "serve")
        return ScoreCall(model, [request], explain=True)

    def commit(self, calls: list[ScoreCall]) -> list[list[Scored] | KaireonError]:
        results = score_many(calls)
        metrics.count_decisions(results)
        return results


class BulkScoreRoute(ScoreRoute):
    """Makes up to 1,000 decisions, in order, all or nothing."""

    name, path = "score_bulk", f"{MODEL_PATH}/score/bulk"
    body, replies = traffic.BulkScoreRequest, {200: BulkDecisions}

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> ScoreCall:
        if isinstance(data, dict) and "requests" in data:
            data = {**data, "requests": _keyed(data["requests"], key)}
        requests = traffic.BulkScoreRequest.parse(data).requests
        caller.require("preview" if all(request.dry_run for request in requests) else "serve")
        return ScoreCall(model, requests, is_bulk=True)

    def reply(self, results: list[Scored]) -> tuple[BulkDecisions, int]:
        return {"decisions": results}, 200


class RespondRoute(Route):
    """Reports an outcome, and gives its receipt. It is safe to send again."""

    name = path = "respond"
    body: type[Schema] = traffic.OutcomeRequest
    replies: dict[int, Any] = {200: Receipt}

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        caller.require("serve")
        return [traffic.read_outcome(data, key)]

    def commit(self, calls: list[SentOutcomes]) -> list[OutcomeResults]:
        results = respond_many([outcome for call in calls for outcome in call])
        metrics.count_receipts(results)
        remaining = iter(results)
        return [list(islice(remaining, len(call))) for call in calls]


class BulkRespondRoute(RespondRoute):
    """Reports up to 1,000 outcomes, exactly as if they had been sent one by one."""

    name, path = "respond_bulk", "respond/bulk"
    body, replies = traffic.BulkOutcomeRequest, {200: BulkReceipts, 422: BulkReceipts}

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        caller.require("serve")
        items = _keyed(traffic.BulkOutcomeRequest.parse(data).outcomes, key)
        return [traffic.read_outcome(item) for item in items]

    def reply(self, results: OutcomeResults) -> tuple[BulkReceipts, int]:
        errors: list[ItemError] = [
            {"index": index, "error": problem(result)}
            for index, result in enumerate(results)
            if isinstance(result, KaireonError)
        ]
        reply: BulkReceipts = {
            "processed": len(results),
            "succeeded": len(results) - len(errors),
            "failed": len(errors),
            "results": [None if isinstance(result, KaireonError) else result for result in results],
            "errors": errors,
        }
        return reply, 200 if reply["succeeded"] else 422


class BeaconRoute(RespondRoute):
    """Reports one of the model's beaconOutcomes from a browser, with no key."""

    name = path = "beacon"
    body, replies = traffic.Beacon, {204: None}
    keyless = True

    def read(self, caller: Caller, model: str, data: Any, key: str | None) -> SentOutcomes:
        return [traffic.KeylessOutcome.parse(traffic.Beacon.parse(data).model_dump(by_alias=True))]

    def reply(self, results: OutcomeResults) -> tuple[None, int]:
        result_or_raise(results[0])
        return None, 204


ROUTES = (ScoreRoute(), RespondRoute(), BulkScoreRoute(), BulkRespondRoute(), BeaconRoute())
_PATTERNS = [(re.compile(f"/api/v1/{route.path}/?"), route) for route in ROUTES]


def find_route(path: str) -> tuple[Route | None, str]:
    """The route at a path, and the model that the path names."""
    for pattern, route in _PATTERNS:
        if match := pattern.fullmatch(path):
            return route, match.groupdict().get("id", "")
    return None, ""


def _keyed(items: Any, header_key: str | None) -> Any:
    """A bulk call's Idempotency-Key gives each item without a key one of its own, by its position."""
    if not header_key or not isinstance(items, list):
        return items
    return [traffic.with_header_key(item, f"{header_key}[{index}]") for index, item in enumerate(items)]


def result_or_raise(result: Any) -> Any:
    """A commit gives each failure as a value, so that the other calls in it can succeed."""
    if isinstance(result, Exception):
        raise result
    return result


def cors_headers(origin: str | None) -> dict[str, str]:
    """Lets any page post a beacon.

    sendBeacon always sends credentials, and browsers then refuse `*`. The route reads no cookie.
    """
    return {
        "Access-Control-Allow-Origin": origin or "*",
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Allow-Headers": "Content-Type",
        "Access-Control-Max-Age": "86400",
        "Vary": "Origin",
    }
