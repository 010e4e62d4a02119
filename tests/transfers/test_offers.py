"""Payloads and dates in exports, imports and assigned lists."""

import json

import pytest
from django.core.management import CommandError

ARMS = {
    "past": {"endsAt": "2020-01-01T00:00:00Z", "payload": {"z": "é", "a": [1]}},
    "now": {"startsAt": "2020-01-01T00:00:00Z", "payload": False},
    "future": {"startsAt": "2999-01-01T00:00:00Z"},
}
CUSTOMERS = "customerId\n" + "\n".join(f"c{number}" for number in range(20))


@pytest.mark.parametrize("exists", [False, True])
def test_an_exported_model_brings_its_offers_payloads_and_dates(api, run, printed, exists):
    arms = api.create(ARMS)["modelState"]["arms"]
    if exists:
        api.create([], key="copy")
    run("import", printed("export", "m", "--what", "model"), model="copy")
    assert repr(api.get(model="copy")["modelState"]["arms"]) == repr(arms)
    assert api.score("copy")["payload"] is False


def test_a_payload_that_is_not_unicode_is_refused(run):
    with pytest.raises(CommandError, match="payload"):
        run("import", json.dumps({"modelState": {"arms": {"a": {"payload": "\ud800"}}}}))


def test_a_list_gets_only_offers_within_their_dates_and_a_replay_says_when_one_has_ended(api, run):
    api.create(ARMS, epsilon=1)
    assert run("assign", CUSTOMERS, "--output", "first.csv")["offers"] == {"now": 20}
    api.patch("arms/now", endsAt="2021-01-01T00:00:00Z")
    assert "outside its dates" in str(run("assign", CUSTOMERS, "--output", "again.csv")["notes"])
