"""A huge amount that comes and goes leaves the small ones as they were."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from models_app.models import Arm
from tests.recounting import differences

SMALL = [19.99, 5.25, 0.1, 42.0]
TOTALS = pytest.approx((2 * sum(SMALL), 2 * sum(amount**2 for amount in SMALL)), rel=1e-12)


def totals():
    return Arm.objects.values_list("total_reward", "total_squares").get()


@pytest.fixture(params=[1e12, 987_654_321.09])
def huge(api, request):
    """A huge order, with small ones before and after it."""
    api.create("a", rewardType="continuous")
    for amount in [*SMALL, request.param, *SMALL]:
        api.respond(api.score(customerId=str(amount)), "convert", conversionValue=amount)
    return request.param


def refund(api, amount):
    api.respond(None, "refund", customerId=str(amount), offerId="a", idempotencyKey=1, reward=amount)


def test_a_refund_keeps_the_spread(api, huge):
    refund(api, huge)
    assert (totals(), differences()) == (TOTALS, [])


def test_a_retraction_keeps_the_spread(api, huge):
    api.post("retractions", customerIds=[str(huge)])
    assert (totals(), differences()) == (TOTALS, [])


def test_verify_notices_a_spread_that_was_lost_and_the_upgrade_mends_it(api, huge):
    refund(api, huge)
    Arm.objects.update(total_squares=0, squares_remainder=0)
    assert [arm.offer_id for arm in differences()] == ["a"]
    migration = import_module("models_app.migrations.0004_recount_amounts")
    migration.recount(apps, SimpleNamespace(connection=connection))
    assert (totals(), differences()) == (TOTALS, [])
