"""Random histories, played against the API and against a second statement of the rules."""

from contextlib import ExitStack
from itertools import count

import pytest
from django.db import transaction
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from models_app.catalog.usage import read_customers, read_totals
from models_app.core import clock
from models_app.core.limits import customer_key
from models_app.ledger.search import find_decisions
from models_app.models import AlgorithmModel, Arm, Diagnosis, Outcome
from models_app.repairs.resuming import resume_repairs
from models_app.tables.source import Source
from models_app.transfers.list_undo import undo_list
from models_app.transfers.operations import run
from tests.durability.generated import (
    ATTRIBUTES,
    OFFERS,
    TICK_SECONDS,
    as_sent,
    attributes,
    audiences,
    config,
    contents,
    customers,
    limits,
    offers,
    seeded,
    switches,
)
from tests.durability.reference import LATER_METRICS, RETENTION, WAIT, Limit, Reference, Refused
from tests.recounting import differences
from tests.refreshing import run_worker

pytestmark = pytest.mark.slow

picks = st.integers(0, 30)
visitors = st.lists(st.tuples(st.none() | customers, offers), min_size=1, max_size=3)


def recent(items, pick):
    return items[-1 - pick % len(items)]


class Ledger(RuleBasedStateMachine):
    def __init__(self, api, file):
        super().__init__()
        self.file = file
        self.api, self.exits = api, ExitStack()
        self.exits.enter_context(transaction.atomic())
        self.exits.callback(transaction.set_rollback, True)
        self.list_ids, self.keyed_lists, self.keyed_scores = {}, {}, {}
        self.sent, self.snapshots, self.retractions = [], [], []
        self.new_keys = count(10)

    def teardown(self):
        self.exits.close()

    @initialize(
        switches=switches, visitors=visitors, has_worker=st.sampled_from([True, True, False]), shared=limits
    )
    def create(self, switches, visitors, has_worker, shared=()):
        self.has_worker = has_worker
        self.api.create(OFFERS, retentionSeconds=RETENTION * TICK_SECONDS, **config(**switches))
        self.rules = Reference(OFFERS, **switches)
        self.score(visitors)
        if shared:
            self.restrict(None, shared)

    @rule(offer=st.none() | offers, limits=limits, audience=audiences)
    def restrict(self, offer, limits, audience=None):
        """Without an offer, the limits are for each."""
        self.rules.restrictions.set(offer, limits)
        if offer:
            self.api.patch(f"arms/{offer}", limits=as_sent(limits), audience=audience or None)
            self.rules.restrictions.audiences[offer] = audience or {}
        else:
            self.api.patch(config={"limits": as_sent(limits)})

    @precondition(lambda self: self.rules.restrictions.shared)
    @rule(more=st.sampled_from([2, -1]))
    def change_each_max(self, more):
        shared = self.rules.restrictions.shared
        self.restrict(None, [limit._replace(max=max(limit.max + more, 1)) for limit in shared])

    @rule(visitors=visitors, attributes=attributes, is_keyed=st.booleans())
    def score(self, visitors, attributes=ATTRIBUTES[0], is_keyed=False):
        requests = [
            {"customerId": customer, "offerIds": [offer], "attributes": attributes}
            | ({"idempotencyKey": f"score-{next(self.new_keys)}"} if is_keyed else {})
            for customer, offer in visitors
        ]
        if (servable := self.rules.servable(visitors, attributes)) < len(visitors):
            self.nothing_is_left("algorithm-models/m/score/bulk", {"requests": requests})
            del requests[servable:]  # The refused call has used nothing, so these still fit.
        replies = self.api.post("score/bulk", requests=requests)["decisions"] if requests else []
        for request, reply in zip(requests, replies, strict=True):
            id_, customer, (offer,) = reply["recommendationId"], request["customerId"], request["offerIds"]
            if decision := self.rules.stuck(customer, offer):
                assert id_ == decision.id
                self.rules.view(decision, is_repeat=True)
            else:
                assert id_ not in {known.id for known in self.rules.decisions}
                decision = self.rules.decide(id_, offer, customer)
            if is_keyed:
                self.keyed_scores[request["idempotencyKey"]] = (request, decision)
        self.retry_the_scores()

    def retry_the_scores(self):
        """A retry gets its first answer, whatever has been used up since, and uses nothing."""
        if stored := [each for each in self.keyed_scores.values() if not each[1].pruned][-4:]:
            replies = self.api.post("score/bulk", requests=[request for request, _ in stored])["decisions"]
            assert [each["recommendationId"] for each in replies] == [decision.id for _, decision in stored]

    def nothing_is_left(self, path, body):
        assert self.api.error("POST", path, body)["code"] == "no_eligible_offer"

    @rule(
        customer=st.none() | customers,
        excluded=st.none() | offers,
        limit=st.integers(1, 3),
        key=st.none() | st.integers(0, 2),
        attributes=attributes,
    )
    def recommend(self, customer, excluded, limit, key, attributes=ATTRIBUTES[0]):
        key = None if key is None else f"{customer}-{key}"
        body = {"modelKey": "m", "customerId": customer, "attributes": attributes, "idempotencyKey": key}
        body |= {"excludeOffers": excluded and [excluded], "limit": limit}
        eligible = set(OFFERS) - {excluded, *self.rules.barred(customer, attributes)}
        if not eligible and key not in self.keyed_lists:
            self.nothing_is_left("recommend", body)
            return
        ranked = self.api.ok("POST", "recommend", body)
        ids, served = (
            [slot[name] for slot in ranked["decisions"]] for name in ("recommendationId", "offerId")
        )
        slots = self.keyed_lists.get(key) or self.rules.stuck_list(customer, eligible, limit)
        if slots is None:
            assert len(served) == len(eligible.intersection(served)) == min(limit, len(eligible))
            assert {known.id for known in self.rules.decisions}.isdisjoint(ids)
            slots = self.rules.decide_list(ids, served, customer)
        elif key not in self.keyed_lists:
            for slot in slots:
                self.rules.view(slot, is_repeat=True)
        assert (ids, served) == ([slot.id for slot in slots], [slot.offer for slot in slots])
        assert self.list_ids.setdefault(ids[0], ranked["recommendationId"]) == ranked["recommendationId"]
        if key:
            self.keyed_lists[key] = slots

    @precondition(lambda self: self.list_ids)
    @rule(pick=picks, content=contents)
    def respond_by_list_and_rank(self, pick, content):
        slot = recent([decision for decision in self.rules.decisions if decision.slots], pick)
        named = {"recommendationId": self.list_ids[slot.slots[0].id], "rank": slot.slots.index(slot) + 1}
        self.send(named | content, slot)

    @rule(sent=st.lists(st.tuples(picks, contents, st.none() | st.integers(0, 9)), min_size=1, max_size=3))
    def respond_by_id(self, sent):
        for pick, content, key in sent:
            decision = recent(self.rules.decisions, pick)
            keyed = {} if key is None else {"idempotencyKey": key}
            self.send({"recommendationId": decision.id, **content, **keyed}, decision)

    @rule(sent=st.lists(st.tuples(customers, offers | st.none(), contents), min_size=1, max_size=3))
    def respond_by_customer(self, sent):
        for customer, offer, content in sent:
            where = {"offerId": offer} if offer else {"modelKey": "m"}
            self.send({"customerId": customer, "idempotencyKey": next(self.new_keys), **where, **content})

    @precondition(lambda self: self.sent)
    @rule(pick=picks)
    def send_again(self, pick):
        self.send(*recent(self.sent, pick))

    def send(self, body, named=None):
        self.sent.append((body, named))
        http_status, receipt = self.api.send("POST", "respond", body)
        if self.rules.is_for_a_pruned_decision(body, named):
            assert http_status in (400, 404, 409)
            return
        if http_status != 200:
            with pytest.raises(Refused, match=str(http_status)):
                self.rules.respond(body, named)
            return
        decision, status, reasons, matched_by = self.rules.respond(body, named)
        assert receipt["status"] == status
        decision.id = decision.id or receipt["recommendationId"]
        assert (receipt["recommendationId"], receipt["offerId"]) == (decision.id, decision.offer)
        if status != "duplicate":
            assert receipt["reason"] in reasons
            assert receipt["matchedBy"] == matched_by
        if not decision.excuses:
            assert receipt["reward"] == self.rules.reward(decision)

    @rule(ticks=st.integers(1, 2))
    def keep_silent(self, ticks):
        """No worker runs."""
        self.exits.enter_context(clock.shifted(ticks * TICK_SECONDS))
        self.rules.now += ticks

    @precondition(lambda self: self.has_worker)
    @rule(ticks=st.integers(0, 5), resends=st.lists(picks, max_size=3))
    def run_the_worker_and_send_again(self, ticks, resends):
        """The counts must be the same before it folds and prunes as after."""
        self.keep_silent(ticks)
        self.the_counts_agree_and_verify_passes()
        run_worker()
        assert Diagnosis.objects.get().errors == {}
        self.rules.prune()
        self.keyed_lists = {key: slots for key, slots in self.keyed_lists.items() if not slots[0].pruned}
        listed = {decision.id.hex for decision in find_decisions(AlgorithmModel.objects.get())}
        assert listed == {decision.id for decision in self.rules.decisions if not decision.pruned}
        self.the_metrics_agree()
        for pick in resends if self.sent else ():
            self.send_again(pick)

    def the_metrics_agree(self):
        listed = {each["name"]: each["arms"] for each in self.api.get("health")["metrics"]}
        assert listed.keys() >= self.rules.metric_names()
        for name in listed.keys() - {"reward"}:
            found = {offer: (arm["decisions"], arm["mean"]) for offer, arm in listed[name].items()}
            assert (name, found) == (name, self.rules.metric(name))

    @rule(name=st.sampled_from(list(LATER_METRICS)))
    def add_a_metric(self, name):
        self.rules.add_metric(name)
        self.api.patch(config={"metrics": self.rules.metrics})

    @rule(status=st.sampled_from(["active", "active", "active", "paused", "finished"]), shipped=offers)
    def change_status(self, status, shipped):
        if status == "finished":
            self.api.post("finish", offerId=shipped)
        else:
            self.api.patch(status=status)
        self.rules.status = status

    @rule(what=st.sampled_from(["snapshot", *OFFERS, "all", "restore"]), pick=picks)
    def snapshot_reset_or_restore(self, what, pick):
        before = self.rules.restored_counts()
        if what == "restore" and self.snapshots:
            snapshot_id, counts = recent(self.snapshots, pick)
            self.api.post("restore", snapshotId=snapshot_id)
            self.rules.reset(self.newest_repair(), counts)
        elif what == "all":
            self.api.post("reset-learning")
            self.rules.reset(self.newest_repair(), dict.fromkeys(OFFERS, (0, 0)))
        elif what in OFFERS:
            self.api.post("reset-offer", offerId=what)
            self.rules.reset(self.newest_repair(), {what: (0, 0)})
        else:
            self.api.post("snapshots")
        self.snapshots.append((self.api.get("snapshots?limit=1")["data"][0]["id"], before))

    def newest_repair(self):
        return self.api.get("repairs?limit=1")["data"][0]["id"]

    @rule(offer=offers)
    def import_a_file(self, offer):
        pulls = next(self.new_keys)
        self.file.write_text(f"offer,pulls,reward\n{offer},{pulls},2\n")
        run(Source(self.file), {"kind": "import", "model": "m", "mode": "add"}, "test", "editor", False)
        self.rules.add_opening(self.newest_repair(), {offer: (pulls, 2)})

    @precondition(lambda self: any(map(self.rules.is_untouched, self.rules.decisions)))
    @rule(pick=picks, ticks=st.integers(0, 2), visitors=visitors)
    def report_a_list_and_undo_it(self, pick, ticks, visitors):
        decision = recent(list(filter(self.rules.is_untouched, self.rules.decisions)), pick)
        self.file.write_text(f"recommendationId,outcome\n{decision.id},convert\n")
        listed = run(Source(self.file), {"kind": "respond", "model": "m"}, "test", "editor", False)
        self.rules.respond({"outcome": "convert"}, decision)
        self.who_may_get_what_agrees()
        self.keep_silent(ticks)
        self.score(visitors)
        assert undo_list(AlgorithmModel.objects.get(), listed["listId"], "test", False)["removed"] == 1
        self.rules.take_back(decision)

    @precondition(lambda self: self.rules.repairs)
    @rule(pick=picks)
    def undo_a_repair(self, pick):
        id_ = recent(list(self.rules.repairs), pick)
        path = f"repairs/{id_}/undo"
        if self.rules.is_too_old_to_undo(id_):
            assert self.api.error("POST", f"algorithm-models/m/{path}")["code"] == "cannot_undo"
        elif self.rules.is_latest_of_its_arms(id_):
            assert self.api.post(path, dryRun=True)["arms"] == self.api.post(path)["arms"]
            self.rules.undo(id_)
        else:
            assert self.api.error("POST", f"algorithm-models/m/{path}")["code"] == "later_repair"

    @rule(waits=st.booleans())
    def start_or_stop_counting_silence(self, waits):
        self.api.patch(config={"rewardWaitSeconds": WAIT * TICK_SECONDS if waits else None})
        self.rules.count_silence(waits)
        # Giving the earlier decisions their waits is a long repair. It waits for scores in flight.
        self.exits.enter_context(clock.shifted(clock.IN_FLIGHT / clock.SECOND))
        resume_repairs()

    @rule(pick=picks, content=contents, ticks_back=st.integers(-9, 4))
    def respond_with_a_timestamp(self, pick, content, ticks_back):
        timestamp = clock.iso(clock.to_datetime(clock.now() - ticks_back * TICK_SECONDS * clock.SECOND))
        self.rules.dates[timestamp] = self.rules.now - ticks_back
        decision = recent(self.rules.decisions, pick)
        self.send({"recommendationId": decision.id, "timestamp": timestamp, **content}, decision)

    @rule(customer=st.none() | customers, offer=st.none() | offers, ticks_back=st.integers(0, 5))
    def retract(self, customer, offer, ticks_back):
        start = clock.to_datetime(clock.now() - round((ticks_back + 0.5) * TICK_SECONDS * clock.SECOND))
        body = {
            "from": clock.iso(start),
            "customerIds": customer and [customer],
            "offerIds": offer and [offer],
        }
        preview = self.api.post("retractions", dryRun=True, **body)
        retraction = self.api.post("retractions", **body)
        covered = [
            decision
            for decision in self.rules.decisions
            if customer in (None, decision.customer)
            and offer in (None, decision.offer)
            and decision.at >= self.rules.now - ticks_back
            and not decision.pruned
        ]
        assert retraction["pulls"] == preview["pulls"] == sum(map(self.rules.is_pull, covered))
        assert retraction["awaiting"] == preview["awaiting"]
        for decision in covered:
            decision.retractions.add(retraction["id"])
        assert retraction["decisions"] == preview["decisions"] == len(covered)
        assert retraction["arms"] == preview["arms"]
        self.retractions.append(retraction["id"])

    @precondition(lambda self: self.retractions)
    @rule(pick=picks)
    def undo_a_retraction(self, pick):
        id_ = recent(self.retractions, pick)
        self.retractions.remove(id_)
        covered = [decision for decision in self.rules.decisions if id_ in decision.retractions]
        status, reply = self.api.send("DELETE", f"algorithm-models/m/retractions/{id_}")
        if covered and all(decision.pruned for decision in covered):
            assert (status, reply["error"]["code"]) == (409, "cannot_undo")
        else:
            assert (status, reply["pruned"]) == (200, sum(decision.pruned for decision in covered))
        for decision in covered:
            if not decision.pruned:
                decision.retractions.discard(id_)

    @rule(customer=customers)
    def erase(self, customer):
        self.api.ok("POST", "customers/erase", {"customerIds": [customer]})
        self.rules.erase(customer)

    @invariant()
    def who_may_get_what_agrees(self):
        """By dry runs, which must themselves use nothing."""
        restrictions, requests, expected = self.rules.restrictions, [], []
        if not (restrictions.heard or any(restrictions.audiences.values())):
            return
        for turn, customer in enumerate([None, "x", "y"], len(restrictions.uses)):
            request = {"customerId": customer, "attributes": recent(ATTRIBUTES, turn), "dryRun": True}
            if len(barred := self.rules.barred(customer, request["attributes"])) == len(OFFERS):
                self.nothing_is_left("algorithm-models/m/score", request)
            else:
                requests.append(request), expected.append(barred)
        replies = self.api.post("score/bulk", requests=requests)["decisions"] if requests else []
        for reply, barred in zip(replies, expected, strict=True):
            assert reply["excluded"].keys() == barred.keys() - {reply["offerId"]} == barred.keys()
            assert all(reason in barred[offer] for offer, reason in reply["excluded"].items())
        self.what_is_used_agrees()

    def what_is_used_agrees(self):
        restrictions, arms = self.rules.restrictions, list(Arm.objects.select_related("model"))
        model = arms[0].model
        keys = {customer: customer_key(model.uid, customer) for customer in "xy"}
        totals = read_totals(model.pk, [arm.pk for arm in arms], clock.now())
        theirs = read_customers(model.pk, keys.values(), clock.now())
        for arm in arms:
            stored = model.settings.limits_of(arm.limits)
            for limit, (meter, _) in zip(restrictions.of(arm.offer_id), stored, strict=True):
                for customer in keys if limit.per_customer else [None]:
                    found = (theirs[keys[customer]] if customer else totals).get((arm.pk, meter.id), 0)
                    used = restrictions.used(arm.offer_id, limit, customer, self.rules.now)
                    assert found == used, (arm.offer_id, limit, customer)

    @invariant()
    def the_counts_agree_and_verify_passes(self):
        assert self.api.counts() == self.rules.counts()
        assert differences() == []
        assert Outcome.objects.count() == len(self.rules.outcomes)


