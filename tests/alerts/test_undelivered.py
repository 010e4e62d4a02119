"""An alert that the webhook does not accept is kept, shown, and can be sent again."""

import pytest

from models_app.alerts.delivery import watch_worker
from models_app.alerts.undelivered import undelivered
from models_app.core import clock
from models_app.models import Alert, AuditEntry
from models_app.repairs.resets import reset_learning
from tests.alerts.test_alerts import SILENT, events, sweep
from tests.logins import logged_in
from tests.simulated import bandit

FINISHED, DAY = ("finished", "finished"), 86_400


@pytest.fixture
def finish(api, webhook):
    def finished(key="m"):
        api.create("ab", key=key)
        api.post("finish", key, offerId="a")

    return finished


def deliver(seconds_later=0):
    with clock.shifted(seconds_later):
        watch_worker()


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_refused_finish_is_tried_again_and_holds_up_no_other(webhook, finish, status, caplog):
    webhook.statuses = [status]
    finish("first"), finish("second")
    deliver()
    assert [alert.problem for alert in undelivered()] == [f"The webhook answered {status}."]
    deliver(5)
    assert [sent["modelKey"] for sent in webhook.received] == ["first", "second", "first"]
    assert webhook.received[0] == webhook.received[2]
    assert not Alert.objects.exists()
    assert f"answered {status}" in caplog.text


@pytest.mark.parametrize("statuses", [[302], [404, 404], [503, 503]])
def test_one_that_was_given_up_on_is_shown_until_it_is_sent_again(api, webhook, finish, statuses):
    webhook.statuses, editor = list(statuses), logged_in("editor")
    finish()
    for days in (0, 2, 40):
        deliver(days * DAY)
    assert events(webhook) == [FINISHED] * len(statuses)
    for path in ("/", "/models/m/"):
        assert '<a href="/alerts/">1 alert</a>' in editor.get(path).text
    listing = editor.get("/alerts/").text
    assert f"answered {statuses[0]}" in listing
    assert "services/secret" not in listing
    assert b"kaireon_alerts_undelivered 1.0" in api.request("GET", "/metrics", b"", {})[1]

    editor.post(f"/alerts/0-{Alert.objects.get().pk}/send/")
    deliver()

    assert events(webhook) == [FINISHED] * (len(statuses) + 1)
    assert "/alerts/" not in editor.get("/").text
    assert AuditEntry.objects.filter(action="resend-alerts", actor="editor").count() == 1


def test_alerts_that_wait_behind_an_outage_count_as_undelivered(webhook, finish):
    webhook.statuses = [503]
    finish("first"), finish("second")
    assert undelivered().count() == 0
    deliver()
    assert (len(webhook.received), undelivered().count()) == (1, 2)


def test_a_finding_is_never_raised_after_it_was_cleared(webhook):
    webhook.statuses = [302, 302]
    cleared, _ = bandit("cleared", arms=SILENT), bandit("open", arms=SILENT)
    sweep()
    reset_learning(model=cleared, actor="test")
    sweep()
    assert events(webhook)[-1] == ("cleared", "no_rewards")
    assert [alert.payload["modelKey"] for alert in undelivered()] == ["open"]


def test_an_earlier_result_is_never_sent_after_a_later_one(api, webhook, finish):
    webhook.statuses = [401]
    finish()
    api.patch(status="active")
    api.post("finish", offerId="b")
    deliver()
    deliver(60)
    assert [sent["offerId"] for sent in webhook.received] == ["a", "b"]


def test_a_webhook_that_stays_broken_keeps_only_a_month_of_findings(webhook, finish):
    webhook.statuses = [404] * 4
    finish()
    bandit(arms=SILENT)
    sweep()
    assert undelivered().count() == 2
    deliver(31 * DAY)
    assert [alert.payload["event"] for alert in undelivered()] == ["finished"]


def test_only_an_admin_discards_and_only_what_the_page_showed(webhook, finish):
    finish("shown")
    shown = f"/alerts/0-{Alert.objects.get().pk}"
    finish("later")
    assert logged_in("viewer").post(f"{shown}/send/").status_code == 403
    assert logged_in("editor").post(f"{shown}/discard/").status_code == 403
    assert logged_in("admin").get(f"{shown}/discard/").status_code == 405
    logged_in("admin").post(f"{shown}/discard/")
    assert Alert.objects.get().payload["modelKey"] == "later"
    assert logged_in("admin").post(f"/alerts/0-{10**30}/send/").status_code == 302


def test_a_finish_that_was_taken_back_meanwhile_is_not_sent_again(api, webhook, finish):
    webhook.statuses = [401]
    finish()
    deliver()
    api.patch(status="active")
    deliver(60)
    assert (len(webhook.received), Alert.objects.count()) == (1, 0)
