"""The model that a call is for when it names none."""

from models_app.core.scope import Scope
from models_app.db import sql
from models_app.errors import Conflict, KaireonError, NotFound

_SERVING = "SELECT key, status FROM models_app_algorithmmodel WHERE status NOT IN ('draft', 'archived')"


def default_model(scope: Scope) -> str | KaireonError:
    """The key of the only active model, or an error.

    If none is active, the only paused or finished one is used, so that pausing it does not fail its callers.
    """
    serving = {key: status for key, status in sql.select(_SERVING) if scope.covers(key)}
    keys = sorted([key for key, status in serving.items() if status == "active"] or serving)
    if not keys:
        return NotFound("unknown_model", "No model is active. Send modelKey, or make a model active.")
    if len(keys) > 1:
        return Conflict(
            "ambiguous_model", f"There are several models. Send modelKey, one of: {', '.join(keys[:10])}."
        )
    return keys[0]
