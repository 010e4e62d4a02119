"""The control group and the slots, on the pages and in the forms."""

import re

import pytest

from models_app.models import AlgorithmModel
from tests.admin.browsing import fields_in
from tests.logins import logged_in
from tests.refreshing import refresh_health
from tests.simulated import EVEN, serve
from tests.web.pages import MARKUP, text_of


@pytest.fixture
def admin(api):
    return logged_in("admin")


@pytest.mark.parametrize(
    ("rates", "sentence"),
    [
        ((0.1, 0.9), r"\+[\d.,]+% \+\d+ clicks \(95% sure: \+\d+ to \+\d+\)"),
        ((0.9, 0.1), r"−[\d.]+% −\d+ clicks \(95% sure: −\d+ to −\d+\)"),
        ((0.5, 0.5), r"Not clear yet 95% sure: −\d+ to \+\d+ clicks"),
        ((0, 0), "Not known yet"),
    ],
)
def test_the_summary_gives_what_the_bandit_earned_over_the_control(api, admin, rates, sentence):
    api.create("ab", control={"offerId": "a", "share": 0.4}, **EVEN)
    serve(model := AlgorithmModel.objects.get(), dict(zip("ab", rates, strict=True)), 800)
    refresh_health(model)
    text = text_of(admin.get("/models/m/"))
    assert re.search(f"Gain over always showing a {sentence}.* The control group is 40.0% of visitors", text)
    assert " over always showing a " in text_of(admin.get("/"))


def test_a_control_offer_that_cannot_be_served_is_pointed_out_as_text(api, admin):
    api.create({MARKUP: {"status": "retired"}, "b": {}}, control={"offerId": MARKUP})
    page = admin.get("/models/m/")
    assert f"Nobody is held out: the control offer {MARKUP} cannot be served" in text_of(page)
    assert MARKUP not in page.text + admin.get("/").text


def test_the_forms_set_change_and_remove_the_control(api, admin):
    def submit(path, **values):
        return admin.post(path, fields_in(admin.get(path).text) | values)

    assert "is not an arm" in text_of(submit("/new/", key="m", offers="a\nb", control="x"))
    submit("/new/", key="m", offers="a\nb", control="a")
    assert api.get()["config"]["control"] == {"offerId": "a", "share": 0.1}
    in_admin = f"/admin/models_app/algorithmmodel/{AlgorithmModel.objects.get().pk}/change/"
    for path, values, control in [
        ("/models/m/settings/", {"control_share": "25"}, {"offerId": "a", "share": 0.25}),
        ("/models/m/settings/", {"control_share": "500"}, {"offerId": "a", "share": 0.25}),
        (in_admin, {"control": "b"}, {"offerId": "b", "share": 0.25}),
        ("/models/m/settings/", {"control": ""}, None),
    ]:
        submit(path, **values)
        assert api.get()["config"]["control"] == control


def test_a_finished_models_result_has_the_gain_over_the_control(api, admin):
    api.create("ab", control={"offerId": "a", "share": 0.4}, **EVEN)
    serve(model := AlgorithmModel.objects.get(), {"a": 0.1, "b": 0.9}, 800)
    refresh_health(model)
    api.post("finish")
    result = text_of(admin.get("/models/m/")).partition(" Result ")[2]
    assert re.search(r"Against always showing a, that is \+\d+ clicks", result)
