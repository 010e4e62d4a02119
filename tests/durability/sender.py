"""The simulated traffic of a long trial, and the sender's own account of what it must add up to."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.durability.drill import amount

KEPT, BRIEF = MODELS = ("kept", "brief")
#: Scores choose among the first three. The last gets little traffic, so that undoing its reset is quick.
OFFERS, RARE = ["a", "b", "c"], "rare"
#: BRIEF also has these, for its regular customers. KEPT has no limit, so that some scores take no lock.
CAPPED, SCARCE, CAP = "capped", "scarce", 3
DEVICES = ("phone", "laptop", "tablet")
SINGLES, LISTS = 2, 2
#: For each success that is scored in bulk, this many more decisions get no outcome.
SILENT = 2
MOST_IN_A_CALL = 1000


class Account:
    """What was acknowledged. Ids are kept as bytes, end to end."""

    def __init__(self):
        self.decisions, self.outcomes = bytearray(), bytearray()
        self.pulls, self.rewards = Counter(), Counter()  # by model and offer
        self.sales = Counter()  # the same, late ones too
        self.measured, self.costs = Counter(), Counter()  # how many had a cost, and its sum
        self.receipts = Counter()  # by model and status
        #: A few outcomes of each batch, with their receipts, to send again once they have been pruned.
        self.samples = []
        self.lock = threading.Lock()

    @property
    def sent(self):
        return len(self.outcomes) // 16

    def add(self, model, decisions, outcomes, copies):
        """`decisions` has each one's offer by its id, and `copies` each outcome's two receipts."""
        with self.lock:
            for outcome, (first, second) in zip(outcomes, copies, strict=True):
                assert first["interactionId"] == second["interactionId"], (first, second)
                assert "duplicate" in (first["status"], second["status"]), (first, second)
                if "offerId" in outcome:
                    assert first["matchedBy"] == "new", first
                    decisions[first["recommendationId"]] = outcome["offerId"]
                self.outcomes += bytes.fromhex(first["interactionId"])
                # What came during a reset or a retraction counts once that is undone.
                self.receipts[model, "ignored" if first["reason"] == "late" else "recorded"] += 1
                self.sales[arm := (model, decisions[first["recommendationId"]])] += 1
                if first["reason"] != "late":
                    self.rewards[arm] += outcome["conversionValue"]
                    self.measured[arm] += 1
                    self.costs[arm] += outcome["measures"]["cost"]
            self.decisions += bytes.fromhex("".join(decisions))
            self.pulls.update((model, offer) for offer in decisions.values())
            self.samples += [(outcomes[index], copies[index][0]) for index in (0, -1) if outcomes]


def send_batch(api, account, numbers, seed):
    """Makes decisions for these outcomes and more that get none, and sends each outcome twice at once."""
    draws = random.Random(f"{seed}-{numbers[0]}")
    model, keyed = draws.choice(MODELS), draws.random() < 0.5
    opened = len(numbers) // 25
    listed, single = numbers[:LISTS], numbers[LISTS : LISTS + SINGLES]
    bulk = numbers[LISTS + SINGLES : len(numbers) - opened]

    def visitor(customer, number):
        # Without a key a score takes no lock, and its retry is a second decision.
        key = {"idempotencyKey": customer} if keyed else {}
        return {"customerId": customer, "attributes": {"device": DEVICES[number % 3]}, **key}

    lists = [
        api.recommend(model, limit=3, offerIds=[*OFFERS, RARE], **visitor(number, number))
        for number in listed
    ]
    scores = [api.score(model, offerIds=OFFERS, **visitor(number, number)) for number in single]
    requests = [visitor(number, number) | {"offerIds": OFFERS} for number in bulk]
    requests += [visitor(f"{number}-{n}", n) | {"offerIds": OFFERS} for number in bulk for n in range(SILENT)]
    for first in range(0, len(requests), MOST_IN_A_CALL):
        scores += api.post("score/bulk", model, requests=requests[first : first + MOST_IN_A_CALL])[
            "decisions"
        ]
    slots = [slot for ranked in lists for slot in ranked["decisions"]]
    decisions = {each["recommendationId"]: each["offerId"] for each in slots + scores}

    subjects = [{"recommendationId": each["recommendationId"], "rank": draws.randint(1, 3)} for each in lists]
    subjects += [{"recommendationId": each["recommendationId"]} for each in scores[: len(single) + len(bulk)]]
    subjects += [
        {"modelKey": model, "customerId": number, "offerId": RARE, "idempotencyKey": number}
        for number in numbers[len(subjects) :]
    ]
    outcomes = [
        subject | {"outcome": "convert", "conversionValue": amount(number), "measures": {"cost": number % 7}}
        for number, subject in zip(numbers, subjects, strict=True)
    ]
    shuffled = draws.sample(range(len(outcomes)), len(outcomes))
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(_send, api, outcomes, shuffled)
        first = _send(api, outcomes, range(len(outcomes)))
        account.add(model, decisions, outcomes, list(zip(first, second.result(), strict=True)))


def regular(batch):
    """Two batches share one, so that both senders ask for them at about the same time."""
    return f"regular-{batch // 2}"


def ask_for_limited_offers(api, account, batch):
    """A list has every offer that is eligible, so these ask for each limited one at least CAP times."""

    def visit(turn):
        key = {"idempotencyKey": f"visit-{batch}-{turn}"} if batch % 3 else {}
        return {"customerId": regular(batch), "offerIds": [CAPPED, SCARCE, OFFERS[0]], **key}

    given = api.post("score/bulk", BRIEF, requests=[visit(0), visit(1)])["decisions"]
    for turn in range(2, 2 + CAP):
        given += api.recommend(BRIEF, limit=3, **visit(turn))["decisions"]
    account.add(BRIEF, {each["recommendationId"]: each["offerId"] for each in given}, [], [])


def _send(api, outcomes, order):
    """A few one by one, and the rest in bulk. Gives the receipts in the order of `outcomes`."""
    receipts = {index: api.ok("POST", "respond", outcomes[index]) for index in order[:SINGLES]}
    if rest := order[SINGLES:]:
        reply = api.ok("POST", "respond/bulk", {"outcomes": [outcomes[index] for index in rest]})
        assert reply["errors"] == [], reply["errors"][:3]
        receipts |= zip(rest, reply["results"], strict=True)
    return [receipts[index] for index in range(len(outcomes))]
