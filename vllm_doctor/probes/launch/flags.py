"""The flags of the installed `vllm serve`, read from its source. A flag's details are read only if it is used."""

import ast
import re
from typing import NamedTuple

from ...formats.python_source import bracketed, class_fields, definition, expression, strings
from ..source_tree import ENGINE_ARGUMENTS, SERVER_ARGUMENTS, SourceTree
from .fields import Fields, Shape, Takes, Value
from .settings import READ_ARGUMENTS

_PARSER_FILES = ("utils/argparse_utils.py", "utils/__init__.py", "utils.py")
_DECLARATION = re.compile(r"""add_argument\(\s*((?:["']-[\w-]+["'],?\s*)+)""")
_EDIT = re.compile(r"""kwargs\[["'](\w+)["']\]\[["'](\w+)["']\](?=(.*))""")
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

    def __init__(self, tree: SourceTree | None) -> None:
        self._tree = tree
        self._found: dict[str, list[Flag]] = {}
        self._engine = tree.read(ENGINE_ARGUMENTS) if tree else ""
        self._server = tree.read(*SERVER_ARGUMENTS) if tree else ""
        self.parser_source = tree.read(*_PARSER_FILES) if tree else ""
        self.source = "\n".join([self._engine, self._server, tree.read("entrypoints/cli/serve.py") if tree else ""])
        self._calls = {
            name: match.start() for match in _DECLARATION.finditer(self.source) for name in strings(match[1])
        }
        self._server_fields = {
            _spelled(field): class_name
            for class_name in re.findall(r"^class (\w*FrontendArgs)\b", self._server, re.M)
            for field in re.findall(r"\n    (\w+): ", class_fields(self._server, class_name))
        }
        self._edits = _EDIT.findall(self.source)
        # Two releases add these in a loop.
        self._in_loop = re.findall(r'\("(--[\w-]+)", (?:str|bool)\)', self._engine)
        # Where flags are made from names, any field may have one.
        if re.search(r"""add_argument\(\s*(?:f["']|\*)""", self._engine):
            fields = re.findall(r"\n    (\w+): ", class_fields(self._engine, "EngineArgs"))
            self._in_loop += [name for name in map(_spelled, fields) if name not in self._calls]
        self.complete = {"--tensor-parallel-size", "--port"} <= {*self._calls, *self._server_fields}
        self.names = [*self._calls, *self._server_fields, *self._in_loop] if self.complete else [*_own_names()]
        self.takes_auto_length = "human_readable_int_or_auto" in self._engine or not self.complete
        self.module_takes_bare_model = '"model_tag"' in self._server

    def parser_has(self, text: str) -> bool:
        """Whether vLLM's parser has the code that `text` is a sign of. One that cannot be read counts as recent."""
        return text in self.parser_source or not self.complete

    def matching(self, word: str) -> list[Flag]:
        """The flag of that name, or else each that it abbreviates."""
        if word not in self._found:
            self._found[word] = self._spellings(word) if word.strip("-") else []
        spellings = self._found[word]
        exact = [flag for flag in spellings if flag.name == word]
        return exact[:1] or spellings

    def _spellings(self, word: str) -> list[Flag]:
        if word in self.names:
            return [self._flag(word)]
        pairs = self.parser_has("EnableDisableAction")
        found = []
        for name in self.names:
            if name.startswith(word):
                found.append(self._flag(name))
            for opposite in _opposites(name, pairs):
                if opposite.startswith(word) and (flag := self._flag(name)).takes.shape in ("toggle", "unsure"):
                    found.append(flag._replace(name=opposite, takes=Takes("switch"), negated=True))
        return found

    def _flag(self, name: str) -> Flag:
        field = name.lstrip("-").replace("-", "_")
        if not self.complete or self._tree is None:
            field = _own_names()[name]
            return Flag(name, field, Takes("toggle" if READ_ARGUMENTS[field] else "one"))
        if name in self._in_loop:
            return Flag(name, field, Takes("unsure"))
        if name not in self._calls:
            takes = Fields(self._tree).in_source(self._server, self._server_fields[name], field)
            return Flag(name, field, self._as_adjusted(field, takes))
        call = expression(bracketed(self.source, self._calls[name]))
        if not isinstance(call, ast.Call):
            return Flag(name, field, Takes("unsure"))
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        long_names = [text for text in map(_constant, call.args) if str(text).startswith("--")]
        field = str(_constant(keywords.get("dest")) or [*long_names, name][0]).lstrip("-").replace("-", "_")
        if None not in keywords:
            return Flag(
                name, field, _from_keywords(keywords), negated=_constant(keywords.get("action")) == "store_false"
            )
        return Flag(name, field, self._from_config(Fields(self._tree), ast.unparse(keywords[None])))

    def _from_config(self, fields: Fields, unpacked: str) -> Takes:
        """For `**model_kwargs["dtype"]`, where `model_kwargs = get_kwargs(ModelConfig)`."""
        match = re.search(r"(\w+)\['(\w+)'\]", unpacked)
        owner = match and re.search(rf"{match[1]} = get_kwargs\((\w+)\)", self._engine)
        if not match or not owner or re.search(r"'(type|nargs|action|choices)':", unpacked):
            return Takes("unsure")
        takes = fields.of_class(owner[1], match[2])
        if takes.value == "int" and match[2] in strings(self._sizes()):
            takes = takes._replace(value="size")

        return self._as_adjusted(match[2], takes if owner[1] in _ALWAYS_BUILT else takes._replace(bounds=()))

    def _sizes(self) -> str:
        return definition(self._engine, "_compute_kwargs") or definition(self._engine, "get_kwargs")

    def _as_adjusted(self, field: str, takes: Takes) -> Takes:
        """vLLM edits some flags after deriving them from their fields."""
        edits = {key: rest for name, key, rest in self._edits if name == field}
        if "nargs" in edits and takes.shape == "many":
            takes = takes._replace(shape="one")
        if edits.keys() & {"type", "choices", "action"}:
            takes = Takes(takes.shape, "json" if "json.loads" in edits.get("type", "") else "text")
        if takes.value == "json" and "nullable_kvs" in self._engine:  # It still takes `image=2`.
            takes = takes._replace(value="text")
        return takes


