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

#: How far screening looks into the neighbouring periods. Looking back finds a visitor who left before the
#: crowd came. A mark ahead has the next period screened in turn, so a flood is followed to its end.
_MARGIN = 100
_SEEN = f"""SELECT HEX(d.id), customer_id, browser_address, rank, reward, ({NOT_EXCLUDED_SQL}), set_aside
    FROM models_app_decision d WHERE d.model_id = $bigint AND {{}} LIMIT $bigint"""
_EARLIER = _SEEN.format("d.id < $uuid ORDER BY d.id DESC")
_LATER = _SEEN.format("d.id >= $uuid ORDER BY d.id")
_IDS_A_WRITE = 1000


def screen(model_id: int, period: Sequence[Seen], following: UUID) -> dict[str, SetAside]:
    """The decisions to set aside, in this period and near it. The next period starts at `following`."""
    near = [*_read(_EARLIER, model_id, period[0].id, _MARGIN)[::-1], *period]
    if not may_have_heavy(near):
        return {}
    earlier = _read(_EARLIER, model_id, near[0].id, WINDOW - _MARGIN)[::-1]
    return newly_set_aside([*earlier, *near, *_read(_LATER, model_id, following.hex, _MARGIN)])


def _read(statement: str, model_id: int, edge: str, limit: int) -> list[Seen]:
    return list(starmap(Seen, sql.select(statement, model_id, edge, limit)))


def set_aside(decisions: Mapping[str, SetAside]) -> None:
    """Stores what `screen` found. Call it under the model's lock."""
    for kind in SetAside:
        for batch in in_batches([id_ for id_, why in decisions.items() if why == kind], _IDS_A_WRITE):
            Decision.objects.filter(id__in=batch).update(set_aside=kind)
