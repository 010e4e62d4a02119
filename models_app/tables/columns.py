"""Which column holds what. A role's names come in ranks, and two columns of its best rank are ambiguous."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from models_app.errors import Invalid, Message
from models_app.tables.cells import quoted, tidy, unguard

NO_COLUMN = "none"


def plain_name(header: str) -> str:
    """ "Impr.", "impr" and "IMPR " are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold().replace("%", "percent"))


@dataclass(frozen=True)
class ColumnRole:
    """`name` is also the field in which a user chooses the column."""

    name: str
    meaning: str
    ranks: tuple[frozenset[str], ...]
    required: bool = False

    def needed(self) -> "ColumnRole":
        return replace(self, required=True)

    def candidates(self, header: Sequence[str], chosen: str | None) -> list[int]:
        """The columns that fit best. `chosen` is a column's name, or NO_COLUMN."""
        if chosen is not None:
            exact = [i for i, cell in enumerate(header) if unguard(tidy(cell)) == tidy(chosen)]
            wanted = plain_name(chosen)
            return exact or [i for i, cell in enumerate(header) if wanted and plain_name(cell) == wanted]
        names = [plain_name(cell) for cell in header]
        for rank in self.ranks:
            if found := [i for i, name in enumerate(names) if name in rank]:
                return found
        return []

    def find(self, header: Sequence[str], chosen: str | None) -> int | None:
        found = self.candidates(header, chosen)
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


def _role(name: str, meaning: str, *ranks: str) -> ColumnRole:
    return ColumnRole(name, meaning, tuple(frozenset(rank.split()) for rank in ranks))


_SUCCESSES = """reward rewards totalreward click clicks clicked uniqueclicks linkclicks clicksall isclick
    conversion conversions conv converted success successes accepted accepts opens opened uniqueopens
    purchases purchased signups klicks clics"""
_AMOUNTS = "revenue value conversionvalue convvalue amount ordervalue sales"

OFFER = _role(
    "offer",
    "the offer",
    "offerid",
    "offer arm armid variant variantid variation variationid treatment ad adname creative variante anzeige",
    "offername variantname variationname creativename creativeid adid",
    "subject subjectline headline hed item itemid action version",
)
PULLS = _role(
    "pulls",
    "the number of pulls",
    "pulls",
    "impressions impr imps sends sent emailssent views trials exposures visitors impressionen",
    "delivered deliveries recipients sessions users visits shown n",
)
SUCCESSES = _role("reward", "the reward", _SUCCESSES, _AMOUNTS + " outcome response")
AMOUNTS = _role("reward", "the reward", "reward rewards totalreward " + _AMOUNTS, _SUCCESSES)
SQUARES = _role("squares", "the sum of squared rewards", "totalsquaredreward")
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
OUTCOME = _role("outcome-column", "the outcome's name", "outcome interactiontype", "event eventtype activity")
TIME = _role(
    "time",
    "the time of the outcome",
    "timestamp clickedat clicktime clickdate occurredat eventtime eventdate convertedat",
    "datetime date",
)
PROPENSITY = _role(
    "propensity", "the propensity", "propensity propensityscore pscore", "probability prob actionprob"
)
EVENT = _role("event", "the event's own id", "idempotencykey", "orderid ordernumber transactionid", "eventid")
ELIGIBLE = _role("eligible", "the eligible offers", "eligibleoffers")
COUNTED = _role("pulls", "whether the decision was counted", "pulls")


def outcome_flag(outcome: str | None) -> ColumnRole:
    """The column that says whether an outcome happened: "Clicked" for a click, but not "Opens"."""
    if outcome is None:
        return _role("reward", "the reward", _SUCCESSES)
    stem = plain_name(outcome)
    stems = [stem, "conversion"] if stem == "convert" else [stem]
    # Any of these tells whether it happened, so each is a rank of its own and none is ambiguous.
    starts, ends = ("", "unique", "total", "is", "has"), ("ed", "d", "", "s")
    ranks = [start + stem + end for stem in stems for start in starts for end in ends]
    return _role("reward", "the reward", "reward", *ranks)


_OTHER_WORDS = {
    "click": ("clic", "klick"),
    "convert": ("conv", "purchase", "bought", "order", "signup", "signedup"),
}


def tells_of(header: str, outcome: str) -> bool:
    """Whether a column's name is about an outcome, as "Number of clicks" is."""
    return any(word in plain_name(header) for word in _OTHER_WORDS.get(outcome, [plain_name(outcome)]))


def is_status(header: str) -> bool:
    return plain_name(header).endswith(("status", "action", "type", "result", "response", "eventname"))
