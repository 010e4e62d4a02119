"""The backup steps of docs/guarantees.md, tried under traffic."""

import shutil
import subprocess

from tests.durability.drill import PLAIN, check_verify
from tests.feed.readers import Reader
from tests.servers import Install, new_database


def tools(database_url):
    return ["pg_dump", "pg_restore"] if database_url else ["sqlite3"]


def _run(*command):
    subprocess.run(command, check=True, timeout=600)


def back_up_and_restore(drill, server_url):
    """Takes a backup half-way, moves to it at the end, and sends everything again. Gives what it held."""
    original, acknowledged = drill.install, set()
    backup, source_url = original.folder / "backup", original.env["KAIREON_DATABASE_URL"]

    early, late = Reader(drill.api, limit=1000), Reader(drill.api, limit=1000)

    def back_up():
        early.rest()
        acknowledged.update(got[0]["interactionId"] for got in list(drill.receipts.values()) if got)
        if source_url:
            _run("pg_dump", "--format=custom", f"--file={backup}", source_url)
        else:
            _run(
                "sqlite3",
                "-readonly",
                original.folder / "data" / "kaireon.sqlite3",
                f"VACUUM INTO '{backup}'",
            )

    drill.run(mishaps=[back_up])
    drill.audit()
    drill.api.score(PLAIN)  # so that the backup lacks something, however late it was taken
    late.rest()
    drill.server.kill()
    with new_database(server_url) as url, Install(original.folder / "restored", DATABASE_URL=url) as restored:
        if url:
            _run("pg_restore", "--no-owner", "--single-transaction", f"--dbname={url}", backup)
        else:
            (restored.folder / "data").mkdir(mode=0o700)
            shutil.copy(backup, restored.folder / "data" / "kaireon.sqlite3")
        check_verify(restored)
        drill.install, drill.server = restored, restored.serve(port=drill.server.port)
        held = {outcome["interactionId"] for outcome in drill.stored_outcomes()}
        assert held >= acknowledged != set()
        early.rest()
        drill.receipts.clear()
        drill.plain_ids.clear()
        drill.lists.clear()
        drill.run()
        assert late.refusal() == (410, "cursor_unknown")  # even now that new entries may have passed it
        return {**drill.audit(), "acknowledged before the backup": len(acknowledged), "in it": len(held)}
