"""Simulated traffic against real server processes while things go wrong, and the audit afterwards.

The tests run it small, and benchmarks/crashes.py at full size.
"""

import random
import re
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import urllib3

from tests.durability.crew import Crew
from tests.servers import Http, eventually

#: The outcomes go to two models, so that bulk calls lock both. A third takes plain scores, which lock none.
MODELS, PLAIN = ("left", "right"), "plain"
PAIRS, SLOTS = 6, 3
#: Beside each scored decision that succeeds, this many more get no outcome.
SILENT = 3
PATIENCE_SECONDS = 300


class Persistent(Http):
    """A client that sends a request again until it is answered with anything but a 503."""

    def __init__(self, url, key):
        super().__init__(url, key)
        self.replies = []
        self.may_retry, self.abandoned = threading.Event(), threading.Event()
        self.may_retry.set()

    def request(self, *arguments):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.abandoned.is_set():
            try:
                status, content = super().request(*arguments)
            except urllib3.exceptions.HTTPError:
                status = "no reply"
            self.replies.append(status)
            if status not in (503, "no reply"):
                return status, content
            assert time.monotonic() < deadline, f"still {status}"
            time.sleep(0.1)
            self.may_retry.wait(PATIENCE_SECONDS)
        raise threading.BrokenBarrierError


def amount(number):
    """Amounts add up, so an outcome that counted twice shows. A second click would hide behind the first."""
    return number % 7 + 1


def model_of(number):
    return MODELS[number % 2]


def is_for_a_score(number):
    return number % 5 > 1


def is_for_a_list(number):
    return number % 5 == 1


def check_logs(install):
    for process in install.started:
        assert not re.search('deadlock|Traceback|"level": "(error|critical)"', process.output), process.output


