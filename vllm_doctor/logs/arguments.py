"""The launch's arguments, as vLLM logs them after "non-default args"."""

import ast
import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from ..base.secret_names import is_secret_name
from ..facts import flag_of
from ..formats.python_syntax import parse_expression

# What names the model, and what vLLM sets by itself.
NO_CHOICE = ("model", "model_tag", "disable_log_stats", "subparser", "dispatch_function")
# Stands for a value that is no literal, such as an instance of a config class.
UNREAD = ...
_LONGEST = 2**16
_ENUM = re.compile(r"<\w+\.\w+: [^<>]{1,80}>|<(?:class|function) [^<>]{1,200}>")
# Every other list is given as one word for each item. Source: _customize_cli_kwargs in vllm/entrypoints.
_LISTS_AS_JSON = ("allowed_origins", "allowed_methods", "allowed_headers")
_FLAG_FOR_EACH_ITEM = ("middleware",)


@functools.lru_cache(1)
def read_arguments(logged: str) -> dict[str, Any] | None:
    """None if the line is cut off or damaged. Those that are named like a secret are left out."""
    text = logged[logged.find("{") : logged.rfind("}") + 1]
    try:
        table = parse_expression(_ENUM.sub("enum", text[:_LONGEST]))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not isinstance(table, ast.Dict):
        return None
    values: dict[str, Any] = {}
    for key, value in zip(table.keys, table.values, strict=True):
        name = str(key.value) if isinstance(key, ast.Constant) else ""
        if name.isidentifier() and not is_secret_name(name):
            values[name] = UNREAD
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                values[name] = json.loads(json.dumps(ast.literal_eval(value)))
    return values


def as_flag(name: str, value: object) -> str:
    return flag_of(f"no_{name}" if value is False else name)


def as_words(name: str, value: object) -> Iterator[str]:
    """The argument as `vllm serve` takes it."""
    if isinstance(value, bool):
        yield as_flag(name, value)
    elif value is not None and value != []:
        items = value if isinstance(value, list) and name not in _LISTS_AS_JSON else [value]
        for position, item in enumerate(items):
            yield from [flag_of(name)] if position == 0 or name in _FLAG_FOR_EACH_ITEM else []
            yield item if isinstance(item, str) else json.dumps(item)
