from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.traffic import Scenario, warnings
from models_app.core.clock import SECOND
from models_app.core.inference.findings import (
    Finding,
    History,
    ReceiptCounts,
    current_findings,
    ledger_findings,
)
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.core.settings import Settings
from tests.core.inference.ledgers import decisions_of, shuffled, standing_of

NO_WAIT = {"rewardWaitSeconds": None}


def now(pulls, rewards, *, receipts=None, decided=False, **config):
    rules = Settings.from_json({name: value for name, value in config.items() if name != "policy"}).rules()
    found = current_findings(
        standing_of(pulls, rewards, **config), rules, receipts or ReceiptCounts(), [], decided=decided
    )
    return {finding.code: finding for finding in found}


def history_of(periods, *, later=3600, config=None, **changes):
    """`periods` are decisions that follow each other. The look comes `later` seconds after the last."""
    summaries = [PeriodSummary.of(period, 0.1) for period in periods]
    total, config = PeriodSummary.total(summaries), Settings.from_json(config or {})
    counts = total.select(periods[0].keys)
    responded = [period.time[period.responded].max(initial=0) for period in periods]
    history = History(
        standing=standing_of(
            counts[PeriodSum.PULLS], counts[PeriodSum.REWARD], opening=False, rewardType=config.reward_type
        ),
        rules=config.rules(),
        total=total,
        periods=summaries,
        starts=np.array([period.time[0] for period in periods]),
        ends=np.array([period.time[-1] + 1 for period in periods]),
        now=int(periods[-1].time[-1]) + later * SECOND,
        last_outcome=int(max(responded)),
    )
    return replace(history, **changes)


def ledger(periods, **options):
    return {finding.code: finding for finding in ledger_findings(history_of(periods, **options))}


def two_arms(*successes):
    """Periods of 250 decisions an arm, with these successes."""
    return [
        decisions_of(*shuffled([(250, a), (250, b)], seed=index), first=500 * index)
        for index, (a, b) in enumerate(successes)
    ]


def test_high_epsilon_on_heavy_traffic_is_priced():
    finding = now([5000, 5000], [500, 1500], epsilon=0.2, decayRate=0)["epsilon_high"]
    assert "about 20 successes per 1,000 decisions, or 6.7%" in finding.message
    assert Finding.from_dict(asdict(finding)) == finding


@pytest.mark.parametrize(("pulls", "epsilon", "decay"), [(4999, 0.5, 0), (5000, 0.19, 0), (5000, 0.5, 0.001)])
def test_epsilon_is_not_high_on_light_traffic_or_once_decayed(pulls, epsilon, decay):
    assert not now([5000, pulls], [500, 1500], epsilon=epsilon, decayRate=decay)


@pytest.mark.parametrize(
    ("code", "pulls", "rewards", "config"),
    [
        ("epsilon_high", [5000, 5000], [500, 1500], {"epsilon": 0.5, "minEpsilon": 0.3}),
        ("epsilon_high", [5000, 5000], [500, 1500], {"policy": "auto", "minEpsilon": 0.3}),
        ("exploration_collapsed", [50_000, 60], [2500, 2], {"minEpsilon": 0}),
        ("exploration_collapsed", [50_000, 5], [2500, 0], {}),
        ("exploration_collapsed", [2000, 1], [100, 0], {"epsilon": 0}),
        ("decay_too_fast", [2000, 40], [100, 1], {"decayRate": 0.1}),
        ("only_successes", [40, 25], [40, 25], NO_WAIT),
        ("only_successes", [40, 25], [40, 25], {"requireImpression": True}),
    ],
)
def test_a_finding_about_settings_is_cleared_by_its_own_repair(code, pulls, rewards, config):
    repair = now(pulls, rewards, **config)[code].repair
    assert code not in now(pulls, rewards, **config | repair.values)


def test_little_exploration_is_fine_once_every_arm_is_known_or_ruled_out():
    assert not now([50_000, 2000], [2500, 60], minEpsilon=0)
    assert not now([50_000, 20], [45_000, 0], minEpsilon=0)


def test_a_new_arm_that_is_about_to_be_tried_is_not_starved():
    assert not now([50_000, 0], [2500, 0])


def test_a_starved_arm_is_named_with_a_start_that_gets_it_served():
    finding = now([50_000, 900, 3], [2500, 30, 0])["starved_arm"]
    assert finding.offer_id == "c"
    assert finding.repair.values == {"offerId": "c", "prior": {"alpha": 6.0, "beta": 94.0}}


def test_decay_is_not_too_fast_by_default_or_with_a_winner():
    assert not now([20_000, 120, 110], [1000, 5, 4])
    assert not now([2000, 400], [1000, 4], decayRate=0.1, decided=True)


