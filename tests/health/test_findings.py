"""Findings on traffic that goes through score and respond: each fault, its repair, and its innocent twin."""

import pytest

from models_app.catalog.arms import change_arm
from models_app.core import clock
from models_app.health.report import model_health
from models_app.ledger.waves import begin_wave
from models_app.models import AlgorithmModel
from models_app.schemas.models import ArmChange
from models_app.schemas.traffic import OutcomeRequest, ScoreRequest
from models_app.serving.respond import respond_many
from models_app.serving.score import score
from models_app.tasks import note_sweep
from tests.refreshing import refresh_health
from tests.simulated import EVEN, HOUR, bandit, decide, report, serve
from tests.support import wait_out_silence

DAY = 24 * HOUR


@pytest.fixture(autouse=True)
def worker(db):
    note_sweep("refresh")


def health(model, later=30):
    with clock.shifted(later):
        refresh_health(model)
        return model_health(AlgorithmModel.objects.get(pk=model.pk))


def found(model, later=30):
    return {finding.code: finding for finding in health(model, later).findings}


def decide_for(model, customers):
    return score(model.key, [ScoreRequest.parse({"customerId": customer}) for customer in customers])


def send(model, outcomes):
    keyed = [{"modelKey": model.key, "idempotencyKey": n, **outcome} for n, outcome in enumerate(outcomes)]
    respond_many([OutcomeRequest.parse(outcome) for outcome in keyed])


def test_a_model_with_every_arm_retired_has_nothing_to_serve(api):
    model = bandit(
        arms={"a": {"status": "retired"}, "b": {"status": "retired", "pulls": 9, "totalReward": 3}}
    )
    assert found(model)["nothing_to_serve"].repair.values == {"offerId": "b"}
    api.patch(model="shop", status="paused")
    assert found(model)["nothing_to_serve"].severity == "critical"
    api.patch(model="shop", status="archived")
    assert not found(model)
    api.patch(model="shop", status="active")
    change_arm(model=model, offer_id="b", body=ArmChange.parse({"status": "active"}), actor="test")
    assert not found(model)


def test_an_arm_whose_dates_are_over_is_not_called_retired():
    finding = found(bandit(arms={"a": {"endsAt": "2001-01-01T00:00Z"}}))["nothing_to_serve"]
    assert ("Change an arm's dates" in finding.message, finding.repair.action) == (True, "edit_offer")


def test_an_arm_that_requests_always_leave_out_is_mentioned_until_one_does_not():
    model = bandit(**EVEN)
    decide(model, 300, offerIds=["a", "b"])
    assert found(model, later=0)["never_eligible"].offer_id == "c"
    decide(model, 1)
    assert not found(model)


def test_an_arm_that_was_just_added_is_not_called_ineligible(api):
    model = bandit(**EVEN)
    decide(model, 300)
    api.post("arms", model="shop", offerId="d")
    assert not found(model)


@pytest.mark.parametrize("offer", [{"offerId": "a"}, {}])
def test_purchases_under_other_ids_than_were_scored_are_unmatched(offer):
    model = bandit(**EVEN)
    decide_for(model, [f"guest-{n}" for n in range(100)])
    send(model, [{"customerId": f"member-{n}", "outcome": "convert", **offer} for n in range(50)])
    assert found(model)["outcomes_unmatched"].severity == "critical"


def test_outcomes_from_before_a_model_scored_are_not_unmatched():
    model = bandit(**EVEN)
    send(model, [{"customerId": n, "offerId": "a", "reward": n % 2} for n in range(50)])
    assert not found(model)
    decide(model, 100)
    assert not found(model, later=5)
    assert list(found(model)) == ["outcomes_gap"]  # once their waits are over


@pytest.mark.parametrize(("visits", "mixed"), [(4, True), (1, False)])
def test_successes_by_customers_who_saw_several_offers_are_mixed(api, visits, mixed):
    model = bandit(**EVEN)
    decide_for(model, list(range(60)) * visits)
    send(model, [{"customerId": n, "outcome": "convert"} for n in range(40)])
    assert list(found(model, later=5)) == ["mixed_exposure"] * mixed
    if mixed:
        api.patch(model="shop", config=found(model, later=5)["mixed_exposure"].repair.values)
        assert not found(model, later=5)


@pytest.mark.parametrize(("price_of_b", "ignored"), [(200, True), (12, False)])
def test_amounts_that_rank_the_arms_differently_are_pointed_out(price_of_b, ignored):
    model = bandit(arms="ab", **EVEN)
    decisions = decide(model, 400)
    for offer, step, price in (("a", 3, 10), ("b", 8, price_of_b)):
        report(
            [d for d in decisions if d["offerId"] == offer][::step], outcome="convert", conversionValue=price
        )
    wait_out_silence()
    assert list(found(model)) == ["amounts_ignored"] * ignored


