import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from models_app.catalog.arms import change_arm
from models_app.core import clock
from models_app.health.overview import Filters, overview
from models_app.health.report import model_health
from models_app.models import AlgorithmModel
from models_app.repairs.resets import reset_learning, reset_offer
from models_app.repairs.retractions import retract
from models_app.schemas.models import ArmChange
from models_app.schemas.repairs import ResetOffer, Retract
from models_app.schemas.traffic import OutcomeRequest
from models_app.serving.respond import respond_many
from models_app.tasks import note_sweep
from tests.core.inference.ledgers import shuffled
from tests.refreshing import refresh_health
from tests.simulated import EVEN, HOUR, bandit, decide, report, serve
from tests.support import wait_out_silence

RATES = {"a": 0.3, "b": 0.65, "c": 0.18}


@pytest.fixture(autouse=True)
def worker(db):
    note_sweep("refresh")


def refreshed(model):
    refresh_health(model)
    return model_health(model)


def codes(health):
    return [finding.code for finding in health.findings]


def test_served_traffic_gets_its_winner_and_no_finding():
    model = bandit(**EVEN)
    serve(model, RATES, 600)
    health = refreshed(model)
    assert (health.verdict.offer_id, health.leader, health.findings) == ("b", "b", [])
    assert health.lift.decisions == 600
    assert health.outcomes["recorded"] == sum(arm.total_reward for arm in health.arms)


def test_totals_that_favour_a_only_through_timing_do_not_name_it():
    model = bandit(arms="AB")
    rows = [*shuffled([(7, 0)]).T, *shuffled([(900, 90), (100, 11)]).T, *shuffled([(100, 2), (900, 27)]).T]
    outcomes = [
        {"customerId": n, "idempotencyKey": n, "offerId": "AB"[int(arm)], "reward": float(reward)}
        for n, (arm, reward) in enumerate(rows)
    ]
    respond_many([OutcomeRequest.parse(outcome) for outcome in outcomes])
    health = refreshed(model)
    assert (health.leader, health.verdict.state, health.lift) == ("A", "undecided", None)


def test_a_reset_takes_the_verdict_and_the_lift_with_it_before_any_sweep():
    model = bandit(**EVEN)
    serve(model, RATES, 600)
    assert refreshed(model).verdict.state == "winner"
    reset_learning(model=model, actor="test")
    for health in (model_health(model), refreshed(model)):
        assert (health.verdict.state, health.lift, health.leader) == ("undecided", None, None)


def test_resetting_one_arm_keeps_what_is_known_about_the_others():
    model = bandit(**EVEN)
    serve(model, RATES, 600)
    refresh_health(model)
    reset_offer(model=model, body=ResetOffer.parse({"offerId": "c"}), actor="test")
    assert model_health(model).verdict.state == "undecided"
    change_arm(model=model, offer_id="c", body=ArmChange.parse({"status": "retired"}), actor="test")
    assert model_health(model).verdict.offer_id == "b"


def test_retracting_a_huge_amount_leaves_no_trace_in_the_verdict():
    model = bandit(arms="ab", rewardType="continuous", **EVEN)
    decisions = decide(model, 400)
    report([d for d in decisions if d["offerId"] == "a"], reward=0.001)
    report([d for d in decisions if d["offerId"] == "b"], reward=0.002)
    report(decide(model, 1, customerId="bot"), reward=1e12)
    assert refreshed(model).verdict.state == "undecided"
    retract(model=model, body=Retract.parse({"customerIds": ["bot"]}), actor="test")
    assert refreshed(model).verdict.offer_id == "b"


def test_awaiting_is_exact_before_and_after_a_refresh():
    model = bandit(arms="a", rewardWaitSeconds=HOUR)
    report(decide(model, 1200)[:10], outcome="click")
    assert model_health(model).arms[0].awaiting == refreshed(model).arms[0].awaiting == 1190
    report(decide(model, 5)[:1], outcome="not_presented")
    (arm,) = model_health(model).arms
    assert (arm.mean, arm.awaiting, arm.interval[1]) == (1, 1194, 1)
    assert arm.interval[0] < 0.01


def test_a_gap_is_cleared_by_the_retraction_that_it_offers():
    model = bandit(**EVEN)
    for hours_ago, rates in ((5, RATES), (4, {}), (3, {}), (2, RATES)):
        serve(model, rates, 300, hours_ago)
    (finding,) = refreshed(model).findings
    assert finding.code == "outcomes_gap"
    retract(model=model, body=Retract.parse(finding.repair.values), actor="test")
    health = refreshed(model)
    assert health.findings == []
    assert 560 < health.total_pulls <= 600


