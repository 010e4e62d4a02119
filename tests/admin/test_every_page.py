"""Roles, markup and locks, checked on every page of the admin."""

import html
import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from models_app.admin import site
from models_app.admin.display import url
from models_app.models import AlgorithmModel, ApiKey, AuditEntry, Decision, Retraction, User
from tests.admin.browsing import Visitor
from tests.logins import logged_in

MARKUP = "<img src=x>"
REPAIRS = ("reset_offer", "reset_learning", "restore", "retract", "delete")
CHANGES = {"confirm": "1", "offer_id": MARKUP, "customer_ids": MARKUP, "typed": "m", "role": "admin"}


@pytest.fixture
def pages(api):
    """Every address, by the lowest role that may open it."""
    api.create({MARKUP: {"label": MARKUP}}, outcomeRewards={MARKUP: 1})
    api.patch(name=MARKUP, description=MARKUP)
    decision = api.score(customerId=MARKUP, attributes={MARKUP: MARKUP})
    api.respond(decision, MARKUP, context={MARKUP: MARKUP})
    api.post("retractions", customerIds=[MARKUP], offerIds=[MARKUP])
    api.patch(status="archived")
    model, user = AlgorithmModel.objects.get(), User.objects.create_user("sam")

    def table_pages(tables):
        return [
            address for table in tables for address in (url(table, "changelist"), url(table.objects.last()))
        ]

    return {
        "viewer": ["/admin/", *table_pages(site._registry.keys() - {ApiKey, User})],
        "editor": [url(AlgorithmModel, "add")],
        "admin": [
            *table_pages([ApiKey, User]),
            *(url(model, repair) for repair in REPAIRS),
            url(Retraction.objects.get(), "undo"),
            url(Decision, "erase"),
            url(ApiKey, "add"),
            url(ApiKey.objects.get(), "revoke"),
            url(User, "add"),
            url(user, "password"),
            url(user, "delete"),
        ],
    }


def test_no_page_shows_markup_and_only_a_rehearsal_takes_the_write_lock(boss, pages):
    for address in (*pages["viewer"], *pages["editor"], *pages["admin"]):
        with CaptureQueriesContext(connection) as queries:
            assert MARKUP not in boss.open(address).html, address
        if 'class="rehearsal"' in boss.html:
            continue
        # On PostgreSQL, Django reads a select box's rows through a cursor that it declares.
        assert {query["sql"].split()[0] for query in queries} - {"DECLARE"} == {"SELECT"}, address


@pytest.mark.parametrize(
    ("role", "above"),
    [("client", ("viewer", "editor", "admin")), ("viewer", ("editor", "admin")), ("editor", ("admin",))],
)
def test_a_role_gets_nothing_above_it(pages, role, above):
    client, entries = logged_in(role), AuditEntry.objects.count()

    for needed, addresses in pages.items():
        for address in addresses:
            assert client.get(address, follow=True).status_code == (403 if needed in above else 200), address
            if needed in above:
                assert client.post(address, CHANGES, follow=True).status_code == 403, address

    assert AuditEntry.objects.count() == entries


def test_a_viewer_cannot_save_or_run_an_action(model):
    viewer = Visitor("viewer").open(url(model))

    assert viewer.client.post(url(model), {"name": "Mine"}).status_code == 403
    viewer.act(url(AlgorithmModel, "changelist"), "take_snapshots", model)
    assert not model.snapshots.exists()


def test_not_even_an_admin_writes_a_row_directly(boss, pages):
    for table in site._registry.keys() - {AlgorithmModel, User}:
        row = table.objects.last()
        assert boss.client.post(url(row, "delete"), {"post": "yes"}).status_code == 403
        boss.act(url(table, "changelist"), "delete_selected", row)
        boss.client.post(url(row), {"pulls": 9, "reward": 9, "role": "client"})
        assert table.objects.filter(pk=row.pk).values().get().items() <= vars(row).items()


def test_a_stranger_is_sent_to_the_login_page(db):
    chain = Client().get(url(User, "changelist"), follow=True).redirect_chain

    assert chain[-1][0] == "/accounts/login/?next=/admin/models_app/user/"


def test_every_filter_and_order_that_a_list_offers_can_be_followed(api, boss, pages):
    api.create(key="another")
    followed = set()
    for table in site._registry:
        address = url(table, "changelist")
        for query in set(re.findall(r'href="(\?[^"]+)"', boss.client.get(address).text)):
            assert boss.client.get(address + html.unescape(query)).status_code == 200, address + query
            followed.add(query)
    assert {"?reason=scheduled", "?status__exact=paused"} <= followed


@pytest.mark.parametrize("query", ["password__startswith=md5", "role__exact=%00"])
def test_a_list_takes_only_its_own_filters(boss, query):
    assert boss.client.get(f"{url(User, 'changelist')}?{query}").status_code == 400
