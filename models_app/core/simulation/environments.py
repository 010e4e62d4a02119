"""Simulated worlds: what each arm truly pays, in each of many runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models_app.core.arms import ArmStats, Floats
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.features import columns_of
from models_app.core.evidence.fitting import fit
from models_app.core.evidence.trials import Records
from models_app.core.policies.base import check_number
from models_app.core.posteriors import Beta, Normal, pooled_outcomes

TESTBEDS = ("bernoulli", "gaussian")
MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Environment:
    """True means, a row for each run. Rewards are 0 or 1, or normal if each arm has a `deviation`.

    `known` is what policies have already learned when a run starts. `features` has each arm's JSON, if any.
    """

    means: Floats
    deviation: Floats | None = None
    known: ArmStats | None = None
    features: Sequence[str] = ()

    @property
    def reward_type(self) -> str:
        return "binary" if self.deviation is None else "continuous"

    def pay_once(self, runs: np.ndarray, arms: np.ndarray, rng: np.random.Generator) -> Floats:
        """A reward for one pull in each run."""
        means = self.means[runs, arms]
        if self.deviation is None:
            return (rng.random(len(means)) < means).astype(float)
        return means + self.deviation[arms] * rng.standard_normal(len(means))

    def pay(self, pulls: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The sum of the rewards for these pulls of every arm, and the sum of their squares."""
        if self.deviation is None:
            successes = rng.binomial(pulls.astype(np.int64), self.means).astype(float)
            return successes, successes
        total = rng.normal(pulls * self.means, np.sqrt(pulls) * self.deviation)
        scatter = 2 * self.deviation**2 * rng.standard_gamma(np.maximum(pulls - 1, 0) / 2)
        return total, total**2 / np.maximum(pulls, 1) + scatter


def parse_rates(text: str) -> list[float]:
    """Reads `0.1,0.2,0.9`."""
    try:
        rates = [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"Give rates as numbers between commas, like 0.1,0.2, not {text!r}.") from None
    for rate in rates:
        check_number("Each rate", rate, 0, 1)
    return rates


def from_rates(rates: Sequence[float], runs: int) -> Environment:
    """The same success rates in every run."""
    return Environment(np.full(_shape(runs, len(rates)), rates, dtype=float))


def from_testbed(kind: str, arms: int, runs: int, seed: int) -> Environment:
    """Rates from U(0, 1), or means from N(0, 1) with unit noise, drawn anew for each run."""
    shape, rng = _shape(runs, arms), _generator(seed)
    if kind == "bernoulli":
        return Environment(rng.random(shape))
    if kind == "gaussian":
        return Environment(rng.standard_normal(shape), np.ones(arms))
    raise ValueError(f"The testbed must be bernoulli or gaussian, not {kind!r}.")


def from_counts(stats: ArmStats, reward_type: str, runs: int, seed: int, *, warm: bool) -> Environment:
    """Means drawn from one model's posterior. If `warm`, policies start from its counts too."""
    shape, rng = _shape(runs, len(stats.pulls)), _generator(seed)
    known = stats if warm else ArmStats(0 * stats.pulls, 0 * stats.pulls, weight=stats.weight)
    if reward_type == "binary":
        # As vague as Beta(1, 1), but at the model's own rate: no new headline gets a 50% click rate.
        successes, failures = pooled_outcomes(stats)
        rarer = np.minimum(successes, failures)
        rates = Beta.around(stats, successes / rarer, failures / rarer)
        return Environment(rates.sample(rng, shape)[0], known=known)
    belief = Normal.of(stats)
    return Environment(belief.sample(rng, shape)[0], np.sqrt(belief.noise), known)


def with_features(world: Environment, features: Sequence[str], seed: int) -> Environment:
    """A warm world whose means are drawn again from the fit of its counts, so that like offers earn alike."""
    assert world.known is not None
    keys, rng = np.arange(len(features)), _generator(seed)
    evidence = fit(
        Records(keys, Cells(), world.known, continuous=world.deviation is not None, features=features)
    )
    if evidence is None or (learned := evidence.features) is None:
        return replace(world, features=features)
    belief, levels = evidence.belief(keys, world.known), learned.levels[:, keys]
    errors = rng.standard_normal((len(world.means), len(learned.variances))) * np.sqrt(learned.variances)
    shared = errors[:, columns_of(learned.factors, learned.pairs, levels)].sum(axis=1)
    # An arm keeps the variance of its belief, of which its features explain as much as they can.
    variance = learned.of_offers(levels)[1]
    explained = np.minimum(variance, 1 / belief.information)
    own = rng.standard_normal(shared.shape) * np.sqrt(1 / belief.information - explained)
    means = belief.shifted(shared * np.sqrt(explained / variance) + own).estimates
    return replace(world, means=means, features=features)


def _generator(seed: int) -> np.random.Generator:
    """A random stream separate from the runs'. Sharing theirs would correlate choices with the true means."""
    check_number("seed", seed, 0)
    return np.random.default_rng([seed, 1])


def _shape(runs: int, arms: int) -> tuple[int, int]:
    check_number("runs", runs, 1)
    if arms < 2:
        raise ValueError(f"A simulation needs at least 2 arms to choose between, not {arms}.")
    if runs * arms > MOST_CELLS:
        raise ValueError(f"runs × arms may be at most {MOST_CELLS:,}, not {runs * arms:,}. Use fewer runs.")
    return runs, arms
