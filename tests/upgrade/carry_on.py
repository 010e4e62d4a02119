"""What users and the worker do with the format 2 database after it was dumped, and every answer they get.

The release went through these steps when the fixture was made. The test has today's code go through them,
and compares the answers. So after adding or changing a step, make the fixture again.

    python -m tests.upgrade.carry_on FACTS.json ANSWERS.json
"""

import json
import sys
from pathlib import Path

import django

from tests.feed.readers import Reader
from tests.support import Api
from tests.upgrade.service import running_service

DAY = "2026-03-04"
DUMPED_AT = f"{DAY}T12:20:00Z"
#: The longest wait is 15 minutes. Retention has not yet reached another decision.
WAITS_OVER_AT = f"{DAY}T12:38:00Z"
#: Retention has passed the end of the period that was half pruned.
PERIOD_PRUNED_AT = f"{DAY}T13:10:00Z"
ALL_PRUNED_AT = f"{DAY}T15:10:00Z"
PRUNED_MODELS = ("pruned", "thinned")
SHOP = "https://shop.example.com"


def listed(api, model, name):
    """Every page of a listing."""
    page = api.get(f"{name}?limit=100", model)
    items = page["data"]
    while page["pagination"]["hasMore"]:
        page = api.get(f"{name}?limit=100&cursor={page['pagination']['cursor']}", model)
        items += page["data"]
    return items


