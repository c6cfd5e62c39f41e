"""The configuration classes that vLLM builds from JSON flags, as far as their source tells what they take."""

import re
from collections.abc import Iterator

from ...base.records import Record
from ...formats.python_source import definition
from ..source.signs import Table
from .fields import Fields

_CLASS = r"[A-Z]\w*Config"


class Key(Record):
    """`atoms` are the members of its type, null if that was not read. `nested` is a class that it is built as.

    Its class's own code sees a `raw` value first. `members` are those of an enum, with the text of each value; with
    `looks_up`, a name that is not among them is refused.
    """

    atoms: tuple[str, ...] | None = None
    bounds: tuple[tuple[str, float], ...] = ()
    nested: str = ""
    unvalidated: bool = False
    raw: bool = False
    members: dict[str, str] = {}  # noqa: RUF012
    looks_up: bool = False


class ConfigClass(Record):
    """Without `keys` it is not understood. Its own code may take the `mentioned` words as keys too."""

    keys: dict[str, Key] = {}  # noqa: RUF012
    forbids_others: bool = False
    mentioned: tuple[str, ...] = ()


class JsonFlags(Table[str]):
    """The class of each engine argument that has one."""

    topic, kind = "json-flags", str

    def _declared(self) -> dict[str, str]:
        return dict(reversed(re.findall(rf"\n    (\w+): [^=\n]*?\b({_CLASS})\b", self.signs.text_of("engine-fields"))))

    def read_names(self) -> list[str]:
        return [*self._declared()]

    def read(self, name: str) -> str:
        return self._declared()[name]


class ConfigClasses(Table[ConfigClass]):
    topic, kind = "classes", ConfigClass

    def read_names(self) -> Iterator[str]:
        tree = self.signs.tree
        for source in map(tree.read, ["config.py", *tree.modules("config")]):
            yield from re.findall(rf"\nclass ({_CLASS})\b", source)

    def read(self, name: str) -> ConfigClass:
        fields = Fields(self.signs)
        module = fields.source_of(name)
        body = definition(module, name)
        decorators = module[: module.find(body)].rpartition("\n\n")[2]
        if not body.startswith(f"class {name}:") or "@" not in decorators or "from_cli(" in body:
            return ConfigClass()
        by_default = not re.search("@dataclass|extra=", decorators) and bool(self.signs.found("forbids-keys"))
        validators = re.findall(r"@field_validator\(([^)]*)\)", body)
        sees_all = bool(re.search(r"@model_validator\(\s*mode=.(before|wrap)|@field_validator\(\s*.\*", body))
        derived = re.findall(r"\n    (\w+): [^\n]*= [fF]ield\([^)]*init=False", body)
        raw = {*re.findall(r'"(\w+)"', " ".join(validators)), *derived}
        keys = {
            key: _key(fields, module, name, key, "[value.upper()]" in body)._replace(raw=sees_all or key in raw)
            for key in re.findall(r"\n    (\w+): ", "".join(body.split('"""')[::2]))
        }
        mentioned = sorted({*re.findall(r'(?<=")[\w.-]+(?=")', body)} - {*keys}) if sees_all else ()
        return ConfigClass(keys, by_default or 'extra="forbid"' in decorators, tuple(mentioned))


def _key(fields: Fields, module: str, owner: str, name: str, looks_up: bool) -> Key:
    annotation = fields.annotation(module, owner, name)
    if annotation is None:
        return Key()
    nested, kind = re.fullmatch(rf"({_CLASS})(?: \| None)?", annotation.text), annotation.text.removesuffix(" | None")
    enum = definition(module, kind) if kind.isidentifier() and not kind.islower() else ""
    members = dict(re.findall(r"\n    ([A-Z]\w*) = (.*)", enum)) if "Enum):" in enum.partition("\n")[0] else {}
    return Key(
        tuple(annotation.atoms),
        annotation.bounds,
        nested[1] if nested else "",
        unvalidated="SkipValidation" in annotation.text or "Annotated" in annotation.text,
        members=members,
        looks_up=looks_up and bool(members),
    )
