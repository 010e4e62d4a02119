import pytest

from models_app.db import sql
from models_app.models import StaleSecond
from tests.simulated import bandit


@pytest.mark.django_db
def test_two_inserts_with_the_same_text_both_keep_their_rows():
    model, writes = bandit(), sql.Writes()
    for second in (1, 2):
        writes.insert(StaleSecond, ("model_id", "second"), [(model.pk, second)])
    writes.run()
    assert sorted(StaleSecond.objects.values_list("second", flat=True)) == [1, 2]
