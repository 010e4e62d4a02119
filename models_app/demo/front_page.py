"""The demo's front page, whose articles come and go."""

import numpy as np

from models_app.demo.scenarios import Offer, Scenario

#: Each topic's and each format's factor on the usual rate, and the topic that each kind of reader likes.
_TOPICS = {"sport": 1.0, "politics": 0.9, "food": 1.2, "science": 0.7, "travel": 1.0}
_FORMATS = {"video": 1.45, "story": 1.0, "opinion": 0.55}
_LIKES = {"fan": "sport", "cook": "food", "voter": "politics"}
_USUAL_RATE, _LIKING, _OWN_SPREAD = 0.1, 3, 0.12
_ON_THE_PAGE = 30
#: In the history, this many articles are replaced together every so many hours. Live, one is, by seconds.
_EDITION, _HOURS_AN_EDITION, _SECONDS_AN_ARTICLE = 5, 3, 120


def _article(number: int) -> Offer:
    """Every 15 in a row have each topic in each format."""
    topic, form = list(_TOPICS)[number % len(_TOPICS)], list(_FORMATS)[number % len(_FORMATS)]
    rate = (
        _USUAL_RATE
        * _TOPICS[topic]
        * _FORMATS[form]
        * np.random.default_rng(number).lognormal(0, _OWN_SPREAD)
    )
    return Offer(f"{topic.capitalize()} {form} {number}", rate, features={"topic": topic, "format": form})


def _articles(first: int, count: int) -> dict[str, Offer]:
    return {f"article-{number}": _article(number) for number in range(first, first + count)}


class FrontPage(Scenario):
    def offer(self, offer_id: str) -> Offer:
        number = offer_id.removeprefix("article-")
        return _article(int(number)) if number.isdecimal() else super().offer(offer_id)

    def rate(self, offer_id: str, audience: str | None, ago: int) -> float:
        offer = self.offer(offer_id)
        return offer.rate * (_LIKING if offer.features["topic"] == _LIKES[str(audience)] else 1)

    def turnover(self, *, ago: int = 0, second: int = 0) -> tuple[dict[str, Offer], list[str]]:
        editions, since = divmod(self.hours - max(ago, 1), _HOURS_AN_EDITION)
        articles, waited = divmod(second, _SECONDS_AN_ARTICLE)
        is_due = editions and not since if ago else articles and not waited
        count = 0 if not is_due else _EDITION if ago else 1
        oldest = 1 + editions * _EDITION + articles - count
        return _articles(oldest + _ON_THE_PAGE, count), list(_articles(oldest, count))


FRONT_PAGE = FrontPage(
    key="front-page",
    name="Front page",
    description="Simulated articles come and go, and each starts where its topic and format stand. "
    "Each kind of simulated reader prefers another topic.",
    model_type="auto",
    config={"personalizeBy": ["reader"]},
    offers=_articles(1, _ON_THE_PAGE),
    attribute="reader",
    audiences={reader: {} for reader in _LIKES},
    hours=9,
    hourly=300,
    live=4,
)
