"""Traffic that is not what the policy chose, and arms that are not what they were."""

from collections.abc import Iterator

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import CLEAR, LEAST_GAP, MOST_ARMS, Finding, History, Repair
from models_app.core.inference.periods.pairs import LEAD, OWN_VARIANCE, POOLED_VARIANCE, head_to_head
from models_app.core.inference.periods.summary import PeriodSum
from models_app.core.inference.standing import Standing
from models_app.core.wording import amount, counted, iso, moment

_DAY = 86_400 * SECOND
_MANY_REQUESTS = 200
_WATCHED_ARMS = 10
_SHIFT_RATIO = 1.5
_MOMENTS = [PeriodSum.PULLS, PeriodSum.REWARD, PeriodSum.SQUARES]


def nothing_to_serve(standing: Standing) -> Iterator[Finding]:
    """For an active model."""
    if len(standing.keys) and not standing.active.any():
        offer = standing.offers[int(standing.means.argmax())]
        yield Finding(
            "nothing_to_serve",
            "critical",
            "No arm can be served",
            "Every arm is retired, so score has nothing to answer with. Bring one back or add another. If "
            "the model is no longer used, archive it.",
            repair=Repair("bring_back", "Bring back the best arm", {"offerId": offer}),
        )


def never_eligible(history: History) -> Iterator[Finding]:
    """Active arms that every request leaves out."""
    standing = history.standing
    absent = np.flatnonzero(standing.active & ~history.counts[:, PeriodSum.ELIGIBLE].any(axis=0))
    if not len(absent):
        return
    offer = standing.offers[absent[0]]
    # The operator's last change may be the one that added the arm, or brought it back.
    since = 0 if ("never_eligible", offer) in history.raised else history.samples.last_change
    decisions = history.counts[history.starts >= since, PeriodSum.CHOSEN].sum()
    if decisions >= max(_MANY_REQUESTS, 20 * standing.active.sum()):
        others = f" The same goes for {counted(len(absent) - 1, 'other arm')}." if len(absent) > 1 else ""
        yield Finding(
            "never_eligible",
            "warning",
            "An arm is never eligible",
            f"{offer} is active, but was eligible for none of the latest {decisions:,.0f} decisions, so it "
            f"is not being tried.{others} Add it to the offerIds that the client sends, or retire it.",
            offer,
            Repair("retire", "Retire this arm", {"offerId": offer}),
        )


def uncounted_arm(history: History) -> Iterator[Finding]:
    """An arm is chosen, and then its decisions fall out of the counts far more than the others' do."""
    standing, counts = history.standing, _latest_day(history)
    kept, elsewhere = counts[PeriodSum.KEPT], counts[PeriodSum.KEPT_ELSEWHERE]
    # Where only answers count, a poor arm rightly has fewer, and most of all if they are all successes.
    ratio = 0.1 if history.rules.wait is None else 0.5
    if not counts[[PeriodSum.FAILURES, PeriodSum.DUE]].any():
        ratio = 0.02
    clear = elsewhere - kept > CLEAR * np.sqrt(counts[PeriodSum.KEPT_VARIANCE] + 1)
    for arm in _worst(standing.active & clear & (kept < ratio * elsewhere), elsewhere - kept):
        offer, served = standing.offers[arm], counts[PeriodSum.SERVED]
        pulls = counts[PeriodSum.PULLS] + counts[PeriodSum.DUE]
        yield Finding(
            "allocation_mismatch",
            "critical",
            "An arm is not being shown",
            f"{offer} was chosen in {served[arm]:,.0f} of the latest {served.sum():,.0f} decisions "
            f"({served[arm] / served.sum():.0%}) but has {pulls[arm]:,.0f} of their {pulls.sum():,.0f} "
            "pulls. The rest were not presented, or never reported. Check that the client can show this "
            "offer, and retire it until it can.",
            offer,
            Repair("retire", "Retire this arm", {"offerId": offer}),
        )


