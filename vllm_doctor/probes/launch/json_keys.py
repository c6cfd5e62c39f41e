"""The keys and values inside JSON flags, held against the configuration classes that vLLM builds from them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...base.spelling import meant
from ...facts import ArgumentFault, flag_of
from ...formats.python_source import definition
from ..source.signs import Signs
from .fields import Annotation, Fields
from .values import Refused, hold_within

_MAX_KEYS, _MAX_DEPTH = 200, 4
_SWITCH_WORDS = ("0", "off", "f", "false", "n", "no", "1", "on", "t", "true", "y", "yes", "0.0", "1.0")
_DEFAULT_LOADER_FORMATS = (None, "auto", "hf", "safetensors", "mistral", "pt", "npcache")
_BY_ANOTHER_READER = "--attention-config.backend"
_LOADER = "model_loader_extra_config"
# Flags that are declared as a bare dict, and become this class later.
_BUILT_LATER = {"speculative_config": ("SpeculativeConfig", "builds-speculation")}


class _Class(NamedTuple):
    """`validated` are the fields that its own code sees first, or that it works out by itself."""

    name: str
    module: str
    body: str
    keys: list[str]
    validated: list[str]
    forbids_others: bool


class JsonKeys:
    """`unjudged` has the path of each value whose rules we do not read."""

    def __init__(self, signs: Signs) -> None:
        self.faults: list[ArgumentFault] = []
        self.unjudged: list[str] = []
        self._signs, self._fields = signs, Fields(signs)

    def judge(self, field: str, values: Mapping[str, Any], is_command: bool) -> None:
        """LLM() sifts a dict in ways of its own, so a script's is judged only if it is handed on whole."""
        signs, flag, given = self._signs, flag_of(field), values[field]
        if field == _LOADER and values.get("load_format") in _DEFAULT_LOADER_FORMATS and signs.found("loader-keys"):
            for key in (key for key in [*given][:_MAX_KEYS] if key not in signs.found("loader-keys")):
                self._unknown(flag, key, [*signs.found("loader-keys")], is_refused=True)
            return
        declared = re.search(rf"\n    {field}: [^=\n]*?\b([A-Z]\w*Config)\b", signs.peek("engine-fields").source)
        name, sign = _BUILT_LATER.get(field, (declared[1] if declared and is_command else "", "validates-json"))
        if name and signs.found(sign):
            self._against(name, flag, given, 0)
        elif field.endswith("_config") and "generation" not in field:
            self.unjudged.append(flag)

    def _class(self, name: str) -> _Class | None:
        module = self._fields.source_of(name)
        body = definition(module, name)
        decorators = module[: module.find(body)].rpartition("\n\n")[2]
        if not body.startswith(f"class {name}:") or "@" not in decorators or "from_cli(" in body:
            return None
        by_default = not re.search("@dataclass|extra=", decorators) and bool(self._signs.found("forbids-keys"))
        validators = re.findall(r"@field_validator\(([^)]*)\)", body)
        keys = re.findall(r"\n    (\w+): ", "".join(body.split('"""')[::2]))
        sees_all = re.search(r"@model_validator\(\s*mode=.(before|wrap)|@field_validator\(\s*.\*", body)
        derived = re.findall(r"\n    (\w+): [^\n]*= [fF]ield\([^)]*init=False", body)
        validated = keys if sees_all else [*re.findall(r'"(\w+)"', " ".join(validators)), *derived]
        return _Class(name, module, body, keys, validated, by_default or 'extra="forbid"' in decorators)

    def _against(self, name: str, path: str, given: Mapping[Any, object], depth: int) -> None:
        owner = self._class(name) if depth < _MAX_DEPTH and len(given) <= _MAX_KEYS else None
        if owner is None:
            self.unjudged.append(path)
            return
        for key, value in given.items():
            if key in owner.keys:
                self._value(owner, path, key, value, depth)
            elif str(key).replace("-", "_") in owner.keys or (
                owner.validated is owner.keys and f'"{key}"' in owner.body
            ):
                self.unjudged.append(f"{path}.{key}")
            else:
                self._unknown(path, key, owner.keys, owner.forbids_others)

    def _unknown(self, path: str, key: object, keys: list[str], is_refused: bool) -> None:
        near = meant(str(key), keys)
        shown = f"the key '{key}'" if re.fullmatch(r"[A-Za-z_][\w.-]{0,60}", str(key)) else "one of the keys"
        advice = "Spell it as vLLM does." if near else "Remove that key."
        ending = f"; did you mean {near}?" if near else "."
        if is_refused:
            self.faults.append(ArgumentFault("unknown-key", f"In {path}, this vLLM refuses {shown}{ending}", advice))
        elif near:
            detail = f"In {path}, this vLLM ignores {shown}{ending}"
            self.faults.append(ArgumentFault("unknown-key", detail, advice, certain=False))

    def _value(self, owner: _Class, path: str, key: str, value: object, depth: int) -> None:
        annotation = self._fields.annotation(owner.module, owner.name, key)
        nested = re.fullmatch(r"([A-Z]\w*Config)(?: \| None)?", annotation.text) if annotation else None
        path = f"{path}.{key}"
        try:
            if nested and isinstance(value, Mapping):
                self._against(nested[1], path, value, depth + 1)
            elif (
                value is not None
                and path != _BY_ANOTHER_READER
                and not (annotation and _is_understood(owner, key, annotation, value))
            ):
                self.unjudged.append(path)
        except Refused as expected:
            shown = f", not '{value}'" if re.fullmatch(r"[\w.-]{1,40}", str(value)) else ""
            self.faults.append(ArgumentFault("bad-value", f"{path} takes {expected}{shown}.", "Correct the value."))


