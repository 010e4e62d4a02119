"""Listing and issuing API keys."""

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from models_app.forms.access import NewKeyForm
from models_app.forms.requests import actor
from models_app.models import ApiKey
from models_app.web.access import page


@page("manage")
def keys(request: HttpRequest) -> HttpResponse:
    form, issued, secret = NewKeyForm.from_request(request), None, None
    # No redirect follows: the secret would have to be stored somewhere to survive it.
    if form.submit(actor(request)):
        (issued, secret), form = form.result, NewKeyForm()
    listed = ApiKey.objects.order_by(F("revoked_at").desc(nulls_first=True), "-id")
    context = {"form": form, "issued": issued, "secret": secret, "keys": listed, "now": timezone.now()}
    return render(request, "keys/list.html", context)
