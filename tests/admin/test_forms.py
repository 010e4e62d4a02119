from dataclasses import dataclass

import pytest

from models_app.core.settings import Seconds, Settings, setting
from models_app.forms.arms import NewArmForm
from models_app.forms.models import NewModelForm, SettingsForm
from models_app.forms.repairs import ResetOfferForm, RestoreForm, RetractForm
from models_app.models import AlgorithmModel, AuditEntry
from tests.admin.browsing import fields_in


def settings_form():
    return SettingsForm(AlgorithmModel.objects.get(key="m"), role="editor")


def new_model(**changes):
    return NewModelForm(data=fields_in(str(NewModelForm())) | {"key": "m", **changes})


def submit(shown, **changes):
    form = SettingsForm(AlgorithmModel.objects.get(key="m"), fields_in(str(shown)) | changes, role="editor")
    form.submit("ada")
    return form


def test_saving_an_untouched_form_changes_nothing(api):
    api.create(
        outcomeRewards={"a=b": 0.123456789012}, beaconOutcomes=["click", "accept"], fallbackOffer="b",
        rewardWaitSeconds=None, requireImpression=True, decayRate=1e-9,
    )  # fmt: skip
    api.patch(description="two\nlines ")

    form = submit(settings_form())

    assert form.changes() == {"config": {}}
    assert not AuditEntry.objects.filter(actor="ada").exists()


def test_a_form_opened_earlier_keeps_what_others_changed_meanwhile(api):
    api.create()
    shown = str(settings_form())
    api.patch(status="paused", config={"epsilon": 0.3, "requireImpression": True})

    refused = submit(shown, sticky_seconds="-1")
    submit(refused, sticky_seconds="1", sticky_seconds_unit="minutes")

    model = api.get()
    assert (model["status"], model["config"]["epsilon"]) == ("paused", 0.3)
    assert (model["config"]["requireImpression"], model["config"]["stickySeconds"]) == (True, 60)


@pytest.mark.parametrize(("typed", "cap"), [("250", 250), (" Auto", "auto"), ("", None)])
def test_the_reward_cap_is_typed_as_a_number_or_a_word(api, typed, cap):
    api.create(rewardCap=7, rewardType="continuous")
    assert submit(settings_form()).changes() == {"config": {}}

    submit(settings_form(), reward_cap=typed)

    assert api.get()["config"]["rewardCap"] == cap


def test_a_blank_setting_is_null(api):
    api.create(fallbackOffer="a")

    submit(settings_form(), reward_wait_seconds="", fallback_offer="")

    config = api.get()["config"]
    assert (config["rewardWaitSeconds"], config["fallbackOffer"]) == (None, None)


@pytest.mark.parametrize(
    "changes",
    [
        {"epsilon": "2", "min_epsilon": "-1"},
        {"epsilon": "nan"},
        {"key": "no spaces"},
        {"key": "taken"},
        {"outcome_rewards": "purchase"},
        {"outcome_rewards": "purchase = 7"},
        {"outcome_rewards": "purchase = inf"},
        {"beacon_outcomes": "wave"},
        {"fallback_offer": "z"},
        {"reward_cap": "lots"},
        {"reward_cap": "nan"},
        {"name": "x" * 256},
    ],
)
def test_a_refusal_shows_beside_its_field(api, changes):
    api.create(key="taken")
    before = api.create()

    assert submit(settings_form(), **changes).errors.keys() == changes.keys()
    assert api.get() == before


def test_a_new_model_gets_the_defaults_of_the_api(api):
    assert new_model().submit("ada")

    twin = api.ok("POST", "algorithm-models", {})
    assert (api.get()["modelType"], api.get()["config"]) == ("auto", twin["config"])


def test_a_model_is_saved_with_the_values_that_its_form_shows(api):
    shown = fields_in(str(NewModelForm())) | {"key": "m", "reward_type": "continuous"}
    del shown["auto_add_arms"]
    assert NewModelForm(data=shown).submit("ada")
    assert (api.get()["config"]["initialValue"], api.get()["config"]["autoAddArms"]) == (1, False)

    submit(settings_form(), initial_value="7", model_type="epsilon_greedy")
    submit(settings_form(), reward_type="binary")
    assert api.get()["config"]["initialValue"] == 7


def test_without_its_script_a_goal_shows_its_settings_before_they_are_saved(api):
    first = new_model(goal="revenue")
    assert not first.submit("ada")

    assert NewModelForm(data=fields_in(str(first))).submit("ada")
    assert api.get()["config"] == api.ok("POST", "algorithm-models", {"goal": "revenue"})["config"]


