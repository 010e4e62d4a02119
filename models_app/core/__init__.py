"""The mathematics: NumPy and SciPy, and no Django."""

from models_app.core.arms import ArmStats
from models_app.core.policies import Policy, make_policy

__all__ = ["ArmStats", "Policy", "make_policy"]
