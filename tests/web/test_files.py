import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from models_app.jobs import run_next_job
from models_app.models import AlgorithmModel, Decision, Job, JobChunk, User
from models_app.tasks import HANDLERS
from tests.logins import logged_in
from tests.tables.test_history import saved, workbook

TOTALS = "Ad,Sends,Clicks,Conversions\n<b>a</b>,100,30,3\nb,100,5,1\n"


@pytest.fixture
def editor(db):
    return logged_in("editor")


def upload(client, kind, text, **fields):
    file = SimpleUploadedFile("list.csv", text.encode())
    return client.post(f"/files/{kind}/", {"model": "m", "file": file, **fields})


def previewed(client, preview, **fields):
    assert "Reading the file" in client.get(preview, fields).text
    assert run_next_job(HANDLERS)
    return client.get(preview, fields)


def finish(client, preview, **fields):
    url = client.post(preview, {"action": "confirm", **fields}).url
    assert "Waiting for the worker" in client.get(url).text
    assert run_next_job(HANDLERS)
    return client.get(url)


def test_an_import_is_previewed_corrected_and_confirmed(editor, api):
    preview = upload(editor, "import", TOTALS).url
    assert "No worker is running" in editor.get(preview).text
    assert "Choose a column with “Reward column”" in previewed(editor, preview).text
    page = previewed(editor, preview, reward="Clicks").text
    assert "This will create m with 200 pulls" in page
    assert "<b>a</b>" not in page
    assert not AlgorithmModel.objects.exists()
    assert "Created m" in finish(editor, preview, reward="Conversions").text
    assert api.counts() == {"<b>a</b>": (100, 3), "b": (100, 1)}


def test_a_refused_run_can_be_retried(editor, api):
    api.create({"b": {"pulls": 1}})
    preview = upload(editor, "import", TOTALS).url
    refused = finish(editor, preview, reward="Clicks")
    assert "Use “Add”" in refused.text
    assert editor.get(refused.context["back"]).context["form"]["reward"].value() == "Clicks"
    assert "This will add" in previewed(editor, preview, reward="Clicks", mode="add").text
    assert api.counts() == {"b": (1, 0)}


def test_an_exported_model_is_imported_on_the_page(editor, api):
    api.create({"a": {"pulls": 4, "totalReward": 1}}, key="old", modelType="auto")
    export = editor.post("/files/export/", {"model": "old", "what": "model", "format": "csv"})
    assert export["Content-Disposition"] == 'attachment; filename="old-model.json"'
    finish(editor, upload(editor, "import", export.getvalue().decode()).url)
    assert (api.get()["modelType"], api.counts()) == ("auto", {"a": (4, 1)})


def test_confirming_a_list_twice_assigns_it_once(editor, api):
    api.create()
    preview = upload(editor, "assign", "email\nann\nbob\n").url
    editor.get(preview)
    assert not Decision.objects.exists()
    first, second = (finish(editor, preview).request["PATH_INFO"] + "download/" for _ in range(2))
    assert editor.get(first).getvalue() == editor.get(second).getvalue()
    assert Decision.objects.count() == 2


def test_a_newer_preview_takes_the_place_of_one_that_waits(editor):
    preview = upload(editor, "import", TOTALS).url
    for reward in ("Clicks", "Clicks", "Conversions"):
        editor.get(preview, {"reward": reward})
    assert Job.objects.get(state="queued").arguments["columns"] == {"reward": "Conversions"}


def test_another_sheet_brings_its_own_columns(editor):
    book = saved(
        workbook(May=[["Ad", "Sends", "Clicks"], ["a", 9, 1]], June=[["Arm", "Views", "Opens"], ["b", 7, 1]])
    )
    preview = editor.post("/files/import/", {"model": "m", "file": SimpleUploadedFile("b.xlsx", book)}).url
    previewed(editor, preview, sheet="May", reward="Clicks")
    page = previewed(editor, preview, sheet="June", reward="Clicks", table="May/").text
    assert "This will create m with 7 pulls" in page
    assert ('value="Opens"' in page, 'value="Clicks"' in page) == (True, False)


