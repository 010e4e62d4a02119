"""The simulated traffic and repairs that release 0.2.0 writes into the format 2 fixture.

The worker runs until noon. Traffic goes on without it for twenty minutes, and then the database is dumped.

Every Kaireon module named here is that release's, so these imports stay as they are when today's modules
move. They are inside functions, because pytest imports this file with today's code.
"""

import random
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from tests.feed.readers import Reader
from tests.support import Api
from tests.upgrade.carry_on import DAY, DUMPED_AT, SHOP, Steps
from tests.upgrade.service import running_service

RATES = {"a": 0.1, "b": 0.6, "c": 0.25}
#: A decision made at 12:01 is overdue at the dump, and one made at 12:18 is still waiting.
LONG_WAIT = {"rewardWaitSeconds": 900}
#: At noon this reaches 10:10, which is in the middle of a period.
RETAINED = {"attributionSeconds": 6600, "retentionSeconds": 6600}
EXPLORING = {"epsilon": 0.6, "decayRate": 0}
#: The models that get the same plain traffic, with their policies and settings.
PLAIN = {
    "waiting": ("thompson_bandit", LONG_WAIT | {"beaconOutcomes": ["click"]}),
    "overdue": ("auto", {}),
    "retracted": ("epsilon_greedy", EXPLORING | LONG_WAIT),
    "reset": ("epsilon_greedy", EXPLORING | LONG_WAIT),
    "never": ("epsilon_greedy", EXPLORING | {"rewardWaitSeconds": None, "stickySeconds": 86_400}),
    "backlog": ("epsilon_greedy", EXPLORING | {"rewardWaitSeconds": None}),
    "half-retracted": ("epsilon_greedy", EXPLORING | LONG_WAIT),
    "half-unretracted": ("epsilon_greedy", EXPLORING | LONG_WAIT),
    "half-unreset": ("epsilon_greedy", EXPLORING | LONG_WAIT),
}
OTHERS = {
    "impressions": ("thompson_bandit", LONG_WAIT | {"requireImpression": True}),
    "lists": ("auto", LONG_WAIT),
    "control": ("auto", {"control": {"offerId": "a", "share": 0.3}}),
    "personal": ("auto", {"personalizeBy": ["device"], "minEpsilon": 0.5}),
    "revenue": ("thompson_bandit", {"rewardType": "continuous"}),
    "finished": ("epsilon_greedy", EXPLORING | {"finishWhen": {"decisions": 40}}),
    "shipped": ("auto", {}),
    "mailing": ("epsilon_greedy", EXPLORING),
    "half-unlisted": ("epsilon_greedy", EXPLORING),
    "pruned": ("auto", RETAINED | {"minEpsilon": 0.6, "control": {"offerId": "a", "share": 0.2}}),
    "thinned": ("auto", RETAINED | {"minEpsilon": 0.6}),
}


class Interrupted(BaseException):
    """Stands for a killed process, so no handler of errors catches it."""


@contextmanager
def killed_after_one_batch(module, step, owner=None):
    """Stops a long repair when it calls `step` for its second batch of ten decisions."""
    owner = owner or module
    real, calls = getattr(owner, step), count()

    def once(*arguments):
        if next(calls):
            raise Interrupted
        return real(*arguments)

    with patch.object(module, "BATCH", 10), patch.object(owner, step, once):
        try:
            yield
        except Interrupted:
            return
    raise AssertionError("The repair needed only one batch.")


def thinning_early(key):
    """The release thins periods only beyond the newest thousand, which would not fit in a fixture."""
    from models_app.retention import periods

    real = periods._thinnable

    def thinnable(model, *arguments):
        with patch.object(periods, "KEPT", 1 if model.key == key else periods.KEPT):
            return real(model, *arguments)

    return patch.object(periods, "_thinnable", thinnable)


def table(prefix, numbers):
    return "email\n" + "".join(f"{prefix}{number}@example.com\n" for number in numbers)


