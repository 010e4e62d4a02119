"""Adds up the decisions that are set aside, by visitor, for the finding that offers their retraction."""

from collections import Counter, defaultdict

import numpy as np
from django.db.models import Case, Count, F, Q, Sum, When

from models_app.core.heavy_visitors import SetAside, address_name
from models_app.core.inference.findings.base import HeavyVisitor
from models_app.learning.standings import ModelArms
from models_app.models import Decision
from models_app.models.counting import SINCE_RESET, not_excluded
from models_app.models.ledger import STILL_SET_ASIDE

_NEWEST, _MOST_VISITORS = 100_000, 20


def read_heavy_visitors(arms: ModelArms) -> list[HeavyVisitor]:
    """The visitors with the most such decisions. One who was erased is left out: nothing could name them."""
    newest = arms.model.decisions.filter(STILL_SET_ASIDE).order_by("-id").values("id")[:_NEWEST]
    counting = Q(settled=True) | Q(due_at__isnull=False)
    groups = (
        Decision.objects.filter(SINCE_RESET, not_excluded(), counting, id__in=newest)
        .values_list(
            Case(When(set_aside=SetAside.CUSTOMER, then=F("customer_id"))),
            Case(When(set_aside=SetAside.ADDRESS, then=F("browser_address"))),
            "arm_id",
        )
        .annotate(Count("id"), rewarded=Count("id", filter=~Q(reward=0)), earned=Sum("reward"))
    )
    sums: dict[tuple[str | None, int | None], dict[int, list[float]]] = defaultdict(dict)
    sizes: Counter[tuple[str | None, int | None]] = Counter()
    for customer_id, address, arm_id, *figures in groups:
        if customer_id or address:
            sums[customer_id, address][arm_id] = figures
            sizes[customer_id, address] += figures[0]
    return [
        HeavyVisitor(
            customer_id,
            address_name(address),
            *np.array([sums[customer_id, address].get(row.id, [0] * 3) for row in arms.rows], dtype=float).T,
        )
        for (customer_id, address), _ in sizes.most_common(_MOST_VISITORS)
    ]
