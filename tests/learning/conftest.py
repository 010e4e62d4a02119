from tests.evidence.conftest import shop

__all__ = ["shop"]
