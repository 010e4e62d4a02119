"""Finds the column for each role, such as offer or reward, from tiers of known headings.

The first tier that matches wins. If it matches two columns, the user must choose.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from models_app.core.balances import CORRECTION_NAMES
from models_app.core.ids import tidy
from models_app.errors import Invalid, Message
from models_app.tables import headings
from models_app.tables.cells import quoted, unguard
from models_app.tables.headings import AMOUNT, CONVERT, plain_name, topic

NO_COLUMN = "none"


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

    def among(self, header: Sequence[str]) -> list[int]:
        """The indices of matching columns, plus any on a rival topic, so that the user is asked to choose.

        For example, "Opens" must not be picked silently when there is also "Outbound clicks".
        """
        found = [index for index, cell in enumerate(header) if self.fits(cell)]
        if len(found) != 1 or len(self.topics) < 2:
            return found
        others = set(self.topics) - {topic(header[found[0]])}
        rivals = (i for i, cell in enumerate(header) if topic(cell) in others and not headings.is_id(cell))
        return sorted({*found, *rivals})


@dataclass(frozen=True)
class ColumnRole:
    """What a column is used for, such as the offer. `name` is also the option that picks the column."""

    name: str
    meaning: str
    tiers: tuple[Tier, ...]
    required: bool = False
    beside: frozenset[str] = frozenset()  # headings that the table must have too, for the role to apply

    def needed(self) -> "ColumnRole":
        return replace(self, required=True)

    def candidates(self, header: Sequence[str], chosen: str | None) -> list[int]:
        """The indices of the columns named `chosen` or, if that is None, of the best tier's matches."""
        if chosen is not None:
            exact = [i for i, cell in enumerate(header) if unguard(tidy(cell)) == tidy(chosen)]
            wanted = plain_name(chosen)
            return exact or [i for i, cell in enumerate(header) if wanted and plain_name(cell) == wanted]
        return next(filter(None, (tier.among(header) for tier in self.tiers)), [])

    def find(self, header: Sequence[str], chosen: str | None, taken: Collection[int]) -> int | None:
        if not self.beside <= set(header):
            return None
        found = self.candidates(["" if i in taken else cell for i, cell in enumerate(header)], chosen)
        if len(found) > 1:
            names = " and ".join(quoted(header[i]) for i in found)
            same = len({header[i] for i in found}) == 1
            remedy = "Rename one of them." if same else f"Choose one with {{{self.name}}}."
            text = Message("The columns {names} could each be {it}. " + remedy, names=names, it=self.meaning)
            raise Invalid(text, "ambiguous_column")
        if not found and (self.required or chosen not in (None, NO_COLUMN)):
            lack = f"is named {quoted(chosen)}" if chosen else f"looks like {self.meaning}"
            raise missing_column(lack, header, self.name)
        return found[0] if found else None


def missing_column(lack: str, header: Sequence[str], *fields: str) -> Invalid:
    names = ", ".join(quoted(cell) for cell in header[:40] if cell)
    choice = " or ".join(f"{{{field}}}" for field in fields)
    remedy = f"Choose one with {choice}, or add a header row if there is none."
    text = Message("No column {lack}. The header has {names}. " + remedy, lack=lack, names=names)
    return Invalid(text, "missing_column")


def _tier(names: str, *topics: str) -> Tier:
    return Tier(frozenset(names.split()), topics)


def _role(name: str, meaning: str, *tiers: str | Tier) -> ColumnRole:
    return ColumnRole(name, meaning, tuple(_tier(tier) if isinstance(tier, str) else tier for tier in tiers))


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
)
SUCCESSES = _role("reward", "the reward", _OWN_REWARD, _SUCCESSES, _AMOUNTS, "outcome response")
AMOUNTS = _role("reward", "the amount", _OWN_REWARD, _AMOUNTS)
AMOUNTS_OR_COUNTS = _role("reward", "the reward", _OWN_REWARD, _AMOUNTS, _SUCCESSES)
SQUARES = _role("squares", "the sum of squared rewards", "totalsquaredreward")
#: The `Corrections` in an export of arms or decisions. Another table's "Waiting" could mean anything.
CORRECTIONS = [
    replace(_role(name, name, plain_name(name)), beside=frozenset({"offerId", "pulls"}))
    for name in CORRECTION_NAMES
]
CUSTOMER = _role(
    "customer",
    "the customer",
    "customerid",
    "customer userid user contactid subscriberid recipientid memberid clientid visitorid customernumber",
    "email emailaddress customeremail recipientemail contactemail recipient subscriber contact",
    "id",
)
RECOMMENDATION = _role(
    "recommendation", "the recommendation id", "recommendationid recommendation decisionid"
)
OUTCOME = _role(
    "outcome-column", "the outcome's name", "outcome interactiontype", "event eventtype eventname activity"
)
PROPENSITY = _role(
    "propensity", "the propensity", "propensity propensityscore pscore", "probability prob actionprob"
)
EVENT = _role(
    "event", "the event's own id", "idempotencykey", "orderid ordernumber orderno transactionid", "eventid"
)
ELIGIBLE = _role("eligible", "the eligible offers", "eligibleoffers")
COUNTED = _role("pulls", "whether the decision was counted", "pulls")


def outcome_flag(outcome: str | None) -> ColumnRole:
    """The column that says whether an outcome happened: "Clicked" for a click, but not "Opens"."""
    if outcome is None:
        return _role("reward", "the reward", _OWN_REWARD, _SUCCESSES)
    stem = plain_name(outcome)
    stems = [stem, "conversion"] if stem == "convert" else [stem]
    # Any of these headings would do, so each gets its own tier and two of them are never ambiguous.
    starts, ends = ("", "unique", "total", "is", "has"), ("ed", "d", "", "s")
    tiers = [start + stem + end for stem in stems for start in starts for end in ends]
    return _role("reward", "the reward", "reward", *tiers, _tier("", *filter(None, [topic(outcome)])))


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
