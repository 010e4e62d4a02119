"""A row that names a customer finds the decision that respond would."""

import pytest

from models_app.core import clock
from models_app.models import Decision
from tests.support import pass_time


def mailed(api, *offers):
    return [api.score(customerId="kim", offerIds=[offer]) for offer in offers]


def test_a_refund_goes_to_the_purchase_once(api, run):
    api.create(rewardType="continuous", rewardWaitSeconds=None)
    first, _ = mailed(api, "a", "b")
    api.respond(first, "convert", conversionValue=100)
    api.score(customerId="lee")
    table = "customerId,outcome,amount\nkim,refund,100\nlee,refund,5\n"
    results = [run("respond", table) for _ in range(2)]
    assert [(each["recorded"], each["duplicate"], each["unmatched"]) for each in results] == [
        (1, 0, 1),
        (0, 1, 1),
    ]
    assert api.counts() == {"a": (1, 0), "b": (0, 0)}


def test_a_servers_decision_comes_before_a_newer_one_from_a_browser(api, run):
    api.create(rewardWaitSeconds=None)
    _, newer = mailed(api, "a", "b")
    Decision.objects.filter(id=newer["recommendationId"]).update(browser_address=1)
    run("respond", "customerId,outcome\nkim,click\n")
    assert api.counts() == {"a": (1, 1), "b": (0, 0)}


@pytest.mark.parametrize("options", [(), ("--dry-run",)])
def test_each_refund_goes_to_the_purchase_that_has_its_amount_wherever_that_is_listed(api, run, options):
    api.create(rewardType="continuous", rewardWaitSeconds=None)
    mailed(api, "a", "b")
    rows = ["refund,100,1,", "refund,100,1,", "refund,5,2,", "convert,100,1,a", "convert,20,2,b"]
    table = "customerId,outcome,amount,orderId,offerId\n" + "".join(f"kim,{row}\n" for row in rows)
    result = run("respond", table, "--everyone", *options)
    assert (result["recorded"], result["duplicate"]) == (4, 1), result
    assert {offer: each["after"]["totalReward"] for offer, each in result["learned"].items()} == {
        "a": 0,
        "b": 15,
    }


def test_a_later_refund_is_not_taken_for_a_repeat_of_an_earlier_one(api, run):
    api.create(rewardType="continuous", rewardWaitSeconds=None)
    for offer in "ab":
        api.respond(*mailed(api, offer), "convert", conversionValue=50)
        pass_time(86_400)
        table = f"customerId,outcome,amount,time\nkim,refund,50,{clock.iso(clock.utcnow())}\n"
        assert [run("respond", table)["recorded"] for _ in range(2)] == [1, 0]
    assert api.counts() == {"a": (1, 0), "b": (1, 0)}
