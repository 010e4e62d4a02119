from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, connections

from models_app.db import dialects, sql
from models_app.models import Decision, RefusedOutcome
from models_app.models.due import Due
from models_app.serving.group_commit import CommitThread
from tests.simulated import bandit


@pytest.mark.django_db
def test_two_inserts_with_the_same_text_both_keep_their_rows():
    model, writes = bandit(), sql.Writes()
    for second in (1, 2):
        writes.insert(Due, ("model_id", "at", "made_at", "second"), [(model.pk, 0, 0, second)])
    writes.run()
    assert sorted(Due.objects.exclude(second=None).values_list("second", flat=True)) == [1, 2]


@pytest.mark.django_db
@pytest.mark.parametrize("size", [1, 31, 32, 70, 530])
def test_rows_are_stored_whole_whichever_columns_they_share(size):
    model = bandit()
    rows = [(model.pk, n, "x" if n in (0, size - 1) else f'"{n}\\%s\n', None, "?") for n in range(size)]
    columns = ("model_id", "received_at", "status", "code", "message")
    sql.insert(RefusedOutcome, columns, rows)
    assert sql.select(f"SELECT {', '.join(columns)} FROM models_app_bounce ORDER BY id") == rows


@pytest.mark.django_db
def test_postgresql_reads_an_updates_list_once_even_if_it_scans_the_table():
    if connection.vendor != "postgresql":
        pytest.skip("It is about PostgreSQL's plans.")
    model = bandit()
    sql.insert(
        Due, ("model_id", "at", "made_at", "second"), [(model.pk, 0, 0, second) for second in range(50)]
    )
    statement = "UPDATE models_app_due SET second = second + $bigint WHERE second AMONG $bigint"
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_indexscan = off")
        cursor.execute(f"EXPLAIN ANALYZE {dialects.postgresql_update_each(statement)}", ["[[100, [1, 2]]]"])
        (reading,) = (line for (line,) in cursor.fetchall() if "ProjectSet" in line)
    assert "loops=1)" in reading
    assert Due.objects.filter(second__gt=100).count() == 2


@pytest.mark.django_db
def test_long_columns_of_every_type_are_stored_exactly():
    model = bandit()
    numbers = [0.1, 1 / 3, 5e-324, 1e308, -2.5]
    rows = [
        (
            f"{n << 120 | n:032x}",
            model.pk,
            -(2**62) + n,
            n - 9,
            numbers[n % 5],
            n % 2 == 0,
            n / 7 if n else None,
        )
        for n in range(40)
    ]
    columns = ("id", "model_id", "due_at", "epoch", "reward", "answered", "score")
    flags = dict.fromkeys(("paused", "joinable", "claimable", "impressed", "settled", "not_presented"), False)
    writes = sql.Writes()
    writes.insert(Decision, columns, rows, same={**flags, "arm_id": 1, "retractions": 0})
    writes.run()
    stored = sql.select(f"SELECT HEX(id), {', '.join(columns[1:])} FROM models_app_decision ORDER BY id")
    Decision.objects.all().delete()
    assert stored == rows


@pytest.mark.django_db
def test_only_a_commit_threads_connection_is_tuned():
    question = "PRAGMA temp_store" if connection.vendor == "sqlite" else "SHOW plan_cache_mode"

    def ask():
        with closing(connections["default"]) as own, own.cursor() as cursor:
            cursor.execute(question)
            return cursor.fetchone()[0]

    with ThreadPoolExecutor(1) as other, CommitThread().executor as commits:
        answers = [thread.submit(ask).result() for thread in (other, commits)]
    assert answers in ([0, 2], ["auto", "force_generic_plan"])
