"""Batched ledger queries for score, respond and repairs.

Queries by customer use a range and an ORDER BY that only the customer index can serve. With a plain `=`, one
customer who has most of the decisions makes PostgreSQL scan the ledger by id for every other customer.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import starmap
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from models_app.core.accounting import NO_SALE, DecisionState
from models_app.core.refunds import Amount
from models_app.core.slots import list_id, slot_ids
from models_app.db import sql
from models_app.models.counting import NOT_EXCLUDED_SQL
from models_app.models.fields import MatchField

#: Matching an outcome by customer searches at most this many of that customer's decisions.
CUSTOMER_WINDOW = 1000
#: A sticky score searches this many of the customer's newest decisions for an answer to repeat.
STICKY_WINDOW = 200
#: The details of an OpenFeature evaluation. No other decision outside a list has any.
FLAG_DETAILS = '{"channel":"openfeature"}'
_FIRST_WINDOW = 20
#: Sorts after every id.
LAST_ID = "f" * 32

# An outcome without a timestamp gives a time far ahead, so that `made_at` takes the decision's own.
_COMPUTED = {
    "id": "HEX(d.id) AS id",
    "offer_id": "a.offer_id",
    "arm_epoch": "a.epoch AS arm_epoch",
    "opened_at": f"""CASE WHEN d.propensity IS NULL THEN COALESCE(
        (SELECT opener.happened_at FROM models_app_outcome opener
        WHERE opener.decision_id = d.id AND opener.matched_by = 'new' LIMIT 1), {2**62})
        END AS opened_at""",
}
_STATE = ", ".join(_COMPUTED.get(name, f"d.{name}") for name in DecisionState.__struct_fields__)
_DECISIONS = "models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id"
_SCORED = """HEX(d.id) AS id, d.model_id, d.arm_id, d.epoch, d.customer_id,
    d.score, d.propensity, d.explored, d.epsilon, d.rank, d.holdout, d.browser_address"""
_OUTCOME = f"""HEX(o.id) AS outcome_id, o.key, o.name, o.reward AS given, o.conversion_value,
    {MatchField.SQL} AS matched_by, o.reason"""
# Outcomes that may be a sale or a refund.
_ABOUT_MONEY = f"(o.conversion_value IS NOT NULL OR o.name NOT IN {tuple(sorted(NO_SALE))})"
_read_measures = json.Decoder(dict[str, float]).decode


class ScoredDecision(Struct, gc=False):
    """A decision as score stores it. A retry or sticky score reads back only the fields without defaults."""

    id: str
    model_id: int
    arm_id: int
    epoch: int
    customer_id: str | None
    score: float | None
    propensity: float
    explored: bool
    epsilon: float
    rank: int | None
    holdout: bool | None
    browser_address: int | None
    due_at: int | None = None
    eligible_set_id: int | None = None
    attributes: str | None = None
    details: str | None = None
    paused: bool = False
    finished: bool | None = None
    claimable: bool = False


class CustomerSearch(NamedTuple):
    """A query for up to `limit` of one customer's decisions, with ids below `before`."""

    model_id: int
    customer_id: str
    arm_id: int  # 0 matches any arm
    for_refund: bool  # it wants decisions that may have had a sale, instead of joinable ones
    only_unimpressed: bool
    limit: int
    before: str = LAST_ID
    only_servers: bool = False  # browsers' decisions do not even take up room in the window


class PastOutcome(Struct, gc=False):
    """An outcome, with the fields that respond needs to tell a duplicate from a conflict."""

    id: str
    key: str
    name: str
    reward: float | None
    conversion_value: float | None
    matched_by: str
    reason: str | None
    decision: DecisionState
    measures: Mapping[str, float] | None = None  # of the queries, only `outcomes_with_measures` reads them


def hash_key(idempotency_key: str) -> str:
    return hashlib.blake2b(idempotency_key.encode(), digest_size=16).hexdigest()


