"""What the lab's pages ask for."""

from functools import cached_property
from typing import Any

from django import forms
from django.core import signing
from django.http import QueryDict
from django.urls import reverse

from models_app.core import ArmStats
from models_app.core.simulation.environments import from_testbed, parse_rates
from models_app.core.simulation.runs import MOST_STEPS
from models_app.core.simulation.scenarios import SCENARIOS
from models_app.core.simulation.tutorial import WORKED_EXAMPLE, WORKED_EXAMPLE_RATES, Chance
from models_app.forms.base import ServiceForm
from models_app.forms.model_choice import ModelSelect
from models_app.lab.plans import counts_now
from models_app.models import AlgorithmModel
from models_app.schemas.types import MAX_ARMS

TUTORIAL_ARMS = 10
TUTORIAL_PULLS = 10_000
MOST_POLICIES = 14
_COUNTS_SALT = "lab counts"
POLICIES = {
    "textbook:epsilon=0": "ε = 0, greedy",
    "textbook:epsilon=0.01": "ε = 0.01",
    "textbook:epsilon=0.1": "ε = 0.1",
    "textbook:epsilon=0.3": "ε = 0.3",
    "textbook:epsilon=1,decayRate=1,minEpsilon=0": "ε = 1/t",
    "staged:epsilon=0.5,pulls=50,then=0.01": "ε = 0.5 for 50 pulls, then 0.01",
    "textbook:epsilon=0,initialValue=5": "Optimistic start, greedy",
    "ucb": "UCB",
    "epsilon_greedy": "ε-greedy, live defaults",
    "thompson_bandit": "Thompson",
    "auto": "Auto",
    "unpersonalized": "Auto, not personalised",
    "find_best": "Find the best",
    "fixed_split": "Fixed split",
}


def _seed() -> forms.IntegerField:
    return forms.IntegerField(min_value=0, max_value=2**53, initial=0, help_text="Repeats a run exactly.")


def _rates() -> forms.CharField:
    return forms.CharField(required=False, max_length=2000, help_text="Such as 0.1,0.2,0.9")


class LinkableForm(ServiceForm):
    @classmethod
    def from_query(cls, query: QueryDict) -> Any:
        """Bound to a link's values, with the defaults for whatever the link leaves out."""
        data = query.copy()
        for name, field in cls.base_fields.items():
            # Browsers omit a checkbox list with nothing ticked, so skip its default if `others` is given.
            if name not in data and not (isinstance(field.initial, list) and data.get("others")):
                data.setlist(name, field.initial if isinstance(field.initial, list) else [field.initial])
        return cls(data)

    def _parse_rates(self) -> list[float]:
        try:
            return parse_rates(self.cleaned_data.get("rates", ""))
        except ValueError as error:
            raise forms.ValidationError({"rates": str(error)}) from None


class TutorialForm(LinkableForm):
    scenario = forms.ChoiceField(
        choices={"example": "The worked example", "random": "Random hidden rates", "rates": "My own rates"},
        initial="example",
    )
    arms = forms.IntegerField(min_value=2, max_value=TUTORIAL_ARMS, initial=5)
    rates = _rates()
    seed = _seed()
    epsilon = forms.FloatField(min_value=0, max_value=1, initial=0.1, widget=forms.HiddenInput)

    true_rates: list[float] = WORKED_EXAMPLE_RATES
    script: tuple[Chance, ...] = ()

    def clean(self) -> None:
        data = self.cleaned_data
        if self.errors:
            return
        if data["scenario"] == "example":
            self.script = WORKED_EXAMPLE
        elif data["scenario"] == "random":
            self.true_rates = (
                from_testbed("bernoulli", data["arms"], 1, data["seed"]).means[0].round(2).tolist()
            )
        else:
            self.true_rates = self._parse_rates()
            if not 2 <= len(self.true_rates) <= TUTORIAL_ARMS:
                self.add_error("rates", f"Give between 2 and {TUTORIAL_ARMS} rates.")


class PullsForm(TutorialForm):
    """Adds the counts of the tutorial's run so far, which the browser keeps and sends back."""

    pulls = forms.JSONField()
    rewards = forms.JSONField()

    def clean(self) -> None:
        super().clean()
        for name in () if self.errors else ("pulls", "rewards"):
            counts = self.cleaned_data[name]
            fits = isinstance(counts, list) and len(counts) == len(self.true_rates)
            if not fits or not all(
                isinstance(count, int) and 0 <= count <= TUTORIAL_PULLS for count in counts
            ):
                self.add_error(name, f"Give each arm a whole number from 0 to {TUTORIAL_PULLS}.")

    @property
    def stats(self) -> ArmStats:
        return ArmStats(self.cleaned_data["pulls"], self.cleaned_data["rewards"])


