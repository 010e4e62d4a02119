import numpy as np
import pytest

from models_app.core.inference.periods.pairs import Pairs, head_to_head
from models_app.core.inference.periods.silence import (
    DECISIONS,
    FIRST,
    LAST,
    RESPONDED,
    condense,
    stretches_of,
)
from models_app.core.inference.periods.summary import (
    PeriodSum,
    PeriodSummary,
    pairs_from_bytes,
    pairs_to_bytes,
)
from tests.core.inference.ledgers import decisions_of, shuffled


@pytest.mark.parametrize("seed", range(5))
def test_pair_sums_match_a_plain_loop_over_strata(seed):
    rng = np.random.default_rng(seed)
    eligible = rng.random((40, 5)) < 0.7
    eligible[:, 0] |= ~eligible.any(axis=1)
    offered = np.minimum(rng.geometric(0.1, 400), 39)
    arm = (rng.random((400, 5)) * eligible[offered]).argmax(axis=1)
    d = decisions_of(
        arm, rng.exponential(9, 400), eligible=eligible, offered=offered, counted=rng.random(400) < 0.9
    )
    expected, strata = np.zeros((4, 5, 5)), d.strata()
    for i, j in zip(*np.nonzero(~np.eye(5, dtype=bool)), strict=True):
        for stratum in np.unique(strata):
            both = d.counted & (strata == stratum) & eligible[offered, i] & eligible[offered, j]
            sides = [[(d.reward[both & (arm == one)] ** power).sum() for power in range(3)] for one in (i, j)]
            expected[:, i, j] += head_to_head(*np.array(sides))
    assert Pairs.of(d, d.keys[[1, 3]]).select(d.keys[[1, 3]], d.keys) == pytest.approx(
        expected[:, [1, 3]], abs=1e-6
    )


def test_a_period_is_cut_where_the_allocation_changes_and_nowhere_else():
    steady = shuffled([(450, 0), (50, 0)])
    assert decisions_of(*steady).runs.max() == 0
    runs = decisions_of(*np.hstack([steady, shuffled([(30, 0), (270, 0)])])).runs
    assert runs.max() == 1
    assert runs.argmax() == pytest.approx(500, abs=5)


def test_summaries_of_different_arms_add_up_and_survive_storage():
    first = PeriodSummary.of(decisions_of(*shuffled([(30, 3), (20, 5)])), 0.1)
    second = PeriodSummary.of(decisions_of(*shuffled([(1, 1), (2, 0), (7, 4)]), first=50), 0.1)
    total = PeriodSummary.total(PeriodSummary.from_bytes(part.to_bytes()) for part in (first, second))
    assert total.counts[[PeriodSum.PULLS, PeriodSum.REWARD]].tolist() == [[31, 22, 7], [4, 5, 4]]
    assert total.stretches[:, [DECISIONS, RESPONDED]].sum(axis=0).tolist() == [60, 13]
    assert PeriodSummary.from_bytes(PeriodSummary.empty().to_bytes()).counts.shape == (len(PeriodSum), 0)


def test_pairs_survive_storage():
    decisions = decisions_of(*shuffled([(30, 3), (20, 5), (9, 1)]))
    pairs = Pairs.of(decisions, decisions.keys[:2])
    stored = pairs_from_bytes(pairs_to_bytes(pairs))
    assert stored.sums.tolist() == pairs.sums.tolist()
    assert stored.contenders.tolist() == decisions.keys[:2].tolist()


def test_a_reset_starts_the_lift_again_and_keeps_the_counts():
    total = PeriodSummary.total(
        [PeriodSummary.of(decisions_of(*shuffled([(50, 5), (50, 5)])), 0.1)], last_reset=1
    )
    assert not total.lift.any()
    assert total.counts[PeriodSum.PULLS].sum() == 100


@pytest.mark.parametrize("size", [7, 100, 333, 5000])
def test_the_longest_silence_is_exact_however_the_periods_fall(size):
    time, responded = np.arange(3000.0), np.random.default_rng(0).random(3000) < 0.2
    responded[[999, 1700]], responded[1000:1700] = True, False
    parts = [stretches_of(time[at : at + size], responded[at : at + size]) for at in range(0, 3000, size)]
    stretches = condense(np.concatenate(parts))
    assert len(stretches) <= 9
    assert [1000, 1699, 700, 0] in stretches[:, [FIRST, LAST, DECISIONS, RESPONDED]].tolist()


def test_a_period_of_another_version_is_refused_and_never_misread():
    with pytest.raises(ValueError, match="version 99"):
        PeriodSummary.from_bytes(bytes([99]) + PeriodSummary.empty().to_bytes()[1:])
