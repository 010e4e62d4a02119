"""Giving a model an opening balance from a file. All of it is stored in one transaction, or none.

An existing model keeps its settings, and its arms their labels and payloads. A table sets neither.
"""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from django.db import transaction

from models_app.catalog.arms import (
    apply_change,
    check_room,
    check_total_pulls,
    count_active,
    save_counts,
    set_opening,
    set_prior,
)
from models_app.catalog.features import FeatureNames, set_features
from models_app.catalog.layouts import Layout
from models_app.catalog.limits import following_limits
from models_app.catalog.locks import lock
from models_app.catalog.model_queries import find_model
from models_app.catalog.models import create_model
from models_app.catalog.roles import check_replacing, may_replace_counts
from models_app.catalog.spellings import Spellings
from models_app.core.balances import Balance
from models_app.core.inference import mix
from models_app.core.wording import counted
from models_app.errors import Conflict, Invalid, Message
from models_app.models import AlgorithmModel, Arm, BalanceRepair, Import
from models_app.repairs.recording import Recording
from models_app.schemas.features import tidy_features
from models_app.schemas.models import ModelBody, ModelState
from models_app.tables.cells import quoted
from models_app.tables.features import FeaturesByOffer
from models_app.tables.history import prepare, read_history, read_model
from models_app.tables.reading import reading
from models_app.tables.source import Source
from models_app.tables.table import Options, Table
from models_app.transfers.learning import arm_counts, as_learned

Mode = Literal["add", "replace"] | None


@dataclass(frozen=True)
class _Contents:
    """What a file holds. `body` describes the model to create if there is none."""

    balances: dict[str, Balance]
    body: ModelBody
    report: dict[str, Any]
    is_uneven: bool = False
    features: FeaturesByOffer = field(default_factory=dict)
    has_results: bool = True

    @property
    def pulls(self) -> int:
        return sum(balance.pulls for balance in self.balances.values())


def is_binary(options: Options) -> bool:
    """Whether a table for this model holds binary rewards. `continuous` matters only for a new model."""
    model = find_model(options["model"])
    return not (options.get("continuous") or (model and model.continuous))


def import_file(
    file: Table | Source, options: Options, actor: str, dry_run: bool, role: str
) -> dict[str, Any]:
    """`file` is a table, or a model's JSON."""
    key, mode = options["model"], options.get("mode") or None
    ModelBody.parse({"key": key})  # before a long read
    source = file if isinstance(file, Source) else file.source
    contents = _from_json(file, key) if isinstance(file, Source) else _from_table(file, options, role)
    counts = sorted((offer, balance.pulls, balance.reward) for offer, balance in contents.balances.items())
    digest = hashlib.sha256(f"{source.digest}{counts!a}".encode()).hexdigest()
    with transaction.atomic():
        before = arm_counts(find_model(key))
        model, status, repair = _store(key, contents, digest, mode, actor, role)
        learned = as_learned(model, before, arm_counts(model))
        stored = {arm.offer_id: arm.feature_values for arm in model.arms.all()} if contents.features else {}
        transaction.set_rollback(dry_run)
    return {
        "model": model.key,
        "status": status,
        "dryRun": dry_run,
        "snapshotId": str(repair.entry.snapshot_id) if repair and not dry_run else None,
        "repairId": str(repair.pk) if repair and not dry_run else None,
        "arms": {offer: {"pulls": pulls, "totalReward": reward} for offer, pulls, reward in counts},
        **({"features": _features_of(contents, stored)} if contents.features else {}),
        **learned,
        **contents.report,
    }


def _features_of(contents: _Contents, stored: dict[str, Any]) -> dict[str, Any]:
    """The features that the file's offers have after the import."""
    spellings = Spellings(stored)
    return {offer: stored[spellings.of(offer)] for offer in contents.features}


