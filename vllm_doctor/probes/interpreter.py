"""The examined Python: the one we run in, or the one that `--python` names."""

import os
import shutil
import sys

from ..definitions import probe
from ..errors import ProbeBroke, UsageError
from ..facts import Interpreter
from .context import Context
from .remote import ask
from .travelling.interpreter import describe


@probe("interpreter")
def interpreter(context: Context) -> Interpreter:
    subject = context.subject
    if subject.python is None or is_calling_python(context):
        values = describe(search_cwd=not subject.from_script and not getattr(sys.flags, "safe_path", False))
        loaded = getattr(sys.modules.get("vllm"), "__path__", None)
        if isinstance(loaded, list) and loaded:
            values["packages"]["vllm"] = loaded[0]
        return Interpreter(**values)

    python = _find(subject.python)
    try:
        answers = ask(context.children, [python], "interpreter")
    except OSError as error:
        raise UsageError(f"--python: cannot run {python}: {error.strerror}") from None
    if answers.child.status is None:
        raise ProbeBroke(f"{python} {answers.child.ending}")
    if not answers.complete:
        last_words = "".join(answers.child.output.strip().splitlines()[-1:])[:200]
        raise UsageError(
            f"--python: {python} is not a working Python 3.9 or later; it {answers.child.ending}"
            + (f" after printing: {last_words}" if last_words else "")
        )
    # Keep the path as given: it may be a wrapper that sets up what the real interpreter needs.
    return Interpreter(**answers.values["interpreter"] | {"executable": python})


def is_calling_python(context: Context) -> bool:
    """Whether the engine will start from the very process that we are in."""
    python = context.subject.python
    # Links are not followed: every virtual environment's python points at the same file.
    return context.subject.from_script and (python is None or _find(python) == sys.executable)


def _find(python: str) -> str:
    python = os.path.expanduser(python)
    if os.path.isdir(python):
        inside = (os.path.join(python, name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        found = next(filter(os.path.isfile, inside), None)
    else:
        found = shutil.which(python) or (python if os.path.exists(python) else None)
    if found is None:
        raise UsageError(f"--python: there is no interpreter at {python}")
    return os.path.abspath(found)
