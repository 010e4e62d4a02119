"""A page that was opened before someone else's change does nothing that it did not show."""

import pytest

from models_app.models import AlgorithmModel, ApiKey
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.web.pages import text_of
from tests.web.test_once import ARMS, filled


@pytest.fixture
def admin(api):
    api.create(ARMS)
    return logged_in("admin")


def test_pause_does_not_bring_back_a_model_that_was_archived(api, admin):
    data = filled(admin, "/models/m/pause/")
    api.patch(status="archived")
    assert "Only an active model can be paused" in text_of(admin.post("/models/m/pause/", data))
    assert "confirm" not in filled(admin, "/models/m/pause/")
    assert api.get()["status"] == "archived"


def test_resume_does_not_activate_a_model_that_was_archived(api, admin):
    api.patch(status="paused")
    data = filled(admin, "/models/m/activate/")
    api.patch(status="archived")
    assert "the model has changed since the preview" in text_of(admin.post("/models/m/activate/", data))
    assert api.get()["status"] == "archived"


@pytest.mark.parametrize("page", ["/models/m/reset-learning/", "/models/m/retire/?offer_id=a"])
def test_a_preview_is_outdated_by_an_operator_and_not_by_traffic(api, admin, page):
    data = filled(admin, page)
    api.patch("arms/b", status="retired")
    assert "Nothing was changed" in text_of(admin.post(page, data))
    data = filled(admin, page)
    api.respond(api.score())
    assert admin.post(page, data).status_code == 302


def test_a_change_that_someone_else_has_made_is_not_claimed(admin):
    page = f"/keys/{ApiKey.objects.get().pk}/revoke/"
    mine, theirs = filled(admin, page), filled(admin, page)
    admin.post(page, theirs)
    assert "already revoked" in text_of(admin.post(page, mine))


@pytest.mark.parametrize("page", ["/models/m/settings/", "/admin/models_app/algorithmmodel/{pk}/change/"])
def test_a_field_that_someone_else_changed_is_replaced_only_knowingly(api, admin, page):
    page = page.format(pk=AlgorithmModel.objects.get().pk)
    data = filled(admin, page, status="paused")
    api.patch(status="archived")
    refused = admin.post(page, data)
    assert "Someone has changed this to “Archived”" in text_of(refused)
    assert api.get()["status"] == "archived"
    admin.post(page, fields_in(refused.text))
    assert api.get()["status"] == "paused"


def test_saving_an_untouched_label_keeps_a_newer_one(api, admin):
    page = "/models/m/offer/?offer_id=a"
    data = filled(admin, page)
    api.patch("arms/a", label="Newer")
    assert "Nothing had changed" in text_of(admin.post(page, data, follow=True))
    assert AlgorithmModel.objects.get().arms.get(offer_id="a").label == "Newer"
