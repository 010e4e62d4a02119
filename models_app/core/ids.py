"""The one rule for when two spellings of an offer's or a customer's id are the same id."""

import re
import unicodedata

_EDGES = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")


def tidy(text: str) -> str:
    """Removes the differences that nobody sees: outer spaces, no-break spaces and split accents."""
    if text.isascii():
        return text.strip()
    return _EDGES.sub("", unicodedata.normalize("NFC", text).replace("\xa0", " "))


def tidy_id(text: str) -> str:
    """The form in which ids are compared. One that is nothing but spaces stays as it is.

    >>> tidy_id("cafe\\u0301 ") == tidy_id("caf\\xe9")
    True
    """
    return tidy(text) or text
