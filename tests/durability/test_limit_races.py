"""Limits on views against two real web processes on PostgreSQL. All traffic is simulated."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg
import pytest
import urllib3

from tests.durability.drill import check_logs
from tests.ready import ready_install
from tests.servers import POSTGRES_URL, Http, eventually

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(not POSTGRES_URL, reason="runs with the PostgreSQL tests"),
]

CALLERS, CAP = 8, 3
CAPPED = {"of": "views", "max": CAP, "seconds": 3600, "perCustomer": True}


class Shop:
    """Callers who spread their requests over both processes, and try the other if one gives no answer."""

    def __init__(self, install):
        self.install = install
        self.servers = [install.serve("--no-worker", wait=False) for _ in range(2)]
        self.apis = [Http(server.ready().url, install.key()) for server in self.servers]
        self.api, self.given, self.unanswered = self.apis[0], {}, 0

    def post(self, turn, path, body):
        for attempt in range(turn, turn + 20):
            try:
                status, reply = self.apis[attempt % 2].send("POST", path, body)
            except urllib3.exceptions.HTTPError:
                self.unanswered += 1
                continue
            if status != 503:
                assert status == 200, reply
                return reply
        raise AssertionError("neither process answers")

    def ask(self, turn, model, requests):
        """One request is a single call. `given` keeps each decision's model, customer and offer."""
        path = f"algorithm-models/{model}/score"
        if len(requests) == 1:
            replies = [self.post(turn, path, requests[0])]
        else:
            replies = self.post(turn, f"{path}/bulk", {"requests": requests})["decisions"]
        for request, reply in zip(requests, replies, strict=True):
            self.given[reply["recommendationId"]] = (model, request.get("customerId"), reply["offerId"])
        return [reply["recommendationId"] for reply in replies]

    def create(self, model, **limits):
        """Each visitor gets the first of these offers that they may, and else `rest`."""
        arms = {
            offer: {"pulls": 10**6, "totalReward": 10**6 // (2 + at), "limits": own}
            for at, (offer, own) in enumerate({**limits, "rest": []}.items())
        }
        self.api.create(arms, model, epsilon=0, minEpsilon=0, rewardWaitSeconds=None)

    def told(self, model):
        return Counter(
            (customer, offer) for its, customer, offer in self.given.copy().values() if its == model
        )

    def stored(self, model):
        query = """SELECT customer_id, offer_id FROM models_app_decision d
            JOIN models_app_arm a ON a.id = d.arm_id JOIN models_app_algorithmmodel m ON m.id = d.model_id
            WHERE m.key = %s"""
        with psycopg.connect(self.install.env["KAIREON_DATABASE_URL"]) as database:
            return Counter(database.execute(query, [model]).fetchall())

    def under_traffic(self, call, meanwhile):
        """Each caller repeats `call(caller, turn)` for as long as `meanwhile` takes."""
        over = []

        def repeat(caller):
            for turn in count():
                if over:
                    return
                call(caller, turn)

        with ThreadPoolExecutor(CALLERS) as pool:
            running = [pool.submit(repeat, caller) for caller in range(CALLERS)]

            def wait_for(check):
                eventually(lambda: any(each.done() for each in running) or check(), every=0.002)

            try:
                meanwhile(wait_for)
            finally:
                over.append(True)
            for each in running:
                each.result()


def views_of(offer, pairs):
    return sum(views for (_, its), views in pairs.items() if its == offer)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with ready_install(tmp_path_factory.mktemp("shop")) as install:
        yield Shop(install)
        check_logs(install)


def test_a_limit_that_is_added_under_traffic_counts_the_scores_in_flight(shop):
    """Until then these scores take no lock."""
    shop.create("added", a=[])

    def call(caller, turn):
        shop.ask(caller, "added", [{}] * (1, 20)[caller // 2 % 2])

    def add_and_run_out(wait_for):
        for _ in range(3):
            shop.api.patch("arms/a", "added", limits=[])
            had = views_of("a", shop.told("added"))
            wait_for(lambda had=had: views_of("a", shop.told("added")) > had + 100)
            most = views_of("a", shop.told("added")) + 1000
            shop.api.patch("arms/a", "added", limits=[{"of": "views", "max": most}])
            at_change = views_of("a", shop.stored("added"))
            wait_for(lambda: shop.api.score("added", dryRun=True)["offerId"] == "rest")
            assert views_of("a", shop.stored("added")) == max(most, at_change)

    shop.under_traffic(call, add_and_run_out)
    assert shop.stored("added") == shop.told("added")


def test_each_erasure_under_traffic_frees_exactly_the_customers_cap_and_no_total(shop):
    shop.create("erased", a=[CAPPED, {"of": "views", "max": 5 * CAP + 1}], b=[CAPPED])

    def call(caller, turn):
        shop.ask(caller, "erased", [{"customerId": "kim"}] * (1, 2)[caller // 2 % 2])

    def erase(wait_for):
        for round_ in range(1, 7):
            wait_for(lambda round_=round_: shop.told("erased")["kim", "b"] >= round_ * CAP)
            if round_ < 6:
                shop.api.ok("POST", "customers/erase", {"customerIds": ["kim"]})

    shop.under_traffic(call, erase)
    told, stored = shop.told("erased"), shop.stored("erased")
    assert (told["kim", "a"], told["kim", "b"]) == (5 * CAP + 1, 6 * CAP)
    assert (views_of("a", stored), views_of("b", stored)) == (5 * CAP + 1, 6 * CAP)
    assert (stored["kim", "a"], stored["kim", "b"]) == (1, CAP)


def test_racing_callers_get_exactly_each_max_through_retries_and_kill_9(shop):
    """It comes last, since it leaves one process. Callers in pairs send the same keys to both processes."""
    customers, total = 60, 333
    shop.create("raced", a=[CAPPED], b=[{"of": "views", "max": total}])

    def call(caller):
        pair, answers = caller // 2, []
        for first in range(0, customers, 2):
            requests = [
                {"customerId": str(first + n % 2), "idempotencyKey": f"{pair}-{first}-{n}"} for n in range(6)
            ]
            for batch in [requests] if pair % 2 else [[each] for each in requests]:
                answers += shop.ask(caller, "raced", batch)
        return answers

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call, caller) for caller in range(CALLERS)]
        eventually(lambda: views_of("b", shop.told("raced")) > total / 2, every=0.002)
        shop.servers[1].kill()
        answers = [each.result() for each in callers]
    told = shop.told("raced")
    assert (answers[::2], shop.unanswered > 0) == (answers[1::2], True)
    assert (told, told.total()) == (shop.stored("raced"), customers * 3 * CALLERS // 2)
    assert [told[str(customer), "a"] for customer in range(customers)] == [CAP] * customers
    assert views_of("b", told) == total