def _from_table(table: Table, options: Options, role: str) -> _Contents:
    key, binary, model = options["model"], is_binary(options), find_model(options["model"])
    prepare(table)
    with reading(table):
        balances, features, is_uneven, has_results = read_history(table, binary)
        if (
            table.questions
            and has_results
            and not options.get("mode")
            and model
            and any(arm.pulls for arm in model.arms.all())
        ):
            table.ask("mode", _has_pulls(model, role))  # so that this is no second round
    config = {"rewardType": "binary" if binary else "continuous", "autoAddArms": False}
    body = ModelBody.parse({"key": key, "config": config})
    return _Contents(balances, body, table.report(), is_uneven, features, has_results)


def _from_json(source: Source, key: str) -> _Contents:
    body = ModelBody.parse(read_model(source) | {"key": key})
    state = body.model_state or ModelState()
    balances = {offer: arm.opening(_says_continuous(body)) for offer, arm in state.arms.items()}
    report: dict[str, Any] = {"columns": {}, "skipped": [], "skippedCount": 0, "notes": []}
    return _Contents(balances, body, report, state.opening_is_uneven)


def _says_continuous(body: ModelBody) -> bool:
    return body.config is not None and body.config.changes().get("reward_type") == "continuous"


def _store(
    key: str, contents: _Contents, digest: str, mode: Mode, actor: str, role: str
) -> tuple[AlgorithmModel, str, BalanceRepair | None]:
    found = find_model(key)
    model = lock(found) if found else create_model(body=contents.body, actor=actor)
    if found is None and contents.body.model_state:  # A model's JSON has made the whole model.
        Import.objects.create(model=model, digest=digest, epochs=0)
        return model, "created", None
    if contents.body.config and _says_continuous(contents.body) != model.continuous:
        raise Conflict(
            "reward_type_is_fixed",
            f"Model {model.key} has {model.settings.reward_type} rewards and the import does not. "
            "Import into another model.",
        )
    arms = list(Arm.objects.filter(model=model))
    epochs = sum(arm.epoch for arm in arms)
    earlier = set(model.imports.filter(epochs=epochs).values_list("digest", flat=True))
    # Replacing also removes other files' pulls, and opening pulls that came through the API.
    would_drop = len(earlier) > 1 or sum(arm.opening_pulls for arm in arms) != contents.pulls
    is_known = digest in earlier and not (mode == "replace" and would_drop)
    if is_known and not contents.features:
        return model, "unchanged", None
    if is_known or not contents.has_results:
        repair = _store_offers(model, arms, contents, actor)
        return model, "created" if found is None else "described" if repair else "unchanged", repair
    if mode is None and any(arm.pulls for arm in arms):
        raise Conflict("model_has_pulls", _has_pulls(model, role))
    if mode == "replace":
        check_replacing(model, role)
    is_uneven = contents.is_uneven or (mode != "replace" and _would_be_uneven(model, arms, contents))
    recording = Recording(model, "import")
    model.opening_is_uneven = is_uneven
    _apply(model, arms, contents, mode)
    if mode == "replace":
        model.imports.all().delete()
    Import.objects.create(model=model, digest=digest, epochs=epochs)
    if found and contents.body.model_state:
        contents.report["notes"].append("The model exists, so it keeps its own type, status and settings.")
    status = "replaced" if mode == "replace" else "added"
    change = "replaced" if mode == "replace" else "added them to"
    imported = f"{contents.pulls:,} pulls of {len(contents.balances):,} offers"
    summary = f"Imported {imported}, and {change} the opening balance."
    return (
        model,
        status if found else "created",
        recording.finish(actor, summary, replaced_imports=mode == "replace"),
    )


