"""A client for Kaireon's API. It needs only urllib3. Threads, and forked processes, can share one.

client = Client("http://127.0.0.1:8000", key)
decision = client.score("headline", customer_id="c-17", fallback="control")
show(decision.offer_id)
client.respond(decision, "click")
"""

import http.client
import io
import json
import logging
import os
import random
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote, urlencode

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError

__all__ = [
    "ApiError",
    "Client",
    "Decision",
    "EventPage",
    "Outcome",
    "RankedList",
    "Receipt",
    "ScoreRequest",
    "Unavailable",
]

Json = dict[str, Any]
logger = logging.getLogger(__name__)


class ApiError(Exception):
    """A call that failed. `code` is for programs, and `message` names the cause."""

    def __init__(self, code: str, message: str, status: int | None = None) -> None:
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Unavailable(ApiError):
    """The service gave no answer in time, or failed. The request may or may not have taken effect."""


@dataclass(frozen=True)
class Decision:
    """The offer to show. A fallback or a dry run has no `recommendation_id`: nothing was decided."""

    offer_id: str
    recommendation_id: str | None = None
    propensity: float | None = None
    score: float | None = None
    explored: bool = False
    epsilon: float | None = None
    explanations: list[Json] = field(default_factory=list, hash=False, repr=False)
    fallback: bool = False
    label: str = ""
    payload: Any = field(default=None, hash=False)
    holdout: bool = False
    rank: int | None = None  # in its list
    #: For a dry run: why each other offer was not eligible.
    excluded: dict[str, str] = field(default_factory=dict, hash=False, repr=False)


@dataclass(frozen=True)
class RankedList:
    """The offers to show, from the top. Report on a slot's own decision, or on this id with a `rank`."""

    decisions: tuple[Decision, ...]
    recommendation_id: str | None = None
    holdout: bool = False
    fallback: bool = False


@dataclass(frozen=True)
class Receipt:
    status: Literal["recorded", "duplicate", "ignored"]
    reason: str | None
    matched_by: str
    interaction_id: str
    recommendation_id: str
    model_key: str
    offer_id: str
    reward: float


@dataclass(frozen=True)
class EventPage:
    """One page of the feed, as the API's JSON. Store `cursor` in the same transaction as the events."""

    events: list[Json]
    cursor: str
    has_more: bool


class ScoreRequest(TypedDict, total=False):
    customer_id: str | int | None
    offer_ids: Sequence[str | int] | None
    attributes: Json | None
    idempotency_key: str | None
    dry_run: bool
    limit: int


class RecommendRequest(ScoreRequest, total=False):
    """`limit` is the number of slots."""

    exclude_offers: Sequence[str | int] | None
    channel: str | None
    channel_id: str | None
    placement: str | None
    session_id: str | None
    context: Json | None


class OutcomeFields(TypedDict, total=False):
    rank: int | None
    reward: float | None
    conversion_value: float | None
    measures: dict[str, float | None] | None
    timestamp: datetime | str | None
    idempotency_key: str | None
    customer_id: str | int | None
    offer_id: str | int | None
    model_key: str | None
    channel_id: str | None
    placement_id: str | None
    creative_id: str | None
    direction: str | None
    context: Json | None
    outcome_details: Json | None
    attributes: Json | None


class Outcome(OutcomeFields, total=False):
    """An item of `respond_bulk`. Leave `decision` out to name it by customer."""

    decision: Decision | RankedList | str | None
    outcome: str | None


class ArmFields(TypedDict, total=False):
    """An arm's optional fields. In `change_arm`, None clears a field."""

    label: str | None
    payload: Any
    features: Mapping[str, str | bool | float | None] | None
    audience: Json | None
    limits: Sequence[Json] | None  # as the API spells them: of, max, seconds and perCustomer
    starts_at: datetime | str | None
    ends_at: datetime | str | None
    weight: float | None


class RetireFields(TypedDict, total=False):
    offer_ids: Sequence[str | int] | None
    keep: Sequence[str | int] | None
    max_pulls: int | None
    dry_run: bool


class RetractFields(TypedDict, total=False):
    start: datetime | str | None
    end: datetime | str | None
    customer_ids: list[str] | None
    browser_addresses: list[str] | None
    offer_ids: list[str] | None
    recommendation_ids: list[str] | None
    dry_run: bool