class History:
    def __init__(self, service):
        self.service, self.chance, self.customers = service, random.Random(2), count()
        self.facts = {"waiting": {}, "resends": {}, "cursors": {}, "undo": {}}

    def write(self):
        self.at("06:00")
        self.create_keys()
        self.create_models()
        self.write_old_traffic()
        self.write_morning()
        self.write_last_runs_of_the_worker()
        self.at("12:01")
        self.facts["overdue"] = self.api.score("overdue")
        self.reset_and_undo("pruned", "c")  # no worker brings the sealed periods up to date with this one
        self.write_traffic_without_the_worker()
        self.at("12:18")
        self.write_traffic_without_the_worker()
        self.leave_waiting_decisions()
        self.leave_standing_repairs()
        self.leave_half_done_work()
        self.queue_import()
        self.leave_cursors()
        assert self.service.now().isoformat() < DUMPED_AT
        return self.facts

    def at(self, time):
        self.service.set_clock(f"{DAY}T{time}:00Z")

    def play(self, model, size, rates=RATES, *, named=True, **body):
        """Scores visitors, and reports only their clicks. Gives the decisions that got none."""
        requests = [body | ({"customerId": f"c{next(self.customers)}"} if named else {}) for _ in range(size)]
        silent = []
        for decision in self.api.post("score/bulk", model, requests=requests)["decisions"]:
            if self.chance.random() < rates[decision["offerId"]]:
                self.api.respond(decision)
            else:
                silent.append(decision)
        return silent

    def newest_repair(self, model):
        return self.api.get("repairs", model)["data"][0]["id"]

    def reset_and_undo(self, model, offer):
        self.api.post("reset-offer", model, offerId=offer)
        self.api.post(f"repairs/{self.newest_repair(model)}/undo", model)

    def create_keys(self):
        options = {
            "admin": ["--role", "admin"],
            "limited": ["--role", "viewer", "--model", "half-*"],
            "browser": ["--role", "browser", "--model", "waiting", "--origin", SHOP],
        }
        keys = {name: self.service.command("create_key", name, *options[name]).strip() for name in options}
        self.facts["keys"], self.api = keys, Api(keys["admin"])

    def create_models(self):
        arms = {"a": {"label": "Café ☕", "payload": {"url": "/sale"}}, "b": {}, "c": {}}
        for key, (model_type, config) in (PLAIN | OTHERS).items():
            opening = {"c": {"pulls": 20, "totalReward": 5}} if key in PLAIN else {}
            self.api.create(arms | opening, key, model_type, **config)
        # A model that is created with totalPulls and no config counts no silence until that proves wrong.
        self.api.ok(
            "POST", "algorithm-models", {"key": "watched", "modelState": {"arms": arms, "totalPulls": 0}}
        )
        # This many arms make the release pack its snapshots and eligible sets.
        self.api.create({f"o{number}": {"pulls": number % 7} for number in range(160)}, "wide")
        # So many pulls without a reward are a finding, which stays open.
        self.api.create({"a": {"pulls": 3000}}, "unrewarded")
        self.facts["models"] = [*PLAIN, *OTHERS, "watched", "wide", "unrewarded"]

    def write_old_traffic(self):
        """The hours that retention will have pruned and sealed."""
        api, resends = self.api, self.facts["resends"]
        self.at("06:05")
        old = api.score("pruned", customerId="gone", offerIds=["b"])
        order = {"modelKey": "pruned", "customerId": "unscored", "offerId": "b", "idempotencyKey": "order-1"}
        api.respond(**order)
        resends["by id"] = {"recommendationId": old["recommendationId"]}
        resends["by customer"] = order | {"customerId": "gone", "idempotencyKey": "order-2"}
        resends["by idempotency key"] = order
        self.service.assign("pruned", table("reader", range(12)))
        self.facts["pruned list"] = table("reader", range(4))
        assert self.service.upload_clicks("pruned", self.facts["pruned list"])["recorded"] == 4
        for time in ("06:10", "06:40", "07:10", "07:40", "08:10", "08:40"):
            self.at(time)
            self.play("pruned", 300, named=False)
            self.play("thinned", 40)
            self.service.run_worker()

    def write_morning(self):
        for time in ("09:10", "10:02"):
            self.at(time)
            for model in PLAIN:
                self.play(model, 12)
            self.play("finished", 25)
            self.play("pruned", 40)
            self.play("thinned", 20)
            self.play("control", 60)
            self.play("personal", 90, {"a": 0.6, "b": 0.1, "c": 0.1}, attributes={"device": "phone"})
            self.play("personal", 90, {"a": 0.1, "b": 0.6, "c": 0.1}, attributes={"device": "desktop"})
            self.show_offers()
            self.show_lists(12)
            self.take_orders()
            self.service.run_worker()
        self.at("10:05")
        self.clicked_late, remnant = self.api.score_many(2, "pruned", customerId="late", offerIds=["b"])
        self.facts["resends"]["in the half-pruned period"] = {"recommendationId": remnant["recommendationId"]}
        self.facts["resends"]["with a young outcome"] = {
            "recommendationId": self.clicked_late["recommendationId"],
            "outcome": "convert",
        }
        self.write_finished_repairs()
        self.write_mailings()
        self.at("10:58")
        self.facts["beside pruned"] = self.play("pruned", 30)[0]
        self.service.run_worker()

    def show_offers(self):
        for number, decision in enumerate(self.api.score_many(9, "impressions")):
            for outcome in ("impression", "click")[: number % 3]:
                self.api.respond(decision, outcome)

    def show_lists(self, size):
        for _ in range(size):
            shown = self.api.recommend("lists", limit=3, customerId=f"c{next(self.customers)}", channel="web")
            for slot in shown["decisions"]:
                if self.chance.random() < RATES[slot["offerId"]] / slot["rank"]:
                    self.api.respond(slot)

    def take_orders(self):
        for number, decision in enumerate(self.api.score_many(20, "revenue")[:9]):
            amount = round(self.chance.uniform(20, 80), 2)
            self.api.respond(decision, "convert", conversionValue=amount, outcomeDetails={"items": number})
            if number % 3 == 0:
                self.api.respond(decision, "refund", conversionValue=amount if number else 7.5)
        self.facts["order"] = decision

    def write_finished_repairs(self):
        api = self.api
        api.post("reset-learning", "reset")
        self.play("reset", 5)
        api.post(f"repairs/{self.newest_repair('reset')}/undo", "reset")
        undone = api.post("retractions", "retracted", offerIds=["b"])
        api.ok("DELETE", f"algorithm-models/retracted/retractions/{undone['id']}")
        api.respond(api.score("overdue", customerId="erased", attributes={"plan": "gold"}))
        api.ok("POST", "customers/erase", {"customerIds": ["erased"]})
        api.patch(model="overdue", status="paused")
        self.play("overdue", 3)
        api.patch(model="overdue", status="active")
        self.play("finished", 3)
        api.respond(api.score("wide"))
        self.facts["snapshot"] = api.post("snapshots", "wide")["id"]
        api.patch("arms/o7", "wide", status="retired")
        api.respond(api.score_many(2, "wide")[0])

    def write_mailings(self):
        recipients, clicks = table("member", range(30)), table("member", range(0, 30, 2))
        self.service.assign("half-unlisted", recipients)
        self.wrong_list = self.service.upload_clicks("half-unlisted", clicks)["listId"]
        assigned = self.service.assign("mailing", recipients)
        list_id = self.service.upload_clicks("mailing", clicks)["listId"]
        self.facts["mailing"] = {
            "recipients": recipients,
            "assigned": assigned,
            "clicks": clicks,
            "listId": list_id,
        }

    def write_last_runs_of_the_worker(self):
        api = self.api
        self.at("11:10")
        self.reset_and_undo("pruned", "b")
        self.service.run_worker()
        self.at("11:30")
        self.play("pruned", 20)
        self.play("thinned", 10)
        self.service.assign("pruned", table("reader", range(13)))
        watched = api.score_many(100, "watched")
        for decision in watched[:20]:  # thirty successes would make it count silence
            api.respond(decision)
        self.facts["watched"] = watched[20:32]
        self.service.run_worker()
        self.at("11:50")
        self.service.run_worker()
        self.follower = Reader(api, limit=1000)
        self.follower.rest()
        self.play("thinned", 10, dict.fromkeys("abc", 0))
        assert api.respond(self.clicked_late)["status"] == "recorded"
        self.facts["clicked late"] = self.clicked_late["recommendationId"]
        self.service.webhook.is_up = False
        self.play("shipped", 6)
        api.post("finish", "shipped", offerId="c")
        self.at("11:59")
        self.service.run_worker()

    def write_traffic_without_the_worker(self):
        for model in PLAIN:
            self.play(model, 10)
            for offer in "ab":
                self.api.score(model, customerId=f"robot-{offer}", offerIds=[offer])
        self.play("pruned", 5)
        self.show_offers()
        self.show_lists(3)

    def leave_waiting_decisions(self):
        api, facts = self.api, self.facts
        facts["waiting"] = {
            model: api.score(model, offerIds=["c"])
            for model in ("waiting", "never", "backlog", "impressions")
        }
        api.respond(facts["waiting"]["impressions"], "impression")
        shown = api.recommend("lists", limit=3, idempotencyKey="list-1")
        facts["waiting"]["lists"] = shown["decisions"][1]
        facts["retries"] = {
            "key": api.score("waiting", customerId="retrying", idempotencyKey="visit-1")["recommendationId"],
            "sticky": api.score("never", customerId="regular")["recommendationId"],
            "list": shown["recommendationId"],
        }
        # The wait of this old decision starts now. The other's starts after the upgrade.
        decisions = api.get("decisions?limit=100", "impressions")["data"]
        *_, seen_late, facts["unseen"] = [each for each in decisions if not each["outcomes"]]
        api.respond(seen_late, "impression")
        decisions = api.get("decisions", "control")["data"]
        facts["held out"] = {each["customerId"]: each["holdout"] for each in decisions}

    def leave_standing_repairs(self):
        """Each covers counted, overdue and waiting decisions."""
        for when, offer in (("while waiting", "a"), ("after the wait", "b")):
            retraction = self.api.post("retractions", "retracted", offerIds=[offer])
            self.api.post("reset-offer", "reset", offerId=offer, prior={"alpha": 2, "beta": 6})
            self.api.score("reset", offerIds=[offer])
            self.facts["undo"][when] = {"retraction": retraction["id"], "reset": self.newest_repair("reset")}

    def leave_half_done_work(self):
        from models_app.ledger.silence_start import backlog_batches

        from models_app.models import SilenceBacklog
        from models_app.repairs import retractions, undo
        from models_app.transfers import list_undo

        api = self.api
        with killed_after_one_batch(retractions, "_advance"):
            api.post("retractions", "half-retracted", offerIds=["a", "b"])
        retraction = api.post("retractions", "half-unretracted", offerIds=["a", "b"])
        with killed_after_one_batch(retractions, "_advance"):
            api.ok("DELETE", f"algorithm-models/half-unretracted/retractions/{retraction['id']}")
        api.post("reset-learning", "half-unreset")
        self.play("half-unreset", 4)
        with killed_after_one_batch(undo, "_advance"):
            api.post(f"repairs/{self.newest_repair('half-unreset')}/undo", "half-unreset")
        with killed_after_one_batch(list_undo, "_undo", list_undo._Undoing):
            self.service.command("respond", "--undo", self.wrong_list, "--model", "half-unlisted")
        api.patch(model="backlog", config=LONG_WAIT)
        self.service.skip(6)
        next(backlog_batches(SilenceBacklog.objects.get(), 8))

    def queue_import(self):
        from django.core.files.uploadedfile import SimpleUploadedFile

        from tests.logins import logged_in

        browser = logged_in("editor")
        file = SimpleUploadedFile("totals.csv", b"Offer,Sends,Clicks\na,100,30\nb,200,5\n")
        preview = browser.post("/files/import/", {"model": "queued", "file": file}).url
        browser.post(preview, {"action": "confirm"})
        browser.logout()

    def leave_cursors(self):
        """One reader had caught up before noon, and one is new. Both stop within a bulk call's events."""
        from models_app.feed.cursor import Cursor

        for name, reader, size in (("follower", self.follower, 5), ("first pass", Reader(self.api), 600)):
            reader.query["limit"] = size
            reader.page()
            reader.query["limit"] = 1
            while not Cursor.parse(reader.cursor).offset:
                assert reader.page()
            self.facts["cursors"][name] = reader.cursor


