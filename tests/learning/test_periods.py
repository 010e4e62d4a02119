import random
import threading

import pytest
from django.db import connection

from models_app.core import clock
from models_app.core.inference.periods.summary import PeriodSum, PeriodSummary
from models_app.health.timeseries import timeseries
from models_app.learning import periods
from models_app.learning.lease import TERM, Lease, LeaseLost
from models_app.learning.period_queries import filled_periods, recent_periods
from models_app.learning.standings import read_standing, read_standings
from models_app.models import Decision, Due, Level, Period
from models_app.repairs.resets import reset_offer
from models_app.repairs.retractions import retract
from models_app.schemas.repairs import ResetOffer, Retract
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.score import score
from models_app.worker import refresh
from models_app.worker.refresh import RETRY_AFTER
from tests.refreshing import rebuild_everything, refresh_health, run_worker
from tests.simulated import EVEN, HOUR, bandit, decide, report, serve
from tests.support import pass_time

pytestmark = pytest.mark.django_db
RATES = {"a": 0.3, "b": 0.65, "c": 0.18}


def counts(model, level=Level.EVERYTHING):
    (arms,) = read_standings([model])
    summaries = (PeriodSummary.from_bytes(period.summary) for period in filled_periods(model, level))
    return PeriodSummary.total(summaries).select(arms.standing.keys)


def assert_agrees_with_the_arms(model):
    arms = list(model.arms.all())
    for level in Level:
        pulls, rewards = counts(model, level)[[PeriodSum.PULLS, PeriodSum.REWARD]]
        assert pulls.tolist() == [arm.pulls for arm in arms]
        assert rewards == pytest.approx([arm.total_reward for arm in arms])


@pytest.mark.parametrize("seed", range(2))
def test_every_level_agrees_with_the_arms_through_late_outcomes_and_repairs(seed):
    rng, model, decisions = random.Random(seed), bandit(**EVEN), []
    for hours_ago in (100, 50, 49, 3, 3, 0):
        decisions += serve(model, RATES, rng.choice([40, 700]), hours_ago)
        report(rng.sample(decisions, 10), outcome=rng.choice(["convert", "not_presented"]))
        if hours_ago == 49:
            retract(model=model, body=Retract.parse({"offerIds": ["a"]}), actor="test")
        if hours_ago == 50:
            reset_offer(model=model, body=ResetOffer.parse({"offerId": "b"}), actor="test")
        run_worker()
        assert_agrees_with_the_arms(model)
    assert not Due.objects.filter(at=Due.AT_ONCE).exists()
    before = counts(model)
    rebuild_everything(model)
    assert counts(model)[: PeriodSum.KEPT] == pytest.approx(before[: PeriodSum.KEPT])


def test_decisions_that_never_become_pulls_are_found():
    model = bandit(rewardWaitSeconds=None)
    with clock.shifted(-5 * HOUR):
        decide(model, 30)
    run_worker()
    decide(model, 12)
    run_worker()
    assert counts(model)[PeriodSum.SERVED].sum() == 42


def test_a_new_decision_rereads_no_period_that_ended_in_an_earlier_second(monkeypatch):
    model = bandit(rewardWaitSeconds=None)
    decide(model, 600)
    run_worker()
    pass_time(2)
    reads, read_period = [], periods.read_period
    monkeypatch.setattr(periods, "read_period", lambda *args: reads.append(args) or read_period(*args))
    decide(model, 1)
    refresh_health(model)
    assert (len(reads), counts(model)[PeriodSum.SERVED].sum()) == (1, 601)


def test_all_the_longer_periods_are_saved_with_one_hold_of_the_lock(monkeypatch):
    model, saves, save = bandit(**EVEN), [], periods._save
    serve(model, RATES, 20)
    monkeypatch.setattr(periods, "_save", lambda *args: saves.append(args[1]) or save(*args))
    refresh_health(model)
    assert [{period.level for period in each} for each in saves if each] == [{0}, set(Level) - {0}]
    assert_agrees_with_the_arms(model)


@pytest.mark.parametrize("seconds", [3, 300, 5 * HOUR])
def test_a_decision_that_commits_long_after_it_was_dated_reaches_the_periods(seconds):
    model = bandit(**EVEN)
    for hours_ago in (5.01, 0.1, 0):
        serve(model, RATES, 600, hours_ago)
    run_worker()
    with clock.shifted(-seconds):
        decide(model, 1)
    assert run_worker() == 1
    assert counts(model)[PeriodSum.SERVED].sum() == 1801
    pass_time(11)
    run_worker()
    assert_agrees_with_the_arms(model)


def test_a_mark_that_commits_while_the_others_are_read_is_not_deleted_with_them(monkeypatch):
    model, periods_over = bandit(**EVEN), periods._periods_over
    serve(model, RATES, 10, hours_ago=3)
    serve(model, RATES, 10)
    late = Due.objects.exclude(second=None).earliest("second").second
    hidden = list(Due.objects.filter(second__lte=late + 1))  # with lower ids than the marks that are read
    Due.objects.filter(second__lte=late + 1).delete()
    with monkeypatch.context() as patch:
        patch.setattr(
            periods, "_periods_over", lambda *args: Due.objects.bulk_create(hidden) and periods_over(*args)
        )
        run_worker()
    assert counts(model)[PeriodSum.SERVED].sum() == 10
    run_worker()
    assert_agrees_with_the_arms(model)


