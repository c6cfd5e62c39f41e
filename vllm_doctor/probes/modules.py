"""Whether the engine could import a module. Nothing is imported to find out."""

import os
import sys
from collections.abc import Collection

from ..contract import ProbeBroke
from .context import Context
from .in_child.interpreter import locate
from .interpreter import is_calling_python
from .remote import ask


def absent_modules(context: Context, names: Collection[str]) -> set[str]:
    """The working directory does not count, unless the calling script has it on its path."""
    if is_calling_python(context):
        return {name for name in names if name not in sys.modules and not locate(name, sys.path)}
    # Only the interpreter itself knows the finders of editable installs, so it is asked about the rest.
    folders = [each for each in context.facts.interpreter.path if each != os.path.abspath(context.cwd)]
    unseen = [name for name in names if not any(is_module_in(folder, name) for folder in folders)]
    if not unseen:
        return set()
    answers = ask(context.children, [context.python], "modules", *unseen)
    if not answers.complete:
        raise ProbeBroke(f"{context.python} {answers.child.ending}")
    return {name for name in unseen if not answers.values["places"][name]}


def is_module_in(folder: str, name: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name + suffix)) for suffix in ("", ".py"))
