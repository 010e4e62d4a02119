"""Score and recommend as a browser key may send them. Anyone can copy that key, so its limits are tighter."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from models_app.schemas.traffic import Rank, RecommendRequest, ScoreRequest
from models_app.schemas.types import Ids, json_within

MAX_SLOTS = 20
MAX_OFFERS = 200
MAX_JSON_BYTES = 2 * 1024
_WHOSE = " with a browser key"


def _few_slots(slots: Any) -> Any:
    if isinstance(slots, int | float) and slots > MAX_SLOTS:
        raise ValueError(f"ask for at most {MAX_SLOTS} slots{_WHOSE}.")
    return slots


def _few_offers(offers: list[str]) -> list[str]:
    if len(offers) > MAX_OFFERS:
        raise ValueError(f"send at most {MAX_OFFERS} offers{_WHOSE}.")
    return offers


_FewIds = Annotated[Ids, AfterValidator(_few_offers)]
_SmallJson = Annotated[dict[str, Any], json_within(MAX_JSON_BYTES, _WHOSE)]


class BrowserScoreRequest(ScoreRequest):
    offer_ids: _FewIds | None = None
    attributes: _SmallJson | None = None


class BrowserRecommendRequest(RecommendRequest):
    offer_ids: _FewIds | None = None
    attributes: _SmallJson | None = None
    limit: Annotated[Rank, BeforeValidator(_few_slots)] = 5
    exclude_offers: _FewIds | None = None
    context: _SmallJson | None = None
