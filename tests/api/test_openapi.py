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
