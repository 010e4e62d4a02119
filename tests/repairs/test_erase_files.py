"""Erasure deletes the stored files that hold the customer, and no others."""

import gzip
import io

import pytest
from openpyxl import Workbook

from models_app.jobs import create_job, write_file
from models_app.models import Job, JobChunk
from models_app.repairs import stored_files

WHO = 'José "J" & co'
TABLE = 'customer,city\nann,Köln\n"José ""J"" & co",Málaga\n'


def workbook(*cells):
    book, file = Workbook(), io.BytesIO()
    hidden = book.create_sheet()
    hidden.sheet_state = "hidden"
    hidden.append(cells)
    book.save(file)
    return file.getvalue()


def stored(content):
    job = create_job(actor="test", arguments={"kind": "assign"})
    write_file(job, "upload", [content])
    return job


def erase(api, *ids, **body):
    return api.ok("POST", "customers/erase", {"customerIds": ids, **body})


@pytest.mark.parametrize(
    "content",
    [
        *(TABLE.encode(encoding) for encoding in ("utf-8", "utf-16", "cp1252")),
        TABLE.replace("é", "e\u0301").encode(),
        gzip.compress(TABLE.encode()),
        b'{"customerId": "Jos\\u00e9 \\"J\\" & co"}',
        workbook("ann", WHO),
        b"\xd0\xcf\x11\xe0 " + WHO.encode(),
    ],
    ids=["utf-8", "utf-16", "cp1252", "split accents", "gzip", "json", "xlsx", "refused"],
)
@pytest.mark.parametrize("others", [0, 60])
def test_a_file_in_any_form_goes_only_if_it_holds_the_customer(api, monkeypatch, content, others):
    monkeypatch.setattr(stored_files, "BLOCK", 4096)
    stored(content)
    kept, nobody = stored(b"customer\nbob\n"), [f"nobody-{n}" for n in range(others)]
    assert erase(api, "nobody", *nobody)["files"] == 0
    assert (erase(api, WHO, *nobody, dryRun=True)["files"], JobChunk.objects.count()) == (1, 2)
    assert (erase(api, WHO, *nobody)["files"], JobChunk.objects.get().job) == (1, kept)


def test_an_id_inside_a_longer_one_is_not_held(api):
    stored(b"customer\nc-10\nx.c-1\nc-1@example.org\n71.5\n")
    stored(workbook("a", "b", "c", 72))  # above 59, since a workbook also holds the minute when it was saved
    assert [erase(api, id_, dryRun=True)["files"] for id_ in ("c-1", 71, 2, 72)] == [0, 0, 0, 1]


def test_a_running_job_keeps_its_upload_and_the_reply_says_so(api):
    upload = stored(b"customer\nbob\n")
    Job.objects.create(state="running", arguments={"kind": "assign", "upload": str(upload.pk)})
    erased = erase(api, "bob")
    assert (erased["files"], erased["filesInUse"], JobChunk.objects.count()) == (0, 1, 1)
