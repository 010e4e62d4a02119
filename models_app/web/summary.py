"""The top of Model Health: where things stand, what to do next, and a few large figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.urls import reverse

from models_app.core import clock
from models_app.core.finishing import shipment_in_words
from models_app.core.inference.findings.restrictions import AT_A_LIMIT
from models_app.core.wording import counted, duration, named, per_decision, percent
from models_app.finishing.rule import is_held
from models_app.health.arms import ArmHealth
from models_app.health.control import success_noun
from models_app.health.metric_table import split_difference
from models_app.health.report import Health
from models_app.schemas.reports import ReportedDifference
from models_app.templatetags.ui import Link, count, earned, in_unit, progress
from models_app.web.gains import Gain, Unit, gain_of, gain_over_baseline, gain_over_even_split
from models_app.web.repair_links import repair_link
from models_app.web.result import rule_in_words

#: With less expected loss than this, shipping the best guess is offered as the next step.
_SMALL_LOSS = 0.01
_LIKELY = 0.9
_WEIGHTS_LISTED = 6
_STILL_SERVED = "Ship it: until then, the others keep being served."
_SHIP = ("Ship", "finish")


class Headline(NamedTuple):
    standing: str
    advice: str
    #: The label of the next step's button and the name of its page, for an editor.
    step: tuple[str, str] | None = None


class Figure(NamedTuple):
    name: str
    value: str
    detail: str
    tone: str = ""


@dataclass(frozen=True)
class Summary:
    standing: str
    advice: str
    action: Link | None
    tone: str
    figures: list[Figure]
    plans: list[str]
    notes: list[str]
    unit: Unit
    shows_rewards: bool  # False if the model seeks an objective, and has earned no reward besides
    is_new: bool


def summary(health: Health, abilities: frozenset[str]) -> Summary:
    model, unit = health.model, Unit.of(health.model, success_noun(health.model))
    gain, found = gain_of(health.assessment, unit), split_difference(health.assessment, model.shipped_offer)
    shows_rewards = not unit.objective or any(arm.total_reward for arm in health.arms)
    is_new = not (health.total_pulls or any(arm.awaiting for arm in health.arms) or model.decisions.exists())
    standing, advice, step = _status(health) or (
        _first_step(health) if is_new else _with_caution(health, _race(health, found))
    )
    action = Link(step[0], reverse(step[1], args=[model.key])) if step and "edit" in abilities else None
    tone = ""
    if model.status == "active" and sum(arm.competes for arm in health.arms) > 1 and _used_up(health):
        standing = f"{_used_up(health)} Of the rest: {standing[0].lower()}{standing[1:]}"
    # A limit that is reached is doing its job, and the next step stays as it was.
    faults = [each for each in health.findings if each.code not in AT_A_LIMIT]
    if faults:  # What is wrong comes before any other step.
        worst = faults[0]
        tone, action = worst.severity, repair_link(model, worst.repair, abilities)
        problem = worst.title if worst.title[1].isupper() else worst.title[0].lower() + worst.title[1:]
        is_withheld = worst.code == "guardrail_breached" and tone == "warning"
        problem += f" ({named(str(worst.offer_id))})" if is_withheld or worst.code == "offer_broken" else ""
        advice = f"First mend this: {problem}." if tone == "critical" else f"But first, a warning: {problem}."
        if worst.code == "nothing_to_serve" and not (is_new and model.status == "active"):
            advice = "First mend that."  # the sentence before it has said so
        advice = f"{_serving(health)} {advice}" if model.status != "active" else advice
        advice += " An admin can do that." if worst.repair and not action and "edit" in abilities else ""
        action = None if is_withheld else action  # to undo a guardrail's work is not the next step
    figures = [] if is_new else [*_figures(health, unit, gain, found), _shown(health, unit, shows_rewards)]
    plans, notes = list(_plans(health, unit, gain)), list(_notes(health, unit, gain))
    return Summary(standing, advice, action, tone, figures, plans, notes, unit, shows_rewards, is_new)


def _status(health: Health) -> Headline | None:
    """For a model that is not active."""
    model = health.model
    if model.status == "active":
        return None
    serving = _serving(health)
    if model.status == "finished":
        shipped = shipment_in_words(str(model.shipped_offer), model.ships_by_segment, model.result)
        if better := _better_than_shipped(health):
            return Headline(
                shipped, f"{serving} But {named(better)} looks better.", ("Ship another", "finish")
            )
        return Headline(
            shipped, f"{serving} The test is over{'' if health.findings else ', and nothing needs doing'}."
        )
    if model.status == "paused":
        return Headline("This model is paused, and counts no new decisions.", serving, ("Resume", "activate"))
    if model.status == "draft":
        return Headline("This model is a draft.", "Activate it to start serving.", ("Activate", "activate"))
    return Headline("This model is archived.", serving, ("Activate", "activate"))


def _serving(health: Health) -> str:
    serving = health.assessment.serving
    slot = " In a list, that is the top slot." if health.slots and not serving.refused else ""
    return f"{serving}{slot} {serving.caveat}".rstrip()


def _better_than_shipped(health: Health) -> str | None:
    best, model = health.best, health.model
    if best is None or model.ships_by_segment or best.offer_id == model.shipped_offer:
        return None
    return best.offer_id if _arm(health, best.offer_id).probability_best >= _LIKELY else None


def _first_step(health: Health) -> Headline:
    if not health.arms and not health.model.settings.auto_add_arms:
        return Headline(
            "This model has no offers yet.",
            "Add those that you want to compare.",
            ("Add an offer", "add_arm"),
        )
    return Headline("Nothing has been served yet.", "Ask for an offer from your site or app, as shown below.")


def _race(health: Health, found: ReportedDifference | None) -> Headline:
    """For an active model that has had traffic. `found` is a fixed split's difference."""
    verdict, best, policy = health.verdict, health.best, health.model.policy
    active = [arm for arm in health.arms if arm.competes]
    if len(active) < 2 or health.assessment.serving.refused:
        return _without_a_race(health, active)
    if (control := health.control) and control.offer_id is None and control.lift and control.lift.high < 0:
        return Headline(
            "The challenger is ahead.",
            "Adopt it, or keep comparing.",
            ("Adopt the challenger", "adopt_challenger"),
        )
    # Opening totals can make a winner, though they are in no difference.
    if policy.keeps_customers and ((found and found.is_clear) or not verdict.offer_id):
        return _split(health, found)
    if verdict.depends_on:
        standing = f"No single offer is best: it depends on {verdict.depends_on}."
        own = health.model.settings.personalize_by
        if any(each.attribute == verdict.depends_on and each.is_among(own) for each in health.segments):
            return Headline(
                standing,
                "Each visitor gets their own. Leave it running, or ship by segment.",
                ("Ship by segment", "finish"),
            )
        return Headline(standing, "Personalise by it.", ("Settings", "settings"))
    if verdict.offer_id:
        advice = (
            "Ship it, or leave it running to follow any change." if policy.seeks_reward else _STILL_SERVED
        )
        return Headline(f"{named(verdict.offer_id)} is the winner.", advice, _SHIP)
    if best is None:
        awaited = "the objective's metrics" if health.model.settings.objective else "rewards"
        return Headline("No offer leads yet.", f"Keep it running until {awaited} come in.")
    if not policy.seeks_reward and (nearest := verdict.nearest) and nearest.progress:
        return Headline(
            f"{named(nearest.offer_id)} has {progress(nearest)} of the lead over {named(nearest.rival)} "
            "that a verdict needs.",
            nearest.forecast or "Keep it running.",
        )
    second, first = sorted(-math.inf if arm.estimate is None else arm.estimate for arm in active)[-2:]
    if math.isclose(first, second, rel_tol=1e-3):
        return Headline("The leading offers are level.", "Keep it running, or ship any of them.")
    if _arm(health, best.offer_id).probability_best >= _LIKELY:
        return Headline(
            f"{named(best.offer_id)} is very likely the best, though not proven.",
            "Ship it, or keep it running for proof.",
            _SHIP,
        )
    if best.expected_loss < _SMALL_LOSS:
        return Headline(
            f"{named(best.offer_id)} leads in a close race.",
            "Little is at stake, so ship it or keep it running.",
            _SHIP,
        )
    return Headline(f"{named(best.offer_id)} leads, but it is too early to be sure.", "Keep it running.")


