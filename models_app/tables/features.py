"""Reads the columns of an imported table that hold its offers' features."""

import re
from collections.abc import Callable
from functools import partial

from models_app.core.ids import tidy
from models_app.errors import Invalid, Message
from models_app.schemas.features import Value, text_value, tidy_features, value_key, value_text
from models_app.tables import columns, headings
from models_app.tables.cells import DASHES, Typed, quoted, unguard, unwrap
from models_app.tables.columns import NO_COLUMN, ColumnRole
from models_app.tables.contents import Column, Kind
from models_app.tables.measures import MISSING
from models_app.tables.numbers import Numbers, rough_number, truth
from models_app.tables.source import unreadable
from models_app.tables.table import Row, Table

#: A heading that starts with this is a feature's, without being chosen. An export of arms has such.
PREFIX = "feature:"
#: How a feature's role in `Table.columns` starts.
ROLE = "feature "
#: How spreadsheets in several languages write a truth value. "yes" and "no" stay texts.
_TRUTH_VALUES = frozenset(["true", "false", "wahr", "falsch", "vrai", "faux", "verdadero", "falso"])
_NOT_FEATURES = frozenset(
    [
        "label",
        "title",
        "name",
        "url",
        "link",
        "href",
        "description",
        "status",
        "note",
        "notes",
        "remarks",
        "comment",
        "comments",
    ]
)
#: With fewer offers, texts that all differ may well be shared by later ones.
_ENOUGH_TO_TELL = 10

#: By offer and name. None is a blank cell: the offer lacks that feature.
FeaturesByOffer = dict[str, dict[str, Value | None]]


def _name(heading: str) -> str:
    return heading[len(PREFIX) :].strip() if heading.startswith(PREFIX) else heading


def claim_feature_columns(table: Table) -> None:
    """Gives the chosen columns, or else those with the prefix, to features. Call it before `reading`."""
    chosen = table.choices.feature
    indices = {
        index for index, heading in enumerate(table.header) if _name(heading) != heading and not chosen
    }
    for heading in (each for each in chosen if each != NO_COLUMN):
        if not (found := ColumnRole("", "", ()).candidates(table.header, heading)):
            names = ", ".join(quoted(cell) for cell in table.header[:40] if cell)
            text = "No column is named {heading}. The header has {names}. Check {feature}."
            raise Invalid(Message(text, heading=quoted(heading), names=names), "missing_column")
        indices.update(found)
    for role, heading in table.choices.columns.items():
        if heading in (table.header[index] for index in indices):
            text = f"{{heading}} is chosen with both {{{role}}} and {{feature}}. A column has one use."
            raise Invalid(Message(text, heading=quoted(heading)), "ambiguous_column")
    _claim(table, sorted(indices))


def _claim(table: Table, indices: list[int]) -> None:
    for index in indices:
        role = ROLE + _name(table.header[index])
        if role.casefold() in map(str.casefold, table.columns):
            raise Invalid(
                f"Two columns are named {quoted(table.header[index])}. Rename one.", "ambiguous_column"
            )
        table.columns[role] = index


def feature_roles(table: Table) -> list[str]:
    return [role for role in table.columns if role.startswith(ROLE)]


def _describes_offers(column: Column) -> bool:
    enough = 1 if headings.is_shown(column.heading) else _ENOUGH_TO_TELL
    is_unique = column.kind == Kind.TEXT and len(set(column.cells)) == len(column.cells) >= enough
    is_other = headings.plain_name(column.heading) in _NOT_FEATURES or headings.is_key(column.heading)
    # A spreadsheet's date that has lost its format is a count of days since 1900.
    is_other |= headings.is_dated(column.heading) and min(column.numbers, default=0) > 10_000
    return column.kind not in (Kind.NOTHING, Kind.DATES, Kind.ADDRESSES) and not (is_unique or is_other)


