"""Pieces of Python source, found by text search: parsing whole files would take most of our time."""

import ast
import re
from collections.abc import Callable, Iterator

from .python_syntax import parse_expression

_TOKENS = re.compile(r""""{3}[\s\S]*?"{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*|[][(){}]""")
_MAX_BASES = 12
_ASSIGNS = re.compile(r"(?::[^=\n]*)? = ")
_NEXT_STATEMENT = re.compile(r"\n[^\s)\]}#]")


def definition(source: str, name: str) -> str:
    """The first function or class called `name`, up to where its indentation ends; empty if there is none."""
    for at in _places(source, f" {name}"):
        keyword = next((word for word in ("def", "class") if source.endswith(word, 0, at)), None)
        if keyword and source[at + len(name) + 1 : at + len(name) + 2] in ("(", ":", "["):
            start = at - len(keyword)
            indent = start - (source.rfind("\n", 0, start) + 1)
            return source[start : _end(source, start, re.compile(rf"\n {{0,{indent}}}[^\s)#]"))]
    return ""


def _end(source: str, start: int, next_statement: re.Pattern[str]) -> int | None:
    """A docstring's lines may start at the margin, and end nothing."""
    for match in next_statement.finditer(source, start):
        if source.count('"""', start, match.start()) % 2 == 0:
            return match.start()
    return None


def _places(source: str, text: str) -> Iterator[int]:
    """A pattern for each name would take longer to compile than this takes to search."""
    at = -1
    while (at := source.find(text, at + 1)) >= 0:
        yield at


def class_and_bases(read: Callable[[str], str], package: str, file: str, name: str, depth: int = 0) -> list[str]:
    """The class, and its first base, and that one's, as far as the package has them. `read` takes a path in it."""
    source = read(file)
    body = definition(source, name)
    if depth > _MAX_BASES:
        return []
    if body.startswith("class "):
        base = re.match(r"class \w+\(\s*(\w+)", body)
        return [body, *(class_and_bases(read, package, file, base[1], depth + 1) if base else ())]
    for module, names in re.findall(rf"\nfrom {package}\.([\w.]+) import (\([^)]*\)|.*)", source):
        if name in re.findall(r"\w+", names):
            path = module.replace(".", "/")
            return class_and_bases(
                read, package, f"{path}.py" if read(f"{path}.py") else f"{path}/__init__.py", name, depth + 1
            )
    return []


def field_names(source: str, name: str) -> list[str]:
    """What a class annotates above its first method."""
    body = "".join(definition(source, name).partition("\n    def ")[0].split('"""')[::2])
    return re.findall(r"\n    (\w+): ", body)


def string_constant(source: str, name: str) -> str | None:
    """The string literal that a top-level line assigns to `name`."""
    assigns = re.compile(r""" *(?::[^=\n]*)?=(?: *\w+ *=)* *["']([^"'\n]*)["']""")
    starts = (at + len(name) for at in _places(source, name) if source[at - 1 : at] in ("", "\n"))
    return next((match[1] for at in starts if (match := assigns.match(source, at))), None)


def bracketed(source: str, start: int) -> str:
    """From `start` to the end of the first pair of brackets; empty if they never close."""
    depth = 0
    for token in _TOKENS.finditer(source, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0] in ")]}":
            return source[start : token.end()]
    return ""


def assignment(source: str, name: str) -> str:
    """The text that a top-level statement assigns to `name`, if it is laid out as a formatter would."""
    for at in _places(source, name):
        if source[at - 1 : at] in ("", "\n") and (match := _ASSIGNS.match(source, at + len(name))):
            return source[match.end() : _end(source, match.end(), _NEXT_STATEMENT)]
    return ""


def strings(source: str) -> list[str]:
    """The one-line string literals, outside comments."""
    return [token[1:-1] for token in _TOKENS.findall(source) if token[0] in "\"'" and token[:3] != token[0] * 3]


def listed_names(source: str, lead: str) -> tuple[list[str], bool]:
    """The strings in, or the keys of, the collection that follows the pattern `lead`, and whether it has no others."""
    match = re.search(lead, source)
    text = bracketed(source, match.end()) if match else ""
    if not match or not text:
        return [], False
    items = [*_items(expression(text), source, 3)]
    goes_on = re.match(r" *[+|]", source[match.end() + len(text) :][:80])
    names = [item for item in items if isinstance(item, str)]
    return names, len(names) == len(items) and not goes_on and not is_extended(source, match[0].split()[0].rstrip(":"))


def _items(node: ast.expr | None, source: str, depth: int) -> Iterator[object]:
    """None stands for what only running the code would tell."""
    match node:
        case ast.Dict(keys, values):
            for key, value in zip(keys, values, strict=True):
                yield from _items(value, source, depth) if key is None else [constant(key)]
        case ast.Call(_, [], [_, *_] as keywords):
            for keyword in keywords:
                yield from [keyword.arg] if keyword.arg else _items(keyword.value, source, depth)
        case ast.List(items) | ast.Set(items) | ast.Tuple(items) | ast.Subscript(_, ast.Tuple(items)):
            yield from map(constant, items)
        case ast.Name(name) if depth:
            yield from _items(expression(assignment(source, name) or "?"), source, depth - 1)
        case _:
            yield None


def constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def is_extended(source: str, name: str) -> bool:
    """Whether a later top-level statement adds to this collection."""
    return any(f"\n{name}{how}" in source for how in (".", "[", " +=", " |="))


def expression(source: str) -> ast.expr | None:
    try:
        return parse_expression(f"({source}\n)")
    except (SyntaxError, ValueError):
        return None