def _without_a_race(health: Health, active: list[ArmHealth]) -> Headline:
    if len(active) > 1:
        return Headline("Every offer is at a limit, so none can be served now.", "")
    standing = "No offer can be served."
    if not health.assessment.serving.refused:
        standing = f"{named(active[0].offer_id)} is the only offer being served."
    return Headline(
        f"{_used_up(health)} {standing}".lstrip(), "Add another to compare.", ("Add an offer", "add_arm")
    )


def _used_up(health: Health) -> str:
    offers = [arm.offer_id for arm in health.arms if arm.status == "exhausted" and not arm.competes]
    if len(offers) > 1:
        return f"{len(offers):,} offers are used up."
    return f"{named(offers[0])} is used up." if offers else ""


def _with_caution(health: Health, headline: Headline) -> Headline:
    """Shipping is not advised while the offer seems to do harm."""
    if not (headline.step and headline.step[1] == _SHIP[1] and (harm := health.assessment.suspected)):
        return headline
    caution = f"But it may do harm, though that is not clear yet. {harm.evidence}"
    if harm.metric.name in health.model.settings.guarded:
        return Headline(headline.standing, f"{caution} Keep it running until the guardrail can tell.")
    return Headline(
        headline.standing,
        f"{caution} Add a guardrail, which keeps enough traffic on the baseline to tell.",
        ("Add a guardrail", "settings"),
    )


