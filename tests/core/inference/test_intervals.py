import numpy as np
import pytest
from scipy.stats import binomtest

from models_app.core.inference.intervals import mean_intervals, student, wilson


@pytest.mark.parametrize(("pulls", "rewards"), [(100, 65), (1, 0), (1, 1), (4_000_000, 3), (37, 37)])
def test_wilson_agrees_with_scipy(pulls, rewards):
    expected = binomtest(rewards, pulls).proportion_ci(method="wilson")
    assert wilson(np.float64(pulls), np.float64(rewards)) == pytest.approx(tuple(expected))


def test_only_the_lower_end_counts_awaiting_decisions_as_failures():
    pulls, rewards = np.array([10.0]), np.array([10.0])
    low, high = mean_intervals(pulls, rewards, rewards, np.array([90.0]), continuous=False)
    assert (low[0], high[0]) == pytest.approx((0.0552, 1), abs=1e-4)


def test_amounts_are_covered_about_95_times_in_100():
    rewards = np.random.default_rng(0).exponential(20, (2000, 200))
    low, high = student(np.full(2000, 200.0), rewards.sum(axis=1), (rewards**2).sum(axis=1))
    assert 0.93 < np.mean((low < 20) & (high > 20)) < 0.97


def test_an_arm_without_a_sale_is_not_certain_to_pay_nothing():
    _, high = student(np.array([1000.0, 10]), np.array([2000.0, 0]), np.array([200_000.0, 0]))
    assert high[1] > 2


def test_one_amount_or_an_unknown_spread_gives_no_interval():
    assert np.isnan(student(np.array([1.0, 50]), np.array([3.0, 100]), np.array([9.0, np.nan]))).all()
