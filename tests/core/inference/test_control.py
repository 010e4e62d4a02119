import numpy as np
import pytest

from models_app.core.inference.control import compare_weighted
from models_app.core.inference.periods.sides import BUCKETS, Sides, anonymous_buckets


def compare(sides):
    return compare_weighted([(1.0, sides)])


def visits(count, rates, seed=0, since=0):
    rng = np.random.default_rng(seed)
    held_out = rng.random(count) < 0.1
    return Sides.of(
        since,
        held_out,
        rng.integers(BUCKETS, size=count),
        1.0 * (rng.random(count) < np.where(held_out, *rates)),
    )


def test_the_lift_is_the_difference_of_the_means_and_its_interval_holds_the_truth():
    found = compare(visits(100_000, (0.04, 0.06)))
    assert found.decisions + found.bandit_decisions == 100_000
    assert found.lift.value == found.bandit_mean - found.mean
    assert found.lift.relative == pytest.approx(0.5, abs=0.2)
    assert 0.01 < found.lift.low < 0.02 < found.lift.high < 0.035
    assert compare(visits(100_000, (0.06, 0.04))).lift.high < 0


def test_there_is_no_lift_without_enough_customers_or_rewards():
    nothing = compare(Sides.total([], 0))
    assert (nothing.decisions, nothing.mean, nothing.bandit_mean, nothing.lift) == (0, None, None, None)
    assert compare(visits(100, (0.5, 0.5))).lift is None
    assert compare(visits(10_000, (0, 0))).lift is compare(visits(10_000, (1, 1))).lift is None
    certain = compare(visits(10_000, (0, 1))).lift
    assert (certain.value, certain.low > 0.5, certain.relative) == (1, True, None)


def test_customers_who_repeat_themselves_are_no_new_evidence():
    once = visits(5_000, (0.04, 0.06))
    first, again = compare(once).lift, compare(Sides.total([once] * 100, 0)).lift
    assert again.high - again.low > 0.9 * (first.high - first.low)


def test_periods_add_up_within_one_comparison_and_survive_storage():
    parts = [Sides.from_bytes(visits(100, (1, 1), since=since).to_bytes()) for since in (5, 7, 7)]
    assert Sides.total(parts, 7).sums.sum(axis=(0, 2)).tolist() == [200, 200]


@pytest.mark.parametrize("step", [1, 4, 128, 1_000_000])
def test_anonymous_visits_fill_every_bucket_whatever_their_rhythm(step):
    assert len(set(anonymous_buckets(1.8e15 + step * np.arange(2000.0)))) == BUCKETS
