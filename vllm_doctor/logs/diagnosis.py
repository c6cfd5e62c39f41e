"""The results for one log. `explain`, `run --watch`, `--rehearse` and `--deep` all get theirs here."""

import enum
from collections.abc import Callable, Mapping

from ..base.records import Record, replace
from ..contract import Fix, Result, Snapshot, if_known
from ..formats.log_stream import blocks
from .causes import Cause, causes
from .clues import Clues
from .kinds import by_kind
from .readers.bugs import UNPROVED
from .readers.interfaces import LACKS_ATTRIBUTE
from .readers.settings import refused_value
from .remedies import clues_of
from .results import finished, result_of, staged
from .scan import Scan, is_before
from .stages import Stage, is_in_request, is_of_one_request, stage_of, starts_engine

_NO_STAGE = Stage("", [{"use": "without"}, {"use": "if-bug"}])


# Of a result that comes from the exception, and not from a signature: by the stage alone, by its kind, or by proof.
_Certainty = enum.Enum("_Certainty", "GUESSED STATED PROVED")


class Diagnosis(Record):
    """`clues` and `stage` are those of the first real exception, and `certainty` is that of the first result."""

    results: list[Result]
    causes: list[Cause]
    clues: Clues
    stage: Stage | None = None
    certainty: _Certainty | None = None

    @property
    def is_of_exception(self) -> bool:
        return self.certainty is not None

    @property
    def is_guess(self) -> bool:
        return self.certainty is _Certainty.GUESSED

    @property
    def is_unproved(self) -> bool:
        """The first result's error has several common causes."""
        signatures = [cause.sightings[0].signature for cause in self.causes[:1] if cause.fails]
        is_ambiguous = not self.is_of_exception and any(each.unproved for each in signatures)
        return is_ambiguous or any(each.code == UNPROVED for each in self.results[:1])


def diagnose(
    scan: Scan, redact: Callable[[str], str], host: Snapshot | None = None, step: str | None = None
) -> Diagnosis:
    """`host` has the facts of the install that wrote the log, and `step` is a rehearsal's."""
    found, facts = causes(scan), {**scan.facts, **_facts_of(host)}
    traceback, exception = scan.traceback, scan.exception
    if traceback is None or exception is None or (scan.has_survived and not _failed_one_request(scan, found)):
        results = [result_of(cause, facts, redact, host) for cause in found]
        return Diagnosis(results, found, clues_of("", (), facts, host))
    clues, stage = clues_of(redact(traceback.message), traceback.frames, facts, host), stage_of(traceback, step)
    chained = [redact(each) for each in traceback.errors]
    clues = clues._replace(
        chained=chained, is_raised=traceback.is_raised, statement=traceback.statement, is_relayed=traceback.is_relayed
    )
    results = [result_of(cause, {**facts, "place": clues.place}, redact, host) for cause in found]
    overridden = None
    if cause := next((cause for cause in found if cause.fails), None):
        first = cause.sightings[0]
        is_the_same = exception.line <= first.quote.line <= max(traceback.last_line, exception.line)
        if not (stage and (is_the_same or step) and first.signature.check in stage.overrides):
            return Diagnosis(results, found, clues)
        overridden = results[found.index(cause)]
    is_serving = is_in_request(traceback.frames) or (scan.was_answering and not starts_engine(traceback.frames))
    if scan.has_survived or (is_serving and not (stage and stage.sure)):
        stage = stage_of(traceback, while_serving=True)
        is_a_server = scan.was_answering and "script_frame" not in facts
        is_survived = scan.has_survived or (not scan.has_died and is_of_one_request(traceback.frames, is_a_server))
        result, certainty = by_kind(clues._replace(stage=stage), "warn" if is_survived else "fail"), _Certainty.STATED
    else:
        result, certainty = _named(clues._replace(stage=stage), overridden)
    if result is None:
        return Diagnosis(results, found, clues, stage)
    rest = [each for each in results if each.id not in (result.id, *(stage.overrides if stage else ()))]
    return Diagnosis([finished(result, clues), *rest], found, clues, stage, certainty)


def cause_of_run(text: str, host: Snapshot, step: str | None = None) -> Result | None:
    """What a run of our own failed of, where that is proved. Its stand-ins may bring about any other kind of error."""
    diagnosis = diagnose(Scan(blocks([text])), str, host, step)
    failures = (each for each in diagnosis.results if each.status == "fail")
    return next(failures, None) if diagnosis.certainty in (None, _Certainty.PROVED) else None


def trials_for_run(text: str, host: Snapshot, step: str | None = None) -> tuple[Fix, ...]:
    """What to try where it is not."""
    diagnosis = diagnose(Scan(blocks([text])), str, host, step)
    return (diagnosis.results[0] if diagnosis.certainty is _Certainty.STATED else leads_for(diagnosis)).fixes


def leads_for(diagnosis: Diagnosis) -> Result:
    """What to try for an exception that has no result, as a result without a check."""
    return finished(staged(diagnosis.stage or _NO_STAGE, None, diagnosis.clues), diagnosis.clues)


def _failed_one_request(scan: Scan, found: list[Cause]) -> bool:
    """Of an exception that the run went on after, and that no signature knows."""
    frames = scan.traceback.frames if scan.traceback else []
    is_in_start = starts_engine(frames) or (scan.exception and is_before(scan.exception, scan.started))
    has_ended = scan.has_died or scan.deaths or scan.wrapper
    return not (found or is_in_start or has_ended) and bool(frames) and is_of_one_request(frames, was_answering=True)


def _named(clues: Clues, overridden: Result | None) -> tuple[Result | None, _Certainty]:
    stage = clues.stage
    is_about_arguments = stage is None or stage.check == "launch.arguments"
    is_sure = bool(stage and stage.sure)
    if (is_about_arguments or not is_sure) and (refused := refused_value(clues)):
        # The stage knows the subject: a backend that is refused belongs to model.attention.
        check = stage.check if stage and stage.check and stage.has(clues.frames) else refused.id
        return replace(refused, id=check), _Certainty.PROVED
    if stage and is_sure and stage.check:
        proved = staged(stage, overridden, clues)
        if stage.says_little and not overridden and (better := by_kind(clues)):
            proved = replace(proved, summary=better.summary, fixes=(*better.fixes, *proved.fixes))
        return proved, _Certainty.PROVED
    if not is_sure and (result := by_kind(clues)):
        return result, _Certainty.PROVED if result.code == LACKS_ATTRIBUTE else _Certainty.STATED
    return staged(stage, overridden, clues) if stage and stage.check else None, _Certainty.GUESSED


def _facts_of(host: Snapshot | None) -> Mapping[str, str]:
    if host is None:
        return {}
    vllm, model = if_known(lambda: host.install.vllm), if_known(lambda: host.launch.settings.model)
    config = if_known(lambda: host.model.config)
    facts = {
        "vllm": vllm and vllm.version,
        "model": model,
        "architecture": config and next(iter(config.architectures), ""),
    }
    return {name: value for name, value in facts.items() if value}