class CompareForm(LinkableForm):
    policies = forms.MultipleChoiceField(
        choices=POLICIES, initial=list(POLICIES)[:4], required=False, widget=forms.CheckboxSelectMultiple
    )
    others = forms.CharField(
        label="Other policies",
        required=False,
        max_length=1000,
        help_text="With spaces between, such as: uniform ucb:c=0.5",
    )
    environment = forms.ChoiceField(
        choices={
            "bernoulli": "Rates from U(0, 1)",
            "gaussian": "Means from N(0, 1)",
            "rates": "My own rates",
            "model": "One of my models",
            "scenario": "A realistic scenario",
        },
        initial="bernoulli",
    )
    arms = forms.IntegerField(min_value=2, max_value=MAX_ARMS, initial=10)
    rates = _rates()
    model = forms.ModelChoiceField(
        AlgorithmModel.objects.only("key", "name", "uid").order_by("key"),
        to_field_name="key",
        required=False,
        widget=ModelSelect,
    )
    scenario = forms.ChoiceField(
        choices={name: f"{name}: {scenario.summary}" for name, scenario in SCENARIOS.items()},
        initial="steady",
        required=False,
        help_text="It brings its own steps. Ten runs are enough for a first look.",
    )
    steps = forms.IntegerField(min_value=1, max_value=MOST_STEPS, initial=2000)
    runs = forms.IntegerField(min_value=1, max_value=100_000, initial=150)
    delay = forms.IntegerField(
        label="Learn every", min_value=1, max_value=MOST_STEPS, initial=1, help_text="Steps."
    )
    seed = _seed()
    #: A link carries the model's counts, so that it gives the same figures under traffic.
    counts = forms.CharField(required=False)

    def clean_counts(self) -> dict[str, Any] | None:
        signed = self.cleaned_data["counts"]
        try:
            return signing.loads(signed, salt=_COUNTS_SALT) if signed else None
        except signing.BadSignature:
            self.add_error(None, "This link's counts cannot be read. Press Compare to use today's.")
            return None

    @property
    def linked_counts(self) -> dict[str, Any] | None:
        counts, model = self.cleaned_data["counts"], self.cleaned_data["model"]
        return counts if counts and model and counts["model"] == model.uid else None

    def link(self) -> str:
        """The address that repeats this comparison."""
        query = self.values()
        if "counts" in self.request:
            query["counts"] = signing.dumps(self.request["counts"], salt=_COUNTS_SALT, compress=True)
        return reverse("lab_compare", query=query)

    def values(self) -> QueryDict:
        query = QueryDict(mutable=True)
        for name in self.fields:
            query.setlist(name, [each for each in self.data.getlist(name) if each is not None])  # type: ignore[attr-defined]
        return query

    def clean(self) -> None:
        data = self.cleaned_data
        if self.errors:
            return
        if not 1 <= len(self.specs) <= MOST_POLICIES:
            self.add_error("policies", f"Choose between 1 and {MOST_POLICIES} policies.")
        if data["environment"] == "rates":
            self._parse_rates()
        if data["environment"] == "model" and data["model"] is None:
            self.add_error("model", "Choose a model.")

    @property
    def specs(self) -> list[str]:
        return list(dict.fromkeys(self.cleaned_data["policies"] + self.cleaned_data["others"].split()))

    @cached_property
    def request(self) -> dict[str, Any]:
        """The arguments of `plan_comparison`."""
        data = self.cleaned_data
        request = {
            "policies": self.specs,
            **{name: data[name] for name in ("steps", "runs", "delay", "seed")},
        }
        if data["environment"] == "scenario":
            return {**request, "scenario": data["scenario"]}
        if data["environment"] == "model":
            return {**request, "counts": self.linked_counts or counts_now(data["model"])}
        if data["environment"] == "rates":
            return {**request, "rates": data["rates"]}
        return {**request, "testbed": data["environment"], "arms": data["arms"]}


def _typed_number(label: str, initial: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=label, initial=initial, help_text=help_text, required=False, label_suffix="")


class PlanForm(LinkableForm):
    """The arguments of `plan`, which reads and checks them."""

    rate = _typed_number("Success rate", "5%", "What an ordinary offer gets, such as 5% or 0.05.")
    lift = _typed_number("Lift", "20%", "How much better the best offer is. 20% on a rate of 5% makes 6%.")
    offers = _typed_number("Offers", "2", "How many there are, with the best.")
    per_day = _typed_number("Decisions a day", "", "Optional. It turns decisions into days.")

    @property
    def is_unfinished(self) -> bool:
        rate, lift, offers = (self.data.get(name, "").strip() for name in ("rate", "lift", "offers"))
        return not rate or not lift or offers in ("", "0", "1")


class AdviceForm(ServiceForm):
    decisions = forms.IntegerField(
        label="Decisions still to come",
        min_value=1,
        max_value=MOST_STEPS,
        initial=100_000,
        help_text="Until these offers are replaced. The more there are, the more exploring pays.",
    )
    delay = forms.IntegerField(
        label="Decisions before an outcome is known",
        min_value=1,
        max_value=MOST_STEPS,
        initial=20,
        help_text="Decisions a second × the wait for a reward, or the size of a bulk call.",
    )
