"""The OpenAPI page's examples. Each works as it stands, once that of `createModel` has been sent.

A beacon and a restore are the exceptions: they need an id from an earlier reply.
"""

from typing import Any

MODEL = "example"
#: By the name of a path's parameter.
PATH_EXAMPLES = {"id": MODEL, "offerId": "no-fee"}

_PURCHASE = {"modelKey": MODEL, "customerId": "c-17", "offerId": "travel", "outcome": "convert"}
#: By the name of the operation.
BODY_EXAMPLES: dict[str, dict[str, Any]] = {
    "createModel": {
        "key": MODEL,
        "name": "Home page banner",
        "config": {"beaconOutcomes": ["click"]},
        "modelState": {"arms": {"travel": {}, "cashback": {}, "no-fee": {}}},
    },
    "updateModel": {"config": {"stickySeconds": 3600}},
    "putModel": {"description": "Which card to show first."},
    "addArm": {"offerId": "student", "label": "Student card", "features": {"kind": "credit", "fee": 0}},
    "changeArm": {
        "label": "No annual fee",
        "audience": {"country": ["de", "at"], "basket": {"min": 50}},
        "limits": [{"of": "views", "max": 3, "seconds": 604800, "perCustomer": True}],
    },
    "retireArms": {"keep": ["travel", "cashback"], "dryRun": True},
    "score": {"customerId": "c-17", "offerIds": ["travel", "cashback"]},
    "scoreBulk": {"requests": [{"customerId": "c-18"}, {"customerId": "c-19"}]},
    "recommend": {"modelKey": MODEL, "customerId": "c-20", "limit": 2},
    "respond": {**_PURCHASE, "idempotencyKey": "order-1"},
    "respondBulk": {"outcomes": [{**_PURCHASE, "customerId": "c-18", "idempotencyKey": "order-2"}]},
    "beacon": {"recommendationId": "a recommendationId from score", "outcome": "click"},
    "evaluateFlag": {"context": {"targetingKey": "c-17", "device": "phone"}},
    "resetOffer": {"offerId": "travel", "prior": {"alpha": 22, "beta": 80}},
    "finishModel": {"offerId": "travel"},
    "restore": {"snapshotId": "an id from the list of snapshots"},
    "undoRepair": {"dryRun": True},
    "retract": {"customerIds": ["c-17"], "dryRun": True},
    "eraseCustomers": {"customerIds": ["c-17"], "dryRun": True},
}
