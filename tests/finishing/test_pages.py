import re

import pytest

from models_app.models import AlgorithmModel
from tests.finishing.test_finish import ARMS
from tests.web.pages import MARKUP, link_in, text_of


def confirm(client, address, preview, **values):
    mark = re.search(r'name="confirm" value="([^"]*)"', preview.text)[1]
    return client.post(address, {"confirm": mark, **values}, follow=True)


def test_ship_previews_the_best_and_the_page_becomes_a_result(api, admin_client):
    api.create({**ARMS, "c": {**ARMS["c"], "label": MARKUP}}, finishWhen={"decisions": 500})
    page = admin_client.get("/models/m/")
    assert "It finishes by itself after 500 decisions." in text_of(page)
    address = link_in(page, "Ship")
    preview = admin_client.get(address)
    assert "Straight after Every score gets b" in text_of(preview)

    page = confirm(admin_client, address, preview)

    assert "Shipped b, the best guess. It was not proven to be the winner." in text_of(page)
    assert MARKUP not in page.text
    assert 'id="ship"' not in page.text
    assert "Shipped b, the best guess" in text_of(admin_client.get("/?status=finished"))
    assert "already finished" in text_of(confirm(admin_client, address, preview))
    api.patch("arms/b", status="retired")
    assert f"Every score gets {MARKUP}." in text_of(admin_client.get("/models/m/"))
    address = link_in(page, "Reopen")
    confirm(admin_client, address, admin_client.get(address))
    assert api.get()["status"] == "active"


def test_a_confirmation_never_ships_another_offer_than_its_preview(api, admin_client):
    api.create(ARMS)
    preview = admin_client.get("/models/m/finish/")
    for decision in api.score_many(15, offerIds=["c"]):
        api.respond(decision)

    page = confirm(admin_client, "/models/m/finish/", preview)

    assert "Nothing was changed" in text_of(page)
    assert "Straight after Every score gets c" in text_of(page)
    assert api.get()["status"] == "active"


def test_the_admin_ships_a_named_offer(api, admin_client):
    api.create(ARMS)
    row = f"/admin/models_app/algorithmmodel/{AlgorithmModel.objects.get().pk}"
    address = link_in(admin_client.get(f"{row}/change/"), "Ship an offer")
    preview = admin_client.get(address, {"offer_id": "a"})
    assert "b looks better" in text_of(preview)

    confirm(admin_client, address, preview, offer_id="a")

    assert "Shipped: a" in text_of(admin_client.get(f"{row}/change/"))


@pytest.mark.parametrize("address", ["/new/", "/models/m/settings/"])
def test_the_forms_set_the_rule(api, admin_client, address):
    if address != "/new/":
        api.create(ARMS)
    form = admin_client.get(address).context["form"]
    shown = {field.name: field.value() for field in form if field.value() not in (None, False)}
    shown |= {f"initial-{name}": value for name, value in shown.items()} | {"key": "m"}
    rule = {"finish_loss": "5", "finish_at": "2999-01-01T10:00", "finish_winner": "on"}

    refused = admin_client.post(address, shown | rule | {"finish_loss": "60"})
    assert list(refused.context["form"].errors) == ["finish_loss"]
    assert admin_client.post(address, shown | rule).status_code == 302

    stored = {"expectedLoss": 0.05, "at": "2999-01-01T10:00:00.000000Z", "winner": True}
    assert api.get()["config"]["finishWhen"] == stored
    assert 'value="2999-01-01T10:00:00"' in admin_client.get("/models/m/settings/").text


def reported(client, key="m"):
    text = text_of(client.get(f"/models/{key}/"))
    return text[text.index("Winter, 20") : text.index("Copy for a report")]


@pytest.mark.parametrize("control", [None, {"offerId": "a", "share": 0.3}])
def test_a_result_stays_as_it_was_whatever_happens_later(api, admin_client, shop, control):
    api.create("ab", modelType="auto", personalizeBy=["device"], control=control)
    api.patch(name="Winter")
    visitors = [{"attributes": {"device": device}} for device in ("phone", "desk")]
    shop.visit(visitors * 300, lambda v, offer: 0.6 if (v == visitors[0]) == (offer == "a") else 0.1)
    shop.fit()
    api.post("finish")
    before = reported(admin_client)
    assert "phone: a" in before
    assert ("The control group is 30.0% of visitors" if control else "an even split") in before

    changes = {"control": {"offerId": "b", "share": 0.5}, "personalizeBy": []}
    api.patch(name="Summer", modelType="thompson_bandit", config=changes)
    api.patch("arms/a", label="Renamed", status="retired")
    api.post("reset-learning")
    shop.fit()

    assert reported(admin_client) == before


def test_a_result_that_was_stored_without_figures_shows_those_of_today(api, admin_client):
    api.create(ARMS)
    api.patch(name="Winter")
    api.post("finish")
    before = reported(admin_client)

    AlgorithmModel.objects.update(report=None)

    assert reported(admin_client) == before.replace("stood at the finish", "stand now")