def _is_understood(owner: _Class, key: str, annotation: Annotation, value: object) -> bool:
    """Raises `Refused` where pydantic, or a look-up in an enum, would refuse it."""
    kinds, is_raw = {*annotation.atoms} - {"None"}, key in owner.validated
    if "SkipValidation" in annotation.text or "Annotated" in annotation.text:
        return not isinstance(value, Mapping)
    if members := _members(owner.module, annotation.text):
        if not isinstance(value, str):
            return str(value) in members.values()
        if value.upper() not in members and "[value.upper()]" in owner.body and not value.isdigit():
            raise Refused("one of " + ", ".join(members))
        return value.upper() in members and is_raw
    if kinds and all(kind.startswith("=") for kind in kinds):
        if f"={value}" not in kinds and not is_raw:
            raise Refused("one of " + ", ".join(atom[1:] for atom in dict.fromkeys(annotation.atoms) if atom in kinds))
        return f"={value}" in kinds
    try:
        return _has_type(kinds, annotation, value)
    except Refused:
        if is_raw:
            return False
        raise


def _has_type(kinds: set[str], annotation: Annotation, value: object) -> bool:
    if kinds == {"bool"} and str(value).lower() not in _SWITCH_WORDS:
        raise Refused("true or false")
    if kinds == {"list"} and not isinstance(value, list | tuple | set):
        raise Refused("a list")
    if kinds == {"str"} and not isinstance(value, str):
        raise Refused("text")
    if kinds in ({"dict"}, {"config"}) and isinstance(value, str | int | float | list):
        raise Refused("an object")
    if kinds and kinds <= {"int", "float"}:
        try:
            number = float(value if isinstance(value, int | float | str) else "")
        except (ValueError, OverflowError):
            raise Refused("a number") from None
        if kinds == {"int"} and number % 1:
            raise Refused("a whole number")
        hold_within(number, annotation.bounds)
    return (
        f"={value}" in kinds
        or (kinds <= {"bool", "int", "float", "str", "list"} and not isinstance(value, Mapping))
        or value == {}
    )


def _members(module: str, annotation: str) -> dict[str, str]:
    """Of an enum in the same module, with the text of each value."""
    name = annotation.removesuffix(" | None")
    body = definition(module, name) if name.isidentifier() else ""
    return dict(re.findall(r"\n    ([A-Z]\w*) = (.*)", body)) if "Enum):" in body.partition("\n")[0] else {}
