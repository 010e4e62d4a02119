"""Finds visitors who would outweigh the others. Their decisions are set aside: they count, but do not teach.

A visitor is a customer id or a browser address, and each kind is judged apart, so that changing ids does not
help. Being heavy is relative. Regulars among other regulars are not, and nor is a visitor with no crowd to
outweigh, such as a test script.
"""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

#: A period's visitors are judged on its own decisions and this many before it.
WINDOW = 2000
#: Within that, anyone may have this many visits, and this many rewarded decisions.
_FREE_VISITS, _FREE_REWARDS = 20, 5
#: Or this many times as many as the fifth busiest visitor, if that is more.
_TIMES_PEER, _PEER = 3, 5


class SetAside(IntEnum):
    """Why a decision is set aside. The values are stored, and the higher one wins if both apply."""

    CUSTOMER = 1
    ADDRESS = 2


#: Nobody is heavy until the others have made this many visits. An address needs more: it may be a proxy's.
_CROWD = {SetAside.CUSTOMER: 10, SetAside.ADDRESS: 30}


class Seen(NamedTuple):
    """A decision, as far as it says who made it."""

    id: str
    customer: str | None
    address: int | None  # 0 once erased
    rank: int | None
    reward: float
    included: bool  # not retracted or otherwise excluded from the counts
    set_aside: int | None


#: A customer id or an address. None is a visitor who cannot be recognised again.
Visitor = str | int | None


class _Tally:
    """Each visitor's visits and rewarded decisions. A ranked list is one visit."""

    def __init__(self, decisions: Sequence[Seen], kind: SetAside) -> None:
        self.kind = kind
        self.visitors: list[Visitor] = [
            each.address or each.customer if kind == SetAside.ADDRESS else each.customer for each in decisions
        ]
        included = [pair for pair in zip(self.visitors, decisions, strict=True) if pair[1].included]
        self.visits = Counter(who for who, each in included if (each.rank or 1) == 1)
        self.rewards = Counter(who for who, each in included if each.reward and who)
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
        return heavy if crowd >= _CROWD[self.kind] else None


def may_have_heavy(stretch: Sequence[Seen]) -> bool:
    """Whether anyone's pace in these decisions would make them heavy. If not, the window need not be read."""
    if not any(each.customer or each.address for each in stretch):
        return False
    return any(_Tally(stretch, kind).beyond(share=min(len(stretch) / WINDOW, 1)) for kind in SetAside)


def newly_set_aside(window: Sequence[Seen]) -> dict[str, SetAside]:
    """The ids of the heavy visitors' decisions that are not set aside yet. `window` is in time order."""
    found = {}
    for kind in SetAside:
        tally, first = _Tally(window, kind), 0
        if (heavy := tally.outweighing_a_crowd()) is None:
            # A long flood pushes the crowd out of the window. What is set aside shows that there was one.
            earlier = (at for at, each in enumerate(window) if (each.set_aside or 0) >= kind)
            heavy, first = tally.beyond(), next(earlier, len(window))
        for who, each in zip(tally.visitors[first:], window[first:], strict=True):
            is_theirs = who in heavy and (kind == SetAside.CUSTOMER or each.address)
            if is_theirs and (each.set_aside or 0) < kind:
                found[each.id] = kind
    return found


def address_name(address: int | None) -> str | None:
    """A stored browser address as users see and send it. None for a server's decision, or once erased.

    >>> address_name(0xABC), address_name(0)
    ('000000000abc', None)
    """
    return f"{address:012x}" if address else None
