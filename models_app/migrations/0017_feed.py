"""The feed's tables, and entries for all that the ledger holds already. It is one transaction."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any, NamedTuple

import django.db.models.deletion
from django.db import migrations, models

import models_app.models.fields
from models_app.core import clock

DECISION, OUTCOME, REPAIR = range(3)
PAGE, ENTRY_SIZE = 20_000, 1000
BALANCE_REPAIRS = ("reset-offer", "reset-learning", "restore", "import")
DECISIONS = """SELECT REPLACE(CAST(t.id AS TEXT), '-', ''), model_id, decided_at, NULL
    FROM models_app_decision t WHERE t.id > %s ORDER BY t.id LIMIT %s"""
OUTCOMES = """SELECT REPLACE(CAST(t.id AS TEXT), '-', ''), model_id, received_at,
    CASE WHEN matched_by = 'new' THEN REPLACE(CAST(decision_id AS TEXT), '-', '') END
    FROM models_app_outcome t WHERE t.id > %s ORDER BY t.id LIMIT %s"""


class Event(NamedTuple):
    at: int
    kind: int
    model_id: int
    id: str


def ledger_events(connection: Any, query: str, kind: int) -> Iterator[Event]:
    last = "0" * 32
    while True:
        with connection.cursor() as cursor:
            cursor.execute(query, [last, PAGE])
            rows = cursor.fetchall()
        if not rows:
            return
        for id_, model_id, at, opened in rows:
            # A decision that an outcome opened is dated a moment after it, and must still come first.
            yield Event(max(at, clock.instant_of(opened)) if opened else at, kind, model_id, id_)
        last = rows[-1][0]


def past_repairs(apps: Any, alias: str) -> Iterator[tuple[Any, Any, str, int | None]]:
    """The time, model, action and subject of each. Those under way will be announced when they end."""
    audited = apps.get_model("models_app", "AuditEntry").objects.using(alias).select_related("model")
    for entry in audited.filter(action__in=BALANCE_REPAIRS, model__isnull=False):
        yield entry.at, entry.model, entry.action, None
    retractions = apps.get_model("models_app", "Retraction").objects.using(alias).select_related("model")
    for retraction in retractions.exclude(state="applying").iterator():
        yield retraction.created_at, retraction.model, "retraction", retraction.pk
        if retraction.state == "undone":
            yield retraction.undone_at, retraction.model, "undo-retraction", retraction.pk


def add_opening_balances(apps: Any, alias: str, repairs: list[Any]) -> None:
    """What each past repair set was not recorded, so a model's last one tells of the balances as they are."""
    by_time = sorted(repairs, key=lambda repair: repair.id)
    last = {repair.model_id: repair for repair in by_time if repair.action in BALANCE_REPAIRS}
    for arm in (
        apps.get_model("models_app", "Arm").objects.using(alias).filter(opening_pulls__gt=0).iterator()
    ):
        if arm.model_id in last:
            place = {"offerId": arm.offer_id, "epoch": arm.epoch, "restoredFromEpoch": None}
            balance = {"openingPulls": arm.opening_pulls, "openingReward": arm.opening_reward}
            last[arm.model_id].arms.append(place | balance)


def entries_of(events: Iterator[Event]) -> Iterator[tuple[int, int, int, bytes]]:
    """An entry holds at most a second of one model's decisions or outcomes, or one repair."""
    for _, stretch in groupby(
        events, lambda each: each.id if each.kind == REPAIR else each.at // clock.SECOND
    ):
        ids = defaultdict(list)
        for event in stretch:
            ids[event.kind, event.model_id].append(event.id)
        for (kind, model_id), its_ids in sorted(ids.items()):
            for start in range(0, len(its_ids), ENTRY_SIZE):
                part = its_ids[start : start + ENTRY_SIZE]
                yield model_id, kind, clock.instant_of(part[0]), bytes.fromhex("".join(part))


