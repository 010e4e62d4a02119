"""Creating, changing and deleting models."""

import json
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from functools import partial
from typing import Any

from django.conf import settings as environment
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils.text import slugify
from pydantic.alias_generators import to_camel

from models_app.catalog.arms import (
    sentence,
    zero_arms,
)
from models_app.catalog.audit import audit
from models_app.catalog.consequences import follow_settings
from models_app.catalog.layouts import Layout
from models_app.catalog.limits import following_limits
from models_app.catalog.locks import lock
from models_app.catalog.model_arms import change_arms
from models_app.catalog.reopening import follow_status, start_finished
from models_app.catalog.repair_events import announce_deletion
from models_app.catalog.roles import check_retention
from models_app.catalog.spellings import Spellings, spelling
from models_app.core import clock, limit_wording, metric_wording
from models_app.core.settings import EpsilonGreedySettings, Settings, goal_settings
from models_app.core.wording import counted, exact_duration, moment, named
from models_app.db.batches import delete_in_batches
from models_app.errors import Conflict, Invalid, Message
from models_app.models import (
    AlgorithmModel,
    Decision,
    FeedEntry,
    FingerprintPage,
    Outcome,
    RepairedBatch,
    RepairEvent,
    RetractedDecision,
    ScoreKey,
    Usage,
)
from models_app.models.counting import SINCE_RESET, not_excluded
from models_app.models.due import Due
from models_app.schemas.models import ModelBody, ModelState

_IN_CONFIG_AND_STATE = ("epsilon", "decay_rate")


def default_retention(attribution_seconds: float) -> float | None:
    """A new model's retention in seconds: the server's default, but at least the attribution window."""
    days = environment.RETENTION_DAYS
    return None if days is None else max(days * 86_400, attribution_seconds)


@transaction.atomic
def create_model(*, body: ModelBody, actor: str) -> AlgorithmModel:
    state = body.model_state or ModelState()
    no_layout = Layout()
    layout = no_layout.changed(body.factors)
    offers = [*state.arms, *layout.combinations]
    settings: dict[str, Any] = {"auto_add_arms": not offers}
    if body.config is not None:
        settings |= body.config.changes()
    # A body with totalPulls and no config is a model exported from KaireonAI. That system never counts
    # silence as a failure, so the model starts without a wait.
    if is_stored_form := body.config is None and state.total_pulls is not None:
        settings["reward_wait_seconds"] = None
    settings |= {name: value for name in _IN_CONFIG_AND_STATE if (value := getattr(state, name)) is not None}
    attribution = settings.get("attribution_seconds", Settings.attribution_seconds)
    by_goal = goal_settings(body.goal or "click", attribution)
    if body.model_type == "fixed_split":  # it seeks nothing, and shows the goal's metric like any other
        by_goal.pop("objective", None)
    settings = by_goal | settings | {"metrics": by_goal.get("metrics", {}) | settings.get("metrics", {})}
    settings.setdefault("retention_seconds", default_retention(attribution))

    _respell_offers(settings, Spellings(offers).of)
    model = AlgorithmModel(config=Settings().changed(settings).as_json(), factors=layout.text)
    if any(each.name in settings for each in fields(EpsilonGreedySettings)):
        model.model_type = "epsilon_greedy"
    model.key = f"{slugify(body.name or '')[:40].strip('-') or 'model'}-{model.uid[:6]}"
    _describe(model, body)
    start_finished(model, body)
    model.excess_pulls = max((state.total_pulls or 0) - sum(arm.pulls or 0 for arm in state.arms.values()), 0)
    model.opening_is_uneven = state.opening_is_uneven
    model.silence_check_at = clock.to_datetime(0) if is_stored_form else None
    _save(model)
    only_arms = body.model_copy(update={"model_state": ModelState.model_construct(arms=state.arms)})
    with following_limits(model):
        change_arms(model, only_arms, no_layout, layout)
    audit(model, actor, "create", f"Created with {counted(model.arms.count(), 'arm')}.")
    return model


@transaction.atomic
def update_model(*, model: AlgorithmModel, body: ModelBody, actor: str, role: str) -> AlgorithmModel:
    if body.goal is not None:
        raise Invalid(Message("only a new model takes one. Change the settings in {config}."), field="goal")
    model = lock(model)
    # A body with updatedAt was read from the API and sent back, so its counts are stale and are ignored.
    state, is_round_trip = body.model_state or ModelState(), body.given("updated_at")
    old_rule = model.settings.finish_when
    with following_limits(model):
        notes = _describe(model, body) + _configure(model, body, state, role, is_round_trip=is_round_trip)
        sent_again = not is_round_trip and body.config is not None and body.config.given("finish_when")
        notes += follow_status(
            model, body, rule_was_sent=sent_again or model.settings.finish_when != old_rule
        )
        old_layout = Layout.of(model)
        layout = old_layout.changed(body.factors)
        model.factors = layout.text
        notes += change_arms(model, body, old_layout, layout)
    if notes:
        _save(model)
        audit(model, actor, "update", sentence(notes))
    return model


def _describe(model: AlgorithmModel, body: ModelBody) -> list[str]:
    notes = []
    for name in ("key", "model_type", "status", "name", "description"):
        old, new, is_text = getattr(model, name), getattr(body, name), name in ("name", "description")
        if is_text and body.given(name):
            new = new or ""
        if new not in (None, old):
            setattr(model, name, new)
            notes.append(
                f"changed the {name}" if is_text else f"changed {to_camel(name)} from {old} to {new}"
            )
    return notes