def _split(health: Health, found: ReportedDifference | None) -> Headline:
    """Is B better than A, and by how much?"""
    if found is None:
        return Headline(
            f"It is too early to compare the offers with {named(str(health.baseline))}.", "Keep it running."
        )
    sentence, winner = gain_over_baseline(found, health.model.continuous).sentence, health.verdict.offer_id
    if winner:
        return Headline(sentence, f"Ship {named(winner)}, or keep it running to narrow that.", _SHIP)
    if found.low > 0 and sum(arm.competes for arm in health.arms) > 2:
        return Headline(
            sentence, "It has not beaten every other offer yet. Ship it, or keep it running.", _SHIP
        )
    return Headline(sentence, "Keep it running to narrow that.")


def _arm(health: Health, offer_id: str) -> ArmHealth:
    return next(arm for arm in health.arms if arm.offer_id == offer_id)


def _figures(
    health: Health, unit: Unit, gain: Gain | None, found: ReportedDifference | None
) -> Iterator[Figure]:
    """An experiment's own question takes the place of its gain."""
    policy = health.model.policy
    if policy.keeps_customers and (found or not health.verdict.offer_id):
        yield from _split_figures(health, unit, found)
        return
    yield from _best_figures(health, unit)
    if not policy.seeks_reward:
        yield _progress_figure(health)
    elif gain:
        yield Figure(f"Gain over {gain.over}", gain.figure, gain.detail, gain.tone)


def _split_figures(health: Health, unit: Unit, found: ReportedDifference | None) -> Iterator[Figure]:
    baseline, reward = health.baseline, health.assessment.reward
    others = (arm.offer_id for arm in health.arms if arm.competes and arm.offer_id != baseline)
    offer = found.offer_id if found else next(others, None)
    for offer_id in filter(None, (baseline, offer)):
        name, own = f"{unit.name} of {named(offer_id)}", reward.arms[offer_id] if reward else None
        role = "The baseline · " if offer_id == baseline else ""
        if own and own.mean is not None:
            slots = " in all slots. The difference is within slots." if health.slots else ""
            detail = role + counted(own.decisions, "decision") + slots
            yield Figure(name, per_decision(own.mean, unit.is_amount), detail)
        else:
            yield Figure(name, "Not known", f"{role}No decisions to compare", "muted")
    if found:
        gain = gain_over_baseline(found, unit.is_amount)
        yield Figure("Difference", gain.figure, gain.detail, gain.tone)
    else:
        yield Figure("Difference", "Not known yet", "It needs more decisions of both offers.", "muted")


def _progress_figure(health: Health) -> Figure:
    name, verdict = "Progress to a verdict", health.verdict
    if verdict.offer_id:
        return Figure(name, "Reached", f"{named(verdict.offer_id)} has beaten every other offer", "good")
    if nearest := verdict.nearest:
        return Figure(
            name, progress(nearest), f"Of the lead needed over {named(nearest.rival)}. It can fall."
        )
    return Figure(name, "Not known", verdict.note, "muted")


