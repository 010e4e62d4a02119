"""Adding and changing arms, and their opening balances."""

import json
from collections.abc import Collection, Iterable

from django.db import transaction

from models_app.catalog.arm_queries import get_arm
from models_app.catalog.audit import audit
from models_app.catalog.features import FeatureNames, features_in_words, set_features
from models_app.catalog.layouts import Layout, set_by_layout
from models_app.catalog.limits import following_limits
from models_app.catalog.locks import lock
from models_app.catalog.payloads import save_payloads, set_payload
from models_app.core import clock, limit_wording
from models_app.core.audiences import MAX_VALUES
from models_app.core.balances import Balance
from models_app.core.ids import tidy_id
from models_app.core.settings import MAX_REWARD
from models_app.core.sums import add_exactly
from models_app.core.wording import counted, named
from models_app.db import sql
from models_app.errors import Conflict, Invalid, Message
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import ArmChange, ArmContent, NewArm, Prior
from models_app.schemas.types import MAX_ARMS, MAX_COUNT


def check_room(arms: int) -> None:
    """Raises if this many active arms is over the limit. Retired arms do not count towards it."""
    if arms > MAX_ARMS:
        raise Invalid(
            f"A model holds at most {MAX_ARMS:,} active arms, and this would make {arms:,}. Retire some.",
            "too_many_arms",
        )


def count_active(arms: Iterable[Arm]) -> int:
    return sum(arm.status == "active" for arm in arms)


def set_opening(model: AlgorithmModel, arm: Arm, balance: Balance) -> None:
    """Replaces an arm's opening balance in memory, and keeps what its decisions have added."""
    pulls, reward, squares = balance
    counts = f"Offer {arm.offer_id!r} has a total reward of {reward:g} on {pulls} pulls."
    if not 0 <= pulls <= MAX_COUNT:
        raise Invalid(f"{counts} Send pulls from 0 to 1e15.")
    if not model.continuous and not 0 <= reward <= pulls:
        raise Invalid(
            Message(
                "{counts} Binary rewards total from 0 to the pulls; "
                "for amounts, use {rewardType} continuous.",
                counts=counts,
            )
        )
    if abs(reward) > pulls * MAX_REWARD:
        raise Invalid(f"{counts} A reward needs a pull, and is within ±1e12.")
    if not model.continuous or not pulls:
        squares = reward if squares is None or not pulls else min(squares, reward)
    elif squares is not None and squares < reward**2 / pulls * (1 - 1e-6) - 1e-6:
        raise Invalid(f"{counts} Its totalSquaredReward cannot be below {reward**2 / pulls:g}.")
    replace_opening(arm, Balance(pulls, reward, squares))


def replace_opening(arm: Arm, balance: Balance) -> None:
    """`set_opening` without the validation."""
    pulls, reward, squares = balance
    kept = arm.pulls - arm.opening_pulls
    # If no decision has counted yet, start afresh, so that the old balance's rounding error is dropped.
    rewards = (arm.total_reward, arm.reward_remainder, -arm.opening_reward) if kept else ()
    squared = (arm.total_squares, arm.squares_remainder, -(arm.opening_squares or 0)) if kept else ()
    arm.total_reward, arm.reward_remainder = add_exactly(reward, *rewards)
    arm.total_squares, arm.squares_remainder = add_exactly(squares or 0, *squared)
    arm.pulls = pulls + kept
    arm.opening_pulls, arm.opening_reward, arm.opening_squares = balance


def set_prior(arm: Arm, prior: Prior | None) -> None:
    arm.prior_alpha, arm.prior_beta = (prior.alpha, prior.beta) if prior else (None, None)


def check_total_pulls(pulls: int) -> None:
    # A snapshot stores the total in a 64-bit column.
    if pulls > 1000 * MAX_COUNT:
        raise Invalid(f"A model starts from at most 1e18 pulls in all, and this would make {pulls:,}.")


def save_arms(arms: Iterable[Arm]) -> None:
    """Inserts new arms and overwrites known ones, counts included. Read them under the model's lock."""
    fields = [
        field.name for field in Arm._meta.concrete_fields if field.name not in ("id", "model", "offer_id")
    ]
    new: list[Arm] = []
    known: list[Arm] = []
    for arm in arms:
        (known if arm.pk else new).append(arm)
    Arm.objects.bulk_create(known, update_conflicts=True, unique_fields=["id"], update_fields=fields)
    Arm.objects.bulk_create(new)
    save_payloads(known + new)


def save_counts(model: AlgorithmModel, arms: list[Arm]) -> None:
    """Saves arms whose opening balances have changed, and what the model holds about those."""
    save_arms(arms)
    if model.opening_is_uneven:  # it takes two balances
        model.opening_is_uneven = model.arms.filter(opening_pulls__gt=0)[1:].exists()
    model.save(update_fields=["excess_pulls", "opening_is_uneven", "updated_at"])


def zero_arm(arm: Arm) -> None:
    # A new epoch excludes the old decisions. A time would not: a score in flight can commit after the reset.
    arm.epoch += 1
    arm.reset_at = clock.utcnow()
    arm.stored_pulls, arm.overdue_pulls, arm.opening_pulls, arm.peak_reward = 0, 0, 0, 0.0
    replace_opening(arm, Balance(squares=0.0))
    set_prior(arm, None)


