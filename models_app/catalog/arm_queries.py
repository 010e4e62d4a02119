"""Finds a model's arms, and adds up their pulls."""

from collections.abc import Iterable, Sequence

from django.db.models import BigIntegerField, F, OuterRef, Subquery, Sum
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce

from models_app.catalog.spellings import spelling
from models_app.core import ArmStats, clock
from models_app.core.arm_rows import ArmRow, arm_stats
from models_app.core.posteriors import Beta
from models_app.errors import NotFound
from models_app.models import AlgorithmModel, Arm
from models_app.models.bandits import WaitCount


def total_pulls(arms: Iterable[Arm | ArmRow], excess_pulls: int) -> int:
    """A model's total pulls: its arms' pulls, plus any given at creation that belong to no arm."""
    return sum(arm.pulls for arm in arms) + excess_pulls


def total_pulls_column() -> Combinable:
    """`total_pulls`, for a query that sorts models by it."""
    counts = WaitCount.objects.filter(model=OuterRef("pk"), epoch=F("arm__epoch"), due_at__lte=clock.now())
    total = Subquery(counts.values("model").annotate(total=Sum("decisions")).values("total"))
    overdue = Coalesce(total, 0, output_field=BigIntegerField())
    return Sum("arms__stored_pulls", default=0) + overdue + F("excess_pulls")


def stats_of(arms: Iterable[Arm], excess_pulls: int = 0) -> ArmStats:
    return arm_stats([arm.counts for arm in arms], excess_pulls)


def beta_posteriors(arms: Sequence[Arm]) -> list[dict[str, float]]:
    belief = Beta.of(stats_of(arms))
    return [{"alpha": a, "beta": b} for a, b in zip(belief.alpha.tolist(), belief.beta.tolist(), strict=True)]


def unknown_offer(model_key: str, offer_id: str) -> NotFound:
    return NotFound("unknown_offer", f"Model {model_key} has no offer {offer_id!r}. Add it as an arm first.")


def get_arm(model: AlgorithmModel, offer_id: str) -> Arm:
    arm = model.arms.filter(offer_id=spelling(model.pk, offer_id)).first() if "\x00" not in offer_id else None
    if arm is None:
        raise unknown_offer(model.key, offer_id)
    return arm
