"""A double click, a reload and two processes at once all carry a form out one time."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from threading import Barrier

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from models_app.accounts.submissions import forget_old_submissions
from models_app.models import AlgorithmModel, ApiKey, AuditEntry, Job, Submission
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.web.pages import text_of

ARMS = {"a": {"pulls": 100, "totalReward": 30}, "b": {"pulls": 100, "totalReward": 10}}
KEY_PAGES = ["/keys/", "/admin/models_app/apikey/add/"]


@pytest.fixture
def admin(api):
    api.create(ARMS)
    return logged_in("admin")


def filled(client, address, **values):
    page = client.get(address).text
    button = re.search(r'name="confirm" value="(\w+)"', page)
    return fields_in(page) | ({"confirm": button[1]} if button else {}) | values


def secrets_in(*responses):
    return {secret for response in responses for secret in re.findall(r"krn_\w{48}", response.text)}


@pytest.mark.parametrize(
    ("page", "target", "values"),
    [
        ("/models/m/reset-learning/", None, {}),
        ("/models/m/reset-offer/?offer_id=a", None, {}),
        ("/models/m/pause/", None, {}),
        ("/models/m/add-arm/", None, {"offer_id": "c"}),
        ("/models/m/history/", "/models/m/snapshot/", {}),
        ("/new/", None, {"name": "Shop"}),
        ("/admin/models_app/algorithmmodel/add/", None, {"name": "Shop"}),
        ("/admin/models_app/algorithmmodel/{pk}/reset-learning/", None, {}),
        ("/admin/models_app/algorithmmodel/{pk}/delete/", None, {"typed": "m"}),
    ],
)
def test_a_second_click_changes_nothing_and_ends_where_the_first_did(admin, page, target, values):
    page = page.format(pk=AlgorithmModel.objects.get().pk)
    data, before = filled(admin, page, **values), AuditEntry.objects.count()
    first, second = (admin.post(target or page, data) for _ in range(2))
    assert first.url == second.url
    assert AuditEntry.objects.count() == before + 1
    assert "ran only the first time" in text_of(admin.get(second.url))


def test_a_form_that_is_drawn_again_can_be_sent_again(admin):
    for _ in range(2):
        admin.post("/models/m/snapshot/", filled(admin, "/models/m/history/"))
    assert AuditEntry.objects.filter(action="snapshot").count() == 2


def test_a_refused_form_can_be_sent_again_once_the_cause_is_gone(api, admin):
    data = filled(admin, "/new/", key="m")
    assert admin.post("/new/", data).status_code == 200
    api.patch(key="other")
    assert admin.post("/new/", data).url == "/models/m/"


def test_a_lab_job_starts_once(admin):
    data = filled(admin, "/lab/advisor/m/")
    assert admin.post("/lab/advisor/m/", data).url == admin.post("/lab/advisor/m/", data).url
    assert Job.objects.count() == 1


@pytest.mark.parametrize("page", KEY_PAGES)
def test_a_reload_issues_no_other_key_and_soon_shows_no_secret(admin, page):
    data = filled(admin, page, name="shop")
    assert len(secrets_in(admin.post(page, data))) == 1
    assert secrets_in(admin.post(page, data)) == secrets_in(admin.post(page, data)) != set()
    ApiKey.objects.update(created_at=timezone.now() - timedelta(minutes=2))
    late = admin.post(page, data)
    assert ("already issued" in late.text, secrets_in(late)) == (True, set())
    assert (ApiKey.objects.filter(name="shop").count(), Submission.objects.count()) == (1, 0)


def test_a_form_that_never_finished_is_not_started_again(admin, monkeypatch):
    monkeypatch.setattr("models_app.accounts.submissions.WAIT_SECONDS", 0)
    data = filled(admin, "/models/m/history/")
    admin.post("/models/m/snapshot/", data)
    Submission.objects.update(location=None)
    assert admin.post("/models/m/snapshot/", data).status_code == 409
    assert AuditEntry.objects.filter(action="snapshot").count() == 1


def test_a_form_that_crashed_is_refused_without_holding_a_thread(admin, monkeypatch):
    data = filled(admin, "/models/m/history/")
    admin.raise_request_exception = False
    with monkeypatch.context() as broken:
        broken.setattr("models_app.repairs.snapshots.take_snapshot", None)
        assert admin.post("/models/m/snapshot/", data).status_code == 500
    monkeypatch.setattr("models_app.accounts.submissions._POLL_SECONDS", None)  # waiting would be an error
    assert admin.post("/models/m/snapshot/", data).status_code == 409


def test_posts_are_remembered_for_as_long_as_a_session_lasts(admin):
    admin.post("/models/m/snapshot/", filled(admin, "/models/m/history/"))
    for days, kept in ((13, 1), (15, 0)):
        Submission.objects.update(at=timezone.now() - timedelta(days=days))
        forget_old_submissions()
        assert Submission.objects.count() == kept


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("page", "values"), [("/new/", {"name": "Shop"}), ("/keys/", {"name": "shop"})])
def test_simultaneous_clicks_get_one_change_and_one_answer(page, values):
    admin, together = logged_in("admin"), Barrier(4)
    data = filled(admin, page, **values)

    def click(_):
        client = Client()
        client.cookies.update(admin.cookies)
        together.wait()
        try:
            reply = client.post(page, data)
        finally:
            connection.close()
        return reply.get("Location") or secrets_in(reply).pop()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(click, range(4)))) == 1
    assert AuditEntry.objects.count() == 1


def test_every_form_that_posts_has_its_token_and_lets_the_browser_check_it():
    # Without its check, a browser posts a half-typed number or time as blank.
    for template in Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html"):
        text = template.read_text()
        assert "novalidate" not in text, template
        assert text.count('method="post"') == text.count("{% csrf_token %}"), template


def test_an_upload_is_stored_once_and_another_file_is_another_upload(admin):
    page = reverse("files-upload", args=["assign"])
    data = filled(admin, page, model="m")

    def upload(text):
        return admin.post(page, data | {"file": SimpleUploadedFile("list.csv", text)}).url

    assert upload(b"customerId\nann\n") == upload(b"customerId\nann\n") != upload(b"customerId\nbob\n")
    assert Job.objects.filter(arguments__has_key="size").count() == 2
