"""The Django admin. It saves no row itself: every change goes through a service."""

from models_app.admin import access, catalog, history, ledger
from models_app.admin.sites import site

__all__ = ["access", "catalog", "history", "ledger", "site"]
