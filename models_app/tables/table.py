"""`Table` finds the header in a CSV or XLSX file, streams the rows, and gathers the reader's questions."""

import csv
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from zoneinfo import ZoneInfo

from models_app.core.ids import is_address, tidy
from models_app.core.progress import Progress, no_progress
from models_app.errors import Invalid, Message
from models_app.tables.cells import MAYBE_TOTAL_LABEL, TOTAL_LABEL, quoted, unguard
from models_app.tables.columns import HAS_OFFER, ColumnRole
from models_app.tables.contents import Column
from models_app.tables.headings import plain_name
from models_app.tables.numbers import Numbers, truth
from models_app.tables.questions import Question, Undecided
from models_app.tables.row_choice import RowChoice
from models_app.tables.source import MAX_COLUMNS, Source, too_wide, undecodable, unreadable
from models_app.tables.times import Times, zone_in
from models_app.tables.wording import as_data

if TYPE_CHECKING:
    from models_app.tables.workbook import Workbook

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
DECIMAL_MARKS = {"point": ".", "comma": ","}
DATE_ORDERS = {"day-first": True, "month-first": False}
HEADER_WITHIN = 100
MAX_LISTED = 1000
_FILLER = re.compile(r"[\s\-–—$€£¥%#()\[\]]*")
_PROGRESS_ROWS = 20_000
_SAMPLED_ROWS = 1000

#: What a command or a page asks for: `kind`, `model`, its own options, and the fields of `Choices`.
Options = dict[str, Any]
Row = list[str]
Rows = Generator[tuple[int, Row], None, None]
T = TypeVar("T")