def test_paused_decisions_are_in_no_period():
    model = bandit()
    type(model).objects.update(status="paused")
    decide(model, 600)
    refresh_health(model)
    assert not filled_periods(model, Level.DECISIONS).exists()


def test_a_refresh_reads_only_the_periods_that_changed(monkeypatch):
    model = bandit(**EVEN)
    old = [serve(model, RATES, 100, hours_ago) for hours_ago in range(30, 5, -1)][3]
    run_worker()
    report(old[:1], outcome="convert")
    reads, read_period = [], periods.read_period
    monkeypatch.setattr(periods, "read_period", lambda *args: reads.append(args) or read_period(*args))
    run_worker()
    assert len(reads) == 1
    assert_agrees_with_the_arms(model)


def test_a_refresh_that_runs_out_of_time_does_the_newest_and_leaves_the_rest_for_the_next(monkeypatch):
    monkeypatch.setattr(periods, "_PERIODS_A_WRITE", 1)
    model = bandit(**EVEN)
    serve(model, RATES, 1000, hours_ago=2)
    serve(model, RATES, 100)
    run_worker(seconds=0)
    assert counts(model)[PeriodSum.PULLS].sum() == 100
    for _ in range(3):
        run_worker(seconds=0)
    assert_agrees_with_the_arms(model)


def test_a_refresh_that_fails_after_taking_the_marks_loses_nothing_and_spares_other_models(monkeypatch):
    first, second = bandit("first"), bandit("second")
    serve(first, RATES, 50)
    serve(second, RATES, 50)
    read_period = periods.read_period
    with monkeypatch.context() as patch:
        patch.setattr(
            periods, "read_period", lambda arms, *rest: read_period(arms.model != first and arms, *rest)
        )
        run_worker()
    assert_agrees_with_the_arms(second)
    assert not counts(first).any()
    pass_time(RETRY_AFTER / clock.SECOND)
    assert run_worker() == 1
    assert_agrees_with_the_arms(first)


def test_a_stalled_worker_is_replaced_and_then_writes_nothing():
    model = bandit()
    stalled = Lease.take(model)
    assert run_worker() == 0
    with clock.shifted(TERM / clock.SECOND + 1):
        assert run_worker() == 1
    with pytest.raises(LeaseLost), stalled.write():
        pass


def test_a_model_deleted_during_a_refresh_is_skipped(monkeypatch, caplog):
    model = bandit()
    monkeypatch.setattr(refresh, "read_standing", lambda id_: (read_standing(id_), model.delete())[0])
    assert run_worker() == 0
    assert not caplog.records


@pytest.mark.django_db(transaction=True)
def test_two_workers_under_traffic_end_with_exact_periods(caplog):
    model, stop = bandit(**EVEN), threading.Event()

    def sweep():
        while not stop.wait(0.001):
            run_worker()
        connection.close()

    sweeps = [threading.Thread(target=sweep) for _ in range(2)]
    for thread in sweeps:
        thread.start()
    try:
        for _ in range(12):
            decisions = decide(model, 100)
            report(decisions, outcome="dismiss")
            report(decisions[::3], outcome="click")
    finally:
        stop.set()
        for thread in sweeps:
            thread.join()
    run_worker()
    assert_agrees_with_the_arms(model)
    assert not caplog.records


def test_each_decision_may_have_an_eligible_set_of_its_own():
    offers, rng = [f"offer{n}" for n in range(200)], random.Random(0)
    model, sets = bandit(arms=offers), [rng.sample(offers, 50) for _ in range(150)]
    report(
        score(model.key, [ScoreRequest.parse({"offerIds": offer_ids}) for offer_ids in sets]), outcome="click"
    )
    refresh_health(model)
    assert counts(model)[PeriodSum.ELIGIBLE].tolist() == [
        sum(offer in each for each in sets) for offer in offers
    ]
    assert_agrees_with_the_arms(model)


def test_recent_periods_cover_each_decision_once_and_coarsen_with_age():
    model = bandit(**EVEN)
    for hours_ago in range(200, -1, -5):
        serve(model, RATES, 10, hours_ago)
    refresh_health(model)
    cover = recent_periods(model, arm_count=10_000)
    assert sum(period.pulls for period in cover) == Decision.objects.count()
    assert [period.level for period in cover] == sorted((period.level for period in cover), reverse=True)
    assert len(cover) < Period.objects.filter(level=Level.DECISIONS).count()


def test_a_chart_keeps_every_pull_however_few_its_points_and_lines(monkeypatch):
    model = bandit(**EVEN)
    for hours_ago in range(60, 0, -5):
        serve(model, RATES, 30, hours_ago)
    refresh_health(model)
    series = timeseries(model, points=5, max_arms=1)
    assert len(series.starts) == 4
    assert series.arms[1].offer_id is None
    assert sum(sum(arm.pulls) for arm in series.arms) == 360
    monkeypatch.setattr("models_app.health.timeseries.MOST_PERIODS", 4)
    series = timeseries(model)
    assert len(series.starts) in (3, 4)
    assert sum(sum(arm.pulls) for arm in series.arms) == 360
