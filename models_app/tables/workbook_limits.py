"""Pre-scans each XML part of a workbook against size limits, since openpyxl itself has none."""

import zipfile
from contextlib import suppress
from typing import IO, Any
from xml.parsers import expat

from openpyxl.utils.cell import column_index_from_string, range_boundaries

from models_app.errors import TooLarge
from models_app.tables.source import BLOCK, MAX_CELL_CHARACTERS, MAX_COLUMNS, MAX_SHEET_ROWS, too_wide

MAX_CELLS = 50_000_000
#: openpyxl holds all of a workbook's distinct texts in memory.
MAX_TEXT_BYTES = 256 * 2**20
#: The limit on what else openpyxl holds in memory at once: a single row, or a part such as the styles.
_MAX_HELD_BYTES = 16 * 2**20


def past_limit(what: str) -> TooLarge:
    return TooLarge("file_too_large", f"The workbook has {what}. Remove that, or save the table as CSV.")


def long_cell() -> TooLarge:
    return past_limit(f"a cell of more than {MAX_CELL_CHARACTERS:,} characters")


class Part:
    """Scans one XML part. For a sheet, also finds what openpyxl skips: size, merged cells, hidden rows."""

    def __init__(self, file: IO[bytes]) -> None:
        self.height = self.width = 0
        #: Merged ranges, as (column, last row), keyed by their first row.
        self.merged: dict[int, list[tuple[int, int]]] = {}
        self.hidden: set[int] = set()
        self._row = self._column = self._characters = self._held_from = 0
        self._has_texts = self._in_cells = False
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.CharacterDataHandler = self._text
        self._parser.StartDoctypeDeclHandler = _refuse_doctype
        size = 0
        with suppress(expat.ExpatError):  # openpyxl stops at the same place, if it parses this part at all
            while block := file.read(BLOCK):
                self._parser.Parse(block)
                size += len(block)
                if size - self._held_from > _MAX_HELD_BYTES:
                    raise past_limit("a row, or formatting, of more than 16 MB")
                if self._has_texts and size > MAX_TEXT_BYTES:
                    raise past_limit("more than 256 MB of text")
            self._parser.Parse(b"", True)
            return
        if size + len(file.read(_MAX_HELD_BYTES + 1)) > _MAX_HELD_BYTES:
            raise ValueError("a large part is not XML")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._characters = 0
        name = tag.rpartition(":")[2]
        if name == "c" and self._row:
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = column_index_from_string(letters) if letters else self._column + 1
        elif name in ("v", "is", "f") and self._row:
            if self._row > self.height or self._column > self.width:
                self._grow()
        elif name == "row" and self._in_cells:
            self._next_row(attributes)
        elif name == "si":
            self._has_texts, self._held_from = True, self._parser.CurrentByteIndex
        elif name == "mergeCell":
            column, first, _, last = range_boundaries(attributes["ref"])
            if column and first and last and last > first:
                self.merged.setdefault(first, []).append((column - 1, last))
        elif name in ("sheetData", "extLst"):
            self._in_cells, self._row = name == "sheetData", 0

    def _next_row(self, attributes: dict[str, str]) -> None:
        number = float(attributes.get("r", self._row + 1))
        if number > MAX_SHEET_ROWS:
            raise past_limit(f"a row past number {MAX_SHEET_ROWS:,}")
        if number <= max(self._row, self.height):
            raise ValueError("rows out of order, which openpyxl would drop")
        self._row, self._column, self._held_from = int(number), 0, self._parser.CurrentByteIndex
        if attributes.get("hidden") in ("1", "true"):
            self.hidden.add(self._row)

    def _grow(self) -> None:
        self.height, self.width = self._row, max(self.width, self._column)
        if self.width > MAX_COLUMNS:
            raise too_wide()
        if self.height * self.width > MAX_CELLS:
            raise past_limit(f"a sheet of more than {MAX_CELLS:,} cells")

    def _text(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CELL_CHARACTERS:
            raise long_cell()


def _refuse_doctype(*_: Any) -> None:
    raise ValueError("a document type, whose entities could expand without end")


class CheckedArchive(zipfile.ZipFile):
    """Checks a part when it is first opened, so pictures and other parts that nobody reads cost nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.parts: dict[str, Part] = {}

    def open(self, name: Any, *args: Any, **kwargs: Any) -> IO[bytes]:
        if name not in self.parts:
            with super().open(name) as file:
                self.parts[name] = Part(file)
        return super().open(name, *args, **kwargs)
