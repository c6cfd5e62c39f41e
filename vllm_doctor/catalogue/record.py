"""One release's signs and tables, for checks/releases.json."""

import re
from pathlib import Path
from typing import Any

from ..base.differences import GONE
from ..probes.launch.config_classes import ConfigClasses, JsonFlags
from ..probes.launch.declarations import DeclaredFlags
from ..probes.launch.entries import Keywords, Modules
from ..probes.launch.flags import FlagTable
from ..probes.launch.names import ChatTemplates
from ..probes.model.architectures import Architectures
from ..probes.model.claims import Claims
from ..probes.model.transformers_source import Transformers
from ..probes.source.signs import Signs, table
from ..probes.source.tree import SourceTree
from ..probes.source.variables import Variables

# What these find is in a table or in checks/catalogue.json, so only that they find something is kept.
_IN_TABLES = (
    *(
        "architectures",
        "model-groups",
        "dropped-models",
        "quantization-classes",
        "quantization-methods",
        "engine-flags",
    ),
    *(
        "server-flags",
        "server-fields",
        "flags-from-fields",
        "edited-flags",
        "sized-arguments",
        "llm-keywords",
        "variable-table",
    ),
)


def all_signs(site: Path, package: str, version: str) -> Signs:
    """With every sign of the package searched for, so that `lost` is complete."""
    signs = Signs(package, SourceTree(str(site / package)), version)
    for name in (name for name, sign in table().items() if sign.package == package):
        signs.has(name)
    if package == "vllm":
        flags = FlagTable(signs)
        for name in flags.names:
            flags.matching(name)
        Architectures(signs).go_by_absence()
    return signs


def record(signs: Signs) -> dict[str, Any]:
    present = (name for name, sign in table().items() if sign.package == "vllm" and signs.found(name))
    found = {name: [1] if name in _IN_TABLES or table()[name].text else [*signs.found(name)] for name in present}
    readers = (DeclaredFlags, JsonFlags, Keywords, Modules, ChatTemplates, Variables, Claims)
    tables: dict[str, Any] = {reader.topic: dict(reader(signs)) for reader in readers}
    tables["classes"] = _reachable(ConfigClasses(signs), [*tables["json-flags"].values(), "SpeculativeConfig"])
    return dict(lean({"signs": found, **tables} | ({"lost": sorted(signs.lost)} if signs.lost else {})))


def model_types(signs: Signs) -> dict[str, str]:
    """Of Transformers: the stem of each type's classes, and the ways in which they take vLLM's attention."""
    stems = re.findall(r'"([\w.-]+)"[,:]\s*"(\w+)Config"', signs.text_of("model-types"))
    source = Transformers(signs.tree.folder)
    return dict(lean({name: " ".join([stem, *_ways(source.modeling(name), signs)]) for name, stem in stems}))


def lean(value: Any) -> Any:
    """As JSON data, without the fields that have their default."""
    if hasattr(value, "_field_defaults"):
        fields = value._asdict().items()
        return {name: lean(item) for name, item in fields if value._field_defaults.get(name, GONE) != item}
    if isinstance(value, dict):
        return {name: lean(item) for name, item in sorted(value.items())}
    return [*map(lean, value)] if isinstance(value, tuple | list) else value


def _reachable(classes: ConfigClasses, names: list[str]) -> dict[str, Any]:
    found = {}
    while names:
        if (name := names.pop()) in classes and name not in found:
            found[name] = classes[name]
            # A draft's own configuration is vLLM's to fill in.
            names += [key.nested for key in classes[name].keys.values() if name != "SpeculativeConfig"]
    return found


def _ways(modeling: str, signs: Signs) -> list[str]:
    is_shared = signs.word("shared-attention") in modeling or "Attention(nn.Module)" not in modeling
    return ["shared"] * is_shared + ["backend"] * (
        f"{signs.word('takes-attention-backend')} = True" in modeling or not modeling
    )
