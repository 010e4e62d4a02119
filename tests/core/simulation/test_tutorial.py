from itertools import islice

import pytest

from models_app.core import ArmStats
from models_app.core.simulation.tutorial import WORKED_EXAMPLE, walk
from models_app.core.simulation.tutorial import WORKED_EXAMPLE_RATES as RATES


def test_the_worked_example_comes_out_as_in_the_textbook():
    pulls = list(islice(walk(RATES, epsilon=0.1, seed=0, script=WORKED_EXAMPLE), 5))
    assert [pull.coin for pull in pulls] == [0.83, 0.42, 0.07, 0.91, 0.55]
    assert [pull.explored for pull in pulls] == [False, False, True, False, False]
    assert [pull.arm + 1 for pull in pulls] == [2, 2, 3, 3, 2]
    assert [pull.reward for pull in pulls] == [1, 0, 1, 0, 1]
    assert [round(pull.estimates[pull.arm], 2) for pull in pulls] == [1.00, 0.50, 1.00, 0.50, 0.67]
    assert (pulls[-1].optimal_share, pulls[-1].regret) == pytest.approx((0.4, 0.6))


def test_every_update_follows_the_incremental_rule():
    for pull in islice(walk(RATES, epsilon=0.3, seed=1), 200):
        updated = pull.before + (pull.reward - pull.before) / pull.pulls[pull.arm]
        assert pull.estimates[pull.arm] == pytest.approx(updated)
        assert pull.explored == (pull.coin < 0.3)
        assert pull.arm in pull.candidates


def test_a_run_resumes_from_its_counts_and_keeps_its_coins_when_epsilon_changes():
    whole = list(islice(walk(RATES, epsilon=0.1, seed=7), 40))
    halfway = ArmStats(whole[19].pulls, whole[19].rewards)
    assert list(islice(walk(RATES, 0.1, 7, halfway), 20)) == whole[20:]
    changed = list(islice(walk(RATES, 1, 7, halfway), 20))
    assert [pull.coin for pull in changed] == [pull.coin for pull in whole[20:]]
    assert all(pull.explored for pull in changed)
