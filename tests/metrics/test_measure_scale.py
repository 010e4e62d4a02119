"""What a fit makes of a measure's values."""

import numpy as np
import pytest

from models_app.core.arms import ArmStats
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.fitting import fit
from models_app.core.evidence.trials import Records
from models_app.learning.records import measure_scale


def believed(*values):
    """Each arm's estimate and its standard deviation, from its values, which come in 20 moments."""
    keys, nothing = np.arange(len(values)), ArmStats(*np.zeros((2, len(values))))
    arm = np.repeat(keys, [len(own) for own in values])
    time = np.concatenate([1 + np.arange(len(own)) * 20 // len(own) for own in values])
    cells = Cells.of(
        arm=arm, time=time, stratum=3, pulls=1, reward=np.concatenate(values), heard=time
    ).merged()
    scale = measure_scale(cells, np.append(keys, -1))
    records = Records(keys, cells, nothing, continuous=True, cap=None, silence_counts=False, scale=scale)
    belief = fit(records).belief(keys, nothing)
    return belief.estimates, belief.scale.span / belief.pulls * np.sqrt(belief.information)


def test_a_costly_arms_spread_does_not_blur_the_cheap_ones():
    estimates, deviations = believed([0.9, 1.1] * 500, [1.1, 1.3] * 500, [10, 190] * 100)
    assert estimates == pytest.approx([1, 1.2, 100], rel=0.05)
    assert deviations[:2].max() < 0.2


def test_an_arm_with_only_zeros_is_not_taken_as_certain():
    estimates, deviations = believed([0] * 40, [0] * 950 + [5] * 50)
    assert estimates[0] + 2 * deviations[0] > estimates[1] / 2


@pytest.mark.parametrize(
    "values", [([3] * 200, [3] * 200), ([1e12] * 200, [9e11] * 200), ([-2, 0] * 200, [1, 3] * 200)]
)
def test_constant_huge_and_negative_values_are_learned(values):
    assert believed(*values)[0] == pytest.approx(np.mean(values, axis=1), rel=0.05)
