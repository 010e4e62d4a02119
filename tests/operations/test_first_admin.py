"""The first admin's password is shown on a terminal, and nowhere that a log would keep it."""

import pytest
from django.core.management.base import CommandError

from kaireon.runtime.first_admin import create_first_admin
from models_app.models import User


@pytest.fixture
def saved(db, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return tmp_path / "admin_password"


def test_a_terminal_gets_it_once_and_no_file_does(saved, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    password = create_first_admin()
    assert create_first_admin() is None
    admin = User.objects.get()
    assert (admin.username, admin.role, admin.check_password(password)) == ("admin", "admin", True)
    assert len(password) >= 16
    assert not saved.exists()


def test_other_output_gets_the_name_of_a_private_file(saved, capsys):
    saved.write_text("from an earlier database")
    saved.chmod(0o644)
    assert create_first_admin() == f"in the file {saved}"
    assert User.objects.get().check_password(saved.read_text().strip())
    assert saved.stat().st_mode & 0o777 == 0o600


def test_no_admin_is_made_whose_password_cannot_be_saved(saved, capsys):
    saved.mkdir()
    with pytest.raises(CommandError, match="Cannot save the admin password"):
        create_first_admin()
    assert not User.objects.exists()


def test_a_chosen_one_is_neither_shown_nor_saved(saved, monkeypatch):
    monkeypatch.setenv("KAIREON_ADMIN_PASSWORD", "my own choice")
    assert create_first_admin() == "the one in KAIREON_ADMIN_PASSWORD"
    assert User.objects.get().check_password("my own choice")
    assert not saved.exists()
