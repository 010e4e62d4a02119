"""A model's audit trail, snapshots and retractions, and its receipts."""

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
from models_app.ledger.receipts import latest_receipts, search_ledger
from models_app.repairs.snapshots import take_manual_snapshot
from models_app.web.access import page

_PAGE_SIZE, _RECEIPTS = 20, 100


@page("read")
def history(request: HttpRequest, key: str) -> HttpResponse:
    model, query = get_model(key), request.GET
    lists: dict[str, QuerySet[Any]] = {
        "changes": activity.audit_trail(model),
        "snapshots": model.snapshots.defer("arms").order_by("-taken_at"),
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
    rejected_only = request.GET.get("status") == "rejected"
    if text:
        decisions, lines = ([], []) if "\x00" in text else search_ledger(model, text, _RECEIPTS)
    else:
        decisions, lines = [], latest_receipts(model, _RECEIPTS, rejected_only=rejected_only)
    context = {"q": text, "decisions": decisions, "receipts": lines, "rejected_only": rejected_only}
    return render(request, "models/receipts.html", {"model": model, "limit": _RECEIPTS, **context})
