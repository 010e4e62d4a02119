"""Looks for heavy visitors around a period that is being rebuilt, and marks their decisions as set aside.

The mark is on the decision, so periods need no ids, and a visitor gains no weight by being erased. While the
worker is away, a heavy visitor's new decisions teach. The estimates are corrected once it has screened them.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import starmap
from uuid import UUID

from models_app.core import clock
from models_app.core.heavy_visitors import WINDOW, Seen, SetAside, may_have_heavy, newly_set_aside
from models_app.db import sql
from models_app.db.batches import in_batches
from models_app.models import Decision
from models_app.models.counting import NOT_EXCLUDED_SQL

#: How far screening looks into the neighbouring periods. Looking back finds a visitor who left before the
#: crowd came. A mark ahead has the next period screened in turn, so a flood is followed to its end.
_MARGIN = 100
_SEEN = f"""SELECT HEX(d.id), customer_id, browser_address, rank, reward, ({NOT_EXCLUDED_SQL}), set_aside
    FROM (SELECT * FROM models_app_decision WHERE model_id = $bigint AND {{0}} {{1}} LIMIT $bigint) d
    WHERE epoch = (SELECT a.epoch FROM models_app_arm a WHERE a.id = d.arm_id) {{1}}"""
_EARLIER = _SEEN.format("id < $uuid", "ORDER BY id DESC")
_LATER = _SEEN.format("id >= $uuid", "ORDER BY id")
#: An address has had a model to itself if the others have made fewer visits than this in a day.
_STRAYS, _DAY = 10, 86_400 * clock.SECOND
_IDS_A_WRITE = 1000


def screen(model_id: int, period: Sequence[Seen], following: UUID) -> dict[str, SetAside]:
    """The decisions to set aside, in this period and near it. The next period starts at `following`.

    Decisions from before their arm's reset take no part, and `period` must not have them.
    """
    if not period:
        return {}
    near = [*_read(_EARLIER, model_id, period[0].id, _MARGIN)[::-1], *period]
    if not may_have_heavy(near):
        return {}
    earlier = _read(_EARLIER, model_id, near[0].id, WINDOW - _MARGIN)[::-1]
    window = [*earlier, *near, *_read(_LATER, model_id, following.hex, _MARGIN)]
    return newly_set_aside(window, partial(_is_long_alone, model_id, period[-1].id))


def _is_long_alone(model_id: int, until: str, address: int) -> bool:
    """Whether an address was there a day before the decision `until`, and has had the model since."""
    decisions = Decision.objects.filter(model=model_id).order_by("-id")
    day_before = clock.lowest_id(clock.instant_of(until) - _DAY)
    others = decisions.filter(id__range=(day_before, until)).exclude(browser_address__in=(address, 0))
    if others.exclude(rank__gt=1)[:_STRAYS].count() == _STRAYS:
        return False
    earlier = decisions.filter(id__lt=day_before).values_list("browser_address", flat=True)
    return address in earlier[:WINDOW]


def _read(statement: str, model_id: int, edge: str, limit: int) -> list[Seen]:
    return list(starmap(Seen, sql.select(statement, model_id, edge, limit)))


def set_aside(decisions: Mapping[str, SetAside]) -> None:
    """Stores what `screen` found. Call it under the model's lock.

    A heavy visitor's anonymous decisions must not take other people's outcomes, so none can be claimed.
    """
    for kind in SetAside:
        for batch in in_batches([id_ for id_, why in decisions.items() if why == kind], _IDS_A_WRITE):
            Decision.objects.filter(id__in=batch).update(set_aside=kind, claimable=False)
