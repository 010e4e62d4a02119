"""Exporting a model's outcomes."""

import csv
import json

import pytest
from django.core.management import CommandError


@pytest.fixture
def receipts(api):
    """More than one batch of them, beside another model's."""
    api.create("a", rewardType="continuous")
    api.create("a", key="other")
    api.respond(api.score("other"))
    decision = api.score(customerId="=1+1")
    orders = [api.respond(decision, "convert", conversionValue=5, idempotencyKey=str(n)) for n in range(8)]
    refund = api.respond(decision, "refund", conversionValue=2.5, context={"why": "=size"})
    api.post("reset-learning")
    return [*orders, refund, api.respond(decision, "click")]


def test_each_outcome_is_a_row_with_its_decision(receipts, printed):
    outcomes = json.loads(printed("export", "m", "--what", "outcomes", "--json"))["outcomes"]
    for name in ("interactionId", "recommendationId", "offerId", "status", "reason", "matchedBy"):
        assert [outcome[name] for outcome in outcomes] == [receipt[name] for receipt in receipts]
    assert sum(outcome["worth"] for outcome in outcomes) == 37.5
    assert outcomes[8]["details"] == {"context": {"why": "=size"}}


def test_the_table_is_safe_in_a_spreadsheet_and_is_not_imported_as_counts(receipts, printed, run):
    table = printed("export", "m", "--what", "outcomes")
    refund = list(csv.DictReader(table.splitlines()))[8]
    assert (refund["customerId"], refund["worth"], refund["reward"]) == ("'=1+1", "-2.5", "")
    with pytest.raises(CommandError, match="export of outcomes"):
        run("import", table, model="copy")
