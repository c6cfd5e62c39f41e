"""One whole run, shared by the command and the Python API: options in, facts or a report out."""

from typing import TYPE_CHECKING

from . import option_variables
from .collect import collect
from .errors import UsageError
from .judge import facts_needed, judge
from .option_types import Ids
from .policy import Policy
from .probes.context import Subject
from .registry import Registry
from .report import Report
from .request import deadline_of, saved_facts, snapshot_paths
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .assumptions import Assumption


def examine(
    subject: Subject,
    *,
    snapshot: object,
    only: Ids,
    skip: Ids,
    require: Ids,
    fail_on: str | None,
    timeout: float | None,
    assume_gpu: object = None,
    assume_driver: object = None,
) -> Report:
    deadline, assumed = deadline_of(timeout, subject), _assumption(assume_gpu, assume_driver, subject)
    registry = Registry().load_plugins(deadline)
    unjudged = assumed.unjudged if assumed else {}
    policy = Policy(registry, only=only, skip=skip, require=require, fail_on=fail_on, unjudged=unjudged)
    probes = assumed.probes(registry.probes) if assumed else registry.probes
    paths = snapshot_paths(snapshot)
    if len(paths) > 1:
        from .cluster.judge import judge_cluster
        from .cluster.saved import saved_nodes

        if assumed:
            raise UsageError("several snapshots are a real cluster, so no hardware can be assumed for them")
        return judge_cluster(saved_nodes(paths, subject, deadline), registry, policy, deadline)
    if paths:
        facts = saved_facts(paths[0], subject, deadline)
    else:
        facts = collect(probes, facts_needed(registry, policy), subject, deadline)
    if assumed:
        facts = assumed.applied_to(facts)
        policy.notes.append(f"{assumed.words(facts)} This machine's own GPUs, memory, disks and ports are not judged.")
    return judge(facts, registry, policy, deadline)


def _assumption(gpu: object, driver: object, subject: Subject) -> "Assumption | None":
    if gpu is None and driver is None and not any(map(option_variables.text, ("assume_gpu", "assume_driver"))):
        return None
    from .assumptions import assumption

    if subject.deep:
        raise UsageError("--deep runs code on this host's GPUs, so it cannot go with --assume-gpu or --assume-driver")
    return assumption(gpu, driver)


def take_snapshot(subject: Subject, *, only: Ids, skip: Ids, timeout: float | None) -> tuple[Snapshot, Registry]:
    """Every fact, even if no check asks for it; with a choice of checks, only what those need."""
    deadline = deadline_of(timeout, subject)
    registry = Registry().load_plugins(deadline)
    policy = Policy(registry, only=only, skip=skip, require=(), fail_on="fail")
    wanted = facts_needed(registry, policy) if only or skip else registry.probes
    return collect(registry.probes, wanted, subject, deadline), registry
