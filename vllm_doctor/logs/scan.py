"""One pass over a log, noting what is seen and judging nothing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from ..base.named_secrets import named_secrets
from ..base.records import Record
from ..formats.log_lines import Line
from ..formats.log_stream import Block
from ..formats.phrases import Phrase, squeeze
from .activity import Activity, shows_waiting
from .deaths import Death, death_in
from .page import Hit, LogPage
from .progress import Progress
from .signatures import FactSign, Frame, RaisedIn, Signature, Step, tables
from .tracebacks import LONGEST_TRACEBACK, Traceback, raised_at, traceback_at
from .values import read_values

# So many blocks are read line by line. A later one is read only if it has a phrase in new surroundings.
_READ_IN_FULL = 32
_SURROUNDINGS = 64
_HEX_DIGITS = b"0123456789abcdef"
_MOST_REMEMBERED = 100_000
_MOST_SIGHTINGS = 64
# A message is often logged on its own first, and only then with its frames.
_MOST_TRACEBACKS = 4
_MOST_COPIES = 16
_MOST_HITS = 256
_MOST_SECRETS = 2000
_MOST_ENDS = 32
_ONLY_CONTEXT = ("harmless", "postponed", "survived", "wrappers", "settings", "of_requests")
_SAME_MESSAGE = 300
_SCRIPT_FRAME = squeeze("vllm/entrypoints/llm.py")
_LONGEST_LINE = 4000
_ENVIRONMENT_LIMIT = 2**18

_EXCEPTION_WORDS = (Phrase("error"), Phrase("exception"), Phrase("traceback"))
# Python's warnings, and those of torch's C++. Not a later sentence of an error's message.
_WARNING = re.compile(r"(?<!\. )Warning: |^\[?W\d{0,4} |\[W\d{3,4} ")
# A supervisor may log its child's error at any level. A failed import is most often a probe for an optional package.
_PASSED_ON = re.compile(r"(?<!Import)(?<!NotFound)Error: |CUDA error: ")
# What the processes of a server print as they are being stopped.
_OF_STOPPING = re.compile(
    r"Interrupt|SystemExit|ZMQ|Event loop|Connection|EOFError|BrokenPipe|terminate called|Fatal Python|Segfault"
)


class Quote(Record):
    """`order` sorts quotes as they were printed, also within one line of the file."""

    order: tuple[int, int, int]
    line: int
    text: str


class Sighting(Record):
    """A fault that was `raised`, one that is `waiting` to end the run, or one that a warning only `mentioned`."""

    signature: Signature
    kind: Literal["raised", "waiting", "mentioned"]
    quote: Quote
    process: str
    values: dict[str, str]
    traceback: Traceback | None = None


class Scan:
    def __init__(self, blocks: Iterable[Block]) -> None:
        self.facts: dict[str, str] = {}
        self.exception: Quote | None = None
        self.wrapper: Quote | None = None
        # The last of each.
        self.started: Quote | None = None
        self.answering: Quote | None = None
        self.serving: Quote | None = None
        self.launched: Quote | None = None
        self.dead: Quote | None = None
        self._deaths: list[tuple[Quote, Death]] = []
        # A frame that raises only one fault. It counts if the log ends before the message.
        self.cut_off: Sighting | None = None
        self.environment = ""
        self.activity = Activity()
        self.secrets: set[str] = set()
        self.is_blank = True
        self._tables = tables()
        self._sightings: dict[tuple[int, str], list[Sighting]] = defaultdict(list)
        self._settled: set[Phrase] = set()
        self._surroundings: set[int] = set()
        # The lines of the last block that was read, and those of the exception's process on either side of it.
        self._lines: list[Line] = []
        self._before: list[Line] = []
        self._after: list[Line] = []
        self._process = self._error = ""
        skipped = None
        for self._block_number, block in enumerate(blocks):
            self.is_blank = self.is_blank and not block.text.strip()
            if self.environment:
                self._keep_environment(block)
            is_read = self._block_number < _READ_IN_FULL or self._has_news(block)
            skipped = None if is_read else block
            if is_read:
                self._read(block)
            elif not shows_waiting(block.text):
                self.activity, self._lines, skipped = Activity(), [], None
        if skipped:
            self._read(skipped)

    @property
    def traceback(self) -> Traceback | None:
        """That of the first real exception."""
        return self.exception and traceback_at(self._before, self._error, self._after)

    @property
    def has_survived(self) -> bool:
        """The run went on after the exception."""
        return bool(self.exception and any(is_before(self.exception, mark) for mark in (self.started, self.serving)))

    @property
    def has_died(self) -> bool:
        """The engine of the last run has reported its own end."""
        return self.dead is not None and not is_before(self.dead, self.started)

    @property
    def was_answering(self) -> bool:
        """The last run in the log got as far as taking requests."""
        return any(mark and not is_before(mark, self.launched) for mark in (self.answering, self.serving))

    @property
    def deaths(self) -> list[tuple[Quote, Death]]:
        """Those of the last run, with the requests to stop."""
        marks = (self.launched, self.started, self.serving)
        return [each for each in self._deaths if not any(is_before(each[0], mark) for mark in marks)]

    @property
    def stop(self) -> Quote | None:
        """The request to stop that ended the last run, unless something had gone wrong before it."""
        quote, death = next(iter(self.deaths), (None, None))
        errors = [each for each in (self.wrapper, None if self.has_survived else self.exception) if each]
        if quote is None or death is None or not death.was_asked_for:
            return None
        is_faulty = any(each.line < quote.line and not _OF_STOPPING.search(each.text) for each in errors)
        return None if is_faulty else quote

    @property
    def sightings(self) -> list[Sighting]:
        return sorted(itertools.chain(*self._sightings.values()), key=lambda sighting: sighting.quote.order)

    @property
    def _seeks_exception(self) -> bool:
        return self.exception is None or self.has_survived

    def _has_news(self, block: Block) -> bool:
        letters = squeeze(block.text + block.ahead)
        phrases = [each for each in self._tables.candidates(letters) if not self._is_idle(each)]
        if self._seeks_exception and any(word in block.text for word in ("Error", "Exception", "Traceback")):
            phrases += _EXCEPTION_WORDS
        seen = {
            hash(letters[max(0, start - _SURROUNDINGS) : end + _SURROUNDINGS // 2].translate(None, _HEX_DIGITS))
            for phrase in phrases
            for start, end in phrase.spans(letters)
        } - self._surroundings
        if len(self._surroundings) < _MOST_REMEMBERED:
            self._surroundings |= seen
        return bool(seen)

    def _is_idle(self, phrase: Phrase) -> bool:
        meaning = self._tables.meanings[phrase]
        if last := self.started if meaning == "started" else self.serving if meaning == "serving" else None:
            quotes = [*(found[-1].quote for found in self._sightings.values()), *filter(None, [self.exception])]
            return all(quote.order < last.order for quote in quotes)
        is_done = meaning == "environment" and self.environment
        return bool(is_done) or phrase in self._settled or meaning in _ONLY_CONTEXT or isinstance(meaning, Step)

    def _read(self, block: Block) -> None:
        unseen = (secret for secret in named_secrets(block.text) if secret not in self.secrets)
        self.secrets.update(itertools.islice(unseen, _MOST_SECRETS - len(self.secrets)))
        page = LogPage(block)
        marks: dict[str, dict[int, list[Hit]]] = defaultdict(lambda: defaultdict(list))
        steps: dict[int, int] = {}
        faults: list[tuple[Phrase, Signature]] = []
        for phrase in self._tables.candidates(page.letters):
            meaning = self._tables.meanings[phrase]
            if isinstance(meaning, str):
                for hit in page.hits(phrase):
                    # A server survives a request that it refuses, and a script does not.
                    is_harmless = meaning == "of_requests" and _SCRIPT_FRAME not in page.letters
                    marks["harmless" if is_harmless else meaning][hit.row].append(hit)
                    if meaning == "survived":
                        page.pass_over_traceback(hit.row)
            elif isinstance(meaning, Signature):
                faults.append((phrase, meaning))
            elif isinstance(meaning, Step):
                steps |= {hit.row: meaning.rank for hit in itertools.islice(page.hits(phrase), _MOST_SIGHTINGS)}
            elif isinstance(meaning, RaisedIn):
                self._note_last_frame(page, phrase, meaning.signature)
            elif phrase not in self._settled:
                self._note_fact(page, phrase, meaning)
        self._progress = Progress(page, steps, [*marks["wrappers"]], [*marks["started"]], self._block_number == 0)
        for phrase, signature in faults:
            self._note_faults(page, phrase, signature, marks)
        self.started = self._latest(page, marks["started"]) or self.started
        self.answering = self._latest(page, marks["answering"]) or self.answering
        self.dead = self._latest(page, marks["dead"]) or self.dead
        # The server goes on logging its throughput for a while after its engine has died.
        end = min(map(page.positions.__getitem__, marks["dead"]), default=0) if self.has_died else len(page.lines)
        serving = {row: hits for row, hits in marks["serving"].items() if page.positions[row] < end}
        self.serving = self._latest(page, serving) or self.serving
        self._note_deaths(page, marks)
        if marks["environment"] and not self.environment:
            self._keep_environment(block)
        lines = [page.lines[row] for row in page.in_order()]
        if self.exception and len(self._after) < LONGEST_TRACEBACK:
            self._after += _printed_by(self._process, lines)[:LONGEST_TRACEBACK]
        if self.exception is None:
            self._note_exception(page, marks, None)
        if self.has_survived:  # A later one may have ended the run.
            self._note_exception(page, marks, max(filter(None, (self.started, self.serving))))
        for line in lines:
            self.activity.note(line)
        logged = {row: hits for row, hits in marks["settings"].items() if "non-default args" in page.lines[row].text}
        if logged:
            self.launched = self._latest(page, logged)
            self.facts["arguments"] = page.lines[max(logged, key=page.positions.__getitem__)].text
        self._lines = lines

    def _note_deaths(self, page: LogPage, marks: dict[str, dict[int, list[Hit]]]) -> None:
        hits = {row: found[0] for name in ("crashes", "deaths", "stops") for row, found in marks[name].items() if found}
        self._deaths = self.deaths
        for row in sorted(hits, key=page.positions.__getitem__)[-_MOST_HITS:]:
            if row in marks["settings"] or _near(hits[row], marks["harmless"]):
                continue
            quote = self._quote(page, hits[row])
            death = Death(signal="SIGTERM") if row in marks["stops"] else death_in(quote.text)
            if death and len(self.deaths) < _MOST_ENDS:
                self._deaths.append((quote, death))

    def _latest(self, page: LogPage, marks: dict[int, list[Hit]]) -> Quote | None:
        return self._quote(page, marks[max(marks, key=page.positions.__getitem__)][-1]) if marks else None

    def _keep_environment(self, block: Block) -> None:
        if len(self.environment) < _ENVIRONMENT_LIMIT:
            self.environment += block.text

    def _note_fact(self, page: LogPage, phrase: Phrase, sign: FactSign | Frame) -> None:
        for hit in itertools.islice(page.hits(phrase), _MOST_SIGHTINGS):
            self._settled.add(phrase)
            if isinstance(sign, Frame):
                self.facts.setdefault(sign.name, str(page.lines[hit.row].number))
                return
            if values := read_values(sign.values, page.lines[hit.row].text[:4000] + " " + page.with_sequel(hit)):
                self.facts = values | self.facts
                return

    def _note_last_frame(self, page: LogPage, phrase: Phrase, signature: Signature) -> None:
        for hit in itertools.islice(page.hits(phrase), _MOST_HITS):
            if not page.lines[hit.row].calm:
                self._settled.add(phrase)
                self.cut_off = Sighting(signature, "raised", self._quote(page, hit), "", {})
                return

    def _note_faults(
        self, page: LogPage, phrase: Phrase, signature: Signature, marks: dict[str, dict[int, list[Hit]]]
    ) -> None:
        hits = (hit for hit in page.hits(phrase) if not _near(hit, marks["harmless"]))
        if signature.general:
            hits = (hit for hit in hits if not _near(hit, marks["claimed"]))
        for hit in itertools.islice(hits, _MOST_HITS):
            line, message = page.lines[hit.row], page.message(hit)
            if hit.row in marks["settings"] and not _PASSED_ON.search(message):
                continue
            if not re.search(signature.pattern, message) or (signature.unless and re.search(signature.unless, message)):
                continue
            values = read_values([*signature.values, signature.pattern], page.with_sequel(hit))
            if signature.needs and signature.needs not in values:
                continue
            if not signature.given:  # One that has a condition may yet be dropped.
                marks["claimed"][hit.row].append(hit)
            kind: Literal["raised", "waiting", "mentioned"] = "raised"
            if signature.announces or _near(hit, marks["postponed"]):
                kind = "waiting"
            elif line.calm or _WARNING.search(message):
                if signature.only_if_raised or (signature.general and line.calm):
                    continue
                kind = "mentioned" if line.calm and not _PASSED_ON.search(message) else "waiting"
            elif self._progress.went_on_after(hit.row):
                kind = "mentioned"
            found = self._sightings[id(signature), kind]
            if len(found) < _MOST_SIGHTINGS:
                traceback = self._traceback_of(page, hit) if len(found) < _MOST_TRACEBACKS else None
                found.append(Sighting(signature, kind, self._quote(page, hit), line.process, values, traceback))
            elif kind == "raised" or signature.announces:
                self._settled.add(phrase)

    def _traceback_of(self, page: LogPage, hit: Hit) -> Traceback:
        error = page.lines[hit.row]
        before, after = self._lines_round(page.lines, hit.row)
        # A line may hold a whole log.
        error = error if len(error.text) < _LONGEST_LINE else error._replace(text=page.message(hit))
        return raised_at(before, error, after)

    def _note_exception(self, page: LogPage, marks: dict[str, dict[int, list[Hit]]], since: Quote | None) -> None:
        """The first one. If that lacks frames of its own, the same error counts where it comes again with them."""
        order, copy, copies = page.in_order(), None, 0
        for position, index in enumerate(order):
            line = page.lines[index]
            is_past = since is not None and (self._block_number, position) <= since.order[:2]
            if is_past or index in page.passed_over or index in marks["stops"]:
                continue
            offset = None if line.calm else page.exception_at(index)
            hit = next(iter(marks["crashes"].get(index, ())), None) if offset is None else page.hit_at(index, offset)
            if hit is None or _near(hit, marks["harmless"]) or self._progress.went_on_after(index):
                continue
            if copy and not (offset is not None and copy.is_copy_of(line.text[offset : offset + _SAME_MESSAGE])):
                continue
            if _OF_STOPPING.search(line.text[:400]) and self.stop and self.stop.line < line.number:
                continue
            if _near(hit, marks["wrappers"]) or ("validation error" in line.text and index + 1 in marks["wrappers"]):
                self.wrapper = self.wrapper or self._quote(page, hit)
                continue
            quote, error = self._error_at(page, hit, offset)
            before, after = self._lines_round([page.lines[row] for row in order], position)
            traceback, copies = traceback_at(before, error, after), copies + 1
            if copy is None or not traceback.is_copy:
                self.exception, self._process = quote, line.process
                self._before, self._error, self._after = before, error, after
            if not traceback.is_copy or copies > _MOST_COPIES:
                return
            copy = copy or traceback

    def _error_at(self, page: LogPage, hit: Hit, offset: int | None) -> tuple[Quote, str]:
        quote, text = self._quote(page, hit), page.lines[hit.row].text
        if "validation error" in text:  # Pydantic says why on the next lines.
            quote = quote._replace(text=page.with_sequel(hit).partition(" [type=")[0])
        return quote, text[offset:] if "validation error" not in text and len(text) < _LONGEST_LINE else quote.text

    def _lines_round(self, lines: list[Line], position: int) -> tuple[list[Line], list[Line]]:
        """Those of the same process, before and after one."""
        process = lines[position].process
        before = _printed_by(process, self._lines + lines[:position])
        after = _printed_by(process, lines[position + 1 :])
        return before[-LONGEST_TRACEBACK:], after[:LONGEST_TRACEBACK]

    def _quote(self, page: LogPage, hit: Hit) -> Quote:
        order = (self._block_number, page.positions[hit.row], hit.start)
        return Quote(order, page.lines[hit.row].number, page.message(hit))


def is_before(quote: Quote, mark: Quote | None) -> bool:
    return mark is not None and quote.order < mark.order


def _printed_by(process: str, lines: list[Line]) -> list[Line]:
    return [line for line in lines if line.process == process]


def _near(hit: Hit, marks: dict[int, list[Hit]]) -> bool:
    """The marks of one line are not in order, and a very long line may have thousands."""
    return any(abs(hit.start - mark.start) < _SAME_MESSAGE for mark in marks.get(hit.row, ())[:_MOST_SIGHTINGS])