def test_one_giant_order_is_found_however_old_and_is_cleared_by_its_retraction(api):
    model = bandit(arms="ab", rewardType="continuous", **EVEN)
    for days_ago in (20, 3, 0):
        with clock.shifted(-days_ago * DAY):
            decisions = decide(model, 100)
            report(decisions[::4], reward=50)
            if days_ago == 20:
                giant = decisions[1]
                report([giant], reward=100_000)
    wait_out_silence()
    finding = found(model)["outlier_reward"]
    assert finding.offer_id == giant["offerId"]
    assert finding.repair.values == {"recommendationIds": [giant["recommendationId"]]}
    api.post("retractions", model="shop", **finding.repair.values)
    assert not found(model)


def test_an_ordinary_order_is_no_outlier_even_as_an_arms_only_one():
    model = bandit(arms="ab", rewardType="continuous", **EVEN)
    report(decide(model, 30, offerIds=["a"]), reward=50)
    report(decide(model, 1, offerIds=["b"]), reward=400)
    assert not found(model)


@pytest.mark.parametrize("config", [{"rewardWaitSeconds": None}, {"requireImpression": True}])
@pytest.mark.parametrize("dismissed", [0, 9])
def test_a_model_whose_decisions_mostly_never_count_names_no_winner_and_no_lift(config, dismissed):
    model = bandit(arms="ab", **EVEN, **config)
    decisions = decide(model, 900)
    report(decisions[::10], outcome="click")
    if dismissed:
        report([d for d in decisions[1::10] if d["offerId"] == "a"][:dismissed], outcome="dismiss")
    seen = health(model)
    assert [finding.code for finding in seen.findings] == ["only_successes"]
    assert (seen.verdict.state, seen.lift) == ("undecided", None)


@pytest.mark.parametrize(("answered", "codes"), [(100, []), (30, ["only_successes"])])
def test_amounts_that_are_all_positive_are_suspect_only_if_most_decisions_go_uncounted(answered, codes):
    model = bandit(**EVEN, rewardWaitSeconds=None, rewardType="continuous")
    report(decide(model, 100)[-answered:], reward=7)
    assert list(found(model)) == codes


def test_decisions_that_nobody_saw_are_rightly_uncounted():
    model = bandit(**EVEN, requireImpression=True)
    seen = decide(model, 900)[::4]
    report(seen, outcome="impression")
    report(seen[::5], outcome="click")
    wait_out_silence()
    assert not found(model)


def test_a_list_that_is_not_reported_yet_is_not_uncounted():
    model = bandit(**EVEN, rewardWaitSeconds=None)
    first = decide(model, 200)
    report(first[::2], outcome="click")
    report(first[1::2], outcome="dismiss")
    assigned(model, "second", 900)
    assert not found(model)


def test_rejections_are_cleared_by_good_outcomes_and_calmed_by_time():
    model = bandit()
    decisions = decide(model, 100)
    report(decisions, outcome="clik")
    assert found(model)["outcomes_rejected"].severity == "critical"
    assert found(model, later=HOUR)["outcomes_rejected"].severity == "warning"
    report(decisions[:10], outcome="click")
    assert not found(model)
    report(decisions[:1], outcome="clik")
    assert not found(model)
    report(decisions[:5], outcome="clik")
    assert "outcomes_rejected" in found(model)


def test_late_outcomes_are_cleared_once_outcomes_are_in_time(api):
    model = bandit(attributionSeconds=60)
    with clock.shifted(-600):
        decisions = decide(model, 60)
    report(decisions[:30], outcome="click")
    api.patch(model="shop", config={"attributionSeconds": 180})
    finding = found(model)["outcomes_late"]
    assert "took up to 10 minutes. The window is now 3 minutes." in finding.message
    api.patch(model="shop", config=finding.repair.values)
    assert not found(model)
    report(decisions[30:], outcome="click")
    assert not found(model)


def assigned(model, name, count):
    begin_wave(model, name, count)
    return decide(model, count)


def test_a_list_has_its_attribution_window_to_be_reported_in():
    model = bandit(**EVEN)
    assigned(model, "first", 2100)
    assert not found(model, later=DAY)
    assert list(found(model, later=8 * DAY)) == ["no_rewards"]


def test_a_list_that_waits_for_its_clicks_is_no_outage_but_live_silence_is():
    model = bandit(**EVEN)
    with clock.shifted(-HOUR):
        report(assigned(model, "first", 300)[::4], outcome="click")
    assigned(model, "second", 300)
    assert not found(model, later=HOUR)
    serve(model, {}, 600, hours_ago=-2)
    assert list(found(model, later=DAY)) == ["outcomes_gap"]


def test_nightly_uploads_raise_no_alarm_until_one_is_missed(monkeypatch):
    monkeypatch.setattr("models_app.health.arrivals._SAMPLE", 20)
    model = bandit(**EVEN)
    day = [d for hours_ago in (47, 36, 25) for d in serve(model, {}, 200, hours_ago)]
    with clock.shifted(-DAY):
        report(day[::4], outcome="click")
    for hours_ago in (23, 12, 1):
        serve(model, {}, 200, hours_ago)
    assert not found(model, later=2 * HOUR)
    assert found(model, later=14 * HOUR)["outcomes_gap"].severity == "critical"
