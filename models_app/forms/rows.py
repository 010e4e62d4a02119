"""The base of fields that are typed as rows, each of which reads as a sentence."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from models_app.errors import Invalid

#: One row's boxes by name, as they were typed.
Cells = dict[str, str]


class _RowsWidget(forms.Widget):
    use_fieldset = True
    field: "RowsField"

    class Media:
        css = {"all": ["kaireon/sentence-rows.css"]}

    def id_for_label(self, id_: str) -> str:
        return ""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        blank = self.field.blank
        rows = [
            {cell: data.get(f"{name}-{at}-{cell}", usual) for cell, usual in blank.items()}
            for at in range(self.field.most)
            if any(f"{name}-{at}-{cell}" in data for cell in blank)
        ]
        # A post without the rows has not touched them.
        return json.dumps([row for row in rows if row != blank]) if rows else data.get(f"initial-{name}")

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        field = self.field
        typed = field.rows_in(value)
        errors = field.read_rows(typed)[1]
        blanks = [] if field.disabled else [field.blank] * (field.most - len(typed))
        rows = [
            {"name": f"{name}-{at}", "cells": cells, "error": errors.get(at), "is_blank": at >= len(typed)}
            for at, cells in enumerate(typed + blanks)
        ]
        return render_to_string("models/rows.html", {"field": field, "name": name, "rows": rows})


class RowsField(forms.Field):
    """It cleans to the API's value. As text, such as the value that a page was shown with, it is rows."""

    template: ClassVar[str]  # of one row's sentence
    noun: ClassVar[str]
    most: ClassVar[int]
    blank: ClassVar[Cells]  # a row that says nothing. Every row has the cell `remove`.

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, show_hidden_initial=True, widget=_RowsWidget, **kwargs)
        self.widget.field = self

    def as_rows(self, value: Any) -> list[Cells]:
        """Reading these must give the very same value, whatever the API has stored."""
        raise NotImplementedError

    def read(self, cells: Cells, earlier: list[Any]) -> Any:
        """One row's part of the value. Raises ValueError, ValidationError or Invalid."""
        raise NotImplementedError

    def joined(self, parts: list[Any]) -> Any:
        return parts

    def in_words(self, value: Any) -> str:
        raise NotImplementedError

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return json.dumps([self.blank | row for row in self.as_rows(value)] if value else [])

    def rows_in(self, value: Any) -> list[Cells]:
        try:
            rows: list[Mapping[str, Any]] = json.loads(self.prepare_value(value) or "[]")
            return [{cell: str(row[cell]) for cell in self.blank} for row in rows]
        except (ValueError, TypeError, KeyError, RecursionError):
            return []

    def read_rows(self, rows: list[Cells]) -> tuple[list[Any], dict[int, str]]:
        """The parts that could be read, and by position the error of each other row."""
        parts: list[Any] = []
        errors = {}
        for at, cells in enumerate(rows):
            try:
                if not cells["remove"]:
                    parts.append(self.read(cells, parts))
            except forms.ValidationError as error:
                errors[at] = error.messages[0]
            except Invalid as error:
                errors[at] = capfirst(error.causes[0].explanation())
            except ValueError as error:
                errors[at] = capfirst(str(error))
        return parts, errors

    def to_python(self, value: Any) -> Any:
        parts, errors = self.read_rows(self.rows_in(value))
        if errors:
            raise forms.ValidationError(f"Correct the marked {self.noun}.")
        return self.joined(parts)

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:  # as JSON, since 1 equals True
            return not self.disabled and json.dumps(initial) != json.dumps(self.to_python(data))
        except forms.ValidationError:
            return True
