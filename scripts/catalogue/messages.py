"""Where vLLM raises each of its messages, for checks/logs/messages.json: a pasted error seldom has its frames."""

import ast
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from vllm_doctor.formats.phrases import squeeze
from vllm_doctor.logs.stages import MESSAGES_FILE, stage_of_place

# Fewer letters could be any package's.
_FEWEST_LETTERS, _MOST_LETTERS = 24, 32
_PATH = Path(__file__).parents[2] / "checks" / MESSAGES_FILE


def add_messages(site: Path) -> None:
    """Those of earlier releases stay, since their logs do."""
    found = defaultdict[str, set[str]](set)
    for stage, anchors in json.loads(_PATH.read_text()).items() if _PATH.exists() else ():
        found[stage].update(anchors.split())
    for place, anchor in raised_in(site):
        if stage := stage_of_place(place):
            found[stage.code].add(anchor)
    _PATH.write_text(json.dumps({stage: " ".join(sorted(found[stage])) for stage in sorted(found)}, indent=0) + "\n")


def raised_in(site: Path) -> Iterator[tuple[str, str]]:
    """Each place, written as a frame is, with the letters by which its message is known."""
    for file in sorted((site / "vllm").rglob("*.py")):
        nodes = ast.walk(ast.parse(file.read_bytes()))
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
            for anchor in filter(None, map(_anchor, ast.walk(function))):
                yield f"/{file.relative_to(site).as_posix()} in {function.name}", anchor


def _anchor(node: ast.AST) -> str | None:
    message = node.exc if isinstance(node, ast.Raise) else node.msg if isinstance(node, ast.Assert) else None
    texts = (each.value for each in ast.walk(message) if isinstance(each, ast.Constant)) if message else ()
    pieces = itertools.chain(*(text.replace("%d", "%s").split("%s") for text in texts if isinstance(text, str)))
    return next((each[:_MOST_LETTERS].decode() for each in map(squeeze, pieces) if len(each) >= _FEWEST_LETTERS), None)
