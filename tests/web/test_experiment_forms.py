"""A fixed split's weights, releasing a withheld arm, and trying and adopting a challenger."""

import pytest

from models_app.core.inference.findings import Repair
from models_app.models import ABILITIES, AlgorithmModel, Arm
from models_app.web.repair_links import repair_link
from tests.admin.browsing import Visitor, fields_in
from tests.web.pages import link_in

SETTINGS, WEIGHTS = "/models/m/settings/", "/models/m/weights/"
GUARDED = {"unsubscribe": {"guardrail": {"maxWorse": 0.5}}}


@pytest.fixture
def page(db):
    return Visitor("editor")


def pk(offer):
    return Arm.objects.get(offer_id=offer).pk


def weights():
    return dict(Arm.objects.values_list("offer_id", "weight"))


def in_admin():
    return f"/admin/models_app/algorithmmodel/{AlgorithmModel.objects.get().pk}/change/"


def test_weights_are_previewed_with_their_shares(api, page):
    api.create("ab", modelType="fixed_split")
    assert "50.0% of the split" in page.open(WEIGHTS).text
    assert "Nothing: these are the weights" in page.press().text
    assert "required" in page.press(**{f"weight_{pk('a')}": ""}).text
    assert "75.0% of the split" in page.press(**{f"weight_{pk('a')}": "3"}).text
    assert weights() == {"a": 1, "b": 1}

    api.patch(modelState={"arms": {"b": {"weight": 2}, "c": {"weight": 4}}})
    assert "Nothing was changed" in page.confirm().text
    assert "The weights are saved" in page.confirm().text
    assert weights() == {"a": 3, "b": 2, "c": 4}


def test_a_weight_is_edited_with_its_arm(api, page):
    api.create("ab", modelType="fixed_split")
    page.open("/models/m/offer/", offer_id="a").press(weight="0")
    page.open(in_admin()).press(**{f"arm-{pk('b')}-weight": "2.5"})
    page.open("/models/m/add-arm/").press(offer_id="c", weight="4")
    assert weights() == {"a": 0, "b": 2.5, "c": 4}


def test_what_a_policy_ignores_is_refused(api, page):
    api.create(modelType="auto")
    assert "Auto does not use weights" in page.open(WEIGHTS).text
    assert (
        "Fixed split does not use this"
        in page.open(SETTINGS).press(model_type="fixed_split", min_epsilon="0.2").text
    )


@pytest.mark.parametrize("from_admin", [False, True])
def test_an_editor_releases_an_arm_after_a_preview(api, page, from_admin):
    api.create({"a": {}, "b": {"withheldBy": "unsubscribe"}}, metrics=GUARDED)
    link = repair_link(
        AlgorithmModel.objects.get(), Repair("release", "", {"offerId": "b"}), ABILITIES["editor"]
    )
    address = link_in(page.open(in_admin()).response, "Release") if from_admin else link.url

    assert Visitor("viewer").client.get(address).status_code == 403
    assert "no more than 50% worse than the baseline" in page.open(address).text
    assert Arm.objects.get(offer_id="b").withheld_by
    assert "is released." in page.confirm().text
    assert not Arm.objects.get(offer_id="b").withheld_by
    assert "is not withheld" in page.open(address).text


def test_no_other_form_releases_an_arm(api, page):
    retired = {"withheldBy": "unsubscribe", "status": "retired"}
    api.create({"a": {}, "b": retired, "c": retired}, metrics=GUARDED)

    assert (
        "still cannot be served, since a guardrail" in page.open("/models/m/bring-back/", offer_id="b").text
    )
    assert "but is not served, since a guardrail withholds it" in page.confirm().text
    page.open("/models/m/offer/", offer_id="b").press(label="B")
    page.open(in_admin()).press(**{f"arm-{pk('c')}-status": "active"})

    assert [arm.availability for arm in Arm.objects.all()] == ["active", "withheld", "withheld"]


def test_a_proposed_policy_is_tried_as_a_challenger_and_then_adopted(api, page):
    api.create(minEpsilon=0.05, control={"offerId": "a", "share": 0.3})
    repair = Repair("config", "", {"modelType": "auto", "personalizeBy": ["device"]})
    page.open(repair_link(AlgorithmModel.objects.get(), repair, ABILITIES["editor"]).url)
    page.open(link_in(page.response, "Try it on a share of the traffic"))
    assert "Control offer: a → blank" in page.text
    assert "Challenger: blank → Auto" in page.text

    page.press()
    policy = {"modelType": "auto", "minEpsilon": 0.05, "personalizeBy": ["device"]}
    assert api.get()["config"]["control"] == {"policy": policy, "share": 0.3}
    assert "Nothing had changed" in page.open(SETTINGS).press().text
    page.open(SETTINGS).press(control_share="50")
    assert (api.get()["modelType"], api.get()["config"]["control"]["policy"]) == ("epsilon_greedy", policy)

    assert "Policy: Eps-greedy → Auto" in page.open("/models/m/adopt-challenger/").text
    page.confirm()
    model = api.get()
    assert (model["modelType"], model["config"]["personalizeBy"]) == ("auto", ["device"])
    assert model["config"]["control"] is None
    assert "has no challenger" in page.open("/models/m/adopt-challenger/").text


@pytest.mark.parametrize(
    ("typed", "field", "said"),
    [
        ({"challenger": "auto", "control": "a"}, "challenger", "an offer or a challenger"),
        ({"challenger": "auto", "challenger_epsilon": "0.3"}, "challenger_epsilon", "Auto does not use this"),
        (
            {"challenger": "auto", "challenger_min_epsilon": "2"},
            "challenger_min_epsilon",
            "less than or equal",
        ),
        ({"challenger_min_epsilon": "0.2"}, "challenger_min_epsilon", "There is no challenger"),
        (
            {"challenger": "fixed_split", "challenger_personalize_by": "x"},
            "challenger_personalize_by",
            "“Challenger”",
        ),
    ],
)
def test_a_challengers_errors_are_beside_its_fields(api, page, typed, field, said):
    api.create()
    page.open(SETTINGS).press(**typed)
    assert said in page.response.context["form"].errors[field][0]
    assert fields_in(page.html).items() >= typed.items()
