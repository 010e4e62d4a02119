"""Refuses a score that would take so long that it holds up everyone else's."""

from collections.abc import Iterable, Sequence

from models_app.catalog.live import LiveModel
from models_app.core.policies.thompson import Thompson
from models_app.errors import TooLarge

#: The policy scores every arm again for each distinct `offerIds` list in a call. This limits lists × arms.
MAX_WEIGHED_ARMS = 2_000_000
#: Thompson integrates numerically over each distinct list's offers, which costs far more. This limits their
#: sum.
MAX_INTEGRATED_OFFERS = 20_000


def check_work(model: LiveModel, arms: int, offer_lists: Iterable[Sequence[str] | None]) -> None:
    """Refuses a bulk call that has too many distinct lists of offers."""
    lists = {frozenset(offer_ids) for offer_ids in offer_lists if offer_ids}
    offers, advice = sum(map(len, lists)), "Send fewer requests in each call."
    if len(lists) * arms > MAX_WEIGHED_ARMS:
        raise TooLarge(
            "too_much_work",
            f"With {arms:,} arms, one call takes at most {MAX_WEIGHED_ARMS // arms:,} different lists of "
            f"offers, and this has {len(lists):,}. {advice}",
        )
    if isinstance(model.policy, Thompson) and offers > MAX_INTEGRATED_OFFERS:
        raise TooLarge(
            "too_much_work",
            f"For a Thompson model, one call's different lists hold at most {MAX_INTEGRATED_OFFERS:,} offers "
            f"in all, and these hold {offers:,}. {advice}",
        )


def check_list(model: LiveModel, offers: int, slots: int) -> None:
    """Refuses a Thompson ranking whose offers × slots is too large."""
    if isinstance(model.policy, Thompson) and offers * min(slots, offers) > MAX_INTEGRATED_OFFERS:
        raise TooLarge(
            "too_much_work",
            f"a Thompson model ranks at most {MAX_INTEGRATED_OFFERS // offers} of {offers:,} offers. Ask for "
            "fewer slots, send fewer offers, or use the auto policy.",
            field="limit",
        )
