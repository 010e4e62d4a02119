"""Finds the decision that each outcome of a batch belongs to.

Everything a batch may need is read at the start, and then matched in memory, so that an outcome sees what
those before it did, exactly as if they had come one by one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from models_app.core import clock
from models_app.core.accounting import IMPRESSION, REFUND, Entry
from models_app.errors import Conflict, KaireonError, NotFound
from models_app.schemas.traffic import Report, Unreadable
from models_app.selectors.arms import ArmRow, unknown_offer
from models_app.services import ledger
from models_app.services.ledger import Bandit, PastOutcome

_DECISION_ID = re.compile("[0-9a-f]{32}")


class Matcher:
    """Locks the batch's models when it is made, so it needs a transaction."""

    def __init__(self, items: Sequence[Report | Unreadable], *, join_only: bool) -> None:
        self._join_only = join_only
        self._entries: dict[str, Entry] = {}
        self._customers: dict[tuple[int, str], list[Entry]] = defaultdict(list)
        self._anonymous: dict[int, tuple[Entry | None, Iterator[Entry]]] = {}
        self._by_key: dict[tuple[int, str], PastOutcome] = {}
        self._by_name: dict[tuple[str, str], list[PastOutcome]] = defaultdict(list)
        self._owners: dict[str, dict[int, str]] = defaultdict(dict)

        self._read_owners(
            {i.offer_id for i in items if i.offer_id and not (i.recommendation_id or i.model_key)}
        )
        ids = {i.recommendation_id for i in items if i.recommendation_id}
        ids = set(filter(_DECISION_ID.fullmatch, ids))
        sole_owners = {id_ for owners in self._owners.values() if len(owners) == 1 for id_ in owners}
        self.bandits = ledger.lock_bandits({i.model_key for i in items if i.model_key}, sole_owners, ids)
        for entry in ledger.read_entries(ids):
            if entry.model_id in self.bandits:
                self._adopt(entry)

        reports = []
        for item in items:
            if isinstance(item, Report):
                with suppress(KaireonError):  # raised again when its turn comes
                    reports.append((self.bandit_of(item), item))
        self._read_outcomes(reports)
        self._read_customers(reports)

    def bandit_of(self, item: Report | Unreadable) -> Bandit:
        """The model that an outcome is for, even if it names no decision there."""
        entry = self._entries.get(item.recommendation_id or "")
        if entry is not None:
            return self.bandits[entry.model_id]
        if item.model_key is not None:
            return self.bandits.named(item.model_key)
        if item.offer_id is None or item.recommendation_id is not None:
            raise _unknown_recommendation(item.recommendation_id)
        owners = self._owners[item.offer_id]
        if len(owners) > 1:
            keys = ", ".join(list(owners.values())[:10])
            raise Conflict(
                "ambiguous_model", f"Several models have that offer. Send modelKey, one of: {keys}."
            )
        for model_id in owners.keys() & self.bandits.keys():
            return self.bandits[model_id]
        raise NotFound("unknown_offer", f"No model has the offer {item.offer_id!r}.")

    def named_entry(self, bandit: Bandit, report: Report) -> Entry | None:
        """The decision that an outcome names by its id, if it does."""
        if report.recommendation_id is None:
            return None
        entry = self._entries.get(report.recommendation_id)
        if entry is None:
            raise _unknown_recommendation(report.recommendation_id)
        if report.model_key is not None and report.model_key not in (bandit.key, bandit.uid):
            raise Conflict("conflict", f"modelKey: that recommendation belongs to the model {bandit.key}.")
        if field := mismatch(entry, report):
            raise Conflict(
                "conflict", f"{field}: that recommendation had another. Correct it or leave it out."
            )
        return entry

    def earlier(self, bandit: Bandit, report: Report, key: str) -> list[PastOutcome]:
        """The stored outcomes that this one would repeat."""
        if key:
            found = self._by_key.get((bandit.id, key))
            return [found] if found else []
        return self._by_name.get((report.recommendation_id or "", report.outcome or ""), [])

    def remember(self, outcome: PastOutcome) -> None:
        if outcome.key:
            self._by_key[outcome.entry.model_id, outcome.key] = outcome
        self._by_name[outcome.entry.id, outcome.name].append(outcome)

    def match(self, bandit: Bandit, report: Report, happened_at: int) -> tuple[Entry, str]:
        """The decision for an outcome that names a customer, and how it was found."""
        arm = self._arms.get((bandit.id, report.offer_id or ""))
        if arm is None and report.offer_id is not None:
            raise unknown_offer(bandit.key, report.offer_id)
        theirs = [
            entry
            for entry in self._customers[bandit.id, report.customer_id or ""]
            if (arm is None or entry.arm_id == arm.id)
            and (entry.joinable or report.outcome == REFUND)
            and not (entry.impressed and report.outcome == IMPRESSION)
        ]
        if theirs:
            return max(theirs, key=lambda entry: entry.id), "customer"
        if arm is None or report.outcome == REFUND or self._join_only:
            raise NotFound(
                "unknown_recommendation",
                f"That customer has no decision in {bandit.key} for this outcome to join.",
            )
        entry = self._newest_anonymous(arm)
        if entry is not None and not bandit.rules.is_late(entry, happened_at):
            return entry, "anonymous"
        return self._open(bandit, arm, report), "new"

    def give(self, entry: Entry, customer_id: str | None) -> None:
        """Makes a decision without a customer theirs."""
        if entry.customer_id is None and customer_id is not None:
            entry.customer_id = customer_id
            self._customers[entry.model_id, customer_id].append(entry)

    def _open(self, bandit: Bandit, arm: ArmRow, report: Report) -> Entry:
        bandit.check_open()
        now = clock.reserve(1)
        entry = Entry(clock.new_ids(now, 1)[0], bandit.id, arm.id, arm.epoch, now, arm.offer_id, arm.epoch)
        entry.paused, entry.joinable = bandit.status == "paused", report.outcome == IMPRESSION
        return self._adopt(entry)

    def _newest_anonymous(self, arm: ArmRow) -> Entry | None:
        if arm.id not in self._anonymous:
            older = self._claimable(arm.id)
            self._anonymous[arm.id] = (next(older, None), older)
        entry, older = self._anonymous[arm.id]
        while entry is not None and not entry.claimable:
            entry = next(older, None)
        self._anonymous[arm.id] = (entry, older)
        return entry

    def _claimable(self, arm_id: int) -> Iterator[Entry]:
        before = "f" * 32
        while page := ledger.claimable_entries(arm_id, before, self._demand[arm_id]):
            yield from map(self._adopt, page)
            before = page[-1].id

    def _adopt(self, entry: Entry) -> Entry:
        """The batch's one copy of a decision."""
        known = self._entries.setdefault(entry.id, entry)
        if known is entry and entry.customer_id is not None:
            self._customers[entry.model_id, entry.customer_id].append(entry)
        return known

    def _read_owners(self, offer_ids: set[str]) -> None:
        rows = ledger.find_owners(offer_ids)
        # A draft or an archived copy does not make a live model's offer ambiguous.
        live = {offer_id for offer_id, _, _, status in rows if status in ("active", "paused")}
        for offer_id, model_id, key, status in rows:
            if status in ("active", "paused") or offer_id not in live:
                self._owners[offer_id][model_id] = key

    def _read_outcomes(self, reports: list[tuple[Bandit, Report]]) -> None:
        keys, names = set(), set()
        for bandit, report in reports:
            if report.idempotency_key is not None:
                keys.add((bandit.id, ledger.hash_key(report.idempotency_key)))
            elif (entry := self._entries.get(report.recommendation_id or "")) and entry.answered:
                names.add((entry.id, report.outcome or ""))
        for outcome in ledger.outcomes_by_name(names) + ledger.outcomes_by_key(keys):
            self.remember(outcome._replace(entry=self._adopt(outcome.entry)))

    def _read_customers(self, reports: list[tuple[Bandit, Report]]) -> None:
        unnamed = [(bandit.id, report) for bandit, report in reports if report.recommendation_id is None]
        self._arms = ledger.find_arms({(id_, report.offer_id) for id_, report in unnamed if report.offer_id})
        self._demand: Counter[int] = Counter()
        # Each impression for a customer can use up one of their decisions.
        impressions = Counter(
            entry.customer_id
            if (entry := self._entries.get(report.recommendation_id or ""))
            else report.customer_id
            for _, report in reports
            if report.outcome == IMPRESSION
        )
        wanted = set()
        for model_id, report in unnamed:
            arm = self._arms.get((model_id, report.offer_id or ""))
            arm_id, impression = arm.id if arm else 0, report.outcome == IMPRESSION
            self._demand[arm_id] += 1
            depth = impressions[report.customer_id] if impression else 1
            joinable = report.outcome != REFUND
            wanted.add((model_id, report.customer_id or "", arm_id, int(joinable), int(impression), depth))
        for entry in ledger.customers_entries(wanted):
            self._adopt(entry)


def mismatch(entry: Entry, report: Report) -> str | None:
    """The field in which an outcome contradicts a decision. An erased customer contradicts nobody."""
    if report.recommendation_id not in (None, entry.id):
        return "recommendationId"
    if report.offer_id not in (None, entry.offer_id):
        return "offerId"
    if entry.customer_id is not None and report.customer_id not in (None, entry.customer_id):
        return "customerId"
    return None


def _unknown_recommendation(recommendation_id: str | None) -> NotFound:
    return NotFound(
        "unknown_recommendation",
        f"No decision has the recommendationId {recommendation_id!r}. Send the one that score returned.",
    )
