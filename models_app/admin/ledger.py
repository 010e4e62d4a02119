"""Decisions and outcomes, to read only, and erasing customers."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import yesno
from django.urls import reverse
from django.utils.html import format_html

from models_app.admin.base import KaireonAdmin
from models_app.admin.display import badge, code, column, link, pretty, row_column, table
from models_app.admin.paging import DecisionSearch, LedgerList, OutcomeSearch
from models_app.admin.sites import site
from models_app.core.heavy_visitors import SetAside, address_name
from models_app.forms.repairs import EraseForm
from models_app.ledger.search import first_outcomes
from models_app.ledger.slots import attributes_of, drawn_among
from models_app.models import Decision, Outcome
from models_app.templatetags import ui


def _hex(id_: Any) -> str:
    return code(id_.hex)


def _status(outcome: Outcome) -> str:
    return badge(f"ignored: {outcome.reason}" if outcome.reason else outcome.status)


class LedgerAdmin(KaireonAdmin):
    change_list_template = "admin/kaireon/ledger.html"
    actions = None
    sortable_by = ()
    preserve_filters = False

    owner = column("model", "Model", link)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return LedgerList


@admin.register(Decision, site=site)
class DecisionAdmin(LedgerAdmin):
    search = DecisionSearch
    table_forms = {"erase": EraseForm}
    list_display = (
        "decided",
        "owner",
        "offer",
        "slot",
        "customer",
        "chance",
        "state",
        "earned",
        "outcome_names",
    )
    fields = readonly_fields = (
        "recommendation", "decided", "owner", "offer", "customer", "state", "earned", "outcome_table",
        "chance", "scored", "exploring", "eligible", "sent_with", "in_list", "slot", "list_details", "side",
        "address", "aside",
    )  # fmt: skip

    recommendation = column("id", "Recommendation id", _hex)
    decided = column("decided_at", "Decided", ui.moment)
    offer = column("arm.offer_id", "Offer")
    customer = column("customer_id", "Customer")
    address = column(
        "browser_address", "Browser address (hashed)", lambda stored: address_name(stored) or "Unknown"
    )
    aside = column(
        "set_aside", "Set aside", lambda why: f"Its {SetAside(why).name.lower()} outweighed the others"
    )
    chance = column("propensity", "Propensity", ui.number)
    scored = column("score", "Score", ui.number)
    exploring = column("explored", "Explored", yesno)
    state = row_column(
        "State", lambda row: badge(row.exclusion or ("counted" if row.has_result else "waiting"))
    )
    earned = column("reward", "Reward", ui.number)
    sent_with = row_column("Attributes", lambda row: pretty(attributes_of(row)))
    in_list = column("list_id", "List id", code)
    slot = column("rank", "Rank")
    list_details = column("details", "Details", pretty)
    side = column("holdout", "Held out", yesno)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Decision]:
        return Decision.objects.prefetch_related("model", "arm", first_outcomes())

    @admin.display(description="Outcomes")
    def outcome_names(self, decision: Any) -> str:
        return ", ".join(dict.fromkeys(outcome.title for outcome in decision.listed_outcomes))

    @admin.display(description="Outcomes")
    def outcome_table(self, decision: Any) -> str:
        rows = (
            [
                link(each, each.title),
                ui.moment(each.received_at),
                _status(each),
                ui.number(each.reward),
                ui.measures(each.measures),
            ]
            for each in decision.listed_outcomes
        )
        listed = table(["Outcome", "Received", "Status", "Reward sent", "Measures"], rows)
        shown, count = len(decision.listed_outcomes), decision.outcomes.count()
        if shown >= count:
            return listed
        every = reverse("admin:models_app_outcome_changelist", query={"q": decision.id.hex})
        return format_html(
            '{}<p>The first {} of <a href="{}">{} outcomes</a>.</p>', listed, shown, every, ui.count(count)
        )

    @admin.display(description="Eligible offers")
    def eligible(self, decision: Decision) -> str:
        if (arm_ids := drawn_among(decision)) is None:
            return ui.UNKNOWN
        offers = dict(decision.model.arms.values_list("id", "offer_id"))
        return ", ".join(offers[arm_id] for arm_id in arm_ids)


@admin.register(Outcome, site=site)
class OutcomeAdmin(LedgerAdmin):
    search = OutcomeSearch
    list_display = ("received", "owner", "outcome", "offer", "customer", "sent", "value", "measured", "state")
    fields = readonly_fields = (
        "interaction", "received", "happened", "owner", "answers", "matched", "offer", "customer",
        "outcome", "sent", "value", "measured", "state", "sent_with",
    )  # fmt: skip

    interaction = column("id", "Interaction id", _hex)
    received = column("received_at", "Received", ui.moment)
    happened = column("happened_at", "Timestamp sent", ui.moment)
    answers = column("decision", "Decision", link)
    matched = column("matched_by", "Matched by")
    offer = column("decision.arm.offer_id", "Offer")
    customer = column("decision.customer_id", "Customer")
    outcome = column("name", "Outcome")
    sent = column("reward", "Reward sent", ui.number)
    value = column("conversion_value", "Conversion value", ui.number)
    measured = column("measures", "Measures", ui.measures)
    state = row_column("Status", _status)
    sent_with = column("details", "Details", pretty)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Outcome]:
        return Outcome.objects.filter(pruned_decision__isnull=True).prefetch_related("model", "decision__arm")
