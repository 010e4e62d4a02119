"""The real queues and shares, on a virtual clock, with commits that take what the test says."""

import asyncio
from collections import Counter
from itertools import count
from typing import NamedTuple

import pytest

from models_app.errors import Unavailable
from models_app.serving import fair_shares, group_commit
from models_app.serving.fair_shares import FairShares, Flow
from models_app.serving.group_commit import CommitQueue, CommitThread
from tests.virtual_time import VirtualLoop

SMALL = 0.0005


class Caller(NamedTuple):
    """Calls again `pause` after each reply. The model costs `cost` once in each commit that it is in."""

    model: str
    cost: float = SMALL
    pause: float = 0.0003
    route: str = "score"


class Call(NamedTuple):
    caller: Caller
    number: int = 0

    def __len__(self):
        return 1


class Server:
    def __init__(self, monkeypatch):
        self.loop, self.shares, self.batches = VirtualLoop(), FairShares(), []
        for module in (fair_shares, group_commit):
            monkeypatch.setattr(module, "time", self.loop)
        monkeypatch.setattr(group_commit, "close_old_connections", lambda: None)
        first = CommitThread()
        threads = {"score": first, "recommend": first, "bulk": CommitThread(first.callers)}
        self.queues = {name: CommitQueue(self.commit, each, self.shares) for name, each in threads.items()}

    def commit(self, calls):
        self.batches.append(calls)
        self.loop.spend(sum({call.caller.model: call.caller.cost for call in calls}.values()))
        return calls

    def submit(self, call):
        return self.queues[call.caller.route].submit(call, flow=Flow(call.caller.route, call.caller.model))

    async def call(self, caller):
        if caller.route == "body":
            async with self.shares.turn(Flow("body")):
                self.loop.spend(caller.cost)
        else:
            assert await self.submit(Call(caller)) == Call(caller)

    def answered(self, *callers, seconds=1):
        """How many of each model's calls are answered in that time."""
        counts = Counter()

        async def keep_calling(caller):
            while self.loop.time() < seconds:
                await self.call(caller)
                counts[caller.model] += 1
                await asyncio.sleep(caller.pause)

        async def run():
            await asyncio.gather(*map(keep_calling, callers))

        self.loop.play(run())
        return counts


@pytest.fixture
def server(monkeypatch):
    return lambda: Server(monkeypatch)


@pytest.mark.parametrize(
    "neighbours",
    [
        [Caller("large", 0.1)],
        [Caller("large", 0.005)],
        [Caller("large", 0.1)] * 8,
        [Caller("large", 0.05, route="recommend")],
        [Caller("large", 0.05, route="body")],
        [Caller("large", 0.02), Caller("larger", 0.03), Caller("largest", 0.04, route="recommend")],
    ],
    ids=["costly", "a little costly", "many callers", "another route", "costly to parse", "several models"],
)
@pytest.mark.parametrize(
    "small",
    [[Caller("small")], [Caller("small", pause=0.002)] * 8, [Caller("small", pause=0.03)]],
    ids=["one caller", "a crowd", "a distant caller"],
)
@pytest.mark.slow
def test_a_small_model_keeps_half_its_rate_and_its_neighbour_goes_on(server, small, neighbours):
    alone = 4 * server().answered(*small, seconds=0.5)["small"]
    beside = server().answered(*small, *neighbours, seconds=2)
    assert beside["small"] >= alone / 2
    costs = {each.model: each.cost for each in neighbours}
    assert min(beside[model] for model in costs) >= 3
    assert sum(beside[model] * cost for model, cost in costs.items()) >= 0.3


def test_one_costly_model_does_not_starve_another(server):
    callers = Caller("small"), Caller("large", 0.005), Caller("largest", 0.1, route="recommend")
    counts = server().answered(*callers, seconds=3)
    assert (counts["large"] >= 50, counts["largest"] >= 5) == (True, True)


@pytest.mark.parametrize("others", [[], [Caller("equal", 0.008)]], ids=["alone", "beside an equal"])
def test_costly_work_never_rests_with_nobody_to_make_room_for(server, others):
    counts = server().answered(*[Caller("large", 0.01, pause=0), *others])
    assert counts["large"] * 0.01 + counts["equal"] * 0.008 >= 0.98


def test_a_rare_small_call_takes_little_from_a_costly_model(server):
    assert server().answered(Caller("large", 0.01, pause=0), Caller("small", pause=0.25))["large"] >= 90


@pytest.mark.parametrize("cost", [SMALL, 8 * SMALL], ids=["a fast machine", "a slow one"])
def test_small_models_still_share_their_commits(server, cost):
    running, callers = server(), [Caller(f"small-{n}", cost) for n in range(12)]

    async def run():
        for caller in callers * 3:
            await running.call(caller)
        await asyncio.gather(*map(running.call, callers))

    running.loop.play(run())
    assert len(running.batches[-1]) == 12


def test_a_model_that_has_become_cheap_shares_commits_again(server):
    running = server()

    async def run():
        for cost in [0.1] + [SMALL] * 20:
            await asyncio.gather(running.call(Caller("small")), running.call(Caller("changing", cost)))

    running.loop.play(run())
    assert [len(batch) for batch in running.batches[:3] + running.batches[-1:]] == [2, 1, 1, 2]


def test_each_models_calls_run_once_and_in_order_while_they_change_lanes(server, monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_BULK_ITEMS", 5)
    running, numbers, sent = server(), count(), []

    async def run():
        answers = []
        for step in range(600):
            model = "abc"[step % 3]
            cost = 0.03 if model != "a" and step % 200 < 20 else SMALL / 10
            sent.append(Call(Caller(model, cost), next(numbers)))
            answers.append(running.submit(sent[-1]))
            await asyncio.sleep(0.002)
        return await asyncio.gather(*answers)

    assert running.loop.play(run()) == sent
    ran = [call for batch in running.batches for call in batch]
    assert ran != sent
    assert sorted(ran, key=lambda call: call.caller.model) == sorted(sent, key=lambda call: call.caller.model)


def test_a_costly_models_backlog_refuses_only_its_own_calls_and_makes_no_long_commit(server, monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_WAITING_CALLS", 10)
    running, large = server(), Call(Caller("large", 0.15))

    async def run():
        await running.submit(large)
        backlog = [running.submit(large) for _ in range(10)]
        with pytest.raises(Unavailable):
            running.submit(large)
        await asyncio.gather(running.call(Caller("small")), *backlog)

    running.loop.play(run())
    assert [(batch[0].caller.model, len(batch)) for batch in running.batches[1:3]] == [
        ("large", 3),
        ("small", 1),
    ]
