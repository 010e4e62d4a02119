"""Models and arms as score and respond read them: plain rows, without the cost of the ORM."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

from django.db.models import F, Sum
from msgspec import Struct
from msgspec.structs import replace

from models_app.catalog.fit_cache import FitStamp
from models_app.catalog.model_queries import unknown_model
from models_app.catalog.spellings import Spellings
from models_app.core import Policy, clock, make_policy
from models_app.core.accounting import NO_WAIT_IMPRESSED, Rules
from models_app.core.arm_rows import ArmRow
from models_app.core.deciding import PAUSED, SERVING
from models_app.core.eligibility import availability, with_one_to_serve
from models_app.core.ids import tidy_id
from models_app.core.scope import EVERY_MODEL, Scope
from models_app.core.settings import Settings
from models_app.db import sql
from models_app.errors import Conflict
from models_app.models import Arm
from models_app.schemas.types import KEY_PATTERN

#: The columns for the arguments of `live_model` that come before `config`.
MODEL_COLUMNS = (
    "m.id, m.uid, m.key, m.status, m.excess_pulls, m.shipped_offer, m.ships_by_segment, m.pruned_before, "
    "m.limits_outcomes, m.meter_starts, m.model_type"
)
_ARM_FIELDS = ArmRow.__struct_fields__
_ARM_COLUMNS = ", ".join(
    {"waiting": "0", "first_due": "CAST(NULL AS bigint)"}.get(name, f"a.{name}") for name in _ARM_FIELDS
)
_WAIT_COLUMNS = {
    "id": "arm_id",
    "model_id": "model_id",
    "epoch": "epoch",
    "pulls": "CAST(SUM(CASE WHEN due_at <= $bigint THEN decisions ELSE 0 END) AS bigint)",
    "waiting": "CAST(SUM(CASE WHEN due_at > $bigint THEN decisions ELSE 0 END) AS bigint)",
    "first_due": "MIN(CASE WHEN decisions > 0 THEN due_at END)",
}
# Each arm's wait counts, as one more row in the shape of an arm but with no offer. They must be read in the
# arms' statement, or a fold could come in between. A join would do, but PostgreSQL can plan it as arms².
# Both parameters are the current time. The braces take more columns, and a test of `model_id`.
_WAITS = f"""SELECT {", ".join(_WAIT_COLUMNS.get(name, "NULL") for name in _ARM_FIELDS)}{{}}
    FROM models_app_waitcount WHERE model_id {{}} AND due_at < {NO_WAIT_IMPRESSED}
    GROUP BY model_id, arm_id, epoch"""
_NO_MODEL = ", NULL" * (len(MODEL_COLUMNS.split()) + 3)
_MANY_RETIRED = 50
# The total pulls of a model's retired arms, or NULL if there are too many to add up on every score. BETWEEN
# and ORDER BY make the planner use the (model, status) index.
_FEW_RETIRED_PULLS = f"""
    SELECT CASE WHEN COUNT(*) < {_MANY_RETIRED} THEN CAST(COALESCE(SUM(pulls), 0) AS bigint) END FROM (
        SELECT pulls + (
            SELECT COALESCE(SUM(decisions), 0) FROM models_app_waitcount w
            WHERE w.model_id = r.model_id AND w.arm_id = r.id AND w.epoch = r.epoch AND w.due_at <= $bigint
        ) AS pulls FROM models_app_arm r
        WHERE r.model_id = m.id AND r.status BETWEEN 'retired' AND 'retired'
        ORDER BY r.status LIMIT {_MANY_RETIRED}) few"""
# One row for each model and one for each active arm, padded with NULLs to the same width. Retired arms' pulls
# are read only for epsilon-greedy, whose exploration decays with all the pulls that the model has had.
_MODELS_WITH_ARMS = f"""
    WITH m AS (SELECT * FROM models_app_algorithmmodel WHERE key AMONG $text OR uid AMONG $text)
    SELECT {_ARM_COLUMNS}{_NO_MODEL}
    FROM m JOIN models_app_arm a ON a.model_id = m.id AND a.status = 'active'
    UNION ALL
    SELECT {"NULL, " * len(_ARM_FIELDS)}{MODEL_COLUMNS}, CAST(m.config AS text),
        CASE WHEN m.model_type = 'epsilon_greedy' THEN ({_FEW_RETIRED_PULLS}) ELSE 0 END,
        f.fitted_at
    FROM m LEFT JOIN models_app_fit f ON f.model_id = m.id
    UNION ALL
    {_WAITS.format(_NO_MODEL, "IN (SELECT id FROM m)")}"""
_ARMS = f"SELECT {_ARM_COLUMNS} FROM models_app_arm a WHERE a.model_id AMONG $bigint"


class LiveModel(Struct, frozen=True):
    """A model's row, with its settings ready to use."""

    id: int
    uid: str
    key: str
    status: str
    excess_pulls: int  # for epsilon-greedy, `read_models` adds the retired arms' pulls
    shipped_offer: str | None
    ships_by_segment: bool
    pruned_before: int | None
    limits_outcomes: bool
    meter_starts: int
    config: Settings
    rules: Rules
    policy: Policy
    fit: FitStamp | None = None  # only `read_models` sets this

    @property
    def paused(self) -> bool:
        """Whether the model serves a fixed offer without learning. True of a finished model too."""
        return self.status in PAUSED

    @property
    def finished(self) -> bool | None:
        """The value for a decision's `finished` column: True or None."""
        return self.status == "finished" or None

    def check_open(self) -> None:
        """Raises if the model is archived or a draft, and so takes no new decisions."""
        if self.status == "archived":
            raise Conflict("model_archived", f"Model {self.key} is archived. Set its status to active first.")
        if self.status == "draft":
            raise Conflict(
                "model_draft", f"Model {self.key} is a draft. Make it active, or ask for a dry run."
            )


