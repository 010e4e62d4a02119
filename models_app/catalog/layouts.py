"""A model's layout: its factors, and an arm for each combination of their values."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from models_app.catalog.features import FeatureNames, are_the_same, set_features
from models_app.catalog.payloads import set_payload
from models_app.core.ids import tidy_id
from models_app.core.wording import counted
from models_app.db import sql
from models_app.errors import Invalid, Message
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.features import (
    JOINER,
    MAX_COMBINATIONS,
    Value,
    content_of,
    id_of,
    quote,
    value_key,
    value_text,
)
from models_app.schemas.models import ArmContent, ModelBody
from models_app.schemas.types import MAX_ID_LENGTH


class Combination(NamedTuple):
    features: dict[str, Value]
    payload: dict[str, Any]

    def differs_from(self, sent: ArmContent) -> list[str]:
        """Which of a combination's own fields are sent with another value."""
        features = {name.casefold(): value for name, value in (sent.features or {}).items()}
        is_same = {
            "features": features == {name.casefold(): value for name, value in self.features.items()},
            "payload": sent.payload == self.payload,
        }
        return [name for name in self._fields if sent.given(name) and not is_same[name]]


def set_by_layout(offer_id: str, *path: str) -> Invalid:
    text = "{offer} is a combination of the layout, which sets this. Change {factors} instead."
    return Invalid(Message(text, offer=quote(offer_id)), "set_by_factors", field=path)


class Layout:
    """Each factor's values, in the form that the API takes and returns. Most models have no factors."""

    def __init__(self, factors: dict[str, list[Any]] | None = None) -> None:
        self.factors = factors or {}

    @classmethod
    def of(cls, model: AlgorithmModel) -> Self:
        return cls(json.loads(model.factors or "{}"))

    def __bool__(self) -> bool:
        return bool(self.factors)

    @property
    def text(self) -> str:
        return sql.as_json(self.factors) if self else ""

    @property
    def size(self) -> int:
        return prod(map(len, self.factors.values())) if self else 0

    @cached_property
    def combinations(self) -> dict[str, Combination]:
        """By offer id."""
        return dict(map(self._combine, product(*self.factors.values()))) if self else {}

    def combination(self, offer_id: str) -> Combination | None:
        return self.combinations.get(tidy_id(offer_id))

    def _combine(self, levels: tuple[Any, ...]) -> tuple[str, Combination]:
        features, payload = (
            dict(zip(self.factors, map(part, levels), strict=True)) for part in (id_of, content_of)
        )
        return JOINER.join(map(value_text, features.values())), Combination(features, payload)

    def changed(self, sent: dict[str, list[Any] | None] | None) -> "Layout":
        """The layout after a change. A factor that is not named stays, and None drops one."""
        if not sent:
            return self
        added = [name for name, levels in sent.items() if levels and name not in self.factors]
        if added and (unnamed := [name for name in self.factors if name not in sent]):
            raise _refusal(
                f"{quote(added[0])} is new, and {quote(unnamed[0])} is left out. To add a factor, name the "
                "others too: with their values to keep them, or with null to drop them."
            )
        if not self and (empty := [name for name, levels in sent.items() if not levels]):
            raise _refusal(f"{quote(empty[0])} needs a list of at least one value.")
        # Many programs do not keep the order of an object's keys, and the arms' ids must not depend on that.
        factors = (sent if added else self.factors | sent).items()
        layout = Layout({name: self._respelled(name, levels) for name, levels in factors if levels})
        layout._check()
        return self if are_the_same(layout.factors, self.factors) else layout

    def _respelled(self, name: str, levels: list[Any]) -> list[Any]:
        """A value that has changed only its letter case keeps its id, and so its arms."""
        stored = {value_key(id_of(each)): id_of(each) for each in self.factors.get(name, ())}
        ids = [stored.get(value_key(id_of(each)), id_of(each)) for each in levels]
        return [
            each if value_text(id_) == value_text(id_of(each)) else {"id": id_, "content": content_of(each)}
            for id_, each in zip(ids, levels, strict=True)
        ]

    def _check(self) -> None:
        """Checks the largest combination, without making the others."""
        each_factor = self.factors.values()
        if self.size > MAX_COMBINATIONS:
            sizes = " × ".join(f"{len(levels):,}" for levels in each_factor)
            raise _refusal(f"{sizes} values make {self.size:,} combinations. A layout has at most 1,000.")
        longest = JOINER.join(max((value_text(id_of(v)) for v in levels), key=len) for levels in each_factor)
        if len(longest) > MAX_ID_LENGTH:
            raise _refusal(
                f"the id {quote(longest)} would have {len(longest):,} characters, and the most is "
                f"{MAX_ID_LENGTH}. Give each long value a short id, with the text as its content."
            )
        largest = tuple(max(levels, key=lambda v: len(to_json(content_of(v)))) for levels in each_factor)
        offer_id, combination = self._combine(largest)
        try:
            ArmContent.parse({"payload": combination.payload})
        except Invalid as error:
            text = f"the payload of {quote(offer_id)} would be too large: {error.causes[0].explanation()}"
            raise _refusal(text) from None
        ModelBody.parse({"factors": self.factors})  # so that what GET returns can be sent back

    def changes_from(self, old: "Layout") -> Iterator[str]:
        """Phrases for the audit trail."""
        yield from (f"dropped the part {name}" for name in old.factors if name not in self.factors)
        for name in self.factors:
            before, after = old._contents(name), self._contents(name)
            if not before:
                yield f"added the part {name}, with {counted(len(after), 'value')}"
                continue
            notes = [f"dropped {quote(value)} from {name}" for value in before if value not in after]
            for value, content in after.items():
                if value not in before:
                    notes.append(f"added {quote(value)} to {name}")
                elif not are_the_same(content, before[value]):
                    notes.append(f"changed the content of {quote(value)} in {name}")
            is_same = are_the_same(self.factors[name], old.factors[name])
            yield from notes or ([] if is_same else [f"restated the values of {name}"])

    def _contents(self, name: str) -> dict[str, Any]:
        return {value_text(id_of(level)): content_of(level) for level in self.factors.get(name, ())}


def _refusal(text: str) -> Invalid:
    return Invalid(text, field="factors")


def follow_layout(arms: list[Arm], old: Layout, new: Layout, names: FeatureNames) -> dict[str, list[Arm]]:
    """Brings a model's arms into line with a changed layout, in memory. Each combination has its arm already.

    Returns the arms that changed, by what was done to them.
    """
    done: dict[str, list[Arm]] = {"added": [], "updated": [], "brought back": [], "retired": []}
    for arm in arms:
        if combination := new.combination(arm.offer_id):
            has_new_features = bool(set_features(arm, combination.features, names))
            if set_payload(arm, combination.payload) or has_new_features:
                done["updated" if arm.pk else "added"].append(arm)
            if arm.retired_by_factors:
                arm.status, arm.retired_by_factors = "active", False
                done["brought back"].append(arm)
        elif arm.status == "active" and old.combination(arm.offer_id):
            arm.status, arm.retired_by_factors = "retired", True
            done["retired"].append(arm)
    return done