def store_entries(connection: Any, rows: list[tuple[int, int, int, bytes]]) -> None:
    table = "models_app_feedentry (model_id, kind, at, ids)"
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {table} VALUES (%s, %s, %s, %s)", rows)
            return
        with connection.wrap_database_errors, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def fill_feed(apps: Any, schema_editor: Any) -> None:
    connection, repair_event = schema_editor.connection, apps.get_model("models_app", "RepairEvent")
    repairs, repair_events = {}, []
    for moment, model, action, subject_id in past_repairs(apps, connection.alias):
        at = clock.to_micros(moment)
        (id_,) = clock.new_ids(at, 1)
        repairs[id_] = repair_event(
            id=id_,
            model=model,
            model_uid=model.uid,
            model_key=model.key,
            action=action,
            subject_id=subject_id,
        )
        repair_events.append(Event(at, REPAIR, model.pk, id_))
    add_opening_balances(apps, connection.alias, list(repairs.values()))
    entries = entries_of(
        heapq.merge(
            ledger_events(connection, DECISIONS, DECISION),
            ledger_events(connection, OUTCOMES, OUTCOME),
            sorted(repair_events),
        )
    )
    while rows := list(islice(entries, 2000)):
        store_entries(connection, rows)
    stored = apps.get_model("models_app", "FeedEntry").objects.using(connection.alias)
    for entry_id, ids in stored.filter(kind=REPAIR).values_list("id", "ids"):
        repairs[ids.hex()].entry_id = entry_id
    repair_event.objects.using(connection.alias).bulk_create(repairs.values(), batch_size=500)


def unchecked_model(related_name: str) -> models.ForeignKey:
    return models.ForeignKey(
        db_constraint=False,
        db_index=False,
        on_delete=django.db.models.deletion.DO_NOTHING,
        related_name=related_name,
        to="models_app.algorithmmodel",
    )


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0016_outcome_worth"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeedEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models_app.models.fields.InstantField(help_text="The time of its first event.")),
                ("kind", models.SmallIntegerField(choices=[(0, "Decision"), (1, "Outcome"), (2, "Repair")])),
                ("ids", models.BinaryField(help_text="Its events' ids in order, 16 bytes each.")),
                ("model", unchecked_model("feed_entries")),
            ],
            options={
                "indexes": [models.Index(fields=["model", "id"], name="feed_model")],
            },
        ),
        migrations.CreateModel(
            name="RepairEvent",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("entry_id", models.BigIntegerField()),
                ("model", unchecked_model("+")),
                ("model_uid", models.CharField(max_length=36)),
                ("model_key", models.CharField(max_length=255)),
                ("action", models.CharField(max_length=30)),
                (
                    "subject_id",
                    models.BigIntegerField(null=True, help_text="Of the repair, retraction or list."),
                ),
                (
                    "arms",
                    models.JSONField(
                        default=list, help_text="Those that it gave a new epoch or opening balance."
                    ),
                ),
                (
                    "decisions",
                    models.PositiveBigIntegerField(default=0, help_text="How many its batches hold."),
                ),
            ],
            options={
                "indexes": [
                    models.Index(name="repair_event_model", fields=["model", "entry_id"]),
                    models.Index(
                        name="repair_event_deleted", fields=["model_key"], condition=models.Q(action="delete")
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RepairedBatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        "models_app.algorithmmodel", models.CASCADE, related_name="+", db_index=False
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        "models_app.repairevent",
                        models.CASCADE,
                        null=True,
                        related_name="batches",
                        db_index=False,
                    ),
                ),
                ("action", models.CharField(max_length=30)),
                ("subject_id", models.BigIntegerField(null=True)),
                ("size", models.IntegerField()),
                (
                    "decisions",
                    models.JSONField(help_text="As it left them, for when their rows have been pruned."),
                ),
            ],
            options={
                "indexes": [
                    models.Index(name="repaired_batch_event", fields=["event", "id"]),
                    models.Index(name="repaired_batch_model", fields=["model", "event"]),
                ],
            },
        ),
        migrations.RunPython(fill_feed),
    ]
