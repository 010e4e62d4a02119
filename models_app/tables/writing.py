"""Writing tables row by row, so that users' text stays text in a spreadsheet."""

import json
import re
from codecs import iterencode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any, TypeVar

from pydantic_core import to_json

from models_app.tables.cells import Typed, guard, unwrap
from models_app.tables.numbers import number_text
from models_app.tables.source import Source
from models_app.tables.table import DELIMITERS, Table

T = TypeVar("T")
MAX_SHEET_CHARACTERS = 32_767
#: A signed number, a phone number or a dash. A spreadsheet can run nothing in these.
_HARMLESS = re.compile(r"[+-]\d[\d.,]*%?|\+\d[\d ().-]{6,}|-+")


class Copied(str):
    """A cell copied from the user's file. It is written unchanged, unless it would run as a formula."""


def _copied(cell: str) -> str:
    runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not _HARMLESS.fullmatch(cell)
    return guard(cell) if runs else cell


_AS_TEXT: dict[type, Callable[[Any], str]] = {
    str: lru_cache(maxsize=4096)(guard),
    float: lru_cache(maxsize=4096)(number_text),
    int: str,
    bool: lambda value: "true" if value else "false",
    type(None): lambda value: "",
    Typed: str,
    tuple: lru_cache(maxsize=1024)(lambda value: to_json(value).decode()),
    dict: json.JSONEncoder(ensure_ascii=False).encode,
    Copied: _copied,
}


def copied(cells: Iterable[str]) -> list[str]:
    return [cell if isinstance(cell, Typed) else Copied(unwrap(cell)) for cell in cells]


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def csv_chunks(header: Sequence[str], rows: Iterable[Iterable[Any]], delimiter: str = ",") -> Iterator[str]:
    """Rows are as long as the header, and are converted by column, since a column's cells are alike."""
    others = DELIMITERS.keys() - {delimiter}
    for batch in batches(chain([header], rows)):
        columns = [_texts(column) for column in zip(*batch, strict=True)]
        fields = [_quoted_if_needed(column, delimiter) for column in columns]
        lines = [delimiter.join(row) or '""' for row in zip(*fields, strict=True)]
        # A spreadsheet may split at other delimiters too, and run what follows one, so such rows are quoted.
        if _has_any("".join(lines), others):
            for index, cells in enumerate(zip(*columns, strict=True)):
                if _has_any(lines[index], others):
                    lines[index] = delimiter.join(map(_quoted, cells))
        yield "\r\n".join(lines) + "\r\n"


def _texts(column: Sequence[Any]) -> list[str]:
    kinds = list(map(type, column))
    if kinds.count(kinds[0]) < len(column):
        return [_AS_TEXT[type(value)](value) for value in column]
    as_text = _AS_TEXT[kinds[0]]
    if column.count(column[0]) == len(column) and kinds[0] is not dict:  # equal dicts may differ in text
        return [as_text(column[0])] * len(column)
    return list(map(as_text, column))


def _has_any(text: str, characters: Iterable[str]) -> bool:
    return any(character in text for character in characters)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _quoted_if_needed(cells: list[str], delimiter: str) -> list[str]:
    """Quotes as `csv.writer` does, which is many times slower since it looks at each character."""
    special = f'{delimiter}"\r\n'
    if not _has_any("".join(cells), special):
        return cells
    quoted = {cell: _quoted(cell) for cell in set(cells) if _has_any(cell, special)}
    return list(map(quoted.get, cells, cells))


def json_chunks(
    head: dict[str, Any], name: str, rows: Iterable[dict[str, Any]], tail: Callable[[], dict[str, Any]] = dict
) -> Iterator[str]:
    """Streams one JSON object: the keys of `head`, `rows` as an array under `name`, then `tail()`."""
    yield to_json(head | {name: []}).decode().removesuffix("]}")
    for index, batch in enumerate(batches(rows)):
        yield (",\n" if index else "\n") + b",\n".join(map(to_json, batch)).decode()
    rest = tail()
    yield f"]{',' if rest else ''}{to_json(rest).decode().removeprefix('{')}\n"


def write_table(
    file: IO[bytes],
    table: Table,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    kind: str,
    encoding: str,
) -> None:
    """Writes `table` back as xlsx, tsv or csv. A CSV keeps its delimiter, so the same program can read it."""
    if kind == "xlsx":
        from models_app.tables.workbook_writing import write_workbook  # openpyxl is slow to load

        write_workbook(file, header, rows)
        return
    # A spreadsheet would open a .csv with tabs as one column.
    delimiter = "\t" if kind == "tsv" else (table.delimiter or ",").replace("\t", ",")
    file.writelines(iterencode(csv_chunks(copied(header), rows, delimiter), encoding))


def assigned_name(name: str, source: Source) -> str:
    return f"{PurePath(name.removesuffix('.gz')).stem}-assigned.{'xlsx' if source.is_workbook else 'csv'}"