def _best_figures(health: Health, unit: Unit) -> Iterator[Figure]:
    """A finished model's are about the offer that it shipped."""
    model, active = health.model, [arm.offer_id for arm in health.arms if arm.competes]
    whose = "Best single offer's" if health.verdict.depends_on else "Best offer's"
    offer_id = health.verdict.offer_id or (health.best and health.best.offer_id)
    if model.status == "finished" and model.shipped_offer in active and not model.ships_by_segment:
        whose, offer_id = "Shipped offer's", model.shipped_offer
    sought = unit.name.lower() if unit.noun or unit.objective else "reward per decision"
    name, chance = f"{whose} {sought} now", "Chance that it is best"
    if not (offer_id and health.best):
        needs = "values of the objective's metrics" if unit.objective else "successes and failures"
        why = f"It needs {needs} to compare." if active else "No offer is active."
        yield from (Figure(name, "Not known", why, "muted"), Figure(chance, "Not known", "", "muted"))
    else:
        arm = _arm(health, offer_id)
        yield Figure(name, in_unit(arm.estimate, unit.is_amount), f"Estimated for {named(offer_id)}")
        if len(active) < 2:
            yield Figure(chance, "No rival", "", "muted")
        elif offer_id == health.verdict.offer_id:
            yield Figure(chance, percent(arm.probability_best), "A proven winner", "good")
        else:
            why = "Not confirmed by the stricter test" if arm.probability_best >= _LIKELY else "Not proven"
            yield Figure(chance, percent(arm.probability_best), why)


def _shown(health: Health, unit: Unit, shows_rewards: bool) -> Figure:
    if shows_rewards:
        last = health.last_outcome_at
        detail = earned(sum(arm.total_reward for arm in health.arms), unit.noun)
        detail += f" · latest {duration((clock.utcnow() - last).total_seconds())} ago" if last else ""
    else:
        sought = {metric.name for metric, _ in health.model.settings.objective_metrics}
        detail = " · ".join(
            f"{count(sum(arm.decisions for arm in found.arms.values()))} with {found.metric.name}"
            for found in health.metrics
            if found.metric.name in sought and not found.metric.covers_every_decision
        )
    return Figure(
        "Offers shown", count(health.total_pulls + sum(arm.awaiting for arm in health.arms)), detail
    )


def _notes(health: Health, unit: Unit, gain: Gain | None) -> Iterator[str]:
    """The method and the caveats."""
    model, control = health.model, health.control
    yield health.verdict.note
    if best := health.best:
        yield (
            f"To serve everyone one offer, the best guess is {named(best.offer_id)}. Its expected loss, "
            f"in case another single offer is better, is {percent(best.expected_loss)} of the "
            f"{'objective' if unit.objective else 'reward'}."
        )
    if control and gain:
        since = f" The comparison began at {control.since:%Y-%m-%d %H:%M:%S} UTC." if control.since else ""
        yield gain.sentence + since
    if not (unit.objective or model.policy.keeps_customers):
        slots = " Offers are compared within each slot." if health.slots else ""
        yield gain_over_even_split(health.lift, model.continuous).sentence + slots
    if health.reward_delay:
        yield str(health.reward_delay)


def _plans(health: Health, unit: Unit, gain: Gain | None) -> Iterator[str]:
    """What the model seeks and is compared with, will do by itself, or cannot do as it was told to."""
    model, control = health.model, health.control
    if unit.objective:
        yield f"The objective is {unit.objective}, and the estimates are of that."
    if model.policy.keeps_customers and model.status != "finished":
        yield from _weights(health)
    if control and gain and (control.offer_id is None or not model.policy.seeks_reward):
        yield gain.sentence
    if rule := rule_in_words(health.model):
        held = is_held(health.assessment) and {"winner", "expectedLoss"} & {
            *(health.model.settings.finish_when or ())
        }
        until = "its findings are mended"
        if held and (harm := health.assessment.suspected) and not harm.is_clear:
            until = f"it is clear whether the best offer does harm on {harm.metric.name}"
        yield (
            f"It finishes by itself {rule}."
            + f" Until {until}, it will not finish on the evidence." * bool(held)
        )
    if control and control.offer_id and not control.can_be_served and model.status == "active":
        yield f"Nobody is held out: the control offer {named(control.offer_id)} cannot be served."


def _weights(health: Health) -> Iterator[str]:
    rows = [row for row in health.assessment.arms.rows if row.competes]
    if len(rows) < 2:
        return
    if len({row.weight for row in rows}) == 1:
        yield f"The split is even among {len(rows):,} offers."
        return
    total, rows = sum(row.weight for row in rows), sorted(rows, key=lambda row: -row.weight)
    shares = [f"{named(row.offer_id)} {percent(row.weight / total)}" for row in rows[:_WEIGHTS_LISTED]]
    rest = f", and the rest for {len(rows) - len(shares):,} more" if rows[_WEIGHTS_LISTED:] else ""
    yield f"The split by weight is {', '.join(shares)}{rest}."
