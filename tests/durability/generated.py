"""What the property tests draw from. KAIREON_TEST_EXAMPLES makes them search for longer."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.durability.reference import ATTRIBUTION, METRICS, OUTCOME_REWARDS, STICKY, WAIT, Limit

#: So long that the time a test really takes does not matter.
TICK_SECONDS = 1000
OFFERS = "ab"

offers = st.sampled_from(OFFERS)
customers = st.sampled_from("xy")
# Sums of these are exact, whatever their order.
amounts = st.sampled_from([0, 0.25, 1])
names = st.sampled_from(
    ["click", "impression", "convert", "dismiss", "like", "refund", "cart", "impression", "unsubscribe",
     "convert", "deferred", "refund", "not_presented"]
)  # fmt: skip
measures = st.dictionaries(st.sampled_from(["cost", "cost", "quality", "speed"]), amounts, min_size=1)
contents = st.one_of(
    st.fixed_dictionaries({"outcome": names}),
    st.fixed_dictionaries({"outcome": names}, optional={"reward": amounts, "conversionValue": amounts}),
    st.fixed_dictionaries({"outcome": names}, optional={"conversionValue": amounts, "measures": measures}),
    st.fixed_dictionaries({"measures": measures}, optional={"reward": amounts}),
)
switches = st.fixed_dictionaries(
    {name: st.booleans() for name in ("continuous", "require_impression", "sticky")}
    | {"waits": st.sampled_from([True, True, False])}
)
limits = st.lists(
    st.builds(
        Limit,
        st.sampled_from(["views", "views", "views", "convert", "cost", "revenue"]),
        st.sampled_from([2, 1, 3, 5]),
        st.sampled_from([1.5, None, 3.5]),
        st.booleans(),
    ),
    max_size=3,
)
audiences = st.sampled_from(
    [{}, {"country": ["de", "at"]}, {"basket": {"min": 50}}, {"country": ["de"], "basket": {"max": 50}}]
)
#: The first is in every audience, and the last in none.
ATTRIBUTES = [{"country": "de", "basket": 50}, {"country": "at", "basket": 49}, {"basket": 51}, {}]
attributes = st.sampled_from(ATTRIBUTES)


def as_sent(limits):
    return [
        {"of": of, "max": most, "seconds": ticks and ticks * TICK_SECONDS, "perCustomer": per_customer}
        for of, most, ticks, per_customer in limits
    ]


def config(*, continuous, require_impression, waits, sticky):
    return {
        "rewardType": "continuous" if continuous else "binary",
        "requireImpression": require_impression,
        "rewardWaitSeconds": WAIT * TICK_SECONDS if waits else None,
        "stickySeconds": STICKY * TICK_SECONDS if sticky else 0,
        "attributionSeconds": ATTRIBUTION * TICK_SECONDS,
        "outcomeRewards": OUTCOME_REWARDS,
        "metrics": METRICS,
    }


def seeded(examples, **options):
    return settings(
        max_examples=int(os.environ.get("KAIREON_TEST_EXAMPLES", examples)),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
