"""Answers one model's requests in order. They are drawn together, and again where a view reaches a limit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from models_app.catalog.live import LiveModel
from models_app.core import clock
from models_app.core.eligibility import eligible_offers
from models_app.core.limits import EVERYONE
from models_app.core.wording import named
from models_app.errors import Conflict, KaireonError
from models_app.schemas.traffic import DecisionRequest
from models_app.serving.answers import Answerer, NewRows, Scored, no_offer
from models_app.serving.calls import ScoreCall
from models_app.serving.candidates import ArmChooser, Candidates, Groups
from models_app.serving.metering import Metering
from models_app.serving.recall import Recall, key_of

#: The most offers in a dry run's `excluded`.
MAX_REASONS = 200
_NOTHING: Mapping[str, str] = {}
#: What to say when no offer is eligible, for the first of these reasons that any has.
_ADVICE = {
    "capped": "This customer has reached a limit",
    "audience": "This visitor is outside an audience: check the attributes",
    "excluded": "Exclude fewer",
    "exhausted": "A limit is reached: raise it, or add an offer",
    "withheld": "A guardrail has withheld one: release it",
    "scheduled": "Check the arms' dates",
    "ended": "Check the arms' dates",
}


class Admitted(NamedTuple):
    """A call that has passed its checks, and what chooses for it. `number` is its place in the batch."""

    number: int
    call: ScoreCall
    chooser: ArmChooser


class Withdrawn(Exception):
    """A call has failed after its batch acted on its requests or its key. Nothing has been stored."""

    def __init__(self, index: int, error: KaireonError) -> None:
        self.index, self.error = index, error


def no_eligible_offer(model: LiveModel, request: DecisionRequest, reasons: Mapping[str, str]) -> Conflict:
    found = set(reasons.values())
    advice = next((text for why, text in _ADVICE.items() if why in found), "Add one, or bring one back")
    is_barred = found & {"capped", "audience", "exhausted"}
    lack = "offer for this request" if is_barred else "active arm among the eligible offers"
    text = f"Model {model.key} has no {lack}. {advice}."
    if request.dry_run and reasons:  # a refusal has no `excluded`
        each = ", ".join(f"{named(offer)} ({why})" for offer, why in islice(reasons.items(), MAX_REASONS))
        text += f" Left out: {each}."
    return Conflict("no_eligible_offer", text)


@dataclass(slots=True)
class InOrder:
    """`statuses` has each offer's availability. `metering` is None for a model that restricts nothing."""

    model: LiveModel
    statuses: Mapping[str, str]
    recall: Recall
    metering: Metering | None
    _known_reasons: dict[object, dict[str, str]] = field(default_factory=dict)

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
        groups = self._kept_current(requests, grouped) if metering else grouped
        for ((index, call, _), request), (candidates, visitor) in zip(requests, groups, strict=True):
            is_metered = metering and key_of(request) not in self.recall.by_key  # a retry is no view
            if is_metered and not candidates.positions:
                if call.may_skip:
                    replies[index].append(no_offer(self._reasons(request)))
                else:
                    errors[index] = self._refusal(index, call, request, len(replies[index]))
                continue
            answer = answerer.answer(call, request, candidates, visitor)
            if request.dry_run:
                answer[0]["excluded"] = dict(islice(self._reasons(request).items(), MAX_REASONS))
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

    def _kept_current(
        self, requests: list[tuple[Admitted, DecisionRequest]], grouped: list[tuple[Candidates, int]]
    ) -> Iterator[tuple[Candidates, int]]:
        """Each request's group when its turn comes, made anew if the views before it have outdated it.

        After an arm runs out, ever longer stretches are grouped, since the next may run out soon too.
        """
        assert self.metering is not None
        current_until, stretch = len(requests), 1
        for place, (_, request) in enumerate(requests):
            if EVERYONE in self.metering.reached:
                self.metering.reached.remove(EVERYONE)
                current_until, stretch = place, 1
            if place == current_until:
                current_until, stretch = place + stretch, stretch * 2
                grouped[place:current_until] = self._group(requests[place:current_until])
            elif self.metering.has_reached_a_cap(request):
                (grouped[place],) = self._group([requests[place]])
            yield grouped[place]

    def _reasons(self, request: DecisionRequest) -> dict[str, str]:
        """Why each offer is not eligible. Requests that are alike in that share the answer."""
        barred, asked = self._barred(request), request.offer_ids
        key = None if asked is None else tuple(asked), tuple(request.excluded), tuple(barred.items())
        if key not in self._known_reasons:
            reasons = eligible_offers(self.statuses, asked, request.excluded, barred).reasons
            self._known_reasons[key] = {offer: why for offer, why in reasons.items() if why != "unknown"}
        return self._known_reasons[key]

    def _refusal(self, index: int, call: ScoreCall, request: DecisionRequest, place: int) -> KaireonError:
        error = no_eligible_offer(self.model, request, self._reasons(request))
        refusal = error.within("requests", place) if call.is_bulk else error
        if len(call.requests) > 1 or key_of(request) in self.recall.reused_keys:
            raise Withdrawn(index, refusal)
        return refusal
