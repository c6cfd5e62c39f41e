"""The types of the options that the public functions take."""

from collections.abc import Iterable
from typing import Literal

FailOn = Literal["fail", "warn", "never"]
Ids = str | Iterable[str] | None
