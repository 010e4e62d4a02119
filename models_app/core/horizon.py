"""How `auto` adjusts its exploration when it knows how many decisions a test has left."""

import numpy as np

from models_app.core.arms import Floats
from models_app.core.evidence.belief import Belief

# docs/measurements.md says how these were chosen.
OPTIMISM = 0.9
SHARPNESS = 300.0


class Planned(Belief):
    """An optimistic belief for a test with `remaining` decisions to go. `estimates` stay unadjusted.

    Learning about an arm is worth more when many decisions remain compared with its pulls so far. So each arm
    gets an optimism bonus that shrinks to 0 at the end. The bonus does the exploring, so the precision is
    raised to make the policy follow the resulting order closely. Serving one arm at a time loses where
    feedback comes in a few large waves, so the plan is only followed if nine rewards in ten are quick.
    """

    def __init__(self, belief: Belief, remaining: Floats | float) -> None:
        benefit = OPTIMISM * np.sqrt(np.log1p(remaining / belief.pulls) / belief.information)
        bold = Belief.around(
            belief.odds + benefit, belief.information * SHARPNESS, belief.signal, belief.scale
        )
        super().__init__(bold.alpha, bold.beta, bold.signal, bold.scale)
        self._honest, self.on_trial = belief, belief.on_trial

    @property
    def estimates(self) -> Floats:
        return self._honest.estimates