class Steps:
    """`facts` has the keys, ids and files that history_2.py left for these steps."""

    def __init__(self, service, facts):
        self.service, self.facts, self.api = service, facts, Api(facts["keys"]["admin"])
        self.readers = {name: Reader(self.api, limit=1000) for name in facts["cursors"]}
        for name, reader in self.readers.items():
            reader.cursor = facts["cursors"][name]
        self.stages, self.replies = {}, {}

    def run(self):
        service, models = self.service, self.facts["models"]
        service.set_clock(DUMPED_AT)
        self.read_stage("opened", models, "decisions", "snapshots", "repairs", "retractions")
        self.finish_first_pass()
        self.replies["shares by device"] = self.score_by_device()
        self.replies["overdue click"] = self.click_twice("overdue", self.facts["overdue"])
        self.replies["resends"] = self.resend_pruned()

        service.run_worker()
        self.read_stage("caught up", models, "repairs", "retractions")
        self.replies["counted"] = {
            model: [decision["counted"] for decision in listed(self.api, model, "decisions")]
            for model in models
        }
        self.answer_waiting_decisions()
        self.undo_repairs("while waiting")
        self.use_keys()

        service.set_clock(WAITS_OVER_AT)
        service.run_worker()
        self.read_stage("waits over", models)
        self.replies["exports"] = {
            model: {what: service.export(model, what) for what in ("model", "arms", "decisions", "outcomes")}
            for model in models
        }
        self.undo_repairs("after the wait")
        self.use_old_lists_and_snapshot()

        service.set_clock(PERIOD_PRUNED_AT)
        service.run_worker()
        self.read_stage("period pruned", models)
        service.set_clock(ALL_PRUNED_AT)
        service.run_worker()
        self.read_stage("all pruned", PRUNED_MODELS, "decisions")
        self.replies["resends at the end"] = self.resend_pruned(with_list=False)
        self.replies["alerts"] = service.webhook.accepted
        return {"stages": self.stages, "replies": self.replies}

    def read_stage(self, name, models, *listings):
        verified = self.service.command("verify")  # as any command does, the first one upgrades the database
        self.stages[name] = {
            "at": self.service.now().isoformat(),
            "verify": verified,
            "models": {
                model: {page or "model": self.api.get(page, model) for page in ("", "health", "timeseries")}
                | {listing: listed(self.api, model, listing) for listing in listings}
                for model in models
            },
            "events": self.readers["follower"].rest(),
        }

    def finish_first_pass(self):
        events = self.readers["first pass"].rest()
        self.replies["first pass"] = [event["id"] for event in events]
        self.replies["repaired decisions"] = {
            event["id"]: self.api.ok("GET", f"events/{event['id']}/decisions")["data"]
            for event in events
            if event["type"] == "repair"
        }

    def score_by_device(self):
        """Each offer's share of each kind of visitor."""
        shares = {}
        for device in ("phone", "desktop"):
            explained = self.api.score("personal", attributes={"device": device}, dryRun=True)["explanations"]
            shares[device] = {each["offerId"]: each["probability"] for each in explained}
        return shares

    def click_twice(self, model, decision):
        statuses = [self.api.respond(decision)["status"] for _ in range(2)]
        return {"statuses": statuses, "counts": self.api.counts(model)[decision["offerId"]]}

    def resend_pruned(self, with_list=True):
        def rewards():
            return [reward for _, reward in self.api.counts("pruned").values()]

        before = rewards()
        errors = {
            name: self.api.send("POST", "respond", {"outcome": "click", **body})
            for name, body in self.facts["resends"].items()
        }
        upload = with_list and self.service.upload_clicks("pruned", self.facts["pruned list"])
        return {"errors": errors, "list": upload, "rewards": [before, rewards()]}

    def answer_waiting_decisions(self):
        api, facts = self.api, self.facts
        self.replies["waiting clicks"] = {
            model: {"before": api.counts(model)[decision["offerId"]], **self.click_twice(model, decision)}
            for model, decision in facts["waiting"].items()
        }
        api.respond(facts["beside pruned"])  # changes the period of which only a part is still stored
        api.respond(facts["unseen"], "impression")
        api.respond(facts["order"], "refund", conversionValue=5, idempotencyKey="refund-after-the-upgrade")
        for decision in facts["watched"]:  # enough successes for the model to start counting silence
            api.respond(decision)
        self.replies["retries"] = {
            "key": api.score("waiting", customerId="retrying", idempotencyKey="visit-1")["recommendationId"],
            "sticky": api.score("never", customerId="regular")["recommendationId"],
            "list": api.recommend("lists", limit=3, idempotencyKey="list-1")["recommendationId"],
        }
        self.replies["shipped"] = api.score("finished", dryRun=True)["offerId"]
        self.replies["held out"] = {
            customer: api.score("control", customerId=customer, dryRun=True)["holdout"]
            for customer in facts["held out"]
        }
        self.replies["imported"] = api.send("GET", "algorithm-models/queued")

    def undo_repairs(self, when):
        ids = self.facts["undo"][when]
        self.replies[f"undo {when}"] = {
            "retraction": self.api.send(
                "DELETE", f"algorithm-models/retracted/retractions/{ids['retraction']}"
            ),
            "reset": self.api.send("POST", f"algorithm-models/reset/repairs/{ids['reset']}/undo", {}),
        }

    def use_keys(self):
        keys, score = self.facts["keys"], "algorithm-models/waiting/score"
        page, from_shop = Api(keys["browser"]), {"Origin": SHOP}
        status, decision = page.send("POST", score, {"offerIds": ["a"]}, from_shop)
        click = {"recommendationId": decision.get("recommendationId"), "outcome": "click"}
        self.replies["browser decision"] = decision
        self.replies["keys"] = {
            "browser scores": status,
            "browser clicks": page.send("POST", "respond", click, from_shop)[0],
            "browser on another site": page.send("POST", score, {}, {"Origin": "https://example.org"})[0],
            "browser on another model": page.send("POST", "algorithm-models/never/score", {}, from_shop)[0],
            "limited on its model": Api(keys["limited"]).send("GET", "algorithm-models/half-retracted")[0],
            "limited on another model": Api(keys["limited"]).send("GET", "algorithm-models/never")[0],
        }

    def use_old_lists_and_snapshot(self):
        service, mailing = self.service, self.facts["mailing"]
        self.replies["assigned again"] = service.assign("mailing", mailing["recipients"])
        self.replies["uploaded again"] = service.upload_clicks("mailing", mailing["clicks"])
        self.replies["list undone"] = service.json_command(
            "respond", "--undo", mailing["listId"], "--model", "mailing"
        )
        self.api.post("restore", "wide", snapshotId=self.facts["snapshot"])


if __name__ == "__main__":
    facts_file, answers_file = map(Path, sys.argv[1:])
    django.setup()
    with running_service() as running:
        answers = Steps(running, json.loads(facts_file.read_text())).run()
    answers_file.write_text(json.dumps(answers))
