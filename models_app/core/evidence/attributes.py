"""Encodes visitor attributes as floats, and groups their values into levels for the regression."""

import json
import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.attribute_paths import value_at
from models_app.core.evidence.sums import sum_by

# One float encodes any value, in separate bands. From the lowest: missing, numbers, hashes of categories,
# hashes of objects, which are categories too, and whole numbers that were sent as text.
_LARGEST = 1e30
MISSING = -2 * _LARGEST
_CATEGORY = 2.0**101
_OBJECT = 2.0**33 * _CATEGORY
_ZERO_AS_TEXT = 2.0**52 * _CATEGORY
#: A float holds a whole number of this many digits exactly, also as an offset from `_ZERO_AS_TEXT`.
_MOST_DIGITS = 15
_WHOLE = re.compile(rf"0|-?[1-9][0-9]{{0,{_MOST_DIGITS - 1}}}")
_DECIMAL = re.compile(rf"-?[0-9]{{1,{_MOST_DIGITS}}}\.[0-9]+")
#: Every factor's first two levels: the attribute was not sent, or its value is too rare for its own level.
ABSENT, OTHER = 0, 1
#: For privacy, a value sent by fewer customers than this is pooled into OTHER, however often it was sent.
FEWEST_CUSTOMERS = 5
_FEWEST_PULLS, _LEAST_SHARE = 10, 0.002
#: When most of an attribute's values are rare, it may be a visitor id. A value then needs this share of the
#: traffic, unless enough identified customers sent it.
_SHARE_BEYOND_ONE_VISITOR = 0.1
_NAMED_BITS, _ANONYMOUS_BITS = 32, 20  # a bitset of customers, sized to fit a float exactly
#: The bitset of a crowd.
EVERYONE = 2.0**_NAMED_BITS - 1
_MOST_RANGES = 12


def encode(value: Any) -> float:
    """An attribute's value as a float. Numbers stay as they are, and categories are hashed without case.

    Text that is spelled as JSON spells a number is that number. The code of a whole one also records that it
    was text, which `Factor.learn` needs and `as_numbers` takes out. So compare values by `Factor.levels`.

    >>> encode(41), encode("1.5"), encode(None) == encode(" "), encode(True) == encode("True ") != encode(1)
    (41.0, 1.5, True, True)
    >>> encode("007") != encode("7") != encode(7), encode("1.10") != encode("1.1")
    (True, True)
    """
    if type(value) in (int, float):
        return float(max(-_LARGEST, min(_LARGEST, value)))
    if value is None or not (text := label_of(value).casefold()):
        return MISSING
    if text[-1].isdigit():
        if _WHOLE.fullmatch(text):
            return _ZERO_AS_TEXT + _CATEGORY * int(text)
        if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
            return float(text)
    first = _OBJECT if isinstance(value, dict) else _CATEGORY
    return first + _CATEGORY * zlib.crc32(text.encode(errors="replace"))


def is_plain(codes: Floats) -> Mask:
    """Whether each value was sent, and is no object."""
    return (codes != MISSING) & (as_numbers(codes) < _OBJECT)


def as_numbers(codes: Floats) -> Floats:
    """The same codes, with each whole number that was sent as text as that number.

    >>> as_numbers(np.array([encode("0"), encode("-12"), encode("999999999999999"), encode(7)])).tolist()
    [0.0, -12.0, 999999999999999.0, 7.0]
    """
    return np.where(codes > _ZERO_AS_TEXT / 2, (codes - _ZERO_AS_TEXT) / _CATEGORY, codes)


def as_number(value: Any) -> float | None:
    """The number that a value is, or is the text of.

    >>> [as_number(each) for each in (7, "7", "1.5", "007", True, None)]
    [7.0, 7.0, 1.5, None, None, None]
    """
    code = encode(value)
    return (
        (code - _ZERO_AS_TEXT) / _CATEGORY
        if code > _ZERO_AS_TEXT / 2
        else code
        if abs(code) <= _LARGEST
        else None
    )


def number_label(category: float) -> str:
    """The label of one of `Factor.categories` that is a whole number. A hash tells none, and gives ""."""
    return str(int(category)) if category < _CATEGORY else ""


