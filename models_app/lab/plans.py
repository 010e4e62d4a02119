"""Simulations, set up from what a user asked for and from a model's counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import Count

from models_app.catalog.arm_queries import total_pulls
from models_app.catalog.corrections import corrected_stats
from models_app.catalog.model_queries import get_model
from models_app.core import ArmStats, clock
from models_app.core.limits import NEVER
from models_app.core.simulation.advice import Advisor
from models_app.core.simulation.comparison import Comparison, ScenarioComparison
from models_app.core.simulation.environments import from_counts, from_rates, from_testbed, parse_rates
from models_app.errors import Invalid
from models_app.ledger.waves import Wave, unreported_waves
from models_app.models import AlgorithmModel, Arm
from models_app.models.counting import SINCE_RESET, not_excluded


def plan_comparison(
    *,
    policies: list[str],
    runs: int,
    seed: int,
    steps: int = 2000,
    delay: int = 1,
    rates: str | None = None,
    testbed: str | None = None,
    arms: int = 10,
    model: str | None = None,
    counts: dict[str, Any] | None = None,
    warm: bool = False,
    scenario: str | None = None,
) -> Comparison | ScenarioComparison:
    """Sets up a comparison on the first given of `scenario`, `counts`, `model`, `rates` and `testbed`."""
    with _refusing():
        if scenario is not None:
            return ScenarioComparison(policies, scenario, runs, seed)
        if counts is None and model is not None:
            counts = counts_now(get_model(model))
        if counts is not None:
            environment = from_counts(
                ArmStats(**counts["stats"]), counts["rewardType"], runs, seed, warm=warm
            )
        elif rates is not None:
            environment = from_rates(parse_rates(rates), runs)
        else:
            environment = from_testbed(str(testbed), arms, runs, seed)
        return Comparison(policies, environment, steps, delay, seed)


def counts_now(model: AlgorithmModel) -> dict[str, Any]:
    """All that a comparison reads of a model, as JSON. With these and the seed, it can be repeated."""
    stats = {name: value.tolist() for name, value in vars(_active(model)[1]).items() if value is not None}
    return {"model": model.uid, "at": clock.now(), "rewardType": model.config["rewardType"], "stats": stats}


def plan_advice(model: AlgorithmModel, *, decisions: int, delay: int) -> Advisor:
    active, stats = _active(model)
    features = [arm.features for arm in active] if any(arm.features for arm in active) else []
    with _refusing():
        return Advisor(stats, model.model_type, model.config, decisions, delay, features=features)


def restriction_notes(model: AlgorithmModel) -> list[str]:
    if not (
        model.settings.limits or model.arms.filter(status="active").exclude(audience="", limits="").exists()
    ):
        return []
    return [
        "The simulation lets every visitor get every offer that is not used up. This model has audiences or "
        "limits, so its gains may differ, and an offer's counts may reflect who was allowed to get it."
    ]


def unreported_notes(model: AlgorithmModel) -> list[str]:
    return [wave.left_out(sum(pulls.values())) for wave, pulls in _unreported(model)]


def _unreported(model: AlgorithmModel) -> Iterator[tuple[Wave, dict[int, int]]]:
    """Each unreported wave that is in the counts, with its pulls by arm."""
    for wave in unreported_waves(model):
        pulls = wave.decisions().filter(SINCE_RESET, not_excluded(), due_at__isnull=False, set_aside=None)
        if by_arm := dict(pulls.values_list("arm_id").annotate(Count("id"))):
            yield wave, by_arm


def _active(model: AlgorithmModel) -> tuple[list[Arm], ArmStats]:
    """The active arms and their counts, less unreported waves. The total, which decays ε, keeps all."""
    arms = list(model.arms.all())
    active = [arm for arm in arms if _is_served(arm)]
    if len(active) < 2:
        raise Invalid(f"Model {model.key} needs at least 2 active arms to simulate, and has {len(active)}.")
    others = total_pulls((arm for arm in arms if not _is_served(arm)), model.excess_pulls)
    stats = corrected_stats(model, active, others)
    for _, pulls in _unreported(model):
        stats.pulls = (stats.pulls - [pulls.get(arm.pk, 0) for arm in active]).clip(min=0)
    return active, stats


def _is_served(arm: Arm) -> bool:
    is_used_up = arm.exhausted_until is not None and clock.to_micros(arm.exhausted_until) >= NEVER
    return arm.status == "active" and not (arm.withheld_by or is_used_up)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Invalid(str(error)) from None
