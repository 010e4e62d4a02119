"""Finding and deleting the uploads, downloads and results that hold a customer's id."""

import html
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from io import TextIOWrapper
from typing import IO, Any, NamedTuple

from django.db import transaction

from models_app.core.ids import is_address, tidy
from models_app.core.scope import Scope
from models_app.db.batches import delete_in_batches
from models_app.errors import KaireonError
from models_app.jobs import read_file
from models_app.models import FileAnswers, Job, JobChunk
from models_app.tables.source import BLOCK, Source, check_unpacked_size

_WORD = re.compile(r"\w+")
#: Matches an id only as a whole word: c-1 is not in c-10, c-1-b or x.c-1. A number may end in .0.
#: The pattern starts with the id and looks behind afterwards, since a literal prefix makes the search fast.
_WHOLE = r"{0}(?<![\w@+.-]{0})(?:\.0+)?(?!\.?[\w@+-])"
#: In a workbook's XML: a tag, or a cell whose number is only an index into the shared strings.
_MARKUP = re.compile(r'<c [^>]*t="s"[^>]*><v>\d+</v>|<[^>]*>')
_ROW_END = re.compile(r".*(?:\n|</row>|</si>)", re.DOTALL)
_FEW = 50


class Holders(NamedTuple):
    """The file jobs whose files or results contain an id. A running job's files cannot be deleted yet."""

    idle: list[Job]
    in_use: list[Job]


class _Search:
    """Looks for e-mail addresses in any letter case, and for other ids exactly."""

    def __init__(self, ids: Collection[str]) -> None:
        addresses = set(filter(is_address, ids))
        self._exact = _with_words(_as_written(set(ids) - addresses))
        self._lowered = _with_words(map(str.lower, _as_written(addresses)))

    def finds(self, texts: Iterable[str]) -> bool:
        return any(
            _holds(text, self._exact) or _holds(text.lower(), self._lowered) for text in map(tidy, texts)
        )


def _as_written(ids: Iterable[str]) -> set[str]:
    """Each id as it is, and as CSV and JSON would escape it."""
    return {form for id_ in ids for form in (id_, id_.replace('"', '""'), json.dumps(id_)[1:-1])}


def _with_words(forms: Iterable[str]) -> dict[str, set[str]]:
    return {form: set(_WORD.findall(form)) for form in forms}


def _holds(text: str, forms: dict[str, set[str]]) -> bool:
    likely: Iterable[str] = forms
    if len(forms) > _FEW:  # one pass over the text, instead of one for each id
        present = set(_WORD.findall(text))
        likely = (form for form, words in forms.items() if words <= present)
    return any(form in text and re.search(_WHOLE.format(re.escape(form)), text) for form in likely)


def find_holders(ids: Collection[str], scope: Scope) -> Holders:
    search, jobs = _Search(ids), Job.objects.filter(arguments__has_key="kind")
    in_reach = (job for job in jobs.iterator(chunk_size=10) if scope.covers(job.arguments.get("model") or ""))
    holders = [job for job in in_reach if search.finds(_texts(job))]
    running = jobs.filter(state=Job.State.RUNNING)
    in_use = {id_ for job in running for id_ in (str(job.pk), job.arguments["upload"])}
    return Holders(
        idle=[job for job in holders if str(job.pk) not in in_use],
        in_use=[job for job in holders if str(job.pk) in in_use],
    )


def drop_files(jobs: list[Job]) -> None:
    for job in jobs:
        with transaction.atomic():
            stored = Job.objects.filter(pk=job.pk)
            stored.update(result=None)
            stored.filter(state=Job.State.FAILED).update(
                error="It failed. The cause was deleted when a customer was erased."
            )
        delete_in_batches(job.chunks.all())


def find_answers(ids: Collection[str], scope: Scope) -> list[int]:
    """The remembered answers about files that hold one of these ids. They keep values in lower case."""
    search = _Search([id_.casefold() for id_ in ids])
    in_reach = (each for each in FileAnswers.objects.select_related("model") if scope.covers(each.model.key))
    return [each.pk for each in in_reach if search.finds(map(str.casefold, _strings(each.answers)))]


def _texts(job: Job) -> Iterator[str]:
    yield "\n".join(_strings([job.error, job.result]))
    for name in list(job.chunks.values_list("name", flat=True).distinct()):
        with tempfile.TemporaryFile() as file:
            with suppress(JobChunk.DoesNotExist):  # deleted meanwhile
                file.writelines(read_file(job, name))
            try:
                yield from _file_texts(Source(file, job.arguments.get("encoding")))
            except (KaireonError, zipfile.BadZipFile, zlib.error, RuntimeError):
                # An upload that could not be parsed is still stored, so search its raw bytes.
                file.seek(0)
                yield from (text.replace("\x00", "") for text in _whole_rows(file, "utf-8"))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _file_texts(source: Source) -> Iterator[str]:
    with source.open() as file:
        if not source.is_workbook:
            yield from _whole_rows(file, source.encoding)
            return
        # Every part is read, since hidden sheets and comments can hold ids too.
        with zipfile.ZipFile(file) as archive:
            check_unpacked_size(sum(part.file_size for part in archive.infolist()))
            for part in archive.infolist():
                with archive.open(part) as xml:
                    yield from (html.unescape(_MARKUP.sub("\n", text)) for text in _whole_rows(xml, "utf-8"))


def _whole_rows(file: IO[bytes], encoding: str) -> Iterator[str]:
    """Blocks of text that end with a row, so that no id is cut in two."""
    text, rest = TextIOWrapper(file, encoding, errors="replace"), ""
    while block := text.read(BLOCK):
        rows = _ROW_END.match(block)
        end = rows.end() if rows else len(block)
        yield rest + block[:end]
        rest = block[end:]
    yield rest
