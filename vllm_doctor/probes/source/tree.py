"""An installed package's source files, of which the last few stay in memory."""

import functools
import os

from ...formats.text_file import list_folder, read_text
from ..cache import identity_of

# All that a run reads would take 5 MiB.
_KEPT_TEXTS = 16


class SourceTree:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._text = functools.lru_cache(_KEPT_TEXTS)(lambda name: read_text(folder, *name.split("/")))
        self._identities: dict[str, str | None] = {}

    def identity(self, name: str) -> str | None:
        if name not in self._identities:
            self._identities[name] = identity_of(os.path.join(self.folder, *name.split("/")))
        return self._identities[name]

    def read(self, *names: str) -> str:
        """The first of these files that exists, as files move between releases; empty if none does."""
        return next(filter(None, map(self._text, names)), "")

    def exists(self, name: str) -> bool:
        return bool(self.folder) and os.path.isfile(os.path.join(self.folder, *name.split("/")))

    def modules(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in list_folder(self.folder, *folder.split("/")) if name.endswith(".py")]


class NoSource(SourceTree):
    """Of a release that is not installed."""

    def __init__(self) -> None:
        super().__init__("")

    def read(self, *names: str) -> str:
        return ""

    def modules(self, folder: str) -> list[str]:
        return []
