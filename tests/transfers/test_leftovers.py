"""While a file is worked on, no copy of it has a name, so a killed process can leave none behind."""

import io
import tempfile

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from models_app import jobs
from models_app.serving.score import score
from models_app.tasks import HANDLERS
from tests.logins import logged_in

LIST = "email\n" + "".join(f"c{n}@example.com\n" for n in range(20))


@pytest.fixture
def seen(folder, monkeypatch):
    """Every name in the working and temporary folders, at each batch that is scored or stored."""
    names = set()

    def looking(function):
        def look(*arguments, **options):
            names.update(path.name for path in folder.rglob("*"))
            return function(*arguments, **options)

        return look

    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr("models_app.transfers.assign.score", looking(score))
    monkeypatch.setattr(jobs, "_write_chunk", looking(jobs._write_chunk))
    return names


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.xlsx"])
def test_a_commands_output_has_no_name_until_it_is_whole(api, run, folder, seen, name):
    api.create()
    run("assign", LIST, "--output", name)
    assert seen == {"in.csv"}
    run("assign", LIST, "--output", name)
    assert {path.name for path in folder.iterdir()} == {"in.csv", name}


def test_an_upload_and_its_job_name_no_file(api, seen, settings):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = 0
    api.create()
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in LIST.split():
        book.active.append([line])
    book.save(file)
    editor = logged_in("editor")
    preview = editor.post(
        "/files/assign/", {"model": "m", "file": SimpleUploadedFile("l", file.getvalue())}
    ).url
    result = editor.post(preview, {"action": "confirm"}).url
    assert jobs.run_next_job(HANDLERS)
    assert (
        openpyxl.load_workbook(io.BytesIO(editor.get(result + "download/").getvalue())).active.max_row == 21
    )
    assert seen == set()
