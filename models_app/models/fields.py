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
    """An outcome's `matchedBy`. The commonest value, `recommendation`, is stored as "" to save space."""

    USUAL = "recommendation"
    #: Decodes the column in raw SQL, with the outcome table aliased `o`.
    SQL = f"COALESCE(NULLIF(o.matched_by, ''), '{USUAL}')"

    def from_db_value(self, value: str, *_: Any) -> str:
        return value or self.USUAL


class TidyOfferField(models.TextField):
    """The row's `offer_id` normalised by `tidy_id`, for lookups. It is set automatically on save."""

    def pre_save(self, model_instance: Any, add: bool) -> str:
        return tidy_id(model_instance.offer_id)
