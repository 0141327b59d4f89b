"""The name by which `admission.py` imports `clearances`."""

from kiosko_platform.governance.clearance import clearances as standings

__all__ = ["standings"]