def _spelled(field: str) -> str:
    return "--" + field.replace("_", "-")


def _own_names() -> dict[str, str]:
    return {_spelled(field): field for field in READ_ARGUMENTS} | {name: field for field, name in _SHORT_NAMES.items()}


def _opposites(name: str, pairs: bool) -> list[str]:
    if not name.startswith("--"):
        return []
    swaps = (("--enable-", "--disable-"), ("--disable-", "--enable-")) if pairs else ()
    return [f"--no-{name[2:]}", *(new + name.removeprefix(old) for old, new in swaps if name.startswith(old))]


def _constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _from_keywords(keywords: dict[str | None, ast.expr]) -> Takes:
    texts = {name: ast.unparse(node) for name, node in keywords.items() if name != "help"}
    action = texts.get("action", "'store'")
    if action in ("'store_true'", "'store_false'") or action.endswith("BooleanOptionalAction"):
        return Takes("switch" if action.startswith("'") else "toggle")
    shape = _NARGS.get(_constant(keywords["nargs"]), "unsure") if "nargs" in keywords else "one"
    kind = re.sub(r"^optional_type\((.*)\)$", r"\1", texts.get("type", "str"))
    listed = keywords.get("choices")
    is_plain = isinstance(listed, ast.List) and kind == "str" and all(map(_constant, listed.elts))
    choices = tuple(strings(texts["choices"])) if is_plain else ()
    return Takes(shape, _TYPES.get(kind, "text"), "optional_type" in texts.get("type", ""), choices)
