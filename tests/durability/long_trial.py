"""Outcomes sent twice through seeded faults, beside metrics, limits, repairs, pruning and a feed reader.

benchmarks/long_trial.py runs it. It waits out a retention, so even a small one is too slow for the tests.
"""

import itertools
import json
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from examples import warehouse
from kaireon.client import Client
from tests.durability.crew import Crew
from tests.durability.drill import Persistent, check_verify
from tests.durability.sender import (
    BRIEF,
    CAP,
    CAPPED,
    KEPT,
    MODELS,
    MOST_IN_A_CALL,
    OFFERS,
    RARE,
    SCARCE,
    Account,
    ask_for_limited_offers,
    regular,
    send_batch,
)
from tests.servers import eventually

SENDERS, WAIT = 2, 1
#: Senders wait while the feed's reader is this many outcomes behind, so that retention does not overtake it.
MOST_LAG = 20_000
#: What a killed process or a stopped server is expected to put in the log as an error.
EXPECTED_ERRORS = (
    "Starting it again",
    "Unexpected exit from worker",
    "Worker crash loop",
    "answered with 503",
    "Couldn't ack",  # Celery, if Redis stops just as a task ends
)


class FeedReader(Client):
    """Keeps the example's copy current, and notes every event on its way there."""

    def __init__(self, api, path):
        super().__init__(api.url, api.key)
        self.request, self.path = api.ok, path
        self.ids = {kind: bytearray() for kind in ("decision", "outcome", "repair")}
        self.actions, self.pulls = Counter(), Counter()

    def events(self, *arguments, **options):
        for page in super().events(*arguments, **options):
            for event in page.events:
                self.ids[event["type"]] += bytes.fromhex(event["id"])
                if event["type"] == "repair":
                    self.actions[event["action"]] += 1
            yield page

    def catch_up(self):
        with closing(sqlite3.connect(self.path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            warehouse.update(copy, self)

    def rows(self, query, parameters=()):
        with closing(sqlite3.connect(self.path)) as copy:
            return copy.execute(query, parameters).fetchall()


def as_ids(packed):
    """Sorted, and checked to be distinct."""
    ids = np.sort(np.frombuffer(bytes(packed), "S16"))
    assert not (ids[1:] == ids[:-1]).any(), "an id is there twice"
    return ids


class LongTrial:
    def __init__(self, service, *, outcomes, faults, batch, retention, seed, report=lambda line: None):
        self.service, self.outcomes, self.faults = service, outcomes, faults
        self.batch, self.retention, self.seed, self.report = batch, retention, seed, report
        self.api, self.account = Persistent(service.url, service.install.key()), Account()
        self.reader = FeedReader(self.api, service.folder / "copy.sqlite3")
        self.starts, self.allowed = itertools.count(0, batch), 0
        self.rounds, self.resent = 0, Counter()
        self.crew = Crew(self.api)
        config = {"rewardType": "continuous", "rewardWaitSeconds": WAIT, "personalizeBy": ["device"]}
        config["metrics"] = {"cost": {"kind": "measure", "better": "lower"}}
        self.api.create([*OFFERS, RARE], KEPT, "auto", **config)
        windows = {"attributionSeconds": retention, "retentionSeconds": retention}
        self.batches = len(range(0, outcomes, batch))
        self.supply = CAP * self.batches  # It runs out late, after most of the faults.
        arms = {offer: {} for offer in (*OFFERS, RARE)} | {
            OFFERS[0]: {"limits": [{"of": "convert", "max": outcomes}]},
            CAPPED: {"limits": [{"of": "views", "max": CAP, "perCustomer": True}]},
            SCARCE: {"limits": [{"of": "views", "max": self.supply}]},
        }
        self.api.create(arms, BRIEF, "auto", **config, **windows)

    def run(self):
        self.started = time.monotonic()
        self.reader.catch_up()
        beside = [(self.reader.catch_up, 0.2), (self._repair, 3), (self._resend_pruned, 2)]
        self.crew.run([*[self._send] * SENDERS, self._cause_faults], beside)
        seconds = time.monotonic() - self.started
        return {"seconds": round(seconds), **self._audit()}

    def _send(self):
        while (start := next(self.starts)) < self.outcomes:
            self.crew.wait_until(
                lambda: start < min(self.allowed, len(self.reader.ids["outcome"]) // 16 + MOST_LAG)
            )
            numbers = range(start, min(start + self.batch, self.outcomes))
            ask_for_limited_offers(self.api, self.account, start // self.batch)
            send_batch(self.api, self.account, numbers, self.seed)

    def _cause_faults(self):
        """Evenly spaced in the traffic, which may not run so far ahead that a fault would find none."""
        step = self.outcomes / (self.faults + 1)
        for number, (fault, draw) in enumerate(self.service.plan(self.faults), 1):
            self.allowed = (number + 1) * step
            self.crew.wait_until(lambda due=number * step: self.account.sent >= due)
            self.report(
                f"{time.monotonic() - self.started:.0f} s, {self.account.sent:,} outcomes: {fault.__name__}"
            )
            self.service.cause(fault, draw)
        self.allowed = self.outcomes

    def _repair(self):
        """Makes a repair and undoes it, so that the account need not know what it reached."""
        model, kind = MODELS[self.rounds % 2], self.rounds // 2 % 3
        self.rounds += 1
        if kind == 0:
            since = datetime.now(UTC) - timedelta(seconds=1)
            self.api.post("retractions", model, **{"from": since.isoformat()})
        elif kind == 1:
            self.api.post("reset-offer", model, offerId=RARE)
        else:
            self.api.ok("POST", "customers/erase", {"customerIds": [str(self.account.sent // 2)]})
        # A repair whose reply was lost has been sent again, and then there are two.
        for each in self.api.get("retractions", model)["data"]:
            if each["status"] != "undone":
                self._undo("DELETE", f"algorithm-models/{model}/retractions/{each['id']}")
        for each in self.api.get("repairs", model)["data"]:
            if each["status"] != "undone":
                self._undo("POST", f"algorithm-models/{model}/repairs/{each['id']}/undo")

    def _undo(self, method, path):
        status, reply = self.api.send(method, path)
        assert status == 200 or reply["error"]["code"] == "already_undone", reply

    def _resend_pruned(self):
        """A third copy, when the first is past retention. It must never be stored."""
        old = (time.time() - self.retention) * 1000
        aged = [each for each in self.account.samples if int(each[1]["interactionId"][:12], 16) < old]
        aged = [each for each in aged if each[1]["modelKey"] == BRIEF][-200:]
        if aged:
            _, reply = self.api.send("POST", "respond/bulk", {"outcomes": [outcome for outcome, _ in aged]})
            for (_, first), again in zip(aged, reply["results"], strict=True):
                assert not again or (again["status"], again["interactionId"]) == (
                    "duplicate",
                    first["interactionId"],
                ), again
            self.resent.update(error["error"]["code"] for error in reply["errors"])

    def _listed(self, what):
        rows = []
        for model in MODELS:
            cursor = ""
            while cursor is not None:
                page = self.api.get(f"{what}?limit=100{cursor}", model)
                rows += page["data"]
                cursor = page["pagination"]["cursor"] and f"&cursor={page['pagination']['cursor']}"
        return rows

    def _audit(self):
        account, reader = self.account, self.reader
        reader.catch_up()
        assert account.sent == self.outcomes
        assert np.array_equal(as_ids(reader.ids["outcome"]), as_ids(account.outcomes)), (
            "the feed's outcomes differ"
        )
        listed, made = as_ids(reader.ids["decision"]), as_ids(account.decisions)
        assert np.isin(made, listed).all(), "the feed lacks a decision"
        retractions, resets = len(self._listed("retractions")), len(self._listed("repairs"))
        repairs = Counter({"retraction": retractions, "undo-retraction": retractions})
        repairs += {"reset-offer": resets, "undo-repair": resets, "erase": reader.actions["erase"]}
        assert (reader.actions, len(as_ids(reader.ids["repair"]))) == (repairs, repairs.total())

        # A score without a key whose reply was lost has left a decision, which silence counts.
        replies = Counter(self.api.replies)
        unseen = [id_.ljust(16, b"\0").hex() for id_ in np.setdiff1d(listed, made, assume_unique=True)]
        assert len(unseen) <= MOST_IN_A_CALL * (replies["no reply"] + replies[503])
        query = """SELECT model_key, offer_id FROM decisions JOIN models USING (model_id)
            WHERE id IN (SELECT value FROM json_each(?))"""
        pulls = account.pulls + Counter(reader.rows(query, [json.dumps(unseen)]))
        expected = {arm: (count, account.rewards[arm]) for arm, count in pulls.items()}
        time.sleep(WAIT + 0.1)  # the last silence counts by then, whatever the worker is doing
        assert self._counts() == expected, f"the models have {self._counts()}, and the sender {expected}"
        assert {
            tuple(row[:2]): tuple(row[2:]) for row in reader.rows("SELECT * FROM counts") if row[2]
        } == expected
        for model in MODELS:
            tallies = self.api.get("health", model)["outcomes"]
            assert all(tallies[name] == account.receipts[model, name] for name in ("recorded", "ignored")), (
                tallies
            )

        eventually(lambda: self._resend_pruned() or self.resent, self.retention + 90)
        costs = {arm: (count, account.costs[arm]) for arm, count in account.measured.items()}
        with suppress(AssertionError):
            eventually(lambda: self._costs() == costs, 300, every=2)  # metrics wait for the worker
        assert self._costs() == costs, f"the metric has {self._costs()}, and the sender {costs}"
        limits = self._audit_limits()
        check_verify(self.service.install)
        self._check_logs()
        return {
            "outcomes": account.sent,
            "decisions": len(listed),
            "of lost replies": len(unseen),
            **self.service.caused,
            "repairs": repairs.total(),
            **self._worker_figures(),
            "refused once pruned": self.resent.total(),
            **limits,
            "no reply": replies["no reply"],
            "503": replies[503],
        }

    def _audit_limits(self):
        """By the feed, which also has the views whose replies were lost and those that have been pruned."""
        query = "SELECT customer_id, COUNT(*) FROM decisions WHERE offer_id = ? GROUP BY customer_id"
        capped, scarce = (dict(self.reader.rows(query, [offer])) for offer in (CAPPED, SCARCE))
        assert capped == {regular(batch): CAP for batch in range(self.batches)}, capped
        assert sum(scarce.values()) == self.supply, scarce
        first = self.api.score(BRIEF, customerId=regular(0), dryRun=True)
        assert first["excluded"] == {CAPPED: "capped", SCARCE: "exhausted"}, first
        sold = self._shell(
            "from models_app.models import Usage",
            f"sum(each.amount for each in Usage.objects.filter(arm__offer_id={OFFERS[0]!r}))",
        )
        assert sold == self.account.sales[BRIEF, OFFERS[0]], (sold, self.account.sales)
        return {
            "customers at their cap": len(capped),
            "views of the total": self.supply,
            "stock used": int(sold),
        }

    def _shell(self, imports, expression):
        script = f"{imports}; import json; print(json.dumps({expression}))"
        return json.loads(self.service.install.run("shell", "-v", 0, "--command", script).stdout)

    def _counts(self):
        return {
            (model, offer): pair
            for model in MODELS
            for offer, pair in self.api.counts(model).items()
            if pair[0]
        }

    def _costs(self):
        return {
            (model, offer): (arm["decisions"], round(arm["decisions"] * arm["mean"]))
            for model in MODELS
            for metric in self.api.get("health", model)["metrics"]
            for offer, arm in metric["arms"].items()
            if metric["name"] == "cost" and arm["decisions"]
        }

    def _worker_figures(self):
        fits, pruned = self._shell(
            "from models_app.models import Fit, Pruning",
            "[Fit.objects.count(), Pruning.objects.get().outcomes]",
        )
        assert (fits, pruned > 0) == (len(MODELS), True)
        return {"outcomes pruned": pruned}

    def _check_logs(self):
        expected = (*EXPECTED_ERRORS, f"127.0.0.1:{self.service.redis_port}")
        for process in self.service.install.started:
            for line in process.output.splitlines():
                is_error = any(word in line for word in ("deadlock", "Traceback", '"error"', '"critical"'))
                assert not is_error or any(words in line for words in expected), line
