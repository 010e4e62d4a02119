"""The reads of the write path.

A model's row is the lock for its decisions and arms: respond, the sweeps and every repair take it, in id
order, before they read what they will change. It is FOR NO KEY UPDATE, so it never blocks the foreign-key
check in a plain score, which takes no lock and copies its arm's epoch instead.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import NamedTuple

from models_app.catalog.arm_queries import ArmRow
from models_app.catalog.model_queries import unknown_model
from models_app.core import Policy, make_policy
from models_app.core.accounting import DecisionState, Rules
from models_app.db import sql
from models_app.errors import Conflict
from models_app.schemas.config import Config
from models_app.schemas.types import KEY_PATTERN

_FROM_ARM = {"id": "HEX(d.id) AS id", "offer_id": "a.offer_id", "arm_epoch": "a.epoch AS arm_epoch"}
_ENTRY = ", ".join(_FROM_ARM.get(field.name, f"d.{field.name}") for field in fields(DecisionState))
_DECISIONS = "models_app_decision d JOIN models_app_arm a ON a.id = d.arm_id"
_MODELS = """
    SELECT id, uid, key, status, excess_pulls, model_type, CAST(config AS text) FROM models_app_algorithmmodel
    WHERE key AMONG $text OR uid AMONG $text"""
_MODEL_WIDTH = 7
# The config is the one long column, so only a model's first row carries it.
_MODELS_WITH_ARMS = f"""
    SELECT m.id, m.uid, m.key, m.status, m.excess_pulls, m.model_type,
        CASE WHEN ROW_NUMBER() OVER (PARTITION BY m.id ORDER BY a.id) = 1 THEN CAST(m.config AS text) END,
        {", ".join(f"a.{name}" for name in ArmRow._fields)}
    FROM models_app_algorithmmodel m LEFT JOIN models_app_arm a ON a.model_id = m.id
    WHERE m.key AMONG $text OR m.uid AMONG $text ORDER BY m.id, a.id"""
_ARMS = f"SELECT {', '.join(ArmRow._fields)} FROM models_app_arm"
_SCORED = """HEX(d.id) AS id, d.model_id, d.arm_id, d.epoch, d.customer_id,
    d.score, d.propensity, d.explored, d.epsilon"""
_OUTCOME = (
    "HEX(o.id) AS outcome_id, o.key, o.name, o.reward AS given, o.conversion_value, o.matched_by, o.reason"
)


@dataclass(frozen=True, slots=True)
class LiveModel:
    """A model's row, with its settings ready to use."""

    id: int
    uid: str
    key: str
    status: str
    excess_pulls: int
    config: Config
    rules: Rules
    policy: Policy

    def check_open(self) -> None:
        """Refuses a new decision in a model that takes none."""
        if self.status == "archived":
            raise Conflict("model_archived", f"Model {self.key} is archived. Set its status to active first.")
        if self.status == "draft":
            raise Conflict("model_draft", f"Model {self.key} is a draft. Use dryRun, or make it active.")


class LiveModels(dict[int, LiveModel]):
    def named(self, reference: str) -> LiveModel:
        for model in self.values():
            if reference in (model.key, model.uid):
                return model
        raise unknown_model(reference)


class PastDecision(NamedTuple):
    """What score needs to give a decision again."""

    id: str | None
    model_id: int
    arm_id: int
    epoch: int
    customer_id: str | None
    score: float | None
    propensity: float
    explored: bool
    epsilon: float


class PastOutcome(NamedTuple):
    """What respond needs to tell a duplicate from a conflict."""

    id: str
    key: str
    name: str
    reward: float | None
    conversion_value: float | None
    matched_by: str
    reason: str | None
    decision: DecisionState


def hash_key(idempotency_key: str) -> str:
    return hashlib.blake2b(idempotency_key.encode(), digest_size=16).hexdigest()


def read_models(references: Iterable[str]) -> tuple[LiveModels, dict[int, list[ArmRow]]]:
    """The models with these ids or keys, and their arms, as of one moment."""
    names = _valid(references)
    rows = sql.select(_MODELS_WITH_ARMS, names, names)
    models = _models([row for row in rows if row[_MODEL_WIDTH - 1] is not None])
    return models, _by_model(models, [row[_MODEL_WIDTH:] for row in rows if row[_MODEL_WIDTH] is not None])


def _valid(references: Iterable[str]) -> list[str]:
    return [name for name in references if KEY_PATTERN.fullmatch(name)]


def lock_models(
    references: Iterable[str] = (), ids: Iterable[int] = (), decision_ids: Iterable[str] = ()
) -> LiveModels:
    """Locks the models with these names or ids, and those that own these decisions."""
    names = _valid(references)
    statement = f"""{_MODELS} OR id AMONG $bigint
        OR id IN (SELECT model_id FROM models_app_decision WHERE id AMONG $uuid)
        ORDER BY id FOR NO KEY UPDATE"""
    return _models(sql.select(statement, names, names, list(ids), list(decision_ids)))


def _models(rows: list[sql.Row]) -> LiveModels:
    return LiveModels({row[0]: LiveModel(*row[:5], *_settings(row[5], row[6])) for row in rows})  # type: ignore[call-arg]


@lru_cache(maxsize=1024)
def _settings(model_type: str, config_json: str) -> tuple[Config, Rules, Policy]:
    config = Config.model_validate_json(config_json)
    return config, config.rules(), make_policy(model_type, config.as_json())