def test_thousands_of_pulls_without_a_reward_are_critical():
    assert now([1500, 1500], [0, 0])["no_rewards"].severity == "critical"
    assert not now([500, 500], [0, 0])
    assert not now([1500, 1500], [1, 0])


def test_decisions_that_never_became_pulls_can_also_lack_rewards():
    periods = [replace(period, counted=period.responded) for period in two_arms(*[(0, 0)] * 4)]
    assert "2,000 decisions" in ledger(periods, config=NO_WAIT)["no_rewards"].message
    assert not ledger([replace(period, due=~period.counted) for period in periods])


def test_successes_alone_are_fine_while_silence_counts_or_failures_come():
    assert not now([40, 25], [40, 25])
    assert not now([40, 25], [30, 25], **NO_WAIT)


@pytest.mark.parametrize(("code", "kind"), [("outcomes_rejected", "rejected"), ("outcomes_late", "late")])
def test_many_bad_receipts_are_a_finding_and_a_few_are_not(code, kind):
    def codes(recorded, bad):
        receipts = ReceiptCounts(recorded=recorded, ignored=bad * (kind == "late"), **{kind: bad})
        return list(now([100, 100], [5, 9], receipts=receipts))

    assert codes(200, 50) == [code]
    assert codes(10_000, 50) == codes(5, 3) == []


def test_a_gap_is_given_with_its_start_and_end_and_not_as_a_shift():
    periods = two_arms((50, 50), (50, 50), (0, 0), (0, 0), (50, 50))
    periods[1].responded[-1] = periods[4].responded[0] = True
    (finding,) = ledger(periods).values()
    assert "1,000 decisions from 1970-01-01 00:16:40 UTC to 1970-01-01 00:33:19 UTC" in finding.message
    assert finding.repair.values == {
        "from": "1970-01-01T00:16:40.000000Z",
        "to": "1970-01-01T00:33:19.000000Z",
    }
    periods[2:4] = [
        replace(period, counted=~period.counted, retracted=period.counted) for period in periods[2:4]
    ]
    assert not ledger(periods)


def test_a_gap_that_goes_on_is_critical_unless_outcomes_are_only_slow():
    periods = two_arms((50, 50), (50, 50), (0, 0))
    assert ledger(periods)["outcomes_gap"].severity == "critical"
    assert not ledger(periods, later=1, last_outcome=1495 * SECOND)
    assert not ledger(periods, later=1, last_outcome=1499 * SECOND, delay=500 * SECOND)


def test_silence_is_no_gap_where_outcomes_are_rare():
    assert not ledger(two_arms(*[(1, 1)] * 12, (0, 0), (0, 0), *[(1, 1)] * 12))


def test_an_arm_that_is_chosen_and_never_shown_is_a_mismatch():
    arm, reward = shuffled([(500, 0), (500, 50), (500, 50)])
    finding = ledger([decisions_of(arm, reward, counted=arm > 0)])["allocation_mismatch"]
    assert finding.offer_id == "a"
    assert "500 of the latest 1,500 decisions (33%) but has 0 of their 1,000 pulls" in finding.message


def test_decisions_lost_evenly_are_no_mismatch():
    arm, reward = shuffled([(500, 50), (500, 50), (500, 50)])
    assert not ledger([decisions_of(arm, reward, counted=np.arange(1500) % 3 == 0)])


@pytest.mark.parametrize("epsilon", [1, 0.01])
def test_an_arm_with_none_where_a_third_was_expected_is_a_mismatch(epsilon):
    arm, reward = shuffled([(0, 0), (500, 50), (500, 50)])
    assert (
        ledger([decisions_of(arm, reward, epsilon=np.full(1000, epsilon))])["allocation_mismatch"].offer_id
        == "a"
    )


def test_an_arm_that_was_ineligible_or_retracted_is_no_mismatch():
    left_out = decisions_of(*shuffled([(0, 0), (500, 50), (500, 50)]), eligible=[[False, True, True]])
    assert list(ledger([left_out])) == ["never_eligible"]
    arm, reward = shuffled([(500, 50), (500, 50), (500, 50)])
    assert not ledger([decisions_of(arm, reward, counted=arm > 0, retracted=arm == 0)])


@pytest.mark.parametrize("policy", ["epsilon_greedy", "thompson_bandit", "auto"])
@pytest.mark.slow
def test_a_healthy_model_rarely_shows_a_warning(policy):
    base = Scenario(policy, rates=(0.04, 0.05, 0.06), decisions=10_000)
    scenarios = [base, replace(base, revenue=True, delay=1000, wait=200)]
    looks = [look for scenario in scenarios for look in warnings(scenario, 3, seed=0, every=1000)]
    assert sum(map(bool, looks)) < 0.05 * len(looks)
