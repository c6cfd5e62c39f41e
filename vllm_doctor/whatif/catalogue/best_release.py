"""Fixes that say "another release" get the name of one that works here."""

from collections.abc import Iterable
from dataclasses import replace

from ..errors import ProbeBroke, Skip
from ..fixes.packages import AnotherRelease
from ..report import Fix, Result
from ..rules.build import may_run_on_cuda
from ..rules.gpus import visible_gpus
from ..snapshot import Snapshot
from .verdicts import Judge, Verdict, install_command

_MOST_REMEMBERED = 64
_fixes: dict[str, Fix | None] = {}


def with_named_releases(facts: Snapshot, results: list[Result]) -> list[Result]:
    try:
        vllm = facts.install.vllm
        if facts.interpreter.platform != "linux" or not vllm or not may_run_on_cuda(vllm) or not visible_gpus(facts):
            return results
        fix = _fix_for(facts, vllm.version)
    except (Skip, ProbeBroke):
        return results
    return [_with(result, fix) if result.status == "fail" and fix else result for result in results]


def _fix_for(facts: Snapshot, installed: str | None) -> Fix | None:
    """A cluster may have hundreds of nodes that are alike in all that decides this."""
    gpus = [(gpu.name, gpu.capability, gpu.used) for gpu in visible_gpus(facts)]
    others = map(facts.entries.get, ("host", "interpreter", "launch", "model"))
    key = repr((installed, gpus, facts.driver.cuda_version, facts.driver.version, *others))
    if key not in _fixes:
        if len(_fixes) > _MOST_REMEMBERED:
            _fixes.clear()
        _fixes[key] = _release_fix(
            facts, (each for each in Judge(facts).newest_first() if each.build.vllm != installed)
        )
    return _fixes.get(key)


def best_of(verdicts: Iterable[Verdict]) -> Verdict | None:
    """The first that is fit, else the first that runs in part."""
    partial = None
    for verdict in verdicts:
        if verdict.grade == "fit":
            return verdict
        partial = partial or (verdict if verdict.grade == "partial" else None)
    return partial


def _release_fix(facts: Snapshot, verdicts: Iterable[Verdict]) -> Fix | None:
    best = best_of(verdicts)
    if best is None or any(problem.id == "model.architecture" for problem in best.problems):
        return None
    how = (
        "the newest that fully runs here." if best.grade == "fit" else f"which runs in part. {best.problems[0].summary}"
    )
    return Fix(f"Install vLLM {best.build.vllm}, {how}", install_command(facts, best.build))


def _with(result: Result, named: Fix) -> Result:
    return replace(result, fixes=tuple(named if isinstance(fix, AnotherRelease) else fix for fix in result.fixes))
