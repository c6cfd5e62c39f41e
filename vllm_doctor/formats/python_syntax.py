"""Python's own parser, for a process that has several threads."""

import ast
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_ATTEMPTS = 10


def parse_module(source: str | bytes, path: str = "<unknown>") -> ast.Module:
    return _undisturbed(lambda: ast.parse(source, path))


def parse_expression(source: str) -> ast.expr:
    return _undisturbed(lambda: ast.parse(source, mode="eval")).body


def parse_literal(source: str) -> Any:
    return ast.literal_eval(parse_expression(source))


def _undisturbed(parse: Callable[[], T]) -> T:
    """In some releases of Python 3.11, a parse raises SystemError if another ran in its midst (CPython's gh-106905).

    A lock would not do, as the other may be the caller's.
    """
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(SystemError):
            return parse()
    return parse()
