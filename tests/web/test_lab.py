import re

import pytest
from django.test import Client

from models_app.core.simulation.comparison import Comparison
from models_app.jobs import run_next_job
from models_app.models import Arm, AuditEntry, Job
from models_app.tasks import HANDLERS
from models_app.web.lab.compare import _remembered
from tests.logins import logged_in
from tests.web.pages import figure_in, link_in

pytestmark = pytest.mark.django_db(transaction=True)

FORM = {
    "policies": "auto",
    "environment": "bernoulli",
    "arms": 3,
    "steps": 20,
    "runs": 5,
    "delay": 1,
    "seed": 0,
}
SETTLED = {"a": {"pulls": 50_000, "totalReward": 2500}, "b": {"pulls": 50_000, "totalReward": 5000}}


@pytest.fixture
def viewer():
    return logged_in("viewer")


def advice_url(client):
    url = client.post("/lab/advisor/m/", {"decisions": 1000, "delay": 500}).url
    assert run_next_job(HANDLERS)
    return url


@pytest.mark.parametrize(
    "path", ["", "pulls/", "compare/", "plan/", "plan/estimate/", "advisor/", "advisor/m/"]
)
def test_the_lab_needs_a_login_that_can_read(path):
    assert Client().get(f"/lab/{path}").url.startswith("/accounts/login/")
    assert logged_in("client").get(f"/lab/{path}").status_code == 403


def test_a_seed_decides_the_hidden_rates(viewer):
    def rates(seed):
        return viewer.get("/lab/", {"scenario": "random", "arms": 4, "seed": seed}).context["run"]["rates"]

    assert rates(1) == rates(1) != rates(2)


@pytest.mark.parametrize("pulls", ["[1,2]", "[1,2,-3]", "[1,2,1e400]", "{}", "7", "nonsense"])
def test_counts_that_do_not_fit_the_run_are_refused(viewer, pulls):
    response = viewer.get("/lab/pulls/", {"pulls": pulls, "rewards": "[0,0,0]"})
    assert (response.status_code, list(response.json()["errors"])) == (400, ["pulls"])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/lab/?scenario=rates&rates=0.5", "Give between 2 and 10 rates"),
        ("/lab/?epsilon=2", "less than or equal to 1"),
        ("/lab/compare/?environment=rates&rates=1,<b>", "not &#x27;1,&lt;b&gt;&#x27;"),
        ("/lab/compare/?environment=model", "Choose a model"),
        ("/lab/compare/?others=ucb:k=1", "Unknown ucb setting"),
        ("/lab/compare/?arms=10000&runs=1000", "Use fewer runs"),
    ],
)
def test_a_mistake_is_explained_on_the_form(viewer, path, message):
    assert message in viewer.get(path).text


def test_a_quick_comparison_is_a_link_and_starts_no_job(viewer):
    response = viewer.post("/lab/compare/", {**FORM, "others": "uniform"}, follow=True)
    assert response.redirect_chain[0][0].startswith("/lab/compare/?policies=auto&")
    assert [row["policy"] for row in response.context["report"]["policies"]] == ["Auto", "uniform"]
    assert not Job.objects.exists()


def test_a_comparison_is_simulated_once(viewer, monkeypatch):
    runs, run = [], Comparison.run
    monkeypatch.setattr(Comparison, "run", lambda self: runs.append(self.seed) or run(self))
    first, again = (viewer.get("/lab/compare/", FORM | {"seed": 71}).context["report"] for _ in range(2))
    assert (first, runs) == (again, [71])


def test_a_link_to_a_live_model_gives_a_colleague_the_same_figures(api, viewer, monkeypatch):
    api.create(SETTLED)
    form = FORM | {"environment": "model", "model": "m"}
    link = viewer.get("/lab/compare/", form).url
    mine = viewer.get(link).context["report"]
    api.post("reset-learning")
    _remembered.cache_clear()

    theirs = logged_in("editor").get(link)

    assert theirs.context["report"] == mine
    assert "This uses the model's counts of" in theirs.text
    assert viewer.post("/lab/compare/", form, follow=True).context["report"] != mine
    assert "counts cannot be read" in viewer.get(link[:-5]).text
    monkeypatch.setattr("models_app.web.lab.compare._LONGEST_LINK", 0)
    job = viewer.post("/lab/compare/", form).url
    assert run_next_job(HANDLERS)
    assert viewer.get(job).context["report"]


def test_a_long_comparison_waits_for_a_post_and_then_for_the_worker(viewer, monkeypatch):
    at_once = viewer.get("/lab/compare/", FORM).context["report"]
    monkeypatch.setattr("models_app.web.lab.compare.QUICK_SECONDS", 0)
    assert "Press Compare" in viewer.get("/lab/compare/", FORM).text
    assert not Job.objects.exists()
    url = viewer.post("/lab/compare/", FORM).url
    assert "Waiting for the worker" in viewer.get(url).text
    assert "Waiting for the worker" in logged_in("editor").get(f"/jobs/{Job.objects.get().pk}/").text
    assert run_next_job(HANDLERS)
    assert viewer.get(url).context["report"] == at_once
    assert logged_in("editor").get(url).context["report"] == at_once


def test_nobody_can_fill_the_queue(viewer):
    assert "and the lab allows 5" in viewer.post("/lab/compare/", {**FORM, "steps": 10**9}).text
    replies = [viewer.post("/lab/compare/", {**FORM, "steps": 10**5}) for _ in range(4)]
    assert [reply.status_code for reply in replies] == [302, 302, 302, 200]
    assert "already have 3 simulations waiting" in replies[-1].text


