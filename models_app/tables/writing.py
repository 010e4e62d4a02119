"""Writing tables row by row, so that users' text stays text in a spreadsheet."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any, TypeVar

from pydantic_core import to_json

from models_app.tables.cells import Typed, guard, needs_guard, unguard, unwrap
from models_app.tables.numbers import number_text
from models_app.tables.source import Source
from models_app.tables.table import Table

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


class Plain(list[str]):
    """A column of Kaireon's own ids or times, in which nothing needs quoting or escaping."""


#: Some rows, column by column. Most columns repeat a few values, so each value is written out once.
Block = Sequence[Sequence[Any]]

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


def blocks(rows: Iterable[Sequence[Any]]) -> Iterator[Block]:
    return (list(zip(*batch, strict=True)) for batch in batches(rows))


def _is_harmless(texts: set[Any]) -> bool:
    return (
        set(map(type, texts)) == {str}
        and not _NEEDS_QUOTES.search("".join(texts))
        and not any(map(needs_guard, texts))
    )


def _csv_fields(column: Sequence[Any]) -> Iterable[str]:
    if isinstance(column, Plain) or _is_harmless(values := set(column)):
        return column
    fields = {value: _AS_TEXT[type(value)](value) for value in values}
    if _NEEDS_QUOTES.search("".join(fields.values())):
        for value, text in fields.items():
            if _NEEDS_QUOTES.search(text):
                fields[value] = '"' + text.replace('"', '""') + '"'
    return map(fields.__getitem__, column)


def csv_chunks(header: Sequence[str], body: Iterable[Block], delimiter: str = ",") -> Iterator[str]:
    """RFC 4180. csv.writer takes several times as long, and quotes only its own delimiter."""
    for block in chain(blocks([header]), body):
        yield "\r\n".join(map(delimiter.join, zip(*map(_csv_fields, block), strict=True))) + "\r\n"


def _json_members(key: str, column: Sequence[Any]) -> Iterable[str]:
    name = to_json(key).decode() + ":"
    if isinstance(column, Plain):
        return [f'{name}"{text}"' for text in column]
    members = {v: name + (v if type(v) is Json else to_json(v).decode()) for v in set(column)}
    return map(members.__getitem__, column)


def json_chunks(
    head: dict[str, Any], name: str, header: Sequence[str], body: Iterable[Block]
) -> Iterator[str]:
    """One object: `head`, then the rows under `name`, a line each."""
    yield to_json(head | {name: []}).decode().removesuffix("]}")
    for index, block in enumerate(body):
        rows = map(",".join, zip(*map(_json_members, header, block), strict=True))
        yield (",\n{" if index else "\n{") + "},\n{".join(rows) + "}"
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
    if kind == "csv" and delimiter == "\t":  # A spreadsheet would open it as one column.
        delimiter = ","
    if not table.source.is_plain_utf8:  # It came from a spreadsheet, which needs the mark to see UTF-8.
        file.write(BOM_UTF8)
    file.writelines(chunk.encode() for chunk in csv_chunks(header, blocks(rows), delimiter))


def assigned_name(name: str, source: Source) -> str:
    return f"{PurePath(name.removesuffix('.gz')).stem}-assigned.{'xlsx' if source.is_workbook else 'csv'}"
