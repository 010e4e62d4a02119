"""A finished model's result, in words and figures that can stand alone in a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from models_app.core.finishing import result_in_words
from models_app.core.wording import counted
from models_app.health.report import ArmHealth, Health
from models_app.models import AlgorithmModel
from models_app.templatetags.ui import mean, percent, relative, signed

_MOST_ARMS = 10


@dataclass(frozen=True)
class Report:
    heading: str
    paragraphs: list[str]
    arms: list[ArmHealth]
    footnote: str
    warning: str  # for the operator, and not part of the report


def report(health: Health) -> Report | None:
    model = health.model
    if model.shipped_offer is None:
        return None
    arms = sorted(health.arms, key=lambda arm: (arm.offer_id != model.shipped_offer, -(arm.estimate or 0)))
    heading = str(model)
    if model.result:
        ended = datetime.fromisoformat(model.result["finishedAt"])
        days = {f"{moment:%Y-%m-%d}" for moment in (min(model.created_at, ended), ended)}
        heading += f", {' to '.join(sorted(days))}"
    footnote = (
        "The mean is the reward per decision. The chance of being best allows for when, where and to whom an "
        "offer was shown. "
        "The table includes outcomes that came after the finish, for decisions made before it."
    )
    if arms[_MOST_ARMS:]:
        footnote += f" It shows {_MOST_ARMS} of {len(arms):,} offers."
    paragraphs = list(_paragraphs(health, model.shipped_offer))
    return Report(heading, paragraphs, arms[:_MOST_ARMS], footnote, _warning(health, arms[0]))


def rule_in_words(model: AlgorithmModel) -> str:
    """The finish rule as the end of the sentence "It finishes by itself…", or "" if none applies."""
    rule, parts = model.settings.finish_when, []
    if rule is None or model.status != "active":
        return ""
    if "winner" in rule:
        parts.append("when a winner is proven")
    if "expectedLoss" in rule:
        parts.append(f"at an expected loss of {percent(rule['expectedLoss'])}")
    if "decisions" in rule:
        parts.append(f"after {counted(rule['decisions'], 'decision')}")
    if "at" in rule:
        parts.append(f"on {datetime.fromisoformat(rule['at']):%Y-%m-%d at %H:%M} UTC")
    return ", or ".join(parts)


def _paragraphs(health: Health, shipped: str) -> Iterator[str]:
    model, lift = health.model, health.lift
    yield result_in_words(shipped, model.ships_by_segment, model.result)
    for found in health.segments if model.ships_by_segment else ():
        if found.personalized and found.clear:
            offers = "; ".join(f"{value.name}: {value.best_offer}" for value in found.values)
            yield f"The best offer by {found.attribute} is, for {offers}."
    if lift and not health.control:  # the page gives the control group's, which is the better figure
        share = f"{relative(lift)}; " if relative(lift) else ""
        yield (
            f"While it ran, the lift over an even split was {signed(mean(lift.value))} a decision "
            f"({share}95% interval {signed(mean(lift.low))} to {signed(mean(lift.high))})."
        )


def _warning(health: Health, shipped: ArmHealth) -> str:
    model, best = health.model, health.best
    if model.status != "finished" or model.ships_by_segment or not best or best.offer_id == shipped.offer_id:
        return ""
    if shipped.status != "active":
        return (
            f"{shipped.offer_id} is retired or outside its dates, so {best.offer_id} is served in its place."
        )
    if model.result and model.result["wasBest"]:
        return f"Since the finish, {best.offer_id} has come to look better than {shipped.offer_id}."
    return ""
