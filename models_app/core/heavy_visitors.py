"""Finds visitors who would outweigh the others. Their decisions are set aside: they count, but do not teach.

A visitor is a customer id or a browser address, and each kind is judged apart, so that changing ids does not
help. Being heavy is relative. Regulars among other regulars are not, and nor is a visitor with no crowd to
outweigh, such as a test script.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from models_app.core.slots import list_id

#: A period's visitors are judged on its own decisions and this many before it.
WINDOW = 2000
#: Within that, anyone may have this many visits, and this many rewarded ones.
_FREE_VISITS, _FREE_REWARDS = 20, 5
#: Or this many times as many as the fifth busiest visitor, if that is more.
_TIMES_PEER, _PEER = 3, 5


class SetAside(IntEnum):
    """Why a decision is set aside. The values are stored, and the higher one wins if both apply."""

    CUSTOMER = 1
    ADDRESS = 2


#: Nobody is heavy until the others have made this many visits. An address needs more: it may be a proxy's.
_CROWD = {SetAside.CUSTOMER: 10, SetAside.ADDRESS: 30}
#: This many other addresses are a crowd too, since they show that no proxy hides them.
_OTHER_ADDRESSES = 5
#: Fewer other customers than this are no crowd, however many visits they have made.
_OTHER_CUSTOMERS = 3


class Seen(Struct, frozen=True, gc=False):
    """A decision, as far as it says who made it."""

    id: str
    customer: str | None
    address: int | None  # None for a server's decision, and 0 for a browser's whose address is not known
    rank: int | None
    reward: float
    included: bool  # not retracted or otherwise excluded from the counts
    set_aside: int | None


#: An address, or a customer id and whether a browser named it. None cannot be recognised again.
Visitor = int | tuple[str, bool] | None


def _visitor(decision: Seen, kind: SetAside) -> Visitor:
    if decision.address is not None and kind == SetAside.ADDRESS:
        return decision.address
    # A page can name any customer, so what it does is not held against a server's customer of that name.
    return (decision.customer, decision.address is not None) if decision.customer else None


class _Activity:
    """Each visitor's visits and rewarded visits. A ranked list is one visit."""

    def __init__(self, decisions: Sequence[Seen], kind: SetAside) -> None:
        self.kind = kind
        self.visitors = [_visitor(each, kind) for each in decisions]
        # An address that is not known may be the very one that is being judged, so it is no part of a crowd.
        pairs = zip(self.visitors, decisions, strict=True)
        included = [(who, each) for who, each in pairs if each.included and who != 0]
        self.visits = Counter(who for who, each in included if (each.rank or 1) == 1)
        rewarded = {
            (who, list_id(each.id, each.rank) if each.rank else each.id)
            for who, each in included
            if each.reward and who
        }
        self.rewards = Counter(who for who, _ in rewarded)
        self.anonymous = self.visits.pop(None, 0)

    def beyond(self, peer: int = _PEER, share: float = 1) -> set[Visitor]:
        """The visitors who have more than this `share` of the free amounts, and far more than their peer."""
        found: set[Visitor] = set()
        for counts, free in ((self.visits, _FREE_VISITS), (self.rewards, _FREE_REWARDS)):
            busiest = counts.most_common(peer)
            most = max(free * share, _TIMES_PEER * busiest[-1][1] if len(busiest) == peer else 0)
            found.update(who for who, count in busiest if count > most)
        return found

    def outweighing_a_crowd(self) -> set[Visitor] | None:
        """The heavy visitors, or None without a crowd. Among a few visitors, the peer is the middle one."""
        heavy = self.beyond(min(_PEER, (len(self.visits) + self.anonymous) // 2 + 1))
        apart = heavy or {who for who, _ in self.visits.most_common(1)}
        crowd = self.anonymous + self.visits.total() - sum(self.visits[who] for who in apart)
        others = self.visits.keys() - apart
        if self.kind == SetAside.CUSTOMER and len(others) + self.anonymous < _OTHER_CUSTOMERS:
            return None
        addresses = sum(isinstance(who, int) for who in others)
        return heavy if crowd >= _CROWD[self.kind] or addresses >= _OTHER_ADDRESSES else None


def may_have_heavy(stretch: Sequence[Seen]) -> bool:
    """Whether anyone's pace in these decisions would make them heavy. If not, the window need not be read."""
    if not any(each.customer or each.address for each in stretch):
        return False
    has_browsers = any(each.address is not None for each in stretch)
    kinds = SetAside if has_browsers else [SetAside.CUSTOMER]  # without browsers, both see the same visitors
    return any(_Activity(stretch, kind).beyond(share=min(len(stretch) / WINDOW, 1)) for kind in kinds)


def newly_set_aside(window: Sequence[Seen], is_long_alone: Callable[[int], bool]) -> dict[str, SetAside]:
    """The ids of the heavy visitors' decisions that are not set aside yet. `window` is in time order.

    An address for which `is_long_alone` holds is taken for a proxy's, and teaches again.
    """
    found = {}
    for kind in SetAside:
        activity, first = _Activity(window, kind), 0
        if (heavy := activity.outweighing_a_crowd()) is None:
            # A long flood pushes the crowd out of the window. What is set aside shows that there was one.
            earlier = (at for at, each in enumerate(window) if (each.set_aside or 0) >= kind)
            first = next(earlier, len(window))
            heavy = activity.beyond() if first < len(window) else set()
        if kind == SetAside.ADDRESS:
            heavy = {who for who in heavy if isinstance(who, int) and not is_long_alone(who)}
        for who, each in zip(activity.visitors[first:], window[first:], strict=True):
            if who in heavy and (each.set_aside or 0) < kind:
                found[each.id] = kind
    return found


def address_name(address: int | None) -> str | None:
    """A stored browser address as users see and send it. None for a server's decision, or if it is unknown.

    >>> address_name(0xABC), address_name(0)
    ('000000000abc', None)
    """
    return f"{address:012x}" if address else None
