"""Keeps a SQLite copy of Kaireon's ledger current, by following the feed.

    export KAIREON_KEY=$(kaireon create_key warehouse --role viewer)
    python examples/warehouse.py copy.sqlite3
    sqlite3 copy.sqlite3 "SELECT * FROM counts"

Each page is stored in one transaction with its cursor, so the program can be stopped at any moment and
started again. The view `counts` has each offer's pulls and reward, as its model has them, less any counts
that `modelState` gave it.
"""

import argparse
import json
import os
import sqlite3
import sys
from contextlib import closing
from typing import Any

from kaireon.client import ApiError, Client

Json = dict[str, Any]

SCHEMA = """
CREATE TABLE IF NOT EXISTS feed (one INTEGER PRIMARY KEY CHECK (one = 1), cursor TEXT);
CREATE TABLE IF NOT EXISTS models (model_id TEXT PRIMARY KEY, model_key TEXT);
CREATE TABLE IF NOT EXISTS openings (
    model_id TEXT, offer_id TEXT, pulls INTEGER, reward REAL, PRIMARY KEY (model_id, offer_id));
CREATE TABLE IF NOT EXISTS decisions (
    id TEXT PRIMARY KEY, model_id TEXT, offer_id TEXT, decided_at TEXT, customer_id TEXT, attributes TEXT,
    propensity REAL, reward REAL, settled INTEGER, due_at TEXT, excluded TEXT, reset INTEGER, epoch INTEGER);
CREATE INDEX IF NOT EXISTS decisions_of_an_arm ON decisions (model_id, offer_id);
CREATE TABLE IF NOT EXISTS outcomes (
    id TEXT PRIMARY KEY, model_id TEXT, decision_id TEXT, received_at TEXT, name TEXT, worth REAL,
    reason TEXT);
CREATE TABLE IF NOT EXISTS measures (outcome_id TEXT, name TEXT, value REAL, PRIMARY KEY (outcome_id, name));
CREATE TRIGGER IF NOT EXISTS measures_go_with_their_outcome AFTER DELETE ON outcomes
    BEGIN DELETE FROM measures WHERE outcome_id = old.id; END;
CREATE TABLE IF NOT EXISTS repairs (id TEXT PRIMARY KEY, model_id TEXT, at TEXT, action TEXT);

-- Silence is no event: a decision that nobody answered becomes a pull when its time is due.
CREATE VIEW IF NOT EXISTS pulls AS
    SELECT * FROM decisions WHERE excluded IS NULL AND NOT reset
    AND (settled OR due_at <= strftime('%Y-%m-%dT%H:%M:%f', 'now'));
CREATE VIEW IF NOT EXISTS counts AS
    SELECT model_key, offer_id, SUM(pulls) AS pulls, SUM(reward) AS reward
    FROM (SELECT model_id, offer_id, 1 AS pulls, reward FROM pulls UNION ALL SELECT * FROM openings)
    JOIN models USING (model_id) GROUP BY model_id, offer_id;
"""
SET_STATE = """UPDATE decisions SET reward = :reward, settled = :settled, due_at = :dueAt,
    excluded = :excluded, reset = COALESCE(:reset, reset), epoch = COALESCE(:epoch, epoch) WHERE id = :id"""
OF_THE_ARM = "model_id = :modelId AND offer_id = :offerId AND epoch < :epoch"
RESTORED = "epoch >= :restoredFromEpoch"  # null, and so never true, unless the repair is an undo


def store_decision(copy: sqlite3.Connection, event: Json) -> None:
    """Takes a decision's event or an outcome's, which can name the customer of a decision that had none."""
    copy.execute(
        """INSERT INTO decisions (id, model_id, offer_id, decided_at, customer_id)
        VALUES (:recommendationId, :modelId, :offerId, :decidedAt, :customerId)
        ON CONFLICT (id) DO UPDATE SET customer_id = COALESCE(:customerId, customer_id)""",
        event,
    )
    copy.execute(SET_STATE, event["state"] | {"id": event["recommendationId"]})
    if event["type"] == "decision":
        chosen = (
            json.dumps(event["attributes"]) if event["attributes"] else None,
            event["propensity"],
            event["id"],
        )
        copy.execute("UPDATE decisions SET attributes = ?, propensity = ? WHERE id = ?", chosen)


def store_outcome(copy: sqlite3.Connection, event: Json) -> None:
    store_decision(copy, event)
    copy.execute(
        "INSERT INTO outcomes VALUES (:id, :modelId, :recommendationId, :at, :outcome, :worth, :reason)",
        event,
    )
    for name, value in (event["measures"] or {}).items():
        copy.execute("INSERT INTO measures VALUES (?, ?, ?)", [event["id"], name, value])


def store_repair(copy: sqlite3.Connection, event: Json, client: Client) -> None:
    copy.execute("INSERT INTO repairs VALUES (:id, :modelId, :at, :action)", event)
    for repaired in event["arms"]:
        arm = event | repaired
        copy.execute("REPLACE INTO openings VALUES (:modelId, :offerId, :openingPulls, :openingReward)", arm)
        copy.execute(
            f"UPDATE decisions SET epoch = :epoch, reset = 0 WHERE {OF_THE_ARM} AND {RESTORED}",
            arm,
        )
        copy.execute(f"UPDATE decisions SET reset = 1 WHERE {OF_THE_ARM} AND NOT reset", arm)
    for decision in client.repaired_decisions(event):
        id_ = decision["recommendationId"]
        copy.execute(SET_STATE, decision["state"] | {"id": id_})
        copy.executemany("DELETE FROM outcomes WHERE id = ?", zip(decision["removedInteractionIds"]))
        if event["action"] == "erase":
            copy.execute("UPDATE decisions SET customer_id = NULL, attributes = NULL WHERE id = ?", [id_])
    if event["action"] == "delete":
        for table in ("decisions", "outcomes", "openings", "models"):
            copy.execute(f"DELETE FROM {table} WHERE model_id = :modelId", event)


def update(copy: sqlite3.Connection, client: Client, **options: Any) -> None:
    """Stores what the copy has not seen. `options` are those of `Client.events`."""
    copy.executescript(SCHEMA)
    (cursor,) = copy.execute("SELECT MAX(cursor) FROM feed").fetchone()
    for page in client.events(after=cursor, **options):
        with copy:  # one transaction
            for event in page.events:
                copy.execute("REPLACE INTO models VALUES (:modelId, :modelKey)", event)
                if event["type"] == "decision":
                    store_decision(copy, event)
                elif event["type"] == "outcome":
                    store_outcome(copy, event)
                else:
                    store_repair(copy, event, client)
            copy.execute("REPLACE INTO feed VALUES (1, ?)", [page.cursor])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", help="the copy, which is made if it is missing")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--model", help="default: every model that the key reaches")
    parser.add_argument("--follow", type=float, metavar="SECONDS", help="keep going, and look this often")
    options = parser.parse_args()
    key = os.environ.get("KAIREON_KEY") or sys.exit("Set KAIREON_KEY to a viewer key.")
    with Client(options.url, key) as client, closing(sqlite3.connect(options.file)) as copy:
        try:
            update(copy, client, model=options.model, poll_seconds=options.follow)
        except ApiError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