def zero_arms(model: AlgorithmModel) -> None:
    """Resets every arm's counts and prior. The caller holds the model's lock."""
    arms, model.excess_pulls = list(model.arms.all()), 0
    for arm in arms:
        zero_arm(arm)
    save_counts(model, arms)


def apply_change(arm: Arm, change: ArmChange, names: FeatureNames) -> list[str]:
    """Changes an arm in memory. Returns a phrase for each change, for the audit trail."""
    notes = []
    if change.status and (change.status != arm.status or arm.retired_by_factors):
        arm.status, arm.retired_by_factors = change.status, False
        notes.append(f"{'retired' if arm.status == 'retired' else 'brought back'} {named(arm.offer_id)}")
    return notes + _apply_content(arm, change, names) + _apply_dates(arm, change)


def _apply_content(arm: Arm, change: ArmContent, names: FeatureNames) -> list[str]:
    notes = []
    if change.given("label") and (change.label or "") != arm.label:
        arm.label = change.label or ""
        notes.append(f"relabelled {named(arm.offer_id)}")
    if change.given("payload") and set_payload(arm, change.payload):
        earned = f", which has {counted(arm.pulls, 'pull')} from before" if arm.pulls else ""
        notes.append(f"changed the payload of {named(arm.offer_id)}{earned}")
    if change.given("features"):
        notes += set_features(arm, change.features or {}, names)
    for name in ("audience", "limits"):
        text = sql.as_json(sent) if (sent := getattr(change, name)) else ""
        if change.given(name) and text != (old := getattr(arm, name)):
            setattr(arm, name, text)
            was, now = (_restriction_in_words(name, each) for each in (old, text))
            notes.append(f"changed the {name} of {named(arm.offer_id)} from ({was}) to ({now})")
    if change.given("weight") and (weight := 1.0 if change.weight is None else change.weight) != arm.weight:
        notes.append(f"changed the weight of {named(arm.offer_id)} from {arm.weight:g} to {weight:g}")
        arm.weight = weight
    return notes


def _restriction_in_words(name: str, text: str) -> str:
    if name == "limits":
        return limit_wording.limits(json.loads(text or "[]"))
    return limit_wording.audience(json.loads(text or "{}"), most=MAX_VALUES)


def _apply_dates(arm: Arm, change: ArmContent) -> list[str]:
    notes = []
    for name, word in (("starts_at", "start"), ("ends_at", "end")):
        if change.given(name) and (moment := getattr(change, name)) != getattr(arm, name):
            setattr(arm, name, moment)
            which = f"the {word} of {named(arm.offer_id)}"
            notes.append(f"set {which} to {moment:%Y-%m-%d %H:%M:%S} UTC" if moment else f"removed {which}")
    if arm.starts_at and arm.ends_at and arm.ends_at <= arm.starts_at:
        text = "{offer} would never be served. Make it later than {startsAt}."
        raise Invalid(Message(text, offer=arm.offer_id), field="endsAt")
    return notes


def sentence(changes: Collection[str]) -> str:
    """Joins the first 20 phrases into one sentence for the audit trail."""
    text = "; ".join(list(changes)[:20]) + (f"; and {len(changes) - 20} more" if len(changes) > 20 else "")
    return f"{text[0].upper()}{text[1:]}."


@transaction.atomic
def add_arm(*, model: AlgorithmModel, body: NewArm, actor: str) -> Arm:
    model = lock(model)
    if model.arms.filter(tidy_id=tidy_id(body.offer_id)).exists():
        raise Conflict("arm_exists", f"model {model.key} already has {body.offer_id!r}.", field="offerId")
    check_room(model.arms.filter(status="active").count() + 1)
    arm = Arm(model=model, offer_id=body.offer_id)
    _apply_content(arm, body, FeatureNames(model))
    _apply_dates(arm, body)
    set_prior(arm, body.prior)
    with following_limits(model):
        save_arms([arm])
    model.save(update_fields=["updated_at"])
    features = f" ({features_in_words(arm.feature_values)})" if arm.features else ""
    audit(model, actor, "add-arm", f"Added {named(arm.offer_id)}{features}.")
    return arm


@transaction.atomic
def change_arm(
    *, model: AlgorithmModel, offer_id: str, body: ArmChange, actor: str, may_release: bool = True
) -> Arm:
    model = lock(model)
    arm = get_arm(model, offer_id)
    if body.status == "active" and arm.status != "active":
        check_room(model.arms.filter(status="active").count() + 1)
    if (combination := Layout.of(model).combination(arm.offer_id)) and (
        own := combination.differs_from(body)
    ):
        raise set_by_layout(arm.offer_id, own[0])
    notes = apply_change(arm, body, FeatureNames(model, [arm.offer_id]))
    # Only the status alone releases an arm. A whole arm that is sent back must not undo a guardrail.
    if may_release and arm.withheld_by and body.status == "active" and body.model_fields_set == {"status"}:
        notes.append(f"released {named(arm.offer_id)}, which the guardrail on {arm.withheld_by} had withheld")
        arm.withheld_by, arm.released_at = "", clock.utcnow()
    if notes:
        with following_limits(model):
            save_arms([arm])
        arm.refresh_from_db(fields=["exhausted_until"])
        model.save(update_fields=["updated_at"])
        audit(model, actor, "change-arm", sentence(notes))
    return arm