class LiveModels(dict[int, LiveModel]):
    @classmethod
    def of(cls, models: Iterable[LiveModel]) -> "LiveModels":
        return cls({model.id: model for model in models})

    def named(self, reference: str, scope: Scope = EVERY_MODEL) -> LiveModel:
        for model in self.values():
            if reference in (model.key, model.uid) and scope.covers(model.key):
                return model
        raise unknown_model(reference)


def live_model(
    id_: int,
    uid: str,
    key: str,
    status: str,
    excess_pulls: int,
    shipped_offer: str | None,
    ships_by_segment: bool,
    pruned_before: int | None,
    limits_outcomes: bool,
    meter_starts: int,
    model_type: str,
    config: str,
    retired_pulls: int | None = 0,
    fitted_at: int | None = None,
) -> LiveModel:
    if retired_pulls is None:
        retired_pulls = _many_retired_pulls(uid, clock.now() // clock.SECOND)
    excess_pulls, fit = excess_pulls + retired_pulls, FitStamp(id_, fitted_at) if fitted_at else None
    settings, rules, policy = _parse(model_type, config)
    shipped = shipped_offer, bool(ships_by_segment)
    return LiveModel(
        id_,
        uid,
        key,
        status,
        excess_pulls,
        *shipped,
        pruned_before,
        bool(limits_outcomes),
        meter_starts,
        settings,
        rules,
        policy,
        fit,
    )


@lru_cache(maxsize=1024)
def _many_retired_pulls(uid: str, _second: int) -> int:
    """The total pulls of a model's retired arms. `_second` is in the cache key, so it expires each second."""
    retired = Arm.objects.filter(model__uid=uid, status="retired")
    return int(retired.aggregate(all=Sum(F("stored_pulls") + F("overdue_pulls"), default=0))["all"])


@lru_cache(maxsize=1024)
def _parse(model_type: str, config: str) -> tuple[Settings, Rules, Policy]:
    settings = Settings.from_json(json.loads(config))
    return settings, settings.rules(), make_policy(model_type, settings.as_json())


def possible_keys(references: Iterable[str]) -> list[str]:
    """Drops references that cannot be a model's key or id. They may hold text that the database refuses."""
    return [name for name in references if KEY_PATTERN.fullmatch(name)]


def read_models(references: Iterable[str]) -> tuple[LiveModels, dict[int, list[ArmRow]]]:
    """The models with these ids or keys, and their arms that are not retired, as of one moment."""
    names, width = possible_keys(references), len(_ARM_FIELDS)
    rows = sql.select(_MODELS_WITH_ARMS, names, names, *[clock.now()] * 3)
    models = LiveModels.of(live_model(*row[width:]) for row in rows if row[-3] is not None)
    return models, _by_model(models, [row[:width] for row in rows if row[0] is not None])


def read_arms(model_ids: Collection[int]) -> dict[int, list[ArmRow]]:
    return _by_model(model_ids, _select_arms(list(model_ids)))


def _select_arms(model_ids: list[int], condition: str = "", *parameters: object) -> list[sql.Row]:
    now = clock.now()
    statement = f"{_ARMS} {condition} UNION ALL {_WAITS.format('', 'AMONG $bigint')}"
    return sql.select(statement, model_ids, *parameters, now, now, model_ids)


def _by_model(model_ids: Iterable[int], rows: list[sql.Row]) -> dict[int, list[ArmRow]]:
    arms: dict[int, list[ArmRow]] = {model_id: [] for model_id in model_ids}
    for arm in _arm_rows(rows):
        arms[arm.model_id].append(arm)
    return {model_id: with_one_to_serve(its_arms) for model_id, its_arms in arms.items()}


def _arm_rows(rows: list[sql.Row]) -> list[ArmRow]:
    """Adds each row of `_WAITS` to its arm, and works out its `availability`. Sorts them by id."""
    now, read = clock.now(), list(starmap(ArmRow, rows))
    waits = {(row.id, row.epoch): row for row in read if row.offer_id is None}
    arms = []
    for arm in sorted((row for row in read if row.offer_id is not None), key=attrgetter("id")):
        if own := waits.get((arm.id, arm.epoch)):
            arm = replace(arm, pulls=arm.pulls + own.pulls, waiting=own.waiting, first_due=own.first_due)
        if arm.starts_at is not None or arm.ends_at is not None or arm.withheld_by or arm.exhausted_until:
            status = availability(
                arm.status, arm.starts_at, arm.ends_at, now, arm.withheld_by, arm.exhausted_until
            )
            arm = replace(arm, status=status)
        arms.append(arm)
    return arms


def find_arms(wanted: Collection[tuple[int, str]]) -> dict[tuple[int, str], ArmRow]:
    """Looks up arms by model id and offer id, in any spelling. The rows' counts are left at zero."""
    statement = """SELECT id, model_id, offer_id, status, epoch FROM models_app_arm
        WHERE model_id = $bigint AND tidy_id = $text"""
    rows = sql.select_each(statement, {(model_id, tidy_id(offer_id)) for model_id, offer_id in wanted})
    found = {}
    for model_id, arms in _by_model({model_id for model_id, _ in wanted}, rows).items():
        by_offer = {arm.offer_id: arm for arm in arms}
        spellings = Spellings(by_offer)
        for offer_id in (offer_id for id_, offer_id in wanted if id_ == model_id):
            if arm := by_offer.get(spellings.of(offer_id)):
                found[model_id, offer_id] = arm
    return found


def arms_by_id(model_id: int, ids: set[int]) -> list[ArmRow]:
    return _arm_rows(_select_arms([model_id], "AND a.id AMONG $bigint", ids)) if ids else []


def arms_by_offer(model_id: int, offer_ids: set[str]) -> list[ArmRow]:
    return _arm_rows(_select_arms([model_id], "AND a.offer_id AMONG $text", offer_ids)) if offer_ids else []


class Owners(NamedTuple):
    """The models that have an offer, as mappings from model id to key."""

    chosen: dict[int, str]
    closed: dict[int, str]  # archived ones and drafts, which were passed over for one that serves


def find_owners(offer_ids: set[str], scope: Scope) -> dict[str, Owners]:
    """For each offer, the models in scope that have it.

    Models that serve take precedence, finished ones included. Among those, an exact spelling does.
    """
    statement = """SELECT a.tidy_id, a.offer_id, m.id, m.key, m.status
        FROM models_app_arm a JOIN models_app_algorithmmodel m ON m.id = a.model_id
        WHERE a.tidy_id AMONG $text ORDER BY m.key"""
    arms = defaultdict(list)
    rows = sql.select(statement, set(map(tidy_id, offer_ids))) if offer_ids else []
    for tidy, stored, model_id, key, status in rows:
        if scope.covers(key):
            arms[tidy].append((stored, model_id, key, status))
    owners = {}
    for offer_id in offer_ids:
        everyone = arms[tidy_id(offer_id)]
        serving = [arm for arm in everyone if arm[-1] in SERVING]
        alike = serving or everyone
        exact = {model_id: key for stored, model_id, key, _ in alike if stored == offer_id}
        closed = {model_id: key for _, model_id, key, status in everyone if serving and status not in SERVING}
        owners[offer_id] = Owners(exact or {model_id: key for _, model_id, key, _ in alike}, closed)
    return owners
