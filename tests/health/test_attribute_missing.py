import pytest

from models_app.models import AlgorithmModel
from tests.alerts.test_alerts import events, sweep, webhook  # noqa: F401
from tests.health.test_insights import admin, findings, press, shop  # noqa: F401
from tests.refreshing import refresh_health
from tests.support import pass_time

SENT = {"device": "phone", "user": {"plan": "pro"}}


def visit(api, count, attributes=SENT):
    api.post("score/bulk", requests=[{"customerId": f"c{n}", "attributes": attributes} for n in range(count)])


def missing(api):
    refresh_health(AlgorithmModel.objects.get())
    return findings(api).get("attribute_missing")


def test_it_names_what_is_sent_and_the_button_mends_the_model_and_its_challenger(api, admin):  # noqa: F811
    policy = {"modelType": "auto", "personalizeBy": ["devcie"]}
    api.create(modelType="auto", personalizeBy=["Device", "plan", "zone", "user"], control={"policy": policy})
    visit(api, 199)
    assert missing(api) is None
    visit(api, 1, {"zone": 0, "zones": "one customer's"})
    assert missing(api)["message"] == (
        "The attribute Device came with none of the latest 200 visits, but device is being sent. "
        "The attribute plan came with none of the latest 200 visits, but user.plan is being sent. "
        "The attribute zone came with 1 of the latest 200 visits. "
        "The attribute devcie came with none of the latest 200 visits, but device is being sent. "
        "So the model cannot choose by them. Send them with each score, or correct personalizeBy."
    )
    press(admin, "Use what is sent")
    config = api.get()["config"]
    assert config["personalizeBy"] == ["device", "user.plan", "user"]
    assert config["control"]["policy"]["personalizeBy"] == ["device"]
    assert findings(api) == {}  # without waiting for the worker


def test_it_is_announced_and_clears_once_the_attribute_is_sent(api, webhook):  # noqa: F811
    api.create(modelType="auto", personalizeBy=["user.plan"])
    visit(api, 200, None)
    assert missing(api)["repair"] == {"action": "config", "values": {"personalizeBy": []}}
    visit(api, 4)
    assert missing(api)
    visit(api, 1)
    assert missing(api) is None
    sweep()
    assert events(webhook) == [("raised", "attribute_missing"), ("cleared", "attribute_missing")]


@pytest.mark.parametrize("cause", ["unscored", "finished", "erased", "pruned", "flag"])
def test_it_stays_silent_where_the_ledger_cannot_tell_or_nothing_is_learned(api, shop, cause):  # noqa: F811
    api.create(modelType="auto", personalizeBy=[] if cause == "flag" else ["device"])
    if cause == "unscored":
        shop.upload([("a", 1), ("b", 0)] * 100)
    elif cause == "finished":
        visit(api, 200, None)
        assert missing(api)
        api.post("finish", offerId="a")
    elif cause == "erased":
        visit(api, 200)
        api.ok("POST", "customers/erase", {"customerIds": [f"c{n}" for n in range(200)]})
    elif cause == "pruned":
        api.patch(config={"attributionSeconds": 60, "retentionSeconds": 60})
        visit(api, 200)
        pass_time(7200)
        refresh_health(AlgorithmModel.objects.get())
        assert api.get("decisions")["data"] == []
    else:
        for _ in range(200):
            api.ok("POST", "/ofrep/v1/evaluate/flags/m", {"context": SENT})
        api.patch(config={"personalizeBy": ["device"]})
    assert missing(api) is None
