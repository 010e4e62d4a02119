"""Which decisions count, as conditions for queries. The rule itself is `core.accounting.EXCLUSIONS`."""

from django.db.models import F, Q

from models_app.core import clock
from models_app.core.accounting import EXCLUSIONS


def not_excluded(*ignoring: str, through: str = "") -> Q:
    """Filters out excluded decisions, except for the reasons in `ignoring`. It does not check resets.

    `through` is a lookup prefix, such as `decision__`, for a query on another table.
    """
    return Q(**{through + column: 0 for reason, column in EXCLUSIONS.items() if reason not in ignoring})


SINCE_RESET = Q(epoch=F("arm__epoch"))


def having_result() -> Q:
    """Matches decisions that are settled or whose wait is over, like `core.accounting.has_result`."""
    return Q(settled=True) | Q(due_at__lte=clock.now())


def being_pulls() -> Q:
    return having_result() & SINCE_RESET & not_excluded()


#: `not_excluded()` in raw SQL, with the decision table aliased `d`.
NOT_EXCLUDED_SQL = " AND ".join(f"CAST(d.{column} AS integer) = 0" for column in EXCLUSIONS.values())
