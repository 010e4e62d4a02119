"""Fits with offers' features, on cells that hold their expected rewards."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit

from models_app.core import ArmStats
from models_app.core.evidence import storage
from models_app.core.evidence.attributes import EVERYONE, encode, encode_all
from models_app.core.evidence.cells import Cells
from models_app.core.evidence.fitting import fit
from models_app.core.evidence.trials import Records


def fitted(offers, rate, visitors=({},), pulls=2000, untried=0):
    """`rate(offer, visitor)` is the truth. The last `untried` offers have had no traffic."""
    names, keys = tuple(visitors[0]), np.arange(len(offers))
    rows = [(arm, each) for arm in range(len(offers) - untried) for each in visitors]
    paid = np.array([pulls * rate(offers[arm], each) for arm, each in rows])
    same = {"arm": [arm for arm, _ in rows], "stratum": 7, "customers": EVERYONE, "heard": 1}
    codes = encode_all([each for _, each in rows], names)
    parts = [
        Cells.of(names, codes, pulls=n, reward=n * won, **same) for n, won in ((paid, 1), (pulls - paid, 0))
    ]
    opening, texts = ArmStats(0 * keys, 0 * keys), list(map(json.dumps, offers))
    evidence = fit(Records(keys, Cells.joined(parts, names), opening, personalized=names, features=texts))
    return storage.from_bytes(storage.to_bytes({"reward": evidence}))["reward"]


def estimates(evidence, visitor=None):
    arms = np.arange(len(evidence.keys))
    belief = evidence.belief(arms, ArmStats(*evidence.counted[:3, :-1]))
    codes = visitor and encode_all([visitor], tuple(visitor))
    return evidence.for_visitors(belief, arms, 7, codes).estimates.ravel()


def test_an_untried_offer_stands_where_its_like_do_and_values_have_their_effects():
    rates = {"sport": 0.09, "food": 0.03}
    offers = [{"topic": topic} for topic in rates] * 8 + [{"topic": "SPORT "}, {"topic": "Food"}]
    evidence = fitted(offers, lambda offer, _: rates[offer["topic"]], untried=2)
    assert estimates(evidence)[-2:] == pytest.approx([0.09, 0.03], rel=0.05)
    worth, (factor,) = evidence.features.worth, evidence.features.factors
    at = factor.levels(np.array([encode("sport"), encode("food")]))
    assert worth.effect[at] / worth.mean == pytest.approx([0.5, -0.5], abs=0.02)
    assert (worth.low[at] < worth.effect[at]).all()
    assert worth.low[at[0]] > 0 > worth.high[at[1]]


def test_a_number_is_learned_by_ranges():
    offers = [{"price": 5 + 1.7 * n} for n in range(60)] + [{"price": 11}, {"price": "99"}]
    evidence = fitted(offers, lambda offer, _: 0.08 if offer["price"] < 50 else 0.02, untried=2)
    assert estimates(evidence)[-2:] == pytest.approx([0.08, 0.02], rel=0.2)


def test_two_features_that_only_matter_together():
    offers = [{"a": a, "b": b} for a in "xy" for b in "xy"] * 6
    evidence = fitted(offers, lambda offer, _: 0.08 if offer["a"] == offer["b"] else 0.04, untried=4)
    assert estimates(evidence)[-4:] == pytest.approx([0.08, 0.04, 0.04, 0.08], rel=0.08)


@pytest.mark.parametrize("useless", [0, 15], ids=["alone", "among many"])
def test_a_visitor_gets_an_untried_offer_of_the_topic_that_they_like(useless):
    rng, topics = np.random.default_rng(0), ["sport", "food", "art"]
    offers = [
        {"topic": topics[n % 3], **{f"f{at}": f"v{rng.integers(12)}" for at in range(useless)}}
        for n in range(90)
    ]
    readers = [{"likes": topic} for topic in topics]
    evidence = fitted(
        offers,
        lambda offer, reader: 0.09 if offer["topic"] == reader["likes"] else 0.03,
        readers,
        400,
        untried=3,
    )
    assert estimates(evidence, {"likes": "food"})[-3:] == pytest.approx([0.03, 0.09, 0.03], rel=0.12)


def test_the_best_arm_can_depend_on_two_attributes_together():
    visitors = [{"a": a, "b": b, "c": c} for a in (True, False) for b in (True, False) for c in "xy"]
    evidence = fitted(
        [{"n": 0}, {"n": 1}],
        lambda offer, who: 0.09 if (who["a"] == who["b"]) == offer["n"] else 0.04,
        visitors,
    )
    assert [(pair.first, pair.second) for pair in evidence.effects.pairs] == [("a", "b")]
    assert estimates(evidence, visitors[0]) == pytest.approx([0.04, 0.09], rel=0.06)
    assert estimates(evidence, visitors[2]) == pytest.approx([0.09, 0.04], rel=0.06)
    alone = evidence.reading_only(["a"])
    assert estimates(alone, {"a": True}) == pytest.approx([0.06, 0.06], rel=0.06)


def test_features_that_tell_nothing_leave_the_estimates_alone():
    rng = np.random.default_rng(0)
    odds = logit(0.05) + rng.normal(0, 0.4, 60)
    offers = [{"n": f"#{n}", **{f"f{at}": f"v{rng.integers(4)}" for at in range(8)}} for n in range(60)]
    found = estimates(fitted(offers, lambda offer, _: expit(odds[int(offer["n"][1:])])))
    assert found == pytest.approx(expit(odds), rel=0.2)


@pytest.mark.parametrize(
    "feature",
    [
        lambda n: {"title": f"Article {n}"},
        lambda n: {"size": n if n % 2 else "large"},
        lambda n: {"size": (-1e308, 1e308, 1e-300, 0)[n % 4]},
        lambda n: {f"name{n}": True},
        lambda n: {"same": 1},
        lambda n: {"only": "one"} if n == 39 else {},
        lambda n: {"id": str(10**14 + n)},
    ],
    ids=["unique", "mixed", "extreme", "own names", "constant", "untried alone", "codes"],
)
def test_odd_features_do_no_harm(feature):
    offers = [feature(n) for n in range(40)]
    evidence = fitted(offers, lambda *_: 0.05, [{"a": "x"}, {"a": "y"}], untried=1)
    assert estimates(evidence, {"a": "x"}) == pytest.approx(0.05, rel=0.05)
