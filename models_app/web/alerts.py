"""Listing the undelivered alerts, sending them again, and discarding them."""

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from models_app.alerts import undelivered
from models_app.core.wording import counted
from models_app.forms.requests import actor
from models_app.health.heartbeats import worker_state
from models_app.models import Alert
from models_app.web.access import page

_PAGE_SIZE = 50


@page("read")
def alerts(request: HttpRequest) -> HttpResponse:
    found = undelivered.undelivered()
    context = {
        "page": Paginator(found, _PAGE_SIZE).get_page(request.GET.get("page")),
        "newest": found.first(),
        "has_webhook": bool(settings.ALERT_WEBHOOK_URL),
        "worker": worker_state(),
    }
    return render(request, "alerts/list.html", context)


@page("edit")
@require_POST
def send_again(request: HttpRequest, first: int, last: int) -> HttpResponse:
    count = undelivered.send_again(alerts=_between(first, last), actor=actor(request))
    messages.info(request, f"Queued {counted(count, 'alert')} again. Reload in a few seconds for the result.")
    return redirect("alerts")


@page("manage")
@require_POST
def discard(request: HttpRequest, first: int, last: int) -> HttpResponse:
    count = undelivered.discard(alerts=_between(first, last), actor=actor(request))
    messages.success(request, f"Discarded {counted(count, 'alert')}.")
    return redirect("alerts")


def _between(first: int, last: int) -> QuerySet[Alert]:
    """Buttons name a range of ids, so that "all" leaves out what came after the page was shown."""
    return Alert.objects.filter(id__gte=first, id__lte=last)
