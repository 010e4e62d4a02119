"""What `auto` makes of knowing how many decisions a test has left."""

import numpy as np

from models_app.core.arms import Floats
from models_app.core.evidence.belief import Belief

# docs/measurements.md says how these were chosen.
OPTIMISM = 0.9
SHARPNESS = 300.0
#: The plan serves one arm at a time, which loses where feedback comes in a few large waves. So it is only
#: followed if nine rewards in ten arrive within this many seconds.
QUICK_REWARDS = 300


class Planned(Belief):
    """A belief to act on, with this many decisions to go. Its estimates stay the honest ones.

    Learning about an arm is worth more the more decisions remain to use it on, against those it has had. So
    each arm gets a benefit of the doubt that shrinks to nothing at the end. As that does the exploring,
    the policy can be surer of the resulting order.
    """

    def __init__(self, belief: Belief, remaining: Floats | float) -> None:
        benefit = OPTIMISM * np.sqrt(np.log1p(remaining / belief.pulls) / belief.information)
        bold = Belief.around(
            belief.odds + benefit, belief.information * SHARPNESS, belief.signal, belief.scale
        )
        super().__init__(bold.alpha, bold.beta, bold.signal, bold.scale)
        self._honest = belief

    @property
    def estimates(self) -> Floats:
        return self._honest.estimates
