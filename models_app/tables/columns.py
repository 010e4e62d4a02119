"""The roles that a column can have, such as offer or reward, and the headings known for each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from models_app.core.balances import CORRECTION_NAMES
from models_app.core.ids import tidy
from models_app.tables import headings
from models_app.tables.cells import unguard
from models_app.tables.contents import Kind
from models_app.tables.headings import AMOUNT, CONVERT, plain_name, topic

NO_COLUMN = "none"
#: The heading of the column in which assign says whether a row is to be sent.
HAS_OFFER = "hasOffer"


@dataclass(frozen=True)
class Tier:
    """One tier of equally good headings: those in `names`, and those whose `reading` is among `topics`."""

    names: frozenset[str]
    topics: Collection[str] = ()
    reading: Callable[[str], str | None] = headings.measure

    def fits(self, heading: str) -> bool:
        return plain_name(heading) in self.names or (
            bool(self.topics) and self.reading(heading) in self.topics
        )


@dataclass(frozen=True)
class ColumnRole:
    """What a column is used for, such as the offer. `name` is also the option that picks the column."""

    name: str
    meaning: str
    tiers: tuple[Tier, ...]  # the first that matches wins
    required: bool = False
    beside: frozenset[str] = frozenset()  # headings that the table must have too, for the role to apply
    kinds: tuple[Kind, ...] = (
        Kind.TEXT,
        Kind.LABELS,
    )  # what would suit it under an unknown heading, best first
    is_flag: bool = False  # only whether a cell is above 0 matters

    def needed(self) -> "ColumnRole":
        return replace(self, required=True)

    def candidates(self, header: Sequence[str], chosen: str | None) -> list[int]:
        """The indices of the columns named `chosen` or, if that is None, of the best tier's matches."""
        if chosen is not None:
            exact = [i for i, cell in enumerate(header) if unguard(tidy(cell)) == tidy(chosen)]
            wanted = plain_name(chosen)
            return exact or [i for i, cell in enumerate(header) if wanted and plain_name(cell) == wanted]
        matches = ([i for i, cell in enumerate(header) if tier.fits(cell)] for tier in self.tiers)
        return next(filter(None, matches), [])

    def knows(self, heading: str) -> bool:
        return any(tier.fits(heading) for tier in self.tiers)


def _tier(names: str, *topics: str) -> Tier:
    return Tier(frozenset(names.split()), topics)


def _role(name: str, meaning: str, *tiers: str | Tier, **more: Any) -> ColumnRole:
    return ColumnRole(name, meaning, tuple(_tier(t) if isinstance(t, str) else t for t in tiers), **more)


_COUNTS, _MONEY = (Kind.COUNTS,), (Kind.AMOUNTS, Kind.COUNTS)
_OWN_REWARD = "reward rewards totalreward"
_SUCCESSES = _tier("uniqueclicks linkclicks clicksall isclick uniqueopens accepts", *headings.SUCCESSES)
_AMOUNTS = _tier("conversionvalue convvalue ordervalue", AMOUNT)

OFFER = _role(
    "offer",
    "the offer",
    "offerid",
    "offer arm armid variant variantid variation variationid treatment ad adname creative variante anzeige",
    "offername variantname variationname creativename creativeid adid",
    "subject subjectline headline hed item itemid action version betreff objet asunto",
    "adset adsetname message messagename emailname",
    "campaign campaignname kampagne campagne campaña",
)
PULLS = _role(
    "pulls",
    "the number of pulls",
    "pulls",
    "impressions impr imps sends sent emailssent trials exposures visitors impressionen",
    "delivered deliveries recipients views sessions users visits shown n",
    _tier("", headings.PULLS),
    kinds=_COUNTS,
)
SUCCESSES = _role(
    "reward", "the reward", _OWN_REWARD, _SUCCESSES, _AMOUNTS, "outcome response", kinds=_COUNTS
)
AMOUNTS = _role("reward", "the amount", _OWN_REWARD, _AMOUNTS, kinds=_MONEY)
AMOUNTS_OR_COUNTS = _role("reward", "the reward", _OWN_REWARD, _AMOUNTS, _SUCCESSES, kinds=_MONEY)
SQUARES = _role("squares", "the sum of squared rewards", "totalsquaredreward")
#: The headings by which an export of arms or decisions is known.
OF_AN_EXPORT = frozenset({"offerId", "pulls"})
#: The `Corrections` in such an export. Another table's "Waiting" could mean anything.
CORRECTIONS = [_role(name, name, plain_name(name), beside=OF_AN_EXPORT) for name in CORRECTION_NAMES]
CUSTOMER = _role(
    "customer",
    "the customer",
    "customerid",
    "customer userid user contactid subscriberid recipientid memberid clientid visitorid customernumber",
    "email emailaddress customeremail recipientemail contactemail recipient subscriber contact",
    "id",
    kinds=(Kind.ADDRESSES, Kind.LABELS, Kind.TEXT, Kind.COUNTS),
)
RECOMMENDATION = _role(
    "recommendation", "the recommendation id", "recommendationid recommendation decisionid"
)
OUTCOME = _role(
    "outcome-column", "the outcome's name", "outcome interactiontype", "event eventtype eventname activity"
)
PROPENSITY = _role(
    "propensity",
    "the propensity",
    "propensity propensityscore pscore",
    "probability prob actionprob",
    kinds=(Kind.SHARES,),
)
EVENT = _role(
    "event", "the order's id", "idempotencykey", "orderid ordernumber orderno transactionid", "eventid"
)
ELIGIBLE = _role("eligible", "the eligible offers", "eligibleoffers")
COUNTED = _role("pulls", "whether the decision was counted", "pulls")


def outcome_flag(outcome: str | None) -> ColumnRole:
    """The column that says whether an outcome happened: "Clicked" for a click, but not "Opens"."""
    if outcome is None:
        return _role("reward", "the reward", _OWN_REWARD, _SUCCESSES, kinds=_COUNTS, is_flag=True)
    stem = plain_name(outcome)
    stems = [stem, "conversion"] if stem == "convert" else [stem]
    # Any of these headings would do, so each gets its own tier and two of them are never ambiguous.
    starts, ends = ("", "unique", "total", "is", "has"), ("ed", "d", "", "s")
    tiers = [start + stem + end for stem in stems for start in starts for end in ends]
    known = _tier("", *filter(None, [topic(outcome)]))
    return _role("reward", "the reward", "reward", *tiers, known, kinds=_COUNTS, is_flag=True)


def outcome_time(outcome: str | None) -> ColumnRole:
    """The column that says when: "Clicked at" for a click, but not "Opened at" or "Signed up on"."""
    about = topic(outcome or "")
    own = Tier(frozenset(), [about or headings.CLICK], headings.time_of)
    of_orders = [
        "createdat created datecreated createddate createdutc createddateutc createdatutc",
        "paidat processedat",
    ]
    return _role(
        "time",
        "the time of the outcome",
        own,
        "timestamp occurredat eventtime eventdate",
        "datetime date datum",
        Tier(frozenset(), [headings.ANY_EVENT], headings.time_of),
        *(of_orders if about == CONVERT else []),
    )
