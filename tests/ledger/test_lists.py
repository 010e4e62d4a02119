"""A ranked list, as the ledger's readers show it."""

import csv
import io

import pytest

from models_app.core.progress import no_progress
from models_app.ledger.receipts import search_ledger
from models_app.models import AlgorithmModel
from models_app.tables.logs import LOG_ROLES
from models_app.tables.source import Source
from models_app.tables.table import Choices, Table
from models_app.transfers import exports
from models_app.transfers.evaluation import evaluate_log, evaluate_model


def exported():
    return "".join(exports.export(AlgorithmModel.objects.get(), "decisions", "csv"))


def test_a_slot_shows_its_list_its_rank_and_the_offers_that_it_was_drawn_among(api, monkeypatch):
    api.create("abc", control={"offerId": "a"})
    ranked = api.recommend(channel="web")
    order = [slot["offerId"] for slot in ranked["decisions"]]
    api.score(offerIds=["b"])
    plain, *slots = api.get("decisions")["data"]
    assert (plain["listId"], plain["rank"], plain["holdout"], plain["details"]) == (None,) * 4
    assert [(row["listId"], row["rank"], row["holdout"], row["eligibleOfferIds"]) for row in slots] == [
        (ranked["recommendationId"], rank, ranked["holdout"], sorted(order[rank - 1 :])) for rank in (3, 2, 1)
    ]
    assert slots[-1]["details"] == {"channel": "web"}

    monkeypatch.setattr(exports, "BATCH", 2)  # so that a batch ends inside the list
    *rows, _ = csv.DictReader(io.StringIO(exported()))
    assert [(row["listId"], row["rank"]) for row in rows] == [(ranked["recommendationId"], n) for n in "123"]
    assert rows[2]["eligibleOffers"] == f'["{order[2]}"]'


def test_a_lists_id_finds_and_retracts_all_of_its_slots(api):
    api.create("abc")
    ranked, _ = api.recommend(), api.recommend()
    found, _ = search_ledger(AlgorithmModel.objects.get(), ranked["recommendationId"], 50)
    assert [decision.rank for decision in found] == [3, 2, 1]
    assert api.post("retractions", recommendationIds=[ranked["recommendationId"]])["decisions"] == 3


def test_offline_evaluation_stays_within_a_slot(api, tmp_path):
    api.create("abc", epsilon=1, decayRate=0, rewardType="continuous")
    slots = [slot for _ in range(30) for slot in api.recommend(limit=2)["decisions"]]
    outcomes = [{"recommendationId": slot["recommendationId"], "reward": 8 / slot["rank"]} for slot in slots]
    api.ok("POST", "respond/bulk", {"outcomes": outcomes})
    (log := tmp_path / "log.csv").write_text(exported())
    for rank, earned in ((None, 8), (2, 4)):
        for result in (
            evaluate_model(AlgorithmModel.objects.get(), "uniform", no_progress, rank),
            evaluate_log(Table(Source(log), LOG_ROLES, Choices()), "uniform", rank),
        ):
            assert (result["rank"], result["rows"], result["ips"]) == (rank or 1, 30, pytest.approx(earned))
