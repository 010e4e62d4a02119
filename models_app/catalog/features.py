"""Storing offers' features, with one spelling of each name in a model."""

import json
from collections.abc import Collection, Mapping
from functools import cached_property

from models_app.core.wording import named
from models_app.db import sql
from models_app.models import AlgorithmModel, Arm
from models_app.schemas.features import Value, value_text

#: Each arm takes its spellings from those before it, so the newest speak for all.
_ARMS_READ = 1_000


class FeatureNames:
    """Spells a name as the model's other offers do, so that Topic and topic are learned as one.

    `changing` are the offers whose features are being replaced, and so have no say.
    """

    def __init__(self, model: AlgorithmModel, changing: Collection[str] = ()) -> None:
        self._model, self._changing = model, changing

    @cached_property
    def known(self) -> dict[str, str]:
        """The names in use, by their case-folded form."""
        arms = self._model.arms.exclude(features="").order_by("-id").values_list("offer_id", "features")
        newest = arms[: _ARMS_READ + len(self._changing)]
        texts = (text for offer_id, text in newest if offer_id not in self._changing)
        return {name.casefold(): name for text in texts for name in json.loads(text)}

    def of(self, name: str) -> str:
        return self.known.setdefault(name.casefold(), name)


def are_the_same(one: object, other: object) -> bool:
    """Whether two JSON values are equal but for the order of their keys. 1 is not true."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def features_in_words(features: Mapping[str, Value]) -> str:
    return ", ".join(f"{name}: {value_text(value)}" for name, value in features.items())


def set_features(arm: Arm, features: Mapping[str, Value], names: FeatureNames) -> list[str]:
    """Replaces an arm's features in memory. Returns a phrase for the audit trail, if they differ."""
    old, new = arm.feature_values, {names.of(name): value for name, value in features.items()}
    if are_the_same(old, new):
        return []
    arm.features = sql.as_json(new) if new else ""
    before, after = (f"({features_in_words(each)})" if each else "none" for each in (old, new))
    return [f"changed the features of {named(arm.offer_id)} from {before} to {after}"]
