"""The client's calls."""

import os
import re
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack
from urllib.parse import quote, urlencode

from .bodies import as_json, camel, camel_name, outcome_body, read, read_receipts, tracked_body
from .fallbacks import Fallbacks
from .forks import PerProcess
from .reports import logger
from .shapes import (
    ApiError,
    ArmFields,
    Decision,
    EventPage,
    Json,
    Outcome,
    OutcomeFields,
    RankedList,
    Receipt,
    RecommendRequest,
    RetireFields,
    RetractFields,
    ScoreRequest,
    Unavailable,
)
from .stores import Spool
from .tracker import Tracker
from .transport import Transport


class Client:
    """Calls a Kaireon server. Threads, and forked processes, can share one.

    `score_timeout` limits `score` and `recommend`, and `timeout` any other call. Both are in seconds, and
    include retries. While the service is down, one call with a fallback tries it every `probe_seconds`.
    Up to `backlog` tracked outcomes wait in the folder `spool`, and as many in memory.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        score_timeout: float = 1,
        timeout: float = 15,
        retries: int = 3,
        probe_seconds: float = 5,
        spool: str | os.PathLike[str] | None = None,
        backlog: int = 100_000,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        if not (isinstance(key, str) and re.fullmatch("[ -~]+", key.strip())):
            raise ValueError("key must be the whole API key, as a string of ASCII characters")
        if backlog < 1:
            raise ValueError("backlog must be at least 1")
        self.url, self.score_timeout, self.timeout, self.retries = url, score_timeout, timeout, retries
        self._transport, self._fallbacks = Transport(key.strip()), Fallbacks(probe_seconds)
        bulk_url, owner = self._url("respond/bulk"), weakref.ref(self)
        send = partial(self._transport.call, "POST", bulk_url, repeatable=True, seconds=timeout, retries=0)
        folder = None if spool is None else Spool.folder_for(spool, bulk_url, key.strip())
        self._tracker = PerProcess(partial(Tracker, send, folder, backlog, owner))
        if folder:
            self._tracker.get().wake()  # to deliver what earlier clients left

    def score(self, model: str, *, fallback: str | None = None, **request: Unpack[ScoreRequest]) -> Decision:
        """Chooses an offer. It gives `fallback` if the service is down or has no offer, or else raises."""

        def ask() -> list[Decision]:
            path, repeatable = _path(model, "score"), _repeatable(request)
            return [read(Decision, self._call("POST", path, camel(request), repeatable, self.score_timeout))]

        return self._fallbacks.decide(model, ask, None if fallback is None else [fallback])[0]

    def score_bulk(
        self, model: str, requests: Iterable[ScoreRequest], *, fallback: str | None = None
    ) -> list[Decision]:
        """Up to 1,000 decisions, in order, all or nothing.

        It always tries the service, and raises `no_eligible_offer` even with a fallback.
        """
        items = list(requests)
        if not items:
            return []

        def ask() -> list[Decision]:
            body = {"requests": [camel(item) for item in items]}
            reply = self._call("POST", _path(model, "score/bulk"), body, all(map(_repeatable, items)))
            return [read(Decision, decision) for decision in reply["decisions"]]

        return self._fallbacks.decide(
            model, ask, None if fallback is None else [fallback] * len(items), bulk=True
        )

    def recommend(
        self,
        model: str | None = None,
        *,
        fallback: Sequence[str] | None = None,
        **request: Unpack[RecommendRequest],
    ) -> RankedList:
        """Ranks offers. It gives those in `fallback` if the service is down or has none, or else raises."""
        if isinstance(fallback, str):
            raise TypeError(f"fallback must be a list of offers, such as [{fallback!r}].")
        reply: Json = {}

        def ask() -> list[Decision]:
            body = camel({"model_key": model, **request})
            reply.update(self._call("POST", "recommend", body, _repeatable(request), self.score_timeout))
            return [read(Decision, slot) for slot in reply["decisions"]]

        slots = self._fallbacks.decide(model, ask, fallback)
        if reply:
            return read(RankedList, reply | {"decisions": tuple(slots)})
        return RankedList(
            tuple(replace(slot, rank=rank) for rank, slot in enumerate(slots, 1)), fallback=True
        )

    def track(
        self,
        decision: Decision | RankedList | str | None,
        outcome: str | None = None,
        **fields: Unpack[OutcomeFields],
    ) -> None:
        """Like `respond`, but it returns at once, and a thread delivers. Only bad arguments raise."""
        self._tracker.get().put(tracked_body({"decision": decision, "outcome": outcome, **fields}))

    def track_by_customer(self, outcome: str | None = None, **fields: Unpack[OutcomeFields]) -> None:
        """Likewise for `respond_by_customer`. Without an `idempotency_key`, each call is a new outcome."""
        self._tracker.get().put(tracked_body({"outcome": outcome, **fields}))

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until the server has answered for all that was tracked so far. False if the time ran out."""
        return self._tracker.get().flush(self.timeout if timeout is None else timeout)

    @property
    def lost(self) -> int:
        """How many tracked outcomes this process has given up, because they were refused or had no room."""
        return self._tracker.get().lost

    def respond(
        self,
        decision: Decision | RankedList | str | None,
        outcome: str | None = None,
        **fields: Unpack[OutcomeFields],
    ) -> Receipt | None:
        """Reports an outcome or measures for a decision or its id. For a fallback, it sends nothing."""
        body = outcome_body({"decision": decision, "outcome": outcome, **fields})
        return None if body is None else read(Receipt, self._call("POST", "respond", body, True))

    def respond_by_customer(self, outcome: str | None = None, **fields: Unpack[OutcomeFields]) -> Receipt:
        """Reports by `customer_id`, `offer_id` and `idempotency_key`, when the decision was not kept."""
        return read(Receipt, self._call("POST", "respond", camel({"outcome": outcome, **fields}), True))

    def respond_bulk(self, outcomes: Iterable[Outcome]) -> list[Receipt | ApiError | None]:
        """Reports up to 1,000 outcomes. Returns a receipt or an error for each, or None for a fallback."""
        bodies = [outcome_body(outcome) for outcome in outcomes]
        sent = [index for index, body in enumerate(bodies) if body is not None]
        results: list[Receipt | ApiError | None] = [None] * len(bodies)
        if sent:
            reply = self._call("POST", "respond/bulk", {"outcomes": [bodies[i] for i in sent]}, True)
            for index, result in zip(sent, read_receipts(reply), strict=True):
                results[index] = result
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
            reply = self.request("GET", f"algorithm-models?{urlencode(camel(query))}")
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
        return self.request("POST", _path(model, "arms"), camel({"offer_id": offer_id, **fields}))

    def change_arm(self, model: str, offer_id: str | int, **fields: Unpack[ArmFields]) -> Json:
        """Changes the fields that are given. None removes a value. Needs an editor key."""
        body = {camel_name(name): value for name, value in fields.items()}
        return self.request("PATCH", _arm_path(model, offer_id), body)

    def release_arm(self, model: str, offer_id: str | int) -> Json:
        """Serves an arm again that a guardrail has withheld, or that was retired. Needs an editor key."""
        return self.request("PATCH", _arm_path(model, offer_id), {"status": "active"})

    def retire_arms(self, model: str, **filters: Unpack[RetireFields]) -> Json:
        """Retires the active arms that match every filter. Needs an editor key."""
        return self.request("POST", _path(model, "retire-arms"), camel(filters))

    def finish(self, model: str, offer_id: str | int | None = None) -> Json:
        """Ships `offer_id`, or else the best offer, and returns the model. Needs an editor key."""
        return self._call("POST", _path(model, "finish"), camel({"offer_id": offer_id}), True)

    def reopen(self, model: str) -> Json:
        """Makes a finished model active again. Needs an editor key."""
        return self._call("PATCH", _path(model), {"status": "active"}, True)

    def retract(self, model: str, **filters: Unpack[RetractFields]) -> Json:
        """Takes the decisions that match every filter out of the counts. Needs an admin key."""
        body = {{"start": "from", "end": "to"}.get(name, name): value for name, value in filters.items()}
        return self.request("POST", _path(model, "retractions"), camel(body))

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
        for step in self._event_steps(model, after, limit, poll_seconds):
            if isinstance(step, EventPage):
                yield step
            else:
                time.sleep(step)

    def _event_steps(
        self, model: str | None, after: str | None, limit: int, poll_seconds: float | None
    ) -> Iterator[EventPage | float]:
        """The pages, and between them the seconds to pause."""
        while True:
            query = urlencode(camel({"after": after, "limit": limit, "model_key": model}))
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
            yield poll_seconds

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
        """Gives tracked outcomes 5 s to be delivered, or 0.5 s if all are spooled, and closes connections."""
        self._tracker.get().close()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, method: str, path: str, body: Json | None, repeatable: bool, seconds: float | None = None
    ) -> Any:
        data, seconds = None if body is None else as_json(body), seconds or self.timeout
        return self._transport.call(
            method, self._url(path), data, repeatable=repeatable, seconds=seconds, retries=self.retries
        )

    def _url(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/api/v1/{path.lstrip('/')}"


def _path(model: str, call: str = "") -> str:
    return f"algorithm-models/{quote(model, safe='')}/{call}"


def _arm_path(model: str, offer_id: str | int) -> str:
    return _path(model, f"arms/{quote(str(offer_id), safe='')}")


def _repeatable(request: ScoreRequest) -> bool:
    return bool(request.get("idempotency_key") or request.get("dry_run"))
