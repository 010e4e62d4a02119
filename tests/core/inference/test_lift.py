import numpy as np
import pytest

from benchmarks.traffic import Scenario, lift_coverage, simulate
from models_app.core.inference.lift import estimate_lift
from models_app.core.inference.periods.summary import PeriodSummary
from tests.core.inference.ledgers import decisions_of, shuffled


def lift_of(decisions):
    return estimate_lift(PeriodSummary.of(decisions, typical_reward=0.5).lift)


def test_an_even_split_has_exactly_no_lift():
    nearly_half = np.full(1000, np.nextafter(0.5, 0))
    lift = lift_of(decisions_of(*shuffled([(500, 100), (500, 400)]), propensity=nearly_half))
    assert (lift.low, lift.value, lift.high, lift.baseline) == (0, 0, 0, 0.5)


def test_favouring_the_better_arm_shows_what_it_gained():
    arm, reward = shuffled([(1000, 200), (9000, 7200)])
    lift = lift_of(decisions_of(arm, reward, propensity=np.where(arm, 0.9, 0.1)))
    assert lift.value == pytest.approx(0.74 - 0.5, abs=0.005)
    assert lift.relative == pytest.approx(0.48, abs=0.02)
    assert 0.2 < lift.low < 0.24 < lift.high < 0.28


@pytest.mark.parametrize("propensity", [np.nan, 1.0])
def test_decisions_that_were_not_random_give_no_lift(propensity):
    assert (
        lift_of(decisions_of(np.zeros(500), np.ones(500), arms=2, propensity=np.full(500, propensity)))
        is None
    )


def test_the_interval_allows_for_explorations_that_have_not_happened_yet():
    arm, reward = shuffled([(500, 250)])
    lift = lift_of(decisions_of(arm, reward, arms=2, propensity=np.full(500, 0.999)))
    assert lift.high - lift.low > 1


def test_a_seldom_served_arm_without_a_success_is_not_taken_to_pay_nothing():
    arm, reward = shuffled([(30, 0), (2985, 150), (2985, 150)])
    lift = lift_of(decisions_of(arm, reward, propensity=np.where(arm, 0.4975, 0.005)))
    assert lift.low < 0 < lift.value


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("epsilon_greedy", (0.3, 0.65, 0.18), decisions=1000, drift="falling"),
        Scenario("auto", (0.1, 0.2, 0.3), decisions=1000, revenue=True, segments=True),
        Scenario("thompson_bandit", (0.1, 0.1, 0.1), decisions=1000, delay=100, wait=20),
    ],
    ids=lambda scenario: scenario.policy,
)
@pytest.mark.slow
def test_the_interval_covers_the_truth(scenario):
    assert lift_coverage(scenario, 100, seed=0) >= 0.9


def test_the_estimate_is_centred_on_the_truth():
    runs = simulate(Scenario("epsilon_greedy", (0.3, 0.65, 0.18), decisions=2000), 100, seed=1)
    errors = [next(run.looks(2000)).lift().value - run.true_lift for run in runs]
    assert abs(np.mean(errors)) < 0.015 < 0.2 < np.mean([run.true_lift for run in runs])


@pytest.mark.parametrize("gain", [-120, 30])
def test_a_binary_baseline_is_always_a_rate(gain):
    lift = estimate_lift(np.array([100, 20, gain, 0, 400, 400, 400.0]), binary=True)
    assert lift.baseline == pytest.approx(1 if gain < 0 else 0)
    assert lift.low <= lift.value <= lift.high
