"""Throw-away child processes and their scratch folders, none of which outlives the run."""

import contextlib
import math
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..base.deadline import Deadline, Overdue, Task
from ..base.records import Record
from ..contract import ProbeBroke
from .forks import forks_held_back
from .signals import cleaned_up_by

_KEPT_OUTPUT = 2**20
_EXIT_WAIT = 0.2


class Finished(Record):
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
        self._folders: set[str] = set()
        self._lock = threading.RLock()  # A signal's handler may interrupt the thread that holds it.
        self._ended = False

    def ended_afterwards(self) -> contextlib.AbstractContextManager[None]:
        """Encloses a run, in the thread that waits for it."""
        return cleaned_up_by(self._end_all)

    @contextlib.contextmanager
    def scratch_folder(self) -> Iterator[str]:
        """It is removed at the end of the run at the latest, even if this thread has been given up."""
        import tempfile

        folder = os.path.join(tempfile.gettempdir(), f"vllm-doctor-{os.urandom(8).hex()}")
        self._folders.add(folder)
        try:
            os.mkdir(folder, 0o700)
            if self._ended:
                raise ProbeBroke("the run is over")
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            self._folders.discard(folder)

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        until: bytes | None = None,
        seconds: float = math.inf,
        on_line: Callable[[str], None] | None = None,
        given: bytes = b"",
    ) -> Finished:
        """Run to the end, or until the output holds `until`. `given` goes to its stdin.

        Raises OSError if the program cannot start.
        """
        cwd = self._cwd if os.path.isdir(self._cwd) else None
        with forks_held_back():
            child = subprocess.Popen(
                command,
                # It stays open: its closing tells the child that we are gone.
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
            if given:  # In a thread of its own, as the child may print before it reads.
                Task(lambda: _give(child, given))
            status = self._wait(child, lambda: _read(child, output, until, on_line), seconds)
        finally:
            self._end(child)
        return Finished(output.decode("utf-8", "replace"), status)

    def _end_all(self) -> None:
        with self._lock:
            self._ended = True
            running = list(self._running)
        for child in running:
            self._end(child)
        for folder in [*self._folders]:
            shutil.rmtree(folder, ignore_errors=True)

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


def _give(child: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert child.stdin
    # Where the child has ended, a program that has restored SIGPIPE would end too.
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    while data:
        data = data[child.stdin.write(data) :]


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
