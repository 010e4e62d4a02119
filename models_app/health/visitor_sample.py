"""The visitors over whom a model's traffic shares and expected loss are averaged."""

from typing import Any

from models_app.ledger.search import latest_attributes
from models_app.models import AlgorithmModel

_MOST_VISITORS = 500
#: Limits visitors × arms, which is what the averages cost.
_MOST_CELLS = 50_000


def visitor_sample(model: AlgorithmModel, arms: int, *, at_least: int = 1) -> list[Any]:
    """The attributes of the latest visitors. With many arms, they are fewer."""
    return latest_attributes(model, min(max(_MOST_CELLS // arms, at_least), _MOST_VISITORS))
