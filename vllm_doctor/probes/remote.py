"""Running one of our modules in an interpreter where we need not be installed."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..base.knowledge import PACKAGE
from ..base.records import Record
from ..formats.python_syntax import parse_literal
from .children import Children, Finished
from .in_child.channel import DONE, MARKER

# The working directory leaves the path before any import: a json.py there is not ours to run.
# A request comes on stdin, where no other process can see the keys that it may hold.
_BOOT = (
    "import sys; uses_cwd = sys.path[0] == ''; del sys.path[:uses_cwd]; "
    "package = sys.modules['_preflight'] = type(sys)('_preflight'); package.__path__ = [sys.argv[1]]; "
    "package.uses_cwd = uses_cwd; size = int(sys.argv[2]); request = [sys.stdin.buffer.read(size)] if size else []; "
    "from _preflight.probes.in_child.channel import serve; serve(*sys.argv[3:], *request)"
)


class Answers(Record):
    """What the child said before it ended. A later value of a key replaces an earlier one."""

    values: dict[str, Any]
    complete: bool
    child: Finished


def ask(
    children: Children,
    python: Sequence[str],
    module: str,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    seconds: float = math.inf,
    request: bytes = b"",
    on_message: Callable[[dict[str, Any]], None] | None = None,
) -> Answers:
    """`module` is one of `in_child`, or has a dotted name from our package's root.

    Its `main` gets the arguments, and after them the `request` if there is one. With `on_message`, each message goes
    there as it arrives, and none is kept.
    """
    values: dict[str, Any] = {}
    parse = functools.cache(parse_literal)  # The driver's calls are announced for each GPU.

    def on_line(line: str) -> None:
        if line.startswith(MARKER):
            (on_message or values.update)(parse(line.removeprefix(MARKER).strip()))

    module = module if "." in module else f"probes.in_child.{module}"
    command = [*python, "-c", _BOOT, PACKAGE, str(len(request)), module, *arguments]
    child = children.run(command, env, DONE.encode(), seconds, on_line, request)
    if "broke" in values:
        raise RuntimeError(values["broke"])
    return Answers(dict(values), DONE in child.output, child)
