"""Where each role is led, and what happens to a form when its login has ended."""

import html
import re
from copy import deepcopy

import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from models_app.admin import site
from models_app.admin.display import url
from models_app.models import AlgorithmModel, AuditEntry, User
from tests.admin.browsing import fields_in
from tests.logins import PASSWORD, logged_in
from tests.web.pages import text_of

CHANGE, NEW = "/accounts/password/", "another long password"


@pytest.mark.parametrize("role", ["client", "viewer", "editor"])
def test_no_link_or_admin_action_leads_a_role_to_a_refusal(api, role):
    api.create({"a": {"pulls": 100, "totalReward": 30}, "b": {"pulls": 100, "totalReward": 10}})
    api.respond(api.score())
    api.post("retractions", offerIds=["a"])
    api.post("reset-offer", offerId="b")
    client, waiting, seen = logged_in(role), ["/"], {"/lab/compare/"}  # that page would simulate
    while waiting:
        page = client.get(address := waiting.pop(), follow=True)
        assert page.status_code == 200, address
        for link in re.findall(r'<a [^>]*href="(/[^"#]*)', "" if page.streaming else page.text):
            if (kind := re.sub(r"\?.*|(?<=/)\d+(?=/)", "", link)) not in seen:
                seen.add(kind)
                waiting.append(html.unescape(link))
    offered = []
    for table in site._registry:
        listing = client.get(address := url(table, "changelist"))
        if listing.status_code == 200 and (form := listing.context["action_form"]):
            for action, _ in form.fields["action"].choices[1:]:
                chosen = {"action": action, "_selected_action": table.objects.first().pk}
                assert client.post(address, chosen, follow=True).status_code == 200, action
                offered.append(action)
    assert ("finish" in offered) == (role == "editor")


def test_a_clients_login_ends_on_a_page_that_it_can_use(db):
    User.objects.create_user("shop", password=PASSWORD, role="client")
    client = Client()
    landing = client.post("/accounts/login/", {"username": "shop", "password": PASSWORD}, follow=True)
    assert "Your role is client" in text_of(landing)
    assert "Go to the API docs" in client.get("/lab/").text


@pytest.mark.parametrize(
    ("referer", "back"),
    [("http://testserver/models/m/history/?changes=1", "/models/m/history/?changes=1"), ("//other/", "/")],
)
def test_a_post_after_the_login_has_ended_leads_back_to_its_form(api, referer, back):
    api.create()
    client, changes = logged_in("editor"), AuditEntry.objects.count()
    Session.objects.all().delete()
    for target in (url(AlgorithmModel.objects.get()), CHANGE, "/models/m/snapshot/"):
        login = client.post(target, headers={"Referer": referer}, follow=True)
        assert ("nothing was changed" in text_of(login), login.context["next"]) == (True, back)
    client.post("/accounts/login/", {"username": "editor", "password": PASSWORD})
    opened = client.get("/models/m/snapshot/")
    assert (opened.status_code, "belongs to a button" in opened.text) == (405, True)
    assert AuditEntry.objects.count() == changes


@pytest.mark.parametrize("keeps_first_cookie", [False, True])
def test_a_double_click_on_change_password_keeps_the_user_logged_in(db, keeps_first_cookie):
    client, copied = logged_in("viewer"), Client()
    typed = {"old_password": PASSWORD, "new_password1": NEW, "new_password2": NEW}
    form, before = fields_in(client.get(CHANGE).text) | typed, deepcopy(client.cookies)
    client.post(CHANGE, form)
    if not keeps_first_cookie:
        client.cookies = deepcopy(before)

    second = client.post(CHANGE, form, follow=True)

    assert (second.redirect_chain, "Your password is changed." in second.text) == ([("/", 302)], True)
    assert AuditEntry.objects.filter(action="set-password").count() == 1
    copied.cookies = before
    assert copied.get("/").status_code == 302
    User.objects.update(password="!")
    assert copied.post(CHANGE, form, follow=True).redirect_chain[-1][0].startswith("/accounts/login/")


def test_an_admin_sets_their_own_password_on_that_same_page(db):
    assert logged_in("admin").get(url(User.objects.get(), "password")).url == CHANGE
