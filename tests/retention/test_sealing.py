"""A period is sealed with exactly the decisions that are deleted, and its sums stay for good."""

import numpy as np
import pytest

from models_app.core.inference.periods.metrics import Metrics
from models_app.learning.sealing import Seal
from models_app.learning.standings import read_standing
from models_app.models import Decision, Level, Period
from models_app.retention import decisions as pruning_decisions
from tests.learning.test_metrics import name_of
from tests.refreshing import refresh_health
from tests.retention.conftest import HOUR, RETAINED
from tests.retention.test_pruning import figures, model, visit
from tests.retention.working import prune_only, rebuild_everything


def sizes():
    """Of the finest periods that hold any decision."""
    finest = Period.objects.filter(level=Level.DECISIONS, decisions__gt=0).order_by("first_id")
    return list(finest.values_list("decisions", flat=True))


def whole():
    return Period.objects.values_list("decisions", "pulls", "reward").get(level=Level.EVERYTHING)


def undo_newest_repair(api):
    api.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")


def test_a_period_that_would_keep_its_rows_too_long_is_split(api, wait):
    api.create("a", **RETAINED)
    api.respond(api.score_many(3)[0])
    wait(60)
    young = api.score_many(4)
    wait(60)
    assert (sizes(), Decision.objects.count()) == ([7], 7)
    wait(20, worker=False)
    prune_only()
    assert (sizes(), Decision.objects.count()) == ([3, 4], 4)
    api.respond(young[0])
    api.score()
    wait(11)
    assert (sizes(), whole()) == ([3, 5], (8, 8, 2))


@pytest.mark.parametrize("was_summed", [False, True])
def test_a_decision_scored_while_its_period_is_being_sealed_is_summed_once(
    api, wait, monkeypatch, was_summed
):
    api.create("a", rewardWaitSeconds=0, **RETAINED)
    old = api.score()
    wait(90, worker=was_summed)
    api.respond(old)
    wait(20, worker=False)
    mark = pruning_decisions.mark_stale_periods
    with monkeypatch.context() as patch:
        patch.setattr(pruning_decisions, "mark_stale_periods", lambda *given: (api.score(), mark(*given)))
        prune_only()
    api.score()
    wait(11)
    assert (sizes(), whole()) == ([1, 2], (3, 3, 1))


def test_a_ranked_list_across_the_end_of_a_period_goes_whole(api, wait, monkeypatch):
    monkeypatch.setattr("models_app.learning.periods.period_size", lambda arms: 4)
    monkeypatch.setattr("models_app.retention.batches.BATCH", 2)
    api.create("abc", **RETAINED)
    first, *_ = (api.recommend(limit=3, idempotencyKey=key) for key in "klm")
    api.respond(first, rank=2)
    wait(20)
    assert sizes() == [4, 4, 1]
    wait(90, worker=False)
    prune_only(deadline=0)  # one batch: the first period, and the rest of the list that it ends in
    assert sorted(Decision.objects.values_list("rank", flat=True)) == [1, 2, 3]
    assert sizes() == [4, 2, 2, 1]
    wait(1)
    assert whole() == (9, 9, 1)
    assert api.recommend(limit=3, idempotencyKey="k")["recommendationId"] != first["recommendationId"]


def test_a_wait_that_is_longer_than_the_retention_ends_when_its_decision_goes(api, wait):
    api.create("a", rewardWaitSeconds=HOUR, **RETAINED)
    api.respond(api.score_many(3)[0])
    wait(90)
    assert api.counts() == {"a": (1, 1)}
    for seconds in (20, HOUR):
        wait(seconds)
        assert (Decision.objects.count(), api.counts(), whole()) == (0, {"a": (3, 1)}, (3, 3, 1))
        assert api.get("health")["arms"][0]["awaiting"] == 0


