"""Every route of the fast path."""

import re
from functools import lru_cache

from models_app.api import ofrep, serving
from models_app.api.route import Route

ROUTES = (
    serving.ScoreRoute(),
    serving.RespondRoute(),
    serving.RecommendRoute(),
    serving.BulkScoreRoute(),
    serving.BulkRespondRoute(),
    serving.BeaconRoute(),
    ofrep.EvaluateRoute(),
)
_PATTERNS = [(re.compile(f"/{route.root}/{route.path}/?"), route) for route in ROUTES]


@lru_cache(maxsize=64)
def find_route(path: str) -> tuple[Route | None, str]:
    """The route at a path, and the model that the path names."""
    for pattern, route in _PATTERNS:
        if match := pattern.fullmatch(path):
            return route, match.groupdict().get("id", "")
    return None, ""
