"""Throw-away child processes, none of which outlives the run."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..base.deadline import Deadline, Overdue, Task
from ..contract import ProbeBroke
from .forks import forks_held_back

_KEPT_OUTPUT = 2**20
_EXIT_WAIT = 0.2


class Finished(NamedTuple):
    """`status` is None for a child that had to be killed at the deadline."""

    output: str
    status: int | None

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not finish in time"
        if self.status < 0:
            with contextlib.suppress(ValueError):
                return f"was killed by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"


class Children:
    def __init__(self, deadline: Deadline, environ: Mapping[str, str], cwd: str) -> None:
        self._deadline, self._environ, self._cwd = deadline, environ, cwd
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._ended = False

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        until: bytes | None = None,
        seconds: float = math.inf,
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        """Run to the end, or until the output holds `until`. Raises OSError if the program cannot start."""
        cwd = self._cwd if os.path.isdir(self._cwd) else None
        with forks_held_back():
            child = subprocess.Popen(
                command,
                # Never written to: its closing tells the child that we are gone.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=self._environ if env is None else env,
                cwd=cwd,
                start_new_session=True,
            )
        output = bytearray()
        try:
            with self._lock:
                if self._ended:
                    raise ProbeBroke("the run is over")
                self._running.add(child)
            status = self._wait(child, lambda: _read(child, output, until, on_line), seconds)
        finally:
            self._end(child)
        return Finished(output.decode("utf-8", "replace"), status)

    def end_all(self) -> None:
        with self._lock:
            self._ended = True
            running = list(self._running)
        for child in running:
            self._end(child)

    def _wait(self, child: "subprocess.Popen[bytes]", read: Callable[[], bool], seconds: float) -> int | None:
        # Give up a little early, so that the probe can still say what it was waiting for.
        deadline = Deadline(min(seconds, self._deadline.left - min(0.5, self._deadline.seconds / 10)))
        try:
            if Task(read).result(deadline.left):
                return 0
            return child.wait(deadline.left)
        except (Overdue, subprocess.TimeoutExpired):
            return None

    def _end(self, child: "subprocess.Popen[bytes]") -> None:
        with self._lock:
            self._running.discard(child)
            if child.returncode is None:
                with contextlib.suppress(OSError):
                    if sys.platform == "win32":
                        _kill_descendants(child.pid)
                        child.kill()
                    else:
                        os.killpg(child.pid, signal.SIGKILL)
        if child.stdin:
            child.stdin.close()
        # A child stuck inside the kernel module ignores even SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_EXIT_WAIT)


def _kill_descendants(pid: int) -> None:
    """Windows has no process groups, and there a virtual environment's python.exe only starts the real one."""
    import psutil

    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _read(
    child: "subprocess.Popen[bytes]", output: bytearray, until: bytes | None, on_line: Callable[[str], None] | None
) -> bool:
    assert child.stdout
    unfinished = b""
    with child.stdout as pipe:
        while chunk := pipe.read(2**16):
            output += chunk
            if on_line:
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    on_line(line.decode("utf-8", "replace"))
            del output[:-_KEPT_OUTPUT]
            if until and until in output:
                return True
    return False
