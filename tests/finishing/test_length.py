"""`finishWhen.decisions` waits for the outcomes of the decisions that it counts."""

import csv

import pytest
from django.core.management import call_command

from tests.finishing.test_rule import sweep
from tests.learning.test_heavy_visitors import crowd, flood, refreshed
from tests.simulated import EVEN, report
from tests.support import pass_time, wait_out_silence

DAY = 86_400


@pytest.fixture
def mail(api, tmp_path):
    """Assigns a wave of 60 customers. Gives the rows of those who got the offer b."""

    def mail(wave):
        customers, sent = tmp_path / f"{wave}.csv", tmp_path / f"send-{wave}.csv"
        customers.write_text("customerId\n" + "".join(f"{wave}-{number}\n" for number in range(60)))
        call_command("assign", str(customers), "--model", "m", "--output", str(sent))
        rows = csv.DictReader(sent.read_text(encoding="utf-8-sig").splitlines())
        return [row for row in rows if row["offerId"] == "b"]

    return mail


def test_each_wave_of_a_mailing_is_awaited_until_its_clicks_are_in(api, mail):
    api.create(epsilon=1, decayRate=0, finishWhen={"decisions": 120})
    for wave in ("first", "second"):
        rows = mail(wave)
        pass_time(DAY)
        assert not sweep()
        report(rows[:15], outcome="click")
        assert not sweep()
        wait_out_silence()

        assert sweep() == (wave == "second")

    assert (api.get()["shippedOffer"], api.get()["result"]["decisions"]) == ("b", 120)


def test_clicks_that_are_still_coming_are_waited_for(api, mail):
    api.create(epsilon=1, decayRate=0, finishWhen={"decisions": 60})
    for row in mail("only")[:7]:
        api.respond(row)
        pass_time(60)
        assert not sweep()

    pass_time(20 * 60)

    assert sweep()


@pytest.mark.parametrize("assigned", [True, False])
def test_a_mailing_that_nobody_answers_ends_with_its_attribution_window(api, mail, assigned):
    api.create(attributionSeconds=2 * DAY, finishWhen={"decisions": 50})
    mail("only") if assigned else api.score_many(200)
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
