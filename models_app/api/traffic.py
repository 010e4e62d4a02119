"""Score and respond, apart from how a request arrives: the front and the Django views both run these."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from models_app.api import metrics
from models_app.api.auth import Caller
from models_app.api.errors import Problem, problem
from models_app.errors import Invalid, KaireonError
from models_app.schemas.traffic import (
    Beacon,
    BulkOutcomeRequest,
    BulkScoreRequest,
    InvalidOutcome,
    KeylessOutcome,
    OutcomeRequest,
    ScoreRequest,
    read_outcome,
    with_header_key,
)
from models_app.serving.respond import Receipt, respond_many
from models_app.serving.score import ScoreCall, Scored, score_many

Reports = Sequence[OutcomeRequest | InvalidOutcome]
Receipts = list[Receipt | KaireonError]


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


class Incoming(NamedTuple):
    caller: Caller
    model: str
    data: Any
    header_key: str | None


@dataclass(frozen=True)
class Route:
    """`read` turns a request into work, `commit` does any number of those at once, `reply` answers one."""

    name: str
    path: str
    read: Callable[[Incoming], Any]
    commit: Callable[[list[Any]], list[Any]]
    reply: Callable[[Any], tuple[Any, int]]
    keyless: bool = False


def commit_scores(calls: list[ScoreCall]) -> list[list[Scored] | KaireonError]:
    results = score_many(calls)
    metrics.count_decisions(results)
    return results


def commit_reports(calls: list[Reports]) -> list[Receipts]:
    receipts = respond_many([report for call in calls for report in call])
    metrics.count_receipts(receipts)
    remaining = iter(receipts)
    return [list(islice(remaining, len(call))) for call in calls]


def _read_score(incoming: Incoming) -> ScoreCall:
    request = ScoreRequest.parse(with_header_key(incoming.data, incoming.header_key))
    incoming.caller.require("preview" if request.dry_run else "serve")
    return ScoreCall(incoming.model, [request], explain=True)


def _read_scores(incoming: Incoming) -> ScoreCall:
    data = incoming.data
    if isinstance(data, dict) and "requests" in data:
        data = {**data, "requests": _keyed(data["requests"], incoming.header_key)}
    requests = BulkScoreRequest.parse(data).requests
    incoming.caller.require("preview" if all(request.dry_run for request in requests) else "serve")
    return ScoreCall(incoming.model, requests, is_bulk=True)


def _read_report(incoming: Incoming) -> Reports:
    incoming.caller.require("serve")
    return [read_outcome(incoming.data, incoming.header_key)]


def _read_reports(incoming: Incoming) -> Reports:
    incoming.caller.require("serve")
    return [
        read_outcome(item)
        for item in _keyed(BulkOutcomeRequest.parse(incoming.data).outcomes, incoming.header_key)
    ]


def _read_beacon(incoming: Incoming) -> Reports:
    return [KeylessOutcome.parse(Beacon.parse(incoming.data).model_dump(by_alias=True))]


def _keyed(items: Any, header_key: str | None) -> Any:
    """A bulk call's Idempotency-Key gives each item without a key one of its own, by its position."""
    if not header_key or not isinstance(items, list):
        return items
    return [with_header_key(item, f"{header_key}[{index}]") for index, item in enumerate(items)]


def sure(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def _reply_receipts(receipts: Receipts) -> tuple[BulkReceipts, int]:
    errors: list[ItemError] = [
        {"index": index, "error": problem(result)}
        for index, result in enumerate(receipts)
        if isinstance(result, KaireonError)
    ]
    reply: BulkReceipts = {
        "processed": len(receipts),
        "succeeded": len(receipts) - len(errors),
        "failed": len(errors),
        "results": [None if isinstance(result, KaireonError) else result for result in receipts],
        "errors": errors,
    }
    return reply, 200 if reply["succeeded"] else 422


def _reply_beacon(receipts: Receipts) -> tuple[None, int]:
    sure(receipts[0])
    return None, 204


MODEL_PATH = "algorithm-models/(?P<id>[^/]+)"
SCORE = Route("score", f"{MODEL_PATH}/score", _read_score, commit_scores, lambda found: (found[0], 200))
SCORE_BULK = Route(
    "score_bulk",
    f"{MODEL_PATH}/score/bulk",
    _read_scores,
    commit_scores,
    lambda found: ({"decisions": found}, 200),
)
RESPOND = Route("respond", "respond", _read_report, commit_reports, lambda found: (sure(found[0]), 200))
RESPOND_BULK = Route("respond_bulk", "respond/bulk", _read_reports, commit_reports, _reply_receipts)
BEACON = Route("beacon", "beacon", _read_beacon, commit_reports, _reply_beacon, keyless=True)
#: Who a keyless route's requests come from.
BROWSER = Caller("browser", "client")

ROUTES = (SCORE, RESPOND, SCORE_BULK, RESPOND_BULK, BEACON)
_PATTERNS = [(re.compile(f"/api/v1/{route.path}/?"), route) for route in ROUTES]


def find_route(path: str) -> tuple[Route | None, str]:
    """The route at a path, and the model that the path names."""
    for pattern, route in _PATTERNS:
        if match := pattern.fullmatch(path):
            return route, match.groupdict().get("id", "")
    return None, ""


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


def check_no_query(query: bytes | str) -> None:
    # Ignoring ?dryRun=true would store a decision.
    if query:
        raise Invalid("This call takes no query string. Send its fields in the JSON body.")
