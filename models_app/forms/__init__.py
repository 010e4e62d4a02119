"""The forms that the pages and the admin share. Each builds the API's request and calls its service."""

from models_app.forms.base import ServiceForm
from models_app.forms.models import NewArmForm, NewModelForm, SettingsForm
from models_app.forms.repairs import (
    ArmPreview,
    EraseForm,
    ResetLearningForm,
    ResetOfferForm,
    RestoreForm,
    RetractForm,
    retracted_arms,
)

__all__ = [
    "ArmPreview", "EraseForm", "NewArmForm", "NewModelForm", "ResetLearningForm", "ResetOfferForm",
    "RestoreForm", "RetractForm", "ServiceForm", "SettingsForm", "retracted_arms",
]  # fmt: skip
