import asyncio
import sys
import threading

import pytest
from django.db import OperationalError

from models_app.api.errors import explain
from models_app.errors import Unavailable
from models_app.serving import group_commit
from models_app.serving.fair_shares import FairShares
from models_app.serving.group_commit import ActiveCallers, CommitQueue, Commits, CommitThread
from models_app.serving.latency import SHORT_INTERVAL
from tests.support import on_a_loop


class Database:
    """Stands in for a commit: it notes each batch, and waits until it is let go."""

    def __init__(self):
        self.batches, self.busy, self.free = [], threading.Event(), threading.Event()

    def __call__(self, works):
        self.batches.append(works)
        self.busy.set()
        self.free.wait(10)
        if "poison" in works:
            raise ValueError("a fault")
        if "outage" in works:
            raise OperationalError("down")
        return [work.upper() for work in works]


def behind_a_running_commit(works, before_release=None):
    """Submits work while a first commit runs. Gives the later batches, and the results."""
    database = Database()

    async def run():
        queue = CommitQueue(database, CommitThread())
        first = queue.submit("first")
        await asyncio.to_thread(database.busy.wait)
        answers = [queue.submit(work) for work in works]
        assert not first.done()
        try:
            if before_release:
                await before_release(queue, answers)
        finally:
            database.free.set()
        assert await first == "FIRST"
        return await asyncio.gather(*answers)

    results = on_a_loop(run())
    return database.batches[1:], results


def test_requests_that_wait_share_the_next_commit():
    assert behind_a_running_commit(["a", "b", "c"]) == ([["a", "b", "c"]], ["A", "B", "C"])


@pytest.mark.parametrize(
    ("kind", "beside_small_calls", "at_once", "threads"),
    [("plain", False, 2, 2), ("plain", False, 1, 1), ("plain", True, 2, 1), (None, False, 2, 1)],
)
def test_only_plain_bulk_calls_that_overlap_take_the_spare_thread(kind, beside_small_calls, at_once, threads):
    async def run():
        callers, used = ActiveCallers(), set()
        commits = Commits(
            lambda works: [threading.get_ident()] * len(works),
            [CommitThread(callers), CommitThread(callers)],
            CommitThread(),
            FairShares(),
        )
        for _ in range(2):
            callers.latency.note_call(1 if beside_small_calls else 1000)
            used.update(await asyncio.gather(*(commits.run("a" * 1000, kind, None) for _ in range(at_once))))
        return used

    assert len(on_a_loop(run())) == threads


def test_a_commit_holds_at_most_a_thousand_items():
    batches, _ = behind_a_running_commit(["a" * 600, "b" * 400, "c"])
    assert [[len(work) for work in batch] for batch in batches] == [[600, 400], [1]]


def test_a_request_that_breaks_a_commit_fails_alone():
    _, (before, poison, after) = behind_a_running_commit(["a", "poison", "b"])
    assert (before, explain(poison).status, after) == ("A", 500, "B")


def test_an_outage_is_a_503_and_is_not_retried_because_the_commit_may_have_happened():
    batches, results = behind_a_running_commit(["a", "outage"])
    assert [explain(result).status for result in results] == [503, 503]
    assert len(batches) == 1


def test_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_WAITING_CALLS", 2)

    async def one_more(queue, _):
        with pytest.raises(Unavailable, match="changed nothing"):
            queue.submit("c")

    assert behind_a_running_commit(["a", "b"], one_more) == ([["a", "b"]], ["A", "B"])


def test_a_request_stuck_behind_a_stalled_commit_is_refused_and_never_run(monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_WAIT_SECONDS", 0.05)

    async def until_answered(_, answers):
        await answers[0]

    batches, (result,) = behind_a_running_commit(["a"], until_answered)
    assert (batches, result.code) == ([], "overloaded")


def test_after_an_outage_every_queue_on_that_thread_checks_the_connection(monkeypatch):
    checks, database, thread = [], Database(), CommitThread()
    monkeypatch.setattr(group_commit, "close_old_connections", lambda: checks.append(len(database.batches)))
    database.free.set()

    async def run():
        scores, outcomes = CommitQueue(database, thread), CommitQueue(database, thread)
        for queue, work in [(outcomes, "a"), (scores, "outage"), (outcomes, "b")]:
            await queue.submit(work)

    on_a_loop(run())
    assert checks[-1] == 2


def test_a_crowd_that_calls_again_and_again_comes_to_share_each_commit(monkeypatch):
    for name in ("GATHER_SECONDS", "LONGEST_GATHER"):
        monkeypatch.setattr(group_commit, name, 10)
    database, callers = Database(), ActiveCallers()
    database.free.set()

    async def run():
        queues = [CommitQueue(database, CommitThread(callers)) for _ in range(2)]

        async def caller(first):
            for turn in range(first, 8):
                await queues[turn % 2].submit("a")

        await asyncio.gather(*map(caller, [0] * 5 + [1] * 7))

    on_a_loop(run())
    assert [len(batch) for batch in database.batches] == [5] + [12] * 7


def test_a_few_callers_never_wait_for_one_another(monkeypatch):
    for name in ("GATHER_SECONDS", "LONGEST_GATHER"):
        monkeypatch.setattr(group_commit, name, 3600)
    database = Database()
    database.free.set()

    async def run():
        queue = CommitQueue(database, CommitThread())
        await asyncio.gather(*map(queue.submit, "abc"))
        return await asyncio.wait_for(queue.submit("d"), 10)

    assert on_a_loop(run()) == "D"


def bulk_commits(*works, seconds=3600):
    """Each commit's items, and whether threads took long turns. A work's letter is its kind."""
    commits = []

    def commit(works):
        commits.append((sum(map(len, works)), sys.getswitchinterval()))
        return works

    async def run():
        queue = CommitQueue(commit, CommitThread(bulk_calls=3, bulk_seconds=seconds))
        await queue.submit("a" * 1000, "a")
        await asyncio.gather(*(queue.submit(work, work[0]) for work in works))

    on_a_loop(run())
    assert sys.getswitchinterval() == pytest.approx(SHORT_INTERVAL)
    return [(items, turn > 2 * SHORT_INTERVAL) for items, turn in commits[1:]]


def test_bulk_calls_share_longer_commits_unless_a_caller_is_in_a_hurry(monkeypatch):
    monkeypatch.setattr("models_app.serving.latency.LOW_LATENCY_SECONDS", 3600)
    assert bulk_commits(*["a" * 1000] * 4) == [(3000, True), (1000, True)]
    assert bulk_commits("a" * 1000, "a" * 1000, "a") == [(1000, False), (1000, False), (1, False)]


def test_the_pace_of_one_kind_of_call_says_nothing_of_another():
    commits = bulk_commits(*(kind * 1000 for kind in "aabbbc"))
    assert [items for items, _ in commits] == [2000, 1000, 2000, 1000]


def test_slow_bulk_calls_each_get_their_own_commit():
    assert bulk_commits(*["a" * 1000] * 2, seconds=0) == [(1000, True)] * 2
