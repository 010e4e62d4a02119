"""Every route of the fast path, and the threads that commit for each."""

import re
from functools import lru_cache

from django.db import connection

from models_app.api import ofrep, serving
from models_app.api.route import Route
from models_app.serving.group_commit import LOCK_SECONDS, ActiveCallers, CommitThread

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


def commit_threads(callers: ActiveCallers) -> dict[Route, list[CommitThread]]:
    """Makes a web process's commit threads, and shares them out among the routes."""
    if connection.vendor == "sqlite":
        # SQLite writes each page that a commit changed, so a longer commit has fewer pages for each decision.
        # All threads need the one write lock. Only bulk scores gain from their own, since they choose first.
        usual, bulk = (CommitThread(callers, bulk_calls=16) for _ in range(2))
        return {route: [bulk if isinstance(route, serving.BulkScoreRoute) else usual] for route in ROUTES}
    # With two threads for bulk scores, Python chooses for one commit while PostgreSQL stores the other.
    # A commit that holds a model's lock should end before another thread gives up waiting for it.
    seconds = 0.75 * LOCK_SECONDS
    scores, outcomes, bulk = (CommitThread(callers, bulk_calls=4, bulk_seconds=seconds) for _ in range(3))
    threads = {route: [bulk, scores] if route.is_bulk else [scores] for route in ROUTES}
    return threads | {route: [outcomes] for route in ROUTES if isinstance(route, serving.OutcomeRoute)}