def test_any_history_gives_the_counts_and_receipts_that_the_rules_give(api, tmp_path):
    run_state_machine_as_test(
        lambda: Ledger(api, tmp_path / "counts.csv"), settings=seeded(16, stateful_step_count=40)
    )


@pytest.mark.parametrize("continuous", [False, True])
def test_metrics_equal_a_recount_through_a_history_with_every_kind_of_change(api, tmp_path, continuous):
    """A short search seldom puts a refresh between all of these. Picks count back from the newest."""
    ledger = Ledger(api, tmp_path / "counts.csv")

    def refresh(ticks=0):
        ledger.run_the_worker_and_send_again(ticks, [])

    def tell(pick, name, value=None, **measures):
        content = {"outcome": name, "conversionValue": value, "measures": measures}
        ledger.respond_by_id([(pick, {field: each for field, each in content.items() if each}, None)])

    with ledger.exits:
        switches = {
            "continuous": continuous,
            "require_impression": continuous,
            "waits": True,
            "sticky": False,
        }
        ledger.create(switches, [("x", "a"), ("y", "a"), (None, "b"), (None, "b")], has_worker=True)
        tell(3, "convert", 1, cost=1), tell(2, "cart", 1, quality=1), tell(1, "dismiss")
        refresh(2)
        ledger.score([("x", "b"), ("y", "a"), (None, "a")])
        tell(2, "click", quality=0.25), tell(2, "cart", 1), tell(1, "unsubscribe"), tell(0, None, cost=0.25)
        refresh(2)
        tell(3, "click", cost=1)  # late
        ledger.respond_by_customer([("x", None, {"outcome": "refund", "conversionValue": 0.25})])
        refresh(1)  # prunes the first four
        ledger.add_a_metric("lost"), ledger.add_a_metric("basket"), ledger.retract("y", None, 5)
        refresh()
        ledger.undo_a_retraction(0), ledger.erase("x"), ledger.snapshot_reset_or_restore("a", 0)
        refresh()
        ledger.undo_a_repair(0)
        refresh(3)
        # A cost alone does not stand in for a required impression.
        assert ledger.rules.metric("lost") == {"a": (1, 1) if continuous else (2, 0.5), "b": (1, 0)}
        assert ledger.rules.metric("returns") == {"a": (1, 1), "b": (0, None)}


