"""A finished model's result, in words and figures that can stand alone in a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils import timezone

from models_app.core.finishing import result_in_words
from models_app.core.wording import counted, distinct_names, named
from models_app.finishing.report import report_of
from models_app.health.report import Health
from models_app.models import AlgorithmModel
from models_app.schemas.reports import FinishReport
from models_app.templatetags.ui import percent
from models_app.web.gains import Unit, gain_over_baseline, gain_over_control, gain_over_even_split
from models_app.web.metrics import Grid, grid


@dataclass(frozen=True)
class Report:
    heading: str
    paragraphs: list[str]
    figures: FinishReport
    unit: Unit
    grid: Grid | None
    footnote: str
    warning: str  # for the operator, and not part of the report
    runner_up: str  # the best offer that could be shipped instead, if any

    @property
    def labels(self) -> dict[str, str]:
        """As they were at the finish."""
        offers = self.figures.table.offers if self.figures.table else []
        labels = {offer.offer_id: offer.label for offer in offers}
        return distinct_names(labels | {arm.offer_id: arm.label for arm in self.figures.arms})

    @property
    def shows_rewards(self) -> bool:
        return not self.unit.objective or any(arm.total_reward for arm in self.figures.arms)


def report(health: Health) -> Report | None:
    """A result can come without its figures, as from an export. It is then shown with those of today."""
    model, shipped = health.model, health.model.shipped_offer
    if shipped is None:
        return None
    figures = FinishReport.parse(model.report) if model.report else report_of(health.assessment, shipped)
    is_amount = model.continuous if figures.seeks_amounts is None else figures.seeks_amounts
    heading, unit = figures.name, Unit(figures.reward_noun, is_amount, Unit.words(figures.objective))
    if model.result:
        ended = datetime.fromisoformat(model.result["finishedAt"])
        days = {
            f"{timezone.localtime(moment):%Y-%m-%d}" for moment in (min(figures.started_at, ended), ended)
        }
        heading += f", {' to '.join(sorted(days))}"
    footnote = (
        "The chance of being best allows for when, where and to whom an offer was shown. "
        f"The figures are as they {'stood at the finish' if model.report else 'stand now'}."
    )
    if figures.arm_count > len(figures.arms):
        footnote += f" The table shows {len(figures.arms)} of {figures.arm_count:,} offers."
    paragraphs = [
        result_in_words(shipped, model.ships_by_segment, model.result, has_objective=bool(unit.objective)),
        *_paragraphs(model, figures, unit),
    ]
    others = [arm for arm in health.arms if arm.competes and arm.offer_id != shipped]
    runner_up = (
        max(others, key=lambda arm: (arm.estimate is not None, arm.estimate)).offer_id if others else ""
    )
    table = grid(figures.table) if figures.table else None
    return Report(heading, paragraphs, figures, unit, table, footnote, _warning(health, shipped), runner_up)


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
        parts.append(f"at {datetime.fromisoformat(rule['at']).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
    return ", or ".join(parts)


def _paragraphs(model: AlgorithmModel, figures: FinishReport, unit: Unit) -> Iterator[str]:
    if unit.objective:
        yield f"The objective was {unit.objective}."
    if figures.difference:
        yield gain_over_baseline(figures.difference, unit.is_amount).sentence
    for found in figures.segments if model.ships_by_segment else ():
        offers = "; ".join(f"{each.value}: {named(each.best_offer)}" for each in found.values)
        yield f"The best offer by {found.attribute} was, for {offers}."
    if figures.control:
        yield gain_over_control(figures.control, unit, figures.policies).sentence
    elif figures.lift:
        yield gain_over_even_split(figures.lift, unit.is_amount).sentence


def _warning(health: Health, shipped: str) -> str:
    model, best = health.model, health.best
    if model.status != "finished" or model.ships_by_segment or not best or best.offer_id == shipped:
        return ""
    is_served = any(arm.offer_id == shipped and arm.competes for arm in health.arms)
    if is_served and model.result and (model.result["wasBest"] or model.result["expectedLoss"] is None):
        return f"Since the finish, {named(best.offer_id)} has come to look better than {named(shipped)}."
    return ""
