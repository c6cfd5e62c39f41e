"""The PREFLIGHT_* variable of each option, which counts where the option is not given."""

import math
import os

from .errors import UsageError

_TRUE, _FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def text(option: str) -> str | None:
    """An empty value counts as none, as templates often leave one."""
    return os.environ.get(_name(option), "").strip() or None


def switch(option: str) -> bool:
    return one_of(option, (*_FALSE, *_TRUE)) in _TRUE


def one_of(option: str, choices: tuple[str, ...]) -> str | None:
    value = text(option)
    if value and value.lower() not in choices:
        raise UsageError(f"{_name(option)} takes {', '.join(choices)}, not {value!r}")
    return value and value.lower()


def seconds(option: str, default: float) -> float:
    value = text(option)
    try:
        if 0 < (number := float(value or default)) < math.inf:
            return number
    except ValueError:
        pass
    raise UsageError(f"{_name(option)} takes a positive number of seconds, not {value!r}")


def _name(option: str) -> str:
    return f"PREFLIGHT_{option.upper()}"
