"""The libraries that this process has loaded."""

from __future__ import annotations

import os


def mapped_path(prefix: str) -> str | None:
    """The file that the loader chose."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            paths = [os.fsdecode(line.split(None, 5)[-1].rstrip(b"\n")) for line in maps]
    except OSError:
        return None
    return next((path for path in paths if os.path.basename(path).startswith(prefix)), None)
