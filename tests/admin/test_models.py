from models_app.admin.display import url
from models_app.models import AlgorithmModel, Arm, AuditEntry
from tests.admin.browsing import Visitor


def test_an_editor_creates_a_model(api):
    editor = Visitor("editor").open(url(AlgorithmModel, "add"))

    policy = {"model_type": "epsilon_greedy", "epsilon": "0.2"}
    editor.press(key="m", offers="a\r\n\r\n b", outcome_rewards="Purchase = 1", **policy)

    config = api.get()["config"]
    assert api.counts() == {"a": (0, 0), "b": (0, 0)}
    assert (config["epsilon"], config["outcomeRewards"], config["autoAddArms"]) == (
        0.2,
        {"purchase": 1},
        True,  # as the form shows it
    )
    assert AuditEntry.objects.get(action="create").actor == "editor"


def test_saving_keeps_the_counts_and_changes_that_came_while_the_page_was_open(api, boss, model):
    a, b = model.arms.all()
    boss.open(url(model))
    api.respond(api.score(offerIds=["a"]))
    api.patch("arms/a", status="retired")
    api.patch(config={"epsilon": 0.3})

    boss.press(
        **{f"arm-{a.pk}-label": "Travel", f"arm-{b.pk}-status": "retired"},
        **{"new-offer_id": "c", "new-alpha": "22", "new-beta": "80"},
        name="Renamed",
    )

    saved = api.get()
    arms = saved["modelState"]["arms"]
    assert api.counts() == {"a": (101, 31), "b": (100, 65), "c": (0, 0)}
    assert (saved["name"], saved["config"]["epsilon"]) == ("Renamed", 0.3)
    assert (arms["a"]["label"], arms["a"]["status"], arms["b"]["status"]) == ("Travel", "retired", "retired")
    assert arms["c"]["prior"] == {"alpha": 22, "beta": 80}


def test_one_refusal_saves_nothing_and_keeps_what_was_typed(api, boss, model):
    before = api.get()

    boss.open(url(model)).press(**{"new-offer_id": "c"}, epsilon="7")

    assert "Nothing was saved" in boss.text
    assert api.get() == before
    boss.press(epsilon="0.7")
    assert (api.get()["config"]["epsilon"], list(api.counts())) == (0.7, ["a", "b", "c"])


def test_an_arm_cannot_be_added_twice(boss, model):
    assert "already has 'a'" in boss.open(url(model)).press(**{"new-offer_id": "a"}).text


def test_hundreds_of_arms_are_paged_and_searched(api, boss, django_assert_max_num_queries):
    api.create([f"offer-{n}" for n in range(600)])
    model, last = AlgorithmModel.objects.get(), Arm.objects.get(offer_id="offer-599")

    with django_assert_max_num_queries(10):
        boss.open(url(model), page=12)
    assert "551–600 of 600" in boss.text
    boss.press(**{f"arm-{last.pk}-label": "Needle"})

    assert boss.open(url(model), arm="needle").html.count("data-offer=") == 1
    assert list(Arm.objects.exclude(label="")) == [last]


def test_models_and_arms_are_searched_and_filtered(api, boss, model):
    api.create("xy", key="other", modelType="auto")
    models = url(AlgorithmModel, "changelist")

    assert [(row.key, row.arm_count, row.pulls) for row in boss.open(models).rows] == [
        ("m", 2, 200),
        ("other", 2, 0),
    ]
    assert [row.key for row in boss.open(models, q="oth").rows] == ["other"]
    assert boss.open(models, model_type__exact="epsilon_greedy").rows == [model]
    assert [arm.offer_id for arm in boss.open(url(Arm, "changelist"), q="y").rows] == ["y"]
