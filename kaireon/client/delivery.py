"""One round of delivery: sends the waiting outcomes in bulk, oldest first, and removes what is answered."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from logging import ERROR, WARNING
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from .bodies import read_receipts
from .reports import Reports, logger
from .shapes import ApiError, Json, Receipt
from .stores import Memory, Spool, Store, name_bound

_BATCH_ITEMS, _BATCH_BYTES = 500, 500_000
_RECOUNT_SECONDS = 5
#: Outcomes of another key are taken up if they are older than this, or than the client.
_LEFT_BEHIND_SECONDS = 60


class _Item(NamedTuple):
    name: str
    store: Store
    data: bytes
    body: Json


class Delivery:
    def __init__(self, send: Callable[[bytes], Any], folder: Path | None, backlog: int) -> None:
        self._send, self._reports, self._born = send, Reports(), name_bound()
        self.memory, self.spool = Memory(backlog), Spool(folder, backlog) if folder else None
        self.given_up = 0
        #: Other keys' outcomes up to this name have been tried, and when to look for more.
        self._adopted_until, self._next_adoption = "", 0.0
        self._is_complete = True

    def run(self) -> bool:
        """Whether all that waited at the start was dealt with. Raises if the server could not take it."""
        spool = self.spool
        with spool.turn() if spool else nullcontext(True) as has_turn:
            self._is_complete, until = has_turn, ""
            waiting: list[tuple[str, Store]] = [(name, self.memory) for name in self.memory.names()]
            if spool and has_turn:
                waiting += self._listed(spool)
                if time.monotonic() >= self._next_adoption:
                    until = max(self._born, name_bound(_LEFT_BEHIND_SECONDS))
                    waiting += self._left_behind(spool, until)
            elif spool and time.monotonic() > spool.counted_at + _RECOUNT_SECONDS:
                self._listed(spool)
            for batch in self._batches(sorted(waiting, key=itemgetter(0))):
                self._deliver(batch)
            if until:
                self._adopted_until, self._next_adoption = until, time.monotonic() + _LEFT_BEHIND_SECONDS
        return self._is_complete

    def _listed(self, spool: Spool) -> list[tuple[str, Store]]:
        try:
            return [(name, spool) for name in spool.names()]
        except OSError as error:
            self._cannot_read(spool, error)
            return []

    def _left_behind(self, spool: Spool, until: str) -> list[tuple[str, Store]]:
        try:
            others = [Spool(folder, 0) for folder in spool.neighbours()]
        except OSError:
            return []
        found, old = list[tuple[str, Store]](), name_bound(_LEFT_BEHIND_SECONDS)
        for other in others:
            listed = self._listed(other)
            if other.has_url_of(spool):
                found += listed
            elif any(name < old for name, _ in listed):
                self._leave(other, "URL")
        return [(name, store) for name, store in found if self._adopted_until < name < until]

    def _cannot_read(self, store: Store, error: OSError) -> None:
        if store is self.spool and self.spool.count > 0:
            self._is_complete = False
        self._reports.log(ERROR, "unreadable", "The spool cannot be read: %s", error)

    def _batches(self, waiting: list[tuple[str, Store]]) -> Iterator[list[_Item]]:
        batch, size = list[_Item](), 0
        for name, store in waiting:
            if item := self._read(name, store):
                batch.append(item)
                size += len(item.data)
            if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _read(self, name: str, store: Store) -> _Item | None:
        try:
            if (data := store.read(name)) is None:
                return None
            item = _Item(name, store, data, dict(json.loads(data)))
        except OSError as error:
            self._cannot_read(store, error)
            return None
        except (ValueError, TypeError):
            self._give_up(name, store, f"Its file {name} is damaged, as after a power cut.")
            return None
        # Under this key, a customer and an offer could match a model that the other key never saw.
        names_model = "recommendationId" in item.body or "modelKey" in item.body
        if not names_model and isinstance(store, Spool) and store is not self.spool:
            self._leave(store)
            return None
        return item

    def _deliver(self, batch: list[_Item]) -> None:
        results: list[Receipt | ApiError]
        try:
            results = read_receipts(self._send(b'{"outcomes":[%s]}' % b",".join(each.data for each in batch)))
        except ApiError as error:
            if error.status != 413 and error.code not in ("invalid_json", "invalid_request"):
                raise
            if half := len(batch) // 2:  # the body was refused whole, so find the outcome that caused it
                self._deliver(batch[:half])
                self._deliver(batch[half:])
                return
            results = [error]
        for (name, store, _, body), result in list(zip(batch, results, strict=True)):
            if isinstance(result, Receipt):
                store.remove(name)
                if result.reason in ("early", "late"):
                    message = (
                        "A tracked outcome was ignored as %s. Check its time, %s, and this host's clock."
                    )
                    self._reports.log(WARNING, result.reason, message, result.reason, body.get("timestamp"))
            elif result.status == 404 and isinstance(store, Spool) and store is not self.spool:
                self._leave(store)
            else:
                subject = body.get("recommendationId", "a customer")
                self._give_up(name, store, f"{body.get('outcome', 'It')} for {subject} was refused: {result}")

    def _leave(self, store: Spool, differs: str = "key") -> None:
        message = f"Outcomes in %s were tracked with another {differs}, and are left for a client with that."
        self._reports.log(WARNING, str(store.folder), message, store.folder)

    def _give_up(self, name: str, store: Store, why: str) -> None:
        store.remove(name)
        self.given_up += 1
        logger.error("A tracked outcome is lost. %s", why)
