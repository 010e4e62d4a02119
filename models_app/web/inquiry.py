"""The page that says which offers one customer may get, and why not the others."""

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from models_app.catalog.model_queries import get_model
from models_app.forms.base import ServiceForm
from models_app.forms.payloads import PayloadField, payload_in, payload_text
from models_app.ledger.search import in_any_case, latest_visits
from models_app.models import AlgorithmModel, Decision
from models_app.schemas.traffic import ScoreRequest
from models_app.serving.inquiry import Inquiry, Verdict
from models_app.web.access import page

_MOST_OFFERS = 200


class InquiryForm(ServiceForm):
    customer_id = forms.CharField(
        required=False, label="Customer id", help_text="Blank is an anonymous visit."
    )
    offer = forms.CharField(required=False, help_text="Optional. Part of an offer's id or label.")
    attributes = PayloadField(required=False, widget=forms.Textarea({"rows": 5, "spellcheck": "false"}))

    def score_request(self) -> ScoreRequest:
        attributes = payload_in(self.cleaned_data["attributes"])
        return ScoreRequest.parse({**self.api_values("customerId"), "attributes": attributes, "dryRun": True})


@page("read")
def inquiry(request: HttpRequest, key: str) -> HttpResponse:
    """The customer is in the address, as in Receipts. Other attributes are posted, to stay out of logs."""
    model = get_model(key)
    asked = {name: request.GET.get(name, "").strip() for name in ("customer_id", "offer")}
    latest = _latest_decision(model, asked["customer_id"])
    attributes = request.POST.get("attributes", payload_text(latest and latest.attributes))
    form = InquiryForm(asked | {"attributes": attributes} if "customer_id" in request.GET else None)
    context = {"model": model, "form": form, "latest": latest, "most": _MOST_OFFERS}
    if found := form.attempt(
        lambda: Inquiry(model.uid, form.score_request(), latest.browser_address if latest else None)
    ):
        verdicts = _verdicts(model, found, asked["offer"])
        context |= {
            "inquiry": found,
            "verdicts": verdicts[:_MOST_OFFERS],
            "has_more": verdicts[_MOST_OFFERS:] != [],
        }
    return render(request, "models/inquiry.html", context)


def _latest_decision(model: AlgorithmModel, customer_id: str) -> Decision | None:
    """Of those that hold a request's attributes: neither a lower slot, nor one that an outcome created."""
    if not customer_id or "\x00" in customer_id:
        return None
    theirs = in_any_case(model, customer_id) & latest_visits(model)
    return theirs.exclude(propensity=None).first()


def _verdicts(model: AlgorithmModel, found: Inquiry, text: str) -> list[Verdict]:
    """The likeliest offers first, and the retired ones last. One more than is shown, if there are more."""
    named = model.arms.filter(Q(offer_id__icontains=text) | Q(label__icontains=text))
    ids = set(named.filter(status="active").values_list("id", flat=True))
    arms = [arm for arm in found.arms if arm.id in ids]
    arms.sort(key=lambda arm: (-found.chances.get(arm.offer_id, 0), arm.offer_id not in found.eligible))
    retired = named.filter(status="retired").order_by("-id").values_list("offer_id", flat=True)
    return [
        *map(found.verdict, arms[: _MOST_OFFERS + 1]),
        *(Verdict(offer_id, None, ["It is retired."]) for offer_id in retired[: _MOST_OFFERS + 1]),
    ]
