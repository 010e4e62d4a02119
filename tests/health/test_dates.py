"""Arms outside their dates, in the findings and the verdict."""

from datetime import timedelta

import pytest

from models_app.core import clock
from models_app.health.report import model_health
from models_app.tasks import note_sweep
from tests.logins import logged_in
from tests.refreshing import refresh_health
from tests.simulated import EVEN, HOUR, bandit, decide, serve
from tests.web.pages import link_in

pytestmark = pytest.mark.django_db


def in_hours(hours):
    return clock.iso(clock.utcnow() + timedelta(hours=hours))


def health(model, hours=0):
    with clock.shifted(hours * HOUR):
        refresh_health(model)
        return model_health(model)


def codes(model, hours=0):
    return {finding.code for finding in health(model, hours).findings}


def test_there_is_nothing_to_serve_between_one_arms_end_and_the_next_ones_start():
    retired = {"status": "retired", "pulls": 9, "totalReward": 9}
    model = bandit(arms={"old": retired, "a": {"endsAt": in_hours(1)}, "b": {"startsAt": in_hours(2)}})
    assert ["nothing_to_serve" in codes(model, hours) for hours in (0, 1.5, 2.5)] == [False, True, False]
    statuses = {arm.offer_id: arm.status for arm in health(model, 1.5).arms}
    assert statuses == {"old": "retired", "a": "ended", "b": "scheduled"}
    with clock.shifted(1.5 * HOUR):
        note_sweep("refresh")
        page = logged_in("editor").get("/models/shop/")
    assert link_in(page, "Change the best arm&#x27;s dates") == "/models/shop/offer/?offer_id=a"


def test_an_arm_is_not_called_ineligible_for_the_time_before_its_start():
    model = bandit(arms={"a": {}, "b": {"startsAt": in_hours(2)}}, **EVEN)
    decide(model, 300)
    assert "never_eligible" not in codes(model) | codes(model, 3)
    with clock.shifted(4 * HOUR):
        decide(model, 300, offerIds=["a"])
    assert "never_eligible" in codes(model, 4)


def test_an_arm_that_has_ended_is_neither_the_winner_nor_a_rival():
    model = bandit(arms={"a": {"endsAt": in_hours(1)}, "b": {}, "c": {}}, **EVEN)
    serve(model, {"a": 0.9, "b": 0.5, "c": 0.1}, count=900)
    assert [health(model, hours).verdict.offer_id for hours in (0, 2)] == ["a", "b"]
    assert health(model, 2).leader == "b"
