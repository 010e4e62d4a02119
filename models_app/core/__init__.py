"""The mathematics and the counting rules. It uses NumPy and SciPy, and never imports Django."""

from models_app.core.arms import ArmStats
from models_app.core.policies import Policy, make_policy
from models_app.core.posteriors import probability_best

__all__ = ["ArmStats", "Policy", "make_policy", "probability_best"]
