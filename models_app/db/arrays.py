"""Encodes columns as PostgreSQL binary arrays, which it parses four times as fast as JSON.

Psycopg can encode them too, but one value at a time, which costs more than it saves.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from psycopg.adapt import Dumper
from psycopg.postgres import types
from psycopg.pq import Format

_LAYOUTS = {"uuid": "V16", "bigint": ">i8", "integer": ">i4", "double precision": ">f8", "boolean": "?"}


class BinaryArray(bytes):
    pass


class BinaryArrayDumper(Dumper):
    """Passes the bytes to PostgreSQL as they are, with no type, so the statement must cast the parameter."""

    format = Format.BINARY

    def dump(self, obj: BinaryArray) -> bytes:
        return obj


def binary_array(kind: str, values: Sequence[Any]) -> BinaryArray | None:
    """Encodes a column of SQL type `kind`, with UUIDs given in hex. None if it has nulls or another type."""
    if kind not in _LAYOUTS or None in values:
        return None
    cells = np.empty(len(values), [("length", ">i4"), ("value", _LAYOUTS[kind])])
    cells["length"] = cells.itemsize - 4
    cells["value"] = np.frombuffer(bytes.fromhex("".join(values)), "V16") if kind == "uuid" else values
    dimensions, has_nulls, first_index = 1, 0, 1
    head = struct.pack(">5i", dimensions, has_nulls, types[kind].oid, len(values), first_index)
    return BinaryArray(head + cells.tobytes())
