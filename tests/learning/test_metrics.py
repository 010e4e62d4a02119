"""A period's sums by metric, against sums worked out by hand."""

import pytest

from models_app.core import clock
from models_app.core.inference.periods.metrics import Metrics
from models_app.core.inference.periods.pairs import LEAD, WEIGHT
from models_app.core.metrics import REWARD, Metric
from models_app.learning.standings import read_standing
from models_app.models import AlgorithmModel, Level, Period
from tests.refreshing import run_worker
from tests.support import pass_time


def stored(level):
    periods = Period.objects.filter(level=level, opened__isnull=False).order_by("first_id")
    return [period.metrics and Metrics.from_bytes(period.metrics) for period in periods]


def name_of(key):
    return key if key == REWARD else Metric.from_key(key).name


def totals(metrics):
    """For each metric, the decisions, the sum and the squares of a, and then of b."""
    keys = read_standing(AlgorithmModel.objects.get().pk).standing.keys
    return {name_of(key): sums.totals.select(keys)[:3].T.tolist() for key, sums in metrics.items()}


def outcomes(api, decision, *named):
    for key, (name, value) in enumerate(named):
        api.respond(
            decision, name, idempotencyKey=f"{decision['recommendationId']}-{key}", conversionValue=value
        )


@pytest.fixture
def two_periods(api, monkeypatch):
    """Each has three decisions for a and two for b, and they are half an hour apart in one hour."""
    monkeypatch.setattr("models_app.learning.periods.period_size", lambda arms: 5)
    pass_time((Level.HOUR.span - clock.now() % Level.HOUR.span) / clock.SECOND + 5)
    api.create(rewardType="continuous", outcomeRewards={"click": 0})

    def serve():
        return [api.score(offerIds=[offer]) for offer in "ababa"]

    a1, b1, a2, _, _ = serve()
    outcomes(api, a1, ("convert", 30), ("convert", 10), ("refund", 15))
    outcomes(api, a2, ("convert", 20))
    outcomes(api, b1, ("convert", 8))
    pass_time(1800)
    a1, b1, _, b2, _ = serve()
    outcomes(api, a1, ("click", None))
    outcomes(api, b1, ("click", None), ("convert", 5))
    outcomes(api, b2, ("click", None))
    pass_time(11)
    run_worker()


def test_a_period_has_a_rate_for_each_outcome_and_an_amount_for_each_with_a_value(two_periods):
    assert list(map(totals, stored(Level.DECISIONS))) == [
        {
            "reward": [[3, 25 + 20, 25**2 + 20**2], [2, 8, 64]],
            "convert": [[3, 2, 2], [2, 1, 1]],
            "convert_value": [[3, 40 + 20, 40**2 + 20**2], [2, 8, 64]],
            "refund": [[3, 1, 1], [2, 0, 0]],
            "refund_value": [[3, -15, 225], [2, 0, 0]],
        },
        {
            "reward": [[3, 0, 0], [2, 5, 25]],
            "click": [[3, 1, 1], [2, 2, 2]],
            "convert": [[3, 0, 0], [2, 1, 1]],
            "convert_value": [[3, 0, 0], [2, 5, 25]],
        },
    ]


def test_the_hour_counts_a_metric_as_zero_in_the_periods_that_lack_it(two_periods):
    for level in (Level.MINUTE, Level.TEN_MINUTES):
        assert list(map(totals, stored(level))) == list(map(totals, stored(Level.DECISIONS)))
    assert list(map(totals, stored(Level.HOUR))) == [
        {
            "reward": [[6, 45, 1025], [4, 13, 89]],
            "click": [[6, 1, 1], [4, 2, 2]],
            "convert": [[6, 2, 2], [4, 2, 2]],
            "convert_value": [[6, 60, 2000], [4, 13, 89]],
            "refund": [[6, 1, 1], [4, 0, 0]],
            "refund_value": [[6, -15, 225], [4, 0, 0]],
        }
    ]
    assert totals(stored(Level.EVERYTHING)[0]) == totals(stored(Level.HOUR)[0])


def test_the_pairs_of_a_metric_weigh_the_periods_that_lack_it_too(api):
    api.create(epsilon=1, decayRate=0)
    pass_time((Level.HOUR.span - clock.now() % Level.HOUR.span) / clock.SECOND + 5)
    first = api.score_many(500)
    pass_time(60)
    second = api.score_many(100)
    for decision in [each for each in second if each["offerId"] == "a"][:10]:
        api.respond(decision, "convert")
    run_worker()
    sizes = [[sum(each["offerId"] == offer for each in part) for offer in "ab"] for part in (first, second)]
    sums = stored(Level.HOUR)[0][Metric.automatic("rate", "convert").key].pairs.sums[:, 0, 1]
    assert sums[WEIGHT] == pytest.approx(sum(a * b / (a + b) for a, b in sizes))
    assert sums[LEAD] == pytest.approx(10 * sizes[1][1] / 100)


def test_a_retracted_decision_leaves_every_metric(api, two_periods):
    api.post("retractions", offerIds=["a"])
    run_worker()
    assert totals(stored(Level.HOUR)[0])["convert_value"] == [[0, 0, 0], [4, 13, 89]]


def test_a_rate_that_equals_the_reward_is_stored_once_even_after_a_period_without_it(api):
    api.create(epsilon=1, decayRate=0)
    api.score_many(20)
    pass_time(3600)
    api.respond(api.score_many(20)[0])
    run_worker()

    (whole,) = stored(Level.EVERYTHING)
    assert whole[Metric.automatic("rate", "click").key] is whole[REWARD]
