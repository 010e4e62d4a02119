"""The notice that alerts are not getting through, which the webhook cannot give itself."""

from django import template
from django.conf import settings

from models_app.alerts.undelivered import undelivered

register = template.Library()


@register.simple_tag
def undelivered_alerts() -> int:
    return undelivered().count() if settings.ALERT_WEBHOOK_URL else 0