class Client:
    """Calls a Kaireon server.

    `score_timeout` limits `score` and `recommend`, and `timeout` any other call. Both are in seconds, and
    include retries.
    """

    def __init__(
        self, url: str, key: str, *, score_timeout: float = 1, timeout: float = 15, retries: int = 3
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        self.url, self.score_timeout, self.timeout, self.retries = url, score_timeout, timeout, retries
        self._headers = {"Authorization": f"Bearer {key.strip()}", "Content-Type": "application/json"}
        self._pool, self._process = _new_pool(), os.getpid()

    def score(self, model: str, *, fallback: str | None = None, **request: Unpack[ScoreRequest]) -> Decision:
        """Chooses an offer. If the service is down it gives `fallback`, or raises Unavailable without one."""
        try:
            body, repeatable = _camel(request), _repeatable(request)
            return _read(
                Decision, self._call("POST", _path(model, "score"), body, repeatable, self.score_timeout)
            )
        except Unavailable as error:
            return _fall_back(fallback, error)

    def score_bulk(
        self, model: str, requests: Iterable[ScoreRequest], *, fallback: str | None = None
    ) -> list[Decision]:
        """Up to 1,000 decisions, in order, all or nothing."""
        items = list(requests)
        if not items:
            return []
        body = {"requests": [_camel(item) for item in items]}
        try:
            reply = self._call("POST", _path(model, "score/bulk"), body, all(map(_repeatable, items)))
        except Unavailable as error:
            return [_fall_back(fallback, error)] * len(items)
        return [_read(Decision, decision) for decision in reply["decisions"]]

    def recommend(
        self,
        model: str | None = None,
        *,
        fallback: Sequence[str] | None = None,
        **request: Unpack[RecommendRequest],
    ) -> RankedList:
        """Ranks offers. If the service is down it gives the offers in `fallback`, or raises Unavailable."""
        body = _camel({"model_key": model, **request})
        try:
            reply = self._call("POST", "recommend", body, _repeatable(request), self.score_timeout)
        except Unavailable as error:
            _allow_fallback(fallback, error)
            slots = (
                Decision(offer, fallback=True, rank=rank) for rank, offer in enumerate(fallback or (), 1)
            )
            return RankedList(tuple(slots), fallback=True)
        return _read(
            RankedList, reply | {"decisions": tuple(_read(Decision, slot) for slot in reply["decisions"])}
        )

    def respond(
        self,
        decision: Decision | RankedList | str | None,
        outcome: str | None = None,
        **fields: Unpack[OutcomeFields],
    ) -> Receipt | None:
        """Reports an outcome or measures for a decision or its id. For a fallback, it sends nothing."""
        body = _outcome_body({"decision": decision, "outcome": outcome, **fields})
        return None if body is None else _read(Receipt, self._call("POST", "respond", body, True))

    def respond_by_customer(self, outcome: str | None = None, **fields: Unpack[OutcomeFields]) -> Receipt:
        """Reports by `customer_id`, `offer_id` and `idempotency_key`, when the decision was not kept."""
        return _read(Receipt, self._call("POST", "respond", _camel({"outcome": outcome, **fields}), True))

    def respond_bulk(self, outcomes: Iterable[Outcome]) -> list[Receipt | ApiError | None]:
        """Reports up to 1,000 outcomes. Returns a receipt or an error for each, or None for a fallback."""
        bodies = [_outcome_body(outcome) for outcome in outcomes]
        sent = [index for index, body in enumerate(bodies) if body is not None]
        results: list[Receipt | ApiError | None] = [None] * len(bodies)
        if sent:
            reply = self._call("POST", "respond/bulk", {"outcomes": [bodies[i] for i in sent]}, True)
            errors = {failure["index"]: ApiError(**failure["error"]) for failure in reply["errors"]}
            for position, (index, receipt) in enumerate(zip(sent, reply["results"], strict=True)):
                results[index] = errors.get(position) or _read(Receipt, receipt)
        return results

    def create_model(self, body: Json) -> Json:
        """Creates a model. `body` and the result are the API's own JSON."""
        return self.request("POST", "algorithm-models", body)

    def models(
        self, *, search: str | None = None, status: str | None = None, model_type: str | None = None
    ) -> Iterator[Json]:
        """Each model's summary, newest first. `get_model` gives its settings and arms."""
        query = {
            "view": "summary",
            "limit": 100,
            "search": search,
            "status": status,
            "model_type": model_type,
        }
        while True:
            reply = self.request("GET", f"algorithm-models?{urlencode(_camel(query))}")
            yield from reply["data"]
            if not reply["pagination"]["hasMore"]:
                return
            query["cursor"] = reply["pagination"]["cursor"]

    def get_model(self, model: str) -> Json:
        return self.request("GET", _path(model))

    def change_factors(self, model: str, factors: Mapping[str, Sequence[Any] | None]) -> Json:
        """Gives these parts of a layout their values, and returns the model. Needs an editor key."""
        return self._call("PATCH", _path(model), {"factors": dict(factors)}, True)

    def health(self, model: str) -> Json:
        return self.request("GET", _path(model, "health"))

    def add_arm(self, model: str, offer_id: str | int, **fields: Unpack[ArmFields]) -> Json:
        """Adds an arm. Needs an editor key."""
        return self.request("POST", _path(model, "arms"), _camel({"offer_id": offer_id, **fields}))

    def change_arm(self, model: str, offer_id: str | int, **fields: Unpack[ArmFields]) -> Json:
        """Changes the fields that are given. Needs an editor key."""
        body = {_camel_name(name): value for name, value in fields.items()}
        return self.request("PATCH", _arm_path(model, offer_id), body)

    def release_arm(self, model: str, offer_id: str | int) -> Json:
        """Serves an arm again that a guardrail has withheld, or that was retired. Needs an editor key."""
        return self.request("PATCH", _arm_path(model, offer_id), {"status": "active"})

    def retire_arms(self, model: str, **filters: Unpack[RetireFields]) -> Json:
        """Retires the active arms that match every filter. Needs an editor key."""
        return self.request("POST", _path(model, "retire-arms"), _camel(filters))

    def finish(self, model: str, offer_id: str | int | None = None) -> Json:
        """Ships `offer_id`, or else the best offer, and returns the model. Needs an editor key."""
        return self._call("POST", _path(model, "finish"), _camel({"offer_id": offer_id}), True)

    def reopen(self, model: str) -> Json:
        """Makes a finished model active again. Needs an editor key."""
        return self._call("PATCH", _path(model), {"status": "active"}, True)

    def retract(self, model: str, **filters: Unpack[RetractFields]) -> Json:
        """Takes the decisions that match every filter out of the counts. Needs an admin key."""
        body = {{"start": "from", "end": "to"}.get(name, name): value for name, value in filters.items()}
        return self.request("POST", _path(model, "retractions"), _camel(body))

    def repairs(self, model: str) -> list[Json]:
        """The latest resets, restores and imports, newest first."""
        return list(self.request("GET", _path(model, "repairs"))["data"])

    def undo_repair(self, model: str, repair_id: str, *, dry_run: bool = False) -> Json:
        """Undoes one of `repairs`, as if it had never happened. Needs an admin key."""
        return self.request(
            "POST", _path(model, f"repairs/{quote(repair_id, safe='')}/undo"), {"dryRun": dry_run}
        )

    def events(
        self,
        model: str | None = None,
        *,
        after: str | None = None,
        limit: int = 1000,
        poll_seconds: float | None = None,
    ) -> Iterator[EventPage]:
        """Follows the feed from a page's cursor, or from its start, until it has caught up.

        With `poll_seconds` it goes on for ever, and waits out a service that is unavailable.
        """
        while True:
            query = urlencode(_camel({"after": after, "limit": limit, "model_key": model}))
            try:
                reply = self.request("GET", f"events?{query}")
            except Unavailable as error:
                if poll_seconds is None:
                    raise
                logger.warning("Kaireon is unavailable, so the feed waits: %s", error)
            else:
                after, has_more = reply["pagination"]["cursor"], reply["pagination"]["hasMore"]
                yield EventPage(reply["data"], str(after), has_more)
                if has_more:
                    continue
            if poll_seconds is None:
                return
            time.sleep(poll_seconds)

    def repaired_decisions(self, event: Json) -> Iterator[Json]:
        """The decisions that a repair in the feed changed, as they are now."""
        cursor = "0" if event["decisions"] else None
        while cursor:
            reply = self.request("GET", f"events/{quote(event['id'], safe='')}/decisions?cursor={cursor}")
            yield from reply["data"]
            cursor = reply["pagination"]["cursor"]

    def request(self, method: str, path: str, body: Json | None = None) -> Any:
        """Makes any other call under /api/v1/. Only a GET is retried if it may have reached the server."""
        return self._call(method, path, body, method.upper() == "GET")

    def close(self) -> None:
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, method: str, path: str, body: Json | None, repeatable: bool, seconds: float | None = None
    ) -> Any:
        """`repeatable` says that sending the request twice has the same effect as sending it once."""
        url = f"{self.url.rstrip('/')}/api/v1/{path.lstrip('/')}"
        data = None if body is None else json.dumps(body, default=_encode).encode()
        deadline, attempt = time.monotonic() + (seconds or self.timeout), 0
        while True:
            try:
                return self._send(method, url, data, deadline)
            except Unavailable as error:
                pause = 0.05 * 3**attempt * random.uniform(0.5, 1.5)
                harmless = repeatable or error.code in ("unreachable", "overloaded")
                if not harmless or attempt >= self.retries or time.monotonic() + pause >= deadline:
                    raise
            time.sleep(pause)
            attempt += 1

    def _send(self, method: str, url: str, data: bytes | None, deadline: float) -> Any:
        if self._process != os.getpid():
            # After a fork, open connections are the parent's too, and each would read the other's replies.
            self._pool, self._process = _new_pool(), os.getpid()
        _DEADLINE.set(deadline)
        timeout = max(deadline - time.monotonic(), 0.001)
        try:
            reply = self._pool.request(method, url, body=data, headers=self._headers, timeout=timeout)
        except HTTPError as error:
            # A refused connection is a ConnectTimeoutError too. After either, nothing was sent.
            code = "unreachable" if isinstance(error, ConnectTimeoutError) else "no_reply"
            raise Unavailable(code, str(error)) from error
        if reply.status == 204:
            return None
        try:
            content = reply.json()
            if reply.status < 300 or "results" in content:
                return content
            code, message = content["error"]["code"], content["error"]["message"]
        except (ValueError, TypeError, KeyError):
            code, message = "bad_reply", f"The reply, HTTP {reply.status}, is not Kaireon's. Check the URL."
        raise (Unavailable if reply.status >= 500 or reply.status == 429 else ApiError)(
            code, message, reply.status
        )


