"""Answers one model's requests in order. They are drawn together, and again where a view reaches a limit."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.eligibility import eligible_offers
from models_app.core.limits import EVERYONE
from models_app.errors import Conflict, KaireonError
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.answers import Answerer, NewRows, Scored, no_offer
from models_app.serving.calls import ScoreCall
from models_app.serving.candidates import ArmChooser, Candidates, Groups
from models_app.serving.metering import Metering
from models_app.serving.recall import Recall, key_of

_NOTHING: Mapping[str, str] = {}
#: What to say when no offer is eligible, for the first of these reasons that any has.
_ADVICE = {
    "capped": "This customer has reached a limit",
    "audience": "This visitor is outside an audience: check the attributes",
    "excluded": "Exclude fewer",
    "exhausted": "A limit is used up: raise it, or add an offer",
    "withheld": "A guardrail has withheld one: release it",
    "scheduled": "Check the arms' dates",
    "ended": "Check the arms' dates",
}


class Admitted(NamedTuple):
    """A call that has passed its checks, and what chooses for it. `number` is its place in the batch."""

    number: int
    call: ScoreCall
    chooser: ArmChooser


class RanOut(Exception):
    """A call of several requests came to one for which nothing was left. Nothing has been stored."""

    def __init__(self, index: int, error: KaireonError) -> None:
        self.index, self.error = index, error


def no_eligible_offer(model: LiveModel, reasons: Mapping[str, str]) -> Conflict:
    found = set(reasons.values())
    advice = next((text for why, text in _ADVICE.items() if why in found), "Add one, or bring one back")
    return Conflict(
        "no_eligible_offer", f"Model {model.key} has no active arm among the eligible offers. {advice}."
    )


class InOrder(NamedTuple):
    """`statuses` has each offer's availability. `metering` is None for a model that restricts nothing."""

    model: LiveModel
    statuses: Mapping[str, str]
    recall: Recall
    metering: Metering | None

    def answer(self, calls: list[Admitted], rows: NewRows) -> dict[int, list[Scored] | KaireonError]:
        requests = [(each, request) for each in calls for request in each.call.requests]
        metering, grouped = self.metering, self._group(requests)
        stamps = list(clock.stamps(sum(candidates.length for candidates, _ in grouped)))
        # The batch shares one time, so that it adds to only one wait count per arm, and one row of a meter.
        at = stamps[-1][0] if stamps else 0
        due_at = None if self.model.paused or not stamps else self.model.rules.first_due(at)
        answerer = Answerer(self.recall, iter(stamps), due_at, rows)
        replies: dict[int, list[Scored]] = {each.number: [] for each in calls}
        errors: dict[int, KaireonError] = {}
        for place, ((index, call, _), request) in enumerate(requests):
            if is_metered := metering and key_of(request) not in self.recall.by_key:  # a retry is no view
                self._draw_again(requests, grouped, place)
                if not grouped[place][0].positions:
                    if call.may_skip:
                        replies[index].append(no_offer(self._reasons(request)))
                    else:
                        errors[index] = self._refusal(index, call, request, len(replies[index]))
                    continue
            answer = answerer.answer(call, request, *grouped[place])
            if request.dry_run:
                answer[0]["excluded"] = self._reasons(request)
            if metering and is_metered:
                for reply in answer:
                    metering.count_view(call, request, reply["offerId"], rows.uses, at)
            replies[index] += answer
        return {**replies, **errors}

    def _barred(self, request: DecisionRequest) -> Mapping[str, str]:
        return self.metering.barred(request) if self.metering else _NOTHING

    def _group(self, requests: Iterable[tuple[Admitted, DecisionRequest]]) -> list[tuple[Candidates, int]]:
        groups: Groups = {}
        return [each.chooser.candidates(request, groups, self._barred(request)) for each, request in requests]

    def _draw_again(
        self,
        requests: list[tuple[Admitted, DecisionRequest]],
        grouped: list[tuple[Candidates, int]],
        place: int,
    ) -> None:
        """Groups anew what the batch's views have outdated: all that is left, or this customer's request."""
        assert self.metering is not None
        if EVERYONE in self.metering.reached:
            self.metering.reached.clear()
            grouped[place:] = self._group(requests[place:])
        elif self.metering.has_reached_a_cap(requests[place][1]):
            (grouped[place],) = self._group([requests[place]])

    def _reasons(self, request: DecisionRequest) -> dict[str, str]:
        found = eligible_offers(self.statuses, request.offer_ids, request.excluded, self._barred(request))
        return {offer: why for offer, why in found.reasons.items() if why != "unknown"}

    def _refusal(self, index: int, call: ScoreCall, request: DecisionRequest, place: int) -> KaireonError:
        error = no_eligible_offer(self.model, self._reasons(request))
        refusal = error.within("requests", place) if call.is_bulk else error
        if len(call.requests) > 1:
            raise RanOut(index, refusal)
        return refusal
