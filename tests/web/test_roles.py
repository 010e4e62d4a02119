"""An editor cannot destroy a model's record by its retention or an import, and can undo an import."""

import pytest

from models_app.jobs import run_next_job
from models_app.models import AlgorithmModel, User
from models_app.tasks import HANDLERS
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.support import Api, pass_time
from tests.web.pages import link_in, text_of
from tests.web.test_files import finish, previewed, upload

WEEK = 604_800
FIRST, SECOND = "offer,pulls,clicks\na,100,5\nb,100,9\n", "offer,pulls,clicks\na,10,1\nb,10,2\n"


@pytest.fixture
def editor(db):
    return logged_in("editor")


def save_retention(client, page, seconds):
    return client.post(page, fields_in(client.get(page).text) | {"retention_seconds": seconds / 86_400})


@pytest.mark.parametrize("stored", [None, 2 * WEEK])
@pytest.mark.parametrize("in_admin", [False, True])
def test_only_an_admin_shortens_the_retention_of_a_model_with_decisions(api, editor, stored, in_admin):
    api.create(retentionSeconds=stored)
    pk = AlgorithmModel.objects.get().pk
    page = f"/admin/models_app/algorithmmodel/{pk}/change/" if in_admin else "/models/m/settings/"
    assert "Only an admin can" not in text_of(editor.get(page))
    api.score()
    pass_time(WEEK + 60)
    assert "Only an admin can" in text_of(editor.get(page))

    refused = text_of(save_retention(editor, page, WEEK))
    assert "needs the role admin, and yours is editor" in refused
    assert "Delete them" not in refused
    assert api.get()["config"]["retentionSeconds"] == stored
    assert "Delete them" in text_of(save_retention(logged_in("admin"), page, WEEK))


def test_an_editor_sets_a_retention_before_the_first_decision_and_can_lengthen_it_after(api, editor):
    api.create()
    save_retention(editor, "/models/m/settings/", WEEK)
    api.score()
    save_retention(editor, "/models/m/settings/", 2 * WEEK)
    assert api.get()["config"]["retentionSeconds"] == 2 * WEEK
    typed = {"retention_seconds": WEEK, "attribution_seconds": WEEK}
    assert "needs the role admin" in editor.get("/models/m/settings/retention/", typed).text

    api.patch(config={"retentionSeconds": None})
    assert "Only an admin can set it" in text_of(editor.get("/models/m/settings/"))


@pytest.mark.parametrize("method", ["PATCH", "PUT"])
def test_the_api_holds_an_editor_to_the_same_rule(api, api_as, method):
    editor, path = api_as("editor"), "algorithm-models/m"

    def keeping(seconds):
        return {"config": {"retentionSeconds": seconds}}

    api.create()
    editor.ok(method, path, keeping(2 * WEEK))
    api.score()
    stale = editor.ok(method, path, editor.get())
    for longer in (3 * WEEK, None):
        editor.ok(method, path, keeping(longer))
        for body in (keeping(WEEK), stale):
            error = editor.error(method, path, body)
            assert (error["status"], error["code"]) == (403, "forbidden")
            assert "retentionSeconds" in error["message"]
        assert api.get()["config"]["retentionSeconds"] == longer
    assert api.ok(method, path, keeping(WEEK))["config"]["retentionSeconds"] == WEEK


def test_only_an_admin_replaces_counts_by_an_import(api, editor):
    assert "Created m" in finish(editor, upload(editor, "import", FIRST).url, mode="replace").text
    preview = upload(editor, "import", SECOND).url
    page = previewed(editor, preview).text
    assert "have an admin use “Replace”" in page
    assert 'value="replace"' not in page
    assert "needs the role admin, and yours is editor" in finish(editor, preview, mode="replace").text
    assert api.counts() == {"a": (100, 5), "b": (100, 9)}

    admin = logged_in("admin")
    finish(admin, upload(admin, "import", SECOND).url, mode="replace")
    assert api.counts() == {"a": (10, 1), "b": (10, 2)}


def test_a_queued_import_runs_with_the_role_that_its_owner_has_by_then(api):
    api.create({"a": {"pulls": 7}})
    admin = logged_in("admin")
    admin.post(upload(admin, "import", SECOND).url, {"action": "confirm", "mode": "replace"})
    User.objects.update(role="editor")
    assert run_next_job(HANDLERS)
    assert api.counts() == {"a": (7, 0)}


def test_an_editor_undoes_their_own_import(api, editor):
    api.create()
    undo = link_in(finish(editor, upload(editor, "import", FIRST).url), "Undo the import…")
    for page in ("/models/m/history/", "/admin/models_app/auditentry/"):
        assert undo in editor.get(page).text
    editor.post(undo, {"confirm": editor.get(undo).context["form"].fingerprint()})
    assert api.counts() == {"a": (0, 0), "b": (0, 0)}

    finish(editor, upload(editor, "import", FIRST).url)
    by_login = Api()
    by_login.client = editor
    undone = by_login.post(f"repairs/{api.get('repairs')['data'][0]['id']}/undo")
    assert undone["repair"]["status"] == "undone"


@pytest.mark.parametrize("what", ["another's import", "their reset", "their import as a viewer"])
def test_nothing_else_is_offered_to_them_or_undone(api, api_as, what):
    api.create({"a": {"pulls": 7}})
    user = logged_in("admin")
    owner = logged_in("editor") if what == "another's import" else user
    if what == "their reset":
        reset = "/models/m/reset-learning/"
        owner.post(reset, {"confirm": owner.get(reset).context["form"].fingerprint()})
    else:
        finish(owner, upload(owner, "import", FIRST).url, mode="add")
    User.objects.update(role="viewer" if "viewer" in what else "editor")
    counts, undo = api.counts(), f"repairs/{api.get('repairs')['data'][0]['id']}/undo"

    for page in ("/models/m/history/", "/admin/models_app/auditentry/"):
        assert undo not in user.get(page).text
    assert user.get(f"/models/m/{undo}/").status_code == user.post(f"/models/m/{undo}/").status_code == 403
    for body in ({}, {"dryRun": True}):
        error = api_as("editor").error("POST", f"algorithm-models/m/{undo}", body)
        assert (error["status"], "needs the role admin" in error["message"]) == (403, True)
    assert api.counts() == counts
