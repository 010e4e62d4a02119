"""Named traffic patterns in which plain totals mislead. Each is reproducible from a seed and a run number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from models_app.core.arms import Floats, Mask
from models_app.core.simulation.worlds import Orders, Visitors, World

_HOURS = np.arange(336)
_HALF = len(_HOURS) // 2
_DAILY = 1 + 0.6 * np.sin(2 * np.pi * _HOURS / 24)
_SLOW = np.interp(np.arange(169), [0, 24, 168], [0.35, 0.6, 1])
_NEXT_DAY = np.append(1 - np.exp(-np.arange(1, 336) / 24), 1)
_VALUES = (2, 3, 8, 12, 4)  # of each attribute


@dataclass(frozen=True)
class Scenario:
    summary: str
    build: Callable[[Generator], World]

    def world(self, seed: int, run: int) -> World:
        return self.build(np.random.default_rng([seed, run, 3]))


def _arms(rng: Generator, rate: float = 0.03, count: int = 4, spread: float = 0.25) -> Floats:
    return rate * rng.lognormal(0, spread, count)


def _alike(rates: Floats, size: int = 500, eligible: Mask | None = None) -> World:
    """A world whose visitors are all identical. `rates` and `eligible` have a row for each period."""
    mask = np.ones(rates.shape, bool) if eligible is None else eligible
    counts, attributes = np.array([size]), np.zeros((1, 0), np.intp)
    return World(len(rates), lambda at: Visitors(counts, rates[at, None], mask[at, None], attributes))


def _together(rng: Generator, level: Floats | float = 1.0, arrived: Floats | None = None) -> World:
    return replace(_alike(np.outer(level * np.ones(len(_HOURS)), _arms(rng))), arrived=arrived)


def _newcomer(rng: Generator) -> World:
    first, joined = _arms(rng, 0.06), len(_HOURS) // 3 <= _HOURS
    eligible = np.ones((len(_HOURS), 5), bool)
    eligible[:, -1] = joined
    return _alike(np.outer(np.where(joined, 0.5, 1), [*first, 1.25 * first.max()]), eligible=eligible)


def _swap(rng: Generator) -> World:
    return _alike(np.repeat([_arms(rng), _arms(rng)], _HALF, axis=0))


def _collapse(rng: Generator) -> World:
    rates = _arms(rng)
    return _alike(np.repeat([rates, np.where(rates == rates.max(), rates / 2, rates)], _HALF, axis=0))


def _wander(rng: Generator) -> World:
    steps = rng.normal(0, 0.3 / np.sqrt(len(_HOURS)), (len(_HOURS), 4))
    return _alike(_arms(rng) * np.exp(steps.cumsum(axis=0)))


def _eligibility(rng: Generator) -> World:
    rates, few = np.array([[0.06, 0.12], [0, 0.02]]), rng.binomial(200, 0.25, 120)
    attributes = np.zeros((2, 0), np.intp)
    return World(120, lambda at: Visitors(np.array([few[at], 200 - few[at]]), rates, rates > 0, attributes))


def _slots(rng: Generator) -> World:
    return replace(_alike(np.tile(_arms(rng, 0.05, 8, 0.3), (80, 1)), 250), visibility=(1, 0.5, 0.25))


def _orders(rng: Generator, spread: float, giant_at: int | None = None) -> World:
    world = _alike(np.tile(_arms(rng, count=3), (100, 1)))
    return replace(world, orders=Orders(_arms(rng, 60, 3, 0.1), spread, giant_at))


def _people(rng: Generator, shared: float, own: tuple[float, ...], level: Floats | None = None) -> World:
    """A world of visitors with five attributes, whose values shift the arms' log-odds at random.

    `shared` is the deviation of shifts to all arms alike, and `own` each attribute's for per-arm shifts.
    """
    base, size, periods = logit(_arms(rng, 0.05)), 250, 240
    effects = [
        shared * rng.standard_normal((count, 1)) + spread * rng.standard_normal((count, len(base)))
        for count, spread in zip(_VALUES, own, strict=True)
    ]
    values = rng.integers(_VALUES, size=(periods, size, len(_VALUES)), dtype=np.int8)

    def visitors(period: int) -> Visitors:
        attributes = values[period].astype(np.intp)
        odds = base + sum(effect[column] for effect, column in zip(effects, attributes.T, strict=True))
        rates = np.minimum(expit(odds) * (1 if level is None else level[period]), 1)
        return Visitors(np.ones(size, np.intp), rates, np.ones(rates.shape, bool), attributes)

    return World(periods, visitors, fit_every=8)


def _changing(before: Floats, after: Floats, size: int, periods: tuple[int, int]) -> World:
    """A world whose rates change once. Only the time after that is judged."""
    return replace(_alike(np.repeat([before, after], periods, axis=0), size), judged_from=periods[0])


def _broken(rng: Generator, left: float) -> World:
    rates = _arms(rng, 0.05)
    leads = rates == rates.max()
    before, after = (rates * np.where(leads, factor, 1) for factor in (1.5, 1.5 * left))
    return replace(_changing(before, after, 250, (60, 30)), fit_every=1)


def _far_ahead(_: Generator) -> World:
    return replace(
        _changing(np.array([0.4, 0.25, 0.2]), np.array([0.05, 0.25, 0.2]), 200, (60, 30)), fit_every=1
    )


def _riser(rng: Generator) -> World:
    rates = _arms(rng)
    return _changing(rates, np.where(rates == rates.min(), 1.6 * rates.max(), rates), 500, (100, 100))


def _pair(rng: Generator) -> World:
    attributes, counts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), rng.multinomial(250, [0.25] * 4, 120)
    rates = np.where(attributes[:, :1] == attributes[:, 1:], [0.09, 0.06, 0.04], [0.04, 0.06, 0.09])
    return World(len(counts), lambda at: Visitors(counts[at], rates, rates > 0, attributes))


def _layout(rng: Generator, shuffled: bool) -> World:
    sizes = (4, 4, 3, 2)
    parts = np.indices(sizes).reshape(len(sizes), -1)
    odds = logit(0.05) + sum(rng.normal(0, 0.2, size)[part] for size, part in zip(sizes, parts, strict=True))
    for one, other in combinations(range(len(sizes)), 2):
        odds += rng.normal(0, 0.07, (sizes[one], sizes[other]))[parts[one], parts[other]]
    rates = expit(rng.permutation(odds) if shuffled else odds)
    return replace(_alike(np.tile(rates, (120, 1)), 250), features=parts.T, fit_every=1)


def _catalogue(rng: Generator) -> World:
    live, periods, segments = 40, 260, 6
    arms = np.arange(live + periods - 1)
    topic, form = rng.integers(8, size=len(arms)), rng.integers(3, size=len(arms))
    odds = logit(0.04) + rng.normal(0, 0.3, 8)[topic] + rng.normal(0, 0.15, 3)[form]
    odds = odds + rng.normal(0, 0.25, len(arms)) + rng.normal(0, 0.3, (segments, 1))
    rates = expit(odds + rng.normal(0, 0.5, (segments, 8))[:, topic])
    counts, attributes = (
        rng.multinomial(250, [1 / segments] * segments, periods),
        np.arange(segments)[:, None],
    )

    def visitors(period: int) -> Visitors:
        eligible = np.broadcast_to((period <= arms) & (arms < period + live), rates.shape)
        return Visitors(counts[period], rates, eligible, attributes)

    return World(periods, visitors, features=np.column_stack([topic, form]))


_NONE, _ONE, _ALL = (0.0,) * 5, (0, 0.45, 0, 0, 0), (0.2,) * 5

SCENARIOS = {
    "steady": Scenario("Four arms near 3%, and nothing changes.", _together),
    "fading": Scenario(
        "All rates fall from 9% to 0.9%.", partial(_together, level=np.geomspace(3, 0.3, len(_HOURS)))
    ),
    "rising": Scenario(
        "All rates rise from 0.9% to 9%.", partial(_together, level=np.geomspace(0.3, 3, len(_HOURS)))
    ),
    "daily": Scenario("All rates swing by 60% each day.", partial(_together, level=_DAILY)),
    "newcomer": Scenario("A third of the way in, all rates halve and a better arm joins.", _newcomer),
    "swap": Scenario("Half-way, every arm's rate is drawn again.", _swap),
    "collapse": Scenario("Half-way, the best arm's rate halves.", _collapse),
    "wander": Scenario("Each rate wanders, by about 30% over the run.", _wander),
    "slow": Scenario(
        "35% of rewards come within the hour, 60% in a day and all in a week.",
        partial(_together, arrived=_SLOW),
    ),
    "next-day": Scenario("Rewards take a day on average.", partial(_together, arrived=_NEXT_DAY)),
    "eligibility": Scenario(
        "A quarter of visitors may see A (6%) or B (12%), and the rest only B (2%).", _eligibility
    ),
    "slots": Scenario("Eight arms fill three slots, seen always, half and a quarter of the time.", _slots),
    "orders": Scenario("Revenue from orders near 60 (log-normal, σ 0.8).", partial(_orders, spread=0.8)),
    "heavy-orders": Scenario("Revenue from orders that vary widely (σ 1.5).", partial(_orders, spread=1.5)),
    "giant-order": Scenario(
        "Revenue, and the worst arm gets one order of 30,000.", partial(_orders, spread=0.8, giant_at=20)
    ),
    "noise": Scenario("Five attributes that do nothing.", partial(_people, shared=0, own=_NONE)),
    "base": Scenario("Five attributes that move all arms alike.", partial(_people, shared=0.4, own=_NONE)),
    "one": Scenario("One of five attributes changes the best arm.", partial(_people, shared=0.4, own=_ONE)),
    "diffuse": Scenario(
        "All five attributes change the arms a little.", partial(_people, shared=0.4, own=_ALL)
    ),
    "together": Scenario(
        "One attribute changes the best arm, rates swing daily, and rewards are slow.",
        lambda rng: replace(_people(rng, 0.4, _ONE, _DAILY), arrived=_SLOW),
    ),
    "pair": Scenario("The best of three arms depends on whether two yes-or-no attributes agree.", _pair),
    "broken": Scenario("A clear leader near 10% falls to 0.", partial(_broken, left=0)),
    "nearly-broken": Scenario("The leader falls to a tenth of its rate.", partial(_broken, left=0.1)),
    "far-ahead": Scenario("Arms at 40%, 25% and 20%, and the first falls to 5%.", _far_ahead),
    "riser": Scenario("Half-way, the worst arm becomes 1.6 times as good as the best.", _riser),
    "layout": Scenario(
        "A page of 4 × 4 × 3 × 2 parts near 5%. Values and pairs of them have effects.",
        partial(_layout, shuffled=False),
    ),
    "useless": Scenario(
        "The layout's rates are shuffled, so its parts tell nothing.", partial(_layout, shuffled=True)
    ),
    "catalogue": Scenario(
        "40 articles are live, each for 10,000 decisions. Six kinds of reader prefer different topics.",
        _catalogue,
    ),
}
