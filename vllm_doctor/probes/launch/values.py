"""A flag's text as the value that vLLM makes of it."""

import json
import math
import operator
import re
from collections.abc import Sequence
from typing import Any

from ...base.spelling import meant
from .fields import Takes

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([kmgt])|(\d{1,20})([KMGT])")
_SHORT_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_BOUNDS = {
    "gt": (operator.gt, "above"),
    "ge": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "le": (operator.le, "at most"),
}


class Refused(ValueError):
    """Says what was expected."""


def size(text: str) -> int:
    """32k is 32000, and 32K is 32768."""
    if not (match := _SIZE.fullmatch(text.strip())):
        return int(text)
    if match[1]:
        return int(float(match[1]) * 1000 ** ("kmgt".index(match[2]) + 1))
    return int(match[3]) << 10 * ("KMGT".index(match[4]) + 1)


def json_value(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deep") from None
    except ValueError:
        # Recent releases take sizes inside JSON too.
        return json.loads(re.sub(r"(?<=[:,\[ ])\d+(?:\.\d+)?[kmgtKMGT](?=\s*[,}\]])", lambda m: str(size(m[0])), text))


def convert(text: str, takes: Takes) -> object:
    if takes.nullable and text in ("", "None"):
        return None
    if takes.choices and text not in takes.choices:
        raise Refused("one of " + ", ".join(takes.choices))
    may_be_json = takes.value == "json-or-text" or takes.shape == "unsure"
    if takes.value == "json" or (may_be_json and re.fullmatch(r"(?s)\{.*\}", text.strip())):
        try:
            return json_value(text)
        except (ValueError, RecursionError):
            if takes.shape == "unsure":
                return text
            raise Refused("JSON") from None
    if takes.value not in ("int", "size", "float"):
        return text
    try:
        number = float(text) if takes.value == "float" else size(text) if takes.value == "size" else int(text)
    except ValueError:
        words = {"int": "a whole number", "size": "a whole number, or one such as 32k", "float": "a number"}
        raise Refused(words[takes.value]) from None
    hold_within(number, takes.bounds)
    return number if isinstance(number, int) or math.isfinite(number) else None


def hold_within(number: float, bounds: Sequence[tuple[str, float]]) -> None:
    if not all(_BOUNDS[name][0](number, bound) for name, bound in bounds):
        raise Refused("a number " + " and ".join(f"{_BOUNDS[name][1]} {bound:g}" for name, bound in bounds))


def likely_meant(text: str, takes: Takes) -> str | None:
    """For a value that is refused: a choice that is near it, or a percentage as a share."""
    if percent := re.fullmatch(r"([1-9]\d)%?", text):
        return f"{int(percent[1]) / 100:g}" if takes.value == "float" and ("le", 1) in takes.bounds else None
    full_name = _SHORT_DTYPES.get(text.lower())
    return full_name if full_name in takes.choices else meant(text, takes.choices)
