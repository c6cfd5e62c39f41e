"""checks/catalogue.json. Each line holds what differs from the line before, so it and its diffs are small."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...base.codec import decode
from ...base.knowledge import data_file
from ...facts import Binaries, Engine, FlashInfer, Quantizer, Source, Version

FILE = "catalogue.json"
_GONE = "(gone)"


class Build(NamedTuple):
    """One wheel of vLLM, with the torch, Triton and FlashInfer that it pins.

    `pythons` are the minor releases that it and torch can be installed on. `pairs` are the entries of
    checks/install.toml that its source is open to. `architectures` maps each name to words for its traits.
    """

    vllm: str
    machine: str
    released: str
    pythons: tuple[str, ...]
    glibc: Version
    torch: str
    torch_cuda: Version | None
    binaries: Binaries
    source: Source
    engine: Engine
    flashinfer: FlashInfer | None
    ptxas: Version | None
    requires: dict[str, str]
    pairs: tuple[str, ...]
    architectures: dict[str, str]
    dropped: dict[str, str]
    suffixes: dict[str, bool]
    quantization_names: tuple[str, ...]
    quantizers: dict[str, Quantizer]


class Catalogue(NamedTuple):
    """`builds` are by machine, and then in the order of their versions, the oldest first."""

    measured: str
    builds: list[Build]


@functools.cache
def catalogue() -> Catalogue:
    with open(data_file(FILE), encoding="ascii") as file:
        return loads(file.read())


def builds_for(machine: str) -> list[Build]:
    return [build for build in catalogue().builds if build.machine == machine]


def loads(text: str) -> Catalogue:
    document = json.loads(text)
    return Catalogue(document["measured"], list(_accumulated(document["builds"])))


def _accumulated(changes: Iterable[Mapping[str, Any]]) -> Iterator[Build]:
    data: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    for change in changes:
        data = _changed(data, change)
        for name in change:
            # The large tables of plain text need no decoding.
            kind = Build.__annotations__[name]
            fields[name] = data[name] if kind == dict[str, str] else decode(kind, data[name], name)
        yield Build(**fields)


def _changed(old: Any, change: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(change, dict)):
        return change
    new = old | {name: _changed(old.get(name), value) for name, value in change.items()}
    for name in (name for name, value in change.items() if value == _GONE):
        del new[name]
    return new


def _change(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    differing = {name: _change(old.get(name), value) for name, value in new.items() if old.get(name, _GONE) != value}
    return differing | {name: _GONE for name in old if name not in new}


def _lean(value: Any) -> Any:
    """As JSON data, without the fields that have their default."""
    if hasattr(value, "_field_defaults"):
        fields = value._asdict().items()
        return {name: _lean(item) for name, item in fields if value._field_defaults.get(name, _GONE) != item}
    if isinstance(value, dict):
        return {name: _lean(item) for name, item in sorted(value.items())}
    return [*map(_lean, value)] if isinstance(value, tuple) else value


def dumps(measured: str, builds: Iterable[Build]) -> str:
    records: list[object] = [{}, *map(_lean, builds)]
    lines = (json.dumps(_change(old, new), separators=(",", ":")) for old, new in itertools.pairwise(records))
    return f'{{"measured":"{measured}","builds":[\n' + ",\n".join(lines) + "\n]}\n"
