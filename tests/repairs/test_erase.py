from django.apps import apps

from models_app.models import AuditEntry

WHO, SECRET = "ada@example.org", "likes-jazz"


def tables_holding(text):
    tables = apps.get_app_config("models_app").get_models()
    return {table.__name__ for table in tables if text in str(list(table.objects.values_list()))}


def leave_traces(api, model):
    api.create("a", key=model, stickySeconds=60)
    decision = api.score(model, customerId=WHO, attributes={"note": SECRET}, idempotencyKey=f"{WHO}-1")
    details = {name: {"note": SECRET} for name in ("context", "outcomeDetails", "attributes")}
    for _ in range(2):
        api.respond(decision, idempotencyKey=f"{WHO}-2", channelId=SECRET, **details)
    rejected = {"modelKey": model, "customerId": WHO, "offerId": "z", "idempotencyKey": WHO, "reward": 1}
    api.error("POST", "respond", rejected)
    api.respond(api.score(model, customerId="other", attributes={"note": "kept"}))
    return decision


def erase(api, **body):
    return api.ok("POST", "customers/erase", {"customerIds": [WHO], **body})


def test_nothing_of_the_customer_is_left_in_any_table_and_the_counts_stay(api):
    for model in ("m", "second"):
        leave_traces(api, model)
    api.post("retractions", "second", customerIds=[WHO, "nobody"])
    counts, holders = (api.counts(), api.counts("second")), tables_holding(WHO)

    preview = erase(api, dryRun=True)
    assert preview == {
        "decisions": 2,
        "outcomes": 2,
        "retractions": 1,
        "refusals": 4,
        "files": 0,
        "filesInUse": 0,
        "dryRun": True,
    }
    assert tables_holding(WHO) == holders != set()

    assert erase(api) == {**preview, "dryRun": False}
    assert tables_holding(WHO) == tables_holding(SECRET) == set()
    assert tables_holding("kept") == {"Decision"}
    assert (api.counts(), api.counts("second")) == counts
    assert api.get("retractions", "second")["data"][0]["customerIds"] == ["nobody"]
    assert AuditEntry.objects.get(action="erase").summary == "Erased 1 customer from 2 decisions."


def test_a_retraction_can_be_undone_after_its_customer_is_erased(api):
    leave_traces(api, "m")
    retraction = api.post("retractions", customerIds=[WHO])
    erase(api)
    api.ok("DELETE", f"algorithm-models/m/retractions/{retraction['id']}")
    assert api.counts() == {"a": (2, 2)}


def test_a_retry_after_an_erasure_is_a_duplicate_and_brings_nothing_back(api):
    decision = leave_traces(api, "m")
    erase(api)
    assert api.respond(decision, customerId=WHO, idempotencyKey=f"{WHO}-2")["status"] == "duplicate"
    api.score(customerId=WHO, idempotencyKey=f"{WHO}-1")
    assert tables_holding(WHO) == set()


def test_an_erased_decision_does_not_become_someone_elses(api):
    api.create("a")
    api.score(customerId=WHO)
    erase(api)
    assert api.respond(customerId="x", offerId="a", idempotencyKey="k")["matchedBy"] == "new"
