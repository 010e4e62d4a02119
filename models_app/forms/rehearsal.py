"""Finds out what a change to a model would do, by making it in a transaction that is rolled back.

It holds the model's lock, which on SQLite is the only one, for about as long as the change itself would. So
only rows are read inside it. What score would do is worked out from them afterwards, and no cache of fits or
counts is filled from rows that were never committed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.db import transaction

from models_app.catalog.locks import lock
from models_app.core.arm_rows import ArmRow
from models_app.core.audiences import Audience
from models_app.core.limits import NEVER
from models_app.core.wording import counted, listed, moment, named, percent
from models_app.health.control import control_since, is_control_capped
from models_app.health.serving import Serving
from models_app.health.visitor_sample import visitor_sample
from models_app.learning.standings import ModelArms, read_standing
from models_app.models import AlgorithmModel
from models_app.repairs.runner import TooLong, only_if_short

_MOST_SHARES = 8
#: For each availability of an active arm that is not served: the cause, and the remedy.
_UNSERVED = {
    "ended": ("its dates have ended", "Edit it to change them"),
    "scheduled": ("its dates have not begun", "Edit it to change them"),
    "exhausted": ("it has reached a limit", "Raise the limit to have it served"),
    "withheld": ("a guardrail withholds it", "Release it to have it served"),
}


def why_unserved(availability: str) -> str | None:
    return _UNSERVED[availability][0] if availability in _UNSERVED else None


class ShareChange(NamedTuple):
    offer_id: str
    before: float
    after: float


@dataclass(frozen=True)
class Rehearsal:
    """A model as it is, and as it would be straight after a change."""

    was: ModelArms
    would_be: ModelArms
    #: False if a long repair got only its first step, so that its decisions have not moved.
    is_whole: bool

    @cached_property
    def before(self) -> Serving:
        return Serving.of(self.was)

    @cached_property
    def after(self) -> Serving:
        return Serving.of(self.would_be)

    @property
    def shares(self) -> list[ShareChange]:
        """The offers whose share of the scores changes most, unless two sentences can say it all."""
        before, after = self.before.shares, self.after.shares
        if not (self.is_whole and before and after) or len(before) == len(after) == 1:
            return []
        every = (ShareChange(offer, before.get(offer, 0), after.get(offer, 0)) for offer in before | after)
        changed = [each for each in every if percent(each.before) != percent(each.after)]
        return sorted(changed, key=lambda each: -abs(each.after - each.before))[:_MOST_SHARES]

    @property
    def consequences(self) -> list[str]:
        """What else follows that an operator may not expect, in sentences."""
        return [
            *self.restrictions,
            *self._for_arms_brought_back(),
            *self._for_the_shipped_offer(),
            *self._for_the_control(),
        ]

    @cached_property
    def restrictions(self) -> list[str]:
        """What limits and audiences cost after the change: offers, visitors or the measure of the gain."""
        return [*self._for_arms_used_up(), *self._for_visitors_left_out(), *self._for_a_capped_control()]

    @property
    def has_limits(self) -> bool:
        return any(self.was.model.settings.limits_of(row.limits) for row in self.was.rows)

    def _for_a_capped_control(self) -> Iterator[str]:
        old, offer = (arms.model.settings.control_offer for arms in (self.was, self.would_be))
        if offer and is_control_capped(self.would_be) and not (old == offer and is_control_capped(self.was)):
            yield (
                f"The control offer {named(offer)} will have a limit for each customer, so the gain over it "
                "will not be measured. To measure it, keep such limits to the other offers."
            )

    def _for_arms_used_up(self) -> Iterator[str]:
        had_room = {row.id for row in self.was.rows if row.status in ("active", "withheld")}
        rows = [row for row in self.would_be.rows if row.id in had_room and row.status == "exhausted"]
        if rows:
            names = [named(row.offer_id) for row in rows]
            if names[_MOST_SHARES:]:
                names[_MOST_SHARES - 1 :] = [f"{len(names) - _MOST_SHARES + 1:,} more"]
            free_at = min(row.exhausted_until or NEVER for row in rows)
            until = f", at least until {moment(free_at)}" if free_at < NEVER else ""
            state = "at a limit" if until else "used up"
            yield f"{listed(names)} will be {state} at once by what has been counted already{until}."

    def _for_visitors_left_out(self) -> Iterator[str]:
        before, after = (
            {row.audience for row in arms.rows if row.status == "active"}
            for arms in (self.was, self.would_be)
        )
        if not after or "" in after or before <= after:
            return
        visitors = visitor_sample(self.would_be.model, len(after))
        left_out = sum(all(Audience.of(text).unmet(each) for text in after) for each in visitors)
        yield "Every offer will have an audience, so a visitor who is in none gets no offer at all."
        if visitors:
            yield f"That is {left_out:,} of the latest {counted(len(visitors), 'visit')}."

    def _for_arms_brought_back(self) -> Iterator[str]:
        unretired = {row.id for row in self.was.rows if row.status != "retired"}
        for row in self.would_be.rows:
            if row.id not in unretired and row.status in _UNSERVED:
                why, remedy = _UNSERVED[row.status]
                yield f"{named(row.offer_id)} still cannot be served, since {why}. {remedy}."

    def _for_the_shipped_offer(self) -> Iterator[str]:
        old, new = self.was.model, self.would_be.model
        if (offer := old.shipped_offer) is None:
            return
        if new.shipped_offer is None:
            what = "The best offer for each segment" if old.ships_by_segment else named(offer)
            yield f"{what} is no longer shipped. History keeps the result."
            if new.settings.finish_when != old.settings.finish_when:
                left = "loses what has been met already" if new.settings.finish_when else "is removed"
                yield f"The finishing rule {left}, so that the model does not finish again at once."
        elif (new.shipped_offer, new.ships_by_segment) == (offer, old.ships_by_segment):
            is_shipped = f"{named(offer)} is {'a' if old.ships_by_segment else 'the'} shipped offer"
            if (offer in self.before.chances) != (can_be_served := offer in self.after.chances):
                then = "be served again" if can_be_served else "no longer be served"
                yield f"{is_shipped}, and can {then}."
            elif _counts(self.was.rows, offer) != _counts(self.would_be.rows, offer):
                yield f"{is_shipped}. Its counts change, and it stays shipped."

    def _for_the_control(self) -> Iterator[str]:
        if (control := self.was.model.settings.control) is None:
            return
        if self.would_be.model.settings.control is None:
            yield "The control group ends, and so does the comparison with it."
            return
        offer = self.was.model.settings.control_offer
        name = "the challenger's choice" if offer is None else named(offer)
        if self.before.control and not self.after.control:
            yield f"The control group stops: nobody is held out to get {name} until this is undone."
        elif self.after.control and not self.before.control:
            yield f"The control group is held out: {percent(control['share'])} of visitors get {name}."
        elif offer in self.before.chances and offer not in self.after.chances:
            yield f"{name} is the control's offer, so no control group can be held out until it is back."
        moved = control_since(self.would_be) - control_since(self.was)
        if moved > 0:
            yield "The comparison with the control group restarts, and its figures so far are left out."
        elif moved < 0:
            yield "The comparison with the control group goes back to its earlier start."


def rehearse(model: AlgorithmModel, change: Callable[[], object]) -> Rehearsal:
    """Runs `change`, which must do nothing outside the database, and undoes it. Raises what it raises."""
    with transaction.atomic(), only_if_short():
        lock(model)
        was, is_whole = read_standing(model.pk), True
        try:
            change()
        except TooLong:
            is_whole = False
        rehearsal = Rehearsal(was, read_standing(model.pk), is_whole)
        transaction.set_rollback(True)
    return rehearsal


def _counts(rows: list[ArmRow], offer_id: str) -> list[tuple[int, int, float]]:
    """An offer's counts, in a form that the end of a decision's wait does not change."""
    return [
        (row.epoch, row.pulls + row.waiting, row.total_reward) for row in rows if row.offer_id == offer_id
    ]