def test_outcomes_that_always_take_hours_are_neither_a_gap_nor_a_shift():
    model = bandit(**EVEN)
    hours = {hours_ago: serve(model, {}, 300, hours_ago) for hours_ago in range(5, -1, -1)}
    for hours_ago in (5, 4, 3, 2):
        with clock.shifted((2 - hours_ago) * HOUR):
            report(hours[hours_ago][::2], outcome="click")
    assert refreshed(model).findings == []


@pytest.mark.parametrize("config", [{}, {"requireImpression": True}, {"rewardWaitSeconds": None}])
def test_a_client_that_never_shows_one_arm_is_caught(config):
    model = bandit(**EVEN, **config)
    decisions = decide(model, 600)
    shown = [decision for decision in decisions if decision["offerId"] != "a"]
    report(shown[::5], outcome="click")
    report(shown, outcome="dismiss" if "rewardWaitSeconds" in config else "impression")
    if not config:
        report([decision for decision in decisions if decision["offerId"] == "a"], outcome="not_presented")
    wait_out_silence()
    (finding,) = refreshed(model).findings
    assert (finding.code, finding.offer_id) == ("allocation_mismatch", "a")
    change_arm(model=model, offer_id="a", body=ArmChange.parse({"status": "retired"}), actor="test")
    assert model_health(model).findings == []


def test_a_ledger_that_contradicts_its_propensities_is_caught():
    model = bandit(**EVEN)
    serve(model, RATES, 900)
    model.decisions.filter(arm__offer_id="a").update(arm=model.arms.get(offer_id="b"))
    finding = refreshed(model).findings[0]
    assert (finding.code, finding.offer_id) == ("allocation_mismatch", "a")


def test_rejected_and_late_outcomes_show_at_once_and_for_a_day():
    model = bandit(attributionSeconds=60)
    with clock.shifted(-HOUR):
        decisions = decide(model, 30)
    report(decisions, outcome="clik")
    report(decisions, outcome="click")
    health = model_health(model)
    assert codes(health) == ["outcomes_rejected", "outcomes_late"]
    assert health.outcomes == {"recorded": 0, "duplicate": 0, "ignored": 30, "rejected": 30}
    with clock.shifted(25 * HOUR):
        assert model_health(model).findings == []


@pytest.mark.parametrize("reward_type", ["binary", "continuous"])
@pytest.mark.parametrize("policy", AlgorithmModel.TYPES)
@pytest.mark.parametrize(
    "arms",
    [{}, {"a": {"status": "retired"}}, {"a": {"pulls": 10**15, "totalReward": 1e14}, "b": {"pulls": 1}}],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_models_at_the_edges_have_a_health(arms, policy, reward_type):
    model = bandit(arms=arms, rewardType=reward_type)
    model.model_type = policy
    health = refreshed(model)
    assert (health.verdict.state, len(health.arms)) == ("undecided", len(arms))


def test_the_overview_puts_the_worst_first_and_the_archived_last():
    serve(bandit("fine", **EVEN), RATES, 100, hours_ago=2)
    bandit(
        "costly", {"a": {"pulls": 9000, "totalReward": 90}, "b": {"pulls": 9000, "totalReward": 900}}, **EVEN
    )
    bandit("silent", {"a": {"pulls": 3000}})
    bandit("archived", {"a": {"pulls": 3000}})
    AlgorithmModel.objects.filter(key="archived").update(status="archived")
    refresh_health(AlgorithmModel.objects.get(key="fine"))
    summaries = overview(Filters(status="all")).lines
    assert [summary.model.key for summary in summaries] == ["silent", "costly", "fine", "archived"]
    pulls = [spark.pulls for spark in summaries[2].sparkline]
    assert (len(pulls), sum(pulls), sum(pulls[-4:-2])) == (24, 100, 100)


def test_queries_do_not_grow_with_models_or_arms():
    def queries(model):
        serve(model, RATES, 50)
        refresh_health(model)
        with CaptureQueriesContext(connection) as captured:
            overview(Filters())
            model_health(model)
        return len(captured)

    few = queries(bandit("small"))
    for number in range(5):
        bandit(f"more{number}")
    assert queries(bandit("large", [f"offer{n}" for n in range(100)])) == few
