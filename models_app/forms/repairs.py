"""Repairs. Submit them outside any transaction: retractions and erasures commit batch by batch."""

from functools import cached_property

from django import forms
from django.utils.text import get_text_list

from models_app.core.ids import folded, tidy_id
from models_app.core.wording import counted, named
from models_app.forms.actions import ConfirmedForm, RehearsedForm, RoleAwareForm
from models_app.forms.fields import LinesField, OfferField, PriorFields, offer_choices
from models_app.forms.model_choice import ModelSelect
from models_app.forms.moments import EndField, MomentField
from models_app.models import AlgorithmModel, Retraction
from models_app.repairs import previews, resets
from models_app.repairs.erasure import Erased, controls_with, erase_customers
from models_app.repairs.previews import ChangePreview
from models_app.repairs.retractions import describe, retract, undo_retraction
from models_app.repairs.undo import preview_undo_repair, undo_repair
from models_app.schemas.repairs import Erase, ResetOffer, Restore, Retract
from models_app.templatetags.ui import local

SNAPSHOTS_OFFERED = 200
_WAY_BACK = "You can undo this from History."


class ResetOfferForm(PriorFields, RehearsedForm):
    title, button, effects = "Reset an arm", "Reset the arm", "effects/reset_offer.html"
    lead = "Start one offer again: from nothing, or warm, from a prior or from what another model knows."

    offer_id = OfferField(label="Offer")
    from_model = forms.CharField(
        required=False,
        empty_value=None,
        widget=ModelSelect,
        label="Or start from another model",
        help_text="What that model has learned about the same offer becomes the prior.",
    )
    field_order = ["offer_id"]

    def prepare(self) -> None:
        others = AlgorithmModel.objects.exclude(pk=self.subject.pk).order_by("key").values_list("key", "key")
        self.fields["offer_id"].widget.choices = offer_choices(self.subject, "Choose an offer")
        self.fields["from_model"].widget.choices = [("", "None"), *others]

    def body(self) -> ResetOffer:
        return ResetOffer.parse({**self.api_values("offerId", "fromModel"), "prior": self.prior()})

    def dry_run(self) -> ChangePreview:
        return previews.preview_reset_offer(self.subject, self.body())

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.reset_offer(model=self.subject, body=self.body(), actor=actor)

    def success_text(self) -> str:
        return f"The arm {named(self.cleaned_data['offer_id'])} is reset. {_WAY_BACK}"


class ResetLearningForm(RehearsedForm):
    title, button, effects = "Reset learning", "Reset every arm", "effects/reset_learning.html"
    lead = "Forget what every arm has learned, and start the model again."
    success = f"Every arm is reset. {_WAY_BACK}"

    def dry_run(self) -> ChangePreview:
        return previews.preview_reset_learning(self.subject)

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.reset_learning(model=self.subject, actor=actor)


class RestoreForm(RehearsedForm):
    title, button, effects = "Restore a snapshot", "Restore the snapshot", "effects/restore.html"
    lead = "Put every arm back to the counts and prior that it had at an earlier moment."

    snapshot_id = forms.CharField(label="Snapshot", widget=forms.Select)

    def prepare(self) -> None:
        snapshots = self.subject.snapshots.defer("stored").order_by("-taken_at")
        offered = set(snapshots[:SNAPSHOTS_OFFERED])
        if (chosen := str(self["snapshot_id"].value())).isdecimal() and len(chosen) < 19:
            offered.update(snapshots.filter(pk=chosen))
        self.fields["snapshot_id"].widget.choices = [("", "Choose a snapshot")] + [
            (
                each.pk,
                f"Snapshot {each.pk} · {local(each.taken_at)} · {each.reason} · {each.total_pulls:,} pulls",
            )
            for each in sorted(offered, key=lambda each: each.taken_at, reverse=True)
        ]

    @cached_property
    def plan(self) -> resets.RestorePlan:
        return resets.plan_restore(self.subject, Restore.parse(self.api_values("snapshotId")).snapshot_id)

    def dry_run(self) -> ChangePreview:
        return previews.preview_restore(self.subject, self.plan)

    def perform(self, actor: str) -> AlgorithmModel:
        return resets.apply_restore(model=self.subject, plan=self.plan, actor=actor)

    def success_text(self) -> str:
        return f"Snapshot {self.plan.source.pk} is restored. {_WAY_BACK}"


