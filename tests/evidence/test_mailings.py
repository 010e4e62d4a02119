"""A list's order says nothing about time: the same clicks teach the same, wherever in the list they are."""

import pytest

from models_app.finishing.shipping import Shipment, assess_for_result
from models_app.ledger.waves import begin_wave
from models_app.models import AlgorithmModel
from tests.simulated import report
from tests.support import pass_time

HOUR, DAY = 3600, 86_400
either_way = pytest.mark.parametrize("assigned", [True, False], ids=["assigned", "scored"])
either_end = pytest.mark.parametrize("end", [1, -1], ids=["top", "bottom"])


def model():
    return AlgorithmModel.objects.get(key="m")


def mail(api, size, assigned, name="first", pause=0.1):
    """Scores a list in batches of 500, as `assign` does."""
    if assigned:
        begin_wave(model(), name, size)
    rows = []
    for first in range(0, size, 500):
        rows += api.score_many(min(size - first, 500))
        pass_time(pause)
    return rows


def click(rows, **clicks):
    """The first rows of each offer click. Returns the rates of the offers a and b."""
    own = {offer: [row for row in rows if row["offerId"] == offer] for offer in "ab"}
    report([row for offer in own for row in own[offer][: clicks[offer]]], outcome="click")
    return [clicks[offer] / len(own[offer]) for offer in own]


def gaps(api):
    return [finding for finding in api.get("health")["findings"] if finding["code"] == "outcomes_gap"]


@either_way
@either_end
def test_a_sorted_list_has_the_loss_of_its_counts_and_does_not_finish(api, shop, assigned, end):
    api.create(modelType="auto", finishWhen={"expectedLoss": 0.01})
    means = click(mail(api, 400, assigned)[::end], a=22, b=20)
    pass_time(30)
    assert shop.fit().estimates == pytest.approx(means, rel=0.08)
    assert api.get()["status"] == "active"
    arms = {offer: {"pulls": n, "totalReward": reward} for offer, (n, reward) in api.counts().items()}
    api.create(arms, key="copy", modelType="auto")
    copy = Shipment.of(assess_for_result(AlgorithmModel.objects.get(key="copy")))
    loss = Shipment.of(assess_for_result(model())).confirmed_loss()
    assert loss == pytest.approx(copy.expected_loss, rel=0.1)


@either_way
@either_end
@pytest.mark.parametrize(("pause", "delay"), [(0.1, 1), (20, DAY)])
def test_a_list_of_many_periods_has_its_means_and_no_gap(api, shop, assigned, end, pause, delay):
    api.create(modelType="auto")
    rows = mail(api, 3000, assigned, pause=pause)
    pass_time(delay)
    click(rows[::end][:1000:5], a=55, b=45)
    pass_time(2 * DAY)
    means = [reward / pulls for pulls, reward in api.counts().values()]
    assert shop.fit().estimates == pytest.approx(means, rel=0.05)
    assert not gaps(api)


@either_end
def test_a_list_that_is_read_from_rollups_is_still_one_mailing(api, shop, monkeypatch, end):
    monkeypatch.setattr("models_app.learning.records._FINEST_PERIODS", 1)
    api.create(modelType="auto")
    means = click(mail(api, 3000, True, pause=40)[::end], a=55, b=45)
    assert shop.fit().estimates == pytest.approx(means, rel=0.05)


@either_way
@pytest.mark.parametrize("with_worker", [True, False])
def test_a_second_wave_teaches_nothing_until_it_is_reported(api, shop, assigned, with_worker):
    api.create(modelType="auto", minEpsilon=1)
    first = mail(api, 1200, assigned)
    pass_time(DAY)
    if with_worker:
        shop.fit()
    second = mail(api, 600, assigned, "second")
    means = click(first, a=60, b=40)
    second += mail(api, 600, False)
    pass_time(DAY)
    if with_worker:
        assert shop.fit().estimates == pytest.approx(means, rel=0.06)
    click(second[::-1], a=60, b=40)
    pass_time(2 * DAY)
    means = [reward / pulls for pulls, reward in api.counts().values()]
    assert shop.fit().estimates == pytest.approx(means, rel=0.06)
    assert not gaps(api)


def test_lists_that_are_assigned_in_a_row_are_reported_one_by_one(api, shop):
    api.create(modelType="auto")
    first, _ = mail(api, 1200, True), mail(api, 1200, True, "second")
    pass_time(DAY)
    means = click(first, a=60, b=40)
    assert shop.fit().estimates == pytest.approx(means, rel=0.06)


@either_way
def test_a_list_is_kept_apart_from_the_visitors_before_it(api, shop, assigned):
    api.create(modelType="auto", minEpsilon=1)
    for visit in range(40):
        decision = api.score()
        if visit % 12 == 0:
            api.respond(decision)
        pass_time(HOUR)
    rows = mail(api, 2000, assigned)
    pass_time(DAY)
    means = click(rows, a=90, b=70)
    pass_time(2 * DAY)
    assert shop.fit().estimates == pytest.approx(means, rel=0.06)
    assert not gaps(api)


def test_a_click_while_the_list_is_scored_does_not_divide_it(api, shop):
    api.create(modelType="auto", minEpsilon=1)
    rows = mail(api, 1000, False)
    report(rows[:1], outcome="click")
    rows += mail(api, 2000, False)
    pass_time(DAY)
    means = click(rows, a=55, b=45)
    assert shop.fit().estimates == pytest.approx(means, rel=0.05)
    assert not gaps(api)


def test_an_outage_in_a_burst_of_visitors_is_still_a_gap(api, shop):
    api.create(modelType="auto", minEpsilon=1)
    for is_tracked, severity in ((True, []), (False, ["critical"]), (True, ["warning"])):
        for _ in range(5):
            rows = api.score_many(200)
            pass_time(1)
            if is_tracked:
                report(rows[::5], outcome="click")
            pass_time(15)
        estimates = shop.fit().estimates
        assert [gap["severity"] for gap in gaps(api)] == severity
        if not is_tracked:
            assert estimates == pytest.approx([0.2, 0.2], rel=0.2)
