"""Writing tables row by row, so that users' text stays text in a spreadsheet."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any, TypeVar

from pydantic_core import from_json, to_json

from models_app.files.cells import Typed, guard, unguard, unwrap
from models_app.files.numbers import number_text
from models_app.files.source import Source
from models_app.files.table import Table

T = TypeVar("T")
MAX_SHEET_ROWS = 1_048_576
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')  # under any delimiter that a reader may try
_NEGATIVE_NUMBER = re.compile(r"-\d[\d.,]*")


class Copied(str):
    """A cell that goes back as it came, unless a spreadsheet would run it."""


def _copied(cell: str) -> str:
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return guard(cell) if runs else cell


class Json(str):
    """A JSON list or object, already written out."""


_AS_TEXT: dict[type, Callable[[Any], str]] = {
    str: guard,
    float: number_text,
    int: str,
    bool: lambda value: "true" if value else "false",
    type(None): lambda value: "",
    Typed: str,
    Json: str,
    Copied: _copied,
}


def copied(cells: Iterable[str]) -> list[str]:
    return [cell if isinstance(cell, Typed) else Copied(unwrap(cell)) for cell in cells]


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _fields(column: Sequence[Any]) -> Iterator[str]:
    fields = {value: _AS_TEXT[type(value)](value) for value in set(column)}
    if _NEEDS_QUOTES.search("".join(fields.values())):
        for value, text in fields.items():
            if _NEEDS_QUOTES.search(text):
                fields[value] = '"' + text.replace('"', '""') + '"'
    return map(fields.__getitem__, column)


def csv_chunks(header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ",") -> Iterator[str]:
    """RFC 4180. Most columns repeat a few values, and quoting each once is much faster than csv.writer."""
    for batch in batches(chain([header], rows)):
        columns = [_fields(column) for column in zip(*batch, strict=True)]
        yield "\r\n".join(map(delimiter.join, zip(*columns, strict=True))) + "\r\n"


def json_chunks(
    head: dict[str, Any], name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> Iterator[str]:
    """One object: `head`, then the rows under `name`."""
    parse = lru_cache(maxsize=256)(from_json)
    yield to_json(head | {name: []}).decode().removesuffix("]}")
    for index, batch in enumerate(batches(rows)):
        items = [
            {
                key: parse(value) if type(value) is Json else value
                for key, value in zip(header, row, strict=True)
            }
            for row in batch
        ]
        yield ("," if index else "") + to_json(items).decode()[1:-1]
    yield "]}\n"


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


def write_table(
    file: IO[bytes], table: Table, header: Sequence[str], rows: Iterable[Sequence[str]], kind: str
) -> None:
    """Writes `table` back as xlsx, tsv or csv. A CSV keeps its delimiter, so the same program can read it."""
    if kind == "xlsx":
        write_workbook(file, header, rows)
        return
    delimiter = "\t" if kind == "tsv" else table.delimiter or ","
    if not table.source.is_plain_utf8:  # It came from a spreadsheet, which needs the mark to see UTF-8.
        file.write(BOM_UTF8)
    file.writelines(chunk.encode() for chunk in csv_chunks(header, rows, delimiter))


def assigned_name(name: str, source: Source) -> str:
    return f"{PurePath(name.removesuffix('.gz')).stem}-assigned.{'xlsx' if source.is_workbook else 'csv'}"
