"""The changes for which the role that is needed depends on the model, and not only on the call.

An editor may change settings and import, but may not destroy what a model has recorded by either.
"""

from models_app.errors import Forbidden, Message
from models_app.models import ABILITIES, AlgorithmModel, BalanceRepair


def is_admin(role: str) -> bool:
    return "manage" in ABILITIES[role]


def may_shorten_retention(model: AlgorithmModel, role: str) -> bool:
    return is_admin(role) or not (model.pruned_before or model.decisions.exists())


def check_retention(model: AlgorithmModel, seconds: float | None, role: str) -> None:
    """Raises if this role may not change the model's stored retention to `seconds`."""
    stored = model.settings.retention_seconds
    is_shorter = seconds is not None and (stored is None or seconds < stored)
    if is_shorter and not may_shorten_retention(model, role):
        raise Forbidden(
            "forbidden",
            f"shortening it deletes decisions for good, so it needs the role admin, and yours is {role}.",
            field=("config", "retentionSeconds"),
        )


def may_replace_counts(model: AlgorithmModel | None, role: str) -> bool:
    """Whether this role may import with `replace`. A model without pulls has nothing to lose."""
    return is_admin(role) or model is None or not any(arm.pulls for arm in model.arms.all())


def check_replacing(model: AlgorithmModel, role: str) -> None:
    if not may_replace_counts(model, role):
        template = (
            "Replacing the counts of {key} needs the role admin, and yours is {role}. "
            "If an import of your own is out of date, undo it and use {add}."
        )
        raise Forbidden("forbidden", Message(template, key=model.key, role=role))


def may_undo(repair: BalanceRepair | None, actor: str, role: str) -> bool:
    """An admin may undo any reset, restore or import. Whoever else may import may undo their own imports."""
    is_own_import = repair is not None and (repair.entry.action, repair.entry.actor) == ("import", actor)
    return is_admin(role) or (is_own_import and "edit" in ABILITIES[role])


def check_undo(repair: BalanceRepair | None, actor: str, role: str) -> None:
    if not may_undo(repair, actor, role):
        raise Forbidden(
            "forbidden", f"Undoing anything but your own import needs the role admin, and yours is {role}."
        )
