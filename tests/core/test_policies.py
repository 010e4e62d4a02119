import subprocess
import sys

import numpy as np
import pytest

from models_app.core import ArmStats, make_policy
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.scale import Scale
from models_app.core.policies import POLICIES
from models_app.core.policies.base import pick
from models_app.core.policies.specs import SIMULATED, parse_policy

STATES = {
    "nothing known": ArmStats([0, 0, 0, 0], [0, 0, 0, 0]),
    "one success": ArmStats([1, 0, 0, 0], [1, 0, 0, 0]),
    "ties": ArmStats([10, 20, 10, 10], [5, 10, 5, 1]),
    "close race": ArmStats([900, 1100, 300, 40], [27, 35, 8, 1]),
    "fractional rewards": ArmStats([3, 5, 2, 9], [0.4, 1.7, 0.05, 2.2]),
    "tiny priors": ArmStats(
        [0, 0, 1, 1], [0, 0, 1, 0], None, [0.01, 0.002, 0.5, 0.01], [0.01, 0.02, 0.01, 0.5]
    ),
    "a prior of no successes": ArmStats([0, 0, 4, 0], [0, 0, 1, 0], None, 0, [5, 0, 0, 1]),
    "millions beside none": ArmStats([5e6, 5e6, 0, 20], [50_000, 50_150, 0, 0]),
    "the largest counts": ArmStats([1e15] * 4, [1e15, 1e15 - 1, 1e15 - 3, 5e14]),
}
DRAWS = 20_000


def assert_follows(counts, probabilities):
    total = counts.sum()
    tolerance = 4.5 * np.sqrt(total * probabilities * (1 - probabilities)) + 2
    assert (np.abs(counts - total * probabilities) <= tolerance).all(), (counts / total, probabilities)


@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("name", SIMULATED)
def test_the_propensity_is_how_often_an_arm_is_served(name, reward_type):
    policy, rng = parse_policy(f"{name}:minEpsilon=0.05", reward_type), np.random.default_rng(1)
    for stats in STATES.values():
        for eligible in (None, [True, False, True, True]):
            probabilities = policy.probabilities(stats, eligible)
            draw = policy.draw(stats, rng, eligible, size=DRAWS)
            assert probabilities.sum() == pytest.approx(1)
            assert_follows(np.bincount(draw.arm, minlength=4), probabilities)
            assert draw.explored.mean() == pytest.approx(policy.exploration(stats), abs=0.015)
            scores = np.where(True if eligible is None else eligible, draw.scores, -np.inf)
            assert (scores[np.arange(DRAWS), draw.arm] == scores.max(axis=1)).all()


@pytest.mark.parametrize("name", SIMULATED)
def test_the_simulator_s_shortcuts_serve_arms_as_the_live_draw_does(name):
    policy, rng = parse_policy(f"{name}:minEpsilon=0.2"), np.random.default_rng(2)
    one = STATES["close race"]
    many = ArmStats(np.tile(one.pulls, (4000, 1)), np.tile(one.total_reward, (4000, 1)))
    expected = policy.probabilities(one)
    assert_follows(np.bincount(policy.choose(many, rng), minlength=4), expected)
    assert_follows(policy.allocate(many, rng, 5).sum(axis=0), expected)
    rough = policy.allocate(many, rng, 10**8, rough=True)
    assert (rough.sum(axis=1) == 10**8).all()
    assert rough.mean(axis=0) / 10**8 == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("name", POLICIES)
def test_leading_axes_are_independent_runs(name, reward_type):
    rng = np.random.default_rng(3)
    pulls = rng.integers(0, 50, (2, 3, 4))
    rewards = rng.binomial(pulls, 0.3)
    eligible = (rng.random(pulls.shape) < 0.7) | (np.arange(4) == 0)
    policy = make_policy(name, {"rewardType": reward_type})
    together = policy.probabilities(ArmStats(pulls, rewards), eligible)
    assert (together[~eligible] == 0).all()
    for run in np.ndindex(2, 3):
        alone = policy.probabilities(ArmStats(pulls[run], rewards[run]), eligible[run])
        assert together[run] == pytest.approx(alone)
    assert policy.draw(ArmStats(pulls, rewards), rng, eligible, size=5).arm.shape == (5, 2, 3)


@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("name", ["thompson_bandit", "auto", "find_best"])
def test_without_a_floor_scores_are_finite_and_a_served_arm_has_a_propensity(name, reward_type):
    policy = make_policy(name, {"minEpsilon": 0, "rewardType": reward_type})
    for stats in STATES.values():
        draw = policy.draw(stats, np.random.default_rng(4), size=500)
        assert np.isfinite(draw.scores).all()
        assert np.isfinite(policy.estimates(stats)).all()
        assert (policy.probabilities(stats)[draw.arm] > 0).all()


@pytest.mark.parametrize("name", POLICIES)
def test_a_lone_eligible_arm_is_certain_and_none_is_an_error(name):
    stats, policy = STATES["close race"], make_policy(name)
    assert policy.probabilities(stats, [False, False, False, True]) == pytest.approx([0, 0, 0, 1])
    with pytest.raises(ValueError, match="at least one eligible arm"):
        policy.probabilities(stats, [False] * 4)


