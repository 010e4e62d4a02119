import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from models_app.core import clock
from tests.durability.generated import TICK_SECONDS, config, contents, customers, offers, seeded, switches

pytestmark = pytest.mark.slow

keys = st.integers(0, 25)
by_id = st.fixed_dictionaries(
    {"recommendationId": st.integers(0, 7)}, optional={"idempotencyKey": keys, "customerId": customers}
)
by_customer = st.fixed_dictionaries(
    {
        "customerId": customers,
        "idempotencyKey": keys,
        "offerId": st.sampled_from(["a", "a", "b", None, "typo"]),
        "modelKey": st.sampled_from(["m", "m", None, "other"]),
    }
)
outcome_bodies = st.builds(dict.__or__, by_id | by_customer, contents)


def one_by_one(api, outcomes):
    return [api.send("POST", "respond", outcome)[1] for outcome in outcomes]


def in_bulk(api, outcomes):
    reply = api.send("POST", "respond/bulk", {"outcomes": outcomes})[1]
    errors = {item["index"]: {"error": item["error"]} for item in reply["errors"]}
    return [receipt or errors[index] for index, receipt in enumerate(reply["results"])]


def comparable(value, names):
    """Without times, and with new ids numbered as they appear."""
    if isinstance(value, list):
        return [comparable(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        field: names.setdefault(item, len(names))
        if field in ("recommendationId", "interactionId")
        else comparable(item, names)
        for field, item in value.items()
        if field not in ("decidedAt", "receivedAt")
    }


@seeded(40)
@given(
    switches=switches,
    visitors=st.lists(st.tuples(st.none() | customers, offers, st.booleans()), min_size=3, max_size=8),
    earlier=st.lists(outcome_bodies, min_size=1, max_size=6),
    batch=st.lists(outcome_bodies, min_size=8, max_size=20),
)
def test_a_bulk_call_gives_what_its_items_give_one_by_one(api, switches, visitors, earlier, batch):
    def named(outcomes):
        return [
            {**o, "recommendationId": ids[o["recommendationId"] % len(ids)]} if "recommendationId" in o else o
            for o in outcomes
        ]

    def result(send):
        with transaction.atomic():
            seen = [send(api, named(batch))]
            for model in ("m", "other"):
                seen += [api.get("decisions?limit=100", model)["data"], api.counts(model)]
            transaction.set_rollback(True)
        return comparable(seen, {})

    with transaction.atomic():
        api.create("ab", **config(**switches))
        api.create("b", key="other")
        ids = []
        for customer, offer, long_ago in visitors:
            with clock.shifted(-4 * TICK_SECONDS * long_ago):
                ids.append(api.score(customerId=customer, offerIds=[offer])["recommendationId"])
        in_bulk(api, named(earlier))
        assert result(in_bulk) == result(one_by_one)
        transaction.set_rollback(True)
