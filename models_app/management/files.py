"""What the commands that read or write users' files share."""

import gzip
import json
import os
import shlex
import shutil
import sys
import tempfile
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, cast

from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table as TextTable
from rich.text import Text

from models_app.core.progress import Progress
from models_app.core.wording import counted
from models_app.errors import Invalid, KaireonError
from models_app.management.base import ACTOR, KaireonCommand
from models_app.models import Role
from models_app.tables.columns import NO_COLUMN, ColumnRole
from models_app.tables.questions import Question, Unanswered
from models_app.tables.row_choice import ANY
from models_app.tables.source import Source
from models_app.tables.summaries import summarise
from models_app.tables.table import DATE_ORDERS, DECIMAL_MARKS, Options
from models_app.tables.wording import worded_result
from models_app.transfers import operations
from models_app.transfers.assign import Output


class FileCommand(KaireonCommand):
    kind: str
    roles: Sequence[ColumnRole] = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        if not self.roles:
            return
        group = parser.add_argument_group("reading the table", f"A column can also be `{NO_COLUMN}`.")
        for role in self.roles:
            group.add_argument(f"--{role.name}", dest=role.name, metavar="COLUMN", help=role.meaning)
        group.add_argument("--sheet", help="the sheet, if several of a workbook's could be the table")
        group.add_argument("--encoding", help="such as cp1250, if the one that was found is wrong")
        only = "read only rows with this value, or with * any; may be repeated"
        group.add_argument("--only", action="append", metavar="COLUMN=VALUE", help=only)
        others = "the columns that are not read do not matter, so ask about none"
        group.add_argument("--ignore-others", action="store_true", help=others)
        group.add_argument("--hidden", choices=("skip", "read"), help="what to do with a sheet's hidden rows")
        if self.kind != "evaluate":
            afresh = "do not use the answers that were given for an earlier file with these headings"
            group.add_argument("--afresh", action="store_true", help=afresh)
        group.add_argument("--decimal", choices=DECIMAL_MARKS, help="the decimal mark, if 1.234 is in doubt")
        if any(role.name == "time" for role in self.roles):
            group.add_argument("--dates", choices=DATE_ORDERS, help="the order, if 01/02/2025 is in doubt")
            group.add_argument("--timezone", help="the zone of times that name none (default: UTC)")

    def handle(self, **options: Any) -> None:
        self.show(self.run_on(Source(options["file"], options["encoding"]), options), options["json"])

    def run_on(self, source: Source, options: Options, output: Output | None = None) -> dict[str, Any]:
        columns = {role.name: options[role.name] for role in self.roles if options.get(role.name)}
        name = Path(options.get("file") or "").name.encode(errors="replace").decode()
        asked = options | {"kind": self.kind, "columns": columns, "name": name}
        with self.progress() as progress:
            return operations.run(
                source, asked, ACTOR, Role.ADMIN, options.get("dry_run", False), progress, output
            )

    def refusal(self, error: KaireonError, options: Options) -> str:
        """Lists the questions, and ends with the same command and the likeliest answers."""
        if not isinstance(error, Unanswered):
            return super().refusal(error, options)
        count, texts = len(error.questions), (_text(c.worded(self.option_name)).plain for c in error.causes)
        lines = [f"{n}. {text}" if n <= count else text for n, text in enumerate(texts, start=1)]
        if any(question.column for question in error.questions):
            lines.append(
                "\n--only 'COLUMN=VALUE' names a value that counts, and may be repeated. A value can be yes, "
                f"no, or {ANY} for any. --ignore-others says that the other columns do not matter."
            )
        head = f"Nothing was stored. The file leaves {counted(count, 'question')} open:"
        tail = "These answers are guesses. Check them, add any that is missing, and run:"
        return "\n\n".join(
            [head, "\n".join(lines), f"{tail}\n{self._command_line(options, error.questions)}"]
        )

    def _command_line(self, options: Options, questions: Sequence[Question]) -> str:
        answers = [answer for question in questions for answer in question.guess]
        words = ["kaireon", self.kind]
        for action in self.parser._actions:
            guessed = [value for option, value in answers if option == action.dest]
            given = (
                [] if options.get(action.dest) in (None, False, "", action.default) else options[action.dest]
            )
            if action.help == SUPPRESS or (action.nargs == 0 and given != action.const and not guessed):
                continue
            for value in dict.fromkeys([*(given if isinstance(given, list) else [given]), *guessed]):
                flag, text = action.option_strings[-1:], _text(str(value)).plain
                if action.nargs == 0:
                    words += flag
                else:
                    words += [f"{flag[0]}={text}"] if flag and text.startswith("-") else [*flag, text]
        return shlex.join(words)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        is_watched = sys.stderr.isatty() and self.stderr.isatty()
        console = Console(stderr=True, quiet=not is_watched)
        with Bar(console=console, transient=True, redirect_stdout=False, disable=not is_watched) as bar:
            task = bar.add_task(self.kind.capitalize(), total=None)
            yield lambda share: bar.update(task, completed=share, total=1)

    def show(self, result: dict[str, Any], as_json: bool, stream: Any = None) -> None:
        stream, result = stream or self.stdout, worded_result(result, self.option_name)
        if as_json:
            stream.write(json.dumps(result))
            return
        summary = summarise(self.kind, result)
        console = Console(force_terminal=stream.isatty(), highlight=False)
        with console.capture() as capture:
            console.print(_text(summary.headline, "bold"), soft_wrap=True)
            for line in [*summary.notes, *filter(None, [summary.columns and f"Read {summary.columns}."])]:
                console.print(_text(line), soft_wrap=True)
            for listing in summary.listings:
                table = TextTable(title=_text(listing.title), title_justify="left", box=None, min_width=30)
                for index, name in enumerate(listing.header):
                    is_number = index in listing.numeric
                    table.add_column(name, justify="right" if is_number else "left", overflow="fold")
                for row in listing.rows:
                    table.add_row(*map(_text, row))
                console.print("", table, *([f" and {listing.more:,} more"] if listing.more else []))
            if result.get("output"):
                console.print("", _text(f"Wrote {result['output']}."), sep="\n", soft_wrap=True)
            if result.get("dryRun"):
                console.print("\nThis was a dry run: nothing was stored.")
        encoding = getattr(stream, "encoding", None) or "utf-8"
        stream.write(capture.get().encode(encoding, "backslashreplace").decode(encoding), style_func=str)

    @contextmanager
    def output(self, name: str | None) -> Iterator[IO[bytes]]:
        """Standard output, or a file that appears only once it is whole. A name ending in .gz is gzipped."""
        try:
            if name is None:
                yield sys.stdout.buffer
                sys.stdout.flush()
            elif Path(name).exists() and not Path(name).is_file():  # such as a pipe
                with open(name, "wb") as file:
                    yield file
            else:
                with _whole_or_not_at_all(Path(name).resolve()) as file:
                    yield file
        except OSError as error:
            raise Invalid(f"{name or 'The output'} cannot be written: {error.strerror}.") from error


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[IO[bytes]]:
    """Writes to an anonymous file and links it to `path` at the end, so a crash leaves no partial file."""
    with _unnamed_file(path.parent) as file:
        is_packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile(path.name, "wb", 6, file) if is_packed else nullcontext(file) as writable:
            yield cast(IO[bytes], writable)
        file.seek(0)
        path.unlink(missing_ok=True)
        try:  # Passing src_dir_fd, though it is unused, makes Python follow the link in /proc.
            os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
        except OSError:  # Only Linux can give an open file a name, and not on every file system.
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)


def _unnamed_file(folder: Path) -> IO[bytes]:
    with suppress(AttributeError, OSError):
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def extension(name: str | None) -> str:
    return Path((name or "").lower().removesuffix(".gz")).suffix.removeprefix(".")


def _text(text: str, style: str = "") -> Text:
    """Text that is safe to print: rich's markup is not parsed, and control characters are escaped."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)
