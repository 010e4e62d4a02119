"""A request's `config`, made from the settings' declarations."""

import math
from collections.abc import Callable
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator, create_model

from models_app.core import settings
from models_app.core.clock import optional_iso
from models_app.core.limits import LimitSetting
from models_app.core.metrics import MetricSetting
from models_app.core.settings import Settings, about, settings_of
from models_app.errors import Message
from models_app.schemas.base import Schema
from models_app.schemas.limits import Limits
from models_app.schemas.metrics import Metrics, Objective
from models_app.schemas.types import MAX_COUNT, Id, ModelType, Moment, Name, OutcomeName, Reward, whole


class FinishWhen(Schema):
    at: Moment | None = None
    decisions: Annotated[int, Field(ge=1, le=MAX_COUNT), BeforeValidator(whole)] | None = None
    expected_loss: float | None = Field(
        None, ge=settings.LEAST_LOSS, le=settings.MOST_LOSS, description="A share: 0.05 is 5%."
    )
    winner: bool | None = None

    def stored(self) -> dict[str, Any] | None:
        """Only the conditions that are set. With none, there is no rule."""
        conditions = self.model_dump(by_alias=True) | {"at": optional_iso(self.at)}
        return {name: value for name, value in conditions.items() if value} or None


#: The validating type for each setting whose declared type does not say enough.
_CHECKED: dict[Any, Any] = {
    settings.OfferId | None: Id | None,
    list[LimitSetting]: Limits,
    dict[settings.MetricName, MetricSetting]: Metrics,
    dict[settings.MetricName, float] | None: Objective | None,
    settings.FinishWhen | None: Annotated[FinishWhen, AfterValidator(FinishWhen.stored)] | None,
    dict[settings.OutcomeName, float]: Annotated[dict[OutcomeName, Reward], Field(max_length=1000)],
    list[settings.OutcomeName] | None: Annotated[list[OutcomeName], Field(max_length=1000)] | None,
    list[settings.AttributeName]: Annotated[
        list[Name],
        Field(max_length=settings.MAX_PERSONALIZED),
        AfterValidator(lambda names: list(dict.fromkeys(names))),
    ],
}


def setting_type(key: str) -> Any:
    """The annotation that checks one setting."""
    declared = settings_of(Settings)[key]
    if about(declared).high == math.inf:
        return _CHECKED.get(declared.type, declared.type)
    low, high = about(declared).low, about(declared).high
    number: Any = Annotated[float, Field(ge=low, le=high)]
    if declared.type == settings.AutoOrNumber | None:
        advice = f"send auto, or a number from {low:g} to {high:g}."
        number = Annotated[Literal["auto"] | number, _refused_with(advice)]
    if declared.type in (settings.Seconds, settings.Seconds | None):
        number = Annotated[number, AfterValidator(whole)]
    return number | None if NoneType in get_args(declared.type) else number


def _refused_with(advice: str) -> WrapValidator:
    """A validator that gives a union one error, `advice`, instead of one for each of its members."""

    def check(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(check)


def _declared(key: str) -> tuple[Any, Any]:
    """A setting as a field of a schema."""
    each = settings_of(Settings)[key]
    meaning = about(each).meaning.format(none="Null")
    return setting_type(key), Field(getattr(Settings(), each.name), description=meaning)


class _Challenger(Schema):
    model_type: ModelType


if TYPE_CHECKING:
    Challenger = _Challenger
else:
    Challenger = create_model(
        "Challenger",
        __base__=_Challenger,
        **{settings_of(Settings)[key].name: _declared(key) for key in settings.CHALLENGER_SETTINGS},
    )


class Control(Schema):
    offer_id: Id | None = None
    policy: Challenger | None = Field(None, description="In place of offerId: a policy to try on that side.")
    share: float = Field(
        settings.CONTROL_SHARE, ge=settings.LEAST_CONTROL_SHARE, le=settings.MOST_CONTROL_SHARE
    )

    def stored(self) -> dict[str, Any]:
        if (self.offer_id is None) == (self.policy is None):
            raise ValueError(Message("send either {offerId} or {policy}."))
        if self.policy is None:
            return {"offerId": self.offer_id, "share": self.share}
        return {"policy": self.policy.model_dump(by_alias=True, exclude_unset=True), "share": self.share}


_CHECKED[settings.Control | None] = Annotated[Control, AfterValidator(Control.stored)] | None


class _Changes(Schema):
    def changes(self) -> dict[str, Any]:
        """The settings that were sent, by field name."""
        return {name: getattr(self, name) for name in self.model_fields_set}


if TYPE_CHECKING:
    Config = _Changes
else:
    Config = create_model(
        "Config",
        __base__=_Changes,
        **{each.name: _declared(key) for key, each in settings_of(Settings).items()},
    )
