"""vLLM's registry of architectures, and the source of each one's class."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...formats.python_source import assignment, definition
from ...rules.model import registered_name
from ..source_tree import MODEL_REGISTRY, SourceTree

_MODELS = "model_executor/models"
_ENTRY = re.compile(r'"([^"\s]+)":\s*\(\s*"([\w.]+)",\s*"(\w+)"')
_POOLING_WORDS = ("EMBEDDING", "CROSS_ENCODER", "INTERACTION", "REWARD", "CLASSIFICATION")
_NO_PIPELINE_BASES = ("nn.Module", "torch.nn.Module", "Protocol", "Generic", "ABC")
_SHARED_MODULES = ("utils", "interfaces", "interfaces_base", "vision", "module_mapping", "registry")
_MAX_DEPTH = 6


class Entry(NamedTuple):
    """`groups` are the registry's tables that list it."""

    module: str
    class_name: str
    groups: tuple[str, ...]

    @property
    def pooling(self) -> bool:
        is_listed = any(word in name.upper() for name in (*self.groups, self.class_name) for word in _POOLING_WORDS)
        return is_listed and not self.class_name.endswith(("ForCausalLM", "ForConditionalGeneration"))

    @property
    def multimodal(self) -> bool:
        return any("MULTIMODAL" in group for group in self.groups)


class Architectures:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self._source = tree.read(MODEL_REGISTRY)
        self.entries: dict[str, Entry] = {}
        for group in re.findall(r"\*\*(\w+)", assignment(self._source, "_VLLM_MODELS")):
            for name, module, class_name in _ENTRY.findall(re.sub("#.*", "", assignment(self._source, group))):
                groups = self.entries[name].groups if name in self.entries else ()
                self.entries[name] = Entry(module, class_name, (*groups, group))

    def suffixes(self) -> dict[str, bool]:
        """The task suffixes that vLLM swaps, and whether each means a pooling model."""
        table = assignment(self._tree.config("model"), "_SUFFIX_TO_DEFAULTS")
        return {suffix: runner == "pooling" for suffix, runner in re.findall(r'\("(\w+)", \("(\w+)"', table)}

    def find(self, name: str) -> str | None:
        return registered_name(name, self.entries, self.suffixes())

    def dropped(self) -> dict[str, str]:
        """The last release that had each."""
        table = assignment(self._source, "_PREVIOUSLY_SUPPORTED_MODELS")
        return dict(re.findall(r'"(\w+)": "([^"]+)"', table))

    def _module(self, name: str) -> str:
        return self._tree.read(f"{_MODELS}/{name}.py") if name.isidentifier() else ""

    def has_pipeline(self, module: str, class_name: str, depth: int = 0) -> bool | None:
        """Whether the class derives from SupportsPP; None if one of its bases cannot be found."""
        source = self._module(module)
        body = definition(source, class_name)
        if not body.startswith("class "):
            origin = next((name for name, imported in _imports(source) if class_name in imported), None)
            return self.has_pipeline(origin, class_name, depth + 1) if origin and depth < _MAX_DEPTH else None
        header = re.match(r"class \w+\(([^)]*)\)", body)
        bases = re.sub(r"\[[^\]]*\]|#.*", "", header[1] if header else "").replace(",", " ").split()
        if "SupportsPP" in bases or "supports_pp" in body:
            return True
        own = [base for base in bases if base not in _NO_PIPELINE_BASES]
        answers = {self.has_pipeline(module, base, depth + 1) if depth < _MAX_DEPTH else None for base in own}
        return True if True in answers else None if None in answers else False

    def encoder(self, module: str) -> Literal["takes-flag", "ignores-flag"] | None:
        """Looks in the model's file and in those that it takes an encoder from."""
        source = self._module(module)
        wanted = re.compile(r"Vi[sT]|Encoder|Audio|Tower|Navit")
        others = [
            name for name, names in _imports(source) if name not in _SHARED_MODULES and any(map(wanted.search, names))
        ]
        sources = [source, *map(self._module, others)]
        if any("get_vit_attn_backend(" in text or "MMEncoderAttention" in text for text in sources):
            return "takes-flag"
        # This older layer hears the flag only from a model that hands it on, which hardly any does.
        return "ignores-flag" if any(re.search(r"import .*\bMultiHeadAttention", text) for text in sources) else None


def _imports(source: str) -> Iterator[tuple[str, list[str]]]:
    """The sibling modules that a model's file imports from, and the names that it takes."""
    for match in re.finditer(r"\nfrom (?:vllm\.model_executor\.models)?\.(\w+) import (\([^)]*\)|.*)", source):
        yield match[1], re.findall(r"\w+", match[2])
