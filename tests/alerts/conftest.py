from tests.alerts.test_alerts import webhook

__all__ = ["webhook"]
