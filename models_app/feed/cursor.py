"""A reader's position in the feed. The reader keeps it, so the service stores nothing about readers."""

import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, Self

from models_app.errors import Invalid

_NUMBERS = struct.Struct(">2q2I2q")
#: The size of the bitmap `models_read`. Models whose ids differ by a multiple of this share a bit. No event
#: is lost by that, but a new reader can get a needless 410, so this is far above any usual number of models.
_BITS = 32_768
_MOST_BYTES = _NUMBERS.size + _BITS // 8
#: Base64 adds a third, and zlib a few bytes to what it cannot compress.
MAX_LENGTH = _MOST_BYTES * 4 // 3 + 100


class Cursor(NamedTuple):
    """The fields behind `pagination.cursor`.

    >>> cursor = Cursor(began=90, entry_id=7, offset=2).having_read(model_id=3)
    >>> Cursor.parse(cursor.text) == cursor, cursor.has_read(3), cursor.has_read(4)
    (True, True, False)
    """

    #: The newest entry's id when the reader made its first call.
    began: int
    #: The entry that the reader has reached. Restoring a backup can reuse its id, but not the next three.
    entry_id: int = 0
    entry_writer: int = 0
    entry_model_id: int = 0
    entry_at: int = 0
    #: How many of that entry's events have been read. 0 means all of them.
    offset: int = 0
    #: A bit for each model that the reader has had an event from. Pruning any other's backlog leaves no gap.
    models_read: int = 0

    @property
    def through(self) -> int:
        """The id of the last entry that has been read in full."""
        return self.entry_id - 1 if self.offset else self.entry_id

    def has_read(self, model_id: int) -> bool:
        return bool(self.models_read >> model_id % _BITS & 1)

    def having_read(self, model_id: int) -> Self:
        return self._replace(models_read=self.models_read | 1 << model_id % _BITS)

    @property
    def text(self) -> str:
        *numbers, models_read = self
        if self.through >= self.began:  # the bitmap matters only while reading entries older than the reader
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
