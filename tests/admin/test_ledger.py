from itertools import chain

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from models_app.admin.display import url
from models_app.admin.ledger import LedgerAdmin
from models_app.models import Decision, Outcome

DECISIONS, OUTCOMES = url(Decision, "changelist"), url(Outcome, "changelist")


def every_page(visitor, address, **query):
    pages = [visitor.open(address, **query).rows]
    while older := visitor.response.context["cl"].older:
        pages.append(visitor.open(address + older).rows)
    return [[row.id.hex for row in page] for page in pages]


def ids(*decisions):
    return [decision["recommendationId"] for decision in decisions]


@pytest.mark.parametrize("address", [DECISIONS, OUTCOMES])
def test_a_page_counts_nothing_and_takes_few_queries(api, boss, model, address):
    outcomes = [{"recommendationId": id_, "outcome": "click"} for id_ in ids(*api.score_many(60))]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})

    with CaptureQueriesContext(connection) as queries:
        assert len(boss.open(address).rows) == 50

    assert len(queries) <= 9
    assert not [query for query in queries if "COUNT(" in query["sql"]]


def test_pages_list_each_decision_once_newest_first(api, boss, model, monkeypatch):
    monkeypatch.setattr(LedgerAdmin, "list_per_page", 2)
    a, b, c, d = ids(*api.score_many(4))

    assert every_page(boss, DECISIONS, model=model.key) == [[d, c], [b, a]]


def test_a_models_outcomes_are_paged_within_and_across_commits(api, boss, model, monkeypatch):
    monkeypatch.setattr(LedgerAdmin, "list_per_page", 2)
    monkeypatch.setattr("models_app.admin.paging.STRETCH", 2)
    for _ in range(2):
        outcomes = [{"recommendationId": id_, "outcome": "click"} for id_ in ids(*api.score_many(3))]
        api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    newest_first = [outcome.id.hex for outcome in Outcome.objects.order_by("-id")]

    for query in ({}, {"name": "click"}):
        assert list(chain(*every_page(boss, OUTCOMES, model=model.key, **query))) == newest_first


def test_a_rare_offer_is_found_a_stretch_at_a_time(api, boss, model, monkeypatch):
    monkeypatch.setattr("models_app.admin.paging.STRETCH", 3)
    made = ids(*(api.score(offerIds=[offer]) for offer in "abbbaabb"))

    assert every_page(boss, DECISIONS, offer="a") == [[made[5]], [made[4]], [made[0]]]
    assert "Older ones may match" in boss.open(DECISIONS, offer="z").text


def test_the_ledger_is_searched_by_customer_id_and_time(api, boss, model):
    api.create(key="other")
    customer = "0" * 32  # it reads as an id too
    mine, elsewhere, theirs = (
        api.score(customerId=customer),
        api.score("other", customerId=customer),
        api.score(),
    )
    click = api.respond(mine)["interactionId"]
    api.post("reset-learning")
    ignored = api.respond(theirs, "dismiss")["interactionId"]
    second = f"{Decision.objects.latest('id').decided_at:%Y-%m-%dT%H:%M:%S}"

    assert every_page(boss, DECISIONS, q=customer) == [ids(elsewhere, mine)]
    assert every_page(boss, DECISIONS, q=customer, model=model.key) == [ids(mine)]
    assert every_page(boss, DECISIONS, q=theirs["recommendationId"], start=second, end=second) == [
        ids(theirs)
    ]
    assert every_page(boss, DECISIONS, end="2020-01-01T00:00") == [[]]
    for query in (customer, click, mine["recommendationId"]):
        assert every_page(boss, OUTCOMES, q=query) == [[click]]
    assert every_page(boss, OUTCOMES, name="Click") == [[click]]
    assert every_page(boss, OUTCOMES, status="ignored") == [[ignored]]
    assert "ignored: reset" in boss.open(url(Decision(pk=theirs["recommendationId"]))).text


@pytest.mark.parametrize("query", [{"before": "x"}, {"model": "9" * 30}, {"start": "yesterday"}])
def test_a_bad_search_says_so(boss, query):
    assert "errorlist" in boss.open(DECISIONS, **query).html