def read_decisions(ids: Collection[str]) -> list[DecisionState]:
    statement = f"SELECT {_STATE} FROM {_DECISIONS} WHERE d.id AMONG $uuid"
    return list(starmap(DecisionState, sql.select(statement, list(ids)))) if ids else []


def claimable_decisions(arm_id: int, from_browser: bool, before: str, limit: int) -> list[DecisionState]:
    """An arm's newest decisions that have no customer and no outcome: browsers', or else servers'."""
    statement = f"""SELECT {_STATE} FROM {_DECISIONS} WHERE d.arm_id = $bigint AND d.claimable
        AND d.browser_address IS {"NOT NULL" if from_browser else "NULL"}
        AND d.id < $uuid ORDER BY d.id DESC LIMIT $bigint"""
    return [DecisionState(*row) for row in sql.select_each(statement, [(arm_id, before, limit)])]


def customers_decisions(
    wanted: Collection[CustomerSearch], *, oldest: bool = False
) -> dict[CustomerSearch, list[DecisionState]]:
    """The newest decisions that fit each search, or the oldest. A search that finds none is left out."""
    order = "ASC" if oldest else "DESC"
    # A batch can hold many dated searches for one customer. Most are satisfied by the first few rows, so try
    # a small window before the full one.
    dated = [search for search in wanted if search.before != LAST_ID]
    found = _in_window(dated, order, min(_FIRST_WINDOW, CUSTOMER_WINDOW))
    rest = [search for search in wanted if len(found.get(search, ())) < search.limit]
    return {**found, **_in_window(rest, order, CUSTOMER_WINDOW)}


def _in_window(
    wanted: list[CustomerSearch], order: str, size: int
) -> dict[CustomerSearch, list[DecisionState]]:
    statement = f"""SELECT $search_index:bigint AS search_index, {_STATE} FROM (
            SELECT * FROM (
                SELECT * FROM models_app_decision
                WHERE model_id = $model_id:bigint AND customer_id >= $customer_id:text
                AND (customer_id, id) < ($customer_id:text, $before:uuid)
                AND (browser_address IS NULL OR NOT $only_servers:boolean)
                ORDER BY customer_id {order}, id {order} LIMIT {size}) w
            WHERE $arm_id:bigint IN (0, w.arm_id)
            AND CASE WHEN $for_refund:boolean THEN w.reward > 0 OR EXISTS (
                SELECT 1 FROM models_app_outcome o WHERE o.decision_id = w.id AND {_ABOUT_MONEY}
                AND (o.name > '' OR o.worth > 0 OR o.conversion_value > 0)
            ) ELSE w.joinable END
            AND NOT (w.impressed AND $only_unimpressed:boolean) ORDER BY w.id {order} LIMIT $limit:bigint
        ) d JOIN models_app_arm a ON a.id = d.arm_id"""
    rows: list[Any] = [
        SimpleNamespace(search_index=search_index, **each._asdict())
        for search_index, each in enumerate(wanted)
    ]
    found = defaultdict(list)
    for search_index, *row in sql.select_each(statement, rows):
        found[wanted[search_index]].append(DecisionState(*row))
    return found


def outcomes_by_key(wanted: Collection[tuple[int, str]]) -> list[PastOutcome]:
    # The last condition lets both planners use the partial index.
    return _outcomes("o.model_id = $bigint AND o.key = $text AND o.key > '' LIMIT 1", wanted)


def outcomes_by_name(wanted: Collection[tuple[str, str]]) -> list[PastOutcome]:
    return _outcomes("o.decision_id = $uuid AND o.name = $text ORDER BY o.id LIMIT 100", wanted)


def _outcomes(condition: str, wanted: Collection[sql.Row]) -> list[PastOutcome]:
    statement = f"""SELECT {_OUTCOME}, {_STATE} FROM {_DECISIONS}
        JOIN models_app_outcome o ON o.decision_id = d.id WHERE {condition}"""
    rows: list[Any] = [[*row[:7], DecisionState(*row[7:])] for row in sql.select_each(statement, wanted)]
    return list(starmap(PastOutcome, rows))