def test_a_replay_offers_a_new_wave(editor, api):
    api.create()
    preview = upload(editor, "assign", "email\nann\nbob\n").url
    finish(editor, preview)
    replay = previewed(editor, preview)
    assert "This is a replay" in replay.text
    editor.get(replay.context["new_wave"])
    assert run_next_job(HANDLERS)
    assert "This will assign 2 rows" in editor.get(replay.context["new_wave"]).text


def test_evaluate_lists_the_offers_of_a_model_or_a_log(editor, api):
    api.create(["left", "right"])
    assert '<option value="right">' in editor.get("/files/evaluate/?model=m").text
    log = upload(editor, "evaluate", "offer,click,propensity\na,1,0.5\nb,0,0.5\n", model="").url
    assert '<option value="offer:b">' in previewed(editor, log).text
    assert "Policy offer:b" in finish(editor, log, policy="offer:b").text


def test_only_an_editor_undoes_a_list_and_a_second_try_says_so(editor, api):
    api.create("a")
    api.score(customerId="ann")
    done = finish(editor, upload(editor, "respond", "email,clicked\nann,1\n").url)
    undo = f"/files/lists/{done.context['list'].pk}/undo/"
    assert logged_in("viewer").post(undo, {"action": "confirm"}).status_code == 403
    assert "Removed 1 outcome" in finish(editor, undo).text
    assert "undone already" in finish(editor, undo).text
    assert "This list was undone since" in editor.get(done.request["PATH_INFO"]).text


def test_a_viewer_can_evaluate_and_export_but_change_nothing(api):
    api.create("a")
    api.respond(api.score())
    viewer = logged_in("viewer")
    for kind in ("import", "assign", "respond"):
        assert upload(viewer, kind, TOTALS).status_code == 403
    assert not Job.objects.exists()
    result = viewer.post("/files/evaluate/", {"model": "m", "offer": "a"}).url
    run_next_job(HANDLERS)
    assert "cannot be trusted" in viewer.get(result).text
    log = upload(viewer, "evaluate", "offer,click,propensity\na,1,0.5\nb,0,0.5\n", model="").url
    assert "0.500000" in finish(viewer, log).text
    export = viewer.post("/files/export/", {"model": "m", "what": "decisions", "format": "json"})
    assert len(json.loads(export.getvalue())["decisions"]) == 1
    assert logged_in("client").get("/files/export/").status_code == 403
    assert Client().get("/files/export/").status_code == 302


def test_an_upload_belongs_to_its_user_while_they_have_the_role(editor):
    preview = upload(editor, "import", TOTALS).url
    assert logged_in("admin").get(preview).status_code == 404
    User.objects.filter(username="editor").update(role="viewer")
    assert editor.post(preview, {"action": "confirm", "reward": "Clicks"}).status_code == 403


def test_an_upload_needs_its_token_and_must_be_within_the_limit(editor):
    assert editor.post("/files/import/", CONTENT_LENGTH=str(300 * 2**20)).status_code == 413
    editor.handler.enforce_csrf_checks = True
    assert upload(editor, "import", TOTALS).status_code == 403
    assert not Job.objects.exists()


def test_a_file_that_is_no_table_says_so(editor):
    assert "not an XLSX workbook" in previewed(editor, upload(editor, "import", "PK\x03\x04").url).text


@pytest.mark.parametrize("format", ["csv", "json"])
@pytest.mark.parametrize("what", ["decisions", "outcomes"])
def test_a_large_export_is_made_by_the_worker(api, monkeypatch, format, what):
    api.create()
    for decision in api.score_many(3):
        api.respond(decision)
    viewer, wanted = logged_in("viewer"), {"model": "m", "what": what, "format": format}
    streamed = viewer.post("/files/export/", wanted).getvalue()
    monkeypatch.setattr("models_app.web.files.views.STREAMED_ROWS", 2)
    url = viewer.post("/files/export/", wanted).url
    assert run_next_job(HANDLERS)
    assert "Download the export" in viewer.get(url).text
    assert url in viewer.get("/files/").text
    download = viewer.get(url + "download/")
    assert download["Content-Encoding"] == "gzip"
    assert gzip.decompress(download.getvalue()) == streamed


