"""Fits on cells that hold their expected rewards, so that the right answer is known."""

import numpy as np
import pytest

from models_app.core import ArmStats, make_policy
from models_app.core.evidence import storage
from models_app.core.evidence.cap import find_cap
from models_app.core.evidence.cells import MOST_CELLS, Cells
from models_app.core.evidence.delays import arrived_shares
from models_app.core.evidence.fitting import fit
from models_app.core.evidence.trials import Records


def cells_of(rows, **more):
    """Rows of a time, an arm, its pulls, its successes and their delay."""
    time, arm, pulls, successes, delay = np.array(rows, dtype=float).T
    same = {"time": time, "arm": arm, "stratum": 7} | more
    paid = Cells.of(pulls=successes, reward=successes, delay=delay, heard=time + delay + 1e-6, **same)
    cells = Cells.joined([Cells.of(pulls=pulls - successes, **same), paid])
    return cells[cells.pulls > 0].merged()


def belief_of(cells, arms=2, **settings):
    keys = np.arange(arms)
    evidence = fit(Records(keys, cells, ArmStats(np.zeros(arms), np.zeros(arms)), **settings))
    evidence = storage.from_bytes(storage.to_bytes({"reward": evidence}))["reward"]
    pulls, reward, squares = evidence.counted[:3, :-1]
    return evidence.belief(keys, ArmStats(pulls, reward - evidence.excess[0, :-1], squares)), evidence


@pytest.mark.parametrize("rates", [(0.001, 0.0015), (0.3, 0.5), (0.97, 0.99)])
def test_steady_rates_are_found_however_rare_or_common(rates):
    pulls = 20 / min(rates[0], 1 - rates[1])
    rows = [(time, arm, pulls, pulls * rate, 0) for time in range(40) for arm, rate in enumerate(rates)]
    belief, _ = belief_of(cells_of(rows))
    assert belief.odds == pytest.approx(np.log(np.divide(rates, np.subtract(1, rates))), abs=0.04)


def test_an_arm_gains_nothing_by_being_served_in_good_times():
    rows = [
        (time, arm, pulls, pulls * level * (1, 1.3)[arm], 0)
        for time in range(200)
        for level in [0.09 if time < 100 else 0.02]
        for arm, pulls in enumerate((900, 100) if time < 100 else (100, 900))
    ]
    belief, evidence = belief_of(cells_of(rows))
    assert belief.estimates == pytest.approx([0.02, 0.026], rel=0.06)
    assert np.abs(evidence.shifts.score).max() < 1


def test_a_leader_that_falls_alone_is_left():
    rows = [(time, 0, 950, 950 * (0.06 if time < 100 else 0.02), 0) for time in range(115)]
    belief, _ = belief_of(cells_of(rows + [(time, 1, 50, 2, 0) for time in range(115)]))
    assert belief.estimates == pytest.approx([0.02, 0.04], rel=0.25)


def test_young_decisions_are_worth_the_share_of_rewards_that_have_had_time():
    day = 86_400
    # A third of the rewards come at once, and the rest after ten days.
    rows = [(n * day, 0, 500, 10, 0) for n in range(30)] + [
        (n * day, 0, 500, 20 * (n < 20), 10 * day) for n in range(30)
    ]
    cells = cells_of(rows)
    ripe, delays = arrived_shares(cells)
    assert ripe[cells.time > 21 * day] == pytest.approx(1 / 3, abs=0.02)
    assert ripe[cells.time < 19 * day] == pytest.approx(1)
    assert (delays.within(0.25), delays.within(0.9)) == (0, 10 * day)


@pytest.mark.parametrize(("rates", "days"), [((0.03, 0.05), 1), ((0.03, 0.05), 7), ((0.3, 0.5), 1)])
def test_a_nightly_upload_reports_the_evening_as_fully_as_the_morning(rates, days):
    rows = [
        (3600 * (hour + 0.5), arm, 200, 200 * rate, 3600 * (23.5 - hour % 24) + hour % 7)
        for hour in range(24 * days)
        for arm, rate in enumerate(rates)
    ]
    belief, evidence = belief_of(cells_of(rows))
    assert belief.estimates == pytest.approx(rates, rel=0.05)
    assert evidence.delays.within(0.5) == pytest.approx(12 * 3600, rel=0.1)


def test_slots_get_their_own_visibility():
    served = [(0, 0, 900), (0, 1, 100), (1, 0, 100), (1, 1, 900)]
    rows = [(t, arm, n, n * (0.04, 0.05)[arm] / 4**slot, 0) for t in range(30) for slot, arm, n in served]
    belief, evidence = belief_of(cells_of(rows, slot=[slot for slot, *_ in served] * 30))
    assert belief.estimates[1] / belief.estimates[0] == pytest.approx(1.25, rel=0.05)
    assert np.exp(np.diff(evidence.effects.slot_offsets)) == pytest.approx([0.25], rel=0.08)


@pytest.mark.parametrize("means", [(-3, -2), (-1, 1), (100, 101), (1e-6, 2e-6), (1e11, 2e11)])
def test_amounts_of_any_sign_and_size_rank_their_arms(means):
    rng, arm = np.random.default_rng(0), np.arange(2000) % 2
    reward = rng.normal(np.take(means, arm), means[1] - means[0])
    cells = Cells.of(time=np.arange(2000) // 200, arm=arm, stratum=7, pulls=1, reward=reward, heard=10)
    belief, _ = belief_of(cells, continuous=True)
    assert np.diff(belief.estimates) == pytest.approx(np.diff(means), rel=0.15)
    assert make_policy("auto", {"rewardType": "continuous"}).probabilities(belief)[1] > 0.99


def test_ten_thousand_arms_in_many_strata():
    rng = np.random.default_rng(0)
    arm = np.where(rng.random(30_000) < 0.1, 5, rng.integers(10_000, size=30_000))
    paid = rng.random(30_000) < np.where(arm == 5, 0.2, 0.02)
    stratum = rng.integers(2, 200, size=30_000)
    cells = Cells.of(
        time=np.arange(30_000) // 2000, arm=arm, stratum=stratum, pulls=1, reward=paid, heard=paid * 20
    )
    assert belief_of(cells, 10_000)[0].estimates.argmax() == 5


def test_the_cap_cuts_a_giant_but_not_an_arm_that_sells_seldom_and_dear():
    def cap(*amounts):
        arm, reward = np.array(amounts, dtype=float).T
        return find_cap(Cells.of(arm=arm, pulls=1, reward=reward), "auto")

    cheap = [(0, 10)] * 1000
    assert cap(*cheap, (0, 1e6), (0, 2e6), (1, 1e6)) == 60
    assert cap(*cheap, (1, 200), (1, 250), (1, 1e6)) == 1500
    assert cap((0, 5)) == np.inf


def test_a_long_period_is_bounded_and_keeps_its_sums():
    rng = np.random.default_rng(0)
    columns = {"arm": rng.integers(4, size=20_000), "stratum": rng.integers(5000, size=20_000)}
    cells = Cells.of(time=np.arange(20_000), pulls=1, reward=rng.lognormal(size=20_000), heard=1, **columns)
    total = Cells.from_bytes(Cells.total([cells[:9000], cells[9000:]]).to_bytes())
    assert len(total) <= MOST_CELLS
    for sums in ("pulls", "reward"):
        before, after = (np.bincount(each.arm.astype(int), getattr(each, sums)) for each in (cells, total))
        assert after == pytest.approx(before)
