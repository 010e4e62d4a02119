import numpy as np

from models_app.core import make_policy
from models_app.core.simulation.scenarios import _alike
from models_app.core.simulation.traffic import play


def test_traffic_leaves_a_leader_that_was_far_ahead_and_collapses():
    rates = np.array([[0.4, 0.18, 0.1]] * 8 + [[0.05, 0.18, 0.1]] * 8)
    played = play(make_policy("auto"), [_alike(rates)] * 40)
    # Staying with it would earn 0.05 of each of the last 500 decisions.
    assert played.earned[:, -1].mean() / 500 > 0.085
