"""A row that names a customer finds the decision that respond would."""

from models_app.models import Decision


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
