"""The flags of the installed `vllm serve`, read from its source. A flag's details are read only if it is used."""

import ast
import functools
import re
from typing import NamedTuple

from ...facts import field_of, flag_of
from ...formats.python_source import bracketed, constant, expression, field_names, strings
from ..source.signs import Sighting, Signs, table
from .fields import Fields, Shape, Takes, Value
from .settings import READ_ARGUMENTS

# If one of these is lost, there may be flags that we do not see.
_DECLARING_SIGNS = ("engine-flags", "server-flags", "server-fields", "flags-in-a-loop")
# The engine arguments that no flag sets. Any other without one has its flag in a place that we do not read.
_WITHOUT_FLAG = ("model_weights", "enable_mm_processor_stats", "quantization_config", "mamba_config")
_SHORT_NAMES = {
    "tensor_parallel_size": "-tp",
    "pipeline_parallel_size": "-pp",
    "data_parallel_size": "-dp",
    "data_parallel_size_local": "-dpl",
    "data_parallel_rank": "-dpn",
    "data_parallel_backend": "-dpb",
    "decode_context_parallel_size": "-dcp",
    "enable_expert_parallel": "-ep",
    "quantization": "-q",
    "compilation_config": "-cc",
    "nnodes": "-n",
}
# The other classes are built, and test their bounds, only if their feature is on.
_ALWAYS_BUILT = ("ModelConfig", "CacheConfig", "ParallelConfig", "SchedulerConfig", "UVAOffloadConfig")
_TYPES: dict[str, Value] = {"int": "int", "float": "float", "human_readable_int": "size", "json.loads": "json"}
_NARGS: dict[object, Shape] = {"?": "optional", "+": "many"}


class Flag(NamedTuple):
    """One spelling of a flag. `field` is the engine argument that it sets."""

    name: str
    field: str
    takes: Takes
    negated: bool = False


class FlagTable:
    """Without a source to read it has the flags that our checks depend on, and is not `complete`."""

    def __init__(self, signs: Signs | None) -> None:
        self._found: dict[str, list[Flag]] = {}
        peek = signs.peek if signs else lambda name: Sighting()
        self._engine, self._server = peek("engine-flags").source, peek("server-fields").source
        self._source = f"{self._engine}\n{peek('server-flags').source}"
        declarations = re.finditer(table()["engine-flags"].pattern, self._source)
        self._calls = {name: match.start() for match in declarations for name in strings(match[1])}
        self._server_fields = {
            flag_of(field): class_name
            for class_name in peek("server-fields").matches
            for field in field_names(self._server, class_name)
        }
        self._in_loop = peek("flags-in-a-loop").matches
        self.complete = {"--tensor-parallel-size", "--port"} <= {*self._calls, *self._server_fields}
        self._signs = signs
        self._declared = [*self._calls, *self._server_fields, *self._in_loop] if self.complete else []
        self.sees_every_flag = functools.cache(self._sees_every_flag)
        if not self.complete:
            self.sees_every_flag()  # For the report to say why.

    @property
    def names(self) -> list[str]:
        return self._declared if self.sees_every_flag() else [*dict.fromkeys([*self._declared, *_own_names()])]

    @property
    def is_in_doubt(self) -> bool:
        """Whether a sign that the reading of this launch went by is lost."""
        return self._signs is not None and any(each.gives == "launch.faults" for each in [*self._signs.lost.values()])

    def has(self, sign: str) -> bool:
        """A parser that cannot be read counts as a recent one."""
        return self._signs.has(sign) if self._signs and self.complete else "<" not in table()[sign].releases

    def go_by(self, *signs: str) -> None:
        for sign in signs:
            self.has(sign)

    def _sees_every_flag(self) -> bool:
        signs = self._signs
        if signs is None:
            return False
        fields = (name for name in field_names(self._engine, "EngineArgs") if name[0] != "_")
        unflagged = {name for name in fields if flag_of(name) not in self._declared} - {*_WITHOUT_FLAG}
        if any(f'dest="{name}"' not in self._engine for name in unflagged):
            signs.miss("engine-flags")
        return not [name for name in _DECLARING_SIGNS if signs.has(name) and name in signs.lost] and self.complete

    def matching(self, word: str) -> list[Flag]:
        """The flag of that name, or else each that it abbreviates."""
        if word not in self._found:
            self._found[word] = self._spellings(word) if word.strip("-") else []
        spellings = self._found[word]
        exact = [flag for flag in spellings if flag.name == word]
        return exact[:1] or spellings

    def _spellings(self, word: str) -> list[Flag]:
        is_plain = word in self._declared or word.replace("--no-", "--", 1) in self._declared
        names = self._declared if is_plain else self.names
        if word in names:
            return [self._flag(word)]
        pairs = not is_plain and self.has("enable-disable-pairs")
        found = []
        for name in names:
            if name.startswith(word):
                found.append(self._flag(name))
            for opposite in _opposites(name, pairs):
                if opposite.startswith(word) and (flag := self._flag(name)).takes.shape in ("toggle", "unsure"):
                    found.append(flag._replace(name=opposite, takes=Takes("switch"), negated=True))
        return found

    def _flag(self, name: str) -> Flag:
        field, signs = field_of(name), self._signs
        if signs is None or name not in self._declared:
            field = _own_names()[name]
            return Flag(name, field, Takes("toggle" if READ_ARGUMENTS[field] else "one"))
        if name in self._in_loop:
            return Flag(name, field, Takes("unsure"))
        if name not in self._calls:
            takes = Fields(signs).in_source(self._server, self._server_fields[name], field)
            return Flag(name, field, _as_adjusted(signs, field, takes))
        call = expression(bracketed(self._source, self._calls[name]))
        if not isinstance(call, ast.Call):
            return Flag(name, field, Takes("unsure"))
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        long_names = [text for text in map(constant, call.args) if str(text).startswith("--")]
        field = field_of(str(constant(keywords.get("dest")) or [*long_names, name][0]))
        if None not in keywords:
            return Flag(
                name, field, _from_keywords(keywords), negated=constant(keywords.get("action")) == "store_false"
            )
        return Flag(name, field, _from_config(signs, ast.unparse(keywords[None])))