def read_arms(model_ids: Collection[int]) -> dict[int, list[ArmRow]]:
    rows = sql.select(f"{_ARMS} WHERE model_id AMONG $bigint ORDER BY id", list(model_ids))
    return _by_model(model_ids, rows)


def _by_model(model_ids: Iterable[int], rows: list[sql.Row]) -> dict[int, list[ArmRow]]:
    arms: dict[int, list[ArmRow]] = {model_id: [] for model_id in model_ids}
    for row in rows:
        arms[row[1]].append(ArmRow._make(row))
    return arms


def find_arms(wanted: Collection[tuple[int, str]]) -> dict[tuple[int, str], ArmRow]:
    rows = sql.select_each(f"{_ARMS} WHERE model_id = $bigint AND offer_id = $text", wanted)
    return {(row[1], row[2]): ArmRow._make(row) for row in rows}


def find_owners(offer_ids: set[str]) -> list[sql.Row]:
    """The offer, and the id, key and status of the model, for each arm of these offers."""
    statement = """SELECT a.offer_id, m.id, m.key, m.status
        FROM models_app_arm a JOIN models_app_algorithmmodel m ON m.id = a.model_id
        WHERE a.offer_id AMONG $text ORDER BY m.key"""
    return sql.select(statement, offer_ids) if offer_ids else []


def read_decisions(ids: Collection[str]) -> list[DecisionState]:
    statement = f"SELECT {_ENTRY} FROM {_DECISIONS} WHERE d.id AMONG $uuid"
    return [DecisionState(*row) for row in sql.select(statement, list(ids))] if ids else []


def due_decisions(model_id: int, now: int, limit: int) -> list[DecisionState]:
    statement = f"""SELECT {_ENTRY} FROM {_DECISIONS}
        WHERE d.model_id = $bigint AND d.due_at <= $bigint ORDER BY d.due_at LIMIT $bigint"""
    return [DecisionState(*row) for row in sql.select(statement, model_id, now, limit)]


def claimable_decisions(arm_id: int, before: str, limit: int) -> list[DecisionState]:
    """An arm's newest decisions that have no customer and no outcome."""
    statement = f"""SELECT {_ENTRY} FROM {_DECISIONS}
        WHERE d.arm_id = $bigint AND d.claimable AND d.id < $uuid ORDER BY d.id DESC LIMIT $bigint"""
    return [DecisionState(*row) for row in sql.select_each(statement, [(arm_id, before, limit)])]


def customers_decisions(wanted: Collection[tuple[int, str, int, int, int, int]]) -> list[DecisionState]:
    """The newest decisions for each (model, customer, arm or 0, only joinable, only unimpressed, limit)."""
    statement = f"""SELECT {_ENTRY} FROM {_DECISIONS}
        WHERE d.model_id = $bigint AND d.customer_id = $text AND $bigint IN (0, d.arm_id)
        AND ($bigint = 0 OR d.joinable) AND ($bigint = 0 OR NOT d.impressed)
        ORDER BY d.id DESC LIMIT $bigint"""
    return [DecisionState(*row) for row in sql.select_each(statement, wanted)]


def outcomes_by_key(wanted: Collection[tuple[int, str]]) -> list[PastOutcome]:
    # The last condition lets both planners use the partial index.
    return _outcomes("o.model_id = $bigint AND o.key = $text AND o.key > '' LIMIT 1", wanted)


def outcomes_by_name(wanted: Collection[tuple[str, str]]) -> list[PastOutcome]:
    return _outcomes("o.decision_id = $uuid AND o.name = $text ORDER BY o.id LIMIT 100", wanted)


def _outcomes(condition: str, wanted: Collection[sql.Row]) -> list[PastOutcome]:
    statement = f"""SELECT {_OUTCOME}, {_ENTRY} FROM {_DECISIONS}
        JOIN models_app_outcome o ON o.decision_id = d.id WHERE {condition}"""
    return [
        PastOutcome._make([*row[:7], DecisionState(*row[7:])]) for row in sql.select_each(statement, wanted)
    ]


def decisions_by_key(model_id: int, keys: Collection[str]) -> dict[str, PastDecision]:
    statement = f"""SELECT k.key, {_SCORED} FROM models_app_scorekey k
        JOIN models_app_decision d ON d.id = k.decision_id
        WHERE k.model_id = $bigint AND k.key = $text LIMIT 1"""
    rows = sql.select_each(statement, [(model_id, key) for key in keys])
    return {row[0]: PastDecision._make(row[1:]) for row in rows}


def sticky_decisions(model_id: int, customer_ids: Collection[str], lowest_id: str) -> list[PastDecision]:
    """These customers' recent scored decisions that nothing has taken out, oldest first."""
    statement = f"""SELECT {_SCORED} FROM models_app_decision d
        WHERE d.model_id = $bigint AND d.customer_id = $text AND d.id >= $uuid AND d.propensity IS NOT NULL
        AND NOT d.paused AND NOT d.not_presented AND d.retractions = 0 ORDER BY d.id DESC LIMIT 1000"""
    rows = sql.select_each(statement, [(model_id, customer_id, lowest_id) for customer_id in customer_ids])
    return [PastDecision._make(row) for row in sorted(rows, key=lambda row: row[0])]
