"""The rows of an XLSX workbook, streamed.

python-calamine is faster than openpyxl, but gives no number formats, so it would read the id 00123 as 123.
It also reads a formula with no saved result as an empty cell.
"""

import re
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import cached_property
from typing import Any
from xml.etree.ElementTree import ParseError

from openpyxl.reader.excel import ExcelReader

from models_app.tables.cells import Typed
from models_app.tables.source import MAX_CELL_CHARACTERS, Source, check_unpacked_size, unreadable
from models_app.tables.workbook_limits import CheckedArchive, long_cell

# openpyxl has no error class of its own for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, LookupError, ValueError, TypeError, OSError, EOFError)
#: XLSX's _xHHHH_ escapes, for characters that XML cannot hold and for a literal underscore.
_ESCAPED = re.compile("_x(00[01][0-9A-F]|FFF[EF]|005F)_")
#: Text in a number format. A percent sign there is only shown, and does not scale the number.
_LITERAL = re.compile(r'"[^"]*"|\\.')


@contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        text = "The file is not an XLSX workbook, or is damaged. Save it as XLSX or CSV."
        raise unreadable(text) from error


class Workbook:
    """An XLSX file, kept open across passes because opening it loads all of its shared strings."""

    def __init__(self, source: Source) -> None:
        self._file = source.open()
        weakref.finalize(self, self._file.close)
        with _damage_refused():
            self._archive = CheckedArchive(self._file)
            # zipfile never gives more than a member's stated size, so the sum is a true bound.
            check_unpacked_size(sum(member.file_size for member in self._archive.infolist()))
            self._book = self._load(results=False)
            self.epoch: datetime = self._book.epoch
            #: The visible sheets, by name.
            self.sheets = {
                sheet.title: self._archive.parts[sheet._worksheet_path]
                for sheet in self._book.worksheets
                if sheet.sheet_state == "visible"
            }

    def _load(self, results: bool) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            reader = ExcelReader(self._file, read_only=True, data_only=results, keep_links=False)
            reader.archive = self._archive
            reader.read()
        return reader.wb

    @cached_property
    def _results(self) -> Any:
        return self._load(results=True)

    def rows(self, name: str) -> Iterator[tuple[int, list[str]]]:
        """Yields a sheet's numbered rows as text. A formula gives its cached result, or else its source."""
        with _damage_refused():
            results, characters = None, 0
            for number, cells in self._cells(self._book, name):
                if any(cell.data_type == "f" for cell in cells):
                    results = results or self._cells(self._results, name)
                    saved = next(row for at, row in results if at == number)
                    cells = [
                        cell if result.value is None and result.data_type == "n" else result
                        for cell, result in zip(cells, saved, strict=True)
                    ]
                texts = [_text(cell) for cell in cells]
                characters += sum(map(len, texts))  # Any number of cells can share one long text.
                check_unpacked_size(characters)
                yield number, texts

    def rows_under(self, name: str, header: int, counts: Collection[int]) -> Iterator[tuple[int, list[str]]]:
        """The rows below `header`, with merged cells copied down, except in the `counts` columns."""
        merged, spread = self.sheets[name].merged, dict[int, tuple[int, str]]()
        for number, cells in self.rows(name):
            if number <= header:
                continue
            for column, last in merged.get(number, ()):
                if column < len(cells) and column not in counts:
                    spread[column] = last, cells[column]
            for column, (last, text) in spread.items():
                if number <= last:
                    cells[column] = text
            yield number, cells

    def _cells(self, book: Any, name: str) -> Iterator[tuple[int, Any]]:
        # The size that a sheet states can be wrong, and would cut rows off.
        part, previous = self.sheets[name], None
        rows = book[name].iter_rows(1, part.height, 1, part.width) if part.height else ()
        for number, cells in enumerate(rows, start=1):
            if cells is not previous:  # openpyxl yields one shared object for all missing rows
                yield number, cells
            previous = cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        if len(value) > MAX_CELL_CHARACTERS:
            raise long_cell()
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value) if "_x" in value else value
    text, number_format = str(value), cell.number_format
    if isinstance(value, bool):
        text = text.upper()
    elif isinstance(value, int | float) and "%" in _LITERAL.sub("", number_format):
        text = f"{value * 100:.12g}%"
    elif isinstance(value, int | float) and value % 1 == 0:
        # An id such as 00123 is often the number 123 under the format 00000.
        text = str(int(value)).zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
    elif isinstance(value, datetime) and value.time() == time.min:
        text = value.date().isoformat()
    return Typed(text, value, number_format)