def _configure(
    model: AlgorithmModel, body: ModelBody, state: ModelState, role: str, *, is_round_trip: bool
) -> list[str]:
    old = model.settings
    changes = body.config.changes() if body.config else {}
    if is_round_trip:
        changes = {name: value for name, value in changes.items() if value != getattr(old, name)}
    for name in _IN_CONFIG_AND_STATE:
        values = {changes.pop(name, None), getattr(state, name)} - {None, getattr(old, name)}
        if len(values) > 1:
            raise Invalid(
                f"config.{to_camel(name)} and modelState.{to_camel(name)} are one value. Change one."
            )
        if values:
            changes[name] = values.pop()
    _respell_offers(changes, partial(spelling, model.pk))
    new = old.changed(changes)
    check_retention(model, new.retention_seconds, role)
    if new.reward_type != old.reward_type and _has_rewards(model):
        raise Conflict(
            "reward_type_is_fixed",
            "this is fixed once there are pulls. Reset learning first, or create another model.",
            field=("config", "rewardType"),
        )
    before, model.config = old.as_json(), new.as_json()
    consequences = follow_settings(model, old, wait_was_chosen="reward_wait_seconds" in changes)
    return [
        note
        for name, value in model.config.items()
        if value != before[name]
        for note in _changes_in_words(name, before[name], value)
    ] + consequences


def _changes_in_words(name: str, old: Any, new: Any) -> list[str]:
    if name != "metrics":
        return [f"changed {name} from {_in_words(name, old)} to {_in_words(name, new)}"]
    notes = [
        f"changed {what} from ({before}) to ({after})"
        if before and after
        else f"{'added' if after else 'removed'} {what} ({before or after})"
        for what, before, after in metric_wording.changes(old, new)
    ]
    return notes or ["restated the metrics, with the same meaning"]


def _in_words(name: str, value: Any) -> str:
    """A setting's value for the audit trail, or that of one of its parts."""
    if name == "objective":
        return metric_wording.objective(value)
    if name == "limits":
        return f"({limit_wording.limits(value)})"
    if value in (None, [], {}):
        return "none"
    if name == "modelType":
        return str(value)
    if name in ("control", "finishWhen", "policy"):
        return f"({', '.join(f'{part} {_in_words(part, each)}' for part, each in value.items())})"
    if name.endswith("Seconds"):
        return exact_duration(value)
    if name in ("share", "expectedLoss"):
        return f"{100 * value:g}%"
    if name == "at":
        return moment(clock.to_micros(datetime.fromisoformat(value)))
    return (
        named(value)
        if name in ("offerId", "fallbackOffer", "baseline")
        else json.dumps(value, ensure_ascii=False)
    )


def _respell_offers(settings: dict[str, Any], stored_spelling: Callable[[str], str]) -> None:
    for name in ("fallback_offer", "baseline"):
        if offer := settings.get(name):
            settings[name] = stored_spelling(offer)
    if "offerId" in (control := settings.get("control") or {}):
        settings["control"] = {**control, "offerId": stored_spelling(control["offerId"])}


def _has_rewards(model: AlgorithmModel) -> bool:
    # A waiting or retracted decision is not a pull, yet can still become one.
    pending = model.decisions.filter(~Q(reward=0), SINCE_RESET, not_excluded("retracted"))
    return any(arm.pulls for arm in model.arms.all()) or pending.exists()


def _save(model: AlgorithmModel) -> None:
    model.settings.check_policy(model.model_type)
    in_use = Conflict("key_in_use", f"another model is called {model.key}. Choose another.", field="key")
    if AlgorithmModel.objects.filter(uid=model.key).exclude(pk=model.pk).exists():
        raise in_use
    try:
        model.save()
    except IntegrityError:
        raise in_use from None


def check_deletable(model: AlgorithmModel) -> None:
    if model.status != "archived" and (model.pruned_before or model.decisions.exists()):
        raise Conflict("model_in_use", f"Model {model.key} has decisions. Set its status to archived first.")


def delete_model(*, model: AlgorithmModel, actor: str) -> None:
    """Deletes a model and its ledger, in batches, so that other models' traffic goes on."""
    with transaction.atomic():
        model = lock(model, stop_scores=True)
        check_deletable(model)
        if not (model.pruned_before or model.decisions.exists()):
            _delete(model, actor)
            return
        # Zero the arms first, so that their totals still match the ledger if the deletion is interrupted.
        zero_arms(model)
        announced = announce_deletion(model.pk)
    delete_in_batches(FeedEntry.objects.filter(model=model, id__lt=announced.entry_id))
    delete_in_batches(RetractedDecision.objects.filter(retraction__model=model))
    for table in (RepairedBatch, ScoreKey, Outcome, Decision, Due, FingerprintPage, Usage):
        delete_in_batches(table.objects.filter(model=model))
    with transaction.atomic():
        _delete(lock(model, stop_scores=True), actor)


def _delete(model: AlgorithmModel, actor: str) -> None:
    audit(model, actor, "delete", "Deleted the model and its ledger.")
    announced = announce_deletion(model.pk)
    FeedEntry.objects.filter(model=model, id__lt=announced.entry_id).delete()
    RepairEvent.objects.filter(model=model, entry_id__lt=announced.entry_id).delete()
    model.delete()