@pytest.mark.parametrize("name", [name for name, policy in POLICIES.items() if policy.seeks_reward])
def test_a_prior_moves_traffic_without_any_pulls(name):
    stats = ArmStats([0, 0], [0, 0], prior_alpha=[22, 80], prior_beta=[80, 22])
    assert make_policy(name).estimates(stats) == pytest.approx([22 / 102, 80 / 102])
    assert make_policy(name).probabilities(stats)[1] > 0.9


@pytest.mark.parametrize("name", ["thompson_bandit", "auto", "find_best"])
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_of_a_continuous_reward_does_not_matter(name, unit):
    pulls, totals, squares = [50, 80, 5], np.array([500, 900, 30]), np.array([9e3, 2e4, 400])
    policy = make_policy(name, {"rewardType": "continuous"})
    scaled = policy.probabilities(ArmStats(pulls, totals * unit, squares * unit**2))
    assert scaled == pytest.approx(policy.probabilities(ArmStats(pulls, totals, squares)))


@pytest.mark.parametrize("name", ["thompson_bandit", "auto"])
def test_an_arm_that_has_yet_to_make_a_sale_is_not_written_off(name):
    stats = ArmStats([1000, 30], [500, 0], [10 * 50**2, 0])
    assert make_policy(name, {"rewardType": "continuous"}).probabilities(stats)[1] > 0.1


@pytest.mark.parametrize("arms", [1, 2, 1000])
@pytest.mark.parametrize("pulls", [0, 1e3, 1e15])
@pytest.mark.parametrize("rate", [0, 1e-12, 0.3, 1 - 1e-12, 1])
def test_find_best_shares_ties_evenly_and_serves_a_clear_leader_most(arms, pulls, rate):
    policy, pulls = make_policy("find_best"), np.full(arms, pulls)
    assert policy.probabilities(ArmStats(pulls, pulls * rate)) == pytest.approx(np.full(arms, 1 / arms))
    shares = policy.probabilities(ArmStats(pulls, pulls * rate * np.where(np.arange(arms), 0.5, 1)))
    assert (shares.sum(), shares[0]) == pytest.approx((1, shares.max()))
    assert shares.min() >= 0.05 / arms


def test_find_best_takes_a_belief_and_an_eligible_set_for_each_visitor():
    policy, rng = make_policy("find_best"), np.random.default_rng(5)
    alpha, eligible = rng.uniform(20, 60, (50, 4)), (rng.random((50, 4)) < 0.5) | (np.arange(4) == 3)

    def belief(alpha):
        return Belief(alpha, 1000 - alpha, np.ones(1), Scale.binary(ArmStats(alpha, alpha)))

    alone = [policy.probabilities(belief(row), mask) for row, mask in zip(alpha, eligible, strict=True)]
    assert policy.probabilities(belief(alpha), eligible) == pytest.approx(np.array(alone))
    alike = [policy.probabilities(belief(alpha[0]), mask) for mask in eligible]
    assert policy.probabilities(belief(alpha[0]), eligible) == pytest.approx(np.array(alike))


def test_epsilon_decays_to_its_floor_and_zero_means_no_exploration():
    stats = ArmStats([1e6, 1e6], [1, 2])
    assert make_policy("epsilon_greedy").exploration(stats) == 0.01
    assert make_policy("epsilon_greedy", {"epsilon": 0}).probabilities(stats).tolist() == [0, 1]


def test_an_unknown_arm_scores_one_if_binary_and_ranks_first_if_continuous():
    stats = ArmStats([2, 0], [1, 0])
    assert make_policy("epsilon_greedy").estimates(stats).tolist() == [0.5, 1]
    assert make_policy("epsilon_greedy", {"rewardType": "continuous"}).estimates(stats)[1] == np.inf


def test_the_extreme_random_numbers_pick_no_arm_of_weight_zero():
    weights = np.array([0, 0.1, 0.2, 0])
    for uniform, arm in ((0.0, 1), (np.nextafter(1, 0), 2)):
        assert pick(weights, uniform) == pick(weights[None], np.array([uniform]))[0] == arm


def test_a_whole_model_config_is_accepted_by_every_policy():
    config = {"epsilon": 0.2, "minEpsilon": 0.03, "rewardWaitSeconds": None, "outcomeRewards": {"click": 0}}
    assert {make_policy(name, config).min_epsilon for name in POLICIES} == {0.03}


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("thompson", {}, "Did you mean thompson_bandit"),
        ("softmax", {}, "Use one of: epsilon_greedy, thompson_bandit, auto"),
        ("epsilon_greedy", {"decay_rate": 0}, "Did you mean decayRate"),
        ("epsilon_greedy", {"epsilon": 1.5}, "epsilon must be between 0 and 1"),
        ("epsilon_greedy", {"epsilon": "0.1"}, "epsilon must be a finite number"),
        ("epsilon_greedy", {"decayRate": -1}, "decayRate must be between 0 and"),
        ("epsilon_greedy", {"initialValue": float("nan")}, "initialValue must be a finite number"),
        ("auto", {"minEpsilon": True}, "minEpsilon must be a finite number"),
        ("auto", {"rewardType": "money"}, "rewardType must be binary or continuous"),
    ],
)
def test_a_bad_policy_or_setting_is_named(name, config, message):
    with pytest.raises(ValueError, match=message):
        make_policy(name, config)


def test_counts_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="same shape"):
        ArmStats([1, 2, 3], [1, 2])


def test_a_notebook_needs_no_django():
    code = "import sys, models_app.core.simulation.comparison\n"
    code += "assert not {'django', 'pydantic', 'scipy.stats'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
