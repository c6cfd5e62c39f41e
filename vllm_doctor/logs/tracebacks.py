"""The frames of one exception, with those of the exceptions that are chained to it."""

import itertools
import re

from ..base.records import Record
from ..formats.log_lines import Line
from .packages import completed

LONGEST_TRACEBACK = 400
CHAINED = ("During handling", "The above")
_CRASH = re.compile(r"\W*(?:Fatal Python error: (?:Segmentation fault|Aborted)|Segfault encountered)")
# As Python, IPython and Rich print one. CSV doubles the quotes.
_FRAME = re.compile(
    r'(?:File "*)?(?P<path>[^"]{1,400}?)"*(?:, line |(?<=\.py):)\d+,? in ?(?:\w+\.)*(?P<function>(?<= )[\w<>]+|$)'
)
# People shorten a frame to this, and Python prints it so for a syntax error.
_BARE_FRAME = re.compile(r'File "(?P<path>[^"]{1,400}\.py)"(?:, line \d+)?(?:,? in (?P<function>[\w<>]+))?\s*$')
# These wait for another process, and raise its error again.
_RELAYS = re.compile(
    r"/vllm/.*(?:/(?:multiproc_executor|multiproc_worker_utils|ray_\w+)\.py in "
    r"(?:collective_rpc|get_response|get|result|wait_for_\w+)|/(?:core_client|async_llm|multiprocessing/client)\.py in "
    r"(?:get_output\w*|output_handler|call_utility\w*|_call_utility\w*|_process_request))$"
)
_RELAYED = re.compile(r"\w*(?:Error|Exception): (?:Worker failed with error\s+'|Call to \w+ method failed: )")
# The next line of a sentence that a terminal or an author has wrapped.
_GOES_ON = re.compile(r"(?<![.!?])\n(?=(?:[a-z]+|'[A-Z]\w+) (?![^\n]*= ))|(?<=Error:)\n")
_ERROR = re.compile(r"[\w.<>]{1,200}(?:Error|Exception)\b")
_IMPORT = re.compile(r"(?:-+> *\d+ +)?(?:from|import) ([A-Za-z_][\w.]{0,200})", re.A)
_RAISES = re.compile(r"(?:^|-> *\d+ +|[\]|\u2771] +\d* *)(?:raise|assert) (?!(?:e|exc?|result|self\._exception)\s*$)")
_ON_PURPOSE = re.compile(r"(?:Value|NotImplemented|Assertion|Import)Error|Value error")
# Colab makes a link of each path.
_LINKED_PATH = re.compile(r"\[(/[^\]]{1,400}\.py)\]\([^)]{1,100}\)(?= in )|(/\S{1,400}\.py)(?= in )")
_NOT_THE_MESSAGE = re.compile(
    rf"Traceback|File |Process |\[W\d|.{{0,200}}Warning: |{'|'.join(CHAINED)}|{_ERROR.pattern}"
)
# IPython shows this many lines of source between the last frame and the error.
_SOURCE_LINES, _MESSAGE_LINES, _LONGEST_MESSAGE = 16, 12, 6000


class Traceback(Record):
    """Each frame reads `PATH in FUNCTION`, and the one that raised comes last. `message` is the first of `errors`,
    with the lines that continue it. `imported` is the module that the `statement` which raised it imports. It
    `is_raised` if that statement is a `raise` or an `assert`, or by its type where the log does not show it.
    """

    frames: list[str]
    errors: list[str]
    last_line: int
    source_lines: frozenset[int] = frozenset()
    message: str = ""
    imported: str = ""
    is_raised: bool = False
    statement: str = ""

    @property
    def is_relayed(self) -> bool:
        """The error is a copy of another process's, and the frames are those of the one that waited."""
        is_waiting = any(map(_RELAYS.search, self.frames[-1:])) and not self.message.startswith("TimeoutError")
        return is_waiting or _RELAYED.match(self.message) is not None

    @property
    def is_copy(self) -> bool:
        """It was only logged here, or passed on."""
        return self.is_relayed or not self.frames

    def is_copy_of(self, error: str) -> bool:
        words = error.partition(": ")[2].strip()[:100]
        return bool(words) and words in self.message


