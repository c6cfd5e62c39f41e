"""One block of a log as cleaned lines, with each process's lines together."""

import bisect
import itertools
import re
from collections.abc import Iterator

from ..base.named_secrets import without_named_secrets
from ..base.records import Record
from ..formats.log_lines import read_lines
from ..formats.log_stream import Block
from ..formats.phrases import Phrase, offset_in, squeeze
from .signatures import tables
from .tracebacks import CHAINED, LONGEST_TRACEBACK

_BEFORE, _AFTER = 250, 700
_EXCEPTION = re.compile(r"(?:Error|Exception)(?:_\w{1,40})?(?::(?!:)|$)")
_EXCEPTION_NAME = re.compile(r"(?:^|(?<=[\s'\"(,\]=])|(?<=[^:]:))(?:(?:[\w.]|<locals>)*\.)?(?:[A-Z]\w*|(?=Exception))$")
# Not every exception has that in its name.
_END_OF_TRACEBACK = re.compile(
    r"(?!self\.)(?:(?:\w+|<locals>)\.){1,8}(?:_?[A-Z]\w*|\w*[eE]rror|timeout): |(?:[A-Z][a-z]+){2,8}(?:: |$)"
)
_OF_EXCEPTIONS = re.compile(r"[\w.]+\.(?:exc|exceptions|errors)\.[A-Z]|nixl\w*\._|socket\.gai|io\.Unsupp")

_SOURCE_LINE = re.compile(r"^(?:raise|except|class) |    (?:raise|except) ")
# Our own report, which `run` prints into the log. WARN and ERROR have gone as levels.
_OUR_LINE = re.compile(r"Host  \S|(?:FAIL  )?([a-z]{3,9}\.[a-z_]{3,20}): ")
_OUR_LAST_LINE = re.compile(r'(?:UNFIT|FIT|FIT SO FAR|NOT BLOCKED|NO VERDICT|HANG|[A-Z ]{0,9}CAUSE): |\{"schema": \d')
_NOT_OURS = re.compile(r"Traceback|File \"|[\w.]{1,200}(?:Error|Exception): ")


class Hit(Record):
    """`row` counts the page's lines; `start` and `end` count its letters."""

    row: int
    start: int
    end: int


class LogPage:
    def __init__(self, block: Block) -> None:
        own = read_lines(block.text, block.first_line)
        lines = own + read_lines(block.ahead, block.first_line + block.text.count("\n"))
        self._own = len(own)
        self.positions = sorted(range(len(lines)), key=lambda position: lines[position].process)
        self.lines = [lines[position] for position in self.positions]
        squeezed = [squeeze(line.text) for line in self.lines]
        self._starts = list(itertools.accumulate(map(len, squeezed), initial=0))
        self.passed_over = set(self._our_rows())
        self.letters = b"".join(squeezed)

    def _our_rows(self) -> Iterator[int]:
        """They describe faults in the words of the errors that those would raise."""
        process = None
        for row, line in enumerate(self.lines):
            is_last = _OUR_LAST_LINE.match(line.text)
            if (first := _OUR_LINE.match(line.text)) and (first[1] is None or first[1] in tables().checks):
                process = line.process
            elif line.calm or line.process != process or _NOT_OURS.match(line.text):
                process = None
            if process is not None or is_last:
                yield row
            process = None if is_last else process

    def in_order(self) -> list[int]:
        """The block's own lines, as they were printed."""
        return sorted(range(len(self.lines)), key=self.positions.__getitem__)[: self._own]

    def hits(self, phrase: Phrase) -> Iterator[Hit]:
        for start, end in phrase.spans(self.letters):
            index = self._line_at(start)
            if self.positions[index] < self._own and index not in self.passed_over:
                yield Hit(index, start, end)

    def exception_at(self, row: int) -> int | None:
        """Where in that line the name of an exception starts."""
        text = self.lines[row].text
        if _SOURCE_LINE.search(text[:200]):
            return None
        if text.startswith(("Value error, ", "Assertion failed, ")):  # Pydantic's, pasted without the line before.
            return 0
        for match in itertools.islice(_EXCEPTION.finditer(text), 8):
            start = max(0, match.start() - 100)
            stem = text[start : match.start()] + ("Exception" if match[0].startswith("Exception") else "")
            if name := _EXCEPTION_NAME.search(stem):
                return start + name.start()
        after_frame = any(line.text.startswith('File "') for line in self.lines[max(0, row - 3) : row])
        after_frame = after_frame or _OF_EXCEPTIONS.match(text[:200]) is not None
        return 0 if after_frame and _END_OF_TRACEBACK.match(text[:200]) else None

    def pass_over_traceback(self, row: int) -> None:
        """No phrase counts in the traceback that follows this line, nor in those that are chained to it."""
        end = min(len(self.lines), row + LONGEST_TRACEBACK)
        while row + 1 < end and self.lines[row + 1].text.startswith(("Traceback", *CHAINED)):
            last = next((each for each in range(row + 2, end) if self.exception_at(each) is not None), end - 1)
            # CUDA reports an earlier kernel's bad access at whichever call comes next, even one that is caught.
            self.passed_over.update(range(row, last + ("illegal memory access" not in self.lines[last].text)))
            row = last
            end = end if last + 1 < end and not self.lines[last + 1].text.startswith("Traceback") else row

    def hit_at(self, index: int, offset: int) -> Hit:
        start = self._starts[index] + len(squeeze(self.lines[index].text[:offset]))
        return Hit(index, start, start + 1)

    def message(self, hit: Hit) -> str:
        """The lines that the hit touches; of a very long one, the part round it."""
        return self._text(hit, self._line_at(hit.end - 1))

    def with_sequel(self, hit: Hit) -> str:
        """The same, and the few lines that may be the rest of it."""
        return self._text(hit, self._line_at(hit.end - 1) + 6)

    def _text(self, hit: Hit, last: int) -> str:
        first, *rest = (line.text for line in self.lines[hit.row : last + 1])
        start = offset_in(first, hit.start - self._starts[hit.row]) if len(first) > _BEFORE else 0
        before = first[max(0, start - _BEFORE - _AFTER) : start]
        if len(before) > _BEFORE:
            # The cut could part a secret from the name by which it is known.
            before = without_named_secrets(before)[-_BEFORE:].partition(" ")[2]
        return before + " ".join([first[start : start + _AFTER], *(text[:_AFTER] for text in rest)])[:_AFTER]

    def _line_at(self, letter: int) -> int:
        return bisect.bisect(self._starts, letter) - 1