# urllib3's timeout restarts at each read, and omits the DNS lookup. The classes below enforce one deadline.
_DEADLINE: ContextVar[float] = ContextVar("deadline")
_PIECE_BYTES = 16_384  # one TLS record


def _seconds_left() -> float:
    seconds = _DEADLINE.get() - time.monotonic()
    if seconds <= 0:
        raise TimeoutError("timed out")
    return seconds


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, file: Any) -> None:
        self._sock, self._file = sock, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._sock.settimeout(_seconds_left())
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    response_class = _Response

    def connect(self) -> None:
        """Connects in a thread, so that the deadline also covers the DNS lookup, which cannot time out."""
        connect, connected = super().connect, futures.Future[None]()

        def run() -> None:
            try:
                connect()
                connected.set_result(None)
            except Exception as error:
                connected.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            connected.result(_seconds_left())
        except TimeoutError:
            raise ConnectTimeoutError(f"No connection to {self.host} was made in time.") from None

    def send(self, data: Any) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            if self.sock is None:
                self.connect()
            self.sock.settimeout(_seconds_left())
            super().send(data[start : start + _PIECE_BYTES])


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


def _new_pool() -> urllib3.PoolManager:
    pool = urllib3.PoolManager(maxsize=32, retries=False)
    pool.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pool


