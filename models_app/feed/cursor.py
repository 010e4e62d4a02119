"""A reader's place in the feed. The reader keeps it, so the service stores nothing about readers."""

import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, Self

from models_app.errors import Invalid

_NUMBERS = struct.Struct(">5q")
#: Models whose ids differ by a multiple of this share a bit. That never leaves a hole, but if retention
#: prunes one of them, a new reader of both can get a 410 at every try. So this is far above any usual count.
_BITS = 32_768
_MOST_BYTES = _NUMBERS.size + _BITS // 8
#: Base64 adds a third, and zlib a few bytes to what it cannot compress.
MAX_LENGTH = _MOST_BYTES * 4 // 3 + 100


class Cursor(NamedTuple):
    """
    >>> cursor = Cursor(began=90, entry_id=7, offset=2).having_read(model_id=3)
    >>> Cursor.parse(cursor.text) == cursor, cursor.has_read(3), cursor.has_read(4)
    (True, True, False)
    """

    #: The newest entry's id when the reader made its first call.
    began: int
    #: The entry that it has come to. Its model and time tell it from one that got its id after a restore.
    entry_id: int = 0
    entry_model_id: int = 0
    entry_at: int = 0
    #: How many of that entry's events it has passed. 0 is all of them.
    offset: int = 0
    #: A bit for each model of which it has been given an event.
    models_read: int = 0

    @property
    def through(self) -> int:
        """The last entry of which nothing is left to read."""
        return self.entry_id - 1 if self.offset else self.entry_id

    def has_read(self, model_id: int) -> bool:
        return bool(self.models_read >> model_id % _BITS & 1)

    def having_read(self, model_id: int) -> Self:
        return self._replace(models_read=self.models_read | 1 << model_id % _BITS)

    @property
    def text(self) -> str:
        *numbers, models_read = self
        if self.through >= self.began:  # only the first pass needs these
            models_read = 0
        packed = _NUMBERS.pack(*numbers) + models_read.to_bytes(_BITS // 8, "little").rstrip(b"\0")
        # zlib's checksum also catches a cursor that was cut short or mistyped.
        return urlsafe_b64encode(zlib.compress(packed)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            stream = zlib.decompressobj()
            packed = stream.decompress(urlsafe_b64decode(text + "=="), _MOST_BYTES + 1)
            numbers = _NUMBERS.unpack_from(packed)
            if stream.eof and len(packed) <= _MOST_BYTES and min(numbers) >= 0:
                return cls._make([*numbers, int.from_bytes(packed[_NUMBERS.size :], "little")])
        except (ValueError, zlib.error, struct.error):
            pass
        raise Invalid("send the pagination.cursor of an earlier page, or nothing to start.", field="after")
