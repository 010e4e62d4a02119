"""Matches each row of an uploaded list of outcomes to a decision, and asks where that is in doubt.

A wave is one mailing. A customer has a decision for each wave that they were in, and in this module `theirs`
is the list of those decisions, oldest first.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import cached_property, partial
from itertools import chain
from typing import Literal, NamedTuple

from models_app.core import clock
from models_app.core.accounting import CLOCK_SLACK, REFUND
from models_app.core.ids import folded
from models_app.errors import Invalid, Message
from models_app.ledger.queries import hash_key
from models_app.ledger.waves import Wave, read_waves
from models_app.models import AlgorithmModel
from models_app.tables.cells import quoted
from models_app.tables.contents import Kind
from models_app.tables.headings import CONVERT, outcome_topic
from models_app.tables.outcomes import OutcomeList, OutcomeRow
from models_app.tables.table import Options, no_rows
from models_app.tables.writing import batches
from models_app.transfers import campaign_queries
from models_app.transfers.assign import BATCH
from models_app.transfers.campaign_queries import KnownDecision

_SLACK = timedelta(microseconds=CLOCK_SLACK)
#: The furthest that a time zone is behind UTC, and ahead of it.
_WEST, _EAST = timedelta(hours=12), timedelta(hours=14)
#: A list in which this share of the recipients succeeds may be the mailing list, less its bounces.
_NEARLY_ALL = 0.9
#: As the option `wave`: each customer's newest decision.
NEWEST = "newest"


class Miss(NamedTuple):
    """Why a row joins no decision."""

    status: Literal["unmatched", "early"]
    why: str | Message


#: A row's decision. For a new refund it is those to choose among, since that depends on their balances.
Found = KnownDecision | list[KnownDecision] | Miss
NO_DECISION = Miss("unmatched", "No decision of this model matches.")
PRUNED = Miss("unmatched", "Its decision was older than the model's retention, and has been pruned.")


def order_key(model: AlgorithmModel, row: OutcomeRow) -> str | None:
    """The row's order id as an idempotency key, which tells a second purchase from a repeated row.

    None for a binary model, where a second purchase adds nothing.
    """
    if row.event and row.name and model.continuous:
        return f"refund:{row.event}" if row.name == REFUND else row.event
    return None


def _has_refund(row: OutcomeRow, decision: KnownDecision) -> bool:
    """Whether a refund with no order id repeats one of this decision's, as far as amount and time tell."""
    return any(
        each.name == REFUND and each.amount in (row.reward, None) and not (row.moment and each.happened_at)
        for each in decision.outcomes
    )