def test_limits_equal_a_recount_through_a_history_with_every_kind_of_change(api, tmp_path):
    """A short search seldom reaches a limit before each of these."""
    ledger = Ledger(api, tmp_path / "counts.csv")
    caps = [Limit("views", 2, 1.5, True), Limit("views", 3, None, True), Limit("views", 9)]
    money = [Limit("convert", 2), Limit("cost", 1, 1.5), Limit("revenue", 1, 3.5)]

    def tell(pick, name, **content):
        return ledger.respond_by_id, [(pick, {"outcome": name, **content}, None)]

    steps = [
        (ledger.restrict, "a", caps, {"basket": {"min": 50}}),
        (ledger.restrict, None, money),
        (ledger.score, [("x", "a"), ("x", "a"), ("y", "a")], ATTRIBUTES[0], True),
        (ledger.recommend, "y", None, 2, 0),
        (ledger.recommend, "y", None, 2, None),
        (ledger.recommend, "y", None, 2, 0),
        (ledger.retract, None, None, 5),
        (ledger.snapshot_reset_or_restore, "all", 0),
        (ledger.keep_silent, 2),
        (ledger.score, [("x", "a"), ("x", "b"), ("x", "a")]),
        (ledger.change_status, "paused", None),
        tell(0, "convert", conversionValue=1),
        (ledger.keep_silent, 1),
        tell(0, "refund", conversionValue=1),
        (ledger.report_a_list_and_undo_it, 0, 1, [(None, "b")]),
        (ledger.change_status, "finished", "a"),
        tell(0, "like", conversionValue=1, measures={"cost": 1}),
        (ledger.keep_silent, 2),  # the first sale leaves its window,
        (ledger.keep_silent, 1),  # and then its refund
        (ledger.run_the_worker_and_send_again, 1, [0]),
        (ledger.erase, "x"),
        (ledger.change_each_max, 2),
        (ledger.score, [("x", "a"), (None, "a"), (None, "a"), (None, "a"), (None, "a")]),
    ]
    with ledger.exits:
        switches = {"continuous": True, "require_impression": False, "waits": True, "sticky": True}
        ledger.create(switches, [("x", "a"), (None, "b")], has_worker=True)
        for step, *arguments in steps:
            step(*arguments)
            ledger.who_may_get_what_agrees()
        assert ledger.rules.barred("y", ATTRIBUTES[0]) == {"a": {"exhausted"}}


@pytest.mark.parametrize("top_is_taken", [False, True])
def test_a_customer_who_claimed_one_slot_of_an_anonymous_list_is_not_given_its_top(api, top_is_taken):
    """A history that only a long search finds."""
    api.create()
    top, second = api.recommend(limit=2)["decisions"]
    for customer, slot in [("x", second), ("y", top)][: 1 + top_is_taken]:
        api.respond(
            outcome="impression", customerId=customer, offerId=slot["offerId"], idempotencyKey=customer
        )
    receipt = api.respond(customerId="x", modelKey="m", idempotencyKey="click")
    assert receipt["recommendationId"] == second["recommendationId"]
