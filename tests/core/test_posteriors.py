import tracemalloc

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import betainc, betaincinv, ndtr

from models_app.core import ArmStats, probability_best
from models_app.core.posteriors import Beta, Normal


def chances(alpha, beta):
    alpha, beta = np.broadcast_arrays(np.asarray(alpha, float), np.asarray(beta, float))
    return Beta(alpha, beta).probability_best(np.ones(len(alpha), bool))


def test_an_arm_without_a_prior_starts_from_beta_one_one():
    belief = Beta.of(ArmStats([10, 10], [3, 3], prior_alpha=[0, 22], prior_beta=[0, 80]))
    assert (belief.alpha.tolist(), belief.beta.tolist()) == ([4, 25], [8, 87])


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_adaptive_integration_of_the_incomplete_beta_function(seed):
    rng = np.random.default_rng(seed)
    pulls = 10 ** rng.uniform(0, 6, 4)
    alpha = rng.binomial(pulls.astype(int), rng.choice([0.01, 0.5])) + rng.uniform(0.3, 1, 4)
    beta = pulls - alpha + 2

    def others_below(quantile):
        return betainc(alpha[1:], beta[1:], betaincinv(alpha[0], beta[0], quantile)).prod()

    steps = betainc(alpha[0], beta[0], betaincinv(alpha, beta, [[1e-6], [0.5], [1 - 1e-6]])).ravel()
    expected = quad(others_below, 0, 1, points=steps, limit=300, epsabs=1e-8)[0]
    assert chances(alpha, beta)[0] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("size", [1e-4, 0.3, 1, 1e6, 1e15])
@pytest.mark.parametrize("arms", [2, 500])
def test_arms_that_never_failed_win_in_proportion_to_their_successes(size, arms):
    alpha = size * np.random.default_rng(0).uniform(0.1, 1, arms)
    assert chances(alpha, 1) == pytest.approx(alpha / alpha.sum(), rel=1e-5)


@pytest.mark.parametrize("pulls", [1e9, 1e12, 1e15])
@pytest.mark.parametrize("rate", [0.001, 0.5, 0.999])
def test_huge_counts_reach_the_normal_limit(pulls, rate):
    gap = np.sqrt(2 * pulls * rate * (1 - rate))
    stats = ArmStats([pulls, pulls], [rate * pulls + gap, rate * pulls])
    assert probability_best(stats)[0] == pytest.approx(ndtr(1), abs=2e-4)


def test_a_new_arm_beats_a_certain_one_as_often_as_a_uniform_number_does():
    assert probability_best(ArmStats([1e15, 0], [3e14, 0])) == pytest.approx([0.3, 0.7], abs=1e-6)


@pytest.mark.parametrize("weights", [(1, 1), (1, 1e15), (1e15, 3)])
def test_two_normal_arms_match_the_closed_form(weights):
    belief = Normal(np.array([1e9 + 0.5, 1e9]), np.array(weights, float), np.ones(2))
    expected = ndtr(0.5 / np.hypot(*belief.deviation))
    assert belief.probability_best(np.ones(2, bool))[0] == pytest.approx(expected, abs=1e-6)


def test_totals_without_squares_are_not_taken_for_rewards_that_never_vary():
    for squares in (None, [0, 0]):
        assert 0.6 < probability_best(ArmStats([100, 100], [1100, 1000], squares), "continuous")[0] < 0.9


def test_ten_thousand_arms_are_right_and_take_a_few_megabytes():
    alpha = np.random.default_rng(1).uniform(0.5, 50, 10_000)
    tracemalloc.start()
    result = chances(alpha, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == pytest.approx(alpha / alpha.sum(), rel=1e-5)
    assert peak < 20e6