@pytest.mark.parametrize("typed", ["a, b, c", "a;b", "a\tb", '"a", "b"', "a\nb,c"])
def test_several_offers_on_a_line_never_become_one_arm(api, typed):
    model = api.create()

    assert "looks like several" in new_model(offers=typed).errors["offers"][0]
    assert (
        "looks like several"
        in NewArmForm(AlgorithmModel.objects.get(), {"offer_id": typed}).errors["offer_id"][0]
    )
    assert "outcome_rewards" in submit(settings_form(), outcome_rewards="click = 0, sale = 1").errors
    assert api.get() == model


def test_a_name_with_a_comma_is_typed_and_shown_in_quotes(api):
    typed = {"offers": '"Buy now, pay later"\n"b"', "outcome_rewards": '"say ""hi"", twice" = 1'}
    assert new_model(**typed).submit("ada")

    assert list(api.counts()) == ["Buy now, pay later", '"b"']
    assert submit(settings_form()).cleaned_data["outcome_rewards"] == {'say "hi", twice': 1}


def test_half_a_prior_is_refused(api):
    api.create()
    form = ResetOfferForm(AlgorithmModel.objects.get(), {"offer_id": "a", "alpha": "22"})

    assert form.preview() is None
    assert form.errors == {"beta": ["Give both parts of the prior, or neither."]}


def test_a_proposed_value_is_saved_as_a_change(api):
    api.create(rewardWaitSeconds=None, requireImpression=True)
    shown = settings_form()
    shown.propose({"model_type": "auto", "min_epsilon": "0.05"})

    assert submit(shown).changes() == {"modelType": "auto", "config": {"minEpsilon": 0.05}}


def test_a_new_setting_reaches_the_forms_with_no_other_edit(api, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class More(Settings):
        half_life: Seconds | None = setting(60, "Memory", "Half-life", "{none} never forgets.")  # noqa: RUF009

    api.create()
    monkeypatch.setattr("models_app.forms.models.Settings", More)

    for form, options in ((settings_form(), {"role": "editor"}), (NewModelForm(), {})):
        (field,) = form.sections()["Memory"]
        assert (field.label, field.help_text, field.value()) == (
            "Half-life",
            "Blank never forgets.",
            "1 minutes",
        )
        sent = type(form)(form.subject, fields_in(str(form)) | {"half_life": ""}, **options)
        assert sent.is_valid()
        assert (sent.changed_data, sent.cleaned_data["half_life"]) == (["half_life"], None)


@pytest.mark.parametrize(
    ("kind", "data", "field", "said"),
    [
        (
            RetractForm,
            {},
            "__all__",
            "“Decided from (UTC)”, “Decided to (UTC)”, “Customers”, “Browser addresses”",
        ),
        (RetractForm, {"start": "1900-01-01T00:00"}, "start", "since 1970"),
        (RetractForm, {"customer_ids": "a\n" + "b" * 300}, "customer_ids", "Entry 2: "),
        (RestoreForm, {"snapshot_id": "7"}, "snapshot_id", "Model m has no snapshot"),
        (ResetOfferForm, {"offer_id": "a", "alpha": -1, "beta": 1}, "alpha", "Send a number"),
        (
            ResetOfferForm,
            {"offer_id": "a", "alpha": 1, "beta": 1, "from_model": "m"},
            "__all__",
            "the prior or “Or start from another model”",
        ),
    ],
)
def test_a_refusal_names_fields_by_their_labels(api, kind, data, field, said):
    api.create()
    form = kind(AlgorithmModel.objects.get(), data)

    assert form.preview() is None
    assert said in form.errors[field][0]


def test_a_refusal_names_a_setting_by_its_label_on_any_form(api):
    api.create({"a": {"pulls": 1, "totalReward": 50}}, rewardType="continuous")
    snapshot = api.post("snapshots")["id"]
    api.post("reset-learning")
    api.patch(config={"rewardType": "binary"})
    restore = RestoreForm(AlgorithmModel.objects.get(), {"snapshot_id": snapshot})

    assert not restore.submit("ada")
    assert "Make the setting “Reward type” continuous" in restore.errors["snapshot_id"][0]
    assert submit(settings_form(), outcome_rewards="buyNow = 7").errors == {
        "outcome_rewards": ["buynow: send 0 to 1, or make “Reward type” continuous."]
    }
