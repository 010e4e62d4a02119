"""The top of Model Health: where things stand, what to do next, and a few large figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.urls import reverse

from models_app.core import clock
from models_app.core.finishing import shipment_in_words
from models_app.core.wording import duration, named, per_decision, percent
from models_app.finishing.rule import is_held
from models_app.health.arms import ArmHealth
from models_app.health.control import success_noun
from models_app.health.report import Health
from models_app.health.serving import Serving
from models_app.templatetags.ui import Link, count, earned, singular
from models_app.web.gains import gain_of, gain_over_even_split
from models_app.web.repair_links import repair_link
from models_app.web.result import rule_in_words

#: With less expected loss than this, shipping the best guess is offered as the next step.
_SMALL_LOSS = 0.01
_LIKELY = 0.9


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
    noun: str  # what the rewards are, such as clicks. Blank for amounts.
    is_new: bool


def summary(health: Health, abilities: frozenset[str]) -> Summary:
    model, noun = health.model, success_noun(health.model)
    is_new = not (health.total_pulls or any(arm.awaiting for arm in health.arms) or model.decisions.exists())
    standing, advice, step = _status(health) or (_first_step(health) if is_new else _race(health))
    action = Link(step[0], reverse(step[1], args=[model.key])) if step and "edit" in abilities else None
    tone = ""
    if health.findings:  # What is wrong comes before any other step.
        worst = health.findings[0]
        tone, action = worst.severity, repair_link(model, worst.repair, abilities)
        problem = worst.title if worst.title[1].isupper() else worst.title[0].lower() + worst.title[1:]
        advice = f"First mend this: {problem}." if tone == "critical" else f"But first, a warning: {problem}."
        advice = f"{_serving(health)} {advice}" if model.status != "active" else advice
        advice += " An admin can do that." if worst.repair and not action and "edit" in abilities else ""
    figures = [] if is_new else list(_figures(health, noun))
    plans, notes = list(_plans(health)), list(_notes(health, noun))
    return Summary(standing, advice, action, tone, figures, plans, notes, noun, is_new)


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
        return Headline(shipped, f"{serving} The test is over, and nothing needs doing.")
    if model.status == "paused":
        return Headline("This model is paused, and counts no new decisions.", serving, ("Resume", "activate"))
    if model.status == "draft":
        return Headline("This model is a draft.", "Activate it to start serving.", ("Activate", "activate"))
    return Headline("This model is archived.", serving, ("Activate", "activate"))


def _serving(health: Health) -> str:
    serving = Serving.of(health.assessment.arms)
    return (
        f"{serving} In a list, that is the top slot."
        if health.slots and not serving.refused
        else str(serving)
    )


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


def _race(health: Health) -> Headline:
    """For an active model that has had traffic."""
    verdict, best, ship = health.verdict, health.best, ("Ship", "finish")
    active = [arm for arm in health.arms if arm.status == "active"]
    if len(active) < 2:
        standing = (
            f"{named(active[0].offer_id)} is the only offer being served."
            if active
            else "No offer can be served."
        )
        return Headline(standing, "Add another to compare.", ("Add an offer", "add_arm"))
    if verdict.depends_on:
        standing = f"No single offer is best: it depends on {verdict.depends_on}."
        if verdict.depends_on in health.model.settings.personalize_by:
            return Headline(
                standing,
                "Each visitor gets their own. Leave it running, or ship by segment.",
                ("Ship by segment", "finish"),
            )
        return Headline(standing, "Personalise by it.", ("Settings", "settings"))
    if verdict.offer_id:
        return Headline(
            f"{named(verdict.offer_id)} is the winner.",
            "Ship it, or leave it running to follow any change.",
            ship,
        )
    if best is None:
        return Headline("No offer leads yet.", "Keep it running until rewards come in.")
    second, first = sorted(arm.estimate or 0 for arm in active)[-2:]
    if math.isclose(first, second, rel_tol=1e-3):
        return Headline("The leading offers are level.", "Keep it running, or ship any of them.")
    if _arm(health, best.offer_id).probability_best >= _LIKELY:
        return Headline(
            f"{named(best.offer_id)} is very likely the best, though not proven.",
            "Ship it, or keep it running for proof.",
            ship,
        )
    if best.expected_loss < _SMALL_LOSS:
        return Headline(
            f"{named(best.offer_id)} leads in a close race.",
            "Little is at stake, so ship it or keep it running.",
            ship,
        )
    return Headline(f"{named(best.offer_id)} leads, but it is too early to be sure.", "Keep it running.")


def _arm(health: Health, offer_id: str) -> ArmHealth:
    return next(arm for arm in health.arms if arm.offer_id == offer_id)


def _figures(health: Health, noun: str) -> Iterator[Figure]:
    """A finished model's are about the offer that it shipped."""
    model, active = health.model, [arm.offer_id for arm in health.arms if arm.status == "active"]
    whose = "Best single offer's" if health.verdict.depends_on else "Best offer's"
    offer_id = health.verdict.offer_id or (health.best and health.best.offer_id)
    if model.status == "finished" and model.shipped_offer in active and not model.ships_by_segment:
        whose, offer_id = "Shipped offer's", model.shipped_offer
    name, chance = (
        f"{whose} {f'{singular(noun)} rate' if noun else 'reward per decision'} now",
        "Chance that it is best",
    )
    if not (offer_id and health.best):
        why = "It needs successes and failures to compare." if active else "No offer is active."
        yield from (Figure(name, "Not known", why, "muted"), Figure(chance, "Not known", "", "muted"))
    else:
        arm = _arm(health, offer_id)
        yield Figure(
            name, per_decision(arm.estimate or 0, model.continuous), f"Estimated for {named(offer_id)}"
        )
        if len(active) < 2:
            yield Figure(chance, "No rival", "", "muted")
        elif offer_id == health.verdict.offer_id:
            yield Figure(chance, percent(arm.probability_best), "A proven winner", "good")
        else:
            why = "Not confirmed by the stricter test" if arm.probability_best >= _LIKELY else "Not proven"
            yield Figure(chance, percent(arm.probability_best), why)
    gain = gain_of(health.assessment, noun)
    yield Figure(f"Gain over {gain.over}", gain.figure, gain.detail, gain.tone)
    last = health.last_outcome_at
    heard = f" · latest {duration((clock.utcnow() - last).total_seconds())} ago" if last else ""
    total = earned(sum(arm.total_reward for arm in health.arms), noun)
    yield Figure(
        "Offers shown", count(health.total_pulls + sum(arm.awaiting for arm in health.arms)), total + heard
    )


