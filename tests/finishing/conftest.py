from tests.evidence.conftest import shop
from tests.health.test_alerts import webhook

__all__ = ["shop", "webhook"]
