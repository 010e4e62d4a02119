"""The script's calls and OpenFeature's, with a fixed split, find_best, a challenger and a withheld arm."""

import pytest

from models_app.accounts.keys import create_key
from models_app.models import Arm
from tests.support import pass_time

ORIGIN = "https://shop.example"
CHALLENGER = {"policy": {"modelType": "auto", "personalizeBy": ["plan"]}, "share": 0.5}
CUSTOMERS = [f"c{n}" for n in range(24)]


@pytest.fixture(params=["script", "flag"])
def ask(request, api, client_with):
    """Gives a customer's offer, and what else their caller is told."""
    page = client_with(
        create_key(name="page", role="browser", actor="tests", models=["m"], origins=[ORIGIN])[1]
    )

    def ask(customer, **attributes):
        if request.param == "script":
            body = {"customerId": customer, "attributes": attributes}
            reply = page.ok("POST", "algorithm-models/m/score", body, {"Origin": ORIGIN})
            return reply["offerId"], reply
        reply = api.ok(
            "POST", "/ofrep/v1/evaluate/flags/m", {"context": {"targetingKey": customer, **attributes}}
        )
        return reply["variant"], reply["metadata"]

    return ask


def test_a_fixed_split_gives_a_customer_the_servers_offer_on_every_visit(api, ask):
    api.create({"a": {}, "b": {}, "c": {"weight": 0}}, modelType="fixed_split")
    servers = [
        each["offerId"]
        for each in api.post("score/bulk", requests=[{"customerId": c} for c in CUSTOMERS])["decisions"]
    ]
    assert set(servers) == {"a", "b"}
    for _ in range(2):
        assert [ask(customer)[0] for customer in CUSTOMERS[:8]] == servers[:8]
        pass_time(3600)


@pytest.mark.parametrize("policy", ["fixed_split", "find_best"])
def test_a_withheld_arm_is_taken_even_from_a_customer_who_is_stuck_to_it(api, ask, policy):
    guarded = {"unsubscribe": {"guardrail": {"limit": 0.01}}}
    api.create(modelType=policy, stickySeconds=600, metrics=guarded, control=CHALLENGER)
    offer, _ = ask("c")
    Arm.objects.filter(offer_id=offer).update(withheld_by="unsubscribe")
    assert {ask(customer)[0] for customer in ["c", *CUSTOMERS[:6]]} == {"a", "b"} - {offer}


def test_a_challengers_attributes_are_stored_on_both_sides(api, ask):
    api.create(modelType="find_best", control=CHALLENGER)
    told = [ask(customer, plan="gold")[1]["holdout"] for customer in CUSTOMERS]
    stored = api.get("decisions?limit=100")["data"][::-1]
    assert [(each["holdout"], each["attributes"]) for each in stored] == [
        (side, {"plan": "gold"}) for side in told
    ]
    assert set(told) == {False, True}
