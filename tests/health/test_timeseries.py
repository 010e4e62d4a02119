import pytest

from models_app.core import clock
from tests.refreshing import run_worker
from tests.support import pass_time, wait_out_silence


@pytest.fixture
def history(api):
    """Three decisions for a, two hours ago, of which one was clicked just now. Then two for b."""
    api.create()
    with clock.shifted(-7200):
        early = api.score_many(3, offerIds=["a"])
    api.score_many(2, offerIds=["b"])
    wait_out_silence()
    api.respond(early[0])
    run_worker()
    return api.get("timeseries")["data"]


def test_a_reward_belongs_to_the_period_of_its_decision(history):
    assert [period["arms"] for period in history] == [
        {"a": {"pulls": 3, "totalReward": 1}},
        {"b": {"pulls": 2, "totalReward": 0}},
    ]
    assert history[0]["start"] < history[0]["end"] <= history[1]["start"]


def test_a_range_keeps_the_periods_that_overlap_it(api, history):
    def data(query):
        return api.ok("GET", f"algorithm-models/m/timeseries?{query}")["data"]

    assert data(f"from={history[0]['end']}") == history[1:]
    assert data(f"to={history[0]['start']}") == history[:1]
    assert data("from=9998-01-01T00:00:00Z&to=9998-12-31T00:00:00Z") == []
    assert [sorted(period["arms"]) for period in data("points=1")] == [["a", "b"]]


def test_a_reset_erases_no_history(api, history):
    api.post("reset-learning")
    run_worker()
    assert api.get("timeseries")["data"] == history


@pytest.mark.parametrize("query", ["points=0", "points=1001", "from=yesterday", "arm=a"])
def test_a_bad_query_names_its_field(api, query):
    api.create()
    assert query.split("=")[0] in api.error("GET", f"algorithm-models/m/timeseries?{query}")["message"]


def test_the_newest_periods_wait_for_their_silences(api, history):
    pass_time(3600)
    api.respond(api.score_many(10, offerIds=["b"])[0])
    run_worker()
    assert api.get("timeseries")["data"] == history
    wait_out_silence()
    run_worker()
    assert api.get("timeseries")["data"][-1]["arms"] == {"b": {"pulls": 10, "totalReward": 1}}
