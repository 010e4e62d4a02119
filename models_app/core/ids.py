"""When two spellings of an offer's or a customer's id are the same id, and which texts are no id at all."""

import re
import unicodedata

#: Every kind of space, of which U+3000 is the last, and two characters that have no width.
_UNSEEN = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\u200b"


def tidy(text: str) -> str:
    """Removes the differences that nobody sees: outer spaces, no-break spaces and split accents."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip(_UNSEEN)


def tidy_id(text: str) -> str:
    """The form in which ids are compared. One that is nothing but spaces stays as it is.

    >>> tidy_id("cafe\\u0301 ") == tidy_id("caf\\xe9")
    True
    """
    return tidy(text) or text


#: What programs send by mistake when they have no id. Taken as a customer, all such visits would be one.
PLACEHOLDER_IDS = frozenset(
    {"undefined", "null", "NULL", "None", "NaN", "nan", "[object Object]", "<nil>", "(null)", "AnonymousUser"}
    | {" ", "00000000-0000-0000-0000-000000000000"}
)


def is_address(text: str) -> bool:
    return "@" in text and re.fullmatch(r"[^\s@,;|]+@[^\s@,;|]+", text.strip()) is not None


def folded(customer: str) -> str:
    """A customer id for comparing: e-mail addresses in lower case, and other ids unchanged."""
    lower = customer.lower()
    return lower if lower != customer and is_address(customer) else customer


def is_from_the_script(customer: str) -> bool:
    """Whether this is one of the script's anonymous ids, which nobody can guess."""
    return re.fullmatch(r"anon-[0-9a-z]{16,28}", customer) is not None
