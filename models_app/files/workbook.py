"""The rows of an XLSX workbook, streamed."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError

from models_app.files.cells import Typed
from models_app.files.source import Source, check_unpacked_size, unreadable

# openpyxl has no error class of its own for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, LookupError, ValueError, TypeError, OSError, EOFError)


@contextmanager
def _opened(source: Source, results: bool = False) -> Iterator[Any]:
    import openpyxl

    try:
        with source.open() as file:
            # zipfile never gives more than a member's stated size, so the sum is a true bound.
            check_unpacked_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
            yield book
    except _DAMAGE as error:
        raise unreadable(
            "The file is not an XLSX workbook, or is damaged. Save it as XLSX or CSV."
        ) from error


def sheet_sizes(source: Source) -> dict[str, int]:
    """Each visible sheet's name, and how many rows it claims to have."""
    with _opened(source) as book:
        return {
            sheet.title: sheet.max_row or 0 for sheet in book.worksheets if sheet.sheet_state == "visible"
        }


def _cells(book: Any, name: str) -> Iterator[tuple[int, Any]]:
    sheet = book[name]
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return enumerate(sheet.iter_rows(), start=1)


def sheet_rows(source: Source, name: str) -> Generator[tuple[int, list[str]], None, None]:
    """Rows as text. A formula gives its saved result; one with none stays a formula, not an empty cell."""
    with ExitStack() as stack:
        results = None
        for number, cells in _cells(stack.enter_context(_opened(source)), name):
            if any(cell.data_type == "f" for cell in cells):
                results = results or _cells(stack.enter_context(_opened(source, results=True)), name)
                saved = next(row for at, row in results if at == number)
                cells = [
                    cell if result.value is None and result.data_type == "n" else result
                    for cell, result in zip(cells, saved, strict=True)
                ]
            yield number, [_text(cell) for cell in cells]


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
