"""vLLM's quantization methods, and what each asks of the GPU and the checkpoint."""

import re

from ...facts import Quantizer
from ...formats.python_source import definition, strings
from ...predict.dtype import FULL_NAMES
from ..source.signs import Signs

_FOLDER = "model_executor/layers/quantization"
_METHOD_SIGNS = ("method-oldest-gpu", "method-dtypes", "method-files")


class Quantizers:
    def __init__(self, signs: Signs) -> None:
        self._signs, self._tree = signs, signs.tree
        self.names: list[str] = [*signs.found("quantization-methods")]

    def claimed(self) -> set[str]:
        """A method may take over checkpoints that go by another name. These are the words by which it may know them."""
        sources = (self._tree.read(file) for file in self._tree.modules(_FOLDER))
        overrides = (
            text.partition(f"def {self._signs.word('method-claims-checkpoint')}")[2][:2000] for text in sources
        )
        return {word for text in overrides for word in re.findall(r'(?<=")[\w-]+(?=")', text)}

    def describe(self, name: str) -> Quantizer | None:
        if name not in self.names:
            return Quantizer() if name in self.claimed() else None
        signs = self._signs
        owner, index = (
            dict(reversed(signs.found("quantization-classes"))).get(name),
            signs.peek("quantization-classes").source,
        )
        module = owner and re.search(rf"from \.([\w.]+) import (?:\([^)]*|[^\n(]*)\b{owner}\b", index)
        source = self._tree.read(f"{_FOLDER}/{module[1].replace('.', '/')}.py") if module else ""
        body = definition(source, owner) if owner else ""
        capability, dtypes, files = (_returned(body, signs.word(sign)) for sign in _METHOD_SIGNS)
        return Quantizer(
            min_capability=int(capability) if capability.isdecimal() else None,
            dtypes=tuple(FULL_NAMES.get(dtype, dtype) for dtype in re.findall(r"torch\.(\w+)", dtypes)),
            needs_files=tuple(strings(files)) if strings(files) and name not in signs.found("methods-on-load") else (),
            deprecated=name in signs.found("deprecated-methods"),
            tests_alignment=signs.word("tests-alignment") in source,
            always_marlin=not signs.has("experts-choose-kernel")
            and not ("awq" in name and signs.word("awq-chooses-kernel") in source),
        )


def _returned(body: str, method: str) -> str:
    """What a method returns, if it always returns the same."""
    returns = re.findall(r"\breturn (\[[^\]]*\]|\w+$)|\breturn\b", definition(body, method), re.M)
    return str(returns[0]) if len(returns) == 1 else ""
