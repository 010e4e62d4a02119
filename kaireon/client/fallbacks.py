"""When a call gives its fallback, and what the fallback carries."""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from logging import WARNING

from .forks import PerProcess
from .reports import Reports
from .shapes import ApiError, Decision, Unavailable

#: Refusals that come from a model's state, and not from a mistake in the call.
_NOT_SERVING = frozenset({"model_archived", "model_draft"})
_NOTHING_TO_SERVE = _NOT_SERVING | {"no_eligible_offer"}
_FAILURES_TO_OPEN = 3
_REMEMBERED_BYTES = 8_000_000
_ENTRY_BYTES = 400  # what an entry takes beside its text


class Fallbacks:
    def __init__(self, probe_seconds: float) -> None:
        self._breaker, self._seen, self._reports = _Breaker(probe_seconds), _SeenOffers(), Reports()

    def decide(
        self,
        model: str | None,
        ask: Callable[[], list[Decision]],
        fallback: Sequence[str] | None,
        *,
        bulk: bool = False,
    ) -> list[Decision]:
        """The decisions that `ask` gets from the service, or else one for each offer in `fallback`.

        A bulk call stays out of the pages' breaker, and its `no_eligible_offer` may concern just one visitor.
        """
        breaker, excused = (_Breaker(0), _NOT_SERVING) if bulk else (self._breaker, _NOTHING_TO_SERVE)
        if fallback is not None and not breaker.allows():
            return self._stand_ins(model, fallback, "circuit_open")
        try:
            decisions = ask()
        except ApiError as error:
            is_outage = isinstance(error, Unavailable)
            breaker.record(failed=is_outage)
            if fallback is None or not (is_outage or error.code in excused):
                raise
            self._reports.log(WARNING, error.code, "The fallback is served for %s: %s", model, error)
            return self._stand_ins(model, fallback, error.code)
        breaker.record(failed=False)
        self._seen.remember(model, decisions, keep=fallback or ())
        return decisions

    def _stand_ins(self, model: str | None, offers: Sequence[str], reason: str) -> list[Decision]:
        return [
            Decision(offer, fallback=True, fallback_reason=reason, **json.loads(self._seen.get(model, offer)))
            for offer in offers
        ]


class _Breaker:
    """A circuit breaker. It has no lock: at worst, racing threads miscount a failure or both probe."""

    def __init__(self, probe_seconds: float) -> None:
        self._probe_seconds, self._failures, self._next_probe = probe_seconds, 0, 0.0

    def allows(self) -> bool:
        if self._failures < _FAILURES_TO_OPEN:
            return True
        if (now := time.monotonic()) < self._next_probe:
            return False
        self._next_probe = now + self._probe_seconds
        return True

    def record(self, *, failed: bool) -> None:
        self._next_probe = time.monotonic() + self._probe_seconds
        self._failures = self._failures + 1 if failed else 0


class _SeenOffers:
    """The latest offers' labels and payloads. They are kept as JSON, which no caller can change."""

    def __init__(self) -> None:
        self._texts: OrderedDict[tuple[str | None, str], str] = OrderedDict()
        self._bytes, self._lock = 0, PerProcess(threading.RLock)

    def get(self, model: str | None, offer: str) -> str:
        with self._lock.get():
            return self._texts.get((model, str(offer)), "{}")

    def remember(self, model: str | None, decisions: list[Decision], keep: Sequence[str]) -> None:
        """The offers in `keep` count as just seen, so that a large catalogue does not push them out."""
        with self._lock.get():
            for offer, decision in {each.offer_id: each for each in decisions}.items():
                text = json.dumps({"label": decision.label, "payload": decision.payload})
                if earlier := self._texts.get((model, offer)):
                    self._bytes -= len(earlier) + _ENTRY_BYTES
                self._texts[model, offer] = text
                self._texts.move_to_end((model, offer))
                self._bytes += len(text) + _ENTRY_BYTES
            for offer in map(str, set(keep)):
                if (model, offer) in self._texts:
                    self._texts.move_to_end((model, offer))
            while self._bytes > _REMEMBERED_BYTES:
                self._bytes -= len(self._texts.popitem(last=False)[1]) + _ENTRY_BYTES
