"""Snapshots and eligible sets of a model that is too large for JSON."""

import csv
import json
import random
from collections import defaultdict
from datetime import timedelta
from uuid import UUID

import pytest
from django.db import transaction

from models_app.core import clock
from models_app.core.balances import Corrections
from models_app.models import AlgorithmModel, Arm, Decision, EligibleSet, Snapshot, SnapshotPart
from models_app.models.packed_sets import set_members, stored_set
from models_app.models.snapshots import as_saved, still_kept
from models_app.repairs.snapshots import thin_snapshots
from models_app.transfers.exports import export
from tests.refreshing import run_worker
from tests.support import pass_time

chance = random.Random()


@pytest.fixture(autouse=True)
def same_chances():
    chance.seed(1)


def awkward_arms(count=600):
    arms = {
        str(UUID(int=chance.getrandbits(128))): {
            "pulls": chance.randrange(1, 10**6),
            "totalReward": chance.uniform(-1e3, 1e3),
            "totalSquaredReward": chance.choice([None, chance.uniform(1e6, 1e9)]),
            "prior": chance.choice([None, {"alpha": chance.uniform(1, 9), "beta": chance.uniform(1, 9)}]),
        }
        for _ in range(count)
    }
    return arms | {"café ☕": {"pulls": 10**14, "totalReward": 1.2345e25}, "new": {}}


def saved_now():
    return as_saved(list(Arm.objects.filter(model__key="m")), defaultdict(Corrections))


def pay(api, offer):
    api.respond(api.score(offerIds=[offer]), "convert", reward=chance.random())


def test_a_large_snapshot_is_exact_in_a_restore_the_api_and_an_export(api):
    api.create(awkward_arms(), rewardType="continuous")
    before, taken = saved_now(), api.post("snapshots")
    assert Snapshot.objects.get().arms == before
    assert taken["arms"] == {
        offer: {"pulls": arm["pulls"], "totalReward": arm["totalReward"]} for offer, arm in before.items()
    }
    assert api.get("snapshots")["data"] == [taken]
    rows = csv.DictReader("".join(export(AlgorithmModel.objects.get(), "snapshots", "csv")).splitlines())
    assert {row["offerId"]: float(row["totalReward"]) for row in rows} == {
        offer: arm["totalReward"] for offer, arm in before.items()
    }
    api.post("reset-learning")
    api.post("arms", offerId="later")
    api.post("restore", snapshotId=taken["id"])
    assert saved_now() == before | {"later": before["new"]}


def test_one_outcome_writes_one_part_and_no_change_writes_nothing(api):
    api.create(awkward_arms(), rewardType="continuous")
    stored = []
    for minute in range(3):
        if minute == 2:
            pay(api, "new")
        pass_time(61)
        run_worker()
        stored.append((Snapshot.objects.count(), SnapshotPart.objects.count()))
    assert stored == [(1, 6), (1, 6), (2, 7)]


def test_thinning_leaves_the_other_snapshots_whole_and_no_unused_part(api):
    arms = awkward_arms(260)
    api.create(arms, rewardType="continuous")
    day, expected = clock.utcnow().replace(hour=1) - timedelta(days=40), {}
    for number in range(6):
        pay(api, list(arms)[-(number % 2)])
        id_, reason = int(api.post("snapshots")["id"]), "manual" if number == 2 else "scheduled"
        Snapshot.objects.filter(pk=id_).update(reason=reason, taken_at=day + timedelta(minutes=number))
        if number in (2, 5):
            expected[id_] = saved_now()
    read_before = list(Snapshot.objects.all())
    thin_snapshots(AlgorithmModel.objects.get())
    kept = Snapshot.objects.all()
    assert {snapshot.pk: snapshot.arms for snapshot in kept} == expected
    assert {part.pk for part in SnapshotPart.objects.all()} == {id_ for each in kept for id_ in each.part_ids}
    assert {snapshot.pk for snapshot in still_kept(read_before)} == set(expected)


def test_a_large_snapshot_that_the_release_stored_is_restored(api):
    api.create(awkward_arms(60), rewardType="continuous")
    before, model = saved_now(), AlgorithmModel.objects.get()
    pulls = sum(arm["pulls"] for arm in before.values())
    old = Snapshot.objects.create(model=model, reason="manual", epsilon=0, total_pulls=pulls, stored=before)
    api.post("reset-learning")
    api.post("restore", snapshotId=str(old.pk))
    assert saved_now() == before


def mixed_arms(api, count):
    """Offers of model m, whose ids lie far apart."""
    api.create([])
    model, first = AlgorithmModel.objects.get(), 10**6
    ids = sorted(chance.sample(range(first, 2 * first), count))
    Arm.objects.bulk_create(Arm(id=id_, model=model, offer_id=f"o{id_}") for id_ in ids)
    return model, ids


def test_a_long_list_takes_a_few_bits_an_offer_and_reads_back_after_arms_change(api):
    model, ids = mixed_arms(api, 1000)
    api.patch(f"arms/o{ids[0]}", status="retired")
    eligible = sorted(chance.sample(ids[1:], 500))
    api.score(offerIds=[f"o{id_}" for id_ in eligible])
    api.patch(f"arms/o{eligible[3]}", status="retired")
    Arm.objects.create(id=ids[-1] + 1, model=model, offer_id="later")
    assert len(EligibleSet.objects.get().packed) < 250
    assert Decision.objects.get().eligible_set.arm_ids == eligible
    assert api.get("decisions")["data"][0]["eligibleOfferIds"] == [f"o{id_}" for id_ in eligible]


@pytest.mark.django_db(transaction=True)
def test_places_are_remembered_but_not_those_of_arms_that_were_rolled_back(api, django_assert_num_queries):
    model, ids = mixed_arms(api, 200)

    def add_and_store(*new):
        Arm.objects.bulk_create(Arm(id=id_, model=model, offer_id=f"o{id_}") for id_ in new)
        return stored_set(model.pk, json.dumps([*ids, new[-1]]))[1]

    with transaction.atomic():
        add_and_store(ids[-1] + 1, ids[-1] + 2)
        transaction.set_rollback(True)
    packed = add_and_store(ids[-1] + 2)
    with django_assert_num_queries(0):
        assert set_members(model.pk, [], packed).tolist() == [*ids, ids[-1] + 2]
        assert stored_set(model.pk, json.dumps(ids))[1]
    with pytest.MonkeyPatch.context() as patch:  # as another process would read it
        patch.setattr("models_app.models.packed_sets._rosters", {})
        assert set_members(model.pk, [], packed).tolist() == [*ids, ids[-1] + 2]
