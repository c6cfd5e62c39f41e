"""The calls of `LLM`, `EngineArgs` and `AsyncEngineArgs` in Python source, which is read and never run."""

import ast
import contextlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

from ...base.run_secrets import note_secrets_in
from ...facts import ANY_FLAG, flag_of
from ...formats.python_syntax import parse_module
from .site import Construction, Found, Site
from .text import Place, Text, Unread

MAX_CHARACTERS = 2**21
_CLASSES = re.compile(r"vllm\.(?:\w+\.)*(LLM|EngineArgs|AsyncEngineArgs)(\.from_cli_args)?")
_SIZES = ("tensor_parallel_size", "pipeline_parallel_size")


def launches(source: Text, base: Site) -> Iterator[Found]:
    if not re.search(r"(?:from|import) +vllm\b", source) or not re.search(r"LLM\b|EngineArgs", source):
        return
    tree = _parsed(source)
    nodes = [*ast.walk(tree)]
    bound = Counter(name for node in nodes for name in _bound_by(node))
    imported = _imported(nodes)
    constants = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and isinstance(node.value, ast.Constant)
        if bound[node.targets[0].id] == 1 and node.value.value
    }
    for node, is_guarded in _calls(tree):
        first, dot, rest = _dotted(node.func).partition(".")
        if not (match := _CLASSES.fullmatch(f"{imported.get(first, '')}{dot}{rest}")):
            continue
        place = Place(source.place.file, node.lineno)
        site = base._replace(place=place, lines=(node.lineno, node.end_lineno or node.lineno))
        if match[2] or not (node.args or any(each.arg for each in node.keywords)):
            yield Found(site, place, unread=f"The arguments of {match[1]} are put together when the program runs.")
        else:
            changed = (
                "The program may expect this error, or choose its arguments by the release." if is_guarded else None
            )
            yield _found(site._replace(changed=changed), match[1], node, constants)


def without_docstrings(text: str) -> str:
    """With the same lines. A command in a docstring is an example."""
    pattern = r'''(?ms)^([^\n"'#]*?)r?("""|\'\'\').*?\2'''
    return re.sub(pattern, lambda match: match[0] if match[1].strip() else "\n" * match[0].count("\n"), text)


def _parsed(source: Text) -> ast.Module:
    if len(source) > MAX_CHARACTERS:
        raise Unread(f"It has more than {MAX_CHARACTERS:,} characters of Python.", source.place)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return parse_module(str(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        place = Place(source.place.file, getattr(error, "lineno", None) or 1)
        raise Unread("This Python cannot parse it.", place) from None


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return [node.id]
    if isinstance(node, ast.alias | ast.FunctionDef | ast.ClassDef):
        return [getattr(node, "asname", None) or node.name]
    return [node.arg] if isinstance(node, ast.arg) else []


def _imported(nodes: list[ast.AST]) -> dict[str, str]:
    """What each name stands for, if every import of it agrees and the file defines no class of that name."""
    origins: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            origins.setdefault(node.name, set()).add("")
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom):
                package = "." * node.level + (node.module or "").partition(".")[0]
                origins.setdefault(alias.asname or alias.name, set()).add(f"{package}.{alias.name}")
            else:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                origins.setdefault(alias.asname or name, set()).add(name)
    return {name: each.pop() for name, each in origins.items() if len(each) == 1}


def _dotted(node: ast.expr) -> str:
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names, node = [node.attr, *names], node.value
    return ".".join([node.id, *names]) if isinstance(node, ast.Name) else ""


def _calls(tree: ast.AST) -> Iterator[tuple[ast.Call, bool]]:
    """Each with whether it stands where an error is caught or a version is tested."""
    pending = [(tree, False)]
    while pending:
        node, is_guarded = pending.pop()
        if isinstance(node, ast.Call):
            yield node, is_guarded
        heads = [node.test] if isinstance(node, ast.If) else node.items if isinstance(node, ast.With) else []
        heads = [each.type for each in node.handlers if each.type] if isinstance(node, ast.Try) else heads
        names = (getattr(part, "id", None) or getattr(part, "attr", "") for each in heads for part in ast.walk(each))
        is_guarded |= any(re.search(r"(?i)version|raises|(?:Type|Value)Error", name) for name in names)
        pending += ((child, is_guarded) for child in ast.iter_child_nodes(node))


def _found(site: Site, name: str, call: ast.Call, constants: Mapping[str, ast.expr]) -> Found:
    given = [*(("model", each) for each in call.args[:1]), *((each.arg, each.value) for each in call.keywords)]
    values, unknown = dict[str, object](), [ANY_FLAG] if len(call.args) > 1 else []
    words = [Text.at(name, site.place)]
    for keyword, node in given:
        if keyword is None:
            unknown.append(ANY_FLAG)
            continue
        words.append(Text.at(flag_of(keyword), Place(site.place.file, node.lineno)))
        values[keyword] = None
        unknown.append(keyword)
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            value = ast.literal_eval(constants.get(node.id, node) if isinstance(node, ast.Name) else node)
            if keyword not in _SIZES or (type(value) is int and value > 0):
                values[keyword] = value
                unknown.pop()
    note_secrets_in(values)
    return Found(site, site.place, tuple(words), construction=Construction(name, values, tuple(unknown)))
