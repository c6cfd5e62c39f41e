"""From a snapshot to a report."""

import contextlib
from collections.abc import Callable, Mapping

from .deadline import Deadline
from .fixes.packages import AnotherRelease
from .outcomes import Outcomes
from .policy import Policy
from .registry import Registry
from .render.host_line import host_line
from .report import WORST_FIRST, Fix, Report, Result
from .rules import scope
from .safe_text import cleaner
from .snapshot import Snapshot


def judge(snapshot: Snapshot, registry: Registry, policy: Policy, deadline: Deadline) -> Report:
    results = results_of(snapshot, registry, policy, deadline, {})
    clean = cleaner()
    counted = [] if scope.kind_of(snapshot) == "elsewhere" else results
    return Report(
        results=tuple(cleaned(result, clean) for result in results),
        blocking=policy.blocking(counted),
        exit_status=policy.exit_status(counted),
        host=clean(host_line(snapshot)),
        notes=tuple(map(clean, [*policy.notes, *scope.notes(snapshot)])),
    )


def results_of(
    snapshot: Snapshot, registry: Registry, policy: Policy, deadline: Deadline, spared: Mapping[str, str]
) -> list[Result]:
    """The worst first. `spared` gives the reason for each check that is not to run."""
    outcomes = Outcomes(snapshot, registry, deadline)
    broken = {result.id: result for result in registry.broken_plugins}
    skipped = {**spared, **{check_id: f"Left out by {who}." for check_id, who in policy.left_out.items()}}
    results = [
        Result(id=check_id, status="skip", summary=skipped[check_id])
        if check_id in skipped
        else broken.get(check_id) or outcomes.of(check_id)
        for check_id in registry.checks | broken
    ]
    results.sort(key=lambda result: WORST_FIRST.index(result.status))
    if any(isinstance(fix, AnotherRelease) for result in results if result.status == "fail" for fix in result.fixes):
        # The failure stands with its general fix; a better one must never cost the verdict.
        with contextlib.suppress(Exception):
            from .catalogue.named_releases import with_named_releases

            return with_named_releases(snapshot, results)
    return results


def facts_needed(registry: Registry, policy: Policy) -> set[str]:
    """The probes that the chosen checks ask for, and those of the checks that they come after."""
    pending = [check_id for check_id in registry.checks if check_id not in policy.left_out]
    seen: set[str] = set()
    while pending:
        check_id = pending.pop()
        if check_id in registry.checks and check_id not in seen:
            seen.add(check_id)
            pending += registry.checks[check_id].after
    return {name for check_id in seen for name in registry.checks[check_id].needs}


def cleaned(result: Result, clean: Callable[[object], str], node: str | None = None) -> Result:
    return Result(
        id=result.id,
        status=result.status,
        scope=result.scope,
        lines=result.lines,
        node=node,
        code=None if result.code is None else clean(result.code),
        summary=clean(result.summary),
        evidence=tuple(map(clean, result.evidence)),
        fixes=tuple(Fix(clean(fix.text), None if fix.command is None else clean(fix.command)) for fix in result.fixes),
    )
