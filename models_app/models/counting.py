"""Which decisions count, as conditions for queries. The rule itself is `core.accounting.EXCLUSIONS`."""

from django.db.models import F, Min, Q, QuerySet

from models_app.core import clock
from models_app.core.accounting import EXCLUSIONS
from models_app.models.bandits import AlgorithmModel
from models_app.models.ledger import Decision


def not_excluded(*ignoring: str, through: str = "") -> Q:
    """Decisions that nothing has taken out, apart from a reset and the reasons that are ignored."""
    return Q(**{through + column: 0 for reason, column in EXCLUSIONS.items() if reason not in ignoring})


SINCE_RESET = Q(epoch=F("arm__epoch"))
#: Decisions that are pulls.
COUNTED = Q(settled=True) & SINCE_RESET & not_excluded()
#: `not_excluded()` for a statement that calls the table `d`.
NOT_EXCLUDED_SQL = " AND ".join(f"CAST(d.{column} AS integer) = 0" for column in EXCLUSIONS.values())


def soon_counted(model: AlgorithmModel) -> QuerySet[Decision]:
    """Decisions that will be pulls once their wait is over. It reads the ledger from the oldest wait on."""
    oldest = model.waits.aggregate(at=Min("millisecond"))["at"]
    if oldest is None:
        return model.decisions.none()
    waiting = Q(id__gte=clock.lowest_id(oldest * 1000), due_at__isnull=False)
    return model.decisions.filter(waiting, SINCE_RESET, not_excluded())
