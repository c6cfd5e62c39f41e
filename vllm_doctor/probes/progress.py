"""The step in progress, for someone who waits at a terminal."""

import sys


def show(line: str) -> None:
    """Replaces the last one; an empty line clears it."""
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{line:<60}\r", end="", file=sys.stderr, flush=True)