def traceback_at(before: list[Line], error: str, after: list[Line]) -> Traceback:
    """The lines are those of the process that raised, on either side of the error."""
    if _CRASH.match(error):
        return Traceback(_stack(after), [error], 0, message=error)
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
    frames = [frame for frames in reversed(chain) for frame in frames] or _quoted_below(after)
    statements = filter(None, (_IMPORT.match(line.text[:400]) for line in own[-_SOURCE_LINES:]))
    imported = [match[1] for match in statements]
    statement = [*itertools.takewhile(lambda line: not _frame(line), reversed(own[-_SOURCE_LINES:]))]
    source_lines = [line for line in reversed(statement) if line.text.strip("^~ ")]
    is_shown = statement and chain[0] and len(statement) < _SOURCE_LINES
    is_raised = any(_RAISES.search(line.text[:100]) for line in statement) if is_shown else _ON_PURPOSE.match(error)
    message, text = _message(error, after), " ".join(line.text[:200] for line in source_lines if is_shown)
    module = "".join(imported[-1:])
    return Traceback(frames, errors, last_line, frozenset(source), message, module, bool(is_raised), text)


def raised_at(before: list[Line], error: Line, after: list[Line]) -> Traceback:
    """For a message that may be no exception at all, or the copy of one that another process passes on."""
    nearby = [*itertools.takewhile(lambda line: not _frame(line), reversed(before[-_SOURCE_LINES:]))]
    is_own = _ERROR.match(error.text) and not any(_ERROR.match(line.text) for line in nearby)
    if is_own and len(nearby) < _SOURCE_LINES and "failed with error" not in error.text[:100]:
        return traceback_at(before, error.text, after)
    return Traceback([], [error.text], error.number, message=_message(error.text, after))


def _quoted_below(after: list[Line]) -> list[str]:
    """A report often gives the error first, and then the frames that matter."""
    lines = [*itertools.takewhile(lambda line: not line.text.startswith("Traceback"), after[: 2 * _SOURCE_LINES])]
    end = next((row for row, line in enumerate(lines) if _ERROR.match(line.text)), len(lines))
    frames = [*filter(None, map(_frame, lines[:end]))]
    is_of_another = end < len(lines) and "Engine core initialization failed" not in lines[end].text
    if is_of_another or not any(map(_frame, lines[:3])) or any(map(_RELAYS.search, frames)):
        return []
    return frames


def _stack(after: list[Line]) -> list[str]:
    """That of the thread that crashed, which faulthandler prints with the last call first, as does vLLM's handler."""
    is_own = (line.text.startswith(("Current thread", "Stack (most recent")) for line in after)
    start = next((row + 1 for row, is_header in enumerate(is_own) if is_header), 0)
    lines = itertools.takewhile(lambda line: line.text.startswith("File "), after[start:])
    return [*filter(None, map(_frame, lines))][::-1]


def _message(error: str, after: list[Line]) -> str:
    if error.endswith(" raised:") and after:  # torch.compile gives its backend's error on the next line.
        error, after = f"{error} {after[0].text}", after[1:]
    rest = itertools.takewhile(
        lambda line: not (line.calm or _NOT_THE_MESSAGE.match(line.text)), after[:_MESSAGE_LINES]
    )
    text = "\n".join([error, *(line.text for line in rest if line.text not in error)])
    return _GOES_ON.sub(" ", text[:_LONGEST_MESSAGE].strip())


def _frame(line: Line) -> str | None:
    linked = _LINKED_PATH.match(line.text)
    match = _FRAME.match(f"{linked[1] or linked[2]}:1{line.text[linked.end() :][:200]}" if linked else line.text[:600])
    if found := match or _BARE_FRAME.match(line.text[:600]):
        path = completed(found["path"].replace("\\", "/"))
        return f"/{path} in {found['function'] or ('<module>' if match else 'unknown')}"
    return None
