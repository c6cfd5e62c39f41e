"""The frames of one exception, with those of the exceptions that are chained to it."""

import itertools
import re
from typing import NamedTuple

from ..formats.log_lines import Line

LONGEST_TRACEBACK = 400
CHAINED = ("During handling", "The above")
# As Python, IPython and Rich print one. CSV doubles the quotes.
_FRAME = re.compile(
    r'(?:File "*)?(?P<path>[^"]{1,400}?)"*(?:, line |(?<=\.py):)\d+,? in (?:\w+\.)*(?P<function>[\w<>]+)'
)
_ERROR = re.compile(r"[\w.<>]{1,200}(?:Error|Exception)\b")


class Traceback(NamedTuple):
    """Each frame reads `PATH in FUNCTION`, and the one that raised comes last."""

    frames: list[str]
    errors: list[str]
    last_line: int
    source_lines: frozenset[int] = frozenset()


def traceback_at(before: list[Line], error: str, after: list[Line]) -> Traceback:
    """The lines are those of the process that raised, on either side of the error."""
    starts = [row for row, line in enumerate(before) if line.text.startswith("Traceback")]
    own = before[starts[-1] if starts else 0 :]
    asserted = [line.text[:400] for line in own[-3:] if line.text.startswith("assert ")]  # Often the only message.
    chain, errors, last_line = [[*filter(None, map(_frame, own))]], [" ".join([error, *asserted])], 0
    is_chained = False
    for line in after:
        if line.text.startswith("Traceback"):
            if not is_chained:
                break
            chain.append([])
        elif len(chain) > 1 and (frame := _frame(line)):
            chain[-1].append(frame)
        elif len(chain) > len(errors) and _ERROR.match(line.text):
            errors.append(line.text[:1000])
        is_chained = line.text.startswith(CHAINED) or (is_chained and not line.text.startswith("Traceback"))
        last_line = line.number
    source = {line.number for line in itertools.dropwhile(lambda line: not _frame(line), own)}
    return Traceback([frame for frames in reversed(chain) for frame in frames], errors, last_line, frozenset(source))


def _frame(line: Line) -> str | None:
    match = _FRAME.match(line.text[:600])
    return match and "/" + match["path"].replace("\\", "/") + f" in {match['function']}"