def test_erasure_leaves_no_customer_id_in_stored_files(editor, api):
    api.create()
    preview = upload(editor, "assign", "email\nann@example.com\n").url
    assigned = finish(editor, preview).request["PATH_INFO"]
    finish(editor, upload(editor, "respond", "email,clicked\nbob@example.com,1\n").url)
    queued = editor.post(preview, {"action": "confirm", "wave": "two"}).url
    api.ok("POST", "customers/erase", {"customerIds": ["ann@example.com"]})
    assert [bytes(chunk.data) for chunk in JobChunk.objects.all()] == [b"email,clicked\nbob@example.com,1\n"]
    assert "ann@example.com" not in str(list(Job.objects.values()))
    assert "This run finished" in editor.get(assigned).text
    assert editor.get(assigned + "download/").status_code == 404
    assert run_next_job(HANDLERS)
    assert "The upload was deleted" in editor.get(queued).text


def test_an_upload_that_is_partly_deleted_is_not_read(editor, monkeypatch):
    monkeypatch.setattr("models_app.jobs.CHUNK_BYTES", 16)
    preview = upload(editor, "import", "offer,click\n" + "a,1\n" * 10).url
    url = editor.post(preview, {"action": "confirm"}).url
    JobChunk.objects.latest("id").delete()
    assert run_next_job(HANDLERS)
    assert "The upload was deleted" in editor.get(url).text
    assert not AlgorithmModel.objects.exists()


def test_a_stored_result_names_the_pages_fields_and_leaves_the_users_text_alone(editor):
    preview = upload(editor, "import", "Ad,Clicks\nall of --reward {pulls},1\n").url
    page = finish(editor, preview).text
    assert "If they are totals, set “Pulls column”." in page
    assert "all of --reward {pulls}&#x27; was taken as an offer" in page


def test_a_failed_job_names_the_pages_fields_and_leaves_the_users_text_alone(editor):
    page = finish(editor, upload(editor, "import", "Ad,Sends,Clicks\nx --add {add},1,2\n").url).text
    assert "x --add {add}&#x27; sums to 2" in page
    assert "check “Reward column” and “Pulls column”" in page


def test_every_question_is_on_the_page_at_once_and_stays_when_it_is_answered(editor):
    preview = upload(editor, "import", "Anzeige,Klicks,Käufe,Gesehen\n<b>a</b>,9,2,800\nb,7,1,900\n").url
    page = previewed(editor, preview).text
    assert "Still to answer: Pulls column, Reward column." in page
    assert ("<b>a</b>" in page, "&lt;b&gt;a&lt;/b&gt; · b" in page) == (False, True)
    page = previewed(editor, preview, pulls="Gesehen", reward="Klicks").text
    assert ("Still to answer" in page, "The rows may be totals" in page) == (False, True)


def test_a_wave_is_chosen_and_an_event_is_mapped_on_the_page(editor, api):
    api.create("a")
    for wave in ("May", "June"):
        finish(editor, upload(editor, "assign", "email\nann\nbob\ncy\n").url, wave=wave)
    preview = upload(editor, "respond", "email,event\nann,Engaged\n").url
    assert '<option value="Engaged=click">' in previewed(editor, preview).text
    assert '<option value="1">Wave 1 (May)' in previewed(editor, preview, map="Engaged=click").text
    finish(editor, preview, map="Engaged=click", wave="1")
    assert Decision.objects.get(reward=1) == Decision.objects.filter(customer_id="ann").earliest("id")
    assert '<td class="text">list.csv</td>' in logged_in("viewer").get("/files/").text


def test_a_colleague_opens_an_evaluation_and_sees_none_of_its_rows(editor):
    log = upload(editor, "evaluate", "Secret title\noffer,click,propensity\na,1,0.5\nb,0,0.5\n", model="").url
    own, colleague = finish(editor, log), logged_in("viewer")
    seen = colleague.get(own.request["PATH_INFO"]).text
    assert ("0.500000" in seen, "Secret title" in own.text, "Secret title" in seen) == (True, True, False)
    assert colleague.get(finish(editor, log, reward="offer").request["PATH_INFO"]).status_code == 404
    assert colleague.get(log).status_code == 404


def test_a_column_that_is_only_guessed_to_be_the_reward_can_be_ticked_as_a_feature(editor):
    preview = upload(editor, "import", "Offer,Stock,Aisle\na,400,3\nb,900,7\n").url
    assert ("Aisle", False) in previewed(editor, preview).context["form"].features()