def test_a_retention_that_is_taken_back_during_pruning_ends_no_wait(api, wait, monkeypatch):
    api.create("a", rewardWaitSeconds=HOUR, **RETAINED)
    api.score()
    wait(110, worker=False)

    def take_back_first(*arguments):
        api.patch(config={"retentionSeconds": None})
        return pruning_decisions.prune_decisions(*arguments)

    monkeypatch.setattr("models_app.retention.pruning.prune_decisions", take_back_first)
    prune_only()
    assert (Decision.objects.count(), api.counts()) == (1, {"a": (0, 0)})


@pytest.mark.parametrize("reset", [{}, {"offerId": "a"}, {"offerId": "b"}], ids=["all", "control", "other"])
@pytest.mark.parametrize("model_type", ["auto", "epsilon_greedy"])
def test_undoing_a_reset_restores_every_figure_though_periods_were_rebuilt_and_sealed_meanwhile(
    api, wait, model_type, reset
):
    api.create("abc", modelType=model_type, control={"offerId": "a", "share": 0.2}, **RETAINED)
    visit(api, 300)
    wait(20)
    refresh_health(model())
    shown = figures(api)
    assert all(shown[-3:])
    api.post("reset-offer" if reset else "reset-learning", **reset)
    rebuild_everything(model())
    assert figures(api)[-3:] != shown[-3:]
    wait(90)
    assert Decision.objects.count() == 0
    undo_newest_repair(api)
    refresh_health(model())
    assert figures(api) == shown


def metrics_by_offer():
    """Each metric's decisions, sum and squares over all hours, in the arms' present epochs."""
    standing = read_standing(model().pk).standing
    hours = Period.objects.filter(level=Level.HOUR, opened__isnull=False)
    total = Metrics.total([Metrics.from_bytes(each.metrics) for each in hours], standing.keys, standing.keys)
    totals = {
        name_of(key): dict(
            zip(standing.offers, each.totals.select(standing.keys)[:3].T.tolist(), strict=True)
        )
        for key, each in total.items()
    }
    return totals, {name: each.pairs.sums for name, each in total.items()}


@pytest.mark.parametrize("reset_at", ["stored", "thinned"])
def test_metrics_survive_pruning_thinning_and_the_undo_of_a_reset(api, wait, monkeypatch, reset_at):
    monkeypatch.setattr("models_app.retention.thinning.KEPT", 1)
    config = {"rewardType": "continuous", "outcomeRewards": {"click": 1}, "epsilon": 1, "decayRate": 0}
    api.create(**config, **RETAINED)
    sent = {"a": 0, "b": 0}
    for hour in range(3):
        wait(HOUR if hour else 0)
        decisions = api.score_many(30)
        for offer, amount in (("a", 10), ("b", 3)):
            own = [each for each in decisions if each["offerId"] == offer]
            sent[offer] += len(own)
            api.respond(own[0]), api.respond(own[1])
            api.respond(own[1], "convert", conversionValue=amount)
        wait(20)
    totals, pairs = metrics_by_offer()
    a, b = sent.values()
    assert totals == {
        "reward": {"a": [a, 36, 366], "b": [b, 15, 51]},
        "click": {"a": [a, 6, 6], "b": [b, 6, 6]},
        "convert": {"a": [a, 3, 3], "b": [b, 3, 3]},
        "convert_value": {"a": [a, 30, 300], "b": [b, 9, 27]},
    }
    wait(HOUR if reset_at == "thinned" else 0)
    api.post("reset-learning")
    rebuild_everything(model())
    wait(HOUR)
    assert (Decision.objects.count(), Period.objects.filter(level=Level.MINUTE, decisions__gt=0).count()) == (
        0,
        1,
    )
    assert Seal.of(model()).holds(Period.objects.filter(level=Level.HOUR).earliest("start"))
    undo_newest_repair(api)
    refresh_health(model())
    totals_now, pairs_now = metrics_by_offer()
    assert totals_now == totals
    for name, sums in pairs.items():
        assert sums.any()
        np.testing.assert_allclose(pairs_now[name], sums)
