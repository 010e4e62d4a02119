import pytest
from django.db import connection

from models_app.db import dialects, sql
from models_app.models import RefusedOutcome, StaleSecond
from tests.simulated import bandit


@pytest.mark.django_db
def test_two_inserts_with_the_same_text_both_keep_their_rows():
    model, writes = bandit(), sql.Writes()
    for second in (1, 2):
        writes.insert(StaleSecond, ("model_id", "second"), [(model.pk, second)])
    writes.run()
    assert sorted(StaleSecond.objects.values_list("second", flat=True)) == [1, 2]


@pytest.mark.django_db
@pytest.mark.parametrize("size", [1, 31, 32, 70])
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
    sql.insert(StaleSecond, ("model_id", "second"), [(model.pk, second) for second in range(50)])
    statement = "UPDATE models_app_stalesecond SET second = second + $bigint WHERE second AMONG $bigint"
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_indexscan = off")
        cursor.execute(f"EXPLAIN ANALYZE {dialects.postgresql_update_each(statement)}", ["[[100, [1, 2]]]"])
        (reading,) = (line for (line,) in cursor.fetchall() if "ProjectSet" in line)
    assert "loops=1)" in reading
    assert StaleSecond.objects.filter(second__gt=100).count() == 2
