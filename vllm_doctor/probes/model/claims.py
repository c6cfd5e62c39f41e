"""The checkpoints that a quantization method takes over, though they go by another name.

vLLM asks each method's `override_quantization_method` before it looks the name up. That is how `inc` runs `auto-round`.
"""

import ast
import functools
import re
from collections.abc import Iterator

from ...base.records import Record
from ...facts import Config
from ...formats.python_source import assignment, definition, strings
from ...formats.python_syntax import parse_module
from ..source.imports import defining_file, imported
from ..source.signs import Signs, Table

INDEX = "model_executor/layers/quantization/__init__.py"
_NAME_KEY = "quant_method"
# Nearly every checkpoint has these, so they single out none.
_USUAL_KEYS = {"bits", "group_size"}
_MAX_DEPTH = 3


class Claim(Record):
    """One class's override. `words` are the strings in it and in what it uses.

    If it tests nothing but the checkpoint's name, `names` has those that it takes, and `method` is the class's own.
    """

    words: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    method: str = ""
    is_read: bool = True


class Claims(Table[Claim]):
    topic, kind = "claims", Claim

    @functools.cached_property
    def _found(self) -> dict[str, Claim]:
        tree, function = self.signs.tree, self.signs.word("method-claims-checkpoint")
        methods = {owner: name for name, owner in reversed(self.signs.found("quantization-classes"))}
        classes = [(name, file) for name, file in imported(tree, INDEX) if re.match(r"[A-Z]\w*[a-z]", name)]
        homes = {(name, defining_file(tree, file, name)) for name, file in classes} or {(INDEX, None)}
        found = {name: Claim(is_read=False) for name, file in homes if file is None}
        for file in sorted({file for _, file in homes if file and function in tree.read(file)}):
            for owner in re.findall(r"^class (\w+)", tree.read(file), re.M):
                if override := definition(definition(tree.read(file), owner), function):
                    words = tuple(sorted({word.lower() for word in self._words(file, override, _MAX_DEPTH)}))
                    names = _names_alone(override) if owner in methods and _NAME_KEY in words else ()
                    found[f"{file}:{owner}"] = Claim(words, names, methods[owner] if names else "")
        return found

    def read_names(self) -> list[str]:
        return sorted(self._found)

    def read(self, name: str) -> Claim:
        return self._found[name]

    def _words(self, file: str, code: str, depth: int) -> Iterator[str]:
        """With those of the file's functions that it calls, and of the constants that it names."""
        yield from (text for text in strings(code) if re.fullmatch(r"[\w.-]+", text))
        if not depth:
            return
        tree, body = self.signs.tree, code.partition("(")[2] if code.startswith("def ") else code
        for name in {*re.findall(r"(\w+)\(", body)} - {"get_name"}:
            if (helper := definition(tree.read(file), name)).startswith("def "):
                yield from self._words(file, helper, depth - 1)
        for name in {*re.findall(r"(?<![\w.\"'])_?[A-Z][A-Z\d]*_[A-Z\d_]+\b", body)}:
            if home := defining_file(tree, file, name):
                yield from self._words(home, assignment(tree.read(home), name), depth - 1)


def _names_alone(override: str) -> tuple[str, ...]:
    """The names, if the function makes one comparison, and returns a method when that holds."""
    try:
        nodes = [*ast.walk(parse_module(override))]
    except SyntaxError:
        return ()
    calls = {ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)}
    if not calls <= {"get", "lower", "get_name"}:
        return ()
    match [node for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.Compare | ast.BoolOp | ast.UnaryOp)]:
        case [
            ast.If(_, [ast.Return(ast.Call() | ast.Constant(str()))]),
            ast.Compare(_, [ast.Eq() | ast.In()], [names]),
        ]:
            return tuple(strings(ast.unparse(names)))
    return ()


def claimant(signs: Signs, name: str) -> str | None:
    """The method that is sure to take a checkpoint of this name."""
    return next((claim.method for claim in signs.table_of(Claims).values() if name in claim.names), None)


def may_be_claimed(signs: Signs, config: Config, flag: str | None) -> bool:
    """Whether an override that tests more than the name speaks of this checkpoint, or of --quantization."""
    stored, claims = config.quantization, signs.table_of(Claims).values()
    if stored is None:
        return False
    traits = {word.lower() for word in (*config.architectures, config.model_type or "", *stored.keys)} - _USUAL_KEYS
    return any(
        not claim.is_read
        or {stored.method, flag}.intersection(claim.words)
        or (_NAME_KEY not in claim.words and traits.intersection(claim.words))
        for claim in claims
    )
