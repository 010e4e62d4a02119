"""The feed of events."""

from typing import Annotated, Any

from pydantic import Field, RootModel

from models_app.api.auth import Caller
from models_app.api.endpoint import FROM_TEXT, ApiView, endpoint
from models_app.api.openapi import PageOf
from models_app.catalog.repair_events import RepairedDecision
from models_app.core.scope import Scope
from models_app.feed.cursor import MAX_LENGTH
from models_app.feed.events import Event
from models_app.feed.pages import read_page
from models_app.feed.repaired import repaired_decisions
from models_app.schemas.base import Schema
from models_app.schemas.types import MAX_BULK_ITEMS


class FeedQuery(Schema):
    after: str | None = Field(None, max_length=MAX_LENGTH, description="The cursor of the page before.")
    limit: Annotated[int, Field(ge=1, le=MAX_BULK_ITEMS), FROM_TEXT] = 100
    model_key: str | None = Field(None, description="Default: every model that the key reaches.")


class RepairedQuery(Schema):
    cursor: Annotated[int, Field(ge=0, le=10**18, description="From the page before."), FROM_TEXT] = 0


class FeedEvent(RootModel[Event]):
    pass


class EventsView(ApiView):
    @endpoint("listEvents", tag="Ledger", needs="read", query=FeedQuery, returns=PageOf(FeedEvent))
    def get(self, caller: Caller, query: FeedQuery, scope: Scope) -> dict[str, Any]:
        """Lists decisions, outcomes and repairs, oldest first. The cursor is the next `after`.

        Duplicates and refusals are not events. A repair's `subjectId` is the id of the repair, retraction or
        list. Cursors stay valid through restarts and `kaireon copy_database`. On PostgreSQL, a stuck write
        holds up the feed until it ends.
        """
        page = read_page(after=query.after, limit=query.limit, model_key=query.model_key, scope=scope)
        return {"data": page.events, "pagination": {"cursor": page.cursor, "hasMore": page.has_more}}


class RepairedDecisionsView(ApiView):
    @endpoint(
        "listRepairedDecisions",
        tag="Ledger",
        needs="read",
        query=RepairedQuery,
        returns=PageOf(RepairedDecision),
    )
    def get(self, caller: Caller, query: RepairedQuery, scope: Scope, eventId: str) -> dict[str, Any]:
        """Lists the decisions that a repair in the feed changed, as they are now."""
        decisions, cursor = repaired_decisions(eventId, query.cursor, scope)
        pagination = {"cursor": None if cursor is None else str(cursor), "hasMore": cursor is not None}
        return {"data": decisions, "pagination": pagination}