def check_verify(install):
    verified = install.run("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr


class Drill:
    def __init__(self, install, outcomes, *, sweeps=False, workers=1):
        """With `sweeps`, the traffic waits for the worker at each start, so that the two overlap."""
        self.install, self.outcomes, self.sweeps = install, outcomes, sweeps
        self._options = ("--workers", workers)
        self.server = install.serve(*self._options)
        self.api = Persistent(self.server.url, install.key())
        self.receipts, self.plain_ids, self.lists = defaultdict(list), [], {}
        self.resets = self.bulk_calls = 0
        self.crew = Crew(self.api)
        for model in (*MODELS, PLAIN):
            self.api.create("abc", model, rewardType="continuous", rewardWaitSeconds=0)
        self.await_sweeps()

    def run(self, *, mishaps=(), beside=()):
        """Sends every outcome twice at once. Mishaps come evenly spaced, and `beside` is repeated."""
        gates = [threading.Barrier(2, timeout=PATIENCE_SECONDS) for _ in range(PAIRS)]
        senders = [partial(self._send, pair, gate) for pair, gate in enumerate(gates)] * 2
        repeated = [(work, 0.05) for work in (self._score_plainly, *beside)]
        self.crew.run([*senders, partial(self._cause, mishaps)], repeated, gates)

    def _send(self, pair, gate):
        for number in range(pair, self.outcomes, PAIRS):
            gate.wait()
            (outcome,) = self._outcomes([number])
            gate.wait()
            receipt = self.api.ok("POST", "respond", outcome)
            self.receipts[number].append(receipt)

    def _outcomes(self, numbers):
        """One in five opens its own decision. The others answer a score or a list, as safe to repeat."""
        outcomes = {
            n: {"modelKey": model_of(n), "customerId": n, "offerId": "a", "idempotencyKey": n}
            for n in numbers
        }
        for model in MODELS:
            if scored := [n for n in numbers if is_for_a_score(n) and model_of(n) == model]:
                customers = [*scored, *(f"{n}-{other}" for n in scored for other in range(SILENT))]
                requests = [{"customerId": each, "idempotencyKey": each} for each in customers]
                reply = self.api.post("score/bulk", model, requests=requests)
                for n, decision in zip(scored, reply["decisions"], strict=False):
                    outcomes[n] = {"recommendationId": decision["recommendationId"]}
        for n in filter(is_for_a_list, numbers):
            ranked = self.api.recommend(model_of(n), customerId=n, idempotencyKey=n)
            assert self.lists.setdefault(n, ranked) == ranked
            outcomes[n] = {"recommendationId": ranked["recommendationId"], "rank": n % SLOTS + 1}
        return [{**outcomes[n], "outcome": "convert", "conversionValue": amount(n)} for n in numbers]

    def _cause(self, mishaps):
        for index, mishap in enumerate(mishaps, 1):
            due = self.outcomes * index / (len(mishaps) + 1)
            self.crew.wait_until(lambda due=due: len(self.receipts) >= due)
            mishap()

    def _score_plainly(self):
        self.plain_ids += [decision["recommendationId"] for decision in self.api.score_many(5, PLAIN)]
        self.plain_ids += [slot["recommendationId"] for slot in self.api.recommend(PLAIN)["decisions"]]

    def send_in_bulk(self):
        """Sends the outcomes that are being sent singly just now, and their neighbours, in another order."""
        middle = len(self.receipts)
        numbers = list(range(max(middle - 25, 0), min(middle + 25, self.outcomes)))
        random.Random(middle).shuffle(numbers)
        reply = self.api.ok("POST", "respond/bulk", {"outcomes": self._outcomes(numbers)})
        assert reply["errors"] == []
        self.bulk_calls += 1
        for number, receipt in zip(numbers, reply["results"], strict=True):
            self.receipts[number].append(receipt)

    def reset(self):
        self.resets += 1
        model = (*MODELS, PLAIN)[self.resets % 3]
        if self.resets % 2:
            self.api.post("reset-offer", model, offerId="a")
        else:
            self.api.post("reset-learning", model)

    def kill(self):
        """kill -9 of every process, and a new start."""
        self.api.may_retry.clear()
        self.server.kill()
        self.server = self.install.serve(*self._options, port=self.server.port)
        self.await_sweeps()
        self.api.may_retry.set()

    def await_sweeps(self):
        """The worker starts later than the web server, and must not miss the traffic."""
        if self.sweeps:
            # A new model each time, since a killed worker's lease holds up the refresh of an older one.
            api, probe = Persistent(self.server.url, self.api.key), f"probe-{time.time_ns()}"
            api.create("a", probe)
            eventually(lambda: api.get("snapshots", probe)["data"], 120)

    def listed(self, what, *models):
        rows = []
        for model in models:
            page = self.api.get(f"{what}?limit=100", model)
            rows += page["data"]
            while cursor := page["pagination"]["cursor"]:
                page = self.api.get(f"{what}?limit=100&cursor={cursor}", model)
                rows += page["data"]
        return rows

    def _reward_reset_away(self):
        """Each reset's snapshot shows what it took."""
        return sum(
            arm["totalReward"]
            for snapshot in self.listed("snapshots", *MODELS)
            for offer, arm in snapshot["arms"].items()
            if snapshot["reason"] == "reset-learning" or (snapshot["reason"], offer) == ("reset-offer", "a")
        )

    def stored_outcomes(self):
        return [outcome for row in self.listed("decisions", *MODELS) for outcome in row["outcomes"]]

    def audit(self):
        """Checks what was acknowledged against what is stored, and gives the figures."""
        for receipts in self.receipts.values():
            assert len({receipt["interactionId"] for receipt in receipts}) == 1, receipts
            assert sum(receipt["status"] != "duplicate" for receipt in receipts) <= 1, receipts
        stored = self.stored_outcomes()
        acknowledged = [receipts[0]["interactionId"] for receipts in self.receipts.values()]
        assert sorted(outcome["interactionId"] for outcome in stored) == sorted(acknowledged)
        decisions, plain = self.listed("decisions", *MODELS), self.listed("decisions", PLAIN)
        silent = (SLOTS - 1) * len(self.lists) + SILENT * sum(map(is_for_a_score, range(self.outcomes)))
        assert len(stored) == len(decisions) - silent == self.outcomes
        assert all(row["counted"] or row["excluded"] for row in decisions)
        assert {row["recommendationId"] for row in plain} >= set(self.plain_ids)
        # A list is stored whole or not at all, even one whose reply was lost.
        assert set(Counter(row["listId"] for row in decisions + plain if row["listId"]).values()) == {SLOTS}

        tallies = sum((Counter(self.api.get("health", model)["outcomes"]) for model in MODELS), Counter())
        assert (tallies["recorded"] + tallies["ignored"], tallies["rejected"]) == (self.outcomes, 0)
        arms = [arm for model in MODELS for arm in self.api.counts(model).values()]
        pulls, reward = map(sum, zip(*arms, strict=True))
        assert pulls == sum(row["counted"] for row in decisions)
        pulls -= sum(row["counted"] and not row["outcomes"] for row in decisions)
        recorded = sum(outcome["conversionValue"] for outcome in stored if outcome["status"] == "recorded")
        assert reward + self._reward_reset_away() == recorded
        if not self.resets:
            assert (pulls, reward) == (self.outcomes, sum(map(amount, range(self.outcomes))))
        check_verify(self.install)
        check_logs(self.install)
        replies = Counter(self.api.replies)
        return {
            "stored": len(stored),
            "recorded": tallies["recorded"],
            "pulls": pulls,
            "silent": silent,
            "duplicates": tallies["duplicate"],
            "no reply": replies["no reply"],
            "503": replies[503],
            "500": replies[500],
            "bulk calls": self.bulk_calls,
            "resets": self.resets,
        }


def race_for_decisions(api, customers):
    """Eight clients at once ask for each customer, by stickiness and by key, naming offers that are new."""
    api.create("", "sticky", stickySeconds=3600)
    api.create("", "keyed")
    gate = threading.Barrier(8, timeout=60)

    def ask(client):
        seen = []
        for number in range(customers):
            offers = [f"{number}-{name}" for name in "abc"][:: 1 if client % 2 else -1]
            for model, field in [("sticky", "customerId"), ("keyed", "idempotencyKey")]:
                gate.wait()
                call = api.recommend if number % 2 else api.score
                seen.append(call(model, offerIds=offers, **{field: number})["recommendationId"])
        return tuple(seen)

    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(ask, range(8)))
    assert len(answers) == 1
    assert len(set(*answers)) == 2 * customers
    assert len(api.counts("sticky")) == len(api.counts("keyed")) == 3 * customers
