"""Outcomes that are reported by customer, and reach no decision or the wrong one."""

from collections.abc import Iterator

from models_app.core.clock import SECOND
from models_app.core.inference.findings.base import SEE_RECEIPTS, Finding, History, Repair

MANY_OUTCOMES = 20


def outcomes_unmatched(history: History) -> Iterator[Finding]:
    unmatched, outcomes = history.samples.unmatched
    if unmatched >= max(MANY_OUTCOMES, 0.2 * outcomes * history.strictness("outcomes_unmatched")):
        yield Finding(
            "outcomes_unmatched",
            "critical" if unmatched >= outcomes / 2 else "warning",
            "Outcomes match no decision",
            f"{unmatched:,} of the latest {outcomes:,} outcomes named a customer for whom no such decision "
            "was scored, as happens when a guest's id changes at login. Each became a pull of its own or "
            "was rejected, and the decision that earned it got nothing. Report outcomes with the "
            "recommendationId, or with the customerId that was scored.",
            repair=SEE_RECEIPTS,
        )


def mixed_exposure(history: History) -> Iterator[Finding]:
    """A model with limits moves customers to other offers on purpose, sticky or not."""
    learned = history.standing.learned
    if learned and (learned.config.limits or any(arm.limits and arm.competes for arm in learned.arms)):
        return
    mixed, customers = history.samples.mixed
    if customers >= MANY_OUTCOMES and mixed > customers / 2 * history.strictness("mixed_exposure"):
        yield Finding(
            "mixed_exposure",
            "warning",
            "Customers see several offers",
            f"{mixed:,} of the latest {customers:,} customers whose success was reported by customerId had "
            "been served more than one offer. Only one decision gets the credit, so the arms look more alike "
            "than they are. Set stickySeconds, so that each customer keeps one offer.",
            repair=Repair("config", "Make it sticky", {"stickySeconds": history.rules.attribution // SECOND}),
        )
