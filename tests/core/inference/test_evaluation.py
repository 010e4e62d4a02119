import numpy as np
import pytest

from models_app.core.inference.evaluation import Logged, Target, evaluate

BOTH = {"a", "b"}


def test_the_estimates_match_a_hand_calculation():
    log = [Logged("a", 0.8, 1, BOTH), Logged("a", 0.8, 0, BOTH), Logged("b", 0.2, 1, BOTH)]
    estimate = evaluate(log, Target())
    assert (estimate.rows, estimate.observed) == (3, pytest.approx(2 / 3))
    assert estimate.ips == pytest.approx(3.125 / 3)
    assert estimate.snips == pytest.approx(3.125 / 3.75)
    assert estimate.effective_sample_size == pytest.approx(2)
    assert not estimate.reliable


def test_a_fixed_offer_is_judged_only_where_it_was_eligible():
    log = [Logged("a", 0.5, 1, BOTH), Logged("b", 0.5, 0, BOTH), Logged("b", 1, 0, {"b"})]
    estimate = evaluate(log, Target.parse("offer:a"))
    assert (estimate.rows, estimate.ips) == (2, 1)
    assert evaluate(log, Target("c")) is None


def test_a_log_that_never_explored_is_not_trusted_however_long():
    log = [Logged("a", 1, i % 2, BOTH) for i in range(2000)]
    assert "weights average 0.50" in evaluate(log, Target()).warnings[0]
    assert evaluate(log, Target("b")).snips is None
    assert evaluate(log, Target("a")).reliable


def test_a_handful_of_successes_is_not_trusted():
    log = [Logged("ab"[i % 2], 0.5, i < 3, BOTH) for i in range(2000)]
    assert "successes" in evaluate(log, Target()).warnings[0]


@pytest.mark.parametrize("spec", ["best", "offer:", "uniform:a"])
def test_an_unknown_policy_is_refused(spec):
    with pytest.raises(ValueError, match="uniform or offer:ID"):
        Target.parse(spec)


def test_the_interval_covers_the_truth_while_eligibility_changes():
    rng = np.random.default_rng(0)
    rates = np.array([0.3, 0.1, 0.05, 0.2])
    sets = [[0, 1, 2, 3], [1, 2], [0, 2, 3]]
    cases = [
        (Logged(str(arm), p, reward, set(map(str, arms))), p * chance / len(sets))
        for arms in sets
        for arm in arms
        for p in [0.2 / len(arms) + 0.8 * (arm == arms[0])]
        for reward, chance in [(1, rates[arm]), (0, 1 - rates[arm])]
    ]
    truth = np.mean([rates[arms].mean() for arms in sets])
    logs = rng.choice(len(cases), size=(1000, 400), p=[chance for _, chance in cases]).tolist()
    intervals = np.array([evaluate((cases[i][0] for i in log), Target()).interval for log in logs])
    assert np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) >= 0.93
    assert np.mean(intervals[:, 1] - intervals[:, 0]) < 0.2
