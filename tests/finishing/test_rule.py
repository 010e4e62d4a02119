"""`finishWhen`, and what the webhook hears."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from django.db import OperationalError, connection

from models_app.alerts.delivery import send_alerts
from models_app.core import clock
from models_app.finishing import rule as finishing
from models_app.health import assessments
from models_app.learning.fits import refit
from models_app.models import AlgorithmModel, AuditEntry
from models_app.repairs.resuming import resume_repairs
from models_app.worker import refresh
from tests.refreshing import run_worker
from tests.simulated import report
from tests.support import pass_time, wait_out_silence


def arms(**clicks):
    return {offer: {"pulls": 2000, "totalReward": count} for offer, count in clicks.items()}


def sweep(seconds=60):
    """Runs the worker once, and gives the number of models that it finished."""
    finishes = AuditEntry.objects.filter(action="finish")
    before = finishes.count()
    run_worker(seconds)
    return finishes.count() - before


def tomorrow():
    return clock.iso(clock.utcnow() + timedelta(days=1))


@pytest.mark.parametrize(
    ("rule", "clicks", "ending"),
    [
        ({"expectedLoss": 0.05}, 75, ("expectedLoss", False)),
        ({"expectedLoss": 0.05}, 61, None),
        ({"winner": True}, 75, None),
        ({"winner": True, "expectedLoss": 0.05}, 200, ("winner", True)),
        ({"at": "2020-01-01T00:00:00Z", "winner": True}, 61, ("at", False)),
        ({"decisions": 1}, 200, None),  # an opening balance holds no decisions
    ],
)
def test_the_first_condition_that_is_met_finishes_it_once(api, rule, clicks, ending):
    api.create(arms(a=60, b=clicks), finishWhen=rule)

    assert (sweep(), sweep()) == (bool(ending), 0)

    model = api.get()
    assert (model["result"] and (model["result"]["reason"], model["result"]["proven"])) == ending
    assert model["shippedOffer"] == (ending and "b")


def test_decisions_count_once_their_wait_is_over_and_not_while_paused(api):
    api.create(finishWhen={"decisions": 10})
    api.score_many(9)
    api.patch(status="paused")
    api.score_many(5)
    api.patch(status="active")
    wait_out_silence()
    api.score()
    assert not sweep()

    wait_out_silence()

    assert sweep()
    assert api.get()["result"]["decisions"] == 10


def test_a_deadline_holds_without_traffic_but_waits_for_a_paused_model(api):
    api.create(finishWhen={"at": tomorrow()})
    assert not sweep()
    api.patch(status="paused")

    with clock.shifted(86_401):
        assert not sweep()
        api.patch(status="active")
        assert sweep()

    assert (api.get()["shippedOffer"], api.get()["result"]["expectedLoss"]) == ("a", None)


@pytest.mark.parametrize("policy", ["auto", "epsilon_greedy", "thompson_bandit"])
@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("config", "shipped"),
    [({"control": {"offerId": "c"}, "fallbackOffer": "b"}, "c"), ({"fallbackOffer": "b"}, "b"), ({}, "a")],
)
def test_without_a_reward_the_usual_offer_is_shipped(api, policy, by_hand, config, shipped):
    prior = {"prior": {"alpha": 1, "beta": 1}}
    api.create(
        {offer: {"pulls": 50, **prior} for offer in "abc"} | {"d": {"pulls": 1}}, "m", policy, **config
    )
    assert api.get("health")["best"] is None

    if by_hand:
        api.post("finish")
    else:
        api.patch(config={"finishWhen": {"at": "2020-01-01T00:00:00Z"}})
        assert sweep()

    model = api.get()
    assert (model["shippedOffer"], model["result"]["wasBest"]) == (shipped, False)
    assert model["result"]["expectedLoss"] is None
    assert AuditEntry.objects.get(action="finish").summary.endswith("Nothing had been learned.")


def test_priors_choose_until_they_have_been_tried(api):
    api.create({"a": {"prior": {"alpha": 5, "beta": 95}}, "b": {"prior": {"alpha": 20, "beta": 80}}})

    assert api.post("finish")["shippedOffer"] == "b"


def test_a_campaign_whose_offers_end_at_its_deadline_still_gets_its_result(api):
    end = tomorrow()
    api.create(
        {offer: arm | {"endsAt": end} for offer, arm in arms(a=60, b=200).items()}, finishWhen={"at": end}
    )

    with clock.shifted(86_401):
        assert sweep()

    model = api.get()
    assert (model["shippedOffer"], model["result"]["wasBest"]) == ("b", True)
    assert model["result"]["expectedLoss"] < 0.01


def test_a_copy_from_before_the_finish_does_not_reopen_it(api):
    before = api.create(arms(a=60, b=200), finishWhen={"expectedLoss": 0.05})
    assert sweep()

    assert api.error("PUT", "algorithm-models/m", before | {"name": "Renamed"})["status"] == 409

    assert api.ok("PUT", "algorithm-models/m", api.get() | {"name": "Renamed"})["status"] == "finished"
    assert api.ok("PUT", "algorithm-models/m", api.get() | {"status": "active"})["status"] == "active"


@pytest.mark.parametrize("hours", [2, -5])
def test_a_copys_time_is_compared_as_a_time(api, hours):
    def rewritten(model, **changes):
        moment = datetime.fromisoformat(model["updatedAt"]).astimezone(timezone(timedelta(hours=hours)))
        return model | {"updatedAt": moment.isoformat(timespec="milliseconds"), **changes}

    before = api.create(arms(a=60, b=200))
    before["updatedAt"] = clock.iso(clock.utcnow() - timedelta(seconds=1))
    after = api.post("finish")

    assert api.error("PUT", "algorithm-models/m", rewritten(before))["status"] == 409
    assert "updatedAt" in api.error("PUT", "algorithm-models/m", before | {"updatedAt": "today"})["message"]
    assert api.ok("PUT", "algorithm-models/m", rewritten(after, status="active"))["status"] == "active"


@pytest.mark.parametrize("time", ["", None, "x"])
def test_a_copy_without_a_time_reopens_nothing(api, time):
    before = api.create(arms(a=60, b=200))
    api.post("finish")
    assert api.error("PUT", "algorithm-models/m", before | {"updatedAt": time})["status"] == 400


def test_a_copy_from_before_a_finish_does_not_bring_its_rule_back_after_reopening(api):
    before = api.create(arms(a=60, b=200), finishWhen={"expectedLoss": 0.2})
    assert sweep()
    after = api.patch(status="active")
    assert api.error("PUT", "algorithm-models/m", before | {"name": "New"})["status"] == 409
    after["config"]["finishWhen"] = {"decisions": 5000}
    assert api.ok("PUT", "algorithm-models/m", after)["config"]["finishWhen"] == {"decisions": 5000}


def test_nothing_is_learned_where_only_successes_were_counted(api):
    api.create("ab", rewardWaitSeconds=None)
    for offer, scores, clicks in (("a", 40, 20), ("b", 300, 30)):
        for decision in api.score_many(scores, offerIds=[offer])[:clicks]:
            api.respond(decision)
    assert api.get("health")["best"] is None
    model = api.post("finish")
    result = model["result"]
    assert (model["shippedOffer"], result["wasBest"], result["expectedLoss"]) == ("a", False, None)


@pytest.mark.parametrize("wait", [10, None])
def test_successes_that_are_counted_before_their_failures_finish_nothing(api, wait):
    api.create(finishWhen={"expectedLoss": 0.2}, rewardWaitSeconds=wait)
    for decision in api.score_many(300)[:20]:
        api.respond(decision)

    assert not sweep()
    wait_out_silence()
    assert sweep() == bool(wait)


@pytest.mark.parametrize("spread", [False, True])
def test_a_wave_that_is_reported_sooner_than_the_last_does_not_pass_for_a_better_one(api, shop, spread):
    api.create("ab", modelType="auto", finishWhen={"expectedLoss": 0.02})
    for start, delay, wave in ((0, 200, {"a": (250, 12), "b": (250, 10)}), (1000, 100, {"a": (500, 19)})):
        with clock.shifted(start):
            clicked = [
                {"recommendationId": decision["recommendationId"], "outcome": "click"}
                for offer, (sent, clicks) in wave.items()
                for decision in api.score_many(sent, offerIds=[offer])[:: -(sent // clicks) if spread else 1][
                    :clicks
                ]
            ]
        with clock.shifted(start + delay):
            shop.send(clicked)

    with clock.shifted(1200):
        assert not sweep()
        assert not api.get("health")["findings"]


def test_one_arm_is_no_test(api):
    api.create(arms(a=60), finishWhen={"expectedLoss": 0.05})

    assert not sweep()


def once_after(monkeypatch, module, name, event):
    """Has `event` happen just after the next call of a function."""
    real = getattr(module, name)

    def interrupted(*arguments):
        monkeypatch.setattr(module, name, real)
        result = real(*arguments)
        event()
        return result

    monkeypatch.setattr(module, name, interrupted)


def test_a_worker_whose_view_is_stale_changes_nothing(api, monkeypatch):
    api.create(arms(a=60, b=200), finishWhen={"winner": True})

    def finish_and_reopen():
        api.post("finish", offerId="a")
        api.patch(status="active", config={"finishWhen": {"winner": True}})

    once_after(monkeypatch, finishing, "assess_for_result", finish_and_reopen)
    run_worker()

    assert api.get()["status"] == "active"


EVERY_CONDITION = pytest.mark.parametrize(
    "rule",
    [{"winner": True}, {"expectedLoss": 0.05}, {"decisions": 10}, {"at": "2020-01-01T00:00:00Z"}],
    ids=str,
)


def ready_to_finish(api, rule, **config):
    """Every condition is met, and no refresh has run yet. The decisions are in three periods."""
    api.create(arms(a=60, b=200), finishWhen=rule, **config)
    for hours_ago in (3, 2, 1):
        with clock.shifted(-3600 * hours_ago):
            api.respond(api.score_many(5, customerId=hours_ago)[0])


def assert_finishes_now(api, rule):
    assert sweep()
    assert (api.get()["shippedOffer"], [api.get()["result"]["reason"]]) == ("b", list(rule))


@EVERY_CONDITION
@pytest.mark.parametrize("limit", ["_PERIODS_A_WRITE", "_MARKS_A_WRITE"])
def test_no_finish_while_the_periods_are_behind_the_ledger(api, monkeypatch, rule, limit):
    ready_to_finish(api, rule)
    monkeypatch.setattr(f"models_app.learning.periods.{limit}", 1)
    assert (sweep(seconds=0), sweep(seconds=0)) == (0, 0)
    assert_finishes_now(api, rule)


@EVERY_CONDITION
def test_no_finish_when_the_fit_fails_once(api, monkeypatch, rule):
    ready_to_finish(api, None)
    run_worker()
    api.patch(config={"finishWhen": rule})
    with monkeypatch.context() as broken:
        broken.setattr("models_app.learning.fits.fit", lambda _: 1 / 0)
        assert not sweep()
    pass_time(31)
    assert_finishes_now(api, rule)


@EVERY_CONDITION
@pytest.mark.parametrize("broken", ["learning.fits.fit", "worker.refresh.rebuild_periods"])
def test_a_fit_that_keeps_failing_holds_back_only_what_needs_evidence(api, monkeypatch, rule, broken):
    ready_to_finish(api, rule)
    monkeypatch.setattr(f"models_app.{broken}", lambda *_: 1 / 0)
    assert not sweep()
    pass_time(31)

    if rule.keys() & {"at", "decisions"}:
        assert_finishes_now(api, rule)
        assert not api.get()["result"]["proven"]
    else:
        assert not sweep()


@EVERY_CONDITION
def test_a_failing_assessment_holds_back_only_what_needs_evidence(api, monkeypatch, rule):
    ready_to_finish(api, rule)
    monkeypatch.setattr("models_app.health.assessments.judge", lambda *_, **__: 1 / 0)

    assert sweep() == bool(rule.keys() & {"at", "decisions"})


def fail_once(monkeypatch, fault):
    """Has the next assessment meet a busy database, or a statement that fails."""

    def fail():
        if fault == "busy":
            raise OperationalError("database is locked")
        connection.cursor().execute("SELECT * FROM no_such_table")

    once_after(monkeypatch, assessments, "receipt_counts", fail)


@pytest.mark.parametrize("fault", ["busy", "statement"])
def test_a_passing_database_error_does_not_reach_a_deadlines_result(api, monkeypatch, fault):
    ready_to_finish(api, {"at": "2020-01-01T00:00:00Z"})
    fail_once(monkeypatch, fault)
    if fault == "busy":
        with pytest.raises(OperationalError):
            run_worker()
        pass_time(31)

    assert sweep()
    assert api.get()["result"]["proven"]


@pytest.mark.parametrize("fault", ["busy", "statement"])
def test_a_passing_database_error_does_not_reach_a_requests_result(api, monkeypatch, fault):
    api.create(arms(a=60, b=200))
    fail_once(monkeypatch, fault)
    if fault == "busy":
        assert api.error("POST", "algorithm-models/m/finish", {})["status"] == 503

    assert api.post("finish")["result"]["proven"]


@EVERY_CONDITION
def test_no_finish_during_a_long_repair(api, rule):
    ready_to_finish(api, rule, rewardWaitSeconds=None)
    api.patch(config={"rewardWaitSeconds": 10})
    assert not sweep()
    wait_out_silence()
    assert not sweep()
    resume_repairs()
    assert_finishes_now(api, rule)


@EVERY_CONDITION
def test_no_finish_on_a_fit_from_before_a_retraction(api, monkeypatch, rule):
    ready_to_finish(api, rule)
    once_after(monkeypatch, refresh, "update_fit", lambda: api.post("retractions", customerIds=["3"]))
    assert not sweep()
    assert_finishes_now(api, rule)


def test_a_deadline_holds_although_the_findings_cannot_be_worked_out(api, monkeypatch):
    ready_to_finish(api, {"at": "2020-01-01T00:00:00Z"})
    monkeypatch.setattr(refresh, "diagnose", lambda *_: 1 / 0)
    assert sweep()


def test_an_edit_as_a_refresh_starts_does_not_lose_the_finish(api, monkeypatch):
    ready_to_finish(api, {"winner": True})
    once_after(monkeypatch, refresh, "last_edit", lambda: api.patch(name="New"))
    assert not sweep()
    assert sweep()


def test_outcomes_that_stopped_since_the_last_diagnosis_finish_nothing(api):
    api.create(epsilon=1, decayRate=0)
    with clock.shifted(-60):
        for offer in "ab":
            report(api.score_many(200, offerIds=[offer])[::2], outcome="click")
    assert not sweep()
    api.score_many(1000)
    pass_time(20)
    api.patch(config={"finishWhen": {"expectedLoss": 0.2}})

    assert not sweep()

    assert "outcomes_gap" in [finding["code"] for finding in api.get("health")["findings"]]


@pytest.mark.parametrize("echo", [False, True])
@pytest.mark.parametrize("between", ["finished", "paused", "archived"])
def test_reopening_keeps_only_what_lies_ahead(api, between, echo):
    ahead = {"at": tomorrow()}
    api.create(arms(a=60, b=200), finishWhen={"expectedLoss": 0.05, "winner": True, "decisions": 1, **ahead})
    api.score()
    wait_out_silence()
    assert sweep()
    model = api.patch(status=between)

    assert api.patch(**(model if echo else {}) | {"status": "active"})["config"]["finishWhen"] == ahead
    assert not sweep()


def test_a_rule_that_is_sent_with_the_reopening_stays(api):
    api.create(arms(a=60, b=200), finishWhen={"winner": True})
    sweep()

    model = api.patch(status="active", config={"finishWhen": {"winner": True}})

    assert model["config"]["finishWhen"] == {"winner": True}


@pytest.mark.parametrize("rule", [{"expectedLoss": 5}, {"decisions": 0}, {"at": "soon"}, {"loss": 0.1}, 0.05])
def test_a_bad_rule_is_named(api, rule):
    assert "finishWhen" in api.error("POST", "algorithm-models", {"config": {"finishWhen": rule}})["message"]


def test_a_rule_without_conditions_is_none(api):
    assert api.create(finishWhen={"winner": False, "at": None})["config"]["finishWhen"] is None


def test_the_webhook_hears_of_the_winner_and_the_finish_once_each(api, webhook):
    api.create(arms(a=60, b=200), finishWhen={"winner": True})
    api.patch("arms/b", label="<!channel>", payload={"headline": "B"})

    for _ in range(2):
        sweep()
        send_alerts()

    winner, finished = (each for each in webhook.received if each["severity"] == "info")
    assert [(each["event"], each["offerId"]) for each in (winner, finished)] == [
        ("winner", "b"),
        ("finished", "b"),
    ]
    assert (finished["payload"], finished["result"]) == ({"headline": "B"}, api.get()["result"])
    assert finished["text"].startswith("m, b: The test has finished\nShipped “b”, a proven winner.")


def test_a_winner_is_announced_without_a_rule(api, webhook):
    api.create(arms(a=60, b=200))

    for _ in range(2):
        sweep()
        send_alerts()

    assert [each["event"] for each in webhook.received if each["severity"] == "info"] == ["winner"]


@pytest.mark.parametrize("delay", [0, 3600])
def test_auto_plans_for_the_length_if_rewards_are_quick(api, shop, delay):
    api.create(
        {"a": {"pulls": 9000, "totalReward": 300}, "b": {"pulls": 300, "totalReward": 7}}, modelType="auto"
    )
    with clock.shifted(-delay):
        decisions = api.score_many(30, offerIds=["a"])
    api.respond(decisions[-1])
    wait_out_silence()
    chances, estimates = [], []
    for length in (10, 100_000):
        api.patch(config={"finishWhen": {"decisions": length}})
        refit(AlgorithmModel.objects.get())  # a whole refresh would finish the shorter test
        estimates.append(shop.insights().estimates)
        chances.append(shop.chances()["b"])
        assert [arm["probability"] for arm in api.get("health")["arms"]][1] == pytest.approx(chances[-1])

    assert chances[0] == pytest.approx(chances[1]) if delay else chances[0] < 0.05 < 0.5 < chances[1]
    assert np.allclose(*estimates)


def test_a_finish_by_segment_never_serves_an_offer_that_was_not_tried(api, shop):
    api.create("ab", modelType="auto", personalizeBy=["device"], finishWhen={"decisions": 1500})
    visitors = [{"attributes": {"device": device}} for device in ("phone", "desk")]
    for _ in range(3):
        shop.visit(visitors * 250, lambda v, offer: 0.5 if (v == visitors[0]) == (offer == "a") else 0.05)
        shop.fit()
    assert api.get()["shippedBySegment"]

    api.post("arms", offerId="new")

    assert api.score(attributes={"device": "phone"}, offerIds=["b", "new"])["offerId"] == "b"
    assert api.score(offerIds=["new"])["offerId"] == "new"
