from tests.support import Api

#: Clients generated from the schema of 0.1.0 name their classes after these.
PUBLISHED = """
    ArmChange ArmDocument ArmHealthDocument ArmPeriodDocument ArmState Beacon BeforeAndAfter BulkReceipts
    BulkReport BulkScoreRequest Config Counts DecisionDocument Decisions Erase Erased Error Explanation
    FindingDocument HealthDocument ItemError LiftDocument ModelBody ModelDocument ModelState NamedArm NewArm
    OutcomeDocument PeriodDocument Prior Problem Receipt RepairDocument Report ResetOffer Restore Retract
    RetractionDocument ScoreRequest Scored SnapshotDocument StateDocument TimeseriesDocument VerdictDocument
"""


def test_published_components_keep_their_names(db):
    schemas = Api().ok("GET", "schema")["components"]["schemas"]
    for name in PUBLISHED.split():
        assert schemas[name]["title"] == name


def test_every_operation_has_a_short_summary(db):
    for path, methods in Api().ok("GET", "schema")["paths"].items():
        assert all(0 < len(operation["summary"]) < 100 for operation in methods.values()), path


def test_every_example_works_as_it_is_given(api):
    operations = {
        operation["operationId"]: (method.upper(), path, operation)
        for path, methods in api.ok("GET", "schema")["paths"].items()
        for method, operation in methods.items()
    }

    def send(name, **ids):
        method, path, operation = operations.pop(name)
        given = {
            each["name"]: each["example"] for each in operation.get("parameters", ()) if "example" in each
        }
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        example = body and {field: ids.get(field, value) for field, value in body["example"].items()}
        return api.ok(method, path.format(**given, **ids), example)

    send("createModel")
    assert send("respond")["status"] == "recorded"
    assert send("respondBulk")["failed"] == 0
    send("beacon", recommendationId=send("score")["recommendationId"])
    send("restore", snapshotId=api.post("snapshots", "example")["id"])
    send("undoRepair", repairId=api.get("repairs", "example")["data"][0]["id"])
    for name in [name for name, (*_, operation) in operations.items() if "requestBody" in operation]:
        send(name)
