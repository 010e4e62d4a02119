"""Which offer each visitor gets from a model that has shipped by segment."""

from typing import Any

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.evidence.attributes import OTHER, encode_all
from models_app.core.evidence.belief import Belief
from models_app.core.learned import Learned
from models_app.core.policies.base import best

#: Missing values, or rare ones, are a segment of their own only with this share of the evidence, and only
#: where their best offer leads the best single offer by this many standard errors.
_LEAST_SHARE, _CLEAR_LEAD = 0.02, 2.5


def segment_offers(
    learned: Learned, eligible: Mask, single: int, attributes: list[Any], set_id: int | None = None
) -> tuple[Indices, Floats]:
    """Each visitor's arm, and a row of estimates for each. `single` is the best arm for everyone.

    The fit has offsets even for a value that it has never seen, which say nothing about such visitors. They
    count as average in that attribute, and get `single` if no other attribute tells more.
    """
    parts = learned.parts if learned.config.objective else [(1.0, learned)]
    beliefs, unseen_by_part, unnamed_by_part = zip(
        *(_believed(part, attributes, set_id) for _, part in parts), strict=True
    )
    unseen, unnamed, belief = np.vstack(unseen_by_part), np.vstack(unnamed_by_part), beliefs[0]
    if learned.config.objective:
        belief = learned.weighed(beliefs)
    odds, estimates = belief.odds, belief.estimates
    known = learned.known(eligible)  # an offer that was never tried was not shipped
    tops = best(estimates, known if known.any() else eligible)
    each, variance = np.arange(len(tops)), 1 / belief.information
    lead = (odds[each, tops] - odds[:, single]) / np.sqrt(variance[each, tops] + variance[:, single])
    is_unknown = unseen.all(axis=0) | (unnamed.all(axis=0) & (lead < _CLEAR_LEAD))
    return np.where(is_unknown, single, tops), estimates


def _believed(learned: Learned, attributes: list[Any], set_id: int | None) -> tuple[Belief, Mask, Mask]:
    """One fit's belief for each visitor. Also the unseen values and the unnamed ones, by attribute."""
    assert learned.fit is not None
    evidence, indices = learned.fit
    effects, belief = evidence.effects, learned.believed(set_id, attributes)
    if effects is None or not effects.factors:
        nothing = np.zeros((0, len(attributes)), dtype=bool)
        return belief, nothing, nothing
    codes = encode_all(attributes, learned.personalized_by)
    columns, unnamed = effects.columns(codes), effects.levels(codes) <= OTHER
    chosen, single = effects.marks(columns), columns[: len(codes)]
    unseen = unnamed & (effects.centres[-1, single] < _LEAST_SHARE)  # the last row is for all arms together
    chosen[np.arange(len(chosen)), single] = ~unseen
    offsets, _ = effects.of_visitors(chosen, indices, learned.offers)
    odds = np.where(unseen.any(axis=0)[:, None], learned.overall.odds + offsets, belief.odds)
    return Belief.around(odds, belief.information, belief.signal, belief.scale), unseen, unnamed