def outcomes_with_measures(decisions: Mapping[str, DecisionState]) -> list[PastOutcome]:
    """The outcomes that hold the measures of these decisions, which are keyed by id."""
    # The range keeps PostgreSQL on the index while the table has no statistics.
    statement = f"""SELECT {_OUTCOME}, HEX(o.decision_id), CAST(o.measures AS text)
        FROM models_app_outcome o WHERE o.measures IS NOT NULL
        AND o.decision_id AMONG $uuid AND o.decision_id BETWEEN $uuid AND $uuid"""
    found = sql.select(statement, list(decisions), min(decisions), max(decisions)) if decisions else []
    rows: list[Any] = [(*row[:7], decisions[row[7]], _read_measures(row[8])) for row in found]
    return list(starmap(PastOutcome, rows))


def amounts_of(decision_ids: Collection[str]) -> dict[str, list[Amount]]:
    """Each decision's outcomes that may be a sale or a refund."""
    statement = f"""SELECT HEX(o.decision_id), name, conversion_value, worth, reason, reward
        FROM models_app_outcome o WHERE decision_id = $uuid AND {_ABOUT_MONEY}"""
    found: dict[str, list[Amount]] = {id_: [] for id_ in decision_ids}
    for id_, *row in sql.select_each(statement, [(id_,) for id_ in found]):
        found[id_].append(Amount(*row))
    return found


def decisions_by_key(model_id: int, keys: Collection[str]) -> dict[str, ScoredDecision]:
    statement = f"""SELECT k.key, {_SCORED} FROM models_app_scorekey k
        JOIN models_app_decision d ON d.id = k.decision_id
        WHERE k.model_id = $bigint AND k.key = $text LIMIT 1"""
    rows = sql.select_each(statement, [(model_id, key) for key in keys])
    return {row[0]: ScoredDecision(*row[1:]) for row in rows}


def answers_by_key(model_id: int, keys: Collection[str]) -> dict[str, list[ScoredDecision]]:
    """Maps each idempotency key to its earlier answer: one decision, or a list's slots from the top."""
    lasts = decisions_by_key(model_id, keys)
    lists = {
        key: slot_ids(list_id(last.id, last.rank), last.rank) for key, last in lasts.items() if last.rank
    }
    statement = f"SELECT {_SCORED} FROM models_app_decision d WHERE d.id AMONG $uuid"
    rows = sql.select(statement, {id_ for ids in lists.values() for id_ in ids}) if lists else []
    slots = {row[0]: ScoredDecision(*row) for row in rows}
    return {key: [slots[id_] for id_ in lists[key]] if last.rank else [last] for key, last in lasts.items()}


def sticky_decisions(
    model_id: int, customers: Collection[tuple[str, bool]], lowest_id: str
) -> list[ScoredDecision]:
    """Customers' scored decisions from `lowest_id` on, oldest first, without the excluded ones.

    Each customer comes with whether to read browser keys' decisions, or else servers'. Browsers' decisions
    take up no room in a server's window, or a page could push the server's own out of it.
    """
    statement = f"""SELECT {_SCORED}, d.rank IS NULL AND d.details IS NOT NULL FROM (
            SELECT * FROM models_app_decision
            WHERE model_id = $bigint AND customer_id BETWEEN $text AND $text
            AND ($boolean OR browser_address IS NULL)
            ORDER BY customer_id DESC, id DESC LIMIT {STICKY_WINDOW}) d
        WHERE (d.browser_address IS NOT NULL) = $boolean AND d.id >= $uuid AND d.propensity IS NOT NULL
        AND {NOT_EXCLUDED_SQL}"""
    rows = [(model_id, who, who, browser, browser, lowest_id) for who, browser in customers]
    found = sql.select_each(statement, rows)
    decisions = (
        replace(ScoredDecision(*row[:-1]), details=FLAG_DETAILS if row[-1] else None) for row in found
    )
    return sorted(decisions, key=attrgetter("id"))
