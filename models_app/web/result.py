"""A finished model's result, in words and figures that can stand alone in a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from models_app.core.finishing import result_in_words
from models_app.core.wording import counted
from models_app.finishing.report import report_of
from models_app.health.report import Health
from models_app.models import AlgorithmModel
from models_app.schemas.reports import FinishReport
from models_app.templatetags.ui import mean, percent, relative, signed
from models_app.web.control import Statement, statement


@dataclass(frozen=True)
class Report:
    heading: str
    paragraphs: list[str]
    figures: FinishReport
    control: Statement | None
    footnote: str
    warning: str  # for the operator, and not part of the report


def report(health: Health) -> Report | None:
    """A result can come without its figures, as from an export. It is then shown with those of today."""
    model, shipped = health.model, health.model.shipped_offer
    if shipped is None:
        return None
    figures = FinishReport.parse(model.report) if model.report else report_of(health.assessment, shipped)
    heading = figures.name
    if model.result:
        ended = datetime.fromisoformat(model.result["finishedAt"])
        days = {f"{moment:%Y-%m-%d}" for moment in (min(figures.started_at, ended), ended)}
        heading += f", {' to '.join(sorted(days))}"
    footnote = (
        "The mean is the reward per decision. The chance of being best allows for when, where and to whom an "
        f"offer was shown. The figures are as they {'stood at the finish' if model.report else 'stand now'}."
    )
    if figures.arm_count > len(figures.arms):
        footnote += f" The table shows {len(figures.arms)} of {figures.arm_count:,} offers."
    paragraphs = [
        result_in_words(shipped, model.ships_by_segment, model.result),
        *_paragraphs(model, figures),
    ]
    control = statement(figures.control, figures.reward_noun) if figures.control else None
    return Report(heading, paragraphs, figures, control, footnote, _warning(health, shipped))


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


def _paragraphs(model: AlgorithmModel, figures: FinishReport) -> Iterator[str]:
    for found in figures.segments if model.ships_by_segment else ():
        offers = "; ".join(f"{each.value}: {each.best_offer}" for each in found.values)
        yield f"The best offer by {found.attribute} was, for {offers}."
    if (lift := figures.lift) and not figures.control:  # the control group's is the better figure
        share = f"{relative(lift)}; " if relative(lift) else ""
        yield (
            f"While it ran, the lift over an even split was {signed(mean(lift.value))} a decision "
            f"({share}95% interval {signed(mean(lift.low))} to {signed(mean(lift.high))})."
        )


def _warning(health: Health, shipped: str) -> str:
    model, best = health.model, health.best
    if model.status != "finished" or model.ships_by_segment or not best or best.offer_id == shipped:
        return ""
    if not any(arm.offer_id == shipped and arm.status == "active" for arm in health.arms):
        return f"{shipped} is retired or outside its dates, so {best.offer_id} is served in its place."
    if model.result and (model.result["wasBest"] or model.result["expectedLoss"] is None):
        return f"Since the finish, {best.offer_id} has come to look better than {shipped}."
    return ""
