"""Assigns offers to a list of customers through score. Idempotency keys make a second run a replay."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, Any, NamedTuple

from django.db import transaction

from models_app.catalog.live import read_arms, read_models
from models_app.catalog.locks import lock_models
from models_app.catalog.model_queries import get_model
from models_app.core import clock
from models_app.core.accounting import DecisionState, exclusion
from models_app.core.allowances import Allowances, Used
from models_app.core.arm_rows import ArmRow
from models_app.core.ids import folded
from models_app.core.progress import Progress
from models_app.core.wording import counted
from models_app.errors import Conflict, Invalid, Message
from models_app.learning.fits import refit
from models_app.ledger import queries
from models_app.ledger.waves import Wave, begin_wave, extend_wave, note_progress, read_progress, read_waves
from models_app.models import AlgorithmModel
from models_app.repairs.resuming import catch_up_on_silence
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.answers import Scored, no_offer
from models_app.serving.score import score
from models_app.tables.cells import quoted
from models_app.tables.columns import HAS_OFFER
from models_app.tables.headings import plain_name
from models_app.tables.lists import Customer, CustomerList
from models_app.tables.reading import ask_if_garbled, reading
from models_app.tables.source import MAX_SHEET_ROWS
from models_app.tables.table import Options, Table, no_rows
from models_app.tables.writing import MAX_SHEET_CHARACTERS, batches, copied, write_table
from models_app.transfers.learning import Learning
from models_app.transfers.without_offer import WithoutOffer

#: Rows scored per transaction. Live traffic waits for the model's lock meanwhile.
BATCH = 500
#: A new wave is remarked on if its customers were in another this recently.
_RECENT = 86_400 * clock.SECOND
_WHY_LEFT_OUT = {
    "reset": "the model was reset or restored since",
    "paused": "the model was paused then",
    "finished": "the model was finished then",
    "retracted": "its decisions were retracted",
    "not_presented": "its offers were reported as not presented",
    "late": "that was too long ago for an outcome to count",
}
_WHY_NOT_SERVED = {"scheduled": "outside its dates", "ended": "outside its dates"}


class Output(NamedTuple):
    """Where the list goes. It is opened only once every row is checked."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    kind: str  # csv, tsv or xlsx


def silence_notes(model: AlgorithmModel) -> list[Message]:
    config = model.settings
    if config.reward_wait_seconds is not None and not config.require_impression:
        return []
    setting = "{requireImpression}" if config.require_impression else "{rewardWaitSeconds}"
    template = (
        f"Because of {setting}, a customer who does nothing is not counted, so a list of clicks alone gives "
        "every offer a rate of 100%. Report every recipient, with a yes or no column, or change the setting."
    )
    return [Message(template)]


def _short(key: str) -> bytes:
    return bytes.fromhex(key[:24])


def _refuse_a_second_column(header: list[str], added: list[str]) -> None:
    """Refuses a table that already has a column that assigning adds. A mail merge might use the old one."""
    for name in header:
        if plain_name(name) in map(plain_name, added):
            text = f"The table has a column {quoted(name)}, so it looks assigned. Remove or rename that."
            raise Invalid(text, "already_assigned")


