"""Issuing and revoking API keys."""

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from models_app.accounts.keys import revoke_key
from models_app.forms.access import NewKeyForm
from models_app.forms.requests import actor, posted
from models_app.models import ApiKey
from models_app.web.access import page


@page("manage")
def keys(request: HttpRequest) -> HttpResponse:
    form, issued, secret = NewKeyForm(posted(request)), None, None
    # No redirect follows: the secret would have to be stored somewhere to survive it.
    if form.submit(actor(request)):
        (issued, secret), form = form.result, NewKeyForm()
    listed = ApiKey.objects.order_by(F("revoked_at").desc(nulls_first=True), "-id")
    context = {"form": form, "issued": issued, "secret": secret, "keys": listed, "now": timezone.now()}
    return render(request, "keys/list.html", context)


@page("manage")
def revoke(request: HttpRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(ApiKey, pk=key_id)
    if request.method != "POST":
        return render(request, "keys/revoke.html", {"key": key})
    revoke_key(key=key, actor=actor(request))
    messages.success(request, f"Revoked {key}.")
    return redirect("keys")