@dataclass(frozen=True)
class Choices:
    """The user's options for reading a file. `columns` maps a role's name to a column's heading."""

    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    timezone: str | None = None
    only: Sequence[str] = ()
    hidden: str | None = None
    amounts: str | None = None
    map: Sequence[str] = ()
    feature: Sequence[str] = ()
    ignore_others: bool = False
    #: From an earlier file: its `Table.ignored`, and by column the states that `only` left out.
    ignored: Mapping[str, bool] = field(default_factory=dict)
    left_out: Mapping[int, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def among(cls, options: Options) -> "Choices":
        """Picks the choices out of a command's or a page's options, ignoring empty ones."""
        return cls(
            **{choice.name: options[choice.name] for choice in fields(cls) if options.get(choice.name)}
        )


class _Header(NamedTuple):
    fit: tuple[int, int]  # for ranking: a score for the roles that it names, then its width
    part: str  # a sheet's name, or a delimiter
    number: int
    cells: Row


class Table:
    """A file's table. Its header is the row, under any delimiter or on any sheet, naming the most `roles`."""

    def __init__(self, source: Source, roles: Sequence[ColumnRole], choices: Choices) -> None:
        self.source, self.roles, self.choices = source, roles, choices
        self.progress: Progress = no_progress
        self._book = _open_workbook(source) if source.is_workbook else None
        self.sheets = list(self._book.sheets) if self._book else []
        self.skipped: list[dict[str, Any]] = []
        self.skipped_count = 0
        self.notes: list[str | Message] = []
        self.columns: dict[str, int] = {}
        self.questions: dict[tuple[str, str], Question] = {}
        #: By plain name, the columns in question that were said not to matter, and if they had a warning.
        self.ignored: dict[str, bool] = {}
        #: For a list of outcomes: whether some column says which rows report one.
        self.says_what_happened = False
        headers = [header for part in self._parts() if (header := self._best_header(part))]
        if not headers:
            raise unreadable("The file holds no table. Export it again.")
        best = max(headers, key=lambda header: header.fit)
        if any("\0" in cell for cell in best.cells):
            raise undecodable()
        if best.fit[1] > MAX_COLUMNS:
            raise too_wide()
        if any(role.name == "customer" for role in roles) and any(map(is_address, best.cells)):
            best = self._made_up_header(best)
        if len(rivals := [h.part for h in headers if self.sheets and h.fit[0] == best.fit[0] > 0]) > 1:
            text = "The sheets {names} could each be the table. Choose one with {sheet}."
            self.ask("sheet", Message(text, names=" and ".join(map(quoted, rivals))), best.part)
        self._part, self._header_number = best.part, best.number
        self.header = [unguard(tidy(cell)) for cell in best.cells[: best.fit[1]]]
        self._header_length = len(best.cells)
        self.sheet = best.part if self._book else None
        self.delimiter = None if self._book else best.part
        for number, cells in self._head(best.part):
            if number < best.number or (number == best.number and cells != best.cells):
                self.skip(number, "title", cells)
        self.kept = RowChoice(self.header, ())

    def ask(self, option: str, text: Message, guess: str | bool | None = None) -> None:
        """Notes a question that `option` answers. Only the first for each option is asked."""
        self.questions.setdefault((option, ""), Question(option, text, [(option, guess)] if guess else []))

    def ignores(self, heading: str, has_warning: bool = False) -> bool:
        """Whether the user has said that a column in question does not matter. A new warning is news."""
        name = plain_name(heading)
        if is_ignored := self.choices.ignore_others or self.choices.ignored.get(name, -1) >= has_warning:
            self.ignored[name] = has_warning or self.choices.ignored.get(name, False)
        return is_ignored

    def _made_up_header(self, taken: _Header) -> _Header:
        """The header for a list whose best candidate row holds an e-mail address, and so is really data."""
        head = self._head(taken.part)
        start = next(at for at, (_, cells) in enumerate(head) if any(map(is_address, cells)))
        above = head[start - 1] if start else (0, [])
        if len(above[1]) > 1 and sum(map(bool, above[1])) >= sum(map(bool, head[start][1])):
            return _Header((0, len(above[1])), taken.part, *above)  # headings that name no role
        names = [f"Column {index + 1}" for index in range(taken.fit[1])]
        names[next(i for i, cell in enumerate(taken.cells) if is_address(cell))] = "Email"
        self.notes.append("The list has no header, so its first row is a customer too.")
        return _Header(taken.fit, taken.part, above[0], names)

    def _parts(self) -> list[str]:
        if not self.source.is_workbook:
            if self.source.is_json:
                raise unreadable("This is JSON, and a table is needed here: CSV, TSV or XLSX.")
            if self.source.has_endless_line:
                raise unreadable("The file has a line longer than 1 MB, so it is not a table.")
            return list(DELIMITERS)
        if self.choices.sheet is None:
            return list(self.sheets)
        if self.choices.sheet not in self.sheets:
            names = ", ".join(map(quoted, self.sheets))
            raise unreadable(f"No sheet is named {quoted(self.choices.sheet)}. The workbook has {names}.")
        return [self.choices.sheet]

    def _head(self, part: str) -> list[tuple[int, Row]]:
        """The first rows that hold anything, read leniently: the delimiter may be the wrong one."""
        head: list[tuple[int, Row]] = []
        if self._book:
            head = list(islice(self._book.rows(part), HEADER_WITHIN))
        else:
            with self.source.text() as text, suppress(csv.Error, UnicodeError):
                reader = csv.reader(text, delimiter=part, skipinitialspace=True)
                head.extend(islice(enumerate(reader, start=1), HEADER_WITHIN))
        return [(number, cells) for number, cells in head if not is_blank(cells)]

    def _best_header(self, part: str) -> _Header | None:
        best = None
        for number, cells in self._head(part):
            named = [r for r in self.roles if r.candidates(cells, self.choices.columns.get(r.name))]
            width = max(i for i, cell in enumerate(cells, start=1) if cell.strip())
            # Values such as "email" and "click" look like column names, but come with numbers or addresses.
            is_data = best and best.fit[0] and any(c.strip().isdigit() or "@" in c for c in cells)
            fit = (sum(2 if role.required else 1 for role in named), width)
            if best is None or (fit > best.fit and not (is_data and width <= best.fit[1])):
                best = _Header(fit, part, number, cells)
        return best

    def heading(self, role: str) -> str:
        return self.header[self.columns[role]] if role in self.columns else ""

    def unread(self) -> list[Column]:
        """The columns that have no role, and that the user has said nothing about."""
        known = {*self.columns.values(), *self.kept.values}
        return [column for column in self.contents if column.heading and column.index not in known]

    def is_unassigned(self, *roles: str) -> bool:
        """Whether none of these roles has a column, or was turned off by the user."""
        return not {*self.columns, *self.choices.columns} & {*roles}

    @cached_property
    def sample(self) -> list[Row]:
        return [cells for _, cells in islice(self.rows(quietly=True), _SAMPLED_ROWS)]

    @cached_property
    def contents(self) -> list[Column]:
        return [
            Column(i, heading, [cells[i].strip() for cells in self.sample if not _FILLER.fullmatch(cells[i])])
            for i, heading in enumerate(self.header)
        ]

    def column(self, role: str) -> Column:
        return self.contents[self.columns[role]]

    def _text_rows(self, progress: Progress) -> Rows:
        """Rows are numbered as in a spreadsheet, where a cell with line breaks is in one row."""
        number = self._header_number
        with self.source.text() as text:
            reader = partial(csv.reader, text, delimiter=self._part, skipinitialspace=True)
            try:
                deque(islice(reader(), number), maxlen=0)  # Titles may have stray quotation marks.
                for number, cells in enumerate(reader(strict=True), start=self._header_number + 1):
                    yield number, cells
                    if not number % _PROGRESS_ROWS:
                        progress(text.buffer.tell() / self.source.size)
            except csv.Error as error:
                problem = "a quotation mark out of place or never closed, or a cell past 131,072 characters"
                raise unreadable(f"Row {number + 1} has {problem}. Correct it.") from error
            except UnicodeError as error:
                raise undecodable() from error

    def _sheet_rows(self, progress: Progress) -> Rows:
        assert self._book
        sheet = self._book.sheets[self._part]
        counts = {self.columns.get(role, -1) for role in ("pulls", "reward", "squares")}
        for number, cells in self._book.rows_under(self._part, self._header_number, counts):
            yield number, cells[: len(self.header)]
            if not number % (_PROGRESS_ROWS // 10):
                progress(number / sheet.height)

    def rows(self, quietly: bool = False) -> Rows:
        """Yields (row number, cells) for each row under the header, padded to the header's width.

        A file may be read several times. All passes but one are `quietly`: they report no progress and record
        no skipped rows.
        """
        width, first, limits = len(self.header), self.header[0], self.kept.limits
        hidden = self._book.sheets[self._part].hidden if self._book and self.choices.hidden != "read" else ()
        read = self._sheet_rows if self.sheets else self._text_rows
        for number, cells in read(no_progress if quietly else self.progress):
            if is_blank(cells):
                continue
            reason = None
            if len(cells) > self._header_length and not is_blank(cells[width:]):
                if not TOTAL_LABEL.fullmatch("".join(cells[width:]).strip()):
                    raise unreadable(
                        f"Row {number} has {len(cells)} cells and the header has {width}. "
                        f"Put quotation marks around values that contain {DELIMITERS[self._part]}."
                    )
                reason = "total"
            elif len(cells) < width or cells[0] == first or cells[0] == "```":
                reason = self._not_data(cells)
                cells += [""] * (width - len(cells))
            if limits and not reason and not self.kept.keeps(cells):
                reason = "left out"
            if not reason and number in hidden:
                reason = self._hidden(number)
            if not reason:
                yield number, cells
            elif not quietly:
                self.skip(number, reason, cells)

    def _hidden(self, number: int) -> str:
        if not self.choices.hidden and ("hidden", "") not in self.questions:
            text = (
                "The sheet has hidden rows, from row {row}, as a filter leaves. Set {hidden} to skip or read."
            )
            self.ask("hidden", Message(text, row=number), "skip")
        return "hidden"

    def data_rows(self, id_roles: Sequence[str], quietly: bool = False) -> Rows:
        """`rows`, without a report's totals and notes, and those to which assign gave no offer."""
        at = [self.columns[role] for role in id_roles if role in self.columns]
        marks = [self.header.index(name) for name in ("offerId", HAS_OFFER) if name in self.header]
        for number, cells in self.rows(quietly):
            ids = [cells[index].strip() for index in at]
            if is_filler(ids):
                is_total = any(MAYBE_TOTAL_LABEL.match(cell.strip()) for cell in cells)
                other = "note" if is_blank(cells[1:]) else ""
                reason = "blank" if is_filler(cells) else "total" if is_total else other
            elif len(marks) == 2 and not cells[marks[0]].strip() and truth(cells[marks[1]]) is False:
                reason = "no offer"  # By customer, its outcome would go to an earlier wave.
            else:
                reason = "total" if any(map(TOTAL_LABEL.fullmatch, ids)) else ""
            if not reason:
                yield number, cells
            elif not quietly:
                self.skip(number, reason, cells)

    def _not_data(self, cells: Row) -> str | None:
        if [tidy(cell) for cell in cells[: len(self.header)]] == self.header:
            return "header"
        if len(cells) == 1 and cells[0].startswith(("```", "# ")):
            return "note"
        return None

    def skip(self, number: int, reason: str, cells: Row) -> None:
        self.skipped_count += 1
        if len(self.skipped) < MAX_LISTED:
            text = " | ".join(cell.strip() for cell in cells if cell.strip())
            self.skipped.append({"row": number, "reason": reason, "text": text[:200].replace("\0", "")})

    def read(self, role: str, parse: Callable[[str], T], number: int, cells: Row) -> T:
        """Parses the row's cell for `role`. A ValueError becomes an error that names the row and column."""
        try:
            return parse(cells[self.columns[role]])
        except Undecided as doubt:
            text = Message("{where} " + doubt.args[0], where=self._where(role, number, cells))
            self.ask(doubt.option, text, doubt.guess)
            return cast(T, doubt.value)
        except ValueError as error:
            raise self.fault(role, number, cells, error.args[0]) from error

    def _where(self, role: str, number: int, cells: Row) -> str:
        index = self.columns[role]
        cell = quoted(cells[index]) if cells[index].strip() else "the empty cell"
        return f"Row {number}, column {quoted(self.header[index])}: {cell}"

    def fault(self, role: str, number: int, cells: Row, problem: str | Message) -> Invalid:
        where = self._where(role, number, cells)
        if isinstance(problem, Message):
            return unreadable(Message(f"{{where}} {problem.template}.", where=where, **problem.values))
        return unreadable(f"{where} {problem}.")

    def lacks_id(self, role: str, number: int, cells: Row) -> Invalid:
        return self.fault(role, number, cells, f"names no {role}. Fill it in, or remove the row")

    def _cells(self, *roles: str) -> Iterator[str]:
        for role in dict.fromkeys(roles):
            if role in self.columns:
                yield from (cells[self.columns[role]] for _, cells in self.rows(quietly=True))

    def numbers(self, role: str) -> Numbers:
        told = DECIMAL_MARKS.get(self.choices.decimal or "")
        # Where the comma is the decimal mark, programs separate cells with something else.
        usual = "." if self.delimiter == "," else None
        return Numbers(lambda: self._cells(role, "pulls"), told, usual)

    def times(self, role: str) -> Times:
        try:
            zone = ZoneInfo(self.choices.timezone) if self.choices.timezone else zone_in(self.heading(role))
        except (KeyError, ValueError, OSError) as error:
            name = quoted(self.choices.timezone or "")
            raise Invalid(f"{name} is not a time zone. Give a name such as Europe/Paris.") from error
        order = DATE_ORDERS.get(self.choices.dates or "")
        return Times(lambda: self._cells(role), order, zone, self._book.epoch if self._book else None)

    def report(self) -> dict[str, Any]:
        """How the file was read (columns, encoding, skipped rows and notes), for the operation's result."""
        return {
            "columns": {role: self.header[index] for role, index in sorted(self.columns.items())},
            "encoding": None if self._book else self.source.encoding,
            "sheet": self.sheet,
            "only": list(self.choices.only),
            "skipped": sorted(self.skipped, key=lambda entry: entry["row"]),
            "skippedCount": self.skipped_count,
            "notes": list(map(as_data, self.notes)),
        }


def _open_workbook(source: Source) -> "Workbook":
    from models_app.tables.workbook import Workbook  # openpyxl is slow to load

    return Workbook(source)


def is_blank(cells: Row) -> bool:
    return not "".join(cells).strip()


def is_filler(cells: Row) -> bool:
    """Whether cells hold nothing but dashes or units."""
    return _FILLER.fullmatch("".join(cells)) is not None


def no_rows() -> Invalid:
    return unreadable("The table has a header and no rows. Export it again.")