class Assignment:
    """The constructor checks every row, and `run` does the scoring. With no `output` it is a dry run."""

    def __init__(self, table: Table, options: Options, output: Output | None, progress: Progress) -> None:
        self.model, self.table, self.output = get_model(options["model"]), table, output
        self.dry_run, self.progress = output is None, progress
        models, live_arms = read_models([self.model.uid])
        self._live = models.named(self.model.uid)
        servable = [arm for arm in live_arms[self.model.pk] if arm.status not in ("scheduled", "ended")]
        self._live.check_open()
        self._key = f"assign\0{table.source.digest}\0{table.sheet}\0{options.get('wave') or ''}\0"
        self._name = options.get("wave") or options.get("name", "")
        arms = list(self.model.arms.values_list("offer_id", "label"))
        self.labels = {offer: label for offer, label in arms if label}
        self._has_control = self.model.settings.control is not None
        added = ["offerId", "recommendationId", *(["offerLabel"] if self.labels else [])]
        added += ["holdout"] if self._has_control else []
        _refuse_a_second_column(table.header, added)
        self.size = self._longest_cell = 0
        #: Maps a lower-cased e-mail address to its first spelling with capitals, used for all its rows.
        self._spellings: dict[str, str] = {}
        with reading(table):
            self._encoding = self._choose_encoding("".join(offer + label for offer, label in arms))
            audiences = {arm.offer_id: json.loads(arm.audience) for arm in servable if arm.audience}
            self.customers = CustomerList(table, self.model.settings.learned_attributes, audiences)
            for customer in self.customers.rows():
                self.size += 1
                self._longest_cell = max(self._longest_cell, *map(len, customer.cells))
                if (lower := folded(customer.id)) != customer.id:
                    self._spellings.setdefault(lower, customer.id)
        if not self.size:
            raise no_rows()
        #: The rows that an earlier run of this file answered, by offer.
        self.replayed: Counter[str] = Counter()
        #: How many rows an earlier run went through. Those that it gave no offer get none now.
        self._done_before = read_progress(self.model, self._key)
        self._skipped_before = 0
        self._check_replay()
        if self._repeated < self.size:  # a whole replay asks no audience
            self.customers.check_audiences()
        self._may_skip = bool(self._skipped_before or Allowances.of(self._live.config, servable))
        _refuse_a_second_column(table.header, mark := [HAS_OFFER] if self._may_skip else [])
        self.header = [*table.header, *added, *mark]
        self.offers: Counter[str] = Counter()
        #: Each customer's offer by key prefix, or blank. A customer's first row decides for all of theirs.
        self._given: dict[bytes, str] = {}
        self._wave = 0
        self._rehearsed: Used = {}
        self._without_offer = WithoutOffer(self.model, self._rehearsed)
        self._new_pulls: Counter[str] = Counter()
        self._recent = [wave for wave in read_waves(self.model)[-5:] if wave.at > clock.now() - _RECENT]
        #: By recent wave, how many of its customers are in this list, and how many of those get an offer.
        self._listed_again, self._again = Counter[Wave](), Counter[Wave]()
        self.learning = Learning(self.model)

    @property
    def _repeated(self) -> int:
        return self.replayed.total() + self._skipped_before

    def _choose_encoding(self, added: str) -> str:
        """A code page is kept if it can hold what is `added`, so that even a misread cell goes out intact."""
        source = self.table.source
        if source.is_unicode:  # A spreadsheet needs the mark to tell UTF-8.
            return "utf-8" if not source.is_workbook and source.encoding == "utf-8" else "utf-8-sig"
        if not added.isascii() or (self.output and self.output.kind == "xlsx"):
            ask_if_garbled(self.table, range(len(self.table.header)))
        fits = added.encode(source.encoding, "replace").decode(source.encoding) == added
        return source.encoding if fits else "utf-8-sig"

    def _batches(self) -> Iterator[tuple[list[Customer], list[str]]]:
        """The rows, and each one's idempotency key."""
        for batch in batches(self.customers.rows(quietly=True), BATCH):
            ids = [self._spellings.get(folded(customer.id), customer.id) for customer in batch]
            yield batch, [hashlib.sha256(f"{self._key}{id_}".encode()).hexdigest() for id_ in ids]

    def _earlier(self, keys: list[str]) -> dict[str, DecisionState]:
        hashed = {queries.hash_key(key): key for key in keys}
        scored = queries.decisions_by_key(self.model.pk, hashed)
        decisions = {one.id: one for one in queries.read_decisions({one.id for one in scored.values()})}
        return {hashed[key]: decisions[one.id] for key, one in scored.items() if one.id in decisions}

    def _check_replay(self) -> None:
        """Counts rows that an earlier run assigned, and refuses a replay whose outcomes cannot count."""
        left_out: Counter[str | None] = Counter()
        for number, (_, keys) in enumerate(self._batches()):
            earlier, done = self._earlier(keys), max(self._done_before - number * BATCH, 0)
            if not (earlier or self.replayed or done):
                break  # Runs store rows in order, so no later row is known either.
            self._skipped_before += sum(key not in earlier for key in keys[:done])
            for decision in filter(None, map(earlier.get, keys)):
                self.replayed[decision.offer_id] += 1
                is_late = self._live.rules.mistimed(decision, clock.now()) == "late"
                left_out[exclusion(decision, decision.arm_epoch) or ("late" if is_late else None)] += 1
        if not self.replayed:  # There was no earlier run, or it has been pruned.
            self._done_before = self._skipped_before = 0
        elif not self._live.paused and (left_out["reset"] or not left_out[None]):
            why = "reset" if left_out["reset"] else left_out.most_common(1)[0][0]
            template = (
                "This file was assigned before, and {why}. A replay of its answers would not count. "
                "To send it as a new wave, give it a new {wave}."
            )
            raise Conflict("replay_cannot_count", Message(template, why=_WHY_LEFT_OUT[str(why)]))

    def run(self) -> dict[str, Any]:
        if self.output is None:
            if self._may_skip:  # When a stock runs out depends on the choices, so use the run's own fit.
                self._refit()
            deque(self._rows(), maxlen=0)
            return self._result()
        if self.output.kind == "xlsx" and (
            self.size >= MAX_SHEET_ROWS or self._longest_cell > MAX_SHEET_CHARACTERS
        ):
            limits = f"{MAX_SHEET_ROWS:,} rows, and {MAX_SHEET_CHARACTERS:,} characters in a cell"
            raise Invalid(f"A sheet holds {limits}. Write this list as CSV.")
        with self.output.open() as file:
            catch_up_on_silence(self.model)
            self._refit()
            write_table(file, self.table, self.header, self._rows(), self.output.kind, self._encoding)
        return self._result()

    def _refit(self) -> None:
        if self.model.policy.reads_belief or self.model.continuous:
            refit(self.model)  # there may be no worker, and a fit allows for unreported mailings

    def _rows(self) -> Iterator[list[str]]:
        # The counts are read once. Otherwise a long list's first rows, unanswered so far, would count as
        # failures and change the offers that its last rows get.
        counts = {arm.id: arm for arm in read_arms([self.model.pk])[self.model.pk]}
        done = 0
        for batch, keys in self._batches():
            answers = self._answer(batch, keys, done, counts)
            for customer, key in zip(batch, keys, strict=True):
                offer, answer = self._given[_short(key)], answers.get(key) or no_offer({})
                if offer:
                    self.offers[offer] += 1
                label = [self.labels.get(offer, "")] if self.labels else []
                side = [str(answer["holdout"]).lower() if offer else ""] if self._has_control else []
                mark = ["true" if offer else "false"] if self._may_skip else []
                yield [*copied(customer.cells), offer, answer["recommendationId"] or "", *label, *side, *mark]
            done += len(batch)
            self.progress(done / self.size)

    def _answer(
        self, batch: list[Customer], keys: list[str], done: int, counts: dict[int, ArmRow]
    ) -> dict[str, Scored]:
        """Settles the offers of the batch that follows `done` rows. Returns score's answers by key."""
        earlier = self._earlier(keys) if self.replayed else {}
        requests: dict[str, ScoreRequest] = {}
        for row, (customer, key) in enumerate(zip(batch, keys, strict=True), done):
            if key in earlier or row < self._done_before:
                self._given[_short(key)] = earlier[key].offer_id if key in earlier else ""
            # A key fetches its decision again. A dry run ignores keys, and would count a second view.
            known = self._given.get(_short(key))
            if key not in requests and (known is None or (known and not self.dry_run)):
                requests[key] = self._request(customer, key)
        new = {
            key: each.customer_id or "" for key, each in requests.items() if _short(key) not in self._given
        }
        answers = self._score(requests, new, done + len(batch), counts)
        self._given |= {_short(key): answers[key]["offerId"] for key in new}
        served = [key for key in new if answers[key]["offerId"]]
        self._new_pulls.update(answers[key]["offerId"] for key in served)
        self._without_offer.add({new[key]: answers[key]["excluded"] for key in new.keys() - served})
        for recent in () if self.replayed else self._recent:
            decisions = recent.decisions().filter(customer_id__in=new.values())
            theirs = set(decisions.values_list("customer_id", flat=True))
            self._listed_again[recent] += len(theirs)
            self._again[recent] += len(theirs.intersection(map(new.get, served)))
        return answers

    def _score(
        self, requests: dict[str, ScoreRequest], new: Collection[str], done: int, counts: dict[int, ArmRow]
    ) -> dict[str, Scored]:
        """Commits the decisions with the wave's size and the run's progress, so that a kill parts none."""

        rehearsed = self._rehearsed if self.dry_run else None
        ask = partial(score, self.model.uid, counts=counts, may_skip=self._may_skip, rehearsed=rehearsed)

        def answer() -> dict[str, Scored]:
            return dict(zip(requests, ask(list(requests.values())), strict=True)) if requests else {}

        if self.dry_run:
            return answer()
        with transaction.atomic():
            lock_models(ids=[self.model.pk])
            began, answers = clock.now(), answer()
            if ids := [id_ for key in new if (id_ := answers[key]["recommendationId"])]:
                self._wave = self._wave or begin_wave(self.model, self._key, 0, self._name, at=began)
                first = clock.lowest_id(began)  # a sticky customer's decision is older
                extend_wave(self._wave, sum(id_ >= first for id_ in ids))
            if done > self._done_before:
                note_progress(self.model, self._key, done)
        return answers

    def _request(self, customer: Customer, key: str) -> ScoreRequest:
        who = {"customerId": self._spellings.get(folded(customer.id), customer.id), "idempotencyKey": key}
        return ScoreRequest.parse(who | {"attributes": customer.attributes or None, "dryRun": self.dry_run})

    def _replay_notes(self) -> Iterator[str | Message]:
        for wave, rows in (+self._listed_again).items():
            again = self._again[wave]
            pulls = f"This gives {'each' if again == rows else f'{again:,} of them'} a new pull."
            yield f"{rows:,} of these customers were assigned already, in {wave}. {pulls}"
        if self.replayed:
            yield Message("For a new send to these customers, with fresh choices, give it a new {wave}.")
        for arm in self.model.arms.all() if self.replayed else ():
            if (rows := self.replayed[arm.offer_id]) and arm.availability != "active":
                state, offer = _WHY_NOT_SERVED.get(arm.availability, arm.state), quoted(arm.offer_id)
                yield f"The replay gives {counted(rows, 'row')} the offer {offer}, which is {state}."

    def _result(self) -> dict[str, Any]:
        notes = self.table.notes
        notes += [*self._replay_notes(), *silence_notes(self.model)]
        if self.model.status == "paused":
            notes.append("The model is paused: everyone gets its fallback, and nothing is learned.")
        elif self.model.status == "finished":
            notes.append("The model is finished: everyone gets what was shipped, and nothing is learned.")
        elif self.model.status == "active" and not silence_notes(self.model):
            self.learning.add_pulls(self._new_pulls)
        return {
            "model": self.model.key,
            "dryRun": self.dry_run,
            "rows": self.size,
            "replayed": self._repeated,
            "offers": dict(self.offers.most_common()),
            "withoutOffer": self.size - self.offers.total(),
            "withoutOfferBecause": self._without_offer.result(),
            **self.learning.result(),
            **self.table.report(),
        }
