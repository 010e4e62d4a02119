import json

import pytest
from django.core.management import call_command

from models_app.models import Decision
from tests.recounting import differences


@pytest.fixture(autouse=True)
def folder(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("models_app.management.base.migrate", lambda say: None)
    for module in ("assign", "list_matching", "list_undo", "exports"):
        monkeypatch.setattr(f"models_app.transfers.{module}.BATCH", 7)
    monkeypatch.setattr("models_app.repairs.runner.BATCH", 7)
    yield tmp_path
    assert differences() == []


@pytest.fixture
def run(folder, capsys):
    """Runs a command with --json. `content` is saved as its FILE, and the model is m."""

    def run(command, content, *options, model="m"):
        (folder / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        call_command(command, "in.csv", "--model", model, "--json", *options)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def printed(capsys):
    def printed(*arguments):
        call_command(*arguments)
        return capsys.readouterr().out

    return printed


@pytest.fixture
def sent(api, run):
    """Assigns a, b, c and d, and gives a function for their rewards."""

    def sent(**config):
        api.create(**config)
        run("assign", "Email\n" + "".join(f"{name}@example.com\n" for name in "abcd"))
        return lambda: {d.customer_id[0]: d.reward for d in Decision.objects.filter(reward__gt=0)}

    return sent
