"""Writing tables row by row, so that users' text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any

from models_app.files.cells import Typed, guard, unguard
from models_app.files.numbers import number_text

BOM = "\ufeff"
MAX_SHEET_ROWS = 1_048_576
_NEGATIVE_NUMBER = re.compile(r"-\d[\d.,]*")


class Copied(str):
    """A cell that goes back as it came, unless a spreadsheet would run it."""


def _copied(cell: str) -> str:
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return guard(cell) if runs else cell


_AS_TEXT: dict[type, Any] = {
    str: lru_cache(maxsize=4096)(guard),
    float: lru_cache(maxsize=4096)(number_text),
    int: str,
    bool: lambda value: "true" if value else "false",
    type(None): lambda value: "",
    Typed: str,
    Copied: _copied,
}


def copied(cells: Iterable[str]) -> list[str]:
    return [cell if isinstance(cell, Typed) else Copied(cell) for cell in cells]


def csv_chunks(header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> Iterator[str]:
    remaining = chain([header], rows)
    while batch := list(islice(remaining, 2000)):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(
            [_AS_TEXT[type(value)](value) for value in row] for row in batch
        )
        yield text.getvalue()


def write_workbook(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A workbook marks text as text, so its cells need no apostrophe."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell_for(text: str) -> Any:
        if isinstance(text, Typed) and not (text.startswith("0") and text.isdigit() and len(text) > 1):
            return text.value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", unguard(str(text))))
        cell.data_type = "s"
        return cell

    for row in chain([header], rows):
        sheet.append([cell_for(text) if text else None for text in row])
    book.save(file)
