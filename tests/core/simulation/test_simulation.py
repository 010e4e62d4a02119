import json
import tracemalloc

import numpy as np
import pytest

from models_app.core import ArmStats
from models_app.core.policies.specs import parse_policy
from models_app.core.simulation.comparison import Comparison
from models_app.core.simulation.environments import from_counts, from_rates, from_testbed, parse_rates
from models_app.core.simulation.runs import Runs, simulate

pytestmark = pytest.mark.slow

TEXTBOOK = [f"textbook:epsilon={epsilon}" for epsilon in (0, 0.01, 0.1, 0.3)]


def column(report, name):
    return [policy[name] for policy in report["policies"]]


def test_ten_bernoulli_arms_give_the_tutorial_s_figures():
    report = Comparison(TEXTBOOK, from_testbed("bernoulli", 10, runs=2000, seed=0), steps=2000).run()
    assert column(report, "finalReward") == pytest.approx([0.65, 0.88, 0.86, 0.78], abs=0.015)
    assert column(report, "meanReward") == pytest.approx([0.65, 0.82, 0.85, 0.78], abs=0.015)
    assert column(report, "lockedInShare")[0] == pytest.approx(0.7, abs=0.05)
    assert report["crossover"] == {
        "step": pytest.approx(1400, abs=150),
        "policy": "textbook:epsilon=0.01",
        "overtakes": "textbook:epsilon=0.1",
    }


def test_with_one_clear_winner_a_tenth_of_exploration_levels_off_at_92_percent():
    result = simulate(parse_policy(TEXTBOOK[2]), from_rates([0.1, 0.2, 0.3, 0.4, 0.9], runs=200), steps=2000)
    assert result.final_optimal_share == pytest.approx(0.92, abs=0.01)


def test_the_ten_armed_testbed_gives_sutton_and_barto_s_figures():
    report = Comparison(TEXTBOOK[:3], from_testbed("gaussian", 10, runs=2000, seed=0), steps=1000).run()
    assert column(report, "finalOptimalShare") == pytest.approx([0.36, 0.59, 0.80], abs=0.03)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian"])
def test_auto_loses_less_than_thompson_and_its_worst_runs_are_comparable(kind):
    environment = from_testbed(kind, 10, runs=400, seed=1)
    auto, thompson = Comparison(["auto", "thompson_bandit"], environment, 2000, delay=20).run()["policies"]
    assert auto["regret"] < thompson["regret"]
    assert auto["regretP99"] < 2 * thompson["regretP99"]


def test_auto_collects_clearly_more_than_thompson_when_clicks_are_rare():
    environment = from_rates([0.010, 0.012, 0.014, 0.018], runs=400)
    report = Comparison(["auto", "thompson_bandit"], environment, 14_000, delay=50).run()
    auto, thompson = column(report, "gainShare")
    assert auto > thompson + 0.07


def test_an_even_split_gains_nothing_and_its_figures_agree_with_each_other():
    result = simulate(parse_policy("uniform"), from_rates([0.2, 0.8], runs=500), steps=333, delay=7)
    assert result.gain_share == pytest.approx(0, abs=0.01)
    assert result.regret == pytest.approx(333 * (0.8 - result.mean_reward))
    assert result.curves["reward"].mean @ np.diff([0, *result.steps]) == pytest.approx(
        333 * result.mean_reward
    )


def test_nothing_is_learned_until_the_delay_has_passed():
    result = simulate(parse_policy("auto"), from_rates([0, 1], runs=400), steps=200, delay=100)
    optimal = result.curves["optimal"].mean
    assert optimal[:100].mean() == pytest.approx(0.5, abs=0.02)
    assert optimal[100:].mean() > 0.98


def test_a_staged_policy_changes_its_epsilon_after_its_pulls():
    result = simulate(parse_policy("staged:epsilon=1,pulls=50,then=0"), from_rates([0, 1], 300), steps=100)
    assert result.curves["optimal"].mean[:50].mean() == pytest.approx(0.5, abs=0.03)
    assert result.curves["optimal"].mean[50:].min() == 1


@pytest.mark.parametrize("delay", [1, 30])
def test_continuous_rewards_have_the_environment_s_mean_and_variance(delay):
    environment = from_testbed("gaussian", 2, runs=300, seed=0)
    runs = Runs(parse_policy("uniform", "continuous"), environment, seed=0)
    runs.advance(300, delay)
    means = runs.stats.total_reward / runs.stats.pulls
    assert (means - environment.means).std() == pytest.approx(150**-0.5, rel=0.1)
    assert (runs.stats.squares / runs.stats.pulls - means**2).mean() == pytest.approx(1, abs=0.03)


def test_a_seed_repeats_a_policy_s_result_whatever_it_is_compared_with():
    def last(specs, seed):
        return Comparison(specs, from_testbed("bernoulli", 3, 5, seed), 50, seed=seed).run()["policies"][-1]

    assert last(["auto"], 1) == last(["uniform", "auto"], 1) != last(["auto"], 2)


def test_one_run_of_one_step_on_equal_arms_is_still_valid_json():
    done = []
    comparison = Comparison(["ucb", "ucb", "auto"], from_rates([0.5, 0.5], runs=1), steps=1)
    report = json.loads(json.dumps(comparison.run(done.append), allow_nan=False))
    assert column(report, "gainShare") == [None] * 3
    assert report["crossover"] is None
    assert (done, done[-1]) == (sorted(done), 1)


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        tracemalloc.start()
        simulate(parse_policy("textbook"), from_testbed("bernoulli", 10, 300, seed=0), steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(2000) < 1.2 * peak(200)


def test_a_model_s_new_arm_is_expected_to_pay_like_its_other_arms():
    environment = from_counts(ArmStats([10_000, 0], [100, 0]), "binary", 4000, seed=0, warm=False)
    assert environment.means.mean(axis=0) == pytest.approx([0.01, 0.01], rel=0.1)
    assert environment.means[:, 1].std() > 5 * environment.means[:, 0].std()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: parse_policy("greedy"), "Unknown policy 'greedy'"),
        (lambda: parse_policy("ucb:2"), "name=value"),
        (lambda: parse_policy("ucb:c=1,c=2"), "c is set twice"),
        (lambda: parse_policy("auto:epsilon=0.2"), "Unknown auto setting 'epsilon'"),
        (lambda: parse_policy("textbook:epsilon=lots"), "epsilon must be a finite number"),
        (lambda: parse_policy("auto:rewardType=binary", "continuous"), "pays continuous rewards"),
        (lambda: parse_rates("0.1;0.2"), "numbers between commas"),
        (lambda: parse_rates("0.1,20"), "between 0 and 1"),
        (lambda: from_rates([0.1], 10), "at least 2 arms"),
        (lambda: from_rates([0.1, 0.2], 0), "runs must be at least 1"),
        (lambda: from_testbed("bernoulli", 10**5, 10**5, 0), "runs × arms may be at most"),
        (lambda: from_testbed("bernoulli", 2, 2, -1), "seed must be at least 0"),
        (lambda: Comparison(["auto"], from_rates([0, 1], 1), steps=0), "steps must be between"),
        (lambda: Comparison(["auto"], from_rates([0, 1], 1), 5, delay=0), "delay must be at least 1"),
    ],
)
def test_bad_input_is_refused_by_name(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
