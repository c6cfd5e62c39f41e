"""The exceptions that a caller may catch."""

from .base.errors import UsageError
from .report import PreflightError

__all__ = ["PreflightError", "UsageError"]
