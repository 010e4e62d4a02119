"""Keyset pagination for the admin's lists of decisions and outcomes, in time independent of their size.

No rows are counted, and a filter that has no index scans only a bounded number of rows for each page.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest

from models_app.core.clock import SECOND, instant_of, lowest_id, to_micros
from models_app.core.ids import tidy_id
from models_app.core.slots import decision_ids
from models_app.forms.model_choice import ModelSelect
from models_app.forms.moments import EndField, MomentField
from models_app.models import AlgorithmModel, Arm, Decision, Outcome

#: How many rows one page may look through for an offer, an outcome name or a status.
STRETCH = 50_000


class LedgerSearch(forms.Form):
    q = forms.CharField(required=False, label="Customer or id")
    model = forms.ModelChoiceField(
        AlgorithmModel.objects.only("key", "name").order_by("key"),
        to_field_name="key",
        empty_label="All",
        required=False,
        widget=ModelSelect,
    )
    start = MomentField(label="From")
    end = EndField(label="To")
    before = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def matching(self) -> QuerySet[Any]:
        """The rows that match the indexed filters: the customer or id, and the model."""
        raise NotImplementedError

    def unindexed(self) -> Mapping[str, Any]:
        """The remaining filters, which have no index, as Django lookups."""
        raise NotImplementedError

    def in_model(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(model=model) if (model := self.cleaned_data["model"]) else rows

    def with_id(self, table: type[Decision | Outcome]) -> QuerySet[Any]:
        with suppress(ValueError):
            return self.in_model(table.objects.filter(id__in=decision_ids(UUID(self.cleaned_data["q"]).hex)))
        return table.objects.none()

    def named_decisions(self) -> QuerySet[Decision]:
        if (by_id := self.with_id(Decision)).exists():
            return by_id
        # Customers are indexed within each model.
        model = self.cleaned_data["model"]
        models = [model.pk] if model else list(AlgorithmModel.objects.values_list("pk", flat=True))
        return Decision.objects.filter(model_id__in=models, customer_id=tidy_id(self.cleaned_data["q"]))

    def between(self, rows: QuerySet[Any], first: UUID | None, stop: UUID | None) -> QuerySet[Any]:
        """The rows' ids in this range, newest first."""
        rows = rows.filter(id__gte=first) if first else rows
        rows = rows.filter(id__lt=stop) if stop else rows
        return rows.order_by("-id").values_list("id", flat=True)

    def page(self, size: int) -> tuple[list[UUID], UUID | None]:
        """This page's ids, newest first, and the `before` cursor of the next page, if there is one."""
        start, end, before = (self.cleaned_data[name] for name in ("start", "end", "before"))
        first = UUID(lowest_id(to_micros(start))) if start else None
        # One upper bound, because SQLite seeks by only one.
        limits = [UUID(lowest_id(to_micros(end) + 1))] if end else []
        stop = min(limits + ([before] if before else []), default=None)
        rows = self.matching()
        ids, edge = self.between(rows, first, stop), None
        if lookups := self.unindexed():
            edge = next(iter(ids[STRETCH - 1 : STRETCH]), None)
            ids = self.between(rows, edge or first, stop).filter(**lookups)
        found = list(ids[: size + 1])
        return found[:size], found[size - 1] if len(found) > size else edge


class DecisionSearch(LedgerSearch):
    offer = forms.CharField(required=False)
    field_order = ["q", "model", "offer"]

    def matching(self) -> QuerySet[Decision]:
        return self.named_decisions() if self.cleaned_data["q"] else self.in_model(Decision.objects.all())

    def unindexed(self) -> Mapping[str, Any]:
        if not (offer := self.cleaned_data["offer"]):
            return {}
        return {"arm_id__in": list(Arm.objects.filter(tidy_id=tidy_id(offer)).values_list("pk", flat=True))}


class OutcomeSearch(LedgerSearch):
    name = forms.CharField(required=False, label="Outcome")
    status = forms.ChoiceField(
        required=False, choices={"": "All", "recorded": "Recorded", "ignored": "Ignored"}
    )
    field_order = ["q", "model", "name", "status"]

    def matching(self) -> QuerySet[Outcome]:
        if not self.cleaned_data["q"]:
            return self.in_model(Outcome.objects.all())
        by_id = self.with_id(Outcome)
        return by_id if by_id.exists() else Outcome.objects.filter(decision__in=self.named_decisions())

    def between(self, rows: QuerySet[Any], first: UUID | None, stop: UUID | None) -> QuerySet[Any]:
        ids: Any = super().between(rows, first, stop)
        if self.cleaned_data["model"] and not self.cleaned_data["q"]:
            # A model's outcomes are indexed by `received_at`, which is just before the time in the id.
            ids = ids.filter(received_at__gt=instant_of(first.hex) - SECOND) if first else ids
            ids = ids.filter(received_at__lte=instant_of(stop.hex)) if stop else ids
            ids = ids.newest_first()
        return ids

    def unindexed(self) -> Mapping[str, Any]:
        name, status = self.cleaned_data["name"], self.cleaned_data["status"]
        lookups: dict[str, Any] = {"name__iexact": name} if name else {}
        return lookups | ({"reason__isnull": status == "recorded"} if status else {})


class LedgerList(ChangeList):
    model_admin: Any

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Any]:
        return self.root_queryset

    def get_results(self, request: HttpRequest) -> None:
        self.search = self.model_admin.search(request.GET)
        ids, before = self.search.page(self.list_per_page) if self.search.is_valid() else ([], None)
        self.result_list = self.queryset.filter(id__in=ids).order_by("-id")
        self.result_count = len(ids)
        self.older = before and self.get_query_string({"before": before.hex})
        self.newest = "before" in request.GET and self.get_query_string(remove=["before"])
        self.stopped_after = STRETCH if before and len(ids) < self.list_per_page else None
