"""A visitor's attributes are stored once, and at a bounded size."""

import json

import pytest

from models_app.models import AlgorithmModel, Decision
from models_app.transfers.exports import export

PHONE = {"device": "phone"}


def test_a_list_stores_them_once_and_every_reader_shows_them_for_each_slot(api, monkeypatch):
    api.create("abc")
    api.recommend(attributes=PHONE), api.recommend()
    assert Decision.objects.filter(attributes__isnull=False).count() == 1

    expected = [PHONE] * 3 + [None] * 3
    assert [each["attributes"] for each in reversed(api.get("decisions")["data"])] == expected
    monkeypatch.setattr("models_app.transfers.exports.BATCH", 2)
    exported = json.loads("".join(export(AlgorithmModel.objects.get(), "decisions", "json")))
    assert [each["attributes"] for each in exported["decisions"]] == expected
    events = api.ok("GET", "events")["data"]
    assert [each["attributes"] for each in events if each["type"] == "decision"] == expected


@pytest.mark.parametrize("number", [1e308, -1e-300])
def test_a_number_counts_as_the_digits_that_postgresql_stores(api, number):
    api.create()
    api.score(attributes={"n": [number] * 20})
    error = api.error("POST", "algorithm-models/m/score", {"attributes": {"n": [number] * 30}})
    assert "at most 8 KB" in error["message"]
