from kiosko_platform_tests.till import till

__all__ = ["till"]
