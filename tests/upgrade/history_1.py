"""The simulated traffic and repairs that release 0.1.0 writes into the format 1 fixture.

Every Kaireon module named here is that release's, so these imports stay as they are when today's modules
move. They are inside functions, because pytest imports this file with today's code.
"""

import random
from datetime import UTC, datetime

HOUR, DAY = 3600, 86_400
#: The history is this old when its figures are read, so none of them rests on "the last 24 hours".
START = -40 * DAY
#: The longest window that a model accepts: 31 years.
LONGEST = 10**9
PASSWORD = "a password from the release"
RATES = {"a": 0.1, "b": 0.5, "c": 0.25}
MODELS = {
    "greedy": ("epsilon_greedy", {"epsilon": 0.5, "outcomeRewards": {"signup": 0.5}}),
    "thompson": ("thompson_bandit", {"beaconOutcomes": ["click"]}),
    "auto": ("auto", {"minEpsilon": 0.2}),
    "revenue": ("thompson_bandit", {"rewardType": "continuous"}),
}


def create_access():
    from models_app.services import keys, schema, users

    schema.agree_on_secret("the secret of a test fixture")
    keys.create_first_admin(PASSWORD)
    for role in ("editor", "viewer"):
        users.create_user(username=role, role=role, password=PASSWORD, actor="admin")
    made = {
        role: keys.create_key(name=role, role=role, actor="admin") for role in ("admin", "viewer", "client")
    }
    far_off = datetime(2200, 1, 1, tzinfo=UTC)
    made["expiring"] = keys.create_key(name="expiring", role="viewer", actor="admin", expires_at=far_off)
    made["revoked"] = keys.create_key(name="revoked", role="admin", actor="admin")
    keys.revoke_key(key=made["revoked"][0], actor="admin")
    return {name: secret for name, (_, secret) in made.items()}


def create_models(api):
    arms = {"a": {"pulls": 20, "totalReward": 2}, "b": {"label": "Café ☕"}, "c": {}}
    for key, (model_type, config) in MODELS.items():
        priors = {"c": {"prior": {"alpha": 2, "beta": 6}}} if key != "revenue" else {}
        api.create(arms | priors, key, model_type, attributionSeconds=LONGEST, **config)
    api.create("ab", "sticky", stickySeconds=LONGEST, attributionSeconds=LONGEST, rewardWaitSeconds=None)
    api.create("ab", "silent")


def play_hour(api, chance, hour):
    from models_app.services.snapshots import snapshot_changed_models

    from tests.support import wait_out_silence

    for key in MODELS:
        for number in range(12):
            decision = api.score(key, customerId=f"customer-{hour}-{number}", attributes={"hour": hour})
            if chance.random() < RATES[decision["offerId"]]:
                amount = {"reward": round(chance.uniform(5, 80), 2)} if key == "revenue" else {}
                api.respond(decision, "convert" if amount else "click", **amount)
    wait_out_silence()
    snapshot_changed_models()


def write_history(api):
    """Six hours of traffic over two days, with repairs between them."""
    from models_app.core import clock

    chance = random.Random(1)
    for hour in (0, 1, 2, 24, 25, 26):
        with clock.shifted(hour * HOUR):
            play_hour(api, chance, hour)
        with clock.shifted(hour * HOUR + 60):
            if hour == 0:
                snapshot = api.post("snapshots", "auto")
                api.post("reset-learning", "revenue")
            if hour == 1:
                api.post("reset-offer", "thompson", offerId="a", prior={"alpha": 3, "beta": 9})
                api.post("restore", "auto", snapshotId=snapshot["id"])
    with clock.shifted(27 * HOUR):
        api.patch("arms/a", "auto", status="retired")
        api.ok("POST", "customers/erase", {"customerIds": ["customer-2-0"]})


def leave_unfinished_business(api):
    """What the test carries on with after the upgrade."""
    from tests.support import wait_out_silence

    answered = api.score("greedy", customerId="twice", idempotencyKey="first-visit")
    api.respond(answered)
    assert api.respond(answered)["status"] == "duplicate"
    mistyped = {"recommendationId": answered["recommendationId"], "outcome": "clik"}
    assert api.error("POST", "respond", mistyped)["code"] == "unknown_outcome"
    unanswered = api.score("thompson", customerId="slow")
    for decision in api.score_many(5, "greedy", customerId="robot"):
        api.respond(decision)
    wait_out_silence()

    undone = api.post("retractions", "greedy", offerIds=["b"])
    api.ok("DELETE", f"algorithm-models/greedy/retractions/{undone['id']}")
    counts = api.counts("greedy")
    retraction = api.post("retractions", "greedy", customerIds=["robot"])
    api.score_many(3, "silent", offerIds=["a"])
    return {
        "answered": answered,
        "unanswered": unanswered,
        "sticky": api.score("sticky", customerId="regular"),
        "retraction": {"id": retraction["id"], "countsBefore": counts},
    }


def queue_jobs():
    """Runs one import, and leaves another waiting beside both kinds of lab job. Gives their pages."""
    from django.core.files.uploadedfile import SimpleUploadedFile
    from django.http import QueryDict
    from models_app.services.jobs import run_next_job
    from models_app.services.lab import start_comparison

    from models_app.models import Job
    from models_app.web.lab.forms import CompareForm
    from tests.logins import logged_in

    browser = logged_in("editor")

    def start_import(model):
        file = SimpleUploadedFile("totals.csv", b"Offer,Sends,Clicks\na,100,30\nb,200,5\n")
        preview = browser.post("/files/import/", {"model": model, "file": file}).url
        return browser.post(preview, {"action": "confirm"}).url

    pages = {"finished import": start_import("imported")}
    assert run_next_job()
    pages["import"] = start_import("queued")
    pages["advice"] = browser.post("/lab/advisor/imported/", {"decisions": 1000, "delay": 500}).url
    # The page would run so short a comparison at once, and not as a job.
    query = "policies=auto&environment=bernoulli&arms=3&steps=20&runs=5&delay=1&seed=0"
    form = CompareForm(QueryDict(query))
    assert form.is_valid(), form.errors
    job = start_comparison(request=form.request, query=query, actor=Job.objects.first().actor)
    pages["comparison"] = f"/lab/compare/{job.pk}/"
    browser.logout()
    return pages


def read_figures(api):
    """The reply to every GET, by its path."""
    figures = {"algorithm-models": api.ok("GET", "algorithm-models")}
    for model in figures["algorithm-models"]["data"]:
        lists = (f"{name}?limit=100" for name in ("decisions", "snapshots", "retractions"))
        for page in ("", "health", "timeseries", *lists):
            path = f"algorithm-models/{model['key']}/{page}"
            figures[path] = api.ok("GET", path)
            assert not figures[path].get("pagination", {}).get("hasMore"), path
    return figures


def fill_database(dump):
    """Gives the dump, and what the release said about it."""
    from models_app.services.insight import refresh_insight
    from models_app.services.schema import migrate

    from models_app.core import clock
    from models_app.models import AlgorithmModel
    from tests.support import Api

    migrate()
    keys = create_access()
    api = Api(keys["admin"])
    with clock.shifted(START):
        create_models(api)
        write_history(api)
    with clock.shifted(START + 28 * HOUR):
        facts = leave_unfinished_business(api)
        jobs = queue_jobs()
    with clock.shifted(START + 29 * HOUR):
        for model in AlgorithmModel.objects.all():
            refresh_insight(model)
    facts |= {"password": PASSWORD, "keys": keys, "jobs": jobs, "figures": read_figures(api)}
    return dump(), facts
