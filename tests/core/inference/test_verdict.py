from dataclasses import replace

import numpy as np
import pytest

from benchmarks.traffic import Scenario, first_winners
from models_app.core.inference.periods.pairs import Pairs
from models_app.core.inference.verdict import judge
from tests.core.inference.ledgers import decisions_of, shuffled, standing_of

POLICIES = ["epsilon_greedy", "thompson_bandit", "auto"]


def verdict_of(decisions, **standing):
    pulls, rewards = decisions.by_arm(decisions.counted), decisions.by_arm(decisions.reward)
    arms = standing_of(pulls, rewards, opening=False, **standing)
    return judge(arms, Pairs.of(decisions, arms.keys), forecast=True)


def test_the_opening_balance_alone_names_a_clear_winner():
    verdict = judge(standing_of([100, 100, 100], [30, 65, 18]), Pairs.empty())
    assert (verdict.state, verdict.offer_id) == ("winner", "b")
    assert "35 points more than “a”" in verdict.note


def test_an_arm_that_nobody_has_tried_keeps_the_verdict_open_until_it_is_retired():
    arms = standing_of([100, 100, 0], [30, 65, 0])
    assert judge(arms, Pairs.empty()).state == "undecided"
    assert judge(replace(arms, active=np.array([True, True, False])), Pairs.empty()).offer_id == "b"


@pytest.mark.parametrize("arms", [0, 1])
def test_a_winner_needs_a_rival(arms):
    assert "two active arms" in judge(standing_of([100] * arms, [90] * arms), Pairs.empty()).note


def test_a_shift_in_both_allocation_and_rates_within_one_period_names_nobody():
    early, late = shuffled([(900, 90), (100, 11)]), shuffled([(100, 2), (900, 27)])
    assert verdict_of(decisions_of(*np.hstack([early, late]))).state == "undecided"
    # The same totals at a steady allocation are decisive.
    assert verdict_of(decisions_of(*shuffled([(1000, 92), (1000, 38)]))).offer_id == "a"


def test_arms_are_compared_only_where_both_were_eligible():
    # Arm a is served to everyone, and b only to customers who convert less whatever they see.
    arm, reward = np.hstack([shuffled([(500, 250)]), shuffled([(250, 25), (250, 25)])])
    order = np.random.default_rng(0).permutation(1000)
    offered = (np.arange(1000) >= 500).astype(int)[order]
    decisions = decisions_of(
        arm[order], reward[order], eligible=[[True, False], [True, True]], offered=offered
    )
    assert "has no lead" in verdict_of(decisions).note


def test_arms_served_one_after_the_other_are_not_compared_unless_that_is_only_an_uploads_order():
    arm, reward = np.repeat([0, 1], 100), np.r_[np.arange(100) < 30, np.arange(100) < 65]
    assert (
        verdict_of(decisions_of(arm, reward, time=np.arange(200.0), propensity=np.full(200, np.nan))).offer_id
        == "b"
    )
    assert "side by side" in verdict_of(decisions_of(arm, reward)).note


def test_one_huge_order_on_a_rarely_served_arm_names_nobody():
    arm, reward = shuffled([(2000, 100), (40, 2)])
    reward[np.flatnonzero((arm == 1) & (reward > 0))[0]] = 1e6
    assert verdict_of(decisions_of(arm, reward), rewardType="continuous").state == "undecided"


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1, 0), (1e9, 0), (1, 1e11)])
def test_amounts_get_the_same_verdict_in_any_unit(unit, offset):
    arm, reward = shuffled([(300, 90), (300, 195)])
    assert verdict_of(decisions_of(arm, reward * unit + offset), rewardType="continuous").offer_id == "b"


def test_rounding_in_identical_amounts_is_no_lead():
    pulls = np.array([30_001, 70_003])
    arms = standing_of(pulls, pulls * 0.1, squares=pulls * 0.1**2, rewardType="continuous")
    assert judge(arms, Pairs.empty()).state == "undecided"


def test_opening_amounts_without_their_spread_prove_nothing():
    arms = standing_of([1000, 1000], [9000, 1000], squares=[np.nan, np.nan], rewardType="continuous")
    assert "do not say how much rewards vary" in judge(arms, Pairs.empty()).note


def test_a_distant_verdict_says_how_distant_and_that_exploring_helps():
    note = judge(standing_of([2000, 20_000], [100, 1200]), Pairs.empty(), forecast=True).note
    assert "gap of 1 point holds" in note
    assert "about 860,000 more decisions. More exploration is the remedy" in note


def test_a_clear_winner_among_thousands_of_arms_is_found():
    rewards = np.full(5000, 100)
    rewards[3210] = 400
    assert judge(standing_of(np.full(5000, 1000), rewards), Pairs.empty()).offer_id == "arm3210"


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.slow
def test_equal_arms_under_constant_looking_rarely_get_a_winner(policy):
    base = Scenario(policy, rates=(0.1, 0.1), decisions=4000)
    hard = [
        replace(base, drift="rising"),
        replace(base, drift="falling", revenue=True),
        replace(base, delay=300, wait=300),
        replace(base, segments=True),
    ]
    named = [win for scenario in hard for win in first_winners(scenario, 15, seed=0, every=500)]
    assert sum(win is not None for win in named) <= 0.05 * len(named)


@pytest.mark.parametrize("policy", POLICIES)
def test_rates_far_apart_get_their_winner(policy):
    named = first_winners(Scenario(policy, rates=(0.3, 0.65, 0.18), decisions=15_000), 5, seed=0, every=1000)
    assert [win and win[0] for win in named] == ["arm1"] * 5
