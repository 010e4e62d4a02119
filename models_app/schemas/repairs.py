"""Requests that repair a model or erase customers."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from models_app.errors import Message
from models_app.schemas.base import Schema
from models_app.schemas.models import Prior
from models_app.schemas.types import MAX_BULK_ITEMS, CustomerIds, Id, Ids, Moment, Name


def _recommendation_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id_ := text.strip().lower()):
        raise ValueError("send an id that score returned, which has 32 hexadecimal digits.")
    return id_


def _browser_address(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{12}", name := text.strip().lower()) or not int(name, 16):
        raise ValueError(
            "send a decision's browserAddress, which has 12 hexadecimal digits, and not an IP address."
        )
    return name


BrowserAddress = Annotated[Name, AfterValidator(_browser_address)]


class NoFields(Schema):
    pass


class ResetOffer(Schema):
    offer_id: Id
    prior: Prior | None = None
    from_model: Name | None = Field(None, description="Start from this offer's posterior in another model.")

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.prior is not None and self.from_model is not None:
            raise ValueError(Message("Send {prior} or {fromModel}, not both."))
        return self


class Restore(Schema):
    snapshot_id: Id


class TimeRange(Schema):
    start: Moment | None = Field(None, alias="from", description="Decided at or after this time.")
    end: Moment | None = Field(None, alias="to", description="Decided at or before this time.")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(Message("{from} is later than {to}. Send the earlier time as {from}."))
        return self


class Retract(TimeRange):
    customer_ids: CustomerIds | None = Field(None, min_length=1)
    browser_addresses: list[BrowserAddress] | None = Field(
        None, min_length=1, max_length=MAX_BULK_ITEMS, fail_fast=True
    )
    offer_ids: Ids | None = Field(None, min_length=1)
    recommendation_ids: list[Annotated[Name, AfterValidator(_recommendation_id)]] | None = Field(
        None, min_length=1, max_length=MAX_BULK_ITEMS, fail_fast=True
    )
    dry_run: bool = False

    @model_validator(mode="after")
    def _has_a_filter(self) -> Self:
        lists = self.customer_ids, self.browser_addresses, self.offer_ids, self.recommendation_ids
        if not (self.start or self.end or any(lists)):
            raise ValueError(
                Message(
                    "Send at least one of {from}, {to}, {customerIds}, {browserAddresses}, {offerIds} and "
                    "{recommendationIds}."
                )
            )
        return self


class Undo(Schema):
    dry_run: bool = False


class Erase(Schema):
    customer_ids: CustomerIds = Field(min_length=1)
    dry_run: bool = False
