"""Simulations, set up from what a user asked for and from a model's counts."""

from collections.abc import Iterator
from contextlib import contextmanager

from models_app.catalog.arm_queries import total_pulls
from models_app.catalog.corrections import corrected_stats
from models_app.catalog.model_queries import get_model
from models_app.core import ArmStats
from models_app.core.simulation.advice import Advisor
from models_app.core.simulation.comparison import Comparison, ScenarioComparison
from models_app.core.simulation.environments import from_counts, from_rates, from_testbed, parse_rates
from models_app.errors import Invalid
from models_app.models import AlgorithmModel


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
    warm: bool = False,
    scenario: str | None = None,
) -> Comparison | ScenarioComparison:
    """Sets up a comparison on the first that is given of `scenario`, `model`, `rates` and `testbed`."""
    with _refusing():
        if scenario is not None:
            return ScenarioComparison(policies, scenario, runs, seed)
        if model is not None:
            found = get_model(model)
            environment = from_counts(_active_stats(found), found.config["rewardType"], runs, seed, warm=warm)
        elif rates is not None:
            environment = from_rates(parse_rates(rates), runs)
        else:
            environment = from_testbed(str(testbed), arms, runs, seed)
        return Comparison(policies, environment, steps, delay, seed)


def plan_advice(model: AlgorithmModel, *, decisions: int, delay: int) -> Advisor:
    with _refusing():
        return Advisor(_active_stats(model), model.model_type, model.config, decisions, delay)


def _active_stats(model: AlgorithmModel) -> ArmStats:
    """The active arms' counts. Retired arms' pulls stay in the total, which drives the decay of ε."""
    arms = list(model.arms.all())
    active = [arm for arm in arms if arm.status == "active"]
    if len(active) < 2:
        raise Invalid(f"Model {model.key} needs at least 2 active arms to simulate, and has {len(active)}.")
    others = total_pulls((arm for arm in arms if arm.status != "active"), model.excess_pulls)
    return corrected_stats(model, active, others)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Invalid(str(error)) from None
