"""A model's audit trail, snapshots and retractions, and its receipts."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from models_app.catalog.model_queries import get_model
from models_app.forms.requests import actor
from models_app.health import activity
from models_app.health.report import receipt_totals
from models_app.ledger.receipts import (
    ReceiptLine,
    latest_receipts,
    latest_rejections,
    latest_unplaced,
    refusals_gone,
    search_ledger,
)
from models_app.ledger.unplaced import unplaced_for
from models_app.models import AlgorithmModel, RefusedOutcome
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.web.access import page

_PAGE_SIZE, _RECEIPTS = 20, 100
#: Each tab's label, and what lists its lines.
_TABS: dict[str, tuple[str, Callable[[AlgorithmModel, int], list[ReceiptLine]]]] = {
    "": ("Latest", latest_receipts),
    "rejected": ("Rejected", latest_rejections),
    "unplaced": ("No model", latest_unplaced),
}


@page("read")
def history(request: HttpRequest, key: str) -> HttpResponse:
    model, query = get_model(key), request.GET
    lists: dict[str, QuerySet[Any]] = {
        "changes": activity.audit_trail(model),
        "snapshots": model.snapshots.defer("stored").order_by("-taken_at"),
        "retractions": activity.retractions(model),
    }
    pages = {name: Paginator(rows, _PAGE_SIZE).get_page(query.get(name)) for name, rows in lists.items()}
    return render(request, "models/history.html", {"model": model, **pages})


@page("edit")
@require_POST
def take_snapshot(request: HttpRequest, key: str) -> HttpResponse:
    snapshot = take_manual_snapshot(model=get_model(key), actor=actor(request))
    messages.success(request, f"Took snapshot {snapshot.pk}.")
    return redirect("history", key)


@page("read")
def receipts(request: HttpRequest, key: str) -> HttpResponse:
    model, text = get_model(key), request.GET.get("q", "").strip()
    status = "" if text or request.GET.get("status") not in _TABS else request.GET["status"]
    if text:
        decisions, lines = ([], []) if "\x00" in text else search_ledger(model, text, _RECEIPTS)
    else:
        decisions, lines = [], _TABS[status][1](model, _RECEIPTS)
    context = {
        "model": model,
        "totals": receipt_totals(model),
        "q": text,
        "status": status,
        "tabs": {value: label for value, (label, _) in _TABS.items()},
        "limit": _RECEIPTS,
        "decisions": decisions,
        "receipts": lines,
        "refused_ids": {line.recommendation_id for line in lines if line.status == "rejected"},
        "kept": RefusedOutcome.KEPT,
        "kept_unplaced": RefusedOutcome.KEPT_UNPLACED,
        "unplaced": unplaced_for(model).count(),
        "gone": refusals_gone(model),
    }
    return render(request, "models/receipts.html", context)
