"""vLLM's registry of architectures, and the source of each one's class."""

import re
from collections.abc import Iterator
from typing import Literal

from ...base.records import Record
from ...formats.python_source import assignment, definition, is_extended
from ..context import Context
from ..source.signs import Signs, table

_MODELS = "model_executor/models"
_POOLING_SIGNS = ("embedding-models", "cross-encoders", "late-interaction-models", "reward-models", "classifiers")
_INTERFACE_SIGNS = {"pipeline": ("pipeline-base", "pipeline-attribute"), "lora": ("lora-base", "lora-attribute")}
_PLAIN_BASES = ("nn.Module", "torch.nn.Module", "Protocol", "Generic", "ABC")
_SHARED_MODULES = ("utils", "interfaces", "interfaces_base", "vision", "module_mapping", "registry")
_MAX_DEPTH = 6


class Entry(Record):
    """`groups` are the registry's tables that list it."""

    module: str
    class_name: str
    groups: tuple[str, ...]


class Architectures:
    def __init__(self, signs: Signs) -> None:
        self._signs, self._tree = signs, signs.tree
        source, pattern = signs.text_of("architectures"), table()["architectures"].pattern
        self.entries: dict[str, Entry] = {}
        self._is_spread = is_extended(self._tree.read(*table()["architectures"].files), "_VLLM_MODELS")
        for group in signs.peek("model-groups").matches:
            listed = re.findall(pattern, assignment(source, group))
            self._is_spread |= not listed or is_extended(source, group)
            for name, module, class_name in listed:
                groups = self.entries[name].groups if name in self.entries else ()
                self.entries[name] = Entry(module, class_name, (*groups, group))

    def suffixes(self) -> dict[str, bool]:
        """The task suffixes that vLLM swaps, and whether each means a pooling model."""
        return {suffix: runner == "pooling" for suffix, runner in self._signs.found("task-suffixes")}

    def go_by_absence(self) -> None:
        """To be called where a verdict rests on an architecture not being among the entries."""
        if self._signs.found("architectures") and self._signs.found("model-groups") and self._is_spread:
            self._signs.miss("model-groups")

    def dropped(self) -> dict[str, str]:
        """The last release that had each."""
        return dict(self._signs.found("dropped-models"))

    def traits(self, name: str) -> str:
        """As words, the form in which the catalogue keeps them."""
        entry, word = self.entries[name], self._signs.word
        names = " ".join((*entry.groups, entry.class_name)).upper()
        generates = entry.class_name.endswith(("ForCausalLM", "ForConditionalGeneration"))
        pools = not generates and any(word(sign) in names for sign in _POOLING_SIGNS)
        words = (["pooling", "only-pools"] if len(entry.groups) == 1 else ["pooling"]) if pools else []
        if word("multimodal-models") in " ".join(entry.groups):
            words += ["multimodal", self._encoder(entry.module)]
        words += [{True: "pipeline", False: "no-pipeline", None: ""}[self.supports(name, "pipeline")]]
        return " ".join(filter(None, words))

    def _module(self, name: str) -> str:
        return self._tree.read(f"{_MODELS}/{name}.py") if name.isidentifier() else ""

    def supports(self, name: str, feature: Literal["pipeline", "lora"]) -> bool | None:
        """Whether its class derives from that interface; None if one of its bases cannot be found."""
        interface, attribute = map(self._signs.word, _INTERFACE_SIGNS[feature])
        module, class_name, _ = self.entries[name]
        # The classes that wrap Transformers' models are in a package, and share one base.
        if feature == "lora" and interface in definition(self._tree.read(f"{_MODELS}/{module}/base.py"), "Base"):
            return True
        return self._derives(module, class_name, interface, attribute)

    def source_of(self, name: str) -> str:
        return self._module(self.entries[name].module) if name in self.entries else ""

    def _derives(self, module: str, class_name: str, interface: str, attribute: str, depth: int = 0) -> bool | None:
        def of(module: str | None, name: str) -> bool | None:
            return (
                self._derives(module, name, interface, attribute, depth + 1) if module and depth < _MAX_DEPTH else None
            )

        source = self._module(module)
        body = definition(source, class_name)
        if not body.startswith("class "):
            return of(next((name for name, imported in _imports(source) if class_name in imported), None), class_name)
        header = re.match(r"class \w+\(([^)]*)\)", body)
        bases = re.sub(r"\[[^\]]*\]|#.*", "", header[1] if header else "").replace(",", " ").split()
        if interface in bases or attribute in body:
            return True
        answers = {of(module, base) for base in bases if base not in _PLAIN_BASES}
        return True if True in answers else None if None in answers else False

    def _encoder(self, module: str) -> str:
        """Looks in the model's file and in those that it takes an encoder from."""
        source = self._module(module)
        wanted = re.compile(r"Vi[sT]|Encoder|Audio|Tower|Navit")
        others = [
            name for name, names in _imports(source) if name not in _SHARED_MODULES and any(map(wanted.search, names))
        ]
        sources = [source, *map(self._module, others)]
        if any(
            self._signs.word(sign) in text for sign in ("encoder-asks-for-backend", "encoder-layer") for text in sources
        ):
            return "takes-flag"
        # This older layer hears the flag only from a model that hands it on, which hardly any does.
        imports_it = rf"import .*\b{self._signs.word('early-encoder-layer')}"
        return "ignores-flag" if any(re.search(imports_it, text) for text in sources) else ""


def registry_of(context: Context) -> Architectures:
    """For `Context.once`."""
    return Architectures(context.vllm_signs)


def _imports(source: str) -> Iterator[tuple[str, list[str]]]:
    """The sibling modules that a model's file imports from, and the names that it takes."""
    for match in re.finditer(r"\nfrom (?:vllm\.model_executor\.models)?\.(\w+) import (\([^)]*\)|.*)", source):
        yield match[1], re.findall(r"\w+", match[2])
