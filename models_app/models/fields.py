"""Column types."""

from datetime import datetime
from typing import Any

from django.db import models

from models_app.core.clock import to_datetime, to_micros
from models_app.core.ids import tidy_id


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


class MatchField(models.TextField):
    """How an outcome found its decision. The usual way is stored as empty text, to save space."""

    USUAL = "recommendation"
    #: The column's meaning, for a statement that calls the table `o`.
    SQL = f"COALESCE(NULLIF(o.matched_by, ''), '{USUAL}')"

    def from_db_value(self, value: str, *_: Any) -> str:
        return value or self.USUAL


class TidyOfferField(models.TextField):
    """Holds its row's `offer_id` in the form in which ids are compared. It fills itself in."""

    def pre_save(self, model_instance: Any, add: bool) -> str:
        return tidy_id(model_instance.offer_id)
