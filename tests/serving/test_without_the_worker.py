"""Simulated visitors of a model with default settings, of whom only the clicks are reported.

The worker is away for some or all of the time. If a miss counted later than a click, the arm that was being
served would then look ever better.
"""

from collections import Counter
from types import SimpleNamespace

import pytest
from numpy.random import default_rng

from models_app.catalog.live import read_arms
from models_app.models import AlgorithmModel
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
from tests.refreshing import run_worker
from tests.simulated import report
from tests.support import pass_time, wait_out_silence

pytestmark = pytest.mark.slow

RATES = {"a": 0.04, "b": 0.05, "c": 0.08}
A_SECOND = 100  # decisions


def play(api, rng, seconds, *, worker, model="m"):
    """Gives the offers that were served."""
    offers = []
    for second in range(seconds):
        decisions = api.score_many(A_SECOND, model)
        offers += [decision["offerId"] for decision in decisions]
        if clicked := [each for each in decisions if rng.random() < RATES[each["offerId"]]]:
            report(clicked, outcome="click")
        pass_time(1)
        if worker and second % 3 == 2:
            run_worker()
    return offers


def estimates(api):
    return [arm["estimate"] or 0 for arm in api.get("health")["arms"]]


def test_with_no_worker_every_overdue_decision_is_a_pull_and_auto_finds_the_best(api):
    shares = []
    for run in range(3):
        api.create(RATES.keys(), key=f"m{run}", modelType="auto")
        offers = play(api, default_rng(run), 90, worker=False, model=f"m{run}")
        shares.append(offers.count("c") / 9000)
        wait_out_silence()
        assert {offer: pulls for offer, (pulls, _) in api.counts(f"m{run}").items()} == Counter(offers)
    assert sum(shares) / 3 >= 0.85


@pytest.mark.parametrize("policy", ["thompson_bandit", "epsilon_greedy"])
def test_the_textbook_policies_choose_exactly_the_same_with_and_without_a_worker(api, monkeypatch, policy):
    runs = []
    for worker in (True, False):
        # The clock stands still between steps, so that the same decisions are overdue in both runs.
        with monkeypatch.context() as patch:
            patch.setattr(
                "models_app.core.clock.time", SimpleNamespace(time_ns=lambda: 1_800_000_000 * 10**9)
            )
            patch.setattr("models_app.serving.score._generator", lambda rng=default_rng(1): rng)  # noqa: B008
            api.create(RATES.keys(), key=f"m-{worker}", modelType=policy)
            runs.append(play(api, default_rng(2), 40, worker=worker, model=f"m-{worker}"))
    assert runs[0] == runs[1]


@pytest.mark.parametrize("seed", range(3))
def test_while_the_worker_is_away_for_45_seconds_no_estimate_runs_away(api, seed):
    api.create(RATES.keys(), modelType="auto")
    rng = default_rng(seed)
    play(api, rng, 15, worker=True)
    for _ in range(9):
        play(api, rng, 5, worker=False)
        assert max(estimates(api)) <= 0.12


def test_clicks_that_follow_the_last_fit_are_set_against_the_decisions_that_it_left_out(api):
    api.create("a", modelType="auto")
    report(api.score_many(100)[-5:], outcome="click")
    pass_time(60)
    burst = api.score_many(1000)
    run_worker()
    pass_time(45)
    report(burst[::20], outcome="click")
    assert estimates(api) == [pytest.approx(0.05, abs=0.01)]


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_that_was_met_while_the_worker_was_away_ships_the_best_offer(api, seed):
    api.create(RATES.keys(), modelType="auto", finishWhen={"decisions": 5000})
    rng = default_rng(seed)
    play(api, rng, 6, worker=True)
    play(api, rng, 45, worker=False)
    wait_out_silence()  # the length counts pulls
    assert api.get()["status"] == "active"
    run_worker()
    model = api.get()
    assert (model["shippedOffer"], model["result"]["decisions"]) == ("c", 5100)


UNEQUAL = {"a": {"pulls": 500, "totalReward": 50}, "b": {"pulls": 500, "totalReward": 25}}


@pytest.mark.parametrize("is_fitted", [True, False], ids=["fitted since", "scored since the fit"])
def test_the_first_click_of_a_mailing_does_not_make_failures_of_the_rest(api, is_fitted):
    api.create(UNEQUAL, modelType="auto")
    run_worker()
    pass_time(120)
    mailing = [each for _ in range(5) for each in api.score_many(1000)]
    for _ in range(2 * is_fitted):
        run_worker()
        pass_time(60)
    api.respond(next(each for each in mailing if each["offerId"] == "a"))
    assert sum(each["offerId"] == "a" for each in api.score_many(500, dryRun=True)) > 480
    assert api.post("finish")["shippedOffer"] == "a"


def test_a_click_during_a_long_mailing_does_not_change_the_offers_of_its_later_rows(api):
    api.create(UNEQUAL, modelType="auto")
    run_worker()
    (arms,) = read_arms([AlgorithmModel.objects.get().pk]).values()
    for _ in range(5):
        pass_time(20)
        rows = score("m", [ScoreRequest.parse({})] * 1000, counts={arm.id: arm for arm in arms})
        assert sum(row["offerId"] == "a" for row in rows) > 950
        api.respond(rows[0])


def test_an_estimate_says_that_waiting_decisions_set_it_apart_from_the_mean(api):
    api.create("a", modelType="auto")
    report(api.score_many(200)[:50], outcome="click")
    (arm,) = api.get("health")["arms"]
    assert (arm["mean"], arm["estimate"]) == (1, pytest.approx(0.25, abs=0.01))
    assert "still waiting" in arm["estimateNote"]
