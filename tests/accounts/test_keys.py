from datetime import UTC, datetime

import pytest

from models_app.accounts.keys import create_key, revoke_key
from models_app.errors import Invalid
from models_app.models import ApiKey, AuditEntry

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "bad",
    [{"name": " "}, {"name": "a\0"}, {"role": "root"}, {"expires_at": datetime(2020, 1, 1, tzinfo=UTC)}],
)
def test_a_key_that_could_not_be_used_is_not_issued(bad):
    with pytest.raises(Invalid):
        create_key(**{"name": "app", "role": "client", "actor": "tests", **bad})
    assert not ApiKey.objects.exists()


def test_issuing_and_revoking_are_audited_once_and_without_the_secret():
    key, secret = create_key(name="app", role="client", actor="tests")
    for _ in range(2):
        revoke_key(key=key, actor="tests")
    entries = list(AuditEntry.objects.order_by("id"))
    assert [entry.action for entry in entries] == ["create-key", "revoke-key"]
    assert not any(secret[10:] in entry.summary for entry in entries)
