"""Assigning a list of customers. Each goes through score, with a key that makes a second run a replay."""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import IO, Any

from models_app.catalog.live import read_arms
from models_app.catalog.model_queries import get_model
from models_app.core.progress import Progress
from models_app.errors import Invalid, Message
from models_app.ledger.silence import count_silence
from models_app.models import AlgorithmModel
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
from models_app.tables.lists import ASSIGNED, CUSTOMER_ROLES, find_customer_column, read_customers
from models_app.tables.source import Source
from models_app.tables.table import Choices, Options, Table, no_rows
from models_app.tables.writing import MAX_SHEET_ROWS, batches, copied, write_table

#: Rows under one hold of a model's lock, which live traffic waits for.
BATCH = 500


def count_due_silence() -> None:
    """Where only commands run, there is no worker to count it."""
    count_silence(seconds=math.inf)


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


class Assignment:
    """Checks the whole list when it is made. Nothing is scored until it is written."""

    def __init__(self, source: Source, options: Options, dry_run: bool, progress: Progress) -> None:
        self.model, self.dry_run, self.progress = get_model(options["model"]), dry_run, progress
        self.table = Table(source, CUSTOMER_ROLES, Choices.among(options))
        find_customer_column(self.table)
        self.size = sum(1 for _ in read_customers(self.table))
        if not self.size:
            raise no_rows()
        self.labels = dict(self.model.arms.exclude(label="").values_list("offer_id", "label"))
        self.header = [*self.table.header, *ASSIGNED, *(["offerLabel"] if self.labels else [])]
        self.offers: Counter[str] = Counter()
        self._key = f"assign\0{source.digest}\0{self.table.sheet}\0{options.get('wave', '')}\0"

    def write(self, file: IO[bytes], kind: str) -> None:
        if kind == "xlsx" and self.size >= MAX_SHEET_ROWS:
            raise Invalid(f"A sheet holds {MAX_SHEET_ROWS:,} rows. Write this list as CSV.")
        write_table(file, self.table, self.header, self._rows(), kind)

    def score_without_writing(self) -> None:
        """Scores every row of a dry run, for the shares."""
        deque(self._rows(), maxlen=0)

    def _rows(self) -> Iterator[list[str]]:
        if not self.dry_run:
            count_due_silence()
        # The counts are read once. Otherwise a long list's first rows, unanswered so far, would count as
        # failures and change the offers that its last rows get.
        counts = {arm.id: arm for arm in read_arms([self.model.pk])[self.model.pk]}
        for batch in batches(read_customers(self.table, quietly=True), BATCH):
            decisions = score(self.model.uid, [self._request(who) for who, _ in batch], counts=counts)
            for (_, cells), decision in zip(batch, decisions, strict=True):
                offer = decision["offerId"]
                self.offers[offer] += 1
                label = [self.labels.get(offer, "")] if self.labels else []
                yield [*copied(cells), offer, decision["recommendationId"] or "", *label]
            self.progress(self.offers.total() / self.size)

    def _request(self, customer: str) -> ScoreRequest:
        key = hashlib.sha256(f"{self._key}{customer}".encode()).hexdigest()
        return ScoreRequest.parse({"customerId": customer, "idempotencyKey": key, "dryRun": self.dry_run})

    def result(self) -> dict[str, Any]:
        notes = self.table.notes
        notes += silence_notes(self.model)
        if self.model.status == "paused":
            notes.append("The model is paused: everyone gets its fallback, and nothing is learned.")
        return {
            "model": self.model.key,
            "dryRun": self.dry_run,
            "rows": self.size,
            "offers": dict(self.offers.most_common()),
            **self.table.report(),
        }
