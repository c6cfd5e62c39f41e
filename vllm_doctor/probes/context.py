"""What a probe is given."""

import sys
from typing import NamedTuple

from ..deadline import Deadline
from ..facts import Launch
from ..snapshot import Snapshot
from .children import Children


class Subject(NamedTuple):
    """What to examine. `from_script` means that the process we are in will start the engine."""

    python: str | None
    from_script: bool
    launch: Launch


class Context:
    """A plug-in may use `python`, `seconds_left` and `facts`."""

    def __init__(self, subject: Subject, facts: Snapshot, deadline: Deadline) -> None:
        self.subject = subject
        self.facts = facts
        self.children = Children(deadline)
        self._deadline = deadline

    @property
    def python(self) -> str:
        """The path of the examined interpreter."""
        return self.facts.interpreter.executable if self.subject.python else sys.executable

    @property
    def seconds_left(self) -> float:
        return self._deadline.left
