"""A cause as a result of the report."""

from collections.abc import Callable, Iterator, Mapping

from ..base.records import replace
from ..base.safe_text import one_line
from ..contract import Fix, Result, Snapshot
from ..fixes.other_devices import for_build
from ..formats.log_lines import Line
from .causes import Cause
from .clues import Clues
from .known_issues import leads
from .readers import arguments, bugs, extensions, imports, memory, settings, split, tensors
from .readers.advice import advice
from .readers.features import features_at, turned_off
from .releases import every_release
from .remedies import clues_of, filled, fixes_for
from .scan import Quote
from .stages import Stage

_LONGEST_QUOTE = 400
_MOST_LINES = 8
_READERS: dict[str | None, Callable[[Clues, Result], Result]] = {
    None: lambda clues, result: result,
    "import": imports.read,
    "extension": extensions.read,
    "library": extensions.read_library,
    "runtime": extensions.read_runtime,
    "unknown-argument": arguments.read_unknown,
    "model-name": arguments.read_model,
    "value": settings.read_value,
    "tensor": tensors.read,
    "split": split.read,
    "inner-config": bugs.read_inner_config,
    "device": bugs.read_device,
    "no-room": memory.read,
}


def quoted(quote: Quote | Line, redact: Callable[[str], str]) -> str:
    if isinstance(quote, Line):
        quote = Quote((0, 0, 0), quote.number, quote.text[:1000])
    return f"Line {quote.line}: {one_line(redact(quote.text), _LONGEST_QUOTE)}"


def result_of(
    cause: Cause, facts: Mapping[str, str], redact: Callable[[str], str], host: Snapshot | None = None
) -> Result:
    first, signature = cause.sightings[0], cause.sightings[0].signature
    repeats = [each for each in cause.sightings if each.signature is signature]
    values = {"model_or_placeholder": facts.get("model", "MODEL"), **facts}
    for sighting in reversed(repeats):
        values |= sighting.values
    summaries = [signature.summary] if isinstance(signature.summary, str) else signature.summary
    lines = sorted({each.quote.line for each in cause.sightings})
    evidence = [quoted(first.quote, redact)]
    if others := [line for line in lines if line != first.quote.line]:
        processes = len({each.process for each in cause.sightings} - {""})
        where = ", ".join(map(str, others[:_MOST_LINES])) + (" and more" if len(others) > _MOST_LINES else "")
        who = f", from {processes} processes" if processes > 1 else ""
        evidence.append(f"The same message is at line{'s' if len(others) > 1 else ''} {where}{who}.")
    if cause.symptom:
        evidence.append(f"That led to this error. {quoted(cause.symptom, redact)}")
    evidence += filled(signature.evidence, values)
    tracebacks = [each.traceback for each in repeats if each.traceback]
    traceback = min(tracebacks, key=lambda each: not each.frames, default=None)
    message, frames = (traceback.message, traceback.frames) if traceback else (first.quote.text, [])
    values |= {"imported": traceback.imported} if traceback else {}
    clues = clues_of(redact(message), frames, values, host)._replace(statement=traceback.statement if traceback else "")
    result = Result(
        id=signature.check,
        status="fail" if cause.fails else "warn",
        code=signature.code,
        scope=signature.scope,
        summary=next(filled(summaries, values)),
        evidence=tuple(evidence),
        fixes=tuple(fixes_for(signature.fixes, clues)),
        lines=(first.quote.line, *others[:_MOST_LINES]),
    )
    result = finished(_READERS[signature.reader](clues, result), clues)
    return result if cause.fails else replace(result, summary=f"{result.summary} This did not end the run.")


def finished(result: Result, clues: Clues) -> Result:
    """With the known issues that match, and with no fix that is for another device."""
    evidence, fixes = list(result.evidence), list(result.fixes)
    for lead in leads(result.id, {**clues.values, "error": clues.message}):
        evidence += lead.evidence
        fixes = [*lead.fixes, *fixes]
    return replace(result, evidence=tuple(evidence), fixes=for_build(clues.build, _each_once(fixes)))


def _each_once(fixes: list[Fix]) -> Iterator[Fix]:
    """A command that installs only what an earlier one does is a repeat too, however it names the newest vLLM."""
    newest, earlier = f"vllm=={every_release().versions[-1]}", list[set[str]]()
    for fix in fixes:
        is_install = " pip install " in (fix.command or "")
        said = fix.command or fix.text
        words = set(said.replace(newest, "--upgrade vllm").split()) if is_install else {said}
        if not any(words <= each for each in earlier):
            earlier.append(words)
            yield fix


def flag_fixes(result: Result) -> list[Fix]:
    return [fix for fix in result.fixes if (fix.command or "").startswith("--")]


def staged(stage: Stage, overridden: Result | None, clues: Clues) -> Result:
    """The flags of a signature that the stage overrides still hold, and so does what the error itself advises."""
    flags = flag_fixes(overridden) if overridden else []
    unknown = f"The error was raised while {stage.during}. The log does not show the exact cause."
    result = Result(
        id=stage.check,
        status="fail",
        code=stage.code,
        scope="launch",
        summary=stage.summary or unknown,
        fixes=tuple(fixes_for(stage.fixes, clues)),
    )
    result = _READERS[stage.reader](clues, result)
    without = () if stage.sure else turned_off(clues, features_at(clues))
    return replace(result, fixes=(*flags, *advice(clues), *without, *result.fixes))