def _path(model: str, call: str = "") -> str:
    return f"algorithm-models/{quote(model, safe='')}/{call}"


def _arm_path(model: str, offer_id: str | int) -> str:
    return _path(model, f"arms/{quote(str(offer_id), safe='')}")


def _repeatable(request: ScoreRequest) -> bool:
    return bool(request.get("idempotency_key") or request.get("dry_run"))


def _allow_fallback(fallback: object, error: Unavailable) -> None:
    if fallback is None:
        raise error
    logger.warning("Kaireon is unavailable, so the fallback is served: %s", error)


def _fall_back(offer_id: str | None, error: Unavailable) -> Decision:
    _allow_fallback(offer_id, error)
    return Decision(offer_id or "", fallback=True)


def _outcome_body(outcome: Outcome) -> Json | None:
    body = _camel(outcome)
    if "decision" not in outcome:
        return body
    decision = body.pop("decision", None)
    named = decision.recommendation_id if isinstance(decision, Decision | RankedList) else decision
    # A fallback has no id. If sent, its outcome could be matched by customer to an unrelated decision.
    return {**body, "recommendationId": named} if named else None


def _camel(fields: Mapping[str, Any]) -> Json:
    return {_camel_name(name): value for name, value in fields.items() if value is not None}


def _camel_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def _read(kind: Any, reply: Json) -> Any:
    names = {name: _camel_name(name) for name in kind.__dataclass_fields__}
    return kind(**{name: reply[camel] for name, camel in names.items() if camel in reply})


def _encode(value: Any) -> str | float:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):  # as a cost often is
        return float(value)
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")
