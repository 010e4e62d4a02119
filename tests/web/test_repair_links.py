import pytest

from models_app.core.inference.findings import Repair
from models_app.models import ABILITIES, AlgorithmModel
from models_app.web.repair_links import repair_link
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.web.pages import text_of


def opened(repair):
    return logged_in("admin").get(repair_link(AlgorithmModel.objects.get(), repair, ABILITIES["admin"]).url)


@pytest.mark.parametrize(
    ("action", "values", "button"),
    [("bring_back", {"offerId": "b"}, "Bring back the arm"), ("reset_learning", {}, "Reset every arm")],
)
def test_a_findings_button_opens_its_confirmation(api, action, values, button):
    api.create({"b": {"status": "retired"}})
    assert button in text_of(opened(Repair(action, "", values)))


def test_the_button_for_an_outlier_previews_that_one_decision(api):
    api.create(rewardType="continuous")
    giant, _ = api.score_many(2)
    api.respond(giant, reward=1e6)
    repair = Repair("retract", "", {"recommendationIds": [giant["recommendationId"]]})
    assert "Retract 1 decision" in text_of(opened(repair))


def test_the_button_for_ignored_amounts_starts_a_revenue_model(api):
    api.create()
    assert fields_in(opened(Repair("new_model", "", {"goal": "revenue"})).text)["reward_type"] == "continuous"
