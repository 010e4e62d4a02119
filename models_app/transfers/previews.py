"""The outline of an uploaded table, from which a page builds its form and shows the first rows."""

from contextlib import suppress
from itertools import islice
from typing import Any

from models_app.errors import KaireonError
from models_app.tables.logs import log_offers
from models_app.tables.source import Source
from models_app.tables.table import Choices, Options, Table
from models_app.transfers.operations import roles_of

_ROWS = 5
_CHARACTERS = 100


def outline(source: Source, options: Options) -> dict[str, Any]:
    """The table's header, columns and first rows. Errors in them are left for the dry run to report."""
    if source.is_json:
        return {}
    table = Table(source, roles_of(options), Choices.among(options))
    rows: list[list[str]] = []
    offers: list[str] = []
    with suppress(KaireonError):
        table.find_columns()
        offers = sorted(log_offers(table)) if options["kind"] == "evaluate" else []
    with suppress(KaireonError):  # Show the rows even if the columns could not be settled.
        for _, cells in islice(table.rows(quietly=True), _ROWS):
            rows.append([cell[:_CHARACTERS].replace("\0", "") for cell in cells[: len(table.header)]])
    return {
        "header": table.header,
        "found": table.columns,
        "rows": rows,
        "sheets": table.sheets,
        "offers": offers,
    }