def claim_likely_features(table: Table) -> None:
    """For a table of offers. Unless the user has chosen, the columns that suit become features."""
    if not (table.choices.feature or feature_roles(table)):
        _claim(table, [column.index for column in table.unread() if _describes_offers(column)])


def suggest_features(table: Table) -> None:
    """Notes the unread columns of texts that sort the offers into groups, as a topic does."""
    if table.choices.feature or feature_roles(table) or set(table.header) >= columns.OF_AN_EXPORT:
        return
    at = table.columns["offer"]

    def groups_offers(column: Column) -> bool:
        pairs = {(row[at], row[column.index]) for row in table.sample if row[column.index].strip()}
        offers, values = ({pair[side] for pair in pairs} for side in (0, 1))
        return 1 < len(values) < len(offers) == len(pairs)

    likely = [
        quoted(column.heading)
        for column in table.unread()
        if column.kind == Kind.TEXT and _describes_offers(column) and groups_offers(column)
    ]
    if likely:
        text = "Not read, though they may describe the offers: {names}. To learn from them, set {feature}."
        table.notes.append(Message(text, names=", ".join(likely[:8])))


class FeatureColumns:
    """Gathers each offer's features from its rows, which must agree."""

    def __init__(self, table: Table) -> None:
        self.table, self._readers = table, {role: _reader(table, role) for role in feature_roles(table)}
        self._found: FeaturesByOffer = {}

    def see(self, offer: str, number: int, cells: Row) -> None:
        for role, read in self._readers.items():
            known, name = self._found.setdefault(offer, {}), role.removeprefix(ROLE)
            value, earlier = self.table.read(role, read, number, cells), known.get(name)
            if earlier is None:
                known[name] = value
            elif value is not None and value_key(value) != value_key(earlier):
                text = (
                    "differs from {earlier} in another row of {offer}. A feature has one value for an offer"
                )
                problem = Message(text, earlier=quoted(value_text(earlier)), offer=quoted(offer))
                raise self.table.fault(role, number, cells, problem)

    def of(self, offers: list[str]) -> FeaturesByOffer:
        found = {offer: self._found[offer] for offer in offers if offer in self._found}
        for offer, features in found.items():
            try:
                tidy_features(features)
            except ValueError as error:
                raise unreadable(f"The features of {quoted(offer)} cannot be stored: {error}") from None
        return found


def _is_missing(cell: str) -> bool:
    return not (text := tidy(cell)) or text in DASHES or text.lower() in MISSING


def is_number(cell: str) -> bool:
    """A code with leading zeros is a text, and so is a number that is too long to be exact."""
    number = rough_number(cell.strip().removesuffix("%"))
    return number is not None and abs(number) < 1e15 and not re.match(r"\s*0\d", cell)


def _reader(table: Table, role: str) -> Callable[[str], Value | None]:
    """A column of nothing but numbers is read in the file's locale, and any other cell by cell."""
    cells = {cells[table.columns[role]] for _, cells in table.data_rows(["offer"], quietly=True)}
    filled = [cell for cell in cells if not _is_missing(cell)]
    texts = sorted(cell for cell in filled if not is_number(cell))
    if 0 < len(texts) < len(filled) / 2:
        text = "Column {name} has texts such as {cell} among its numbers, so it was read cell by cell."
        table.notes.append(Message(text, name=quoted(table.heading(role)), cell=quoted(texts[0])))
    return partial(_number, table.numbers(role)) if filled and not texts else _value


def _number(numbers: Numbers, cell: str) -> float | None:
    return None if _is_missing(cell) else numbers.amount(cell)


def _value(cell: str) -> Value | None:
    if isinstance(cell, Typed) and isinstance(cell.value, bool | int | float):
        return cell.value
    if not (text := tidy(cell)) or text in DASHES:
        return None
    return truth(text) if text.lower() in _TRUTH_VALUES else text_value(unguard(unwrap(text)))
