"""Quick versions of benchmarks/crashes.py."""

import shutil

import pytest

from tests.durability import backups, postgres
from tests.durability.drill import Drill, race_for_decisions
from tests.ready import ready_install
from tests.servers import POSTGRES_URL, Install
from tests.support import missing

pytestmark = pytest.mark.processes


@pytest.fixture
def install(tmp_path):
    with ready_install(tmp_path, SNAPSHOT_SECONDS=1) as install:
        yield install


def test_every_outcome_counts_once_through_kill_9_with_bulk_calls_and_the_worker(install):
    drill = Drill(install, 300, sweeps=True)
    drill.run(mishaps=[drill.kill], beside=[drill.send_in_bulk] * 2)
    figures = drill.audit()
    assert (figures["pulls"], figures["no reply"] > 0) == (300, True)


def test_two_web_processes_decide_once_and_store_each_outcome_once_while_resets_run(install):
    drill = Drill(install, 150, sweeps=True, workers=2)
    race_for_decisions(drill.api, 15)
    drill.run(beside=[drill.send_in_bulk, drill.reset])
    assert drill.audit()["stored"] == 150


@pytest.mark.skipif(not POSTGRES_URL, reason="runs with the PostgreSQL tests")
def test_every_outcome_counts_once_through_a_crash_of_postgresql(tmp_path):
    if not postgres.programs():
        missing("PostgreSQL's initdb is not installed")
    with postgres.OwnPostgres() as database, Install(tmp_path, DATABASE_URL=database.url) as install:
        drill = Drill(install, 300, sweeps=True)
        drill.run(mishaps=[database.crash_and_recover], beside=[drill.send_in_bulk])
        drill.await_sweeps()
        figures = drill.audit()
    assert (figures["pulls"], figures["503"] > 0, figures["no reply"]) == (300, True, 0)


def test_a_backup_taken_under_traffic_holds_everything_acknowledged_before_it(install):
    for tool in backups.tools(POSTGRES_URL):
        if not shutil.which(tool):
            missing(f"{tool} is not installed")
    assert backups.back_up_and_restore(Drill(install, 100), POSTGRES_URL)["pulls"] == 100
