"""Traffic that is not what the policy chose, and arms that are never served."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from models_app.core.arms import Floats, Indices, Mask
from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import CLEAR, MOST_ARMS, Finding, History, Repair
from models_app.core.inference.findings.restrictions import limit_repair, shared_limits
from models_app.core.inference.periods.summary import PeriodSum
from models_app.core.inference.standing import Standing
from models_app.core.wording import counted, iso, named

_DAY = 86_400 * SECOND
_MANY_REQUESTS = 200


#: By state: why an arm is not served, and the action and label of its repair.
_UNSERVED: dict[str, tuple[str, Literal["edit_offer", "release", "bring_back"], str]] = {
    "used up": ("used up", "edit_offer", "Change its limits"),
    "at its limit": ("at its limit", "edit_offer", "Change its limits"),
    "ended": ("outside its dates", "edit_offer", "Change its dates"),
    "scheduled": ("outside its dates", "edit_offer", "Change its dates"),
    "withheld": ("withheld", "release", "Release it"),
    "retired": ("retired", "bring_back", "Bring it back"),
}
_LIMITED = ("used up", "at its limit")


def _statuses(standing: Standing) -> list[str]:
    if standing.learned:
        return [arm.state for arm in standing.learned.arms]
    return ["active" if each else "retired" for each in standing.active]


def _repair(standing: Standing, offer: str, status: str) -> Repair:
    """For an arm that is not served. One with no limit of its own that could use it up has the model's."""
    if status in _LIMITED and (learned := standing.learned):
        arm = learned.arms[standing.offers.index(offer)]
        limits = shared_limits(learned.config, arm)
        if limits and all(limit.setting in learned.config.limits for limit in limits):
            return limit_repair(learned.config, arm, limits[0])
    return Repair(*_UNSERVED[status][1:], {"offerId": offer})


def nothing_to_serve(standing: Standing) -> Iterator[Finding]:
    """The model has arms, but none is active at this moment."""
    statuses = _statuses(standing)
    if not statuses or "active" in statuses:
        return
    causes = dict.fromkeys(why for status, (why, *_) in _UNSERVED.items() if status in statuses)
    cause = next(iter(causes))
    arms = [at for at, status in enumerate(statuses) if _UNSERVED[status][0] == cause]
    best = max(arms, key=lambda at: standing.means[at])
    repair = _repair(standing, standing.offers[best], statuses[best])
    remedy, label = {
        **dict.fromkeys(_LIMITED, ("Raise a limit", "Raise a limit")),
        "outside its dates": ("Change an arm's dates", "Change the best arm's dates"),
    }.get(cause, ("Bring one back", "Bring back the best arm"))
    until = " until a window moves on" if standing.active.any() else ""
    yield Finding(
        "nothing_to_serve",
        "critical",
        "No arm can be served",
        f"Every arm is {' or '.join(causes)}, so score has nothing to answer with{until}. {remedy} or add "
        "another. If the model is no longer used, archive it.",
        repair=repair if repair.action == "config" else replace(repair, label=label),
    )


def shipment_unserved(standing: Standing, shipped: str) -> Iterator[Finding]:
    """For a finished model. If no other offer can be served either, `nothing_to_serve` says so."""
    statuses = _statuses(standing)
    at = standing.offers.index(shipped) if shipped in standing.offers else None
    status = "retired" if at is None else statuses[at]
    if status == "active" or "active" not in statuses:
        return
    repair = _repair(standing, shipped, status)
    until = " until the window moves on" if at is not None and standing.active[at] else ""
    yield Finding(
        "shipment_unserved",
        "warning",
        "The shipped offer is not being served",
        f"{named(shipped)} is {_UNSERVED[status][0]}{until}, so the best of the others "
        f"is served in its place. {repair.label}, or ship another.",
        repair=repair,
    )


def never_eligible(history: History) -> Iterator[Finding]:
    """Active arms that every request leaves out, with no audience or limit to explain it."""
    standing = history.standing
    absent = np.flatnonzero(
        standing.active & ~standing.restricted & ~history.counts[:, PeriodSum.ELIGIBLE].any(axis=0)
    )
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
            f"{named(offer)} is active, but was eligible for none of the latest {decisions:,.0f} "
            f"decisions, so it is not being tried.{others} Add it to the offerIds that the client sends, or "
            "retire it.",
            offer,
            Repair("retire", "Retire this arm", {"offerId": offer}),
        )


def uncounted_arm(history: History) -> Iterator[Finding]:
    """An arm is chosen, and then its decisions fall out of the counts far more than the others' do."""
    standing, counts = history.standing, _latest_day(history)
    kept, elsewhere = counts[PeriodSum.KEPT], counts[PeriodSum.KEPT_ELSEWHERE]
    # If silence is not counted, a poor arm rightly has fewer pulls, so the shortfall must be larger.
    ratio = 0.1 if history.rules.wait is None else 0.5
    # It must be larger still if all pulls are successes, or if the arm may go to visitors who seldom answer.
    if (
        standing.personalized
        or standing.restricted.any()
        or not counts[[PeriodSum.FAILURES, PeriodSum.DUE]].any()
    ):
        ratio = 0.02
    clear = elsewhere - kept > CLEAR * np.sqrt(counts[PeriodSum.KEPT_VARIANCE] + 1)
    for arm in _worst(standing.active & clear & (kept < ratio * elsewhere), elsewhere - kept):
        offer, served = standing.offers[arm], counts[PeriodSum.SERVED]
        pulls = counts[PeriodSum.PULLS] + counts[PeriodSum.DUE]
        yield Finding(
            "allocation_mismatch",
            "critical",
            "An arm is not being shown",
            f"{named(offer)} was chosen in {served[arm]:,.0f} of the latest {served.sum():,.0f} decisions "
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
    # If one arm was served too often, another was served too seldom. The finding names the latter.
    fed = np.where(suspects, inverse / np.maximum(eligible, 1), np.inf)
    arm = int((_worst(short & suspects, owed - chosen).tolist() or [fed.argmin()])[0])
    if short[arm]:
        expected = f"exploration alone should have given it {owed[arm]:,.0f}"
    else:
        favoured = standing.offers[int((over * inverse).argmax())]
        expected = f"{named(favoured)} was served more than its propensities allow"
    offer = standing.offers[arm]
    yield Finding(
        "allocation_mismatch",
        "critical",
        "Serving contradicts the propensities",
        f"{named(offer)} was served in {chosen[arm]:,.0f} of the latest {eligible[arm]:,.0f} decisions it "
        f"was eligible for, while {expected}. Decisions have been changed or removed outside Kaireon, so the "
        "lift cannot be trusted. Run `kaireon verify`, and retract the decisions affected.",
        offer,
        Repair(
            "retract", "Retract these decisions", {"from": iso(history.starts[_in_latest_day(history)][0])}
        ),
    )


def _in_latest_day(history: History) -> Mask:
    return history.ends > history.starts[-1] - _DAY


def _latest_day(history: History) -> Floats:
    return np.asarray(history.counts[_in_latest_day(history)].sum(axis=0))


def _worst(suspect: Mask, harm: Floats) -> Indices:
    arms = np.flatnonzero(suspect)
    return arms[np.argsort(-harm[arms], kind="stable")][:MOST_ARMS]