def _notes(health: Health, noun: str) -> Iterator[str]:
    """The method and the caveats."""
    model, control = health.model, health.control
    yield health.verdict.note
    if best := health.best:
        yield (
            f"To serve everyone one offer, the best guess is {named(best.offer_id)}. Its expected loss, "
            f"in case another single offer is better, is {percent(best.expected_loss)} of the reward."
        )
    if control:
        since = f" The comparison began at {control.since:%Y-%m-%d %H:%M:%S} UTC." if control.since else ""
        yield gain_of(health.assessment, noun).sentence + since
    slots = " Offers are compared within each slot." if health.slots else ""
    yield gain_over_even_split(health.lift, model.continuous).sentence + slots
    if health.reward_delay:
        yield str(health.reward_delay)


def _plans(health: Health) -> Iterator[str]:
    """What the model will do by itself, or cannot do as it was told to."""
    if rule := rule_in_words(health.model):
        held = is_held(health.assessment) and {"winner", "expectedLoss"} & {
            *(health.model.settings.finish_when or ())
        }
        yield f"It finishes by itself {rule}." + (
            " While outcomes are missing, it will not finish on the evidence." if held else ""
        )
    if health.control and not health.control.can_be_served and health.model.status == "active":
        yield f"Nobody is held out: the control offer {named(str(health.control.offer_id))} cannot be served."
