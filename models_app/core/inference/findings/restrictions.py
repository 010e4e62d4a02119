"""Offers that have reached a limit, and audiences that nobody matches."""

import json
from collections.abc import Iterator, Mapping

from models_app.core import limit_wording
from models_app.core.arm_rows import ArmRow
from models_app.core.clock import SECOND
from models_app.core.inference.findings.attributes import FEWEST_VISITS, nearest
from models_app.core.inference.findings.base import MOST_ARMS, Finding, History, Repair
from models_app.core.inference.periods.summary import PeriodSum
from models_app.core.limits import Limit
from models_app.core.settings import Settings
from models_app.core.wording import listed, named

AT_A_LIMIT = ("offer_exhausted", "offer_throttled")
_LEAST_CALM = 600 * SECOND


def shared_limits(config: Settings, arm: ArmRow) -> list[Limit]:
    """The arm's limits over all customers, which are those that can use it up."""
    return [limit for limit in config.binding_limits(arm.limits) if not limit.meter.per_customer]


def throttled_until(config: Settings, arm: ArmRow) -> int:
    """Until when a limit with a window counts as holding the arm back, or 0.

    At such a limit the status flips with each use that leaves the window. So this outlasts the status.
    """
    if not (arm.exhausted_until and arm.competes):
        return 0
    windows = [limit.meter.window for limit in shared_limits(config, arm) if limit.meter.window]
    return arm.exhausted_until + max(_LEAST_CALM, max(windows) // 10) if windows else 0


def limit_repair(config: Settings, arm: ArmRow, limit: Limit) -> Repair:
    if limit.setting in config.limits:
        return Repair("config", "Change the model's limits")
    return Repair("edit_offer", "Change its limits", {"offerId": arm.offer_id})


def limit_reached(
    config: Settings, arms: list[ArmRow], causes: Mapping[int, Limit | None]
) -> Iterator[Finding]:
    """One for each of these arms, which are used up or throttled. `causes` has the limit, by arm's id."""
    for arm in arms:
        if (limit := causes[arm.id]) is None:
            continue
        repair = limit_repair(config, arm, limit)
        whose = "the model's limit for each offer" if repair.action == "config" else "its limit"
        rule = f"{whose}: {limit_wording.limit(limit.setting)}."
        if arm.status == "exhausted" and not arm.comes_back:
            code, title = "offer_exhausted", "An offer is used up"
            said = f"has reached {rule} It is no longer served. Raise the limit, or retire the offer."
        else:
            code, title = "offer_throttled", "A limit has held an offer back"
            said = (
                f"was recently at {rule} Whenever it is, it waits until earlier uses leave the window. "
                "To serve it more, raise the limit."
            )
        yield Finding(code, "warning", title, f"{named(arm.offer_id)} {said}", arm.offer_id, repair)


def audience_unmatched(history: History) -> Iterator[Finding]:
    """An audience that is merely rare can miss the sample, so the periods must show no match either."""
    standing, sent = history.standing, history.samples.attributes
    if standing.learned is None or sent.visits < FEWEST_VISITS:
        return
    eligible = history.counts[history.starts >= history.samples.last_change, PeriodSum.ELIGIBLE].sum(axis=0)
    arms = [
        arm
        for at, arm in enumerate(standing.learned.arms)
        if arm.audience in sent.unmatched and standing.active[at] and not eligible[at]
    ]
    for arm in arms[:MOST_ARMS]:
        audience, name = json.loads(arm.audience), sent.unmatched[arm.audience]
        if name is None:
            why = f"Each of {listed(list(audience))} was met by some, but never all at once."
        elif sent.counts[name]:
            wanted = limit_wording.condition(name, audience[name])
            why = f"The attribute {name} came with {sent.counts[name]:,} of them, but in none {wanted}."
        else:
            other = nearest(name, [each for each in sent.common if each not in audience])
            why = f"The attribute {name} came with none of them"
            why += f", but {other} is being sent." if other else "."
        yield Finding(
            "audience_unmatched",
            "warning",
            "An audience matches nobody",
            f"None of the latest {sent.visits:,} visits was in the audience of {named(arm.offer_id)}. {why} "
            "Correct the audience, or what is sent with each score.",
            arm.offer_id,
            Repair("edit_offer", "Change its audience", {"offerId": arm.offer_id}),
            settings={"audience": arm.audience},
        )
