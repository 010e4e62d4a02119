"""How the pages and the admin change things: fill in a form, see a preview if it has one, and confirm."""

import hashlib
from typing import Any, Self

from django import forms
from django.contrib import messages
from django.http import HttpRequest

from models_app.forms.base import ServiceForm
from models_app.forms.requests import actor, posted
from models_app.repairs.previews import ChangePreview


class ActionForm(ServiceForm):
    """One change to a `subject`, such as a model or a key, with its words. Subclasses write `perform`."""

    needs = "manage"  # the ability
    title = lead = button = ""
    #: Said afterwards. It can mention {subject}, and the service's {result}.
    success = ""
    result: Any = None

    def __init__(self, subject: Any = None, data: Any = None, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self.subject = subject
        self.prepare()

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        return cls(subject, posted(request), **options)

    def prepare(self) -> None:
        """Fits the fields and the words to the subject."""

    def sections(self) -> dict[str | None, list[forms.BoundField]]:
        return {None: list(self)} if self.fields else {}

    def preview(self) -> ChangePreview | None:
        return None

    def perform(self, actor: str) -> Any:
        raise NotImplementedError

    def submit(self, actor: str) -> bool:
        """Makes the change and keeps the service's answer in `result`. If False, the form says why not."""
        self.result = self.attempt(lambda: self.perform(actor))
        return self.is_valid()

    def success_text(self) -> str:
        return self.success.format(subject=self.subject, result=self.result)

    def carry_out(self, request: HttpRequest) -> bool:
        """Makes the change that a request asks for, and tells the person."""
        if done := self.submit(actor(request)):
            messages.success(request, self.success_text())
        return done


class ConfirmedForm(ActionForm):
    """A change that is made only with the very values whose effect was just shown."""

    #: The template that lists what will change, from `subject` and `preview`.
    effects: str
    #: What the person must type to confirm, if anything.
    must_type = ""
    button_style = "danger"
    changes_nothing = False
    warning = ""  # why a confirmation was not accepted

    @classmethod
    def from_request(cls, request: HttpRequest, subject: Any = None, **options: Any) -> Self:
        # A link can fill the form in, and so open with its preview.
        data = request.POST if request.method == "POST" else request.GET
        return cls(subject, data if data or not cls.base_fields else None, **options)

    def dry_run(self) -> ChangePreview:
        """What `perform` would do. It may refuse as `perform` would, and it changes nothing."""
        return ChangePreview()

    def preview(self) -> ChangePreview | None:
        return self.attempt(self.dry_run)

    def fingerprint(self) -> str:
        """The value of the button that confirms."""
        return hashlib.sha256(ascii(self.cleaned_data).encode()).hexdigest()

    def carry_out(self, request: HttpRequest) -> bool:
        if "confirm" not in request.POST or not self.is_valid():
            return False
        if request.POST["confirm"] != self.fingerprint():
            self.warning = "Nothing was changed: the values are not those you previewed. Check, then confirm."
        elif request.POST.get("typed", "").strip() != self.must_type:
            self.warning = f"Nothing was changed. Type {self.must_type} to confirm."
        return not self.warning and super().carry_out(request)
