"""The flags that the source of `vllm serve` declares. A flag's details are read only if it is used."""

import ast
import re

from ...base.records import Record
from ...facts import field_of, flag_of
from ...formats.python_source import bracketed, constant, expression, field_names, strings
from ..source.signs import Signs, Table, table
from .fields import Fields, Shape, Takes, Value

# The engine arguments that no flag sets. Any other without one has its flag in a place that we do not read.
_WITHOUT_FLAG = ("model_weights", "enable_mm_processor_stats", "quantization_config", "mamba_config")
# The other classes are built, and test their bounds, only if their feature is on.
_ALWAYS_BUILT = ("ModelConfig", "CacheConfig", "ParallelConfig", "SchedulerConfig", "UVAOffloadConfig")
_TYPES: dict[str, Value] = {"int": "int", "float": "float", "human_readable_int": "size", "json.loads": "json"}
_NAME = re.compile(r"[\w-]+")
_NARGS: dict[object, Shape] = {"?": "optional", "+": "many"}


class Flag(Record):
    """One spelling of a flag. `field` is the engine argument that it sets."""

    name: str
    field: str
    takes: Takes
    negated: bool = False


class DeclaredFlags(Table[Flag]):
    """Empty if the source cannot be read."""

    topic, kind = "flags", Flag

    def __init__(self, signs: Signs) -> None:
        super().__init__(signs)
        server = signs.peek("server-fields")
        self._engine, self._server = signs.text_of("engine-flags"), server.source
        self._source = f"{self._engine}\n{signs.text_of('server-flags')}"
        declarations = re.finditer(table()["engine-flags"].pattern, self._source)
        self._calls = {name: match.start() for match in declarations for name in _NAME.findall(match[1])}
        self._server_fields = {
            flag_of(field): name for name in server.matches for field in field_names(self._server, name)
        }
        self._in_loop = signs.peek("flags-in-a-loop").matches

    def read_names(self) -> list[str]:
        names = [*self._calls, *self._server_fields]
        return [*names, *self._in_loop] if {"--tensor-parallel-size", "--port"} <= {*names} else []

    def note_unseen_flags(self) -> None:
        fields = (name for name in field_names(self._engine, "EngineArgs") if name[0] != "_")
        unflagged = {name for name in fields if flag_of(name) not in self} - {*_WITHOUT_FLAG}
        if any(f'dest="{name}"' not in self._engine for name in unflagged):
            self.signs.miss("engine-flags")

    def read(self, name: str) -> Flag:
        field, signs = field_of(name), self.signs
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
