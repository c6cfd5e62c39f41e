"""Whether importing a module is sure to raise because another one does, from the source alone."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from .python_syntax import parse_module

_MAX_MODULES = 1000
# An extension that does not load raises a plain ImportError.
_OTHER_ERRORS = {"ModuleNotFoundError", "AttributeError", "OSError", "RuntimeError", "ValueError"}


class ImportChains:
    """`read` gives a module's source and whether it is a package. `truths` are the conditions that are known.

    Only the statements that run at import are followed, and no calls. So a no means that it is not sure.
    """

    def __init__(self, read: Callable[[str], tuple[str, bool]], broken: str, truths: Mapping[str, bool]) -> None:
        self._read, self._truths = read, {"TYPE_CHECKING": False, "typing.TYPE_CHECKING": False, **truths}
        self._known = {broken: True}

    def raises(self, module: str) -> bool:
        parent = module.rpartition(".")[0]
        if parent and self.raises(parent):
            return True
        if module not in self._known:
            self._known[module] = False  # While it is being imported, a second import of it does nothing.
            source, is_package = self._read(module)
            if source and len(self._known) < _MAX_MODULES:
                self._known[module] = self._any_raises(_statements(source), module if is_package else parent)
        return self._known[module]

    def _any_raises(self, body: Sequence[ast.stmt], package: str) -> bool:
        return any(self._statement_raises(statement, package) for statement in body)

    def _statement_raises(self, node: ast.stmt, package: str) -> bool:
        match node:
            case ast.Import() | ast.ImportFrom():
                return any(map(self.raises, _imported(node, package)))
            case ast.If(test, body, orelse):
                truth = self._truths.get(ast.unparse(test))
                branches = (body, orelse) if truth is None else (body if truth else orelse,)
                return all(self._any_raises(branch, package) for branch in branches)
            case ast.Try(body, handlers):
                handler = next(filter(_may_catch, handlers), None)
                return self._any_raises(body, package) and (
                    handler is None
                    or any(isinstance(each, ast.Raise) for each in handler.body)
                    or self._any_raises(handler.body, package)
                )
        return False


def _statements(source: str) -> list[ast.stmt]:
    """Those above the first definition, where imports stand. Parsing the rest would take ten times as long."""
    for text in (re.split(r"\n(?:class |def |async def |@)", source, maxsplit=1)[0], source):
        try:
            return parse_module(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return []


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
        return
    above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
    base = ".".join(filter(None, [*above, node.module]))
    yield from (f"{base}.{alias.name}" for alias in node.names)  # A name that is no module has no source.


def _may_catch(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or not _OTHER_ERRORS.issuperset(re.findall(r"\w+", ast.unparse(handler.type)))
