"""Whether a spawned child, importing the caller's main module again, would start a second engine."""

import ast
import sys
import traceback
from collections.abc import Iterable

from ..facts import Script
from ..formats.python_syntax import parse_module

MAX_BYTES = 2**20

_CHILD_NAME = "__mp_main__"
_ENGINE_CLASSES = {"LLM", "LLMEngine", "AsyncLLM", "AsyncLLMEngine"}
_ENGINE_FACTORIES = {"from_engine_args", "from_vllm_config"}
_EXITS = {"exit", "quit", "sys.exit", "os._exit"}

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def running_lines() -> frozenset[int]:
    """The lines of the main script that have led to this call, if it comes from the script's top level."""
    main = vars(sys.modules["__main__"])
    own = [(frame, line) for frame, line in traceback.walk_stack(sys._getframe()) if frame.f_globals is main]
    return frozenset(line for _, line in own) if own and own[-1][0].f_code.co_name == "<module>" else frozenset()


def main_script(running: frozenset[int] = frozenset()) -> Script | None:
    """None where multiprocessing imports no main module: `-c`, a prompt, a notebook, a package's `__main__`."""
    main = sys.modules.get("__main__")
    path, name = getattr(main, "__file__", None), getattr(getattr(main, "__spec__", None), "name", "")
    if not isinstance(path, str) or name.rpartition(".")[2] == "__main__":
        return None
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        return Script(path, error=error.strerror)
    return read_script(path, source, running)


def read_script(path: str, source: bytes, running: frozenset[int] = frozenset()) -> Script:
    """A child that makes the calls on all the `running` lines starts an engine, through whichever library."""
    if len(source) > MAX_BYTES:
        return Script(path, error=f"it is larger than {MAX_BYTES // 2**20} MiB")
    try:
        module = parse_module(source, path)
        walk = _ChildImport(module)
        walk.block(module.body, certain=True)
    except (SyntaxError, ValueError, RecursionError):
        return Script(path, error="it cannot be parsed as Python")
    starts = walk.engine_starts
    if running and all(any(line in lines for lines, _ in walk.calls) for line in running):
        is_certain = all(any(line in lines and certain for lines, certain in walk.calls) for line in running)
        starts = [*starts, (max(running), is_certain)]
    line, certain = max(starts, key=lambda start: start[1], default=(None, False))
    return Script(path, has_guard=walk.met_guard, engine_line=line, engine_is_certain=certain)


def _value_in_child(test: ast.expr) -> bool | None:
    """A condition's value in a spawned child, if `__name__` settles it."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            value = _value_in_child(operand)
            return None if value is None else not value
        case ast.BoolOp(operator, operands):
            values, decisive = [_value_in_child(operand) for operand in operands], isinstance(operator, ast.Or)
            return decisive if decisive in values else None if None in values else not decisive
        case ast.Compare(ast.Name("__name__"), [operator], [other]) | ast.Compare(
            other, [operator], [ast.Name("__name__")]
        ):
            names = [node.value for node in ast.walk(other) if isinstance(node, ast.Constant)]
            return (_CHILD_NAME in names) == isinstance(operator, ast.Eq | ast.In | ast.Is) if names else None
    return None


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


class _ChildImport:
    """Follows the statements that run on import, into the script's own functions, noting each engine start."""

    def __init__(self, module: ast.Module) -> None:
        self.met_guard = False
        self.engine_starts: list[tuple[int, bool]] = []
        self.calls: list[tuple[range, bool]] = []
        self._from_vllm: dict[str, str] = {}
        self._functions: dict[str, _Function] = {}
        self._followed: set[tuple[str, bool]] = set()
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "vllm":
                self._from_vllm |= {alias.asname or alias.name: alias.name for alias in node.names}
            elif isinstance(node, ast.Import):
                self._from_vllm |= {a.asname or "vllm": "vllm" for a in node.names if a.name.split(".")[0] == "vllm"}

    def block(self, statements: Iterable[ast.stmt], certain: bool) -> bool | None:
        """Whether the block is left early: always (True), never (False) or on some condition (None)."""
        may_leave = False
        for statement in statements:
            leaves = self._statement(statement, certain and not may_leave)
            if leaves:
                return True
            may_leave |= leaves is None
        return None if may_leave else False

    def _statement(self, node: ast.stmt, certain: bool) -> bool | None:
        if isinstance(node, _Function):
            self._functions[node.name] = node
            return False
        if isinstance(node, ast.ClassDef):
            for method in node.body:
                if isinstance(method, _Function) and method.name == "__init__":
                    self._functions[node.name] = method
            return self.block((inner for inner in node.body if not isinstance(inner, _Function)), certain)
        if isinstance(node, ast.If):
            return self._branch(node, certain)
        if isinstance(node, ast.Try):
            leaves = self.block([*node.body, *node.orelse], certain)
            for handler in node.handlers:
                self.block(handler.body, False)
            return self.block(node.finalbody, certain) or leaves
        if isinstance(node, ast.With | ast.AsyncWith | ast.For | ast.AsyncFor):
            for opening in node.items if isinstance(node, ast.With | ast.AsyncWith) else [node.iter]:
                self._calls(opening, certain)
            return self.block(node.body, certain)
        if isinstance(node, ast.While | ast.Match):
            self._calls(node.test if isinstance(node, ast.While) else node.subject, False)
            for body in [node.body] if isinstance(node, ast.While) else [case.body for case in node.cases]:
                self.block(body, False)
            return False
        self._calls(node, certain)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return _dotted_name(node.value.func) in _EXITS
        return isinstance(node, ast.Return | ast.Raise)

    def _branch(self, node: ast.If, certain: bool) -> bool | None:
        value = _value_in_child(node.test)
        if value is not None:
            self.met_guard = True
            return self.block(node.body if value else node.orelse, certain)
        self._calls(node.test, certain)
        outcomes = {self.block(node.body, False), self.block(node.orelse, False)}
        if outcomes == {True}:
            return True
        # A child has the parent's arguments and variables, so it leaves early only if the test is about processes.
        about_processes = any(word in ast.dump(node.test).lower() for word in ("process", "pid", "__name__", "main"))
        return None if about_processes and outcomes != {False} else False

    def _calls(self, node: ast.AST, certain: bool) -> None:
        if isinstance(node, ast.Lambda):
            return
        for child in ast.iter_child_nodes(node):
            self._calls(child, certain and not isinstance(node, ast.IfExp | ast.BoolOp))
        if not isinstance(node, ast.Call):
            return
        name = _dotted_name(node.func)
        self.calls.append((range(node.lineno, (node.end_lineno or node.lineno) + 1), certain))
        if self._starts_engine(name):
            self.engine_starts.append((node.lineno, certain))
        elif name in self._functions and (name, certain) not in self._followed:
            self._followed.add((name, certain))
            self.block(self._functions[name].body, certain)

    def _starts_engine(self, name: str) -> bool:
        first, *rest = name.split(".")
        if first not in self._from_vllm and "*" not in self._from_vllm:
            return False
        parts = [self._from_vllm.get(first, first), *rest]
        if parts[-1] in _ENGINE_FACTORIES:
            parts.pop()
        return bool(parts) and parts[-1] in _ENGINE_CLASSES
