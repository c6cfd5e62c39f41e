"""Entry points of one group on a search path."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .text_file import list_folder, read_text

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def entry_points(group: str, path: Iterable[str]) -> list["EntryPoint"]:
    found: dict[tuple[str, str], EntryPoint] = {}
    for folder in dict.fromkeys(path):
        for name in list_folder(folder or "."):
            if not name.endswith((".dist-info", ".egg-info")):
                continue
            # importlib.metadata takes a sixth of our time budget to import, so only a real hit pays for it.
            text = read_text(folder, name, "entry_points.txt")
            if f"[{group}]" in text:
                for entry in _parse(text, group):
                    found.setdefault((entry.name, entry.value), entry)
    return list(found.values())


def _parse(text: str, group: str) -> list["EntryPoint"]:
    from importlib.metadata import EntryPoint

    section = text.partition(f"[{group}]")[2].partition("\n[")[0]
    pairs = (line.partition("=") for line in section.splitlines() if "=" in line and not line.startswith("#"))
    return [EntryPoint(name.strip(), value.strip(), group) for name, _, value in pairs]
