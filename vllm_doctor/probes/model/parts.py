"""Which part of a model each tensor of a checkpoint belongs to."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable

from ...base.knowledge import known
from ...base.records import Record
from ...facts import Footprint, Portion, Weights
from ...formats.safetensors import Tensor

BULK = ".experts."
# By a plain start.
LEFT_OUT = ("unused", "predictor")
_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks)\.(\d{1,6})\.")
_WIDTHS = {"F64": "wide", "F32": "wide", "F16": "half", "BF16": "half"}
_LARGEST = 2**56


class Layout(Record):
    """What tells the tensors that are loaded from those that are not."""

    layers: int | None = None
    tied_head: bool = True
    quantized: bool = False


def part_finder(layout: Layout) -> Callable[[str], str]:
    """A function from a tensor's name to a part of `Footprint`, or `unused`."""
    table = known("model")["tensors"]
    towers, unused, predictor = re.compile("|".join(table["towers"])), {*table["unused"]}, {*table["predictor"]}

    @functools.cache
    def of_kind(name: str) -> str:
        words = name.split(".")
        if table["in_host_memory"] in name:
            return "unused"
        if towers.search(name):
            return "towers"
        if unused.intersection(words) or name.endswith((".attn.bias", ".attention.bias")):
            return "unused"
        if predictor.intersection(words):
            return "predictor"
        if "lm_head" in name and layout.tied_head:
            return "unused"
        return next((part for part, pattern in known("model")["parts"].items() if re.search(pattern, name)), "split")

    def part_of(name: str) -> str:
        if BULK in name:
            name = name.partition(BULK)[0] + BULK
        layer = _LAYER.search(name)
        part = of_kind(name[: layer.start(1)] + name[layer.end(1) :] if layer else name)
        is_beyond = layer and layout.layers and int(layer[1]) >= layout.layers
        return "predictor" if is_beyond and part != "towers" else part

    return part_of


def weighed(tensors: Iterable[Tensor], layout: Layout, weights: Weights) -> tuple[Weights, Footprint]:
    sizes, part_of = Counter[tuple[str, str]](), part_finder(layout)
    for name, dtype, size, _ in tensors:
        # Scales keep their width. In an outline, one of them may stand for all the experts.
        width = "packed" if layout.quantized and "scale" in name else _WIDTHS.get(dtype, "packed")
        sizes[part_of(name), width] += min(max(0, size), _LARGEST)
    parts = {part: Portion(*(sizes[part, width] for width in Portion._fields)) for part, _ in sizes if part != "unused"}
    body = [portion for part, portion in parts.items() if part not in ("head", "towers", "predictor")]
    wide, half, packed = map(sum, zip(Portion(), *body, strict=True))
    head, towers = (sum(parts.get(part, ())) for part in ("head", "towers"))
    return weights._replace(wide=wide, half=half, packed=packed, head=head, towers=towers), Footprint(parts)


def is_cut_down(names: Iterable[str], layout: Layout) -> bool:
    """Whether the configuration leaves out so many layers that the unread files tell nothing."""
    last = max((int(match[1]) for match in map(_LAYER.search, names) if match), default=0)
    return bool(layout.layers) and last >= 1.1 * (layout.layers or 0) + 1
