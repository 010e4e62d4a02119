"""Limits and audiences in assigned lists, outcome lists and a model's JSON."""

import csv
import json
from pathlib import Path

import pytest
from django.core.management import CommandError

from models_app.models import AssignedList, Decision
from models_app.transfers import assign
from tests.limits.test_views import CAP, DAY, create, offers, statuses
from tests.support import pass_time

STOCK = {"of": "views", "max": 9, "seconds": DAY}
#: In batches of 7, the first is all outside the audience. Two customers come twice.
LIST = "Customer,Country\n" + "".join(
    f"c{number},{'fr' if number < 8 else 'DE'}\n" for number in (*range(10), 9, *range(10, 25), 8)
)


def send_file():
    return list(csv.DictReader(Path("in-assigned.csv").read_text().splitlines()))


def barred(result):
    return {each["rule"]: each["customers"] for each in result["withoutOfferBecause"]}


@pytest.fixture
def coupon(api):
    create(api, [STOCK, {"of": "views", "max": 99}], arms="a")
    api.patch("arms/a", audience={"country": ["de"]})


def test_a_preview_and_a_run_agree_and_a_replay_gives_the_same_file(api, run, coupon):
    for options in (["--dry-run"], []):
        result = run("assign", LIST, *options)
        assert (result["offers"], result["withoutOffer"]) == ({"a": 11}, 16)
        assert barred(result) == {"country is de": 8, "at most 9 views in any day": 8}
    sent = send_file()
    assert {row["Customer"] for row in sent if row["hasOffer"] == "true"} == {f"c{n}" for n in range(8, 17)}
    assert {row["offerId"] + row["recommendationId"] for row in sent if row["hasOffer"] == "false"} == {""}
    pass_time(2 * DAY)
    api.patch("arms/a", limits=None, audience={"plan": ["pro"]})
    for options in (["--dry-run"], []):
        result = run("assign", LIST, *options)
        assert (result["replayed"], result["offers"], send_file()) == (27, {"a": 11}, sent)
    assert Decision.objects.count() == AssignedList.objects.get().rows == 9


def test_a_killed_run_goes_on_and_follows_a_change_of_limits(api, run, coupon, monkeypatch):
    noted = assign.note_progress

    def note(model, key, rows):
        if rows > 14:
            raise KeyboardInterrupt
        noted(model, key, rows)

    monkeypatch.setattr(assign, "note_progress", note)
    with pytest.raises(KeyboardInterrupt):
        run("assign", LIST)
    monkeypatch.setattr(assign, "note_progress", noted)
    assert Decision.objects.count() == AssignedList.objects.get().rows == 5
    api.patch("arms/a", audience=None)
    result = run("assign", LIST)
    assert (result["replayed"], result["offers"], send_file()[0]["offerId"]) == (15, {"a": 11}, "")
    assert Decision.objects.count() == AssignedList.objects.get().rows == 9


def test_a_limit_that_is_added_during_a_run_holds(api, run, monkeypatch):
    create(api, [CAP])
    add = assign.WithoutOffer.add

    def between_batches(*arguments):
        add(*arguments)
        api.patch("arms/a", limits=[{"of": "views", "max": 10}])

    monkeypatch.setattr(assign.WithoutOffer, "add", between_batches)
    run("assign", LIST)
    assert (Decision.objects.filter(arm__offer_id="a").count(), statuses(api)["a"]) == (10, "exhausted")


def test_a_list_that_gets_nothing_is_no_wave_and_unsent_rows_report_nothing(api, run):
    create(api, [CAP | {"max": 1}], arms="a")
    run("assign", "Customer\nkim\n")
    assert barred(run("assign", "Customer\nkim\n", "--wave", "2")) == {
        "at most 1 view for each customer in any day": 1
    }
    assert AssignedList.objects.count() == 1
    run("assign", "Customer\nkim\nlee\nsam\n")
    lines = Path("in-assigned.csv").read_text().splitlines()
    clicks = "\n".join(map(",".join, zip(lines, ("Clicked", "yes", "yes", "no"), strict=True)))
    result = run("respond", clicks)
    assert (result["recorded"], result["skipped"][0]["reason"]) == (2, "no offer")
    assert [each.customer_id for each in Decision.objects.filter(reward=1)] == ["lee"]


@pytest.mark.parametrize(
    ("condition", "cells", "matches"),
    [
        (["01234", 10115], ["01234", "10115", "001234", ""], 2),
        (["1.10", "Köln"], ["1.10", "1.1", " KÖLN "], 2),
        ([True], ["TRUE", "yes", "1", "no"], 3),
        ({"min": 50}, ["50", "€1.200,50", "+60", "49,9", "n/a", ""], 3),
    ],
)
def test_cells_are_read_as_the_audience_means_them(api, run, condition, cells, matches):
    api.create({"a": {"audience": {"key": condition}}})
    rows = "".join(f"c{at};{cell}\n" for at, cell in enumerate(cells))
    assert run("assign", "Customer;Key\n" + rows, "--dry-run")["offers"] == {"a": matches}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Customer,zip\nkim,01234\n", "audience of 'a' goes by 'basket'"),
        ("Customer,zip,basket\nkim,1234,60\n", "Row 2, column 'zip'.*without its leading zero"),
        ("Customer,zip,basket\nkim,01234,much\n", "Row 2, column 'basket'.*not a number"),
    ],
)
def test_a_list_that_an_audience_would_misjudge_is_refused(api, run, content, message):
    api.create({"a": {"audience": {"zip": ["01234"], "basket": {"min": 50}}}})
    with pytest.raises(CommandError, match=message):
        run("assign", content)


def test_an_outcome_list_uses_stock_until_it_is_undone(api, run, printed):
    create(api, [{"of": "convert", "max": 2}])
    run("assign", "Customer\nkim\nlee\nsam\n")
    run("respond", "Customer\nkim\nlee\n", "--outcome", "convert", "--dry-run")
    assert statuses(api)["a"] == "active"
    result = run("respond", "Customer\nkim\nlee\n", "--outcome", "convert")
    assert offers(api) == "b"
    printed("respond", "--undo", result["listId"], "--model", "m")
    assert offers(api) == "a"


def test_a_copy_has_the_limits_and_audiences_and_nothing_used(api, run, printed, coupon):
    api.patch(config={"limits": [CAP]})
    run("assign", LIST)
    exported = printed("export", "m")
    run("import", exported, model="copy")
    model, copy = json.loads(exported), api.get(model="copy")
    arm = copy["modelState"]["arms"]["a"]
    assert (copy["config"]["limits"], arm["audience"]) == ([CAP], {"country": ["de"]})
    assert arm["limits"] == model["modelState"]["arms"]["a"]["limits"]
    assert run("assign", LIST, model="copy")["offers"] == {"a": 11}


def test_rows_that_get_no_offer_are_told_apart_in_later_lists(api, run, coupon):
    run("assign", LIST)
    result = run("respond", "Customer,Clicked\nc0,no\nc8,yes\n")
    assert (result["unmatched"], "They were given no offer" in str(result["problems"])) == (1, True)
    api.patch("arms/a", limits=[STOCK | {"max": 11}])
    said = str(run("assign", LIST, "--dry-run", "--wave", "again")["notes"])
    assert "9 of these customers were assigned already" in said
    assert "This gives 2 of them a new pull." in said
