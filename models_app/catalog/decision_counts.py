"""Reads what `Learned.decisions_made` needs, for callers that do not hold all of a model's arms."""

from collections.abc import Sequence
from functools import lru_cache

from django.db.models import F, Sum

from models_app.catalog.fit_cache import FitStamp
from models_app.catalog.live import LiveModel
from models_app.catalog.older_arms import read_without_older_arms
from models_app.core import clock
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.core.arm_rows import ArmRow, arm_stats, decisions_served
from models_app.core.learned import Learned
from models_app.models import AlgorithmModel, Arm, Fit
from models_app.models.bandits import WaitCount


def read_decisions_made(model: AlgorithmModel) -> int:
    rows, older = read_without_older_arms(model)
    fitted_at = Fit.objects.filter(model=model).values_list("fitted_at", flat=True).first()
    stamp = FitStamp(model.pk, fitted_at) if fitted_at else None
    return Learned(model.policy, model.settings, rows, arm_stats(rows), stamp, older.decisions).decisions_made


def other_decisions(model: LiveModel, arms: Sequence[ArmRow]) -> int:
    """The decisions of the retired arms that a score has not read, if its policy plans for a known length."""
    if not (model.policy.reads_belief and "decisions" in (model.config.finish_when or {})):
        return 0
    retired = [arm for arm in arms if arm.status == "retired"]
    expiry = len(arms) - len(retired), clock.now() // clock.SECOND
    return _retired_decisions(model.uid, expiry) - decisions_served(retired)


@lru_cache(maxsize=1024)
def _retired_decisions(uid: str, _expiry: tuple[int, int]) -> int:
    """`_expiry` is in the cache key, and changes each second and with the number of active arms."""
    arms = Arm.objects.filter(model__uid=uid, status="retired")
    waits = WaitCount.objects.filter(
        model__uid=uid, arm__status="retired", epoch=F("arm__epoch"), due_at__lt=NO_WAIT_IMPRESSED
    )
    stored = arms.aggregate(all=Sum(F("stored_pulls") - F("opening_pulls"), default=0))["all"]
    return int(stored + waits.aggregate(all=Sum("decisions", default=0))["all"])