def unlikely_allocation(history: History) -> Iterator[Finding]:
    """The ledger could not have come from the propensities that it records."""
    standing, counts = history.standing, _latest_day(history)
    chosen, eligible, owed, inverse = counts[
        [PeriodSum.CHOSEN, PeriodSum.ELIGIBLE, PeriodSum.GUARANTEED, PeriodSum.INVERSE]
    ]
    short = (owed - chosen > CLEAR * np.sqrt(owed + 1)) & (chosen < 0.8 * owed)
    # Rare choices make the sum of inverses fall short by chance, but never make it run over.
    over = (inverse - eligible > CLEAR * np.sqrt(counts[PeriodSum.INVERSE_VARIANCE] + 1)) & (
        inverse > 1.2 * eligible
    )
    suspects = standing.active & (eligible > 0)
    if not suspects.any() or not (standing.active & (short | over)).any():
        return
    # Whatever one arm got too much of, another went without, and that is the one to name.
    fed = np.where(suspects, inverse / np.maximum(eligible, 1), np.inf)
    arm = int((_worst(short & suspects, owed - chosen).tolist() or [fed.argmin()])[0])
    if short[arm]:
        expected = f"exploration alone should have given it {owed[arm]:,.0f}"
    else:
        expected = (
            f"{standing.offers[int((over * inverse).argmax())]} was served more than its propensities allow"
        )
    offer = standing.offers[arm]
    yield Finding(
        "allocation_mismatch",
        "critical",
        "Serving contradicts the propensities",
        f"{offer} was served in {chosen[arm]:,.0f} of the latest {eligible[arm]:,.0f} decisions it was "
        f"eligible for, while {expected}. Decisions have been changed or removed outside Kaireon, so the "
        "lift cannot be trusted. Run `kaireon verify`, and retract the decisions affected.",
        offer,
        Repair(
            "retract", "Retract these decisions", {"from": iso(history.starts[_in_latest_day(history)][0])}
        ),
    )


def rate_shift(history: History) -> Iterator[Finding]:
    """Tries every boundary between periods as the moment at which an arm's mean changed."""
    standing = history.standing
    # Successes count at once and failures only after the wait, so unfinished periods mislead.
    pulls, due = history.counts[:, [PeriodSum.PULLS, PeriodSum.DUE]].sum(axis=2).T
    finished = (history.ends <= history.now - history.delay) & (due <= 0.05 * pulls)
    # A silence at the end is outcomes_gap's to judge, once it has lasted.
    for first, _, length, responded in history.total.stretches[-1:]:
        finished &= (history.ends <= first) | (responded > 0) | (length < LEAST_GAP)
    if not finished.any():
        return
    counts = history.counts[finished][:, _MOMENTS]
    arms = _worst(standing.active, counts[:, 0].sum(axis=0), _WATCHED_ARMS)
    # Whatever the arm knows from before these periods comes first: the opening balance, and older periods.
    older = history.total.select(standing.keys)[_MOMENTS] - history.counts[:, _MOMENTS].sum(axis=0)
    opening = standing.opening if standing.continuous else standing.opening[[0, 1, 1]]
    series = np.concatenate([[older + np.where(np.isnan(opening[2]), 0, opening)], counts])[:, :, arms]
    before = series.cumsum(axis=0)[:-1].transpose(1, 0, 2)
    after = series[::-1].cumsum(axis=0)[::-1][1:].transpose(1, 0, 2)
    sums = head_to_head(after, before)
    noise = np.maximum(sums[POOLED_VARIANCE], sums[OWN_VARIANCE])
    score = np.abs(sums[LEAD]) / np.sqrt(noise + 1e-200) * (np.minimum(before[0], after[0]) >= 50)
    found = 0
    for column, arm in enumerate(arms):
        cut, offer = int(score[:, column].argmax()), standing.offers[arm]
        strictness = history.strictness("rate_shift", offer)
        if score[cut, column] < CLEAR * strictness:
            continue
        (n1, s1, _), (n2, s2, _) = before[:, cut, column], after[:, cut, column]
        change = abs(s2 / n2 - s1 / n1)
        if change >= (_SHIFT_RATIO - 1) * strictness * min(abs(s1 / n1), abs(s2 / n2)) and found < MOST_ARMS:
            found += 1
            yield _shift(history, offer, history.starts[finished][cut], (n1, s1 / n1), (n2, s2 / n2))


def _shift(
    history: History, offer: str, when: float, before: tuple[float, float], after: tuple[float, float]
) -> Finding:
    values: dict[str, object] = {"offerId": offer}
    if not history.standing.continuous:
        weight, rate = min(after[0], 1000), min(max(after[1], 0.001), 0.999)
        values["prior"] = {"alpha": round(weight * rate, 2), "beta": round(weight * (1 - rate), 2)}
    verb = "risen" if after[1] > before[1] else "fallen"
    return Finding(
        "rate_shift",
        "warning",
        f"An arm's rate has {verb}",
        f"The mean reward of {offer} has {verb} from {amount(before[1])} over {before[0]:,.0f} pulls to "
        f"{amount(after[1])} over the {after[0]:,.0f} since about {moment(when)}. Its score still mixes the "
        "two. If the change will last, reset the arm so that it is judged as it is now.",
        offer,
        Repair("reset_offer", "Restart from its recent rate", values),
    )


def _in_latest_day(history: History) -> Mask:
    return history.ends > history.starts[-1] - _DAY


def _latest_day(history: History) -> Floats:
    return np.asarray(history.counts[_in_latest_day(history)].sum(axis=0))


def _worst(suspect: Mask, harm: Floats, most: int = MOST_ARMS) -> Indices:
    arms = np.flatnonzero(suspect)
    return arms[np.argsort(-harm[arms], kind="stable")][:most]
