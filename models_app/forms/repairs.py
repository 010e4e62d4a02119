"""Repairs. Each form's `preview` says what `submit` would change, and changes nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from django import forms
from django.db.models import Count, Sum

from models_app.catalog.arm_queries import get_arm
from models_app.forms.base import ModelServiceForm, ServiceForm
from models_app.forms.fields import LinesField, MomentField, OfferField, PriorFields, offer_choices
from models_app.models import AlgorithmModel, Arm, Decision, Retraction
from models_app.models.counting import SINCE_RESET, not_excluded
from models_app.repairs import resets
from models_app.repairs.erasure import Erased, erase_customers
from models_app.repairs.retractions import retract
from models_app.schemas.repairs import Erase, ResetOffer, Restore, Retract

SNAPSHOTS_OFFERED = 200


@dataclass(frozen=True)
class Counts:
    pulls: int = 0
    reward: float = 0.0
    prior: dict[str, float] | None = None

    @classmethod
    def of(cls, arm: Arm) -> Self:
        return cls(arm.pulls, arm.total_reward, arm.prior)

    @classmethod
    def stored(cls, saved: dict[str, Any]) -> Self:
        """An arm as a snapshot or a retraction holds it."""
        return cls(saved["pulls"], saved["totalReward"], saved.get("prior"))

    @property
    def mean(self) -> float | None:
        return self.reward / self.pulls if self.pulls else None


class ArmPreview(NamedTuple):
    offer_id: str
    before: Counts
    after: Counts


def retracted_arms(retraction: Retraction) -> list[ArmPreview]:
    """The arms that a retraction, or its preview, takes pulls from."""
    return [
        ArmPreview(offer_id, Counts.stored(arm["before"]), Counts.stored(arm["after"]))
        for offer_id, arm in retraction.arms.items()
        if arm["before"] != arm["after"]
    ]


def returning_arms(retraction: Retraction) -> list[ArmPreview]:
    """The arms as they are, and as undoing a retraction would leave them."""
    released = Decision.objects.filter(
        SINCE_RESET,
        not_excluded("retracted"),
        id__in=retraction.covered.values("decision_id"),
        retractions=1,
        settled=True,
    )
    totals = released.values_list("arm_id").annotate(Count("id"), Sum("reward"))
    added = {arm_id: (pulls, reward) for arm_id, pulls, reward in totals}
    previews = []
    for arm in retraction.model.arms.all():
        if arm.pk in added:
            pulls, reward = added[arm.pk]
            after = Counts(arm.pulls + pulls, arm.total_reward + reward, arm.prior)
            previews.append(ArmPreview(arm.offer_id, Counts.of(arm), after))
    return previews


class ResetOfferForm(PriorFields, ModelServiceForm):
    offer_id = OfferField(label="Offer")
    from_model = forms.CharField(
        required=False,
        empty_value=None,
        widget=forms.Select,
        label="Or start from another model",
        help_text="What that model has learned about the same offer becomes the prior.",
    )
    field_order = ["offer_id"]

    def __init__(self, model: AlgorithmModel, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        others = AlgorithmModel.objects.exclude(pk=model.pk).order_by("key").values_list("key", "key")
        self.fields["offer_id"].widget.choices = offer_choices(model, "Choose an offer")
        self.fields["from_model"].widget.choices = [("", "None"), *others]

    def body(self) -> ResetOffer:
        data = self.cleaned_data
        return ResetOffer.parse(
            {"offerId": data["offer_id"], "prior": self.prior(), "fromModel": data["from_model"]}
        )

    def preview(self) -> list[ArmPreview] | None:
        def arms() -> list[ArmPreview]:
            body = self.body()
            arm, prior = get_arm(self.model, body.offer_id), body.prior
            if body.from_model is not None:
                prior = resets.borrowed_prior(self.model, body.from_model, body.offer_id)
            return [
                ArmPreview(arm.offer_id, Counts.of(arm), Counts(prior=prior.model_dump() if prior else None))
            ]

        return self.attempt(arms)

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.reset_offer(model=self.model, body=self.body(), actor=actor)


class ResetLearningForm(ModelServiceForm):
    def preview(self) -> list[ArmPreview]:
        return [ArmPreview(arm.offer_id, Counts.of(arm), Counts()) for arm in self.model.arms.all()]

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.reset_learning(model=self.model, actor=actor)


class RestoreForm(ModelServiceForm):
    snapshot_id = forms.CharField(label="Snapshot", widget=forms.Select)

    def __init__(self, model: AlgorithmModel, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        snapshots = model.snapshots.defer("arms").order_by("-taken_at")
        offered = set(snapshots[:SNAPSHOTS_OFFERED])
        if (chosen := str(self["snapshot_id"].value())).isdecimal() and len(chosen) < 19:
            offered.update(snapshots.filter(pk=chosen))
        self.fields["snapshot_id"].widget.choices = [("", "Choose a snapshot")] + [
            (each.pk, f"{each.taken_at:%Y-%m-%d %H:%M:%S} UTC · {each.reason} · {each.total_pulls:,} pulls")
            for each in sorted(offered, key=lambda each: each.taken_at, reverse=True)
        ]

    def snapshot(self) -> str:
        return Restore.parse({"snapshotId": self.cleaned_data["snapshot_id"]}).snapshot_id

    def preview(self) -> list[ArmPreview] | None:
        def arms() -> list[ArmPreview]:
            saved = resets.get_snapshot(self.model, self.snapshot()).arms
            after = {offer_id: Counts.stored(counts) for offer_id, counts in saved.items()}
            return [
                ArmPreview(arm.offer_id, Counts.of(arm), after.get(arm.offer_id, Counts()))
                for arm in self.model.arms.all()
            ]

        return self.attempt(arms)

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.restore(model=self.model, snapshot_id=self.snapshot(), actor=actor)


class RetractForm(ModelServiceForm):
    """Submit it outside any transaction: a retraction commits batch by batch."""

    start = MomentField(label="Decided from (UTC)")
    end = MomentField(label="Decided to (UTC)")
    customer_ids = LinesField(
        required=False, label="Customers", help_text="One id to a line. Blank is anyone."
    )
    offer_ids = LinesField(
        required=False, label="Offers", help_text="One id to a line. Blank is every offer."
    )

    def preview(self) -> Retraction | None:
        return self.attempt(lambda: self.perform("", dry_run=True))

    def perform(self, actor: str, *, dry_run: bool = False) -> Retraction:
        names = {"from": "start", "to": "end", "customerIds": "customer_ids", "offerIds": "offer_ids"}
        filters = {name: self.cleaned_data[field] or None for name, field in names.items()}
        return retract(model=self.model, body=Retract.parse({**filters, "dryRun": dry_run}), actor=actor)


class EraseForm(ServiceForm):
    """Submit it outside any transaction: an erasure commits batch by batch."""

    customer_ids = LinesField(label="Customers", rows=6, help_text="One id to a line.")

    def preview(self) -> Erased | None:
        return self.attempt(lambda: self.perform("", dry_run=True))

    def perform(self, actor: str, *, dry_run: bool = False) -> Erased:
        body = Erase.parse({"customerIds": self.cleaned_data["customer_ids"], "dryRun": dry_run})
        return erase_customers(body=body, actor=actor)
