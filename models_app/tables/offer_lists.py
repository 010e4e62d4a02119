"""Tells a table that only lists offers from one of results, and finds the column of its ids."""

from models_app.core.wording import listed
from models_app.errors import Message
from models_app.tables import columns, headings
from models_app.tables.cells import quoted
from models_app.tables.columns import NO_COLUMN
from models_app.tables.contents import Column, Kind
from models_app.tables.features import claim_likely_features, feature_roles
from models_app.tables.numbers import truth
from models_app.tables.reading import ask_for_column
from models_app.tables.table import Table

_NAMES_SHOWN = 12


def lists_only_offers(table: Table) -> bool:
    """Whether to read a table as having no results. If so, its id and its features have their columns."""
    is_said = table.choices.columns.get("reward") == NO_COLUMN
    counts = [] if is_said else _possible_counts(table)
    if counts is None:
        return False
    if "offer" not in table.choices.columns:
        _find_ids(table)
    claim_likely_features(table)
    if not is_said and (counts or not feature_roles(table)):
        text = "No column holds known results. Set {reward} to none if the table only lists offers"
        table.ask("reward", Message(text + ", or else to the column of results."), NO_COLUMN)
    return True


def _possible_counts(table: Table) -> list[Column] | None:
    """The columns of numbers that leave a doubt, or None if the table is more likely one of results."""
    offers = [cell for cell in table.column("offer").cells if not headings.words(cell) & {"total"}]
    is_repeated = len(set(offers)) < len(offers)
    numeric = [
        column
        for column in table.unread()
        if column.kind in (Kind.COUNTS, Kind.AMOUNTS, Kind.RATES) and not headings.is_key(column.heading)
    ]
    if not table.is_unassigned("pulls", "reward") or (is_repeated and (numeric or not feature_roles(table))):
        return None
    # With one row for each offer, yes and no cannot be results, and totals take two columns.
    counts = [column for column in numeric if None in map(truth, column.cells)]
    unknown = [column for column in counts if not headings.is_size(column.heading)]
    return None if len(unknown) > 1 or any(column.topic for column in unknown) else counts


def _find_ids(table: Table) -> None:
    """A report names its offers by their headlines, but a catalogue has a column of ids for that."""
    found = table.column("offer")
    tier = next((at for at, each in enumerate(columns.OFFER.tiers) if each.fits(found.heading)), None)
    if tier in (0, 1):  # such as "Offer"
        return
    ids = [
        column
        for column in (found, *table.unread())
        if (headings.is_key(column.heading) or headings.is_item(column.heading))
        and len(set(column.cells)) >= max(len(set(found.cells)), len(column.cells) / 2)
    ]
    if not ids:
        return
    table.questions.pop(("offer", ""), None)
    if len(ids) == 1 and headings.is_item(ids[0].heading) and tier != 2:  # "Offer name" is a rival
        table.columns["offer"] = ids[0].index
    elif ids != [found] or tier is None:
        ask_for_column(table, columns.OFFER, list(dict.fromkeys([*ids, found])))


def note_unread(table: Table) -> None:
    unread = [column.heading for column in table.unread() if column.cells]
    if not unread or set(table.header) >= columns.OF_AN_EXPORT:
        return
    names = [quoted(heading) for heading in unread[:_NAMES_SHOWN]]
    names += [f"{len(unread) - _NAMES_SHOWN} more"] if unread[_NAMES_SHOWN:] else []
    text = "Not read: {names}. To choose the features, set {feature}."
    if any(map(headings.is_shown, unread)):
        text += " A table sets no label or payload: add those with Edit on an offer's row, or with the API."
    table.notes.append(Message(text, names=listed(names)))