class RetractForm(RehearsedForm):
    title, effects = "Retract decisions", "effects/retract.html"
    lead = (
        "Take decisions out of the counts, such as those of a tracking outage or a bot. "
        "Give at least one filter. A decision must match them all."
    )

    start = MomentField(label="Decided from")
    end = EndField(label="Decided to")
    customer_ids = LinesField(
        required=False, label="Customers", help_text="One id to a line. Blank is anyone."
    )
    browser_addresses = LinesField(
        required=False,
        label="Browser addresses",
        help_text="One to a line, hashed, as a finding or a decision gives it. Blank is anyone.",
    )
    offer_ids = LinesField(
        required=False, label="Offers", help_text="One id to a line. Blank is every offer."
    )
    recommendation_ids = LinesField(
        required=False, label="Recommendation ids", help_text="One to a line. Blank is every decision."
    )

    def dry_run(self) -> ChangePreview:
        self.planned = retraction = self.perform("", dry_run=True)
        self.button = f"Retract {counted(retraction.pulls + retraction.awaiting, 'decision')}"
        self.changes_nothing = not (retraction.pulls or retraction.awaiting)
        return previews.preview_retraction(retraction)

    def perform(self, actor: str, *, dry_run: bool = False) -> Retraction:
        filters = self.api_values(
            "from", "to", "customerIds", "browserAddresses", "offerIds", "recommendationIds"
        )
        body = Retract.parse({**filters, "dryRun": dry_run})
        return retract(model=self.subject, body=body, actor=actor)

    def success_text(self) -> str:
        done = self.result
        taken = done.pulls + done.awaiting
        if not taken:
            return f"No count changed: none of the {describe(done)} was in the counts."
        return (
            f"You retracted {counted(taken, 'decision')}: {counted(done.pulls, 'pull')} left the counts. "
            f"The filter was: {describe(done)}. {_WAY_BACK}"
        )


class UndoRetractionForm(RehearsedForm):
    title, button, effects = "Undo a retraction", "Undo the retraction", "effects/undo.html"

    def dry_run(self) -> ChangePreview:
        return previews.preview_undo(self.subject)

    def perform(self, actor: str) -> Retraction:
        return undo_retraction(model=self.subject.model, retraction_id=str(self.subject.pk), actor=actor)

    def success_text(self) -> str:
        back = counted(self.result.returned or 0, "pull")
        return f"The retraction is undone, and {back} came back. It covered {describe(self.result)}."


class UndoRepairForm(RoleAwareForm, RehearsedForm):
    needs = "edit"
    title, button, effects = "Undo a repair", "Undo the repair", "effects/undo_repair.html"

    def dry_run(self) -> ChangePreview:
        return preview_undo_repair(self.subject)

    def perform(self, actor: str) -> ChangePreview:
        repair = self.subject
        return undo_repair(model=repair.model, repair_id=str(repair.pk), actor=actor, role=self.role)[1]

    def success_text(self) -> str:
        arms = self.result.arms
        before, after = sum(arm.before.pulls for arm in arms), sum(arm.after.pulls for arm in arms)
        which = named(arms[0].offer_id) if len(arms) == 1 else counted(len(arms), "arm")
        change = f"The pulls of {which} went from {before:,} to {after:,}."
        return f"You undid this: {self.subject.entry.summary} {change}"


def _erased_in_words(erased: Erased) -> str:
    """What an erasure covers, as in "3 decisions and 1 outcome". Empty if it found nothing."""
    counts = {
        "decision": erased["decisions"],
        "outcome": erased["outcomes"],
        "retraction": erased["retractions"],
        "refused outcome": erased["refusals"],
        "stored file": erased["files"],
    }
    return get_text_list([counted(count, noun) for noun, count in counts.items() if count], "and")


class EraseForm(ConfirmedForm):
    title, button, effects = "Erase customers", "Erase the customers", "effects/erase.html"

    customer_ids = LinesField(
        label="Customers",
        rows=6,
        help_text="One id to a line. Letter case matters, except in e-mail addresses.",
    )

    def customers(self) -> int:
        return len({folded(tidy_id(id_)) for id_ in self.cleaned_data["customer_ids"]})

    def dry_run(self) -> ChangePreview:
        self.found = self.perform("", dry_run=True)
        self.changes_nothing = not _erased_in_words(self.found)
        self.controls = controls_with(self.cleaned_data["customer_ids"])
        return ChangePreview(decisions=self.found["decisions"])

    def perform(self, actor: str, *, dry_run: bool = False) -> Erased:
        body = Erase.parse({**self.api_values("customerIds"), "dryRun": dry_run})
        return erase_customers(body=body, actor=actor)

    def success_text(self) -> str:
        where, in_use = _erased_in_words(self.result), self.result["filesInUse"]
        done = f"Erased the customers from {where}." if where else "Nothing was erased."
        left = f" A running job holds them in {counted(in_use, 'file')}: erase again when it has ended."
        return done + (left if in_use else "")
