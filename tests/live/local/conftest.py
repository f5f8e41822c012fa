from ...providers.conftest import vendor

__all__ = ["vendor"]
