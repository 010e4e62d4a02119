"""Writing an XLSX workbook row by row."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter

from models_app.tables.cells import Typed, unguard

_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class _Writer(ExcelWriter):
    """Reads the rows from an anonymous temporary file. openpyxl's named one would outlive a crash."""

    def __init__(self, book: Workbook, archive: zipfile.ZipFile, rows: IO[bytes]) -> None:
        super().__init__(book, archive)
        self._zip, self._rows = archive, rows

    def write_worksheet(self, ws: Any) -> None:
        is_huge = self._rows.tell() * 1.05 > zipfile.ZIP64_LIMIT
        self._rows.seek(0)
        with self._zip.open(ws.path[1:], "w", force_zip64=is_huge) as member:
            shutil.copyfileobj(self._rows, member)
        ws._drawing, ws._rels = None, ws._writer._rels
        self.manifest.append(ws)


def write_workbook(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Writes one sheet. Text cells are typed as strings, so they need no apostrophe against formulas."""
    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet()

    def cell_for(text: str) -> Any:
        if isinstance(text, Typed):
            cell = WriteOnlyCell(sheet, text.value)
            cell.number_format = text.number_format
            return cell
        cell = WriteOnlyCell(sheet, _NEEDS_ESCAPE.sub(lambda c: f"_x{ord(c[0]):04X}_", unguard(str(text))))
        cell.data_type = "s"
        return cell

    with tempfile.TemporaryFile() as unnamed:
        sheet._writer = WorksheetWriter(sheet, unnamed)
        sheet._writer.write_top()
        try:
            for row in chain([header], rows):
                sheet.append([cell_for(text) if text else None for text in row])
        finally:
            sheet.close()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            _Writer(book, archive, unnamed).write_data()