def test_applying_advice_changes_the_policy_keeps_the_counts_and_is_audited(api):
    api.create(SETTLED, epsilon=0.5, decayRate=0, stickySeconds=60)
    editor = logged_in("editor")
    url = advice_url(editor)
    best = editor.get(url).context["advice"]["recommended"]
    assert re.search(r"\([\d.]+% of decisions\)", editor.get(url).text)
    api.respond(api.score())  # traffic does not outdate advice
    counts = api.counts()
    assert editor.post(url).url == "/models/m/"
    model = api.get()
    assert model["modelType"] == best["model_type"]
    assert model["config"].items() >= {**best["changes"], "stickySeconds": 60}.items()
    assert api.score(dryRun=True)["epsilon"] == 0.01
    assert api.counts() == counts
    assert AuditEntry.objects.filter(actor="editor", action="update").count() == 1


def test_a_viewer_gets_advice_but_cannot_apply_it(api, viewer):
    api.create(SETTLED, epsilon=0.5, decayRate=0)
    url = advice_url(viewer)
    assert "An editor can apply it" in viewer.get(url).text
    assert viewer.post(url).status_code == 403


def test_advice_is_not_applied_over_a_later_change_or_to_another_model(api):
    api.create(SETTLED, epsilon=0.5, decayRate=0)
    api.create(key="other")
    editor = logged_in("editor")
    url = advice_url(editor)
    assert editor.post(url.replace("/m/", "/other/")).status_code == 404
    assert editor.get(url.replace("advisor/m", "compare")).status_code == 404
    api.patch(config={"epsilon": 0.4})
    assert "The model has changed" in editor.post(url, follow=True).text
    assert (api.get()["modelType"], api.get()["config"]["epsilon"]) == ("epsilon_greedy", 0.4)


def test_a_model_with_one_arm_gets_a_reason_instead_of_a_job(api, viewer):
    api.create("a")
    assert "at least 2 active arms" in viewer.post("/lab/advisor/m/", {"decisions": 10, "delay": 1}).text
    assert not Job.objects.exists()


def test_the_advisor_refuses_too_many_arms_and_a_personalised_model(api, viewer):
    def answer():
        return viewer.post("/lab/advisor/m/", {"decisions": 10, "delay": 1}).text

    api.create({str(number): {} for number in range(1001)})
    assert "up to 1,000 active arms" in answer()
    api.patch(modelType="auto", config={"personalizeBy": ["device"]})
    assert "is personalised" in answer()
    assert not Job.objects.exists()


def test_the_advisor_says_that_it_does_not_apply_to_an_objective(api, viewer):
    api.create(SETTLED)
    api.patch(modelType="auto", config={"metrics": {"cost": {"kind": "measure"}}, "objective": {"cost": -1}})
    assert "does not apply to m, which has an objective" in viewer.get("/lab/advisor/m/").text
    assert "does not apply" in viewer.post("/lab/advisor/m/", {"decisions": 10, "delay": 1}).text
    assert not Job.objects.exists()


@pytest.mark.parametrize("policy", ["fixed_split", "find_best"])
def test_an_experiment_is_told_what_earning_more_would_give_up(api, policy):
    api.create(SETTLED)
    api.patch(modelType=policy)
    editor = logged_in("editor")
    page = editor.get(advice_url(editor))
    # The worse offer goes from half of the traffic to 0.5%.
    assert page.context["advice"]["slowdown"] == pytest.approx(45, rel=0.2)
    for words in ("end the experiment", "times as long", "Try it on a share of the traffic"):
        assert words in page.text


def test_a_models_weights_are_simulated_and_its_withheld_arms_are_not(api, viewer):
    api.create({"a": SETTLED["a"], "b": SETTLED["b"] | {"weight": 3}, "c": {}})
    Arm.objects.filter(offer_id="c").update(withheld_by="refund")
    form = FORM | {"environment": "model", "model": "m", "policies": "fixed_split", "others": "uniform"}
    report = viewer.get("/lab/compare/", form | {"steps": 200}, follow=True).context["report"]
    assert report["arms"] == 2
    assert [row["gainShare"] for row in report["policies"]] == pytest.approx([0.5, 0], abs=0.1)


def test_a_scenario_is_linked_and_charted(viewer):
    link = link_in(viewer.get("/lab/scenarios/"), "eligibility")
    assert viewer.get(link).context["form"].request["scenario"] == "eligibility"
    page = viewer.get(
        "/lab/compare/?environment=scenario&scenario=eligibility&policies=epsilon_greedy&runs=1"
    )
    assert page.context["report"]["scenario"]["name"] == "eligibility"
    assert figure_in(page, "regret")["data"][-1]["x"][-1] == 24_000


def test_the_estimate_is_a_sentence_on_one_policy_or_says_what_is_wrong(viewer):
    def fragment(**changes):
        query = {"rate": "5%", "lift": "0.2", "offers": 2, "per_day": 1000, "policy": "fixed_split"}
        response = viewer.get("/lab/plan/estimate/", query | changes)
        assert response.status_code == 200
        return response.text

    assert re.search(r"“Fixed split” names a winner within about [\d,]+ decisions \(\d+ days\)", fragment())
    assert "/lab/plan/?rate=5%25&amp;lift=0.2&amp;offers=2&amp;per_day=1000" in fragment()
    assert "practically never names a winner" in fragment(per_day=1)
    assert "Give a rate, a lift and at least two offers" in fragment(rate=" ")
    assert "Success rate: Must be above 0 and below 1." in fragment(rate="5")
    assert "Unknown policy &#x27;&lt;b&gt;&#x27;" in fragment(policy="<b>")
    assert fragment(policy="").count('scope="row"') == 5
