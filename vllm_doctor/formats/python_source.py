"""Pieces of Python source, found by text search: parsing whole files would take most of our time."""

import re


def definition(source: str, name: str) -> str:
    """The first function or class called `name`, up to where its indentation ends; empty if there is none."""
    match = re.search(rf"(?:def|class) {re.escape(name)}\b", source)
    if not match:
        return ""
    indent = match.start() - (source.rfind("\n", 0, match.start()) + 1)
    end = re.compile(rf"\n {{0,{indent}}}[^\s)#]").search(source, match.end())
    return source[match.start() : end.start() if end else None]


def string_constant(source: str, name: str) -> str | None:
    """The string literal that a top-level line assigns to `name`."""
    match = re.search(rf"""^{re.escape(name)}\b *(?::[^=\n]*)?=(?: *\w+ *=)* *["']([^"'\n]*)["']""", source, re.M)
    return match[1] if match else None
