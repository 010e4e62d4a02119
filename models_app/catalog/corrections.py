"""Reads what must travel with a copy of arms' counts. `core/balances.py` says why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import F, Max, Sum
from msgspec.structs import replace

from models_app.catalog.fit_cache import FitStamp, preload_stamps
from models_app.core import ArmStats
from models_app.core.accounting import NO_WAIT_IMPRESSED
from models_app.core.arm_rows import arm_stats
from models_app.core.balances import Balance, Corrections
from models_app.core.inference.periods.decisions import arm_keys
from models_app.core.metrics import REWARD
from models_app.models import AlgorithmModel, Arm, Fit
from models_app.models.bandits import WaitCount


def read_corrections(arms: Sequence[Arm]) -> dict[int, Corrections]:
    """By arm id. The arms may be of several models, and take the same few queries."""
    waiting = _read_waiting(arms)
    set_aside = dict(_read_set_aside(arms, waiting))
    return {arm.pk: Corrections(waiting.get(arm.pk, 0), *set_aside.get(arm.pk, ())) for arm in arms}


def corrected_stats(model: AlgorithmModel, arms: Sequence[Arm], excess_pulls: int = 0) -> ArmStats:
    """The counts and priors that a copy of these arms would start from."""
    corrections, rows = read_corrections(arms), []
    for arm in arms:
        counts = Balance(arm.pulls, arm.total_reward, arm.total_squares)
        pulls, reward, squares = corrections[arm.pk].applied_to(counts, model.continuous)
        rows.append(replace(arm.counts, pulls=pulls, total_reward=reward, total_squares=squares or 0.0))
    return arm_stats(rows, excess_pulls)


def _read_waiting(arms: Sequence[Arm]) -> dict[int, int]:
    """By arm id, how many more decisions will be pulls when their wait is over."""
    timed = WaitCount.objects.filter(
        model__in={arm.model_id for arm in arms}, epoch=F("arm__epoch"), due_at__lt=NO_WAIT_IMPRESSED
    )
    # No click, fold or passing of time since `arms` were read has changed this sum.
    served = dict(timed.values_list("arm_id").annotate(served=Max("arm__stored_pulls") + Sum("decisions")))
    return {arm.pk: served[arm.pk] - arm.pulls for arm in arms if served.get(arm.pk, 0) > arm.pulls}


def _read_set_aside(
    arms: Sequence[Arm], waiting: dict[int, int]
) -> Iterator[tuple[int, tuple[int, float, float]]]:
    """The pulls, reward and squares that each arm's fit leaves out.

    Unlike the ledger, a fit still knows the pruned ones, and costs no more to read after a long flood.
    """
    by_model = defaultdict(list)
    for arm in arms:
        by_model[arm.model_id].append(arm)
    fits = Fit.objects.filter(model__in=by_model).values_list("model_id", "fitted_at")
    stamps = [FitStamp(model_id, fitted_at) for model_id, fitted_at in fits if fitted_at]
    preload_stamps(stamps)
    for stamp in stamps:
        if (evidence := stamp.fits().get(REWARD)) is None or (aside := evidence.unweighed) is None:
            continue
        own = by_model[stamp.model_id]
        rows = [replace(arm.counts, pulls=arm.pulls + waiting.get(arm.pk, 0)) for arm in own]
        indices = evidence.indices_of(arm_keys([row.id for row in rows], [row.epoch for row in rows]))
        if evidence.describes(indices, arm_stats(rows)):  # it does not once the flood has been retracted
            for row, at in zip(rows, indices, strict=True):
                yield row.id, (round(aside.decisions[at]), float(aside.reward[at]), float(aside.squares[at]))
