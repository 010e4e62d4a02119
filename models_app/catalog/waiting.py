"""Counts the decisions that will be pulls once their wait is over."""

from itertools import groupby

from models_app.core import clock
from models_app.db import sql
from models_app.models import Level
from models_app.models.counting import NOT_EXCLUDED_SQL

_MINUTE = Level.MINUTE.span
_MINUTES = "SELECT DISTINCT millisecond / 60000 FROM models_app_wait WHERE model_id = $bigint ORDER BY 1"
_BY_OFFER = f"""SELECT a.offer_id, COUNT(*), SUM(d.reward) FROM (
        SELECT arm_id, epoch, reward FROM models_app_decision d
        WHERE model_id = $bigint AND id >= $uuid AND id < $uuid AND due_at IS NOT NULL AND {NOT_EXCLUDED_SQL}
        ORDER BY id
    ) d JOIN models_app_arm a ON a.id = d.arm_id AND a.epoch = d.epoch GROUP BY a.offer_id"""


def soon_counted(model_id: int) -> list[sql.Row]:
    """Rows of an offer, a number of decisions and their reward. An offer can have several.

    It reads only the runs of minutes that have waits, however old those are.
    """
    spans = []
    minutes = (minute for (minute,) in sql.select(_MINUTES, model_id))
    for _, numbered in groupby(enumerate(minutes), lambda each: each[1] - each[0]):
        run = [minute * _MINUTE for _, minute in numbered]
        spans.append((model_id, clock.lowest_id(run[0]), clock.lowest_id(run[-1] + _MINUTE)))
    return sql.select_each(_BY_OFFER, spans)
