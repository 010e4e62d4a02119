"""A refresh whose step fails, or whose worker is killed."""

from unittest.mock import DEFAULT, Mock

import pytest
from django.db import OperationalError

from models_app.alerts.delivery import send_alerts
from models_app.core import clock
from models_app.learning.lease import TERM, Lease
from models_app.models import Diagnosis, Due
from models_app.worker import refresh
from tests.logins import logged_in
from tests.refreshing import run_worker
from tests.simulated import report
from tests.support import pass_time
from tests.web.pages import text_of

#: The function behind each step.
STEPS = {
    "fold": "fold_overdue",
    "fit": "update_fit",
    "findings": "diagnose",
    "segments": "update_segments",
    "snapshot": "snapshot_if_changed",
    "tidy": "tidy_model",
    "silence": "watch_for_silence",
    "finish": "finish_if_due",
    "prune": "prune",
}


def with_traffic(api, key="m"):
    api.create(key=key, modelType="auto")
    with clock.shifted(-20):
        report(api.score_many(40, key)[::4], outcome="click")


def codes(api, key="m"):
    return [finding["code"] for finding in api.get("health", key)["findings"]]


def heard(webhook):
    send_alerts()
    return [(each["event"], each["code"], each["modelKey"]) for each in webhook.received]


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_step_is_a_finding_that_stops_nothing_else_and_clears(api, webhook, monkeypatch, step):
    code, title = "refresh_failed", "The worker could not refresh this model"
    if step == "fit":
        code, title = "fit_failed", "The evidence could not be updated"
    for key in ("m", "other"):
        with_traffic(api, key)
    spies = {name: Mock(wraps=getattr(refresh, function)) for name, function in STEPS.items()}
    with monkeypatch.context() as patch:
        for name, spy in spies.items():
            patch.setattr(refresh, STEPS[name], spy)
        spies[step].side_effect = [ZeroDivisionError("no luck"), DEFAULT]
        assert run_worker() == 2

    calls = {name: spy.call_count for name, spy in spies.items()}
    assert calls == dict.fromkeys(STEPS, 2) | ({"finish": 1} if step == "fit" else {})
    (finding,) = api.get("health")["findings"]
    assert (finding["code"], finding["severity"], codes(api, "other")) == (code, "critical", [])
    assert "ZeroDivisionError: no luck" in finding["message"]
    viewer = logged_in("viewer")
    assert "ZeroDivisionError: no luck" in text_of(viewer.get("/models/m/"))
    overview = viewer.get("/?health=critical")
    assert (title in text_of(overview), 'data-model="other"' in overview.text) == (True, False)
    assert Diagnosis.objects.get(model__key="m").urgency > 0
    assert heard(webhook) == [("raised", code, "m")]

    for _ in range(3):
        pass_time(31)
        run_worker()

    assert codes(api) == []
    assert title not in text_of(viewer.get("/models/m/")) + text_of(viewer.get("/"))
    assert "data-model" not in viewer.get("/?health=critical").text
    assert heard(webhook) == [("raised", code, "m"), ("cleared", code, "m")]


def test_a_failed_assessment_is_announced_clears_nothing_and_is_tried_again(api, webhook, monkeypatch):
    api.create({"a": {"pulls": 3000}})
    run_worker()
    before = heard(webhook)
    assert before
    with monkeypatch.context() as patch:
        patch.setattr("models_app.health.assessments.judge", lambda *_, **__: 1 / 0)
        api.patch(name="New")
        run_worker()
        (finding,) = api.get("health")["findings"]

    assert Diagnosis.objects.get().severity == "critical"
    assert heard(webhook) == [*before, ("raised", "refresh_failed", "m")]
    assert webhook.received[-1]["message"] == finding["message"]

    pass_time(31)
    run_worker()

    assert heard(webhook)[len(before) + 1 :] == [("cleared", "refresh_failed", "m")]


def test_a_step_that_keeps_failing_is_tried_every_half_minute_and_announced_once(api, webhook, monkeypatch):
    with_traffic(api)
    monkeypatch.setattr(refresh, "prune", lambda *_: 1 / 0)
    runs = []
    for _ in range(5):
        runs.append(run_worker())
        pass_time(16)
    assert (runs, heard(webhook)) == ([1, 0, 1, 0, 1], [("raised", "refresh_failed", "m")])


def test_a_statement_that_fails_is_a_finding_and_a_busy_database_is_not(api, webhook, monkeypatch):
    with_traffic(api)
    error = OperationalError("database is locked")
    monkeypatch.setattr(refresh, "fold_overdue", Mock(side_effect=error))
    with pytest.raises(OperationalError):
        run_worker()
    assert codes(api) == []
    error.args = ("too many SQL variables",)
    assert (run_worker(), codes(api)) == (1, ["refresh_failed"])


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "function", ["fold_overdue", "rebuild_periods", "update_fit", "diagnose", "set_timer"]
)
def test_a_killed_workers_model_is_taken_up_when_its_lease_runs_out(api, monkeypatch, function):
    with_traffic(api)
    with monkeypatch.context() as patch:
        patch.setattr(refresh, function, Mock(side_effect=Killed))
        patch.setattr(Lease, "release", lambda _: None)
        with pytest.raises(Killed):
            run_worker()
    assert run_worker() == 0

    pass_time(TERM / clock.SECOND + 1)

    assert run_worker() == 1
    health, (period,) = api.get("health"), api.get("timeseries?points=1")["data"]
    assert sum(arm["pulls"] for arm in period["arms"].values()) == health["lift"]["decisions"] == 40
    assert health["rewardDelay"] is not None
    assert (Diagnosis.objects.get().lease, Due.objects.get().at > clock.now()) == (None, True)
