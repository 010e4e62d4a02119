from itertools import count
from types import SimpleNamespace

import pytest

from models_app.core import clock
from models_app.ledger.writer import LedgerWriter
from tests.support import wait_out_silence


@pytest.fixture
def an_hour_behind(api):
    """Two models whose decisions have waited for a worker: 1,200 and 20."""
    api.create("a")
    api.create("a", key="small")
    for minutes in range(60, 0, -5):
        with clock.shifted(-60 * minutes):
            api.score_many(100)
    with clock.shifted(-60):
        api.score_many(20, "small")


def test_a_backlog_is_worked_off_in_bounded_transactions(api, an_hour_behind, monkeypatch):
    sizes, save = [], LedgerWriter.save

    def save_and_note(book):
        changes = save(book)
        sizes.append(sum(change.pulls for change in changes.values()))
        return changes

    monkeypatch.setattr(LedgerWriter, "save", save_and_note)
    api.score()
    assert silence.count_silence(seconds=60) == sum(sizes) == 1220
    assert max(sizes) == silence.BATCH <= 500
    assert (api.counts(), api.counts("small")) == ({"a": (1200, 0)}, {"a": (20, 0)})


def test_a_sweep_stops_on_time_and_a_large_backlog_does_not_starve_a_small_one(
    api, an_hour_behind, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(turns, "time", SimpleNamespace(monotonic=count().__next__))
        assert silence.count_silence(seconds=1.5) == silence.BATCH + 20
    assert api.counts("small") == {"a": (20, 0)}
    assert silence.count_silence(seconds=60) == 1200 - silence.BATCH


def test_sweeping_again_counts_nothing_and_silence_is_not_learning(api):
    api.create("a")
    api.score_many(3)
    assert (wait_out_silence(), wait_out_silence()) == (3, 0)
    assert (api.counts(), api.get()["lastLearnedAt"]) == ({"a": (3, 0)}, None)


def test_a_decision_keeps_the_wait_that_it_was_made_under(api):
    api.create("a", rewardWaitSeconds=None)
    api.score_many(5)
    api.patch(config={"rewardWaitSeconds": 10})
    api.score()
    api.patch(config={"rewardWaitSeconds": None})
    assert wait_out_silence(3600) == 1
