"""A call to score: its requests, and what about its caller changes how they are answered."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from models_app.catalog.live import LiveModel
from models_app.core.allowances import Used
from models_app.core.arm_rows import ArmRow
from models_app.core.attribute_paths import with_only
from models_app.core.clock import SECOND
from models_app.core.ids import PLACEHOLDER_IDS
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.errors import TimedOut
from models_app.schemas.traffic import DecisionRequest, ScoreRequest
from models_app.schemas.types import MAX_BULK_ITEMS, MAX_ID_LENGTH
from models_app.serving.fair_shares import Flow

#: An application may read a feature flag many times in one visit, and expects one answer.
FLAG_STICKY_SECONDS = 1800
_OFFERS_AN_ITEM = 50


class Presence:
    """Whether a caller is still waiting for the reply. The event loop sets it, and a commit reads it."""

    has_left = False


def hung_up() -> TimedOut:
    return TimedOut("request_timeout", "The caller hung up, so nothing was decided.")


class ScoreCall(Struct, frozen=True):
    """Requests to one model that succeed or fail together. The result has a decision for each slot.

    `model` is an id or a key. If it is empty, the call is for the only active model.
    """

    model: str
    requests: Sequence[DecisionRequest]
    explain: bool = False
    is_bulk: bool = False  # an error then says which request it is about
    is_flag: bool = False  # an OpenFeature evaluation
    counts: Mapping[int, ArmRow] | None = None
    scope: Scope = EVERY_MODEL
    browser_address: int | None = None  # None for a server's call
    #: Whether a request that limits or audiences leave nothing for gets `no_offer`, and fails no others.
    may_skip: bool = False
    #: What earlier dry runs would have used. With it, the dry runs of this call use up their limits too.
    rehearsed: Used | None = None
    presence: Presence = field(default_factory=Presence)

    def __len__(self) -> int:
        """The call's size in items, for batching. A long list of offers counts as several requests."""
        offers = decisions = 0
        for request in self.requests:
            offers += len(request.offer_ids or ())
            decisions += request.slots or 1
        return max(decisions, min(offers // _OFFERS_AN_ITEM, MAX_BULK_ITEMS))

    def flow(self, route: str) -> Flow:
        return Flow(route, self.model[:MAX_ID_LENGTH])  # a path may be far longer, and flows are remembered

    def sticky_window(self, model: LiveModel) -> int:
        """For how many microseconds a customer's decision is given again. 0 if it is not.

        It ends with the attribution at the latest, since a decision can earn nothing after that.
        """
        seconds = max(model.config.sticky_seconds, FLAG_STICKY_SECONDS * self.is_flag)
        return 0 if model.paused else min(round(seconds * SECOND), model.rules.attribution)

    def cleaned(self, model: LiveModel, of_audiences: Sequence[str]) -> "ScoreCall":
        """The call without placeholder ids and, for a flag, without attributes that the model ignores.

        A flag's context is the application's own, and often holds such things as an e-mail address.
        Only what is kept of it has to be within the limits on attributes.
        """
        requests = [
            replace(each, customer_id=None) if each.customer_id in PLACEHOLDER_IDS else each
            for each in self.requests
        ]
        if self.is_flag:
            requests = [
                _with_only([*model.config.learned_attributes, *of_audiences], each) for each in requests
            ]
        return replace(self, requests=requests)


def _with_only(names: list[str], request: DecisionRequest) -> DecisionRequest:
    used = with_only(request.attributes or {}, names)
    return replace(request, attributes=ScoreRequest.parse({"attributes": used or None}).attributes)
