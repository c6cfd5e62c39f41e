"""The public entry: `doctor.check()`."""

import os

from .errors import PreflightError, UsageError
from .examine import DEFAULT_TIMEOUT, examine
from .policy import FailOn, Ids
from .report import Report

__all__ = ["PreflightError", "UsageError", "check"]


def check(
    *,
    engine_args: object = None,
    python: str | os.PathLike[str] | None = None,
    snapshot: str | os.PathLike[str] | None = None,
    only: Ids = None,
    skip: Ids = None,
    require: Ids = None,
    fail_on: FailOn = "fail",
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """Judge this host, its vLLM install and the calling process. Call it just before the engine starts.

    `engine_args` is what `LLM(**engine_args)` will get, or an `EngineArgs`. The other keywords are the command's
    options. An unfit host is a report whose `ok` is false; only a wrong argument raises, with `UsageError`.
    """
    return examine(
        from_script=True,
        engine_args=engine_args,
        python=python,
        snapshot=snapshot,
        only=only,
        skip=skip,
        require=require,
        fail_on=fail_on,
        timeout=timeout,
    )
