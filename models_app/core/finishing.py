"""When a test is over: what shipping now is expected to lose, and the rule that ends it."""

from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from models_app.core import clock
from models_app.core.arm_rows import stats_since_opening
from models_app.core.arms import Indices, Mask
from models_app.core.evidence.belief import Belief
from models_app.core.evidence.quick_fit import fit_counts
from models_app.core.learned import Learned
from models_app.core.posteriors import Beta
from models_app.core.settings import FinishWhen
from models_app.core.wording import counted, named, percent

_SAMPLED_CELLS, _MOST_DRAWS = 400_000, 4000

Condition = Literal["winner", "expectedLoss", "decisions", "at"]
Reason = Literal[Condition, "request"]
_WHY: dict[Reason, str] = {
    "winner": "a winner was proven",
    "expectedLoss": "the expected loss had fallen to its limit",
    "decisions": "it had reached its planned length",
    "at": "its time was up",
    "request": "someone ended it",
}


class Result(TypedDict):
    """How things stood when a model finished."""

    finishedAt: str
    reason: Reason
    proven: bool
    wasBest: bool
    expectedLoss: float | None
    decisions: int


class Progress(NamedTuple):
    """How far a test has come. The loss is None while the evidence cannot be trusted."""

    now: datetime
    decisions: int
    expected_loss: float | None = None
    has_winner: bool = False


def best_guess(learned: Learned, eligible: Mask) -> int | None:
    """The arm to ship, or None while nothing tells the arms apart.

    Without any reward, the highest estimate is just that of the arm that has been served least. Without any
    failure, it is that of the arm served most. Priors that differ do tell, until they have been tried.
    """
    if learned.config.objective:
        return learned.best(eligible)
    stats, served = learned.stats, learned.served.pulls[eligible]
    has_failures = learned.config.continuous or (stats.total_reward[eligible] < served).any()
    if not has_failures and np.count_nonzero(served) > 1:
        return None
    priors = set(zip(stats.prior_alpha[eligible].tolist(), stats.prior_beta[eligible].tolist(), strict=True))
    goes_by_priors = len(priors) > 1 and not stats.pulls[eligible].any()
    taught = ~np.isclose(stats.total_reward, learned.set_aside.total_reward, rtol=1e-9, atol=0)
    return learned.best(eligible) if taught[eligible].any() or goes_by_priors else None


def loss_of_one_offer(learned: Learned, shipped: int, eligible: Mask, *, opening_is_uneven: bool) -> float:
    """The expected loss of serving everyone one arm. Totals that are not like for like cannot lower it."""
    beliefs = [learned.overall]
    if opening_is_uneven and not learned.config.objective:
        beliefs.append(fit_counts([stats_since_opening(learned.arms)], learned.config.continuous))
    return max(expected_loss(belief, shipped, eligible) for belief in beliefs)


def expected_loss(belief: Belief, shipped: int | Indices, eligible: Mask) -> float:
    """E[best − shipped] / E[best]. For shipping by segment, `belief` and `shipped` have a row per visitor."""
    alpha, beta = (np.atleast_2d(each)[:, eligible] for each in (belief.alpha, belief.beta))
    # The seed is fixed, so that the figure repeats.
    shape = (min(_SAMPLED_CELLS // alpha.size + 1, _MOST_DRAWS), *alpha.shape)
    rates, _ = Beta(alpha, beta).sample(np.random.default_rng(0), shape)
    draws = belief.scale.low + belief.scale.span * rates
    visitors, columns = np.arange(len(alpha)), eligible.cumsum()[shipped] - 1
    top, got = draws.max(axis=2).mean(), draws[:, visitors, columns].mean()
    return float(np.clip((top - got) / max(abs(top), 1e-200), 0, 1))


def conditions_met(rule: FinishWhen, progress: Progress) -> list[Condition]:
    """The conditions of `rule` that `progress` meets, with the strongest reason to finish first.

    >>> conditions_met({"decisions": 100, "expectedLoss": 0.05}, Progress(clock.utcnow(), 100, 0.06))
    ['decisions']
    """
    loss = progress.expected_loss
    met: dict[Condition, bool] = {
        "winner": "winner" in rule and progress.has_winner,
        "expectedLoss": "expectedLoss" in rule and loss is not None and loss <= rule["expectedLoss"],
        "decisions": "decisions" in rule and progress.decisions >= rule["decisions"],
        "at": "at" in rule and progress.now >= datetime.fromisoformat(rule["at"]),
    }
    return [condition for condition in met if met[condition]]


def shipment_in_words(offer_id: str, by_segment: bool, result: Result | None) -> str:
    offer = named(offer_id)
    if by_segment:
        return f"Shipped the best guess for each segment. The best single offer was {offer}."
    if result and result["proven"]:
        return f"Shipped {offer}, a proven winner."
    if result and result["wasBest"]:
        return f"Shipped {offer}, the best guess. It was not proven to be the winner."
    if result and result["expectedLoss"] is None:
        return f"Shipped {offer}."
    return f"Shipped {offer}, which was not shown to be the best."


def result_in_words(offer_id: str, by_segment: bool, result: Result | None, *, has_objective: bool) -> str:
    text = shipment_in_words(offer_id, by_segment, result)
    if result is None:
        return text
    loss = result["expectedLoss"]
    after = f" after {counted(result['decisions'], 'decision')}," if result["decisions"] else ""
    text += f" It finished{after} because {_WHY[result['reason']]}."
    if loss is None:
        return f"{text} Nothing had been learned."
    sought = "objective" if has_objective else "reward"
    return f"{text} The expected loss, in case another offer is better, was {percent(loss)} of the {sought}."


def after_reopening(rule: FinishWhen | None, decisions: int) -> FinishWhen | None:
    """The rule that a reopened model keeps: only a `decisions` or `at` that has not been reached.

    `winner` and `expectedLoss` are dropped, since they could finish the model again at once.
    """
    spent = conditions_met(rule or {}, Progress(clock.utcnow(), decisions, 0.0, True))
    left = (rule or FinishWhen()).copy()
    for condition in spent:
        del left[condition]
    return left or None
