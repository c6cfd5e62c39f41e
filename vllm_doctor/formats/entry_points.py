"""The entry points of the packages on a search path."""

import os
from collections.abc import Iterable, Iterator

from .text_file import list_folder, read_text


class EntryPoints:
    """importlib.metadata would take a sixth of our time budget to import."""

    def __init__(self, path: Iterable[str]) -> None:
        files = (
            f"{folder or '.'}/{name}/entry_points.txt"
            for folder in dict.fromkeys(path)
            for name in list_folder(folder or ".")
            if name.endswith((".dist-info", ".egg-info"))
        )
        # Most packages have none, and asking is cheaper than failing to open.
        self._texts = [read_text(file) for file in files if os.access(file, os.R_OK)]

    def of(self, *groups: str) -> list[tuple[str, str]]:
        """Each one's name and value."""
        return list(dict.fromkeys(pair for text in self._texts for group in groups for pair in _pairs(text, group)))


def _pairs(text: str, group: str) -> Iterator[tuple[str, str]]:
    for line in text.partition(f"[{group}]")[2].partition("\n[")[0].splitlines():
        name, equals, value = line.partition("=")
        if equals and not line.startswith("#"):
            yield name.strip(), value.strip()
