from tests.alerts.test_alerts import webhook
from tests.evidence.conftest import shop

__all__ = ["shop", "webhook"]
