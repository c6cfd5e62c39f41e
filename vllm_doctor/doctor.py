"""The public entries: `doctor.check()` and its kin. Each imports its own code, so importing us costs little."""

import os
from collections.abc import Sequence

from .base import option_variables
from .base.option_types import FailOn, Ids
from .errors import PreflightError, UsageError
from .report import Report

__all__ = ["PreflightError", "UsageError", "check", "check_cluster", "explain"]


def check(
    *,
    engine_args: object = None,
    command: str | Sequence[str | os.PathLike[str]] | None = None,
    python: str | os.PathLike[str] | None = None,
    snapshot: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    online: bool | None = None,
    rehearse: bool | None = None,
    deep: bool | None = None,
    only: Ids = None,
    skip: Ids = None,
    require: Ids = None,
    fail_on: FailOn | None = None,
    timeout: float | None = None,
    assume_gpu: str | None = None,
    assume_driver: str | None = None,
) -> Report:
    """Judge this host, its vLLM install and the calling process. Call it just before the engine starts.

    `engine_args` is what `LLM(**engine_args)` will get, or an `EngineArgs`; `command` is a launch that another process
    will run. The other keywords are the command's options. An unfit host is a report whose `ok` is false; only a wrong
    argument raises, with `UsageError`.
    """
    from .examine import examine
    from .pipeline.policy import Choices
    from .pipeline.request import subject_of

    if online is None:
        online = snapshot is None and option_variables.switch("online")
    if deep is None:
        deep = snapshot is None and option_variables.switch("deep")
    if rehearse is None:
        rehearse = snapshot is None and option_variables.switch("rehearse")
    subject = subject_of(
        deep=deep,
        rehearse=rehearse,
        python=python,
        command=command,
        online=online,
        engine_args=engine_args,
        from_script=True,
    )
    return examine(subject, Choices(only, skip, require, fail_on, timeout), snapshot, assume_gpu, assume_driver)


def check_cluster(
    *,
    address: str | None = None,
    engine_args: object = None,
    command: str | Sequence[str | os.PathLike[str]] | None = None,
    python: str | os.PathLike[str] | None = None,
    online: bool | None = None,
    only: Ids = None,
    skip: Ids = None,
    require: Ids = None,
    fail_on: FailOn | None = None,
    timeout: float | None = None,
) -> Report:
    """Judge every node of a running Ray cluster, and the whole. Each result names its `node`.

    The default `address` is that of the cluster which this process has joined, else `RAY_ADDRESS`, else `auto`. A child
    process speaks to Ray. A cluster that cannot be joined raises `UsageError`.
    """
    from .cluster.examine import examine_cluster
    from .pipeline.policy import Choices

    online = option_variables.switch("online") if online is None else bool(online)
    return examine_cluster(
        address, command, engine_args, python, online, Choices(only, skip, require, fail_on, timeout)
    )


def explain(text: str | bytes) -> Report:
    """Name the root cause in a log, or judge the output of `collect_env`. This host plays no part.

    What ended the run is the first result. Empty or binary input raises `UsageError`.
    """
    from .logs.explain import explain_text

    return explain_text(text)
