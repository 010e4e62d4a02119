"""Applies a model's body to its arms: those in `modelState`, and the combinations of `factors`."""

from models_app.catalog.arm_queries import total_pulls
from models_app.catalog.arms import (
    apply_change,
    check_room,
    check_total_pulls,
    count_active,
    save_arms,
    set_opening,
    set_prior,
)
from models_app.catalog.features import FeatureNames
from models_app.catalog.layouts import Combination, Layout, follow_layout, set_by_layout
from models_app.catalog.spellings import Spellings
from models_app.core.clock import iso
from models_app.core.wording import counted, named
from models_app.errors import Conflict, Invalid
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.models import ArmState, ModelBody, ModelState


def change_arms(model: AlgorithmModel, body: ModelBody, old: Layout, new: Layout) -> list[str]:
    """Saves the arms, but not the model, which is locked. Returns phrases for the audit trail."""
    state, is_round_trip = body.model_state or ModelState(), body.given("updated_at")
    arms = {arm.offer_id: arm for arm in Arm.objects.filter(model=model)}
    active, spellings = count_active(arms.values()), Spellings(arms)
    as_sent = before = total_pulls(arms.values(), model.excess_pulls)
    sent = _by_stored_spelling(state, spellings)
    combinations = [] if new is old else list(map(spellings.of, new.combinations))
    described = {offer_id for offer_id, wanted in sent.items() if wanted.given("features")}
    names = FeatureNames(model, described.union(combinations))
    # The first arm is the default baseline, so giving one combination a label must not move it to the front.
    in_front = sent if sent.keys() >= set(combinations) else [id_ for id_ in sent if not new.combination(id_)]
    arms |= {id_: Arm(model=model, offer_id=id_) for id_ in (*in_front, *combinations) if id_ not in arms}

    notes, changed = [], set()
    for offer_id, wanted in sent.items():
        arm = arms[offer_id]
        as_sent += 0 if wanted.pulls is None else wanted.pulls - arm.pulls
        wanted = _beside_the_layout(model, arm, wanted, body, old, new)
        changes = _change_arm(model, arm, wanted, names, keep_counts=is_round_trip and arm.pk is not None)
        if changes or arm.pk is None:
            notes += changes if arm.pk else [f"added {named(offer_id)}"]
            changed.add(offer_id)
    if new is not old:
        done = follow_layout(list(arms.values()), old, new, names)
        changed.update(arm.offer_id for some in done.values() for arm in some)
        counts = [f"{verb} {counted(len(some), 'combination')}" for verb, some in done.items() if some]
        notes = [*new.changes_from(old), *counts, *notes]

    if count_active(arms.values()) > active:
        check_room(count_active(arms.values()))
    if (after := total_pulls(arms.values(), model.excess_pulls)) > before:
        check_total_pulls(after)
        model.opening_is_uneven |= state.opening_is_uneven
    if not is_round_trip and state.total_pulls not in (None, before, as_sent):
        raise _counts_are_read_only("totalPulls")
    config = model.settings
    listed = {
        "fallbackOffer": config.fallback_offer,
        "control": config.control_offer,
        "baseline": config.baseline,
    }
    for setting, offer in listed.items():
        if offer is not None and spellings.of(offer) not in arms:
            raise Invalid(
                f"{offer!r} is not an arm. Name one of the arms, or none.", field=("config", setting)
            )
    save_arms(arm for offer_id, arm in arms.items() if offer_id in changed)
    return notes


def _by_stored_spelling(state: ModelState, spellings: Spellings) -> dict[str, ArmState]:
    wanted: dict[str, ArmState] = {}
    for offer_id, arm in state.arms.items():
        stored = spellings.of(offer_id)
        # Two spellings of an id merge into one arm, unless their settings differ or they bring pulls.
        if stored in wanted and (arm != wanted[stored] or arm.pulls):
            text = f"{offer_id!a} is another spelling of an id that is also here. Send it once."
            raise Invalid(text, field=("modelState", "arms"))
        wanted[stored] = arm
    return wanted


def _beside_the_layout(
    model: AlgorithmModel, arm: Arm, wanted: ArmState, body: ModelBody, old: Layout, new: Layout
) -> ArmState:
    """Leaves out what is the layout's to set. A body that is sent back has that as it was before the edit."""
    is_round_trip = body.given("updated_at")
    if combination := new.combination(arm.offer_id):
        edited, as_read = combination.differs_from(wanted), old.combination(arm.offer_id)
        if is_round_trip:  # only a body that is up to date shows what its sender has edited
            is_fresh = body.updated_at == iso(model.updated_at)
            edited = [
                name for name in edited if is_fresh and as_read and name in as_read.differs_from(wanted)
            ]
        if edited:
            raise set_by_layout(arm.offer_id, "modelState", "arms", arm.offer_id, edited[0])
        wanted = wanted.without(*Combination._fields)
    was_dropped = wanted.retired_by_factors and wanted.status == "retired"
    if arm.pk and (was_dropped or (is_round_trip and arm.retired_by_factors)):
        return wanted.without("status")
    return wanted


def _change_arm(
    model: AlgorithmModel, arm: Arm, wanted: ArmState, names: FeatureNames, *, keep_counts: bool
) -> list[str]:
    notes = apply_change(arm, wanted, names)
    if arm.pk is None:
        arm.retired_by_factors = wanted.retired_by_factors and arm.status == "retired"
    if arm.pk is None and wanted.withheld_by in model.settings.guarded:
        arm.withheld_by = wanted.withheld_by or ""
    if wanted.given("prior") and (wanted.prior and wanted.prior.model_dump()) != arm.prior:
        set_prior(arm, wanted.prior)
        notes.append(f"changed the prior of {named(arm.offer_id)}")
    differs = wanted.pulls not in (None, arm.pulls) or wanted.total_reward not in (None, arm.total_reward)
    if (differs or (wanted.waiting and arm.pk is None)) and not keep_counts:
        if arm.pulls:
            raise _counts_are_read_only("arms", arm.offer_id)
        set_opening(model, arm, wanted.opening(model.continuous))
        notes.append(f"gave {named(arm.offer_id)} an opening balance of {arm.pulls} pulls")
    return notes


def _counts_are_read_only(*path: str) -> Conflict:
    return Conflict(
        "counts_are_read_only",
        "counts come from outcomes. Leave them out, send updatedAt to have them ignored, "
        "or use reset-offer, reset-learning or restore.",
        field=("modelState", *path),
    )
