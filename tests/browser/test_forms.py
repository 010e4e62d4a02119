"""What a browser really posts: half-typed values, double clicks and reloads."""

import pytest
from playwright.sync_api import expect

from models_app.models import AlgorithmModel, ApiKey

pytestmark = pytest.mark.browser


def test_the_admin_posts_no_half_typed_value_as_blank(page_as, api):
    api.create()
    page = page_as("admin")
    page.goto(f"/admin/models_app/algorithmmodel/{AlgorithmModel.objects.get().pk}/change/")
    wait = page.locator("#id_reward_wait_seconds")
    wait.clear()
    wait.press_sequentially("30 sec")
    page.get_by_role("button", name="Save").click()
    expect(wait).to_be_focused()
    assert api.get()["config"]["rewardWaitSeconds"] == 10

    page.goto("/admin/models_app/apikey/add/")
    page.locator("#id_name").fill("shop")
    expiry = page.locator("#id_expires_at")
    expiry.press_sequentially("01012030")
    page.get_by_role("button", name="Issue the key").click()
    expect(expiry).to_be_focused()
    assert not ApiKey.objects.filter(name="shop").exists()


def test_a_double_click_and_a_reload_show_the_one_key(page_as):
    page = page_as("admin")
    page.goto("/keys/")
    page.get_by_label("Name").fill("shop")
    page.get_by_role("button", name="Issue the key").dblclick()
    secret = page.locator("#secret pre").inner_text()
    page.reload()
    expect(page.locator("#secret pre")).to_have_text(secret)
    assert secret.startswith(ApiKey.objects.get().prefix)


def test_the_login_page_tells_the_server_the_browsers_zone(page_as, api):
    api.create()
    page = page_as("editor", zone="Asia/Tokyo")
    page.goto("/accounts/login/")
    page.goto("/models/m/settings/")
    expect(page.get_by_label("Finish at (Asia/Tokyo)")).to_be_visible()
