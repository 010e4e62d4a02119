"""Each metric's means and differences in health."""

import pytest

from models_app.models import Decision
from tests.metrics.shop import findings, metric, refreshed, send, some, visit
from tests.simulated import report
from tests.support import pass_time

RETURNS = {"kind": "rate", "outcomes": ["refund"], "among": ["purchase"], "better": "lower"}


def figures(health, name):
    return {offer: (arm["decisions"], arm["mean"]) for offer, arm in metric(health, name).items()}


def test_every_outcome_gives_a_rate_and_every_amount_a_value(api):
    api.create(modelType="fixed_split")
    assert (api.get("health")["metrics"], api.get("health")["baseline"]) == ([], "a")
    decisions = visit(2000)
    send(decisions, {"a": 0.1, "b": 0.2}, outcome="convert", conversionValue=10)
    send(decisions, {"a": 0.02}, outcome="unsubscribe")
    health = refreshed(api)

    assert [(each["name"], each["kind"], each["better"]) for each in health["metrics"]] == [
        ("convert", "rate", "higher"),
        ("convert_value", "amount", "higher"),
        ("unsubscribe", "rate", "lower"),
    ]
    a, b = metric(health, "convert_value").values()
    assert (a["decisions"] + b["decisions"], a["difference"]) == (2000, None)
    assert b["interval"][0] < b["mean"] < b["interval"][1]
    assert b["mean"] == pytest.approx(2, abs=0.02)
    assert b["difference"]["value"] == pytest.approx(1, abs=0.05)
    assert b["difference"]["relative"] == pytest.approx(1, abs=0.1)
    assert b["difference"]["interval"] == pytest.approx([0.5, 1.55], abs=0.1)
    assert health["lift"] is None


def test_a_decision_without_a_measure_or_outside_among_is_left_out(api):
    metrics = {"returns": RETURNS, "Quality": {"kind": "measure"}}
    api.create(modelType="fixed_split", metrics=metrics, rewardWaitSeconds=None)
    a = visit(10, lambda _: {"offerIds": ["a"]})
    report(a[:4], outcome="purchase")
    report([a[0], a[9]], outcome="refund")
    report(a[:1], measures={"quality": 0})
    report(a[5:6], measures={"quality": 0.9})
    health = refreshed(api)

    assert figures(health, "returns") == {"a": (4, 0.25), "b": (0, None)}
    assert figures(health, "Quality") == {"a": (2, 0.45), "b": (0, None)}
    assert figures(health, "purchase")["a"] == (10, 0.4)  # of all decisions, though none is a pull
    assert api.counts()["a"] == (0, 0)


def test_a_difference_is_like_for_like(api):
    """b gets most of the good day, and so has by far the higher mean, but is no better on either day."""
    api.create({"a": {"weight": 9}, "b": {}}, modelType="fixed_split")
    send(visit(1000), {"a": 0.05, "b": 0.05}, outcome="click")
    api.patch("arms/a", weight=1), api.patch("arms/b", weight=9)
    pass_time(86_400)
    send(visit(1000), {"a": 0.5, "b": 0.5}, outcome="click")

    a, b = metric(refreshed(api), "click").values()
    assert b["mean"] > 3 * a["mean"]
    assert b["difference"]["value"] == pytest.approx(0, abs=0.02)


def test_customers_who_come_back_are_the_unit(api):
    """Every third customer always clicks, so their ten visits say no more than one does."""
    api.create(modelType="fixed_split")
    widths = []
    for visits in (1, 9):
        decisions = visit(300 * visits, lambda number: {"customerId": f"c{number % 300}"})
        report(decisions[::3], outcome="click")
        low, high = metric(refreshed(api), "click")["b"]["difference"]["interval"]
        widths.append(high - low)
    assert widths[1] == pytest.approx(widths[0], rel=0.25)


def test_a_metric_added_later_is_worked_out_from_the_ledger_and_says_what_was_pruned(api):
    api.create(
        modelType="fixed_split", outcomeRewards={"purchase": 1}, attributionSeconds=60, retentionSeconds=3600
    )
    for returned in (1, 0.5):
        pass_time(2 * 3600)
        bought = visit(40, lambda _: {"offerIds": ["a"]})[:20]
        report(bought, outcome="purchase"), report(some(bought, "a", returned), outcome="refund")
        refreshed(api)
    assert Decision.objects.count() == 40

    api.patch(config={"metrics": {"returns": RETURNS}})
    health = refreshed(api)
    assert (figures(health, "returns")["a"], figures(health, "refund")["a"]) == ((20, 0.5), (80, 30 / 80))
    since = {each["name"]: each["since"] for each in health["metrics"]}
    assert [name for name, start in since.items() if start] == ["returns"]


def test_the_baseline_is_the_chosen_offer_or_the_control_or_the_oldest_active(api):
    api.create("abc")
    for config, baseline in [({}, "a"), ({"control": {"offerId": "b"}}, "b"), ({"baseline": "c"}, "c")]:
        api.patch(config=config)
        assert api.get("health")["baseline"] == baseline
    api.patch("arms/c", status="retired")
    assert api.get("health")["baseline"] == "b"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"baseline": "z"}, "'z' is not an arm"),
        ({"metrics": {"x": {"kind": "ratio"}}}, "config.metrics.x.kind"),
        ({"metrics": {"x": {"guardrail": {}}}}, "send maxWorse, limit, or both"),
        ({"metrics": {"x": {"guardrail": {"limit": 2}}}}, "0.02 is 2%"),
        ({"metrics": {"x": {"kind": "measure", "outcomes": ["click"]}}}, "Leave out its outcomes"),
        ({"metrics": {"cost": {}, "Cost": {}}}, "differ only in letter case"),
        ({"metrics": {str(number): {} for number in range(17)}}, "16"),
        ({"objective": {"qualty": 1}}, "'qualty' is no metric"),
        ({"objective": {"click": 0}}, "a weight other than 0"),
        (
            {"objective": {"click": 1}, "control": {"policy": {"modelType": "thompson_bandit"}}},
            "seek the reward",
        ),
        ({"control": {"offerId": "a", "policy": {"modelType": "auto"}}}, "either offerId or policy"),
        (
            {"control": {"policy": {"modelType": "fixed_split", "personalizeBy": ["x"]}}},
            "does not read attributes",
        ),
    ],
)
def test_bad_settings_are_refused_with_their_cause(api, config, words):
    body = {"modelType": "auto", "config": config, "modelState": {"arms": {"a": {}}}}
    error = api.error("POST", "algorithm-models", body)
    assert (error["status"], words in error["message"]) == (400, True), error


def test_a_cost_on_every_call_is_no_sign_that_a_visitor_saw_it_or_that_clicks_are_tracked(api):
    api.create(modelType="fixed_split", metrics={"cost": {"kind": "measure"}})
    for clicks in (0.3, 0):
        decisions = visit(300)
        report(decisions, measures={"cost": 1}), send(decisions, {"a": clicks, "b": clicks}, outcome="click")
        pass_time(3600)
    assert "outcomes_gap" in findings(refreshed(api))

    api.post("reset-learning"), api.patch(config={"requireImpression": True})
    decisions = visit(10, lambda _: {"offerIds": ["a"]})
    (
        report(decisions, measures={"cost": 1}),
        report(decisions[:4], outcome="impression"),
        report(decisions[:1], outcome="click"),
    )
    health = refreshed(api)
    assert (figures(health, "cost")["a"], figures(health, "click")["a"]) == ((10, 1), (4, 0.25))
