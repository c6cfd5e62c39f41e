"""Keeps the caller's forks out of the moment in which we start a child.

A fork at that moment inherits the writing ends of the child's pipes, and we would wait for them to close.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

# Neither side waits longer for the other: a start can hang on a stalled mount.
_PATIENCE = 1.0

_turn = threading.RLock()


@contextlib.contextmanager
def forks_held_back() -> Iterator[None]:
    turn = _turn
    is_ours = turn.acquire(timeout=_PATIENCE)
    try:
        yield
    finally:
        if is_ours:
            turn.release()


def _before_fork() -> None:
    _turn.acquire(timeout=_PATIENCE)


def _in_parent() -> None:
    with contextlib.suppress(RuntimeError):  # Our patience ran out, so it was never taken.
        _turn.release()


def _in_child() -> None:
    global _turn
    _turn = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
