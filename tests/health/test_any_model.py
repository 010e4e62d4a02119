"""No state of a model breaks a page or a read, and one model's failure breaks no listing."""

import random
from datetime import timedelta

import pytest

from models_app.core import clock
from models_app.health import assessments
from models_app.models import AlgorithmModel, Diagnosis, Period
from tests.refreshing import refresh_health, run_worker
from tests.simulated import report
from tests.support import pass_time
from tests.web.pages import offers_in, text_of

LISTINGS = ("/", "/?status=all&order=pulls", "/admin/models_app/algorithmmodel/", "/metrics")
PAGES = (
    "",
    "?range=1h&order=estimate&page=3",
    "history/",
    "receipts/",
    "settings/",
    "finish/",
    "retire-arms/",
)
READS = ("", "health", "timeseries", "decisions", "snapshots", "repairs", "retractions")
POLICIES = ("auto", "epsilon_greedy", "thompson_bandit")


def in_days(days):
    return clock.iso(clock.utcnow() + timedelta(days=days))


def random_arm(chance, retired):
    arm = {"status": "retired"} if chance.random() < retired else {}
    if chance.random() < 0.2:
        arm |= chance.choice([{"endsAt": in_days(-1)}, {"startsAt": in_days(1)}, {"endsAt": in_days(0.1)}])
    if chance.random() < 0.3:
        pulls = chance.choice([1, 40, 10**6])
        arm |= {"pulls": pulls, "totalReward": chance.choice([0, pulls // 10, pulls])}
    return arm | ({"prior": {"alpha": 2, "beta": 30}} if chance.random() < 0.05 else {})


def create(api, chance, policy):
    retired = chance.choice([0, 0.9, 0.97, 1])
    arms = {f"o{n}": random_arm(chance, retired) for n in range(chance.choice([0, 2, 33, 40, 130, 400]))}
    config = {
        "rewardType": chance.choice(["binary", "binary", "continuous"]),
        "rewardWaitSeconds": chance.choice([10, 10, None]),
        "stickySeconds": chance.choice([0, 600]),
        "control": chance.choice([None, {"offerId": chance.choice(list(arms))}]) if arms else None,
        "personalizeBy": chance.choice([[], ["device"]]) if policy == "auto" else [],
        "finishWhen": chance.choice([None, {"at": in_days(0.15), "expectedLoss": 0.01, "decisions": 150}]),
    }
    api.create(arms, modelType=policy, **config)


def take_a_step(api, chance):
    """The API may refuse a step, as when there is nothing to serve, but never fails."""

    def call(path, method="POST", **body):
        status, reply = api.send(method, f"algorithm-models/m/{path}", body)
        assert status < 500, reply
        return reply

    offers = list(api.counts()) or ["none"]
    match chance.choice(
        ["serve"] * 4 + ["rank", "add", "add", "retire", "return", "reset", "finish", "status"]
    ):
        case "serve":
            visitors = [{"customerId": f"c{n}", "attributes": {"device": n % 2}} for n in range(60)]
            clicked = call("score/bulk", requests=visitors).get("decisions", [])[:: chance.choice([2, 9, 99])]
            report(clicked, reward=1)
        case "rank":
            status, reply = api.send("POST", "recommend", {"modelKey": "m", "limit": 5})
            assert status < 500, reply
        case "add":
            call("", "PATCH", modelState={"arms": {f"n{chance.random()}": {} for _ in range(5)}})
        case "retire":
            call("retire-arms", keep=offers[-2:])
        case "return":
            call(f"arms/{chance.choice(offers)}", "PATCH", status="active")
        case "reset":
            call("reset-offer", offerId=chance.choice(offers)) if chance.random() < 0.7 else call(
                "reset-learning"
            )
        case "finish":
            call("finish")
        case "status":
            call("", "PATCH", status=chance.choice(["active", "paused", "archived"]))
    pass_time(chance.choice([0, 11, 7200]))
    if chance.random() < 0.3:
        run_worker()


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 12))]
)
@pytest.mark.slow
def test_a_random_model_opens_everywhere(api, admin_client, caplog, seed):
    chance = random.Random(seed)
    create(api, chance, POLICIES[seed % 3])
    for _ in range(8):
        take_a_step(api, chance)
        api.ok("GET", "algorithm-models?view=summary")
    if seed % 2:
        refresh_health(AlgorithmModel.objects.get())

    for path in (*LISTINGS, *(f"/models/m/{page}" for page in PAGES)):
        assert admin_client.get(path).status_code == 200, path
    model, health, *_ = map(api.get, READS)
    (full,), (summary,) = (
        api.ok("GET", f"algorithm-models?view={view}")["data"] for view in ("full", "summary")
    )

    assert {arm["offerId"]: (arm["pulls"], arm["totalReward"]) for arm in health["arms"]} == api.counts()
    assert summary["totalPulls"] == health["totalPulls"] == model["modelState"]["totalPulls"]
    assert summary["armCount"] == len(health["arms"])
    assert all(summary[name] == full[name] for name in summary.keys() & full.keys())
    assert not any(Diagnosis.objects.values_list("errors", flat=True))
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []


