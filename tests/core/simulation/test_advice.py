import pytest

from models_app.core import ArmStats
from models_app.core.simulation.advice import Advisor


def test_a_model_that_explores_a_settled_question_is_told_what_that_costs():
    stats = ArmStats([50_000, 50_000], [2_500, 5_000])
    advice = Advisor(stats, "epsilon_greedy", {"epsilon": 0.5, "decayRate": 0}, 1000, delay=200).run()
    # The worse arm, 0.05 behind, goes from 25% of the traffic to 0.5%.
    assert advice.recommended.gain == pytest.approx(1000 * 0.245 * 0.05, rel=0.03)
    assert advice.options[-1].current
    assert advice.even_reward == pytest.approx(75, rel=0.01)


@pytest.mark.slow
def test_a_new_model_with_rare_clicks_is_told_to_use_auto():
    stats = ArmStats([300, 300, 300, 300, 0], [4, 6, 3, 5, 0])
    advice = Advisor(stats, "epsilon_greedy", {}, 30_000, delay=500).run()
    assert advice.recommended.model_type == "auto"
    assert advice.recommended.gain > advice.recommended.gain_margin > 0


def test_no_change_is_recommended_for_a_gain_that_is_only_noise():
    stats = ArmStats([1e6, 1e6], [1e4, 9e5])
    advisor, done = Advisor(stats, "thompson_bandit", {}, 1000, delay=200), []
    advice = advisor.run(done.append)
    assert advice.recommended.current
    assert [option.label for option in advice.options].count("Thompson sampling") == 1
    assert (done, done[-1]) == (sorted(done), 1)


def test_continuous_rewards_are_advised_on_in_their_own_unit():
    stats = ArmStats([400, 400], [8_000, 12_000], [200_000, 400_000])
    config = {"rewardType": "continuous", "epsilon": 1, "decayRate": 0}
    advice = Advisor(stats, "epsilon_greedy", config, 1000, delay=200).run()
    assert advice.recommended.gain == pytest.approx(1000 * 0.495 * 10, rel=0.03)
