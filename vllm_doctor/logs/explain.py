"""One whole `explain`, shared by the command and the Python API."""

import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import BinaryIO

from ..base.errors import UsageError
from ..base.named_secrets import without_named_secrets
from ..base.safe_text import cleaner, redactor
from ..contract import Result
from ..contract.results import FIT, UNFIT
from ..formats.log_stream import BLOCK, blocks, is_binary, read_pieces
from ..formats.user_file import Unreadable
from ..pipeline.judge import cleaned
from ..report import Report
from .causes import Cause, causes, is_before
from .results import quoted, result_of
from .scan import Scan


def explain_text(text: object) -> Report:
    if isinstance(text, bytes):
        return explain_stream(io.BytesIO(text), "the log")
    if not isinstance(text, str):
        raise UsageError(f"explain() takes the log's text or bytes, not a {type(text).__name__}")
    if is_binary(text[:BLOCK]):
        raise UsageError("the log is binary, or was decoded wrongly; give explain() its bytes")
    return _explain([text.removeprefix("\ufeff")], "the log")


def explain_stream(stream: BinaryIO, name: str) -> Report:
    return _explain(read_pieces(stream), name)


def _explain(pieces: Iterable[str], name: str) -> Report:
    try:
        scan = Scan(blocks(pieces))
    except Unreadable as error:
        raise UsageError(f"{name} {error}") from None
    if scan.is_blank:
        raise UsageError(f"{name} is empty")
    hide, clean = redactor(scan.secrets), cleaner(scan.secrets)

    def redact(text: str) -> str:
        return hide(without_named_secrets(text))

    found = causes(scan)
    results = [result_of(cause, scan.facts, redact) for cause in found]
    host, notes = _host_line(scan.facts), _notes(scan, found, redact)
    if scan.environment:
        from .environment import judge_environment

        if judged := judge_environment(scan.environment):
            host, notes = judged.host, [*notes, *judged.notes]
            results = _joined(results, judged.problems, scan)
    blocking = tuple(result.id for result in results if result.status == "fail")
    return Report(
        results=tuple(cleaned(result, clean) for result in results),
        blocking=blocking,
        exit_status=UNFIT if blocking else FIT,
        host=clean(host),
        notes=tuple(map(clean, notes)),
        conclusion=_conclusion(scan, found, results),
    )


def _joined(results: list[Result], predicted: list[Result], scan: Scan) -> list[Result]:
    """What the log shows goes before what the checks predict, which must not pass for the cause of another error."""
    by_id = {result.id: result for result in predicted}
    joined = [_with_twin(result, by_id.pop(result.id)) if result.id in by_id else result for result in results]
    is_unexplained = (scan.exception or scan.started) and not any(result.status == "fail" for result in results)
    joined += [replace(result, status="warn") if is_unexplained else result for result in by_id.values()]
    return sorted(joined, key=lambda result: result.status != "fail")


def _with_twin(seen: Result, predicted: Result) -> Result:
    """The log knows which flag fits the crash; the check knows the host, and so the other fixes."""
    flags = [fix for fix in seen.fixes if (fix.command or "").startswith("--")]
    rest = [fix for fix in predicted.fixes if fix.command not in {flag.command for flag in flags}]
    return replace(seen, evidence=(*seen.evidence, f"From collect_env: {predicted.summary}"), fixes=(*flags, *rest))


def _host_line(facts: Mapping[str, str]) -> str:
    words = {
        "windows": "Windows",
        "gpu": "{}",
        "driver_cuda": "a driver with CUDA {}",
        "vllm": "vLLM {}",
        "model": "{}",
        "architecture": "{}",
    }
    shown = [form.format(facts[name]) for name, form in words.items() if name in facts]
    return ", ".join(shown) or "not shown in the log"


def _notes(scan: Scan, found: list[Cause], redact: Callable[[str], str]) -> list[str]:
    if any(cause.fails for cause in found):
        is_past = scan.started and found[0].ended_run and is_before(found[0].sightings[0].quote, scan.started)
        return [f"A later start went through, at line {scan.started.line}."] if scan.started and is_past else []
    if scan.exception:
        return [f"This is the first real exception. {quoted(scan.exception, redact)}"]
    if scan.wrapper:
        advice = "This error only passes another on, which is not here: give the whole log, with stderr."
        return [f"{advice} {quoted(scan.wrapper, redact)}"]
    return []


def _conclusion(scan: Scan, found: list[Cause], results: list[Result]) -> tuple[str, str]:
    failed = [result for result in results if result.status == "fail"]
    if failed:
        first, *rest = failed
        ended = f"ended the run, at line {first.lines[0]}" if found and found[0].ended_run else "will end the run"
        behind = f"; behind it: {', '.join(each.id for each in rest)}" if rest else ""
        return "CAUSE", f"{first.id} {ended}{behind}."
    if scan.exception and (is_before(scan.exception, scan.started) or is_before(scan.exception, scan.serving)):
        return "NO KNOWN CAUSE", "the engine was running after that exception."
    if scan.exception or scan.wrapper:
        return "NO KNOWN CAUSE", "the error is not one that we know to come from the host, the install or the launch."
    if scan.environment:
        return "NO KNOWN CAUSE", "the text shows no exception, and no check failed on its facts."
    went_through = ", and the start went through" if scan.started or scan.serving else ""
    return "NO KNOWN CAUSE", f"the log shows no exception{went_through}."
