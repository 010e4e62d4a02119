"""Column types."""

from datetime import datetime
from typing import Any

from django.db import models

from models_app.core.clock import to_datetime, to_micros


class InstantField(models.Field):
    """A time stored as microseconds since 1970: compact, and the same arithmetic on every database."""

    _pyi_private_set_type: datetime | int
    _pyi_private_get_type: datetime
    _pyi_lookup_exact_type: datetime | int

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def from_db_value(self, value: int | None, *_: Any) -> datetime | None:
        return None if value is None else to_datetime(value)

    def get_prep_value(self, value: datetime | int | None) -> int | None:
        return to_micros(value) if isinstance(value, datetime) else value