def _from_config(signs: Signs, unpacked: str) -> Takes:
    """For `**model_kwargs["dtype"]`, where `model_kwargs = get_kwargs(ModelConfig)`."""
    match = re.search(r"(\w+)\['(\w+)'\]", unpacked)
    owner = dict(signs.found("flags-from-fields")).get(match and match[1])
    if not match or not owner or re.search(r"'(type|nargs|action|choices)':", unpacked):
        return Takes("unsure")
    takes = Fields(signs).of_class(owner, match[2])
    if takes.value == "int" and match[2] in signs.peek("sized-arguments").matches:
        takes = takes._replace(value="size")
    return _as_adjusted(signs, match[2], takes if owner in _ALWAYS_BUILT else takes._replace(bounds=()))


def _as_adjusted(signs: Signs, field: str, takes: Takes) -> Takes:
    """vLLM edits some flags after deriving them from their fields."""
    edits = {key: rest for name, key, rest in signs.found("edited-flags") if name == field}
    if "nargs" in edits and takes.shape == "many":
        takes = takes._replace(shape="one")
    if edits.keys() & {"type", "choices", "action"}:
        takes = Takes(takes.shape, "json" if "json.loads" in edits.get("type", "") else "text")
    if takes.value == "json" and signs.has("pairs-for-json"):  # It still takes `image=2`.
        takes = takes._replace(value="text")
    return takes


def _own_names() -> dict[str, str]:
    return {flag_of(field): field for field in READ_ARGUMENTS} | {name: field for field, name in _SHORT_NAMES.items()}


def _opposites(name: str, pairs: bool) -> list[str]:
    if not name.startswith("--"):
        return []
    swaps = (("--enable-", "--disable-"), ("--disable-", "--enable-")) if pairs else ()
    return [f"--no-{name[2:]}", *(new + name.removeprefix(old) for old, new in swaps if name.startswith(old))]


def _from_keywords(keywords: dict[str | None, ast.expr]) -> Takes:
    texts = {name: ast.unparse(node) for name, node in keywords.items() if name != "help"}
    action = texts.get("action", "'store'")
    if action in ("'store_true'", "'store_false'") or action.endswith("BooleanOptionalAction"):
        return Takes("switch" if action.startswith("'") else "toggle")
    shape = _NARGS.get(constant(keywords["nargs"]), "unsure") if "nargs" in keywords else "one"
    if shape == "one" and action[0] != "'" and not texts.keys() & {"type", "metavar"}:  # A class may take no value.
        shape = "unsure"
    kind = re.sub(r"^optional_type\((.*)\)$", r"\1", texts.get("type", "str"))
    listed = keywords.get("choices")
    is_plain = isinstance(listed, ast.List) and kind == "str" and all(map(constant, listed.elts))
    choices = tuple(strings(texts["choices"])) if is_plain else ()
    return Takes(shape, _TYPES.get(kind, "text"), "optional_type" in texts.get("type", ""), choices)