def _store_offers(
    model: AlgorithmModel, arms: list[Arm], contents: _Contents, actor: str
) -> BalanceRepair | None:
    """Adds the file's offers and sets their features, and leaves the counts. None if that changes nothing."""
    before = {(arm.offer_id, arm.status, arm.features) for arm in arms}
    with transaction.atomic():
        recording = Recording(model, "import")
        listed = _apply(
            model, arms, replace(contents, balances=dict.fromkeys(contents.balances, Balance())), None
        )
        summary = f"Imported {counted(len(listed), 'offer')}{', with features' * bool(contents.features)}."
        repair = recording.finish(actor, summary, listed=[] if contents.has_results else listed)
        is_same = before == set(model.arms.values_list("offer_id", "status", "features"))
        transaction.set_rollback(is_same)
    return None if is_same else repair


def _has_pulls(model: AlgorithmModel, role: str) -> Message:
    template = (
        "Model {key} already has pulls, which a cumulative report would count twice. Use {add} if "
        "this file covers other impressions, or {who}{replace} if it supersedes the opening balance."
    )
    return Message(
        template, key=model.key, who="" if may_replace_counts(model, role) else "have an admin use "
    )


def _would_be_uneven(model: AlgorithmModel, arms: list[Arm], contents: _Contents) -> bool:
    """Whether adding the file leaves the opening totals uneven. It and the balance are two strata."""
    strata = {(arm.offer_id, "balance"): (arm.opening_pulls, arm.opening_reward) for arm in arms}
    if not any(pulls for pulls, _ in strata.values()):
        return False
    spellings = Spellings([arm.offer_id for arm in arms])
    strata |= {
        (spellings.of(offer), "file"): (each.pulls, each.reward) for offer, each in contents.balances.items()
    }
    return model.opening_is_uneven or mix.is_uneven(strata, are_times=True)


def _apply(model: AlgorithmModel, arms: list[Arm], contents: _Contents, mode: Mode) -> list[Arm]:
    """Saves the file's offers, and returns their arms."""
    by_offer = {arm.offer_id: arm for arm in arms}
    spellings, names = Spellings(by_offer), FeatureNames(model)
    if mode == "replace":
        for arm in arms:
            set_opening(model, arm, Balance())
    described = (contents.body.model_state or ModelState()).arms
    for offer, balance in contents.balances.items():
        stored = spellings.of(offer)
        if stored not in by_offer:
            by_offer[stored] = Arm(model=model, offer_id=stored)
            arms.append(by_offer[stored])
            if offer in described:
                apply_change(by_offer[stored], described[offer], names)
        arm = by_offer[stored]
        if offer in described and described[offer].prior and arm.prior is None:
            set_prior(arm, described[offer].prior)
        set_opening(model, arm, _plus(arm, balance))
    _describe(model, {offer: by_offer[spellings.of(offer)] for offer in contents.features}, contents, names)
    check_room(count_active(arms))
    check_total_pulls(sum(arm.opening_pulls for arm in arms))
    with following_limits(model):
        save_counts(model, arms)
    return [by_offer[spellings.of(offer)] for offer in contents.balances]


def _describe(model: AlgorithmModel, arms: dict[str, Arm], contents: _Contents, names: FeatureNames) -> None:
    """Sets the features that the table has columns for. An offer keeps its others."""
    layout = Layout.of(model)
    for offer, arm in arms.items():
        if layout.combination(arm.offer_id):
            continue
        given = {names.of(name): value for name, value in contents.features[offer].items()}
        try:
            set_features(arm, tidy_features(arm.feature_values | given), names)
        except ValueError as error:
            raise Invalid(
                f"{quoted(offer)} would have too many features, with those that it has: {error}"
            ) from None
    if any(layout.combination(arm.offer_id) for arm in arms.values()):
        contents.report["notes"].append("The layout's combinations keep the features that it gives them.")


def _plus(arm: Arm, balance: Balance) -> Balance:
    added = balance.squares if balance.pulls else 0.0
    squares = None if added is None or arm.opening_squares is None else arm.opening_squares + added
    return Balance(arm.opening_pulls + balance.pulls, arm.opening_reward + balance.reward, squares)
