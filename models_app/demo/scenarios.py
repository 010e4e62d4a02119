"""What each example model is, and how its simulated customers behave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, NamedTuple


class Offer(NamedTuple):
    label: str
    rate: float
    amount: float | None = None  # the mean of a purchase, where customers buy
    refunds: float = 0  # the share of purchases that are returned
    unsubscribes: float = 0
    features: Mapping[str, str] = {}
    restrictions: Mapping[str, Any] = {}  # its audience and limits

    def content(self) -> dict[str, Any]:
        return {"label": self.label, "features": dict(self.features), **self.restrictions}


@dataclass(frozen=True, kw_only=True)
class Scenario:
    key: str
    name: str
    description: str
    model_type: str = "epsilon_greedy"
    config: dict[str, Any] = field(default_factory=dict)
    offers: dict[str, Offer]
    factors: dict[str, list[str]] | None = None  # of a layout, whose combinations are the offers
    success: str = "click"  # the outcome that an offer's rate is of
    hours: int = 0  # of history
    hourly: int = 0  # decisions in an average hour of it
    outage: range = range(0)  # the hours ago in which no outcome was reported
    latecomers: dict[str, int] = field(default_factory=dict)  # how many hours ago an offer was added
    typos: float = 0  # the share of live outcomes that are sent under a wrong name
    attribute: str = "device"
    #: By the value of that attribute: the offers whose rate is not their usual one.
    audiences: dict[str, dict[str, float]] = field(default_factory=dict)
    changed_rates: dict[str, float] = field(default_factory=dict)  # from half-way through the history
    live: int = 2  # decisions a second

    def rate(self, offer_id: str, audience: str | None, ago: int) -> float:
        changed = self.changed_rates if ago <= self.hours / 2 else {}
        return (changed | self.audiences.get(audience or "", {})).get(offer_id, self.offer(offer_id).rate)

    def offer(self, offer_id: str) -> Offer:
        """The offer's behaviour. An offer that the demo's user added behaves like the first one."""
        return self.offers.get(offer_id) or next(iter(self.offers.values()))

    def turnover(self, *, ago: int = 0, second: int = 0) -> tuple[dict[str, Offer], list[str]]:
        """The offers to add and the ids to retire, this many hours ago or in this second of live traffic."""
        return {each: self.offers[each] for each, added in self.latecomers.items() if added == ago}, []

    def body(self) -> dict[str, Any]:
        arms = {
            offer_id: offer.content()
            for offer_id, offer in self.offers.items()
            if offer_id not in self.latecomers
        }
        return {
            "key": self.key,
            "name": f"{self.name} (simulated)",
            "description": self.description,
            "modelType": self.model_type,
            "config": self.config,
            **({"factors": self.factors} if self.factors else {"modelState": {"arms": arms}}),
        }


HEALTHY = Scenario(
    key="homepage-headline",
    name="Homepage headline",
    description="A healthy model with three days of simulated clicks. Its best headline was added later.",
    config={"epsilon": 0.4, "decayRate": 0.0003},
    offers={
        "save-time": Offer("Get an hour back every day", 0.11),
        "free-trial": Offer("Try it free for 30 days", 0.07),
        "social-proof": Offer("Join 12,000 teams", 0.05),
        "two-minutes": Offer("Set up in two minutes", 0.27),
    },
    hours=72,
    hourly=140,
    latecomers={"two-minutes": 52},
)
SICK = Scenario(
    key="checkout-upsell",
    name="Checkout upsell",
    description="A sick model on simulated traffic: ε never decays, and tracking was down for six hours.",
    config={"epsilon": 0.3, "decayRate": 0},
    offers={
        "express-delivery": Offer("Express delivery", 0.21),
        "gift-wrap": Offer("Gift wrap", 0.13),
        "extended-warranty": Offer("Extended warranty", 0.08),
    },
    hours=72,
    hourly=150,
    outage=range(12, 18),
    typos=0.1,
)
REVENUE = Scenario(
    key="basket-bundles",
    name="Basket bundles",
    description="The auto policy on simulated revenue: each reward is what the customer spent.",
    model_type="auto",
    config={"rewardType": "continuous"},
    offers={
        "starter-kit": Offer("Starter kit", 0.3, amount=12),
        "family-pack": Offer("Family pack", 0.2, amount=30),
        "premium-box": Offer("Premium box", 0.06, amount=55),
    },
    success="convert",
    hours=24,
    hourly=120,
)
FRESH = Scenario(
    key="push-message",
    name="Push message",
    description="Thompson sampling that began with no counts when the demo started. Watch it learn.",
    model_type="thompson_bandit",
    config={"rewardWaitSeconds": 1},
    offers={
        "price-drop": Offer("The price just dropped", 0.13),
        "back-in-stock": Offer("Back in stock", 0.1),
        "last-chance": Offer("Last chance", 0.085),
        "new-arrivals": Offer("New this week", 0.06),
    },
    live=20,
)
PERSONALIZED = Scenario(
    key="signup-prompt",
    name="Sign-up prompt",
    description="Auto, personalised by device. Simulated visitors on each device like another prompt.",
    model_type="auto",
    config={"personalizeBy": ["device"]},
    offers={
        "get-the-app": Offer("Get the app", 0.1),
        "book-a-demo": Offer("Book a demo", 0.08),
        "newsletter": Offer("Join the newsletter", 0.12),
    },
    audiences={
        "phone": {"get-the-app": 0.36},
        "desktop": {"book-a-demo": 0.3},
        "tablet": {"newsletter": 0.32},
    },
    hours=12,
    hourly=240,
)
CHANGING = Scenario(
    key="seasonal-banner",
    name="Seasonal banner",
    description="Auto follows a change in simulated traffic: the best banner went stale twelve hours ago. "
    "Traffic is thin, so minEpsilon is raised to 0.1 to notice sooner.",
    model_type="auto",
    config={"minEpsilon": 0.1},
    offers={
        "summer-sale": Offer("Summer sale", 0.4),
        "back-to-school": Offer("Back to school", 0.18),
        "gift-cards": Offer("Gift cards", 0.1),
    },
    changed_rates={"summer-sale": 0.05, "back-to-school": 0.3},
    hours=24,
    hourly=120,
)
GUARDED = Scenario(
    key="coupon-popup",
    name="Coupon pop-up",
    description="The big coupon wins the most simulated purchases, and several times the unsubscribes and "
    "refunds. A guardrail withholds it about a minute after the demo starts.",
    model_type="auto",
    config={
        "outcomeRewards": {"purchase": 1},
        "baseline": "no-coupon",
        "metrics": {
            "unsubscribe": {"kind": "rate", "guardrail": {"maxWorse": 0.5}},
            "returns": {"kind": "rate", "outcomes": ["refund"], "among": ["purchase"], "better": "lower"},
        },
    },
    offers={
        "no-coupon": Offer("No coupon", 0.1, amount=40, refunds=0.1, unsubscribes=0.03),
        "free-delivery": Offer("Free delivery", 0.16, amount=40, refunds=0.1, unsubscribes=0.03),
        "spin-to-win": Offer("Spin to win 30% off", 0.26, amount=30, refunds=0.35, unsubscribes=0.15),
    },
    success="purchase",
    live=30,
)
AB_TEST = Scenario(
    key="checkout-test",
    name="Checkout A/B test",
    description="A fixed split of simulated customers. Is one page better than three steps, and by how much?",
    model_type="fixed_split",
    config={"outcomeRewards": {"purchase": 1}, "baseline": "three-steps"},
    offers={
        "three-steps": Offer("Three steps", 0.2, amount=45, refunds=0.08),
        "one-page": Offer("One page", 0.27, amount=42, refunds=0.08),
    },
    success="purchase",
    hours=12,
    hourly=160,
    live=5,
)
#: Each value's factor on the usual rate.
_PARTS: dict[str, dict[str, float]] = {
    "headline": {"save-time": 1.6, "free-trial": 1, "join-teams": 0.4},
    "image": {"product": 1.5, "people": 1, "none": 0.5},
    "button": {"green": 1, "blue": 1},
}
LAYOUT = Scenario(
    key="landing-page",
    name="Landing page",
    description="A layout of three parts, learned part by part. Simulated visitors care about the headline "
    "and the image, and not about the button. minEpsilon is raised to 0.3 to measure the worse parts too.",
    model_type="auto",
    config={"minEpsilon": 0.3},
    factors={name: list(values) for name, values in _PARTS.items()},
    offers={
        "|".join(value for value, _ in parts): Offer("", 0.25 * prod(factor for _, factor in parts))
        for parts in product(*(values.items() for values in _PARTS.values()))
    },
    hours=3,
    hourly=500,
    live=4,
)
COUPON = Scenario(
    key="shop-coupon",
    name="Shop coupon",
    description="The example shop's coupon has a stock of 150. Simulated customers use it up a few minutes "
    "after the demo starts, and the other offers take over.",
    model_type="auto",
    config={"outcomeRewards": {"purchase": 1}},
    offers={
        "five-off": Offer(
            "€5 off with the code TEA5",
            0.3,
            restrictions={
                "limits": [
                    {"of": "purchase", "max": 150},
                    {"of": "views", "max": 3, "seconds": 604_800, "perCustomer": True},
                ]
            },
        ),
        "next-day": Offer(
            "Free next-day delivery", 0.16, restrictions={"audience": {"country": ["de", "at"]}}
        ),
        "free-sample": Offer("A free sample with every order", 0.08),
    },
    success="purchase",
    attribute="country",
    audiences={"de": {}, "at": {}, "fr": {}},
    live=3,
)
SCENARIOS = (HEALTHY, SICK, REVENUE, FRESH, PERSONALIZED, CHANGING, GUARDED, AB_TEST, LAYOUT, COUPON)

#: A model with no simulated traffic, so that only the user's own calls change its counts.
CREDIT_CARDS = {
    "key": "credit-cards",
    "name": "Credit card offers (example)",
    "description": "Three offers with made-up opening counts. Only your own calls change them.",
    "modelType": "epsilon_greedy",
    "modelState": {
        "arms": {
            "off-travel": {"totalReward": 30, "pulls": 100, "label": "Travel rewards"},
            "off-cashback": {"totalReward": 65, "pulls": 100, "label": "Cashback"},
            "off-nofee": {"totalReward": 18, "pulls": 100, "label": "No annual fee"},
        },
        "epsilon": 0.1,
        "decayRate": 0.001,
        "totalPulls": 300,
    },
}
