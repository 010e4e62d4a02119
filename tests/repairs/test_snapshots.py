from collections import Counter
from datetime import UTC, datetime, timedelta

from models_app.core import clock
from models_app.models import AlgorithmModel, Snapshot
from models_app.repairs.snapshots import thin_snapshots
from tests.refreshing import run_worker
from tests.support import pass_time


def snapshots_after(seconds):
    pass_time(seconds)
    run_worker()
    return Counter(Snapshot.objects.values_list("model__key", flat=True))


def test_only_models_that_changed_are_snapshotted(api):
    api.create()
    api.create({"a": {"pulls": 10**14, "totalReward": 1.2345e25}}, key="idle", rewardType="continuous")
    assert snapshots_after(0) == snapshots_after(61) == {"m": 1, "idle": 1}
    api.respond(api.score())
    assert snapshots_after(61) == {"m": 2, "idle": 1}
    api.patch(config={"epsilon": 0.5})
    assert snapshots_after(61) == {"m": 3, "idle": 1}
    api.post("reset-learning")
    snapshots_after(61)
    history = [(row["reason"], row["totalPulls"]) for row in api.get("snapshots")["data"]]
    assert history[:2] == [("scheduled", 0), ("reset-learning", 1)]


def test_two_workers_make_one_snapshot_a_period(api):
    api.create()
    snapshots_after(0)
    api.respond(api.score())
    assert snapshots_after(0) == {"m": 1}
    assert snapshots_after(61) == {"m": 2}


def test_thinning_keeps_all_for_2_days_one_an_hour_for_30_then_one_a_day(api):
    now = datetime(2030, 3, 1, tzinfo=UTC)
    for key in ("m", "other"):
        api.create(key=key)
    times = [now - timedelta(days=days, minutes=20 * n + 1) for days in (1, 2, 29, 30, 90) for n in range(72)]
    Snapshot.objects.bulk_create(
        Snapshot(model=model, taken_at=at, reason=reason, epsilon=0, total_pulls=0, stored={})
        for model in AlgorithmModel.objects.all()
        for reason, moments in [("scheduled", times), ("manual", times[-3:]), ("reset-offer", times[-3:])]
        for at in moments
    )
    with clock.shifted((now - clock.utcnow()).total_seconds()):
        for model in [*AlgorithmModel.objects.all()] * 2:
            thin_snapshots(model)
    for key in ("m", "other"):
        left = Snapshot.objects.filter(model__key=key)
        ages = Counter((now - snapshot.taken_at).days for snapshot in left.filter(reason="scheduled"))
        assert ages == {1: 72, 2: 24, 29: 24, 30: 1, 90: 1}
        assert left.exclude(reason="scheduled").count() == 6
