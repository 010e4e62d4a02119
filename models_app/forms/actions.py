"""How the pages and the admin change things: fill in a form, see a preview if it has one, and confirm."""

import hashlib
from copy import copy
from typing import Any, Self

from django import forms
from django.contrib import messages
from django.db.models import Max
from django.http import HttpRequest
from django.utils.html import escape

from models_app.core import clock
from models_app.forms.base import ServiceForm
from models_app.forms.fields import TickField, in_words
from models_app.forms.moments import MomentField
from models_app.forms.rehearsal import Rehearsal, rehearse
from models_app.forms.requests import actor, posted, role_of
from models_app.models import AlgorithmModel
from models_app.repairs.previews import ChangePreview


class ActionForm(ServiceForm):
    """A form that makes one change to a `subject`, such as a model or a key. Subclasses write `perform`."""

    needs = "manage"  # the ability that the user must have
    title = lead = button = ""
    #: The message shown on success. It may use {subject}, and the service's {result}.
    success = ""
    result: Any = None

    def __init__(self, subject: Any = None, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self.subject = subject
        self.prepare()

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        return cls(subject, posted(request), **options)

    @classmethod
    def suits(cls, subject: Any) -> bool:
        """Whether to offer this form for a subject."""
        return True

    @property
    def model(self) -> AlgorithmModel | None:
        """The subject if it is a model, or else the model that it belongs to, if any."""
        model = getattr(self.subject, "model", self.subject)
        return model if isinstance(model, AlgorithmModel) else None

    def prepare(self) -> None:
        """A hook for adjusting the fields and the texts to the subject."""

    def sections(self) -> dict[str | None, list[forms.BoundField]]:
        return {None: list(self)} if self.fields else {}

    def clean(self) -> dict[str, Any] | None:
        if self.subject is not None:
            self._protect_others_changes()
        for name in self.changed_data:
            self.ask_if_past(name)
        return super().clean()

    def show_as_typed(self, values: dict[str, Any]) -> None:
        """Fills an unbound form in, so that saving it counts these values as the user's changes."""
        self.data = {self.add_initial_prefix(name): self[name].value() for name in self.fields}
        self.initial = {**self.initial, **values}
        self._bound_fields_cache.clear()  # type: ignore[attr-defined]

    def ask(self, name: str, tick: TickField, *, after: str) -> None:
        """While cleaning, adds a box that must be ticked before the form is saved."""
        names = list(self.fields)
        self.fields[name] = tick
        self.order_fields([*names[: names.index(after) + 1], name])
        if not self[name].data:
            self.add_error(name, tick.error_messages["required"])

    def ask_if_past(self, name: str) -> None:
        field, moment = self.fields[name], self.cleaned_data.get(name)
        if isinstance(field, MomentField) and field.if_past and moment and moment <= clock.utcnow():
            said = f"{field.in_words(moment)} has passed. {field.if_past}"
            tick = TickField(label="Save a time in the past", help_text=said, for_value=clock.iso(moment))
            self.ask(f"confirm_{name}", tick, after=name)

    def _protect_others_changes(self) -> None:
        """Refuses to overwrite a value that someone else has changed since the page showed it."""
        for name in self.changed_data:
            field, shown = self.fields[name], self[name].html_initial_name
            if shown not in self.data or name not in self.cleaned_data:
                continue
            stored = field.prepare_value(self[name].initial)
            stored = "" if stored is None else str(stored)
            if _read(field, stored) not in (_read(field, self.data[shown]), self.cleaned_data[name]):
                theirs = in_words(field, self[name].initial)
                self.add_error(name, f"Someone has changed this to “{theirs}”. Save again to replace that.")
                data = copy(self.data)  # a request's own is read-only
                data[shown] = stored  # type: ignore[index]
                self.data = data

    def preview(self) -> ChangePreview | None:
        return None

    def perform(self, actor: str) -> Any:
        raise NotImplementedError

    def submit(self, actor: str) -> bool:
        """Makes the change, and keeps its `result`. On failure, adds form errors and returns False."""
        self.result = self.attempt(lambda: self.perform(actor))
        return self.is_valid()

    def success_text(self) -> str:
        return self.success.format(subject=self.subject, result=self.result)

    def carry_out(self, request: HttpRequest) -> bool:
        """Submits the form as the request's user, and queues a success message. Returns whether it worked."""
        if not self.submit(actor(request)):
            return False
        edits = self.subject is not None and any(field.show_hidden_initial for field in self.fields.values())
        if edits and not self.has_changed():
            messages.info(request, "Nothing had changed.")
        else:
            messages.success(request, self.success_text())
        return True


class RoleAwareForm(ActionForm):
    """A form for a change in which some values need more than `needs`. See `catalog/roles.py`."""

    def __init__(self, *args: Any, role: str, **kwargs: Any) -> None:
        self.role = role
        super().__init__(*args, **kwargs)

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        return super().from_request(request, subject, role=role_of(request), **options)


class RestrictingForm(ActionForm):
    """Rehearses a change of limits, audience or control. The user must confirm its `restrictions`."""

    def submit(self, actor: str) -> bool:
        changed = [name for name in self.changed_data if name in ("audience", "limits", "control")]
        if changed and self.is_valid() and (model := self.model):
            typed = hashlib.sha256(ascii([self.cleaned_data[name] for name in changed]).encode()).hexdigest()
            if self.data.get("confirm_restriction") != typed:
                found = self.attempt(lambda: rehearse(model, lambda: self.perform(actor)))
                if found and found.restrictions:
                    said = [*found.consequences, *([str(found.after)] if found.after.refused else [])]
                    # The admin does not escape a help text.
                    tick = TickField(
                        label="Save it anyway", help_text=escape(" ".join(said)), for_value=typed
                    )
                    self.ask("confirm_restriction", tick, after=changed[-1])
        return super().submit(actor)


class ConfirmedForm(ActionForm):
    """A change that needs a preview, and is made only if the confirmed values are the previewed ones."""

    #: The template that lists what will change, from `subject` and `preview`.
    effects: str
    #: What the person must type to confirm, if anything.
    must_type = ""
    button_style = "danger"
    changes_nothing = False
    warning = ""  # why a confirmation was not accepted
    blank_has_preview = False  # leaving every field blank is a choice too
    actor = ""  # who is looking at the preview

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        # A link can fill the form in, and so open with its preview.
        data = request.POST if request.method == "POST" else request.GET
        is_bound = data or cls.blank_has_preview or not cls.base_fields
        form = cls(subject, data if is_bound else None, **options)
        form.actor = actor(request)
        return form

    def obstacle(self) -> str | None:
        """Why the change cannot apply to the subject now (it may already be made), or None if it can."""
        return None

    def clean(self) -> dict[str, Any] | None:
        if obstacle := self.obstacle():
            raise forms.ValidationError(obstacle)
        return super().clean()

    def dry_run(self) -> ChangePreview:
        """What `perform` would do. It may refuse as `perform` would, and it changes nothing."""
        return ChangePreview()

    def preview(self) -> ChangePreview | None:
        return self.attempt(self.dry_run)

    def fingerprint(self) -> str:
        """The confirm button's value: a hash of the previewed values, and the subject's version."""
        return f"{self._values_hash()}_{self._subject_version()}"

    def carry_out(self, request: HttpRequest) -> bool:
        if "confirm" not in request.POST or not self.is_valid():
            return False
        values, _, subject = request.POST["confirm"].partition("_")
        if values != self._values_hash():
            self.warning = "Nothing was changed: the values are not those you previewed. Check, then confirm."
        elif subject != self._subject_version():
            self.warning = (
                "Nothing was changed: the model has changed since the preview. Check, then confirm."
            )
        elif request.POST.get("typed", "").strip() != self.must_type:
            self.warning = f"Nothing was changed. Type {self.must_type} to confirm."
        return not self.warning and super().carry_out(request)

    def _values_hash(self) -> str:
        return hashlib.sha256(ascii(self.cleaned_data).encode()).hexdigest()

    def _subject_version(self) -> str:
        """The model's version, as its latest audit entry's id. So traffic does not outdate a preview."""
        if (model := self.model) is None:
            return ""
        return str(model.audit_entries.exclude(action="snapshot").aggregate(id=Max("id", default=0))["id"])


class RehearsedForm(ConfirmedForm):
    """A change to a model, whose preview runs `perform` and rolls it back, to see what score would do."""

    rehearsal: Rehearsal | None = None

    def preview(self) -> ChangePreview | None:
        preview, model = super().preview(), self.model
        if preview and model and not self.changes_nothing:
            self.rehearsal = self.attempt(lambda: rehearse(model, lambda: self.perform(self.actor)))
        return preview if self.is_valid() else None


def _read(field: forms.Field, text: str) -> Any:
    """Cleans `text` with `field` for comparing, normalising line endings. Invalid text is unchanged."""
    try:
        value = field.clean(text)
    except forms.ValidationError:
        return text
    return value.replace("\r\n", "\n") if isinstance(value, str) else value
