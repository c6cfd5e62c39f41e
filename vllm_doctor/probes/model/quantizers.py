"""vLLM's quantization methods, and what each asks of the GPU and the checkpoint."""

import re

from ...facts import Quantizer
from ...formats.python_source import assignment, definition, strings
from ...rules.dtype import FULL_NAMES
from ..source_tree import SourceTree

_FOLDER = "model_executor/layers/quantization"


class Quantizers:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self._index = tree.read(f"{_FOLDER}/__init__.py")
        self.names = strings(
            assignment(self._index, "QuantizationMethods") or assignment(self._index, "QUANTIZATION_METHODS")
        )

    def claimed(self) -> set[str]:
        """A method may take over checkpoints that go by another name. These are the words by which it may know them."""
        sources = (self._tree.read(file) for file in self._tree.modules(_FOLDER))
        overrides = (text.partition("def override_quantization_method")[2][:2000] for text in sources)
        return {word for text in overrides for word in re.findall(r'(?<=")[\w-]+(?=")', text)}

    def describe(self, name: str) -> Quantizer | None:
        if name not in self.names:
            return Quantizer() if name in self.claimed() else None
        owner = re.search(rf'"{re.escape(name)}": (\w+)', self._index)
        module = owner and re.search(rf"from \.([\w.]+) import (?:\([^)]*|[^\n(]*)\b{owner[1]}\b", self._index)
        source = self._tree.read(f"{_FOLDER}/{module[1].replace('.', '/')}.py") if module else ""
        body = definition(source, owner[1]) if owner else ""
        capability = re.fullmatch(r"(\d+)", _returned(body, "get_min_capability"))
        dtypes = re.findall(r"torch\.(\w+)", _returned(body, "get_supported_act_dtypes"))
        is_online = f'"{name}"' in assignment(self._tree.read("config/quantization.py"), "_ONLINE_SHORTHANDS")
        return Quantizer(
            min_capability=int(capability[1]) if capability else None,
            dtypes=tuple(FULL_NAMES.get(dtype, dtype) for dtype in dtypes),
            needs_files=() if is_online else tuple(strings(_returned(body, "get_config_filenames"))),
            deprecated=name in strings(assignment(self._index, "DEPRECATED_QUANTIZATION_METHODS")),
            tests_alignment="input size is not aligned" in source,
            always_marlin=not self._tree.read("model_executor/layers/fused_moe/oracle/int_wna16.py")
            and not ("awq" in name and "choose_mp_linear_kernel" in source),
        )


def _returned(body: str, method: str) -> str:
    """What a method returns, if it always returns the same."""
    returns = re.findall(r"\breturn (\[[^\]]*\]|\w+$)|\breturn\b", definition(body, method), re.M)
    return str(returns[0]) if len(returns) == 1 else ""
