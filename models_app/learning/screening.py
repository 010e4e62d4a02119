"""Looks for heavy visitors around a period that is being rebuilt, and marks their decisions as set aside.

The mark is on the decision, so periods need no ids, and a visitor gains no weight by being erased.
"""

from collections.abc import Mapping, Sequence
from itertools import starmap
from uuid import UUID

from models_app.core.heavy_visitors import WINDOW, Seen, SetAside, may_have_heavy, newly_set_aside
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.models import Decision
from models_app.models.counting import NOT_EXCLUDED_SQL

#: The window also reaches a little past the period. A mark there has the next period rebuilt and screened in
#: turn, so a flood is followed to its end, in whatever order its periods were first built.
_AFTER = 100
_SEEN = f"""SELECT HEX(d.id), customer_id, browser_address, rank, reward, ({NOT_EXCLUDED_SQL}), set_aside
    FROM models_app_decision d WHERE d.model_id = $bigint AND {{}} LIMIT $bigint"""
_EARLIER = _SEEN.format("d.id < $uuid ORDER BY d.id DESC")
_LATER = _SEEN.format("d.id >= $uuid ORDER BY d.id")
_IDS_A_WRITE = 1000


def screen(model_id: int, period: Sequence[Seen], following: UUID) -> dict[str, SetAside]:
    """The decisions to set aside, in this period and near it. The next period starts at `following`."""
    if not may_have_heavy(period):
        return {}
    earlier = sql.select(_EARLIER, model_id, period[0].id, WINDOW)
    later = sql.select(_LATER, model_id, following.hex, _AFTER)
    return newly_set_aside([*starmap(Seen, reversed(earlier)), *period, *starmap(Seen, later)])


def set_aside(decisions: Mapping[str, SetAside]) -> None:
    """Stores what `screen` found. Call it under the model's lock."""
    for kind in SetAside:
        for batch in in_batches([id_ for id_, why in decisions.items() if why == kind], _IDS_A_WRITE):
            Decision.objects.filter(id__in=batch).update(set_aside=kind)
