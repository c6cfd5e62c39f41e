"""One whole run, shared by the command and the Python API: options in, facts or a report out."""

import math
import os

from .collect import collect
from .deadline import Deadline
from .errors import UsageError
from .judge import facts_needed, judge
from .policy import Ids, Policy
from .probes.context import Subject
from .probes.launch import read_engine_args
from .registry import Registry
from .report import Report
from .snapshot import Snapshot

DEFAULT_TIMEOUT = 60.0


def examine(
    *,
    from_script: bool,
    engine_args: object = None,
    python: object = None,
    snapshot: object = None,
    only: Ids = None,
    skip: Ids = None,
    require: Ids = None,
    fail_on: str = "fail",
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    deadline = _deadline(timeout)
    subject = Subject(_path(python, "--python"), from_script, read_engine_args(engine_args))
    saved = _path(snapshot, "--snapshot")
    if saved and subject.python:
        raise UsageError("--snapshot judges saved facts, so it cannot go with --python")
    registry = Registry().load_plugins(deadline)
    policy = Policy(registry, only=only, skip=skip, require=require, fail_on=fail_on)
    if saved:
        from .snapshot_file import load

        facts = load(saved, deadline)
        if subject.launch.given:
            facts = Snapshot({**facts.entries, "launch": subject.launch})
    else:
        facts = collect(registry.probes, facts_needed(registry, policy), subject, deadline)
    return judge(facts, registry, policy, deadline)


def take_snapshot(*, python: str | None, only: Ids, skip: Ids, timeout: float) -> tuple[Snapshot, Registry]:
    """Every fact, even if no check asks for it; with a choice of checks, only what those need."""
    deadline = _deadline(timeout)
    subject = Subject(_path(python, "--python"), False, read_engine_args(None))
    registry = Registry().load_plugins(deadline)
    policy = Policy(registry, only=only, skip=skip, require=None, fail_on="fail")
    wanted = facts_needed(registry, policy) if only or skip else registry.probes
    return collect(registry.probes, wanted, subject, deadline), registry


def _deadline(timeout: object) -> Deadline:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise UsageError(f"--timeout takes a positive number of seconds, not {timeout!r}")
    return Deadline(timeout)


def _path(value: object, option: str) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fsdecode(value):
        raise UsageError(f"{option} takes one path, not {value!r}")
    return os.fsdecode(value)