def test_the_newest_two_of_33_arms_are_compared_and_meet_their_deadline(api):
    arms = {f"h{number}": {"status": "retired" if number < 31 else "active"} for number in range(33)}
    api.create(arms, finishWhen={"at": "2020-01-01T00:00:00Z"})
    assert api.get("health")["verdictNote"] == "No decision has been counted yet."

    run_worker()

    assert api.get()["shippedOffer"] == "h31"


@pytest.mark.parametrize("fault", ["in the code", "in a stored period"])
def test_a_model_that_cannot_be_assessed_says_so_and_spares_the_others(api, admin_client, monkeypatch, fault):
    api.create({"x": {"pulls": 900, "totalReward": 9}, "y": {"pulls": 900, "totalReward": 300}}, key="sound")
    api.create("abc")
    api.respond(api.score())
    run_worker()
    if fault == "in the code":
        real = assessments.judge
        monkeypatch.setattr(
            assessments,
            "judge",
            lambda arms, *rest, **more: real(arms, *rest, **more) if "x" in arms.offers else 1 / 0,
        )
    else:
        Period.objects.update(pairs=b"damaged")

    for view in ("full", "summary"):
        broken, sound = api.ok("GET", f"algorithm-models?view={view}")["data"]
        assert sound["verdict"] == {"state": "winner", "offerId": "y"}
        assert broken["verdict"]["state"] == "undecided"
    assert "refresh_failed" in [finding["code"] for finding in api.get("health")["findings"]]
    for path in ("/", "/models/m/"):
        assert "This model's health could not be worked out" in text_of(admin_client.get(path))
    assert api.post("finish")["status"] == "finished"


def test_older_retired_arms_are_counted_listed_found_and_can_come_back(api, admin_client):
    arms = {f"o{n}": {"status": "retired", "pulls": 100, "totalReward": 5} for n in range(160)}
    api.create(arms | {"o0": arms["o0"] | {"totalReward": 90}, "new": {"pulls": 100, "totalReward": 5}})
    run_worker()

    assert "161 arms · 16,100 pulls" in text_of(admin_client.get("/"))
    pages = [offers_in(admin_client.get("/models/m/", {"page": page})) for page in (1, 2, 3, 4)]
    assert [len(page) for page in pages] == [50, 50, 50, 11]
    assert {offer for page in pages for offer in page} == {*arms, "new"}
    assert offers_in(admin_client.get("/models/m/?find=O7")) == [*(f"o{n}" for n in range(70, 80)), "o7"]
    form = admin_client.get("/models/m/reset-offer/?offer_id=o3").text
    assert ('<option value="o3" selected>' in form, '"o4"' in form, '"o60"' in form) == (True, False, True)
    oldest = api.get("health")["arms"][-1]
    assert (oldest["offerId"], oldest["mean"], oldest["estimate"]) == ("o0", 0.9, None)

    api.patch("arms/o0", status="active")

    health = api.get("health")
    assert (health["best"]["offerId"], health["verdict"]["offerId"]) == ("o0", "o0")
