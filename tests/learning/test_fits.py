"""The fit as score, repairs and the worker meet it."""

from unittest.mock import Mock

import pytest

from models_app.catalog import fit_cache
from models_app.catalog.due import note_change
from models_app.core.evidence import storage
from models_app.models import Diagnosis, Fit
from tests.refreshing import run_worker
from tests.support import pass_time


def rates(**chances):
    return lambda _, offer: chances[offer]


def is_fitted_again():
    before = list(Fit.objects.values_list("fitted_at"))
    assert run_worker() == 1
    return list(Fit.objects.values_list("fitted_at")) != before


def test_an_arm_is_not_judged_by_the_visitors_whom_only_it_may_see(api, shop):
    api.create(modelType="auto", minEpsilon=1)
    for _ in range(3):
        requests = [{}, {"offerIds": ["b"]}, {"offerIds": ["b"]}, {"offerIds": ["b"]}] * 200
        shop.visit(requests, lambda request, offer: 0.02 if request else {"a": 0.2, "b": 0.4}[offer])
    api.patch(config={"minEpsilon": 0.01})
    assert shop.chances()["a"] > 0.9  # the plain counts mislead
    insights = shop.fit()
    assert shop.chances()["b"] > 0.9
    assert insights.best.offer_id == "b"
    assert min(insights.stratum_levels) < 1 < max(insights.stratum_levels)
    api.patch(status="paused")
    assert api.score()["offerId"] == "b"


def test_the_worker_fits_only_what_changed_and_score_reads_a_fit_once(api, shop, monkeypatch):
    api.create(modelType="auto")
    shop.visit([{}] * 200, rates(a=0.1, b=0.5))
    assert is_fitted_again()
    with shop.later(5):
        note_change(Fit.objects.get().pk)
        assert not is_fitted_again()
        monkeypatch.setattr(fit_cache, "_cache", fit_cache._Cache())  # as in a process without the worker
        read = Mock(wraps=storage.from_bytes)
        monkeypatch.setattr(storage, "from_bytes", read)
        for _ in range(2):
            decision = api.score()
        assert read.call_count == 1
        api.respond(decision)
        assert is_fitted_again()


@pytest.mark.parametrize(
    "edit",
    [
        lambda api: api.post("reset-learning"),
        lambda api: api.post("reset-offer", offerId="a"),
        lambda api: api.post("reset-offer", offerId="a", prior={"alpha": 5, "beta": 5}),
        lambda api: api.post("arms", offerId="c"),
        lambda api: api.post("retractions", offerIds=["a"]),
        lambda api: api.post("restore", snapshotId=api.get("snapshots")["data"][0]["id"]),
        lambda api: api.patch(config={"personalizeBy": ["device"]}),
    ],
)
def test_an_edit_of_what_a_fit_reads_brings_a_new_fit(api, shop, edit):
    api.create(modelType="auto")
    shop.visit([{}] * 50, rates(a=0.1, b=0.5))
    run_worker()
    edit(api)
    assert is_fitted_again()


def test_without_a_worker_the_live_counts_go_on_teaching(api, shop):
    api.create(modelType="auto")
    shop.visit([{}] * 200, rates(a=0.3, b=0.1))
    shop.fit()
    assert shop.chances()["a"] > 0.9
    with shop.later(60):
        shop.upload([("b", 1)] * 100)
        assert shop.chances()["b"] > 0.9


def test_a_wave_that_is_not_reported_yet_teaches_nothing(api, shop):
    api.create(modelType="auto")
    wave = api.score_many(1000)
    pass_time(86_400)
    clicked = (d for d in wave if shop.rng.random() < {"a": 0.05, "b": 0.12}[d["offerId"]])
    shop.send([{"recommendationId": d["recommendationId"], "outcome": "click"} for d in clicked])
    insights, before = shop.fit(), shop.chances()["b"]
    assert before > 0.9
    assert insights.delays.within(0.5) == pytest.approx(86_400, rel=0.01)
    for _ in range(3):
        api.score_many(1000)
    pass_time(4 * 86_400)
    assert api.counts()["b"][1] / api.counts()["b"][0] < api.counts()["a"][1] / api.counts()["a"][0]
    assert shop.chances()["b"] > 0.8
    shop.fit()
    assert shop.chances()["b"] == pytest.approx(before, abs=0.01)


