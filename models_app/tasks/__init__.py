"""Celery tasks: thin wrappers around services."""

from models_app.tasks import insight, upkeep

__all__ = ["insight", "upkeep"]
