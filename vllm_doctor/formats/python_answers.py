"""What a small method would return, worked out from its source. Nothing in it is run."""

import ast
import operator
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .python_source import bracketed, definition, expression
from .python_syntax import parse_module

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_MAX_CALLS = 4


class Open(Exception):
    """Only running the code would tell."""


class Methods:
    """Of a class, given as its own source and that of each base. `outside` stands in for functions, by their names."""

    def __init__(self, bodies: Sequence[str]) -> None:
        self._bodies = bodies
        self._parsed: dict[tuple[int, str], ast.FunctionDef | None] = {}
        self.outside: Mapping[str, Callable[..., object]] = {}

    def defines(self, name: str) -> bool:
        """Whether a class other than the last base has it."""
        return any(definition(body, name) for body in self._bodies[:-1])

    def attribute(self, name: str) -> ast.expr | None:
        for body in self._bodies:
            if (start := body.find(f"\n    {name}:")) >= 0 or (start := body.find(f"\n    {name} =")) >= 0:
                value = body.find("= ", start) + 2
                return expression(bracketed(body, value)) if body[value] in "[(" else None
        return None

    def answer(self, name: str, *arguments: object) -> bool | None:
        """None unless every path that these arguments leave open gives the same."""
        try:
            return bool(self._call(name, arguments, 0, 0))
        except Open:
            return None

    def _call(self, name: str, arguments: Sequence[object], first_base: int, depth: int) -> object:
        found = ((at, self._function(at, name)) for at in range(first_base, len(self._bodies)))
        base, function = next((each for each in found if each[1]), (0, None))
        if function is None or depth > _MAX_CALLS:
            raise Open
        parameters = [each.arg for each in function.args.args if each.arg not in ("cls", "self")]
        scope = _Scope(self, dict(zip(parameters, arguments, strict=False)), base, depth)
        first, *others = scope.results(function.body)
        if any(other != first for other in others):
            raise Open
        return first

    def _function(self, base: int, name: str) -> ast.FunctionDef | None:
        if (base, name) not in self._parsed:
            try:
                nodes = parse_module(textwrap.dedent(f"    {definition(self._bodies[base], name)}")).body
            except SyntaxError:
                raise Open from None
            self._parsed[base, name] = nodes[0] if nodes and isinstance(nodes[0], ast.FunctionDef) else None
        return self._parsed[base, name]


class _Scope:
    def __init__(self, methods: Methods, names: dict[str, object], base: int, depth: int) -> None:
        self._methods, self._names, self._base, self._depth = methods, names, base, depth

    def results(self, statements: Sequence[ast.stmt]) -> Iterator[object]:
        for index, statement in enumerate(statements):
            match statement:
                case ast.Return(value):
                    yield value and self._value(value)
                    return
                case ast.If(test, body, otherwise):
                    truth, names = self._truth(test), self._names
                    for branch in [body, otherwise] if truth is None else [body if truth else otherwise]:
                        self._names = dict(names)
                        yield from self.results([*branch, *statements[index + 1 :]])
                    return
                case ast.Assign([ast.Name(name)], value):
                    try:
                        self._names[name] = self._value(value)
                    except Open:
                        self._names.pop(name, None)
                case ast.Expr() | ast.Import() | ast.ImportFrom():
                    pass
                case _:
                    raise Open
        yield None

    def _truth(self, node: ast.expr) -> bool | None:
        try:
            return bool(self._value(node))
        except Open:
            return None

    def _value(self, node: ast.expr | None) -> Any:
        try:
            return self._evaluated(node)
        except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
            raise Open from None

    def _evaluated(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._names[name]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return tuple(map(self._value, items))
            case ast.Attribute(ast.Name("cls"), name):
                return self._value(self._methods.attribute(name))
            case ast.Attribute(owner, "major" | "minor" as part):
                return self._value(owner)[part == "minor"]
            case ast.UnaryOp(ast.Not(), operand):
                return not self._value(operand)
            case ast.BinOp(left, ast.Mod(), right):
                return int(self._value(left)) % int(self._value(right))
            case ast.Compare(left, kinds, rights):
                values = [*map(self._value, [left, *rights])]
                return all(_COMPARISONS[type(kind)](*values[at : at + 2]) for at, kind in enumerate(kinds))
            case ast.BoolOp(kind, parts):
                truths, decisive = [*map(self._truth, parts)], isinstance(kind, ast.Or)
                if decisive in truths or None not in truths:
                    return decisive if decisive in truths else not decisive
            case ast.Call(function, arguments):
                return self._called(function, arguments)
        raise Open

    def _called(self, function: ast.expr, arguments: list[ast.expr]) -> object:
        values = [*map(self._value, arguments)]
        match function:
            case ast.Attribute(ast.Name("cls"), name):
                return self._methods._call(name, values, 0, self._depth + 1)
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                return self._methods._call(name, values, self._base + 1, self._depth + 1)
            case ast.Attribute(owner, "startswith"):
                return str.startswith(self._value(owner), *values)
        return self._methods.outside[ast.unparse(function)](*values)
