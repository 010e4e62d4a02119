from itertools import permutations

import pytest

from models_app.core import clock
from models_app.core.accounting import DecisionState, Rules
from models_app.errors import Invalid


def rules(**changes):
    defaults = {"continuous": False, "outcome_rewards": {}, "wait": 10, "require_impression": False}
    return Rules(**{**defaults, "attribution": 100, **changes})


def entry(**changes):
    fields = {"id": clock.lowest_id(0), "model_id": 1, "arm_id": 1, "epoch": 0, "offer_id": "a"}
    return DecisionState(**{**fields, "arm_epoch": 0, **changes})


def report(model, decision, name, reward=None, value=None, at=1):
    return model.apply(decision, model.read(name, reward, value), happened_at=at, now=at)


@pytest.mark.parametrize(("continuous", "expected"), [(False, 0.75), (True, 1.25)])
def test_the_order_of_outcomes_does_not_change_the_reward(continuous, expected):
    model = rules(continuous=continuous, outcome_rewards={"like": 0.5})
    for order in permutations([("impression",), ("dismiss",), ("like",), ("click", 0.75)]):
        decision = entry(due_at=10)
        assert [report(model, decision, *outcome) for outcome in order] == [None] * 4
        assert (decision.contribution, decision.due_at) == (expected, None)


def test_the_last_instant_of_the_window_still_counts():
    assert report(rules(), entry(), "click", at=100) is None
    assert report(rules(), entry(), "click", at=101) == "late"


def test_an_amount_on_a_neutral_outcome_makes_a_waiting_decision_a_pull():
    decision = entry(due_at=10)
    report(rules(continuous=True), decision, "deferred", value=5)
    assert (decision.contribution, decision.due_at) == (5, None)
    decision.settle()
    assert decision.contribution == 5


@pytest.mark.parametrize("outcome", [("impression", 0), ("expired",)])
def test_a_reward_or_an_entry_makes_a_neutral_outcome_a_pull(outcome):
    decision = entry()
    report(rules(outcome_rewards={"expired": 0}), decision, *outcome)
    assert decision.contribution == 0


def test_only_the_first_impression_starts_the_wait():
    model, decision = rules(require_impression=True), entry()
    assert (model.first_due(0), rules().first_due(0), rules(wait=None).first_due(0)) == (None, 10, None)
    report(model, decision, "deferred", at=1)
    report(model, decision, "impression", at=4)
    report(model, decision, "impression", at=9)
    assert decision.due_at == 14


@pytest.mark.parametrize(
    ("state", "reason", "kept"),
    [
        ({"arm_epoch": 1}, "reset", 1),
        ({"paused": True}, "paused", 0),
        ({"not_presented": True}, "not_presented", 0),
        ({"retractions": 2}, "retracted", 1),
        ({"paused": True, "arm_epoch": 1}, "reset", 0),
        ({"retractions": 1, "arm_epoch": 1}, "reset", 1),
    ],
)
def test_of_the_excluded_only_a_reset_or_retracted_decision_keeps_its_reward_for_later(state, reason, kept):
    decision = entry(**state)
    assert report(rules(), decision, "click") == reason
    assert (decision.contribution, decision.reward) == (None, kept)


@pytest.mark.parametrize("amount", [None, 0, -5])
def test_a_refund_needs_an_amount_above_zero(amount):
    with pytest.raises(Invalid, match="above 0"):
        rules(continuous=True).read("refund", None, amount)
