"""Builds the feed's events from the rows as they are now, so that no event shows an erased customer."""

from collections.abc import Collection
from functools import cache
from itertools import starmap
from typing import Any, Literal

from pydantic_core import from_json
from typing_extensions import TypedDict

from models_app.catalog.repair_events import CountingState, RepairedArm, counting_state
from models_app.core import clock
from models_app.core.accounting import DecisionState
from models_app.core.slots import list_id
from models_app.db import sql
from models_app.ledger.outcome_records import OutcomeRecord, read_outcomes
from models_app.ledger.slots import Slot, arms_above, visitor_attributes
from models_app.models import AlgorithmModel, Arm, EligibleSet, FeedEntry, RepairEvent

Kind = FeedEntry.Kind


class _DecisionRow(DecisionState):
    """A decision with the columns that say how it was chosen. The last two are JSON text."""

    eligible_set_id: int | None = None
    propensity: float | None = None
    explored: bool | None = None
    holdout: bool | None = None
    attributes: str | None = None
    details: str | None = None


_COMPUTED = {"id": "HEX(d.id)", "offer_id": "a.offer_id", "arm_epoch": "a.epoch", "opened_at": "NULL"}
_COMPUTED |= {name: f"CAST(d.{name} AS text)" for name in ("attributes", "details")}
_COLUMNS = ", ".join(_COMPUTED.get(name, f"d.{name}") for name in _DecisionRow.__struct_fields__)
_DECISIONS = f"""SELECT {_COLUMNS}
    FROM models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id WHERE d.id AMONG $uuid"""


class _AnyEvent(TypedDict):
    id: str
    at: str
    modelId: str
    modelKey: str


class DecisionFacts(TypedDict):
    """The fields of a decision that the feed and the API's list of decisions have in common."""

    recommendationId: str
    decidedAt: str
    offerId: str
    customerId: str | None
    attributes: dict[str, Any] | None
    eligibleOfferIds: list[str] | None
    propensity: float | None
    explored: bool | None
    listId: str | None
    rank: int | None
    holdout: bool | None
    details: dict[str, Any] | None


class DecisionEvent(_AnyEvent, DecisionFacts):
    type: Literal["decision"]
    state: CountingState


class OutcomeEvent(_AnyEvent, OutcomeRecord):
    type: Literal["outcome"]
    state: CountingState


class RepairFeedEvent(_AnyEvent):
    type: Literal["repair"]
    action: str
    subjectId: str | None
    arms: list[RepairedArm]
    decisions: int


Event = DecisionEvent | OutcomeEvent | RepairFeedEvent


def offers_in(event: Event) -> int:
    if event["type"] == "decision":
        return len(event["eligibleOfferIds"] or ())
    return len(event["arms"]) if event["type"] == "repair" else 0


class EventReader:
    """Loads the rows for one page of events in a few queries. `wanted` has each event's kind and id."""

    def __init__(self, wanted: Collection[tuple[int, str]]) -> None:
        ids: dict[int, list[str]] = {kind: [] for kind in Kind}
        for kind, id_ in wanted:
            ids[kind].append(id_)
        scored = sql.select(_DECISIONS, ids[Kind.DECISION]) if ids[Kind.DECISION] else []
        self._decisions = {decision.id: decision for decision in starmap(_DecisionRow, scored)}
        self._outcomes = {each.record["interactionId"]: each for each in read_outcomes(ids[Kind.OUTCOME])}
        self._repairs = {row.id.hex: row for row in RepairEvent.objects.filter(id__in=ids[Kind.REPAIR])}

        rows: list[Any] = [*self._decisions.values(), *self._outcomes.values(), *self._repairs.values()]
        model_ids = {row.model_id for row in rows}
        models = AlgorithmModel.objects.filter(id__in=model_ids).values_list("id", "uid", "key")
        self._models = {id_: (uid, key) for id_, uid, key in models}
        self._above = arms_above(Slot(d.id, d.rank, d.arm_id) for d in self._decisions.values() if d.rank)
        attributes = visitor_attributes((d.id, d.rank, d.attributes) for d in self._decisions.values())
        self._attributes = dict(zip(self._decisions, attributes, strict=True))
        self._eligible = _EligibleSets({d.eligible_set_id for d in self._decisions.values()})

    def event(self, kind: int, id_: str) -> Event | None:
        """The event with this id. None if its row, or its model, has been deleted."""
        if kind == Kind.REPAIR:
            return self._repair(self._repairs[id_]) if id_ in self._repairs else None
        if kind == Kind.DECISION:
            decision = self._decisions.get(id_)
            return self._decision(decision) if decision and decision.model_id in self._models else None
        outcome = self._outcomes.get(id_)
        if outcome is None or outcome.model_id not in self._models:
            return None
        uid, key = self._models[outcome.model_id]
        head: _AnyEvent = {"id": id_, "at": outcome.record["receivedAt"], "modelId": uid, "modelKey": key}
        return {"type": "outcome", **head, **outcome.record, "state": outcome.state}

    def _decision(self, decision: _DecisionRow) -> DecisionEvent:
        uid, key = self._models[decision.model_id]
        decided_at, above = clock.iso_micros(decision.decided_at), self._above.get(decision.id, ())
        return {
            "type": "decision",
            "id": decision.id,
            "at": decided_at,
            "modelId": uid,
            "modelKey": key,
            "recommendationId": decision.id,
            "decidedAt": decided_at,
            "customerId": decision.customer_id,
            "offerId": decision.offer_id,
            "attributes": self._attributes[decision.id],
            "eligibleOfferIds": self._eligible.offers(decision.eligible_set_id, above),
            "propensity": decision.propensity,
            "explored": None if decision.explored is None else bool(decision.explored),
            "listId": list_id(decision.id, decision.rank) if decision.rank else None,
            "rank": decision.rank,
            "holdout": None if decision.holdout is None else bool(decision.holdout),
            "details": from_json(decision.details) if decision.details else None,
            "state": counting_state(decision),
        }

    def _repair(self, repair: RepairEvent) -> RepairFeedEvent:
        uid, key = self._models.get(repair.model_id, (repair.model_uid, repair.model_key))
        return {
            "type": "repair",
            "id": repair.id.hex,
            "at": clock.iso_micros(clock.instant_of(repair.id.hex)),
            "modelId": uid,
            "modelKey": key,
            "action": repair.action,
            "subjectId": None if repair.subject_id is None else str(repair.subject_id),
            "arms": repair.arms,
            "decisions": repair.decisions,
        }


class _EligibleSets:
    """Gives the offers of eligible sets. Each is unpacked on first use, since a page may end early."""

    def __init__(self, ids: set[int | None]) -> None:
        self._sets = EligibleSet.objects.in_bulk(ids - {None})
        self._arm_ids = cache(lambda set_id: self._sets[set_id].arm_ids)
        self._offers: dict[int, str] = {}

    def offers(self, set_id: int | None, taken: Collection[int]) -> list[str] | None:
        if set_id not in self._sets:
            return None
        arm_ids = self._arm_ids(set_id)
        if unknown := [arm_id for arm_id in arm_ids if arm_id not in self._offers]:
            self._offers.update(Arm.objects.filter(id__in=unknown).values_list("id", "offer_id"))
        return [self._offers[id_] for id_ in arm_ids if id_ not in taken and id_ in self._offers]
