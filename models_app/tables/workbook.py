"""The rows of an XLSX workbook, streamed."""

import re
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import cached_property
from typing import Any
from xml.etree.ElementTree import ParseError

from models_app.tables.cells import Typed
from models_app.tables.source import Source, check_unpacked_size, unreadable

# openpyxl has no error class of its own for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, LookupError, ValueError, TypeError, OSError, EOFError)


@contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        text = "The file is not an XLSX workbook, or is damaged. Save it as XLSX or CSV."
        raise unreadable(text) from error


class Workbook:
    """Stays open for every pass, because opening reads all of the workbook's shared text."""

    def __init__(self, source: Source) -> None:
        self._file = source.open()
        weakref.finalize(self, self._file.close)
        with _damage_refused():
            # zipfile never gives more than a member's stated size, so the sum is a true bound.
            self.size = sum(member.file_size for member in zipfile.ZipFile(self._file).infolist())
            check_unpacked_size(self.size)
            self._book = self._load(results=False)
            #: Each visible sheet's name, and how many rows it claims to have.
            self.sheets: dict[str, int] = {
                sheet.title: sheet.max_row or 0
                for sheet in self._book.worksheets
                if sheet.sheet_state == "visible"
            }

    def _load(self, results: bool) -> Any:
        import openpyxl

        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return openpyxl.load_workbook(self._file, read_only=True, data_only=results, keep_links=False)

    @cached_property
    def _results(self) -> Any:
        return self._load(results=True)

    def rows(self, name: str) -> Iterator[tuple[int, list[str]]]:
        """A formula gives its saved result. One with none stays a formula, and not an empty cell."""
        with _damage_refused():
            results = None
            for number, cells in _cells(self._book[name]):
                if any(cell.data_type == "f" for cell in cells):
                    results = results or _cells(self._results[name])
                    saved = next(row for at, row in results if at == number)
                    cells = [
                        cell if result.value is None and result.data_type == "n" else result
                        for cell, result in zip(cells, saved, strict=True)
                    ]
                yield number, [_text(cell) for cell in cells]


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return enumerate(sheet.iter_rows(), start=1)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return Typed(str(value).upper(), value)
    if isinstance(value, int | float) and value % 1 == 0:
        # An id such as 00123 is often the number 123 under the format 00000.
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return Typed(str(int(value)).zfill(digits), value)
    if isinstance(value, datetime) and value.time() == time.min:
        return Typed(value.date().isoformat(), value.date())
    return Typed(str(value), value)