class DecisionFinder:
    """Finds each row's decision. It first reads the whole list, for its questions."""

    def __init__(self, model: AlgorithmModel, listed: OutcomeList, options: Options) -> None:
        #: Is a row of an earlier wave's responder "new" or "old"?
        self.model, self.listed, self.repeats_option = model, listed, options.get("repeats")
        self.labelled = dict(model.arms.exclude(label="").values_list("label", "offer_id"))
        self._window = timedelta(microseconds=model.settings.rules().attribution)
        self._waves, named = read_waves(model), options.get("wave")
        self.wave = None if named in (None, "", NEWEST) else self._find_wave(named)
        self._use_the_customer_column_that_matches()
        self._drop_a_foreign_offer_column()
        listed.check()
        self.size = self.doubtful = 0
        self.has_silence = self._has_new_outcome = False
        self.repeats = "new"  # assumed during this first pass, and decided below
        #: Earlier waves' outcomes that the list may repeat, as decision and name.
        self._returning: set[tuple[str, str]] = set()
        #: By wave, the new outcomes that could be its own, though their customers were in a later wave too.
        self._contested: Counter[Wave] = Counter()
        self._names: set[str] = set()
        #: The outcomes without an order id that a row with one has turned out to repeat, and its id.
        self._unkeyed: dict[tuple[str, str], str] = {}
        self._read_the_list(options)

    def _read_the_list(self, options: Options) -> None:
        table, listed, named = self.listed.table, self.listed, options.get("wave")
        successes: set[str] = set()
        has_second_order = False
        for row, theirs in chain.from_iterable(self.batches()):
            self.size += 1
            self.has_silence |= row.is_nothing or row.name == "impression"
            self._check_zone(row, theirs)
            if listed.is_success(row) and isinstance(found := self.decision(row, theirs), KnownDecision):
                has_second_order |= found.id in successes or found.has(row.name)
                successes.add(found.id)
            if len(theirs) > 1 and (row.measures or not row.is_nothing):
                self._note_several_waves(row, theirs)
        if not self.size:
            raise no_rows()
        if successes and not options.get("everyone"):
            self._check_not_everyone(successes)
        if self._contested and not (named or self.repeats_option):
            self._ask_for_the_wave()
        # While nobody has two orders, their ids change nothing, and are not worth a round of their own.
        if list(table.questions) == [("event", "")] and "event" in table.columns and not has_second_order:
            del table.questions["event", ""], table.columns["event"]
        # Doubtful rows are taken as repeats if the list has no new outcome, or if it is cumulative.
        is_new = (
            not self.repeats_option
            and self.doubtful
            and self._has_new_outcome
            and not self._is_cumulative(None)
        )
        self.repeats = self.repeats_option or ("new" if is_new else "old")

    def _find_wave(self, named: str) -> Wave:
        found = [wave for wave in self._waves if wave.name == named]
        if len(found) != 1 and not (found := [wave for wave in self._waves if str(wave.number) == named]):
            text = (
                "{wave} takes a wave's number, a name that only it has, or newest. The latest are: {waves}."
            )
            raise Invalid(
                Message(text, waves="; ".join(map(str, self._waves[-5:])) or "none"), "unknown_wave"
            )
        return found[0]

    def _wave_of(self, decision_id: str) -> Wave | None:
        return next((wave for wave in reversed(self._waves) if wave.holds(decision_id)), None)

    def _note_several_waves(self, row: OutcomeRow, theirs: list[KnownDecision]) -> None:
        fitting = self._of_its_offer(row, theirs)
        is_doubtful = self._is_doubtful(row, fitting)
        self.doubtful += is_doubtful
        self._has_new_outcome |= not is_doubtful
        self._names.add(row.name)
        self._returning.update((each.id, row.name) for each in theirs[:-1] if each.has_told(row))
        is_known = (
            self._holder(row, fitting)
            if order_key(self.model, row)
            else any(d.has_told(row) for d in fitting)
        )
        matters = self.listed.is_success(row) or row.tells_only_measures
        if len(fitting) > 1 and not (row.moment or is_known) and matters:
            in_time = [each for each in fitting[:-2] if each.decided_at > clock.utcnow() - self._window]
            self._contested.update(filter(None, (self._wave_of(each.id) for each in [*in_time, fitting[-2]])))

    def _is_cumulative(self, wave: Wave | None) -> bool:
        """Whether the list names everyone who is known to have responded to `wave`, or to any earlier one."""
        listed = sum(wave is None or wave.holds(id_) for id_, _ in self._returning)
        return listed >= campaign_queries.earlier_responses(self.model, self._names, wave)

    def _ask_for_the_wave(self) -> None:
        """Asks if the list may be an earlier wave's: that is unreported, or all its responders are here."""
        for wave, rows in (each for each in self._contested.most_common() if self._is_cumulative(each[0])):
            template = (
                "{rows:,} rows are customers who were in {earlier}, and again later. The last is {last}. Set "
                "{wave} to the number of the wave that this list is about, or to newest."
            )
            text = Message(template, rows=rows, earlier=str(wave), last=str(self._waves[-1]))
            is_in_time = clock.to_datetime(wave.at) > clock.utcnow() - self._window
            self.listed.table.ask("wave", text, str(wave.number) if is_in_time else NEWEST)

    def _use_the_customer_column_that_matches(self) -> None:
        """Takes a column of addresses if those were assigned, and not the shop's own customer ids."""
        table = self.listed.table
        if "customer" in table.columns and "customer" not in table.choices.columns:
            for column in [
                table.column("customer"),
                *(c for c in table.unread() if c.kind == Kind.ADDRESSES),
            ]:
                if self.model.decisions.filter(
                    customer_id__in={*column.cells, *map(folded, column.cells)}
                ).exists():
                    table.columns["customer"] = column.index
                    return

    def _drop_a_foreign_offer_column(self) -> None:
        """Ignores a guessed offer column that names no arm, such as a mail tool's own "Variant"."""
        table = self.listed.table
        if "offer" not in table.columns or "offer" in table.choices.columns:
            return
        index = table.columns["offer"]
        offers = {*self.model.arms.values_list("offer_id", flat=True), *self.labelled}
        if not any(row.offer in offers for row in self.listed.rows()):
            del table.columns["offer"]
            table.notes.append(
                f"The column {quoted(table.header[index])} names no offer, so it was not read."
            )

    def _check_zone(self, row: OutcomeRow, theirs: list[KnownDecision]) -> None:
        """Asks about a time without a zone if the zone could make the row early, late or another wave's."""
        if not (row.moment and row.lacks_zone):
            return
        # A date with no time stands for the end of its day, and counts from the day of the send.
        has_time = row.moment.time() != time.max
        # A click needs a mail before it, but an order does not.
        is_order = outcome_topic(row.name) == CONVERT and not row.recommendation
        for decision in (one for one in theirs if one.is_scored):
            since = row.moment - decision.decided_at
            could_precede = has_time and (is_order or decision is not theirs[0])
            if -_WEST <= since < (_EAST if could_precede else -_SLACK):
                self._ask_for_the_zone(row, "a send", decision.decided_at)
            is_near_the_end = has_time and -_WEST < since - self._window <= _EAST
            if is_near_the_end and decision is self._at_the_time(row, theirs):
                self._ask_for_the_zone(row, "the last moment that counts", decision.decided_at + self._window)

    def _ask_for_the_zone(self, row: OutcomeRow, what: str, moment: datetime) -> None:
        template = (
            "Row {row} names no time zone, and is within hours of {what}, at {at} UTC. "
            "Set {timezone}, to America/New_York for example, or to UTC if that is right."
        )
        text = Message(template, row=row.row, what=what, at=f"{moment:%Y-%m-%d %H:%M}")
        self.listed.table.ask("timezone", text, "UTC")

    def _check_not_everyone(self, successes: set[str]) -> None:
        """Asks about a list in which nearly everyone succeeds: it may be the recipients, sent by mistake."""
        first, last, table = self._wave_of(min(successes)), self._wave_of(max(successes)), self.listed.table
        decisions = self.model.decisions.order_by()
        decisions = decisions.filter(id__gte=first.first_id) if first else decisions
        decisions = decisions.filter(id__lt=last.end_id) if last else decisions
        sent = decisions[: 2 * len(successes)].count()
        # A lone recipient may well have responded, if the list says so.
        if len(successes) >= _NEARLY_ALL * sent and (sent > 1 or (first and not table.says_what_happened)):
            template = (
                "This makes a success of {count:,} of {sent:,} recipients. Is it the list that was sent to? "
                "Check the file and {reward}, or set {everyone} if it is right."
            )
            table.ask("everyone", Message(template, count=len(successes), sent=sent))

    @cached_property
    def _may_have_skipped(self) -> bool:
        return bool(self.model.settings.limits) or self.model.arms.exclude(limits="", audience="").exists()

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        return campaign_queries.address_spellings(self.model)

    def batches(self) -> Iterator[list[tuple[OutcomeRow, list[KnownDecision]]]]:
        """Each row, with the decisions that it could belong to. Refunds come last, after their purchases."""
        refunds: list[OutcomeRow] = []

        def other_rows() -> Iterator[OutcomeRow]:
            for row in self.listed.rows():
                if row.name == REFUND:
                    refunds.append(row)
                else:
                    yield row

        for rows in chain(batches(other_rows(), BATCH), batches(refunds, BATCH)):
            customers = {folded(row.customer) for row in rows if not row.recommendation}
            spellings = self._spellings if any("@" in customer for customer in customers) else {}
            known = campaign_queries.decisions_by_customer(
                self.model,
                customers,
                spellings,
                with_outcomes=self.model.continuous or rows[0].name == REFUND,
            )
            if wave := self.wave:
                known = {id_: [d for d in theirs if wave.holds(d.id)] for id_, theirs in known.items()}
            ids = {row.recommendation.lower() for row in rows if row.recommendation}
            named = {id_: [one] for id_, one in campaign_queries.decisions_by_id(self.model, ids).items()}
            yield [
                (row, named.get(row.recommendation.lower(), []))
                if row.recommendation
                else (row, known.get(folded(row.customer), []))
                for row in rows
            ]

    def _of_its_offer(self, row: OutcomeRow, theirs: list[KnownDecision]) -> list[KnownDecision]:
        offers = (row.offer, self.labelled.get(row.offer))
        return [decision for decision in theirs if not row.offer or decision.offer_id in offers]

    def _is_doubtful(self, row: OutcomeRow, theirs: list[KnownDecision]) -> bool:
        """Whether a row could repeat an earlier wave's outcome just as well as be the newest wave's."""
        if row.moment or (row.is_nothing and not row.measures) or order_key(self.model, row):
            return False
        return any(decision.has_told(row) for decision in theirs) and not theirs[-1].has_told(row)

    def decision(self, row: OutcomeRow, theirs: list[KnownDecision]) -> Found:
        found = self._decision(row, theirs)
        return PRUNED if isinstance(found, KnownDecision) and not found.id else found

    def _decision(self, row: OutcomeRow, theirs: list[KnownDecision]) -> Found:
        if not (row.customer or row.recommendation):
            return Miss("unmatched", "The row names no customer.")
        if not theirs:
            if self._may_have_skipped and not row.recommendation:
                where = f"in {self.wave}" if self.wave else "by this model"
                why = "A limit or an audience may have barred them."
                return Miss("unmatched", f"They were given no offer {where}. {why}")
            return Miss("unmatched", f"They were not in {self.wave}.") if self.wave else NO_DECISION
        fitting = theirs if row.recommendation else self._of_its_offer(row, theirs)
        if not fitting:
            template = (
                "They were sent {sent}, not {said}. If that column is a mail tool's own, set {offer} to none."
            )
            return Miss(
                "unmatched", Message(template, sent=quoted(theirs[-1].offer_id), said=quoted(row.offer))
            )
        if holder := self._holder(row, fitting):
            return holder
        if row.name == REFUND and not row.recommendation:
            repeated = (
                None if order_key(self.model, row) else next(filter(partial(_has_refund, row), fitting), None)
            )
            return repeated or fitting
        fitting = self._servers_first(row, fitting)
        if row.moment:
            return self._at_the_time(row, fitting)
        if self.repeats == "old" and self._is_doubtful(row, fitting):
            return next(decision for decision in reversed(fitting) if decision.has_told(row))
        return fitting[-1]

    def _holder(self, row: OutcomeRow, theirs: list[KnownDecision]) -> KnownDecision | None:
        """The decision that has this very outcome already, by its time or its order id."""
        key = order_key(self.model, row)
        for decision in theirs:
            for outcome in decision.outcomes:
                same_moment = row.moment and (outcome.name, outcome.happened_at) == (row.name, row.moment)
                if same_moment or (key and outcome.key == hash_key(key)):
                    return decision
        return next((decision for decision in theirs if key and self._has_unkeyed(row, decision)), None)

    def _has_unkeyed(self, row: OutcomeRow, decision: KnownDecision) -> bool:
        """Whether this order was stored without its id. Only one order can be that one."""
        is_alike = any(
            (each.name, each.amount, each.key) == (row.name, row.reward, "")
            and (each.happened_at == row.moment or None in (each.happened_at, row.moment))
            for each in decision.outcomes
        )
        return is_alike and self._unkeyed.setdefault((decision.id, row.name), row.event) == row.event

    def as_stored(self, row: OutcomeRow, found: Found) -> OutcomeRow:
        """The row without its order id if it was first stored so, for respond to know it again."""
        if not isinstance(found, KnownDecision) or not (key := order_key(self.model, row)):
            return row
        is_keyed = any(outcome.key == hash_key(key) for outcome in found.outcomes)
        return row._replace(event="") if not is_keyed and self._has_unkeyed(row, found) else row

    def _servers_first(self, row: OutcomeRow, theirs: list[KnownDecision]) -> list[KnownDecision]:
        """Leaves out browsers' decisions if the row is in time for a server's, as respond does."""
        since = (row.moment or clock.utcnow()) - self._window
        servers = [each for each in theirs if not each.from_browser]
        return servers if any(each.decided_at >= since for each in servers) else theirs

    def _at_the_time(self, row: OutcomeRow, theirs: list[KnownDecision]) -> KnownDecision | Miss:
        assert row.moment
        # Files often give whole seconds or minutes, cut short.
        slack = timedelta(seconds=0 if row.moment.microsecond else 1 if row.moment.second else 60)
        if before := [decision for decision in theirs if decision.decided_at <= row.moment + slack]:
            return before[-1]
        first = theirs[0]
        if first.is_scored and first.decided_at - row.moment > _SLACK:
            # Do not store it, or the customer's real outcome in a later row would be taken for a duplicate.
            return Miss("early", f"It is dated before its send, at {first.decided_at:%Y-%m-%d %H:%M} UTC.")
        return first

    def notes(self) -> Iterator[str | Message]:
        if self.doubtful and not self.repeats_option:
            reading = "new" if self.repeats == "new" else "repeats, and not counted again"
            other = "old" if self.repeats == "new" else "new"
            yield Message(
                f"{self.doubtful:,} rows are customers who did the same after an earlier wave. They were "
                f"taken as {reading}; the other reading is {{repeats}} {other}. A recommendationId or time "
                "column removes the doubt."
            )
