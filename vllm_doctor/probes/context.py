"""What a probe is given."""

import functools
import os
import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..cache import Cache
from ..deadline import Deadline
from ..errors import Skip
from ..formats.entry_points import EntryPoints
from ..formats.ld_cache import LdCache
from ..snapshot import Snapshot
from .children import Children
from .source_tree import SourceTree

if TYPE_CHECKING:
    from .launch.command import Command


class Subject(NamedTuple):
    """What to examine. `from_script` means that the process we are in will start the engine."""

    python: str | None
    from_script: bool
    command: "Command | None" = None
    engine_args: Mapping[str, Any] | None = None
    online: bool = False
    deep: bool = False


class Context:
    """A plug-in may use `python`, `seconds_left` and `facts`."""

    def __init__(self, subject: Subject, facts: Snapshot, deadline: Deadline) -> None:
        self.subject = subject
        self.facts = facts
        # The variables and the working directory are the launch's, which `env` or `cd` may have changed.
        self.environ: Mapping[str, str] = subject.command.environ if subject.command else os.environ
        self.cwd = subject.command.cwd if subject.command else ""
        self.children = Children(deadline, self.environ, self.cwd)
        self.cache = Cache()
        # Arguments that the model's probes need and that no fact may hold.
        self.private: dict[str, Any] = {}
        self._deadline = deadline
        self._trees = functools.cache(SourceTree)

    @property
    def python(self) -> str:
        """The path of the examined interpreter."""
        return self.facts.interpreter.executable if self.subject.python or self.subject.command else sys.executable

    @property
    def seconds_left(self) -> float:
        return self._deadline.left

    @property
    def vllm_source(self) -> SourceTree:
        vllm = self.facts.install.vllm
        if vllm is None:
            raise Skip("vLLM is not installed.")
        return self._trees(vllm.folder)

    @functools.cached_property
    def ld_cache(self) -> LdCache:
        return LdCache()

    @functools.cached_property
    def entry_points(self) -> EntryPoints:
        return EntryPoints(self.facts.interpreter.path)

    def library_folders(self) -> list[str]:
        return [folder for folder in self.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]

    def environ_with_libraries(self, folder: str | None) -> dict[str, str]:
        """A copy of the variables, in which the loader searches that folder first."""
        env = dict(self.environ)
        if folder:
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, (folder, env.get("LD_LIBRARY_PATH"))))
        return env

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.environ.get("PATH", os.defpath))

    def home(self) -> str:
        return self.environ.get("USERPROFILE" if sys.platform == "win32" else "HOME") or os.path.expanduser("~")