def label_of(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def encode_all(visitors: list[Any], names: tuple[str, ...]) -> Floats:
    """Encodes each visitor's `attributes`, giving a row for each name and a column for each visitor."""
    if not names:
        return np.zeros((0, len(visitors)))
    known = [visitor if isinstance(visitor, dict) else {} for visitor in visitors]
    codes = [[encode(value_at(visitor, name)) for visitor in known] for name in names]
    return np.array(codes, dtype=float).reshape(len(names), len(visitors))


def customer_bit(customer: str | None, time: float) -> int:
    """Hashes a customer to one bit, for counting distinct ones. Anonymous decisions hash their time."""
    if customer:
        return 1 << zlib.crc32(customer.encode(errors="replace")) % _NAMED_BITS
    return 1 << _NAMED_BITS + zlib.crc32(str(time).encode()) % _ANONYMOUS_BITS


def is_shared(group: Indices, customers: Floats, groups: int) -> Mask:
    """Whether each group has at least `FEWEST_CUSTOMERS` distinct customers, going by their bitsets."""
    bits = np.zeros(groups, dtype=np.int64)
    np.bitwise_or.at(bits, group, customers.astype(np.int64))
    return np.bitwise_count(bits) >= FEWEST_CUSTOMERS


@dataclass(frozen=True)
class Factor:
    """An attribute's levels: absent, other, each common category, then each range of numbers.

    Each of the `categories` is a hash or a whole number. `edges` has the lowest number of each range.
    """

    name: str
    categories: Floats
    edges: Floats

    @classmethod
    def learn(cls, name: str, codes: Floats, pulls: Floats, customers: Floats, most: int) -> "Factor":
        """Chooses the levels from the encoded values seen: up to `most` categories and `most` ranges.

        Whole numbers are categories if most numbers were sent as text, as postcodes are.
        """
        sent, codes = codes, as_numbers(codes)
        values, value = np.unique(codes, return_inverse=True)
        counts, is_category = sum_by(value, pulls), values >= _CATEGORY
        numeric = np.abs(values) <= _LARGEST
        if pulls[sent != codes].sum() > counts[numeric].sum() / 2:
            is_category |= (values == values.round()) & (np.abs(values) < 10**_MOST_DIGITS)
            numeric &= ~is_category
        common = (counts >= max(_FEWEST_PULLS, _LEAST_SHARE * counts.sum())) & is_category
        common &= is_shared(value, customers, len(values))
        if counts[common].sum() < counts[is_category].sum() / 2:
            named = is_shared(value, customers % 2**_NAMED_BITS, len(values))
            common &= named | (counts >= _SHARE_BEYOND_ONE_VISITOR * counts.sum())
        categories = np.sort(values[common][np.argsort(-counts[common], kind="stable")[:most]])
        edges = _edges(values[numeric], counts[numeric], min(most, _MOST_RANGES))
        # A range of too few customers joins the one below.
        within = numeric[value]
        edges = edges[
            is_shared(edges.searchsorted(codes[within], "right") - 1, customers[within], len(edges))
        ]
        edges[:1] = -_LARGEST
        return cls(name, categories, edges)

    @property
    def size(self) -> int:
        return 2 + len(self.categories) + len(self.edges)

    def levels(self, codes: Floats) -> Indices:
        """Each code's level, which is the same for a number and for its text."""
        codes, levels = as_numbers(codes), np.where(codes == MISSING, ABSENT, OTHER)
        if len(self.edges):
            index = 1 + len(self.categories) + self.edges.searchsorted(codes, "right")
            levels = np.where(np.abs(codes) <= _LARGEST, index, levels)
        if len(self.categories):
            index = self.categories.searchsorted(codes)
            levels = np.where(self.categories.take(index, mode="clip") == codes, 2 + index, levels)
        return levels


def _edges(values: Floats, counts: Floats, most: int) -> Floats:
    """Lower edges of bins with about equal traffic. With few distinct values, each gets its own bin."""
    if len(values) <= most:
        below, above = values[:-1], values[1:]
    else:
        ranges = int(np.clip(0.7 * counts.sum() ** 0.25, 2, most))
        # An edge may move by a tenth of a bin to land on a round number, so that it reveals nobody's id.
        marks = (np.arange(1, ranges) + np.array([[-0.1], [0.1]])) * counts.sum() / ranges
        first, last = np.minimum(counts.cumsum().searchsorted(marks), len(values) - 2)
        below, above = values[first], values[last + 1]
    inner = sorted(set(map(_roundest, below, above)))
    return np.array([-_LARGEST, *inner] if len(values) else [])


def _roundest(above: float, through: float) -> float:
    """The roundest number in (`above`, `through`], so that a bin's edge is not one customer's value.

    >>> _roundest(48_213.7, 48_560.2), _roundest(0, 1)
    (48500.0, 1.0)
    """
    top = math.floor(math.log10(max(abs(above), abs(through), 1e-200)))
    for digit in range(top, top - 16, -1):
        edge = round(math.floor(through / 10.0**digit) * 10.0**digit, -digit)
        if above < edge <= through:
            return edge
    return through
