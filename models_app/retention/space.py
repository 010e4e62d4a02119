"""Vacuums PostgreSQL's tables, so that new rows reuse the space of pruned ones. SQLite needs no help."""

from django.db import connection

from models_app.models import Pruning

# Autovacuum wakes once a minute, which is too seldom where a table holds only a few minutes of traffic.
# Large tables are left to autovacuum: it comes often enough for them, and they would take long here.
_DUE = """SELECT relname FROM pg_stat_user_tables
    WHERE schemaname = current_schema() AND relname LIKE 'models\\_app\\_%'
    AND n_dead_tup > 50 + 0.05 * n_live_tup AND pg_total_relation_size(relid) < 256 * 2^20"""


def reclaim_space() -> None:
    if connection.vendor != "postgresql" or connection.in_atomic_block or not Pruning.objects.exists():
        return
    with connection.cursor() as cursor:
        cursor.execute(_DUE)
        if tables := ", ".join(connection.ops.quote_name(name) for (name,) in cursor.fetchall()):
            # Truncating would lock the table against score, only for it to grow again.
            cursor.execute(f"VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP true) {tables}")
