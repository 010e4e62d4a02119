"""What changes with no traffic and no edit still brings a refresh."""

from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from models_app.alerts.announcements import announce_deletions
from models_app.catalog.due import note_change
from models_app.core import clock
from models_app.models import Alert, AnnouncedFindings, Diagnosis
from tests.refreshing import run_worker
from tests.simulated import EVEN, HOUR, bandit, decide, serve

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def queued_alerts(settings):
    settings.SNAPSHOT_SECONDS = 1
    settings.ALERT_WEBHOOK_URL = "https://hooks.example.com/"  # messages are queued, and nothing sends them


def sweep(later=0):
    """Gives every alert so far."""
    with clock.shifted(later):
        run_worker()
        announce_deletions()
    return [(alert.payload["event"], alert.payload["code"]) for alert in Alert.objects.order_by("id")]


def in_an_hour():
    return clock.iso(clock.utcnow() + timedelta(hours=1))


def test_the_last_arm_ends():
    bandit(arms={"a": {"endsAt": in_an_hour()}})
    assert sweep() == sweep(HOUR - 10) == []
    assert sweep(HOUR + 1) == [("raised", "nothing_to_serve")]
    assert Diagnosis.objects.get().severity == "critical"


def test_a_deadline_comes():
    bandit(finishWhen={"at": in_an_hour()})
    assert sweep() == sweep(HOUR - 10) == []
    assert sweep(HOUR + 1) == [("finished", "finished")]


def test_rewards_that_might_have_been_on_the_way_never_come():
    model = bandit(**EVEN, rewardWaitSeconds=None)
    for _ in range(2):
        decide(model, 1000)
    assert sweep() == sweep(1) == []
    assert sweep(11) == [("raised", "no_rewards")]


def test_outcomes_stop():
    model = bandit(**EVEN, rewardWaitSeconds=None)
    serve(model, dict.fromkeys("abc", 0.6), 300)
    decide(model, 400)
    assert ("raised", "outcomes_gap") not in sweep() + sweep(1)
    assert ("raised", "outcomes_gap") in sweep(11)


def test_rejections_grow_old(api):
    api.create()
    api.send(
        "POST", "respond/bulk", {"outcomes": [{"modelKey": "m", "offerId": "a", "outcome": "typo"}] * 30}
    )
    assert sweep() == [("raised", "outcomes_rejected")]
    assert Diagnosis.objects.get().severity == "critical"
    assert sweep(700) == [("raised", "outcomes_rejected")] * 2
    assert Diagnosis.objects.get().severity == "warning"
    sweep(86_300)
    assert sweep(86_700)[2:] == [("cleared", "outcomes_rejected")]


def test_a_deleted_models_findings_are_cleared(api):
    api.create({"a": {"pulls": 3000}})
    sweep()
    api.ok("DELETE", "algorithm-models/m")
    assert sweep() == sweep() == [("raised", "no_rewards"), ("cleared", "no_rewards")]
    assert not AnnouncedFindings.objects.exists()


def test_an_upgrade_announces_no_open_finding_again():
    bandit(arms={"a": {"pulls": 3000}})
    sweep()
    told = AnnouncedFindings.objects.get().findings
    for table in (AnnouncedFindings, Alert):
        table.objects.all().delete()
    gone = {"999999/starved_arm/": {"code": "starved_arm", "message": "b gets no traffic."}}
    AnnouncedFindings.objects.create(scope="models", version=7, findings=told | gone)
    migration = import_module("models_app.migrations.0019_visits")
    migration.split_announced_findings(apps, SimpleNamespace(connection=connection))
    note_change(Diagnosis.objects.get().pk)
    assert sweep() == [("cleared", "starved_arm")]
