"""Running work that may never return: a read from a stalled mount, or a plug-in's code."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())


class Overdue(Exception):
    """A task was still running when its time was up."""


class Task(Generic[T]):
    """Starts `work` on a daemon thread, which can be abandoned without holding up the exit."""

    _value: T

    def __init__(self, work: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread: threading.Thread | None = None
        thread = threading.Thread(target=self._run, args=(work,), name="vllm_doctor", daemon=True)
        try:
            thread.start()
            self._thread = thread
        except RuntimeError:  # Out of threads: a verdict without a deadline beats none.
            self._run(work)

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            # SystemExit from a plug-in must not end the caller once it is raised again.
            self._error = error if isinstance(error, Exception) else RuntimeError(f"it raised {error!r}")

    def result(self, seconds: float) -> T:
        """The work's value. Raises what the work raised, or `Overdue`."""
        if self._thread:
            self._thread.join(min(seconds, threading.TIMEOUT_MAX))
            if self._thread.is_alive():
                raise Overdue
        if self._error:
            raise self._error
        return self._value