def test_a_reset_and_a_retraction_reach_score_at_once_and_then_the_fit(api, shop):
    api.create(modelType="auto", minEpsilon=0.02)
    shop.visit([{}] * 400, rates(a=0.1, b=0.3))
    bots = [f"bot-{number}" for number in range(100)]
    shop.visit([{"customerId": bot, "offerIds": ["a", "b"]} for bot in bots] * 10, rates(a=1, b=0))
    shop.fit()
    assert shop.chances()["a"] > 0.9
    api.post("retractions", customerIds=bots)
    assert shop.chances()["b"] > 0.9
    shop.fit()
    assert shop.chances()["b"] > 0.9
    api.post("reset-learning")
    assert shop.chances() == {"a": 0.5, "b": 0.5}
    shop.fit()
    assert shop.chances() == {"a": 0.5, "b": 0.5}


def test_a_new_arm_is_tried_before_the_next_fit(api, shop):
    api.create(modelType="auto")
    shop.visit([{}] * 1000, rates(a=0.05, b=0.06))
    shop.fit()
    api.post("arms", offerId="c")
    assert shop.chances()["c"] > 0.1


def test_an_opening_balance_and_a_prior_count(api, shop):
    arms = {"a": {"pulls": 5000, "totalReward": 100}, "b": {"pulls": 5000, "totalReward": 200}}
    api.create(arms, modelType="auto")
    assert shop.fit().estimates == pytest.approx([0.02, 0.04], rel=0.06)
    api.post("arms", offerId="c", prior={"alpha": 100, "beta": 900})
    assert shop.fit().estimates[2] == pytest.approx(0.09, abs=0.01)


def test_a_failed_fit_is_stored_and_leaves_the_last_in_use(api, shop, monkeypatch):
    api.create(modelType="auto")
    shop.visit([{}] * 200, rates(a=0.1, b=0.5))
    shop.fit()
    stored = bytes(Fit.objects.get().evidence)
    shop.visit([{}] * 10, rates(a=0.1, b=0.5))
    with monkeypatch.context() as broken:
        broken.setattr("models_app.learning.fits.fit", lambda _: 1 / 0)
        shop.fit()
    assert Diagnosis.objects.get().errors == {"fit": "ZeroDivisionError: division by zero"}
    assert bytes(Fit.objects.get().evidence) == stored
    assert shop.chances()["b"] > 0.9
    with shop.later(31):
        assert is_fitted_again()
        assert Diagnosis.objects.get().errors == {}
    Fit.objects.update(evidence=b"damaged", fitted_at=1)
    assert shop.chances()["b"] > 0.9


@pytest.mark.parametrize("policy", ["epsilon_greedy", "thompson_bandit", "auto"])
def test_one_giant_order_moves_no_policy(api, shop, policy):
    api.create(modelType=policy, rewardType="continuous")
    for offer, every in (("a", 2), ("b", 10)):
        shop.upload([(offer, (50 + n % 7) * (n % every == 0)) for n in range(400)])
    shop.fit()
    shop.upload([("b", 1e6)])
    assert shop.chances()["a"] > 0.9
    insights = shop.fit()
    assert shop.chances()["a"] > 0.9
    assert insights.beyond_cap == pytest.approx([0, 1e6 - insights.cap])
    assert api.counts()["b"][1] > 1e6
    api.patch(config={"rewardCap": None})
    assert shop.fit().estimates.argmax() == 1


def test_a_fixed_cap_is_exact(api, shop):
    api.create(rewardType="continuous", rewardCap=10, epsilon=0)
    amounts = [("a", 4), ("a", 30), ("a", 11), ("a", -50), ("b", 2)]
    shop.upload(amounts)
    shop.fit()
    assert api.score()["score"] == pytest.approx((4 + 10 + 10 - 10) / 4)


def test_only_an_arm_that_moves_against_the_others_is_a_shift(api, shop):
    api.create("abc", epsilon=1, decayRate=0)
    shop.visit([{}] * 1000, rates(a=0.6, b=0.4, c=0.4))
    shop.visit([{}] * 1000, rates(a=0.3, b=0.2, c=0.2))
    assert shop.fit().shifts == []
    shop.visit([{}] * 1000, rates(a=0.05, b=0.3, c=0.3))
    shift = shop.fit().shifts[0]
    assert (shift.offer_id, shift.factor < 0.5) == ("a", True)


def test_an_upload_that_is_sorted_by_offer_is_no_change_over_time(api, shop):
    api.create(modelType="auto")
    for offer, every in (("a", 20), ("b", 2)):
        shop.upload([(offer, int(n % every == 0)) for n in range(700)])
    assert shop.fit().estimates == pytest.approx([0.05, 0.5], abs=0.02)