def check_stored_forms():
    """Fails unless the database holds each state that the API does not show."""
    from django.apps import apps

    from models_app.core.accounting import PRUNED

    def rows(name, **filters):
        return apps.get_model("models_app", name).objects.filter(**filters)

    pruning = rows("Pruning", model__key="pruned").get()
    assert pruning.moved_keys
    assert pruning.sealed_below.int
    assert all(rows("Pruning", model__key="thinned").get().thinned_before)
    for found in (
        rows("Remnant", model__key="pruned"),
        rows("Decision", epoch=PRUNED),
        rows("FingerprintPage", model__key="pruned"),
        rows("SilenceWatch", model__key="watched"),
        rows("SilenceBacklog", model__key="backlog"),
        rows("Retraction", state="applying", decisions=10),
        rows("Retraction", state="undoing"),
        rows("BalanceRepair", state="undoing", cursor__isnull=False),
        rows("UploadedList", state="undoing"),
        rows("AssignedList"),
        rows("AlgorithmModel", key="finished", status="finished"),
        rows("Fit", model__key="personal").exclude(evidence=b""),
        rows("SnapshotPart"),
        rows("EligibleSet", packed__isnull=False),
        rows("AnnouncedFindings").exclude(findings={}),
        rows("Alert", attempts__gt=0),
        rows("Job", state="queued"),
    ):
        assert found.exists(), str(found.query)


def fill_database(dump):
    """Gives the dump, and the facts and answers that go with it."""
    with running_service() as service:
        with thinning_early("thinned"):
            facts = History(service).write()
        check_stored_forms()
        statements = dump()
    with running_service() as service:
        return statements, {"facts": facts, **Steps(service, facts).run()}
