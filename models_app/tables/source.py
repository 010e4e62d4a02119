"""Opens a user's file: unpacks gzip, enforces the size limits and detects the encoding."""

import codecs
import gzip
import hashlib
import io
import os
import re
import zlib
from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO, cast

from models_app.errors import Invalid, Message, TooLarge
from models_app.tables.questions import Question

MAX_UPLOAD_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 2 * 2**30
BLOCK = 2**20
#: How much of a file chardet sees, to bound memory. A later byte that does not decode is an error.
DETECTED_BYTES = 16 * 2**20
#: What Western text never has, and other alphabets do when they are read as Windows-1252.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}|[\xa1-\xbf][^\W\d]|[a-z][\xb1\xb3\xb9\xbf]")
#: Excel's limit on rows, the header included.
MAX_SHEET_ROWS = 1_048_576
MAX_COLUMNS = 2000
#: The csv module's own limit.
MAX_CELL_CHARACTERS = 131_072


def unreadable(message: str | Message) -> Invalid:
    return Invalid(message, code="invalid_file")


def check_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge("file_too_large", "The file is larger than 2 GB once unpacked. Split it into parts.")


def too_wide() -> TooLarge:
    return TooLarge("file_too_large", f"The table has more than {MAX_COLUMNS:,} columns. Remove some.")


class _Reader(io.RawIOBase):
    """A view of an open file with its own read position, so that several passes can run at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position


class Source:
    """A file that can be read many times. Its kind comes from its content, never from its name.

    It may be a path or an open file. Uploads are anonymous temporary files, which vanish with the process.
    """

    def __init__(self, saved: str | Path | IO[bytes], encoding: str | None = None) -> None:
        self._saved = Path(saved) if isinstance(saved, str) else saved
        if isinstance(self._saved, Path) and not self._saved.is_file():
            raise unreadable(f"There is no file at {saved}. Give the path of a saved file.")
        self.named_encoding = encoding and _text_encoding(encoding)
        try:
            with self._packed() as file:
                self._gzipped = file.read(2) == b"\x1f\x8b"
                check_unpacked_size(file.seek(0, os.SEEK_END))
                if self._gzipped and file.tell() > 4:
                    self._check_gzip_trailer(file)
            self._scan()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise unreadable(f"The gzip file is damaged or cut short ({error}). Pack it again.") from error
        except OSError as error:
            raise unreadable(f"{saved} cannot be read: {error.strerror}.") from error
        self.is_workbook = self._start.startswith(b"PK\x03\x04")
        if not self._start.strip():
            raise unreadable("The file is empty. Export it again.")
        if self._start.startswith(b"\xd0\xcf\x11\xe0"):
            raise unreadable("This is an old .xls workbook, or has a password. Save it as plain XLSX or CSV.")

    @staticmethod
    def _check_gzip_trailer(file: BinaryIO) -> None:
        """Refuses an oversized file by the size in its gzip trailer, without unpacking 2 GB to find out."""
        packed = file.seek(-4, os.SEEK_END)
        stated = int.from_bytes(file.read(4), "little")
        # Deflate compresses at most 1,032 to 1. A larger figure is junk from a truncated file.
        if stated <= packed * 1032:
            check_unpacked_size(stated)

    def _scan(self) -> None:
        """One pass for the size, the digest, the first bytes and the length of the lines."""
        digest = hashlib.sha256()
        self.size, self.has_endless_line, self._start = 0, False, b""
        with self.open() as file:
            while block := file.read(BLOCK) + file.readline(BLOCK):
                self.size += len(block)
                check_unpacked_size(self.size)
                digest.update(block)
                self._start = self._start or block[:4096]
                if len(block) > BLOCK and b"\n" not in block[:BLOCK] and b"\r" not in block:
                    self.has_endless_line = True
        self.digest = digest.hexdigest()

    def _packed(self) -> BinaryIO:
        if isinstance(self._saved, Path):
            return self._saved.open("rb")
        return io.BufferedReader(_Reader(self._saved), 2**16)

    def open(self) -> BinaryIO:
        if not self._gzipped:
            return self._packed()
        return cast(BinaryIO, gzip.open(self._saved if isinstance(self._saved, Path) else self._packed()))

    def text(self) -> TextIO:
        return io.TextIOWrapper(self.open(), encoding=self.encoding, newline="")

    @property
    def encoding(self) -> str:
        return self.named_encoding or self._detected_encoding

    @cached_property
    def _detected_encoding(self) -> str:
        from chardet import EncodingEra, detect

        with self.open() as file:
            found = detect(
                file.read(DETECTED_BYTES), encoding_era=EncodingEra.MODERN_WEB, max_bytes=DETECTED_BYTES
            )
        if found["encoding"] is None:
            raise undecodable()
        return found["encoding"].replace("ascii", "utf-8")  # of which ASCII is a part

    @property
    def is_unicode(self) -> bool:
        return self.is_workbook or self.encoding.lower().startswith("utf")

    def doubt_about(self, texts: Iterable[str]) -> Question | None:
        """A question, if one of `texts` may be garbled. A few bytes cannot tell code pages apart."""
        is_settled = self.named_encoding or self.is_unicode or self.encoding == "Windows-1251"
        for text in () if is_settled else filterfalse(str.isascii, texts):
            western = text.encode(self.encoding, "replace").decode("cp1252", "replace")
            if (is_odd := _NOT_WESTERN.search(western)) or western != text:
                readings = {self.encoding: text} if is_odd else {"Windows-1252": western, self.encoding: text}
                seen = ", or ".join(f"{each[:80]!r} in {name}" for name, each in readings.items())
                ask = (
                    "The file is not in UTF-8, and may say {seen}. Set {encoding} to its own, such as cp1250."
                )
                return Question("encoding", Message(ask, seen=seen), [("encoding", next(iter(readings)))])
        return None

    @property
    def is_json(self) -> bool:
        start = "" if self.is_workbook else self._start.decode(self.encoding, "ignore")
        return start.lstrip().startswith(("{", "//", "```json"))


def _text_encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")  # refuses codecs that give no text, such as zip
        return codecs.lookup(name).name
    except (LookupError, ValueError) as error:
        text = Message("{name!r} is not an encoding. Set {encoding} to one such as cp1250.", name=name[:40])
        raise Invalid(text) from error


def undecodable() -> Invalid:
    return unreadable(
        Message("The file cannot be read as text. Save it as CSV UTF-8 or XLSX, or set {encoding}.")
    )
