"""`finishWhen.decisions` waits for the outcomes of the decisions that it counts."""

import csv

import pytest
from django.core.management import call_command

from tests.finishing.test_rule import sweep
from tests.learning.test_heavy_visitors import crowd, flood, refreshed
from tests.simulated import EVEN, report
from tests.support import pass_time, wait_out_silence

HOUR, DAY = 3600, 86_400


@pytest.fixture(params=["assigned", "scored"])
def mail(request, api, tmp_path):
    """Gives offers to a wave of 200 customers. Returns the decisions of those who got the offer b."""

    def mail(wave):
        if request.param == "scored":
            return [each for each in api.score_many(200) if each["offerId"] == "b"]
        customers, sent = tmp_path / f"{wave}.csv", tmp_path / f"send-{wave}.csv"
        customers.write_text("customerId\n" + "".join(f"{wave}-{number}\n" for number in range(200)))
        call_command("assign", str(customers), "--model", "m", "--output", str(sent))
        rows = csv.DictReader(sent.read_text(encoding="utf-8-sig").splitlines())
        return [row for row in rows if row["offerId"] == "b"]

    return mail


def test_each_wave_of_a_mailing_is_awaited_until_its_clicks_are_uploaded(api, mail, tmp_path):
    api.create(finishWhen={"decisions": 400}, **EVEN)
    for wave in ("first", "second"):
        rows, clicks = mail(wave), tmp_path / f"clicks-{wave}.csv"
        pass_time(DAY)
        assert not sweep()
        clicks.write_text("recommendationId\n" + "".join(f"{row['recommendationId']}\n" for row in rows[:15]))
        call_command("respond", str(clicks), "--model", "m", "--outcome", "click")
        assert not sweep()
        wait_out_silence()

        assert sweep() == (wave == "second")

    assert (api.get()["shippedOffer"], api.get()["result"]["decisions"]) == ("b", 400)


def test_link_scanners_do_not_end_a_mailing_and_readers_are_waited_for(api, mail):
    api.create(finishWhen={"decisions": 200}, **EVEN)
    rows = mail("only")
    pass_time(20)
    report(rows[:5], outcome="click")
    for row, quiet in zip(rows[5:], [HOUR - 60, HOUR - 60, 1.9 * HOUR], strict=False):
        pass_time(quiet)
        assert not sweep()
        api.respond(row)
    pass_time(3.8 * HOUR)
    assert not sweep()

    pass_time(0.1 * HOUR)  # it has now been quiet for as long as the last click took

    assert sweep()


@pytest.mark.parametrize("trial", [None, "ignored", "clicked"])
def test_neither_an_old_trial_nor_a_first_click_ends_a_mailing(api, mail, trial):
    api.create(finishWhen={"decisions": 200}, **EVEN)
    if trial:
        decision = api.score()
        if trial == "clicked":
            api.respond(decision)
        pass_time(8 * DAY)
    rows = mail("only")
    pass_time(60)
    assert not sweep()

    api.respond(rows[0])
    pass_time(DAY)

    assert not sweep()


def test_a_model_without_a_reward_is_awaited_from_the_decision_that_reached_its_length(api):
    api.create(attributionSeconds=2 * DAY, finishWhen={"decisions": 120})
    for _ in range(4):
        api.score_many(50)
        pass_time(DAY - 60)
        assert not sweep()

    pass_time(121)

    assert sweep()


@pytest.mark.parametrize(
    ("batches", "size", "gap", "clicks", "delay"),
    [(1, 300, 0, 10, 2), (5, 60, 120, 1, 2), (8, 100, 540, 1, 30)],
    ids=["in bulk", "with few clicks", "busy, with late rewards"],
)
def test_web_traffic_finishes_a_wait_after_its_length(api, batches, size, gap, clicks, delay):
    api.create(finishWhen={"decisions": batches * size}, **EVEN)
    for _ in range(batches):
        pass_time(gap)
        decisions = api.score_many(size)
        pass_time(delay)
        report(decisions[:clicks], outcome="click")

    wait_out_silence()

    assert sweep()


def test_a_mailing_that_nobody_answers_ends_with_its_attribution_window(api, mail):
    api.create(attributionSeconds=2 * DAY, finishWhen={"decisions": 50})
    mail("only")
    pass_time(2 * DAY - 60)
    assert not sweep()

    pass_time(61)

    assert sweep()
    assert (api.get()["shippedOffer"], api.get()["result"]["expectedLoss"]) == ("a", None)


def test_the_decisions_of_retired_arms_count(api, monkeypatch):
    monkeypatch.setattr("models_app.catalog.older_arms._NEWEST_RETIRED", 1)
    api.create({"old": {"pulls": 1000}, "newer": {}, "a": {}}, finishWhen={"decisions": 30})
    for offer in ("old", "newer", "a"):
        assert not sweep()
        api.score_many(10, offerIds=[offer])
        api.patch(f"arms/{offer}", status="active" if offer == "a" else "retired")
        wait_out_silence()

    assert sweep()
    assert api.get()["result"]["decisions"] == 30


def test_a_heavy_visitors_decisions_are_not_in_the_result_and_spend_no_limit(api):
    api.create(["good", "bad"], finishWhen={"decisions": 500}, **EVEN)
    crowd()
    flood([{}] * 300)
    refreshed(api)

    assert api.post("finish")["result"]["decisions"] == 300
    assert api.patch(status="active")["config"]["finishWhen"] == {"decisions": 500}


def test_score_and_health_plan_with_the_decisions_of_retired_arms(api, shop):
    arms = {"a": {"pulls": 9000, "totalReward": 300}, "b": {"pulls": 300, "totalReward": 7}, "old": {}}
    api.create(arms, modelType="auto", finishWhen={"decisions": 1010})
    shop.visit([{"offerIds": ["old"]}] * 1000, lambda *_: 0.03, zeros=False)
    wait_out_silence()
    api.patch("arms/old", status="retired")
    shop.fit()

    in_health = {arm["offerId"]: arm["probability"] for arm in api.get("health")["arms"]}

    assert shop.chances()["b"] == pytest.approx(in_health["b"])
    assert in_health["b"] < 0.05  # ten decisions are too few to try it again
